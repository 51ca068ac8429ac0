// Disclosure control for the metrics at the decision threshold, each of which reveals cells of a confusion matrix.
import { mean, quantile } from "simple-statistics";
import { VOTE_NAMES } from "../../classify/inputs.ts";
import type { Interval } from "../../evaluate/bootstrap.ts";
import type { ModelInputPair } from "../../evaluate/comparisons.ts";
import { type DisclosureControl, SMALL_CELL_REASON } from "../../evaluate/disclosure.ts";
import { filterReadmitted, type RunScores, type TestNote } from "../../evaluate/evaluation-sample.ts";
import type { SiteEvaluation, SiteModelMetrics } from "../../evaluate/evaluation.ts";
import { type ClassificationMetric, computeClassificationMetric, THRESHOLD_METRICS } from "../../evaluate/metrics.ts";
import { createNotEstimable, type MetricSummary } from "../../evaluate/model-metrics.ts";
import { DECISION_THRESHOLD } from "../../statistics/ranking.ts";

/** The fraction of notes that a model predicts positive. */
export interface PositiveRateDistribution extends ModelInputPair {
  summary: MetricSummary;
  /** The five-number summary over seeds. */
  quantiles: number[];
  /** Whether each seed's rate is the midpoint of its published range. */
  isApproximate: boolean;
}

export interface DisclosedThresholdMetrics {
  /** The evaluation's results, with ranges in place of the metrics that would reveal a small cell. */
  modelMetrics: SiteModelMetrics[];
  positiveRates: PositiveRateDistribution[];
  /** The numbers of top-ranked notes, in the selected model's ranking, whose outcomes these metrics reveal. */
  cutPoints: number[];
}

interface ModelWithRuns {
  metrics: SiteModelMetrics;
  runs: RunScores[];
}

const AUROC_TOLERANCE = 1e-9;

export function isFlagged({ probabilities }: RunScores, noteIndex: number): boolean {
  return probabilities[noteIndex]! >= DECISION_THRESHOLD;
}

function filterFlagged(notes: TestNote[], run: RunScores): TestNote[] {
  return notes.filter((_, index) => isFlagged(run, index));
}

/** Equal AUROCs tell a reader that two models rank alike, as an ensemble of one base model and that model do. */
function hasSameRanking(first: SiteModelMetrics, second: SiteModelMetrics): boolean {
  if (first === second) return true;
  if (first.auroc.mean === null || second.auroc.mean === null) return false;
  return Math.abs(first.auroc.mean - second.auroc.mean) < AUROC_TOLERANCE;
}

/** Returns whether a reader can infer that one model's flagged notes are a subset of the other's. */
function hasNestedFlags(first: SiteModelMetrics, second: SiteModelMetrics): boolean {
  const isVote = ({ input }: ModelInputPair) => VOTE_NAMES.some((vote) => vote === input);
  return hasSameRanking(first, second) || (first.model === second.model && isVote(first) && isVote(second));
}

/** Cross-tabulates the run's flags with another predicate, and checks both outcome classes of each of the four cells. */
function isCrossTabulationDisclosable(
  notes: TestNote[],
  run: RunScores,
  predicate: (noteIndex: number) => boolean,
  disclosure: DisclosureControl,
): boolean {
  const cells = Map.groupBy(notes, (_, index) => Number(isFlagged(run, index)) + 2 * Number(predicate(index)));
  return cells.values().every(disclosure.canReportMetrics);
}

/** Each metric is monotonic in the true positives and in the false positives, so its extremes lie at the corners of their ranges. */
function computeMetricRange(
  metric: ClassificationMetric,
  run: RunScores,
  notes: TestNote[],
  disclosure: DisclosureControl,
): Interval {
  const positiveCount = filterReadmitted(notes).length;
  const negativeCount = notes.length - positiveCount;
  const flagged = filterFlagged(notes, run);
  const truePositiveCount = filterReadmitted(flagged).length;
  const cornerValues: number[] = [];
  for (const truePositives of disclosure.getCountRange(truePositiveCount, positiveCount)) {
    for (const falsePositives of disclosure.getCountRange(flagged.length - truePositiveCount, negativeCount)) {
      const statistics = { truePositives, falsePositives, positiveCount, negativeCount, auroc: 0, auprc: 0 };
      const value = computeClassificationMetric(metric, statistics);
      if (typeof value !== "number") return [0, 1];
      cornerValues.push(value);
    }
  }
  return [Math.min(...cornerValues), Math.max(...cornerValues)];
}

function replaceMetricsWithRanges(
  { metrics, runs }: ModelWithRuns,
  notes: TestNote[],
  disclosure: DisclosureControl,
): SiteModelMetrics {
  const disclosed = { ...metrics };
  for (const metric of THRESHOLD_METRICS) {
    if (metrics[metric].mean === null) continue;
    const ranges = runs.map((run) => computeMetricRange(metric, run, notes, disclosure));
    const meanRange: Interval = [mean(ranges.map(([low]) => low)), mean(ranges.map(([, high]) => high))];
    disclosed[metric] = createNotEstimable(SMALL_CELL_REASON, meanRange);
  }
  return disclosed;
}

/**
 * `followUpIndexes` are the notes within the site's follow-up capacity. Their counts take priority: where the two
 * together would reveal a small cell, it is the threshold metrics that become ranges.
 */
export function discloseThresholdMetrics(
  { notes, candidates, results }: SiteEvaluation,
  followUpIndexes: Set<number>,
  disclosure: DisclosureControl,
): DisclosedThresholdMetrics {
  const models = results.map((metrics, index): ModelWithRuns => ({ metrics, runs: candidates[index]!.runs }));
  const hasSelectedRanking = (metrics: SiteModelMetrics) =>
    results.some((other) => other.chosen && hasSameRanking(metrics, other));

  /** Checks the model's own confusion matrix, its difference from each nested model's, and that from the follow-up list. */
  const canReportExactly = ({ metrics, runs }: ModelWithRuns) => {
    const isFollowedUp = (index: number) => followUpIndexes.has(index);
    if (hasSelectedRanking(metrics) && !isCrossTabulationDisclosable(notes, runs[0]!, isFollowedUp, disclosure))
      return false;
    const nestedModels = models.filter((other) => hasNestedFlags(metrics, other.metrics));
    return runs.every((run, seedIndex) =>
      nestedModels.every((other) =>
        isCrossTabulationDisclosable(notes, run, (index) => isFlagged(other.runs[seedIndex] ?? run, index), disclosure),
      ),
    );
  };

  const disclosed: DisclosedThresholdMetrics = { modelMetrics: [], positiveRates: [], cutPoints: [] };
  for (const model of models) {
    const isExact = !disclosure.isEnabled || canReportExactly(model);
    const metrics = isExact ? model.metrics : replaceMetricsWithRanges(model, notes, disclosure);
    const rates = model.runs.map((run) =>
      isExact
        ? filterFlagged(notes, run).length / notes.length
        : mean(computeMetricRange("positive_rate", run, notes, disclosure)),
    );
    disclosed.modelMetrics.push(metrics);
    disclosed.positiveRates.push({
      model: metrics.model,
      input: metrics.input,
      summary: metrics.positive_rate,
      quantiles: [0, 0.25, 0.5, 0.75, 1].map((probability) => quantile(rates, probability)),
      isApproximate: !isExact,
    });
    if (disclosure.isEnabled && isExact && hasSelectedRanking(model.metrics))
      disclosed.cutPoints.push(filterFlagged(notes, model.runs[0]!).length);
  }
  return disclosed;
}
