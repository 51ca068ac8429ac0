/** What kind of failure an error is, for callers to branch on. */
export type ErrorCode =
  /** An option, flag or argument is wrong. */
  | "invalid_argument"
  /** An input file cannot be read as what it should be. */
  | "invalid_input"
  /** The input is ambiguous, and the user must choose. */
  | "needs_decision"
  | "not_found"
  | "already_exists"
  /** An earlier step is missing or stale, or the data cannot support this one. */
  | "failed_precondition"
  /** A wrong passphrase, a locked study, or a path or host that is not allowed. */
  | "permission_denied"
  /** Another job or program holds what is needed. */
  | "busy"
  /** Memory, or a stated limit. */
  | "resource_exhausted"
  /** A server, a device or the model hub does not answer. */
  | "unavailable"
  /** Stored data fails its checksum or its schema. */
  | "corrupt_data"
  | "unsupported_version"
  /** The operating system or SQLite reported an error. */
  | "system_error"
  | "crashed"
  | "cancelled"
  | "internal";

/** A failure that the user can fix. The message names the cause and the remediation, and never holds patient text. */
export class UserError extends Error {
  readonly errorCode: ErrorCode;

  constructor(errorCode: ErrorCode, message: string) {
    super(message);
    this.errorCode = errorCode;
  }
}

/** An error as it crosses a process boundary. */
export interface CodedError {
  code: ErrorCode;
  message: string;
}

/** Returns the code of any error, with a message that is safe to show. */
export function toCodedError(error: unknown): CodedError {
  if (error instanceof UserError) return { code: error.errorCode, message: error.message };
  return { code: getErrorCode(error) === undefined ? "internal" : "system_error", message: formatError(error) };
}

/** A native library has failed, and its process cannot continue. The worker exits as if it had crashed. */
export class NativeCrashError extends Error {}

const DISK_FULL = "The disk is full; free some space and try again";
const QUOTA_EXCEEDED = "The disk is full: your quota is used up; free some space and try again";
const DRIVE_UNAVAILABLE = "The drive is not responding; check that it is connected, and try again";
const DATABASE_CORRUPT = "The study's database is damaged; restore it from a backup";
const OUT_OF_MEMORY = "The machine is out of memory; close other programs and try again";
const TOO_MANY_OPEN_FILES = "Too many files are open on this machine; close other programs and try again";
const IS_DIRECTORY = "Expected a file, but this is a folder";
const PATH_EXISTS = "A file or folder with this name already exists";

/** By error code. An unlisted extended SQLite code, such as SQLITE_READONLY_DBMOVED, falls back to its primary code. */
const SYSTEM_ERROR_MESSAGES: Record<string, string> = {
  ENOENT: "There is no such file or folder",
  EACCES: "You do not have permission to use this file or folder",
  EPERM: "Another program has this file open, or you do not have permission to use it",
  EROFS: "The drive is read-only",
  EBUSY: "Another program has this file open",
  EISDIR: IS_DIRECTORY,
  ERR_FS_EISDIR: IS_DIRECTORY,
  ENOTDIR: "Expected a folder, but this is a file",
  EEXIST: PATH_EXISTS,
  ENOTEMPTY: PATH_EXISTS,
  ENAMETOOLONG: "The name is too long for this drive",
  ELOOP: "This symbolic link forms a loop",
  ENOSPC: DISK_FULL,
  EDQUOT: QUOTA_EXCEEDED,
  // Node has no name for Linux's EDQUOT.
  "Unknown system error -122": QUOTA_EXCEEDED,
  EFBIG: "The file exceeds this drive's size limit, which is 4 GB on FAT32",
  EIO: "The drive could not be read or written; check that it is connected and not faulty",
  ENODEV: DRIVE_UNAVAILABLE,
  ENXIO: DRIVE_UNAVAILABLE,
  ESTALE: DRIVE_UNAVAILABLE,
  EMFILE: TOO_MANY_OPEN_FILES,
  ENFILE: TOO_MANY_OPEN_FILES,
  ENOMEM: OUT_OF_MEMORY,
  SQLITE_NOMEM: OUT_OF_MEMORY,
  SQLITE_FULL: DISK_FULL,
  SQLITE_IOERR_SHMSIZE: DISK_FULL,
  SQLITE_IOERR: "The study's drive could not be read or written; check that it is connected and not full",
  SQLITE_CANTOPEN: "The study's files cannot be opened; check that its drive is connected, not full and not read-only",
  SQLITE_READONLY: "The study's folder is read-only or has been moved; correct that, and reopen the study",
  SQLITE_BUSY: "Another job is writing to this study; wait for it to finish",
  SQLITE_CORRUPT: DATABASE_CORRUPT,
  SQLITE_NOTADB: DATABASE_CORRUPT,
};

/** Returns the `code` that Node and SQLite set on their errors, such as "ENOENT". */
export function getErrorCode(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

/** Runs `operation`. Returns undefined on a UserError or a system error; rethrows any other error. */
export function ignoreExpectedErrors<T>(operation: () => T): T | undefined {
  try {
    return operation();
  } catch (error) {
    if (error instanceof UserError || getErrorCode(error)) return undefined;
    throw error;
  }
}

/** Returns undefined if the error's code has no message. */
function formatSystemError(error: Error & { path?: unknown; dest?: unknown }): string | undefined {
  const code = getErrorCode(error);
  if (!code) return undefined;
  const message = SYSTEM_ERROR_MESSAGES[code] ?? SYSTEM_ERROR_MESSAGES[code.split("_", 2).join("_")];
  if (!message) return undefined;
  // A copy or a rename fails because of its destination, unless the source is missing.
  const path = code === "ENOENT" ? error.path : (error.dest ?? error.path);
  if (typeof path !== "string") return `${message}.`;
  // The user knows the final path, and not the temporary one of an atomic write.
  return `${message}: ${path.replace(/\.partial(-[\w-]+)?$/, "")}`;
}

/** Returns a message that is safe to show. A library's own message can quote note text, so it is never included. */
export function formatError(error: unknown): string {
  if (error instanceof UserError) return error.message;
  if (!(error instanceof Error)) return "Triptych had an internal error.";
  const systemMessage = formatSystemError(error);
  if (systemMessage) return systemMessage;
  const stackFrames = error.stack?.split(error.message).at(-1) ?? "";
  const location = /[\w.-]+\.[cm]?[jt]s:\d+/.exec(stackFrames)?.[0] ?? "an unknown location";
  return `Triptych had an internal error (${getErrorCode(error) ?? error.name} at ${location}). Finished work is saved.`;
}
