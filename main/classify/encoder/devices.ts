// Selects the device for training or scoring an encoder. Dawn is imported on demand, because it may fail to load.
import { UserError } from "../../lib/errors.ts";
import { formatBytes, formatCount } from "../../lib/format.ts";
import { type EncoderConfig, getHeadDim } from "../../models/encoders/config.ts";
import type { TrainOptions } from "../options.ts";
import type { TrainingBackend, Workload } from "./backend.ts";
import { CpuBackend } from "./cpu/cpu-backend.ts";
import { estimateTrainingBytes } from "./cpu/memory.ts";
import { getMinMemoryBytes, type GpuSettings, planAllocation } from "./gpu/allocation.ts";
import { MAX_HEAD_DIM } from "./gpu/attention.ts";
import type { MeasuredGpuContext } from "./gpu/budget.ts";
import type { GpuContext, KernelVariant } from "./gpu/device.ts";
import { memoize } from "./memoize.ts";
import { computeGradientError, createProbeConfig, runProbeStep } from "./self-test.ts";

export interface TrainingDevice {
  /** Such as "NVIDIA GeForce RTX 4090 (tensor cores)", or "CPU". */
  name: string;
  isGpu: boolean;
  /** Why the CPU is used although the machine has a GPU. */
  fallbackReason?: string;
  /** For a GPU: sentences that name its backend, and say why it does or does not use tensor cores. */
  backendDescription?: string;
  /** Whether a GPU runs without tensor cores for a reason that the user may be able to fix. */
  isDegraded?: boolean;
  /** Returns the peak memory of the backend that `createBackend` would return. */
  estimateMemoryBytes(config: EncoderConfig, workload: Workload): number;
  createBackend(config: EncoderConfig, workload: Workload): Promise<TrainingBackend>;
}

interface DeviceRequirements {
  config: EncoderConfig;
  workload: Workload;
  /** The number of workers that have crashed in this job. */
  crashCount?: number;
  /** Whether to compute the memory budget as if no other program used the GPU. */
  assumeIdle?: boolean;
}

/** About one for each streaming multiprocessor of the largest GPUs. */
const MIN_LARGE_TILE_COUNT = 100;
/** A fifth of a second on the slow GPU for which submissions are sized (program-runner.ts). */
const MAX_ATTENTION_FLOPS = 8e10;
/** The self-test's limit on the relative gradient error. */
const SELF_TEST_TOLERANCES: Record<KernelVariant["name"], number> = { "plain kernels": 1e-3, "tensor cores": 2e-2 };
/** Subgroup matrices are an experimental feature, so a job's last attempt runs without them. */
const TENSOR_CORE_CRASH_LIMIT = 2;
const CPU_FALLBACK_HINT = "To train without it, set Device to CPU only (--device cpu).";

export const CPU_DEVICE: TrainingDevice = {
  name: "CPU",
  isGpu: false,
  estimateMemoryBytes: estimateTrainingBytes,
  createBackend: async (config, { batchSize }) => new CpuBackend(config, batchSize),
};

export function createGpuSettings(gpu: GpuContext, variant: KernelVariant, budgetBytes = Infinity): GpuSettings {
  const { limits } = gpu.device;
  return {
    variant,
    budgetBytes,
    crashCount: 0,
    // A software adapter takes minutes to compile the large tiles.
    minLargeTileCount: gpu.isSoftware ? Infinity : MIN_LARGE_TILE_COUNT,
    maxAttentionFlops: MAX_ATTENTION_FLOPS,
    maxBufferBytes: limits.maxBufferSize,
    maxBindingBytes: limits.maxStorageBufferBindingSize,
  };
}

function describeAllocationFailure(
  gpu: GpuContext,
  config: EncoderConfig,
  workload: Workload,
  settings: GpuSettings,
): string {
  const minBytes = getMinMemoryBytes(config, workload, settings);
  if (minBytes <= settings.budgetBytes) return `a tensor of this model exceeds the buffer size limit of ${gpu.name}`;
  const requirement = `a text of ${formatCount(workload.maxLength, "token")} needs ${formatBytes(minBytes)}`;
  return `${requirement}, and ${gpu.name} has ${formatBytes(settings.budgetBytes)} available`;
}

function describeBackend(
  gpu: GpuContext,
  variant: KernelVariant,
): Pick<TrainingDevice, "backendDescription" | "isDegraded"> {
  const describe = (details: string, isDegraded: boolean) => ({
    backendDescription: `It runs on the ${gpu.backend} backend, ${details}`,
    isDegraded,
  });
  if (variant.name === "tensor cores") return describe("with tensor cores.", false);
  const remediation = "Update the graphics driver: tensor cores are about four times as fast.";
  if (gpu.backendFallbackReason)
    return describe(`without tensor cores, because ${gpu.backendFallbackReason}. ${remediation}`, true);
  return gpu.variants.some(({ name }) => name === "tensor cores")
    ? describe(`without tensor cores, because they failed the self-test. ${remediation}`, true)
    : describe("without tensor cores, because the GPU or its driver has no float16 subgroup matrices.", false);
}

