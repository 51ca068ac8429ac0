import { spawnSync } from "node:child_process";
import { join } from "node:path";
import type { TestContext } from "vitest";
import { simulateNetwork } from "../bench/measure.ts";
import { skipOrFail, requireSharedPath } from "./prerequisites.ts";
import { createTempDirectory } from "./temp-files.ts";

/** Simulates a hospital network, and returns the extract directories of its first five years and its last six months. */
export function createHospitalNetwork(
  skip: TestContext["skip"],
  options: { seed?: number; stays: string; drift?: number },
) {
  requireSharedPath(skip, "cases/simulate_network.py");
  if (spawnSync(process.env.PYTHON ?? "python3", ["--version"]).status !== 0)
    skipOrFail(skip, "python3 is not on the PATH");
  const directory = createTempDirectory();
  simulateNetwork(directory, options);
  return { development: join(directory, "development"), later: join(directory, "later") };
}
