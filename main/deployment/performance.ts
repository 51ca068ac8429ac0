// Discrimination and calibration of predictions with known outcomes, for the model card, validation and monitoring.
import { sum } from "simple-statistics";
import { type CountGroup, createCountGroup, createOutcomeGroups } from "../evaluate/differencing/count-groups.ts";
import { DisclosureControl, MIN_CELL_SIZE, SMALL_CELL_REASON } from "../evaluate/disclosure.ts";
import {
  createEvaluationSample,
  filterReadmitted,
  type PatientOutcome,
  type RunScores,
  type TestNote,
} from "../evaluate/evaluation-sample.ts";
import { computeModelMetrics, createNotEstimable, type MetricSummary } from "../evaluate/model-metrics.ts";
import { Z95 } from "../statistics/inference.ts";
import { logit, sigmoid } from "../statistics/logistic.ts";

/** A stay's predicted risk and observed outcome. */
export interface LabeledPrediction extends TestNote {
  site: string;
  risk: number;
  /** After cross-fitting, the original risk: it ranks the stays as a single recalibration would. Defaults to `risk`. */
  rankingScore?: number;
}

export interface PerformanceMetrics {
  auroc: MetricSummary;
  auprc: MetricSummary;
  brier: MetricSummary;
  calibration_slope: MetricSummary;
  calibration_intercept: MetricSummary;
  /** The readmission rate. */
  observed: MetricSummary;
  /** The mean predicted risk. */
  expected: MetricSummary;
  /** `observed` divided by `expected`. */
  observed_expected: MetricSummary;
}

/** A count is null where disclosure control suppresses it. */
export interface Performance extends PerformanceMetrics {
  stayCount: number | null;
  readmissionCount: number | null;
}

/** The performance in one group of stays, such as a site or a period. */
export interface GroupPerformance {
  name: string;
  performance: Performance;
}

/** The metrics on a model card. */
export interface ModelTestResults {
  overall: Performance;
  bySite: GroupPerformance[];
  /** The approximate readmission rate in the highest-risk fifth of the stays. */
  topQuintileRate: number | null;
}

export const MERGED_SITES_NAME = "Other sites";

function getRankingScore({ rankingScore, risk }: LabeledPrediction): number {
  return rankingScore ?? risk;
}

export function toRunScores(predictions: LabeledPrediction[]): RunScores {
  return {
    probabilities: Float64Array.from(predictions, getRankingScore),
    risks: Float64Array.from(predictions, ({ risk }) => risk),
  };
}

/** Returns the mean of `getValue` over `rows`, with a standard error that is clustered by patient. */
export function computeClusteredMean<Row extends { patient_id: string }>(rows: Row[], getValue: (row: Row) => number) {
  const mean = sum(rows.map(getValue)) / rows.length;
  const clusters = [...Map.groupBy(rows, ({ patient_id }) => patient_id).values()];
  const sumOfSquares = sum(clusters.map((cluster) => sum(cluster.map((row) => getValue(row) - mean)) ** 2));
  const standardError = Math.sqrt((sumOfSquares * clusters.length) / Math.max(1, clusters.length - 1)) / rows.length;
  return { mean, standardError };
}

export function computeMeanRisk(predictions: LabeledPrediction[]): number {
  return sum(predictions.map(({ risk }) => risk)) / predictions.length;
}

/** Returns the observed-to-expected ratio and the standard error of its logarithm. Requires at least one readmission. */
export function computeObservedExpectedRatio(predictions: LabeledPrediction[]) {
  const observedRate = sum(predictions.map(({ label }) => label)) / predictions.length;
  const ratio = observedRate / computeMeanRisk(predictions);
  const { standardError } = computeClusteredMean(predictions, ({ label, risk }) => label - ratio * risk);
  return { ratio, logStandardError: standardError / observedRate };
}

function createMissingMetrics(reason: string): PerformanceMetrics {
  const metric = createNotEstimable(reason);
  return {
    auroc: metric,
    auprc: metric,
    brier: metric,
    calibration_slope: metric,
    calibration_intercept: metric,
    observed: metric,
    expected: metric,
    observed_expected: metric,
  };
}

/** `getBound` maps a standard normal quantile to one end of the 95% interval. */
function createEstimate(mean: number, getBound: (z: number) => number): MetricSummary {
  return { mean, sd: null, interval: [getBound(-Z95), getBound(Z95)] };
}

/** Requires both outcomes among `predictions`. */
function computeMetrics(predictions: LabeledPrediction[]): PerformanceMetrics {
  const scores = { model: "", input: "", runs: [toRunScores(predictions)] };
  const metrics = computeModelMetrics(createEvaluationSample(predictions), [scores])[0]!;
  const { mean: rate, standardError } = computeClusteredMean(predictions, ({ label }) => label);
  const { ratio, logStandardError } = computeObservedExpectedRatio(predictions);
  return {
    auroc: metrics.auroc,
    auprc: metrics.auprc,
    brier: metrics.brier,
    calibration_slope: metrics.calibration_slope,
    calibration_intercept: metrics.calibration_intercept,
    observed: createEstimate(rate, (z) => sigmoid(logit(rate) + (z * standardError) / (rate * (1 - rate)))),
    expected: { mean: rate / ratio, sd: null, interval: null },
    observed_expected: createEstimate(ratio, (z) => ratio * Math.exp(z * logStandardError)),
  };
}

