import { sum } from "simple-statistics";
import { ensureCurrentCohort } from "../cohort/build.ts";
import {
  type CohortOverview,
  type CohortSiteCounts,
  countEligibleNotes,
  formatExclusionCounts,
} from "../cohort/overview.ts";
import { UserError } from "../lib/errors.ts";
import { formatList } from "../lib/format.ts";
import type { Database } from "../storage/study.ts";
import { assertRedactedNotesSummarized } from "../summarize/coverage-repository.ts";
import { getCurrentSummaryConfig } from "../summarize/summary-config.ts";
import { getOrCreateDatasetId } from "./dataset-repository.ts";
import {
  computeSiteDigests,
  type Dataset,
  findUntrainableReason,
  loadDatasets,
  siteDigestsCache,
  type UntrainableReason,
} from "./dataset.ts";
import { listTextInputs, VOTE_NAMES } from "./inputs.ts";
import type { StudyInputs } from "./spec.ts";
import { formatTrainingWarning, type TrainingWarning } from "./train-result.ts";

export interface TrainingData {
  /** Those of the trainable sites. */
  datasets: Dataset[];
  aspects: string[];
  studyInputs: StudyInputs;
  /** Stores the dataset on the first call. */
  getDatasetId: (dataset: Dataset) => number;
  warnings: TrainingWarning[];
}

export function createNoLabelsError(): UserError {
  return new UserError(
    "failed_precondition",
    "The notes have no labels. Import an admissions table (encounter_id, patient_id, admit_time, discharge_time), " +
      "or a table with a `label` column for each note id or file name.",
  );
}

function createUntrainableError(warnings: TrainingWarning[]): UserError {
  const causes = warnings.map(formatTrainingWarning).join(" ");
  return new UserError(
    "failed_precondition",
    `No model can be trained. ${causes} Check the labels and the cohort's rules, or add notes.`,
  );
}

/** Returns what `findUntrainableReason` will return once every eligible note of the site is summarized. */
function predictUntrainableReason({ train, test }: CohortSiteCounts): UntrainableReason | undefined {
  if (train.noteCount === 0) return "emptyTrainSplit";
  if (train.positiveCount === 0) return "onlyNegatives";
  if (train.positiveCount === train.noteCount) return "onlyPositives";
  return test.noteCount === 0 ? "emptyTestSplit" : undefined;
}

/** Throws if no model could be trained on `cohort`, even with every note summarized. */
export function requireTrainableCohort(cohort: CohortOverview): void {
  if (cohort.labelSource === "none") throw createNoLabelsError();
  if (countEligibleNotes(cohort) === 0) {
    throw new UserError(
      "failed_precondition",
      `No note is eligible (${formatExclusionCounts(cohort)}). Widen the cohort's rules, or import the missing notes.`,
    );
  }
  if (cohort.splitError) throw new UserError("failed_precondition", cohort.splitError);
  const skippedSites = cohort.sites.flatMap((counts): TrainingWarning[] => {
    const reason = predictUntrainableReason(counts);
    return reason ? [{ kind: "siteSkipped", site: counts.site, reason }] : [];
  });
  if (skippedSites.length === cohort.sites.length) throw createUntrainableError(skippedSites);
}

export function validateInputs(requestedInputs: string[], aspects: string[]): void {
  const isSummarized = aspects.length > 0;
  const validInputs = [...listTextInputs(aspects), ...(isSummarized ? VOTE_NAMES : [])];
  const unknownInput = requestedInputs.find((input) => !validInputs.includes(input));
  if (unknownInput === undefined) return;
  const remediation = isSummarized
    ? `Choose among ${formatList(validInputs)} (--inputs).`
    : "Until the notes are summarized, the only input is full.";
  throw new UserError("invalid_argument", `There is no input "${unknownInput}". ${remediation}`);
}

/** Rebuilds the cohort if it is stale. Throws if no site is trainable, or if the study lacks one of `requestedInputs`. */
export function prepareTrainingData(db: Database, requestedInputs: string[] = []): TrainingData {
  const cohort = ensureCurrentCohort(db);
  requireTrainableCohort(cohort);
  assertRedactedNotesSummarized(db);
  const summaryConfig = getCurrentSummaryConfig(db);
  const aspects = summaryConfig?.aspects.map(({ name }) => name) ?? [];
  validateInputs(requestedInputs, aspects);
  const allDatasets = loadDatasets(db, cohort);

  const warnings: TrainingWarning[] = [];
  const unsummarizedCount = countEligibleNotes(cohort) - sum(allDatasets.map(({ examples }) => examples.length));
  if (unsummarizedCount > 0) warnings.push({ kind: "missingSummaries", noteCount: unsummarizedCount });
  if (aspects.length === 0) warnings.push({ kind: "notSummarized" });
  const datasets: Dataset[] = [];
  for (const dataset of allDatasets) {
    const reason = findUntrainableReason(dataset);
    if (reason) warnings.push({ kind: "siteSkipped", site: dataset.site, reason });
    else datasets.push(dataset);
  }
  if (datasets.length === 0) throw createUntrainableError(warnings);

  const digestsBySite = new Map(computeSiteDigests(datasets));
  siteDigestsCache.persist(db, [...digestsBySite]);
  return {
    datasets,
    aspects,
    studyInputs: { cohortRules: cohort.rules, summaryConfig, digestsBySite },
    getDatasetId: (dataset) => getOrCreateDatasetId(db, dataset, digestsBySite.get(dataset.site)!),
    warnings,
  };
}
