// Counts how often monitoring raises a drift alert in a simulated hospital network. Needs Python, but no packages.
import { randomBytes } from "node:crypto";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { MonitorOptions } from "../../main/deployment/evaluation-options.ts";
import { monitorModel } from "../../main/deployment/monitoring/monitor.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { Study } from "../../main/storage/study.ts";
import { runJobInProcess } from "../support/run-job.ts";
import { type BenchmarkFlags, simulateNetwork } from "./measure.ts";

/** Trains on the development period, scores the later period, imports its outcomes, and returns the drift alerts. */
async function monitorNetwork(networkDirectory: string): Promise<string[]> {
  const studyDirectory = join(networkDirectory, "study");
  const laterPaths = [join(networkDirectory, "later")];
  mkdirSync(studyDirectory);
  using study = new Study(studyDirectory, randomBytes(32));
  await runJobInProcess(study, { kind: "import", paths: [join(networkDirectory, "development")] });
  await runJobInProcess(study, { kind: "train", classifiers: ["history", "joint", "combined"] });
  await runJobInProcess(study, { kind: "freeze", name: "bench" });
  await runJobInProcess(study, { kind: "score", paths: laterPaths });
  await runJobInProcess(study, { kind: "import", paths: laterPaths });
  const { driftAlerts } = await monitorModel(study, MonitorOptions.parse({}), new ProgressReporter());
  return driftAlerts.map(({ kind, scope }) => `${kind} (${scope})`);
}

/** `--seeds 60` is the number of networks, and `--drift 0.9` the log odds that are added in their last six months. */
export default async function benchmarkDrift(directory: string, flags: BenchmarkFlags): Promise<void> {
  const { seeds = "60", drift = "0", stays = "2000,1000" } = flags;
  let alertedCount = 0;
  for (let seed = 1; seed <= Number(seeds); seed++) {
    const networkDirectory = join(directory, String(seed));
    simulateNetwork(networkDirectory, { seed, stays, drift });
    const alerts = await monitorNetwork(networkDirectory);
    if (alerts.length > 0) alertedCount++;
    console.log(`seed ${seed}: ${alerts.join(", ") || "no alert"}`);
    rmSync(networkDirectory, { recursive: true });
  }
  console.log(`A drift of ${drift} raised an alert in ${alertedCount} of ${seeds} networks.`);
}
