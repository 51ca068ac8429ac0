// Estimates whether a library model fits in this machine's memory, without loading its weights.
import { totalmem } from "node:os";
import { GgufInsights, readGgufFileInfo } from "node-llama-cpp";
import type { Workload } from "../../classify/encoder/backend.ts";
import type { TrainingDevice } from "../../classify/encoder/devices.ts";
import { formatBytes, formatCount } from "../../lib/format.ts";
import { inspectEncoder } from "../../models/encoder-directory.ts";
import type { EncoderConfig } from "../../models/encoders/config.ts";
import { detectModelKind } from "../../models/library.ts";
import { getReservedBytes } from "../../models/llama/gpu-device.ts";
import { createMemoryEstimator } from "../../models/llama/memory-estimator.ts";
import { RESERVED_KV_CELLS } from "../../models/llama/memory-planner.ts";
import { type LlamaRuntime, openRuntime } from "../../models/llama/runtime.ts";
import { inspectCudaSetup } from "./cuda-setup.ts";

export interface ModelFit {
  status: "fits" | "slow" | "too large";
  text: string;
}

const NO_GPU_TEXT = "No GPU was found.";

/** Returns the size of the weights and of a KV cache for one long note. */
async function estimateLanguageModelBytes(path: string, { llama, gpu }: LlamaRuntime): Promise<number> {
  const insights = await GgufInsights.from(await readGgufFileInfo(path, { sourceType: "filesystem" }), llama);
  const estimator = createMemoryEstimator(insights, gpu !== undefined);
  const cache = await estimator.estimateKvCache(gpu ? estimator.layerCount : 0, {
    isUnified: false,
    sequenceCount: 1,
    cellCount: Math.min(RESERVED_KV_CELLS, estimator.contextLength),
  });
  return insights.modelSize + (gpu ? cache.gpuBytes : cache.systemBytes);
}

async function checkLanguageModelFit(path: string): Promise<ModelFit> {
  const runtime = await openRuntime();
  const { gpu, maxMemoryBytes, device } = runtime;
  const requiredBytes = await estimateLanguageModelBytes(path, runtime);
  const totalGpuBytes = gpu ? Math.min(maxMemoryBytes, gpu.getMemory().total) : 0;
  const usableGpuBytes = totalGpuBytes - getReservedBytes(totalGpuBytes);
  const requirement = `needs about ${formatBytes(requiredBytes)}`;
  if (requiredBytes <= usableGpuBytes)
    return { status: "fits", text: `Fits ${device}: it ${requirement} of ${formatBytes(totalGpuBytes)}.` };
  if (requiredBytes > usableGpuBytes + totalmem())
    return { status: "too large", text: `It ${requirement}, which is more than this machine has.` };
  const text = gpu
    ? `It ${requirement}, and ${device} has ${formatBytes(usableGpuBytes)} available, so it will run partly on the CPU, slowly.`
    : `${NO_GPU_TEXT} It ${requirement} of memory, and will run on the CPU, slowly.`;
  return { status: "slow", text };
}

/** Uses the training backend's own estimate of what it would allocate on `device`. */
export function checkEncoderFitOnDevice(device: TrainingDevice, config: EncoderConfig, workload: Workload): ModelFit {
  const requiredBytes = device.estimateMemoryBytes(config, workload);
  const requirement = `needs about ${formatBytes(requiredBytes)} for batches of ${workload.batchSize} texts of ${formatCount(workload.maxLength, "token")}`;
  if (device.isGpu) return { status: "fits", text: `Fits ${device.name}: it ${requirement}.` };
  const reason = device.fallbackReason ? `The GPU cannot be used: ${device.fallbackReason}.` : NO_GPU_TEXT;
  return requiredBytes > totalmem()
    ? { status: "too large", text: `${reason} On the CPU it ${requirement}, which is more than this machine has.` }
    : { status: "slow", text: `${reason} It ${requirement}, and will run on the CPU, slowly.` };
}

async function checkEncoderFit(path: string): Promise<ModelFit> {
  const { getTrainingWorkload } = await import("../../classify/encoder/encoder.ts");
  const { selectDevice } = await import("../../classify/encoder/devices.ts");
  const { config } = await inspectEncoder(path);
  const workload = getTrainingWorkload(config);
  return checkEncoderFitOnDevice(await selectDevice("auto", { config, workload, assumeIdle: true }), config, workload);
}

async function checkCudaPackFit(path: string): Promise<ModelFit> {
  const runtime = await openRuntime();
  const { advice, activePackDirectory } = await inspectCudaSetup(runtime);
  if (activePackDirectory !== undefined && activePackDirectory !== path)
    return { status: "fits", text: `This pack is not needed. ${advice}` };
  return { status: runtime.llama.gpu === "cuda" ? "fits" : "slow", text: advice };
}

export async function checkModelFit(path: string): Promise<ModelFit> {
  switch (await detectModelKind(path)) {
    case "language model":
      return checkLanguageModelFit(path);
    case "encoder":
      return checkEncoderFit(path);
    case "CUDA pack":
      return checkCudaPackFit(path);
  }
}
