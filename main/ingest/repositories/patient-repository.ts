// Queries for the patient of a note or stay. They read the current records, because the cohort can be stale or missing.
import type { Database } from "../../storage/study.ts";

export type MergerPair = [oldId: string, newId: string];

/** Finds patient IDs as the records have them, without applying mergers. */
export interface PatientLookup {
  findByStay(encounterId: string): string | undefined;
  /** A note without a patient or a stay counts as its own patient. Returns undefined if the note does not exist. */
  findByNote(noteId: string): string | undefined;
}

/** The first term uses the case-insensitive index, and the second makes the match exact. */
const PATIENT_CONDITION = "patient_id = :patientId COLLATE NOCASE AND patient_id = :patientId";

export function listPatientIds(db: Database): string[] {
  return db
    .prepare<[], string>(
      `SELECT patient_id FROM note WHERE patient_id NOT NULL
       UNION SELECT patient_id FROM stay WHERE patient_id NOT NULL
       UNION SELECT patient_id FROM person`,
    )
    .pluck()
    .all();
}

export function listEncounterIds(db: Database): string[] {
  return db
    .prepare<[], string>(
      `SELECT encounter_id FROM stay
       UNION SELECT encounter_id FROM diagnosis
       UNION SELECT encounter_id FROM note WHERE encounter_id NOT NULL`,
    )
    .pluck()
    .all();
}

const ROW_PATIENT_ID = "coalesce(entry ->> 'patient_id', entry ->> 'folder')";

/** Returns the spellings of `patientId`, ignoring letter case, in every row that the study holds: also replaced, undone and rejected ones. */
export function findStoredPatientIds(db: Database, patientId: string): string[] {
  return db
    .prepare<{ patientId: string }, string>(
      `SELECT ${ROW_PATIENT_ID} FROM imported_row WHERE ${ROW_PATIENT_ID} COLLATE NOCASE = :patientId
       UNION SELECT patient FROM set_aside WHERE patient COLLATE NOCASE = :patientId
       UNION SELECT key FROM imported_row WHERE target = 'person' AND key = :patientId`,
    )
    .pluck()
    .all({ patientId });
}

/** Returns the patients of the stored stays and notes with this ID, active or not. A note without a patient counts as its own. */
export function findStoredRecordOwners(db: Database, recordId: string): string[] {
  return db
    .prepare<{ recordId: string }, string>(
      `SELECT coalesce(max(${ROW_PATIENT_ID}), iif(target = 'note', key, NULL)) AS patientId FROM imported_row
       WHERE target IN ('note', 'stay') AND key = :recordId GROUP BY target HAVING patientId NOT NULL`,
    )
    .pluck()
    .all({ recordId });
}

/** Whether a note without a patient ID, or a diagnosis, refers to the encounter. */
export function hasEncounterRecords(db: Database, encounterId: string): boolean {
  const select = db.prepare(
    `SELECT 1 FROM note WHERE patient_id IS NULL AND encounter_id = :encounterId COLLATE NOCASE
     UNION ALL SELECT 1 FROM note WHERE patient_id IS NULL AND encounter_id IS NULL AND note_id = :encounterId COLLATE NOCASE
     UNION ALL SELECT 1 FROM note WHERE patient_id = :encounterId COLLATE NOCASE AND instr(note_id, patient_id || '/') = 1
     UNION ALL SELECT 1 FROM diagnosis WHERE encounter_id = :encounterId`,
  );
  return select.get({ encounterId }) !== undefined;
}

export function listMergerPairs(db: Database): MergerPair[] {
  return db.prepare<[], MergerPair>("SELECT old_id, new_id FROM merger").raw().all();
}

export function createHasStaysPredicate(db: Database): (patientId: string) => boolean {
  const select = db.prepare(`SELECT 1 FROM stay WHERE ${PATIENT_CONDITION}`);
  return (patientId) => select.get({ patientId }) !== undefined;
}

export function createPatientLookup(db: Database): PatientLookup {
  const selectStayPatient = db
    .prepare<{ encounterId: string }, string | null>("SELECT patient_id FROM stay WHERE encounter_id = :encounterId")
    .pluck();
  const selectNote = db
    .prepare<{ noteId: string }, [patientId: string | null, encounterId: string | null]>(
      "SELECT patient_id, encounter_id FROM note WHERE note_id = :noteId",
    )
    .raw();
  const hasStays = createHasStaysPredicate(db);
  const findByStay = (encounterId: string) => selectStayPatient.get({ encounterId }) ?? undefined;
  return {
    findByStay,
    findByNote(noteId) {
      const note = selectNote.get({ noteId });
      if (!note) return undefined;
      const [patientId, encounterId] = note;
      // A directory name that was used as the patient ID can be an encounter ID.
      if (patientId && noteId.startsWith(`${patientId}/`) && !hasStays(patientId))
        return findByStay(patientId) ?? patientId;
      return patientId ?? findByStay(encounterId ?? noteId) ?? noteId;
    },
  };
}

/** Returns `id`, unless it is only the ID of a note or directory that belongs to a stay; then returns that stay's patient. */
export function resolvePatientId(db: Database, id: string): string {
  const hasStays = createHasStaysPredicate(db);
  if (hasStays(id)) return id;
  const noteId = db
    .prepare<{ patientId: string }, string>(
      `SELECT note_id FROM note WHERE ${PATIENT_CONDITION}
       UNION ALL SELECT note_id FROM note WHERE note_id = :patientId AND patient_id IS NULL`,
    )
    .pluck()
    .get({ patientId: id });
  return noteId === undefined ? id : (createPatientLookup(db).findByNote(noteId) ?? id);
}

/** Returns the notes that refer to one of `patientIds`, or to one of their stays. */
export function listPatientNoteIds(db: Database, patientIds: string[]): string[] {
  const select = db
    .prepare<{ patientId: string }, string>(
      `SELECT note_id FROM note WHERE ${PATIENT_CONDITION}
       UNION SELECT note_id FROM note
       WHERE patient_id IS NULL AND encounter_id COLLATE NOCASE IN (SELECT encounter_id FROM stay WHERE ${PATIENT_CONDITION})`,
    )
    .pluck();
  return patientIds.flatMap((patientId) => select.all({ patientId }));
}
