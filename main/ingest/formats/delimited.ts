import Papa from "papaparse";
import { UserError } from "../../lib/errors.ts";
import { IMPORT_LIMITS } from "../limits.ts";
import {
  chooseHeader,
  COMPARED_ROW_COUNT,
  type HeaderCandidate,
  type HeaderHints,
  MAX_HEADER_ROW_NUMBER,
  toHeader,
} from "./header.ts";
import type { SourceTable } from "./source-table.ts";

const FORMATS_BY_DELIMITER = { ",": "CSV", ";": "CSV", "\t": "Tab-separated", "|": "Pipe-separated" };
type Delimiter = keyof typeof FORMATS_BY_DELIMITER;
const DELIMITERS = Object.keys(FORMATS_BY_DELIMITER) as Delimiter[];

export interface DelimitedLayout extends HeaderCandidate, Pick<SourceTable, "headerCandidates"> {
  delimiter: Delimiter;
  /** CRLF counts as "\n", because one file can mix the two. */
  newline: "\n" | "\r";
  /** Where the row after the header starts in the first chunk. */
  dataOffset: number;
  /** Whether a space follows each of the header's delimiters, and so is no part of any cell. */
  hasPaddedHeader: boolean;
  /** A `maxRowCount` of 0 means no limit. */
  readRowsBelow(maxRowCount?: number): string[][];
}

/** How much text below a header candidate is parsed. */
const MAX_COMPARED_LENGTH = 200_000;
/** An unfinished row may grow to this length, which leaves room for escaped quotes and other cells. */
export const MAX_PENDING_ROW_LENGTH = 4 * IMPORT_LIMITS.maxNoteLength;

/** Captures a line and its line ending. The line continues through a line break within a quoted column name. */
const HEADER_LINE = /((?:(?<![^,;\t|\r\n ])"[^"]{0,200}"(?![^,;\t|\r\n])|[^\r\n"]+|")*)(\r\n|\n|\r|$)/g;

/** Removes the spaces after each delimiter, because the parser recognizes a quote only as a cell's first character. */
function stripCellPadding(text: string, delimiter: string): string {
  const cellStart = new RegExp(String.raw`(?<![^${delimiter}\r\n])(?: *("[^"]*(?:""[^"]*)*"?)| +)`, "g");
  return text.replaceAll(cellStart, "$1");
}

/** Whether quoted cells are preceded by a space, as in `1, "text"`. */
function hasPaddedQuotes(text: string, delimiter: string): boolean {
  if (!",;".includes(delimiter) || !new RegExp(String.raw`${delimiter} +"[^"]`).test(text)) return false;
  // That match can be within a quoted cell.
  const countQuotedCells = (rows: string) => rows.split(`${delimiter}"`).length;
  return countQuotedCells(stripCellPadding(text, delimiter)) > countQuotedCells(text);
}

/** Returns the most frequent delimiter, or the first in a tie. */
function detectDelimiter(line: string): Delimiter {
  const cellCounts = DELIMITERS.map((delimiter) => line.split(delimiter).length);
  return DELIMITERS[cellCounts.indexOf(Math.max(...cellCounts))]!;
}

function parseRows(text: string, delimiter: Delimiter, maxRowCount = 0): string[][] {
  return Papa.parse<string[]>(stripCellPadding(text, delimiter), { delimiter, preview: maxRowCount }).data;
}

/** Yields a layout for each of the first lines, as if that line were the header. */
function* listCandidateLayouts(firstChunk: string): Generator<DelimitedLayout> {
  let rowNumber = 0;
  for (const match of firstChunk.matchAll(HEADER_LINE)) {
    if (++rowNumber > MAX_HEADER_ROW_NUMBER) return;
    const [lineWithEnding, line = "", lineEnding] = match;
    const delimiter = detectDelimiter(line);
    const cells = line.includes('"') ? (parseRows(line, delimiter)[0] ?? []) : line.split(delimiter);
    const dataOffset = match.index + lineWithEnding.length;
    yield {
      delimiter,
      newline: lineEnding === "\r" ? "\r" : "\n",
      header: toHeader(cells),
      rowNumber,
      dataOffset,
      hasPaddedHeader:
        ",;".includes(delimiter) && cells.length > 1 && line.split(`${delimiter} `).length === cells.length,
      readRowsBelow: (maxRowCount = COMPARED_ROW_COUNT) =>
        parseRows(firstChunk.slice(dataOffset, dataOffset + MAX_COMPARED_LENGTH), delimiter, maxRowCount),
    };
  }
}

/** Finds the header row and its delimiter. Returns undefined if the first rows are all empty. */
export function detectDelimitedLayout(firstChunk: string, hints: HeaderHints = {}): DelimitedLayout | undefined {
  return chooseHeader([...listCandidateLayouts(firstChunk)], hints);
}

function createSyntaxError(file: string, rowNumber: number, cause: string): UserError {
  return new UserError("invalid_input", `${file}, row ${rowNumber}: ${cause} Nothing was imported.`);
}

