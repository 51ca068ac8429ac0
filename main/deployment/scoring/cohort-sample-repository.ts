// Queries on the study's cohort, which shows what is usual in the files of a site.
import type { EligibilityCriterion } from "../../cohort/eligibility.ts";
import type { Database } from "../../storage/study.ts";
import type { NoteDescription } from "./discharge-summaries.ts";

const SAMPLE_SIZE = 2000;

/** Returns an evenly spaced sample of the notes that the study's cohort has selected for its eligible stays. */
export function sampleCohortNotes(db: Database): NoteDescription[] {
  const sql = `
    SELECT cohort.site, type, filed, admitted, discharged
    FROM cohort CROSS JOIN note USING (note_id) LEFT JOIN stay ON stay.encounter_id = cohort.encounter_id
    WHERE excluded IS NULL AND cohort.rowid % (SELECT count(*) / :sampleSize + 1 FROM cohort) = 0`;
  return db.prepare<object, NoteDescription>(sql).all({ sampleSize: BigInt(SAMPLE_SIZE) });
}

/** Whether any stay in the study's cohort has a value for `criterion`. */
export function hasCohortValues(db: Database, criterion: EligibilityCriterion): boolean {
  return db.prepare(`SELECT 1 FROM cohort WHERE ${criterion} NOT NULL LIMIT 1`).get() !== undefined;
}
