// A CUDA pack holds the NVIDIA runtime libraries that llama.cpp's CUDA build needs and the driver does not include,
// unchanged and with their licence. They are executable code, so only files with the checksums below are added or loaded.
// node-llama-cpp has a build for CUDA 13.1, and a fallback build for CUDA 12.4. The pack that is loaded selects one.
import { existsSync } from "node:fs";
import { join } from "node:path";

/** In order of preference. */
export const CUDA_VERSIONS = [13, 12] as const;
export type CudaVersion = (typeof CUDA_VERSIONS)[number];

export interface CudaDriver {
  /** The latest CUDA that the driver supports, as 1000 × major + 10 × minor: 13010 for 13.1. */
  version: number;
  /** Of the GPU, as 10 × major + minor: 89 for sm_89. */
  computeCapability: number;
}

/**
 * Each build's kernels. A GPU with no machine code in the build needs a driver that can compile the build's PTX.
 * A load test does not show this, as it launches no kernel. Machine code for sm_86 also runs on sm_89.
 */
const CUDA_BUILDS: Record<
  CudaVersion,
  { machineCodeCapabilities: number[]; minCapability: number; ptxDriverVersion: number }
> = {
  13: { machineCodeCapabilities: [86, 89, 120, 121], minCapability: 75, ptxDriverVersion: 13_010 },
  12: { machineCodeCapabilities: [86, 89], minCapability: 50, ptxDriverVersion: 12_040 },
};

/** Whether llama.cpp's build for `cudaVersion` runs on this driver and GPU. An unknown `driver` rules nothing out. */
export function canRunCuda(cudaVersion: CudaVersion, driver: CudaDriver | undefined): boolean {
  if (!driver) return true;
  const { machineCodeCapabilities, minCapability, ptxDriverVersion } = CUDA_BUILDS[cudaVersion];
  const minDriverVersion = machineCodeCapabilities.includes(driver.computeCapability)
    ? 1000 * cudaVersion
    : ptxDriverVersion;
  return driver.computeCapability >= minCapability && driver.version >= minDriverVersion;
}

export interface CudaPack {
  name: string;
  cudaVersion: CudaVersion;
  platform: NodeJS.Platform;
  /** The Python wheels in which NVIDIA publishes the libraries. */
  archiveUrls: string[];
  /** Each library's SHA-256 by file name, in dependency order. */
  libraries: Record<string, string>;
}

export const PACK_LICENCE_FILE = "NVIDIA-licence.txt";
const WHEEL_BASE_URL = "https://files.pythonhosted.org/packages";

export const CUDA_PACKS = {
  linux13: {
    name: "NVIDIA-CUDA-13.1-linux",
    cudaVersion: 13,
    platform: "linux",
    archiveUrls: [
      `${WHEEL_BASE_URL}/fe/60/03858bc3954b3263eedcff7626712c656b6b5a0d7d25bcb1fc1ebee9d4f1/nvidia_cuda_runtime-13.1.80-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl`,
      `${WHEEL_BASE_URL}/e2/e7/39e43c0688f9788c88da0b91ea18125448c5f515104aadf65a70243f144f/nvidia_cublas-13.2.1.1-py3-none-manylinux_2_27_x86_64.whl`,
    ],
    libraries: {
      "libcudart.so.13": "9955aa41ec390676be408b6c615f3d94f067f64cb756ef3cdf2b656ac2a81900",
      "libcublasLt.so.13": "a171fffeac32be8ff86b2492ba89e0fb666ecb1b3f656596fcc969b8886274be",
      "libcublas.so.13": "f88d93a46abe3f03805c310b4d820d17398a90067080dd54acfd3a21d1415799",
    },
  },
  windows13: {
    name: "NVIDIA-CUDA-13.1-windows",
    cudaVersion: 13,
    platform: "win32",
    archiveUrls: [
      `${WHEEL_BASE_URL}/d7/c2/737165823dd0c7717d02faf892bd697f517dd017b9044e5d663f4e03b979/nvidia_cuda_runtime-13.1.80-py3-none-win_amd64.whl`,
      `${WHEEL_BASE_URL}/8b/9b/d9788b63872c6e4ce0fb292f2000642e73a8ae4da2d6f6b33759b77059af/nvidia_cublas-13.2.1.1-py3-none-win_amd64.whl`,
    ],
    libraries: {
      "cudart64_13.dll": "352ba4ebe61e9a3b171f357a3daf5dd15b6af4a9857673ff893bd6fd2964c075",
      "cublasLt64_13.dll": "181e99b9c839cd665afdcc9181959957d68d559b34b89f05b385a2a613b80337",
      "cublas64_13.dll": "3a9a8abd59316ef56bec6c01422639466a213443144fa25e1a9862c1b40a7584",
    },
  },
  linux12: {
    name: "NVIDIA-CUDA-12.9-linux",
    cudaVersion: 12,
    platform: "linux",
    archiveUrls: [
      `${WHEEL_BASE_URL}/bc/46/a92db19b8309581092a3add7e6fceb4c301a3fd233969856a8cbf042cd3c/nvidia_cuda_runtime_cu12-12.9.79-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl`,
      `${WHEEL_BASE_URL}/77/3c/aa88abe01f3be3d1f8f787d1d33dc83e76fec05945f9a28fbb41cfb99cd5/nvidia_cublas_cu12-12.9.1.4-py3-none-manylinux_2_27_x86_64.whl`,
    ],
    libraries: {
      "libcudart.so.12": "256e6409e4f06f618e1fb53d4844a6b81cdded1013afa8ade40c22f99eb133b7",
      "libcublasLt.so.12": "96ddf4891ca4f4ed1475966783a9185df2abd64a81c3cc713b96d036696fc541",
      "libcublas.so.12": "d63456d94f1b8e2408a8a9538c8740eb474c9eba48a84f420b15e2e10fbcd048",
    },
  },
  windows12: {
    name: "NVIDIA-CUDA-12.9-windows",
    cudaVersion: 12,
    platform: "win32",
    archiveUrls: [
      `${WHEEL_BASE_URL}/59/df/e7c3a360be4f7b93cee39271b792669baeb3846c58a4df6dfcf187a7ffab/nvidia_cuda_runtime_cu12-12.9.79-py3-none-win_amd64.whl`,
      `${WHEEL_BASE_URL}/45/a1/a17fade6567c57452cfc8f967a40d1035bb9301db52f27808167fbb2be2f/nvidia_cublas_cu12-12.9.1.4-py3-none-win_amd64.whl`,
    ],
    libraries: {
      "cudart64_12.dll": "760c38928bbe5759f7b31ed6692599eb7ec83cedd5702e84c2b72028a89837e1",
      "cublasLt64_12.dll": "c3a05ea244c937314afec09f87b91f814c7e27977681f6c67eb51bb06ced3a4a",
      "cublas64_12.dll": "90052a83efd1b57a8e3616a6590b335855f81b814a4f16eecb7b5bf6d1b1d4eb",
    },
  },
} satisfies Record<string, CudaPack>;

/** Returns the pack of which `directory` holds at least one library. */
export function identifyCudaPack(directory: string): CudaPack | undefined {
  return Object.values<CudaPack>(CUDA_PACKS).find(({ libraries }) =>
    Object.keys(libraries).some((file) => existsSync(join(directory, file))),
  );
}
