// A drop keeps its own version of each stay, diagnosis, person and merger, so that the study's records do not change.
import { type RecordFields, type RecordType, toOptionalString } from "../../ingest/records/record-fields.ts";
import { toEpochDay } from "../../lib/calendar.ts";
import type { CoveredRange } from "./covered-ranges.ts";

export type HistoryRecordType = Exclude<RecordType, "note">;
export const HISTORY_RECORD_TYPES: HistoryRecordType[] = ["stay", "diagnosis", "person", "merger"];

export interface DropRecord {
  recordType: HistoryRecordType;
  key: string;
  patientId: string | null;
  /** The record's columns that are not blank. Null if the drop deletes the record. */
  fields: RecordFields | null;
}

/** A discharge summary that arrived before its stay's discharge. It is scored with a later drop that has that stay. */
export interface HeldNote {
  noteId: string;
  patientId: string | null;
  encounterId: string;
  fields: RecordFields;
  text: string;
}

/** The contents of a drop that is not stored yet. */
export interface NewDrop {
  records: DropRecord[];
  ranges: CoveredRange[];
  /** The number of the list whose drop this one replaces. */
  correctedNumber?: number;
}

/** One source's version of a record. */
export interface RecordVersion {
  fields: RecordFields | null;
  /** The last day that the source covers, if it is a drop that covers any. */
  lastDay?: number;
}

export function isInpatientStay({ recordType, fields }: DropRecord): boolean {
  return recordType === "stay" && Boolean(fields?.inpatient);
}

function applyVersion(
  record: RecordFields | null,
  { fields, lastDay = -Infinity }: RecordVersion,
): RecordFields | null {
  // A rejected stay has only its candidate patients and dates.
  if (!record || !fields || fields.doubt) return fields;
  const merged = { ...record, ...fields };
  if (!fields.admitted) return merged;
  delete merged.doubt;
  // A blank discharge cancels a known one only in a later extract. An older one, dropped to fill a gap, predates it.
  const knownDischarge = toOptionalString(record.discharged);
  if (!fields.discharged && knownDischarge && lastDay > toEpochDay(knownDischarge)) delete merged.discharged;
  return merged;
}

/** `versions` are in order of arrival. A later value overrides an earlier one, and a blank does not. Returns null for a deleted record. */
export function mergeVersions(versions: RecordVersion[]): RecordFields | null {
  return versions.reduce(applyVersion, null);
}
