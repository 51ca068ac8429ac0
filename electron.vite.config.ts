import { defineConfig } from "electron-vite";
import renderer from "./renderer/vite.config.ts";

export default defineConfig({
  main: { build: { target: "node26", outDir: "out/shell", lib: { entry: "electron/main.ts" } } },
  // A sandboxed preload cannot be a module, nor load another file.
  preload: {
    build: { target: "node26", outDir: "out/preload", lib: { entry: "electron/preload.ts", formats: ["cjs"] } },
  },
  renderer: {
    logLevel: "error",
    ...renderer,
    root: "renderer",
    build: {
      ...renderer.build,
      minify: true,
      license: { fileName: "licences.md" },
      outDir: "out/renderer",
      rolldownOptions: { input: "renderer/index.html" },
    },
  },
});
