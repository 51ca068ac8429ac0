// Infers a table's kind and column mapping from its file name, its header and a sample of its rows.
import { basename } from "node:path";
import { isDocumentTable, type SourceTable } from "../formats/source-table.ts";
import type { MappingAnswers, TableMapping } from "../import-options.ts";
import { isProcedureCodeType } from "./code-meanings.ts";
import * as namePatterns from "./column-name-patterns.ts";
import { ColumnProfiler } from "./column-profiler.ts";
import {
  createColumnMatcher,
  getColumnStem,
  isDiagnosisColumnName,
  isSameHeader,
  normalizeColumnName,
} from "./columns.ts";
import { DATE_FIELDS, IMPORT_FIELD_NAMES } from "./fields.ts";
import { applyAnswers } from "./mapping-answers.ts";
import { inferTableKind } from "./table-kind.ts";

type ColumnsByField = TableMapping["columns"];
/** The first chunk of a table. */
type TableSample = Pick<SourceTable, "file" | "header" | "rows">;

interface InferenceInput {
  header: string[];
  /** Without its directories. */
  fileName: string;
  profiler: ColumnProfiler;
}

/** Maps each field to a column with one of its aliases. The values decide between several such columns. */
function mapByAliases({ header, profiler }: InferenceInput): ColumnsByField {
  const matchColumns = createColumnMatcher(header);
  const columns: ColumnsByField = Object.fromEntries(
    IMPORT_FIELD_NAMES.map((field) => [field, matchColumns(field)[0]]),
  );
  for (const field of DATE_FIELDS) columns[field] = matchColumns(field).find((column) => !profiler.isTimeOfDay(column));

  // A birth date that is a small day number resembles a time.
  columns.born ??= matchColumns("born").find((column) => !profiler.isYear(column));

  const classLikeColumns = matchColumns("class");
  columns.admission_type ??= classLikeColumns.find(
    (column) => profiler.isAdmissionType(column) && /type/i.test(column),
  );
  const classColumns = classLikeColumns.filter((column) => column !== columns.admission_type);
  columns.class = classColumns.find((column) => profiler.hasKnownClass(column)) ?? classColumns[0];

  columns.deleted = matchColumns("deleted").find((column) => profiler.isFlag(column) || profiler.isEventDate(column));
  // If few rows are active, the word means "still in hospital".
  columns.active = matchColumns("active").find(
    (column) => normalizeColumnName(column) === "activeind" || profiler.getYesFraction(column) > 0.5,
  );
  columns.codes = matchColumns("codes").find(
    (column) => !profiler.isFreeText(column) && profiler.getYesFraction(column) === 0,
  );
  return columns;
}

/** Adds the columns whose names match a pattern and whose values confirm it. */
function addPatternMatches(columns: ColumnsByField, { header, fileName, profiler }: InferenceInput): void {
  const findColumn = (pattern: RegExp, hasExpectedValues: (column: string) => boolean) =>
    header.find(
      (column) =>
        pattern.test(normalizeColumnName(column)) &&
        !Object.values(columns).includes(column) &&
        hasExpectedValues(column),
    );
  const isFlag = (column: string) => profiler.isFlag(column);
  const isDate = (column: string) => profiler.isDate(column);

  columns.admitted ??= findColumn(/^(admit|admission)$/, isDate);
  columns.discharged ??= findColumn(/^discharge$/, isDate);
  if (!/diag|cond|dx/i.test(fileName) && !namePatterns.UNRELATED_FILE_NAME.test(fileName)) {
    columns.admitted ??= findColumn(namePatterns.STAY_START_TIME, isDate);
    columns.discharged ??= findColumn(namePatterns.STAY_END_TIME, isDate);
  }
  const isStaysFile =
    namePatterns.STAYS_FILE_NAME.test(fileName) &&
    !namePatterns.UNRELATED_FILE_NAME.test(fileName) &&
    !/diag|cond|dx/i.test(fileName);
  if (isStaysFile && !columns.text) {
    columns.admitted ??= findColumn(/^start(date|dt|time|datetime)$/, isDate);
    columns.discharged ??= findColumn(/^end(date|dt|time|datetime)$/, isDate);
  }
  columns.died ??= findColumn(namePatterns.IN_HOSPITAL_DEATH, isFlag);
  columns.deleted ??= findColumn(namePatterns.DELETED_FLAG, (column) => isFlag(column) || profiler.isEventDate(column));
  columns.active ??= findColumn(namePatterns.VALID_FLAG, (column) => profiler.getYesFraction(column) > 0.5);
  columns.row_status ??= findColumn(namePatterns.ROW_STATUS, (column) => profiler.hasWithdrawnStatus(column));
  if (!columns.admitted) return;
  for (const field of ["disposition", "destination"] as const) {
    const otherStem = getColumnStem(columns.disposition ?? columns.destination ?? "");
    const isDistinct = (column: string) => getColumnStem(column) !== otherStem;
    const hasText = (column: string) => isDistinct(column) && profiler.hasTextCategories(column);
    columns[field] ??=
      findColumn(namePatterns.STANDARD_DISPOSITION, hasText) ??
      findColumn(namePatterns.STANDARD_DISPOSITION, isDistinct) ??
      findColumn(namePatterns.SITE_DISPOSITION, hasText);
  }
}

