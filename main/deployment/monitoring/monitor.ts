// Monitors a frozen model: labels its stored scores, tests them for drift, and scores a challenger on the same stays.
import { max } from "simple-statistics";
import { formatEpochDay, toEpochDay } from "../../lib/calendar.ts";
import { UserError } from "../../lib/errors.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import type { Database, Study } from "../../storage/study.ts";
import { createContactLookup } from "../contacts/contact-repository.ts";
import { type Coverage, type CoverageGap, listWindowGaps, selectSiteCoverage } from "../drops/coverage.ts";
import { admissionCoverageCache } from "../drops/study-coverage.ts";
import type { MonitorOptions } from "../evaluation-options.ts";
import { buildLabeledCohort } from "../labeled-cohort.ts";
import { getRegistryEntry, listRegistryEntries, readFrozenModel } from "../registry/frozen-model-repository.ts";
import type { FrozenModel } from "../registry/frozen-model.ts";
import { listBatches } from "../scoring/batch-repository.ts";
import type { RankedRow } from "../scoring/batch-row.ts";
import { type ChallengerScores, type ChampionModel, scoreChallenger } from "./challenger.ts";
import type { MonitoredNote } from "./data-drift.ts";
import { type DatedPrediction, detectPerformanceDrift, type PerformanceDriftAlert } from "./performance-drift.ts";
import {
  hasOutcome,
  type LabeledScore,
  listLoggedScores,
  type LoggedScore,
  type OutcomeSource,
} from "./prediction-log.ts";

export interface MonitoredPrediction extends DatedPrediction {
  /** Whether the care team reached the patient after this discharge. */
  isContacted: boolean;
  /** Whether the fallback model gave the risk, because no discharge summary came. */
  isFallback: boolean;
}

/** The patient-level output of monitoring, before it is aggregated by period. */
export interface MonitoringRun {
  model: FrozenModel;
  /** The scores that have an outcome. */
  predictions: MonitoredPrediction[];
  /** The scores that have no outcome yet. */
  pendingRows: RankedRow[];
  /** The latest discharge day whose readmission window ends within the data, or null without dates. */
  lastClosedDay: number | null;
  /** The dates without admissions that keep some of `pendingRows` from an outcome, as YYYY-MM-DD. */
  coverageGaps: { from: string; to: string; site?: string | null }[];
  /** The discharge day of each stay whose outcome `coverageGaps` withhold. */
  withheldDischargeDays: number[];
  /** The statistics of the scored notes, with or without an outcome. */
  notes: MonitoredNote[];
  driftAlerts: PerformanceDriftAlert[];
  /** Null if there is no newer model, or no score has an outcome. */
  challengerScores: ChallengerScores | null;
}

interface MonitoringTarget extends ChampionModel {
  scores: LoggedScore[];
}

/** A date in `dataEnd` states that every admission up to it is known. The cohort's own date only ends the training data. */
function resolveCoverage(db: Database, dataEnd: MonitorOptions["dataEnd"] = "auto"): Coverage | null {
  if (dataEnd === "none") return null;
  const { coverage } = admissionCoverageCache.get(db);
  if (dataEnd === "auto") return coverage;
  const endDay = toEpochDay(dataEnd);
  return { firstDay: -Infinity, lastDay: endDay, gaps: [], ...coverage, completeThroughDay: endDay };
}

/**
 * Returns the model called `frozen`. By default it takes the active model and then the others, latest first,
 * and returns the first that has a score with an outcome, or else the first that has any score.
 */
