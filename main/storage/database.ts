import { existsSync } from "node:fs";
import { join } from "node:path";
import Sqlite, { type Database } from "better-sqlite3";
import { getErrorCode, UserError } from "../lib/errors.ts";
import type { StudyCredentials } from "./encrypted-file-store.ts";
import { isSupersededKey } from "./key-file.ts";
import { migrate, MIGRATIONS } from "./migrations.ts";
import { DATABASE_FILE, getFileSize, hasBeenUsed, KEY_FILE, requireWritable } from "./study-directory.ts";
import { decodeText } from "./text-encoding.ts";
import { readEncodedText } from "./text-file.ts";
import { bindWeightFilesToNames, FIRST_NAME_BOUND_FORMAT } from "./weight-upgrade.ts";

/** Every page that is read from disk must be decrypted, so a large cache is worthwhile. */
const PAGE_CACHE_KIB = 48_000;
const WAL_SIZE_LIMIT_BYTES = 16_000_000;

/** Returns SQLCipher's literal for a raw key, which skips its own key derivation. */
function formatRawKey(key: Buffer): string {
  return `"x'${key.toString("hex")}'"`;
}

function initializeConnection(db: Database, credentials?: StudyCredentials): Database {
  // Otherwise a large sort would spill patient data to an unencrypted temporary file.
  db.pragma("temp_store = MEMORY");
  db.pragma("secure_delete = ON");
  db.pragma("foreign_keys = ON");
  // The schema's views and triggers call this function by name.
  db.function("unpack", { deterministic: true }, (stored) => decodeText(readEncodedText(db, stored as Buffer)));
  migrate(db, MIGRATIONS, credentials);
  return db;
}

/** Returns an empty in-memory database with the current study schema. */
export function createMemoryDatabase(): Database {
  return initializeConnection(new Sqlite(":memory:"));
}

function createLostDatabaseError(path: string): UserError {
  const problem = existsSync(path) ? "damaged: it is empty" : "missing";
  return new UserError("corrupt_data", `${path} is ${problem}. Restore the study from a backup.`);
}

/** Opens and migrates a study's database. It creates one only in a directory that has never been used. */
export function openDatabase(credentials: StudyCredentials): Database {
  const { directory, key } = credentials;
  const path = join(directory, DATABASE_FILE);
  const mustExist = hasBeenUsed(directory);
  if (mustExist && getFileSize(path) === 0) throw createLostDatabaseError(path);
  requireWritable(directory, DATABASE_FILE);
  const db = new Sqlite(path);
  try {
    db.pragma("cipher = 'sqlcipher'");
    db.pragma("legacy = 4");
    db.pragma(`key = ${formatRawKey(key)}`);
    const storedFormat = Number(db.pragma("user_version", { simple: true }));
    if (mustExist && storedFormat === 0) throw createLostDatabaseError(path);
    db.pragma("journal_mode = WAL");
    db.pragma(`journal_size_limit = ${WAL_SIZE_LIMIT_BYTES}`);
    db.pragma("synchronous = NORMAL");
    db.pragma(`cache_size = -${PAGE_CACHE_KIB}`);
    initializeConnection(db, credentials);
    if (mustExist && storedFormat < FIRST_NAME_BOUND_FORMAT) bindWeightFilesToNames(credentials);
    return db;
  } catch (error) {
    db.close();
    if (getErrorCode(error) !== "SQLITE_NOTADB") throw error;
    if (isSupersededKey(directory, key))
      throw new UserError("busy", `Another Triptych has just changed the passphrase or recovery key of ${directory}.`);
    throw new UserError(
      "corrupt_data",
      `${path} is damaged, or ${KEY_FILE} does not belong to it. A key file from before a change of passphrase or ` +
        "recovery key no longer opens the study. Put the correct key file back, or restore a backup.",
    );
  }
}

/** Reads every page that is in use, which verifies its HMAC. */
export function verifyDatabaseIntegrity(db: Database): boolean {
  try {
    return db.pragma("quick_check", { simple: true }) === "ok";
  } catch (error) {
    if (getErrorCode(error)?.startsWith("SQLITE_CORRUPT")) return false;
    throw error;
  }
}

/** Re-encrypts every page in place, with no journal. A failure corrupts the database, so use it only on a copy. */
export function rekeyDatabase(credentials: StudyCredentials, newKey: Buffer): void {
  const db = openDatabase(credentials);
  try {
    // In its default defensive mode, SQLite ignores `journal_mode = OFF`.
    db.unsafeMode();
    db.pragma("journal_mode = OFF");
    db.pragma(`rekey = ${formatRawKey(newKey)}`);
  } finally {
    db.close();
  }
}

/**
 * Checkpoints the write-ahead log and truncates it. Returns false if a reader still blocks that after `timeoutMs`,
 * which by default is the connection's busy timeout.
 */
export function truncateWriteAheadLog(db: Database, timeoutMs?: number): boolean {
  const originalTimeoutMs = Number(db.pragma("busy_timeout", { simple: true }));
  db.pragma(`busy_timeout = ${timeoutMs ?? originalTimeoutMs}`);
  try {
    // The first column is 1 if the checkpoint was blocked.
    return db.pragma("wal_checkpoint(TRUNCATE)", { simple: true }) === 0;
  } finally {
    db.pragma(`busy_timeout = ${originalTimeoutMs}`);
  }
}

/** For repositories: returns the first column of the first row, or 0 if that is null or there is no row. */
export function queryCount(db: Database, sql: string, ...parameters: unknown[]): number {
  const statement = db.prepare<unknown[], number | null>(sql).pluck();
  return statement.get(...parameters) ?? 0;
}