/** Returns the unmapped columns, and those mapped to a type or status, which can turn out to be the encounter class. */
function listAvailableColumns(columns: ColumnsByField, header: string[]): string[] {
  const fixedEntries = Object.entries(columns).filter(([field]) => !/type|status/.test(field));
  const fixedColumns = new Set(fixedEntries.map(([, column]) => column));
  return header.filter((column) => column && !fixedColumns.has(column));
}

function addClassColumn(columns: ColumnsByField, availableColumns: string[], profiler: ColumnProfiler): void {
  if (columns.class && profiler.hasKnownClass(columns.class)) return;
  const classColumn = availableColumns.find((column) => profiler.isEncounterClass(column));
  if (classColumn) {
    for (const field of IMPORT_FIELD_NAMES) if (columns[field] === classColumn) columns[field] = undefined;
    columns.class = classColumn;
  }
  columns.class ??= availableColumns.find(
    (column) =>
      namePatterns.ENCOUNTER_CLASS.test(normalizeColumnName(column)) &&
      profiler.countCategories(column) > 1 &&
      !profiler.isAdmissionType(column),
  );
}

/** Adds the columns that only their values identify. */
function addValueMatches(columns: ColumnsByField, { header, profiler }: InferenceInput): void {
  const availableColumns = listAvailableColumns(columns, header);
  const hasStartDate = Boolean(
    columns.admitted ?? header.find((column) => /^start(date)?$/.test(normalizeColumnName(column))),
  );
  if (hasStartDate) {
    addClassColumn(columns, availableColumns, profiler);
    if (!columns.disposition && !columns.destination)
      columns.disposition = availableColumns.find((column) => profiler.isDisposition(column));
  }
  const isPrincipal = (column = "") => namePatterns.PRINCIPAL_DIAGNOSIS.test(normalizeColumnName(column));
  const diagnosisColumns = availableColumns.filter(
    (column) => isDiagnosisColumnName(column) && profiler.hasDiagnosisCodes(column),
  );
  if (!isPrincipal(columns.codes))
    columns.codes = diagnosisColumns.find(isPrincipal) ?? columns.codes ?? diagnosisColumns[0];
  if (hasStartDate || columns.encounter_id)
    columns.codes ??= availableColumns.find((column) => profiler.hasDiagnosisCodes(column));
  columns.code_type ??= header.find(
    (column) =>
      namePatterns.CODE_TYPE.test(normalizeColumnName(column)) &&
      profiler.getCategories(column).some(isProcedureCodeType),
  );
}

function addMergerColumns(columns: ColumnsByField, { header, fileName }: InferenceInput): void {
  const findColumn = (pattern: RegExp) => header.find((column) => pattern.test(normalizeColumnName(column)));
  let oldIdColumn = columns.old_id ?? findColumn(namePatterns.OLD_PATIENT_ID);
  let newIdColumn = columns.new_id ?? findColumn(namePatterns.NEW_PATIENT_ID);
  // In any other file, a secondary ID can be another system's.
  if (/merg|dupl/i.test(fileName)) {
    oldIdColumn ??= findColumn(/^(old|from|secondary)(?!.*(date|name))/);
    newIdColumn ??= findColumn(/^(new|to|primary)(?!.*(date|name))/);
  }
  // Beside a plain patient ID, a "source" ID is another system's.
  if (oldIdColumn && (newIdColumn || !/source|^from/.test(normalizeColumnName(oldIdColumn)))) {
    columns.old_id = oldIdColumn;
    columns.new_id = newIdColumn ?? columns.patient_id;
  } else if (columns.new_id && !columns.born && !columns.birth_year) {
    columns.old_id = columns.patient_id;
  }
}

