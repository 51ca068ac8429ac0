// Minimizes a summed loss plus an L2 penalty by preconditioned nonlinear conjugate gradients (Polak–Ribière).
import { type DesignMatrix, mapLanes } from "./design-matrix.ts";
import { addScaled, type CoefficientVector, computeDot } from "./vectors.ts";

/** A loss of one row's margin. The residual is its negative derivative, and determines its value and curvature. */
export interface LossFunction {
  getResidual(margin: number, label: number): number;
  getValue(residual: number): number;
  getCurvature(residual: number): number;
}

/** A solver stops when either criterion is met. */
export interface SolverTolerance {
  /** On the gradient's norm, divided by the square root of the row count. */
  gradient: number;
  /** On the objective's relative decrease over ten iterations. On raw counts the gradient stays large long after convergence. */
  relativeDecrease?: number;
}

const MAX_ITERATIONS = 3000;
const OBJECTIVE_CHECK_INTERVAL = 10;
/** A line search ends once the directional derivative has shrunk to this fraction (the strong Wolfe curvature condition). */
const LINE_SEARCH_TOLERANCE = 0.02;
const MAX_LINE_SEARCH_STEPS = 30;
const MIN_MEAN_CURVATURE = 0.01;

/** The solver's state for one lane. The weights persist between calls of `minimize`, as a warm start. */
export class ConjugateGradientSolver {
  readonly lane: number;
  readonly weights: CoefficientVector;
  /** Valid in all train and dev rows, including the lane's held-out fold. */
  readonly margins: Float64Array;
  readonly residuals: Float64Array;
  /** Xᵀ residuals, the negative gradient of the loss. */
  readonly correlations: CoefficientVector;
  readonly direction: CoefficientVector;
  /** X direction: the change in the margins for a step of length 1. */
  readonly marginDirection: Float64Array;
  readonly #design: DesignMatrix;
  readonly #loss: LossFunction;
  readonly #rows: Int32Array;
  readonly #gradient: CoefficientVector;
  readonly #preconditionedGradient: CoefficientVector;
  readonly #hessianDiagonal: CoefficientVector;
  #penalties: CoefficientVector = new Float64Array(0);
  #totalCurvature = 0;
  #previousGradientProduct = Infinity;
  #previousObjective = Infinity;

  constructor(design: DesignMatrix, loss: LossFunction, lane: number) {
    const coefficientCount = design.columnCount + 1;
    this.lane = lane;
    this.#design = design;
    this.#loss = loss;
    this.#rows = design.trainingRows[lane]!;
    this.weights = new Float64Array(coefficientCount);
    this.correlations = new Float64Array(coefficientCount);
    this.direction = new Float64Array(coefficientCount);
    this.#gradient = new Float64Array(coefficientCount);
    this.#preconditionedGradient = new Float64Array(coefficientCount);
    this.#hessianDiagonal = new Float64Array(coefficientCount);
    this.margins = new Float64Array(design.rowCount);
    this.residuals = new Float64Array(design.rowCount);
    this.marginDirection = new Float64Array(design.rowCount);
  }

