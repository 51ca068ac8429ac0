import { RecordRejectedError } from "../import-issue.ts";
import { IMPORT_LIMITS } from "../limits.ts";
import { stripInvisibleCharacters } from "../parsing/cell-values.ts";
import { openOfficeFile, readZipEntry } from "../sources/archives.ts";
import { readWholeFile, type SourceFile } from "../sources/source-files.ts";
import { chooseHeader, COMPARED_ROW_COUNT, getHeaderHints, MAX_HEADER_ROW_NUMBER, toHeader } from "./header.ts";
import { formatCell, type SourceTable, type TableReadOptions } from "./source-table.ts";

/** Captures a non-empty cell's attributes, column letters and row number, and its value if that is an ISO time without a Z. */
const CELL_ELEMENT =
  /<(?:\w+:)?c(?=([^<>]*))[^<>]*?\sr="([A-Z]+)(\d+)"[^<>]*(?<!\/)>\s*<(?=\w)(?:(?:\w+:)?v>([\d-]+T[\d:.+-]+)<)?/g;
/** Longer than any match of `CELL_ELEMENT`, which can span two chunks. */
const CHUNK_OVERLAP_LENGTH = 300;

/** Converts "A" to 1, and "AA" to 27. */
function toColumnNumber(letters: string): number {
  return letters.split("").reduce((columnNumber, letter) => 26 * columnNumber + Number.parseInt(letter, 36) - 9, 0);
}

/**
 * Rejects a workbook that the library would mishandle: it allocates every cell up to the last used row and column, and reads
 * an ISO time in the machine's time zone.
 */
async function validateWorksheets(bytes: Buffer): Promise<void> {
  const { maxWorkbookCellCount } = IMPORT_LIMITS;
  const { archive, entries } = await openOfficeFile(bytes);
  let earlierSheetsCellCount = 0;
  for (const entry of entries.filter(({ fileName }) => /worksheets\/[^/]+\.xml$/.test(fileName))) {
    let xml = "";
    let rowCount = 0;
    let columnCount = 0;
    for await (const chunk of readZipEntry(archive, entry)) {
      xml = xml.slice(-CHUNK_OVERLAP_LENGTH) + chunk.toString("latin1");
      for (const [, attributes = "", columnLetters = "", rowNumber, isoTime] of xml.matchAll(CELL_ELEMENT)) {
        if (isoTime && attributes.includes(' t="d"')) {
          throw new RecordRejectedError(
            "unreadable file",
            `Cell ${columnLetters}${rowNumber} holds a time in Strict Open XML's form, which would be shifted by the time zone. Save the file as an ordinary Excel workbook, or as CSV.`,
          );
        }
        rowCount = Math.max(rowCount, Number(rowNumber));
        columnCount = Math.max(columnCount, toColumnNumber(columnLetters));
      }
      if (earlierSheetsCellCount + rowCount * columnCount > maxWorkbookCellCount) {
        throw new RecordRejectedError(
          "too long",
          `A sheet has values as far as row ${rowCount.toLocaleString("en-US")} and column ${columnCount}, so the workbook is over the limit of ${maxWorkbookCellCount.toLocaleString("en-US")} cells. Delete any stray value, or save it as CSV.`,
        );
      }
    }
    earlierSheetsCellCount += rowCount * columnCount;
  }
}

/** Yields a table for each non-empty sheet. */
export async function* readWorkbookTables(source: SourceFile, options: TableReadOptions): AsyncGenerator<SourceTable> {
  const { default: readWorkbook } = await import("read-excel-file/node");
  const bytes = await readWholeFile(source);
  await validateWorksheets(bytes);
  // Numbers are kept as text, because an ID can have too many digits for a double.
  const sheets = await readWorkbook(bytes, { trim: false, parseNumber: (text) => text });
  for (const { sheet: sheetName, data } of sheets) {
    const file = sheets.length > 1 ? `${source.name}, sheet ${stripInvisibleCharacters(sheetName)}` : source.name;
    const rows = data.map((values, index) => ({ rowNumber: index + 1, cells: values.map(formatCell) }));
    const candidates = rows.slice(0, MAX_HEADER_ROW_NUMBER).map(({ rowNumber, cells }) => ({
      rowNumber,
      header: toHeader(cells),
      readRowsBelow: () => rows.slice(rowNumber, rowNumber + COMPARED_ROW_COUNT).map((row) => toHeader(row.cells)),
    }));
    const selected = chooseHeader(candidates, getHeaderHints(file, options));
    if (!selected) continue;
    const { header, headerCandidates, rowNumber } = selected;
    yield { file, format: "Workbook", header, headerCandidates, rows: rows.slice(rowNumber) };
  }
}
