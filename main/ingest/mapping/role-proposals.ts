// Finds the unused columns that seem to hold a field which a table lacks, so that the import can ask about them.
import { posix } from "node:path";
import type { TableMapping } from "../import-options.ts";
import { createQuestion, type ImportQuestion } from "../import-question.ts";
import { parseDate } from "../parsing/dates.ts";
import { STAYS_FILE_NAME, UNRELATED_FILE_NAME } from "./column-name-patterns.ts";
import { type ColumnProfiler, computeFraction } from "./column-profiler.ts";
import {
  findHeaderColumn,
  getColumnStem,
  hasDatedStays,
  hasNoteText,
  listMappedColumns,
  listUnusedColumns,
  normalizeColumnName,
  splitColumnName,
} from "./columns.ts";
import { IMPORT_FIELDS, type ImportField, TABLE_KINDS } from "./fields.ts";
import { qualifyColumn } from "./mapping-answers.ts";
import {
  type CandidateColumn,
  DEATH_DATE_NAME,
  DISPOSITION_RULE,
  hasDates,
  hasDispositions,
  hasIds,
  isUnexplainedColumn,
  ROLE_RULES,
  type TableTraits,
  UNRELATED_DATE_NAME,
} from "./role-rules.ts";

/** What the other tables of an import, and the study, contain. */
export interface ImportContext {
  hasDatedStays: boolean;
  hasNoteText: boolean;
  /** The mappings of all of the import's tables. */
  mappings: TableMapping[];
  isKnownId(field: LinkingField, id: string): boolean;
}

export interface ProposalInput extends Pick<TableTraits, "hasRepeatedIds" | "hasCompetingNotes"> {
  /** Without its directories. */
  fileName: string;
  mapping: TableMapping;
  inferredMapping: TableMapping;
  profiler: ColumnProfiler;
}

export interface RoleProposal {
  column: CandidateColumn;
  /** The proposed field, and then the alternatives. */
  fields: [ImportField, ...ImportField[]];
  /** Whether the column is proposed only because nothing rules it out. */
  isUnexplained?: boolean;
}

const LINKING_FIELDS = ["encounter_id", "patient_id", "note_id"] as const;
export type LinkingField = (typeof LINKING_FIELDS)[number];

const STAY_ONLY_FIELDS: ImportField[] = ["admitted", "discharged", "class", "died", "disposition", "destination"];
const START_NAME = /\badm|start|begin|\bfrom\b|\bin\b|arriv|\bentry|intake|open/;
const END_NAME = /disch|dsch|\b(dc|dis|sep\w*|to|thru|out)\b|\bend|stop|left|leav|exit|depart|releas|clos/;
const STAY_DATE_NAME = /\badm|disch|dsch|\bsep|stay|spell|hosp/;
const OTHER_TABLE_FILE_NAME = /diag|cond|dx|problem|detail|icu|transfer|drug|lab|measure|order/i;
const TEXT_NAME = /text|txt|note|narrat|letter|summary|report|body|content|document/;
/** The sample's cells are truncated, so this is shorter than a note. */
const LONG_TEXT = /^(?=.* ).{150}/;
/** In a table of stays, such a column describes the row. */
const COMMENT_NAME = /^notes?$|comment|remark|reason|complaint|desc|diag|title|address/;
const SENTENCE = /\p{L} \S+.*[.!?]( |$)/u;
/** A wider table without dates is about something other than how the stays ended. */
const MAX_DETAIL_COLUMN_COUNT = 4;
const MIN_KNOWN_ID_FRACTION = 0.5;
const MAX_EXAMPLE_COUNT = 6;

/** Returns the unused columns that the user has neither dismissed nor removed from the inferred mapping. */
export function listUndecidedColumns(mapping: TableMapping, inferredMapping: TableMapping): string[] {
  if (!mapping.ignoredColumns) return [];
  const mappedColumns = listMappedColumns(mapping).map(([, column]) => column);
  const mappedStems = new Set(mappedColumns.map(getColumnStem));
  const decidedColumns = new Set([
    ...mapping.ignoredColumns,
    ...(mapping.extraCodeColumns ?? []),
    ...listMappedColumns(inferredMapping).map(([, column]) => column),
    // A table that is not yet usable keeps the fields that were recognized.
    ...Object.entries(mapping.columns).flatMap(([field, column]) => (/^(type|status|line)$/.test(field) ? [] : column)),
  ]);
  return listUnusedColumns(mapping).filter(
    (column) => !decidedColumns.has(column) && !mappedStems.has(getColumnStem(column)),
  );
}

