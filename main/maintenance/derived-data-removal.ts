import type { PatientRecordIds } from "../classify/dataset-repository.ts";
import { deleteModelsTrainedOn } from "../classify/run-repository.ts";
import { deletePatientContacts } from "../deployment/contacts/contact-repository.ts";
import { deleteFrozenModel, listEntriesTrainedOn } from "../deployment/registry/frozen-model-repository.ts";
import { removePatientsFromOrigins } from "../deployment/registry/origin-repository.ts";
import { findRefreezeOffer, type RefreezeOffer, saveRefreezePlan } from "../deployment/registry/refreeze-plan.ts";
import { selectedPredictorCache } from "../deployment/registry/selected-predictor.ts";
import { deleteReviewCaches } from "../deployment/review/review-repository.ts";
import { deletePatientScores } from "../deployment/scoring/batch-repository.ts";
import { anonymizeExportCounts } from "../evaluate/differencing/export-counts-repository.ts";
import { UserError } from "../lib/errors.ts";
import { formatList } from "../lib/format.ts";
import { lastMonitoring, lastValidation } from "../report/deployment/saved-reports.ts";
import { screenReportCache } from "../report/report-settings.ts";
import type { Database } from "../storage/study.ts";

export interface DerivedDataRemovalResult {
  runCount: number;
  scoreCount: number;
  frozenModelNames: string[];
  /** Null unless the active model was deleted and can be built again. */
  refreezeOffer: RefreezeOffer | null;
}

/**
 * Deletes the models that were trained on a patient's records, and the patient's predictions and scores. Deleting a frozen model
 * cannot be undone, so it requires `canDeleteFrozen`. Call `eraseDeletedData` after the commit.
 */
export function deleteDerivedPatientData(
  db: Database,
  recordIds: PatientRecordIds,
  canDeleteFrozen = false,
): DerivedDataRemovalResult {
  const frozenModels = listEntriesTrainedOn(db, recordIds);
  const frozenModelNames = frozenModels.map(({ name }) => name);
  if (frozenModels.length > 0 && !canDeleteFrozen) {
    throw new UserError(
      "needs_decision",
      `Removing this patient deletes each frozen model that was trained on them: ${formatList(frozenModelNames)}. ` +
        "Nothing was removed. To continue, confirm the deletion of frozen models (--delete-frozen).",
    );
  }
  saveRefreezePlan(db, frozenModels);
  for (const frozenModel of frozenModels) deleteFrozenModel(db, frozenModel);
  removePatientsFromOrigins(db, recordIds);
  anonymizeExportCounts(db, recordIds.patientIds);
  // These can contain the patient's words, or figures that depend on this patient alone.
  for (const setting of [screenReportCache, selectedPredictorCache, lastValidation, lastMonitoring]) setting.remove(db);
  deleteReviewCaches(db);
  return {
    runCount: deleteModelsTrainedOn(db, recordIds),
    scoreCount: deletePatientContacts(db, recordIds) + deletePatientScores(db, recordIds),
    frozenModelNames,
    refreezeOffer: frozenModels.some(({ isActive }) => isActive) ? findRefreezeOffer(db) : null,
  };
}
