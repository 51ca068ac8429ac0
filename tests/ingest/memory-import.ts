import { onTestFinished } from "vitest";
import { listInpatientStays, listNoteMetadata } from "../../main/cohort/source-record-repository.ts";
import { importFiles } from "../../main/ingest/import-files.ts";
import type { ImportOptions } from "../../main/ingest/import-options.ts";
import { createTextReader } from "../../main/ingest/repositories/record-repository.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { createMemoryDatabase } from "../../main/storage/database.ts";
import { type FileTree, writeTempFiles } from "../support/temp-files.ts";

/** Imports into an unencrypted database, which is several times faster than a study, and returns the records. */
export async function importInMemory(files: FileTree, options: Partial<ImportOptions> = {}) {
  const db = createMemoryDatabase();
  onTestFinished(() => void db.close());
  const result = await importFiles(db, { paths: [writeTempFiles(files)], ...options }, new ProgressReporter());
  const readText = createTextReader(db);
  const notes = listNoteMetadata(db).map((note) => ({ ...note, text: readText(note.body_id) }));
  return { result, notes, stays: listInpatientStays(db) };
}
