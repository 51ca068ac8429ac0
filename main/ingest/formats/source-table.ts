// The common form into which every file format is read.
import type { RecordRejectedError } from "../import-issue.ts";
import type { ImportOptions } from "../import-options.ts";
import type { EncounterDiagnosis, FhirResource } from "./fhir-resources.ts";

export interface SourceRow {
  /** 1-based, as a spreadsheet shows it; null for a document, whose file is the row. */
  rowNumber: number | null;
  cells: string[];
  /** For a document in a per-patient directory, that directory's name. */
  patientDirectory?: string;
  /** Why the row has no usable text. Its other cells, if it has any, are still read. */
  rejection?: RecordRejectedError;
}

/** The first rows of a file that can have title rows above its header. */
export interface HeaderCandidates {
  rows: string[][];
  /** The 1-based number of the row that is used as the header. */
  headerRow: number;
}

/** A chunk of a table. A document is a table with one row, and a large table has many chunks. */
export interface SourceTable {
  file: string;
  /** The name that the user sees, such as "CSV". */
  format: string;
  header: string[];
  rows: SourceRow[];
  headerCandidates?: HeaderCandidates;
  /** Whether no cell is quoted, so that a line break within a cell starts a new row. */
  isUnquoted?: boolean;
  /** Whether the rest of the file can be skipped if this table is unusable. */
  isOnlyTable?: boolean;
}

export interface NoteAttachment {
  contentType?: string;
  /** In base64. */
  data?: string;
}

export interface TableReadOptions extends Pick<ImportOptions, "encoding" | "mappings" | "headerRow"> {
  /** Finds a FHIR Binary resource among the import's files. */
  findBinary?: (id: string) => Promise<NoteAttachment | undefined>;
  /** Finds the entries of `Encounter.diagnosis` for a FHIR Condition among the import's files. */
  findDiagnoses?: (conditionId: string) => Promise<EncounterDiagnosis[] | undefined>;
  /** Receives each FHIR resource, which is then not converted to a row. */
  consumeFhirResource?: (resource: FhirResource) => void;
  onRead?: (byteCount: number) => void;
}

export function isDocumentTable({ rows }: Pick<SourceTable, "rows">): boolean {
  return rows[0]?.rowNumber === null;
}

/** Returns a key that is equal for the chunks of one table. */
export function getTableKey({ file, header }: SourceTable): string {
  return JSON.stringify([file, header]);
}

/** Formats a typed value from JSON, Parquet or a workbook as a delimited file would hold it. */
export function formatCell(value: unknown): string {
  if (value === null || value === undefined) return "";
  if (value instanceof Date) {
    // The parsers return a time without a zone as that time in UTC.
    const nearestSecond = new Date(Math.round(value.getTime() / 1000) * 1000);
    return nearestSecond.toISOString().slice(0, 19).replace("T00:00:00", "");
  }
  if (Array.isArray(value)) return value.map(formatCell).join("\n");
  // Such a number has lost digits, and `parseIdentifier` rejects scientific notation.
  if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) return value.toExponential();
  return typeof value === "object" ? "" : String(value as string | number | bigint | boolean);
}
