// Column widths and line breaks for tables in the PDF and the images.
import { sum } from "simple-statistics";
import type { TableBlock } from "../document.ts";
import { measureTextWidth } from "./fonts.ts";

/** On each side of a cell, in ems. */
export const CELL_PADDING = 0.5;
/** In ems. A longer word may be broken. Text wraps down to this width before the font size is reduced. */
const MAX_WORD_WIDTH = 9;
/** A line break, or a space outside an Arabic phrase, which the PDF cannot break. */
const BREAK_OPPORTUNITY_PATTERN = /\n|(?<!\p{sc=Arabic}) | (?![\p{sc=Arabic}\d])/u;

/** Returns the width in ems of the widest text when bold, and at least 1, plus a small tolerance. */
function measureMaxWidth(texts: string[]): number {
  return texts.reduce((maxWidth, text) => Math.max(maxWidth, measureTextWidth(text, true)), 1) + 0.1;
}

/** Returns each column's width in ems when fully wrapped and when unwrapped. Numeric cells never wrap. */
function measureColumns({ header, rows, labelColumnCount }: TableBlock) {
  return header.map((title, columnIndex) => {
    const isLabel = columnIndex < labelColumnCount;
    const cells = rows.map((row) => row[columnIndex]!);
    const words = [title, ...(isLabel ? cells : [])].flatMap((text) => text.split(BREAK_OPPORTUNITY_PATTERN));
    const cellWidth = measureMaxWidth(cells);
    const minWidth = Math.max(Math.min(MAX_WORD_WIDTH, measureMaxWidth(words)), isLabel ? 0 : cellWidth);
    return { minWidth, maxWidth: Math.max(minWidth, cellWidth) };
  });
}

/**
 * Picks the first of `fontSizes` (in descending order) that fits, or else the last, and returns column widths that,
 * with their padding, total exactly `tableWidth`. Widths are in the unit of `tableWidth` and `fontSizes`.
 */
export function layOutTable(
  table: TableBlock,
  tableWidth: number,
  fontSizes: number[],
): { fontSize: number; columnWidths: number[] } {
  const measurements = measureColumns(table);
  const getAvailableEms = (size: number) => tableWidth / size - 2 * CELL_PADDING * measurements.length;
  const minTotal = sum(measurements.map(({ minWidth }) => minWidth));
  const preferredTotal = sum(
    measurements.map(({ minWidth, maxWidth }) => Math.min(maxWidth, Math.max(minWidth, MAX_WORD_WIDTH))),
  );
  const fontSize = fontSizes.find((size) => preferredTotal <= getAvailableEms(size)) ?? Math.min(...fontSizes);
  const availableEms = getAvailableEms(fontSize);

  const shrinkFactor = Math.min(1, availableEms / minTotal);
  const columns = measurements.map(({ minWidth, maxWidth }) => ({ width: minWidth * shrinkFactor, maxWidth }));
  const getUnusedEms = () => availableEms - sum(columns.map(({ width }) => width));
  // Max-min fair allocation of the unused width, so that one long name does not make every other column wrap.
  const smallestDemandFirst = columns.toSorted((a, b) => a.maxWidth - a.width - (b.maxWidth - b.width));
  for (const [rank, column] of smallestDemandFirst.entries())
    column.width += Math.min(column.maxWidth - column.width, getUnusedEms() / (columns.length - rank));
  const extraEms = getUnusedEms() / columns.length;
  return { fontSize, columnWidths: columns.map(({ width }) => (width + extraEms) * fontSize) };
}

/** Breaks `text` into lines of at most `maxWidth` ems: at spaces, or between the characters of a wider word. */
export function wrapCellText(text: string, maxWidth: number, isBold = false): string[] {
  const isTooWide = (line: string) => measureTextWidth(line.trim(), isBold) > maxWidth;
  return text.split("\n").flatMap((paragraph) => {
    const segments = paragraph.split(/(?<= )/).flatMap((word) => (isTooWide(word) ? Array.from(word) : [word]));
    const lines: string[] = [];
    let currentLine = "";
    for (const segment of segments) {
      if (currentLine && isTooWide(currentLine + segment)) {
        lines.push(currentLine);
        currentLine = "";
      }
      currentLine += segment;
    }
    return [...lines, currentLine].map((line) => line.trim());
  });
}
