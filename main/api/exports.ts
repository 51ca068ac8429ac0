import { z } from "zod";
import { formatCount } from "../lib/format.ts";
import { writeNewOutputFile } from "../lib/output-files.ts";
import { type ExportRow, exportTable, ROW_EXPORTS, type RowExportName } from "../pipeline/export-repository.ts";
import { appendAuditEntry, runWithAudit, tryAppendAuditEntry } from "../storage/audit.ts";
import { Study } from "../storage/study.ts";
import { studyProcedure, toApiError } from "./procedure.ts";
import { formatCsv, type RowBatch } from "./row-formats.ts";

const BATCH_ROW_COUNT = 200;

/** Yields at least one batch, so that an empty table still has its columns. */
async function* readBatches({ directory, key }: Study, name: RowExportName): AsyncGenerator<RowBatch> {
  // The engine's own connection must stay free for the screens.
  using study = new Study(directory, key);
  const { columns, rows } = exportTable(study.db, name);
  let batchRows: ExportRow[] = [];
  for (const row of rows) {
    batchRows.push(row);
    if (batchRows.length < BATCH_ROW_COUNT) continue;
    yield { columns, rows: batchRows };
    batchRows = [];
  }
  yield { columns, rows: batchRows };
}

export const exportsRouter = {
  /** The audit log records success only after the caller has consumed the last batch. */
  streamRows: studyProcedure.input(z.enum(ROW_EXPORTS)).handler(async function* ({ input: name, context: { study } }) {
    let sentRowCount = 0;
    let isComplete = false;
    try {
      appendAuditEntry(study, "start", `export ${name}`, "started");
      for await (const batch of readBatches(study, name)) {
        sentRowCount += batch.rows.length;
        yield batch;
      }
      isComplete = true;
    } catch (error) {
      throw toApiError(error);
    } finally {
      const failureDetail = `${name}: it ended after at most ${formatCount(sentRowCount, "row")}.`;
      if (isComplete) tryAppendAuditEntry(study, "export", name);
      else tryAppendAuditEntry(study, "export", failureDetail, "failed");
    }
  }),

  /** Writes a new CSV file into `directory`, and returns its path. */
  save: studyProcedure
    .input(z.object({ name: z.enum(ROW_EXPORTS), directory: z.string().min(1) }))
    .handler(async ({ input: { name, directory }, context: { engine, study } }) => {
      engine.pathAllowlist.requireAllowed(directory);
      const content = formatCsv(readBatches(study, name), { withBom: true });
      // The user may close the study before the export ends.
      using auditedStudy = new Study(study.directory, study.key);
      return await runWithAudit(auditedStudy, "export", `${name}, to ${directory}`, () =>
        writeNewOutputFile(directory, `${study.name} ${name}.csv`, content, { isPrivate: true }),
      );
    }),
};
