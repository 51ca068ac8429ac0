// Formats counts and estimates for reports. The window imports this module, so it must not import Node modules.
import type { DisclosedCount, RoundedOutcomeCounts } from "../evaluate/disclosure.ts";
import type { MetricSummary } from "../evaluate/model-metrics.ts";
import { formatPercent } from "../lib/format.ts";
import type { NullableEstimate } from "./results.ts";
import { formatSiteTitle } from "./titles.ts";

/** Stands for a missing value in a table, and separates the bounds of a range. */
export const EN_DASH = "–";
export const SUPPRESSED_COUNT_TEXT = "suppressed";
export const ROUNDED_COUNTS_NOTE = "Counts that overlap others are rounded, and their rates are approximate.";

/** Joins sentences with spaces, skipping those whose condition failed. */
export function joinSentences(...sentences: (string | false | null | undefined)[]): string {
  return sentences.filter(Boolean).join(" ");
}

export function formatDisclosedCount(count: DisclosedCount): string {
  return count === null ? SUPPRESSED_COUNT_TEXT : count.toLocaleString("en-US");
}

/** Formats a result of `DisclosureControl.roundCount`: "few", "about 45" or "43". */
export function formatRoundedCount(count: DisclosedCount, isApproximate: boolean): string {
  if (count === null) return "few";
  return `${isApproximate ? "about " : ""}${formatDisclosedCount(count)}`;
}

/** Returns text such as "45 (23%)". */
export function formatCountWithPercent(count: DisclosedCount, total: number, digits = 0): string {
  if (count === null) return EN_DASH;
  if (count === 0) return "0";
  return `${formatDisclosedCount(count)} (${formatPercent(count / total, digits)})`;
}

/** Returns two table cells: the number of notes, and the percentage of them with the outcome. */
export function formatOutcomeCounts(counts: RoundedOutcomeCounts | null): [string, string] {
  if (!counts) return [EN_DASH, EN_DASH];
  return [formatDisclosedCount(counts.noteCount), formatPercent(counts.positiveCount / counts.noteCount, 0)];
}

/** Formats with a typographic minus sign, and with no sign if the value rounds to zero. */
export function formatDecimal(value: number, digits = 3): string {
  return value
    .toFixed(digits)
    .replace(/^-(?=[0.]+$)/, "")
    .replace("-", "−");
}

/** Returns text such as "0.61 to 0.70". */
export function formatInterval([low, high]: [low: number, high: number], digits = 3): string {
  return `${formatDecimal(low, digits)} to ${formatDecimal(high, digits)}`;
}

/** Returns text such as "0.65 (0.61 to 0.70)". */
export function formatEstimate({ mean, interval }: NullableEstimate, digits = 3): string {
  if (mean === null) return EN_DASH;
  return formatDecimal(mean, digits) + (interval ? ` (${formatInterval(interval, digits)})` : "");
}

/** Returns text such as "31% (21% to 41%)". */
export function formatPercentEstimate({ mean, interval }: NullableEstimate): string {
  if (mean === null) return EN_DASH;
  const bounds = interval?.map((bound) => formatPercent(bound, 0)).join(" to ");
  return formatPercent(mean, 0) + (bounds ? ` (${bounds})` : "");
}

/** Formats the mean, or else the range that disclosure control publishes in its place, rounded outward. */
export function formatMeanOrRange(metric: MetricSummary): string {
  if (metric.mean !== null) return formatDecimal(metric.mean);
  if (!metric.range) return EN_DASH;
  const low = Math.floor(100 * metric.range[0]) / 100;
  const high = Math.ceil(100 * metric.range[1]) / 100;
  return `${formatDecimal(low, 2)}${EN_DASH}${formatDecimal(high, 2)}`;
}

export function formatMeanWithSd(metric: MetricSummary): string {
  return formatMeanOrRange(metric) + (metric.sd === null ? "" : ` ± ${formatDecimal(metric.sd)}`);
}

/** Returns the table note that explains the ranges and dashes among `metrics`. Each sentence has a leading space. */
export function describeMissingMetrics(metrics: MetricSummary[]): string {
  const missing = metrics.filter((metric) => metric.mean === null);
  const joinReasons = (subset: typeof missing) =>
    [...new Set(subset.map((metric) => metric.not_estimable))].join("; or ");
  const rangeReasons = joinReasons(missing.filter(({ range }) => range));
  const dashReasons = joinReasons(missing.filter(({ range }) => !range));
  return (
    (rangeReasons && ` A range replaces a suppressed value: ${rangeReasons}.`) +
    (dashReasons && ` A dash marks a value that is not estimable or is suppressed: ${dashReasons}.`)
  );
}

/** Returns the part of a caption that names the site, the split and the sample size. */
export function describeTestSplit(split: { site: string; noteCount: number; readmissionCount: number }): string {
  const counts = `${formatDisclosedCount(split.noteCount)} notes, ${formatDisclosedCount(split.readmissionCount)} readmitted`;
  return `${formatSiteTitle(split.site)}, test split (${counts})`;
}

export function formatPValue(pValue: number): string {
  return pValue < 0.001 ? "< 0.001" : formatDecimal(pValue);
}
