// Matches column names to import fields, and queries and validates a table's mapping.
import type { TableMapping } from "../import-options.ts";
import { ADMISSION_TIME, DISCHARGE_TIME, PROCEDURE_NAME } from "./column-name-patterns.ts";
import { DATE_FIELDS, getFieldAliases, IMPORT_FIELD_NAMES, type ImportField, TABLE_KINDS } from "./fields.ts";
import { SOURCE_LAYOUTS } from "./layouts.ts";

/** Returns the name in lower case, with only its letters and digits. */
export function normalizeColumnName(name: string): string {
  return name.toLowerCase().replaceAll(/[^\p{L}\p{N}]/gu, "");
}

/** Returns what the names of a category's code and of its text have in common, as in Epic's X_C and X_C_NAME. */
export function getColumnStem(name: string): string {
  return normalizeColumnName(name).replace(
    /(cname|name|display|description|desc|code|cd|c|conceptid|sourcevalue)$|(?<!^dis(ch|charge)?|^dc)disp$/,
    "",
  );
}

export function isSameHeader(first: string[], second: string[]): boolean {
  return (
    first.length === second.length &&
    first.every((name, index) => normalizeColumnName(name) === normalizeColumnName(second[index]!))
  );
}

/** Epic and Cerner give these as a number in X_C or X_CD, and as text in a column beside it or instead of it. */
const CATEGORICAL_FIELDS: ImportField[] = [
  "class",
  "disposition",
  "destination",
  "admission_type",
  "type",
  "status",
  "row_status",
  "sex",
  "race",
  "payer",
];
const LABEL_COLUMN_SUFFIXES = ["c_name", "name", "disp", "display", "desc"];
/** A longer cell is not checked against the aliases. */
const COLUMN_NAME_LENGTH_LIMIT = 60;

/** Returns the names of a categorical column, with those of its text form first. */
function expandCategoricalAlias(alias: string): string[] {
  const stems = new Set([alias, alias.replace(/_cd?$/i, "")]);
  const labelNames = [...stems].flatMap((stem) => LABEL_COLUMN_SUFFIXES.map((suffix) => stem + suffix));
  return [...labelNames, alias, `${alias}_c`];
}

function normalizeAliases(field: ImportField, aliases: string[]): string[] {
  const expandedAliases = CATEGORICAL_FIELDS.includes(field) ? aliases.flatMap(expandCategoricalAlias) : aliases;
  return [...new Set(expandedAliases.map(normalizeColumnName))];
}

/** Each field's normalized column names. */
type AliasesByField = Map<ImportField, string[]>;

function indexAliases(listAliases: (field: ImportField) => string[]): AliasesByField {
  return new Map(IMPORT_FIELD_NAMES.map((field) => [field, normalizeAliases(field, listAliases(field))]));
}

const collectNames = (aliases: AliasesByField) => new Set([...aliases.values()].flat());

const CANONICAL_ALIASES = indexAliases((field) => getFieldAliases(field).slice(0, 1));
const GENERIC_ALIASES = indexAliases(getFieldAliases);
const LAYOUT_TABLES = SOURCE_LAYOUTS.flatMap(({ title, tables }) =>
  tables.map(({ columns, commonColumns }) => {
    const aliases = indexAliases((field) => [...(columns[field] ?? []), ...(commonColumns[field] ?? [])]);
    const identifyingNames = collectNames(indexAliases((field) => columns[field] ?? []));
    return { layoutTitle: title, aliases, names: collectNames(aliases), identifyingNames };
  }),
);
const KNOWN_COLUMN_NAMES = new Set([
  ...collectNames(GENERIC_ALIASES),
  ...LAYOUT_TABLES.flatMap(({ identifyingNames }) => [...identifyingNames]),
  "id",
  "code",
]);
const NAME_PATTERNS: Partial<Record<ImportField, RegExp>> = { admitted: ADMISSION_TIME, discharged: DISCHARGE_TIME };

export function countKnownColumns(header: string[]): number {
  return header.filter(
    (name) => name.length < COLUMN_NAME_LENGTH_LIMIT && KNOWN_COLUMN_NAMES.has(normalizeColumnName(name)),
  ).length;
}

