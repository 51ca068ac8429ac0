import { sumSimple } from "simple-statistics";
import { fitUnivariateLogistic, logit, sigmoid } from "../statistics/logistic.ts";
import { countPatients, type EvaluationSample } from "./evaluation-sample.ts";
import { type CalibrationMetric, type MetricValue, SINGLE_CLASS_REASON } from "./metrics.ts";

interface CalibrationEstimate {
  value: MetricValue;
  /** Cluster-robust by patient; 0 if `value` is not estimable. */
  variance: number;
}

function createMissingEstimate(reason: string): CalibrationEstimate {
  return { value: { notEstimable: reason }, variance: 0 };
}

/** Returns an estimate's cluster-robust (sandwich) variance, from each note's influence on it. Patients are the clusters. */
function computeClusterRobustVariance(sample: EvaluationSample, getInfluence: (noteIndex: number) => number): number {
  const { patientIndices } = sample;
  const patientCount = countPatients(sample);
  const patientInfluences = new Float64Array(patientCount);
  for (let i = 0; i < patientIndices.length; i++) patientInfluences[patientIndices[i]!]! += getInfluence(i);
  const squareSum = patientInfluences.reduce((sum, influence) => sum + influence * influence, 0);
  return (squareSum * patientCount) / (patientCount - 1);
}

/** Regresses the labels on the risks' `logits`. The intercept is calibration-in-the-large: the slope is fixed at 1. */
function estimateCalibrationCoefficient(
  logits: Float64Array,
  sample: EvaluationSample,
  coefficient: "slope" | "intercept",
): CalibrationEstimate {
  const { labels } = sample;
  const fit = fitUnivariateLogistic(logits, labels, coefficient === "intercept" ? { fixedSlope: 1 } : {});
  if (!fit) {
    const hasBothClasses = new Set(labels).size > 1;
    return createMissingEstimate(
      hasBothClasses ? "the scores are constant, or separate the classes" : SINGLE_CLASS_REASON,
    );
  }
  const fittedRisks = logits.map((x) => sigmoid(fit.intercept + fit.slope * x));
  const sumWeighted = (transform: (x: number) => number) =>
    fittedRisks.reduce((sum, risk, i) => sum + risk * (1 - risk) * transform(logits[i]!), 0);
  const weightedMeanLogit = sumWeighted((x) => x) / sumWeighted(() => 1);
  // Centering makes the slope's regressor orthogonal to the intercept.
  const getRegressor = coefficient === "slope" ? (x: number) => x - weightedMeanLogit : () => 1;
  const fisherInformation = sumWeighted((x) => getRegressor(x) ** 2);
  const getInfluence = (i: number) => ((labels[i]! - fittedRisks[i]!) * getRegressor(logits[i]!)) / fisherInformation;
  return { value: fit[coefficient], variance: computeClusterRobustVariance(sample, getInfluence) };
}

function estimateBrierScore(risks: Float64Array, sample: EvaluationSample): CalibrationEstimate {
  const squaredErrors = Array.from(risks, (risk, i) => (risk - sample.labels[i]!) ** 2);
  const brierScore = sumSimple(squaredErrors) / risks.length;
  const getInfluence = (i: number) => (squaredErrors[i]! - brierScore) / risks.length;
  return { value: brierScore, variance: computeClusterRobustVariance(sample, getInfluence) };
}

/** Estimates one run's calibration metrics. `risks` is undefined for a run that could not be calibrated. */
export function estimateCalibration(
  risks: Float64Array | undefined,
  sample: EvaluationSample,
): Record<CalibrationMetric, CalibrationEstimate> {
  if (!risks) {
    const missing = createMissingEstimate("too few notes outside the test split to calibrate on");
    return { brier: missing, calibration_slope: missing, calibration_intercept: missing };
  }
  const logits = risks.map(logit);
  return {
    brier: estimateBrierScore(risks, sample),
    calibration_slope: estimateCalibrationCoefficient(logits, sample, "slope"),
    calibration_intercept: estimateCalibrationCoefficient(logits, sample, "intercept"),
  };
}