type ParsedRows = Papa.ParseResult<string[]>;

/** Parses rows in which a backslash escapes a quotation mark or a backslash, as Spark, MySQL and R write them. */
function parseWithBackslashEscapes(parseText: (text: string) => ParsedRows, text: string): ParsedRows {
  // The replacement keeps the text's length, and so the parser's cursor.
  const result = parseText(text.replaceAll(/\\[\\"]/g, (escape) => (escape === '\\"' ? '""' : escape)));
  return { ...result, data: result.data.map((cells) => cells.map((cell) => cell.replaceAll("\\\\", "\\"))) };
}

/** An error in the unfinished last row can be caused by the chunk boundary. */
function findSyntaxError({ data, errors }: ParsedRows): Papa.ParseError | undefined {
  return errors.find(({ row = 0 }) => row < data.length);
}

function countRaggedRows({ data }: ParsedRows, columnCount: number): number {
  return data.filter(({ length }) => length !== columnCount).length;
}

/** Streams the rows below the header. Throws a UserError for an unclosed quote or an oversized row. */
export async function* readDelimitedTables(
  file: string,
  layout: DelimitedLayout,
  firstChunk: string,
  laterChunks: AsyncIterable<string>,
): AsyncGenerator<SourceTable> {
  const { delimiter, newline, header, headerCandidates } = layout;
  const parser = new Papa.Parser({ delimiter, newline });
  let pendingText = firstChunk.slice(layout.dataOffset);
  let lastRowNumber = layout.rowNumber;
  const hasQuotesAfterSpace = hasPaddedQuotes(pendingText, delimiter);
  const isPadded = hasQuotesAfterSpace || layout.hasPaddedHeader;
  const isUnquoted = !hasQuotesAfterSpace && !pendingText.includes(`${delimiter}"`);

  let hasBackslashEscapes = false;

  /** Switches to backslash escapes once they explain rows that are malformed as standard CSV. */
  const parsePendingText = (isLastChunk: boolean): ParsedRows => {
    const parseText = (text: string) => parser.parse(text, 0, !isLastChunk) as ParsedRows;
    if (hasBackslashEscapes) return parseWithBackslashEscapes(parseText, pendingText);
    const standardRows = parseText(pendingText);
    const raggedCount = findSyntaxError(standardRows) ? Infinity : countRaggedRows(standardRows, header.length);
    if (raggedCount === 0 || !pendingText.includes('\\"')) return standardRows;
    const escapedRows = parseWithBackslashEscapes(parseText, pendingText);
    const hasAllRows = raggedCount === Infinity || escapedRows.meta.cursor >= standardRows.meta.cursor;
    hasBackslashEscapes =
      hasAllRows &&
      escapedRows.data.length > 0 &&
      !findSyntaxError(escapedRows) &&
      countRaggedRows(escapedRows, header.length) < raggedCount;
    return hasBackslashEscapes ? escapedRows : standardRows;
  };

  /** Parses the complete rows of `pendingText`, and leaves an unfinished last row there unless `isLastChunk`. */
  const parsePendingRows = (isLastChunk: boolean): SourceTable => {
    if (isPadded) pendingText = stripCellPadding(pendingText, delimiter);
    const parsedRows = parsePendingText(isLastChunk);
    const { data, meta } = parsedRows;
    const error = findSyntaxError(parsedRows);
    if (error) {
      throw createSyntaxError(
        file,
        lastRowNumber + 1 + (error.row ?? 0),
        "a quotation mark opens a cell and does not close it, so the later rows cannot be separated. Export the table again with its text quoted.",
      );
    }
    for (const cells of data) {
      const lastCell = cells.at(-1);
      if (lastCell?.endsWith("\r")) cells[cells.length - 1] = lastCell.slice(0, -1);
    }
    pendingText = pendingText.slice(meta.cursor);
    if (pendingText.length > MAX_PENDING_ROW_LENGTH) {
      throw createSyntaxError(
        file,
        lastRowNumber + data.length + 1,
        `the row is far over the limit of ${IMPORT_LIMITS.maxNoteLength.toLocaleString("en-US")} characters for a note, or has a quotation mark that is never closed.`,
      );
    }
    const rows = data.map((cells) => ({ rowNumber: ++lastRowNumber, cells }));
    return {
      file,
      format: FORMATS_BY_DELIMITER[delimiter],
      header,
      rows,
      headerCandidates,
      isUnquoted,
      isOnlyTable: true,
    };
  };

  let unfinishedRowLength = 0;
  for await (const chunk of laterChunks) {
    // A row that spans many chunks is parsed again only when it has doubled, which keeps the total time linear.
    if (pendingText.length >= 2 * unfinishedRowLength) {
      yield parsePendingRows(false);
      unfinishedRowLength = pendingText.length;
    }
    pendingText += chunk;
  }
  yield parsePendingRows(true);
}
