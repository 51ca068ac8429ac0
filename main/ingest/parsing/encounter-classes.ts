import { UserError } from "../../lib/errors.ts";
import { formatCount, formatList } from "../../lib/format.ts";
import type { ImportOptions, TableMapping } from "../import-options.ts";
import type { CodeInterpretationNotice } from "../import-result.ts";
import { type CodeMeaning, hasStandardMeaning, MAX_CODE_LENGTH } from "../mapping/code-meanings.ts";
import { INPATIENT_FLAG } from "../mapping/column-name-patterns.ts";
import { normalizeColumnName } from "../mapping/columns.ts";
import { normalizeId, parseYesNo } from "./cell-values.ts";
import type { MappedCells } from "./row-parser.ts";

export interface ObservedCode {
  value: string;
  rowCount: number;
  /** Null for a class value that the user must classify. */
  hasMeaning: boolean | null;
}

/** Empty without a class column; null if the cell is blank. */
type ClassFlags = Partial<Record<(typeof FLAG_MEANINGS)[number], number | null>>;
type ClassOverrides = Pick<ImportOptions, "inpatient" | "notInpatient">;

/** Distinct values that are counted per meaning. A column with more does not hold codes. */
const MAX_TRACKED_VALUE_COUNT = 200;
const MAX_LISTED_VALUE_COUNT = 20;
const MAX_LISTED_VALUE_LENGTH = 40;
/** Class values that are equivalent to a blank. */
const MISSING_CLASS = /^(ni|un|unk|unknown|@|\?+|-+)$/i;
/** "not_inpatient" is the complement of "inpatient", and has no flag of its own. */
const FLAG_MEANINGS = ["inpatient", "emergency"] as const;

const truncateValue = (value: string) => value.slice(0, MAX_LISTED_VALUE_LENGTH);

/** Returns the first few values, shortened for a message. */
export function summarizeValues(codes: { value: string }[]): string[] {
  return codes.slice(0, MAX_LISTED_VALUE_COUNT).map(({ value }) => truncateValue(value));
}

function sortByFrequency(codes: Iterable<ObservedCode>): ObservedCode[] {
  return [...codes].filter(({ rowCount }) => rowCount > 0).sort((first, second) => second.rowCount - first.rowCount);
}

/** Interprets the encounter classes of one table, and counts them. */
export class EncounterClassReader {
  readonly #observedCodes = new Map<CodeMeaning, Map<string, ObservedCode>>();
  readonly #mapping: TableMapping;
  readonly #overrides: ClassOverrides;

  constructor(mapping: TableMapping, overrides: ClassOverrides) {
    this.#mapping = mapping;
    this.#overrides = overrides;
  }

