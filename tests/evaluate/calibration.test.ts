import { mean } from "simple-statistics";
import { expect, test } from "vitest";
import { createEvaluationSample } from "../../main/evaluate/evaluation-sample.ts";
import { computeCalibrationMetrics } from "../../main/evaluate/model-metrics.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { sigmoid } from "../../main/statistics/logistic.ts";

test("the calibration intervals have 95% coverage when each patient has two identical notes", () => {
  const random = new SeededRandom("calibration");
  const trials = Array.from({ length: 400 }, () => {
    const notes = Array.from({ length: 250 }, (_, patientIndex) => {
      const risk = sigmoid(random.nextGaussian() - 1);
      const note = { patient_id: String(patientIndex), label: Number(random.nextBoolean(risk)), risk };
      return [note, note];
    }).flat();
    const risks = Float64Array.from(notes, ({ risk }) => risk);
    return computeCalibrationMetrics(createEvaluationSample(notes), [{ probabilities: risks, risks }]);
  });
  const trueValues = [
    ["calibration_slope", 1],
    ["calibration_intercept", 0],
    ["brier", mean(trials.map(({ brier }) => brier.mean!))],
  ] as const;
  for (const [metric, trueValue] of trueValues) {
    const intervals = trials.map((metrics) => metrics[metric].interval!);
    const coverage = mean(intervals.map(([low, high]) => Number(low <= trueValue && trueValue <= high)));
    expect(Math.abs(coverage - 0.95)).toBeLessThan(0.03);
  }
});
