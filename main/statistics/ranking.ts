import { mean, sampleVariance } from "simple-statistics";

/** A score at or above this is a positive prediction, as in the paper. */
export const DECISION_THRESHOLD = 0.5;

/** Weighted statistics of one run's scores. `auroc` and `auprc` are NaN unless both classes are present. */
export interface ClassificationStatistics {
  auroc: number;
  /** Average precision, as scikit-learn defines it. */
  auprc: number;
  /** At `DECISION_THRESHOLD`. */
  truePositives: number;
  /** At `DECISION_THRESHOLD`. */
  falsePositives: number;
  positiveCount: number;
  negativeCount: number;
}

/**
 * Returns the indices of `scores` in ascending order. Tie group k spans positions `tieBounds[k]` up to
 * `tieBounds[k + 1]`. A native sort followed by binary searches is faster than a sort with a comparator.
 */
export function sortWithTies(scores: ArrayLike<number>): { order: Int32Array; tieBounds: number[] } {
  const sorted = new Float64Array(scores).sort();
  const order = new Int32Array(sorted.length);
  const filledCounts = new Int32Array(sorted.length);
  for (let index = 0; index < sorted.length; index++) {
    const score = scores[index]!;
    let low = 0;
    for (let high = sorted.length; low < high;) {
      const middle = (low + high) >> 1;
      if (sorted[middle]! < score) low = middle + 1;
      else high = middle;
    }
    order[low + filledCounts[low]!++] = index;
  }
  const tieBounds = [0];
  for (let end = 1; end <= sorted.length; end++) if (sorted[end - 1] !== sorted[end]) tieBounds.push(end);
  return { order, tieBounds };
}

/** The observations of one class, in descending order of score. */
class RankedClass {
  /** Entry k is the total weight of the first k observations. */
  readonly cumulativeWeights: Int32Array;
  readonly predictedPositiveCount: number;
  readonly #indices: Int32Array;

  constructor(indices: number[], scores: ArrayLike<number>) {
    this.#indices = new Int32Array(indices);
    this.cumulativeWeights = new Int32Array(indices.length + 1);
    this.predictedPositiveCount = indices.findLastIndex((index) => scores[index]! >= DECISION_THRESHOLD) + 1;
  }

  /** Overwrites `cumulativeWeights`, and returns the class's total weight. */
  accumulateWeights(weights: Int32Array): number {
    const indices = this.#indices;
    const { cumulativeWeights } = this;
    let total = 0;
    for (let rank = 0; rank < indices.length; rank++) {
      total = (total + weights[indices[rank]!]!) | 0;
      cumulativeWeights[rank + 1] = total;
    }
    return total;
  }
}

/** Scores that are sorted once, so that the statistics of each bootstrap resample take linear time. */
export class RankedScores {
  readonly #size: number;
  readonly #positives: RankedClass;
  readonly #negatives: RankedClass;
  /**
   * Three counts for each distinct score of a positive, in descending order: the positives at or above that score,
   * the negatives above it, and the negatives at or above it.
   */
  readonly #thresholdCounts: Int32Array;

  constructor(scores: ArrayLike<number>, labels: ArrayLike<number>) {
    const { order, tieBounds } = sortWithTies(scores);
    const positives: number[] = [];
    const negatives: number[] = [];
    const thresholdCounts: number[] = [];
    for (let group = tieBounds.length - 2; group >= 0; group--) {
      const positivesAbove = positives.length;
      const negativesAbove = negatives.length;
      for (let rank = tieBounds[group]!; rank < tieBounds[group + 1]!; rank++) {
        const index = order[rank]!;
        (labels[index] ? positives : negatives).push(index);
      }
      if (positives.length > positivesAbove) thresholdCounts.push(positives.length, negativesAbove, negatives.length);
    }
    this.#size = order.length;
    this.#positives = new RankedClass(positives, scores);
    this.#negatives = new RankedClass(negatives, scores);
    this.#thresholdCounts = new Int32Array(thresholdCounts);
  }

