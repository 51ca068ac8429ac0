// The tables and sentences of the review, for the window and the command line. They quote notes, so no report has them.
import type { PhraseReview, StrongPhrase, TextGain } from "../../deployment/review/review-types.ts";
import type { RunComparison, SiteComparison } from "../../deployment/review/run-comparison.ts";
import { formatCount, formatList, formatPercent } from "../../lib/format.ts";
import type { TableBlock } from "../document.ts";
import { formatSiteTitle } from "../titles.ts";

export const DOMINANT_PHRASE_ADVICE =
  "If it was added after the discharge, or only records the outcome, exclude it. If it was known at discharge, keep it.";

function formatAuroc(auroc: number): string {
  return auroc.toFixed(3);
}

function formatAurocChange(change: number): string {
  const magnitude = formatAuroc(Math.abs(change));
  return Number(magnitude) === 0 ? magnitude : `${change < 0 ? "−" : "+"}${magnitude}`;
}

export function quoteTexts(texts: string[]): string {
  return formatList(texts.map((text) => `“${text}”`));
}

export function describeTextGain({ modelTitle, aurocTitle, auroc, baselineAuroc }: PhraseReview): string {
  const baseline = baselineAuroc === null ? "" : `, against ${formatAuroc(baselineAuroc)} for the coded fields alone`;
  return `${modelTitle} has a held-out ${aurocTitle} of ${formatAuroc(auroc)}${baseline}.`;
}

export function describePhrase({ increasesRisk, noteCount, rateWith, rateWithout, aurocDrop }: StrongPhrase): string {
  return (
    `${increasesRisk ? "Raises" : "Lowers"} the risk. In ${formatCount(noteCount, "note")}: ${formatPercent(rateWith, 0)} readmitted, ` +
    `against ${formatPercent(rateWithout, 0)} of the others. Without its effect, the AUROC changes by ${formatAurocChange(-aurocDrop)}.`
  );
}

/** Returns undefined unless the user's exclusions have changed since the previous review. */
export function buildExclusionEffectTable(review: PhraseReview): Omit<TableBlock, "kind"> | undefined {
  const { previous, exclusions } = review;
  if (!previous) return undefined;
  const changes = [
    { verb: "excluding", texts: exclusions.filter((text) => !previous.exclusions.includes(text)) },
    { verb: "including", texts: previous.exclusions.filter((text) => !exclusions.includes(text)) },
  ].flatMap(({ verb, texts }) => (texts.length > 0 ? `${verb} ${quoteTexts(texts)}` : []));
  const formatGain = ({ auroc, baselineAuroc }: TextGain) =>
    baselineAuroc === null ? "–" : formatAurocChange(auroc - baselineAuroc);
  return {
    caption: `After ${formatList(changes)}`,
    header: ["Held-out score", "Before", "After"],
    rows: [
      [review.aurocTitle, formatAuroc(previous.auroc), formatAuroc(review.auroc)],
      ["Gain of text over the coded fields", formatGain(previous), formatGain(review)],
    ],
    labelColumnCount: 1,
  };
}

function formatComparisonCells({ estimate }: SiteComparison): string[] {
  if (!estimate) return ["Not estimable: too few of one outcome", "–", "–", "–", "–", "–"];
  const { aurocTitle, firstAuroc, secondAuroc, difference, interval, p } = estimate;
  return [
    aurocTitle,
    formatAuroc(firstAuroc),
    formatAuroc(secondAuroc),
    formatAurocChange(difference),
    interval.map(formatAurocChange).join(" to "),
    p < 0.001 ? "<0.001" : p.toFixed(3),
  ];
}

export function buildComparisonTable({
  firstTitle,
  secondTitle,
  usesTestSplit,
  sites,
}: RunComparison): Omit<TableBlock, "kind"> {
  return {
    caption: `${firstTitle} (A) against ${secondTitle} (B), on ${usesTestSplit ? "the test split" : "held-out train and dev scores"}`,
    header: ["Site", "Metric", "A", "B", "A − B", "95% interval", "p", "Notes"],
    rows: sites.map((site) => [
      formatSiteTitle(site.site),
      ...formatComparisonCells(site),
      site.noteCount.toLocaleString("en-US"),
    ]),
    labelColumnCount: 2,
    note:
      "The interval resamples patients and seeds, and is not adjusted for multiple comparisons. If it includes 0, the comparison is inconclusive." +
      (usesTestSplit ? " A model that is chosen by its test scores will look better than it is." : ""),
  };
}
