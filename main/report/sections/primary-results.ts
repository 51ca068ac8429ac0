// The selected models' performance and the planned comparisons, for the sites of one study or of several.
import { formatCandidateTitle, getModelTitle } from "../../classify/families.ts";
import { getInputTitle } from "../../classify/inputs.ts";
import { formatStratifiedAurocTitle } from "../../evaluate/calendar-periods.ts";
import {
  type AdjustedDifference,
  type ModelInputPair,
  PLANNED_QUESTIONS,
  type PlannedComparison,
  type PlannedQuestion,
  QUESTION_TITLES,
} from "../../evaluate/comparisons.ts";
import { MAX_DETAILED_SITES, selectLargestSites } from "../../evaluate/largest-sites.ts";
import { poolAurocs, poolComparisons, poolEstimates } from "../../evaluate/meta-analysis.ts";
import { formatCount, formatPercent } from "../../lib/format.ts";
import {
  type ChartHeadingRow,
  createParagraph,
  type IntervalRow,
  type ReportBlock,
  type TableBlock,
} from "../document.ts";
import {
  EN_DASH,
  formatDisclosedCount,
  formatEstimate,
  formatInterval,
  formatPValue,
  joinSentences,
} from "../format.ts";
import type { NullableEstimate, PooledResults, SitePrimaryResults } from "../results.ts";
import { formatSiteTitle } from "../titles.ts";
import { hasUnreviewedPhrase, type ReportWarning } from "../warnings.ts";

export const CHANCE_AUROC = 0.5;
/** With more sites, the figure of planned comparisons has only the pooled estimates. */
const MAX_PLOTTED_COMPARISON_SITES = 4;
const POOLED_LABEL = "Pooled";
export const VERDICT_TITLES = { yes: "Yes", no: "No, worse", inconclusive: "Inconclusive" };

/** One site's comparison, or a pooled one. */
type QuestionResult = AdjustedDifference & { question: PlannedQuestion };

/** A gain of text is provisional while `warnings` say that a phrase awaits review. */
function getAnswer({ question, verdict }: QuestionResult, warnings: ReportWarning[]) {
  return question === "text" && verdict === "yes" && hasUnreviewedPhrase(warnings)
    ? { title: "Yes, pending review", colorKey: "inconclusive" }
    : { title: VERDICT_TITLES[verdict], colorKey: verdict };
}

export function poolSiteResults(sites: SitePrimaryResults[]): PooledResults {
  return {
    auroc: poolAurocs(sites.map(({ selected }) => selected.auroc)),
    calibrationSlope: poolEstimates(sites.map(({ selected }) => selected.calibration_slope)),
    calibrationIntercept: poolEstimates(sites.map(({ selected }) => selected.calibration_intercept)),
    comparisons: poolComparisons(sites.flatMap(({ comparisons }) => comparisons)),
  };
}

function listComparisons(sites: SitePrimaryResults[], question: PlannedQuestion) {
  return sites.flatMap(({ site, comparisons }) =>
    comparisons.filter((comparison) => comparison.question === question).map((comparison) => ({ ...comparison, site })),
  );
}

export function formatModelInput({ model, input }: ModelInputPair): string {
  return input === "all" ? getModelTitle(model) : `${getModelTitle(model)} (${getInputTitle(input).toLowerCase()})`;
}

function formatModelPair({ a, b }: PlannedComparison): string {
  return `${formatModelInput(a)} vs. ${formatModelInput(b)}`;
}

function formatAdjustedDifference({ difference, adjusted_interval }: AdjustedDifference): string {
  return formatEstimate({ mean: difference, interval: adjusted_interval });
}

/** Returns whether all the comparisons set the same model against a site's best single aspect. */
function isBestAspectComparison(comparisons: PlannedComparison[]): boolean {
  const firstModels = new Set(comparisons.map(({ a }) => formatModelInput(a)));
  return firstModels.size === 1 && comparisons.every(({ question }) => question === "aspects");
}

