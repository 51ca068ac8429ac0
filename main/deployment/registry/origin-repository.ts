// Provenance: the tables origin, origin_note, origin_patient, origin_key and frozen_origin. They record which patients each
// training or recalibration in this study has seen. They outlive the model, which can return in a model file.
import { createHmac } from "node:crypto";
import type { PatientRecordIds } from "../../classify/dataset-repository.ts";
import type { Database } from "../../storage/study.ts";
import type { ModelOrigin } from "./frozen-model.ts";

/** A note of this study on which a model was trained or tested. */
export interface SeenNote {
  note_id: string;
  patient_id: string;
  /** In days since 1970-01-01. */
  dischargeDay: number | null;
  /** True for a note that was used in training or recalibration, and false for a test note. */
  isTrainedOn: boolean;
}

/** What one training or recalibration has read. `notes` is never empty. */
export interface SeenData {
  notes: SeenNote[];
  /** The patients on whom the fallback model was trained or recalibrated. */
  fallbackPatientIds: string[];
}

/** Returns the patient id of a note that a model was trained on, and undefined for any other note. */
export type TrainingPatientLookup = (noteId: string) => string | undefined;

const MATCHES_PATIENT_IDS = "patient_id IN (SELECT value FROM json_each(:patientIds))";
const MATCHES_PATIENTS = `(${MATCHES_PATIENT_IDS} OR note_id IN (SELECT value FROM json_each(:noteIds)))`;
const MATCHES_MODEL = "origin_id IN (SELECT origin_id FROM frozen_origin WHERE frozen_id = :modelId)";
const SELECT_ORIGINS_TRAINED_ON = `
  SELECT origin_id FROM origin_note WHERE is_trained_on AND ${MATCHES_PATIENTS}
  UNION SELECT origin_id FROM origin_patient WHERE ${MATCHES_PATIENT_IDS}
  UNION SELECT id FROM origin WHERE NOT is_recorded`;

/** Returns the parameters :patientIds and :noteIds as JSON arrays. */
export function toPatientParameters({ patientIds, noteIds }: PatientRecordIds) {
  return { patientIds: JSON.stringify(patientIds), noteIds: JSON.stringify(noteIds) };
}

/**
 * A digest covers the id of one note that was read, so a copy of the study recognizes it only if it has that note.
 * It also covers the model's UUID, so a reader cannot link two models to one study.
 */
function createStudyDigester(db: Database): (uuid: string, noteId: string) => string {
  const key = db.prepare<[], Buffer>("SELECT key FROM origin_key").pluck().get()!;
  return (uuid, noteId) => createHmac("sha256", key).update(`${uuid} ${noteId}`).digest("hex");
}

/** Returns the origin of the model `uuid`, which has read `seenData` in this study. */
export function createOrigin(db: Database, uuid: string, seenData: SeenData): ModelOrigin {
  return { uuid, studyDigest: createStudyDigester(db)(uuid, seenData.notes[0]!.note_id) };
}

/** Call it in the transaction that registers the model `uuid`, before `linkOrigins`. */
export function insertOrigin(db: Database, uuid: string, { notes, fallbackPatientIds }: SeenData): void {
  const originId = db.prepare("INSERT INTO origin (uuid) VALUES (:uuid)").run({ uuid }).lastInsertRowid;
  const insertNote = db.prepare(`
    INSERT INTO origin_note (origin_id, note_id, patient_id, day, is_trained_on)
    VALUES (:originId, :note_id, :patient_id, :dischargeDay, :isTrainedOn)`);
  for (const { note_id, patient_id, dischargeDay, isTrainedOn } of notes)
    insertNote.run({ originId, note_id, patient_id, dischargeDay, isTrainedOn: Number(isTrainedOn) });
  const insertPatient = db.prepare("INSERT INTO origin_patient (origin_id, patient_id) VALUES (:originId, :patientId)");
  for (const patientId of fallbackPatientIds) insertPatient.run({ originId, patientId });
}

