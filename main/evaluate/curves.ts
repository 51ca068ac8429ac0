// All curves are computed from one set of score bins, so that subtracting two curves cannot reveal a smaller group.
import { sumSimple } from "simple-statistics";
import {
  computePercentileInterval,
  generatePatientResamples,
  type Interval,
  type IntervalEstimate,
} from "./bootstrap.ts";
import type { EvaluationSample } from "./evaluation-sample.ts";

export type CurvePoint = [x: number, y: number];

/** A curve with a pointwise 95% confidence band: one interval for each point's y. */
export interface BandedCurve {
  points: CurvePoint[];
  band: (Interval | null)[];
}

export interface PerformanceCurves {
  roc: BandedCurve;
  /** Sensitivity by the fraction of notes that is flagged. */
  cumulativeGain: BandedCurve;
  precisionRecall: BandedCurve;
  /** The observed readmission rate by mean predicted risk. */
  calibration: BandedCurve;
  /** Net benefit by risk threshold. */
  decision: BandedCurve;
  /** For each class, the fraction of its notes at or above each risk threshold. */
  scoreDistributions: { positive: CurvePoint[]; negative: CurvePoint[] };
  prevalence: number;
}

/** The yield of following up the discharges with the highest risks. */
export interface CapacityMetrics {
  /** The fraction of discharges that is followed up. */
  fraction: number;
  sensitivity: IntervalEstimate;
  positivePredictiveValue: IntervalEstimate;
  /** Contacts per readmission reached (1 / PPV); null if none is reached. */
  numberToContact: IntervalEstimate | null;
}

/** The indices of notes with adjacent scores. */
export type ScoreBin = number[];

const MAX_BIN_COUNT = 80;
const CALIBRATION_GROUP_COUNT = 10;
/** In notes. The observed rate of a smaller group is too noisy to plot. */
const MIN_CALIBRATION_GROUP_SIZE = 30;
/** Fewer than for the metrics, because bands are plotted and never quoted. */
const BAND_RESAMPLE_COUNT = 1000;

/**
 * Merges adjacent `items` into groups that each satisfy `isSufficient`. A remainder is merged with as many preceding
 * groups as it takes. If all items together are insufficient, they are returned as one group.
 */
export function mergeAdjacent<Item>(items: Item[], isSufficient: (group: Item[]) => boolean): Item[][] {
  const groups: Item[][] = [];
  let pending: Item[] = [];
  for (const item of items) {
    pending.push(item);
    if (!isSufficient(pending)) continue;
    groups.push(pending);
    pending = [];
  }
  if (pending.length === 0) return groups;
  do pending = [...(groups.pop() ?? []), ...pending];
  while (groups.length > 0 && !isSufficient(pending));
  groups.push(pending);
  return groups;
}

/** Returns one bin for each distinct score, in descending order. */
export function groupTiedScores(scores: Float64Array): ScoreBin[] {
  const indicesByScore = Map.groupBy(scores.keys(), (index) => scores[index]!);
  return [...indicesByScore].sort(([a], [b]) => b - a).map(([, indices]) => indices);
}

function countNotes(bins: ScoreBin[]): number {
  return bins.reduce((sum, bin) => sum + bin.length, 0);
}

interface BinningOptions {
  isSufficient?: (bin: ScoreBin) => boolean;
  /** Required bin edges, each as a count of notes from the highest score. None may split a tie group. */
  cutPoints?: number[];
  /** The minimum number of notes by which a bin grows. With 1, a bin's edge would reveal its last note's outcome. */
  minStepSize?: number;
}

/** Merges `tieGroups` into bins that each satisfy `isSufficient`, as far as the notes between two cut points allow. */
export function buildScoreBins(
  tieGroups: ScoreBin[],
  { isSufficient = () => true, cutPoints = [], minStepSize = 1 }: BinningOptions = {},
): ScoreBin[] {
  const stepSize = Math.max(minStepSize, countNotes(tieGroups) / MAX_BIN_COUNT);
  let cumulativeCount = 0;
  const segments = Map.groupBy(tieGroups, (tieGroup) => {
    cumulativeCount += tieGroup.length;
    return cutPoints.filter((cutPoint) => cutPoint < cumulativeCount).length;
  });
  return [...segments.values()].flatMap((segment) => {
    const steps = mergeAdjacent(segment, (group) => countNotes(group) >= stepSize);
    return mergeAdjacent(steps, (group) => isSufficient(group.flat(2))).map((group) => group.flat(2));
  });
}

