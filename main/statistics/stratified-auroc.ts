import { sum } from "simple-statistics";
import { computePlacementValues } from "./ranking.ts";

export interface StratifiedAuroc {
  /** NaN if there is no pair to compare. */
  auroc: number;
  /** By observation: the derivative of `auroc` with respect to its frequency weight, at weights of 1. They sum to 0. */
  influences: Float64Array;
}

/** The arrays are parallel, and `labels` are 0 or 1. */
export interface StratifiedObservations {
  labels: ArrayLike<number>;
  strata: ArrayLike<number>;
  clusters: ArrayLike<number>;
}

/** Returns the AUROC over only those positive-negative pairs that share a stratum and come from different clusters. */
export function computeStratifiedAuroc(
  scores: ArrayLike<number>,
  { labels, strata, clusters }: StratifiedObservations,
): StratifiedAuroc {
  // By observation: the number of pairs that it is in, and how many of those are concordant.
  const pairCounts = new Float64Array(scores.length);
  const concordantCounts = new Float64Array(scores.length);
  const addPairs = (members: number[], sign: 1 | -1) => {
    const memberLabels = members.map((index) => labels[index]!);
    const positiveCount = sum(memberLabels);
    const classSizes = [members.length - positiveCount, positiveCount];
    if (classSizes.includes(0)) return;
    const placements = computePlacementValues(
      members.map((index) => scores[index]!),
      memberLabels,
      classSizes,
    );
    for (const [position, index] of members.entries()) {
      const otherClassSize = classSizes[1 - labels[index]!]!;
      pairCounts[index]! += sign * otherClassSize;
      // A tie counts as one half. Rounding makes equal rankings give exactly equal results.
      concordantCounts[index]! += (sign * Math.round(2 * placements[position]! * otherClassSize)) / 2;
    }
  };
  for (const members of Map.groupBy(pairCounts.keys(), (index) => strata[index]).values()) {
    addPairs(members, 1);
    for (const clusterMembers of Map.groupBy(members, (index) => clusters[index]).values())
      addPairs(clusterMembers, -1);
  }
  // Each pair is counted at both of its observations.
  const pairCount = sum([...pairCounts]) / 2;
  const auroc = sum([...concordantCounts]) / 2 / pairCount;
  return {
    auroc,
    influences: concordantCounts.map((count, index) => (count - auroc * pairCounts[index]!) / pairCount),
  };
}
