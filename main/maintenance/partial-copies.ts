// A copy of a study has a temporary name until it is verified. The name identifies the host and the process that write
// it, so a killed process's leftovers can be told from a copy that is still in progress.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { getErrorCode, ignoreExpectedErrors } from "../lib/errors.ts";
import { removeWithRetry } from "../lib/file-system.ts";
import { hashJson } from "../lib/hash.ts";

/** Exists in the study directory during a backup, and contains the path of the partial copy. */
const BACKUP_MARKER_FILE = "backup.pending";

const PARTIAL_COPY_SUFFIX = /\.partial-(?<hostId>[\da-f]{8})-(?<pid>\d+)$/;
/** The first release used six random characters. */
const LEGACY_PARTIAL_COPY_SUFFIX = /\.triptych\.partial-[\da-z]{6}$/i;

function getHostId(): string {
  return hashJson(hostname()).slice(0, 8);
}

export function getPartialCopyPath(destination: string): string {
  return `${destination}.partial-${getHostId()}-${process.pid}`;
}

function isProcessRunning(pid: number): boolean {
  try {
    // Signal 0 only tests whether the process exists.
    return process.kill(pid, 0);
  } catch (error) {
    return getErrorCode(error) === "EPERM";
  }
}

function isAbandonedCopy(name: string): boolean {
  const writer = PARTIAL_COPY_SUFFIX.exec(name)?.groups;
  if (!writer) return LEGACY_PARTIAL_COPY_SUFFIX.test(name);
  return writer.hostId === getHostId() && !isProcessRunning(Number(writer.pid));
}

/** Leaves a copy that this user has no permission to delete. */
function removeIfAbandoned(path: string): void {
  if (isAbandonedCopy(basename(path))) ignoreExpectedErrors(() => removeWithRetry(path));
}

export function removeAbandonedCopies(parentDirectory: string): void {
  for (const name of readdirSync(parentDirectory)) removeIfAbandoned(join(parentDirectory, name));
}

/** Writes the marker file, and removes it on disposal. A failed write is ignored, so a study on a full disk can be backed up. */
export function markBackupInProgress(studyDirectory: string, backupDirectory: string): Disposable {
  const markerPath = join(studyDirectory, BACKUP_MARKER_FILE);
  ignoreExpectedErrors(() => writeFileSync(markerPath, getPartialCopyPath(backupDirectory)));
  return { [Symbol.dispose]: () => rmSync(markerPath, { force: true }) };
}

/** Deletes the partial copy of a backup that was stopped or killed. If its drive is disconnected, a later call retries. */
export function cleanUpInterruptedBackup(studyDirectory: string): void {
  const markerPath = join(studyDirectory, BACKUP_MARKER_FILE);
  if (!existsSync(markerPath)) return;
  const partialPath = readFileSync(markerPath, "utf8");
  removeIfAbandoned(partialPath);
  if (existsSync(dirname(partialPath)) && !existsSync(partialPath)) rmSync(markerPath, { force: true });
}
