// Paired differences between two models' AUROCs on the same notes.
import { mean } from "simple-statistics";
import { computeStratifiedAuroc } from "../statistics/stratified-auroc.ts";
import { canEstimateAuroc } from "./auroc.ts";
import { bootstrapStatistics, computePercentileInterval, type Interval, sortDefinedValues } from "./bootstrap.ts";
import { assignCalendarPeriods } from "./calendar-periods.ts";
import { createEvaluationSample, type ModelScores, type RunScores, type TestNote } from "./evaluation-sample.ts";

export interface DifferenceTest {
  difference: number;
  /** The 95% confidence interval. */
  interval: Interval;
  /** The two-sided, unadjusted p-value. */
  p: number;
  /** Returns the (1 - alpha) confidence interval, which excludes 0 exactly when `p` is below `alpha`. */
  computeInterval: (alpha: number) => Interval;
}

export interface BootstrappedAuroc {
  /** The mean over seeds. NaN if there is no pair to compare. */
  auroc: number;
  distribution: Float64Array;
}

export interface PairedComparison extends DifferenceTest {
  firstAuroc: number;
  secondAuroc: number;
  /** The length of the periods within which notes are compared. Null if the AUROCs are ordinary ones. */
  periodMonths: number | null;
}

/** Tests the first bootstrap distribution minus the second. Returns undefined if too many resamples have no value. */
export function testPairedDifference(
  firstDistribution: Float64Array,
  secondDistribution: Float64Array,
): Omit<DifferenceTest, "difference"> | undefined {
  const differences = firstDistribution.map((value, i) => value - secondDistribution[i]!);
  const sorted = sortDefinedValues(differences);
  const interval = computePercentileInterval(differences);
  if (!sorted || !interval) return undefined;
  const tailCount = Math.min(sorted.filter((value) => value <= 0).length, sorted.filter((value) => value >= 0).length);
  const computeInterval = (alpha: number): Interval => {
    const trimmedCount = Math.max(0, Math.ceil((alpha * (sorted.length + 1)) / 2) - 2);
    return [sorted[trimmedCount]!, sorted.at(-1 - trimmedCount)!];
  };
  return { interval, p: Math.min(1, (2 * (tailCount + 1)) / (sorted.length + 1)), computeInterval };
}

/** Tests `first` minus `second`. Returns undefined if the sample, or too many of its resamples, has no value. */
export function testAurocDifference(first: BootstrappedAuroc, second: BootstrappedAuroc): DifferenceTest | undefined {
  const test = testPairedDifference(first.distribution, second.distribution);
  return test && { ...test, difference: first.auroc - second.auroc };
}

/**
 * Returns the AUROC within calendar periods of each of `models`, which all score `notes`, on shared resamples. Two stays
 * of one patient are not a pair: a run of readmissions always ends in a stay without one, which a model that counts past
 * stays ranks highest, so those pairs would reward any noise that is added to it.
 *
 * Each resample's AUROC is the first-order approximation from the notes' influences. Recounting the pairs of such small
 * strata gives intervals that are a fifth too wide.
 */
export function bootstrapStratifiedAurocs(
  notes: TestNote[],
  models: ModelScores[],
): { periodMonths: number | null; aurocs: BootstrappedAuroc[] } {
  const { periodMonths, periodIndices } = assignCalendarPeriods(notes);
  if (models.length === 0) return { periodMonths, aurocs: [] };
  const sample = createEvaluationSample(notes);
  const observations = { labels: sample.labels, strata: periodIndices, clusters: sample.patientIndices };
  const statistics = new Map(
    models.flatMap(({ runs }) => runs).map((run) => [run, computeStratifiedAuroc(run.probabilities, observations)]),
  );
  const isEstimable = canEstimateAuroc(notes);
  const prepareRun = (run: RunScores) => {
    const { auroc, influences } = statistics.get(run)!;
    return (weights: Int32Array) => {
      let change = 0;
      for (let index = 0; index < weights.length; index++) change += weights[index]! * influences[index]!;
      return [isEstimable ? auroc + change : Number.NaN];
    };
  };
  const distributions = bootstrapStatistics(sample, models, 1, prepareRun);
  const aurocs = models.map(({ runs }, index) => ({
    auroc: mean(runs.map((run) => statistics.get(run)!.auroc)),
    distribution: distributions[index]![0]!,
  }));
  return { periodMonths, aurocs };
}

/**
 * Tests the AUROC within calendar periods of `first` minus that of `second`, as the planned comparisons do. Both score
 * `notes`, in their order. Returns undefined if one outcome class is too small for an interval.
 */
export function compareScores(
  notes: TestNote[],
  first: ModelScores,
  second: ModelScores,
): PairedComparison | undefined {
  const { periodMonths, aurocs } = bootstrapStratifiedAurocs(notes, [first, second]);
  const test = testAurocDifference(aurocs[0]!, aurocs[1]!);
  return test && { ...test, firstAuroc: aurocs[0]!.auroc, secondAuroc: aurocs[1]!.auroc, periodMonths };
}
