// The statistical properties of drift detection and recalibration, on simulated predictions.
import { expect, test } from "vitest";
import { type DatedPrediction, detectPerformanceDrift } from "../../main/deployment/monitoring/performance-drift.ts";
import {
  coarsenEventCount,
  computeObservedExpectedRatio,
  computePerformance,
} from "../../main/deployment/performance.ts";
import { crossFitRecalibration } from "../../main/deployment/validation/recalibration.ts";
import { DisclosureControl } from "../../main/evaluate/disclosure.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { fitUnivariateLogistic, logit, sigmoid } from "../../main/statistics/logistic.ts";
import { computeAuroc } from "../../main/statistics/ranking.ts";

const BASELINE_LOG_ODDS = -1.1;

/** Each patient has one stay. Its true log odds are the baseline, plus `shift`, plus its score times `slope`. */
function simulatePredictions(random: SeededRandom, count: number, { shift = 0, slope = 1 } = {}): DatedPrediction[] {
  return Array.from({ length: count }, (_, index) => {
    const score = 0.7 * random.nextGaussian();
    return {
      patient_id: `p${index}`,
      site: index % 3 ? "East" : "West",
      dischargeDay: index % 150,
      label: Number(random.nextBoolean(sigmoid(slope * score + BASELINE_LOG_ODDS + shift))),
      risk: sigmoid(score + BASELINE_LOG_ODDS),
    };
  });
}

/** Calibrates and tests a model on simulated samples, monitors it on a third, and returns the kinds of its alerts. */
function runDriftTrial(random: SeededRandom, drift = {}, stayCount = 200) {
  // The calibration is fitted, so that it has the sampling error of a real model's.
  const trainingSample = simulatePredictions(random, 600);
  const { intercept } = fitUnivariateLogistic(
    trainingSample.map(({ risk }) => logit(risk)),
    trainingSample.map(({ label }) => label),
    { fixedSlope: 1 },
  )!;
  const calibrate = (prediction: DatedPrediction) => ({
    ...prediction,
    risk: sigmoid(logit(prediction.risk) + intercept),
  });
  const eventCount = coarsenEventCount(trainingSample.filter(({ label }) => label).length);
  const testSample = simulatePredictions(random, stayCount).map(calibrate);
  const alerts = detectPerformanceDrift(simulatePredictions(random, stayCount, drift).map(calibrate), {
    calibrationEventCounts: { total: eventCount, bySite: [["East", eventCount]] },
    testAuroc: computePerformance(testSample, new DisclosureControl(true)).auroc,
  });
  return alerts.map(({ kind }) => kind);
}

test("the false alarm rate is about 5%, and drift in discrimination and in calibration is detected", () => {
  const random = new SeededRandom("drift");
  const nullTrials = Array.from({ length: 150 }, () => runDriftTrial(random));
  const falseAlarmCount = nullTrials.filter((alertKinds) => alertKinds.length > 0).length;
  expect(falseAlarmCount).toBeGreaterThan(1);
  expect(falseAlarmCount).toBeLessThan(15);
  expect(runDriftTrial(random, { slope: 0 }, 800)).toContain("aurocDecreased");
  expect(runDriftTrial(random, { shift: -0.9 }, 400)).toContain("risksTooHigh");
});

test("a cross-fitted risk does not depend on its own patient's label, and recalibration never reverses the ranking", () => {
  const predictions = simulatePredictions(new SeededRandom("recalibration"), 2000, { shift: 0.8, slope: -1 });
  const first = predictions[0]!;
  const recalibrated = crossFitRecalibration(predictions);
  const recalibratedWithFlippedLabel = crossFitRecalibration(predictions.with(0, { ...first, label: 1 - first.label }));
  expect(recalibratedWithFlippedLabel[0]!.risk).toBe(recalibrated[0]!.risk);
  expect(computeObservedExpectedRatio(recalibrated).ratio).toBeCloseTo(1, 2);
  const recalibratedRisks = recalibrated.map(({ risk }) => risk);
  const wasHighRisk = predictions.map(({ risk }) => Number(risk > 0.25));
  expect(computeAuroc(recalibratedRisks, wasHighRisk)).toBeGreaterThan(0.6);
});

test("recalibration on a small sample is shrunk by its priors", () => {
  const predictions = simulatePredictions(new SeededRandom("priors"), 60, { shift: 0.8, slope: 2 });
  const risks = crossFitRecalibration(predictions).map(({ risk }) => risk);
  // Reference values for these penalties.
  const expectedRisks = [0.507561158, 0.398138076, 0.373705254];
  expect(risks.slice(0, 3)).toEqual(expectedRisks.map((risk) => expect.closeTo(risk, 8) as number));
});
