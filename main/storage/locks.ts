// Inter-process locks. Each is an SQLite lock on an empty file, so the operating system releases it when its holder dies.
import { truncateSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { getErrorCode, UserError } from "../lib/errors.ts";
import { getFileSize, LOCK_FILES, requireWritable } from "./study-directory.ts";

/** Long enough for a killed worker to exit. */
const LOCK_TIMEOUT_MS = 2000;

const LOCK_STATEMENTS = { shared: "BEGIN; SELECT count(*) FROM sqlite_schema", exclusive: "BEGIN EXCLUSIVE" };
type LockMode = keyof typeof LOCK_STATEMENTS;

/** Returns undefined if a conflicting lock is still held after `timeoutMs`. */
function tryAcquireLock(
  directory: string,
  fileName: string,
  mode: LockMode,
  timeoutMs: number,
): Disposable | undefined {
  requireWritable(directory, fileName);
  const path = join(directory, fileName);
  // SQLite would report any content as a damaged database.
  if (getFileSize(path) > 0) truncateSync(path);
  const connection = new Sqlite(path, { timeout: timeoutMs });
  try {
    connection.pragma("journal_mode = MEMORY");
    connection.exec(LOCK_STATEMENTS[mode]);
  } catch (error) {
    connection.close();
    if (getErrorCode(error) === "SQLITE_BUSY") return undefined;
    throw error;
  }
  return { [Symbol.dispose]: () => connection.close() };
}

function acquireLock(directory: string, fileName: string, mode: LockMode, busyMessage: string): Disposable {
  const lock = tryAcquireLock(directory, fileName, mode, LOCK_TIMEOUT_MS);
  if (!lock) throw new UserError("busy", busyMessage);
  return lock;
}

/** Allows one job at a time on a study. */
export function acquireJobLock(directory: string): Disposable {
  const busyMessage = `Another Triptych is running a job on ${directory}. Wait for it to finish, or stop it there.`;
  return acquireLock(directory, LOCK_FILES.job, "exclusive", busyMessage);
}

/** Returns undefined, without waiting, if a job holds the lock. */
export function tryAcquireJobLock(directory: string): Disposable | undefined {
  return tryAcquireLock(directory, LOCK_FILES.job, "exclusive", 0);
}

/** Held by every process that has the study open, so that the key cannot be rotated meanwhile. */
export function acquireSharedStudyLock(directory: string): Disposable {
  const busyMessage = `Another Triptych is re-encrypting ${directory}. Wait for it to finish, and try again.`;
  return acquireLock(directory, LOCK_FILES.study, "shared", busyMessage);
}

/** Fails if the study is open anywhere, and prevents it from being opened. */
export function acquireExclusiveStudyLock(directory: string): Disposable {
  const busyMessage = `${directory} is in use by another Triptych or by an export. Close it there or wait for the export, and try again.`;
  return acquireLock(directory, LOCK_FILES.study, "exclusive", busyMessage);
}

/** Serializes appends to the audit log's hash chain. */
export function acquireAuditLogLock(directory: string): Disposable {
  const busyMessage = `Another Triptych is writing to the audit log of ${directory}. Try again.`;
  return acquireLock(directory, LOCK_FILES.auditLog, "exclusive", busyMessage);
}

/** Serializes updates of the key file between the processes that have the study open. */
export function acquireKeyFileLock(directory: string): Disposable {
  const busyMessage = `Another Triptych is changing the recovery key of ${directory}. Try again.`;
  return acquireLock(directory, LOCK_FILES.keyFile, "exclusive", busyMessage);
}
