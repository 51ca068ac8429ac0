// The stored formats of imports: job options, mappings, settings, and the JSON columns of the imported rows.
import { z } from "zod";
import { UserError } from "../lib/errors.ts";
import { definePlainSerializer, defineSerializer, type Serializer } from "../lib/serializer.ts";
import type { ImportOptions, TableMapping, UndoImportOptions } from "./import-options.ts";
import type { ImportQuestion } from "./import-question.ts";
import type { MappedCells } from "./parsing/row-parser.ts";
import type { RecordFields } from "./records/record-fields.ts";

const StoredDateOrder = z.enum(["dmy", "mdy"]);
const StoredTableKind = z.enum(["notes", "details", "stays", "diagnoses", "facts", "people", "mergers", "unused"]);
const StoredFieldName = z.enum([
  "note_id",
  "file",
  "patient_id",
  "encounter_id",
  "text",
  "line",
  "version",
  "label",
  "split",
  "site",
  "filed",
  "written",
  "type",
  "status",
  "admitted",
  "discharged",
  "class",
  "died",
  "disposition",
  "destination",
  "admission_type",
  "age",
  "born",
  "birth_year",
  "anchor_age",
  "anchor_year",
  "death_date",
  "codes",
  "position",
  "sex",
  "race",
  "payer",
  "deleted",
  "active",
  "row_status",
  "instrument",
  "concept",
  "value_type",
  "old_id",
  "new_id",
  "valid_until",
  "code_type",
]);
const StoredValueMeanings = z.record(
  z.string(),
  z.record(
    z.string(),
    z.enum([
      "died",
      "transferred",
      "on_leave",
      "against_advice",
      "discharged",
      "planned",
      "unplanned",
      "unknown",
      "discharge_summary",
      "addendum",
      "other_note",
      "withdrawn",
      "draft",
      "valid",
    ]),
  ),
);
const StoredCodeLists = z.record(z.string(), z.string());
const StoredDayOrigin = z.enum(["1900", "1960", "1970", "1840"]);
const StoredNoteRows = z.enum(["lines", "pieces"]);
const StoredCodeMeaning = z.enum([
  "inpatient",
  "not_inpatient",
  "emergency",
  "died",
  "transferred",
  "on_leave",
  "against_advice",
  "planned",
]);

/** A table's mapping, with the keys that docs/formats.md documents. */
const StoredTableMapping = z.object({
  header: z.array(z.string()),
  guessed: StoredTableKind.optional(),
  kind: StoredTableKind,
  columns: z.partialRecord(StoredFieldName, z.string()),
  moreCodes: z.array(z.string()).optional(),
  own: z.array(z.string()).optional(),
  dateOrder: StoredDateOrder.optional(),
  codes: z.partialRecord(StoredCodeMeaning, z.array(z.string())).optional(),
  undecided: z.array(z.string()).optional(),
  ignored: z.array(z.string()).optional(),
  meanings: StoredValueMeanings.optional(),
  codeLists: StoredCodeLists.optional(),
  dayOrigin: StoredDayOrigin.optional(),
  noteRows: StoredNoteRows.optional(),
  noteWidth: z.int().min(1).optional(),
  fromAnswers: z.boolean().optional(),
});
type StoredTableMapping = z.infer<typeof StoredTableMapping>;

function serializeMapping(mapping: TableMapping): StoredTableMapping {
  return {
    header: mapping.header,
    guessed: mapping.inferredKind,
    kind: mapping.kind,
    columns: mapping.columns,
    moreCodes: mapping.extraCodeColumns,
    own: mapping.customColumns,
    dateOrder: mapping.dateOrder,
    codes: mapping.codes,
    undecided: mapping.unclassifiedValues,
    ignored: mapping.ignoredColumns,
    meanings: mapping.valueMeanings,
    codeLists: mapping.codeLists,
    dayOrigin: mapping.dayOrigin,
    noteRows: mapping.noteRows,
    noteWidth: mapping.noteWidth,
    fromAnswers: mapping.isFromAnswers,
  };
}

function deserializeMapping(stored: StoredTableMapping): TableMapping {
  return {
    header: stored.header,
    inferredKind: stored.guessed,
    kind: stored.kind,
    columns: stored.columns,
    extraCodeColumns: stored.moreCodes,
    customColumns: stored.own,
    dateOrder: stored.dateOrder,
    codes: stored.codes,
    unclassifiedValues: stored.undecided,
    ignoredColumns: stored.ignored,
    valueMeanings: stored.meanings,
    codeLists: stored.codeLists,
    dayOrigin: stored.dayOrigin,
    noteRows: stored.noteRows,
    noteWidth: stored.noteWidth,
    isFromAnswers: stored.fromAnswers,
  };
}