function selectTarget(db: Database, { frozen, dataEnd }: MonitorOptions): MonitoringTarget {
  const entries = frozen === undefined ? listRegistryEntries(db).toReversed() : [getRegistryEntry(db, frozen)];
  if (entries.length === 0) {
    throw new UserError(
      "failed_precondition",
      "Monitoring requires a frozen model, and the study has none. Freeze one, and score new discharges with it.",
    );
  }
  const scoringModelUuids = new Set(listBatches(db).map(({ modelUuid }) => modelUuid));
  const candidates = entries
    .filter(({ uuid }) => scoringModelUuids.has(uuid))
    .sort((a, b) => Number(b.isActive) - Number(a.isActive));
  let fallbackTarget: MonitoringTarget | undefined;
  for (const entry of candidates) {
    const model = readFrozenModel(db, entry);
    const rules = model.cohortRules;
    const outcomeSource = { rules, cohort: buildLabeledCohort(db, rules), coverage: resolveCoverage(db, dataEnd) };
    const target = { entry, model, outcomeSource, scores: listLoggedScores(db, entry.uuid, outcomeSource) };
    if (target.scores.some(hasOutcome)) return target;
    if (target.scores.length > 0) fallbackTarget ??= target;
  }
  if (fallbackTarget) return fallbackTarget;
  const cause = frozen === undefined ? "No frozen model has scored" : `${frozen} has not scored`;
  throw new UserError(
    "failed_precondition",
    `${cause} new discharges yet, so there is nothing to monitor. Score a batch first, or validate the model on the study's stays.`,
  );
}

function listPredictions(db: Database, scores: LabeledScore[]): MonitoredPrediction[] {
  const findContact = createContactLookup(db);
  return scores.map(({ batchRow, listNumber, patient_id, label, dischargeDay }) => ({
    patient_id,
    site: batchRow.site,
    label,
    risk: batchRow.risk,
    dischargeDay,
    isContacted: findContact(batchRow, listNumber)?.status === "reached",
    isFallback: batchRow.note_id === null,
  }));
}

function listMonitoredNotes(scores: LoggedScore[]): MonitoredNote[] {
  return scores.flatMap(({ batchRow: { noteStatistics }, patient_id, dischargeDay }) =>
    noteStatistics ? [{ ...noteStatistics, patient_id, dischargeDay }] : [],
  );
}

/** Returns the gaps that withhold the outcome of any of `pendingScores`, and the discharge days of those scores. */
function findWithheldOutcomes(
  pendingScores: LoggedScore[],
  { coverage, rules }: OutcomeSource,
): Pick<MonitoringRun, "coverageGaps" | "withheldDischargeDays"> {
  if (!coverage) return { coverageGaps: [], withheldDischargeDays: [] };
  const blockingGaps = new Set<CoverageGap>();
  const withheldDischargeDays: number[] = [];
  for (const { dischargeDay, site } of pendingScores) {
    if (dischargeDay === null) continue;
    const gaps = listWindowGaps(selectSiteCoverage(coverage, site), dischargeDay, rules.window);
    if (gaps.length > 0) withheldDischargeDays.push(dischargeDay);
    for (const gap of gaps) blockingGaps.add(gap);
  }
  const coverageGaps = coverage.gaps
    .filter((gap) => blockingGaps.has(gap))
    .map(({ firstDay, lastDay, site }) => ({ from: formatEpochDay(firstDay), to: formatEpochDay(lastDay), site }));
  return { coverageGaps, withheldDischargeDays };
}

function findLastClosedDay(labeledScores: LabeledScore[], { coverage, rules, cohort }: OutcomeSource): number | null {
  if (coverage && cohort.labelSource !== "given") return coverage.completeThroughDay - rules.window;
  const days = labeledScores.flatMap(({ dischargeDay }) => dischargeDay ?? []);
  return days.length > 0 ? max(days) : null;
}

export async function monitorModel(
  study: Study,
  options: MonitorOptions,
  progress: ProgressReporter,
  crashCount = 0,
): Promise<MonitoringRun> {
  progress.startPhase("Matching scores to outcomes", 0);
  const target = selectTarget(study.db, options);
  const { model, scores, outcomeSource } = target;
  const labeledScores = scores.filter(hasOutcome);
  const pendingScores = scores.filter((score) => !hasOutcome(score));
  const predictions = listPredictions(study.db, labeledScores);
  const baseline = { calibrationEventCounts: model.calibrationEventCounts, testAuroc: model.testResults.overall.auroc };
  const context = { study, summarizerSource: options, progress, crashCount };
  return {
    model,
    predictions,
    pendingRows: pendingScores.map(({ batchRow }) => batchRow),
    lastClosedDay: findLastClosedDay(labeledScores, outcomeSource),
    ...findWithheldOutcomes(pendingScores, outcomeSource),
    notes: listMonitoredNotes(scores),
    driftAlerts: detectPerformanceDrift(predictions, baseline),
    challengerScores: labeledScores.length > 0 ? await scoreChallenger(target, labeledScores, context) : null,
  };
}
