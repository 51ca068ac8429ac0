import { spawnSync } from "node:child_process";
import { join } from "node:path";
import type { TestContext } from "vitest";
import { PASSPHRASE } from "./cli.ts";
import { skipOrFail, PROJECT_ROOT } from "./prerequisites.ts";

/** Runs a shell script in new network and mount namespaces. Within the script, `$@` runs Triptych. */
export function runWithoutNetwork(skip: TestContext["skip"], script: string, env: NodeJS.ProcessEnv) {
  if (spawnSync("unshare", ["-rnm", "strace", "true"]).status !== 0)
    skipOrFail(skip, "unshare and strace do not run here");
  const args = ["-rnm", "sh", "-c", script, "sh", process.execPath, join(PROJECT_ROOT, "main/cli/main.ts")];
  return spawnSync("unshare", args, {
    encoding: "utf8",
    env: { ...process.env, TRIPTYCH_PASSPHRASE: PASSPHRASE, ...env },
  });
}
