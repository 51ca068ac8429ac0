// Reads the imported stays and notes. After a patient merger, every row is returned under the surviving patient id.
import { customValuesSerializer } from "../ingest/ingest-serializers.ts";
import { isWithdrawnStatus } from "../ingest/mapping/code-meanings.ts";
import { PatientMergers } from "../ingest/patient-mergers.ts";
import { formatEpochDay, toEpochDay } from "../lib/calendar.ts";
import type { Database } from "../storage/study.ts";
import type { InpatientStay, CohortNote, PatientAttributes } from "./assemble.ts";
import { flagFutureDatedStays } from "./episodes.ts";
import type { UnresolvedEncounter } from "./labels.ts";
import type { EmergencyVisit } from "./utilization-history.ts";

const DEMOGRAPHIC_COLUMNS = ["born", "birth_year", "undated_age", "death_date", "sex", "race"] as const;
type Demographics = Pick<PatientAttributes, (typeof DEMOGRAPHIC_COLUMNS)[number]>;

type RowWithCustomValuesJson<Row> = Omit<Row, "customValues"> & { customValues: string | null };

const NO_CUSTOM_VALUES = Object.freeze({});
/** An integer, or a number with a decimal point or a decimal comma. */
const DECIMAL_NUMBER = /^[-+]?(\d+|\d*[.,]\d+)$/;
/** A planned discharge date can lie this far after today without being an error. */
const MAX_FUTURE_DAYS = 60;

function parseCustomValues(json: string | null): PatientAttributes["customValues"] {
  if (!json) return NO_CUSTOM_VALUES;
  const cells = Object.entries(customValuesSerializer.deserialize(JSON.parse(json)));
  return Object.fromEntries(
    cells.map(([column, cell]) => [column, DECIMAL_NUMBER.test(cell) ? Number(cell.replace(",", ".")) : cell]),
  );
}

/** Converts `row` in place, because a study can have millions of rows. */
function parseRow<Row extends { customValues: string | null }>(row: Row) {
  return Object.assign(row as Omit<Row, "customValues">, { customValues: parseCustomValues(row.customValues) });
}

/** Replaces merged patient ids in place, and fills null demographics from any of the patient's ids. */
function applyPatientMergers(db: Database, rows: (Partial<Demographics> & { patient_id: string | null })[]): void {
  const mergers = PatientMergers.load(db);
  if (!mergers.hasMergers) return;
  const selectDemographics = db.prepare<{ patientId: string }, Demographics>(
    "SELECT born, birth_year, age AS undated_age, death_date, sex, race FROM person WHERE patient_id = :patientId",
  );
  const demographicsBySurvivingId = new Map<string, Demographics[]>();
  for (const row of rows) {
    if (row.patient_id === null) continue;
    const aliases = mergers.getAliases(row.patient_id);
    if (aliases.length < 2) continue;
    row.patient_id = mergers.getSurvivingId(row.patient_id);
    const personRows = demographicsBySurvivingId.getOrInsertComputed(row.patient_id, () =>
      aliases.flatMap((patientId) => selectDemographics.get({ patientId }) ?? []),
    );
    for (const person of personRows)
      for (const column of DEMOGRAPHIC_COLUMNS)
        if (row[column] === null) Object.assign(row, { [column]: person[column] });
  }
}

/** `sql` must end in a WHERE clause. If `patientIds` is given, only their stays are returned, ignoring letter case. */
function queryStays<Row>(db: Database, sql: string, orderBy: string, patientIds: string[] | undefined): Row[] {
  if (!patientIds) return db.prepare<[], Row>(`${sql} ORDER BY ${orderBy}`).all();
  const patientFilter = "stay.patient_id COLLATE NOCASE IN (SELECT value FROM json_each(:patientIds))";
  return db
    .prepare<{ patientIds: string }, Row>(`${sql} AND ${patientFilter} ORDER BY ${orderBy}`)
    .all({ patientIds: JSON.stringify(patientIds) });
}

