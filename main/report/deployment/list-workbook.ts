// Exports a follow-up list as an Excel workbook.
import writeWorkbook, { type Cell } from "write-excel-file/node";
import { formatUnrankedReason, type UnrankedRow } from "../../deployment/scoring/batch-row.ts";
import { writeNewOutputFile } from "../../lib/output-files.ts";
import type { FollowUpList, FollowUpListRow } from "./follow-up-list.ts";
import {
  assignPassThroughHeaders,
  CONTACT_COLUMNS,
  type ListCell,
  type ListColumn,
  RISK_COLUMNS,
} from "./list-columns.ts";

const CONTACT_INSTRUCTIONS =
  "To record follow-up, enter Yes, Attempted or No under Contacted, and return this file to the analyst.";
const PASS_THROUGH_COLUMN_WIDTH = 20;
const ALIGNMENT = { align: "left", alignVertical: "top" } as const;

/** A spreadsheet never evaluates a string cell as a formula, and keeps its leading zeros. */
function createTextCell(value: string | null) {
  return { type: String, value: value ?? undefined, alignVertical: "top" } as const;
}

function createBoldCell(value: string): Cell {
  return { ...createTextCell(value), fontWeight: "bold" };
}

function toSheetCell({ type, value }: ListCell): Cell {
  switch (type) {
    case "text":
      return createTextCell(value);
    case "lines":
      return { ...createTextCell(value.join("\n") || null), wrap: true };
    case "date":
      return value === null ? null : { type: Date, value: new Date(value), format: "yyyy-mm-dd", ...ALIGNMENT };
    case "integer":
    case "percent":
      return { type: Number, value, format: type === "percent" ? "0%" : "0", ...ALIGNMENT };
  }
}

const UNRANKED_COLUMNS: ListColumn<UnrankedRow>[] = [
  { header: "Patient", width: 18, getCell: (row) => ({ type: "text", value: row.patient_id }) },
  { header: "Encounter", width: 18, getCell: (row) => ({ type: "text", value: row.encounter_id }) },
  { header: "Note", width: 18, getCell: (row) => ({ type: "text", value: row.note_id }) },
  { header: "Discharged", width: 12, getCell: (row) => ({ type: "date", value: row.discharged }) },
  { header: "Reason", width: 70, getCell: (row) => ({ type: "lines", value: [formatUnrankedReason(row)] }) },
];

function listRankedColumns({ batch }: FollowUpList): ListColumn<FollowUpListRow>[] {
  const reservedHeaders = [...RISK_COLUMNS, ...CONTACT_COLUMNS].map(({ header }) => header);
  const passThroughColumns = assignPassThroughHeaders(batch.passThroughColumns, reservedHeaders).map(
    ([name, header]): ListColumn<FollowUpListRow> => ({
      header,
      width: PASS_THROUGH_COLUMN_WIDTH,
      getCell: ({ passThrough }) => ({ type: "text", value: passThrough[name] ?? null }),
    }),
  );
  return [...RISK_COLUMNS, ...passThroughColumns, ...CONTACT_COLUMNS];
}

/** The list's title, description and notices are frozen above the column headers. */
function buildSheet<Row>(sheetName: string, list: FollowUpList, columns: ListColumn<Row>[], rows: Row[]) {
  const headerRows: Cell[][] = [
    [createBoldCell(list.title)],
    [createTextCell(list.description)],
    ...list.notices.map((notice) => [createTextCell(notice)]),
    [],
    columns.map(({ header }) => createBoldCell(header)),
  ];
  return {
    sheet: sheetName,
    orientation: "landscape" as const,
    stickyRowsCount: headerRows.length,
    columns: columns.map(({ width }) => ({ width })),
    data: [...headerRows, ...rows.map((row) => columns.map(({ getCell }) => toSheetCell(getCell(row))))],
  };
}

/** Writes the workbook into `directory` under an unused file name, and returns its path. */
export async function writeListWorkbook(list: FollowUpList, directory: string): Promise<string> {
  const workbook = writeWorkbook([
    buildSheet(
      "List",
      { ...list, notices: [...list.notices, CONTACT_INSTRUCTIONS] },
      listRankedColumns(list),
      list.rows,
    ),
    buildSheet("Not ranked", list, UNRANKED_COLUMNS, list.unranked),
  ]);
  const fileName = `${list.title}, ${list.date}.xlsx`;
  return writeNewOutputFile(directory, fileName, await workbook.toBuffer(), { isPrivate: true });
}
