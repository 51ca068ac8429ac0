import { isDischargeSummaryType as namesDischargeSummary } from "../ingest/mapping/code-meanings.ts";
import { type Timestamp, toEpochDay } from "../lib/calendar.ts";
import { compareStrings } from "../lib/compare-strings.ts";
import { type DatedStay, getDischargeDay } from "./episodes.ts";

export interface FiledNote {
  note_id: string;
  filed: Timestamp | null;
  /** The document's own timestamp. It ranks notes, but is not a filing time, so it never makes a note late. */
  written: Timestamp | null;
  type: string | null;
  status: string | null;
}

const ADDENDUM_TYPE = /addend|^ad$/i;
const NON_FINAL_STATUS = /addend|supersed|prelim|draft|unsigned|incomplete|pend|^p$/i;

/** An addendum to a discharge summary is not one. */
export function isDischargeSummaryType(type: string): boolean {
  return !ADDENDUM_TYPE.test(type) && namesDischargeSummary(type);
}

/** From highest to lowest: discharge summary, no type, any other type, addendum. */
function getTypePriority({ type }: FiledNote): number {
  if (type === null) return 2;
  if (isDischargeSummaryType(type)) return 3;
  return ADDENDUM_TYPE.test(type) ? 0 : 1;
}

function isFinal({ status }: FiledNote): boolean {
  return !NON_FINAL_STATUS.test(status ?? "");
}

/** Sorts the preferred note last: by type, final status, latest time, and then lowest id. */
function comparePreference(a: FiledNote, b: FiledNote): number {
  return (
    getTypePriority(a) - getTypePriority(b) ||
    Number(isFinal(a)) - Number(isFinal(b)) ||
    compareStrings(a.filed ?? a.written ?? "", b.filed ?? b.written ?? "") ||
    compareStrings(b.note_id, a.note_id)
  );
}

/**
 * Selects a stay's note among those that are undated or were filed between admission and `cutoffDays` after discharge,
 * or returns the exclusion reason. The cutoff is the same for both outcomes, because a later addendum can describe the
 * readmission.
 */
export function selectNote<Note extends FiledNote>(
  stay: DatedStay,
  notes: Note[],
  cutoffDays: number,
): Note | "no_note" | "late_note" {
  const admissionDay = toEpochDay(stay.admitted);
  const cutoffDay = getDischargeDay(stay) + cutoffDays;
  const notesSinceAdmission = notes.filter(({ filed }) => filed === null || toEpochDay(filed) >= admissionDay);
  if (notesSinceAdmission.length === 0) return "no_note";
  const timelyNotes = notesSinceAdmission.filter(({ filed }) => filed === null || toEpochDay(filed) <= cutoffDay);
  return timelyNotes.sort(comparePreference).at(-1) ?? "late_note";
}
