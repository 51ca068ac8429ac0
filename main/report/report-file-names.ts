// The contents of a report directory. Separate from report-files.ts, which loads the PDF and chart libraries.
import { formatList } from "../lib/format.ts";

export const HTML_FILE_NAME = "report.html";
export const PDF_FILE_NAME = "report.pdf";
export const WORKBOOK_FILE_NAME = "tables.xlsx";
export const RESULTS_FILE_NAME = "results.json";
export const IMAGE_DIRECTORY_NAME = "figures";

export function describeWrittenReport(outputDirectory: string): string {
  const names = [HTML_FILE_NAME, PDF_FILE_NAME, WORKBOOK_FILE_NAME, RESULTS_FILE_NAME, `the ${IMAGE_DIRECTORY_NAME}`];
  return `Wrote ${formatList(names)} to ${outputDirectory}.`;
}
