import type { SourceLocation } from "../import-issue.ts";

/** The tables that an import fills, each with its primary key. */
export const RECORD_KEY_COLUMNS = {
  note: "note_id",
  stay: "encounter_id",
  diagnosis: "encounter_id",
  person: "patient_id",
  merger: "pair",
} as const;
export type RecordType = keyof typeof RECORD_KEY_COLUMNS;
export const RECORD_TYPES = Object.keys(RECORD_KEY_COLUMNS) as RecordType[];

/** Returns an object with the value `createValue(recordType)` for each record type. */
export function mapRecordTypes<Value>(createValue: (recordType: RecordType) => Value): Record<RecordType, Value> {
  const entries = RECORD_TYPES.map((recordType) => [recordType, createValue(recordType)]);
  return Object.fromEntries(entries) as Record<RecordType, Value>;
}

export interface RecordKey {
  recordType: RecordType;
  key: string;
}

export type FieldValue = string | number | null;

/**
 * A row's values, by column of its record table. An absent column keeps an earlier import's value, and null clears it.
 * The keys are stored in `imported_row.entry`. Besides the table's columns, they are:
 *
 * - `deleted`: 1 if the row deletes the record.
 * - `withdrawn`: the same, from a table of details.
 * - `unread`: 1 for a stay that was rejected, and already has an issue.
 * - `unnamed`: 1 if the row had no ID, so that its key was generated.
 * - `doubt`: for a rejected stay, the patients and admission times that it may have (`formatStayCandidates`).
 * - `folder`: the name of the per-patient directory that contained a document.
 * - `own:NAME`: the value of the custom column NAME.
 */
export type RecordFields = Record<string, FieldValue | undefined>;

export const PATIENT_ID_COLUMNS = ["patient_id", "folder", "old_id", "new_id"];

export const CUSTOM_COLUMN_PREFIX = "own:";

/** A table in a file, or all the documents of one import. */
export interface RowOrigin {
  name: string;
  /** The mapping's kind, or "stay details" for stays without dates. A file can replace only a file with the same role. */
  role: string;
}

export interface ImportedRow<Origin extends RowOrigin = RowOrigin> extends SourceLocation {
  origin: Origin;
  fields: RecordFields;
}

export interface KeyedFields extends RecordKey {
  fields: RecordFields;
}

export function getPatientId({ recordType, key, fields }: KeyedFields): string | undefined {
  return recordType === "person" ? key : toOptionalString(fields.patient_id ?? fields.folder);
}

/** For a note without an encounter ID, returns the note ID, because a note can be named after its encounter. */
export function getEncounterId({ recordType, key, fields }: KeyedFields): string | undefined {
  if (recordType === "note") return toOptionalString(fields.encounter_id) ?? key;
  return recordType === "stay" || recordType === "diagnosis" ? key : undefined;
}

/** Returns the identifier by which an issue refers to a record, such as "stay 42". */
export function formatSubject(recordType: RecordType, key: string): string {
  return `${recordType} ${key}`;
}

export function parseSubject(subject: string): RecordKey {
  const separatorIndex = subject.indexOf(" ");
  return { recordType: subject.slice(0, separatorIndex) as RecordType, key: subject.slice(separatorIndex + 1) };
}

export function toOptionalString(value: FieldValue | undefined): string | undefined {
  return typeof value === "string" ? value : undefined;
}

/** Returns `column` without the prefix of a custom column. */
export function getColumnDisplayName(column: string): string {
  return column.replace(CUSTOM_COLUMN_PREFIX, "");
}

/** Returns the non-null values of the custom columns by name, or undefined if there are none. */
export function getCustomValues(fields: RecordFields): Record<string, string> | undefined {
  let values: Record<string, string> | undefined;
  for (const column in fields) {
    const value = fields[column];
    if (typeof value === "string" && column.startsWith(CUSTOM_COLUMN_PREFIX))
      (values ??= {})[getColumnDisplayName(column)] = value;
  }
  return values;
}

const CODE_LIST_COLUMNS = new Set(["codes", "principal"]);
const TIMESTAMP_COLUMNS = new Set(["admitted", "discharged", "filed", "written", "born", "death_date"]);

/** Returns the value that is consistent with two copies of a cell, or undefined if they conflict. */
function mergeValues(column: string, first: FieldValue, second: FieldValue): FieldValue | undefined {
  if (first === second || second === null) return first;
  if (first === null) return second;
  // A table that is joined to its diagnoses repeats each row once per code.
  if (CODE_LIST_COLUMNS.has(column)) return [...new Set(`${first} ${second}`.trim().split(" "))].join(" ");
  if (column === "died") return 1;
  if (!TIMESTAMP_COLUMNS.has(column)) return undefined;
  // A date is consistent with any time on that date.
  if (String(second).startsWith(String(first))) return String(second);
  return String(first).startsWith(String(second)) ? String(first) : undefined;
}

export function findConflictingColumns(first: RecordFields, second: RecordFields): string[] {
  return Object.keys(second).filter(
    (column) => mergeValues(column, first[column] ?? null, second[column] ?? null) === undefined,
  );
}

/** Merges `source` into `target`, and returns `target`. In a conflict, `target` keeps its value. */
export function mergeFields(target: RecordFields, source: RecordFields): RecordFields {
  for (const column in source) {
    if (source[column] === undefined) continue;
    const targetValue = target[column] ?? null;
    target[column] = mergeValues(column, targetValue, source[column]) ?? targetValue;
  }
  return target;
}
