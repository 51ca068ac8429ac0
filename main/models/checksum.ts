import { existsSync } from "node:fs";
import { readdir, readFile, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { UserError } from "../lib/errors.ts";
import { hashJson } from "../lib/hash.ts";
import { identifyCudaPack, PACK_LICENCE_FILE } from "./cuda-pack.ts";
import { listWeightFiles } from "./encoders/weight-files.ts";
import { computeFileSha256 } from "./sha256.ts";
import { getCanonicalModelPath, listShardPaths } from "./shards.ts";

/** The files that Triptych reads besides the weights. Their order is part of an encoder's checksum. */
const METADATA_FILES = [
  "config.json",
  "tokenizer.json",
  "tokenizer_config.json",
  "vocab.txt",
  "vocab.json",
  "merges.txt",
];

/** Returns the files of a GGUF model, an encoder or a CUDA pack, relative to the parent directory of `modelPath`. */
export async function listModelFiles(modelPath: string): Promise<string[]> {
  if (!(await stat(modelPath)).isDirectory()) return listShardPaths(modelPath).map((shardPath) => basename(shardPath));
  const existingFiles = new Set(await readdir(modelPath));
  const pack = identifyCudaPack(modelPath);
  const candidateFiles = pack
    ? [...Object.keys(pack.libraries), PACK_LICENCE_FILE]
    : [...METADATA_FILES, ...(await listWeightFiles(modelPath))];
  return candidateFiles.filter((file) => existingFiles.has(file)).map((file) => `${basename(modelPath)}/${file}`);
}

/** Each file's SHA-256, keyed and ordered as in `listModelFiles`. */
export type FileChecksums = Map<string, string>;

export async function computeFileChecksums(modelPath: string): Promise<FileChecksums> {
  const parentDirectory = dirname(getCanonicalModelPath(modelPath));
  const checksums: FileChecksums = new Map();
  for (const file of await listModelFiles(modelPath))
    checksums.set(file, await computeFileSha256(join(parentDirectory, file)));
  return checksums;
}

export function getChecksumFilePath(modelPath: string): string {
  return `${getCanonicalModelPath(modelPath)}.sha256`;
}

/** Writes the model's checksum file, in the format of `sha256sum --check`. Hashes the files unless given `checksums`. */
export async function writeChecksums(modelPath: string, checksums?: FileChecksums): Promise<void> {
  const entries = checksums ?? (await computeFileChecksums(modelPath));
  const lines = Array.from(entries, ([file, checksum]) => `${checksum}  ${file}\n`);
  await writeFile(getChecksumFilePath(modelPath), lines.join(""));
}

/** A pack holds executable code, so it is compared with the built-in checksums, whatever its checksum file says. */
function assertPublishedCudaLibraries(modelPath: string, checksums: FileChecksums): void {
  for (const [library, expectedChecksum] of Object.entries(identifyCudaPack(modelPath)?.libraries ?? {})) {
    const file = `${basename(modelPath)}/${library}`;
    if (checksums.get(file) !== expectedChecksum) {
      throw new UserError(
        "corrupt_data",
        `${file} is missing, or is not the file that NVIDIA published. Copy the pack again.`,
      );
    }
  }
}

async function assertMatchesChecksumFile(modelPath: string, checksums: FileChecksums): Promise<void> {
  const recordedText = (await readFile(getChecksumFilePath(modelPath), "utf8")).toLowerCase();
  const isListed = (file: string) => recordedText.includes(file.toLowerCase());
  const missingFile = METADATA_FILES.map((file) => `${basename(modelPath)}/${file}`).find(
    (file) => isListed(file) && !checksums.has(file),
  );
  if (missingFile) throw new UserError("corrupt_data", `${missingFile} is missing. Copy the model again.`);
  const [, ...laterShards] = listShardPaths(modelPath).map((shardPath) => basename(shardPath));
  for (const [file, checksum] of checksums) {
    // A checksum file may cover only the first shard.
    if (laterShards.includes(file) && !isListed(file)) continue;
    if (!recordedText.includes(checksum)) {
      throw new UserError(
        "corrupt_data",
        `${file} does not match its checksum, so it is damaged. Copy the model again.`,
      );
    }
  }
}

/** Returns the checksums of the model's files. Throws if the model has a checksum file that they do not match. */
export async function verifyFileChecksums(modelPath: string): Promise<FileChecksums> {
  const checksums = await computeFileChecksums(modelPath);
  assertPublishedCudaLibraries(modelPath, checksums);
  if (existsSync(getChecksumFilePath(modelPath))) await assertMatchesChecksumFile(modelPath, checksums);
  return checksums;
}

/** Returns the checksum that identifies a model: its first shard's for a GGUF, and a hash of all for a directory. */
export function combineChecksums(checksums: FileChecksums): string {
  const [firstFile, firstChecksum] = checksums.entries().next().value ?? ["", ""];
  const isDirectory = firstFile.includes("/");
  return isDirectory && checksums.size > 1 ? hashJson(...checksums.values()) : firstChecksum;
}

/** Runs `verifyFileChecksums`, and returns the checksum that identifies the model. */
export async function verifyModelChecksum(modelPath: string): Promise<string> {
  return combineChecksums(await verifyFileChecksums(modelPath));
}
