import { formatCount } from "../../lib/format.ts";
import type { TableMapping } from "../import-options.ts";
import { createQuestion, type ImportQuestion } from "../import-question.ts";
import type { CodeInterpretationNotice, ImportNotice } from "../import-result.ts";
import { MAX_CODE_LENGTH } from "../mapping/code-meanings.ts";
import { MAX_CATEGORY_COUNT } from "../mapping/column-profiler.ts";
import { listMappedColumns } from "../mapping/columns.ts";
import { IMPORT_FIELDS } from "../mapping/fields.ts";
import {
  type CodedField,
  isCodedField,
  isDispositionField,
  isFlagField,
  type ValueMeaning,
} from "../mapping/value-meanings.ts";
import { normalizeId, parseYesNo } from "./cell-values.ts";
import { summarizeValues } from "./encounter-classes.ts";
import type { MappedCells } from "./row-parser.ts";
import { ValueDecoder, type ObservedValue } from "./value-decoder.ts";

export interface CodedColumnPreview {
  column: string;
  field: CodedField;
  /** The title of the code list that is applied. */
  codeListTitle: string | undefined;
  values: ObservedValue[];
}

const DISPOSITION_FLAGS = ["died", "transferred", "on_leave", "against_advice"] as const;
type StayFlag = (typeof DISPOSITION_FLAGS)[number] | "planned";
/** 1 or 0 for each flag whose column is mapped; null if its cells are blank or say nothing. */
type StayFlags = Partial<Record<StayFlag, number | null>>;

/** The meanings that affect labels. */
const REPORTED_MEANINGS = ["died", "transferred", "on_leave"] as const;

/** The words that replace a note's type or a status to which the user has given a meaning. */
const STANDARD_WORDS: Partial<Record<ValueMeaning, string>> = {
  discharge_summary: "Discharge summary",
  addendum: "Addendum",
  other_note: "Other",
  withdrawn: "Deleted",
  draft: "Draft",
  valid: "Valid",
  died: "Died",
  transferred: "Transferred",
  on_leave: "On leave",
};

/** The cell that replaces a flag's value with each meaning. Any other value is left blank. */
const FLAG_CELLS: Record<"died" | "deleted" | "active", Partial<Record<ValueMeaning, string>>> = {
  died: { died: "1", discharged: "0" },
  deleted: { withdrawn: "1", valid: "0" },
  active: { withdrawn: "0", valid: "1" },
};

const describesStay = ({ field }: ValueDecoder) => isDispositionField(field) || field === "admission_type";
const toValue = (cell: string) => normalizeId(cell).slice(0, MAX_CODE_LENGTH);

/** Interprets a table's dispositions, admission types, note types and statuses. */
export class CodedValueReader {
  readonly #stayColumns: ValueDecoder[];
  /** The note type, the statuses and the flags, whose cells are replaced by standard ones. */
  readonly #wordColumns: ValueDecoder[];
  readonly #rowStatusColumn: ValueDecoder | undefined;

  constructor(mapping: TableMapping) {
    const columns = listMappedColumns(mapping).flatMap(([field, name]) =>
      isCodedField(field) ? [new ValueDecoder(field, name, mapping)] : [],
    );
    this.#stayColumns = columns.filter(describesStay);
    this.#wordColumns = columns.filter((column) => !describesStay(column));
    this.#rowStatusColumn = columns.find(({ field }) => field === "row_status");
  }

  /** Omits a flag that has only said yes or no. */
  get #columns(): ValueDecoder[] {
    const wordColumns = this.#wordColumns.filter((column) => !isFlagField(column.field) || column.hasValues);
    return [...this.#stayColumns, ...wordColumns];
  }

  /** Counts the note type, the statuses and the unusual flags, and replaces in `cells` each one whose words do not say what it means. */
  translateWords(cells: MappedCells): void {
    for (const column of this.#wordColumns) {
      const cell = cells[column.field];
      if (!cell) continue;
      const { field } = column;
      if (isFlagField(field) && parseYesNo(cell) !== undefined) continue;
      const value = toValue(cell);
      column.observe(value);
      const meaning = column.getMeaning(value);
      if (isFlagField(field)) cells[field] = (meaning && FLAG_CELLS[field][meaning]) ?? null;
      else if (meaning && meaning !== column.findWordMeaning(value)) cells[field] = STANDARD_WORDS[meaning];
    }
  }

  /** Counts the disposition and the admission type of an inpatient stay. */
  observeStay(cells: MappedCells): void {
    for (const column of this.#stayColumns) {
      const cell = cells[column.field];
      if (cell) column.observe(toValue(cell));
    }
  }