function hasDistinctPairs(comparisons: PlannedComparison[]): boolean {
  return new Set(comparisons.map(formatModelPair)).size > 1;
}

/** `comparisons` are one question's, and there must be at least one. */
function describeModelPairs(comparisons: PlannedComparison[]): string {
  const first = comparisons[0]!;
  if (!hasDistinctPairs(comparisons)) return formatModelPair(first);
  if (isBestAspectComparison(comparisons)) return `${formatModelInput(first.a)} vs. each site's best aspect`;
  return "The models differ between sites";
}

/** Returns the name of the AUROC that the sites' planned comparisons use. */
function formatComparedMetric(sites: SitePrimaryResults[]): string {
  return formatStratifiedAurocTitle(
    ...sites.flatMap(({ comparisons }) => comparisons.map((test) => test.within_months)),
  );
}

function describeStratification(sites: SitePrimaryResults[]): string {
  return sites.some(({ comparisons }) => comparisons.some((comparison) => comparison.within_months !== null))
    ? "Only patients discharged in the same period are compared, so recognizing a note's era earns nothing."
    : "All discharge dates are compared with each other, so a change in both the notes and the readmission rate over time can look like a gain.";
}

function interpretAuroc({ interval }: NullableEstimate): string {
  if (!interval) return "inconclusive, because one outcome class is too small for a confidence interval";
  if (interval[0] > CHANCE_AUROC) return "better than chance";
  if (interval[1] < CHANCE_AUROC) return "worse than chance";
  return `inconclusive, because the confidence interval includes ${CHANCE_AUROC}`;
}

function createAurocRow(label: string, colorKey: string, auroc: NullableEstimate): IntervalRow {
  const text = auroc.mean === null ? "not estimable" : formatEstimate(auroc, 2);
  return { label, colorKey, value: auroc.mean, interval: auroc.interval, text };
}

function buildAurocFigure(sites: SitePrimaryResults[], pooled: PooledResults): ReportBlock {
  const plottedSites = selectLargestSites(sites, MAX_DETAILED_SITES, ({ noteCount }) => noteCount ?? 0);
  const rows = plottedSites.map(({ site, selected }) =>
    createAurocRow(formatSiteTitle(site), "chosen", selected.auroc),
  );
  if (pooled.auroc) rows.push({ ...createAurocRow(POOLED_LABEL, "all", pooled.auroc), highlighted: true });
  const scope =
    plottedSites.length < sites.length ? `, at the ${plottedSites.length} largest of ${sites.length} sites` : "";
  return {
    kind: "figure",
    caption: `Discrimination of the selected model on the test split${scope}`,
    chart: {
      kind: "intervals",
      axisLabel: "AUROC with 95% confidence interval (CI): 0.5 is chance, and 1 is perfect",
      referenceValue: CHANCE_AUROC,
      rows,
    },
  };
}

function buildQuestionRows(
  question: PlannedQuestion,
  sites: SitePrimaryResults[],
  pooled: PooledResults,
  warnings: ReportWarning[],
): (IntervalRow | ChartHeadingRow)[] {
  const createDifferenceRow = (label: string, result: QuestionResult, highlighted: boolean): IntervalRow => {
    const { title, colorKey } = getAnswer(result, warnings);
    const text = `${title}: ${formatAdjustedDifference(result)}`;
    return { label, colorKey, value: result.difference, interval: result.adjusted_interval, text, highlighted };
  };
  const heading = QUESTION_TITLES[question];
  const comparisons = listComparisons(sites, question);
  if (comparisons.length === 0) return [{ heading, annotation: "Not tested" }];
  const headingRow = { heading, annotation: describeModelPairs(comparisons) };
  const siteRows = comparisons.map((comparison) =>
    createDifferenceRow(formatSiteTitle(comparison.site), comparison, sites.length === 1),
  );
  const pooledComparison = pooled.comparisons.find((comparison) => comparison.question === question);
  if (!pooledComparison) return [headingRow, ...siteRows];
  if (sites.length > MAX_PLOTTED_COMPARISON_SITES)
    return [
      headingRow,
      createDifferenceRow(`${POOLED_LABEL}, ${pooledComparison.siteCount} sites`, pooledComparison, true),
    ];
  return [headingRow, ...siteRows, createDifferenceRow(POOLED_LABEL, pooledComparison, true)];
}