export const savedMappingsSerializer = defineSerializer({
  name: "saved mappings",
  schema: z.array(StoredTableMapping),
  serialize: (mappings: TableMapping[]) => mappings.map(serializeMapping),
  deserialize: (stored) => stored.map(deserializeMapping),
});

export const StoredMappingFile = z.object({ mappings: z.array(StoredTableMapping) });

export const mappingFileSerializer = defineSerializer({
  name: "mapping file",
  schema: StoredMappingFile,
  serialize: (mappings: TableMapping[]) => ({ mappings: mappings.map(serializeMapping) }),
  deserialize: (stored) => stored.mappings.map(deserializeMapping),
});

export const StoredImportOptions = z.object({
  paths: z.array(z.string().min(1)).min(1),
  encoding: z.string().optional(),
  dateOrder: StoredDateOrder.optional(),
  mappings: z.array(StoredTableMapping).optional(),
  headerRow: z.record(z.string(), z.int().min(1)).optional(),
  inpatient: z.array(z.string()).optional(),
  notInpatient: z.array(z.string()).optional(),
  lacking: z.enum(["replace", "keep"]).optional(),
  leadingZeros: z.enum(["same", "different"]).optional(),
  includeRemoved: z.boolean().optional(),
  columnRole: z.record(z.string(), z.enum([...StoredFieldName.options, "unused"])).optional(),
  codeMeaning: StoredValueMeanings.optional(),
  codeList: StoredCodeLists.optional(),
  customColumn: z.array(z.string()).optional(),
  dayOrigin: StoredDayOrigin.optional(),
  noteRows: StoredNoteRows.optional(),
  noteWidth: z.int().min(1).optional(),
  truncatedNotes: z.enum(["reject", "keep"]).optional(),
  idConflicts: z.literal("accept").optional(),
  idPrefix: z.string().optional(),
  sharedPatientIds: z.boolean().optional(),
});
export type StoredImportOptions = z.infer<typeof StoredImportOptions>;

export function serializeImportOptions(options: ImportOptions): StoredImportOptions {
  return {
    paths: options.paths,
    encoding: options.encoding,
    dateOrder: options.dateOrder,
    mappings: options.mappings?.map(serializeMapping),
    headerRow: options.headerRow,
    inpatient: options.inpatient,
    notInpatient: options.notInpatient,
    lacking: options.missingRowPolicy,
    leadingZeros: options.leadingZeros,
    includeRemoved: options.includeRemoved,
    columnRole: options.columnRole,
    codeMeaning: options.codeMeaning,
    codeList: options.codeList,
    customColumn: options.customColumn,
    dayOrigin: options.dayOrigin,
    noteRows: options.noteRows,
    noteWidth: options.noteWidth,
    truncatedNotes: options.truncatedNotes,
    idConflicts: options.idConflicts,
    idPrefix: options.idPrefix,
    sharedPatientIds: options.sharedPatientIds,
  };
}

export function deserializeImportOptions(stored: StoredImportOptions): ImportOptions {
  return {
    paths: stored.paths,
    encoding: stored.encoding,
    dateOrder: stored.dateOrder,
    mappings: stored.mappings?.map(deserializeMapping),
    headerRow: stored.headerRow,
    inpatient: stored.inpatient,
    notInpatient: stored.notInpatient,
    missingRowPolicy: stored.lacking,
    leadingZeros: stored.leadingZeros,
    includeRemoved: stored.includeRemoved,
    columnRole: stored.columnRole,
    codeMeaning: stored.codeMeaning,
    codeList: stored.codeList,
    customColumn: stored.customColumn,
    dayOrigin: stored.dayOrigin,
    noteRows: stored.noteRows,
    noteWidth: stored.noteWidth,
    truncatedNotes: stored.truncatedNotes,
    idConflicts: stored.idConflicts,
    idPrefix: stored.idPrefix,
    sharedPatientIds: stored.sharedPatientIds,
  };
}

export const importOptionsSerializer = defineSerializer({
  name: "import options",
  schema: StoredImportOptions,
  serialize: serializeImportOptions,
  deserialize: deserializeImportOptions,
});

export const undoImportOptionsSerializer = defineSerializer({
  name: "undo options",
  schema: z.object({ number: z.int().min(1) }),
  serialize: (options: UndoImportOptions) => ({ number: options.importNumber }),
  deserialize: (stored): UndoImportOptions => ({ importNumber: stored.number }),
});

