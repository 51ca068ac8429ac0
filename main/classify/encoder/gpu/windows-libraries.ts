// On Windows, Dawn looks for its libraries beside itself and beside node.exe, by paths in the ANSI code page, and then by
// bare name, which finds only a library that is already loaded. A checkout has no Vulkan loader in those directories, and
// a user name outside the code page breaks both paths. So the libraries are loaded first, by their Unicode paths.
import { win32 } from "node:path";
import { fileURLToPath } from "node:url";
import koffi from "koffi";
import { memoize } from "../memoize.ts";

const VULKAN_LOADER = "vulkan-1.dll";
/** The Direct3D 12 backend needs these. */
const SHADER_COMPILERS = ["d3dcompiler_47.dll", "dxcompiler.dll"];

export interface LibraryDirectories {
  system: string;
  dawn: string;
}

/**
 * Loads each library from the first directory that has it. The graphics driver installs the Vulkan loader in the system's,
 * and the installer has a copy in Dawn's. `loadLibrary` throws if it fails.
 */
export function loadDawnLibraries<Library>(
  { system, dawn }: LibraryDirectories,
  loadLibrary: (path: string) => Library,
): { libraries: Library[]; hasVulkanLoader: boolean } {
  const loadFirst = (file: string, directories: string[]): Library[] => {
    for (const directory of directories) {
      try {
        return [loadLibrary(win32.join(directory, file))];
      } catch {
        // The file is missing, or is not a library for this processor.
      }
    }
    return [];
  };
  const vulkanLoaders = loadFirst(VULKAN_LOADER, [system, dawn]);
  const compilers = SHADER_COMPILERS.flatMap((file) => loadFirst(file, [dawn]));
  return { libraries: [...vulkanLoaders, ...compilers], hasVulkanLoader: vulkanLoaders.length > 0 };
}

/** Memoized, because Koffi unloads a library once nothing refers to it. */
export const preloadWindowsLibraries = memoize(() => {
  const directories = {
    system: win32.join(process.env.SystemRoot ?? String.raw`C:\Windows`, "System32"),
    dawn: fileURLToPath(new URL(`dist/win32-${process.arch}`, import.meta.resolve("webgpu"))),
  };
  return loadDawnLibraries(directories, (path) => koffi.load(path));
});
