import { expect, test } from "vitest";
import { createGpuDevice, createGpuSettings } from "../../main/classify/encoder/devices.ts";
import type { GpuContext } from "../../main/classify/encoder/gpu/device.ts";
import { loadDawnLibraries } from "../../main/classify/encoder/gpu/windows-libraries.ts";
import { createMockGpu } from "../support/gpu.ts";

const DIRECTORIES = { system: String.raw`C:\Windows\System32`, dawn: String.raw`C:\Users\李华\triptych\dawn` };
const SYSTEM_LOADER = String.raw`${DIRECTORIES.system}\vulkan-1.dll`;
const BUNDLED_LOADER = String.raw`${DIRECTORIES.dawn}\vulkan-1.dll`;
const COMPILER = String.raw`${DIRECTORIES.dawn}\dxcompiler.dll`;

test.for([
  { setup: "a checkout", existingPaths: [SYSTEM_LOADER, COMPILER], expectedPaths: [SYSTEM_LOADER, COMPILER] },
  { setup: "an installation", existingPaths: [SYSTEM_LOADER, BUNDLED_LOADER], expectedPaths: [SYSTEM_LOADER] },
  { setup: "a driver without a loader", existingPaths: [BUNDLED_LOADER], expectedPaths: [BUNDLED_LOADER] },
  { setup: "no loader", existingPaths: [COMPILER], expectedPaths: [COMPILER] },
])("on Windows, Dawn's libraries are preloaded by their full paths: $setup", ({ existingPaths, expectedPaths }) => {
  const loadLibrary = (path: string) => {
    if (!existingPaths.includes(path)) throw new Error("Failed to load shared library");
    return path;
  };
  expect(loadDawnLibraries(DIRECTORIES, loadLibrary)).toEqual({
    libraries: expectedPaths,
    hasVulkanLoader: expectedPaths[0] !== COMPILER,
  });
});

test("a GPU names its backend, and why it does not use tensor cores", () => {
  const { gpu } = createMockGpu();
  const describe = (overrides: Partial<GpuContext>, variantIndex: number) => {
    const context = { ...gpu, ...overrides };
    const device = createGpuDevice(context, createGpuSettings(context, context.variants[variantIndex]!));
    return [device.backendDescription, device.isDegraded];
  };
  const variants = gpu.variants.slice(1);
  expect(describe({}, 0)).toEqual(["It runs on the Vulkan backend, with tensor cores.", false]);
  expect(describe({}, 1)).toEqual([expect.stringContaining("because they failed the self-test"), true]);
  expect(describe({ variants }, 0)).toEqual([expect.stringContaining("has no float16 subgroup matrices"), false]);
  expect(describe({ variants, backend: "Direct3D 12", backendFallbackReason: "there is no loader" }, 0)).toEqual([
    expect.stringMatching(/Direct3D 12 backend, without tensor cores, because there is no loader\. Update/),
    true,
  ]);
});
