// Parsers for single cells. One that takes `column` throws a RecordRejectedError with that name if the cell is invalid.
import { stripVTControlCharacters } from "node:util";
import { RecordRejectedError } from "../import-issue.ts";

/** SAS and Stata write a missing value as a dot, optionally followed by a letter for the reason. */
const BLANK = /^(null|\(null\)|<null>|\\n|na|n\/a|#n\/a|nan|nat|none|\.[a-z_]?)?$/i;
const YES = /^(yes|y|true|t)$/i;
const NO = /^(no|n|false|f)$/i;
const SPLIT_ALIASES = new Map([
  ["training", "train"],
  ["val", "dev"],
  ["valid", "dev"],
  ["validation", "dev"],
  ["development", "dev"],
  ["testing", "test"],
]);

/** Cerner's marker at the end of each segment of a note. */
const BLOB_TERMINATOR = /ocf_blob\W?$/;
const MAX_BLOB_TERMINATOR_LENGTH = 9;

/** The row counts, timings and separator lines that query tools print around the data. */
const QUERY_TOOL_FOOTER =
  /^\W*((\d[\d,]* )(rows?|records?)(\(s\))?( (affected|selected|returned|exported|fetched|retrieved|copied|found|total|in (set|total))\b.*|\W*)|(total|row count|rows|records)(\W|\d|rows|records|count)*|(completion time|end of report)\b.*|elapsed: [\d:.]+\s*|time: [\d.]+ ms\b.*|[-=+\s]*)$/i;
const MAX_FOOTER_LENGTH = 200;

export function isBlank(cell: string): boolean {
  return BLANK.test(cell.trim());
}

/** Removes escape sequences, control characters, direction marks and zero-width spaces. Tabs and line breaks become a space. */
export function stripInvisibleCharacters(text: string): string {
  return stripVTControlCharacters(text)
    .replaceAll(/[\t-\r\p{Zl}\p{Zp}]+/gu, " ")
    .replaceAll(/[\p{Cc}\p{Bidi_Control}\u200b\ufeff]/gu, "");
}

export function stripBlobTerminator(text: string): string {
  // A note is long, so only its end is searched.
  const terminator = BLOB_TERMINATOR.exec(text.slice(-MAX_BLOB_TERMINATOR_LENGTH))?.[0];
  return terminator ? text.slice(0, -terminator.length) : text;
}

/** Converts 7.0, as pandas writes an integer in a column with blanks, to 7; and ="007", which keeps zeros in Excel, to 007. */
export function normalizeId(cell: string): string {
  const match = /^(\d+)\.0$|^="(.*)"$/.exec(cell);
  return match?.[1] ?? match?.[2] ?? cell;
}

export function stripLeadingZeros(id: string): string {
  return id.replace(/^0+(?=.)/, "");
}

/** Rejects an ID in scientific notation, which has lost digits. */
export function parseIdentifier(cell: string, column: string): string {
  if (/^\d([.,]\d+)?E\+\d+$/i.test(cell)) {
    throw new RecordRejectedError(
      "unreadable value",
      `The id in \`${column}\` has been rounded, as Excel does to a long number. Export that column as text.`,
    );
  }
  return normalizeId(cell);
}

/** Converts 3.4E+01, as a statistics package can write any number, to 34. */
function expandExponent(cell: string): string {
  return /^\d(\.\d+)?e\+?\d+$/i.test(cell) ? String(Number(cell)) : cell;
}

export function parseInteger(cell: string, column: string): number {
  if (/^\d+$/.test(normalizeId(expandExponent(cell)))) return Number(cell);
  throw new RecordRejectedError("unreadable value", `Column \`${column}\` does not hold a whole number.`);
}

export function parseYear(cell: string, column: string): number {
  if (/^\d{4}$/.test(normalizeId(cell))) return Number(cell);
  throw new RecordRejectedError("unreadable value", `Column \`${column}\` does not hold a year in four digits.`);
}

/** Returns 1 for any spelling of yes, 0 for any spelling of no, and undefined for anything else. */
export function parseYesNo(cell: string): number | undefined {
  const leadingNumber = Number.parseFloat(cell);
  const isNumeric = leadingNumber === Number(cell.replace(",", "."));
  if ((isNumeric && leadingNumber === 1) || YES.test(cell)) return 1;
  return (isNumeric && leadingNumber === 0) || NO.test(cell) ? 0 : undefined;
}

export function parseFlag(cell: string, column: string): number {
  const flag = parseYesNo(cell);
  if (flag !== undefined) return flag;
  throw new RecordRejectedError("unreadable value", `Column \`${column}\` holds neither 1/0, yes/no nor true/false.`);
}

/** Returns completed years. Accepts forms such as "34.5", "34 yrs", ">89" and "90+". */
export function parseAge(cell: string, column: string): number {
  const years = /^>?\s*(\d{1,3})([.,]\d+)?\s*(\+|y|yo|yrs?|years?)?$/i.exec(expandExponent(cell))?.[1];
  if (years === undefined)
    throw new RecordRejectedError("unreadable value", `Column \`${column}\` does not hold an age in years.`);
  return Number(years);
}

/** An unknown name is kept in lower case, and later blocks training with an error. */
export function normalizeSplitName(cell: string): string {
  const name = cell.toLowerCase();
  return SPLIT_ALIASES.get(name) ?? name;
}

/** Whether the row is empty, a separator line, a total, a footer or a repeated header. */
export function isNonDataRow(cells: string[], header: string[]): boolean {
  if (header.length > 1 && header.every((name, index) => cells[index]?.trim() === name)) return true;
  if (cells.every((cell) => /^[-=+\s]*$/.test(cell))) return true;
  const firstCell = cells[0] ?? "";
  if (/^(grand )?totals?:?$/i.test(firstCell) && cells.slice(1).every((cell) => /^[\d.,\s]*$/.test(cell))) return true;
  return (
    header.length > 1 &&
    cells.slice(1).every((cell) => cell.trim() === "") &&
    QUERY_TOOL_FOOTER.test(firstCell.trim().slice(0, MAX_FOOTER_LENGTH))
  );
}

/** Whether the row has a cell for each column, and only empty cells beyond them. */
export function matchesHeaderWidth(cells: string[], header: string[]): boolean {
  return (
    cells.length === header.length ||
    (cells.length > header.length && cells.slice(header.length).every((cell) => cell.trim() === ""))
  );
}
