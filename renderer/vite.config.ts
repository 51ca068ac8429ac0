import type { UserConfig } from "vite";

export default {
  root: import.meta.dirname,
  base: "./",
  define: { "process.env.NODE_ENV": '"production"' },
  oxc: { jsx: { development: false } },
  plugins: [
    {
      name: "forbid-node-imports",
      enforce: "pre",
      // By default Vite only warns, and the window is then blank at run time.
      resolveId(source, importer) {
        if (source.startsWith("node:")) this.error(`The renderer cannot bundle ${importer}, which imports ${source}.`);
      },
    },
  ],
  build: {
    // The Content Security Policy forbids data: URLs.
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 2000,
  },
} satisfies UserConfig;
