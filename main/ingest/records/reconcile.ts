// Builds one record from all the rows with its key. Rows of one import must agree; a later import overrides an earlier one.
import { formatSourceLocation, type ImportIssueKind, type RecordIssue } from "../import-issue.ts";
import { formatStayCandidates } from "../ingest-serializers.ts";
import {
  findConflictingColumns,
  getColumnDisplayName,
  type ImportedRow,
  mergeFields,
  RECORD_KEY_COLUMNS,
  type RecordFields,
  type RecordType,
  type RowOrigin,
  toOptionalString,
} from "./record-fields.ts";
import { mergeStaySegments } from "./stay-segments.ts";

export type ReconcilableRow = ImportedRow<RowOrigin & { importNumber: number }>;

interface RowIssue {
  row: ReconcilableRow;
  kind: ImportIssueKind;
  reason: string;
}

/** A conflict in one of these columns rejects the record. A conflict in any other column clears only that column. */
const CRITICAL_COLUMNS: Partial<Record<RecordType, string[]>> = {
  note: ["body_id", "patient_id", "encounter_id", "label", "split", "filed"],
  stay: ["patient_id", "inpatient"],
};
/** Flags that a later, complete version of the record clears. */
const STATUS_FLAGS = ["deleted", "unread", "doubt"];
const COLUMN_LABELS: Record<string, string> = { body_id: "text", inpatient: "class" };

const NO_TEXT_REASON =
  "The table has no text column, and no imported note has this id or file name. " +
  "Name the column that holds the notes `text`, or import the notes' files too.";

const getColumnLabel = (column: string) => COLUMN_LABELS[column] ?? getColumnDisplayName(column);

/** Rows with one key cannot be the same record. */
class RowConflictError extends Error {
  /** What differs, such as "dates". */
  readonly columnLabel: string;

  constructor(columnLabel: string) {
    super(`Rows with the same key conflict in ${columnLabel}.`);
    this.columnLabel = columnLabel;
  }
}

/** Merges copies of one row, and appends to `issues`. Throws a RowConflictError if they conflict in a critical column. */
function mergeDuplicates(recordType: RecordType, rows: ReconcilableRow[], issues: RowIssue[]): RecordFields {
  const merged: RecordFields = {};
  const conflictingColumns = new Set<string>();
  for (const row of rows) {
    for (const column of findConflictingColumns(merged, row.fields)) {
      if (CRITICAL_COLUMNS[recordType]?.includes(column)) throw new RowConflictError(getColumnLabel(column));
      if (conflictingColumns.has(column) || column === "length") continue;
      conflictingColumns.add(column);
      const reason = `It has the ${RECORD_KEY_COLUMNS[recordType]} of ${formatSourceLocation(rows[0]!)}, but another ${getColumnLabel(column)}, so neither value is used.`;
      issues.push({ row, kind: "conflicting duplicate", reason });
    }
    mergeFields(merged, row.fields);
  }
  for (const column of conflictingColumns) merged[column] = null;
  return merged;
}

function requireSingleStay(segments: RecordFields[]): RecordFields {
  const stay = mergeStaySegments(segments);
  if (stay) return stay;
  const patientIds = new Set(segments.map(({ patient_id }) => patient_id));
  throw new RowConflictError(patientIds.size > 1 ? "patient_id" : "dates");
}

/** Like `mergeDuplicates`, but the rows can also be consecutive segments of the stay. */
function mergeStayRows(rows: ReconcilableRow[], issues: RowIssue[]): RecordFields {
  const { dated = [], undated = [] } = Object.groupBy(rows, ({ fields }) =>
    "admitted" in fields ? "dated" : "undated",
  );
  const [firstDatedRow] = dated;
  if (!firstDatedRow) return mergeDuplicates("stay", rows, issues);
  // Each file is merged first, because one file can have the whole stay and another its segments.
  const stayPerFile = Array.from(Map.groupBy(dated, ({ origin }) => origin).values(), (fileRows) => {
    const rowsByDates = Map.groupBy(fileRows, ({ fields }) => `${fields.admitted} ${fields.discharged}`);
    return requireSingleStay(
      Array.from(rowsByDates.values(), (duplicates) => mergeDuplicates("stay", duplicates, issues)),
    );
  });
  return mergeDuplicates("stay", [{ ...firstDatedRow, fields: requireSingleStay(stayPerFile) }, ...undated], issues);
}

/** Returns the value of the field `doubt` for a rejected stay that may be any of `stays`. */
function formatCandidates(stays: RecordFields[]): string {
  return formatStayCandidates(
    stays.map(({ patient_id, admitted }) => [toOptionalString(patient_id) ?? null, toOptionalString(admitted) ?? null]),
  );
}