export function createGpuDevice(gpu: GpuContext, settings: GpuSettings): TrainingDevice {
  const requireAllocation = (config: EncoderConfig, workload: Workload) => {
    const allocation = planAllocation(config, workload, settings);
    if (allocation) return allocation;
    const reason = describeAllocationFailure(gpu, config, workload, settings);
    throw new UserError("resource_exhausted", `The GPU cannot be used: ${reason}.`);
  };
  return {
    name: `${gpu.name} (${settings.variant.name})`,
    isGpu: true,
    ...describeBackend(gpu, settings.variant),
    estimateMemoryBytes: (config, workload) => requireAllocation(config, workload).totalBytes,
    async createBackend(config, workload) {
      const { GpuBackend } = await import("./gpu/gpu-backend.ts");
      return new GpuBackend(gpu.device, requireAllocation(config, workload));
    },
  };
}

/**
 * Finds the fastest variant whose gradients, with both GEMM tile sizes, match the CPU's on this driver.
 * Returns undefined if `openGpu` finds no GPU, and no `variant` if all fail.
 */
export async function runSelfTest<Gpu extends GpuContext>(
  openGpu: () => Promise<Gpu | undefined>,
  probeConfig: EncoderConfig,
  crashCount: number,
): Promise<{ gpu: Gpu; variant?: KernelVariant } | undefined> {
  const [initialGpu, expectedState] = await Promise.all([openGpu(), runProbeStep(CPU_DEVICE, probeConfig)]);
  if (!initialGpu) return undefined;
  let gpu: Gpu = initialGpu;
  for (const variant of initialGpu.variants) {
    if (variant.name === "tensor cores" && crashCount >= TENSOR_CORE_CRASH_LIMIT) continue;
    const errors: number[] = [];
    for (const minLargeTileCount of gpu.isSoftware ? [Infinity] : [Infinity, 0]) {
      const device = createGpuDevice(gpu, { ...createGpuSettings(gpu, variant), minLargeTileCount });
      const actualState = await runProbeStep(device, probeConfig).catch(() => undefined);
      errors.push(actualState ? computeGradientError(actualState, expectedState) : Infinity);
    }
    if (errors.every((error) => error < SELF_TEST_TOLERANCES[variant.name])) return { gpu, variant };
    // The failure may have lost the device.
    gpu.device.destroy();
    gpu = (await openGpu()) ?? gpu;
  }
  return { gpu };
}

/** Memoized, so that a process that loads many models runs the self-test once. */
const getSelfTestResult = memoize(async (probeConfig: EncoderConfig, crashCount: number) => {
  const { openMeasuredGpu } = await import("./gpu/budget.ts");
  return runSelfTest<MeasuredGpuContext>(openMeasuredGpu, probeConfig, crashCount);
});

/** Runs no self-test. Returns undefined without an adapter, or if Dawn fails to load, as it may without a graphics driver. */
async function detectAdapterKind(): Promise<"hardware" | "software" | undefined> {
  const gpu = await import("./gpu/device.ts").then(({ openGpu }) => openGpu()).catch(() => undefined);
  if (!gpu) return undefined;
  gpu.device.destroy();
  return gpu.isSoftware ? "software" : "hardware";
}

async function tryCreateGpuDevice(requirements?: DeviceRequirements): Promise<TrainingDevice | { reason: string }> {
  const { config, crashCount = 0, assumeIdle = false } = requirements ?? {};
  const headDim = config ? getHeadDim(config) : MAX_HEAD_DIM;
  if (config && (headDim > MAX_HEAD_DIM || headDim % 8 !== 0 || config.intermediate_size % 8 !== 0)) {
    return {
      reason:
        `the GPU kernels need a head size of at most ${MAX_HEAD_DIM}, and head and intermediate sizes that are ` +
        `multiples of 8; got ${headDim} and ${config.intermediate_size}`,
    };
  }
  const { gpu, variant } = (await getSelfTestResult(createProbeConfig(config), crashCount)) ?? {};
  if (!gpu || !variant) return { reason: `${gpu?.name ?? "the GPU"} failed the self-test; update its driver` };
  const settings = { ...createGpuSettings(gpu, variant, gpu.getBudgetBytes(assumeIdle)), crashCount };
  if (requirements && !planAllocation(requirements.config, requirements.workload, settings))
    return { reason: describeAllocationFailure(gpu, requirements.config, requirements.workload, settings) };
  return createGpuDevice(gpu, settings);
}

/**
 * "auto" selects a hardware GPU that passes the self-test and has enough memory, and otherwise the CPU.
 * "gpu" also accepts a software adapter, and throws where "auto" would fall back.
 */
export async function selectDevice(
  requested: TrainOptions["device"],
  requirements?: DeviceRequirements,
): Promise<TrainingDevice> {
  if (requested === "cpu") return CPU_DEVICE;
  const adapterKind = await detectAdapterKind();
  if (requested === "auto" && adapterKind !== "hardware") return CPU_DEVICE;
  if (!adapterKind)
    throw new UserError("unavailable", `No GPU was found. Install the graphics driver. ${CPU_FALLBACK_HINT}`);
  const result = await tryCreateGpuDevice(requirements);
  if (!("reason" in result)) return result;
  if (requested === "auto") return { ...CPU_DEVICE, name: `CPU (${result.reason})`, fallbackReason: result.reason };
  throw new UserError("unavailable", `The GPU cannot be used: ${result.reason}. ${CPU_FALLBACK_HINT}`);
}
