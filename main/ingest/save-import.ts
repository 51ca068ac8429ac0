import { UserError } from "../lib/errors.ts";
import { hashJson } from "../lib/hash.ts";
import type { Database } from "../storage/study.ts";
import { isSyntheticStudy, sampleStudySetting } from "../storage/synthetic-data-repository.ts";
import { formatSourceLocation, type ImportIssue } from "./import-issue.ts";
import type { ImportOptions } from "./import-options.ts";
import { countWrittenRecords, type ImportResult } from "./import-result.ts";
import { getColumnDisplayName, parseSubject, RECORD_TYPES } from "./records/record-fields.ts";
import { RecordWriter } from "./records/record-writer.ts";
import { computeReimportDiff, type ReimportDiff } from "./reimport-diff.ts";
import { excludeRemovedPatients, type RemovedPatientMatches } from "./removal/removed-patient-filter.ts";
import {
  type ImportedFile,
  insertImport,
  loadImportedFiles,
  setUnmappedColumns,
  type UnmappedColumn,
} from "./repositories/import-repository.ts";
import { ImportedRowRepository } from "./repositories/imported-row-repository.ts";
import {
  createIssueWriter,
  listAllIssues,
  listOpenIssues,
  markIssuesResolved,
  type StoredImportIssue,
} from "./repositories/issue-repository.ts";
import { deleteUnreferencedTexts, markDataChanged } from "./repositories/record-repository.ts";
import { liftRemovals } from "./repositories/removal-repository.ts";
import { requireDistinctIds } from "./staging/id-conflicts.ts";
import { resolveLeadingZeros } from "./staging/leading-zeros.ts";
import type { StagedFile, StagedImport } from "./staging/staged-import.ts";

/** Returns each usable file's row count. A row can yield records of several types, so this is the maximum over the types. */
function countRowsByFile(staged: StagedImport): Map<StagedFile, number> {
  const countsByType = RECORD_TYPES.map((recordType) => {
    const counts = new Map<StagedFile, number>();
    for (const rows of staged.rows[recordType].values())
      for (const { origin } of rows) counts.set(origin, (counts.get(origin) ?? 0) + 1);
    return counts;
  });
  const usableFiles = staged.files.filter(({ role }) => role !== "unused");
  return new Map(usableFiles.map((file) => [file, Math.max(...countsByType.map((counts) => counts.get(file) ?? 0))]));
}

/** Returns the earlier issues whose record or file this import reads again. An issue that persists is recorded anew. */
function findResolvedIssues(
  db: Database,
  staged: StagedImport,
  { replacements, keptSubjects }: ReimportDiff,
  earlierFiles: Map<number, ImportedFile>,
): StoredImportIssue[] {
  const rejectedSubjects = new Set(staged.issues.map(({ subject }) => subject));
  const fileNames = new Set(staged.files.map(({ name }) => name));
  return listAllIssues(db).filter(({ file, row, subject, fileId, importNumber }) => {
    if (importNumber === null) return false;
    const origin = fileId === null ? undefined : earlierFiles.get(fileId);
    if (origin?.header && replacements.has(origin)) return subject === null || !keptSubjects.has(subject);
    if (!origin && fileNames.has(file)) return true;
    if (!subject) return false;
    const { recordType, key } = parseSubject(subject);
    if (row === null && staged.documentNoteIds.has(key)) return true;
    if (rejectedSubjects.has(subject)) return true;
    const stagedRows = staged.rows[recordType].get(key) ?? [];
    return stagedRows.some((stagedRow) => !origin || stagedRow.origin.role === origin.role);
  });
}

/** Hashes the open issues without their file names, so that a renamed file is not a change. */
function hashOpenIssues(db: Database): string {
  return hashJson(Array.from(listOpenIssues(db), ({ row, reason }) => `${row} ${reason}`).sort());
}

/** Returns the display names of the columns that `diff` unmaps for the first time. */
function listClearedColumns(diff: ReimportDiff): string[] {
  const newlyUnmapped = [...diff.unmappedColumns].flatMap(([file, columns]) =>
    columns.filter((column) => !file.unmappedColumns.some(([unmappedColumn]) => unmappedColumn === column)),
  );
  return [...new Set(newlyUnmapped)].map(getColumnDisplayName);
}

interface SavedRows extends Pick<ImportResult, "readCounts" | "totalCounts" | "nonInpatientCount"> {
  /** The issues that reconciling the staged records found. */
  conflicts: ImportIssue[];
  hasChangedRecords: boolean;
}

