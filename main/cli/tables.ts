import { formatCsv, formatJsonArray, type RowBatches, type RowFormat } from "../api/row-formats.ts";
import type { InformationDifference } from "../evaluate/information-difference.ts";
import { METRICS } from "../evaluate/metrics.ts";
import type { ModelMetrics } from "../evaluate/model-metrics.ts";
import { escapeControlCharacters } from "../lib/control-characters.ts";
import type { ExportRow } from "../pipeline/export-repository.ts";
import type { TableBlock } from "../report/document.ts";
import { buildInformationDifferenceTable } from "../report/sections/aspects.ts";
import { buildMetricsTable } from "../report/sections/performance.ts";
import { formatSiteTitle } from "../report/titles.ts";
import { printLine, writeStdout } from "./output.ts";

interface PrintableMetrics {
  synthetic?: boolean;
  summarizer?: string | null;
  results: (ModelMetrics & { site?: string; device?: string; chosen?: boolean })[];
  information_difference: (InformationDifference & { site?: string })[];
}

/** Returns an ISO timestamp in UTC to the minute, such as "2026-03-02 14:05 UTC". */
export function formatUtcMinute(isoTimestamp: string): string {
  return `${isoTimestamp.slice(0, 16).replace("T", " ")} UTC`;
}

/** Aligns the label columns to the left, and the other columns to the right. */
export function printTable({ caption, labelColumnCount, note, ...table }: Omit<TableBlock, "kind">): void {
  const rows = [table.header, ...table.rows].map((row) => row.map(escapeControlCharacters));
  const widths = table.header.map((_, column) => Math.max(...rows.map((row) => row[column]!.length)));
  const padCell = (cell: string, column: number) =>
    column < labelColumnCount ? cell.padEnd(widths[column]!) : cell.padStart(widths[column]!);
  const lines = rows.map((row) => row.map(padCell).join("  ").trimEnd());
  printLine(["", escapeControlCharacters(caption), ...lines, ...(note ? [note] : [])].join("\n"));
}

/** Prints each site's metrics and information differences as tables. */
export function printResults({ synthetic, summarizer, results, information_difference }: PrintableMetrics): void {
  const remarks = [synthetic && "synthetic data", summarizer && `summaries by ${summarizer}`].filter(Boolean);
  for (const [site, siteResults] of Map.groupBy(results, (result) => result.site)) {
    const caption =
      site === undefined ? "Performance" : [`${formatSiteTitle(site)}, test split`, ...remarks].join("; ");
    printTable(buildMetricsTable(siteResults, caption));
    const siteDifferences = information_difference.filter((difference) => difference.site === site);
    for (const [model, differences] of Map.groupBy(siteDifferences, (difference) => difference.model))
      printTable({
        ...buildInformationDifferenceTable(differences, `Information difference for ${model}`),
        note: undefined,
      });
  }
}

export async function printRows(batches: RowBatches, format: RowFormat): Promise<void> {
  for await (const text of format === "csv" ? formatCsv(batches) : formatJsonArray(batches)) await writeStdout(text);
}

export function printJson(value: unknown): Promise<void> {
  return writeStdout(`${JSON.stringify(value, null, 2)}\n`);
}

/** The CSV has one row for each model, input and metric. */
export async function printMetrics(metrics: PrintableMetrics, format: RowFormat): Promise<void> {
  if (format === "json") return printJson(metrics);
  const rows = metrics.results.flatMap((result) =>
    METRICS.map((metric): ExportRow => {
      const { site = null, model, input, runs, device = null, chosen = false } = result;
      const estimate = result[metric];
      const [low = null, high = null] = estimate.interval ?? [];
      const not_estimable = estimate.mean === null ? estimate.not_estimable : null;
      return {
        site,
        model,
        input,
        runs,
        device,
        chosen: String(chosen),
        metric,
        mean: estimate.mean,
        sd: estimate.sd,
        low,
        high,
        not_estimable,
      };
    }),
  );
  await printRows([{ columns: Object.keys(rows[0]!), rows }], format);
}
