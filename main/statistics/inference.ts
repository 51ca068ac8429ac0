import { sumSimple } from "simple-statistics";

/** The 0.975 quantile of the standard normal distribution. */
export const Z95 = 1.959963984540054;

/** Returns Holm-adjusted p-values in the input's order, as statsmodels' `multipletests(method="holm")` does. */
export function adjustPValuesHolm(pValues: number[]): number[] {
  const adjusted = [...pValues];
  const ascending = [...pValues.entries()].sort(([, a], [, b]) => a - b);
  let runningMax = 0;
  for (const [rank, [index, pValue]] of ascending.entries()) {
    runningMax = Math.max(runningMax, Math.min(1, pValue * (pValues.length - rank)));
    adjusted[index] = runningMax;
  }
  return adjusted;
}

export interface EffectEstimate {
  value: number;
  standardError: number;
}

export interface RandomEffectsEstimate extends EffectEstimate {
  /** I²: the fraction of the total variance that is between studies. */
  heterogeneity: number;
}

/** `tauSquared` is the between-study variance; 0 gives the fixed-effect model. */
function computeInverseVarianceMean(estimates: EffectEstimate[], tauSquared: number) {
  const weights = estimates.map(({ standardError }) => 1 / (standardError ** 2 + tauSquared));
  const totalWeight = sumSimple(weights);
  const mean = sumSimple(estimates.map(({ value }, i) => weights[i]! * value)) / totalWeight;
  return { weights, totalWeight, mean };
}

/** Pools two or more estimates with the DerSimonian-Laird random-effects model. */
export function poolRandomEffects(estimates: EffectEstimate[]): RandomEffectsEstimate {
  const fixedEffect = computeInverseVarianceMean(estimates, 0);
  const cochranQ = sumSimple(
    estimates.map(({ value }, i) => fixedEffect.weights[i]! * (value - fixedEffect.mean) ** 2),
  );
  const excessQ = Math.max(0, cochranQ - (estimates.length - 1));
  const squaredWeightSum = sumSimple(fixedEffect.weights.map((weight) => weight ** 2));
  const tauSquared = excessQ / (fixedEffect.totalWeight - squaredWeightSum / fixedEffect.totalWeight);
  const randomEffects = computeInverseVarianceMean(estimates, tauSquared);
  return {
    value: randomEffects.mean,
    standardError: Math.sqrt(1 / randomEffects.totalWeight),
    heterogeneity: excessQ > 0 ? excessQ / cochranQ : 0,
  };
}
