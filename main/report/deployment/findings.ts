// The sentences that summarize a validation or a monitoring run, for the top of its report and for the job's result.
import { getFieldTitle } from "../../cohort/coded-fields.ts";
import { formatLeakageWarning } from "../../cohort/leakage/counts.ts";
import { ALL_SITES } from "../../cohort/rules.ts";
import type { ChallengerComparison, ChallengerSkipReason } from "../../deployment/monitoring/challenger.ts";
import type { DataDriftAlert } from "../../deployment/monitoring/data-drift.ts";
import type { MonitoringMetrics } from "../../deployment/monitoring/monitoring-metrics.ts";
import type { DriftScope, PerformanceDriftAlert } from "../../deployment/monitoring/performance-drift.ts";
import { RECENT_WINDOW_DAYS } from "../../deployment/monitoring/periods.ts";
import type { Performance } from "../../deployment/performance.ts";
import type { ValidationMetrics } from "../../deployment/validation/validation-metrics.ts";
import type { Interval } from "../../evaluate/bootstrap.ts";
import { formatCount, formatList } from "../../lib/format.ts";
import {
  formatDecimal,
  formatDisclosedCount,
  formatEstimate,
  formatPercentEstimate,
  joinSentences,
} from "../format.ts";
import { buildWarningBlocks, LEAKAGE_AUROC_THRESHOLD, type ReportWarning } from "../warnings.ts";

export interface DeploymentFindings {
  sentences: string[];
  warnings: ReportWarning[];
}

/** Returns the sentences followed by the warnings, as plain text. */
export function formatFindings({ sentences, warnings }: DeploymentFindings): string[] {
  return [...sentences, ...buildWarningBlocks(warnings).flatMap((block) => ("text" in block ? block.text : []))];
}

function describeCalibration({ expected, observed, observed_expected }: Performance): string {
  return (
    `The expected rate was ${formatPercentEstimate(expected)} and the observed rate ` +
    `${formatPercentEstimate({ mean: observed.mean, interval: null })}: observed / expected is ${formatEstimate(observed_expected, 2)}.`
  );
}

function interpretCalibration(observedExpectedInterval: Interval): string {
  const [low, high] = observedExpectedInterval;
  if (low > 1) return "The risks are too low for these stays.";
  if (high < 1) return "The risks are too high for these stays.";
  return "That does not differ significantly from 1.";
}

function describeRecalibration({ overall, recalibrated }: ValidationMetrics): string {
  if (!recalibrated) return "There are too few stays to recalibrate the model.";
  const formatBrier = ({ brier }: Performance) => formatEstimate({ mean: brier.mean, interval: null });
  return (
    `After cross-validated recalibration, that ratio is ${formatEstimate(recalibrated.observed_expected, 2)}, ` +
    `and the Brier score goes from ${formatBrier(overall)} to ${formatBrier(recalibrated)} (lower is better).`
  );
}

function listValidationSentences(metrics: ValidationMetrics): string[] {
  const { modelName, overall, testAuroc } = metrics;
  const { auroc, observed_expected } = overall;
  if (auroc.mean === null) return [`${modelName} cannot be evaluated on these stays: ${auroc.not_estimable}.`];
  const verdict = (auroc.interval?.[0] ?? 0) > 0.5 ? "better than chance" : "inconclusive";
  return [
    joinSentences(
      `On ${formatDisclosedCount(overall.stayCount)} stays, ${modelName} has an AUROC of ${formatEstimate(auroc, 2)}, which is ${verdict}.`,
      testAuroc.mean !== null && `Its model card gives ${formatEstimate(testAuroc, 2)}.`,
    ),
    joinSentences(
      describeCalibration(overall),
      observed_expected.interval && interpretCalibration(observed_expected.interval),
    ),
    describeRecalibration(metrics),
  ];
}

function describeRedaction({ noteCount, isRounded }: NonNullable<ValidationMetrics["redaction"]>): string {
  const prefix = isRounded ? "about " : "";
  const countText = noteCount === null ? "a few notes" : prefix + formatCount(noteCount, "note");
  // A suppressed count is at least 1.
  return formatLeakageWarning({ redacted: { noteCount: noteCount ?? 1 }, retained: { noteCount: 0 } }, () => countText);
}

function listValidationWarnings(metrics: ValidationMetrics): ReportWarning[] {
  const { redaction, overall, missingFields, skippedFilters } = metrics;
  const warnings: ReportWarning[] = [];
  const addWarning = (kind: string, text: string) => warnings.push({ kind, site: ALL_SITES, text });
  if (metrics.mayOverlapTraining) {
    addWarning(
      "unknown_origin",
      "This study has no record of training the model, but some of these stays match its training sites and months. " +
        "If it was trained on them, these results are too good.",
    );
  }
  if (redaction) addWarning("outcome_in_text", describeRedaction(redaction));
  if ((overall.auroc.mean ?? 0) > LEAKAGE_AUROC_THRESHOLD) {
    const threshold = formatDecimal(LEAKAGE_AUROC_THRESHOLD, 2);
    addWarning(
      "suspect_leakage",
      `An AUROC above ${threshold} is rare for readmission. Check the notes for label leakage.`,
    );
  }
  if (missingFields.length > 0) {
    const fieldTitles = formatList(missingFields.map(getFieldTitle));
    addWarning(
      "missing_fields",
      `The extract lacks fields that the model reads, so averages were imputed: ${fieldTitles}.`,
    );
  }
  if (skippedFilters.length > 0) {
    const filters = formatList(skippedFilters, "disjunction");
    addWarning("filter_not_applied", `The extract has no ${filters}, so no stay was excluded on that basis.`);
  }
  if (metrics.hasSummaryFailures) addWarning("partial", "Some notes could not be summarized, and are excluded.");
  return warnings;
}

