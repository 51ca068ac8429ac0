import { type LearningCurve, MAX_LEARNING_CURVE_NOTES } from "../../evaluate/learning-curve.ts";
import type { DisclosedStudy } from "../disclosure/disclosed-study.ts";
import { createParagraph, type CurveSeries, type ReportBlock, type ReportSection } from "../document.ts";
import { formatDisclosedCount, formatEstimate } from "../format.ts";
import { formatSiteTitle } from "../titles.ts";
import { CHANCE_AUROC } from "./primary-results.ts";

/** A curve has plateaued if the upper confidence limit of its last gain in AUROC is at most this. */
const MAX_PLATEAU_GAIN = 0.02;
/** A curve says nothing about the selected model if its AUROC is lower than that model's by more than this. */
const MAX_PROXY_SHORTFALL = 0.035;

/** A curve has at least two points. */
function getLastPoint({ points }: LearningCurve): LearningCurve["points"][number] {
  return points.at(-1)!;
}

function isWeakProxy(curve: LearningCurve): boolean {
  return (curve.selected_auroc ?? 0) - getLastPoint(curve).mean > MAX_PROXY_SHORTFALL;
}

function interpretLearningCurve(curve: LearningCurve): string {
  if (isWeakProxy(curve)) return "No advice: the selected model is much stronger";
  const gainInterval = curve.gain.interval;
  const isAboveChance = (getLastPoint(curve).interval?.[0] ?? 0) > CHANCE_AUROC;
  if (!gainInterval || !isAboveChance) return "Inconclusive: not yet above chance";
  if (gainInterval[0] > 0) return "Rising: more notes should help";
  if (gainInterval[1] <= MAX_PLATEAU_GAIN) return "Plateau: more notes would add little";
  return "Inconclusive: the gain may be due to chance";
}

function buildLearningCurveFigure(curve: LearningCurve): ReportBlock {
  const curves: CurveSeries[] = [
    {
      label: "Cross-validated",
      colorKey: "chosen",
      showMarkers: true,
      points: curve.points.map(({ notes, mean }) => [notes, mean]),
      band: curve.points.map(({ interval }) => interval),
    },
    {
      label: "Chance",
      colorKey: "neutral",
      dashed: true,
      points: [0, getLastPoint(curve).notes].map((noteCount) => [noteCount, CHANCE_AUROC]),
    },
  ];
  return {
    kind: "figure",
    caption: `Learning curve. ${formatSiteTitle(curve.site)}, train and dev splits`,
    chart: { kind: "curves", xLabel: "Training set size (notes)", yLabel: "AUROC", curves },
  };
}

function buildGainTable(curves: LearningCurve[]): ReportBlock {
  return {
    kind: "table",
    caption: "Gain from the last doubling of the training set, on the train and dev splits, with 95% CIs",
    header: ["Site", "Interpretation", "Notes (rounded)", "AUROC", "Gain in AUROC", "Selected model"],
    labelColumnCount: 2,
    rows: curves.map((curve) => [
      formatSiteTitle(curve.site),
      interpretLearningCurve(curve),
      formatDisclosedCount(getLastPoint(curve).notes),
      formatEstimate(getLastPoint(curve), 2),
      formatEstimate(curve.gain, 2),
      formatEstimate({ mean: curve.selected_auroc, interval: null }, 2),
    ]),
    note: "The last column is the selected model's AUROC on its held-out train and dev notes.",
  };
}

export function buildLearningCurvesSection({ learningCurves }: Pick<DisclosedStudy, "learningCurves">): ReportSection {
  const section = { id: "learning-curves", title: "Learning curves", tab: "Validation" };
  if (learningCurves.length === 0) return { ...section, blocks: [] };
  const introduction =
    `To show whether a larger sample would help, a logistic regression on the words, and on the coded fields if the selected model reads them, was fitted to an eighth, a quarter, a half and all of a site's patients, ` +
    `up to ${formatDisclosedCount(MAX_LEARNING_CURVE_NOTES)} notes, and evaluated by cross-validation. It stands in for the selected model, so it gives no advice where that model is much stronger. The test split is not used.`;
  return {
    ...section,
    blocks: [
      createParagraph(introduction),
      buildGainTable(learningCurves),
      ...learningCurves.filter((curve) => !isWeakProxy(curve)).map(buildLearningCurveFigure),
    ],
  };
}
