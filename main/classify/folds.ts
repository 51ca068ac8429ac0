// Patient-grouped, stratified cross-validation over the train and dev splits, and the held-out scores that come from it.
import { hashToFraction } from "../lib/hash.ts";
import { type Example, findRowIndices } from "./dataset.ts";
import type { FitScores } from "./family.ts";
import { FOLD_COUNT, type LinearProblem } from "./linear/design-matrix.ts";
import type { LinearSolution } from "./linear/solution.ts";

type FoldAssignment = Pick<LinearProblem, "folds" | "labels">;

type FoldExample = Pick<Example, "patient_id" | "label" | "split">;

const foldCache = new WeakMap<FoldExample[], FoldAssignment>();

function computeFolds(examples: FoldExample[]): FoldAssignment {
  const rowsByPatient = Map.groupBy(findRowIndices(examples, "train", "dev"), (row) => examples[row]!.patient_id);
  // Sorted by label and then by hash, so that round-robin assignment stratifies the folds.
  const patients = Array.from(rowsByPatient, ([patientId, rows]) => ({
    rows,
    sortKey: Number(rows.some((row) => examples[row]!.label)) + hashToFraction("fold", patientId),
  })).sort((a, b) => a.sortKey - b.sortKey);
  const folds = new Int8Array(examples.length).fill(-1);
  for (const [index, { rows }] of patients.entries()) for (const row of rows) folds[row] = index % FOLD_COUNT;
  return { folds, labels: Uint8Array.from(examples, ({ label, split }) => (split === "test" ? 0 : label)) };
}

/** The result depends only on `examples`, so all models of a site share their folds. Test rows get fold -1 and label 0. */
export function assignFolds(examples: FoldExample[]): FoldAssignment {
  return foldCache.getOrInsertComputed(examples, computeFolds);
}

export function listFoldSplits(examples: Example[]): { trainingRows: number[]; heldOutRows: number[] }[] {
  const { folds } = assignFolds(examples);
  const rows = findRowIndices(examples, "train", "dev");
  return Array.from({ length: FOLD_COUNT }, (_, fold) => ({
    trainingRows: rows.filter((row) => folds[row] !== fold),
    heldOutRows: rows.filter((row) => folds[row] === fold),
  }));
}

export function createCrossValidatedScores(
  { probabilities, outOfFoldProbabilities }: LinearSolution,
  examples: Example[],
): FitScores {
  const scores: FitScores = { probabilities: new Map(), heldOut: new Map() };
  for (const [row, example] of examples.entries()) {
    if (example.split !== "train") scores.probabilities.set(example, probabilities[row]!);
    if (example.split !== "test") scores.heldOut.set(example, outOfFoldProbabilities[row]!);
  }
  return scores;
}

/** For a model without cross-validation, whose only held-out scores are those of the dev split. */
export function createDevHeldOutScores(probabilities: Map<Example, number>): FitScores {
  return { probabilities, heldOut: new Map([...probabilities].filter(([{ split }]) => split === "dev")) };
}