/** Adds those of `origins` that have this study's digest and no record, as after a restore from an earlier backup. */
export function insertUnrecordedOrigins(db: Database, origins: ModelOrigin[]): void {
  const computeDigest = createStudyDigester(db);
  const knownUuids = new Set(db.prepare<[], string>("SELECT uuid FROM origin").pluck().all());
  const noteIds = db.prepare<[], string>("SELECT note_id FROM note").pluck().all();
  const insert = db.prepare("INSERT OR IGNORE INTO origin (uuid, is_recorded) VALUES (:uuid, 0)");
  for (const { uuid, studyDigest } of origins) {
    if (studyDigest === null || knownUuids.has(uuid)) continue;
    if (noteIds.some((noteId) => computeDigest(uuid, noteId) === studyDigest)) insert.run({ uuid });
  }
}

function toUuidsJson(origins: ModelOrigin[]): string {
  return JSON.stringify(origins.map(({ uuid }) => uuid));
}

/** Links a registered model to those of its `origins` that were in this study. */
export function linkOrigins(db: Database, modelId: number, origins: ModelOrigin[]): void {
  db.prepare(`
    INSERT INTO frozen_origin (frozen_id, origin_id)
    SELECT :modelId, id FROM origin WHERE uuid IN (SELECT value FROM json_each(:uuids))`).run({
    modelId,
    uuids: toUuidsJson(origins),
  });
}

function hasOriginWhere(db: Database, origins: ModelOrigin[], condition: string): boolean {
  const sql = `SELECT 1 FROM origin WHERE ${condition} AND uuid IN (SELECT value FROM json_each(:uuids))`;
  return db.prepare(sql).get({ uuids: toUuidsJson(origins) }) !== undefined;
}

/** Whether any of `origins` was trained on a patient who has since been removed from the study. */
export function hasRemovedPatient(db: Database, origins: ModelOrigin[]): boolean {
  return hasOriginWhere(db, origins, "has_removed_patient");
}

/** Whether `origin` was in this study. */
export function isRecordedOrigin(db: Database, origin: ModelOrigin): boolean {
  return hasOriginWhere(db, [origin], "is_recorded");
}

/** Whether any of `origins` was in another copy of this study, so that any patient may be one that it has seen. */
export function hasUnrecordedOrigin(db: Database, origins: ModelOrigin[]): boolean {
  return hasOriginWhere(db, origins, "NOT is_recorded");
}

/** Covers all of the model's origins. A note that any of them was trained on counts as trained on. */
export function listSeenNotes(db: Database, { id: modelId }: { id: number }): SeenNote[] {
  return db
    .prepare<{ modelId: number }, Omit<SeenNote, "isTrainedOn"> & { isTrainedOn: number }>(`
      SELECT note_id, patient_id, day AS dischargeDay, max(is_trained_on) AS isTrainedOn
      FROM origin_note WHERE ${MATCHES_MODEL} GROUP BY note_id`)
    .all({ modelId })
    .map((row) => ({ ...row, isTrainedOn: row.isTrainedOn === 1 }));
}

export function createTrainingPatientLookup(db: Database, { id: modelId }: { id: number }): TrainingPatientLookup {
  const select = db
    .prepare<{ modelId: number; noteId: string }, string>(
      `SELECT patient_id FROM origin_note WHERE ${MATCHES_MODEL} AND note_id = :noteId AND is_trained_on`,
    )
    .pluck();
  return (noteId) => select.get({ modelId, noteId });
}

/** Returns the ids of the registered models that were trained or recalibrated on any of these patients or notes. */
export function listModelIdsTrainedOn(db: Database, recordIds: PatientRecordIds): number[] {
  return db
    .prepare<object, number>(
      `SELECT DISTINCT frozen_id FROM frozen_origin WHERE origin_id IN (${SELECT_ORIGINS_TRAINED_ON})`,
    )
    .pluck()
    .all(toPatientParameters(recordIds));
}

/** Deletes these patients and notes from every origin, and marks the origins that were trained on them. */
export function removePatientsFromOrigins(db: Database, recordIds: PatientRecordIds): void {
  const parameters = toPatientParameters(recordIds);
  db.prepare(`UPDATE origin SET has_removed_patient = 1 WHERE id IN (${SELECT_ORIGINS_TRAINED_ON})`).run(parameters);
  db.prepare(`DELETE FROM origin_note WHERE ${MATCHES_PATIENTS}`).run(parameters);
  db.prepare(`DELETE FROM origin_patient WHERE ${MATCHES_PATIENT_IDS}`).run({ patientIds: parameters.patientIds });
}