/** Returns the layouts' tables of which `header` has an identifying column, with the most matching columns first. */
function matchLayoutTables(header: string[]) {
  const names = new Set(header.map(normalizeColumnName));
  return LAYOUT_TABLES.filter(({ identifyingNames }) => !identifyingNames.isDisjointFrom(names))
    .map((table) => ({ ...table, matchCount: table.names.intersection(names).size }))
    .sort((first, second) => second.matchCount - first.matchCount);
}

/** Returns the title of the source system that the table's column names indicate, if any. */
export function detectLayout({ header, kind }: TableMapping): string | undefined {
  return kind === "unused" ? undefined : matchLayoutTables(header)[0]?.layoutTitle;
}

/** Returns a function that lists the columns of `header` whose names match a field, best match first. */
export function createColumnMatcher(header: string[]): (field: ImportField) => string[] {
  // Reversed, so that the first of two equal names wins.
  const columnsByNormalizedName = new Map(header.toReversed().map((name) => [normalizeColumnName(name), name]));
  const aliasSources = [CANONICAL_ALIASES, ...matchLayoutTables(header).map(({ aliases }) => aliases), GENERIC_ALIASES];
  return (field) => {
    const pattern = NAME_PATTERNS[field];
    const aliasMatches = aliasSources
      .flatMap((aliases) => aliases.get(field)!)
      .flatMap((alias) => columnsByNormalizedName.get(alias) ?? []);
    const patternMatches = pattern ? header.filter((name) => pattern.test(normalizeColumnName(name))) : [];
    return [...new Set([...aliasMatches, ...patternMatches])];
  };
}

/** A column about a diagnosis, such as its date or rank, or about another stay's. */
const DIAGNOSIS_ATTRIBUTE_NAME =
  /date|time|type|poa|version|rank|seq|count|flag|(id|key|yn|ind)$|prior|prev|next|hist|death|readm|source$|origin|concept|status|^pdx$|^n(um)?(dx|diag)/;

/** Returns the name's words in lower case, separated by spaces: "ICD9_PrcdrCd" gives "icd 9 prcdr cd". */
export function splitColumnName(name: string): string {
  return (name.match(/\p{Lu}+(?!\p{Ll})|\p{Lu}?\p{Ll}+|\d+/gu) ?? []).join(" ").toLowerCase();
}

/** Whether the name is that of a column of procedures, whose codes can have the form of diagnoses. */
export function isProcedureColumnName(name: string): boolean {
  return PROCEDURE_NAME.test(splitColumnName(name));
}

/** Whether the name is that of a column of the stay's own diagnoses. */
export function isDiagnosisColumnName(name: string): boolean {
  const normalizedName = normalizeColumnName(name);
  return (
    /diag|dgns|dx|icd/.test(normalizedName) &&
    !DIAGNOSIS_ATTRIBUTE_NAME.test(normalizedName) &&
    !isProcedureColumnName(name)
  );
}

/** Returns the columns that a mapped field is read from: its own, and then any other date, time or diagnosis columns. */
export function getFieldColumns(field: ImportField, { header, columns, extraCodeColumns }: TableMapping): string[] {
  const column = columns[field]!;
  if (field === "codes") return [...new Set([column, ...(extraCodeColumns ?? header.filter(isDiagnosisColumnName))])];
  const dateColumns = DATE_FIELDS.includes(field) ? createColumnMatcher(header)(field) : [];
  return dateColumns.includes(column) ? [...new Set([column, ...dateColumns])] : [column];
}

/** Returns a key that is equal for tables to which the same mapping applies. */
export function getMappingKey({ header, inferredKind }: TableMapping): string {
  return JSON.stringify([inferredKind, header.map(normalizeColumnName)]);
}

/** Returns the column of `header` with this name, ignoring case, spaces and underscores. */
export function findHeaderColumn(header: string[], name: string): string | undefined {
  if (header.includes(name)) return name;
  return header.find((column) => normalizeColumnName(column) === normalizeColumnName(name));
}

