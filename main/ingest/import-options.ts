import { z } from "zod";
import { mappingFileSerializer, StoredMappingFile } from "./ingest-serializers.ts";
import { CODE_MEANING_NAMES } from "./mapping/code-meanings.ts";
import { IMPORT_FIELD_NAMES, TABLE_KIND_NAMES } from "./mapping/fields.ts";
import { CODE_LIST_IDS } from "./mapping/layouts.ts";
import { VALUE_MEANING_NAMES } from "./mapping/value-meanings.ts";

export const DateOrder = z.enum(["dmy", "mdy"]);
export type DateOrder = z.infer<typeof DateOrder>;

/** The year from which day numbers count: Excel's, SAS's and Stata's, R's and Unix's, or Epic's. */
export const DayOrigin = z.enum(["1900", "1960", "1970", "1840"]);
export type DayOrigin = z.infer<typeof DayOrigin>;

/** Whether each row of a split note is a whole line, or a piece that is joined without a separator. */
export const NoteRowType = z.enum(["lines", "pieces"]);
export type NoteRowType = z.infer<typeof NoteRowType>;

/** The meanings that a mapping's `codes` can list for all of a table's columns. */
export const LISTED_VALUE_MEANINGS = ["died", "transferred", "on_leave", "against_advice", "planned"] as const;

const ValueMeaningsByColumn = z.record(z.string(), z.record(z.string(), z.enum(VALUE_MEANING_NAMES)));
const CodeListsByColumn = z.record(z.string(), z.enum(CODE_LIST_IDS));

/** How to read the tables that have this header. */
export const TableMapping = z.object({
  header: z.array(z.string()),
  /** Distinguishes tables with one header and different file names, such as MIMIC's diagnoses and procedures. */
  inferredKind: z.enum(TABLE_KIND_NAMES).optional(),
  kind: z.enum(TABLE_KIND_NAMES),
  /** The column name of each field. */
  columns: z.partialRecord(z.enum(IMPORT_FIELD_NAMES), z.string()),
  /** Additional columns of diagnosis codes. The default is every column with a diagnosis-like name. */
  extraCodeColumns: z.array(z.string()).optional(),
  /** Site-specific predictors for the `history` model. They are never inferred. */
  customColumns: z.array(z.string()).optional(),
  dateOrder: DateOrder.optional(),
  /** The site's codes for each meaning. They add to the known ones. */
  codes: z.partialRecord(z.enum([...CODE_MEANING_NAMES, ...LISTED_VALUE_MEANINGS]), z.array(z.string())).optional(),
  /** Class values that `inspect --save` could not classify. Once one is listed as inpatient, the others are not inpatient. */
  unclassifiedValues: z.array(z.string()).optional(),
  /** Unused columns that the import does not ask about. Without this list it asks about none, as the mapping is taken to be complete. */
  ignoredColumns: z.array(z.string()).optional(),
  /** The meaning of each value, by column. It overrides `codes`, the code list and the value's words. */
  valueMeanings: ValueMeaningsByColumn.optional(),
  codeLists: CodeListsByColumn.optional(),
  dayOrigin: DayOrigin.optional(),
  noteRows: NoteRowType.optional(),
  /** The length of the rows that are pieces of a note. A shorter row is a whole line. `noteRows` overrides it. */
  noteWidth: z.int().min(1).optional(),
  /** Whether it is an inferred mapping that only `MappingAnswers` have amended. An import without mappings reuses it. */
  isFromAnswers: z.boolean().optional(),
});
export type TableMapping = z.infer<typeof TableMapping>;

/** Parses a mapping file (`--mapping`). */
export const MappingFile = StoredMappingFile.transform((stored) => ({
  mappings: mappingFileSerializer.deserialize(stored),
}));

/** The options that amend the mapping of each table that has the named columns. The keys are command-line flags. */
export const MappingAnswers = z.object({
  columnRole: z.record(z.string(), z.enum([...IMPORT_FIELD_NAMES, "unused"])).optional(),
  codeMeaning: ValueMeaningsByColumn.optional(),
  codeList: CodeListsByColumn.optional(),
  customColumn: z.array(z.string()).optional(),
  dayOrigin: DayOrigin.optional(),
  noteRows: NoteRowType.optional(),
  noteWidth: z.int().min(1).optional(),
});
export type MappingAnswers = z.infer<typeof MappingAnswers>;

export const ImportOptions = MappingAnswers.extend({
  paths: z.array(z.string().min(1)).min(1),
  /** Overrides encoding detection for text files. */
  encoding: z.string().optional(),
  /** For date columns whose values do not determine the order. */
  dateOrder: DateOrder.optional(),
  /** Override the inferred mappings. */
  mappings: z.array(TableMapping).optional(),
  /** The 1-based header row, by the end of the file's path. The key "" matches every file. */
  headerRow: z.record(z.string(), z.int().min(1)).optional(),
  /** Values of any class column that are, or are not, inpatient stays. */
  inpatient: z.array(z.string()).optional(),
  notInpatient: z.array(z.string()).optional(),
  /** Whether rows that are missing from a re-imported file are deleted ("replace") or kept. */
  missingRowPolicy: z.enum(["replace", "keep"]).optional(),
  /** Whether IDs that differ only in leading zeros are the same. */
  leadingZeros: z.enum(["same", "different"]).optional(),
  /** Imports patients who were removed from the study. */
  includeRemoved: z.boolean().optional(),
  /** What to do with notes that an export seems to have truncated. */
  truncatedNotes: z.enum(["reject", "keep"]).optional(),
  /** With "accept", an encounter or note ID may move to another patient or site. */
  idConflicts: z.literal("accept").optional(),
  /** Distinguishes these files' IDs from another site's. `SITE_PLACEHOLDER` stands for each row's site, and `NO_ID_PREFIX` for none. */
  idPrefix: z
    .string()
    .trim()
    .regex(/^[^\s/\\]*$/, "Must not contain a space or a slash")
    .optional(),
  /** Whether patient IDs are the same at all sites, so that `idPrefix` leaves them unchanged. */
  sharedPatientIds: z.boolean().optional(),
});
export type ImportOptions = z.infer<typeof ImportOptions>;

export const SITE_PLACEHOLDER = "{site}";
/** The `idPrefix` of a site whose IDs have no prefix, in a study where another site's have one. */
export const NO_ID_PREFIX = "";
export const PREFIX_SEPARATOR = ":";

export const UndoImportOptions = z.object({ importNumber: z.int().min(1) });
export type UndoImportOptions = z.infer<typeof UndoImportOptions>;
