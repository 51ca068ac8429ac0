import type { Database } from "better-sqlite3";
import { UserError } from "../lib/errors.ts";
import type { StudyCredentials } from "./encrypted-file-store.ts";
import { INITIAL_SCHEMA_SQL } from "./migrations/1-initial-schema.ts";
import { IMPORTS_SQL } from "./migrations/2-imports.ts";
import { migrateRunsToModels } from "./migrations/3-models.ts";
import { PASSAGES_SQL } from "./migrations/4-passages.ts";
import { AUDIT_SQL } from "./migrations/5-audit.ts";
import { DEPLOYMENT_SQL } from "./migrations/6-deployment.ts";
import { TEXTS_SQL } from "./migrations/7-texts.ts";
import { WEEKLY_ROUTINE_SQL } from "./migrations/8-weekly-routine.ts";

/** An SQL script, or a function where SQL is not enough. `credentials` is undefined for an in-memory database. */
type Migration = string | ((db: Database, credentials?: StudyCredentials) => void);

/** Entry n upgrades a study from format n to n + 1. The behaviour of a released entry must never change. */
export const MIGRATIONS: readonly Migration[] = [
  INITIAL_SCHEMA_SQL,
  IMPORTS_SQL,
  migrateRunsToModels,
  PASSAGES_SQL,
  AUDIT_SQL,
  DEPLOYMENT_SQL,
  TEXTS_SQL,
  WEEKLY_ROUTINE_SQL,
];

function readFormatVersion(db: Database): number {
  return Number(db.pragma("user_version", { simple: true }));
}

/** Applies each pending migration in its own transaction. */
export function migrate(db: Database, migrations = MIGRATIONS, credentials?: StudyCredentials): void {
  const storedVersion = readFormatVersion(db);
  if (storedVersion > migrations.length) {
    throw new UserError(
      "unsupported_version",
      `This study has format ${storedVersion}, from a newer Triptych; this version reads up to format ` +
        `${migrations.length}. Open the study with the newer version.`,
    );
  }
  const applyNextMigration = db.transaction(() => {
    // Read the version again under the write lock, because another process may have migrated meanwhile.
    const version = readFormatVersion(db);
    const migration = migrations[version];
    if (migration === undefined) return;
    if (typeof migration === "string") db.exec(migration);
    else migration(db, credentials);
    db.pragma(`user_version = ${version + 1}`);
  });
  while (readFormatVersion(db) < migrations.length) applyNextMigration.immediate();
}
