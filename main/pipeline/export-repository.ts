// The queries behind `triptych export`. Their columns and row order are a contract with users' scripts.
import { cohortOverviewSetting, getCurrentCohort } from "../cohort/cohort-repository.ts";
import { getReportableRuns } from "../evaluate/study-evaluation.ts";
import { createTextReader } from "../ingest/repositories/record-repository.ts";
import { UserError } from "../lib/errors.ts";
import { buildScoreTable } from "../report/deployment/score-table.ts";
import { resolveNoteReferences } from "../storage/audit-note-references.ts";
import type { Database } from "../storage/study.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";

export type ExportRow = Record<string, string | number | null>;

export interface ExportTable {
  columns: string[];
  /** Read from the database as they are consumed. */
  rows: IterableIterator<ExportRow>;
}

/** The current summary set's aspects as a subquery. It needs the parameter that `getAspectParameters` returns. */
const ASPECTS_SQL = `(
  SELECT key AS aspect_index, value ->> 'aspect' AS aspect, value ->> 'configId' AS recipe_id FROM json_each(:aspects))`;

function getAspectParameters(db: Database) {
  const summarySet = currentSummarySet.read(db);
  const aspects = summarySet?.prompts.aspects.map(({ name }, index) => ({
    aspect: name,
    configId: summarySet.configIds[index],
  }));
  return { aspects: JSON.stringify(aspects ?? []) };
}

function queryTable(db: Database, sql: string, parameters: Record<string, string> = {}): ExportTable {
  const statement = db.prepare<[Record<string, string>], ExportRow>(sql);
  return { columns: statement.columns().map(({ name }) => name), rows: statement.iterate(parameters) };
}

function exportNotes(db: Database): ExportTable {
  const readText = createTextReader(db);
  const { columns, rows } = queryTable(
    db,
    `SELECT note_id, coalesce(note.patient_id, stay.patient_id, note_id) AS patient_id, encounter_id, body_id AS text
    FROM note LEFT JOIN stay USING (encounter_id) WHERE body_id NOT NULL ORDER BY note_id`,
  );
  return { columns, rows: Iterator.from(rows).map((row) => ({ ...row, text: readText(Number(row.text)) })) };
}

/** Rejected input rows, and notes that could not be summarized. */
function exportProblems(db: Database): ExportTable {
  return queryTable(
    db,
    `SELECT file, row, reason FROM problem
    UNION SELECT 'note ' || note_id, NULL, text
      FROM ${ASPECTS_SQL} JOIN summary USING (recipe_id) JOIN read_note USING (body_id) WHERE flaw = 'set_aside'
    ORDER BY file, row`,
    getAspectParameters(db),
  );
}

function exportCohort(db: Database): ExportTable {
  if (!cohortOverviewSetting.read(db))
    throw new UserError("failed_precondition", "The cohort has not been built yet. Run `triptych cohort` first.");
  if (!getCurrentCohort(db)) {
    const message = "The cohort is stale: an import has changed the data. Run `triptych cohort` again.";
    throw new UserError("failed_precondition", message);
  }
  return queryTable(
    db,
    `SELECT encounter_id, patient_id, note_id, site, label, split, excluded, next_encounter_id, days_to_readmission
    FROM cohort ORDER BY rowid`,
  );
}

function exportSummaries(db: Database): ExportTable {
  return queryTable(
    db,
    `SELECT note_id, aspect, text FROM read_note CROSS JOIN ${ASPECTS_SQL} CROSS JOIN summary USING (body_id, recipe_id)
    WHERE flaw IS NOT 'set_aside' ORDER BY note_id, aspect_index`,
    getAspectParameters(db),
  );
}

function exportPredictions(db: Database): ExportTable {
  return queryTable(
    db,
    `SELECT note_id, patient_id, split, label, model, input, seed, probability, risk, run.site
    FROM run CROSS JOIN prediction ON run_id = run.id CROSS JOIN cohort USING (note_id)
    WHERE run.id IN (SELECT value FROM json_each(:runIds)) AND probability IS NOT NULL
    ORDER BY run.site, model, input, seed, note_id`,
    { runIds: JSON.stringify(getReportableRuns(db).runs.map(({ id }) => id)) },
  );
}

/** Ensemble weights, odds ratios of coded fields, and word weights. */
function exportCoefficients(db: Database): ExportTable {
  const rows = getReportableRuns(db).runs.flatMap(({ site, model, input, explanation }) => {
    const { baseModels = [], fields = [], words = [] } = explanation ?? {};
    return [
      ...baseModels.map((base) => ({ kind: "part", term: base.model, detail: base.input, value: base.weight })),
      ...fields.map(({ field, contrast, oddsRatio }) => ({
        kind: "odds_ratio",
        term: field,
        detail: contrast,
        value: oddsRatio,
      })),
      ...words.map(({ word, weight }) => ({ kind: "word", term: word, detail: null, value: weight })),
    ].map((coefficient) => ({ site, model, input, ...coefficient }));
  });
  return { columns: ["site", "model", "input", "kind", "term", "detail", "value"], rows: rows.values() };
}

function exportAuditLog(db: Database): ExportTable {
  const columns = ["at", "action", "detail", "user", "outcome", "entry", "fingerprint"];
  const selectList = columns.map((name) => `value ->> '${name}' AS ${name}`).join();
  const rows = [...queryTable(db, `SELECT ${selectList} FROM json_each(audit_log()) ORDER BY at, entry`).rows];
  const details = resolveNoteReferences(
    db,
    rows.map(({ detail }) => String(detail)),
  );
  return { columns, rows: rows.map((row, index) => ({ ...row, detail: details[index]! })).values() };
}

/** The keys are arguments of the command line. */
const EXPORTERS = {
  notes: exportNotes,
  problems: exportProblems,
  cohort: exportCohort,
  summaries: exportSummaries,
  predictions: exportPredictions,
  learnt: exportCoefficients,
  audit: exportAuditLog,
  scores: buildScoreTable,
} satisfies Record<string, (db: Database) => ExportTable>;

export type RowExportName = keyof typeof EXPORTERS;
export const ROW_EXPORTS = Object.keys(EXPORTERS) as RowExportName[];

/** Returns row-level data, which is patient data. */
export function exportTable(db: Database, name: RowExportName): ExportTable {
  return EXPORTERS[name](db);
}
