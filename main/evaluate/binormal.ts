// Curves for a test split that is too small to bin. They follow from its AUROC alone, under the equal-variance
// binormal model: the scores of each class are normal, with one shared variance.
import { bisect, errorFunction, probit } from "simple-statistics";
import type { Interval, IntervalEstimate } from "./bootstrap.ts";
import type { BandedCurve, CapacityMetrics, CurvePoint } from "./curves.ts";

export interface BinormalCurves {
  roc: BandedCurve;
  cumulativeGain: BandedCurve;
  capacity: CapacityMetrics;
}

const CURVE_SEGMENT_COUNT = 40;
/** Bounds the search for a threshold, in standard deviations. */
const MAX_THRESHOLD_Z = 12;

function computeNormalCdf(z: number): number {
  return (1 + errorFunction(z / Math.SQRT2)) / 2;
}

/**
 * Returns the sensitivity when the top `flaggedFraction` of the sample is flagged. At a `prevalence` of 0 that fraction
 * is the false positive rate, so the result lies on the ROC curve.
 */
function computeSensitivity(auroc: number, prevalence: number, flaggedFraction: number): number {
  if (flaggedFraction === 0 || flaggedFraction === 1) return flaggedFraction;
  const dPrime = Math.SQRT2 * probit(Math.min(0.9999, Math.max(0.0001, auroc)));
  const computeExcessFraction = (z: number) =>
    prevalence * computeNormalCdf(z + dPrime) + (1 - prevalence) * computeNormalCdf(z) - flaggedFraction;
  return computeNormalCdf(bisect(computeExcessFraction, -MAX_THRESHOLD_Z, MAX_THRESHOLD_Z, 100, 1e-6) + dPrime);
}

/** Applies a monotonic `transform` to an estimate and to its confidence limits. */
function transformEstimate(
  { mean, interval }: IntervalEstimate,
  transform: (value: number) => number,
): IntervalEstimate {
  return { mean: transform(mean), interval: interval && (interval.map(transform).sort((a, b) => a - b) as Interval) };
}

function buildSensitivityCurve(aurocEstimate: IntervalEstimate, prevalence: number): BandedCurve {
  // Quadratic spacing puts more points near 0, where the curve is steep.
  const fractions = Array.from({ length: CURVE_SEGMENT_COUNT + 1 }, (_, step) => (step / CURVE_SEGMENT_COUNT) ** 2);
  const estimates = fractions.map((fraction) => ({
    fraction,
    ...transformEstimate(aurocEstimate, (auroc) => computeSensitivity(auroc, prevalence, fraction)),
  }));
  return {
    points: estimates.map(({ fraction, mean }): CurvePoint => [fraction, mean]),
    band: estimates.map(({ interval }) => interval),
  };
}

/** `capacityFraction` is the fraction of discharges that can be followed up. */
export function computeBinormalCurves(
  aurocEstimate: IntervalEstimate,
  prevalence: number,
  capacityFraction: number,
): BinormalCurves {
  const computeCapacitySensitivity = (auroc: number) => computeSensitivity(auroc, prevalence, capacityFraction);
  const computePpv = (auroc: number) => (computeCapacitySensitivity(auroc) * prevalence) / capacityFraction;
  return {
    roc: buildSensitivityCurve(aurocEstimate, 0),
    cumulativeGain: buildSensitivityCurve(aurocEstimate, prevalence),
    capacity: {
      fraction: capacityFraction,
      sensitivity: transformEstimate(aurocEstimate, computeCapacitySensitivity),
      positivePredictiveValue: transformEstimate(aurocEstimate, computePpv),
      numberToContact: transformEstimate(aurocEstimate, (auroc) => 1 / computePpv(auroc)),
    },
  };
}
