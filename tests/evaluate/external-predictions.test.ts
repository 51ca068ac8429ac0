import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { evaluatePredictionsFile } from "../../main/evaluate/external-predictions.ts";
import { runCli } from "../support/cli.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { requireSharedPath } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles } from "../support/temp-files.ts";

function evaluateTable(content: string | object[]) {
  return evaluatePredictionsFile(join(writeTempFiles({ "predictions.csv": content }), "predictions.csv"));
}

test("`triptych evaluate` matches scikit-learn, SciPy and statsmodels within 1e-6", async ({ skip }) => {
  const directory = requireSharedPath(skip, "reference/metrics");
  const { stdout } = await runCli(["evaluate", join(directory, "predictions.csv"), "--format", "json"]);
  const toApproximateMatcher = (_: string, value: unknown) =>
    typeof value === "number" ? (expect.closeTo(value, 6) as unknown) : value;
  const expected = JSON.parse(readFileSync(join(directory, "expected.json"), "utf8"), toApproximateMatcher) as object;
  expect(JSON.parse(stdout)).toMatchObject(expected);
});

test("a metric that is not estimable gives the reason", async () => {
  const { results, information_difference } = await evaluateTable(
    "note_id,label,input,seed,probability\na,0,x,0,0.2\nb,0,x,0,0.2\na,0,x,1,0.2\nb,0,x,1,0.3",
  );
  expect(results[0]).toMatchObject({
    auroc: { mean: null, not_estimable: "the notes do not have both classes" },
    precision: { mean: null, not_estimable: "no note is predicted positive" },
    calibration_slope: { mean: null },
    neg_f1: { mean: 1 },
  });
  expect(information_difference).toMatchObject([{ d: null, not_estimable: "a run gave every note the same score" }]);
});

test("only the test split is evaluated, and decimal commas are accepted", async () => {
  const { results } = await evaluateTable("note_id;split;label;probability\na;test;1;0,9\nb;test;0;0,1\nc;dev;1;0,0");
  expect(results[0]?.auroc).toMatchObject({ mean: 1, sd: null });
});

test.for<[string, RegExp]>([
  ["note_id,label\na,1", /no `probability` column/],
  ["note_id,label,probability\na,1,1.7", /row 2: .*from 0 to 1/],
  ["note_id,label,probability\na,1,0.5\na,1,0.6", /row 3: row 2 scores the same note/],
  ["note_id,label,seed,probability\na,1,0,0.5\na,0,1,0.6", /another label/],
  ["note_id,label,seed,probability\na,1,0,0.5\nb,0,1,0.6", /same notes/],
])("invalid predictions are rejected: %j", async ([content, expectedMessage]) => {
  await expect(evaluateTable(content)).rejects.toThrow(expectedMessage);
});

test("a study's exported predictions give the study's own metrics at each site", async () => {
  const stages = await StageRunner.createWithImport({
    "notes.csv": ["East", "West"].flatMap((site) => generateLabelledNotes(150, { site, signal: 0.7 })),
  });
  await stages.train();
  const { results } = await evaluateTable(stages.exportRows("predictions"));
  const pickMetrics = ({ site, model, auroc, pos_f1 }: (typeof results)[number]) => ({ site, model, auroc, pos_f1 });
  expect(results.map(pickMetrics)).toEqual(stages.getMetrics().results.map(pickMetrics));
  expect(results.map(({ site }) => site)).toEqual(["East", "West"]);
});
