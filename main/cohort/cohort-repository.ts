// The table `cohort`, and the setting that holds its overview.
import { dataRevisionSetting } from "../ingest/repositories/record-repository.ts";
import { defineDerivedSetting } from "../storage/derived-setting.ts";
import { defineSetting } from "../storage/setting-repository.ts";
import type { Database } from "../storage/study.ts";
import { type CohortRow, isFiledAfterReadmission } from "./assemble.ts";
import { cohortOverviewSerializer, outcomeChosenSerializer } from "./cohort-serializers.ts";
import { getDiagnosisGroup } from "./eligibility.ts";
import type { CohortOverview } from "./overview.ts";
import type { ExclusionReason } from "./rules.ts";

/** The overview of the last build. Any change to the imported data makes it stale. */
export const cohortOverviewSetting = defineDerivedSetting("cohort", cohortOverviewSerializer, (db) => ({
  data: dataRevisionSetting.read(db),
}));

/** Whether the user has named the outcome of the study's rules, which tells a chosen "any" from the default. */
export const outcomeChosenSetting = defineSetting("outcome chosen", outcomeChosenSerializer);

/** Returns undefined if the cohort is missing or stale. */
export function getCurrentCohort(db: Database): CohortOverview | undefined {
  return cohortOverviewSetting.readIfCurrent(db);
}

/** Returns the value by which later stages hash the cohort: its status, and the stored form of its overview. */
export function getCohortHashInput(db: Database): unknown {
  const overview = cohortOverviewSetting.read(db);
  return [cohortOverviewSetting.getStatus(db), overview && cohortOverviewSerializer.serialize(overview)];
}

export function deleteCohortRows(db: Database): void {
  db.exec("DELETE FROM cohort");
}

/** Call it inside a transaction. */
export function replaceCohortRows(db: Database, rows: CohortRow[]): void {
  deleteCohortRows(db);
  const insert = db.prepare(`
    INSERT INTO cohort (
      encounter_id, patient_id, note_id, site, label, split, excluded, next_encounter_id, days_to_readmission,
      body_id, after_return, age, sex, race, payer, diagnosis
    ) VALUES (
      :encounterId, :patientId, :noteId, :site, :label, :split, :excluded, :nextEncounterId, :daysToReadmission,
      :bodyId, :isFiledAfterReadmission, :age, :sex, :race, :payer, :diagnosisGroup
    )`);
  for (const row of rows) {
    const { stay, note, nextAdmission } = row;
    insert.run({
      encounterId: stay?.encounter_id ?? note?.encounter_id ?? null,
      patientId: row.patient_id,
      noteId: note?.note_id ?? null,
      site: row.site,
      label: row.label,
      split: row.split,
      excluded: row.excluded,
      nextEncounterId: nextAdmission?.encounter_id ?? null,
      daysToReadmission: nextAdmission?.daysAfterDischarge ?? null,
      bodyId: note?.body_id ?? null,
      isFiledAfterReadmission: Number(isFiledAfterReadmission(row)),
      age: row.age,
      sex: stay?.sex ?? note?.sex ?? null,
      race: stay?.race ?? note?.race ?? null,
      payer: stay?.payer ?? note?.payer ?? null,
      diagnosisGroup: getDiagnosisGroup(row.codes),
    });
  }
}

/** Returns the first readmitted patient after `startFraction` of the cohort's rows, wrapping around at the end. */
export function findReadmittedPatientId(db: Database, startFraction: number): string | undefined {
  const maxRowId = db.prepare<[], number | null>("SELECT max(rowid) FROM cohort").pluck().get() ?? 0;
  const select = db
    .prepare<{ afterRowId: number }, string>(
      "SELECT patient_id FROM cohort WHERE rowid > :afterRowId AND label = 1 LIMIT 1",
    )
    .pluck();
  return select.get({ afterRowId: Math.floor(startFraction * maxRowId) }) ?? select.get({ afterRowId: 0 });
}

export interface TimelineStay {
  encounter_id: string;
  admitted: string;
  discharged: string | null;
  site: string;
  label: number | null;
  split: string | null;
  excluded: ExclusionReason | null;
  days_to_readmission: number | null;
}

/** Returns a patient's inpatient stays with their labels, in order of admission. */
export function listTimelineStays(db: Database, patientId: string): TimelineStay[] {
  const sql = `
    SELECT encounter_id, admitted, discharged, cohort.site, cohort.label, cohort.split, excluded, days_to_readmission
    FROM cohort JOIN stay USING (encounter_id) WHERE cohort.patient_id = :patientId AND inpatient ORDER BY admitted`;
  return db.prepare<{ patientId: string }, TimelineStay>(sql).all({ patientId });
}

/** Returns a function that lists the notes that the cohort selected for a patient's encounter. */
export function createSelectedNoteFinder(db: Database): (patientId: string, encounterId: string) => string[] {
  const select = db
    .prepare<{ patientId: string; encounterId: string }, string>(
      "SELECT note_id FROM cohort WHERE patient_id = :patientId AND encounter_id = :encounterId AND note_id NOT NULL",
    )
    .pluck();
  return (patientId, encounterId) => select.all({ patientId, encounterId });
}