export function buildValidationFindings(metrics: ValidationMetrics): DeploymentFindings {
  return { sentences: listValidationSentences(metrics), warnings: listValidationWarnings(metrics) };
}

const DRIFT_SCOPE_PHRASES: Record<DriftScope, string> = {
  overall: "over all stays",
  recent: `in the last ${RECENT_WINDOW_DAYS} days that have outcomes`,
  site: "at this site",
};

function describePerformanceDrift({ kind, scope }: PerformanceDriftAlert): string {
  const scopePhrase = DRIFT_SCOPE_PHRASES[scope];
  if (kind === "aurocDecreased") {
    return (
      `Discrimination has drifted significantly ${scopePhrase}: the model ranks patients worse than in its test. ` +
      "Recalibration cannot correct that; train a new model."
    );
  }
  return (
    `Calibration has drifted significantly ${scopePhrase}: ${kind === "risksTooLow" ? "more" : "fewer"} patients were readmitted than predicted. ` +
    "Validate the model, and save the recalibrated model."
  );
}

const DATA_DRIFT_PHRASES: Record<DataDriftAlert["statistic"], string> = {
  wordCount: "differ in length from",
  oovRate: "have more out-of-vocabulary words than",
  qualityFlagRate: "have more summaries with quality flags than",
};

function describeDataDrift({ period, statistic }: DataDriftAlert): string {
  return `The notes of ${period} ${DATA_DRIFT_PHRASES[statistic]} the training notes. Check whether the note template or the export has changed.`;
}

const CHALLENGER_SKIP_PHRASES: Record<ChallengerSkipReason, string> = {
  differentOutcome: "it predicts a different outcome",
  modelUnavailable: "its summarizer or its weights are unavailable",
  trainedOnAllStays: "it was trained on all of these stays",
  notesNotImported: "the notes of these stays have not been imported",
};

function interpretAurocDifference(interval: Interval | null): string {
  if (interval && interval[0] > 0) return "ranks patients better";
  if (interval && interval[1] < 0) return "ranks patients worse";
  return "does not rank patients significantly better or worse";
}

export function describeChallenger(comparison: ChallengerComparison | null): string {
  if (!comparison)
    return "There is no newer model to compare with. Train on the later stays, and run monitoring again.";
  const name = comparison.name ?? "the study's selected model";
  if (comparison.status === "skipped")
    return `There is no comparison with ${name}: ${CHALLENGER_SKIP_PHRASES[comparison.reason]}.`;
  if (comparison.status === "notEstimable") return `There is no comparison with ${name}: ${comparison.reason}.`;
  const { champion, aurocDifference } = comparison;
  return (
    `On the same ${formatDisclosedCount(champion.stayCount)} stays, ${name} ${interpretAurocDifference(aurocDifference.interval)}: ` +
    `its AUROC differs by ${formatEstimate(aurocDifference)}.`
  );
}

function describePendingStays(stayCount: number, windowDays: number): string {
  return (
    `${formatCount(stayCount, "scored stay has", "scored stays have")} no outcome yet. ` +
    `A stay gets one once the study has every admission of the ${windowDays} days after its discharge.`
  );
}

function describeCoverageGaps({ coverageGaps }: MonitoringMetrics): string {
  const ranges = formatList(coverageGaps.map(({ from, to, site }) => `${from} to ${to}${site ? ` at ${site}` : ""}`));
  return `The study has no admissions for ${ranges}. Stays whose readmission window overlaps those dates have no outcome, and are not counted.`;
}

export function describeBlockedPeriod(period: string): string {
  return `The periods from ${period} on stay open, because a gap in the admissions withholds some of their outcomes.`;
}

function describeLivePerformance({ modelName, hasOutcomes, overall, testAuroc, driftAlerts }: MonitoringMetrics) {
  if (!hasOutcomes) return [`None of the scores of ${modelName} has an outcome yet. Later drops supply the outcomes.`];
  if (overall.stayCount === null) return [`No complete period has enough stays to report on ${modelName} yet.`];
  if (overall.auroc.mean === null) return [`${modelName} cannot be evaluated yet: ${overall.auroc.not_estimable}.`];
  const baseline = testAuroc.mean === null ? "" : `, against ${formatEstimate(testAuroc, 2)} in its test`;
  const sentences = [
    `On ${formatDisclosedCount(overall.stayCount)} stays that it scored, ${modelName} has an AUROC of ` +
      `${formatEstimate(overall.auroc, 2)}${baseline}. ${describeCalibration(overall)}`,
  ];
  if (driftAlerts.length === 0)
    sentences.push("No significant drift was found. With few stays, only a large drift can be detected.");
  return sentences;
}

export function buildMonitoringFindings(metrics: MonitoringMetrics): DeploymentFindings {
  const { pendingCount, challenger, driftAlerts, dataDrift, coverageGaps } = metrics;
  const sentences = describeLivePerformance(metrics);
  if (pendingCount) sentences.push(describePendingStays(pendingCount, metrics.windowDays));
  if (challenger?.status === "compared") sentences.push(describeChallenger(challenger));
  const warnings = [
    ...driftAlerts.map((alert) => ({ kind: "drift", site: alert.site, text: describePerformanceDrift(alert) })),
    ...dataDrift.alerts.map((alert) => ({ kind: "notes_changed", site: ALL_SITES, text: describeDataDrift(alert) })),
  ];
  if (coverageGaps.length > 0)
    warnings.push({ kind: "coverage_gap", site: ALL_SITES, text: describeCoverageGaps(metrics) });
  return { sentences, warnings };
}
