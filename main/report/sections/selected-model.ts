// One model's curves, capacity metrics and subgroups. The validation report uses the same blocks.
// Each `sampleDescription` ends a caption, and names the notes and their counts.
import { formatCandidateTitle } from "../../classify/families.ts";
import type { BinormalCurves } from "../../evaluate/binormal.ts";
import type { BandedCurve, CurvePoint } from "../../evaluate/curves.ts";
import { MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import { formatPercent } from "../../lib/format.ts";
import type { DetailedEvaluation, EvaluationDetail } from "../disclosure/evaluation.ts";
import type { DisclosedCapacity, DisclosedCurves, SubgroupMetrics } from "../disclosure/scores.ts";
import { createParagraph, type CurveSeries, type ReportBlock, type ReportSection } from "../document.ts";
import {
  describeTestSplit,
  EN_DASH,
  formatCountWithPercent,
  formatDisclosedCount,
  formatEstimate,
  formatPercentEstimate,
  joinSentences,
} from "../format.ts";
import { formatSiteTitle } from "../titles.ts";

/** A curve with at most this many points gets markers, because the lines between the points are only interpolated. */
const MAX_MARKED_POINTS = 12;
const TREAT_ALL_SEGMENT_COUNT = 30;

function createModelSeries(curve: Pick<CurveSeries, "points" | "band">, label = "Model"): CurveSeries {
  return { label, colorKey: "chosen", showMarkers: curve.points.length <= MAX_MARKED_POINTS, ...curve };
}

function createReferenceSeries(label: string, ...points: CurvePoint[]): CurveSeries {
  return { label, colorKey: "neutral", dashed: true, points };
}

function createCurveFigure(caption: string, xLabel: string, yLabel: string, curves: CurveSeries[]): ReportBlock {
  return { kind: "figure", caption, chart: { kind: "curves", xLabel, yLabel, curves } };
}

function buildRocFigure(roc: BandedCurve, sampleDescription: string): ReportBlock {
  return createCurveFigure(`ROC curve. ${sampleDescription}`, "False positive rate", "True positive rate", [
    createModelSeries(roc),
    createReferenceSeries("Chance", [0, 0], [1, 1]),
  ]);
}

function buildPrecisionRecallFigure(curves: DisclosedCurves, sampleDescription: string): ReportBlock {
  return createCurveFigure(`Precision-recall curve. ${sampleDescription}`, "Recall", "Precision", [
    createModelSeries(curves.precisionRecall),
    createReferenceSeries("Chance", [0, curves.prevalence], [1, curves.prevalence]),
  ]);
}

function buildCumulativeGainFigure(cumulativeGain: BandedCurve, sampleDescription: string): ReportBlock {
  return createCurveFigure(
    `Cumulative gain curve. ${sampleDescription}`,
    "Proportion of discharges followed up",
    "Sensitivity",
    [createModelSeries(cumulativeGain), createReferenceSeries("Random selection", [0, 0], [1, 1])],
  );
}

function buildCalibrationFigure({ calibration }: DisclosedCurves, sampleDescription: string): ReportBlock {
  const axisMax = Math.min(1, Math.ceil(10 * Math.max(...calibration.points.flat())) / 10);
  return createCurveFigure(`Calibration plot. ${sampleDescription}`, "Predicted risk", "Observed proportion", [
    { ...createModelSeries(calibration), showMarkers: true },
    createReferenceSeries("Perfect calibration", [0, 0], [axisMax, axisMax]),
  ]);
}

function buildDecisionCurveFigure({ decision, prevalence }: DisclosedCurves, sampleDescription: string): ReportBlock {
  // A lower net benefit is clearly harmful, and plotting it would compress the rest of the figure.
  const minNetBenefit = -prevalence / 4;
  // At a threshold of 0 the model flags everyone.
  const model: BandedCurve = { points: [[0, prevalence]], band: [null] };
  for (const [index, point] of decision.points.entries()) {
    if (!(point[1] > minNetBenefit)) continue;
    model.points.push(point);
    model.band.push(decision.band[index] ?? null);
  }
  const maxThreshold = (prevalence - minNetBenefit) / (1 - minNetBenefit);
  const treatAllPoints = Array.from({ length: TREAT_ALL_SEGMENT_COUNT + 1 }, (_, step): CurvePoint => {
    const threshold = (maxThreshold * step) / TREAT_ALL_SEGMENT_COUNT;
    return [threshold, prevalence - ((1 - prevalence) * threshold) / (1 - threshold)];
  });
  return createCurveFigure(`Decision curve. ${sampleDescription}`, "Threshold probability", "Net benefit", [
    createModelSeries(model),
    createReferenceSeries("Follow up all", ...treatAllPoints),
  ]);
}

function buildRiskDistributionFigure({ scoreDistributions }: DisclosedCurves, sampleDescription: string): ReportBlock {
  return createCurveFigure(
    `Distribution of predicted risk. ${sampleDescription}`,
    "Predicted risk",
    "Proportion at or above",
    [
      createModelSeries({ points: [[0, 1], ...scoreDistributions.positive] }, "Readmitted"),
      createReferenceSeries("Not readmitted", [0, 1], ...scoreDistributions.negative),
    ],
  );
}

export function buildCurveFigures(curves: DisclosedCurves | null, sampleDescription: string): ReportBlock[] {
  if (!curves) {
    const text = "No curves are drawn. They need at least two score bins, each with enough patients of both outcomes.";
    return [createParagraph(text)];
  }
  const introduction = joinSentences(
    "Shaded bands are pointwise 95% CIs.",
    curves.hasMinimumBinSize &&
      `Scores are binned so that each bin has at least ${MIN_CELL_SIZE} patients of each outcome, or none. A small site therefore has few points, and the area under the lines between them understates the AUROC.`,
  );
  const blocks = [
    createParagraph(introduction),
    buildRocFigure(curves.roc, sampleDescription),
    buildPrecisionRecallFigure(curves, sampleDescription),
    buildCumulativeGainFigure(curves.cumulativeGain, sampleDescription),
  ];
  if (!curves.isCalibrated) return blocks;
  return [
    ...blocks,
    buildCalibrationFigure(curves, sampleDescription),
    buildDecisionCurveFigure(curves, sampleDescription),
    buildRiskDistributionFigure(curves, sampleDescription),
  ];
}

function buildBinormalFigures({ roc, cumulativeGain }: BinormalCurves, sampleDescription: string): ReportBlock[] {
  const description = `Binormal model. ${sampleDescription}`;
  return [
    createParagraph(
      `The empirical curves are suppressed, because the test split does not fill two score bins with ${MIN_CELL_SIZE} patients of each outcome. ` +
        "These two curves follow from the AUROC and its 95% CI under an equal-variance binormal model.",
    ),
    buildRocFigure(roc, description),
    buildCumulativeGainFigure(cumulativeGain, description),
  ];
}

function buildCapacityRow(site: string, capacity: DisclosedCapacity | null): string[] {
  if (!capacity) return [formatSiteTitle(site), EN_DASH, EN_DASH, EN_DASH, EN_DASH];
  return [
    formatSiteTitle(site) + (capacity.isEstimated ? " *" : ""),
    formatPercent(capacity.fraction, 0),
    formatPercentEstimate(capacity.sensitivity),
    formatPercentEstimate(capacity.positivePredictiveValue),
    capacity.numberToContact ? formatEstimate(capacity.numberToContact, 1) : "no true positives",
  ];
}

/** Returns no block if no site has capacity metrics. */
export function buildCapacityTable(
  sites: { site: string; capacity: DisclosedCapacity | null }[],
  sampleDescription: string,
): ReportBlock[] {
  const capacities = sites.flatMap(({ capacity }) => capacity ?? []);
  const requestedFraction = capacities[0]?.requestedFraction;
  if (requestedFraction === undefined) return [];
  const requestedPercent = formatPercent(requestedFraction, 0);
  return [
    {
      kind: "table",
      caption: `Performance when following up the ${requestedPercent} of discharges with the highest predicted risk, with 95% CIs. ${sampleDescription}`,
      header: ["Site", "Followed up", "Sensitivity", "Positive predictive value", "Number needed to contact"],
      labelColumnCount: 1,
      rows: sites.map(({ site, capacity }) => buildCapacityRow(site, capacity)),
      note: joinSentences(
        "Sensitivity is the proportion of readmissions that are followed up. The positive predictive value (PPV) is the proportion of those followed up who are readmitted.",
        "The number needed to contact is 1 / PPV: contacts per readmission identified, not per readmission prevented.",
        capacities.some(({ isEstimated }) => isEstimated) &&
          "* Estimated from the AUROC with a binormal model, because the observed counts include a small cell.",
        capacities.some(({ fraction }) => formatPercent(fraction, 0) !== requestedPercent) &&
          "Where the proportion differs from the one requested, it is the nearest that splits no tied scores and creates no small cell.",
        capacities.length < sites.length &&
          "A dash marks a site with too few patients of one outcome for two score bins.",
      ),
    },
  ];
}

function formatOptionalPercent(fraction: number | null): string {
  return fraction === null ? EN_DASH : formatPercent(fraction, 0);
}

export const OMITTED_SUBGROUPS_PARAGRAPH = createParagraph(
  `The subgroup analysis is withheld, so that no count of fewer than ${MIN_CELL_SIZE} patients follows from this report and an earlier one.`,
);
const NO_SUBGROUPS_PARAGRAPH = createParagraph(
  "There is no subgroup analysis: no recorded variable has two subgroups with enough patients.",
);

/** Returns no block if there are no subgroups. */
export function buildSubgroupTable(subgroups: SubgroupMetrics[], sampleDescription: string): ReportBlock[] {
  if (subgroups.length === 0) return [];
  const rows = subgroups.map((subgroup) => [
    subgroup.variable,
    subgroup.category,
    formatDisclosedCount(subgroup.noteCount),
    formatCountWithPercent(subgroup.readmissionCount, subgroup.noteCount),
    formatOptionalPercent(subgroup.meanRisk),
    formatEstimate(subgroup.calibrationIntercept, 2),
    subgroup.auroc ? formatEstimate(subgroup.auroc, 2) : "only one class",
    formatOptionalPercent(subgroup.flaggedFraction),
  ]);
  return [
    {
      kind: "table",
      caption: `Subgroup analysis. ${sampleDescription}`,
      header: ["Variable", "Subgroup", "Notes", "Readmitted", "Mean risk", "Calibration intercept", "AUROC", "Flagged"],
      labelColumnCount: 2,
      rows,
      grouped: true,
      note: joinSentences(
        "Flagged is the proportion of the subgroup that would be followed up at the site's capacity. An intercept above 0 means that the model underestimates the subgroup's risk.",
        "Subgroups with too few patients of one outcome are merged, and a variable with only one subgroup left is omitted.",
        "The 95% CIs are not adjusted for multiple comparisons, so some differences will arise by chance.",
        rows.flat().includes(EN_DASH) &&
          `A dash marks a value that is not estimable, or that would be based on fewer than ${MIN_CELL_SIZE} patients.`,
      ),
    },
  ];
}

function describeLateNoteAnalysis({ aurocWithoutLateNotes }: EvaluationDetail): string | undefined {
  if (!aurocWithoutLateNotes) return undefined;
  const result =
    aurocWithoutLateNotes === "unavailable"
      ? "cannot be reported, because the included or the excluded notes have too few patients of one outcome"
      : `is ${formatEstimate(aurocWithoutLateNotes, 2)}`;
  return `In a sensitivity analysis that excludes test notes filed after the readmission began, the AUROC ${result}.`;
}

export function buildSelectedModelSection(evaluation: DetailedEvaluation, omitsBreakdowns: boolean): ReportSection {
  const { selected, detail } = evaluation;
  const sampleDescription = describeTestSplit(evaluation);
  const introduction = joinSentences(
    `The selected model is ${formatCandidateTitle(selected)}.`,
    selected.auroc.mean === null
      ? `Its AUROC is not estimable: ${selected.auroc.not_estimable}.`
      : `Its AUROC is ${formatEstimate(selected.auroc, 2)}, and its AUPRC is ${formatEstimate(selected.auprc, 2)}.`,
    describeLateNoteAnalysis(detail),
    selected.runs > 1 && "The curves and subgroups use its first seed, which is the one that scores new notes.",
  );
  const curveBlocks = detail.binormalCurves
    ? buildBinormalFigures(detail.binormalCurves, sampleDescription)
    : buildCurveFigures(detail.curves, sampleDescription);
  const subgroupBlocks =
    detail.subgroups.length > 0
      ? buildSubgroupTable(detail.subgroups, sampleDescription)
      : [omitsBreakdowns ? OMITTED_SUBGROUPS_PARAGRAPH : NO_SUBGROUPS_PARAGRAPH];
  return {
    id: "selected-model",
    title: "Selected model",
    site: formatSiteTitle(evaluation.site),
    blocks: [createParagraph(introduction), ...curveBlocks, ...subgroupBlocks],
  };
}
