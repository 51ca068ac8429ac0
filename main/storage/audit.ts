// Records who did what to a study, and the outcome. An entry must never contain note text, a patient's ids or the name
// of an imported file. It names a note through audit-note-references.ts.
import type { Database } from "better-sqlite3";
import { formatError, ignoreExpectedErrors } from "../lib/errors.ts";
import { type AuditableStudy, readAuditAnchor, writeAuditAnchor } from "./audit-anchor.ts";
import {
  appendToAuditLog,
  type AuditEntry,
  type AuditEvent,
  type AuditOutcome,
  createNextEntry,
  DAMAGE_ACTION,
  getChainHead,
  readChainHead,
} from "./audit-log-file.ts";
import { insertJobAuditEvent, listJobAuditEvents } from "./audit-repository.ts";
import { acquireAuditLogLock } from "./locks.ts";
import { AUDIT_ANCHOR_FILE } from "./study-directory.ts";
import { getSystemUserName } from "./system-user.ts";

function createEvent(action: string, detail: string, outcome: AuditOutcome): AuditEvent {
  return { timestamp: new Date().toISOString(), action, detail, userName: getSystemUserName(), outcome };
}

/** Records an event in the database, so that it commits with the job's transaction. The next append copies it to the log. */
export function recordJobAuditEvent(
  db: Database,
  action: string,
  detail: string,
  outcome: AuditOutcome = "done",
): void {
  insertJobAuditEvent(db, createEvent(action, detail, outcome));
}

/** Appends the job events that are not in the log yet, and then `newEvents`. */
function appendEvents(study: AuditableStudy, newEvents: AuditEvent[]): void {
  using _lock = acquireAuditLogLock(study.directory);
  const fileHead = readChainHead(study);
  const anchor = readAuditAnchor(study);
  // If the file was truncated, the chain continues from the anchor, so the gap stays detectable.
  let head = anchor.head.entryNumber >= fileHead.entryNumber ? anchor.head : fileHead;
  const events: (AuditEvent & { id?: number })[] = [...listJobAuditEvents(study.db, head.lastJobEventId), ...newEvents];
  if (anchor.isFileLost)
    events.unshift(createEvent(DAMAGE_ACTION, `${AUDIT_ANCHOR_FILE} was missing or damaged.`, "failed"));
  const entries: AuditEntry[] = [];
  for (const { id, ...event } of events) {
    const entry = createNextEntry(head, event, id);
    entries.push(entry);
    head = getChainHead(entry);
  }
  if (entries.length > 0) appendToAuditLog(study, entries);
  writeAuditAnchor(study, head);
}

/** Throws if the entry cannot be written. Call it before showing patient data, so that no access goes unlogged. */
export function appendAuditEntry(
  study: AuditableStudy,
  action: string,
  detail: string,
  outcome: AuditOutcome = "done",
): void {
  appendEvents(study, [createEvent(action, detail, outcome)]);
}

/** Ignores a failure to write. Use it for completed actions, and for those that must work on a full disk. */
export function tryAppendAuditEntry(...args: Parameters<typeof appendAuditEntry>): void {
  ignoreExpectedErrors(() => appendAuditEntry(...args));
}

/** Copies new job events from the database to the log. Ignores a failure to write. */
export function flushJobAuditEvents(study: AuditableStudy): void {
  ignoreExpectedErrors(() => appendEvents(study, []));
}

/** Logs the start of `operation`, runs it, and logs its outcome. After a kill, only the start entry exists. */
export async function runWithAudit<T>(
  study: AuditableStudy,
  action: string,
  detail: string,
  operation: () => Promise<T>,
): Promise<T> {
  appendAuditEntry(study, "start", `${action} ${detail}`, "started");
  const result = await operation().catch((error: unknown) => {
    tryAppendAuditEntry(study, action, `${detail}: ${formatError(error)}`, "failed");
    throw error;
  });
  tryAppendAuditEntry(study, action, detail);
  return result;
}