function buildComparisonsFigure(
  sites: SitePrimaryResults[],
  pooled: PooledResults,
  warnings: ReportWarning[],
): ReportBlock {
  const rows = PLANNED_QUESTIONS.flatMap((question) => buildQuestionRows(question, sites, pooled, warnings));
  if (rows.every((row) => "heading" in row))
    return createParagraph("None of the three planned comparisons was tested, because each needs both of its models.");
  return {
    kind: "figure",
    caption: "The three planned comparisons",
    chart: { kind: "intervals", axisLabel: `Difference in ${formatComparedMetric(sites)}`, referenceValue: 0, rows },
    note: `The comparisons were prespecified. ${describeStratification(sites)} Each CI is adjusted for multiple comparisons (Holm), so it excludes 0 only where the answer is yes or no.`,
  };
}

function describeSingleSite({ selected }: SitePrimaryResults): string {
  const model = `The selected model is ${formatCandidateTitle(selected)}; the test split had no part in its selection.`;
  if (selected.auroc.mean === null) return `${model} Its AUROC is not estimable.`;
  return `${model} Its AUROC is ${formatEstimate(selected.auroc, 2)}, which is ${interpretAuroc(selected.auroc)}.`;
}

function describeDiscrimination(sites: SitePrimaryResults[], { auroc }: PooledResults): string {
  const [firstSite] = sites;
  if (firstSite && sites.length === 1) return describeSingleSite(firstSite);
  const aboveChanceCount = sites.filter(({ selected }) => (selected.auroc.interval?.[0] ?? 0) > CHANCE_AUROC).length;
  const bySite = `The CI lies above ${CHANCE_AUROC} at ${aboveChanceCount} of ${formatCount(sites.length, "site")}.`;
  if (!auroc) return `No AUROC is pooled, because fewer than two sites have one with a confidence interval. ${bySite}`;
  return `Over ${auroc.siteCount} sites, the selected models' pooled AUROC is ${formatEstimate(auroc, 2)}, which is ${interpretAuroc(auroc)}. ${bySite}`;
}

/** Returns the two forest plots of page 1, and a paragraph that ends with `closingSentence`. `sites` must not be empty. */
export function buildPrimaryResultBlocks(
  sites: SitePrimaryResults[],
  warnings: ReportWarning[],
  closingSentence?: string,
): ReportBlock[] {
  const pooled = poolSiteResults(sites);
  return [
    buildAurocFigure(sites, pooled),
    buildComparisonsFigure(sites, pooled, warnings),
    createParagraph(joinSentences(describeDiscrimination(sites, pooled), closingSentence)),
  ];
}

