import { canRunCuda } from "../../models/cuda-pack.ts";
import { findInstalledCudaPack } from "../../models/library.ts";
import { queryCudaDriver } from "../../models/llama/cuda-driver.ts";
import { getCudaAdvice } from "../../models/llama/gpu-device.ts";
import type { LlamaRuntime } from "../../models/llama/runtime.ts";

/** Returns advice on the CUDA packs for this machine, and the directory of the pack that is in use, if one is. */
export async function inspectCudaSetup({
  gpu,
  llama,
}: LlamaRuntime): Promise<{ advice: string; activePackDirectory?: string }> {
  const driver = queryCudaDriver();
  const pack = await findInstalledCudaPack(driver);
  const usesCuda = llama.gpu === "cuda";
  // A pack that the driver cannot run is not loaded, and CUDA may then come from the system's own libraries.
  const isPackActive = usesCuda && pack !== undefined && canRunCuda(pack.cudaVersion, driver);
  const hasPack = usesCuda ? isPackActive : pack !== undefined;
  return {
    advice: getCudaAdvice(gpu, llama.gpu, hasPack, { driver, packVersion: pack?.cudaVersion }),
    activePackDirectory: isPackActive ? pack.directory : undefined,
  };
}
