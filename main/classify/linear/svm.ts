// scikit-learn's `LinearSVC` on word counts: squared hinge loss, C = 1, and a penalized intercept.
import { SeededRandom } from "../../lib/random.ts";
import type { TaskProgressCallback } from "../../lib/thread-pool.ts";
import { createSolvers, type LossFunction, minimize, type SolverTolerance } from "./conjugate-gradient.ts";
import { DesignMatrix, FINAL_LANE, type LinearProblem, mapLanes } from "./design-matrix.ts";
import { computeOutOfFoldProbabilities, createSolution, type LaneFit, type LinearSolution } from "./solution.ts";
import { LANE_COUNT, SparseKernel } from "./sparse-kernel.ts";
import { computeDot } from "./vectors.ts";

const SQUARED_HINGE_LOSS: LossFunction = {
  getResidual: (margin, label) => 2 * (label ? Math.max(0, 1 - margin) : Math.min(0, -1 - margin)),
  getValue: (residual) => residual ** 2 / 4,
  getCurvature: (residual) => (residual === 0 ? 0 : 2),
};

/** 1 / 2C, which the squared hinge adds to the diagonal of the dual's Hessian. */
const DUAL_DIAGONAL = 0.5;
const MAX_EPOCHS = 5000;
/** The fraction of its curvature that the mean direction keeps within an epoch. */
const MEAN_CURVATURE_FRACTION = 0.005;

const MAX_MOMENTUM = 0.84;
/** The momentum reaches half of its maximum after this many epochs. */
const MOMENTUM_RAMP_EPOCHS = 4;
/** A lane's momentum restarts when its squared gradient norm exceeds its lowest so far by this factor. */
const RESTART_FACTOR = 10;

/** Extrapolates each lane along its last epoch's update, with adaptive restarts. That cuts the epochs to about a tenth. */
class EpochMomentum {
  readonly #variables: { current: Float64Array; previous: Float64Array }[];
  readonly #maxMomentums = new Float64Array(LANE_COUNT).fill(MAX_MOMENTUM);
  readonly #minSquaredNorms = new Float64Array(LANE_COUNT).fill(Infinity);
  #epochCount = 0;

  /** The lane is the last axis of each array in `variables`. They are updated in place. */
  constructor(variables: Float64Array[]) {
    this.#variables = variables.map((current) => ({ current, previous: current.slice() }));
  }

