// Sparse logistic regression under the minimax concave penalty (MCP, Zhang 2010), by active-set coordinate descent.
import type { TaskProgressCallback } from "../../lib/thread-pool.ts";
import { sigmoid } from "../../statistics/logistic.ts";
import { DesignMatrix, FINAL_LANE, type LinearProblem, mapLanes } from "./design-matrix.ts";
import { PackedCountsReader } from "./packed-counts.ts";
import {
  createSolution,
  getBaselineWeights,
  type LaneFit,
  type LinearSolution,
  searchRegularizationPath,
  type TuningResult,
} from "./solution.ts";
import { type CoefficientVector, sumVector } from "./vectors.ts";

interface SparseColumn {
  /** The rows with a nonzero value. */
  rows: Int32Array;
  /** Dense: indexed by row. */
  values: Float32Array;
}

/**
 * The path of the penalty λ, in standard deviations of the gradient of an uninformative word that occurs in half of the
 * notes. The first value admits no word.
 */
const THRESHOLD_PATH = [Infinity, 12, 8, 5.5, 4, 3.2, 2.6, 2.1, 1.7, 1.35, 1.05, 0.8, 0.6];
/** MCP's γ: a weight whose gradient exceeds γλ is not shrunk. */
const MCP_GAMMA = 3;
/** A small L2 penalty on the words, which keeps the weight of a perfectly separating word finite. */
const WORD_L2_PENALTY = 1;
/** A column starts in the active set if its gradient at the previous λ exceeds this fraction of the new one. */
const SCREENING_FRACTION = 0.9;
/** In log-likelihood. */
const TOLERANCE = 1e-3;
/** For Newton steps, and for the coordinate passes within each. */
const MAX_ITERATIONS = 30;
/** A lower bound on a row's curvature, which keeps a Newton step from overshooting. */
const MIN_CURVATURE = 0.02;

interface LaneState extends LaneFit {
  lane: number;
  /** Label minus probability in the lane's training rows, and 0 elsewhere. */
  residuals: Float64Array;
  /** Xᵀ residuals, the gradient of the log-likelihood. */
  correlations: CoefficientVector;
}

/** One lane's problem at one λ. */
interface ActiveSet {
  state: LaneState;
  lambda: number;
  columns: Set<number>;
}

/** MCP's firm thresholding operator. */
function applyFirmThreshold(value: number, lambda: number): number {
  const magnitude = Math.abs(value);
  return Math.sign(value) * Math.min(magnitude, Math.max(0, magnitude - lambda) / (1 - 1 / MCP_GAMMA));
}

/** Each call of `fit` starts from the previous solution. The coded fields have only the baseline's L2 penalty. */
class McpPathSolver {
  readonly #design: DesignMatrix;
  readonly #termC: number;
  readonly #states: LaneState[];
  /** The columns that any lane has needed. The whole matrix is never transposed. */
  readonly #columnCache: Map<number, SparseColumn>;
  readonly #ones: Float32Array;

