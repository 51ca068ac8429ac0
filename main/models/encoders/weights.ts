// Reads an encoder's pretrained weights, and checks them against its config.
import { UserError } from "../../lib/errors.ts";
import { formatCount } from "../../lib/format.ts";
import type { EncoderDirectory } from "../encoder-directory.ts";
import type { WeightTensor } from "../safetensors.ts";
import { ARCHITECTURES, describeNetwork } from "./architectures.ts";
import { countElements, getWeightShapes } from "./network.ts";

const WEIGHT_PREFIXES = Object.values(ARCHITECTURES).map(({ weightPrefix }) => weightPrefix);
/** The head's weights that are initialized anew for each run, even if the checkpoint has them. */
const NEW_WEIGHT_PREFIX = "classifier.";
/** Captures the layer index in a weight's name. */
const LAYER_INDEX_PATTERN = /^(?:encoder\.layer|layers)\.(\d+)\./;

/** Reads a safetensors file, or a PyTorch checkpoint if `path` ends in ".bin". */
async function readTensorFile(path: string): Promise<Map<string, WeightTensor>> {
  return path.endsWith(".bin")
    ? (await import("../pytorch.ts")).readPytorch(path)
    : (await import("../safetensors.ts")).readSafetensors(path);
}

/**
 * Removes the prefix of any architecture, because a converted model can keep that of its source. Replaces the legacy
 * LayerNorm names `gamma` and `beta`.
 */
function normalizeWeightName(name: string): string {
  const prefix = WEIGHT_PREFIXES.find((candidate) => name.startsWith(candidate)) ?? "";
  return name
    .slice(prefix.length)
    .replace(/\.gamma$/, ".weight")
    .replace(/\.beta$/, ".bias");
}

async function readTensors(tensorPaths: string[]): Promise<Map<string, WeightTensor>> {
  const shards = await Promise.all(tensorPaths.map(readTensorFile));
  return new Map(shards.flatMap((shard) => Array.from(shard, ([name, tensor]) => [normalizeWeightName(name), tensor])));
}

/** Returns how `tensor` differs from `expectedShape`, or undefined if it matches. */
function describeMismatch(tensor: WeightTensor | undefined, expectedShape: number[]): string | undefined {
  if (!tensor) return "is missing";
  const { shape, values } = tensor;
  if (shape.join() !== expectedShape.join())
    return `has shape [${shape.join(", ")}], expected [${expectedShape.join(", ")}]`;
  const expectedCount = countElements(shape);
  return values.length === expectedCount ? undefined : `has ${values.length} values, expected ${expectedCount}`;
}

/** Returns the encoder's weights by name, with those of its head that are pretrained. Throws if they do not match the config. */
export async function readPretrainedWeights(directory: EncoderDirectory): Promise<Map<string, Float32Array>> {
  const { config, tensorPaths, path } = directory;
  const createMismatchError = (name: string, mismatch: string) =>
    new UserError(
      "invalid_input",
      `${tensorPaths.length === 1 ? tensorPaths[0] : path} does not match its config.json: ${name} ${mismatch}. Copy the model again.`,
    );
  const tensors = await readTensors(tensorPaths);
  const { dense, norm } = describeNetwork(config).head;
  // A checkpoint that was saved without a task has no head.
  const isOptional = (name: string) => [dense, norm].some((module) => module && name.startsWith(`${module.name}.`));
  const weights = new Map<string, Float32Array>();
  for (const [name, shape] of getWeightShapes(config)) {
    const tensor = tensors.get(name);
    if (name.startsWith(NEW_WEIGHT_PREFIX) || (!tensor && isOptional(name))) continue;
    const mismatch = describeMismatch(tensor, shape);
    if (mismatch) throw createMismatchError(name, mismatch);
    weights.set(name, tensor!.values);
  }
  for (const name of tensors.keys()) {
    if (Number(LAYER_INDEX_PATTERN.exec(name)?.[1]) >= config.num_hidden_layers)
      throw createMismatchError(name, `is beyond its ${formatCount(config.num_hidden_layers, "layer")}`);
  }
  return weights;
}

function hasNonFiniteValue(values: Float32Array): boolean {
  for (let i = 0; i < values.length; i++) if (!Number.isFinite(values[i])) return true;
  return false;
}

/** Throws if the weights do not match the config, or if any is NaN or infinite. */
export async function validateWeights(directory: EncoderDirectory): Promise<void> {
  for (const [name, values] of await readPretrainedWeights(directory)) {
    if (!hasNonFiniteValue(values)) continue;
    throw new UserError(
      "invalid_input",
      `${directory.path} is damaged: ${name} has a value that is not finite. Copy the model again.`,
    );
  }
}
