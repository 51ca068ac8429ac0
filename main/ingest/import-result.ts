// The results of the import, undo and index jobs, as plain JSON data. import-messages.ts formats them.
import type { ImportIssue } from "./import-issue.ts";
import type { RecordType } from "./records/record-fields.ts";

export interface RecordChangeCounts {
  added: number;
  updated: number;
  unchanged: number;
  deleted: number;
}

export type ChangeCountsByType = Record<RecordType, RecordChangeCounts>;

/** How the values of a class or disposition column were interpreted. */
export interface CodeInterpretationNotice {
  kind: "codeInterpretation";
  meaning: "inpatient" | "died" | "transferred" | "on_leave";
  columns: string[];
  /** The most frequent values that have the meaning, and that do not. The latter are listed only for "inpatient". */
  matchingValues: string[];
  otherValues: string[];
}

/** An assumption that the import made, or data that it ignored, for the user to check. */
export type ImportNotice =
  | CodeInterpretationNotice
  | { kind: "codeList"; column: string; listTitle: string }
  | { kind: "supersededRows"; file: string; rowCount: number }
  | { kind: "rowsJoinedAsLines"; file: string }
  | { kind: "riskScoreColumn"; column: string }
  | { kind: "repairedTexts"; textCount: number }
  | { kind: "removedPatientErased" }
  | { kind: "removedPatientInFrozenModel" }
  | { kind: "headerRow"; file: string; rowNumber: number }
  | { kind: "noClassColumn"; admissionColumn: string }
  | { kind: "excelSerialDates"; column: string }
  | { kind: "placeholderDates"; column: string }
  | { kind: "uncodedDiagnoses"; file: string; rowCount: number }
  | { kind: "ignoredFacts"; file: string; factCount: number }
  | { kind: "unusedColumns"; role: string; columns: string[]; omittedCount: number }
  | { kind: "unreferencedBinaries"; resourceCount: number }
  | { kind: "directoriesAsPatients" }
  | { kind: "leadingZerosIgnored"; idCount: number };

export interface ImportResult {
  /** Null if the study is unchanged, in which case no import was recorded. */
  importNumber: number | null;
  /** Of the records that the files contain. */
  readCounts: ChangeCountsByType;
  /** The same, plus the records that changed because rows or columns are missing from the files. */
  totalCounts: ChangeCountsByType;
  /** The encounters in `readCounts.stay` that are not inpatient stays. */
  nonInpatientCount: number;
  /** Earlier rows that are missing from the files and were kept. */
  keptRowCount: number;
  /** Fields and custom columns that are no longer mapped, so that their earlier values were cleared. */
  clearedColumns: string[];
  /** Previously removed patients who appear in the files. */
  removedPatients: { patientCount: number; rowCount: number; wereImported: boolean };
  notices: ImportNotice[];
  issueCount: number;
  /** The first issue, preferring one that is not just an unsupported file. */
  firstIssue: ImportIssue | null;
}

export interface UndoImportResult {
  importNumber: number;
  changeCounts: ChangeCountsByType;
}

export interface IndexNotesResult {
  indexedCount: number;
}

/** Omits each part of `result` that names a file or quotes an issue, since either can contain a patient's IDs. */
export function redactImportResult(result: ImportResult): ImportResult {
  return { ...result, notices: result.notices.filter((notice) => !("file" in notice)), firstIssue: null };
}

/** Returns how many records exist after the counted changes. */
export function countWrittenRecords({ added, updated, unchanged }: RecordChangeCounts): number {
  return added + updated + unchanged;
}
