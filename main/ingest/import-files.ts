import { UserError } from "../lib/errors.ts";
import { formatCount } from "../lib/format.ts";
import { hashJson } from "../lib/hash.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import type { Database } from "../storage/study.ts";
import { TextFileWriter } from "../storage/text-file.ts";
import { FHIR_BINARY_FORMAT } from "./formats/fhir.ts";
import { readTables } from "./formats/read-tables.ts";
import { getTableKey, isDocumentTable, type SourceTable, type TableReadOptions } from "./formats/source-table.ts";
import { RecordRejectedError, toRejection } from "./import-issue.ts";
import type { ImportOptions, TableMapping } from "./import-options.ts";
import { AmbiguousImportError, pendingQuestionSetting } from "./import-question.ts";
import type { ImportResult } from "./import-result.ts";
import { getMappingError, hasDatedStays, listMappedColumns } from "./mapping/columns.ts";
import { resolveMapping } from "./mapping/infer-mapping.ts";
import { getReviewKey, MappingReview } from "./mapping/mapping-review.ts";
import { TableInterpreter } from "./parsing/table-interpreter.ts";
import { formatSubject } from "./records/record-fields.ts";
import { findRemovedPatients, type RemovedPatientMatches } from "./removal/removed-patient-filter.ts";
import { ImportTransaction } from "./repositories/import-repository.ts";
import { saveImport } from "./save-import.ts";
import { openImportSources, type SourceFile } from "./sources/source-files.ts";
import { FhirBinaryStore } from "./staging/fhir-binaries.ts";
import { FhirDiagnosisIndex } from "./staging/fhir-diagnoses.ts";
import { applyIdPrefix } from "./staging/id-prefix.ts";
import { NoteTextQueue } from "./staging/note-text-queue.ts";
import { StagedImport } from "./staging/staged-import.ts";
import { reviewStagedImport } from "./staging/staged-review.ts";
import { TableStager } from "./staging/table-stager.ts";

const FINGERPRINT_ROW_COUNT = 20;

/** Receives each chunk before it is staged, and may rewrite its cells. Returns true to read an unusable table to its end. */
export type TableObserver = (table: SourceTable) => boolean | void;

interface StagingContext {
  staged: StagedImport;
  binaries: FhirBinaryStore;
  diagnoses: FhirDiagnosisIndex;
  /** By mapping key. */
  reviews: Map<string, MappingReview>;
  options: ImportOptions;
  onTable: TableObserver | undefined;
}

/** Identifies a file's content regardless of its name and mapping. The result is stored, so its inputs must not change. */
function computeFingerprint(source: SourceFile, { header, rows }: SourceTable): string | null {
  if (rows.length === 0) return null;
  const firstRows = rows.slice(0, FINGERPRINT_ROW_COUNT).map(({ cells }) => cells);
  return hashJson(source.sizeBytes, header, firstRows);
}

function getFileRole(mapping: TableMapping): string {
  return mapping.kind === "stays" && !hasDatedStays(mapping) ? "stay details" : mapping.kind;
}

/** Returns the fields that `inferredMapping` reads and `userMapping` does not. */
function listUnmappedFields(userMapping: TableMapping, inferredMapping: TableMapping): string[] {
  const mappedFields = new Set(listMappedColumns(userMapping).map(([field]) => field));
  return listMappedColumns(inferredMapping)
    .map(([field]) => field)
    .filter((field) => !mappedFields.has(field));
}

function rejectFile(staged: StagedImport, source: SourceFile, file: string, rejection: RecordRejectedError): void {
  staged.reject({ file, row: null }, rejection, { subject: formatSubject("note", source.noteId) });
}

interface OpenTable {
  /** Undefined for a document, which has no columns to ask about. */
  review: MappingReview | undefined;
  /** Undefined if the table is unusable. */
  stager: TableStager | undefined;
}

/** Registers the table, given its first chunk. Rejects it if it is unusable. */
function openTable({ staged, reviews, options }: StagingContext, source: SourceFile, table: SourceTable): OpenTable {
  const { file, header, format, headerCandidates } = table;
  const resolvedMapping = resolveMapping(table, options.mappings, options);
  const { mapping, inferredMapping } = resolvedMapping;
  const review = isDocumentTable(table)
    ? undefined
    : reviews.getOrInsertComputed(getReviewKey(mapping), () => new MappingReview(file, resolvedMapping));
  const mappingError =
    header.length === 0 ? `Triptych has no use for these rows (${format}).` : getMappingError(mapping);
  const role = mappingError ? "unused" : getFileRole(mapping);
  const origin = isDocumentTable(table)
    ? staged.getDocumentsFile(file)
    : staged.addFile({
        name: file,
        role,
        header,
        fingerprint: computeFingerprint(source, table),
        unmappedFields: mapping === inferredMapping ? undefined : listUnmappedFields(mapping, inferredMapping),
        noteRows: mapping.noteRows,
        noteWidth: mapping.noteWidth,
      });
  if (mappingError) {
    rejectFile(staged, source, file, new RecordRejectedError("unused table", mappingError));
    return { review, stager: undefined };
  }
  if (headerCandidates) {
    const { rows, headerRow } = headerCandidates;
    const hasTitleRows = rows.slice(0, headerRow - 1).some((cells) => cells.length > 0);
    if (hasTitleRows) staged.addNotice({ kind: "headerRow", file, rowNumber: headerRow });
  }
  const interpreter = new TableInterpreter(mapping, options);
  review?.addInterpreter(file, interpreter);
  return { review, stager: new TableStager(staged, origin, file, interpreter, options) };
}