const StoredImportQuestion = z.object({
  about: z.enum([
    "lacking",
    "leadingZeros",
    "columnRole",
    "codeMeaning",
    "dayOrigin",
    "truncatedNotes",
    "idConflicts",
    "idPrefix",
    "noteRows",
  ]),
  text: z.string(),
  header: z.array(z.string()),
  rows: z.array(z.array(z.string())),
  total: z.int(),
  column: z.string().optional(),
  field: StoredFieldName.optional(),
  choices: z.array(z.string()).optional(),
});

export const pendingQuestionSerializer = defineSerializer({
  name: "import question",
  schema: StoredImportQuestion.nullable(),
  serialize: (question: ImportQuestion | null) =>
    question && {
      about: question.option === "missingRowPolicy" ? ("lacking" as const) : question.option,
      text: question.text,
      header: question.header,
      rows: question.rows,
      total: question.totalRowCount,
      column: question.column,
      field: question.field,
      choices: question.choices,
    },
  deserialize: (stored): ImportQuestion | null =>
    stored && {
      option: stored.about === "lacking" ? "missingRowPolicy" : stored.about,
      text: stored.text,
      header: stored.header,
      rows: stored.rows,
      totalRowCount: stored.total,
      column: stored.column,
      field: stored.field,
      choices: stored.choices,
    },
});

export const dataRevisionSerializer = definePlainSerializer("data revision", z.int());

/** The HMAC key of removed patients' IDs, in hex. */
export const removalKeySerializer = definePlainSerializer("removal key", z.string());

/** `imported_file.header` and `imported_file.columns`. */
export const columnNamesSerializer = definePlainSerializer("column names", z.array(z.string()));

/** `imported_file.unmapped`: each column with the number of the import that unmapped it. */
export const unmappedColumnsSerializer = definePlainSerializer(
  "unmapped columns",
  z.array(z.tuple([z.string(), z.int()])),
);

/** `stay.doubt`: each patient ID and admission time that a rejected stay may have. */
export const stayCandidatesSerializer = definePlainSerializer(
  "stay candidates",
  z.array(z.tuple([z.string().nullable(), z.string().nullable()])),
);

export type StayCandidate = [patientId: string | null, admitted: string | null];

export function formatStayCandidates(candidates: StayCandidate[]): string {
  return JSON.stringify(stayCandidatesSerializer.serialize(candidates));
}

export function parseStayCandidates(json: string): StayCandidate[] {
  return stayCandidatesSerializer.deserialize(JSON.parse(json));
}

/** `merger.pair`: the old and the new patient ID. */
export const mergerKeySerializer = definePlainSerializer("merger key", z.tuple([z.string(), z.string()]));

export function formatMergerKey(oldId: string, newId: string): string {
  return JSON.stringify(mergerKeySerializer.serialize([oldId, newId]));
}

export function parseMergerKey(key: string): [oldId: string, newId: string] {
  return mergerKeySerializer.deserialize(JSON.parse(key));
}

/** `note.own` and `stay.own`: the values of custom columns, by column name. */
export const customValuesSerializer = definePlainSerializer("custom column values", z.record(z.string(), z.string()));

const HASHED_CELL_KEYS: Record<string, string> = { timesOfDay: "clocks", customValues: "own" };

/** Returns the form of a row's cells whose hash is the key of a stay with neither an ID nor an admission date. */
export function toHashedCells(cells: MappedCells): Record<string, unknown> {
  return Object.fromEntries(Object.entries(cells).map(([key, value]) => [HASHED_CELL_KEYS[key] ?? key, value]));
}

function isRecordFields(stored: unknown): stored is RecordFields {
  if (typeof stored !== "object" || stored === null || Array.isArray(stored)) return false;
  for (const column in stored) {
    const value = (stored as Record<string, unknown>)[column];
    if (value !== null && typeof value !== "string" && typeof value !== "number") return false;
  }
  return true;
}

/**
 * `imported_row.entry`: scalars by SQL column name. It is validated without zod, because a patient removal reads every
 * imported row several times.
 */
export const recordFieldsSerializer: Serializer<RecordFields, RecordFields> = {
  name: "record fields",
  version: 1,
  serialize: (fields) => fields,
  deserialize(stored) {
    if (isRecordFields(stored)) return stored;
    throw new UserError(
      "corrupt_data",
      "The stored record fields (imported_row.entry) do not match their format. Restore the study from a backup.",
    );
  },
};
