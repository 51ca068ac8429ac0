// Scoring batches and their follow-up lists. Every access to patient rows is written to the audit log.
import { z } from "zod";
import { formatCandidateTitle } from "../classify/families.ts";
import {
  countRankedRows,
  createExplanationReader,
  listBatches,
  markRowsListed,
} from "../deployment/scoring/batch-repository.ts";
import type { RankedRow } from "../deployment/scoring/batch-row.ts";
import { ListFilter } from "../deployment/scoring/options.ts";
import { buildFollowUpList } from "../report/deployment/follow-up-list.ts";
import { buildScoreTable } from "../report/deployment/score-table.ts";
import { appendAuditEntry, runWithAudit } from "../storage/audit.ts";
import { studyProcedure } from "./procedure.ts";

/** `number` is the batch's. */
const ListRequest = ListFilter.extend({ number: z.int() });

/** The limit for the window. The workbook has every row. */
const MAX_UNRANKED_ROWS = 500;

function formatRowModelTitle(row: RankedRow): string {
  return row.note_id === null ? "Fallback model, on coded fields alone" : formatCandidateTitle(row);
}

export const listsRouter = {
  /** Returns the latest batch first. */
  listBatches: studyProcedure.handler(({ context: { db } }) =>
    listBatches(db).map(({ number, scoredAt, modelName }) => ({
      number,
      scoredAt,
      modelName,
      rankedCount: countRankedRows(db, number),
    })),
  ),

  get: studyProcedure.input(ListRequest).handler(({ input, context: { study, db } }) => {
    const list = buildFollowUpList(db, input.number, input);
    appendAuditEntry(study, "view", `list ${input.number}`);
    return {
      ...list,
      rows: list.rows.map((row) => ({ ...row, title: formatRowModelTitle(row) })),
      unranked: list.unranked.slice(0, MAX_UNRANKED_ROWS),
      unrankedCount: list.unranked.length,
    };
  }),

  /** Returns the summaries and the risk breakdown of one ranked row. */
  getExplanation: studyProcedure
    .input(z.object({ number: z.int(), position: z.int() }))
    .handler(({ input, context: { study, db } }) => {
      appendAuditEntry(study, "view", `list ${input.number}, summaries of row ${input.position}`);
      return createExplanationReader(db, input.number)(input.position);
    }),

  /** Returns the table that `score` prints, as a single page: the whole batch or, with a `filter`, that list. */
  getRows: studyProcedure
    .input(z.object({ number: z.int(), filter: ListFilter.optional() }))
    .handler(({ input, context: { study, db } }) => {
      const { columns, rows } = buildScoreTable(db, input.number, input.filter);
      appendAuditEntry(study, "export", `list ${input.number}`);
      return [{ columns, rows: [...rows] }];
    }),

  /** Records that the list was printed, so that later lists can flag its patients. */
  recordPrint: studyProcedure.input(ListRequest).handler(({ input, context: { study, db } }) => {
    markRowsListed(db, input.number, buildFollowUpList(db, input.number, input).rows);
    appendAuditEntry(study, "export", `list ${input.number}, printed`);
  }),

  /** Writes the list as a workbook into `directory`, and returns the file's path. */
  saveWorkbook: studyProcedure
    .input(ListRequest.extend({ directory: z.string().min(1) }))
    .handler(({ input, context: { engine, study, db } }) => {
      engine.pathAllowlist.requireAllowed(input.directory);
      return runWithAudit(study, "export", `list ${input.number}, as a workbook in ${input.directory}`, async () => {
        const list = buildFollowUpList(db, input.number, input);
        const { writeListWorkbook } = await import("../report/deployment/list-workbook.ts");
        const path = await writeListWorkbook(list, input.directory);
        markRowsListed(db, input.number, list.rows);
        return path;
      });
    }),
};
