import type { ExclusionReason, Split } from "../cohort/rules.ts";
import type { Database } from "../storage/study.ts";
import { buildCoveredRowsSql } from "../summarize/coverage-repository.ts";
import type { PatientOutcome, TestNote } from "./evaluation-sample.ts";

export interface IncludedNote extends TestNote {
  note_id: string;
  encounter_id?: string | null;
  site: string;
  split: Split;
  /** In characters. */
  length: number;
}

export interface ExcludedRow extends PatientOutcome {
  site?: string;
  reason: ExclusionReason | "no_summary";
}

/** Returns the notes that models are trained and tested on. */
export function listIncludedNotes(db: Database): IncludedNote[] {
  const sql = `
    SELECT note_id, encounter_id, patient_id, site, split, label, after_return, age, sex, race, payer, diagnosis,
      (SELECT length FROM note WHERE note.note_id = cohort.note_id) AS length,
      unixepoch(substr(coalesce(
        (SELECT discharged FROM stay WHERE stay.encounter_id = cohort.encounter_id),
        (SELECT coalesce(filed, written) FROM note WHERE note.note_id = cohort.note_id)
      ), 1, 10)) / 86400 AS dischargeDay
    FROM ${buildCoveredRowsSql(db)}`;
  return db.prepare<[], IncludedNote>(sql).all();
}

/** Returns the cohort rows that `listIncludedNotes` omits. */
export function listExcludedRows(db: Database): ExcludedRow[] {
  const sql = `
    SELECT patient_id, site, label, coalesce(excluded, 'no_summary') AS reason FROM cohort
    WHERE rowid NOT IN (SELECT rowid FROM ${buildCoveredRowsSql(db)})`;
  return db.prepare<[], ExcludedRow>(sql).all();
}

export function hasCustomColumns(db: Database): boolean {
  const sql = "SELECT EXISTS (SELECT 1 FROM stay WHERE own NOT NULL) OR EXISTS (SELECT 1 FROM note WHERE own NOT NULL)";
  return db.prepare<[], number>(sql).pluck().get() === 1;
}