  /** `weights` are frequency weights, such as the number of times that a resample drew each observation. */
  computeStatistics(weights: Int32Array = new Int32Array(this.#size).fill(1)): ClassificationStatistics {
    const positiveCount = this.#positives.accumulateWeights(weights);
    const negativeCount = this.#negatives.accumulateWeights(weights);
    const counts = this.#thresholdCounts;
    const positiveWeights = this.#positives.cumulativeWeights;
    const negativeWeights = this.#negatives.cumulativeWeights;
    let previousTruePositives = 0;
    let doubledConcordantPairs = 0;
    let precisionSum = 0;
    for (let offset = 0; offset < counts.length; offset += 3) {
      const truePositives = positiveWeights[counts[offset]!]!;
      const negativesAbove = negativeWeights[counts[offset + 1]!]!;
      const falsePositives = negativeWeights[counts[offset + 2]!]!;
      const tiedPositives = truePositives - previousTruePositives;
      doubledConcordantPairs += tiedPositives * (2 * negativeCount - negativesAbove - falsePositives);
      precisionSum += (tiedPositives * truePositives) / (truePositives + falsePositives || 1);
      previousTruePositives = truePositives;
    }
    return {
      auroc: doubledConcordantPairs / (2 * positiveCount * negativeCount),
      auprc: negativeCount > 0 ? precisionSum / positiveCount : Number.NaN,
      truePositives: positiveWeights[this.#positives.predictedPositiveCount]!,
      falsePositives: negativeWeights[this.#negatives.predictedPositiveCount]!,
      positiveCount,
      negativeCount,
    };
  }
}

/** Returns undefined unless `labels` has both classes. */
export function computeAuroc(scores: ArrayLike<number>, labels: ArrayLike<number>): number | undefined {
  const { auroc } = new RankedScores(scores, labels).computeStatistics();
  return Number.isNaN(auroc) ? undefined : auroc;
}

/** Returns the Hanley-McNeil approximation of the standard error, which needs only the class sizes. */
export function computeAurocStandardError(auroc: number, positiveCount: number, negativeCount: number): number {
  const positiveTerm = (positiveCount - 1) * (auroc / (2 - auroc) - auroc ** 2);
  const negativeTerm = (negativeCount - 1) * ((2 * auroc ** 2) / (1 + auroc) - auroc ** 2);
  return Math.sqrt((auroc * (1 - auroc) + positiveTerm + negativeTerm) / (positiveCount * negativeCount));
}

/**
 * Returns DeLong's placement values: for each observation, the fraction of the other class with which it is
 * concordant. A tie counts as one half. `classSizes` is indexed by label.
 */
export function computePlacementValues(
  scores: ArrayLike<number>,
  labels: ArrayLike<number>,
  classSizes: number[],
): Float64Array {
  const { order, tieBounds } = sortWithTies(scores);
  const placements = new Float64Array(order.length);
  let negativesBelow = 0;
  let positivesBelow = 0;
  for (let group = 0; group + 1 < tieBounds.length; group++) {
    const start = tieBounds[group]!;
    const end = tieBounds[group + 1]!;
    let tiedPositives = 0;
    for (let rank = start; rank < end; rank++) tiedPositives += labels[order[rank]!]!;
    const tiedNegatives = end - start - tiedPositives;
    const positivePlacement = (negativesBelow + tiedNegatives / 2) / classSizes[0]!;
    const negativePlacement = 1 - (positivesBelow + tiedPositives / 2) / classSizes[1]!;
    for (let rank = start; rank < end; rank++) {
      const index = order[rank]!;
      placements[index] = labels[index] ? positivePlacement : negativePlacement;
    }
    negativesBelow += tiedNegatives;
    positivesBelow += tiedPositives;
  }
  return placements;
}

/** With a smaller class, DeLong's variance estimate is too noisy to use. */
const MIN_DELONG_CLASS_SIZE = 10;

/**
 * Returns the z statistic of DeLong's paired test for the AUROC of `firstScores` minus that of `secondScores`.
 * Returns 0 if a class is too small, or if the two rankings are equal.
 */
export function computeDeLongZ(
  firstScores: ArrayLike<number>,
  secondScores: ArrayLike<number>,
  labels: number[],
): number {
  const classSizes = [0, 1].map((classLabel) => labels.filter((label) => label === classLabel).length);
  if (Math.min(...classSizes) < MIN_DELONG_CLASS_SIZE) return 0;
  const firstPlacements = computePlacementValues(firstScores, labels, classSizes);
  const secondPlacements = computePlacementValues(secondScores, labels, classSizes);
  const differences = labels.map((_, i) => firstPlacements[i]! - secondPlacements[i]!);
  const negativeDifferences = differences.filter((_, i) => labels[i] === 0);
  const positiveDifferences = differences.filter((_, i) => labels[i] === 1);
  const variance =
    sampleVariance(negativeDifferences) / negativeDifferences.length +
    sampleVariance(positiveDifferences) / positiveDifferences.length;
  return mean(positiveDifferences) / Math.sqrt(variance) || 0;
}