/** Returns the emergency department visits that are not inpatient stays, of all patients or of `patientIds`. */
export function listEmergencyVisits(db: Database, patientIds?: string[]): EmergencyVisit[] {
  const sql = `
    SELECT patient_id, admitted FROM stay
    WHERE emergency AND NOT inpatient AND admitted NOT NULL AND patient_id NOT NULL`;
  const visits = queryStays<EmergencyVisit>(db, sql, "patient_id, admitted", patientIds);
  applyPatientMergers(db, visits);
  return visits;
}

/** Returns the possible admissions of the stays rejected at import. A stay without a patient id takes its notes'. */
export function listUnresolvedEncounters(db: Database): {
  unresolvedEncounters: UnresolvedEncounter[];
  rejectedStayCount: number;
} {
  // The comparison with NOCASE selects the index, and the second comparison makes the match exact.
  const sql = `
    SELECT
      coalesce(value ->> 0, (
        SELECT max(patient_id) FROM note
        WHERE note.encounter_id = stay.encounter_id COLLATE NOCASE AND note.encounter_id = stay.encounter_id
      )) AS patient_id,
      value ->> 1 AS admitted
    FROM stay, json_each(doubt) WHERE doubt NOT NULL`;
  const encounters = db.prepare<[], UnresolvedEncounter>(sql).all();
  applyPatientMergers(db, encounters);
  return {
    unresolvedEncounters: encounters.filter(({ patient_id }) => patient_id !== null),
    rejectedStayCount: db.prepare<[], number>("SELECT count(*) FROM stay WHERE doubt NOT NULL").pluck().get() ?? 0,
  };
}

/** A death on the day of discharge may have been at home, so the stay's own flag decides that case. */
function hasDiedDuringStay({ admitted, discharged, death_date, died }: InpatientStay): boolean {
  if (died) return true;
  if (!death_date || !discharged) return false;
  const deathDay = toEpochDay(death_date);
  const lastDay = toEpochDay(discharged) - (died === null ? 0 : 1);
  return toEpochDay(admitted) <= deathDay && deathDay <= lastDay;
}

/** Returns the inpatient stays of all patients or of `patientIds`. The `died` flag also follows the death date. */
export function listInpatientStays(db: Database, patientIds?: string[]): InpatientStay[] {
  // A principal diagnosis of '' means that the extract has such a column or rank, but leaves it blank.
  const sql = `
    SELECT
      encounter_id, patient_id, admitted, discharged, died, planned, against_advice, transferred, on_leave,
      site, label, split, stay.age, payer, own AS customValues, admission_type,
      person.birth_year, person.age AS undated_age,
      coalesce(stay.death_date, person.death_date) AS death_date,
      coalesce(stay.born, person.born) AS born,
      coalesce(stay.sex, person.sex) AS sex,
      coalesce(stay.race, person.race) AS race,
      concat_ws(' ', diagnosis.principal, stay.codes, diagnosis.codes) AS codes,
      coalesce(
        nullif(diagnosis.principal, ''),
        nullif(coalesce(stay.principal, stay.codes), ''),
        iif(diagnosis.principal IS NULL, diagnosis.codes, NULL)
      ) AS principal,
      diagnosis.principal IS NULL AND coalesce(stay.codes, '') = '' AND instr(diagnosis.codes, ' ')
        AS has_unranked_diagnoses
    FROM stay LEFT JOIN person USING (patient_id) LEFT JOIN diagnosis USING (encounter_id)
    WHERE inpatient`;
  const stays = queryStays<RowWithCustomValuesJson<InpatientStay>>(db, sql, "encounter_id", patientIds).map(parseRow);
  applyPatientMergers(db, stays);
  for (const stay of stays) {
    stay.principal &&= stay.principal.split(" ", 1)[0];
    stay.died = Number(hasDiedDuringStay(stay));
  }
  flagFutureDatedStays(stays, formatEpochDay(toEpochDay(new Date().toISOString()) + MAX_FUTURE_DAYS));
  return stays;
}

