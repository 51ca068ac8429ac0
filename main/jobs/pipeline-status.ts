// The state of each pipeline step, as the sidebar shows it.
import manifest from "../../package.json" with { type: "json" };
import { siteDigestsCache } from "../classify/dataset.ts";
import { type RunStatus, getRunStatus, describeStaleRuns } from "../classify/run-status.ts";
import { cohortOverviewSetting, getCurrentCohort } from "../cohort/cohort-repository.ts";
import { countEligibleNotes } from "../cohort/overview.ts";
import { listRegistryEntries, findActiveEntry } from "../deployment/registry/frozen-model-repository.ts";
import { listBatches, unfrozenBatchInputs, countRankedRows } from "../deployment/scoring/batch-repository.ts";
import {
  countOpenIssues,
  countRecords,
  dataRevisionSetting,
  type RecordCounts,
} from "../ingest/repositories/record-repository.ts";
import { formatCount } from "../lib/format.ts";
import { lastExport } from "../report/report-settings.ts";
import { defineCachedSetting, defineDerivedSetting } from "../storage/derived-setting.ts";
import type { Database } from "../storage/study.ts";
import { countSummarizedNotes, coverageCache } from "../summarize/coverage-repository.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";
import { countedStatusSerializer, recordCountsSerializer } from "./pipeline-status-serializers.ts";

export interface StepStatus {
  /** "waiting" means that an earlier step is not done. The job queue reports whether a step is running. */
  state: "waiting" | "ready" | "done" | "stale" | "failed";
  /** What the step has produced, or what to do next. */
  summary: string;
}

/** The part of the status that only pipeline jobs change. */
export interface CountedStatus {
  recordCounts: RecordCounts;
  summaries: { totalCount: number; summarizedCount: number };
  steps: Record<"import" | "cohort" | "summarize" | "train", StepStatus>;
  trainedSites: string[];
  hasResults: boolean;
  /** Whether the runs have changed since notes were last scored without a frozen model. */
  hasStaleScores: boolean;
  staleReasons: string[];
}

function getImportStatus({ noteCount, stayCount }: RecordCounts): StepStatus {
  if (noteCount + stayCount === 0) return { state: "ready", summary: "Add your files" };
  return { state: "done", summary: formatCount(noteCount, "note") };
}

function getCohortStatus(db: Database, importStatus: StepStatus): StepStatus {
  if (importStatus.state !== "done") return { state: "waiting", summary: "Needs an import" };
  const cohort = getCurrentCohort(db);
  if (!cohort && cohortOverviewSetting.read(db)) return { state: "stale", summary: "Build it again" };
  if (!cohort) return { state: "ready", summary: "Build the cohort" };
  if (cohort.labelSource === "none") return { state: "waiting", summary: "Needs labels or admissions" };
  if (countEligibleNotes(cohort) === 0) return { state: "failed", summary: "No eligible notes" };
  return { state: "done", summary: formatCount(countEligibleNotes(cohort), "eligible note") };
}

function getSummarizeStatus(db: Database, { totalCount, summarizedCount }: CountedStatus["summaries"]): StepStatus {
  if (totalCount === 0) return { state: "waiting", summary: "Needs notes" };
  if (!currentSummarySet.read(db)) return { state: "ready", summary: "Choose a model" };
  const isComplete = summarizedCount === totalCount;
  const hasNewData = currentSummarySet.getStatus(db) === "stale";
  if (hasNewData && (!isComplete || cohortOverviewSetting.getStatus(db) === "stale"))
    return { state: "stale", summary: "The notes have changed" };
  if (isComplete) return { state: "done", summary: formatCount(totalCount, "note") };
  return {
    state: "ready",
    summary: `${summarizedCount.toLocaleString("en-US")} of ${formatCount(totalCount, "note")}`,
  };
}

function getTrainStatus(cohortStatus: StepStatus, { runs, stale }: RunStatus): StepStatus {
  if (stale.length > 0) return { state: "stale", summary: "Train again" };
  const failedCount = runs.filter(({ failure }) => failure).length;
  if (failedCount > 0) return { state: "failed", summary: `${failedCount} of ${formatCount(runs.length, "run")}` };
  if (runs.length > 0) return { state: "done", summary: formatCount(runs.length, "run") };
  if (cohortStatus.state !== "done") return { state: "waiting", summary: "Needs a cohort" };
  return { state: "ready", summary: "Choose classifiers" };
}

