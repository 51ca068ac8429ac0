// The tables batch_drop, drop_record and drop_note. A drop has the number of its batch, and is deleted with it.
import { recordFieldsSerializer } from "../../ingest/ingest-serializers.ts";
import { type RecordFields, toOptionalString } from "../../ingest/records/record-fields.ts";
import type { Database } from "../../storage/study.ts";
import type { CoveredRange, StayDays } from "./covered-ranges.ts";
import { type HeldNote, type HistoryRecordType, isInpatientStay, type NewDrop } from "./drop-record.ts";
import { coveredRangesSerializer } from "./drop-serializers.ts";

export interface StoredDrop {
  number: number;
  /** The number of the study's latest import at the time of the drop, or 0. */
  lastImportNumber: number;
  /** Inpatient stays only. */
  stayCount: number;
  ranges: CoveredRange[];
}

const MAX_HOLD_DAYS = 180;
const PATIENT_FILTER = "patient_id IN (SELECT value FROM json_each(:patientIds))";

function formatFields(fields: RecordFields): string {
  return JSON.stringify(recordFieldsSerializer.serialize(fields));
}

function parseFields(json: string): RecordFields {
  return recordFieldsSerializer.deserialize(JSON.parse(json));
}

/** Returns the earliest drop first. A batch that was scored before drops were kept has none. */
export function listDrops(db: Database): StoredDrop[] {
  const sql = `
    SELECT batch AS number, last_import AS lastImportNumber, stay_count AS stayCount, ranges
    FROM batch_drop ORDER BY batch`;
  return db
    .prepare<[], Omit<StoredDrop, "ranges"> & { ranges: string }>(sql)
    .all()
    .map((drop) => ({ ...drop, ranges: coveredRangesSerializer.deserialize(JSON.parse(drop.ranges)) }));
}

export function insertDrop(
  db: Database,
  batchNumber: number,
  { records, ranges }: NewDrop,
  heldNotes: HeldNote[],
): void {
  db.prepare(
    `INSERT INTO batch_drop (batch, last_import, stay_count, ranges)
     SELECT :batchNumber, coalesce(max(number), 0), :stayCount, :ranges FROM import`,
  ).run({
    batchNumber,
    stayCount: records.filter(isInpatientStay).length,
    ranges: JSON.stringify(coveredRangesSerializer.serialize(ranges)),
  });
  const insertRecord = db.prepare(`
    INSERT INTO drop_record (target, key, batch, patient_id, admitted, discharged, entry)
    VALUES (:recordType, :key, :batchNumber, :patientId, :admitted, :discharged, :entry)`);
  for (const record of records) {
    const { recordType, key, patientId, fields } = record;
    const getDate = (column: string) => (isInpatientStay(record) && toOptionalString(fields?.[column])) || null;
    const dates = { admitted: getDate("admitted"), discharged: getDate("discharged") };
    insertRecord.run({ recordType, key, batchNumber, patientId, ...dates, entry: fields && formatFields(fields) });
  }
  // A note whose stay never arrives is not kept indefinitely.
  db.prepare(
    "DELETE FROM drop_note WHERE batch IN (SELECT number FROM batch WHERE julianday('now') - julianday(at) > :maxDays)",
  ).run({ maxDays: MAX_HOLD_DAYS });
  const insertNote = db.prepare(`
    INSERT INTO drop_note (batch, note_id, patient_id, encounter_id, entry, text)
    VALUES (:batchNumber, :noteId, :patientId, :encounterId, :entry, :text)`);
  for (const { fields, ...note } of heldNotes) insertNote.run({ ...note, batchNumber, entry: formatFields(fields) });
}

/** The reader returns each drop's version of a record, earliest first. */
export function createDropRecordReader(db: Database) {
  const select = db.prepare<object, { dropNumber: number; entry: string | null }>(
    "SELECT batch AS dropNumber, entry FROM drop_record WHERE target = :recordType AND key = :key ORDER BY batch",
  );
  return (recordType: HistoryRecordType, key: string) =>
    select
      .all({ recordType, key })
      .map(({ dropNumber, entry }) => ({ dropNumber, fields: entry === null ? null : parseFields(entry) }));
}

/** Returns the keys of the records of `patientIds` or, without those, of all patients. */
export function listDropRecordKeys(db: Database, recordType: HistoryRecordType, patientIds?: string[]): string[] {
  const sql = patientIds
    ? `SELECT DISTINCT key FROM drop_record INDEXED BY drop_record_by_patient WHERE target = :recordType AND ${PATIENT_FILTER}`
    : "SELECT DISTINCT key FROM drop_record WHERE target = :recordType";
  return db
    .prepare<object, string>(sql)
    .pluck()
    .all({ recordType, patientIds: JSON.stringify(patientIds ?? []) });
}