/** Returns the number of top `bins` whose notes are closest to `fraction` of all notes: at least 1, and never all of several. */
export function countTopBins(bins: ScoreBin[], fraction: number): number {
  const targetCount = fraction * countNotes(bins);
  let cumulativeCount = 0;
  const distances = bins.slice(0, -1).map((bin) => {
    cumulativeCount += bin.length;
    return Math.abs(cumulativeCount - targetCount);
  });
  return 1 + distances.reduce((best, distance, index) => (distance < distances[best]! ? index : best), 0);
}

/** Interpolates linearly between `points`, which are sorted by x. If several points have this `x`, the last counts. */
function interpolateLinear(points: CurvePoint[], x: number): number {
  const upperIndex = points.findIndex(([pointX]) => pointX > x);
  if (upperIndex < 0) return points.at(-1)![1];
  const [x0, y0] = points[upperIndex - 1]!;
  const [x1, y1] = points[upperIndex]!;
  return y0 + ((y1 - y0) * (x - x0)) / (x1 - x0);
}

interface CumulativeCount {
  positiveCount: number;
  noteCount: number;
}

/** Entry k counts the notes in the first k `bins`. `weights` are frequency weights. */
function accumulateCounts(bins: ScoreBin[], labels: Uint8Array, weights?: Int32Array): CumulativeCount[] {
  let positiveCount = 0;
  let noteCount = 0;
  const counts = [{ positiveCount, noteCount }];
  for (const bin of bins) {
    for (const index of bin) {
      const weight = weights ? weights[index]! : 1;
      positiveCount += weight * labels[index]!;
      noteCount += weight;
    }
    counts.push({ positiveCount, noteCount });
  }
  return counts;
}

/** The x values that stay fixed in every resample. Both lists are in descending order of risk. */
interface CurveGrid {
  /** Entry k lies midway between the mean risks of bins k and k + 1. */
  thresholds: number[];
  /** Each group spans the bins from `startBin` up to `endBin`. */
  calibrationGroups: { startBin: number; endBin: number; meanRisk: number }[];
}

function buildCurveGrid(bins: ScoreBin[], risks: Float64Array): CurveGrid {
  const computeMeanRisk = (indices: number[]) => sumSimple(indices.map((index) => risks[index]!)) / indices.length;
  const binRisks = bins.map(computeMeanRisk);
  const minGroupSize = Math.max(MIN_CALIBRATION_GROUP_SIZE, 0.9 * (countNotes(bins) / CALIBRATION_GROUP_COUNT));
  let endBin = 0;
  return {
    thresholds: binRisks.slice(1).map((nextRisk, index) => (binRisks[index]! + nextRisk) / 2),
    calibrationGroups: mergeAdjacent(bins, (group) => countNotes(group) >= minGroupSize).map((group) => {
      const startBin = endBin;
      endBin += group.length;
      return { startBin, endBin, meanRisk: computeMeanRisk(group.flat()) };
    }),
  };
}

const BANDED_CURVE_NAMES = ["roc", "cumulativeGain", "precisionRecall", "calibration", "decision"] as const;
type BandedCurveName = (typeof BANDED_CURVE_NAMES)[number];

function computeCurvePoints(counts: CumulativeCount[], grid: CurveGrid): Record<BandedCurveName, CurvePoint[]> {
  const total = counts.at(-1)!;
  const computeSensitivity = (flagged: CumulativeCount) => flagged.positiveCount / total.positiveCount;
  const countNegatives = ({ noteCount, positiveCount }: CumulativeCount) => noteCount - positiveCount;
  const computeNetBenefit = (flagged: CumulativeCount, threshold: number) =>
    (flagged.positiveCount - (countNegatives(flagged) * threshold) / (1 - threshold)) / total.noteCount;
  const computeObservedRate = (start: CumulativeCount, end: CumulativeCount) =>
    (end.positiveCount - start.positiveCount) / (end.noteCount - start.noteCount);
  return {
    roc: counts.map((flagged) => [countNegatives(flagged) / countNegatives(total), computeSensitivity(flagged)]),
    cumulativeGain: counts.map((flagged) => [flagged.noteCount / total.noteCount, computeSensitivity(flagged)]),
    precisionRecall: counts
      .slice(1)
      .map((flagged) => [computeSensitivity(flagged), flagged.positiveCount / flagged.noteCount]),
    calibration: grid.calibrationGroups
      .map(({ startBin, endBin, meanRisk }): CurvePoint => [
        meanRisk,
        computeObservedRate(counts[startBin]!, counts[endBin]!),
      ])
      .reverse(),
    decision: grid.thresholds
      .map((threshold, index): CurvePoint => [threshold, computeNetBenefit(counts[index + 1]!, threshold)])
      .reverse(),
  };
}

