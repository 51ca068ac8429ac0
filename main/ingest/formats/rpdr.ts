// Report files of the Research Patient Data Registry (RPDR). A report's text is unquoted, spans lines and can contain
// pipes, so only its end marker shows where it ends.
import { RecordRejectedError } from "../import-issue.ts";
import { normalizeColumnName } from "../mapping/columns.ts";
import { type DelimitedLayout, MAX_PENDING_ROW_LENGTH } from "./delimited.ts";
import type { SourceRow, SourceTable } from "./source-table.ts";

const END_MARKER = "[report_end]";
/** A pattern for one cell and its delimiter. */
const CELL = String.raw`[^|\r\n]*\|`;

export function isRpdrFile({ delimiter, header }: DelimitedLayout, firstChunk: string): boolean {
  if (delimiter !== "|") return false;
  const names = header.map(normalizeColumnName);
  return names.at(-1) === "reporttext" && (firstChunk.includes(END_MARKER) || names[0] === "empi");
}

/** Returns a pattern for the line break before a report's metadata, which it recognizes by the cell count and the date. */
function compileReportBoundary(header: string[]): RegExp {
  const dateIndex = Math.max(1, header.map(normalizeColumnName).indexOf("reportdatetime"));
  const cellCountAfterDate = Math.max(0, header.length - 2 - dateIndex);
  return new RegExp(
    String.raw`\n(?=\w+\|(?:${CELL}){${dateIndex - 1}}\d+[/-]\d+[/-]\d+${CELL}(?:${CELL}){${cellCountAfterDate}})`,
  );
}

export async function* readRpdrTables(
  file: string,
  { header, dataOffset }: DelimitedLayout,
  firstChunk: string,
  laterChunks: AsyncIterable<string>,
): AsyncGenerator<SourceTable> {
  const metadataPattern = new RegExp(`^(?:${CELL}){${header.length - 1}}`);
  const reportBoundary = compileReportBoundary(header);
  const missingEndMarker = new RecordRejectedError(
    "incomplete",
    `The report has no ${END_MARKER}, so it may be cut short.`,
  );
  let lastRowNumber = 1;
  let pendingText = firstChunk.slice(dataOffset);

  /** Parses the text up to an end marker. It is split at report boundaries too, so that a lost marker cannot join two patients' reports. */
  const parseReports = (text: string, hasEndMarker: boolean): SourceRow[] => {
    const reports = text.trimStart().split(reportBoundary);
    return reports.map((report, index) => {
      const metadata = metadataPattern.exec(report)?.[0] ?? "";
      const reportText = report
        .slice(metadata.length)
        .replace(/^\r?\n/, "")
        .replace(/\r?\n$/, "");
      const isComplete = hasEndMarker && index === reports.length - 1;
      return {
        rowNumber: ++lastRowNumber,
        cells: [...metadata.split("|").slice(0, -1), reportText],
        rejection: isComplete ? undefined : missingEndMarker,
      };
    });
  };

  const parsePendingRows = (isLastChunk: boolean): SourceTable => {
    const terminatedTexts = pendingText.split(END_MARKER);
    pendingText = terminatedTexts.pop() ?? "";
    if (pendingText.length > MAX_PENDING_ROW_LENGTH)
      throw new RecordRejectedError("unreadable file", `The reports in this file do not end with ${END_MARKER}.`);
    const rows = terminatedTexts.flatMap((text) => parseReports(text, true));
    const unterminatedRows = isLastChunk && pendingText.trim() ? parseReports(pendingText, false) : [];
    return { file, format: "RPDR", header, rows: [...rows, ...unterminatedRows] };
  };

  for await (const chunk of laterChunks) {
    yield parsePendingRows(false);
    pendingText += chunk;
  }
  yield parsePendingRows(true);
}
