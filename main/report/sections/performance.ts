// Every model's metrics at one site.
import { formatCandidateTitle, getModelTitle } from "../../classify/families.ts";
import { getInputTitle } from "../../classify/inputs.ts";
import type { ModelMetrics } from "../../evaluate/model-metrics.ts";
import { formatPercent } from "../../lib/format.ts";
import type { DetailedEvaluation } from "../disclosure/evaluation.ts";
import type { BoxPlotRow, IntervalRow, ReportBlock, ReportSection, TableBlock } from "../document.ts";
import {
  describeMissingMetrics,
  describeTestSplit,
  formatDecimal,
  formatEstimate,
  formatInterval,
  formatMeanOrRange,
  formatMeanWithSd,
  joinSentences,
} from "../format.ts";
import { formatSiteTitle } from "../titles.ts";
import { CHANCE_AUROC } from "./primary-results.ts";

/** The five metrics that the paper reports. */
export const PAPER_METRIC_TITLES = {
  auroc: "AUROC",
  auprc: "AUPRC",
  macro_f1: "Macro F1",
  neg_f1: "Negative F1",
  pos_f1: "Positive F1",
};
export type PaperMetric = keyof typeof PAPER_METRIC_TITLES;
const PAPER_METRICS = Object.keys(PAPER_METRIC_TITLES) as PaperMetric[];

/** The metrics that are tabulated without a confidence interval. */
export const SECONDARY_METRICS = PAPER_METRICS.filter((metric) => metric !== "auroc");

export function buildMetricsTable(
  models: (ModelMetrics & { chosen?: boolean })[],
  caption: string,
  extraNote?: string,
): TableBlock {
  const selectedIndex = models.findIndex(({ chosen }) => chosen);
  const allSummaries = models.flatMap((metrics) => PAPER_METRICS.map((metric) => metrics[metric]));
  return {
    kind: "table",
    caption,
    header: [
      "Model",
      "Input",
      "Runs",
      "AUROC",
      "95% CI",
      ...SECONDARY_METRICS.map((metric) => PAPER_METRIC_TITLES[metric]),
    ],
    labelColumnCount: 2,
    highlightedRowIndex: selectedIndex < 0 ? undefined : selectedIndex,
    rows: models.map((metrics) => [
      getModelTitle(metrics.model),
      getInputTitle(metrics.input) + (metrics.chosen ? " (selected)" : ""),
      String(metrics.runs),
      formatMeanWithSd(metrics.auroc),
      metrics.auroc.interval ? formatInterval(metrics.auroc.interval, 2) : "not estimable",
      ...SECONDARY_METRICS.map((metric) => formatMeanWithSd(metrics[metric])),
    ]),
    note:
      joinSentences("Values are means over runs ± standard deviation. F1 is at a threshold of 0.5.", extraNote) +
      describeMissingMetrics(allSummaries),
  };
}

function getPrevalence({ readmissionCount, noteCount }: DetailedEvaluation): number {
  return readmissionCount / noteCount;
}

/** Returns no figure if no AUROC is estimable. */
function buildAurocFigure(evaluation: DetailedEvaluation): ReportBlock[] {
  const rows = evaluation.modelMetrics.map((metrics): IntervalRow => ({
    label: formatCandidateTitle(metrics),
    colorKey: metrics.input,
    value: metrics.auroc.mean,
    interval: metrics.auroc.interval,
    text: formatEstimate(metrics.auroc, 2),
    highlighted: metrics.chosen,
  }));
  if (rows.every(({ value }) => value === null)) return [];
  return [
    {
      kind: "figure",
      caption: `AUROC by model and input. ${describeTestSplit(evaluation)}`,
      chart: { kind: "intervals", axisLabel: "AUROC with 95% CI", referenceValue: CHANCE_AUROC, rows },
    },
  ];
}

/** The paper's Figure 5. */
function buildPositiveRateFigure(evaluation: DetailedEvaluation): ReportBlock {
  const { positiveRates } = evaluation.detail;
  const prevalence = getPrevalence(evaluation);
  const rows = positiveRates.map(({ summary, quantiles, ...candidate }): BoxPlotRow => ({
    label: formatCandidateTitle(candidate),
    colorKey: candidate.input,
    quantiles,
    text: summary.mean === null ? formatMeanOrRange(summary) : formatDecimal(summary.mean, 2),
  }));
  return {
    kind: "figure",
    caption: `Proportion of notes predicted positive at a threshold of 0.5. ${describeTestSplit(evaluation)}`,
    chart: { kind: "boxes", axisLabel: "Proportion predicted positive", referenceValue: prevalence, rows },
    note: joinSentences(
      `The dashed line is the observed readmission rate, ${formatPercent(prevalence, 0)}.`,
      "Boxes show the median and interquartile range over seeds; a model that is fitted once has a single mark.",
      positiveRates.some(({ isApproximate }) => isApproximate) &&
        "A proportion that is reported only as a range is plotted at its midpoint.",
    ),
  };
}

export function buildPerformanceSection(evaluation: DetailedEvaluation): ReportSection {
  const prevalence = getPrevalence(evaluation);
  const allPositiveF1 = (2 * prevalence) / (1 + prevalence);
  const table = buildMetricsTable(
    evaluation.modelMetrics,
    `Performance by model and input. ${describeTestSplit(evaluation)}`,
    `Baselines: predicting every note positive gives a positive F1 of ${formatDecimal(allPositiveF1)}, and a random ranking an AUPRC of ${formatDecimal(prevalence)}.`,
  );
  return {
    id: "performance",
    title: "Performance",
    site: formatSiteTitle(evaluation.site),
    blocks: [{ ...table, grouped: true }, ...buildAurocFigure(evaluation), buildPositiveRateFigure(evaluation)],
  };
}
