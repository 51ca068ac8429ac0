// The covered rows of the cohort are those that models can use: eligible, and fully summarized if there are summaries.
import { cohortOverviewSetting, getCohortHashInput } from "../cohort/cohort-repository.ts";
import { dataRevisionSetting } from "../ingest/repositories/record-repository.ts";
import { UserError } from "../lib/errors.ts";
import { formatCount } from "../lib/format.ts";
import { defineCachedSetting, type NamedInputs } from "../storage/derived-setting.ts";
import type { Database } from "../storage/study.ts";
import { coverageSerializer } from "./summarize-serializers.ts";
import { buildNotesToSummarizeSql, buildSummarizedBodyIdsSql, currentSummarySet } from "./summary-repository.ts";

function queryInteger(db: Database, sql: string): number {
  return db.prepare<[], number | null>(sql).pluck().get() ?? 0;
}

/** Returns the table and the WHERE clause that select the covered rows, to follow `FROM`. */
export function buildCoveredRowsSql(db: Database): string {
  const summarySet = currentSummarySet.read(db);
  const summaryFilter = summarySet ? ` AND body_id IN (${buildSummarizedBodyIdsSql(summarySet)})` : "";
  return `cohort WHERE excluded IS NULL${summaryFilter}`;
}

/**
 * Throws if an eligible note lacks a summary only because its redaction changed after summarizing.
 * Nearly all such notes are readmissions, so training without them would be biased.
 */
export function assertRedactedNotesSummarized(db: Database): void {
  const summarySet = currentSummarySet.read(db);
  if (!summarySet) return;
  const buildHasSummarySql = (bodyIdSql: string) =>
    `EXISTS (SELECT 1 FROM summary WHERE summary.body_id = ${bodyIdSql} AND recipe_id = :configId)`;
  const changedCount = db
    .prepare<{ configId: number | undefined }, number>(`
      SELECT count(DISTINCT note.note_id)
      FROM cut_body CROSS JOIN note ON note.body_id = source_id CROSS JOIN cohort USING (note_id)
      WHERE excluded IS NULL AND NOT ${buildHasSummarySql("cohort.body_id")}
        AND (${buildHasSummarySql("source_id")} OR ${buildHasSummarySql("cut_body.body_id")})`)
    .pluck()
    .get({ configId: summarySet.configIds[0] });
  if (changedCount) {
    throw new UserError(
      "failed_precondition",
      `The excluded text changed in ${formatCount(changedCount, "note")} since summarizing. Summarize again first; the other summaries are kept.`,
    );
  }
}

/** Returns everything that the covered rows depend on. The hashes of these values are stored, so their form must not change. */
export function getCoverageInputs(db: Database): NamedInputs {
  return {
    data: dataRevisionSetting.read(db),
    cohort: getCohortHashInput(db),
    // Summaries are deleted only with a new data revision, and each new summary has a higher rowid.
    summaries: [currentSummarySet.read(db)?.configIds, queryInteger(db, "SELECT max(rowid) FROM summary")],
  };
}

/** The number of covered rows at each site. It is cached because the query is slow and several screens need it. */
export const coverageCache = defineCachedSetting("coverage", coverageSerializer, getCoverageInputs, (db) =>
  db
    .prepare<[], [site: string, rowCount: number]>(
      `SELECT site, count(*) FROM ${buildCoveredRowsSql(db)} GROUP BY site`,
    )
    .raw()
    .all(),
);

export function countCoveredRowsBySite(db: Database): Map<string, number> {
  return new Map(coverageCache.get(db));
}

/** Counts the notes that are to be summarized, and those among them that have every summary of the current set. */
export function countSummarizedNotes(db: Database): { totalCount: number; summarizedCount: number } {
  const hasLabels = (cohortOverviewSetting.read(db)?.labelSource ?? "none") !== "none";
  const countSql = `SELECT count(*) FROM (${buildNotesToSummarizeSql(hasLabels)})`;
  const totalCount = queryInteger(db, countSql);
  const summarySet = currentSummarySet.read(db);
  if (!summarySet) return { totalCount, summarizedCount: 0 };
  const summarizedCount = hasLabels
    ? [...countCoveredRowsBySite(db).values()].reduce((total, count) => total + count, 0)
    : queryInteger(db, `${countSql} WHERE body_id IN (${buildSummarizedBodyIdsSql(summarySet)})`);
  return { totalCount, summarizedCount };
}
