// Pools the published figures of disjoint groups of stays. It reads no stay, so a total discloses nothing that its parts do not.
import { sum } from "simple-statistics";
import type { Interval } from "../../evaluate/bootstrap.ts";
import { createNotEstimable, type MetricSummary } from "../../evaluate/model-metrics.ts";
import type { Performance, PerformanceMetrics } from "../performance.ts";

type WeightFunction = (performance: Performance) => number;

const getStayCount: WeightFunction = ({ stayCount }) => stayCount!;
const getPairCount: WeightFunction = ({ stayCount, readmissionCount }) =>
  readmissionCount! * (stayCount! - readmissionCount!);
const getExpectedCount: WeightFunction = ({ stayCount, expected }) => stayCount! * (expected.mean ?? 0);

/** Each side of the interval combines those of the parts as independent errors. */
function poolMetric(parts: Performance[], name: keyof PerformanceMetrics, getWeight: WeightFunction): MetricSummary {
  const totalWeight = sum(parts.map(getWeight));
  const terms: { mean: number; interval: Interval | null; weight: number }[] = [];
  for (const part of parts) {
    const metric = part[name];
    if (metric.mean === null) return createNotEstimable(metric.not_estimable);
    terms.push({ ...metric, weight: getWeight(part) / totalWeight });
  }
  const mean = sum(terms.map((term) => term.weight * term.mean));
  if (terms.some(({ interval }) => !interval)) return { mean, sd: null, interval: null };
  const [lowerMargin, upperMargin] = [0, 1].map((side) =>
    Math.hypot(...terms.map((term) => term.weight * (term.interval![side]! - term.mean))),
  );
  return { mean, sd: null, interval: [mean - lowerMargin!, mean + upperMargin!] };
}

/**
 * `parts` must not be empty, and their counts must be disclosed. The counts, the rates, their ratio and the Brier score
 * are those of all the stays together. The AUROC compares only pairs within a part, and the other metrics are weighted means.
 */
export function poolPerformance(parts: Performance[]): Performance {
  if (parts.length === 1) return parts[0]!;
  return {
    stayCount: sum(parts.map(getStayCount)),
    readmissionCount: sum(parts.map(({ readmissionCount }) => readmissionCount!)),
    auroc: poolMetric(parts, "auroc", getPairCount),
    auprc: poolMetric(parts, "auprc", getStayCount),
    brier: poolMetric(parts, "brier", getStayCount),
    calibration_slope: poolMetric(parts, "calibration_slope", getStayCount),
    calibration_intercept: poolMetric(parts, "calibration_intercept", getStayCount),
    observed: poolMetric(parts, "observed", getStayCount),
    expected: poolMetric(parts, "expected", getStayCount),
    observed_expected: poolMetric(parts, "observed_expected", getExpectedCount),
  };
}