  /** Starts a minimization of the loss plus `sum(penalties * weights²) / 2`. */
  restart(penalties: CoefficientVector): void {
    const sums = this.#design.columnMoments.sums[this.lane]!;
    const sumsOfSquares = this.#design.columnMoments.sumsOfSquares[this.lane]!;
    const rowCount = this.#rows.length;
    this.#updateResiduals(0);
    let curvatureSum = 0;
    for (const row of this.#rows) curvatureSum += this.#loss.getCurvature(this.residuals[row]!);
    const meanCurvature = Math.max(MIN_MEAN_CURVATURE, curvatureSum / rowCount);
    for (let j = 0; j < sums.length; j++)
      this.#hessianDiagonal[j] =
        penalties[j]! + meanCurvature * Math.max(0, sumsOfSquares[j]! - sums[j]! ** 2 / rowCount);
    this.#penalties = penalties;
    this.#totalCurvature = meanCurvature * rowCount;
    this.#previousGradientProduct = Infinity;
    this.#previousObjective = Infinity;
  }

  /** Sets `direction` from up-to-date `correlations`. Returns false instead if the solver has converged. */
  updateDirection(tolerance: SolverTolerance, iteration: number): boolean {
    const { weights, correlations, direction } = this;
    const gradient = this.#gradient;
    const preconditioned = this.#preconditionedGradient;
    for (let j = 0; j < weights.length; j++) gradient[j] = this.#penalties[j]! * weights[j]! - correlations[j]!;
    if (computeDot(gradient, gradient) <= tolerance.gradient ** 2 * this.#rows.length) return false;
    if (tolerance.relativeDecrease && iteration % OBJECTIVE_CHECK_INTERVAL === 0) {
      const objective = this.#computeObjective();
      if (this.#previousObjective - objective < tolerance.relativeDecrease * objective) return false;
      this.#previousObjective = objective;
    }
    const productWithPrevious = computeDot(gradient, preconditioned);
    this.#preconditionGradient();
    const gradientProduct = computeDot(gradient, preconditioned);
    const polakRibiereBeta = (gradientProduct - productWithPrevious) / this.#previousGradientProduct;
    // The solver restarts from the preconditioned gradient unless the result is a sufficient descent direction.
    const isDescent = polakRibiereBeta > 0 && polakRibiereBeta * computeDot(gradient, direction) < gradientProduct / 2;
    const beta = isDescent ? polakRibiereBeta : 0;
    for (let j = 0; j < weights.length; j++) direction[j] = beta * direction[j]! - preconditioned[j]!;
    this.#previousGradientProduct = gradientProduct;
    return true;
  }

  /** Steps to the minimum along `direction`, by Newton's method with bisection as a safeguard. `marginDirection` must be up to date. */
  runLineSearch(): void {
    const { weights, direction } = this;
    let penaltySlope = 0;
    let penaltyCurvature = 0;
    for (let j = 0; j < weights.length; j++) {
      penaltySlope += this.#penalties[j]! * weights[j]! * direction[j]!;
      penaltyCurvature += this.#penalties[j]! * direction[j]! ** 2;
    }
    const initialSlope = computeDot(this.#gradient, direction);
    const slopeTolerance = -LINE_SEARCH_TOLERANCE * initialSlope;
    let stepLength = 0;
    let lowerBound = 0;
    let upperBound = Infinity;
    let slope = initialSlope;
    for (let step = 0; step < MAX_LINE_SEARCH_STEPS && Math.abs(slope) > slopeTolerance; step++) {
      const curvature = Math.max(this.#computeDirectionalCurvature() + penaltyCurvature, slopeTolerance);
      const newtonLength = stepLength - slope / curvature;
      stepLength =
        newtonLength > lowerBound && newtonLength < upperBound ? newtonLength : (lowerBound + upperBound) / 2;
      slope = penaltySlope + stepLength * penaltyCurvature + this.#updateResiduals(stepLength);
      if (slope < 0) lowerBound = stepLength;
      else upperBound = stepLength;
    }
    addScaled(weights, stepLength, direction);
    addScaled(this.margins, stepLength, this.marginDirection);
  }

  #computeObjective(): number {
    const { weights, residuals } = this;
    let objective = 0;
    for (const row of this.#rows) objective += this.#loss.getValue(residuals[row]!);
    for (let j = 0; j < weights.length; j++) objective += (this.#penalties[j]! * weights[j]! ** 2) / 2;
    return objective;
  }

  /** Sets the residuals to those after a step of `stepLength`, and returns the loss's directional derivative there. */
  #updateResiduals(stepLength: number): number {
    const { margins, marginDirection, residuals } = this;
    const { labels } = this.#design.problem;
    const rows = this.#rows;
    let slope = 0;
    for (let i = 0; i < rows.length; i++) {
      const row = rows[i]!;
      residuals[row] = this.#loss.getResidual(margins[row]! + stepLength * marginDirection[row]!, labels[row]!);
      slope -= residuals[row]! * marginDirection[row]!;
    }
    return slope;
  }

  #computeDirectionalCurvature(): number {
    const { marginDirection, residuals } = this;
    const rows = this.#rows;
    let curvature = 0;
    for (let i = 0; i < rows.length; i++)
      curvature += this.#loss.getCurvature(residuals[rows[i]!]!) * marginDirection[rows[i]!]! ** 2;
    return curvature;
  }

  /**
   * Applies the inverse of an approximate Hessian: a diagonal for the columns' variances, plus a rank-one term for the mean
   * row, which dominates in long notes. This is the Sherman–Morrison formula, rearranged to allow an unpenalized intercept.
   */
  #preconditionGradient(): void {
    const gradient = this.#gradient;
    const preconditioned = this.#preconditionedGradient;
    const diagonal = this.#hessianDiagonal;
    const totalCurvature = this.#totalCurvature;
    const sums = this.#design.columnMoments.sums[this.lane]!;
    const rowCount = this.#rows.length;
    const interceptIndex = this.#design.columnCount;
    // Both are inner products under the inverse of the diagonal.
    let meanDotGradient = 0;
    let meanDotMean = 0;
    for (let j = 0; j < interceptIndex; j++) {
      const mean = sums[j]! / rowCount;
      const scaledMean = mean / diagonal[j]!;
      meanDotGradient += scaledMean * gradient[j]!;
      meanDotMean += scaledMean * mean;
    }
    const interceptPenalty = this.#penalties[interceptIndex]!;
    const correction =
      (gradient[interceptIndex]! + interceptPenalty * meanDotGradient) /
      (1 + interceptPenalty * (meanDotMean + 1 / totalCurvature));
    for (let j = 0; j < interceptIndex; j++)
      preconditioned[j] = (gradient[j]! - (correction * sums[j]!) / rowCount) / diagonal[j]!;
    preconditioned[interceptIndex] = correction / totalCurvature - meanDotGradient + correction * meanDotMean;
  }
}

/** Returns one solver per lane, with zero weights. */
export function createSolvers(design: DesignMatrix, loss: LossFunction): ConjugateGradientSolver[] {
  return mapLanes((lane) => new ConjugateGradientSolver(design, loss, lane));
}

export function setInitialWeights(
  design: DesignMatrix,
  solvers: ConjugateGradientSolver[],
  getWeights: (lane: number) => CoefficientVector,
): void {
  for (const { lane, weights } of solvers) weights.set(getWeights(lane));
  design.multiply(solvers.map(({ lane, weights, margins }) => ({ lane, byColumn: weights, byRow: margins })));
}

/** Runs the solvers in lockstep, so that each pass over the matrix serves all that have not converged. */
export function minimize(
  design: DesignMatrix,
  solvers: ConjugateGradientSolver[],
  penalties: CoefficientVector,
  getTolerance: (lane: number) => SolverTolerance,
  onIteration?: (iteration: number) => void,
): void {
  for (const solver of solvers) solver.restart(penalties);
  let active = solvers;
  for (let iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
    design.multiplyTransposed(
      active.map(({ lane, correlations, residuals }) => ({ lane, byColumn: correlations, byRow: residuals })),
    );
    active = active.filter((solver) => solver.updateDirection(getTolerance(solver.lane), iteration));
    if (active.length === 0) return;
    design.multiply(
      active.map(({ lane, direction, marginDirection }) => ({ lane, byColumn: direction, byRow: marginDirection })),
    );
    for (const solver of active) solver.runLineSearch();
    onIteration?.(iteration);
  }
}
