// Hashing a language model takes longer than loading it, so a job starts from the checksum that the file is expected to have.
import { existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { ignoreExpectedErrors, UserError } from "../lib/errors.ts";
import { ensureDirectory, writeFileAtomic } from "../lib/file-system.ts";
import { hashJson } from "../lib/hash.ts";
import { getAppDataDirectory } from "../lib/paths.ts";
import { getChecksumFilePath, verifyModelChecksum } from "./checksum.ts";

export interface ModelVerification {
  /** Resolves at once if an earlier checksum is recorded, and else when the file has been hashed. */
  expectedChecksum: Promise<string>;
  /** Resolves when the file has matched `expectedChecksum`. Nothing that the model generates may be stored before. */
  verified: Promise<void>;
}

/** Returns undefined unless the file at `path` holds exactly one SHA-256. */
async function readSingleChecksum(path: string): Promise<string | undefined> {
  const checksums = existsSync(path) ? (await readFile(path, "utf8")).match(/\b[\da-f]{64}\b/gi) : null;
  return checksums?.length === 1 ? checksums[0].toLowerCase() : undefined;
}

/** Starts to hash the GGUF file at `path`. A rejection of either promise is raised only where it is awaited. */
export async function startVerification(path: string): Promise<ModelVerification> {
  const { size, mtimeMs, ctimeMs } = await stat(path);
  const cacheDirectory = join(getAppDataDirectory(), "checksums");
  const cachePath = join(cacheDirectory, hashJson(path, size, mtimeMs, ctimeMs));
  const recordedChecksum =
    (await readSingleChecksum(getChecksumFilePath(path))) ?? (await readSingleChecksum(cachePath));
  const actualChecksum = verifyModelChecksum(path);
  const verified = actualChecksum.then((checksum) => {
    if (checksum === recordedChecksum) return;
    if (recordedChecksum !== undefined)
      throw new UserError(
        "corrupt_data",
        `${path} has SHA-256 ${checksum}, but had ${recordedChecksum} when it was last used, so it is damaged. Copy the model again.`,
      );
    // If the directory is read-only, the next job only has to wait for the hash.
    ignoreExpectedErrors(() => {
      ensureDirectory(cacheDirectory);
      writeFileAtomic(cachePath, [checksum]);
    });
  });
  verified.catch(() => {});
  return { expectedChecksum: recordedChecksum ? Promise.resolve(recordedChecksum) : actualChecksum, verified };
}
