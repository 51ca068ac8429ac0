// Records the patients behind a new frozen model, for the differencing guard of its model card and its model file.
import { createCountGroup } from "../../evaluate/differencing/count-groups.ts";
import { insertModelCounts } from "../../evaluate/differencing/export-counts-repository.ts";
import type { Database } from "../../storage/study.ts";
import { type LabeledPrediction, listPerformanceCountGroups } from "../performance.ts";
import type { FrozenModel } from "./frozen-model.ts";
import type { SeenData } from "./origin-repository.ts";

/** `testPredictions` are those behind the model's test results. */
export function recordModelCounts(
  db: Database,
  { uuid, name }: FrozenModel,
  { notes, fallbackPatientIds }: SeenData,
  testPredictions: LabeledPrediction[],
): void {
  insertModelCounts(db, uuid, "card", {
    title: `the model card of ${name}`,
    groups: listPerformanceCountGroups("test stays", testPredictions),
  });
  const trainingNotes = notes.filter(({ isTrainedOn }) => isTrainedOn);
  const trainingGroups = [
    createCountGroup("training stays", trainingNotes),
    { name: "fallback model's training stays", patientIds: fallbackPatientIds },
  ].filter(({ patientIds }) => patientIds.length > 0);
  // Weights show no count, but two sets of weights reveal the data of the patients by which they differ.
  insertModelCounts(db, uuid, "weights", {
    title: `the model file of ${name}`,
    groups: trainingGroups.map((group) => ({ ...group, scope: group.name })),
  });
}
