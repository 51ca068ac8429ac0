// Decides which of a study's runs are current, and why the others are stale.
import { getCurrentCohort } from "../cohort/cohort-repository.ts";
import type { CohortRules } from "../cohort/rules.ts";
import { findChangedInputs, hashInputs } from "../storage/derived-setting.ts";
import type { Database } from "../storage/study.ts";
import { countCoveredRowsBySite } from "../summarize/coverage-repository.ts";
import { getCurrentSummaryConfig } from "../summarize/summary-config.ts";
import { readDatasetDigests } from "./dataset-repository.ts";
import { type DatasetDigests, siteDigestsCache } from "./dataset.ts";
import { getFamily } from "./families.ts";
import { listRuns, type ModelRun } from "./run-repository.ts";
import { computeModelKey, deriveStudySpecFields, getSpecInputs, type ModelSpec, type StudyInputs } from "./spec.ts";
import { formatStaleModelGroup, groupByStaleReason, type StaleReason } from "./stale-reasons.ts";

/** A run that is stale only for these reasons still describes the study's data, so it is reported until it is replaced. */
const REPORTABLE_STALE_REASONS: StaleReason[] = ["method", "parts"];

export interface RunWithStaleness extends ModelRun {
  /** Empty if the run is not stale. */
  staleReasons: StaleReason[];
}

/** Excludes archived runs. The two lists can overlap. */
export interface RunStatus {
  /** The runs that may be reported, and may score new notes. */
  runs: RunWithStaleness[];
  /** The runs that training would replace. */
  stale: RunWithStaleness[];
}

function getRunInputs(spec: ModelSpec, digests: DatasetDigests | undefined) {
  return {
    ...getSpecInputs(spec),
    tested: [digests?.test.notes, spec.trainingData.usesCodedFields && digests?.test.fields],
  };
}

/** Returns a function that compares a run with the study as it is now. `baseModelKeys` are those that it would have now. */
function createStalenessCheck(
  db: Database,
  cohortRules: CohortRules,
): (run: ModelRun, baseModelKeys: string[]) => StaleReason[] {
  const savedDigestsById = readDatasetDigests(db);
  const rowCountsBySite = countCoveredRowsBySite(db);
  let studyInputs: StudyInputs | undefined;
  return ({ spec, site, datasetId }, baseModelKeys) => {
    const savedDigests = datasetId === null ? undefined : savedDigestsById.get(datasetId);
    // The row count decides most cases, and avoids computing the digests while summaries are being written.
    if (savedDigests?.size !== rowCountsBySite.get(site)) return ["notes"];
    studyInputs ??= {
      cohortRules,
      summaryConfig: getCurrentSummaryConfig(db),
      digestsBySite: new Map(siteDigestsCache.get(db)),
    };
    const family = getFamily(spec);
    const currentSpec: ModelSpec = {
      ...spec,
      ...deriveStudySpecFields(studyInputs, spec),
      version: family.version,
      baseModelKeys,
    };
    const savedHashes = hashInputs(getRunInputs(spec, savedDigests));
    const reasons = findChangedInputs(savedHashes, getRunInputs(currentSpec, studyInputs.digestsBySite.get(site)));
    return reasons.length === 0 && family.matchesOutcome?.(spec) === false ? ["outcome"] : reasons;
  };
}

export function isCurrentRun({ isArchived, staleReasons }: RunWithStaleness): boolean {
  return !isArchived && staleReasons.length === 0;
}

/** Includes archived runs. */
export function listRunsWithStaleness(db: Database): RunWithStaleness[] {
  const savedRuns = listRuns(db);
  if (savedRuns.length === 0) return [];
  const cohort = getCurrentCohort(db);
  if (!cohort) return savedRuns.map((run) => ({ ...run, staleReasons: ["cohort"] }));
  const findStaleReasons = createStalenessCheck(db, cohort.rules);
  const runs = savedRuns.map((run) => ({ ...run, staleReasons: findStaleReasons(run, run.spec.baseModelKeys) }));
  // An ensemble's candidates depend on which other runs are current, so it is checked again.
  const currentRunsBySite = Map.groupBy(runs.filter(isCurrentRun), ({ site }) => site);
  return runs.map((run) => {
    const baseRuns = getFamily(run.spec).selectBaseRuns?.(currentRunsBySite.get(run.site) ?? []);
    if (!baseRuns) return run;
    const baseModelKeys = baseRuns.map(({ spec }) => computeModelKey(spec));
    return { ...run, staleReasons: findStaleReasons(run, baseModelKeys) };
  });
}

export function getRunStatus(db: Database): RunStatus {
  const activeRuns = listRunsWithStaleness(db).filter(({ isArchived }) => !isArchived);
  return {
    runs: activeRuns.filter(({ staleReasons }) =>
      staleReasons.every((reason) => REPORTABLE_STALE_REASONS.includes(reason)),
    ),
    stale: activeRuns.filter(({ staleReasons }) => staleReasons.length > 0),
  };
}

/** Returns one sentence for each distinct first reason. */
export function describeStaleRuns(staleRuns: RunWithStaleness[]): string[] {
  return groupByStaleReason(staleRuns).map(formatStaleModelGroup);
}
