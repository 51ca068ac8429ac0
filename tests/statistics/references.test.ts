// Compares with the outputs of scikit-learn, SciPy and statsmodels that are stored in fixtures/statistics.json.
import { expect, test } from "vitest";
import { fitLogistic } from "../../main/classify/linear/logistic.ts";
import { buildScoreBins, computeCurves, groupTiedScores } from "../../main/evaluate/curves.ts";
import { computePermutationPValue } from "../../main/evaluate/information-difference.ts";
import { adjustPValuesHolm, poolRandomEffects } from "../../main/statistics/inference.ts";
import reference from "../fixtures/statistics.json" with { type: "json" };
import { buildCountMatrix, assignRoundRobinFolds } from "../support/count-matrix.ts";

const toApproximateMatchers = (values: number[], digits = 9) =>
  values.map((value) => expect.closeTo(value, digits) as number);

test("TF-IDF and logistic regression give scikit-learn's probabilities, including on unseen texts", async () => {
  const { wordCounts } = await buildCountMatrix(reference.texts);
  const { probabilities } = fitLogistic(
    { ...assignRoundRobinFolds(reference.labels, 45), wordCounts, cValues: [3] },
    () => {},
  );
  expect([...probabilities]).toEqual(toApproximateMatchers(reference.logistic, 4));
});

test.for(["roc", "precisionRecall", "decision"] as const)("the %s curve has scikit-learn's points", (name) => {
  const scores = Float64Array.from(reference.scores);
  const sample = { labels: Uint8Array.from(reference.labels), patientIndices: Int32Array.from(scores.keys()) };
  const { curves } = computeCurves(buildScoreBins(groupTiedScores(scores)), scores, sample);
  expect(curves[name].points.flat()).toEqual(toApproximateMatchers(reference[name].flat()));
});

test("Holm's adjustment and the random-effects estimate match statsmodels", () => {
  expect(adjustPValuesHolm(reference.pValues)).toEqual(toApproximateMatchers(reference.holm));
  expect(
    Object.values(poolRandomEffects(reference.estimates.map(({ value, error }) => ({ value, standardError: error })))),
  ).toEqual(toApproximateMatchers(reference.pooled));
});

test("the permutation test is within sampling error of SciPy's exact test", () => {
  expect(Math.abs(computePermutationPValue(reference.distances, 5) - reference.permutation)).toBeLessThan(0.025);
});
