// The cluster bootstrap: patients are resampled, each with all of their notes.
import { quantileSorted } from "simple-statistics";
import { SeededRandom } from "../lib/random.ts";
import { RankedScores } from "../statistics/ranking.ts";
import { countPatients, type EvaluationSample, type ModelScores, type RunScores } from "./evaluation-sample.ts";
import { CLASSIFICATION_METRIC_DEFINITIONS, CLASSIFICATION_METRICS, type ClassificationMetric } from "./metrics.ts";

export const BOOTSTRAP_RESAMPLE_COUNT = 2000;
/** If a larger fraction of the resamples has no value, the rest would give an interval that is too narrow. */
const MAX_UNDEFINED_FRACTION = 0.05;

/** For each metric, a model's mean over seeds in each resample; NaN where the metric is undefined in that resample. */
export type BootstrapDistributions = Record<ClassificationMetric, Float64Array>;
export type Interval = [low: number, high: number];

/** A point estimate with its 95% confidence interval, which is null if the sample cannot give one. */
export interface IntervalEstimate {
  mean: number;
  interval: Interval | null;
}

/** Overwrites `counts` with the frequencies of `counts.length` draws with replacement. */
function drawWithReplacement(counts: Int32Array, random: SeededRandom): void {
  const { length } = counts.fill(0);
  // Equal to `nextInteger`, but truncation is faster than Math.floor, and this loop is half of the bootstrap's time.
  for (let draw = 0; draw < length; draw++) counts[(random.nextFloat() * length) | 0]!++;
}

/** Yields each resample's index and its frequency weight for each note. Every resample overwrites the same array. */
export function* generatePatientResamples(
  sample: EvaluationSample,
  resampleCount: number,
): Generator<[resampleIndex: number, weights: Int32Array]> {
  const { patientIndices } = sample;
  const random = new SeededRandom("patients");
  const patientWeights = new Int32Array(countPatients(sample));
  const weights = new Int32Array(patientIndices.length);
  for (let resampleIndex = 0; resampleIndex < resampleCount; resampleIndex++) {
    drawWithReplacement(patientWeights, random);
    for (let i = 0; i < weights.length; i++) weights[i] = patientWeights[patientIndices[i]!]!;
    yield [resampleIndex, weights];
  }
}

/**
 * Returns the bootstrap distributions of `statisticCount` statistics, by model and then by statistic. `prepareRun` returns
 * the function from a resample's weights to a run's statistics. All models share the patient resamples, so their differences
 * are paired. Each model's seeds are resampled too; otherwise seed variance would make equal methods test as different.
 */
export function bootstrapStatistics(
  sample: EvaluationSample,
  models: ModelScores[],
  statisticCount: number,
  prepareRun: (run: RunScores) => (weights: Int32Array) => number[],
  resampleCount = BOOTSTRAP_RESAMPLE_COUNT,
): Float64Array[][] {
  const states = models.map(({ model, input, runs }) => ({
    runFunctions: runs.map((run) => prepareRun(run)),
    seedRandom: new SeededRandom("seeds", model, input),
    runWeights: new Int32Array(runs.length),
    distributions: Array.from({ length: statisticCount }, () => new Float64Array(resampleCount)),
  }));
  for (const [resampleIndex, weights] of generatePatientResamples(sample, resampleCount)) {
    for (const { runFunctions, seedRandom, runWeights, distributions } of states) {
      drawWithReplacement(runWeights, seedRandom);
      for (let runIndex = 0; runIndex < runWeights.length; runIndex++) {
        const runWeight = runWeights[runIndex]!;
        if (runWeight === 0) continue;
        const statistics = runFunctions[runIndex]!(weights);
        for (let i = 0; i < statisticCount; i++)
          distributions[i]![resampleIndex]! += (statistics[i]! * runWeight) / runWeights.length;
      }
    }
  }
  return states.map(({ distributions }) => distributions);
}

/** Returns the bootstrap distributions of the classification metrics of each of `models`. */
export function bootstrapMetrics(
  sample: EvaluationSample,
  models: ModelScores[],
  resampleCount = BOOTSTRAP_RESAMPLE_COUNT,
): BootstrapDistributions[] {
  const metricFunctions = CLASSIFICATION_METRICS.map((metric) => CLASSIFICATION_METRIC_DEFINITIONS[metric][0]);
  const prepareRun = ({ probabilities }: RunScores) => {
    const rankedScores = new RankedScores(probabilities, sample.labels);
    return (weights: Int32Array) => {
      const statistics = rankedScores.computeStatistics(weights);
      return metricFunctions.map((computeMetric) => computeMetric(statistics));
    };
  };
  return bootstrapStatistics(sample, models, metricFunctions.length, prepareRun, resampleCount).map(
    (distributions) =>
      Object.fromEntries(
        CLASSIFICATION_METRICS.map((metric, i) => [metric, distributions[i]]),
      ) as BootstrapDistributions,
  );
}

/** Returns the values that are not NaN in ascending order, or null if too many are NaN. */
export function sortDefinedValues(distribution: Float64Array): number[] | null {
  const sorted = Array.from(distribution.filter((value) => !Number.isNaN(value)).sort());
  return sorted.length < (1 - MAX_UNDEFINED_FRACTION) * distribution.length ? null : sorted;
}

/** Returns the 95% percentile interval of a bootstrap distribution, or null if too many of its values are NaN. */
export function computePercentileInterval(distribution: Float64Array): Interval | null {
  const sorted = sortDefinedValues(distribution);
  return sorted && [quantileSorted(sorted, 0.025), quantileSorted(sorted, 0.975)];
}
