// Fits a non-negative linear ensemble of the base models' held-out log odds, by forward selection from one model.
import { mean, sampleCovariance, sampleVariance, standardDeviation } from "simple-statistics";
import { fitUnivariateLogistic, sigmoid } from "../statistics/logistic.ts";

/** The ensemble's log odds are `intercept` plus the weighted sum of the base models' log odds. */
export interface EnsembleWeights {
  intercept: number;
  weights: number[];
}

export interface EnsembleData {
  /** By base model and row: the calibrated held-out log odds, or NaN where the model has none. */
  logOdds: Float64Array[];
  labels: number[];
  /** The rows to fit on. */
  rows: number[];
}

/** A model is added only if its score test exceeds this, and its weight is shrunk toward 0 near it. */
const MIN_Z_SCORE = 2;
const MIN_ROW_COUNT = 20;
/** Normal priors with standard deviations of 1 on a model's coefficient per standard deviation, and 0.2 on the intercept's change. */
const PRIORS = { slopePenalty: 1, interceptPenalty: 25 };

/** Returns the log odds of `row`, which is NaN if a model with a positive weight has none. */
export function predictEnsemble({ intercept, weights }: EnsembleWeights, logOdds: Float64Array[], row: number): number {
  return weights.reduce((sum, weight, model) => (weight > 0 ? sum + weight * logOdds[model]![row]! : sum), intercept);
}

/** Rao's score test of adding `predictor` to a logistic model with the log odds `offsets`. */
function computeScoreTestZ(predictor: number[], offsets: number[], labels: number[]): number {
  let score = 0;
  let information = 0;
  for (const [i, value] of predictor.entries()) {
    const risk = sigmoid(offsets[i]!);
    score += (labels[i]! - risk) * value;
    information += risk * (1 - risk) * value ** 2;
  }
  return score / Math.sqrt(information);
}

interface CandidateTest {
  model: number;
  zScore: number;
  /** Returns the ensemble with the model added. */
  addToEnsemble(): EnsembleWeights;
}

/** Tests the part of the model's log odds that is uncorrelated with the ensemble's. Returns undefined if there is too little. */
function testCandidate(ensemble: EnsembleWeights, model: number, data: EnsembleData): CandidateTest | undefined {
  const modelColumn = data.logOdds[model]!;
  const rows = data.rows.filter(
    (row) => !Number.isNaN(modelColumn[row]! + predictEnsemble(ensemble, data.logOdds, row)),
  );
  if (rows.length < MIN_ROW_COUNT) return undefined;
  const labels = rows.map((row) => data.labels[row]!);
  const modelLogOdds = rows.map((row) => modelColumn[row]!);
  const offsets = rows.map((row) => predictEnsemble(ensemble, data.logOdds, row));
  const regressionSlope = sampleCovariance(modelLogOdds, offsets) / sampleVariance(offsets) || 0;
  const residuals = modelLogOdds.map((value, i) => value - regressionSlope * offsets[i]!);
  const residualMean = mean(residuals);
  const residualScale = standardDeviation(residuals);
  if (residualScale < 1e-6) return undefined;
  const standardized = residuals.map((value) => (value - residualMean) / residualScale);
  const zScore = computeScoreTestZ(standardized, offsets, labels);

  const addToEnsemble = (): EnsembleWeights => {
    const fit = fitUnivariateLogistic(standardized, labels, { ...PRIORS, offsets }) ?? { intercept: 0, slope: 0 };
    const shrinkage = 1 - (MIN_Z_SCORE / zScore) ** 2;
    const modelWeight = Math.max(0, (shrinkage * fit.slope) / residualScale);
    const ensembleScale = Math.max(0, 1 - modelWeight * regressionSlope);
    const interceptShift =
      shrinkage * fit.intercept + (1 - ensembleScale) * mean(offsets) - modelWeight * mean(modelLogOdds);
    return {
      intercept: ensembleScale * ensemble.intercept + interceptShift,
      weights: ensemble.weights.map((weight) => ensembleScale * weight).with(model, modelWeight),
    };
  };
  return { model, zScore, addToEnsemble };
}

/** Starts from `initialModel`. From each list in `candidateStages` in turn, it adds the most significant model until none is. */
export function fitEnsemble(data: EnsembleData, initialModel: number, candidateStages: number[][]): EnsembleWeights {
  let ensemble: EnsembleWeights = {
    intercept: 0,
    weights: data.logOdds.map((_, model) => Number(model === initialModel)),
  };
  for (const stage of candidateStages) {
    const candidates = new Set(stage.filter((model) => model !== initialModel));
    for (;;) {
      const [best] = [...candidates]
        .flatMap((model) => testCandidate(ensemble, model, data) ?? [])
        .filter(({ zScore }) => zScore > MIN_Z_SCORE)
        .sort((a, b) => b.zScore - a.zScore);
      if (!best) break;
      ensemble = best.addToEnsemble();
      candidates.delete(best.model);
    }
  }
  return ensemble;
}
