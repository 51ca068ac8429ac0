import { delimiter, join } from "node:path";
import { getLlama, type Llama, LlamaLogLevel } from "node-llama-cpp";
import { z } from "zod";
import { UserError } from "../../lib/errors.ts";
import { getThreadCount } from "../../lib/thread-count.ts";
import { workerEvents } from "../../lib/worker-events.ts";
import { verifyModelChecksum } from "../checksum.ts";
import { canRunCuda } from "../cuda-pack.ts";
import { findInstalledCudaPack } from "../library.ts";
import { queryCudaDriver } from "./cuda-driver.ts";
import { LlamaBindings, preloadLibraries } from "./ffi.ts";
import { CUDA_DISABLED_VARIABLE, type GpuDevice, selectGpu } from "./gpu-device.ts";

const SOFTWARE_DEVICE_NAME = /llvmpipe|lavapipe|swiftshader|basic render/i;
const BACKEND_LABELS = { cuda: "CUDA", vulkan: "Vulkan", metal: "Metal" };

const RuntimeEnvironment = z.object({
  TRIPTYCH_BACKEND: z.enum(["auto", "cuda", "vulkan", "cpu"], "must be auto, cuda, vulkan or cpu").default("auto"),
  TRIPTYCH_MEMORY_GB: z.coerce.number("must be a number, such as 12").positive("must be above 0").default(Infinity),
});

export interface LlamaRuntime {
  llama: Llama;
  bindings: LlamaBindings;
  /** Undefined if models run on the CPU. */
  gpu: GpuDevice | undefined;
  /** The user's limit on GPU memory, or on system memory if there is no GPU. */
  maxMemoryBytes: number;
  /** A label such as "NVIDIA GeForce RTX 4090 (CUDA)" or "CPU". */
  device: string;
}

/** An empty variable counts as unset. */
function readRuntimeEnvironment() {
  const variables = Object.fromEntries(Object.entries(process.env).filter(([, value]) => value));
  const { data, error } = RuntimeEnvironment.safeParse(variables);
  if (error) {
    const { path, message } = error.issues[0]!;
    const name = path.join();
    throw new UserError("invalid_argument", `${name} ${message}; got "${variables[name]}".`);
  }
  const isCudaDisabled = CUDA_DISABLED_VARIABLE in variables;
  const backend = isCudaDisabled && data.TRIPTYCH_BACKEND === "cuda" ? "auto" : data.TRIPTYCH_BACKEND;
  return { backend, isCudaDisabled, maxMemoryBytes: data.TRIPTYCH_MEMORY_GB * 2 ** 30 };
}

/** Loads the newest installed pack that the driver can run. node-llama-cpp then prefers CUDA, and falls back to Vulkan. */
async function loadCudaPack(): Promise<void> {
  if (!(await findInstalledCudaPack())) return;
  // The parent process must know before the first driver call, which can crash.
  workerEvents.emit("event", { kind: "backend", backend: "cuda" });
  const driver = queryCudaDriver();
  const pack = await findInstalledCudaPack(driver);
  if (!pack || !canRunCuda(pack.cudaVersion, driver)) {
    workerEvents.emit("event", { kind: "backend", backend: null });
    return;
  }
  await verifyModelChecksum(pack.directory);
  // node-llama-cpp searches this path, and tests its build in a child process that inherits it.
  const searchPathVariable = process.platform === "win32" ? "PATH" : "LD_LIBRARY_PATH";
  process.env[searchPathVariable] = [pack.directory, process.env[searchPathVariable]].filter(Boolean).join(delimiter);
  // Linux reads the search path only at process start, so this process must load the libraries itself.
  preloadLibraries(Object.keys(pack.libraries).map((file) => join(pack.directory, file)));
}

/** Loads the bundled llama.cpp, and selects a GPU. A software device is used only if TRIPTYCH_BACKEND names its backend. */
export async function openRuntime(): Promise<LlamaRuntime> {
  const { backend, isCudaDisabled, maxMemoryBytes } = readRuntimeEnvironment();
  const isGpuRequired = backend === "cuda" || backend === "vulkan";
  const createNoGpuError = () =>
    new UserError("unavailable", `TRIPTYCH_BACKEND is "${backend}", but that backend finds no GPU on this machine.`);
  if (!isCudaDisabled && (backend === "auto" || backend === "cuda")) await loadCudaPack();
  const gpuOption = backend === "cpu" ? false : backend;
  const llama = await getLlama({
    gpu: isCudaDisabled && gpuOption === "auto" ? { type: "auto", exclude: ["cuda"] } : gpuOption,
    build: "never",
    skipDownload: true,
    logLevel: LlamaLogLevel.disabled,
    progressLogs: false,
  }).catch((error: unknown) => Promise.reject(isGpuRequired ? createNoGpuError() : error));
  // The default is at least four threads, and threads that share a core stall at every layer's barrier.
  llama.maxThreads = getThreadCount(llama.cpuMathCores);
  const bindings = new LlamaBindings(llama);
  // The Vulkan backend also loads with no device, or with only a software device.
  const gpu = selectGpu(bindings.listGpus().filter(({ name }) => isGpuRequired || !SOFTWARE_DEVICE_NAME.test(name)));
  if (isGpuRequired && !gpu) throw createNoGpuError();
  workerEvents.emit("event", { kind: "backend", backend: (gpu && llama.gpu) || "cpu" });
  llama.onDispose.createListener(() => void workerEvents.emit("event", { kind: "backend", backend: null }));
  const device = gpu && llama.gpu ? `${gpu.name} (${BACKEND_LABELS[llama.gpu]})` : "CPU";
  return { llama, bindings, gpu, maxMemoryBytes, device };
}
