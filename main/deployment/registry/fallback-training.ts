// Fits the fallback model. Stays without a usable note often have another readmission rate, so it learns from those too.
import { fitCalibration } from "../../classify/calibration.ts";
import { TERM_C_VALUES } from "../../classify/families/history.ts";
import { assignFolds } from "../../classify/folds.ts";
import { fitLogistic } from "../../classify/linear/logistic.ts";
import { buildTermColumns, fitTerms } from "../../classify/linear/terms.ts";
import type { CohortRules, Split } from "../../cohort/rules.ts";
import { listEmergencyVisits, listInpatientStays } from "../../cohort/source-record-repository.ts";
import { DisclosureControl } from "../../evaluate/disclosure.ts";
import { toEpochDay } from "../../lib/calendar.ts";
import { computeAuroc } from "../../statistics/ranking.ts";
import type { Database } from "../../storage/study.ts";
import { listFallbackCohortRows } from "./dataset-note-repository.ts";
import { createStayFieldReader, type FallbackModel } from "./fallback-model.ts";

export interface FallbackFit {
  /** Null if the stays have no coded fields, or only one outcome. */
  model: FallbackModel | null;
  trainingPatientIds: string[];
}

/**
 * A split by time leaves the stays without a note unassigned. Such a stay joins the train split if it precedes the end
 * of the dev split and its patient is not in the test split. Otherwise it is dropped.
 */
function fillMissingSplits<Row extends { patient_id: string; split: Split | null; dischargeDay: number }>(
  rows: Row[],
): (Row & { split: Split })[] {
  const testPatientIds = new Set<string>();
  let lastTrainingDay = -Infinity;
  for (const { split, patient_id, dischargeDay } of rows) {
    if (split === "test") testPatientIds.add(patient_id);
    else if (split !== null) lastTrainingDay = Math.max(lastTrainingDay, dischargeDay);
  }
  return rows.flatMap((row) => {
    const canTrain = row.dischargeDay <= lastTrainingDay && !testPatientIds.has(row.patient_id);
    const split = row.split ?? (canTrain ? "train" : null);
    return split ? [{ ...row, split }] : [];
  });
}

function loadExamples(db: Database, rules: CohortRules) {
  const stays = listInpatientStays(db);
  const readFields = createStayFieldReader({ stays, emergencyVisits: listEmergencyVisits(db) }, rules);
  const stayById = new Map(stays.map((stay) => [stay.encounter_id, stay]));
  const rows = listFallbackCohortRows(db).flatMap(({ encounter_id, ...row }) => {
    const stay = stayById.get(encounter_id);
    // A note with an imported label may have no stay, or refer to that of another patient.
    if (stay?.patient_id !== row.patient_id) return [];
    return { ...row, fields: readFields(stay), dischargeDay: toEpochDay(stay.discharged ?? stay.admitted) };
  });
  return fillMissingSplits(rows);
}

/** Trains and calibrates as the history family does, on the eligible stays outside the test split. Requires a current cohort. */
export function fitFallbackModel(db: Database, rules: CohortRules): FallbackFit {
  const noFit: FallbackFit = { model: null, trainingPatientIds: [] };
  const examples = loadExamples(db, rules);
  const selectTraining = <Value>(values: Iterable<Value>) =>
    [...values].filter((_, row) => examples[row]!.split !== "test");
  const trainingExamples = selectTraining(examples);
  const trainingLabels = trainingExamples.map(({ label }) => label);
  const { terms } = fitTerms(trainingExamples);
  if (terms.every(({ field }) => field === "site") || new Set(trainingLabels).size < 2) return noFit;

  const problem = { ...assignFolds(examples), termColumns: buildTermColumns(terms, examples), cValues: TERM_C_VALUES };
  const solution = fitLogistic(problem, () => {});
  const calibration = fitCalibration(selectTraining(solution.outOfFoldProbabilities), trainingLabels);
  if (!calibration) return noFit;

  const testRows = examples.flatMap((example, row) =>
    example.split === "test" ? { ...example, score: solution.probabilities[row]! } : [],
  );
  const testAuroc = computeAuroc(
    testRows.map(({ score }) => score),
    testRows.map(({ label }) => label),
  );
  const canDisclose = testAuroc !== undefined && new DisclosureControl(true).canReportMetrics(testRows);
  return {
    model: {
      terms,
      weights: [...Float32Array.from(solution.weights)],
      calibration,
      testAuroc: canDisclose ? Number(testAuroc.toFixed(2)) : null,
    },
    trainingPatientIds: [...new Set(trainingExamples.map(({ patient_id }) => patient_id))],
  };
}
