import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { z } from "zod";
import { UserError } from "../lib/errors.ts";
import { formatList } from "../lib/format.ts";
import { readJsonFile } from "../lib/json-file.ts";
import { listModelFiles } from "./checksum.ts";
import { ARCHITECTURES, type Architecture } from "./encoders/architectures.ts";
import { type EncoderConfig, getHeadDim } from "./encoders/config.ts";
import { requireTokenizerFormats } from "./encoders/vocabulary.ts";
import { requireTensorPaths } from "./encoders/weight-files.ts";
import { assertNotLfsPointer } from "./lfs-pointer.ts";

export interface EncoderDirectory {
  name: string;
  path: string;
  config: EncoderConfig;
  /** The weights file, or all of its shards. */
  tensorPaths: string[];
}

const ARCHITECTURES_BY_MODEL_TYPE = new Map<string, Architecture>(Object.entries(ARCHITECTURES));
const ARCHITECTURE_TITLES = Object.values(ARCHITECTURES).map(({ title }) => title);

function createNotEncoderError(path: string, reason: string): UserError {
  return new UserError(
    "invalid_input",
    `${path} is not an encoder model: ${reason}. Choose the Hugging Face folder of a ${formatList(ARCHITECTURE_TITLES, "disjunction")} model.`,
  );
}

async function readConfig(directory: string): Promise<EncoderConfig> {
  const configPath = join(directory, "config.json");
  if (!existsSync(configPath)) throw createNotEncoderError(directory, "it has no config.json");
  const { model_type } = await readJsonFile(configPath, z.object({ model_type: z.string().default("bert") }));
  const architecture = ARCHITECTURES_BY_MODEL_TYPE.get(model_type);
  if (!architecture) {
    throw new UserError(
      "invalid_input",
      `${directory} holds a "${model_type}" model. Triptych fine-tunes these architectures: ${formatList(ARCHITECTURE_TITLES)}.`,
    );
  }
  const configSchema = architecture.configSchema.refine((config) => Number.isInteger(getHeadDim(config)), {
    path: ["hidden_size"],
    error: "Must be a multiple of num_attention_heads",
  });
  return readJsonFile(configPath, configSchema);
}

/** Checks that a Hugging Face encoder directory has all its files, and reads its config. Does not read the weights. */
export async function inspectEncoder(path: string): Promise<EncoderDirectory> {
  if (!(await stat(path)).isDirectory()) throw createNotEncoderError(path, "it is a file, not a folder");
  for (const file of await listModelFiles(path)) await assertNotLfsPointer(join(path, basename(file)));
  const config = await readConfig(path);
  const tensorPaths = await requireTensorPaths(path);
  if (tensorPaths.length === 0) throw createNotEncoderError(path, "it has no model.safetensors or pytorch_model.bin");
  requireTokenizerFormats(path);
  return { name: basename(path), path, config, tensorPaths };
}