/** Returns the mapped fields that the table's kind reads, with their columns. */
export function listMappedColumns({ kind, columns }: TableMapping): [ImportField, string][] {
  return TABLE_KINDS[kind].fields.flatMap((field): [ImportField, string][] =>
    columns[field] ? [[field, columns[field]]] : [],
  );
}

export function listUnusedColumns(mapping: TableMapping): string[] {
  const fieldColumns = listMappedColumns(mapping).flatMap(([field]) => getFieldColumns(field, mapping));
  const usedColumns = new Set([...fieldColumns, ...(mapping.customColumns ?? [])]);
  return mapping.header.filter((name) => name && !usedColumns.has(name));
}

/** Returns the unused columns that are named like the site's own readmission risk score. */
export function listRiskScoreColumns(mapping: TableMapping): string[] {
  const fields: ImportField[] = TABLE_KINDS[mapping.kind].fields;
  if (!fields.includes("label")) return [];
  return listUnusedColumns(mapping).filter(
    (name) =>
      /\blace\b|risk score|readm\w* (risk|score)|hospital score/.test(splitColumnName(name)) &&
      !mapping.ignoredColumns?.includes(name),
  );
}

/** Whether the table's rows are stays with a patient and dates. */
export function hasDatedStays({ kind, columns }: TableMapping): boolean {
  const fields: ImportField[] = TABLE_KINDS[kind].fields;
  return fields.includes("admitted") && Boolean(columns.admitted && columns.discharged && columns.patient_id);
}

export function hasNoteText({ kind }: TableMapping): boolean {
  return kind === "notes" || kind === "facts";
}

/** These are known only after discharge, or must never be predictors. */
const FORBIDDEN_CUSTOM_FIELDS: ImportField[] = ["label", "death_date", "race", "text"];
/** A second column with the name of one of these would make the mapping ambiguous. */
const UNIQUE_NAME_FIELDS: ImportField[] = ["text", "label"];

function listMissingFields({ kind, columns }: TableMapping): ImportField[] {
  const needsDates = kind === "unused" || (kind === "stays" && (columns.admitted || !columns.encounter_id));
  const requiredFields: ImportField[] = needsDates
    ? ["patient_id", "admitted", "discharged"]
    : TABLE_KINDS[kind].requiredFields;
  return requiredFields.filter((field) => !columns[field]);
}

/** Returns why a table cannot be read with `mapping`, or undefined if it can. The text is stored as a rejection reason. */
export function getMappingError(mapping: TableMapping): string | undefined {
  const { kind, inferredKind, columns, header, customColumns = [], extraCodeColumns = [] } = mapping;
  const mappedColumns = listMappedColumns(mapping);

  const referencedColumns = [...mappedColumns.map(([, column]) => column), ...customColumns, ...extraCodeColumns];
  const unknownColumn = referencedColumns.find((column) => !header.includes(column));
  if (unknownColumn) return `The mapping names a column \`${unknownColumn}\`, which the table lacks.`;

  for (const [field, column] of mappedColumns) {
    if (!UNIQUE_NAME_FIELDS.includes(field)) continue;
    const sameNameColumns = header.filter((name) => normalizeColumnName(name) === normalizeColumnName(column));
    if (sameNameColumns.length > 1) return `The table has two columns named \`${column}\`. Rename one.`;
  }

  const forbiddenColumn = customColumns.find((column) =>
    FORBIDDEN_CUSTOM_FIELDS.some(
      (field) => columns[field] === column || createColumnMatcher([column])(field).length > 0,
    ),
  );
  if (forbiddenColumn)
    return `Column \`${forbiddenColumn}\` cannot enter the history model, which takes no outcome, date of death, race or note.`;

  if (kind === "unused" && inferredKind !== kind) return "The mapping leaves this table out.";
  if (kind === "unused" && !columns.admitted && !columns.discharged)
    return "The table has no text column, and no stays, diagnoses or patients. Check that a row names its columns. If it holds notes, name their column `text`, or map it.";

  const missingNames = listMissingFields(mapping).map((field) => `\`${getFieldAliases(field)[0]}\``);
  return missingNames.length > 0
    ? `The table has no ${missingNames.join(" or ")} column. Add it, rename it or map it.`
    : undefined;
}
