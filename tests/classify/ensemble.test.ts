import * as fc from "fast-check";
import { mean, sampleVariance } from "simple-statistics";
import { expect, test } from "vitest";
import { fitEnsemble, predictEnsemble } from "../../main/classify/ensemble.ts";
import { selectModel } from "../../main/classify/model-selection.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { fitUnivariateLogistic, sigmoid } from "../../main/statistics/logistic.ts";
import { computeAuroc, computeDeLongZ } from "../../main/statistics/ranking.ts";

/** The label has two factors. Model 0 sees the first; `getSecondLogOdds` defines model 1. It fits on `rowCount` rows, and tests on 3,000 others. */
function runTrial(
  seed: number,
  rowCount: number,
  getSecondLogOdds: (firstFactor: number, secondFactor: number, noise: number) => number,
) {
  const random = new SeededRandom("blend", seed);
  const rows = Array.from(
    { length: rowCount + 3000 },
    () => [0.7 * random.nextGaussian(), 0.7 * random.nextGaussian(), random.nextGaussian()] as const,
  );
  const labels = rows.map(([firstFactor, secondFactor]) =>
    Number(random.nextBoolean(sigmoid(firstFactor + secondFactor - 1))),
  );
  const logOdds = [
    Float64Array.from(rows, ([firstFactor]) => 0.9 * (firstFactor - 1)),
    Float64Array.from(rows, (row) => getSecondLogOdds(...row) - 1),
  ];
  const ensemble = fitEnsemble({ logOdds, labels, rows: [...rows.keys()].slice(0, rowCount) }, 0, [[1]]);
  const scores = rows.map((_, row) => predictEnsemble(ensemble, logOdds, row)).slice(rowCount);
  const testLabels = labels.slice(rowCount);
  const baseAurocs = logOdds.map((column) => computeAuroc(column.slice(rowCount), testLabels)!);
  return {
    gain: computeAuroc(scores, testLabels)! - Math.max(...baseAurocs),
    slope: fitUnivariateLogistic(scores, testLabels)!.slope,
    ensemble,
  };
}

const runTrials = (rowCount: number, getSecondLogOdds: Parameters<typeof runTrial>[2]) =>
  Array.from({ length: 30 }, (_, seed) => runTrial(seed, rowCount, getSecondLogOdds));

test.for([90, 600])("an uninformative base model has almost no effect, on %i held-out notes", (rowCount) => {
  const results = runTrials(rowCount, (_, __, noise) => 0.05 * noise);
  expect(results.filter(({ ensemble }) => ensemble.weights[1]! > 0).length).toBeLessThan(4);
  expect(mean(results.map(({ gain }) => gain))).toBeGreaterThan(-0.002);
});

test("a complementary model improves the ensemble, a better one dominates it, and the risks stay calibrated", () => {
  const complementary = runTrials(600, (_, secondFactor) => secondFactor);
  const better = runTrials(600, (firstFactor, secondFactor) => firstFactor + secondFactor);
  expect(mean(complementary.map(({ gain }) => gain))).toBeGreaterThan(0.05);
  expect(mean(better.map(({ gain }) => gain))).toBeGreaterThan(-0.005);
  for (const results of [complementary, better])
    expect(Math.abs(mean(results.map(({ slope }) => slope)) - 1)).toBeLessThan(0.2);
});

test("the model with priority is selected over one that leads by chance, but not over a significantly better one", () => {
  const random = new SeededRandom("choice");
  const labels = Array.from({ length: 600 }, () => Number(random.nextBoolean(0.3)));
  const createCandidate = (signal: number, priority: number, selectionScore: number, rowCount = 600) => ({
    priority,
    selectionScore,
    heldOut: {
      noteIds: labels.slice(0, rowCount).map((_, note) => String(note)),
      scores: labels.slice(0, rowCount).map((label) => signal * label + random.nextGaussian()),
      labels: labels.slice(0, rowCount),
    },
  });
  const first = createCandidate(0.7, 2, 0.6);
  const lucky = createCandidate(0.7, 0, 0.9, 60);
  const better = createCandidate(2, 0, 0.5);
  expect(selectModel([lucky, first])).toBe(first);
  expect(selectModel([lucky, first, better])).toBe(better);
});

test("DeLong's paired test matches its definition, including ties", async () => {
  const note = fc.tuple(fc.nat(6), fc.nat(6));
  const notes = fc.array(note, { minLength: 10, maxLength: 25 });
  await fc.assert(
    fc.property(notes, notes, (negatives, positives) => {
      const gain = (p: number[], n: number[]) => (Math.sign(p[0]! - n[0]!) - Math.sign(p[1]! - n[1]!)) / 2;
      const byPositive = positives.map((p) => mean(negatives.map((n) => gain(p, n))));
      const byNegative = negatives.map((n) => mean(positives.map((p) => gain(p, n))));
      const standardError = Math.sqrt(
        sampleVariance(byPositive) / byPositive.length + sampleVariance(byNegative) / byNegative.length,
      );
      fc.pre(standardError > 1e-9);
      const allNotes = [...negatives, ...positives];
      const labels = allNotes.map((_, index) => Number(index >= negatives.length));
      expect(
        computeDeLongZ(
          allNotes.map(([a]) => a),
          allNotes.map(([, b]) => b),
          labels,
        ),
      ).toBeCloseTo(mean(byPositive) / standardError, 8);
    }),
    { seed: 1 },
  );
});