function mapBandedCurves<Value>(createValue: (name: BandedCurveName) => Value): Record<BandedCurveName, Value> {
  const entries = BANDED_CURVE_NAMES.map((name) => [name, createValue(name)]);
  return Object.fromEntries(entries) as Record<BandedCurveName, Value>;
}

/** Returns the bootstrap distribution of each point's y, and that of the PPV in the top `followedBinCount` bins. */
function bootstrapCurves(
  bins: ScoreBin[],
  sample: EvaluationSample,
  grid: CurveGrid,
  points: Record<BandedCurveName, CurvePoint[]>,
  followedBinCount: number,
) {
  // A resample with a single class keeps NaN.
  const createDistribution = () => new Float64Array(BAND_RESAMPLE_COUNT).fill(Number.NaN);
  const pointDistributions = mapBandedCurves((name) => points[name].map(createDistribution));
  const ppvDistribution = createDistribution();
  const [followedFraction] = points.cumulativeGain[followedBinCount]!;
  for (const [resampleIndex, weights] of generatePatientResamples(sample, BAND_RESAMPLE_COUNT)) {
    const counts = accumulateCounts(bins, sample.labels, weights);
    const { positiveCount, noteCount } = counts.at(-1)!;
    if (positiveCount === 0 || positiveCount === noteCount) continue;
    const resampledPoints = computeCurvePoints(counts, grid);
    for (const name of BANDED_CURVE_NAMES) {
      // A team follows up a fixed number of patients, so these two curves hold x fixed. The others hold the thresholds.
      const hasFixedX = name === "roc" || name === "cumulativeGain";
      for (const [index, distribution] of pointDistributions[name].entries()) {
        distribution[resampleIndex] = hasFixedX
          ? interpolateLinear(resampledPoints[name], points[name][index]![0])
          : resampledPoints[name][index]![1];
      }
    }
    const sensitivity = pointDistributions.cumulativeGain[followedBinCount]![resampleIndex]!;
    ppvDistribution[resampleIndex] = (sensitivity * positiveCount) / (followedFraction * noteCount);
  }
  return { pointDistributions, ppvDistribution };
}

function computeNumberToContact({ mean, interval }: IntervalEstimate): IntervalEstimate | null {
  if (mean === 0) return null;
  return { mean: 1 / mean, interval: interval && interval[0] > 0 ? [1 / interval[1], 1 / interval[0]] : null };
}

/** Requires at least two `bins`, and both classes. The capacity metrics are for the top `followedBinCount` bins. */
export function computeCurves(
  bins: ScoreBin[],
  risks: Float64Array,
  sample: EvaluationSample,
  followedBinCount = 1,
): { curves: PerformanceCurves; capacity: CapacityMetrics } {
  const counts = accumulateCounts(bins, sample.labels);
  const grid = buildCurveGrid(bins, risks);
  const points = computeCurvePoints(counts, grid);
  const { pointDistributions, ppvDistribution } = bootstrapCurves(bins, sample, grid, points, followedBinCount);
  const bandedCurves = mapBandedCurves((name) => ({
    points: points[name],
    band: pointDistributions[name].map(computePercentileInterval),
  }));
  // An ROC point holds the flagged fractions of the negative and the positive class, so a label indexes it.
  const buildScoreDistribution = (label: 0 | 1) =>
    grid.thresholds.map((threshold, index): CurvePoint => [threshold, points.roc[index + 1]![label]]).reverse();

  const total = counts.at(-1)!;
  const followed = counts[followedBinCount]!;
  const [fraction, sensitivity] = points.cumulativeGain[followedBinCount]!;
  const positivePredictiveValue = {
    mean: followed.positiveCount / followed.noteCount,
    interval: computePercentileInterval(ppvDistribution),
  };
  return {
    curves: {
      ...bandedCurves,
      scoreDistributions: { positive: buildScoreDistribution(1), negative: buildScoreDistribution(0) },
      prevalence: total.positiveCount / total.noteCount,
    },
    capacity: {
      fraction,
      sensitivity: { mean: sensitivity, interval: bandedCurves.cumulativeGain.band[followedBinCount] ?? null },
      positivePredictiveValue,
      numberToContact: computeNumberToContact(positivePredictiveValue),
    },
  };
}
