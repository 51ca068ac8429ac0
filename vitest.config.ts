import { availableParallelism } from "node:os";
import { join } from "node:path";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["tests/**/*.test.ts"],
    globalSetup: ["tests/support/global-setup.ts"],
    setupFiles: ["tests/support/setup.ts"],
    // The default leaves a core free, which on two cores is half of them.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    env: {
      // The tests start hundreds of commands and workers, each of which would strip its types again.
      NODE_COMPILE_CACHE: join(import.meta.dirname, "node_modules/.cache/node"),
      // A model's threads spin while they wait for each other, which is ruinous beside another test.
      TRIPTYCH_THREADS: "1",
      // Probing for a GPU takes half a second for each language model that is loaded. Tests of that path unset this.
      TRIPTYCH_BACKEND: "cpu",
    },
    testTimeout: 300_000,
    // The default of one second is too short on a busy machine.
    expect: { poll: { timeout: 30_000 } },
    hookTimeout: 120_000,
    unstubEnvs: true,
  },
});
