import { formatError, getErrorCode, UserError } from "../lib/errors.ts";

/** Stored in `set_aside.kind`. */
export type ImportIssueKind =
  | "unsupported file"
  | "unreadable file"
  | "unused table"
  | "malformed row"
  | "unreadable value"
  | "no text"
  | "incomplete"
  | "too long"
  | "withdrawn"
  | "duplicate"
  | "conflicting duplicate"
  | "ambiguous link";

export interface SourceLocation {
  file: string;
  /** The 1-based row number, as a spreadsheet shows it; null for a whole file. */
  row: number | null;
}

/** A rejected file, row or cell. */
export interface ImportIssue extends SourceLocation {
  kind: ImportIssueKind;
  reason: string;
}

/** An issue with the IDs that it refers to, so that correcting the record or removing the patient clears it. */
export interface RecordIssue extends ImportIssue {
  /** The record's type and key, such as "stay 42". */
  subject?: string;
  patientId?: string;
  encounterId?: string;
}

/**
 * Rejects one file, row or cell while the import continues.
 *
 * `reason` never quotes a cell, which can hold patient text. It is stored, and a re-import compares it with the stored
 * reasons: after a rewording, importing the same files again would count as a change.
 */
export class RecordRejectedError extends Error {
  readonly kind: ImportIssueKind;

  constructor(kind: ImportIssueKind, reason: string) {
    super(reason);
    this.kind = kind;
  }
}

/** Converts an error from reading a file to a rejection. Rethrows a UserError or an SQLite error, which ends the import. */
export function toRejection(error: unknown): RecordRejectedError {
  if (error instanceof RecordRejectedError) return error;
  if (error instanceof UserError || getErrorCode(error)?.startsWith("SQLITE")) throw error;
  const isSystemError = error instanceof Error && "syscall" in error;
  return new RecordRejectedError(
    "unreadable file",
    isSystemError
      ? formatError(error)
      : "The file is damaged, cut short or locked by a password, or is not what its ending says.",
  );
}

export function formatSourceLocation({ file, row }: SourceLocation): string {
  return row === null ? file : `${file}, row ${row}`;
}
