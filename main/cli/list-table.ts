// Prints a follow-up list for a reader at a terminal.
import { sum } from "simple-statistics";
import { formatPercent } from "../lib/format.ts";
import type { FollowUpList } from "../report/deployment/follow-up-list.ts";
import { type ListCell, RISK_COLUMNS } from "../report/deployment/list-columns.ts";
import { printTable } from "./tables.ts";

/** In characters. */
const COLUMN_GAP = 2;
const MIN_WRAPPED_WIDTH = 24;

function formatCellLines({ type, value }: ListCell): string[] {
  if (type === "lines") return value;
  return [type === "percent" ? formatPercent(value, 0) : String(value ?? "")];
}

/** Breaks `line` at spaces. Continuation lines are indented. */
function wrapLine(line: string, width: number): string[] {
  const lines: string[] = [];
  for (const word of line.split(/\s+/)) {
    const lastLine = lines.at(-1);
    if (lastLine === undefined) lines.push(word);
    else if (lastLine.length + 1 + word.length <= width) lines[lines.length - 1] = `${lastLine} ${word}`;
    else lines.push(`  ${word}`);
  }
  return lines;
}

/** Wraps the risk factors and the flags, so that the table fits `terminalWidth` where it can. */
export function printFollowUpList(
  list: Pick<FollowUpList, "title" | "description" | "notices" | "rows">,
  terminalWidth: number,
): void {
  const header = RISK_COLUMNS.map((column) => column.header);
  const cellRows = list.rows.map((row) => RISK_COLUMNS.map(({ getCell }) => getCell(row)));
  const widths = header.map((title, column) =>
    cellRows
      .flatMap((cells) => formatCellLines(cells[column]!))
      .reduce((width, line) => Math.max(width, line.length), title.length),
  );
  const wrappedWidths = widths.filter((_, column) => cellRows[0]?.[column]!.type === "lines");
  const overflow = sum(widths) + COLUMN_GAP * (widths.length - 1) - terminalWidth;
  const scale = Math.min(1, 1 - overflow / sum(wrappedWidths));
  const rows = cellRows.flatMap((cells) => {
    const linesByColumn = cells.map((cell, column) => {
      const maxWidth = Math.max(MIN_WRAPPED_WIDTH, Math.floor(scale * widths[column]!));
      return cell.type === "lines" ? cell.value.flatMap((line) => wrapLine(line, maxWidth)) : formatCellLines(cell);
    });
    const lineCount = Math.max(...linesByColumn.map((lines) => lines.length));
    return Array.from({ length: lineCount }, (_, index) => linesByColumn.map((lines) => lines[index] ?? ""));
  });
  const caption = `${list.title}. ${list.description}`;
  printTable({ caption, header, rows, labelColumnCount: header.length, note: list.notices.join("\n") });
}
