// Disclosure control for a site's results on its test split.
import { estimateAuroc } from "../../evaluate/auroc.ts";
import { type BinormalCurves, computeBinormalCurves } from "../../evaluate/binormal.ts";
import type { IntervalEstimate } from "../../evaluate/bootstrap.ts";
import { type DisclosureControl, SMALL_CELL_REASON } from "../../evaluate/disclosure.ts";
import { filterReadmitted, selectScores } from "../../evaluate/evaluation-sample.ts";
import type { SiteEvaluation, SiteModelMetrics } from "../../evaluate/evaluation.ts";
import { METRICS } from "../../evaluate/metrics.ts";
import { createNotEstimable } from "../../evaluate/model-metrics.ts";
import { type AspectOverlap, discloseAspectOverlap } from "./aspect-overlap.ts";
import { type DisclosedScores, discloseScores, type ScorePartition, selectFollowUpNotes } from "./scores.ts";
import { discloseThresholdMetrics, type PositiveRateDistribution } from "./thresholds.ts";

/** The contents of a site's own sections. The scores are those of the selected model's first seed, which scores new notes. */
export interface EvaluationDetail extends DisclosedScores {
  /** Replaces `curves` where disclosure control suppresses them. */
  binormalCurves: BinormalCurves | null;
  positiveRates: PositiveRateDistribution[];
  aspectOverlap: AspectOverlap | null;
  /** The selected model's AUROC without the notes that were filed after the readmission began. Null if there are no such notes. */
  aurocWithoutLateNotes: IntervalEstimate | "unavailable" | null;
}

export interface DisclosedEvaluation extends Pick<
  SiteEvaluation,
  "site" | "informationDifferences" | "comparisons" | "paperContrast"
> {
  noteCount: number;
  readmissionCount: number;
  modelMetrics: SiteModelMetrics[];
  /** One of `modelMetrics`. */
  selected: SiteModelMetrics;
  /** Null for a site that is not among the largest, and so has no sections of its own. */
  detail: EvaluationDetail | null;
}

export type DetailedEvaluation = DisclosedEvaluation & { detail: EvaluationDetail };

export function hasDetail(evaluation: DisclosedEvaluation): evaluation is DetailedEvaluation {
  return evaluation.detail !== null;
}

function discloseAurocWithoutLateNotes(
  { notes, selected }: SiteEvaluation,
  disclosure: DisclosureControl,
): EvaluationDetail["aurocWithoutLateNotes"] {
  const lateNotes = notes.filter((note) => note.after_return);
  if (lateNotes.length === 0) return null;
  const timelyNotes = notes.filter((note) => !note.after_return);
  if (!disclosure.canReportMetrics(timelyNotes) || !disclosure.canReportMetrics(lateNotes)) return "unavailable";
  const timelyIndexes = notes.flatMap((note, index) => (note.after_return ? [] : [index]));
  const runs = selected.runs.map((run) => selectScores(run, timelyIndexes));
  return estimateAuroc(timelyNotes, runs) ?? "unavailable";
}

/** The notes must satisfy `disclosure.canReportMetrics`. The result has a `detail` only if `capacityFraction` is given. */
export function discloseEvaluation(
  evaluation: SiteEvaluation,
  disclosure: DisclosureControl,
  capacityFraction?: number,
  onPartition?: (partition: ScorePartition) => void,
): DisclosedEvaluation {
  const { site, notes, informationDifferences, comparisons, paperContrast } = evaluation;
  const firstRun = evaluation.selected.runs[0]!;
  const followUpIndexes =
    capacityFraction === undefined
      ? new Set<number>()
      : selectFollowUpNotes(notes, firstRun, capacityFraction, disclosure);
  const { modelMetrics, positiveRates, cutPoints } = discloseThresholdMetrics(evaluation, followUpIndexes, disclosure);
  const selected = modelMetrics.find((metrics) => metrics.chosen)!;
  const readmissionCount = filterReadmitted(notes).length;
  const summary = {
    site,
    noteCount: notes.length,
    readmissionCount,
    modelMetrics,
    selected,
    informationDifferences,
    comparisons,
    paperContrast,
  };
  if (capacityFraction === undefined) return { ...summary, detail: null };

  const detail: EvaluationDetail = {
    ...discloseScores(notes, firstRun, disclosure, { capacity: capacityFraction, cutPoints, onPartition }),
    binormalCurves: null,
    positiveRates,
    aspectOverlap: discloseAspectOverlap(evaluation, disclosure),
    aurocWithoutLateNotes: discloseAurocWithoutLateNotes(evaluation, disclosure),
  };
  const { auroc } = selected;
  if (disclosure.isEnabled && !detail.curves && auroc.interval) {
    detail.binormalCurves = computeBinormalCurves(auroc, readmissionCount / notes.length, capacityFraction);
    detail.capacity = { ...detail.binormalCurves.capacity, requestedFraction: capacityFraction, isEstimated: true };
  }
  return { ...summary, detail };
}

/** For a site whose metrics cannot be reported: lists the models that ran, with every metric suppressed. */
export function suppressModelMetrics({ results }: SiteEvaluation): SiteModelMetrics[] {
  const suppressed = Object.fromEntries(METRICS.map((metric) => [metric, createNotEstimable(SMALL_CELL_REASON)]));
  return results.map((metrics) => ({ ...metrics, ...suppressed }));
}
