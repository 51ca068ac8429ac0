// Platt scaling: a linear map from the logit of a model's output to the log odds of readmission.
import { mean, standardDeviation, sum } from "simple-statistics";
import { fitUnivariateLogistic, type LogisticCoefficients, logit, sigmoid } from "../statistics/logistic.ts";

export interface Calibration extends LogisticCoefficients {
  /** The number of readmissions in the data that it was fitted on. */
  eventCount: number;
  /** The mean logit of the model's output on that data, to two decimals. It is the baseline of an encoder's explanations. */
  meanLogit?: number;
}

/** Risks that were calibrated on fewer readmissions are reported as provisional. */
export const MIN_CALIBRATION_EVENTS = 100;

/** A normal prior with standard deviation 0.5 on the log odds ratio per standard deviation of the score. */
const SLOPE_PENALTY = 4;
/** On few notes a fitted slope is often negative by chance, which would reverse the ranking. */
const MIN_SLOPE = 0.05;
/** Normal priors with standard deviations of 0.15 on the change in slope, and 0.1 on the change in the mean log odds. */
const RECALIBRATION_PRIORS = { slopePenalty: 45, interceptPenalty: 100 };

/** Returns undefined unless `labels` has both classes. */
export function fitCalibration(probabilities: number[], labels: number[]): Calibration | undefined {
  if (new Set(labels).size < 2) return undefined;
  const logits = probabilities.map(logit);
  const logitMean = mean(logits);
  const logitScale = standardDeviation(logits) || 1;
  const standardized = logits.map((value) => (value - logitMean) / logitScale);
  let fit = fitUnivariateLogistic(standardized, labels, { slopePenalty: SLOPE_PENALTY });
  if (!(fit && fit.slope >= MIN_SLOPE)) fit = fitUnivariateLogistic(standardized, labels, { fixedSlope: MIN_SLOPE });
  if (!fit) return undefined;
  return {
    intercept: fit.intercept - (fit.slope * logitMean) / logitScale,
    slope: fit.slope / logitScale,
    eventCount: sum(labels),
    meanLogit: Number(logitMean.toFixed(2)),
  };
}

/** For `logOdds` that combine calibrated models. The fit is shrunk toward the identity, not toward a slope of 0. */
export function fitRecalibration(logOdds: number[], labels: number[]): LogisticCoefficients {
  const meanLogOdds = mean(logOdds);
  const centered = logOdds.map((value) => value - meanLogOdds);
  const change = fitUnivariateLogistic(centered, labels, { ...RECALIBRATION_PRIORS, offsets: logOdds }) ?? {
    intercept: 0,
    slope: 0,
  };
  const slope = Math.max(MIN_SLOPE, 1 + change.slope);
  return { intercept: change.intercept - (slope - 1) * meanLogOdds, slope };
}

export function computeLogOdds(probability: number, { intercept, slope }: LogisticCoefficients): number {
  return intercept + slope * logit(probability);
}

export function computeRisk(probability: number, calibration: LogisticCoefficients): number {
  return sigmoid(computeLogOdds(probability, calibration));
}

/** Returns the calibration that applies `calibration`, and then the given linear map to its log odds. */
export function composeCalibration(calibration: Calibration, { intercept, slope }: LogisticCoefficients): Calibration {
  return { ...calibration, intercept: intercept + slope * calibration.intercept, slope: slope * calibration.slope };
}
