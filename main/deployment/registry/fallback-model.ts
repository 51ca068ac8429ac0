// The model of coded fields alone, which scores a stay that has no discharge summary.
import { type Calibration, computeRisk } from "../../classify/calibration.ts";
import { createTermScorer } from "../../classify/families/history.ts";
import { computeTermMargins, type ModelTerm } from "../../classify/linear/terms.ts";
import type { Scorer } from "../../classify/scorer.ts";
import { createCohortRow, type InpatientStay } from "../../cohort/assemble.ts";
import { type CodedFields, extractCodedFields } from "../../cohort/coded-fields.ts";
import type { CohortRules } from "../../cohort/rules.ts";
import { computeUtilizationHistories } from "../../cohort/utilization-history.ts";
import { sigmoid } from "../../statistics/logistic.ts";
import type { EncounterHistory } from "../inference.ts";

/** One logistic regression for all sites. It is small, so it is stored in the predictor and has no weight file. */
export interface FallbackModel {
  terms: ModelTerm[];
  /** One for each term, followed by the intercept. */
  weights: number[];
  calibration: Calibration;
  /** To two decimals. Null if the test split is too small to disclose it. */
  testAuroc: number | null;
}

/** The scorer's probabilities are uncalibrated. */
export function createFallbackScorer({ terms, weights }: FallbackModel): Scorer {
  return createTermScorer(terms, Float32Array.from(weights));
}

/** Returns the calibrated risk of each of `stays`, in the same order. */
export function predictFallbackRisks(
  { terms, weights, calibration }: Omit<FallbackModel, "testAuroc">,
  stays: { fields: CodedFields }[],
): number[] {
  const margins = computeTermMargins(terms, Float32Array.from(weights), stays);
  return margins.map((margin) => computeRisk(sigmoid(margin), calibration));
}

/** The reader returns a stay's coded fields without those of its note, for training and scoring alike. */
export function createStayFieldReader(
  { stays, emergencyVisits }: EncounterHistory,
  rules: CohortRules,
): (stay: InpatientStay) => CodedFields {
  const histories = computeUtilizationHistories(stays, emergencyVisits);
  return (stay) => extractCodedFields(createCohortRow(stay, undefined, rules), histories.get(stay.encounter_id));
}
