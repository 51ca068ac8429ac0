// A stay without a usable note is excluded after its label is known. If that depends on the outcome, as when the notes of
// readmitted patients are signed late, the cohort has the wrong readmission rate and so do the predicted risks.
import { formatPercent } from "../lib/format.ts";
import type { LabelCounts } from "./overview.ts";

/** By exclusion reason: the words that follow "stays". */
const NOTE_EXCLUSION_CLAUSES = { late_note: "whose note was filed too late", no_note: "that have no note" };
export type NoteExclusionReason = keyof typeof NOTE_EXCLUSION_CLAUSES;
export const NOTE_EXCLUSION_REASONS = Object.keys(NOTE_EXCLUSION_CLAUSES) as NoteExclusionReason[];

const REMEDIATIONS: Record<NoteExclusionReason, string> = {
  late_note: "A later note cut-off includes these stays, but a late note may describe the readmission.",
  no_note: "Check how the notes were extracted.",
};

/** Above the usual 2, because a patient's stays are correlated, and each site and reason is tested. */
const MIN_Z_SCORE = 3.3;
/** A smaller relative change in the readmission rate does not matter, however certain it is. */
const MIN_RELATIVE_RATE_CHANGE = 0.05;

function getRate({ noteCount, positiveCount }: LabelCounts): number {
  return positiveCount / noteCount;
}

function getOverallRate(included: LabelCounts, excluded: LabelCounts): number {
  return (included.positiveCount + excluded.positiveCount) / (included.noteCount + excluded.noteCount);
}

/** Returns whether omitting the labeled stays of `excluded` clearly and materially changes the readmission rate. */
export function hasSelectionBias(included: LabelCounts, excluded: LabelCounts): boolean {
  const overallRate = getOverallRate(included, excluded);
  const standardError = Math.sqrt(overallRate * (1 - overallRate) * (1 / included.noteCount + 1 / excluded.noteCount));
  return (
    Math.abs(getRate(excluded) - getRate(included)) > MIN_Z_SCORE * standardError &&
    Math.abs(getRate(included) / overallRate - 1) >= MIN_RELATIVE_RATE_CHANGE
  );
}

/** Without `counts`, as when disclosure control withholds them, the text has no figures. */
export function formatSelectionBias(
  reason: NoteExclusionReason,
  counts: { included: LabelCounts; excluded: LabelCounts } | null,
): string {
  const opening = `Selection bias: the cohort omits stays ${NOTE_EXCLUSION_CLAUSES[reason]}`;
  if (!counts)
    return `${opening}, and their readmission rate differs from that of the included stays. ${REMEDIATIONS[reason]}`;
  const { included, excluded } = counts;
  const excludedFraction = excluded.noteCount / (included.noteCount + excluded.noteCount);
  const direction = getRate(excluded) > getRate(included) ? "low" : "high";
  return (
    `${opening}, which are ${formatPercent(excludedFraction, 0)} of those otherwise eligible. ` +
    `Their readmission rate is ${formatPercent(getRate(excluded), 0)}, against ${formatPercent(getRate(included), 0)} for the included stays ` +
    `and ${formatPercent(getOverallRate(included, excluded), 0)} for both together, so the predicted risks are too ${direction} for all discharges. ${REMEDIATIONS[reason]}`
  );
}
