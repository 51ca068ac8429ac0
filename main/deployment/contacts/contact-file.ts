// Parses a follow-up list that a care team has filled in: the exported workbook, or a table with the same columns.
import { z } from "zod";
import { readTables } from "../../ingest/formats/read-tables.ts";
import type { SourceTable } from "../../ingest/formats/source-table.ts";
import { RecordRejectedError } from "../../ingest/import-issue.ts";
import { SourceFileSet } from "../../ingest/sources/source-files.ts";
import { UserError } from "../../lib/errors.ts";
import type { Contact, ContactStatus } from "./contact.ts";

/** A row in which a contact column is filled. An id is "" if its column is absent or blank. */
export interface ContactFileRow {
  rowNumber: number;
  /** From the workbook's title. */
  listNumber: number | undefined;
  patientId: string;
  encounterId: string;
  noteId: string;
  /** Null if the row says that there was no contact. */
  contact: Contact | null;
}

/** The workbook's header and the CSV's, in lower case. */
const COLUMN_NAMES = {
  patient: ["patient", "patient_id"],
  encounter: ["encounter", "encounter_id"],
  note: ["note", "note_id"],
  status: ["contacted"],
  date: ["contacted on", "contacted_on"],
};
type ContactColumn = keyof typeof COLUMN_NAMES;

const STATUS_BY_VALUE = new Map<string, ContactStatus | null>([
  ...["yes", "y", "x", "1", "true", "reached", "contacted", "✓", "✔"].map((value) => [value, "reached"] as const),
  ...["attempted", "no answer", "not reached", "voicemail"].map((value) => [value, "attempted"] as const),
  ...["no", "n", "0", "false"].map((value) => [value, null] as const),
]);
const LIST_TITLE_PATTERN = /^Follow-up list (\d+)$/;

/** Accepts YYYY-MM-DD with an optional time, which is how a workbook's date cell is read. */
function parseIsoDate(text: string): string | undefined {
  return z.iso.date().safeParse(text.split(/[T ]/)[0]).data;
}

function parseContact(statusText: string, dateText: string, location: string): Contact | null {
  const date = dateText ? parseIsoDate(dateText) : parseIsoDate(statusText);
  if (dateText && !date)
    throw new UserError("invalid_argument", `${location}: Contacted on must be a date, such as 2026-03-09.`);
  const status = !statusText || parseIsoDate(statusText) ? "reached" : STATUS_BY_VALUE.get(statusText.toLowerCase());
  if (status === undefined)
    throw new UserError("invalid_argument", `${location}: Contacted must be Yes, Attempted, No or blank.`);
  return status && { status, date: date ?? null };
}

/** Returns undefined for a table without the patient and contact columns, such as the sheet of unranked rows. */
function parseContactTable({ file, header, headerCandidates, rows }: SourceTable): ContactFileRow[] | undefined {
  const findColumn = (column: ContactColumn) =>
    header.findIndex((name) => COLUMN_NAMES[column].includes(name.toLowerCase()));
  if (findColumn("patient") < 0 || findColumn("status") < 0) return undefined;
  const titleNumber = LIST_TITLE_PATTERN.exec(headerCandidates?.rows[0]?.[0] ?? "")?.[1];
  return rows.flatMap(({ rowNumber, cells, rejection }) => {
    const location = `${file}, row ${rowNumber}`;
    if (rejection) throw new UserError("invalid_argument", `${location}: ${rejection.message}`);
    const readCell = (column: ContactColumn) => cells[findColumn(column)]?.trim() ?? "";
    if (!readCell("status") && !readCell("date")) return [];
    // The CSV export puts an apostrophe before a value that a spreadsheet would evaluate.
    const readId = (column: ContactColumn) => readCell(column).replace(/^'(?=[=+\-@])/, "");
    return {
      rowNumber: rowNumber!,
      listNumber: titleNumber === undefined ? undefined : Number(titleNumber),
      patientId: readId("patient"),
      encounterId: readId("encounter"),
      noteId: readId("note"),
      contact: parseContact(readCell("status"), readCell("date"), location),
    };
  });
}

/** Throws at the first invalid value, without quoting it. */
export async function readContactFile(path: string): Promise<ContactFileRow[]> {
  using sources = await SourceFileSet.open([path]);
  const tables: ContactFileRow[][] = [];
  try {
    for (const source of sources.files) {
      for await (const table of readTables(source, {})) {
        const rows = parseContactTable(table);
        if (rows) tables.push(rows);
      }
    }
  } catch (error) {
    throw error instanceof RecordRejectedError ? new UserError("invalid_argument", `${path}: ${error.message}`) : error;
  }
  if (tables.length > 0) return tables.flat();
  throw new UserError(
    "invalid_argument",
    `${path} has no table with the columns Patient and Contacted. Choose an exported follow-up list.`,
  );
}