  /** Whether `readFlags` must wait for `resolveCodeLists`. */
  needsCodeList(cells: MappedCells): boolean {
    return this.#stayColumns.some((column) => {
      const cell = cells[column.field];
      return cell && column.needsCodeList(toValue(cell));
    });
  }

  /** Call after the last row. */
  resolveCodeLists(): void {
    for (const column of this.#stayColumns) column.resolveCodeList();
  }

  readFlags(cells: MappedCells): StayFlags {
    const flags: StayFlags = {};
    for (const column of this.#stayColumns) {
      const cell = cells[column.field];
      const meaning = cell ? column.getMeaning(toValue(cell)) : "unknown";
      for (const name of isDispositionField(column.field) ? DISPOSITION_FLAGS : (["planned"] as const)) {
        const flag = meaning === "unknown" ? null : Number(meaning === name);
        // Across the disposition columns, 1 takes precedence over 0, and 0 over null.
        flags[name] = flags[name] || (flag ?? flags[name] ?? null);
      }
    }
    const statusMeaning = cells.row_status && this.#rowStatusColumn?.findWordMeaning(toValue(cells.row_status));
    for (const name of REPORTED_MEANINGS) if (statusMeaning === name) flags[name] = 1;
    return flags;
  }

  /** Returns the values without a meaning that can change a label or the choice of a note. */
  #listDecisiveUnknowns(column: ValueDecoder, hasCompetingNotes: boolean): ObservedValue[] {
    const values = column.listObservedValues();
    const unknownValues = values.filter(({ meaning }) => meaning === null);
    if (isDispositionField(column.field) || isFlagField(column.field)) return unknownValues;
    if (column.field === "admission_type" || values.length < 2) return [];
    // MIMIC-III's DESCRIPTION marks addenda, and is otherwise a title.
    if (column.field === "status" && (values.length > MAX_CATEGORY_COUNT || /^description$/i.test(column.name)))
      return unknownValues.filter(({ value }) => /^\d+$/.test(value));
    if (column.field !== "type") return unknownValues;
    return hasCompetingNotes && !values.some(({ meaning }) => meaning === "discharge_summary") ? unknownValues : [];
  }

  /** `hasCompetingNotes` is whether a stay can have several of the table's notes. */
  listQuestions(file: string, hasCompetingNotes: boolean): ImportQuestion[] {
    return this.#columns.flatMap((column) => {
      const unknownValues = this.#listDecisiveUnknowns(column, hasCompetingNotes);
      if (unknownValues.length === 0) return [];
      const [fieldTitle] = IMPORT_FIELDS[column.field];
      return createQuestion({
        option: "codeMeaning",
        text: `${file}: column \`${column.name}\` (${fieldTitle}) has ${formatCount(unknownValues.length, "value")} whose meaning is not known.`,
        header: ["Value", "Rows"],
        rows: unknownValues.map(({ value, rowCount }) => [value, formatCount(rowCount, "row")]),
        column: column.name,
        field: column.field,
        choices: column.codeList ? [] : column.listFittingCodeLists().map(({ id }) => id),
      });
    });
  }

  listPreviews(): CodedColumnPreview[] {
    return this.#columns.map((column) => ({
      column: column.name,
      field: column.field,
      codeListTitle: column.codeList?.title,
      values: column.listObservedValues(),
    }));
  }

  /** Returns the `valueMeanings` to save, without the defaults that would also cover a later file's new values. */
  getExplicitMeanings(): NonNullable<TableMapping["valueMeanings"]> {
    return Object.fromEntries(this.#columns.map((column) => [column.name, column.getExplicitMeanings()]));
  }

  /** Returns how the values that affect labels were interpreted, for the user to check. */
  *listNotices(): Generator<ImportNotice> {
    for (const { name, codeList } of this.#stayColumns)
      if (codeList) yield { kind: "codeList", column: name, listTitle: codeList.title };
    const dispositionColumns = this.#stayColumns.filter(({ field }) => isDispositionField(field));
    const values = dispositionColumns.flatMap((column) => column.listObservedValues());
    for (const meaning of REPORTED_MEANINGS) {
      const notice: CodeInterpretationNotice = {
        kind: "codeInterpretation",
        meaning,
        columns: dispositionColumns.map(({ name }) => name),
        matchingValues: summarizeValues(values.filter((value) => value.meaning === meaning)),
        otherValues: [],
      };
      // A disposition without any death is reported too, because the deaths may be in another column.
      if (notice.matchingValues.length > 0 || (meaning === "died" && values.length > 0)) yield notice;
    }
  }
}
