import * as fc from "fast-check";
import { beforeEach } from "vitest";
import { createTempDirectory } from "./temp-files.ts";

fc.configureGlobal({ seed: 2025, numRuns: 200 });

// Isolates each test from the user's model library and recent studies.
beforeEach(() => {
  process.env.TRIPTYCH_HOME = createTempDirectory();
});
