import type { ClassificationStatistics } from "../statistics/ranking.ts";

/** A metric's value, or the reason why this sample cannot give one. The reasons are written to results.json. */
export type MetricValue = number | { notEstimable: string };

export const SINGLE_CLASS_REASON = "the notes do not have both classes";

function computePositiveF1({ truePositives, falsePositives, positiveCount }: ClassificationStatistics): number {
  return (2 * truePositives) / (truePositives + falsePositives + positiveCount);
}

function computeNegativeF1(statistics: ClassificationStatistics): number {
  const { truePositives, falsePositives, positiveCount, negativeCount } = statistics;
  const trueNegatives = negativeCount - falsePositives;
  const falseNegatives = positiveCount - truePositives;
  return (2 * trueNegatives) / (trueNegatives + falseNegatives + negativeCount);
}

function computeMacroF1(statistics: ClassificationStatistics): number {
  return (computePositiveF1(statistics) + computeNegativeF1(statistics)) / 2;
}

function computePrecision({ truePositives, falsePositives }: ClassificationStatistics): number {
  return truePositives / (truePositives + falsePositives);
}

function computeRecall({ truePositives, positiveCount }: ClassificationStatistics): number {
  return truePositives / positiveCount;
}

function computePredictedPositiveRate(statistics: ClassificationStatistics): number {
  return (statistics.truePositives + statistics.falsePositives) / (statistics.positiveCount + statistics.negativeCount);
}

/** `compute` returns NaN where the metric is 0/0, and `undefinedReason` says when that happens. */
type MetricDefinition = [compute: (statistics: ClassificationStatistics) => number, undefinedReason: string];

/** The metrics that are cheap enough to bootstrap, by their keys in results.json. */
export const CLASSIFICATION_METRIC_DEFINITIONS = {
  auroc: [({ auroc }) => auroc, SINGLE_CLASS_REASON],
  auprc: [({ auprc }) => auprc, SINGLE_CLASS_REASON],
  pos_f1: [computePositiveF1, "no note is positive or predicted so"],
  neg_f1: [computeNegativeF1, "no note is negative or predicted so"],
  macro_f1: [computeMacroF1, SINGLE_CLASS_REASON],
  precision: [computePrecision, "no note is predicted positive"],
  recall: [computeRecall, "no note is positive"],
  positive_rate: [computePredictedPositiveRate, "there are no notes"],
} satisfies Record<string, MetricDefinition>;

export type ClassificationMetric = keyof typeof CLASSIFICATION_METRIC_DEFINITIONS;
export const CLASSIFICATION_METRICS = Object.keys(CLASSIFICATION_METRIC_DEFINITIONS) as ClassificationMetric[];

/** The metrics that depend on the confusion matrix at the decision threshold. */
export const THRESHOLD_METRICS = CLASSIFICATION_METRICS.filter((metric) => metric !== "auroc" && metric !== "auprc");

export const CALIBRATION_METRICS = ["brier", "calibration_slope", "calibration_intercept"] as const;
export type CalibrationMetric = (typeof CALIBRATION_METRICS)[number];

export const METRICS = [...CLASSIFICATION_METRICS, ...CALIBRATION_METRICS];
export type MetricName = (typeof METRICS)[number];

export function computeClassificationMetric(
  metric: ClassificationMetric,
  statistics: ClassificationStatistics,
): MetricValue {
  const [compute, undefinedReason] = CLASSIFICATION_METRIC_DEFINITIONS[metric];
  const value = compute(statistics);
  return Number.isNaN(value) ? { notEstimable: undefinedReason } : value;
}
