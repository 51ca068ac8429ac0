import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BUILT_IN_MODELS } from "../../main/classify/families.ts";
import { createExplanationReader, listRankedRows } from "../../main/deployment/scoring/batch-repository.ts";
import { ScoreOptions } from "../../main/deployment/scoring/options.ts";
import { scoreBatch } from "../../main/deployment/scoring/score-batch.ts";
import { rankedRowSerializer } from "../../main/deployment/scoring/scoring-serializers.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { addModel } from "../../main/models/add-model.ts";
import { runCli } from "../support/cli.ts";
import { runScore } from "../support/deployment.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory, writeTempFiles } from "../support/temp-files.ts";
import { createTinyEncoder, createTinyLanguageModel } from "../support/tiny-models.ts";

/** Returns the ranked rows, each merged with its explanation. */
async function scoreNotes({ study, db }: StageRunner, notes: object[], options: Partial<ScoreOptions> = {}) {
  const paths = [writeTempFiles({ "new.csv": notes })];
  const { batchNumber } = await scoreBatch(study, ScoreOptions.parse({ paths, ...options }), new ProgressReporter());
  const readExplanation = createExplanationReader(db, batchNumber);
  return listRankedRows(db, batchNumber).map((row) => ({ ...row, ...readExplanation(row.position) }));
}

async function scoreText(stages: StageRunner, text: string, options?: Partial<ScoreOptions>) {
  const [row] = await scoreNotes(stages, [{ note_id: "new", text }], options);
  return row!;
}

test.for([...BUILT_IN_MODELS, "encoder"])("%s gives a note the same risk in scoring as in training", async (model) => {
  const { files, notes } = simulateHospitals({ East: 400, West: 150 });
  const stages = await StageRunner.createWithImport(files);
  await stages.summarize();
  const encoderOptions = { inputs: ["plain", "soft_vote"], seeds: 1, epochs: 1, learningRate: 3e-3 };
  await stages.train(
    model === "encoder" ? { classifiers: [createTinyEncoder()], ...encoderOptions } : { classifiers: [model] },
  );
  const rows = await scoreNotes(stages, notes);
  const rowByNoteId = new Map(rows.map((row) => [row.note_id, row]));
  const expectedPredictions = stages.exportRows("predictions").filter((prediction) => {
    const row = rowByNoteId.get(String(prediction.note_id))!;
    return prediction.model === row.model && prediction.input === row.input;
  });
  expect(expectedPredictions.length).toBeGreaterThan(80);
  expect(new Set(rows.map((row) => row.model))).toEqual(new Set([model === "encoder" ? "tiny-bert" : model]));
  for (const { note_id, risk } of expectedPredictions)
    expect(rowByNoteId.get(String(note_id))!.risk).toBeCloseTo(Number(risk), 4);
  const risks = rows.map(({ risk }) => risk);
  expect(risks).toEqual(risks.toSorted((a, b) => b - a));
});

test("scoring reports the coded fields that it had to impute", async () => {
  const stages = await StageRunner.createWithImport(simulateHospitals({ East: 300 }).files);
  await stages.train({ classifiers: ["history"] });
  const { output } = await runScore(stages, { "new.csv": [{ note_id: "new", text: "calm" }] });
  expect(output).toContain("No stay was found for 1 note");
});

test("the sentence with the signal has the largest attribution", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(300) });
  await stages.train({ classifiers: ["logistic"], inputs: ["full"] });
  const { sentences, reasons } = await scoreText(stages, "She went home. A relapse is feared. It rained.");
  expect(sentences[0]).toMatchObject({ text: "A relapse is feared." });
  expect(sentences[0]!.effect).toBeGreaterThan(0.1);
  expect(reasons[0]).toBe("“A relapse is feared.”");
});

test.for(["svm", "logistic", "joint"])(
  "under %s, a sentence's attribution equals the change in risk when it is removed",
  async (model) => {
    const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(200) });
    await stages.train({ classifiers: [model] });
    const text = `${generateLabelledNotes(1)[0]!.text} A relapse is feared. She is stable. A relapse is feared. Unseen words.`;
    const original = await scoreText(stages, text);
    expect(original.sentences).toHaveLength(3);
    for (const sentence of original.sentences) {
      const occluded = await scoreText(stages, text.replaceAll(sentence.text, ""));
      expect(sentence.effect).toBeCloseTo(original.risk - occluded.risk, 6);
    }
  },
);

test("scoring fails if the weights were deleted, and succeeds after retraining", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(100) });
  const notes = [{ note_id: "new", text: "relapse" }];
  await stages.train();
  rmSync(join(stages.study.directory, "weights"), { recursive: true });
  await expect(scoreNotes(stages, notes)).rejects.toThrow("is missing. Train again.");
  await stages.train();
  expect(await scoreNotes(stages, notes)).toHaveLength(1);
});

test("scoring finds the training summarizer in the model library, and rejects a different one", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(60) });
  const summarizer = await createTinyLanguageModel();
  await stages.summarize({ summarizer, maxTokens: 16 });
  await addModel(summarizer, new ProgressReporter());
  rmSync(summarizer);
  await stages.train();
  expect((await scoreText(stages, "relapse")).aspects).toHaveLength(3);
  const otherSummarizer = await createTinyLanguageModel({ contextLength: 1024 });
  await expect(scoreText(stages, "relapse", { summarizer: otherSummarizer })).rejects.toThrow("different checksum");
});

test("a batch row of a format 1 study is read with defaults for the later fields", () => {
  const ids = { note_id: "n", patient_id: "p", site: "East" };
  const score = { model: "svm", input: "full", probability: 0.6, risk: 0.3, provisional: true };
  expect(rankedRowSerializer.deserialize({ ...ids, ...score })).toEqual({
    ...ids,
    ...score,
    encounter_id: null,
    discharged: null,
    referenceDate: null,
    reasons: [],
    noteStatistics: null,
    flags: [],
    readmissionDate: null,
    previousListNumber: null,
    replacesListNumber: null,
    replacedOnListNumber: null,
    passThrough: {},
  });
});

test("a second site runs the first site's protocol, and their results can be combined", async () => {
  const directory = createTempDirectory();
  const getStudyPath = (site: string) => join(directory, `${site}.triptych`);
  const getResultsPath = (site: string) => join(directory, site, "results.json");
  const exportProtocol = async (site: string) => (await runCli(["export", getStudyPath(site), "protocol"])).stdout;
  function runStudy(site: string, flags: string[]) {
    const extract = writeTempFiles({ "notes.csv": generateLabelledNotes(300, { site, signal: 0.7 }) });
    return runCli(["run", getStudyPath(site), extract, "--out", join(directory, site), ...flags]);
  }

  await runStudy("East", "--summarizer extractive --classifier logistic --window 20 --aspects plain,trauma".split(" "));
  const protocol = await exportProtocol("East");
  expect(protocol).not.toContain("East");
  await runStudy("West", ["--protocol", join(writeTempFiles({ "protocol.json": protocol }), "protocol.json")]);
  expect(await exportProtocol("West")).toBe(protocol);

  const combineSites = (sites: string[], outputName: string) =>
    runCli(["combine", ...sites.map(getResultsPath), "--out", join(directory, outputName)]);
  await combineSites(["East", "West"], "combined");
  expect(readFileSync(join(directory, "combined/report.html"), "utf8")).toMatch(/<svg[^]*East[^]*West[^]*Pooled/);
  expect((await combineSites(["East", "East"], "duplicate")).stderr).toMatch(/given twice/);
});
