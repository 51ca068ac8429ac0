// Reads the training examples from the cohort and summary tables.
import type { Split } from "../cohort/rules.ts";
import type { Database } from "../storage/study.ts";
import { buildCoveredRowsSql } from "../summarize/coverage-repository.ts";

interface CoveredCohortRow {
  site: string;
  encounter_id: string;
  note_id: string;
  patient_id: string;
  body_id: number;
  label: 0 | 1;
  split: Split;
}

/** Returns the eligible rows that have all their summaries, ordered by note id. */
export function listCoveredRows(db: Database): CoveredCohortRow[] {
  const sql = `
    SELECT site, encounter_id, note_id, patient_id, body_id, label, split FROM ${buildCoveredRowsSql(db)} ORDER BY note_id`;
  return db.prepare<[], CoveredCohortRow>(sql).all();
}

/** Returns the mean length in characters of up to 200 summaries of each config, or 0 for a config that has none. */
export function estimateSummaryLengths(db: Database, configIds: number[]): number[] {
  const sql = "SELECT avg(length(text)) FROM (SELECT text FROM summary WHERE recipe_id = :configId LIMIT 200)";
  const selectMeanLength = db.prepare<{ configId: number }, number | null>(sql).pluck();
  return configIds.map((configId) => selectMeanLength.get({ configId }) ?? 0);
}

/** Returns the lengths in characters of up to 200 notes, spread over the whole import. */
export function sampleNoteLengths(db: Database): number[] {
  const sql = `
    SELECT length FROM note
    WHERE length IS NOT NULL AND body_id % (SELECT 1 + coalesce(max(body_id), 0) / 200 FROM note) = 0 LIMIT 200`;
  return db.prepare<[], number>(sql).pluck().all();
}
