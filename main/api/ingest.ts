import { writeFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { z } from "zod";
import { ImportDraft, ImportDraftKind } from "../ingest/import-draft.ts";
import { ImportOptions, MappingFile, TableMapping } from "../ingest/import-options.ts";
import { pendingQuestionSetting } from "../ingest/import-question.ts";
import { mappingFileSerializer } from "../ingest/ingest-serializers.ts";
import { savedMappingsSetting } from "../ingest/mapping/saved-mappings.ts";
import { listImports } from "../ingest/repositories/import-repository.ts";
import { listOpenIssues } from "../ingest/repositories/issue-repository.ts";
import { countRemovedPatients } from "../ingest/repositories/removal-repository.ts";
import { runTask } from "../jobs/run-task.ts";
import { readJsonFile } from "../lib/json-file.ts";
import { writeNewOutputFile } from "../lib/output-files.ts";
import { PAGE_SIZE, toResultPage } from "./notes.ts";
import { pathProcedure, procedure, studyProcedure } from "./procedure.ts";

export const ingestRouter = {
  /** Returns how an import would interpret each file. Stores nothing. */
  previewImport: procedure.input(ImportOptions).handler(({ input, context, signal }) => {
    context.engine.pathAllowlist.requireAllowed(...input.paths);
    return runTask("previewImport", input, { signal });
  }),

  /** Returns the preview that was open before the page was reloaded, or null. */
  getDraft: studyProcedure
    .input(ImportDraftKind)
    .handler(({ input: kind, context }) => context.importDrafts?.[kind] ?? null),

  /** A null draft closes the preview. */
  saveDraft: procedure
    .input(z.object({ kind: ImportDraftKind, draft: ImportDraft.nullable() }))
    .handler(({ input: { kind, draft }, context }) => {
      const openStudy = context.engine.unlockedStudy;
      openStudy.importDrafts = { ...openStudy.importDrafts, [kind]: draft ?? undefined };
    }),

  listImports: studyProcedure.handler(({ context }) => listImports(context.db)),

  /** Returns the question that stopped the last import, or null. */
  getPendingQuestion: studyProcedure.handler(({ context }) => pendingQuestionSetting.read(context.db) ?? null),

  /** Counts the removed patients whom an import would skip. */
  countRemovedPatients: studyProcedure.handler(({ context }) => countRemovedPatients(context.db)),

  /** Returns the mappings that earlier imports used, latest first. The preview asks about their unused columns. */
  listSavedMappings: studyProcedure.handler(({ context }) =>
    (savedMappingsSetting.read(context.db) ?? []).map((mapping) => ({
      ...mapping,
      ignoredColumns: mapping.ignoredColumns ?? [],
    })),
  ),

  /** Reads a mapping file. */
  loadMappings: pathProcedure.handler(async ({ input: path }) => (await readJsonFile(path, MappingFile)).mappings),

  /** Writes a mapping file, which holds column names and codes but no rows. Returns its path, which differs from `path` if that exists and `overwrite` is not set. */
  saveMappings: procedure
    .input(z.object({ path: z.string().min(1), mappings: z.array(TableMapping), overwrite: z.boolean().optional() }))
    .handler(async ({ input: { path, mappings, overwrite }, context }) => {
      context.engine.pathAllowlist.requireAllowed(path);
      const content = `${JSON.stringify(mappingFileSerializer.serialize(mappings), null, 2)}\n`;
      if (!overwrite) return writeNewOutputFile(dirname(path), basename(path), content);
      await writeFile(path, content);
      return path;
    }),

  /** Returns one page of the rejected files, rows and cells. */
  listIssues: studyProcedure
    .input(z.int().min(0))
    .handler(({ input: pageIndex, context }) =>
      toResultPage([...listOpenIssues(context.db, pageIndex * PAGE_SIZE, PAGE_SIZE + 1)]),
    ),
};
