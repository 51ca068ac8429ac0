// L2-penalized logistic regression as scikit-learn defines it: the penalty is 1 / C, and the intercept has none.
import type { TaskProgressCallback } from "../../lib/thread-pool.ts";
import { sigmoid } from "../../statistics/logistic.ts";
import { createSolvers, type LossFunction, minimize, setInitialWeights } from "./conjugate-gradient.ts";
import { DesignMatrix, FINAL_LANE, FOLD_COUNT, type LinearProblem } from "./design-matrix.ts";
import {
  createSolution,
  getBaselineWeights,
  type LinearSolution,
  searchRegularizationPath,
  type TuningResult,
} from "./solution.ts";
import type { CoefficientVector } from "./vectors.ts";

const LOG_LOSS: LossFunction = {
  getResidual: (margin, label) => label - sigmoid(margin),
  getValue: (residual) => -Math.log1p(-Math.abs(residual)),
  getCurvature: (residual) => Math.abs(residual) * (1 - Math.abs(residual)),
};

/** The grid of C for TF-IDF features. */
export const TF_IDF_C_VALUES = [0.03, 0.1, 0.3, 1, 3, 10, 30];
/** The folds serve only tuning, calibration and model selection, so they may stop earlier. */
const FOLD_TOLERANCE = { gradient: 1e-3 };
const FINAL_TOLERANCE = { gradient: 1e-5 };

export interface LogisticProblem extends LinearProblem {
  /** In increasing order. */
  cValues: number[];
  /** The fit of the coded fields alone. It is the warm start, and the coded fields keep its C. */
  baseline?: TuningResult;
}

function createPenalties({ columnCount, termColumns }: DesignMatrix, wordC: number, termC = wordC): CoefficientVector {
  return new Float64Array(columnCount + 1).fill(1 / wordC, 0, columnCount).fill(1 / termC, 0, termColumns.length);
}

/** Fits the coded fields and the words' TF-IDF, with C selected by cross-validation. */
export function fitLogistic(
  problem: LogisticProblem,
  reportProgress: TaskProgressCallback,
): LinearSolution & TuningResult {
  const { cValues, baseline } = problem;
  const design = new DesignMatrix(problem, "tf-idf");
  const solvers = createSolvers(design, LOG_LOSS);
  if (baseline) setInitialWeights(design, solvers, (lane) => getBaselineWeights(design, baseline, lane));
  const getPenalties = (c: number) => createPenalties(design, c, baseline?.hyperparameter);
  const fitLanes = (c: number) => {
    minimize(design, solvers, getPenalties(c), () => FOLD_TOLERANCE);
    return solvers;
  };
  const best = searchRegularizationPath(design, cValues, fitLanes, reportProgress);
  const finalSolver = solvers[FINAL_LANE]!;
  setInitialWeights(design, [finalSolver], () => best.weights);
  minimize(design, [finalSolver], getPenalties(best.hyperparameter), () => FINAL_TOLERANCE);
  return { ...best, ...createSolution(design, finalSolver.weights, best.outOfFoldProbabilities) };
}

/** Fits each fold at fixed values of C. Returns its margins on all rows, including those that are in no fold. */
export function computeFoldMargins(problem: LinearProblem, wordC: number, termC: number): Float64Array[] {
  const design = new DesignMatrix(problem, "tf-idf");
  const solvers = createSolvers(design, LOG_LOSS).slice(0, FOLD_COUNT);
  minimize(design, solvers, createPenalties(design, wordC, termC), () => FOLD_TOLERANCE);
  const vectors = solvers.map(({ lane, weights }) => ({
    lane,
    byColumn: weights,
    byRow: new Float64Array(design.rowCount),
  }));
  design.multiply(vectors, design.allRows);
  return vectors.map(({ byRow }) => byRow);
}
