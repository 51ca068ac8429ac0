export function sigmoid(x: number): number {
  return 1 / (1 + Math.exp(-x));
}

/** Clips `probability` to [1e-12, 1 - 1e-12], so that the result is finite. */
export function logit(probability: number): number {
  const clipped = Math.min(1 - 1e-12, Math.max(1e-12, probability));
  return Math.log(clipped / (1 - clipped));
}

export interface LogisticCoefficients {
  intercept: number;
  slope: number;
}

interface UnivariateLogisticOptions {
  /** Strength of the L2 penalty on the slope. */
  slopePenalty?: number;
  /** Strength of the L2 penalty on the intercept. */
  interceptPenalty?: number;
  /** Holds the slope at this value and fits only the intercept. */
  fixedSlope?: number;
  /** Log odds added to each observation's linear predictor. */
  offsets?: ArrayLike<number>;
}

const MAX_ITERATIONS = 100;
const STEP_TOLERANCE = 1e-10;
/** Far from the optimum, a full Newton step can overshoot. */
const MAX_STEP_SIZE = 2;

/**
 * Fits a logistic regression of `labels` on `scores` by Newton's method. Returns undefined if there is no finite
 * solution: a single class, constant scores, or perfect separation.
 */
export function fitUnivariateLogistic(
  scores: ArrayLike<number>,
  labels: ArrayLike<number>,
  { slopePenalty = 0, interceptPenalty = 0, fixedSlope, offsets }: UnivariateLogisticOptions = {},
): LogisticCoefficients | undefined {
  const fitsSlope = fixedSlope === undefined;
  let intercept = 0;
  let slope = fixedSlope ?? 0;
  for (let iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
    // The gradient (score) and the information matrix of the penalized log-likelihood.
    let interceptGradient = -interceptPenalty * intercept;
    let slopeGradient = -slopePenalty * slope;
    let interceptInformation = interceptPenalty;
    let crossInformation = 0;
    let slopeInformation = slopePenalty;
    for (let i = 0; i < scores.length; i++) {
      const score = scores[i]!;
      const probability = sigmoid((offsets?.[i] ?? 0) + intercept + slope * score);
      const residual = labels[i]! - probability;
      const weight = probability * (1 - probability);
      interceptGradient += residual;
      slopeGradient += residual * score;
      interceptInformation += weight;
      crossInformation += weight * score;
      slopeInformation += weight * score * score;
    }
    const determinant = interceptInformation * slopeInformation - crossInformation * crossInformation;
    const isSingular = fitsSlope && determinant <= 1e-12 * interceptInformation * slopeInformation;
    if (interceptInformation < 1e-9 || isSingular) return undefined;
    const interceptStep = fitsSlope
      ? (slopeInformation * interceptGradient - crossInformation * slopeGradient) / determinant
      : interceptGradient / interceptInformation;
    const slopeStep = fitsSlope
      ? (interceptInformation * slopeGradient - crossInformation * interceptGradient) / determinant
      : 0;
    const stepSize = Math.max(Math.abs(interceptStep), Math.abs(slopeStep));
    const damping = Math.min(1, MAX_STEP_SIZE / stepSize);
    intercept += damping * interceptStep;
    slope += damping * slopeStep;
    if (stepSize < STEP_TOLERANCE) return { intercept, slope };
  }
  return undefined;
}