export function listDropPatientIds(db: Database): string[] {
  return db.prepare<[], string>("SELECT DISTINCT patient_id FROM drop_record WHERE patient_id NOT NULL").pluck().all();
}

export function hasDropRecords(db: Database, patientId: string): boolean {
  return db.prepare("SELECT 1 FROM drop_record WHERE patient_id = :patientId").get({ patientId }) !== undefined;
}

/** The finder returns the patient of an encounter in the latest drop that has it. */
export function createDropPatientFinder(db: Database): (encounterId: string) => string | undefined {
  const sql = "SELECT patient_id FROM drop_record WHERE target = 'stay' AND key = :encounterId ORDER BY batch DESC";
  const select = db.prepare<object, string | null>(sql).pluck();
  return (encounterId) => select.get({ encounterId }) ?? undefined;
}

function selectEpochDay(timestamp: string): string {
  return `unixepoch(substr(${timestamp}, 1, 10)) / 86400`;
}

/** Returns the days of the study's imported inpatient stays, by encounter id. */
export function loadImportedStayDays(db: Database): Map<string, StayDays> {
  const sql = `SELECT encounter_id, ${selectEpochDay("admitted")}, ${selectEpochDay("discharged")}, site FROM stay WHERE inpatient`;
  return toStayDaysMap(db.prepare<[], StayDaysTuple>(sql).raw().all());
}

/** Returns the days of the inpatient stays in every drop but `excludedNumber`, by encounter id. */
export function loadDroppedStayDays(db: Database, excludedNumber = 0): Map<string, StayDays> {
  const sql = `
    SELECT key, ${selectEpochDay("max(admitted)")}, ${selectEpochDay("max(discharged)")}, max(entry ->> 'site')
    FROM drop_record
    WHERE target = 'stay' AND admitted NOT NULL AND batch != :excludedNumber GROUP BY key`;
  return toStayDaysMap(db.prepare<object, StayDaysTuple>(sql).raw().all({ excludedNumber }));
}

type StayDaysTuple = [encounterId: string, admissionDay: number, dischargeDay: number | null, site: string | null];

function toStayDaysMap(rows: StayDaysTuple[]): Map<string, StayDays> {
  const stayDays = new Map<string, StayDays>();
  for (const [encounterId, admissionDay, dischargeDay, site] of rows)
    stayDays.set(encounterId, { admissionDay, dischargeDay, site });
  return stayDays;
}

/** Returns the held notes of `encounterIds` in every drop but `excludedNumber`, latest first. */
export function listHeldNotes(db: Database, encounterIds: string[], excludedNumber = 0): HeldNote[] {
  const sql = `
    SELECT note_id AS noteId, patient_id AS patientId, encounter_id AS encounterId, entry, text FROM drop_note
    WHERE encounter_id IN (SELECT value FROM json_each(:encounterIds)) AND batch != :excludedNumber ORDER BY batch DESC`;
  return db
    .prepare<object, Omit<HeldNote, "fields"> & { entry: string }>(sql)
    .all({ encounterIds: JSON.stringify(encounterIds), excludedNumber })
    .map(({ entry, ...note }) => ({ ...note, fields: parseFields(entry) }));
}

/** Deletes the patients' records and held notes from every drop. Returns the number of deleted rows. */
export function deletePatientDropRecords(db: Database, patientIds: string[]): number {
  const parameters = { patientIds: JSON.stringify(patientIds) };
  // A record or a note can lack the patient id that its stay has, in a drop or in the study.
  const encounterIds = `
    SELECT key FROM drop_record WHERE target = 'stay' AND ${PATIENT_FILTER}
    UNION SELECT encounter_id FROM stay WHERE patient_id COLLATE NOCASE IN (SELECT value FROM json_each(:patientIds))`;
  const deleteNotes = `
    DELETE FROM drop_note WHERE ${PATIENT_FILTER} OR patient_id IS NULL AND encounter_id IN (${encounterIds})`;
  // A rejected stay names its candidate patients, and a merger names two ids.
  const deleteRecords = `
    DELETE FROM drop_record
    WHERE ${PATIENT_FILTER}
      OR patient_id IS NULL AND target IN ('stay', 'diagnosis') AND key IN (${encounterIds})
      OR target = 'merger' AND EXISTS (SELECT 1 FROM json_each(drop_record.key) AS id WHERE id.value IN (SELECT value FROM json_each(:patientIds)))
      OR EXISTS (SELECT 1 FROM json_each(entry ->> 'doubt') AS candidate WHERE candidate.value ->> 0 IN (SELECT value FROM json_each(:patientIds)))`;
  return db.prepare(deleteNotes).run(parameters).changes + db.prepare(deleteRecords).run(parameters).changes;
}