/** Returns every note that is not withdrawn, in order of id. */
export function listNoteMetadata(db: Database): CohortNote[] {
  // A `stay` row whose `inpatient` is null comes from a table without dates, and describes that encounter's notes.
  const sql = `
    SELECT
      note_id, note.encounter_id, body_id, length, filed, written, type, status,
      coalesce(note.patient_id, stay.patient_id) AS patient_id,
      coalesce(note.site, stay.site) AS site,
      coalesce(note.label, stay.label) AS label,
      coalesce(note.split, stay.split) AS split,
      coalesce(note.age, stay.age) AS age,
      coalesce(note.payer, stay.payer) AS payer,
      coalesce(note.own, stay.own) AS customValues,
      person.born, person.birth_year, person.age AS undated_age, person.death_date,
      coalesce(note.sex, person.sex) AS sex,
      coalesce(note.race, person.race) AS race,
      concat_ws(' ', diagnosis.principal, note.codes, stay.codes, diagnosis.codes) AS codes
    FROM note
      LEFT JOIN stay ON stay.encounter_id = coalesce(note.encounter_id, note_id) AND inpatient IS NULL
      LEFT JOIN person ON person.patient_id = note.patient_id
      LEFT JOIN diagnosis ON diagnosis.encounter_id = note.encounter_id
    ORDER BY note_id`;
  const rows = db.prepare<[], RowWithCustomValuesJson<CohortNote>>(sql).all();
  const notes = rows.filter(({ status }) => !status || !isWithdrawnStatus(status)).map(parseRow);
  applyPatientMergers(db, notes);
  return notes;
}

/** Each function takes an id, matches it ignoring letter case, and returns distinct ids as they are stored. */
export interface IdQueries {
  findStayPatientIds: (patientId: string) => string[];
  findStayEncounterIds: (encounterId: string) => string[];
  findPatientIdsByEncounter: (encounterId: string) => string[];
  findEncounterIdsByPatient: (patientId: string) => string[];
  findMergedPatientIds: (patientId: string) => string[];
  findNoteIdsBy: (column: "note_id" | "encounter_id" | "patient_id", id: string) => string[];
}

export function prepareIdQueries(db: Database): IdQueries {
  const prepareQuery = (table: string, filterColumn: string, resultColumn: string) => {
    const sql = `
      SELECT DISTINCT ${resultColumn} FROM ${table}
      WHERE ${filterColumn} COLLATE NOCASE IN (:id, :upperCaseId, :lowerCaseId) AND ${resultColumn} NOT NULL`;
    const select = db.prepare<Record<string, string>, string>(sql).pluck();
    // NOCASE folds only ASCII letters, so other letters are tried in both cases.
    return (id: string) => select.all({ id, upperCaseId: id.toUpperCase(), lowerCaseId: id.toLowerCase() });
  };
  const mergerQueries = [prepareQuery("merger", "old_id", "old_id"), prepareQuery("merger", "new_id", "new_id")];
  const noteQueries = {
    note_id: prepareQuery("note", "note_id", "note_id"),
    encounter_id: prepareQuery("note", "encounter_id", "note_id"),
    patient_id: prepareQuery("note", "patient_id", "note_id"),
  };
  return {
    findStayPatientIds: prepareQuery("stay", "patient_id", "patient_id"),
    findStayEncounterIds: prepareQuery("stay", "encounter_id", "encounter_id"),
    findPatientIdsByEncounter: prepareQuery("stay", "encounter_id", "patient_id"),
    findEncounterIdsByPatient: prepareQuery("stay", "patient_id", "encounter_id"),
    findMergedPatientIds: (patientId) => mergerQueries.flatMap((query) => query(patientId)),
    findNoteIdsBy: (column, id) => noteQueries[column](id),
  };
}