/** Stages every table in `source`. The amounts passed to `advance` add up to `source.sizeBytes`. */
async function stageSourceFile(
  context: StagingContext,
  source: SourceFile,
  advance: (byteCount: number) => Promise<void>,
): Promise<void> {
  const { staged, binaries, diagnoses, options } = context;
  const openTables = new Map<string, OpenTable>();
  let readBytes = 0;
  let reportedBytes = 0;
  const readOptions: TableReadOptions = {
    ...options,
    onRead: (byteCount) => (readBytes += byteCount),
    findBinary: (id) => binaries.find(id),
    findDiagnoses: (conditionId) => diagnoses.find(conditionId),
  };
  try {
    for await (const table of readTables(source, readOptions)) {
      if (table.format === FHIR_BINARY_FORMAT) {
        binaries.seenCount += table.rows.length;
        continue;
      }
      const isObserved = context.onTable?.(table);
      const { review, stager } = openTables.getOrInsertComputed(getTableKey(table), () =>
        openTable(context, source, table),
      );
      review?.addChunk(table);
      // An unusable table can have gigabytes left to read.
      if (!stager && table.isOnlyTable && !isObserved) break;
      await stager?.addChunk(table);
      await advance(readBytes - reportedBytes);
      reportedBytes = readBytes;
    }
    for (const { stager } of openTables.values()) await stager?.finish();
  } catch (error) {
    const rejection = toRejection(error);
    // A partly read admissions table would give wrong labels.
    if (openTables.values().some(({ stager }) => stager))
      throw new UserError("invalid_input", `${source.name}: ${rejection.message} Nothing was imported.`);
    rejectFile(staged, source, source.name, rejection);
  }
  await advance(source.sizeBytes - reportedBytes);
}

async function stageSourceFiles(
  db: Database,
  textFile: TextFileWriter,
  sources: SourceFile[],
  options: ImportOptions,
  progress: ProgressReporter,
  onTable: TableObserver | undefined,
): Promise<{ staged: StagedImport; reviews: MappingReview[] }> {
  using textQueue = new NoteTextQueue(db, textFile);
  const documentNoteIds = sources.map(({ noteId }) => noteId);
  const staged = new StagedImport(db, documentNoteIds, textQueue);
  const binaries = new FhirBinaryStore(db, sources, options.encoding);
  const diagnoses = new FhirDiagnosisIndex(sources, options.encoding);
  const reviews = new Map<string, MappingReview>();

  const totalBytes = sources.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
  progress.startPhase("Reading files", totalBytes);
  const fileCountText = formatCount(sources.length, "file");
  for (const [index, source] of sources.entries()) {
    const detail = `${index + 1} of ${fileCountText}`;
    await stageSourceFile({ staged, binaries, diagnoses, reviews, options, onTable }, source, (byteCount) =>
      progress.advance(byteCount, detail),
    );
  }

  progress.startPhase("Saving", 0);
  const { unreferencedCount } = binaries.finish();
  if (unreferencedCount > 0) staged.addNotice({ kind: "unreferencedBinaries", resourceCount: unreferencedCount });
  if (staged.files.some(({ columns }) => columns.has("folder"))) staged.addNotice({ kind: "directoriesAsPatients" });
  await staged.finish();
  if (textFile.repairedCount > 0) staged.addNotice({ kind: "repairedTexts", textCount: textFile.repairedCount });
  return { staged, reviews: [...reviews.values()] };
}

/** An import's result, and what the study must remember even if the import changed no record. */
export interface CompletedImport {
  result: ImportResult;
  /** The mappings that the user gave or amended. */
  userMappings: TableMapping[];
  /** The removed patients whose rows were skipped. */
  skippedPatients: RemovedPatientMatches | undefined;
}

interface RunImportOptions {
  onTable?: TableObserver | undefined;
  /** The database whose site prefixes apply, if the files go into another. */
  studyDb?: Database;
}

/** Imports the files in one transaction, so that a failed or killed import leaves the study unchanged. */
export async function runImport(
  db: Database,
  options: ImportOptions,
  progress: ProgressReporter,
  { onTable, studyDb = db }: RunImportOptions = {},
): Promise<CompletedImport> {
  pendingQuestionSetting.write(db, null);
  progress.startPhase("Listing files", 0);
  using sources = await openImportSources(options);
  using textFile = new TextFileWriter(db);
  try {
    using transaction = new ImportTransaction(db);
    const { staged, reviews } = await stageSourceFiles(db, textFile, sources.files, options, progress, onTable);
    reviewStagedImport(db, staged, reviews, options);
    applyIdPrefix(studyDb, staged, options);
    const removedPatients = findRemovedPatients(db, staged);
    const result = saveImport(db, staged, removedPatients, options);
    if (result.importNumber !== null) {
      textFile.finish();
      transaction.commit();
    }
    const userMappings = reviews.flatMap((review) => review.getMappingToSave() ?? []);
    return { result, userMappings, skippedPatients: options.includeRemoved ? undefined : removedPatients };
  } catch (error) {
    if (error instanceof AmbiguousImportError) pendingQuestionSetting.write(db, error.question);
    throw error;
  }
}

/** Like `runImport`, for a database that lasts only as long as its job. */
export async function importFiles(...parameters: Parameters<typeof runImport>): Promise<ImportResult> {
  return (await runImport(...parameters)).result;
}
