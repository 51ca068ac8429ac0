import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { canRunCuda, CUDA_PACKS, CUDA_VERSIONS, type CudaVersion } from "../../main/models/cuda-pack.ts";
import { findInstalledCudaPack, getLibraryDirectory } from "../../main/models/library.ts";
import { type GpuDevice, getCudaAdvice } from "../../main/models/llama/gpu-device.ts";

const GPU: GpuDevice = {
  index: 0,
  name: "NVIDIA GeForce RTX",
  isIntegrated: false,
  getMemory: () => ({ free: 1, total: 1 }),
};
const CUDA_12_DRIVER = { version: 12_080, computeCapability: 89 };
const CUDA_13_DRIVER = { version: 13_010, computeCapability: 120 };

test.for<[string, number, number, CudaVersion[]]>([
  ["RTX 50", 120, 13_000, [13, 12]],
  ["RTX 50", 120, 12_080, [12]],
  ["RTX 40", 89, 13_000, [13, 12]],
  ["RTX 30", 86, 12_000, [12]],
  ["RTX 30", 86, 11_080, []],
  ["RTX 20", 75, 13_010, [13, 12]],
  ["RTX 20", 75, 13_000, [12]],
  ["RTX 20", 75, 12_020, []],
  ["GTX 10", 61, 13_010, [12]],
])("an %s (sm_%i) with a driver for CUDA %i runs %j", ([, computeCapability, version, expected]) => {
  expect(CUDA_VERSIONS.filter((cudaVersion) => canRunCuda(cudaVersion, { version, computeCapability }))).toEqual(
    expected,
  );
});

/** Puts empty files with the names of the pack's libraries in the model library. Returns the pack's directory. */
function installEmptyPack(cudaVersion: CudaVersion): string {
  const pack = Object.values(CUDA_PACKS).find(
    (candidate) => candidate.platform === process.platform && candidate.cudaVersion === cudaVersion,
  )!;
  const directory = join(getLibraryDirectory(), pack.name);
  mkdirSync(directory, { recursive: true });
  for (const file of Object.keys(pack.libraries)) writeFileSync(join(directory, file), "");
  writeFileSync(`${directory}.sha256`, "");
  return directory;
}

test("the newest installed pack that the driver can run is selected", async () => {
  const cuda12 = installEmptyPack(12);
  expect(await findInstalledCudaPack(CUDA_13_DRIVER)).toMatchObject({ directory: cuda12 });
  const cuda13 = installEmptyPack(13);
  expect(await findInstalledCudaPack(CUDA_13_DRIVER)).toMatchObject({ directory: cuda13 });
  expect(await findInstalledCudaPack(CUDA_12_DRIVER)).toMatchObject({ directory: cuda12 });
});

test("doctor names the pack that the driver can run", () => {
  expect(getCudaAdvice(GPU, "vulkan", false, { driver: CUDA_13_DRIVER })).toContain("--cuda-version 13");
  expect(getCudaAdvice(GPU, "vulkan", false, { driver: CUDA_12_DRIVER })).toContain("--cuda-version 12");
  expect(getCudaAdvice(GPU, "vulkan", true, { driver: CUDA_12_DRIVER, packVersion: 13 })).toMatch(
    /CUDA 13 pack does not run.*--cuda-version 12/,
  );
  expect(getCudaAdvice(GPU, "cuda", true, { driver: CUDA_13_DRIVER, packVersion: 12 })).toMatch(
    /CUDA 12 pack is in use.*--cuda-version 13/,
  );
  expect(getCudaAdvice(GPU, "cuda", true, { driver: CUDA_12_DRIVER, packVersion: 12 })).toBe(
    "The CUDA 12 pack is in use.",
  );
  expect(getCudaAdvice(GPU, "vulkan", true, { driver: CUDA_13_DRIVER, packVersion: 13 })).toContain("TRIPTYCH_BACKEND");
  expect(getCudaAdvice(GPU, "vulkan", false, { driver: { version: 12_020, computeCapability: 75 } })).toContain(
    "too old",
  );
});