/** Adds the columns with generic names, such as "id" or "date", whose meaning depends on the other columns. */
function addContextualMatches(columns: ColumnsByField, input: InferenceInput): void {
  const { header, fileName } = input;
  const findColumn = (...normalizedNames: string[]) =>
    header.find((column) => normalizedNames.includes(normalizeColumnName(column)));
  if (columns.instrument || columns.admitted) columns.patient_id ??= findColumn("recordid");
  if (columns.instrument) columns.patient_id ??= header[0];
  if (columns.concept) {
    columns.filed ??= findColumn("startdate");
  } else if ((columns.class || findColumn("encounternum")) && !namePatterns.UNRELATED_FILE_NAME.test(fileName)) {
    columns.admitted ??= findColumn("start", "startdate");
    columns.discharged ??= findColumn("stop", "enddate");
  }
  if (!columns.encounter_id && !columns.admitted && !columns.note_id) addMergerColumns(columns, input);
  // In a table of stays or mergers, a column named "note" is a comment on the row.
  if ((columns.admitted || columns.old_id) && !columns.note_id && normalizeColumnName(columns.text ?? "") === "note")
    columns.text = undefined;

  if (columns.text) {
    columns.note_id ??= columns.version ?? findColumn("id", "rowid");
    columns.filed ??= findColumn("date");
    // MIMIC-III marks an addendum in DESCRIPTION.
    if (findColumn("category")) columns.status ??= findColumn("description");
    if (!columns.note_id) columns.line = undefined;
  } else if (columns.admitted) {
    columns.encounter_id ??= findColumn("id");
    const isRowStatus =
      columns.status && !columns.note_id && !columns.file && input.profiler.isRowStatus(columns.status);
    if (isRowStatus) columns.row_status ??= columns.status;
  } else if (columns.born) {
    columns.patient_id ??= findColumn("id");
  } else if (columns.label && !columns.file) {
    columns.note_id ??= findColumn("id");
  } else {
    columns.codes ??= findColumn("code");
    columns.position ??= columns.line;
  }
}

export function inferMapping(sample: TableSample): TableMapping {
  const { header } = sample;
  // A document's reader names its columns, so the values must not change the mapping.
  const profiler = new ColumnProfiler(isDocumentTable(sample) ? { header, rows: [] } : sample);
  const input: InferenceInput = { header, fileName: basename(sample.file), profiler };
  const matches = mapByAliases(input);
  addPatternMatches(matches, input);
  addValueMatches(matches, input);
  addContextualMatches(matches, input);

  const kind = inferTableKind(matches, input.fileName);
  const columns = Object.fromEntries(Object.entries(matches).filter(([, column]) => column !== undefined));
  const mappedColumns = Object.values(columns);
  const extraCodeColumns = matches.codes
    ? header.filter((column) => column && !mappedColumns.includes(column) && profiler.hasDiagnosisCodes(column))
    : [];
  // RPDR, whose patient ID is EMPI, always writes the month first.
  const dateOrder = normalizeColumnName(matches.patient_id ?? "") === "empi" ? "mdy" : undefined;
  return { header, inferredKind: kind, kind, columns, extraCodeColumns, dateOrder, ignoredColumns: [] };
}

/** Returns the user's mapping for this table, with the column names as this table spells them. */
function findUserMapping(
  inferred: TableMapping,
  fileName: string,
  userMappings: TableMapping[],
): TableMapping | undefined {
  const candidates = userMappings.filter(({ header }) => isSameHeader(header, inferred.header));
  const match =
    candidates.find(({ inferredKind = inferred.kind }) => inferredKind === inferred.kind) ??
    // Other rows can lead to another inferred kind, but MIMIC's procedures must not take the mapping of its diagnoses.
    candidates.find(({ kind }) => kind !== "unused" && !namePatterns.UNRELATED_FILE_NAME.test(fileName));
  if (!match) return undefined;
  const toActualName = (column: string) => inferred.header[match.header.indexOf(column)] ?? column;
  const renameKeys = <Value>(valuesByColumn?: Record<string, Value>) =>
    valuesByColumn &&
    Object.fromEntries(Object.entries(valuesByColumn).map(([column, value]) => [toActualName(column), value]));
  return {
    ...match,
    header: inferred.header,
    inferredKind: inferred.kind,
    columns: Object.fromEntries(Object.entries(match.columns).map(([field, column]) => [field, toActualName(column)])),
    extraCodeColumns: match.extraCodeColumns?.map(toActualName),
    customColumns: match.customColumns?.map(toActualName),
    ignoredColumns: match.ignoredColumns?.map(toActualName),
    valueMeanings: renameKeys(match.valueMeanings),
    codeLists: renameKeys(match.codeLists),
  };
}

export interface ResolvedMapping {
  inferredMapping: TableMapping;
  /** The one of the user's mappings that overrides the inferred one, if any. */
  userMapping: TableMapping | undefined;
  /** The mapping to read the table with: one of those, with the user's answers applied. */
  mapping: TableMapping;
}

export function resolveMapping(
  sample: TableSample,
  userMappings: TableMapping[] = [],
  answers: MappingAnswers = {},
): ResolvedMapping {
  const fileName = basename(sample.file);
  const inferredMapping = inferMapping(sample);
  const userMapping = findUserMapping(inferredMapping, fileName, userMappings);
  const mapping = userMapping ?? inferredMapping;
  return {
    inferredMapping,
    userMapping,
    mapping: isDocumentTable(sample) ? mapping : applyAnswers(mapping, answers, fileName),
  };
}