const EVALUATE_STATUS_BY_EXPORT = {
  missing: { state: "ready", summary: "Export the report" },
  stale: { state: "stale", summary: "Export it again" },
  current: { state: "done", summary: "Report exported" },
} as const;

function getEvaluateStatus(db: Database, { hasResults, steps }: CountedStatus): StepStatus {
  if (hasResults) return EVALUATE_STATUS_BY_EXPORT[lastExport.getStatus(db)];
  return { state: steps.train.state === "stale" ? "stale" : "waiting", summary: "Needs training" };
}

function getScoreStatus(db: Database, { hasResults, hasStaleScores }: CountedStatus): StepStatus {
  const [latestBatch] = listBatches(db);
  const canScore = hasResults || findActiveEntry(db) !== undefined;
  if (latestBatch?.modelName === null && hasStaleScores)
    return { state: "stale", summary: canScore ? "Score them again" : "Needs training" };
  if (!canScore) return { state: "waiting", summary: "Needs training" };
  if (!latestBatch) return { state: "ready", summary: "Add new notes" };
  return { state: "done", summary: formatCount(countRankedRows(db, latestBatch.number), "new note") };
}

function getDeployStatus(db: Database, { hasResults }: CountedStatus): StepStatus {
  const activeEntry = findActiveEntry(db);
  if (activeEntry) return { state: "done", summary: activeEntry.name };
  if (listRegistryEntries(db).length > 0) return { state: "ready", summary: "Choose a model" };
  return hasResults ? { state: "ready", summary: "Freeze a model" } : { state: "waiting", summary: "Needs a model" };
}

/** Most jobs change no record. An import can add an issue without a new data revision. */
const recordCountsCache = defineCachedSetting(
  "record counts",
  recordCountsSerializer,
  (db) => ({ data: dataRevisionSetting.read(db), issues: countOpenIssues(db) }),
  countRecords,
);

function computeCountedStatus(db: Database): CountedStatus {
  const recordCounts = recordCountsCache.get(db);
  const summaries = countSummarizedNotes(db);
  const runStatus = getRunStatus(db);
  const importStatus = getImportStatus(recordCounts);
  const cohortStatus = getCohortStatus(db, importStatus);
  const trainedSites = [...new Set(runStatus.runs.filter(({ failure }) => !failure).map(({ site }) => site))];
  return {
    recordCounts,
    summaries,
    steps: {
      import: importStatus,
      cohort: cohortStatus,
      summarize: getSummarizeStatus(db, summaries),
      train: getTrainStatus(cohortStatus, runStatus),
    },
    trainedSites,
    hasResults: trainedSites.length > 0,
    hasStaleScores: unfrozenBatchInputs.getStatus(db) !== "current",
    staleReasons: describeStaleRuns(runStatus.stale),
  };
}

/** Counting a large study takes 100 ms, so each pipeline job invalidates this at its start and persists it at its end. */
const countedStatusCache = defineDerivedSetting("progress", countedStatusSerializer, () => ({
  program: manifest.version,
}));

export function invalidatePipelineStatus(db: Database): void {
  countedStatusCache.remove(db);
}

export function persistPipelineStatus(db: Database): void {
  const inputHashes = countedStatusCache.hashInputs(db);
  const status = computeCountedStatus(db);
  countedStatusCache.write(db, status, inputHashes);
  recordCountsCache.persist(db);
  coverageCache.persist(db);
  if (status.hasResults) siteDigestsCache.persist(db);
}

export function getPipelineStatus(db: Database) {
  const status = countedStatusCache.readIfCurrent(db) ?? computeCountedStatus(db);
  // Ratings and transient jobs change these steps, so they are never cached.
  const steps = {
    ...status.steps,
    evaluate: getEvaluateStatus(db, status),
    score: getScoreStatus(db, status),
    deploy: getDeployStatus(db, status),
  };
  return { ...status, steps };
}
