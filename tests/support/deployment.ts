// Runs the deployment jobs in the test's process.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { MonitorOptions, ValidateOptions } from "../../main/deployment/evaluation-options.ts";
import type { FreezeOptions, ReceiveOptions, SendOptions } from "../../main/deployment/registry/options.ts";
import type { ScoreOptions } from "../../main/deployment/scoring/options.ts";
import { StoredDeploymentResults } from "../../main/report/deployment/results-serializers.ts";
import type { StageRunner } from "./stage-runner.ts";
import { createTempDirectory, type FileTree, writeTempFiles } from "./temp-files.ts";

export const MODEL_PASSPHRASE = "between two sites";

export function runFreeze(stages: StageRunner, name: string, options: Partial<FreezeOptions> = {}) {
  return stages.runJob({ kind: "freeze", name, ...options });
}

/** Returns the rows that `score` prints, their risks by note id, and the job's messages as one string. */
export async function runScore(stages: StageRunner, files: FileTree | string, options: Partial<ScoreOptions> = {}) {
  const paths = [typeof files === "string" ? files : writeTempFiles(files)];
  const messages = await stages.runJob({ kind: "score", paths, ...options });
  const rows = stages.exportRows("scores");
  return { rows, risks: new Map(rows.map(({ note_id, risk }) => [note_id, risk])), output: messages.join(" ") };
}

/** Returns the model file's path. */
export async function runSend(stages: StageRunner, name: string, options: Partial<SendOptions> = {}): Promise<string> {
  const out = join(createTempDirectory(), "model.triptych-model");
  await stages.runJob({ kind: "send", name, out, passphrase: MODEL_PASSPHRASE, ...options });
  return out;
}

export function runReceive(stages: StageRunner, path: string, options: Partial<ReceiveOptions> = {}) {
  return stages.runJob({ kind: "receive", path, passphrase: MODEL_PASSPHRASE, ...options });
}

function readReportFiles(directory: string) {
  const json = readFileSync(join(directory, "results.json"), "utf8");
  const html = readFileSync(join(directory, "report.html"), "utf8");
  const { results, warnings } = StoredDeploymentResults.parse(JSON.parse(json));
  const getResult = (group: string) => results.find((entry) => entry.group === group && entry.site === "all")!;
  return { directory, json, html, results, warnings, getResult };
}

export async function runValidate(stages: StageRunner, name: string, options: Partial<ValidateOptions> = {}) {
  const out = createTempDirectory();
  await stages.runJob({ kind: "validate", name, out, ...options });
  return readReportFiles(out);
}

export async function runMonitor(stages: StageRunner, options: Partial<MonitorOptions> = {}) {
  const out = createTempDirectory();
  await stages.runJob({ kind: "monitor", out, ...options });
  return readReportFiles(out);
}
