import type { Database } from "../../storage/study.ts";
import { getPatientId, toOptionalString } from "../records/record-fields.ts";
import { createPatientLookup, findStoredPatientIds, hasEncounterRecords } from "../repositories/patient-repository.ts";
import { insertRemoval } from "../repositories/removal-repository.ts";
import type { RemovedPatientMatches } from "./removed-patient-filter.ts";

/**
 * Adds to each removal the IDs that an import's skipped rows have revealed, so that a later note with only such an ID is
 * skipped too. Returns the patients of whom an earlier import has stored rows under those IDs.
 */
export function extendRemovals(db: Database, { removalIdByPatient, rows }: RemovedPatientMatches): string[] {
  const lookup = createPatientLookup(db);
  const rowsByPatient = Map.groupBy(rows, getPatientId);
  const extendRemoval = ([patientId, removalId]: [string, number]) => {
    const patientRows = rowsByPatient.get(patientId) ?? [];
    // Another site can use the same ID for a patient who remains in the study.
    const encounterIds = patientRows
      .flatMap(({ recordType, key, fields }) =>
        recordType === "stay" ? key : (toOptionalString(fields.encounter_id) ?? []),
      )
      .filter((encounterId) => lookup.findByStay(encounterId) === undefined);
    const noteIds = patientRows
      .flatMap(({ recordType, key }) => (recordType === "note" ? key : []))
      .filter((noteId) => (lookup.findByNote(noteId) ?? noteId) === noteId);
    insertRemoval(db, { patient: [patientId], encounter: encounterIds, note: noteIds }, removalId);
    const hasStoredRows =
      findStoredPatientIds(db, patientId).includes(patientId) ||
      encounterIds.some((encounterId) => hasEncounterRecords(db, encounterId)) ||
      noteIds.some((noteId) => lookup.findByNote(noteId) !== undefined);
    return hasStoredRows ? [patientId] : [];
  };
  return db.transaction(() => [...removalIdByPatient].flatMap(extendRemoval)).immediate();
}
