// Static memory planning: every buffer of a GPU backend is sized before any is created, and none grows afterwards.
import type { EncoderConfig } from "../../../models/encoders/config.ts";
import type { Workload } from "../backend.ts";
import { createPackingProgram } from "./float16.ts";
import { getMaxPositionCount, type GpuNetwork, type MicroBatch } from "./network.ts";
import { createPassProgram } from "./operations.ts";
import { createCastProgram, createOptimizerProgram, type OptimizerConfig } from "./optimizer.ts";
import type { BufferRange } from "./program.ts";
import { WeightLayout } from "./weight-layout.ts";

export interface GpuSettings extends Pick<
  GpuNetwork,
  "variant" | "minLargeTileCount" | "maxAttentionFlops" | "maxBindingBytes"
> {
  /** The limit on all of a backend's memory, weights included. */
  budgetBytes: number;
  maxBufferBytes: number;
  /** The number of workers that have crashed in this job. Each crash halves the micro-batch's token limit. */
  crashCount: number;
}

export interface GpuAllocation extends GpuNetwork, OptimizerConfig {
  /** By program name: each dispatch's operand ranges. */
  operandRanges: Map<string, BufferRange[][]>;
  /** In bytes, by buffer name. */
  bufferSizes: Map<string, number>;
  /** The size of one staging buffer when weights are read back. */
  readbackChunkBytes: number;
  /** Whether the weights and their moments fit in staging buffers at once, so that training continues during a readback. */
  hasSnapshotMemory: boolean;
  /** The peak of all buffers, staging buffers included. */
  totalBytes: number;
}

/** Optional buffers that each hold a copy of the weights: the best epoch's and the pretrained ones, in order of priority. */
export const COPY_BUFFERS = { best: "best weights", pretrained: "pretrained weights" };
/** The uniform buffer, with one slot of `PARAMS_SLOT_BYTES` per dispatch. */
export const PARAMS_BUFFER = "params";
/** The offset alignment of uniform bindings. */
export const PARAMS_SLOT_BYTES = 256;

export const MAX_MICRO_BATCH_SEQUENCES = 64;
/** A larger micro-batch is no faster, and one of its GEMMs would take too long on a slow GPU. */
const MAX_MICRO_BATCH_TOKENS = 8192;
const MAX_READBACK_CHUNK_BYTES = 2 ** 24;
/** For the staging buffers of the in-flight steps' results. */
const STEP_RESULT_BYTES = 2 ** 15;

/** Plans the buffers for micro-batches of up to `maxMicroBatchTokens` tokens, whatever the budget. */
function planBuffers(
  config: EncoderConfig,
  settings: GpuSettings,
  isTraining: boolean,
  passSettings: Pick<GpuNetwork, "maxMicroBatchTokens" | "recomputesActivations">,
): GpuAllocation {
  const { variant, minLargeTileCount, maxAttentionFlops, maxBindingBytes } = settings;
  const layout = new WeightLayout(config);
  const network = { config, layout, variant, minLargeTileCount, maxAttentionFlops, maxBindingBytes, ...passSettings };
  const microBatch: MicroBatch = {
    sequenceCount: Math.min(MAX_MICRO_BATCH_SEQUENCES, network.maxMicroBatchTokens),
    tokenCount: network.maxMicroBatchTokens,
    maxSequenceLength: getMaxPositionCount(network),
    sequenceOffset: 0,
    tokenOffset: 0,
  };
  // The inference pass must come first: it fills the weight layout, over which the other programs iterate.
  const programs = [createPassProgram(network, microBatch), createCastProgram(network)];
  if (isTraining) {
    programs.push(
      createPassProgram(network, { ...microBatch, dropoutSeed: 0 }),
      createOptimizerProgram(network, { stepSize: 0, epsilon: 0, lossScale: 1 }),
      createPackingProgram(network),
    );
  }
  const operandRanges = new Map(programs.map((program) => [program.name, program.assignBuffers()]));
  const maxDispatchCount = Math.max(...programs.map(({ dispatches }) => dispatches.length));
  const bufferSizes = new Map([[PARAMS_BUFFER, maxDispatchCount * PARAMS_SLOT_BYTES]]);
  for (const { buffer, byteOffset, byteLength } of [...operandRanges.values()].flat(2))
    bufferSizes.set(buffer, Math.max(bufferSizes.get(buffer) ?? 0, byteOffset + byteLength));
  const readbackChunkBytes = Math.min(MAX_READBACK_CHUNK_BYTES, bufferSizes.get("weights")!);
  return {
    ...network,
    operandRanges,
    bufferSizes,
    readbackChunkBytes,
    hasSnapshotMemory: false,
    totalBytes: bufferSizes.values().reduce((sum, bytes) => sum + bytes, readbackChunkBytes + STEP_RESULT_BYTES),
  };
}

