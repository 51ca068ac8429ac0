import { dirname } from "node:path";
import { FHIR_BINARY_FORMAT } from "./formats/fhir.ts";
import { readTables } from "./formats/read-tables.ts";
import { getTableKey, type HeaderCandidates, isDocumentTable, type SourceTable } from "./formats/source-table.ts";
import { toRejection } from "./import-issue.ts";
import type { ImportOptions, TableMapping } from "./import-options.ts";
import type { ImportQuestion } from "./import-question.ts";
import type { CodeMeaning } from "./mapping/code-meanings.ts";
import {
  detectLayout,
  getFieldColumns,
  getMappingKey,
  getMappingError,
  hasDatedStays,
  hasNoteText,
  listMappedColumns,
} from "./mapping/columns.ts";
import type { ImportField } from "./mapping/fields.ts";
import { type ResolvedMapping, resolveMapping } from "./mapping/infer-mapping.ts";
import { MappingReview } from "./mapping/mapping-review.ts";
import type { ImportContext } from "./mapping/role-proposals.ts";
import { isNonDataRow, matchesHeaderWidth } from "./parsing/cell-values.ts";
import type { CodedColumnPreview } from "./parsing/coded-values.ts";
import type { ObservedCode } from "./parsing/encounter-classes.ts";
import { TableInterpreter } from "./parsing/table-interpreter.ts";
import { openImportSources, type SourceFile } from "./sources/source-files.ts";

/** Files with the same format and mapping. */
export interface FileGroupPreview {
  /** The first file's name. */
  file: string;
  fileCount: number;
  format: string;
  /** Whether each file is one note, with no columns to map. */
  isDocumentGroup: boolean;
  /** The source system that the column names indicate. */
  layoutTitle: string | undefined;
  mapping: TableMapping;
  mappingError: string | null;
  sampleRows: string[][];
  /** The values of the class column, most frequent first. */
  codes: { meaning: CodeMeaning; values: ObservedCode[] }[];
  codedColumns: CodedColumnPreview[];
  /** What the rows that were read leave open. The import reads every row, and can have more questions. */
  questions: ImportQuestion[];
  /** Whether the files have stays and no class column, so that every row counts as inpatient. */
  assumesInpatient: boolean;
  /** Columns that supplement a mapped field, with a time of day or more diagnoses. */
  supplementaryColumns: Record<string, ImportField>;
  headerCandidates: HeaderCandidates | undefined;
  /** Date columns whose day and month order the rows that were read do not determine. */
  ambiguousDateColumns: string[];
}

export interface ImportPreview {
  groups: FileGroupPreview[];
  /** The first `MAX_REJECTED_FILE_COUNT`. */
  rejectedFiles: { file: string; reason: string }[];
  rejectedFileCount: number;
}

const SAMPLE_ROW_COUNT = 3;
const MAX_HEADER_CANDIDATE_CELL_COUNT = 6;
const MAX_CELL_LENGTH = 80;
const MAX_REJECTED_FILE_COUNT = 20;
/** After this many documents with one directory and extension, the preview assumes that the rest are documents too. */
const SAMPLED_DOCUMENT_COUNT = 5;
const LARGE_DOCUMENT_BYTES = 500_000;
/** A workbook or a FHIR Bundle can hold more tables after the first. */
const MULTI_TABLE_EXTENSIONS = [".xlsx", ".json"];

const truncateCell = (cell: string) => cell.trim().slice(0, MAX_CELL_LENGTH).toWellFormed();

class FileGroupBuilder {
  readonly fileNames = new Set<string>();
  readonly isDocumentGroup: boolean;
  readonly #firstTable: Pick<SourceTable, "file" | "format" | "headerCandidates">;
  readonly mapping: TableMapping;
  readonly #interpreter: TableInterpreter;
  readonly #review: MappingReview;
  readonly #sampleRows: string[][] = [];

  constructor(firstTable: SourceTable, resolvedMapping: ResolvedMapping, options: ImportOptions) {
    const { file, format, headerCandidates } = firstTable;
    this.isDocumentGroup = isDocumentTable(firstTable);
    this.#firstTable = { file, format, headerCandidates };
    this.mapping = resolvedMapping.mapping;
    this.#interpreter = new TableInterpreter(this.mapping, options);
    this.#review = new MappingReview(file, resolvedMapping);
    if (!getMappingError(this.mapping)) this.#review.addInterpreter(file, this.#interpreter);
  }

  /** Codes and date orders depend on every row. A table of notes is too slow to read twice for its dates alone. */
  get needsAllRows(): boolean {
    if (getMappingError(this.mapping)) return false;
    return hasNoteText(this.mapping)
      ? Boolean(this.mapping.columns.class)
      : this.#interpreter.parser.dateColumns.size > 0;
  }