  /** Returns the row's class: undefined if the table has no class column, and null if the cell says nothing. */
  #readValue({ class: cell }: MappedCells): string | null | undefined {
    if (!cell) return cell;
    return MISSING_CLASS.test(cell) ? null : normalizeId(cell).slice(0, MAX_CODE_LENGTH);
  }

  /** Counts the row's class. Returns false if the row is known not to be an inpatient stay. */
  observe(cells: MappedCells): boolean {
    const value = this.#readValue(cells);
    if (!value) return true;
    for (const meaning of FLAG_MEANINGS) this.#getCode(meaning, value).rowCount++;
    return this.#getCode("inpatient", value).hasMeaning !== false;
  }

  readFlags(cells: MappedCells): ClassFlags {
    const value = this.#readValue(cells);
    if (value === undefined) return {};
    const readFlag = (meaning: CodeMeaning) => (value ? Number(this.#getCode(meaning, value).hasMeaning) : null);
    return { inpatient: readFlag("inpatient"), emergency: readFlag("emergency") };
  }

  /** Whether a class value is inpatient: by the options, then the mapping, then the standard codes. Null if none says. */
  #classifyEncounter(value: string): boolean | null {
    const { codes = {}, unclassifiedValues = [], columns } = this.#mapping;
    const isListedIn = (overrides: string[] = []) =>
      overrides.some((override) => override.toLowerCase() === value.toLowerCase());
    if (isListedIn(this.#overrides.inpatient)) return true;
    if (isListedIn(this.#overrides.notInpatient)) return false;

    const isMappedInpatient = (code: string) => codes.inpatient?.includes(code);
    if (isMappedInpatient(value)) return true;
    // Without a list of other values, the list of inpatient values is exhaustive.
    if (codes.not_inpatient ? codes.not_inpatient.includes(value) : codes.inpatient) return false;
    if (unclassifiedValues.includes(value) && unclassifiedValues.some(isMappedInpatient)) return false;

    const flag = INPATIENT_FLAG.test(normalizeColumnName(columns.class ?? "")) ? parseYesNo(value) : undefined;
    if (flag !== undefined) return flag === 1;
    if (hasStandardMeaning("inpatient", value)) return true;
    return hasStandardMeaning("not_inpatient", value) ? false : null;
  }

  #interpret(meaning: CodeMeaning, value: string): boolean | null {
    if (meaning === "inpatient") return this.#classifyEncounter(value);
    return this.#mapping.codes?.[meaning]?.includes(value) ?? hasStandardMeaning(meaning, value);
  }

  #getCode(meaning: CodeMeaning, value: string): ObservedCode {
    const codes = this.#observedCodes.getOrInsertComputed(meaning, () => new Map());
    let code = codes.get(value);
    if (!code) {
      code = { value, rowCount: 0, hasMeaning: this.#interpret(meaning, value) };
      // Unclassified values have extra capacity, so that known values cannot hide them.
      const capacity = code.hasMeaning === null ? 2 * MAX_TRACKED_VALUE_COUNT : MAX_TRACKED_VALUE_COUNT;
      if (codes.size < capacity) codes.set(value, code);
    }
    return code;
  }

  /** Returns each meaning's values, most frequent first. */
  listObservedCodes(): { meaning: CodeMeaning; values: ObservedCode[] }[] {
    return Array.from(this.#observedCodes, ([meaning, codes]) => ({
      meaning,
      values: sortByFrequency(codes.values()),
    }));
  }

  #selectCodes(meaning: CodeMeaning, hasMeaning: boolean | null): ObservedCode[] {
    return sortByFrequency(this.#observedCodes.get(meaning)?.values() ?? []).filter(
      (code) => code.hasMeaning === hasMeaning,
    );
  }

  /** Throws a UserError that lists the class values which the user must classify, if there are any. */
  requireKnownClasses(file: string): void {
    const unknownCodes = this.#selectCodes("inpatient", null);
    if (unknownCodes.length === 0) return;
    const phrases = unknownCodes
      .slice(0, MAX_LISTED_VALUE_COUNT)
      .map(({ value, rowCount }) => `"${truncateValue(value)}" (${formatCount(rowCount, "row")})`);
    if (unknownCodes.length > phrases.length) phrases.push("more");
    throw new UserError(
      "needs_decision",
      `${file}: in column \`${this.#mapping.columns.class}\`, ${formatList(phrases)} may or may not mean an inpatient stay. ` +
        "Classify each value (--inpatient or --not-inpatient, with the values), in the preview or in a saved mapping (--mapping). Nothing was imported.",
    );
  }

  /** Returns how the classes were interpreted, for the user to check, unless all are inpatient. */
  listNotices(): CodeInterpretationNotice[] {
    const otherValues = summarizeValues(this.#selectCodes("inpatient", false));
    if (otherValues.length === 0) return [];
    const matchingValues = summarizeValues(this.#selectCodes("inpatient", true));
    const columns = [this.#mapping.columns.class!];
    return [{ kind: "codeInterpretation", meaning: "inpatient", columns, matchingValues, otherValues }];
  }
}
