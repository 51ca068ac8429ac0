// The columns of a follow-up list, as the workbook and the terminal show them.
import { CONTACT_STATUS_TITLES } from "../../deployment/contacts/contact.ts";
import { formatRowFlags } from "../../deployment/scoring/batch-row.ts";
import { formatSiteTitle } from "../titles.ts";
import type { FollowUpListRow } from "./follow-up-list.ts";

/** A date is YYYY-MM-DD. */
export type ListCell =
  | { type: "text" | "date"; value: string | null }
  | { type: "lines"; value: string[] }
  | { type: "integer" | "percent"; value: number };

export interface ListColumn<Row> {
  header: string;
  /** In characters, in the workbook. */
  width: number;
  getCell: (row: Row) => ListCell;
}

export const RISK_COLUMNS: ListColumn<FollowUpListRow>[] = [
  { header: "Rank", width: 6, getCell: (row) => ({ type: "integer", value: row.rank }) },
  { header: "Patient", width: 18, getCell: (row) => ({ type: "text", value: row.patient_id }) },
  { header: "Risk", width: 7, getCell: (row) => ({ type: "percent", value: row.risk }) },
  { header: "Discharged", width: 12, getCell: (row) => ({ type: "date", value: row.discharged }) },
  { header: "Window ends", width: 13, getCell: (row) => ({ type: "date", value: row.window_ends }) },
  { header: "Top risk factors", width: 60, getCell: (row) => ({ type: "lines", value: row.reasons }) },
  { header: "Flags", width: 32, getCell: (row) => ({ type: "lines", value: formatRowFlags(row) }) },
  { header: "Site", width: 14, getCell: (row) => ({ type: "text", value: formatSiteTitle(row.site) }) },
  { header: "Encounter", width: 18, getCell: (row) => ({ type: "text", value: row.encounter_id }) },
  { header: "Note", width: 18, getCell: (row) => ({ type: "text", value: row.note_id }) },
];

/** A care team fills these in. */
export const CONTACT_COLUMNS: ListColumn<FollowUpListRow>[] = [
  {
    header: "Contacted",
    width: 12,
    getCell: ({ contact }) => ({ type: "text", value: contact && CONTACT_STATUS_TITLES[contact.status] }),
  },
  { header: "Contacted on", width: 14, getCell: ({ contact }) => ({ type: "date", value: contact?.date ?? null }) },
];

/** Pairs each pass-through column with its header. A name that is taken, in any case, gets a number, as in "site (2)". */
export function assignPassThroughHeaders(
  columnNames: string[],
  reservedHeaders: string[],
): [name: string, header: string][] {
  const usedHeaders = new Set(reservedHeaders.map((header) => header.toLowerCase()));
  return columnNames.map((name) => {
    let header = name;
    for (let suffix = 2; usedHeaders.has(header.toLowerCase()); suffix++) header = `${name} (${suffix})`;
    usedHeaders.add(header.toLowerCase());
    return [name, header];
  });
}
