// The performance tables of the model card, the validation report and the monitoring report.
import type { CohortRules } from "../../cohort/rules.ts";
import type { GroupPerformance, Performance } from "../../deployment/performance.ts";
import { formatPercent } from "../../lib/format.ts";
import type { TableBlock } from "../document.ts";
import { describeMissingMetrics, formatDisclosedCount, formatEstimate, formatPercentEstimate } from "../format.ts";
import { formatSiteTitle } from "../titles.ts";

const METRIC_DEFINITIONS =
  "AUROC is the probability that a readmitted patient is ranked above one who was not readmitted: 0.5 is chance, and 1 is perfect. " +
  "Observed / expected is 1 when the risks are correct on average, and above 1 when they are too low. Brackets show 95% CIs.";

/** Returns the note of a performance table. */
export function describeMetrics(rules: CohortRules): string {
  return rules.countDeaths
    ? `Readmitted includes those who died within ${rules.window} days. ${METRIC_DEFINITIONS}`
    : METRIC_DEFINITIONS;
}

export function withSiteTitles<Site extends GroupPerformance>(sites: Site[]): Site[] {
  return sites.map((site) => ({ ...site, name: formatSiteTitle(site.name) }));
}

function formatReadmissions({ readmissionCount, observed }: Performance): string {
  const count = formatDisclosedCount(readmissionCount);
  return observed.mean === null ? count : `${count} (${formatPercent(observed.mean, 0)})`;
}

/** `groupHeader` is the header of the first column. */
export function buildPerformanceTable(
  caption: string,
  groupHeader: string,
  groups: GroupPerformance[],
  note = "",
): TableBlock {
  const missingMetricsNote = describeMissingMetrics(groups.map(({ performance }) => performance.auroc));
  return {
    kind: "table",
    caption,
    header: [groupHeader, "Stays", "Readmitted", "Mean risk", "Observed / expected", "AUROC"],
    labelColumnCount: 1,
    rows: groups.map(({ name, performance }) => [
      name,
      formatDisclosedCount(performance.stayCount),
      formatReadmissions(performance),
      formatPercentEstimate(performance.expected),
      formatEstimate(performance.observed_expected, 2),
      formatEstimate(performance.auroc, 2),
    ]),
    note: `${note} ${missingMetricsNote.trim()}`.trim() || undefined,
  };
}

/** Compares the risks of several models for the same stays. */
export function buildComparisonTable(caption: string, models: GroupPerformance[], note: string): TableBlock {
  return {
    kind: "table",
    caption,
    header: ["Model", "AUROC", "Observed / expected", "Calibration slope", "Brier score"],
    labelColumnCount: 1,
    rows: models.map(({ name, performance }) => [
      name,
      formatEstimate(performance.auroc, 2),
      formatEstimate(performance.observed_expected, 2),
      formatEstimate(performance.calibration_slope, 2),
      formatEstimate(performance.brier),
    ]),
    note,
  };
}
