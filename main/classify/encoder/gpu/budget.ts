// WebGPU does not report a GPU's memory, so llama.cpp measures it. Training therefore uses the same GPU as the summarizer.
import { UserError } from "../../../lib/errors.ts";
import { getReservedBytes } from "../../../models/llama/gpu-device.ts";
import { openRuntime } from "../../../models/llama/runtime.ts";
import { type GpuContext, openGpu } from "./device.ts";

/** The size assumed for a GPU that cannot be measured: the smallest that Triptych supports. */
const ASSUMED_MEMORY_BYTES = 8 * 2 ** 30;

export interface MeasuredGpuContext extends GpuContext {
  /** Returns the memory that a backend may use now or, with `assumeIdle`, once no other program uses the GPU. */
  getBudgetBytes(assumeIdle: boolean): number;
}

/** `memory` is in bytes, and `limitBytes` is the user's limit. */
export function computeBudgetBytes(memory: { free: number; total: number }, limitBytes = Infinity): number {
  const totalBytes = Math.min(memory.total, limitBytes);
  return Math.max(0, Math.min(memory.free, totalBytes) - getReservedBytes(totalBytes));
}

export async function openMeasuredGpu(): Promise<MeasuredGpuContext | undefined> {
  // Training works without llama.cpp, so only an invalid setting is an error here.
  const runtime = await openRuntime().catch((error: unknown) => {
    if (error instanceof UserError) throw error;
    return undefined;
  });
  const gpu = await openGpu(runtime?.gpu?.name);
  if (!gpu) return undefined;
  const measuredGpu = gpu.isRequestedAdapter ? runtime?.gpu : undefined;
  return {
    ...gpu,
    getBudgetBytes(assumeIdle) {
      const { free, total } = measuredGpu?.getMemory() ?? { free: ASSUMED_MEMORY_BYTES, total: ASSUMED_MEMORY_BYTES };
      return computeBudgetBytes({ free: assumeIdle ? total : free, total }, runtime?.maxMemoryBytes);
    },
  };
}
