import { mean, sampleStandardDeviation } from "simple-statistics";
import { BUILT_IN_MODELS } from "../classify/families.ts";
import { compareInputs } from "../classify/inputs.ts";
import { Z95 } from "../statistics/inference.ts";
import { RankedScores } from "../statistics/ranking.ts";
import { bootstrapMetrics, computePercentileInterval, type Interval } from "./bootstrap.ts";
import { estimateCalibration } from "./calibration.ts";
import type { ModelInputPair } from "./comparisons.ts";
import type { EvaluationSample, ModelScores, RunScores } from "./evaluation-sample.ts";
import {
  CALIBRATION_METRICS,
  type CalibrationMetric,
  CLASSIFICATION_METRICS,
  type ClassificationMetric,
  computeClassificationMetric,
  type MetricName,
  type MetricValue,
} from "./metrics.ts";

/**
 * A metric over seeds, with the keys of results.json. `sd` needs two seeds. `interval` is the 95% confidence interval
 * over patients and seeds. `range` bounds a value that disclosure control withholds.
 */
export type MetricSummary =
  | { mean: number; sd: number | null; interval: Interval | null }
  | { mean: null; sd: null; interval: null; not_estimable: string; range?: Interval };

/** `runs` is the number of seeds. */
export type ModelMetrics = { model: string; input: string; runs: number } & Record<MetricName, MetricSummary>;

export function createNotEstimable(reason: string, range?: Interval): MetricSummary {
  return { mean: null, sd: null, interval: null, not_estimable: reason, ...(range && { range }) };
}

function summarizeSeeds(
  seedValues: MetricValue[],
  computeInterval: (seedMean: number, sd: number | null) => Interval | null,
): MetricSummary {
  const values = seedValues.filter((value) => typeof value === "number");
  const missing = seedValues.find((value) => typeof value !== "number");
  // A mean over only the remaining seeds would be optimistically biased.
  if (missing) return createNotEstimable(missing.notEstimable + (values.length > 0 ? " in some runs" : ""));
  const seedMean = mean(values);
  const sd = values.length > 1 ? sampleStandardDeviation(values) : null;
  return { mean: seedMean, sd, interval: computeInterval(seedMean, sd) };
}

/** Orders built-in models first, other models by name, and each model's inputs as in the paper's tables. */
export function compareModelOrder(a: ModelInputPair, b: ModelInputPair): number {
  const getRank = (model: string) => [...BUILT_IN_MODELS, model].indexOf(model);
  return getRank(a.model) - getRank(b.model) || a.model.localeCompare(b.model, "en") || compareInputs(a.input, b.input);
}

/** Uses Wald intervals over patients and seeds, because a fit per resample would cost more than all other metrics. */
export function computeCalibrationMetrics(
  sample: EvaluationSample,
  runs: RunScores[],
): Record<CalibrationMetric, MetricSummary> {
  const runEstimates = runs.map(({ risks }) => estimateCalibration(risks, sample));
  const entries = CALIBRATION_METRICS.map((metric) => {
    const estimates = runEstimates.map((runEstimate) => runEstimate[metric]);
    const computeWaldInterval = (seedMean: number, sd: number | null): Interval | null => {
      const variance = mean(estimates.map((estimate) => estimate.variance)) + (sd ?? 0) ** 2 / runs.length;
      if (!(variance > 0 && variance < Infinity)) return null;
      const low = seedMean - Z95 * Math.sqrt(variance);
      const high = seedMean + Z95 * Math.sqrt(variance);
      return metric === "brier" ? [Math.max(0, low), Math.min(1, high)] : [low, high];
    };
    const seedValues = estimates.map(({ value }) => value);
    return [metric, summarizeSeeds(seedValues, computeWaldInterval)];
  });
  return Object.fromEntries(entries) as Record<CalibrationMetric, MetricSummary>;
}

/** Computes each metric per seed, then averages. `distributions` and the result are in the order of `models`. */
export function computeModelMetrics(
  sample: EvaluationSample,
  models: ModelScores[],
  distributions = bootstrapMetrics(sample, models),
): ModelMetrics[] {
  return models.map(({ model, input, runs }, index) => {
    const runStatistics = runs.map((run) => new RankedScores(run.probabilities, sample.labels).computeStatistics());
    const entries = CLASSIFICATION_METRICS.map((metric) => {
      const seedValues = runStatistics.map((statistics) => computeClassificationMetric(metric, statistics));
      return [metric, summarizeSeeds(seedValues, () => computePercentileInterval(distributions[index]![metric]))];
    });
    const classificationMetrics = Object.fromEntries(entries) as Record<ClassificationMetric, MetricSummary>;
    return { model, input, runs: runs.length, ...classificationMetrics, ...computeCalibrationMetrics(sample, runs) };
  });
}
