// The result of a linear fit, and the cross-validated search along its regularization path.
import type { TaskProgressCallback } from "../../lib/thread-pool.ts";
import { fitUnivariateLogistic, type LogisticCoefficients, sigmoid } from "../../statistics/logistic.ts";
import { type DesignMatrix, FINAL_LANE } from "./design-matrix.ts";
import type { CoefficientVector } from "./vectors.ts";

export interface LinearSolution {
  weights: CoefficientVector;
  /** By row: the final model's probability. */
  probabilities: Float64Array;
  /** By row: the probability from the fold that held it out, or NaN for a test row. */
  outOfFoldProbabilities: Float64Array;
  /** By column. Undefined without TF-IDF. */
  idf: Float32Array | undefined;
  /** By column, over the final model's training rows. */
  documentFrequencies: CoefficientVector;
  columnSums: CoefficientVector;
}

export interface LaneFit {
  weights: CoefficientVector;
  margins: Float64Array;
}

/** `laneFits` is indexed by lane. */
export function computeOutOfFoldProbabilities(
  { foldRows, rowCount, problem }: DesignMatrix,
  laneFits: LaneFit[],
): Float64Array {
  const probabilities = new Float64Array(rowCount).fill(Number.NaN);
  for (const row of foldRows) probabilities[row] = sigmoid(laneFits[problem.folds[row]!]!.margins[row]!);
  return probabilities;
}

export function createSolution(
  design: DesignMatrix,
  weights: CoefficientVector,
  outOfFoldProbabilities: Float64Array,
): LinearSolution {
  const margins = new Float64Array(design.rowCount);
  design.multiply([{ lane: FINAL_LANE, byColumn: weights, byRow: margins }], design.allRows);
  return {
    weights,
    probabilities: margins.map(sigmoid),
    outOfFoldProbabilities,
    idf: design.idf?.[FINAL_LANE],
    documentFrequencies: design.documentFrequencies[FINAL_LANE]!,
    columnSums: design.columnMoments.sums[FINAL_LANE]!,
  };
}

export interface TuningResult {
  /** The selected value: C, or the sparse penalty's threshold. */
  hyperparameter: number;
  /** The summed out-of-fold log loss after calibration. */
  loss: number;
  /** By lane: the coded fields' weights, followed by the intercept. They are the warm start of a fit that adds words. */
  termWeights: CoefficientVector[];
}

/** A smaller increase in the summed log loss may be noise, and does not end the search. */
const LOSS_INCREASE_TOLERANCE = 2;

/** Returns the summed log loss of the out-of-fold margins, before and after calibration. */
function computeOutOfFoldLosses(
  { foldRows, problem }: DesignMatrix,
  laneFits: LaneFit[],
): { raw: number; calibrated: number } {
  const margins = new Float64Array(foldRows.length);
  for (const [i, row] of foldRows.entries()) margins[i] = laneFits[problem.folds[row]!]!.margins[row]!;
  const labels = foldRows.map((row) => problem.labels[row]!);
  const computeLogLoss = ({ intercept, slope }: LogisticCoefficients) => {
    let loss = 0;
    for (let i = 0; i < margins.length; i++)
      loss -= Math.log(Math.max(1e-9, sigmoid((labels[i] ? 1 : -1) * (intercept + slope * margins[i]!))));
    return loss;
  };
  const raw = computeLogLoss({ intercept: 0, slope: 1 });
  // Calibration may correct an underconfident (over-regularized) model, but must not hide an overfitted one.
  const calibration = fitUnivariateLogistic(margins, labels);
  return { raw, calibrated: calibration && calibration.slope > 1 ? computeLogLoss(calibration) : raw };
}

/**
 * Fits `hyperparameters` in order, from the strongest penalty on, until the out-of-fold loss clearly rises. Selects by the
 * calibrated loss, because the model's risks are calibrated. `weights` are those of the final lane.
 */
export function searchRegularizationPath(
  design: DesignMatrix,
  hyperparameters: number[],
  fit: (hyperparameter: number) => LaneFit[],
  reportProgress: TaskProgressCallback,
): TuningResult & Pick<LinearSolution, "weights" | "outOfFoldProbabilities"> {
  let best: ReturnType<typeof searchRegularizationPath> | undefined;
  let minRawLoss = Infinity;
  for (const [index, hyperparameter] of hyperparameters.entries()) {
    const laneFits = fit(hyperparameter);
    const { raw, calibrated } = computeOutOfFoldLosses(design, laneFits);
    reportProgress((index + 1) / hyperparameters.length);
    if (raw > minRawLoss + LOSS_INCREASE_TOLERANCE) break;
    minRawLoss = Math.min(minRawLoss, raw);
    if (best && calibrated >= best.loss) continue;
    best = {
      hyperparameter,
      loss: calibrated,
      outOfFoldProbabilities: computeOutOfFoldProbabilities(design, laneFits),
      termWeights: laneFits.map(({ weights }) =>
        Float64Array.of(...weights.subarray(0, design.termColumns.length), weights.at(-1)!),
      ),
      weights: laneFits[FINAL_LANE]!.weights.slice(),
    };
  }
  return best!;
}

/** Returns the lane's weights from `baseline`, a fit of the coded fields alone, with zeros for the words. */
export function getBaselineWeights(
  { columnCount }: DesignMatrix,
  baseline: TuningResult,
  lane: number,
): CoefficientVector {
  const termWeights = baseline.termWeights[lane]!;
  const weights = new Float64Array(columnCount + 1);
  weights.set(termWeights.subarray(0, -1));
  weights[columnCount] = termWeights.at(-1)!;
  return weights;
}