  addChunk(table: SourceTable): void {
    const { file, header, rows } = table;
    this.#review.addChunk(table);
    this.fileNames.add(file);
    for (const { rowNumber, cells } of rows) {
      if (isNonDataRow(cells, header) || !matchesHeaderWidth(cells, header)) continue;
      if (this.#sampleRows.length < SAMPLE_ROW_COUNT)
        this.#sampleRows.push(cells.slice(0, header.length).map(truncateCell));
      const mappedCells = this.#interpreter.selectCells(cells);
      if (mappedCells) this.#interpreter.observe(mappedCells, { file, row: rowNumber });
    }
  }

  build(context: ImportContext): FileGroupPreview {
    const { mapping } = this;
    const { parser, classes, codedValues } = this.#interpreter;
    codedValues.resolveCodeLists();
    const { file, format, headerCandidates } = this.#firstTable;
    const supplementaryColumns = listMappedColumns(mapping).flatMap(([field]) =>
      getFieldColumns(field, mapping)
        .slice(1)
        .map((column) => [column, field] as const),
    );
    return {
      file,
      fileCount: this.fileNames.size,
      format,
      isDocumentGroup: this.isDocumentGroup,
      layoutTitle: detectLayout(mapping),
      mapping,
      mappingError: getMappingError(mapping) ?? null,
      sampleRows: this.#sampleRows,
      codes: classes.listObservedCodes(),
      codedColumns: codedValues.listPreviews(),
      questions: this.#review.listQuestions(context),
      assumesInpatient: hasDatedStays(mapping) && !mapping.columns.class,
      supplementaryColumns: Object.fromEntries(supplementaryColumns),
      headerCandidates: headerCandidates && {
        ...headerCandidates,
        rows: headerCandidates.rows.map((cells) => cells.slice(0, MAX_HEADER_CANDIDATE_CELL_COUNT).map(truncateCell)),
      },
      ambiguousDateColumns: [...parser.dateColumns.values()]
        .filter(({ isAmbiguous }) => isAmbiguous)
        .map(({ name }) => name),
    };
  }
}

/** Adds each table of `source` to its group in `groups`, and returns the last table's group. */
async function previewSourceFile(
  source: SourceFile,
  groups: Map<string, FileGroupBuilder>,
  options: ImportOptions,
): Promise<FileGroupBuilder | undefined> {
  const assignGroup = (table: SourceTable) => {
    const resolvedMapping = resolveMapping(table, options.mappings, options);
    const { mapping } = resolvedMapping;
    const groupKey = JSON.stringify([table.format, getMappingKey(mapping), mapping.columns.class]);
    return groups.getOrInsertComputed(groupKey, () => new FileGroupBuilder(table, resolvedMapping, options));
  };
  // A table's first chunk determines its group.
  const groupsByTable = new Map<string, FileGroupBuilder>();
  let group: FileGroupBuilder | undefined;
  for await (const table of readTables(source, options)) {
    if (table.format === FHIR_BINARY_FORMAT) continue;
    group = groupsByTable.getOrInsertComputed(getTableKey(table), () => assignGroup(table));
    group.addChunk(table);
    if (!group.needsAllRows && !MULTI_TABLE_EXTENSIONS.includes(source.extension)) break;
  }
  return group;
}

/** Whether the size or name of a file among documents suggests a table. */
function isLikelyTable({ sizeBytes, stem }: SourceFile): boolean {
  return sizeBytes >= LARGE_DOCUMENT_BYTES || (!/\d/.test(stem) && /label|admi|encount|patient|diagnos/i.test(stem));
}

/** Returns how an import would interpret each file. Stores nothing. */
export async function previewImport(options: ImportOptions): Promise<ImportPreview> {
  using sources = await openImportSources(options);
  const groups = new Map<string, FileGroupBuilder>();
  const rejectedFiles: ImportPreview["rejectedFiles"] = [];
  // All per-patient directories count as one directory.
  const similarFileSets = Map.groupBy(
    sources.files,
    ({ name, extension, patientDirectory }) => (patientDirectory ? "" : dirname(name)) + extension,
  );
  for (const similarFiles of similarFileSets.values()) {
    let documentGroup: FileGroupBuilder | undefined;
    let documentCount = 0;
    for (const source of similarFiles) {
      if (documentGroup && documentCount >= SAMPLED_DOCUMENT_COUNT && !isLikelyTable(source)) {
        documentGroup.fileNames.add(source.name);
        continue;
      }
      try {
        const group = await previewSourceFile(source, groups, options);
        if (group?.isDocumentGroup) {
          documentGroup ??= group;
          documentCount++;
        }
      } catch (error) {
        rejectedFiles.push({ file: source.name, reason: toRejection(error).message });
      }
    }
  }
  const context: ImportContext = {
    hasDatedStays: groups.values().some(({ mapping }) => hasDatedStays(mapping)),
    hasNoteText: groups.values().some(({ mapping }) => hasNoteText(mapping)),
    mappings: Array.from(groups.values(), ({ mapping }) => mapping),
    isKnownId: () => false,
  };
  return {
    groups: Array.from(groups.values(), (group) => group.build(context)),
    rejectedFiles: rejectedFiles.slice(0, MAX_REJECTED_FILE_COUNT),
    rejectedFileCount: rejectedFiles.length,
  };
}
