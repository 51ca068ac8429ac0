// Reads the cohort's notes on which the study's current runs were trained and tested.
import type { Split } from "../../cohort/rules.ts";
import { toEpochDay } from "../../lib/calendar.ts";
import type { Database } from "../../storage/study.ts";
import { buildCoveredRowsSql } from "../../summarize/coverage-repository.ts";
import type { SeenNote, TrainingPatientLookup } from "./origin-repository.ts";

export interface DatasetNote extends SeenNote {
  site: string;
  label: 0 | 1;
  /** The text that models read, after redaction. */
  bodyId: number;
  /** The text as it was imported. */
  unredactedBodyId: number;
}

interface DatasetNoteRecord extends Omit<DatasetNote, "isTrainedOn" | "dischargeDay"> {
  isTrainedOn: number;
  dischargeTime: string | null;
}

/** Returns the eligible notes that have all their summaries, in order of note id. */
export function listDatasetNotes(db: Database): DatasetNote[] {
  const sql = `
    SELECT note_id, covered.patient_id, covered.site, covered.label, covered.split != 'test' AS isTrainedOn,
      covered.body_id AS bodyId, note.body_id AS unredactedBodyId, coalesce(discharged, filed, written) AS dischargeTime
    FROM (SELECT * FROM ${buildCoveredRowsSql(db)}) AS covered JOIN note USING (note_id)
      LEFT JOIN stay ON stay.encounter_id = covered.encounter_id ORDER BY note_id`;
  return db
    .prepare<[], DatasetNoteRecord>(sql)
    .all()
    .map(({ isTrainedOn, dischargeTime, ...note }) => ({
      ...note,
      isTrainedOn: isTrainedOn === 1,
      dischargeDay: dischargeTime === null ? null : toEpochDay(dischargeTime),
    }));
}

interface FallbackCohortRow {
  encounter_id: string;
  patient_id: string;
  label: 0 | 1;
  split: Split | null;
}

/** Returns the labeled stays that are eligible, or would be if they had a usable note. */
export function listFallbackCohortRows(db: Database): FallbackCohortRow[] {
  const sql = `
    SELECT DISTINCT encounter_id, patient_id, label, split FROM cohort
    WHERE encounter_id NOT NULL AND label NOT NULL AND (excluded IS NULL OR excluded IN ('no_note', 'late_note'))
    ORDER BY encounter_id`;
  return db.prepare<[], FallbackCohortRow>(sql).all();
}

/** The counterpart of `createTrainingPatientLookup` for a model that is not frozen. */
export function createCohortTrainingPatientLookup(db: Database): TrainingPatientLookup {
  const select = db
    .prepare<{ noteId: string }, string>(
      "SELECT patient_id FROM cohort WHERE note_id = :noteId AND excluded IS NULL AND split != 'test'",
    )
    .pluck();
  return (noteId) => select.get({ noteId });
}
