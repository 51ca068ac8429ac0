// Finds the header row of a delimited file or a worksheet, which can have title rows above it.
import { countKnownColumns, isSameHeader } from "../mapping/columns.ts";
import { stripInvisibleCharacters } from "../parsing/cell-values.ts";
import { isDate } from "../parsing/dates.ts";
import type { SourceTable, TableReadOptions } from "./source-table.ts";

export const MAX_HEADER_ROW_NUMBER = 30;
/** How many rows below a candidate are compared with it. */
export const COMPARED_ROW_COUNT = 8;
const MAX_COLUMN_NAME_LENGTH = 80;
/** A row with this many known column names is probably a header. */
export const MIN_KNOWN_COLUMN_COUNT = 2;

export interface HeaderCandidate {
  /** 1-based. */
  rowNumber: number;
  header: string[];
  /** Returns the next `COMPARED_ROW_COUNT` rows. */
  readRowsBelow(): string[][];
}

/** What the user's options say about a file's header. */
export interface HeaderHints {
  rowNumber?: number;
  /** The headers of the user's mappings. */
  mappedHeaders?: string[][];
}

export function getHeaderHints(file: string, { headerRow = {}, mappings = [] }: TableReadOptions): HeaderHints {
  const paths = [file, file.replace(/, sheet .*/, "")];
  const matchingKey = Object.keys(headerRow).find((key) => key && paths.some((path) => `/${path}`.endsWith(`/${key}`)));
  return { rowNumber: headerRow[matchingKey ?? ""], mappedHeaders: mappings.map(({ header }) => header) };
}

export function isMappedHeader(header: string[], { mappedHeaders = [] }: HeaderHints): boolean {
  return mappedHeaders.some((mappedHeader) => isSameHeader(mappedHeader, header));
}

/** Returns the cells as column names, without trailing empty ones. */
export function toHeader(cells: string[]): string[] {
  const header = cells.map((cell) => stripInvisibleCharacters(cell).trim());
  while (header.at(-1) === "") header.pop();
  return header;
}

/** A column name is short, has a letter, and is neither a date nor a title's label such as "Run on:". */
function isPlausibleColumnName(name: string): boolean {
  return name.length <= MAX_COLUMN_NAME_LENGTH && /\p{L}/u.test(name) && !/:$|"/.test(name) && !isDate(name);
}

/** Whether the row has several distinct, plausible column names. Only the first may be empty. */
export function isPlausibleHeader(header: string[]): boolean {
  return (
    header.length > 1 &&
    new Set(header).size === header.length &&
    header.every((name, index) => isPlausibleColumnName(name) || (index === 0 && !name))
  );
}

const hasKnownColumns = (header: string[]) => countKnownColumns(header) >= MIN_KNOWN_COLUMN_COUNT;

/** Whether both the candidate's names and the rows below it indicate a header. */
function isConfirmedHeader(candidate: HeaderCandidate): boolean {
  const { header } = candidate;
  const isKnown = hasKnownColumns(header) && !header.some((name) => name.endsWith(":"));
  if (!isKnown && !isPlausibleHeader(header)) return false;

  const rowsBelow = candidate
    .readRowsBelow()
    .map((cells) => ({ cellCount: cells.length, filledCells: toHeader(cells) }))
    .filter(({ filledCells }) => filledCells.length > 0);
  const isMajority = (rows: unknown[]) => rows.length > rowsBelow.length / 2;
  const width = header.length;
  // The rows below a title are wider than it.
  if (isKnown) return !isMajority(rowsBelow.filter(({ filledCells }) => filledCells.length > width));
  const sameWidthRows = rowsBelow.filter(
    ({ cellCount, filledCells }) =>
      filledCells.length <= width && (cellCount === width || filledCells.length > width / 2),
  );
  return isMajority(sameWidthRows) && !rowsBelow.some(({ filledCells }) => hasKnownColumns(filledCells));
}

function scoreHeader({ header }: HeaderCandidate): number {
  return 2 * Math.min(MIN_KNOWN_COLUMN_COUNT, countKnownColumns(header)) + Number(header.length > 1);
}

function inferHeader<Candidate extends HeaderCandidate>(candidates: Candidate[]): Candidate | undefined {
  const nonEmptyCandidates = candidates.filter(({ header }) => header.length > 0);
  // The first one wins, because a later line can be within a quoted note.
  const confirmed = nonEmptyCandidates.find(isConfirmedHeader);
  if (confirmed) return confirmed;
  const scores = nonEmptyCandidates.map(scoreHeader);
  return nonEmptyCandidates[scores.indexOf(Math.max(...scores))];
}

/** Returns the row that `hints` select, or else the inferred header row. */
export function chooseHeader<Candidate extends HeaderCandidate>(
  candidates: Candidate[],
  hints: HeaderHints,
): (Candidate & Pick<SourceTable, "headerCandidates">) | undefined {
  const selected =
    candidates.find(({ rowNumber }) => rowNumber === hints.rowNumber) ??
    candidates.find(({ header }) => isMappedHeader(header, hints)) ??
    inferHeader(candidates);
  return (
    selected && {
      ...selected,
      headerCandidates: { rows: candidates.map(({ header }) => header), headerRow: selected.rowNumber },
    }
  );
}
