// The hospital's own risk scores, such as LACE. A numeric custom column is a run that needs no training.
import { findExclusionReason, isNumericColumn } from "../classify/custom-columns.ts";
import type { PatientAttributes } from "../cohort/assemble.ts";
import { listInpatientStays, listNoteMetadata } from "../cohort/source-record-repository.ts";
import { compareStrings } from "../lib/compare-strings.ts";
import { computeAuroc, computeAurocStandardError } from "../statistics/ranking.ts";
import type { Database } from "../storage/study.ts";
import { hasCustomColumns, type IncludedNote, listIncludedNotes } from "./evaluation-repository.ts";

export interface HospitalScore {
  column: string;
  /** A higher value means a higher risk. A note without a value is absent. */
  valuesByNoteId: Map<string, number>;
}

type CustomValues = PatientAttributes["customValues"];

/** The `model` of a hospital score's run, whose `input` is the column. */
export const HOSPITAL_SCORE_MODEL = "score";
const RISK_SCORE_NAME = /score|risk|prob|pred|index|lace|epic|readmi/i;
/** In standard errors below 0.5. An AUROC nearer to chance is no evidence that the scale is reversed. */
const MIN_REVERSAL_Z_SCORE = 2;

export function formatHospitalScoreTitle(column: string): string {
  return `The hospital's ${column}`;
}

/** The report compares the selected model with these columns. `compare` accepts the other numeric columns too. */
export function isRiskScoreName(column: string): boolean {
  return RISK_SCORE_NAME.test(column);
}

/** Returns whether lower `values` clearly go with readmission, as on a scale of functioning. */
function isReversedScale(values: number[], labels: number[]): boolean {
  const positiveCount = labels.filter(Boolean).length;
  const standardError = computeAurocStandardError(0.5, positiveCount, labels.length - positiveCount);
  return (computeAuroc(values, labels) ?? 0.5) < 0.5 - MIN_REVERSAL_Z_SCORE * standardError;
}

/** Returns undefined if the column is not numeric, or if no model may read it. The test split decides nothing. */
function readHospitalScore(column: string, rows: (IncludedNote & { customValues: CustomValues })[]) {
  const trainDevRows = rows.filter(({ split }) => split !== "test");
  const values = trainDevRows.map(({ customValues }) => customValues[column]);
  const labels = trainDevRows.map(({ label }) => label);
  if (!isNumericColumn(values) || findExclusionReason(column, values, labels)) return undefined;
  const numbers = values.filter((value) => typeof value === "number");
  const numberLabels = labels.filter((_, index) => typeof values[index] === "number");
  const sign = isReversedScale(numbers, numberLabels) ? -1 : 1;
  const entries = rows.flatMap(({ note_id, customValues: { [column]: value } }) =>
    typeof value === "number" ? [[note_id, sign * value] as const] : [],
  );
  return { column, valuesByNoteId: new Map(entries) };
}

/** Returns the numeric custom columns of the included notes and their stays, in order of name. */
export function listHospitalScores(db: Database, includedNotes?: IncludedNote[]): HospitalScore[] {
  if (!hasCustomColumns(db)) return [];
  const valuesByEncounter = new Map(listInpatientStays(db).map((stay) => [stay.encounter_id, stay.customValues]));
  const valuesByNote = new Map(listNoteMetadata(db).map((note) => [note.note_id, note.customValues]));
  const rows = (includedNotes ?? listIncludedNotes(db)).map((note) => ({
    ...note,
    customValues: { ...valuesByEncounter.get(note.encounter_id ?? ""), ...valuesByNote.get(note.note_id) },
  }));
  const columns = new Set(rows.flatMap(({ customValues }) => Object.keys(customValues)));
  return [...columns].sort(compareStrings).flatMap((column) => readHospitalScore(column, rows) ?? []);
}
