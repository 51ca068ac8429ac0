import { basename, dirname, join, resolve } from "node:path";
import { z } from "zod";
import { UserError } from "../lib/errors.ts";
import { readJsonFile } from "../lib/json-file.ts";
import { combineChecksums, type FileChecksums, listModelFiles, verifyFileChecksums } from "./checksum.ts";
import { identifyCudaPack } from "./cuda-pack.ts";
import { inspectEncoder } from "./encoder-directory.ts";
import { validateTokenizerFiles } from "./encoders/vocabulary.ts";
import { validateWeights } from "./encoders/weights.ts";
import { validateGguf } from "./gguf.ts";
import { detectModelKind, type LibraryModel } from "./library.ts";

async function validateEncoder(directory: string): Promise<void> {
  await inspectEncoder(directory);
  for (const file of await listModelFiles(directory)) {
    if (file.endsWith(".json")) await readJsonFile(join(dirname(directory), file), z.unknown());
  }
}

/** Checks that the vocabulary and the weights belong to the config. */
async function validateEncoderContents(directory: string): Promise<void> {
  const encoder = await inspectEncoder(directory);
  await validateTokenizerFiles(encoder);
  await validateWeights(encoder);
}

async function validateCudaPack(directory: string): Promise<void> {
  if (identifyCudaPack(directory)?.platform === process.platform) return;
  throw new UserError(
    "invalid_input",
    `${basename(directory)} is for another operating system. Fetch the pack again for this one (--system).`,
  );
}

const STRUCTURE_VALIDATORS: Record<LibraryModel["kind"], (path: string) => Promise<void>> = {
  "language model": validateGguf,
  encoder: validateEncoder,
  "CUDA pack": validateCudaPack,
};

/**
 * Verifies a model's structure and its checksum file, and returns each file's checksum.
 * The checksum file alone is not enough, because it may have been computed from a damaged copy.
 */
export async function verifyModelFiles(modelPath: string): Promise<FileChecksums> {
  const kind = await detectModelKind(modelPath);
  await STRUCTURE_VALIDATORS[kind](resolve(modelPath));
  const checksums = await verifyFileChecksums(modelPath);
  // This comes last, because a checksum mismatch names the file that has changed.
  if (kind === "encoder") await validateEncoderContents(resolve(modelPath));
  return checksums;
}

/** Runs `verifyModelFiles`, and returns the checksum that identifies the model. */
export async function verifyModel(modelPath: string): Promise<string> {
  return combineChecksums(await verifyModelFiles(modelPath));
}
