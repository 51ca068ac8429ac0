// Aggregates a validation run into the metrics that an audience may see.
import { type CountGroup, createOutcomeGroups } from "../../evaluate/differencing/count-groups.ts";
import { type DisclosedCount, DisclosureControl } from "../../evaluate/disclosure.ts";
import type { MetricSummary } from "../../evaluate/model-metrics.ts";
import {
  computePerformance,
  computeSitePerformance,
  type GroupPerformance,
  listPerformanceCountGroups,
  partitionIfDisclosable,
  type Performance,
} from "../performance.ts";
import type { ValidationRun } from "./validate.ts";

export interface ValidationMetrics {
  modelName: string;
  /** The AUROC on the model card. */
  testAuroc: MetricSummary;
  /** Before recalibration. */
  overall: Performance;
  /** After cross-fitted recalibration. Null if there are too few stays. */
  recalibrated: Performance | null;
  bySite: GroupPerformance[];
  /** Split by whether the model was trained on an earlier stay of the patient. Null if either group is empty or too small. */
  byPatientGroup: { new: Performance; returning: Performance } | null;
  /** The notes from which label leakage was redacted. Null if there are none. */
  redaction: { noteCount: DisclosedCount; isRounded: boolean } | null;
  missingFields: string[];
  skippedFilters: string[];
  hasSummaryFailures: boolean;
  mayOverlapTraining: boolean;
}

function partitionByReturningPatient({ predictions }: ValidationRun, disclosure: DisclosureControl) {
  return partitionIfDisclosable(predictions, ({ isReturningPatient }) => isReturningPatient, disclosure);
}

/** Returns the groups behind the counts of the shareable metrics. */
export function listValidationCountGroups(validation: ValidationRun): CountGroup[] {
  const groups = listPerformanceCountGroups("validation stays", validation.predictions);
  const patientGroups = partitionByReturningPatient(validation, new DisclosureControl(true));
  if (!patientGroups) return groups;
  return [
    ...groups,
    ...createOutcomeGroups("new patients' stays", patientGroups.others),
    ...createOutcomeGroups("returning patients' stays", patientGroups.matching),
  ];
}

export function computeValidationMetrics(validation: ValidationRun, disclosure: DisclosureControl): ValidationMetrics {
  const { model, predictions, recalibratedPredictions } = validation;
  const patientGroups = partitionByReturningPatient(validation, disclosure);
  const redactedPredictions = predictions.filter(({ isRedacted }) => isRedacted);
  return {
    modelName: model.name,
    testAuroc: model.testResults.overall.auroc,
    overall: computePerformance(predictions, disclosure),
    recalibrated: recalibratedPredictions ? computePerformance(recalibratedPredictions, disclosure) : null,
    bySite: computeSitePerformance(predictions, disclosure),
    byPatientGroup: patientGroups
      ? {
          new: computePerformance(patientGroups.others, disclosure),
          returning: computePerformance(patientGroups.matching, disclosure),
        }
      : null,
    redaction:
      redactedPredictions.length > 0
        ? { noteCount: disclosure.roundCount(redactedPredictions), isRounded: disclosure.isEnabled }
        : null,
    missingFields: validation.missingFields,
    skippedFilters: validation.skippedFilters,
    hasSummaryFailures: validation.hasSummaryFailures,
    mayOverlapTraining: validation.mayOverlapTraining,
  };
}
