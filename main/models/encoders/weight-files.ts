// Finds the weight files of a Hugging Face directory: one file, or an index with its shards.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { UserError } from "../../lib/errors.ts";
import { readJsonFile } from "../../lib/json-file.ts";

const INDEX_SUFFIX = ".index.json";
const SINGLE_WEIGHT_FILES = ["model.safetensors", "pytorch_model.bin"];
/** In order of preference. Only the first that exists is read. */
const WEIGHT_ENTRY_FILES = [...SINGLE_WEIGHT_FILES, ...SINGLE_WEIGHT_FILES.map((file) => file + INDEX_SUFFIX)];

const ShardName = z.string().regex(/^[^/\\:]+\.(safetensors|bin)$/, "Must name a weights file in the same folder");
const ShardIndex = z.object({ weight_map: z.record(z.string(), ShardName) });

function isShardIndex(file: string): boolean {
  return file.endsWith(INDEX_SUFFIX);
}

/** Returns the file names, with any index before its shards. Returns none if `directory` has no weights. */
export async function listWeightFiles(directory: string): Promise<string[]> {
  const entryFile = WEIGHT_ENTRY_FILES.find((file) => existsSync(join(directory, file)));
  if (!entryFile) return [];
  if (!isShardIndex(entryFile)) return [entryFile];
  const { weight_map: shardByTensor } = await readJsonFile(join(directory, entryFile), ShardIndex);
  return [entryFile, ...[...new Set(Object.values(shardByTensor))].sort()];
}

/** Returns the paths of the files that hold tensors. Throws if a shard is missing. */
export async function requireTensorPaths(directory: string): Promise<string[]> {
  const paths = (await listWeightFiles(directory)).flatMap((file) => (isShardIndex(file) ? [] : join(directory, file)));
  const missingPath = paths.find((path) => !existsSync(path));
  if (missingPath) throw new UserError("invalid_input", `${missingPath} is missing. Copy the model's whole folder.`);
  return paths;
}
