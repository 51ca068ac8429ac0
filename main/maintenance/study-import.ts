import { runImport, type TableObserver } from "../ingest/import-files.ts";
import type { ImportOptions } from "../ingest/import-options.ts";
import type { ImportNotice, ImportResult } from "../ingest/import-result.ts";
import { inheritValueMeanings, listAnsweredMappings, saveMappings } from "../ingest/mapping/saved-mappings.ts";
import { extendRemovals } from "../ingest/removal/extend-removals.ts";
import { UserError } from "../lib/errors.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import type { Study } from "../storage/study.ts";

/** Removes the rows that earlier imports stored before their IDs were known to be a removed patient's. */
async function removeStoredRows(study: Study, patientId: string, progress: ProgressReporter): Promise<ImportNotice> {
  // Removal loads every stage, which an ordinary import does not need.
  const { removePatient } = await import("./patient-removal.ts");
  try {
    await removePatient(study, { patient: patientId }, progress);
    return { kind: "removedPatientErased" };
  } catch (error) {
    // The import has committed, and only the user may agree to delete a frozen model.
    if (!(error instanceof UserError) || error.errorCode !== "needs_decision") throw error;
    return { kind: "removedPatientInFrozenModel" };
  }
}

/** Imports files into the study, saves the user's mappings, and completes the removals that the files show to be incomplete. */
export async function importIntoStudy(
  study: Study,
  options: ImportOptions,
  progress: ProgressReporter,
  onTable?: TableObserver,
): Promise<ImportResult> {
  const { db } = study;
  const mappings = inheritValueMeanings(db, options.mappings) ?? listAnsweredMappings(db);
  const { result, userMappings, skippedPatients } = await runImport(db, { ...options, mappings }, progress, {
    onTable,
  });
  saveMappings(db, [...userMappings, ...mappings]);
  for (const patientId of skippedPatients ? extendRemovals(db, skippedPatients) : []) {
    const notice = await removeStoredRows(study, patientId, progress);
    if (!result.notices.some(({ kind }) => kind === notice.kind)) result.notices.push(notice);
  }
  return result;
}
