// The layout of a study directory, and the checks that need no key.
import { accessSync, constants, existsSync, readdirSync, realpathSync, statfsSync, statSync } from "node:fs";
import { join } from "node:path";
import { getErrorCode, UserError } from "../lib/errors.ts";
import { formatBytes } from "../lib/format.ts";

export const KEY_FILE = "key.json";
/** The name of a new study's key file until its database exists. */
export const PENDING_KEY_FILE = "key.json.new";
export const DATABASE_FILE = "study.db";
export const WAL_FILE = `${DATABASE_FILE}-wal`;
/** The files that SQLite keeps beside the database. */
export const JOURNAL_FILES = [WAL_FILE, `${DATABASE_FILE}-shm`, `${DATABASE_FILE}-journal`];
export const TEXTS_FILE = "texts";
export const AUDIT_LOG_FILE = "access.log";
export const AUDIT_ANCHOR_FILE = "access.head";
export const LOCK_FILES = { job: "job.lock", study: "open.lock", auditLog: "log.lock", keyFile: "key.lock" };

/** Every file that creating a study can leave behind. Deleting them in this order is safe to interrupt. */
export const CREATION_FILES = [
  KEY_FILE,
  ...JOURNAL_FILES,
  DATABASE_FILE,
  `${PENDING_KEY_FILE}.partial`,
  PENDING_KEY_FILE,
];

const PERMISSION_ERROR_CODES = new Set<string | undefined>(["EACCES", "EPERM", "EROFS"]);

/** Returns the size in bytes, or 0 if the file does not exist. */
export function getFileSize(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.size ?? 0;
}

function hasFile(directory: string, name: string): boolean {
  return existsSync(join(directory, name));
}

/** Whether the directory holds any file that creating a study does not write. */
export function hasBeenUsed(directory: string): boolean {
  return readdirSync(directory).some((name) => name !== LOCK_FILES.study && !CREATION_FILES.includes(name));
}

/** Whether the directory is empty, or holds only the remains of an interrupted `Study.create`. */
export function isUninitialized(directory: string): boolean {
  if (hasBeenUsed(directory)) return false;
  if (getFileSize(join(directory, DATABASE_FILE)) === 0) return true;
  return hasFile(directory, PENDING_KEY_FILE) && !hasFile(directory, KEY_FILE);
}

export function isStudyDirectory(directory: string): boolean {
  return hasFile(directory, KEY_FILE) && !isUninitialized(directory);
}

export function createKeyFileError(directory: string, problem: "missing" | "damaged"): UserError {
  return new UserError(
    problem === "missing" ? "not_found" : "corrupt_data",
    `${join(directory, KEY_FILE)} is ${problem}, and the study cannot be opened without it. Copy that file from a ` +
      "backup made since the passphrase or the recovery key last changed, or restore a backup.",
  );
}

/** Throws if a database has lost its key file, so that it is not reported as "no study" or "other files". */
export function requireKeyFileIfUsed(directory: string): void {
  if (hasFile(directory, DATABASE_FILE) && !hasFile(directory, KEY_FILE) && !isUninitialized(directory))
    throw createKeyFileError(directory, "missing");
}

/** Throws `notFoundMessage` if the directory holds no study. */
export function requireStudyDirectory(directory: string, notFoundMessage: string): void {
  // Without this check, a directory that the user cannot read would look empty.
  if (statSync(directory, { throwIfNoEntry: false })?.isDirectory())
    accessSync(directory, constants.R_OK | constants.X_OK);
  requireKeyFileIfUsed(directory);
  if (!isStudyDirectory(directory)) throw new UserError("not_found", notFoundMessage);
}

/** Detects only Windows shares, whose real path is a UNC path even on a mapped drive. */
export function isOnNetworkDrive(directory: string): boolean {
  return realpathSync.native(directory).startsWith("\\\\");
}

export function requireLocalDisk(directory: string): void {
  if (!isOnNetworkDrive(directory)) return;
  throw new UserError(
    "invalid_argument",
    `${directory} is on a network drive, which can corrupt a database. Keep the study on a local disk, and use the ` +
      "network drive only for backups.",
  );
}

/** Checks the directory, and the file if it exists. SQLite would open the file read-only, or fail without a reason. */
export function requireWritable(directory: string, fileName: string): void {
  for (const path of [directory, join(directory, fileName)]) {
    try {
      accessSync(path, constants.W_OK);
    } catch (error) {
      const code = getErrorCode(error);
      if (code === "ENOENT" && path !== directory) return;
      if (!PERMISSION_ERROR_CODES.has(code)) throw error;
      throw new UserError(
        "permission_denied",
        `${path} is read-only, or you do not have permission to write to it. Viewing a study needs write access, ` +
          "because each view is logged. Get permission, or use Restore to copy the study to a writable folder.",
      );
    }
  }
}

/** Fails early if `operation` would fill the disk. `operation` is a noun phrase for the message. */
export function requireDiskSpace(directory: string, requiredBytes: number, operation: string): void {
  const stats = statfsSync(directory);
  // Some network drives report a size of 0.
  if (stats.blocks === 0 || stats.bavail * stats.bsize >= requiredBytes) return;
  throw new UserError(
    "resource_exhausted",
    `The disk is full, or nearly: ${operation} needs ${formatBytes(requiredBytes)} in ${directory}. ` +
      "Free some space and try again.",
  );
}
