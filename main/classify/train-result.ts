// The results of the train and zero-shot jobs, and their sentences.
import { ALL_SITES } from "../cohort/rules.ts";
import { formatCount, formatDuration, formatList } from "../lib/format.ts";
import type { UntrainableReason } from "./dataset.ts";
import type { ExcludedColumn } from "./explanation.ts";
import { getModelTitle } from "./families.ts";
import type { FamilySkipReason } from "./family.ts";
import { getInputTitle } from "./inputs.ts";
import { formatStaleModelGroup, type StaleModelGroup } from "./stale-reasons.ts";

export type TrainingWarning =
  | { kind: "missingSummaries"; noteCount: number }
  | { kind: "notSummarized" }
  | { kind: "siteSkipped"; site: string; reason: UntrainableReason }
  | { kind: "classifierSkipped"; classifier: string; reason: FamilySkipReason }
  | { kind: "corruptRunsDeleted"; runCount: number; models: string[] };

/** Identifies a task among those of its model. */
export interface FitTaskId {
  /** Null for all sites. */
  site: string | null;
  inputs: string[];
  seed: number;
}

export interface ModelTrainingSummary {
  model: string;
  device: string;
  trainedCount: number;
  /** The number of tasks whose saved results were current. */
  reusedCount: number;
  elapsedSeconds: number;
  /** The maximum number of truncated texts in one task. */
  maxTruncatedCount: number;
  failures: (FitTaskId & { message: string })[];
  excludedColumns: ExcludedColumn[];
}

export interface TrainingSummary {
  warnings: TrainingWarning[];
  models: ModelTrainingSummary[];
}

export interface TrainResult extends TrainingSummary {
  /** The stale runs that the job did not retrain. */
  archived: { runCount: number; groups: StaleModelGroup[] };
}

export interface ZeroShotResult extends TrainingSummary {
  /** The notes on which the language model crashed twice. */
  skippedNotes: { input: string; noteIds: string[] }[];
}

const UNTRAINABLE_REASON_TEXTS: Record<UntrainableReason, string> = {
  emptyTrainSplit: "its train split has no notes",
  onlyPositives: "its train split has only one class (every note is labelled as readmitted)",
  onlyNegatives: "its train split has only one class (no note is labelled as readmitted)",
  emptyTestSplit: "its test split has no notes",
};

const FAMILY_SKIP_REASON_TEXTS: Record<FamilySkipReason, string> = {
  noMatchingInput: "it supports none of the requested inputs",
  noCodedFields: "it needs coded fields that vary between patients, such as those of an admissions table",
  tooFewBaseModels: "an ensemble needs two other runs, at least one of them of a built-in model",
  votesUnsupported: "it supports the inputs full, merged and single aspects, but no vote",
};

export function formatTrainingWarning(warning: TrainingWarning): string {
  switch (warning.kind) {
    case "missingSummaries":
      return `Excluded ${formatCount(warning.noteCount, "eligible note")} without summaries.`;
    case "notSummarized":
      return "The notes are not summarized, so only the full note is used.";
    case "siteSkipped":
      return `${warning.site === ALL_SITES ? "The dataset “All sites”" : `Site ${warning.site}`} is skipped: ${UNTRAINABLE_REASON_TEXTS[warning.reason]}.`;
    case "classifierSkipped":
      return `${getModelTitle(warning.classifier)} is skipped: ${FAMILY_SKIP_REASON_TEXTS[warning.reason]}.`;
    case "corruptRunsDeleted":
      return (
        `Deleted ${formatCount(warning.runCount, "run")} of ${formatList(warning.models.map(getModelTitle))}, whose weight files were ` +
        "damaged or missing. Any that this job does not retrain must be trained again."
      );
  }
}

function formatInputName(input: string): string {
  return getInputTitle(input).toLowerCase();
}

export function formatFitTaskId({ site, inputs, seed }: FitTaskId): string {
  return `${site === null || site === ALL_SITES ? "all sites" : `site ${site}`}, ${formatList(inputs.map(formatInputName))}, seed ${seed}`;
}

function formatModelSummary(summary: ModelTrainingSummary): string[] {
  const { device, trainedCount, reusedCount, elapsedSeconds, maxTruncatedCount } = summary;
  const modelTitle = getModelTitle(summary.model);
  const reused = reusedCount > 0 ? `; ${reusedCount} done before` : "";
  const sentences = [
    `Trained ${modelTitle} on ${device}: ${formatCount(trainedCount, "run")} in ${formatDuration(elapsedSeconds)}${reused}.`,
  ];
  if (maxTruncatedCount > 0)
    sentences.push(
      `Truncated up to ${formatCount(maxTruncatedCount, "text")} per run to the maximum input length of ${modelTitle}.`,
    );
  for (const failure of summary.failures)
    sentences.push(`${modelTitle} failed for ${formatFitTaskId(failure)}. ${failure.message}`);
  for (const { column, reason } of summary.excludedColumns)
    sentences.push(`The custom column ${column} is excluded: ${reason}.`);
  return sentences;
}

function formatTrainingSummary({ warnings, models }: TrainingSummary): string[] {
  // The history and joint models exclude the same columns.
  return [...new Set([...warnings.map(formatTrainingWarning), ...models.flatMap(formatModelSummary)])];
}

export function formatTrainResult(result: TrainResult): string[] {
  const { runCount, groups } = result.archived;
  const sentences = formatTrainingSummary(result);
  if (runCount > 0) {
    const reasons = groups.map(formatStaleModelGroup).join(" ");
    sentences.push(`Archived ${formatCount(runCount, "stale run")} that this job did not retrain. ${reasons}`);
  }
  return sentences;
}

export function formatZeroShotResult(result: ZeroShotResult): string[] {
  const skippedSentences = result.skippedNotes.map(
    ({ input, noteIds }) =>
      `The language model crashed twice on ${formatCount(noteIds.length, "note")} for the input ${formatInputName(input)}: ${formatList(noteIds)}. ` +
      "The median of the site's other scores is used instead.",
  );
  return [...formatTrainingSummary(result), ...skippedSentences];
}
