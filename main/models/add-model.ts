import { createReadStream, createWriteStream, existsSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { isDeepStrictEqual } from "node:util";
import { UserError } from "../lib/errors.ts";
import { ensureDirectory, renameWithRetry } from "../lib/file-system.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { computeFileChecksums, getChecksumFilePath, listModelFiles, writeChecksums } from "./checksum.ts";
import { getLibraryDirectory, getModelSizeBytes } from "./library.ts";
import { getCanonicalModelPath } from "./shards.ts";
import { verifyModelFiles } from "./verify-model.ts";

const COPY_CHUNK_BYTES = 2 ** 22;

export interface AddModelResult {
  name: string;
  /** A model is "unverified" if it came without a checksum file, so that only its structure was checked. */
  status: "duplicate" | "verified" | "unverified";
}

async function copyModelFiles(sourcePath: string, targetDirectory: string, progress: ProgressReporter): Promise<void> {
  progress.startPhase(`Copying ${basename(sourcePath)}`, await getModelSizeBytes(sourcePath));
  for (const file of await listModelFiles(sourcePath)) {
    const targetPath = join(targetDirectory, file);
    ensureDirectory(dirname(targetPath));
    const chunks = createReadStream(join(dirname(sourcePath), file), { highWaterMark: COPY_CHUNK_BYTES });
    await pipeline(progress.trackBytes(chunks), createWriteStream(targetPath));
  }
}

function removeRecursively(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true });
}

/** Verifies the model at `path`, and copies it into the library. Replaces a damaged library model of the same name. */
export async function addModel(path: string, progress: ProgressReporter): Promise<AddModelResult> {
  const sourcePath = getCanonicalModelPath(path);
  const name = basename(sourcePath);
  progress.startPhase(`Verifying ${name}`, 0);
  const checksums = await verifyModelFiles(path);
  const libraryDirectory = getLibraryDirectory();
  const targetPath = join(libraryDirectory, name);
  if (existsSync(getChecksumFilePath(targetPath))) {
    const existingChecksums = await verifyModelFiles(targetPath).catch(() => undefined);
    if (isDeepStrictEqual(existingChecksums, checksums)) return { name, status: "duplicate" };
    if (existingChecksums) {
      throw new UserError(
        "already_exists",
        `The library has a different model named ${name}. Rename the new model, or remove the existing one.`,
      );
    }
  }

  const stagingDirectory = join(libraryDirectory, `.${name}.partial`);
  await removeRecursively(stagingDirectory);
  try {
    await copyModelFiles(sourcePath, stagingDirectory, progress);
    progress.startPhase("Verifying the copy", 0);
    if (!isDeepStrictEqual(await computeFileChecksums(join(stagingDirectory, name)), checksums)) {
      throw new UserError(
        "corrupt_data",
        `The copy of ${name} differs from its source. Check the source drive and the disk that holds ${libraryDirectory}.`,
      );
    }
    for (const entryName of await readdir(stagingDirectory)) {
      await removeRecursively(join(libraryDirectory, entryName));
      renameWithRetry(join(stagingDirectory, entryName), join(libraryDirectory, entryName));
    }
  } finally {
    await removeRecursively(stagingDirectory);
  }
  await writeChecksums(targetPath, checksums);
  return { name, status: existsSync(getChecksumFilePath(sourcePath)) ? "verified" : "unverified" };
}
