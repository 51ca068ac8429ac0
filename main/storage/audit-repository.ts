// The `audit` table, where a job records an event within its own transaction. The events are later copied to the audit log.
// Also the queries behind the log's references to notes.
import type { Database } from "better-sqlite3";
import type { AuditEvent } from "./audit-log-file.ts";

export function insertJobAuditEvent(db: Database, event: AuditEvent): void {
  // Ids follow the clock. Otherwise a database that is restored from a backup would reuse ids that the log has passed.
  db.prepare(
    `INSERT INTO audit (id, at, action, detail, user, outcome)
     VALUES (max(:nowMs, (SELECT coalesce(max(id), 0) + 1 FROM audit)), :timestamp, :action, :detail, :userName, :outcome)`,
  ).run({ ...event, nowMs: Date.now() });
}

/** Returns the events whose id is above `afterId`, oldest first. */
export function listJobAuditEvents(db: Database, afterId: number): (AuditEvent & { id: number })[] {
  return db
    .prepare<{ afterId: number }, AuditEvent & { id: number }>(
      "SELECT id, at AS timestamp, action, detail, user AS userName, outcome FROM audit WHERE id > :afterId ORDER BY id",
    )
    .all({ afterId });
}

/** Returns the study's random HMAC key, which a key rotation does not change. Each use prefixes its messages differently. */
export function readDigestKey(db: Database): Buffer {
  return db.prepare<[], Buffer>("SELECT key FROM origin_key").pluck().get()!;
}

/** Includes the notes of undone imports and replaced rows, which only the removal of their patient deletes. */
export function iterateImportedNoteIds(db: Database): IterableIterator<string> {
  return db.prepare<[], string>("SELECT DISTINCT key FROM imported_row WHERE target = 'note'").pluck().iterate();
}

/** Returns how many jobs with this audit action have succeeded. */
export function countCompletedAuditEvents(db: Database, action: string): number {
  return db
    .prepare<{ action: string }, number>("SELECT count(*) FROM audit WHERE action = :action AND outcome = 'done'")
    .pluck()
    .get({ action })!;
}