export function buildSelectedModelsTable(sites: SitePrimaryResults[]): TableBlock {
  const rows = sites.map(({ site, noteCount, readmissionCount, selected }) => [
    formatSiteTitle(site),
    formatCandidateTitle(selected),
    formatDisclosedCount(noteCount),
    formatDisclosedCount(readmissionCount),
    ...[selected.auroc, selected.brier, selected.calibration_slope, selected.calibration_intercept].map((estimate) =>
      formatEstimate(estimate, 2),
    ),
  ]);
  const { auroc, calibrationSlope, calibrationIntercept } = poolSiteResults(sites);
  // One entry for each column after the first. The Brier score is not pooled.
  const pooledByColumn = [null, null, null, auroc, null, calibrationSlope, calibrationIntercept];
  const isPooled = pooledByColumn.some(Boolean);
  if (isPooled) {
    rows.push(
      [POOLED_LABEL, ...pooledByColumn.map((estimate) => (estimate ? formatEstimate(estimate, 2) : ""))],
      ["I²", ...pooledByColumn.map((estimate) => (estimate ? formatPercent(estimate.heterogeneity, 0) : ""))],
    );
  }
  return {
    kind: "table",
    caption: "Discrimination and calibration of the selected models on the test split, with 95% CIs",
    header: [
      "Site",
      "Model",
      "Notes",
      "Readmitted",
      "AUROC",
      "Brier score",
      "Calibration slope",
      "Calibration intercept",
    ],
    labelColumnCount: 2,
    rows,
    highlightedRowIndex: isPooled ? sites.length : undefined,
    note: joinSentences(
      "A well-calibrated model has a slope of 1 and an intercept of 0. An intercept above 0 means that it underestimates risk.",
      rows.flat().includes(EN_DASH) && "A dash marks a value that is not estimable.",
      isPooled &&
        "Pooled estimates are from a DerSimonian–Laird random-effects meta-analysis, whose CI is too narrow with few sites. I² is the proportion of variation that is due to heterogeneity between sites.",
    ),
  };
}

function buildComparisonTable(
  question: PlannedQuestion,
  comparisons: (PlannedComparison & { site: string })[],
  pooled: PooledResults,
  warnings: ReportWarning[],
): TableBlock {
  const hasPairColumn = hasDistinctPairs(comparisons);
  const isBestAspect = isBestAspectComparison(comparisons);
  const buildLabelCells = (site: string, pair: string, answer: string) =>
    hasPairColumn ? [site, pair, answer] : [site, answer];
  const buildRow = (site: string, pair: string, difference: QuestionResult) => [
    ...buildLabelCells(site, pair, getAnswer(difference, warnings).title),
    formatAdjustedDifference(difference),
    formatInterval(difference.interval),
    formatPValue(difference.p),
  ];

  const rows = comparisons.map((comparison) => {
    const pair = isBestAspect ? getInputTitle(comparison.b.input) : formatModelPair(comparison);
    return buildRow(formatSiteTitle(comparison.site), pair, comparison);
  });
  const pooledComparison = pooled.comparisons.find((comparison) => comparison.question === question);
  if (pooledComparison)
    rows.push(
      buildRow(`${POOLED_LABEL}, I² ${formatPercent(pooledComparison.heterogeneity, 0)}`, "", pooledComparison),
    );
  const labelHeader = buildLabelCells("Site", isBestAspect ? "Best aspect" : "Models compared", "Answer");
  return {
    kind: "table",
    caption: `${QUESTION_TITLES[question]} ${describeModelPairs(comparisons)}. Test split, paired by patient`,
    header: [...labelHeader, "Difference in AUROC (adjusted CI)", "Unadjusted 95% CI", "Adjusted p"],
    labelColumnCount: labelHeader.length,
    rows,
    highlightedRowIndex: pooledComparison ? comparisons.length : undefined,
  };
}

/** Returns one table for each planned comparison that some site tested. */
export function buildComparisonTables(sites: SitePrimaryResults[], warnings: ReportWarning[]): TableBlock[] {
  const pooled = poolSiteResults(sites);
  const tables = PLANNED_QUESTIONS.flatMap((question) => {
    const comparisons = listComparisons(sites, question);
    return comparisons.length > 0 ? [buildComparisonTable(question, comparisons, pooled, warnings)] : [];
  });
  const lastTable = tables.at(-1);
  if (lastTable) {
    lastTable.note =
      `Differences are in the ${formatComparedMetric(sites)}. ` +
      "The answer follows the Holm adjustment over each site's comparisons, so an unadjusted CI can exclude 0 where the answer is inconclusive. " +
      "There is no adjustment for the number of sites.";
  }
  return tables;
}
