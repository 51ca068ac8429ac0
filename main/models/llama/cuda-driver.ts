import koffi from "koffi";
import type { CudaDriver } from "../cuda-pack.ts";

/** Values of `CUdevice_attribute` in cuda.h. */
const COMPUTE_CAPABILITY_MAJOR = 75;
const COMPUTE_CAPABILITY_MINOR = 76;

/** Koffi unloads a library once nothing refers to it, and an initialized driver must stay loaded. */
let driverLibrary: ReturnType<typeof koffi.load> | undefined;

/** Describes NVIDIA's driver and the GPU with the most memory. Returns undefined if there is no working driver or no GPU. */
export function queryCudaDriver(): CudaDriver | undefined {
  try {
    const library = (driverLibrary ??= koffi.load(process.platform === "win32" ? "nvcuda.dll" : "libcuda.so.1"));
    /** Calls a function whose first parameter receives the result. */
    const query = (signature: string, ...args: number[]) => {
      const output = [0];
      const status = library.func(signature)(output, ...args) as number;
      if (status !== 0) throw new Error(`${signature} returned ${status}.`);
      return Number(output[0]);
    };
    if (library.func("int cuInit(unsigned int)")(0) !== 0) return undefined;
    const getMemoryBytes = (device: number) => query("int cuDeviceTotalMem_v2(_Out_ size_t *, int)", device);
    const [device] = Array.from({ length: query("int cuDeviceGetCount(_Out_ int *)") }, (_, index) =>
      query("int cuDeviceGet(_Out_ int *, int)", index),
    ).sort((a, b) => getMemoryBytes(b) - getMemoryBytes(a));
    if (device === undefined) return undefined;
    const getAttribute = (attribute: number) =>
      query("int cuDeviceGetAttribute(_Out_ int *, int, int)", attribute, device);
    return {
      version: query("int cuDriverGetVersion(_Out_ int *)"),
      computeCapability: 10 * getAttribute(COMPUTE_CAPABILITY_MAJOR) + getAttribute(COMPUTE_CAPABILITY_MINOR),
    };
  } catch {
    // The library is missing, or a call failed.
    return undefined;
  }
}