/** Applies `diff`, inserts the staged rows, and rebuilds every affected record. */
function saveRows(
  db: Database,
  staged: StagedImport,
  diff: ReimportDiff,
  { importNumber, fileIds }: { importNumber: number; fileIds: Map<StagedFile, number> },
  isFirstImport: boolean,
): SavedRows {
  for (const [file, columns] of diff.unmappedColumns) {
    const addedColumns = columns.map((column): UnmappedColumn => [column, importNumber]);
    setUnmappedColumns(db, file.id, [...file.unmappedColumns, ...addedColumns]);
  }
  const files = loadImportedFiles(db);
  const savedFiles = new Map(Array.from(fileIds, ([stagedFile, fileId]) => [stagedFile, files.get(fileId)]));
  const rowRepository = new ImportedRowRepository(db, files);
  for (const row of diff.droppedRows) rowRepository.markDropped(row, importNumber);

  const writer = new RecordWriter(db);
  for (const recordType of RECORD_TYPES) {
    const rowsByKey = staged.rows[recordType];
    // Writing in key order encrypts each database page only once.
    for (const key of [...rowsByKey.keys()].sort()) {
      const newRows = rowsByKey
        .get(key)!
        .map(({ origin, file, row, fields }) => ({ origin: savedFiles.get(origin)!, file, row, fields }));
      const earlierRows = isFirstImport ? [] : rowRepository.listActive(recordType, key);
      rowRepository.insert(recordType, key, newRows);
      writer.write(recordType, key, [...earlierRows, ...newRows]);
    }
  }
  const readCounts = structuredClone(writer.changeCounts);
  const conflicts = [...writer.issues];
  const { nonInpatientCount } = writer;

  const affectedRows = [...diff.droppedRows, ...rowRepository.scan([...diff.unmappedColumns.keys()])];
  const remainingRows = affectedRows.filter(({ recordType, key }) => !staged.rows[recordType].has(key));
  writer.rebuild(rowRepository, remainingRows);
  return {
    readCounts,
    totalCounts: writer.changeCounts,
    nonInpatientCount,
    conflicts,
    hasChangedRecords: writer.hasChanges,
  };
}

function findFirstIssue(issues: ImportIssue[]): ImportIssue | null {
  const issue = issues.find(({ kind }) => kind !== "unsupported file") ?? issues[0];
  return issue ? { file: issue.file, row: issue.row, kind: issue.kind, reason: issue.reason } : null;
}

/** Whether the import read no usable record, and deleted, kept, cleared or skipped nothing. */
function isEmptyResult(result: ImportResult): boolean {
  const hasRecords = RECORD_TYPES.some(
    (recordType) => countWrittenRecords(result.readCounts[recordType]) + result.totalCounts[recordType].deleted > 0,
  );
  return !hasRecords && result.keptRowCount + result.clearedColumns.length + result.removedPatients.rowCount === 0;
}

/** Saves the staged import in the caller's transaction. The caller must roll back if the result's `importNumber` is null. */
export function saveImport(
  db: Database,
  staged: StagedImport,
  removedPatients: RemovedPatientMatches | undefined,
  options: ImportOptions,
): ImportResult {
  const { includeRemoved = false } = options;
  if (removedPatients && !includeRemoved) excludeRemovedPatients(staged, removedPatients);
  resolveLeadingZeros(db, staged, options.leadingZeros);
  if (!options.idConflicts) requireDistinctIds(db, staged);
  const earlierFiles = loadImportedFiles(db);
  const isFirstImport = earlierFiles.size === 0;
  const earlierRows = new ImportedRowRepository(db, earlierFiles);
  const diff = computeReimportDiff(staged, [...earlierFiles.values()], earlierRows, options.missingRowPolicy);

  const earlierIssuesHash = hashOpenIssues(db);
  const rowCounts = countRowsByFile(staged);
  const insertedImport = insertImport(db, rowCounts);
  const { importNumber, fileIds } = insertedImport;
  markIssuesResolved(db, findResolvedIssues(db, staged, diff, earlierFiles), importNumber);
  const { conflicts, hasChangedRecords, ...counts } = saveRows(db, staged, diff, insertedImport, isFirstImport);
  const insertIssue = createIssueWriter(db);
  for (const issue of staged.issues) insertIssue(issue, importNumber, issue.origin && fileIds.get(issue.origin));

  const issues = [...staged.issues, ...conflicts];
  const result: ImportResult = {
    importNumber,
    ...counts,
    keptRowCount: diff.keptSubjects.size,
    clearedColumns: listClearedColumns(diff),
    removedPatients: {
      patientCount: removedPatients?.removalIds.size ?? 0,
      rowCount: removedPatients?.rows.length ?? 0,
      wereImported: includeRemoved,
    },
    notices: staged.notices,
    issueCount: issues.length,
    firstIssue: findFirstIssue(issues),
  };
  if (isEmptyResult(result) && (isFirstImport || !hasChangedRecords)) {
    const { firstIssue } = result;
    const cause = firstIssue
      ? `${formatSourceLocation(firstIssue)}: ${firstIssue.reason}`
      : "The files contain no rows.";
    throw new UserError("invalid_input", `${cause} Nothing was imported.`);
  }
  if (sampleStudySetting.read(db) && !isSyntheticStudy(db)) {
    throw new UserError(
      "permission_denied",
      "The sample study's passphrase is public, so it accepts only synthetic data. Create a new study for these files.",
    );
  }
  if (removedPatients && includeRemoved) liftRemovals(db, removedPatients.removalIds, importNumber);
  deleteUnreferencedTexts(db);
  if (hasChangedRecords) markDataChanged(db);

  const replacingFiles = new Set(diff.replacements.values());
  const hasNewFile = rowCounts.entries().some(([file, rowCount]) => rowCount > 0 && !replacingFiles.has(file));
  const hasRepairs = result.notices.some(({ kind }) => kind === "repairedTexts");
  const changesStudy =
    hasChangedRecords ||
    hasRepairs ||
    diff.droppedRows.length > 0 ||
    hasNewFile ||
    hashOpenIssues(db) !== earlierIssuesHash;
  return changesStudy ? result : { ...result, importNumber: null };
}
