import { mean } from "simple-statistics";
import { computeAuroc } from "../statistics/ranking.ts";
import { bootstrapMetrics, computePercentileInterval, type IntervalEstimate } from "./bootstrap.ts";
import { countOutcomeCells } from "./disclosure.ts";
import { createEvaluationSample, type PatientOutcome, type RunScores } from "./evaluation-sample.ts";

/** Enough for an interval with two decimals. */
export const EXPLORATORY_RESAMPLE_COUNT = 500;
const MIN_CLASS_PATIENT_COUNT = 5;

/** Returns whether each class has enough patients to estimate an AUROC's variance. */
export function canEstimateAuroc(notes: PatientOutcome[]): boolean {
  const { positives, negatives } = countOutcomeCells(notes);
  return Math.min(positives.patientCount, negatives.patientCount) >= MIN_CLASS_PATIENT_COUNT;
}

/** Returns the mean AUROC of `runs` with its bootstrap interval, or null unless `notes` has both classes. */
export function estimateAuroc(
  notes: PatientOutcome[],
  runs: RunScores[],
  resampleCount?: number,
): IntervalEstimate | null {
  const sample = createEvaluationSample(notes);
  const aurocs = runs.flatMap(({ probabilities }) => computeAuroc(probabilities, sample.labels) ?? []);
  if (aurocs.length === 0) return null;
  const [distributions] = bootstrapMetrics(sample, [{ model: "", input: "", runs }], resampleCount);
  return { mean: mean(aurocs), interval: computePercentileInterval(distributions!.auroc) };
}

export function estimateExploratoryAuroc(notes: PatientOutcome[], runs: RunScores[]): IntervalEstimate | null {
  return estimateAuroc(notes, runs, EXPLORATORY_RESAMPLE_COUNT);
}
