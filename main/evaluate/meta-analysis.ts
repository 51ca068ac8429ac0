// Random-effects meta-analysis across sites. Each standard error is derived from the width of the 95% interval.
import { errorFunction, probit } from "simple-statistics";
import { poolRandomEffects, Z95 } from "../statistics/inference.ts";
import { logit, sigmoid } from "../statistics/logistic.ts";
import type { Interval } from "./bootstrap.ts";
import {
  type AdjustedDifference,
  applyHolmProcedure,
  PLANNED_QUESTIONS,
  type PlannedComparison,
  type PlannedQuestion,
} from "./comparisons.ts";
import type { DifferenceTest } from "./paired-comparison.ts";

interface SiteEstimate {
  mean: number | null;
  interval: Interval | null;
}

export interface PooledEstimate {
  mean: number;
  interval: Interval;
  /** I²: the fraction of the total variance that is between sites. */
  heterogeneity: number;
  siteCount: number;
}

export type PooledComparison = AdjustedDifference &
  Pick<PooledEstimate, "heterogeneity" | "siteCount"> & { question: PlannedQuestion };

function mapInterval([low, high]: Interval, transform: (limit: number) => number): Interval {
  return [transform(low), transform(high)];
}

/** Returns null unless at least two `estimates` have an interval of positive width. */
export function poolEstimates(estimates: SiteEstimate[]): PooledEstimate | null {
  const effects = estimates.flatMap(({ mean, interval }) => {
    if (mean === null || !interval) return [];
    const [low, high] = interval;
    return low < high ? [{ value: mean, standardError: (high - low) / (2 * Z95) }] : [];
  });
  if (effects.length < 2) return null;
  const { value, standardError, heterogeneity } = poolRandomEffects(effects);
  return {
    mean: value,
    interval: [value - Z95 * standardError, value + Z95 * standardError],
    heterogeneity,
    siteCount: effects.length,
  };
}

/** Pools on the logit scale. An AUROC whose interval reaches 0 or 1 has no finite standard error there, and is omitted. */
export function poolAurocs(aurocs: SiteEstimate[]): PooledEstimate | null {
  const logitEstimates = aurocs.flatMap(({ mean, interval }) =>
    mean !== null && interval && interval[0] > 0 && interval[1] < 1
      ? [{ mean: logit(mean), interval: mapInterval(interval, logit) }]
      : [],
  );
  const pooled = poolEstimates(logitEstimates);
  return pooled && { ...pooled, mean: sigmoid(pooled.mean), interval: mapInterval(pooled.interval, sigmoid) };
}

function runWaldTest({ mean, interval }: PooledEstimate): DifferenceTest {
  const standardError = (interval[1] - mean) / Z95;
  return {
    difference: mean,
    interval,
    p: 1 - errorFunction(Math.abs(mean) / standardError / Math.SQRT2),
    computeInterval(alpha) {
      const margin = -probit(alpha / 2) * standardError;
      return [mean - margin, mean + margin];
    },
  };
}

/** Pools each planned question over the sites that tested it, and applies Holm's correction across the questions. */
export function poolComparisons(
  comparisons: Pick<PlannedComparison, "question" | "difference" | "interval">[],
): PooledComparison[] {
  const pooledQuestions = PLANNED_QUESTIONS.flatMap((question) => {
    const siteComparisons = comparisons.filter((comparison) => comparison.question === question);
    const pooled = poolEstimates(siteComparisons.map(({ difference, interval }) => ({ mean: difference, interval })));
    return pooled ? [{ question, ...pooled }] : [];
  });
  const adjusted = applyHolmProcedure(pooledQuestions.map(runWaldTest));
  return pooledQuestions.map(({ question, heterogeneity, siteCount }, index) => ({
    question,
    ...adjusted[index]!,
    heterogeneity,
    siteCount,
  }));
}
