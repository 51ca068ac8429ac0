import type { Database } from "../storage/study.ts";
import type { UndoImportResult } from "./import-result.ts";
import { RecordWriter } from "./records/record-writer.ts";
import {
  type ImportedFile,
  loadImportedFiles,
  markImportUndone,
  setUnmappedColumns,
} from "./repositories/import-repository.ts";
import { ImportedRowRepository } from "./repositories/imported-row-repository.ts";
import { revertImportIssues } from "./repositories/issue-repository.ts";
import { markDataChanged } from "./repositories/record-repository.ts";
import { reinstateRemovals } from "./repositories/removal-repository.ts";

/** Restores the columns that import `importNumber` unmapped, in `files` and in the database. Returns the affected files. */
function restoreUnmappedColumns(db: Database, files: Iterable<ImportedFile>, importNumber: number): ImportedFile[] {
  const affectedFiles: ImportedFile[] = [];
  for (const file of files) {
    const remainingColumns = file.unmappedColumns.filter(([, unmappedBy]) => unmappedBy !== importNumber);
    if (remainingColumns.length === file.unmappedColumns.length) continue;
    file.unmappedColumns = remainingColumns;
    setUnmappedColumns(db, file.id, remainingColumns);
    affectedFiles.push(file);
  }
  return affectedFiles;
}

/** Rebuilds the records from the other imports. Note texts are kept, so that their summaries are reused after a re-import. */
export function undoImport(db: Database, importNumber: number): UndoImportResult {
  const undo = db.transaction(() => {
    markImportUndone(db, importNumber);
    const files = loadImportedFiles(db);
    const undoneFiles = [...files.values()].filter((file) => file.importNumber === importNumber);
    const remappedFiles = restoreUnmappedColumns(db, files.values(), importNumber);
    const rowRepository = new ImportedRowRepository(db, files);
    const affectedKeys = Array.from(rowRepository.scan([...undoneFiles, ...remappedFiles]), ({ recordType, key }) => ({
      recordType,
      key,
    }));
    revertImportIssues(db, importNumber);
    reinstateRemovals(db, importNumber);
    const writer = new RecordWriter(db);
    writer.rebuild(rowRepository, [...affectedKeys, ...rowRepository.restoreDropped(importNumber)]);
    if (writer.hasChanges) markDataChanged(db);
    return writer.changeCounts;
  });
  return { importNumber, changeCounts: undo.immediate() };
}
