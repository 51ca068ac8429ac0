// Writes files outside the study, where they can meet the user's own files, other programs' locks and removable drives.
import { existsSync, statSync } from "node:fs";
import { open, rm, writeFile } from "node:fs/promises";
import { dirname, join, parse, resolve } from "node:path";
import stubborn from "stubborn-fs";
import { getErrorCode, UserError } from "./errors.ts";
import { ensureDirectory } from "./file-system.ts";

/** A virus scanner releases a new file within this time. */
const NEW_FILE_TIMEOUT_MS = 30_000;
/** An existing file that stays locked this long is open in a viewer, which only the user can close. */
const EXISTING_FILE_TIMEOUT_MS = 2000;
const LOCKED_FILE_ERROR_CODES = new Set<string | undefined>(["EBUSY", "EPERM"]);

export type OutputContent = string | Uint8Array | Iterable<string | Uint8Array> | AsyncIterable<string | Uint8Array>;

export interface OutputFile {
  /** Relative to the output directory. Subdirectories are created. */
  relativePath: string;
  content: OutputContent;
}

export interface OutputOptions {
  /** The earlier output, relative to the output directory. Each of these files is replaced or removed. */
  replacedPaths?: string[];
  /** Makes the files readable by their owner only, as patient data must be. */
  isPrivate?: boolean;
}

interface FileMove {
  sourcePath: string;
  destinationPath: string;
}

/** Retries on Windows, where a file that any program has open cannot be renamed. */
function moveFile({ sourcePath, destinationPath }: FileMove, timeoutMs: number): Promise<void> {
  return stubborn.retry.rename({ timeout: process.platform === "win32" ? timeoutMs : 0 })(sourcePath, destinationPath);
}

async function stageFile(path: string, content: OutputContent, isPrivate: boolean): Promise<void> {
  await using file = await open(path, "wx", isPrivate ? 0o600 : undefined);
  await writeFile(file, content);
  await file.sync();
}

function requireNoConflict(directory: string, files: OutputFile[], replacedPaths: string[]): void {
  for (const { relativePath } of files) {
    const path = join(directory, relativePath);
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats || (stats.isFile() && replacedPaths.includes(relativePath))) continue;
    throw new UserError("already_exists", `${path} already exists, and is never overwritten. Choose another path.`);
  }
}

async function moveExistingFile(move: FileMove): Promise<void> {
  try {
    await moveFile(move, EXISTING_FILE_TIMEOUT_MS);
  } catch (error) {
    if (!LOCKED_FILE_ERROR_CODES.has(getErrorCode(error))) throw error;
    throw new UserError(
      "busy",
      `${move.sourcePath} is open in another program, or is protected. Close it and try again. No file was changed.`,
    );
  }
}

/** Every old file leaves before the first new one arrives, so even a kill cannot leave a mixture of the two. */
async function swapFiles(oldFileMoves: FileMove[], newFileMoves: FileMove[]): Promise<void> {
  await using rollback = new AsyncDisposableStack();
  const deferReverseMove = ({ sourcePath, destinationPath }: FileMove) =>
    rollback.defer(() => moveFile({ sourcePath: destinationPath, destinationPath: sourcePath }, NEW_FILE_TIMEOUT_MS));
  for (const move of oldFileMoves) {
    await moveExistingFile(move);
    deferReverseMove(move);
  }
  for (const move of newFileMoves) {
    ensureDirectory(dirname(move.destinationPath));
    await moveFile(move, NEW_FILE_TIMEOUT_MS);
    deferReverseMove(move);
  }
  rollback.move();
}

async function stageAndSwapFiles(directory: string, files: OutputFile[], options: OutputOptions): Promise<void> {
  const { replacedPaths = [], isPrivate = false } = options;
  requireNoConflict(directory, files, replacedPaths);
  // The name is deterministic, so that the next attempt removes whatever a killed one left.
  const stagingDirectory = join(directory, `${parse(files[0]!.relativePath).base}.partial`);
  const removeStagingDirectory = () => rm(stagingDirectory, { recursive: true, force: true, maxRetries: 3 });
  const newFileMoves = files.map(({ relativePath }, index) => ({
    sourcePath: join(stagingDirectory, `new-${index}`),
    destinationPath: join(directory, relativePath),
  }));
  const oldFileMoves = replacedPaths.toReversed().map((relativePath, index) => ({
    sourcePath: join(directory, relativePath),
    destinationPath: join(stagingDirectory, `old-${index}`),
  }));

  ensureDirectory(directory);
  await removeStagingDirectory();
  try {
    ensureDirectory(stagingDirectory);
    for (const [index, { content }] of files.entries())
      await stageFile(newFileMoves[index]!.sourcePath, content, isPrivate);
    // Staging a large file takes minutes.
    requireNoConflict(directory, files, replacedPaths);
    const existingFileMoves = oldFileMoves.filter(({ sourcePath }) => existsSync(sourcePath));
    await swapFiles(existingFileMoves, newFileMoves);
  } catch (error) {
    // After a failed rollback, the staging directory has the only copy of some old files.
    if (!(error instanceof SuppressedError)) await removeStagingDirectory();
    throw error;
  }
  await removeStagingDirectory();
}

/** Serializes this process's writes to one directory, such as the two of a double click. */
function withDirectoryLock<T>(directory: string, operation: () => Promise<T>): Promise<T> {
  return navigator.locks.request(`output directory ${resolve(directory)}`, operation);
}

/**
 * Writes all of `files` into `directory`, or else changes nothing. Throws `already_exists` if a file exists that is not in
 * `replacedPaths`, and `busy` if another program has one of those open. A file that identifies the set belongs first in
 * both lists: the first of `replacedPaths` is removed last, and the first of `files` is added first.
 */
export function writeOutputFiles(directory: string, files: OutputFile[], options: OutputOptions = {}): Promise<void> {
  return withDirectoryLock(directory, () => stageAndSwapFiles(directory, files, options));
}

/** Writes one file and returns its path. If `fileName` is taken, the name gets a suffix: " (2)", " (3)" and so on. */
export function writeNewOutputFile(
  directory: string,
  fileName: string,
  content: OutputContent,
  options: Pick<OutputOptions, "isPrivate"> = {},
): Promise<string> {
  return withDirectoryLock(directory, async () => {
    const { name, ext } = parse(fileName);
    let relativePath = fileName;
    for (let suffix = 2; existsSync(join(directory, relativePath)); suffix++)
      relativePath = `${name} (${suffix})${ext}`;
    await stageAndSwapFiles(directory, [{ relativePath, content }], options);
    return join(directory, relativePath);
  });
}
