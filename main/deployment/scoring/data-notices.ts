// Finds the caveats of a batch that follow from what its files and the study lack.
import { findMissingFields, type PreprocessedNote } from "../inference.ts";
import type { BatchNotice } from "./batch-notices.ts";
import type { RankedRow } from "./batch-row.ts";
import type { RowAnnotator } from "./row-annotator.ts";
import type { ScoringInput } from "./scoring-input.ts";
import type { ScreenedDischarge } from "./screening.ts";

/** Reports the coded fields that the model reads and that had to be imputed. */
export function listImputationNotices(notes: PreprocessedNote[], modelFields: Set<string>): BatchNotice[] {
  const notices: BatchNotice[] = [];
  const linkedNotes = notes.filter(({ row }) => row.stay);
  const usesAdmissionHistory = modelFields.has("past_year");
  const unlinkedCount = usesAdmissionHistory ? notes.length - linkedNotes.length : 0;
  if (unlinkedCount > 0) notices.push({ kind: "missingStays", noteCount: unlinkedCount });
  const missingFields = findMissingFields(modelFields, unlinkedCount > 0 ? linkedNotes : notes);
  if (missingFields.length > 0) notices.push({ kind: "missingFields", fields: missingFields });
  return notices;
}

/** Reports the gaps in the history, the stays that have no risk, and the missing pass-through columns. */
export function listDropNotices(
  input: ScoringInput,
  discharges: ScreenedDischarge[],
  rankedRows: RankedRow[],
  { historyGaps }: RowAnnotator,
): BatchNotice[] {
  const notices: BatchNotice[] = [];
  if (historyGaps.size > 0) {
    const periods = [...historyGaps].sort(([, a], [, b]) => a.lastDay - b.lastDay).map(([period]) => period);
    const stayCount = rankedRows.filter(({ flags }) => flags.includes("history_gap")).length;
    notices.push({ kind: "historyGaps", periods, stayCount });
  }
  const unscoredCount = discharges.filter(({ unrankedReason }) => unrankedReason === "no_note").length;
  if (unscoredCount > 0) notices.push({ kind: "noFallbackModel", stayCount: unscoredCount });
  const columns = input.missingPassThroughColumns;
  if (columns.length > 0) notices.push({ kind: "missingPassThrough", columns });
  return notices;
}
