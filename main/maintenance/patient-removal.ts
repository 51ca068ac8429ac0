import { setTimeout } from "node:timers/promises";
import { rebuildCohortAfterRemoval } from "../cohort/build.ts";
import { listDroppedPatientIds } from "../deployment/drops/patient-history.ts";
import { ImportedPatientData } from "../ingest/removal/patient-data.ts";
import { resolvePatientId } from "../ingest/repositories/patient-repository.ts";
import { createRemovalLookup } from "../ingest/repositories/removal-repository.ts";
import { UserError } from "../lib/errors.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { recordJobAuditEvent } from "../storage/audit.ts";
import type { Database, Study } from "../storage/study.ts";
import { deleteDerivedPatientData } from "./derived-data-removal.ts";
import { eraseDeletedData, pendingErasureSetting } from "./erasure.ts";
import { formatPatientRemoval, type PatientRemovalResult } from "./patient-removal-result.ts";

export interface PatientRemovalRequest {
  /** Any of the patient's ids. */
  patient: string;
  /** Whether the user has agreed to delete the frozen models that were trained on the patient. */
  deleteFrozen?: boolean;
}

/** Each attempt waits up to half a second for readers, so this is about 30 seconds. */
const MAX_ERASURE_ATTEMPTS = 60;

/** Must run in a transaction, so that the audit entry commits together with the deletion. */
function deletePatientRows(
  db: Database,
  { patient: patientId, deleteFrozen }: PatientRemovalRequest,
): PatientRemovalResult {
  const resolvedId = resolvePatientId(db, patientId);
  const importedData = new ImportedPatientData(db, resolvedId, listDroppedPatientIds(db, resolvedId));
  const recordIds = { patientIds: [...importedData.ids.patientIds], noteIds: [...importedData.ids.noteIds] };
  const { scoreCount, ...deletedModels } = deleteDerivedPatientData(db, recordIds, deleteFrozen);
  if (importedData.isEmpty && scoreCount === 0) {
    const auditDetail = pendingErasureSetting.read(db);
    if (auditDetail && createRemovalLookup(db)?.("patient", patientId)) return { status: "resumed", auditDetail };
    throw new UserError("not_found", "The study has no patient with that id.");
  }
  const { noteCount, encounterCount } = importedData.erase();
  rebuildCohortAfterRemoval(db);
  const result: PatientRemovalResult = { status: "removed", noteCount, encounterCount, ...deletedModels };
  const auditDetail = formatPatientRemoval(result);
  recordJobAuditEvent(db, "remove", auditDetail);
  pendingErasureSetting.write(db, auditDetail);
  return result;
}

/** Removes a patient under all of their ids, with the data derived from them and the models trained on them. */
export async function removePatient(
  study: Study,
  request: PatientRemovalRequest,
  progress: ProgressReporter,
  maxErasureAttempts = MAX_ERASURE_ATTEMPTS,
): Promise<PatientRemovalResult> {
  const { db } = study;
  progress.startPhase("Removing the patient", 0);
  const result = db.transaction(() => deletePatientRows(db, request)).immediate();
  for (let attempt = 1; !eraseDeletedData(study); attempt++) {
    if (attempt >= maxErasureAttempts) {
      throw new UserError(
        "busy",
        "The patient's rows are deleted, but an export is still reading them, so their data is still in the database " +
          "file. Wait for the export to finish, or stop it. The removal completes when the study is next opened.",
      );
    }
    progress.startPhase("Waiting for an export to finish", 0);
    // Yields to the event loop, so the worker can send progress and notice its parent's exit.
    await setTimeout(0);
  }
  return result;
}
