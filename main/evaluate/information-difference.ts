// The paper's information difference: the Kendall distance between the test rankings of runs on different aspects.
import { mean, quantile } from "simple-statistics";
import { isAspect } from "../classify/inputs.ts";
import { SeededRandom } from "../lib/random.ts";
import { computeKendallTauB } from "../statistics/kendall.ts";
import type { ModelScores, RunScores } from "./evaluation-sample.ts";

/** One model's runs on aspect `a` against its runs on aspect `b`. The keys are those of results.json. */
export interface InformationDifference {
  model: string;
  a: string;
  b: string;
  /** The mean distance between distinct runs. */
  d: number | null;
  /** The paper's definition, which within an aspect also averages each run's distance of 0 from itself. */
  d_paper: number | null;
  /** The five-number summary of the distances. */
  spread?: number[];
  /** The permutation test's p-value. Only for two different aspects with enough seeds. */
  p?: number;
  not_estimable?: string;
}

/** With fewer seeds per aspect, the permutation test cannot reach p = 0.05. */
const MIN_PERMUTATION_SEED_COUNT = 4;
const PERMUTATION_COUNT = 1999;
/** Keeps rounding error from breaking a tie with the observed statistic. */
const TIE_TOLERANCE = 1e-12;

/** Returns 0 for equal rankings, 1 for reversed ones, and undefined if either run's scores are constant. */
type RankDistanceFunction = (first: RunScores, second: RunScores) => number | undefined;

function createMemoizedRankDistance(): RankDistanceFunction {
  const cache = new Map<RunScores, Map<RunScores, number | undefined>>();
  const getDistances = (run: RunScores) => cache.getOrInsertComputed(run, () => new Map());
  return (first, second) => {
    if (!getDistances(first).has(second)) {
      const tau = computeKendallTauB(first.probabilities, second.probabilities);
      const distance = tau === undefined ? undefined : (1 - tau) / 2;
      getDistances(first).set(second, distance);
      getDistances(second).set(first, distance);
    }
    return getDistances(first).get(second);
  };
}

/**
 * Returns the one-sided Monte Carlo p-value of the total distance between two groups of runs. `distances` is the matrix
 * over all runs, of which the first `firstGroupSize` form one group.
 */
export function computePermutationPValue(distances: number[][], firstGroupSize: number): number {
  const sumBetweenGroupDistances = (order: number[]) => {
    const secondGroup = order.slice(firstGroupSize);
    let sum = 0;
    for (const i of order.slice(0, firstGroupSize)) for (const j of secondGroup) sum += distances[i]![j]!;
    return sum;
  };
  const runIndices = [...distances.keys()];
  const random = new SeededRandom("permutation");
  const observed = sumBetweenGroupDistances(runIndices);
  let extremeCount = 0;
  for (let permutation = 0; permutation < PERMUTATION_COUNT; permutation++)
    if (sumBetweenGroupDistances(random.toShuffled(runIndices)) >= observed - TIE_TOLERANCE) extremeCount++;
  return (1 + extremeCount) / (PERMUTATION_COUNT + 1);
}

function compareAspects(
  first: ModelScores,
  second: ModelScores,
  computeDistance: RankDistanceFunction,
): InformationDifference {
  const isControl = first === second;
  const names = { model: first.model, a: first.input, b: second.input };
  const distances = first.runs.flatMap((firstRun, index) =>
    second.runs.slice(isControl ? index + 1 : 0).map((secondRun) => computeDistance(firstRun, secondRun)),
  );
  if (!distances.every((distance) => distance !== undefined))
    return { ...names, d: null, d_paper: null, not_estimable: "a run gave every note the same score" };
  const d = mean(distances);
  const spread = [0, 0.25, 0.5, 0.75, 1].map((probability) => quantile(distances, probability));
  if (isControl) return { ...names, d, d_paper: d * (1 - 1 / first.runs.length), spread };
  if (Math.min(first.runs.length, second.runs.length) < MIN_PERMUTATION_SEED_COUNT)
    return { ...names, d, d_paper: d, spread };
  const runs = [...first.runs, ...second.runs];
  const distanceMatrix = runs.map((rowRun) => runs.map((columnRun) => computeDistance(rowRun, columnRun)!));
  return { ...names, d, d_paper: d, spread, p: computePermutationPValue(distanceMatrix, first.runs.length) };
}

/** For each model with several seeds, compares every pair of aspects, and each aspect with itself as the control. */
export function computeInformationDifferences(models: ModelScores[]): InformationDifference[] {
  const computeDistance = createMemoizedRankDistance();
  const aspectModels = models.filter(({ input, runs }) => isAspect(input) && runs.length > 1);
  return aspectModels.flatMap((first, index) =>
    aspectModels
      .slice(index)
      .filter((second) => second.model === first.model)
      .map((second) => compareAspects(first, second, computeDistance)),
  );
}
