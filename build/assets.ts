// Adds the files that the compiler does not emit to out/engine: the renderer, resources, fonts and the bundled RTF reader.
import { cpSync, rmSync } from "node:fs";
import { build } from "vite";
import { FALLBACK_FONTS } from "../main/report/renderers/fonts.ts";

rmSync("out/engine/renderer", { recursive: true, force: true });
cpSync("out/renderer", "out/engine/renderer", { recursive: true });
cpSync("resources", "out/engine/resources", { recursive: true });
for (const { packageName, fileName } of Object.values(FALLBACK_FONTS)) {
  cpSync(`node_modules/${packageName}/files/${fileName}`, `out/engine/resources/fonts/${fileName}`);
  cpSync(`node_modules/${packageName}/LICENSE`, `out/engine/resources/fonts/${fileName}.LICENSE`);
}

// officeparser depends on an OCR engine and a PDF reader, 155 MB in total, which parsing RTF never loads. It is therefore
// a development dependency, and the RTF reader is bundled with only the parts of it that it needs.
await build({
  configFile: false,
  logLevel: "error",
  ssr: { noExternal: true },
  build: {
    ssr: "main/ingest/formats/rtf.ts",
    outDir: "out/engine/main/ingest/formats",
    emptyOutDir: false,
    target: "node26",
    license: { fileName: "rtf-licences.md" },
    rolldownOptions: {
      external: (id, importer) =>
        /^(tesseract|pdfjs|pdf-lib|@pdf-lib|puppeteer)/.test(id) ||
        (id.startsWith(".") && importer?.endsWith("rtf.ts") === true),
      output: { entryFileNames: "rtf.js", chunkFileNames: "rtf-[name].js", paths: (id) => id.replace(/\.ts$/, ".js") },
      makeAbsoluteExternalsRelative: false,
    },
  },
});
