import { canRunCuda, CUDA_VERSIONS, type CudaDriver, type CudaVersion } from "../cuda-pack.ts";

/** Set in the environment of a worker that replaces one that crashed under CUDA. It overrides TRIPTYCH_BACKEND=cuda. */
export const CUDA_DISABLED_VARIABLE = "TRIPTYCH_CUDA_DISABLED";

const RESERVED_MEMORY_FRACTION = 0.08;
const MAX_RESERVED_BYTES = 1.6 * 2 ** 30;

export interface GpuDevice {
  /** The index among ggml's backend devices. */
  index: number;
  name: string;
  /** Whether the GPU uses system memory. */
  isIntegrated: boolean;
  /** Queries the driver. Both values are in bytes. */
  getMemory(): { free: number; total: number };
}

/** Returns the dedicated GPU with the most memory, or an integrated one if there is no dedicated GPU. */
export function selectGpu(gpus: GpuDevice[]): GpuDevice | undefined {
  return gpus.toSorted(
    (a, b) => Number(a.isIntegrated) - Number(b.isIntegrated) || b.getMemory().total - a.getMemory().total,
  )[0];
}

/** Returns the GPU memory to leave free, for the desktop and for the scratch buffers that a driver allocates later. */
export function getReservedBytes(totalBytes: number): number {
  return Math.min(RESERVED_MEMORY_FRACTION * totalBytes, MAX_RESERVED_BYTES);
}

/** Returns a sentence on what a CUDA pack does, or would do, for `gpu`. `packVersion` is that of the installed pack. */
export function getCudaAdvice(
  gpu: GpuDevice | undefined,
  backend: string | false,
  hasPack: boolean,
  { driver, packVersion }: { driver?: CudaDriver; packVersion?: CudaVersion } = {},
): string {
  const bestVersion = driver && CUDA_VERSIONS.find((version) => canRunCuda(version, driver));
  const command = bestVersion
    ? `\`triptych models fetch cuda --cuda-version ${bestVersion}\``
    : "`triptych models fetch cuda`";
  const packName = packVersion ? `The CUDA ${packVersion} pack` : "The CUDA pack";
  if (backend === "cuda") {
    if (!hasPack) return "This machine has NVIDIA's CUDA libraries already, and needs no pack.";
    return bestVersion === 13 && packVersion === 12
      ? `${packName} is in use. This driver also runs the CUDA 13 pack (${command}), whose build has machine code for more GPUs.`
      : `${packName} is in use.`;
  }
  if (!driver && !/nvidia/i.test(gpu?.name ?? ""))
    return "The CUDA pack has no effect here, because no NVIDIA GPU is in use.";
  if (driver && !bestVersion)
    return "The NVIDIA driver is too old for either CUDA pack on this GPU. Update the driver.";
  if (!hasPack)
    return `The CUDA pack (${command}) enables the CUDA backend, which can summarize up to twice as fast. Compare with \`triptych doctor --speed\`.`;
  if (!driver)
    return `${packName} is not in use, because the driver's CUDA library does not initialize. Update the driver.`;
  return packVersion && !canRunCuda(packVersion, driver)
    ? `${packName} does not run on this driver and GPU. Add the CUDA ${bestVersion} pack (${command}).`
    : `${packName} is not in use, although the driver supports it. Unset TRIPTYCH_BACKEND if it is set, or else reinstall the driver.`;
}
