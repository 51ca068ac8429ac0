import { join } from "node:path";
import { escapeMultilineText } from "../lib/control-characters.ts";
import { type OutputFile, writeOutputFiles } from "../lib/output-files.ts";
import { finalizeReport, type ReportDocument } from "./document.ts";
import { renderHtml } from "./renderers/html.ts";
import { renderImages } from "./renderers/images.ts";
import { renderPdf } from "./renderers/pdf.ts";
import { renderWorkbook } from "./renderers/workbook.ts";
import { listReplaceableReportFiles, type ReportIdentity } from "./report-directory.ts";
import {
  HTML_FILE_NAME,
  IMAGE_DIRECTORY_NAME,
  PDF_FILE_NAME,
  RESULTS_FILE_NAME,
  WORKBOOK_FILE_NAME,
} from "./report-file-names.ts";
import type { ReportWarning } from "./warnings.ts";

const RESULTS_DECIMAL_PLACES = 4;
/** How a combined report displays the values that it reads. */
const SELECTED_MODEL_DECIMAL_PLACES = 2;
const COMPARISON_DECIMAL_PLACES = 3;

/**
 * Rounds to four decimals, or to as many more as it takes for a second rounding, to `displayedPlaces`, to agree with a
 * single one. Otherwise 0.72504 would be 0.73 in a site's report, and 0.72 in a combined report that reads 0.7250.
 */
function roundResult(value: number, displayedPlaces: number, decimalPlaces = RESULTS_DECIMAL_PLACES): number {
  const rounded = Number(value.toFixed(decimalPlaces));
  const isDisplayedAlike = Number(rounded.toFixed(displayedPlaces)) === Number(value.toFixed(displayedPlaces));
  return isDisplayedAlike ? rounded : roundResult(value, displayedPlaces, decimalPlaces + 1);
}

/** Rounds every number in `json`, which must be JSON data. */
function roundNumbers(json: unknown, displayedPlaces = RESULTS_DECIMAL_PLACES): unknown {
  if (typeof json === "number") return Number.isFinite(json) ? roundResult(json, displayedPlaces) : json;
  if (Array.isArray(json)) return json.map((item) => roundNumbers(item, displayedPlaces));
  if (typeof json !== "object" || json === null) return json;
  let places = displayedPlaces;
  if ("chosen" in json && json.chosen) places = SELECTED_MODEL_DECIMAL_PLACES;
  if ("question" in json) places = COMPARISON_DECIMAL_PLACES;
  return Object.fromEntries(Object.entries(json).map(([key, value]) => [key, roundNumbers(value, places)]));
}

/** Returns the text of results.json. */
export function formatResultsJson(storedResults: object): string {
  // escapeMultilineText writes \uXXXX escapes, so the result is still valid JSON.
  return escapeMultilineText(`${JSON.stringify(roundNumbers(storedResults), null, 2)}\n`);
}

/**
 * Writes a report as HTML, PDF, a workbook and images, with its results.json. It replaces only an earlier version of the
 * same report, and either all of its files or none.
 */
export async function writeReportFiles(
  outputDirectory: string,
  draft: ReportDocument,
  storedResults: ReportIdentity & { warnings: ReportWarning[] },
): Promise<void> {
  const report = finalizeReport(draft);
  const files: OutputFile[] = [
    { relativePath: RESULTS_FILE_NAME, content: formatResultsJson(storedResults) },
    { relativePath: HTML_FILE_NAME, content: renderHtml(report) },
    { relativePath: PDF_FILE_NAME, content: await renderPdf(report) },
    { relativePath: WORKBOOK_FILE_NAME, content: await renderWorkbook(report) },
  ];
  for await (const { fileName, content } of renderImages(report))
    files.push({ relativePath: join(IMAGE_DIRECTORY_NAME, fileName), content });
  const replacedPaths = await listReplaceableReportFiles(outputDirectory, storedResults);
  await writeOutputFiles(outputDirectory, files, { replacedPaths });
}