/** Rejects all of `rows`, because nothing shows which is right. Returns the fields that the record keeps. */
function rejectConflictingRows(
  recordType: RecordType,
  rows: ReconcilableRow[],
  { columnLabel }: RowConflictError,
  issues: RowIssue[],
): RecordFields {
  for (const [index, row] of rows.entries()) {
    const otherLocation = formatSourceLocation(rows[index === 0 ? 1 : 0]!);
    const reason = `This is a conflicting duplicate of ${otherLocation}: the ${RECORD_KEY_COLUMNS[recordType]} is the same, but not the ${columnLabel}. Keep one of them.`;
    issues.push({ row, kind: "conflicting duplicate", reason });
  }
  // The patient may have been readmitted on any of the rows' dates.
  const stays = rows.map(({ fields }) => fields).filter((fields) => "admitted" in fields && fields.inpatient !== 0);
  return stays.length > 0 ? { admitted: null, inpatient: null, unread: 1, doubt: formatCandidates(stays) } : {};
}

/** Merges the rows that one import has for a record, and appends to `issues`. */
function mergeImportRows(recordType: RecordType, rows: ReconcilableRow[], issues: RowIssue[]): RecordFields {
  // A deletion overrides the rows of tables with another role. Within one role, a row that is not deleted wins.
  const liveRows = rows.filter(
    ({ origin, fields }) =>
      !fields.deleted && !rows.some((other) => other.fields.deleted && other.origin.role !== origin.role),
  );
  if (liveRows.length <= 1) return liveRows[0]?.fields ?? { deleted: 1 };
  try {
    const mergeIssues: RowIssue[] = [];
    const merged =
      recordType === "stay" ? mergeStayRows(liveRows, mergeIssues) : mergeDuplicates(recordType, liveRows, mergeIssues);
    issues.push(...mergeIssues);
    return merged;
  } catch (error) {
    if (!(error instanceof RowConflictError)) throw error;
    return rejectConflictingRows(recordType, liveRows, error, issues);
  }
}

/** Returns why a dated stay cannot be used for labels, or undefined if it can. */
function getStayRejectionReason({
  patient_id,
  admitted,
  discharged,
  inpatient,
  unread,
}: RecordFields): string | undefined {
  if (inpatient === 0) return undefined;
  if (!patient_id) return "The stay has no patient id.";
  if (inpatient === null) return "The stay has no class, so it may or may not be an inpatient stay.";
  if (!admitted) return "The stay has no admission date.";
  return unread && !discharged ? "The stay's discharge date cannot be read." : undefined;
}

function finalizeNote(note: RecordFields, lastRow: ReconcilableRow, issues: RowIssue[]): RecordFields | undefined {
  if (note.body_id) return Object.assign(note, { patient_id: note.patient_id ?? note.folder });
  if (issues.length === 0 && lastRow.origin.role === "details")
    issues.push({ row: lastRow, kind: "no text", reason: NO_TEXT_REASON });
  return undefined;
}

function finalizeStay(stay: RecordFields, lastRow: ReconcilableRow, issues: RowIssue[]): RecordFields {
  if (!("admitted" in stay)) return Object.assign(stay, { inpatient: null });
  const reason = getStayRejectionReason(stay);
  if (!reason) return Object.assign(stay, { inpatient: stay.inpatient ?? 1 });
  if (!stay.unread) issues.push({ row: lastRow, kind: "unreadable value", reason });
  return { patient_id: stay.patient_id, inpatient: 0, doubt: stay.doubt ?? formatCandidates([stay]) };
}

/** Validates the merged fields and applies defaults. Returns undefined if they make no record. */
function finalizeRecord(
  recordType: RecordType,
  merged: RecordFields,
  lastRow: ReconcilableRow,
  issues: RowIssue[],
): RecordFields | undefined {
  if (merged.deleted || merged.withdrawn) return undefined;
  if (recordType === "note") return finalizeNote(merged, lastRow, issues);
  return recordType === "stay" ? finalizeStay(merged, lastRow, issues) : merged;
}

/** `rows` must be in import order. `record` is undefined if the rows are deleted or unusable. */
export function reconcileRows(
  recordType: RecordType,
  rows: ReconcilableRow[],
): { record: RecordFields | undefined; issues: RecordIssue[] } {
  const merged: RecordFields = {};
  let issues: RowIssue[] = [];
  const rowsByImport = rows.length === 1 ? [rows] : Map.groupBy(rows, ({ origin }) => origin.importNumber).values();
  for (const importRows of rowsByImport) {
    // A later import resolves the issues of earlier rows with the same role.
    issues = issues.filter(({ row }) => !importRows.some(({ origin }) => origin.role === row.origin.role));
    const fields = mergeImportRows(recordType, importRows, issues);
    const isCompleteRecord = "body_id" in fields || "admitted" in fields || recordType === "merger";
    if (isCompleteRecord) {
      if (merged.doubt) delete merged.inpatient;
      for (const flag of STATUS_FLAGS) if (flag in merged) merged[flag] = undefined;
    }
    Object.assign(merged, fields);
  }
  const lastRow = rows.at(-1);
  const record = lastRow && finalizeRecord(recordType, merged, lastRow, issues);
  return {
    record,
    issues: issues.map(({ row: { file, row, fields }, kind, reason }) => ({
      file,
      row,
      kind,
      reason,
      patientId: toOptionalString(fields.patient_id),
      encounterId: toOptionalString(fields.encounter_id),
    })),
  };
}