/** Gives the budget that no larger micro-batch could use to snapshots, and then to `COPY_BUFFERS`. */
function addOptionalMemory(allocation: GpuAllocation, { budgetBytes, crashCount }: GpuSettings): GpuAllocation {
  if (crashCount > 0) return allocation;
  const bufferSizes = new Map(allocation.bufferSizes);
  const weightBytes = bufferSizes.get("weights")!;
  const snapshotBytes = 3 * weightBytes - allocation.readbackChunkBytes;
  const hasSnapshotMemory = allocation.totalBytes + snapshotBytes <= budgetBytes;
  let totalBytes = allocation.totalBytes + (hasSnapshotMemory ? snapshotBytes : 0);
  for (const name of Object.values(COPY_BUFFERS)) {
    if (totalBytes + weightBytes > budgetBytes) break;
    bufferSizes.set(name, weightBytes);
    totalBytes += weightBytes;
  }
  return { ...allocation, bufferSizes, hasSnapshotMemory, totalBytes };
}

function isWithinLimits({ totalBytes, bufferSizes, operandRanges }: GpuAllocation, settings: GpuSettings): boolean {
  return (
    totalBytes <= settings.budgetBytes &&
    bufferSizes.values().every((bytes) => bytes <= settings.maxBufferBytes) &&
    [...operandRanges.values()].flat(2).every(({ byteLength }) => byteLength <= settings.maxBindingBytes)
  );
}

/** Returns the memory that a micro-batch of one sequence of `maxLength` tokens needs, if its activations are recomputed. */
export function getMinMemoryBytes(
  config: EncoderConfig,
  { maxLength, isTraining }: Workload,
  settings: GpuSettings,
): number {
  const passSettings = { maxMicroBatchTokens: maxLength, recomputesActivations: true };
  return planBuffers(config, settings, isTraining, passSettings).totalBytes;
}

/** Plans for the largest micro-batch that fits, up to `maxTokenCount`. Returns undefined if one sequence does not fit. */
function planLargestMicroBatch(
  config: EncoderConfig,
  { maxLength, isTraining }: Workload,
  settings: GpuSettings,
  maxTokenCount: number,
  recomputesActivations: boolean,
): GpuAllocation | undefined {
  const tryPlan = (maxMicroBatchTokens: number) => {
    const allocation = planBuffers(config, settings, isTraining, { maxMicroBatchTokens, recomputesActivations });
    return isWithinLimits(allocation, settings) ? allocation : undefined;
  };
  let upperBound = Math.max(maxLength, maxTokenCount);
  let best = tryPlan(upperBound) ?? tryPlan(maxLength);
  if (!best) return undefined;
  while (best.maxMicroBatchTokens < upperBound) {
    const midpoint = Math.ceil((best.maxMicroBatchTokens + upperBound) / 2);
    const candidate = tryPlan(midpoint);
    if (candidate) best = candidate;
    else upperBound = midpoint - 1;
  }
  return best;
}

/**
 * Plans for the largest micro-batch that fits, up to a whole batch. Activations are recomputed only where a smaller
 * micro-batch cannot save the memory. Returns undefined if one sequence of `maxLength` does not fit even so.
 */
export function planAllocation(
  config: EncoderConfig,
  workload: Workload,
  settings: GpuSettings,
): GpuAllocation | undefined {
  const { batchSize, maxLength, isTraining } = workload;
  const batchTokenCount = Math.min(batchSize * maxLength, MAX_MICRO_BATCH_TOKENS);
  const maxTokenCount = Math.floor(batchTokenCount / 2 ** settings.crashCount);
  const plan = (recomputesActivations: boolean) =>
    planLargestMicroBatch(config, workload, settings, maxTokenCount, recomputesActivations);
  if (!isTraining) return plan(false);
  const mustRecompute = settings.crashCount > 0 && maxTokenCount < maxLength;
  const allocation = mustRecompute ? plan(true) : (plan(false) ?? plan(true));
  return allocation && addOptionalMemory(allocation, settings);
}
