// Tests whether calibration or discrimination has degraded since the model was frozen.
// The baseline is itself an estimate, so each test includes its standard error.
import { errorFunction, sum } from "simple-statistics";
import { ALL_SITES } from "../../cohort/rules.ts";
import type { Interval } from "../../evaluate/bootstrap.ts";
import { DisclosureControl, MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import type { MetricSummary } from "../../evaluate/model-metrics.ts";
import { Z95 } from "../../statistics/inference.ts";
import { computeClusteredMean, computeMeanRisk, computePerformance, type LabeledPrediction } from "../performance.ts";
import type { CalibrationEventCounts } from "../registry/frozen-model.ts";
import { RECENT_WINDOW_DAYS } from "./periods.ts";

export interface DatedPrediction extends LabeledPrediction {
  dischargeDay: number | null;
}

export interface DriftBaseline {
  calibrationEventCounts: CalibrationEventCounts;
  testAuroc: MetricSummary;
}

/** The stays that a test covers: all of them, those of the last `RECENT_WINDOW_DAYS`, or those of one site. */
export type DriftScope = "overall" | "recent" | "site";

export interface PerformanceDriftAlert {
  kind: "risksTooLow" | "risksTooHigh" | "aurocDecreased";
  scope: DriftScope;
  /** `ALL_SITES` unless `scope` is "site". */
  site: string;
}

interface DriftTestResult {
  pValue: number;
  /** The alert to raise if the result is significant. */
  alert: PerformanceDriftAlert;
}

interface DriftSample extends Omit<PerformanceDriftAlert, "kind"> {
  predictions: LabeledPrediction[];
}

/** These sum to a family-wise error rate of 0.05. `subsets` is divided equally among the recent and per-site tests. */
const SIGNIFICANCE_LEVELS = { calibration: 0.02, discrimination: 0.015, subsets: 0.015 };

/** Alerts go into shareable reports, so no test uses a small cell. */
const DISCLOSURE = new DisclosureControl(true);

/** Returns P(Z > z) for a standard normal Z. */
function computeUpperTail(z: number): number {
  return (1 - errorFunction(z / Math.SQRT2)) / 2;
}

function toStandardError([low, high]: Interval): number {
  return (high - low) / (2 * Z95);
}

/** A two-sided test of calibration-in-the-large. `eventCount` is the number of readmissions that the calibration was fitted on. */
function testCalibration({ predictions, scope, site }: DriftSample, eventCount: number): DriftTestResult | undefined {
  if (predictions.length === 0 || DISCLOSURE.hasSmallCell(predictions)) return undefined;
  const residual = computeClusteredMean(predictions, ({ label, risk }) => label - risk);
  // With few readmissions the empirical variance is too small, so the binomial variance is its lower bound.
  const binomialVariance = sum(predictions.map(({ risk }) => risk * (1 - risk))) / predictions.length ** 2;
  const samplingVariance = Math.max(residual.standardError ** 2, binomialVariance);
  const meanRisk = computeMeanRisk(predictions);
  const calibrationVariance = (meanRisk ** 2 * (1 - meanRisk)) / Math.max(MIN_CELL_SIZE, eventCount);
  return {
    pValue: 2 * computeUpperTail(Math.abs(residual.mean) / Math.sqrt(samplingVariance + calibrationVariance)),
    alert: { kind: residual.mean > 0 ? "risksTooLow" : "risksTooHigh", scope, site },
  };
}

/** A one-sided test for a decrease in AUROC. */
function testDiscrimination(
  { predictions, scope, site }: DriftSample,
  testAuroc: MetricSummary,
): DriftTestResult | undefined {
  if (!testAuroc.interval) return undefined;
  const { auroc } = computePerformance(predictions, DISCLOSURE);
  if (!auroc.interval) return undefined;
  const standardError = Math.hypot(toStandardError(auroc.interval), toStandardError(testAuroc.interval));
  return {
    pValue: computeUpperTail((testAuroc.mean - auroc.mean) / standardError),
    alert: { kind: "aurocDecreased", scope, site },
  };
}

/** Returns no sample if every stay is recent, as its tests would repeat the overall ones. */
function listRecentSamples(predictions: DatedPrediction[]): DriftSample[] {
  const lastDay = predictions.reduce((latest, { dischargeDay }) => Math.max(latest, dischargeDay ?? latest), -Infinity);
  const recentPredictions = predictions.filter(
    ({ dischargeDay }) => dischargeDay !== null && dischargeDay > lastDay - RECENT_WINDOW_DAYS,
  );
  if (recentPredictions.length === predictions.length) return [];
  return [{ scope: "recent", site: ALL_SITES, predictions: recentPredictions }];
}

/** Returns no samples if there is only one site. */
function listSiteSamples(predictions: LabeledPrediction[]): DriftSample[] {
  const predictionsBySite = Map.groupBy(predictions, ({ site }) => site);
  if (predictionsBySite.size < 2) return [];
  return Array.from(predictionsBySite, ([site, sitePredictions]) => ({
    scope: "site",
    site,
    predictions: sitePredictions,
  }));
}

export function detectPerformanceDrift(
  predictions: DatedPrediction[],
  { calibrationEventCounts, testAuroc }: DriftBaseline,
): PerformanceDriftAlert[] {
  const overallSample: DriftSample = { scope: "overall", site: ALL_SITES, predictions };
  const recentSamples = listRecentSamples(predictions);
  const eventCountBySite = new Map(calibrationEventCounts.bySite);
  // A site without a model is scored by that of the largest site, which is first.
  const getSiteEventCount = (site: string) => eventCountBySite.get(site) ?? calibrationEventCounts.bySite[0]?.[1] ?? 0;

  const calibrationSubsets = [
    ...recentSamples.flatMap((sample) => testCalibration(sample, calibrationEventCounts.total) ?? []),
    ...listSiteSamples(predictions).flatMap((sample) => testCalibration(sample, getSiteEventCount(sample.site)) ?? []),
  ];
  const discriminationSubsets = recentSamples.flatMap((sample) => testDiscrimination(sample, testAuroc) ?? []);
  const subsetLevel = SIGNIFICANCE_LEVELS.subsets / (calibrationSubsets.length + discriminationSubsets.length);

  /** A subset is reported only if the overall test is not significant. */
  function selectAlerts(overall: DriftTestResult | undefined, overallLevel: number, subsets: DriftTestResult[]) {
    if (overall && overall.pValue < overallLevel) return [overall.alert];
    return subsets.filter(({ pValue }) => pValue < subsetLevel).map(({ alert }) => alert);
  }
  const calibration = testCalibration(overallSample, calibrationEventCounts.total);
  const discrimination = testDiscrimination(overallSample, testAuroc);
  return [
    ...selectAlerts(calibration, SIGNIFICANCE_LEVELS.calibration, calibrationSubsets),
    ...selectAlerts(discrimination, SIGNIFICANCE_LEVELS.discrimination, discriminationSubsets),
  ];
}
