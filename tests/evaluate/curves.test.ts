import { expect, test } from "vitest";
import { computeBinormalCurves } from "../../main/evaluate/binormal.ts";
import { buildScoreBins, computeCurves, countTopBins, groupTiedScores } from "../../main/evaluate/curves.ts";
import { createEvaluationSample, filterReadmitted } from "../../main/evaluate/evaluation-sample.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { sigmoid } from "../../main/statistics/logistic.ts";
import { computeAuroc } from "../../main/statistics/ranking.ts";

test("the capacity metrics match a direct count of the top 20%, and are close to the binormal estimate", () => {
  const random = new SeededRandom("capacity");
  const notes = Array.from({ length: 4000 }, (_, patientIndex) => ({
    patient_id: String(patientIndex),
    label: Number(random.nextBoolean(0.3)),
  }));
  const sample = createEvaluationSample(notes);
  const scores = Float64Array.from(notes, ({ label }) => sigmoid(label + random.nextGaussian()));
  const bins = buildScoreBins(groupTiedScores(scores), { cutPoints: [800] });
  const { capacity } = computeCurves(bins, scores, sample, countTopBins(bins, 0.2));

  const topIndices = [...scores.keys()].sort((a, b) => scores[b]! - scores[a]!).slice(0, 800);
  const truePositives = topIndices.filter((index) => sample.labels[index]).length;
  const positiveCount = filterReadmitted(notes).length;
  expect(capacity).toMatchObject({
    fraction: 0.2,
    sensitivity: { mean: truePositives / positiveCount },
    positivePredictiveValue: { mean: truePositives / 800 },
  });
  expect(capacity.numberToContact?.mean).toBeCloseTo(800 / truePositives, 9);

  const auroc = { mean: computeAuroc(scores, sample.labels)!, interval: null };
  const binormalSensitivity = computeBinormalCurves(auroc, positiveCount / notes.length, 0.2).capacity.sensitivity.mean;
  const [low, high] = capacity.sensitivity.interval!;
  expect(binormalSensitivity).toBeGreaterThan(low);
  expect(binormalSensitivity).toBeLessThan(high);
  expect(high - low).toBeLessThan(0.06);
});
