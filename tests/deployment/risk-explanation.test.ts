import { mean, sum } from "simple-statistics";
import { expect, test } from "vitest";
import { computeRisk } from "../../main/classify/calibration.ts";
import { loadDatasets } from "../../main/classify/dataset.ts";
import { BUILT_IN_MODELS } from "../../main/classify/families.ts";
import type { NoteFeatures } from "../../main/classify/features.ts";
import { createLinearScorer } from "../../main/classify/linear/scorer.ts";
import { getRunStatus } from "../../main/classify/run-status.ts";
import { ScorerCache } from "../../main/classify/scorer-cache.ts";
import type { Scorer } from "../../main/classify/scorer.ts";
import { getCurrentCohort } from "../../main/cohort/cohort-repository.ts";
import { isCalibratedModel } from "../../main/deployment/registry/frozen-model.ts";
import type { RiskBreakdown } from "../../main/deployment/scoring/risk-breakdown.ts";
import { explainRisk } from "../../main/deployment/scoring/risk-explainer.ts";
import { logit, sigmoid } from "../../main/statistics/logistic.ts";
import { EncryptedFileStore } from "../../main/storage/encrypted-file-store.ts";
import { runScore } from "../support/deployment.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

function sumBreakdown({ baselineRisk, contributions }: RiskBreakdown): number {
  return baselineRisk + sum(contributions.map(({ effect }) => effect));
}

test("in every family, the contributions lead from one baseline, that of the average note, to each risk", async () => {
  const stages = await StageRunner.createWithImport(simulateHospitals({ East: 400 }).files);
  const classifiers = [...BUILT_IN_MODELS, createTinyEncoder()];
  await stages.train({ classifiers, inputs: ["full"], seeds: 1, epochs: 1, device: "cpu" });
  const { examples } = loadDatasets(stages.db, getCurrentCohort(stages.db)!)[0]!;
  const trainDevExamples = examples.filter(({ split }) => split !== "test");
  const runs = getRunStatus(stages.db).runs.filter(isCalibratedModel);
  expect(new Set(runs.map(({ spec }) => spec.family)).size).toBe(classifiers.length);

  await using scorers = new ScorerCache(new EncryptedFileStore(stages.study));
  for (const run of runs) {
    const scorer = await scorers.getScorer(run);
    const probabilities = await scorer.score(trainDevExamples);
    const averageRisk = computeRisk(sigmoid(mean(probabilities.map(logit))), run.calibration);
    const baselines: number[] = [];
    for (const [index, example] of trainDevExamples.slice(0, 8).entries()) {
      const { breakdown } = await explainRisk(example, probabilities[index]!, scorer, run);
      expect(sumBreakdown(breakdown)).toBeCloseTo(computeRisk(probabilities[index]!, run.calibration), 9);
      baselines.push(breakdown.baselineRisk);
    }
    // The baseline is computed as a remainder, so a missing or wrong term would make it vary by note.
    expect(Math.max(...baselines) - Math.min(...baselines)).toBeLessThan(1e-5);
    expect(Math.abs(baselines[0]! - averageRisk)).toBeLessThan(0.02);
  }
});

test("a risk that comes from a missing protective sentence names what the note lacks", async () => {
  const { files, notes } = simulateHospitals({ East: 1200 }, { text: 1.5 });
  const stages = await StageRunner.createWithImport({
    ...files,
    "notes.csv": notes.map((note) => ({ ...note, text: note.text.replace("relapse ", "") })),
  });
  await stages.train({ classifiers: ["joint"] });
  const { rows } = await runScore(stages, {
    "notes.csv": [
      { note_id: "lacking", text: "calm sleep mood family work home group plan." },
      { note_id: "stable", text: "stable calm sleep mood family work home group plan." },
    ],
  });
  expect(rows.map(({ note_id }) => note_id)).toEqual(["lacking", "stable"]);
  expect(rows[0]!.reasons).toMatch(/^The text lacks “stable”/);
  expect(String(rows[1]!.contributions)).not.toContain("lacks “stable”");
  for (const { baseline_risk, contributions, risk } of rows) {
    const breakdown = { baselineRisk: Number(baseline_risk), contributions: JSON.parse(String(contributions)) as [] };
    expect(sumBreakdown(breakdown)).toBeCloseTo(Number(risk), 9);
  }
});

test("the words that a text lacks are named without function words or numbers, which still count in the effect", async () => {
  const vocabulary = ["he", "his", "2022", "3rd", "stable", "calm"];
  const scorer = createLinearScorer({
    textInputs: ["full"],
    vocabulary,
    weights: Float32Array.of(-1, -1, -1, -1, -0.5, 0, 0),
    means: new Float32Array(vocabulary.length).fill(0.5),
    transform: { getValue: (count) => count, isNormalized: false },
  });
  const explainText = async (text: string) => {
    const note: NoteFeatures = { fields: {}, getText: () => text };
    const [probability] = await scorer.score([note]);
    const calibration = { intercept: 0, slope: 1, eventCount: 100 };
    const { breakdown } = await explainRisk(note, probability!, scorer, { calibration });
    expect(breakdown.baselineRisk).toBeCloseTo(sigmoid(-2.25), 9);
    expect(sumBreakdown(breakdown)).toBeCloseTo(probability!, 9);
    return breakdown.contributions[0]!.text;
  };
  expect(await explainText("Calm.")).toBe("The text lacks “stable”");
  expect(await explainText("Calm and stable.")).toBe("Words that the text lacks");
});

test("an encoder finds the decisive sentence at the end of a long note in a bounded number of forward passes", async () => {
  const decisiveSentence = "Stopped every medicine.";
  const text = [...Array.from({ length: 600 }, (_, index) => `Day ${index} was quiet.`), decisiveSentence].join("\n");
  const note: NoteFeatures = { fields: {}, getText: () => text };
  let passCount = 0;
  const predict = (input: string) => {
    passCount++;
    return input.includes(decisiveSentence) ? 0.6 : 0.2;
  };
  const scorer: Scorer = {
    textInputs: ["full"],
    score: async (notes) => notes.map(({ getText }) => predict(getText("full"))),
    scoreOcclusions: async (_, spans) => spans.map((span) => predict(text.replaceAll(span, ""))),
  };
  const calibration = { intercept: 0, slope: 1, eventCount: 100, meanLogit: logit(0.2) };
  const { breakdown } = await explainRisk(note, 0.6, scorer, { calibration });
  expect(breakdown.baselineRisk).toBeCloseTo(0.2);
  expect(breakdown.contributions[0]).toEqual({
    kind: "sentence",
    text: decisiveSentence,
    effect: expect.closeTo(0.4) as number,
  });
  expect(passCount).toBeLessThanOrEqual(80);
});

test("a list flags a note that exceeds its encoder's maximum length", async () => {
  const stages = await StageRunner.createWithImport(simulateHospitals({ East: 400 }).files);
  await stages.train({
    classifiers: [createTinyEncoder()],
    inputs: ["full"],
    seeds: 1,
    epochs: 1,
    maxLength: 32,
    device: "cpu",
  });
  const { rows } = await runScore(stages, {
    "notes.csv": [
      { note_id: "short", text: "calm sleep." },
      { note_id: "long", text: "calm sleep. ".repeat(20) },
    ],
  });
  const flaggedRows = rows.filter(({ marks }) => String(marks).includes("Too long for the encoder"));
  expect(flaggedRows.map(({ note_id }) => note_id)).toEqual(["long"]);
});
