import {
  chmodSync,
  closeSync,
  copyFileSync,
  fsyncSync,
  mkdirSync,
  openSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import stubborn from "stubborn-fs";

const WINDOWS_RENAME_TIMEOUT_MS = 30_000;
const WINDOWS_REMOVE_RETRY_COUNT = 10;

/** Creates a directory and its parents. On Windows, a recursive `mkdir` of a drive's root fails with EPERM. */
export function ensureDirectory(path: string, mode?: number): void {
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) mkdirSync(path, { recursive: true, mode });
}

/** Retries on Windows, where a virus scanner can hold a new file. It blocks, so it is not for files that users open. */
export function renameWithRetry(sourcePath: string, destinationPath: string): void {
  const timeout = process.platform === "win32" ? WINDOWS_RENAME_TIMEOUT_MS : 0;
  stubborn.retry.renameSync({ timeout })(sourcePath, destinationPath);
}

/** Removes a file or a directory tree if it exists. Retries on Windows, as `renameWithRetry` does. */
export function removeWithRetry(path: string): void {
  const maxRetries = process.platform === "win32" ? WINDOWS_REMOVE_RETRY_COUNT : 0;
  rmSync(path, { recursive: true, force: true, maxRetries });
}

/** Calls fsync on a file, or on a directory to persist its entries. */
export function syncToDisk(path: string): void {
  const isDirectory = statSync(path).isDirectory();
  // Windows cannot open a directory, and NTFS journals directory changes itself.
  if (isDirectory && process.platform === "win32") return;
  const fd = openSync(path, isDirectory ? "r" : "r+");
  try {
    fsyncSync(fd);
  } catch (error) {
    // Some network drives do not support fsync on a directory.
    if (!isDirectory) throw error;
  } finally {
    closeSync(fd);
  }
}

/** Copies a file and syncs the copy to disk. The copy is writable even if the source is read-only. */
export function copyAndSyncFile(sourcePath: string, destinationPath: string): void {
  copyFileSync(sourcePath, destinationPath);
  const isWritable = (statSync(destinationPath).mode & 0o200) !== 0;
  if (!isWritable) chmodSync(destinationPath, 0o600);
  syncToDisk(destinationPath);
}

/** Writes to `PATH.partial` and renames it, so a kill or a full disk leaves either the old file or the new one. */
export function writeFileAtomic(path: string, chunks: Iterable<string | NodeJS.ArrayBufferView>, mode?: number): void {
  const partialPath = `${path}.partial`;
  const fd = openSync(partialPath, "w", mode);
  try {
    try {
      for (const chunk of chunks) writeFileSync(fd, chunk);
      fsyncSync(fd);
    } finally {
      closeSync(fd);
    }
    renameWithRetry(partialPath, path);
  } finally {
    removeWithRetry(partialPath);
  }
}