export function hasBothOutcomes(predictions: PatientOutcome[]): boolean {
  return new Set(predictions.map(({ label }) => label)).size > 1;
}

export function computePerformance(predictions: LabeledPrediction[], disclosure: DisclosureControl): Performance {
  if (predictions.length === 0 || !disclosure.canReportMetrics(predictions)) {
    const stayCount = predictions.length === 0 ? null : disclosure.discloseCount(predictions);
    return { stayCount, readmissionCount: null, ...createMissingMetrics(SMALL_CELL_REASON) };
  }
  const metrics = hasBothOutcomes(predictions)
    ? computeMetrics(predictions)
    : createMissingMetrics("these stays do not have both outcomes");
  return { stayCount: predictions.length, readmissionCount: filterReadmitted(predictions).length, ...metrics };
}

/** Merges the sites that are too small to disclose into one group. Returns no groups if fewer than two remain. */
function groupBySite(predictions: LabeledPrediction[], disclosure: DisclosureControl) {
  if (!disclosure.canReportMetrics(predictions)) return [];
  const sites = Array.from(
    Map.groupBy(predictions, ({ site }) => site),
    ([name, rows]) => ({ name, rows }),
  ).sort((a, b) => a.name.localeCompare(b.name, "en"));
  const { separate, merged } = disclosure.mergeSmallGroups(sites);
  const groups = [...separate];
  if (merged.length > 0) groups.push({ name: MERGED_SITES_NAME, rows: merged.flatMap(({ rows }) => rows) });
  return groups.length < 2 ? [] : groups;
}

export function computeSitePerformance(
  predictions: LabeledPrediction[],
  disclosure: DisclosureControl,
): GroupPerformance[] {
  const sites = groupBySite(predictions, disclosure);
  return sites.map(({ name, rows }) => ({ name, performance: computePerformance(rows, disclosure) }));
}

/** Returns the groups behind the counts that `computePerformance` and `computeSitePerformance` disclose. `name` describes the stays. */
export function listPerformanceCountGroups(name: string, predictions: LabeledPrediction[]): CountGroup[] {
  const disclosure = new DisclosureControl(true);
  if (predictions.length === 0 || disclosure.hasSmallCell(predictions)) return [];
  if (!disclosure.canReportMetrics(predictions)) return [createCountGroup(name, predictions)];
  return [
    ...createOutcomeGroups(name, predictions),
    ...groupBySite(predictions, disclosure).flatMap((site) =>
      createOutcomeGroups(`${name} at ${site.name}`, site.rows),
    ),
  ];
}

/** Splits `predictions` by `predicate`. Returns undefined if either part is empty or too small to disclose. */
export function partitionIfDisclosable<Prediction extends LabeledPrediction>(
  predictions: Prediction[],
  predicate: (prediction: Prediction) => boolean,
  disclosure: DisclosureControl,
): { matching: Prediction[]; others: Prediction[] } | undefined {
  const matching = predictions.filter(predicate);
  const others = predictions.filter((prediction) => !predicate(prediction));
  const isDisclosable = [matching, others].every((part) => part.length > 0 && disclosure.canReportMetrics(part));
  return isDisclosable ? { matching, others } : undefined;
}

export function selectHighestRisks<Prediction extends LabeledPrediction>(
  predictions: Prediction[],
  count: number,
): Prediction[] {
  return predictions.toSorted((a, b) => getRankingScore(b) - getRankingScore(a)).slice(0, count);
}

/** Drops the sites whose test metrics the study report suppresses: a total that included them would reveal those by subtraction. */
export function filterDisclosableSites(
  predictions: LabeledPrediction[],
  disclosure: DisclosureControl,
): LabeledPrediction[] {
  const predictionsBySite = [...Map.groupBy(predictions, ({ site }) => site).values()];
  return predictionsBySite.filter((sitePredictions) => disclosure.canReportMetrics(sitePredictions)).flat();
}

function computeTopQuintileRate(predictions: LabeledPrediction[], disclosure: DisclosureControl): number | null {
  const topQuintile = selectHighestRisks(predictions, Math.round(predictions.length / 5));
  if (topQuintile.length === 0 || !disclosure.canReportMetrics(topQuintile)) return null;
  // The quintile overlaps the bins of any report's curves, so its count is rounded.
  const readmissionCount = disclosure.roundCount(filterReadmitted(topQuintile));
  return readmissionCount === null ? null : Math.min(1, readmissionCount / topQuintile.length);
}

export function computeTestResults(predictions: LabeledPrediction[], disclosure: DisclosureControl): ModelTestResults {
  return {
    overall: computePerformance(predictions, disclosure),
    bySite: computeSitePerformance(predictions, disclosure),
    topQuintileRate: computeTopQuintileRate(predictions, disclosure),
  };
}

/** Makes a readmission count safe to export: rounded down to a multiple of 10, or 0 below twice the minimum cell size. */
export function coarsenEventCount(eventCount: number): number {
  return eventCount < 2 * MIN_CELL_SIZE ? 0 : eventCount - (eventCount % 10);
}