function getMedianDate({ values }: CandidateColumn): string {
  const timestamps = values.flatMap((value) => parseDate(value).mdy ?? parseDate(value).dmy ?? []).sort();
  return timestamps[Math.floor((timestamps.length - 1) / 2)] ?? "";
}

/** Assigns each unused column to at most one field, and each field to at most one column. */
class RoleProposer {
  readonly proposals: RoleProposal[] = [];
  readonly #input: ProposalInput;
  readonly #context: ImportContext;
  readonly #candidates: Set<CandidateColumn>;

  constructor(input: ProposalInput, context: ImportContext) {
    const { mapping, inferredMapping, profiler } = input;
    this.#input = input;
    this.#context = context;
    const columns = listUndecidedColumns(mapping, inferredMapping).map((name) => ({
      name,
      words: splitColumnName(name),
      values: profiler.getValues(name),
      categories: profiler.getCategories(name),
      profiler,
    }));
    this.#candidates = new Set(columns.filter(({ values }) => values.length > 0));
  }

  /** Whether the table has note IDs and no text. */
  get #describesNotes(): boolean {
    const { kind, columns } = this.#input.mapping;
    return kind === "details" || (kind === "unused" && normalizeColumnName(columns.note_id ?? "") === "noteid");
  }

  #hasField(field: ImportField): boolean {
    return Boolean(this.#input.mapping.columns[field]) || this.proposals.some(({ fields }) => fields[0] === field);
  }

  #propose(column: CandidateColumn | undefined, ...fields: RoleProposal["fields"]): void {
    if (!column || this.#hasField(fields[0])) return;
    this.#candidates.delete(column);
    this.proposals.push({ column, fields });
  }

  #findCandidate(predicate: (column: CandidateColumn) => boolean): CandidateColumn | undefined {
    return this.#candidates.values().find(predicate);
  }

  /** If the import has other notes, only a long text under a note-like name is proposed. */
  proposeText(): void {
    const { kind, columns } = this.#input.mapping;
    if (kind === "people" || kind === "mergers") return;
    const isText = ({ words, values }: CandidateColumn) => {
      const hasMostly = (pattern: RegExp) => computeFraction(values, (value) => pattern.test(value)) > 1 / 3;
      const isNamed = TEXT_NAME.test(words);
      const isLong = hasMostly(LONG_TEXT);
      if (this.#context.hasNoteText) return isNamed && isLong;
      if (columns.admitted) return isLong || (!COMMENT_NAME.test(words) && hasMostly(SENTENCE));
      return (
        isLong ||
        hasMostly(SENTENCE) ||
        (Boolean(columns.note_id && (columns.line || isNamed)) && hasMostly(/\p{L} \S|\S \p{L}/u))
      );
    };
    this.#propose(this.#findCandidate(isText), "text");
  }

  proposeStayDates(): void {
    const { mapping, fileName } = this.#input;
    const { kind, columns } = mapping;
    const { hasDatedStays: hasOtherStays } = this.#context;
    const isStaysFile = STAYS_FILE_NAME.test(fileName) || (!hasOtherStays && /claim/i.test(fileName));
    const hasOtherName = OTHER_TABLE_FILE_NAME.test(fileName) || UNRELATED_FILE_NAME.test(fileName);
    const isOtherTable = hasOtherName && (hasOtherStays || !isStaysFile);
    if (isOtherTable || kind === "facts" || kind === "mergers" || columns.position) return;

    const isNoteTable = this.#hasField("text") || this.#describesNotes;
    if (isNoteTable && hasOtherStays) return;
    // Many tables have a start and an end. If the stays are elsewhere, only the names can indicate more of them.
    const hasStayColumn =
      STAY_ONLY_FIELDS.some((field) => columns[field]) || this.#candidates.values().some(hasDispositions);
    const needsName = isNoteTable || (hasOtherStays && !isStaysFile && !hasStayColumn);
    const dateColumns = [...this.#candidates]
      .filter((column) => hasDates(column) && !UNRELATED_DATE_NAME.test(column.words))
      .filter(({ words }) => !needsName || STAY_DATE_NAME.test(words));
    const missingCount = Number(!columns.admitted) + Number(!columns.discharged);
    if (dateColumns.length < missingCount) return;

    const namedStart = dateColumns.find(({ words }) => START_NAME.test(words) && !END_NAME.test(words));
    const namedEnd = dateColumns.find(({ words }) => END_NAME.test(words));
    const otherColumns = dateColumns
      .filter((column) => column !== namedStart && column !== namedEnd)
      .slice(0, 2)
      .sort((first, second) => getMedianDate(first).localeCompare(getMedianDate(second)));
    if (!columns.admitted) this.#propose(namedStart ?? otherColumns.shift(), "admitted", "discharged");
    if (!columns.discharged) this.#propose(namedEnd ?? otherColumns.shift(), "discharged", "admitted");
  }

  get #traits(): TableTraits {
    const { mapping, hasRepeatedIds, hasCompetingNotes } = this.#input;
    const hasStays = this.#hasField("admitted") && this.#hasField("discharged") && mapping.kind !== "diagnoses";
    return {
      hasStays,
      hasNotes: this.#hasField("text") || this.#describesNotes,
      hasRepeatedIds,
      hasCompetingNotes,
    };
  }

  /** Proposes the columns that hold IDs which other tables have. */
  proposeLinkingIds(): void {
    const { hasStays, hasNotes } = this.#traits;
    const { kind, columns } = this.#input.mapping;
    const hasNoteDetails = kind === "unused" && !hasStays && Boolean(columns.type ?? columns.filed);
    const hasDeathDates =
      kind === "unused" &&
      (Boolean(columns.death_date) ||
        this.#candidates.values().some((column) => DEATH_DATE_NAME.test(column.words) && hasDates(column)));
    const isLinked = {
      encounter_id: hasStays || hasNotes || Boolean(columns.codes),
      patient_id: hasStays || hasNotes || hasDeathDates,
      note_id: hasNotes || hasNoteDetails,
    };
    for (const field of LINKING_FIELDS.filter((linkingField) => isLinked[linkingField])) {
      const hasKnownIds = (column: CandidateColumn) =>
        hasIds(column) &&
        // Any count or small code would match the IDs 1, 2, 3.
        column.values.some((value) => !/^\d{1,2}$/.test(value)) &&
        computeFraction(column.values, (id) => this.#context.isKnownId(field, id)) >= MIN_KNOWN_ID_FRACTION;
      if (!this.#hasField(field)) this.#propose(this.#findCandidate(hasKnownIds), field);
    }
  }

  applyRules(): void {
    const traits = this.#traits;
    const { kind, columns } = this.#input.mapping;
    const tableKind = traits.hasNotes && kind !== "details" && kind !== "facts" ? "notes" : kind;
    const isPeopleTable = kind === "unused" && columns.patient_id && !columns.encounter_id;
    const otherKind = isPeopleTable ? "people" : tableKind;
    const readFields: ImportField[] = TABLE_KINDS[traits.hasStays && !traits.hasNotes ? "stays" : otherKind].fields;
    for (const rule of ROLE_RULES) {
      const [field, ...alternatives] = rule.fields;
      if (!readFields.includes(field) || !rule.appliesTo(traits) || this.#hasField(field)) continue;
      // The repeated rows are already told apart.
      if (field === "version" && (this.#hasField("valid_until") || this.#hasField("active"))) continue;
      const isAllowed = ({ words }: CandidateColumn) => !rule.excludedName?.test(words);
      const column =
        this.#findCandidate(
          (candidate) =>
            rule.nameHint.test(candidate.words) && isAllowed(candidate) && rule.hasCompatibleValues(candidate),
        ) ??
        this.#findCandidate(
          (candidate) => isAllowed(candidate) && Boolean(rule.hasConclusiveValues?.(candidate, traits)),
        );
      const openAlternatives = (column && hasDates(column) ? [] : alternatives).filter(
        (other) => readFields.includes(other) && !this.#hasField(other),
      );
      this.#propose(column, field, ...openAlternatives);
    }
  }

  /** A table without dates can say how the stays of another table ended. */
  proposeStayDetails(): void {
    const { kind, columns } = this.#input.mapping;
    if (kind !== "unused" || !columns.encounter_id || this.proposals.length > 0) return;
    const { nameHint, excludedName, hasCompatibleValues } = DISPOSITION_RULE;
    const { fileName } = this.#input;
    const isOtherTable = OTHER_TABLE_FILE_NAME.test(fileName) || UNRELATED_FILE_NAME.test(fileName);
    const mayBeDisposition = (column: CandidateColumn) =>
      !excludedName!.test(column.words) &&
      (hasDispositions(column) ||
        (nameHint.test(column.words) && hasCompatibleValues(column)) ||
        (this.#input.mapping.header.length <= MAX_DETAIL_COLUMN_COUNT && isUnexplainedColumn(column, false)));
    this.#propose(
      this.#findCandidate(
        (column) => column.profiler.isDisposition(column.name) || (!isOtherTable && mayBeDisposition(column)),
      ),
      "disposition",
    );
  }

  /** Proposes every column that could be the stays' missing disposition, or the missing type or status of competing notes. Call last. */
  proposeUnexplainedColumns(): void {
    const { mapping, inferredMapping, hasCompetingNotes } = this.#input;
    const lacksDisposition = hasDatedStays(mapping) && !this.#hasField("disposition") && !this.#hasField("destination");
    const lacksDeathFlag = lacksDisposition && !this.#hasField("died");
    const noteFields =
      (mapping.kind === "notes" || mapping.kind === "details") && hasCompetingNotes
        ? (["type", "status"] as const).filter((field) => !this.#hasField(field))
        : [];
    // If not even the names of the dates were understood, no other name can be expected to be.
    const hasForeignNames =
      lacksDisposition && !inferredMapping.columns.admitted && !inferredMapping.columns.discharged;
    for (const column of this.#candidates) {
      const [field, ...alternatives]: ImportField[] = [
        ...(lacksDisposition ? (["disposition"] as const) : []),
        ...(lacksDeathFlag && column.categories.length <= 2 ? (["died"] as const) : []),
        ...noteFields,
      ];
      if (field && isUnexplainedColumn(column, hasForeignNames))
        this.proposals.push({ column, fields: [field, ...alternatives], isUnexplained: true });
    }
  }

  /** Stays cannot be read without a patient, nor segments without a note, so any column of IDs is worth asking about. */
  proposeRequiredIds(): void {
    const { hasStays, hasNotes } = this.#traits;
    const hasRepeats = ({ values }: CandidateColumn) => new Set(values).size < values.length;
    const findIds = () =>
      this.#findCandidate((column) => hasIds(column) && hasRepeats(column)) ?? this.#findCandidate(hasIds);
    if (hasStays && !hasNotes) this.#propose(findIds(), "patient_id", "encounter_id");
    const hasLineColumn = this.#input.mapping.header.some((name) => /^line$|seq.?num$/i.test(name));
    if (hasNotes && hasLineColumn)
      this.#propose(
        this.#findCandidate((column) => hasIds(column) && !/line|seq/.test(column.words)),
        "note_id",
      );
  }
}

export function proposeRoles(input: ProposalInput, context: ImportContext): RoleProposal[] {
  const { mapping, inferredMapping } = input;
  const isLeftOutByUser = mapping.kind === "unused" && inferredMapping.kind !== "unused";
  if (isLeftOutByUser) return [];
  const proposer = new RoleProposer(input, context);
  if (!hasNoteText(mapping)) proposer.proposeText();
  if (!hasDatedStays(mapping)) proposer.proposeStayDates();
  proposer.proposeLinkingIds();
  proposer.applyRules();
  proposer.proposeRequiredIds();
  proposer.proposeStayDetails();
  proposer.proposeUnexplainedColumns();
  return proposer.proposals;
}

export function createRoleQuestion(
  file: string,
  { column, fields, isUnexplained }: RoleProposal,
  { mappings }: ImportContext,
): ImportQuestion {
  // The answer must not change the role that another table's column of this name has.
  const isUsedElsewhere = mappings.some((mapping) =>
    findHeaderColumn(
      listMappedColumns(mapping).map(([, name]) => name),
      column.name,
    ),
  );
  const [fieldTitle] = IMPORT_FIELDS[fields[0]];
  // A message must not quote a note.
  const examples = fields[0] === "text" ? [] : [...new Set(column.values)].slice(0, MAX_EXAMPLE_COUNT);
  const finding = isUnexplained
    ? "may hold it, because neither its name nor its values are understood"
    : "looks like it";
  return createQuestion({
    option: "columnRole",
    text: `${file}: no column is mapped to “${fieldTitle}”, and the unused column \`${column.name}\` ${finding}.`,
    header: ["Example value"],
    rows: examples.map((value) => [value]),
    column: isUsedElsewhere ? qualifyColumn(posix.basename(file), column.name) : column.name,
    choices: fields,
  });
}
