// Lists the files of a study, for backup and key rotation.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { EncryptedFileStore, type StudyCredentials, WEIGHTS_DIRECTORY } from "./encrypted-file-store.ts";
import {
  AUDIT_LOG_FILE,
  DATABASE_FILE,
  getFileSize,
  JOURNAL_FILES,
  KEY_FILE,
  LOCK_FILES,
  TEXTS_FILE,
  WAL_FILE,
} from "./study-directory.ts";

/** In copy order. The text file and the audit log follow the database, which records the minimum length of each. */
const CORE_FILES = [KEY_FILE, DATABASE_FILE, WAL_FILE, TEXTS_FILE, AUDIT_LOG_FILE];
/** Never probed: opening and closing one of SQLite's files releases this process's POSIX locks on it. */
const NON_STORE_FILES = new Set([...CORE_FILES, ...JOURNAL_FILES, ...Object.values(LOCK_FILES)]);

/**
 * Returns the EncryptedFileStore files beside the database, such as the pending jobs. They are detected by decrypting
 * them, so a new kind of file needs no change here.
 */
export function listEncryptedRootFiles(credentials: StudyCredentials): string[] {
  const store = new EncryptedFileStore(credentials, ".");
  return store.listFiles().filter((name) => !NON_STORE_FILES.has(name) && store.verifyIntegrity(name));
}

/** Returns paths relative to the study directory, in copy order. */
export function listStudyFiles(credentials: StudyCredentials): string[] {
  return [
    // The audit log's anchor file is among these, and must not be newer than the log.
    ...listEncryptedRootFiles(credentials),
    ...CORE_FILES.filter((name) => existsSync(join(credentials.directory, name))),
    ...new EncryptedFileStore(credentials).listFiles().map((name) => join(WEIGHTS_DIRECTORY, name)),
  ];
}

/** Returns the total size in bytes. */
export function sumFileSizes(directory: string, relativePaths: string[]): number {
  return relativePaths.reduce((totalBytes, path) => totalBytes + getFileSize(join(directory, path)), 0);
}
