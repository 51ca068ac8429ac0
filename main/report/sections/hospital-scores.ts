// The selected model against the hospital's own risk scores.
import { formatStratifiedAurocTitle } from "../../evaluate/calendar-periods.ts";
import { poolEstimates } from "../../evaluate/meta-analysis.ts";
import type { HospitalScoreComparison } from "../disclosure/hospital-scores.ts";
import type { TableBlock } from "../document.ts";
import { EN_DASH, formatDecimal, formatDisclosedCount, formatEstimate, joinSentences } from "../format.ts";
import { formatSiteTitle } from "../titles.ts";
import { VERDICT_TITLES } from "./primary-results.ts";

function formatMetricTitle(comparisons: HospitalScoreComparison[]): string {
  return formatStratifiedAurocTitle(...comparisons.map(({ periodMonths }) => periodMonths));
}

/** `comparisons` are those of one column, at one or more sites. */
function describeColumn(comparisons: HospitalScoreComparison[], hasSeveralSites: boolean): string {
  const { site, column, difference: siteDifference } = comparisons[0]!;
  const pooled = poolEstimates(comparisons.map(({ difference }) => difference));
  const difference = pooled ?? siteDifference;
  const [low = 0, high = 0] = difference.interval ?? [];
  let verdict = "is not clearly better or worse than";
  if (low > 0) verdict = "beats";
  if (high < 0) verdict = "is worse than";
  const siteScope = hasSeveralSites ? ` at ${formatSiteTitle(site)}` : "";
  const scope = pooled ? `, pooled over ${pooled.siteCount} sites,` : siteScope;
  return `The selected model ${verdict} the hospital's ${column}: the difference in ${formatMetricTitle(comparisons)}${scope} is ${formatEstimate(difference)}.`;
}

/** Returns the sentences of page 1, or "" if the study has no such score. */
export function describeHospitalScores(comparisons: HospitalScoreComparison[], hasSeveralSites: boolean): string {
  const columns = [...Map.groupBy(comparisons, ({ column }) => column).values()];
  return joinSentences(...columns.map((columnComparisons) => describeColumn(columnComparisons, hasSeveralSites)));
}

/** Returns no table if the study has no such score. */
export function buildHospitalScoreTable(comparisons: HospitalScoreComparison[]): TableBlock[] {
  if (comparisons.length === 0) return [];
  return [
    {
      kind: "table",
      caption: "Does the selected model beat the hospital's own score? Test split, paired by patient",
      header: ["Site", "Score", "Answer", "Notes", "Score's AUROC", "Model's AUROC", "Difference (95% CI)"],
      labelColumnCount: 3,
      rows: comparisons.map((comparison) => [
        formatSiteTitle(comparison.site),
        comparison.column,
        VERDICT_TITLES[comparison.verdict],
        comparison.noteCount === null ? EN_DASH : formatDisclosedCount(comparison.noteCount),
        formatDecimal(comparison.scoreAuroc, 2),
        formatDecimal(comparison.selectedAuroc, 2),
        formatEstimate(comparison.difference),
      ]),
      grouped: true,
      note:
        `Both are measured by the ${formatMetricTitle(comparisons)}, on the notes that have the score. This comparison is not one of the planned three, and its CI is not adjusted. ` +
        "History and Joint read the score as a coded field, so for them and their ensembles the difference is what they add to it.",
    },
  ];
}