  constructor(design: DesignMatrix, baseline: TuningResult) {
    const { rowCount, columnCount, foldRows, termColumns } = design;
    this.#design = design;
    this.#termC = baseline.hyperparameter;
    this.#ones = new Float32Array(rowCount).fill(1);
    this.#columnCache = new Map(termColumns.map((values, column) => [column, { rows: foldRows, values }]));
    this.#states = mapLanes((lane) => ({
      lane,
      weights: getBaselineWeights(design, baseline, lane),
      margins: new Float64Array(rowCount),
      residuals: new Float64Array(rowCount),
      correlations: new Float64Array(columnCount + 1),
    }));
  }

  /** `threshold` is a value of `THRESHOLD_PATH`. */
  fit(threshold: number): LaneFit[] {
    const { termColumns, foldRows, trainingRows, problem } = this.#design;
    const positiveRate = foldRows.filter((row) => problem.labels[row]).length / foldRows.length;
    let pending = this.#states.map((state): ActiveSet => {
      const lambda = (threshold * Math.sqrt(trainingRows[state.lane]!.length * positiveRate * (1 - positiveRate))) / 2;
      return { state, lambda, columns: new Set() };
    });
    for (const activeSet of pending) this.#growActiveSet(activeSet, SCREENING_FRACTION * activeSet.lambda);
    // A lane with no candidate word keeps its previous solution.
    if (threshold < Infinity) pending = pending.filter(({ columns }) => columns.size > termColumns.length);
    while (pending.length > 0) {
      this.#cacheColumns(new Set(pending.flatMap(({ columns }) => [...columns])));
      for (const { state, columns, lambda } of pending) this.#runNewton(state, [...columns], lambda);
      this.#design.multiplyTransposed(
        pending.map(({ state }) => ({ lane: state.lane, byColumn: state.correlations, byRow: state.residuals })),
      );
      // A lane is finished once no inactive column violates the KKT conditions.
      pending = pending.filter((activeSet) => this.#growActiveSet(activeSet, activeSet.lambda));
    }
    return this.#states;
  }

  /** Adds the coded fields, the nonzero weights and the columns above `minCorrelation`. Returns whether the set grew. */
  #growActiveSet({ state: { weights, correlations }, columns }: ActiveSet, minCorrelation: number): boolean {
    const { columnCount, termColumns } = this.#design;
    const previousSize = columns.size;
    for (let column = 0; column < columnCount; column++) {
      if (column < termColumns.length || weights[column] !== 0 || Math.abs(correlations[column]!) > minCorrelation)
        columns.add(column);
    }
    return columns.size > previousSize;
  }

  /** Transposes those of `columns` that are not cached, in one pass over the matrix. */
  #cacheColumns(columns: Set<number>): void {
    const { foldRows, termColumns, documentFrequencies, problem } = this.#design;
    const missingColumns = [...columns.difference(this.#columnCache)];
    if (missingColumns.length === 0) return;
    const wordCounts = problem.wordCounts!;
    const rowLists = missingColumns.map((column) => new Int32Array(documentFrequencies[FINAL_LANE]![column]!));
    const listLengths = new Int32Array(missingColumns.length);
    const listIndexByWord = new Int32Array(wordCounts.columnCount).fill(-1);
    for (const [index, column] of missingColumns.entries()) listIndexByWord[column - termColumns.length] = index;
    const reader = new PackedCountsReader(wordCounts);
    for (const row of foldRows) {
      const entryCount = reader.readRow(row);
      for (let k = 0; k < entryCount; k++) {
        const index = listIndexByWord[reader.columns[k]!]!;
        if (index >= 0) rowLists[index]![listLengths[index]!++] = row;
      }
    }
    for (const [index, rows] of rowLists.entries())
      this.#columnCache.set(missingColumns[index]!, { rows, values: this.#ones });
  }

  /** Runs proximal Newton steps over `activeColumns`, and leaves the margins and residuals up to date. */
  #runNewton({ lane, weights, margins, residuals }: LaneState, activeColumns: number[], lambda: number): void {
    const { rowCount, trainingRows, problem } = this.#design;
    // Like the residuals, these stay 0 outside the training rows.
    const curvatures = new Float64Array(rowCount);
    let improvement = Infinity;
    for (let iteration = 0; ; iteration++) {
      margins.fill(weights.at(-1)!);
      for (const column of activeColumns) {
        const weight = weights[column]!;
        if (weight === 0) continue;
        const { rows, values } = this.#columnCache.get(column)!;
        for (let k = 0; k < rows.length; k++) margins[rows[k]!]! += weight * values[rows[k]!]!;
      }
      for (const row of trainingRows[lane]!) {
        const probability = sigmoid(margins[row]!);
        residuals[row] = problem.labels[row]! - probability;
        curvatures[row] = Math.max(MIN_CURVATURE, probability * (1 - probability));
      }
      // The negation also stops on NaN.
      if (!(improvement >= 10 * TOLERANCE) || iteration === MAX_ITERATIONS) return;
      improvement = this.#runCoordinateDescent(weights, activeColumns, residuals, curvatures, lambda);
    }
  }

  /**
   * Minimizes the quadratic approximation, and returns an estimate of the improvement. Columns are centered implicitly, by
   * moving the intercept with each weight; without that, frequent words converge slowly. `residualShift` is the resulting
   * change in every residual, per unit of curvature.
   */
  #runCoordinateDescent(
    weights: CoefficientVector,
    activeColumns: number[],
    residuals: Float64Array,
    curvatures: Float64Array,
    lambda: number,
  ): number {
    const interceptIndex = weights.length - 1;
    const totalCurvature = sumVector(curvatures) || 1;
    let residualShift = -sumVector(residuals) / totalCurvature;
    weights[interceptIndex]! -= residualShift;
    let improvement = totalCurvature * residualShift ** 2;
    const coordinates = activeColumns.map((column) => {
      const { rows, values } = this.#columnCache.get(column)!;
      let weightedSum = 0;
      let weightedSumOfSquares = 0;
      for (let k = 0; k < rows.length; k++) {
        const weightedValue = curvatures[rows[k]!]! * values[rows[k]!]!;
        weightedSum += weightedValue;
        weightedSumOfSquares += weightedValue * values[rows[k]!]!;
      }
      return { column, rows, values, weightedSum, curvature: weightedSumOfSquares - weightedSum ** 2 / totalCurvature };
    });
    let maxImprovement = Infinity;
    for (let pass = 0; pass < MAX_ITERATIONS && maxImprovement > TOLERANCE; pass++) {
      maxImprovement = 0;
      for (const { column, rows, values, weightedSum, curvature } of coordinates) {
        let partialCorrelation = residualShift * weightedSum + curvature * weights[column]!;
        for (let k = 0; k < rows.length; k++) partialCorrelation += residuals[rows[k]!]! * values[rows[k]!]!;
        const newWeight =
          column < this.#design.termColumns.length
            ? partialCorrelation / (curvature + 1 / this.#termC)
            : applyFirmThreshold(partialCorrelation, lambda) / (curvature + WORD_L2_PENALTY);
        const step = newWeight - weights[column]!;
        if (step === 0) continue;
        weights[column] = newWeight;
        for (let k = 0; k < rows.length; k++) residuals[rows[k]!]! -= step * curvatures[rows[k]!]! * values[rows[k]!]!;
        residualShift += (step * weightedSum) / totalCurvature;
        weights[interceptIndex]! -= (step * weightedSum) / totalCurvature;
        maxImprovement = Math.max(maxImprovement, curvature * step ** 2);
        improvement += curvature * step ** 2;
      }
    }
    return improvement;
  }
}

/** Fits the coded fields and binary word features. The penalty is not convex, so all lanes follow the same path of λ. */
export function fitSparseLogistic(
  problem: Omit<LinearProblem, "finalRows"> & { baseline: TuningResult },
  reportProgress: TaskProgressCallback,
): LinearSolution & TuningResult {
  const design = new DesignMatrix(problem, "binary");
  const solver = new McpPathSolver(design, problem.baseline);
  const best = searchRegularizationPath(design, THRESHOLD_PATH, (threshold) => solver.fit(threshold), reportProgress);
  return { ...best, ...createSolution(design, best.weights, best.outOfFoldProbabilities) };
}
