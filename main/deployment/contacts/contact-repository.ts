// The table `contact`, with at most one row for each discharge.
import type { PatientRecordIds } from "../../classify/dataset-repository.ts";
import type { Database } from "../../storage/study.ts";
import type { Contact } from "./contact.ts";

export interface DischargeIds {
  patient_id: string;
  encounter_id: string | null;
  note_id: string | null;
}

export interface ContactRecord extends DischargeIds, Contact {
  discharged: string | null;
  /** The list from which the contact was recorded. */
  listNumber: number;
}

/** The result is stored. A note without a patient id is named after its file, and a later batch can reuse that name. */
function getDischargeKey({ patient_id, encounter_id, note_id }: DischargeIds, listNumber: number): string {
  if (encounter_id !== null) return JSON.stringify([encounter_id]);
  return JSON.stringify(patient_id === note_id ? [note_id, listNumber] : [patient_id, note_id]);
}

/** The lookup returns the contact after the discharge that `ids` identify on list `listNumber`, from whichever list it was recorded. */
export function createContactLookup(db: Database): (ids: DischargeIds, listNumber: number) => Contact | undefined {
  const select = db.prepare<{ key: string }, Contact>("SELECT status, date FROM contact WHERE discharge_key = :key");
  return (ids, listNumber) => select.get({ key: getDischargeKey(ids, listNumber) });
}

export function listContacts(db: Database): ContactRecord[] {
  const sql = `
    SELECT patient_id, encounter_id, note_id, discharged, list_number AS listNumber, status, date
    FROM contact ORDER BY list_number, patient_id, discharge_key`;
  return db.prepare<[], ContactRecord>(sql).all();
}

/** Replaces any earlier contact after the same discharge. */
export function saveContact(db: Database, record: ContactRecord): void {
  db.prepare(`
    REPLACE INTO contact (discharge_key, patient_id, encounter_id, note_id, discharged, list_number, status, date)
    VALUES (:key, :patient_id, :encounter_id, :note_id, :discharged, :listNumber, :status, :date)`).run({
    ...record,
    key: getDischargeKey(record, record.listNumber),
  });
}

export function deleteContact(db: Database, ids: DischargeIds, listNumber: number): void {
  db.prepare("DELETE FROM contact WHERE discharge_key = :key").run({ key: getDischargeKey(ids, listNumber) });
}

/** Returns the number of deleted contacts. */
export function deletePatientContacts(db: Database, { patientIds, noteIds }: PatientRecordIds): number {
  const sql = `
    DELETE FROM contact
    WHERE patient_id IN (SELECT value FROM json_each(:patientIds)) OR note_id IN (SELECT value FROM json_each(:noteIds))`;
  return db.prepare(sql).run({ patientIds: JSON.stringify(patientIds), noteIds: JSON.stringify(noteIds) }).changes;
}