  /** Each restart lowers the lane's maximum momentum, and without momentum convergence is guaranteed. */
  extrapolate(squaredGradientNorms: Float64Array): void {
    this.#epochCount++;
    const ramp = this.#epochCount / (this.#epochCount + MOMENTUM_RAMP_EPOCHS);
    const momentums = squaredGradientNorms.map((squaredNorm, lane) => {
      const shouldRestart = squaredNorm > RESTART_FACTOR * this.#minSquaredNorms[lane]!;
      if (shouldRestart) this.#maxMomentums[lane]! *= 0.9;
      if (shouldRestart || squaredNorm < this.#minSquaredNorms[lane]!) this.#minSquaredNorms[lane] = squaredNorm;
      return shouldRestart ? 0 : ramp * this.#maxMomentums[lane]!;
    });
    for (const { current, previous } of this.#variables) {
      for (let offset = 0; offset < current.length; offset += LANE_COUNT) {
        for (let lane = 0, index = offset; lane < LANE_COUNT; lane++, index++) {
          const value = current[index]!;
          current[index] = value + momentums[lane]! * (value - previous[index]!);
          previous[index] = value;
        }
      }
    }
  }
}

/**
 * Dual coordinate descent, as in LIBLINEAR, with momentum between epochs.
 *
 * Most of a long note's norm lies along the mean row (the frequent words), which forces tiny steps. A proximal term
 * therefore holds the weights' component in that direction near its value from the previous epoch. `meanOffsets` is its
 * distance from the component that the dual variables imply. It vanishes at the optimum, which is unchanged.
 */
export function solveDual(
  design: DesignMatrix,
  getTolerance: (lane: number) => SolverTolerance,
  onIteration?: (iteration: number) => void,
): LaneFit[] {
  const { rowCount, columnCount, problem } = design;
  const columnSums = design.columnMoments.sums[FINAL_LANE]!;
  const columnSumNorm = Math.sqrt(computeDot(columnSums, columnSums));
  const meanDirection = columnSums.map((sum) => sum / columnSumNorm);
  const meanProjections = new Float64Array(rowCount);
  design.multiply([{ lane: FINAL_LANE, byColumn: meanDirection, byRow: meanProjections }]);
  const squaredRowNorms = design.computeSquaredRowNorms()[FINAL_LANE]!;
  const curvatures = squaredRowNorms.map(
    (squaredNorm, row) => squaredNorm + 1 - (1 - MEAN_CURVATURE_FRACTION) * meanProjections[row]! ** 2 + DUAL_DIAGONAL,
  );

  const kernel = new SparseKernel(problem.wordCounts!, LANE_COUNT);
  const { laneValues } = kernel;
  kernel.setCountTransform((count) => count);
  // Both have the shape [row, lane].
  const alphas = new Float64Array(rowCount * LANE_COUNT);
  const trainingMask = new Uint8Array(rowCount * LANE_COUNT);
  for (const [lane, rows] of design.trainingRows.entries())
    for (const row of rows) trainingMask[row * LANE_COUNT + lane] = 1;
  const intercepts = new Float64Array(LANE_COUNT);
  const meanOffsets = new Float64Array(LANE_COUNT);
  // Statistics of each epoch's projected gradients.
  const maxGradients = new Float64Array(LANE_COUNT);
  const minGradients = new Float64Array(LANE_COUNT);
  const squaredGradientNorms = new Float64Array(LANE_COUNT);
  const momentum = new EpochMomentum([alphas, kernel.weights, intercepts, meanOffsets]);
  const rowOrder = design.foldRows.slice();
  const random = new SeededRandom("svm");
  for (let epoch = 0; ; epoch++) {
    for (let lane = 0; lane < LANE_COUNT; lane++) meanOffsets[lane]! *= 1 - MEAN_CURVATURE_FRACTION;
    for (const statistic of [maxGradients, minGradients, squaredGradientNorms]) statistic.fill(0);
    for (let i = 0; i < rowOrder.length; i++) {
      // One step of a Fisher–Yates shuffle.
      const swapIndex = random.nextInteger(i, rowOrder.length - 1);
      const row = rowOrder[swapIndex]!;
      rowOrder[swapIndex] = rowOrder[i]!;
      rowOrder[i] = row;
      const sign = problem.labels[row] ? 1 : -1;
      let hasUpdate = false;
      kernel.gather(row);
      for (let lane = 0, index = row * LANE_COUNT; lane < LANE_COUNT; lane++, index++) {
        const margin = laneValues[lane]! + intercepts[lane]! + meanOffsets[lane]! * meanProjections[row]!;
        const gradient = sign * margin - 1 + DUAL_DIAGONAL * alphas[index]!;
        const step = trainingMask[index]! * Math.max(-alphas[index]!, -gradient / curvatures[row]!);
        laneValues[lane] = sign * step;
        if (step === 0) continue;
        const projectedGradient = -step * curvatures[row]!;
        maxGradients[lane] = Math.max(maxGradients[lane]!, projectedGradient);
        minGradients[lane] = Math.min(minGradients[lane]!, projectedGradient);
        squaredGradientNorms[lane]! += projectedGradient * projectedGradient;
        alphas[index]! += step;
        intercepts[lane]! += sign * step;
        meanOffsets[lane]! -= (1 - MEAN_CURVATURE_FRACTION) * sign * step * meanProjections[row]!;
        hasUpdate = true;
      }
      if (hasUpdate) kernel.scatter(row);
    }
    onIteration?.(epoch);
    const hasConverged = maxGradients.every((max, lane) => max - minGradients[lane]! <= getTolerance(lane).gradient);
    if (hasConverged || epoch === MAX_EPOCHS) break;
    momentum.extrapolate(squaredGradientNorms);
  }
  const laneFits = mapLanes((lane) => ({
    weights: meanDirection.map((component, column) => {
      const dualWeight = column < columnCount ? kernel.weights[column * LANE_COUNT + lane]! : intercepts[lane]!;
      return meanOffsets[lane]! * component + dualWeight;
    }),
    margins: new Float64Array(rowCount),
  }));
  design.multiply(laneFits.map(({ weights, margins }, lane) => ({ lane, byColumn: weights, byRow: margins })));
  return laneFits;
}

export function solvePrimal(
  design: DesignMatrix,
  getTolerance: (lane: number) => SolverTolerance,
  onIteration?: (iteration: number) => void,
): LaneFit[] {
  const solvers = createSolvers(design, SQUARED_HINGE_LOSS);
  minimize(design, solvers, new Float64Array(design.columnCount + 1).fill(1), getTolerance, onIteration);
  return solvers;
}

/** Above this many rows per nonzero of an average row, the classes are not separable, and the dual converges slowly. */
const MAX_DUAL_ROWS_PER_NONZERO = 40;
/** The folds serve only calibration and model selection, so they may stop earlier. */
const FOLD_TOLERANCE = { gradient: 0.2, relativeDecrease: 2e-3 };
/** The iteration count is not known in advance, so the reported progress is 50% at this count. */
const TYPICAL_ITERATION_COUNT = 60;

/** Loosens above 10,000 rows, where the last digits take most of the time and are far below the sampling error. */
function getFinalTolerance(rowCount: number): SolverTolerance {
  return { gradient: 1e-3, relativeDecrease: 1e-6 * Math.min(10, Math.max(1, rowCount / 1e4)) ** 2 };
}

export function fitSvm(problem: LinearProblem, reportProgress: TaskProgressCallback): LinearSolution {
  const design = new DesignMatrix(problem, "counts");
  const trainingRowCount = design.trainingRows[FINAL_LANE]!.length;
  const nonzerosPerRow = problem.wordCounts!.nonzeroCount / design.rowCount;
  const maxDualRowCount = Math.min(design.columnCount, MAX_DUAL_ROWS_PER_NONZERO * nonzerosPerRow);
  const solve = trainingRowCount > maxDualRowCount ? solvePrimal : solveDual;
  const laneFits = solve(
    design,
    (lane) => (lane === FINAL_LANE ? getFinalTolerance(trainingRowCount) : FOLD_TOLERANCE),
    (iteration) => reportProgress(iteration / (iteration + TYPICAL_ITERATION_COUNT)),
  );
  return createSolution(design, laneFits[FINAL_LANE]!.weights, computeOutOfFoldProbabilities(design, laneFits));
}
