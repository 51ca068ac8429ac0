import { truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { buildJobRequests, PipelineConfig, type PipelineConfigInput } from "../../main/pipeline/pipeline-config.ts";
import { runPreflightChecks } from "../../main/pipeline/preflight.ts";
import { currentSummarySet } from "../../main/summarize/summary-repository.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory, writeTempFiles } from "../support/temp-files.ts";

const PIPELINE = { cohort: {}, summarize: { summarizer: "extractive" }, train: [{ classifiers: ["svm"] }] };

async function listProblems({ study }: StageRunner, changes: PipelineConfigInput = {}) {
  const { errors, warnings } = await runPreflightChecks(study, PipelineConfig.parse({ ...PIPELINE, ...changes }));
  return [...errors.map(({ message }) => `error: ${message}`), ...warnings.map((warning) => `warning: ${warning}`)];
}

function matchProblems(...patterns: RegExp[]): unknown[] {
  return patterns.map((pattern): unknown => expect.stringMatching(pattern));
}

test("a study without labels is refused before it starts, and before it summarizes", async () => {
  const stages = await StageRunner.createWithImport({ "note.txt": "A note." });
  expect(await listProblems(stages)).toEqual(matchProblems(/^error: The notes have no labels/));
  const summarizeJob = buildJobRequests(PipelineConfig.parse(PIPELINE)).find(({ kind }) => kind === "summarize")!;
  await expect(stages.runJob(summarizeJob)).rejects.toThrow(/no labels/);
  expect(currentSummarySet.read(stages.db)).toBeUndefined();
});

test("every knowable failure is reported at once", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(60) });
  expect(await listProblems(stages, { report: { out: join(createTempDirectory(), "new", "report") } })).toEqual([]);
  const encoder = writeTempFiles({ "model.safetensors": "" });
  // A sparse file of 8 TB.
  truncateSync(join(encoder, "model.safetensors"), 8e12);
  const problems = await listProblems(stages, {
    summarize: { summarizer: join(createTempDirectory(), "removed.gguf") },
    train: [{ classifiers: [encoder], inputs: ["nonsense"] }],
    report: { out: writeTempFiles({ "results.json": JSON.stringify({ kind: "study", study: "other" }) }) },
  });
  expect(problems).toEqual(
    matchProblems(
      /no language model at/,
      /config.json/,
      /no input "nonsense"/,
      /this run needs/,
      /another study's report/,
    ),
  );
});

test("a partial or failed pilot is a warning, until its settings change", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(60) });
  await stages.buildCohort();
  await stages.summarize({ limit: 20 });
  expect(await listProblems(stages, { summarize: undefined })).toEqual(matchProblems(/^warning: Only 20 of 60 notes/));

  const summarizer = join(writeTempFiles({ "model.gguf": "" }), "model.gguf");
  const { db } = stages;
  currentSummarySet.write(db, { ...currentSummarySet.read(db)!, summarizer }, currentSummarySet.hashInputs(db));
  db.exec("UPDATE summary SET flaw = 'cut'");
  expect(await listProblems(stages, { summarize: { summarizer } })).toEqual(
    matchProblems(/^warning: .* fails the quality check .* the risk factors prompt/),
  );
  expect(await listProblems(stages, { summarize: { summarizer, maxTokens: 1024 } })).toEqual([]);
});
