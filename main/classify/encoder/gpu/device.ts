import { create } from "webgpu";
import { memoize } from "../memoize.ts";

/** The tensor-core variant stores activations in float16, and the plain variant in float32. Both accumulate in float32. */
export type KernelVariant =
  | { name: "plain kernels" }
  | { name: "tensor cores"; subgroupSize: number; fragmentSize: number };

type DawnBackendName = "Vulkan" | "Direct3D 12" | "Metal";

interface DawnBackend extends Pick<GpuContext, "backend" | "backendFallbackReason"> {
  flags: string[];
}

/** An open WebGPU device, with what its adapter supports. */
export interface GpuContext {
  name: string;
  /** Whether the adapter is a software implementation, such as lavapipe. */
  isSoftware: boolean;
  device: GPUDevice;
  /** Whether the adapter is the one that `openGpu` was asked for by name. */
  isRequestedAdapter: boolean;
  /** The graphics API through which Dawn drives the adapter. */
  backend: DawnBackendName;
  /** Why the preferred backend, which tensor cores need, is not used. */
  backendFallbackReason?: string;
  /** In order of decreasing speed. */
  variants: KernelVariant[];
}

interface SubgroupMatrixConfig {
  componentType: string;
  resultComponentType: string;
  M: number;
  N: number;
  K: number;
}

const TENSOR_CORE_FEATURES = ["subgroups", "shader-f16", "chromium-experimental-subgroup-matrix"] as GPUFeatureName[];
const PROFILING_FEATURE: GPUFeatureName = "timestamp-query";
const RAISED_LIMITS = ["maxBufferSize", "maxStorageBufferBindingSize", "maxComputeWorkgroupStorageSize"] as const;

const DAWN_TOGGLES = [
  // No kernel reads workgroup memory that it has not written, so Dawn need not clear it.
  "enable-dawn-features=allow_unsafe_apis,vulkan_enable_f16_on_nvidia,disable_workgroup_init",
  // Many kernels take less than one tick of the quantized clock.
  "disable-dawn-features=timestamp_quantization",
];

/** Memoized, because a Dawn instance must outlive its devices. */
const getDawnInstance = memoize((flags: string[]) => create([...flags, ...DAWN_TOGGLES]));

/** Returns the backends in order of preference. On Windows, tensor cores need Vulkan, which is not Dawn's default. */
async function listDawnBackends(): Promise<DawnBackend[]> {
  if (process.platform !== "win32") return [{ backend: process.platform === "darwin" ? "Metal" : "Vulkan", flags: [] }];
  const { hasVulkanLoader } = (await import("./windows-libraries.ts")).preloadWindowsLibraries();
  const backendFallbackReason = hasVulkanLoader
    ? "the GPU cannot be opened through the Vulkan loader (vulkan-1.dll)"
    : "the Vulkan loader (vulkan-1.dll) is not installed";
  return [
    { backend: "Vulkan", flags: ["backend=vulkan"] },
    { backend: "Direct3D 12", flags: [], backendFallbackReason },
  ];
}

function findTensorCoreVariant({ info, features }: GPUAdapter): KernelVariant | undefined {
  const {
    subgroupMinSize: subgroupSize,
    subgroupMaxSize,
    subgroupMatrixConfigs = [],
  } = info as GPUAdapterInfo & { subgroupMatrixConfigs?: SubgroupMatrixConfig[] };
  if (subgroupSize === undefined || subgroupSize !== subgroupMaxSize) return undefined;
  if (!TENSOR_CORE_FEATURES.every((feature) => features.has(feature))) return undefined;
  const fragmentSizes = [...subgroupMatrixConfigs]
    .filter(({ componentType, resultComponentType }) => componentType === "f16" && resultComponentType === "f32")
    .flatMap(({ M, N, K }) => (M === N && N === K ? [M] : []))
    // Each subgroup in a workgroup of 128 threads needs at least one fragment of attention's 32 × 32 tile.
    .filter((size) => [8, 16].includes(size) && 8 * subgroupSize >= size * size);
  if (fragmentSizes.length === 0) return undefined;
  return { name: "tensor cores", subgroupSize, fragmentSize: Math.max(...fragmentSizes) };
}

/** `adapterName` is undefined for the default adapter. Returns undefined if the adapter or its device is unavailable. */
async function tryOpenAdapter(
  adapterName: string | undefined,
  { flags: backendFlags, ...backend }: DawnBackend,
): Promise<GpuContext | undefined> {
  const flags = adapterName ? [`adapter=${adapterName}`, ...backendFlags] : backendFlags;
  const adapter = await Promise.try(() =>
    getDawnInstance(flags).requestAdapter({ powerPreference: "high-performance" }),
  ).catch(() => null);
  if (!adapter) return undefined;
  const { info, limits, features } = adapter;
  const tensorCoreVariant = findTensorCoreVariant(adapter);
  const device = await adapter
    .requestDevice({
      requiredFeatures: [
        ...(tensorCoreVariant ? TENSOR_CORE_FEATURES : []),
        ...(features.has(PROFILING_FEATURE) ? [PROFILING_FEATURE] : []),
      ],
      requiredLimits: Object.fromEntries(RAISED_LIMITS.map((limit) => [limit, limits[limit]])),
    })
    .catch(() => null);
  if (!device) return undefined;
  return {
    name: adapterName ?? (info.device || info.description),
    isRequestedAdapter: adapterName !== undefined,
    isSoftware: info.isFallbackAdapter || info.architecture === "software",
    device,
    ...backend,
    variants: [...(tensorCoreVariant ? [tensorCoreVariant] : []), { name: "plain kernels" }],
  };
}

/** Opens the adapter named `preferredName`, or else the default high-performance one. It needs only the graphics driver. */
export async function openGpu(preferredName?: string): Promise<GpuContext | undefined> {
  const backends = await listDawnBackends();
  for (const adapterName of preferredName ? [preferredName, undefined] : [undefined]) {
    for (const backend of backends) {
      const gpu = await tryOpenAdapter(adapterName, backend);
      if (gpu) return gpu;
    }
  }
  return undefined;
}
