import { LISTED_VALUE_MEANINGS, type TableMapping } from "../import-options.ts";
import { STANDARD_DISPOSITION } from "../mapping/column-name-patterns.ts";
import { createColumnMatcher, normalizeColumnName } from "../mapping/columns.ts";
import { CODE_LISTS, type CodeList } from "../mapping/layouts.ts";
import {
  ANY_OTHER_VALUE,
  type CodedField,
  findWordMeaning,
  isDispositionField,
  isOpaqueCode,
  listFieldMeanings,
  MAX_SAVED_VALUE_COUNT,
  type ValueMeaning,
} from "../mapping/value-meanings.ts";

export interface ObservedValue {
  value: string;
  rowCount: number;
  /** Null if it is not known. */
  meaning: ValueMeaning | null;
}

/** A column with more distinct values does not hold codes. */
const MAX_TRACKED_VALUE_COUNT = 1000;
/** From this many rows, a list by which most stays end in a death or a transfer is the wrong list. */
const MIN_PLAUSIBILITY_ROW_COUNT = 6;
const LABEL_AFFECTING_MEANINGS: (ValueMeaning | undefined)[] = ["died", "transferred", "on_leave"];

export function findListMeaning({ codes }: CodeList, value: string): ValueMeaning | undefined {
  return (Object.keys(codes) as ValueMeaning[]).find((meaning) => codes[meaning]!.includes(value.toUpperCase()));
}

/** Interprets one column's values: `observe` each of them, then `resolveCodeList`, then `getMeaning`. */
export class ValueDecoder {
  readonly field: CodedField;
  readonly name: string;
  /** The list that the mapping names, or that `resolveCodeList` has chosen. */
  codeList: CodeList | undefined;
  readonly #mapping: TableMapping;
  readonly #answers: Map<string, ValueMeaning>;
  readonly #fieldLists: CodeList[];
  readonly #rowCounts = new Map<string, number>();
  /** Caches `findWordMeaning`. */
  readonly #wordMeanings = new Map<string, ValueMeaning | undefined>();
  /** Caches `#findStatedMeaning`. */
  readonly #statedMeanings = new Map<string, ValueMeaning | undefined>();

  constructor(field: CodedField, name: string, mapping: TableMapping) {
    this.field = field;
    this.name = name;
    this.#mapping = mapping;
    this.#answers = new Map(
      Object.entries(mapping.valueMeanings?.[name] ?? {})
        .filter(([, meaning]) => listFieldMeanings(field).includes(meaning))
        .map(([value, meaning]) => [value.toLowerCase(), meaning]),
    );
    this.#fieldLists = CODE_LISTS.filter((list) => list.field === (field === "destination" ? "disposition" : field));
    this.codeList = this.#fieldLists.find(({ id }) => id === mapping.codeLists?.[name]);
  }

  get hasValues(): boolean {
    return this.#rowCounts.size > 0;
  }

  /** Returns what the value's own words say. */
  findWordMeaning(value: string): ValueMeaning | undefined {
    const findMeaning = () => findWordMeaning(this.field, value);
    return this.#wordMeanings.size < MAX_TRACKED_VALUE_COUNT
      ? this.#wordMeanings.getOrInsertComputed(value, findMeaning)
      : findMeaning();
  }

  /** Returns the meaning that the user has given to `value`. */
  findUserMeaning(value: string): ValueMeaning | undefined {
    return (
      this.#answers.get(value.toLowerCase()) ??
      LISTED_VALUE_MEANINGS.find(
        (meaning) => this.#mapping.codes?.[meaning]?.includes(value) && listFieldMeanings(this.field).includes(meaning),
      )
    );
  }

  /** Returns the meaning that the user or the value's own words give, which does not depend on other values. */
  #findStatedMeaning(value: string): ValueMeaning | undefined {
    const findMeaning = () => this.findUserMeaning(value) ?? findWordMeaning(this.field, value);
    return this.#statedMeanings.size < MAX_TRACKED_VALUE_COUNT
      ? this.#statedMeanings.getOrInsertComputed(value, findMeaning)
      : findMeaning();
  }

  /** Whether `getMeaning` must wait for `resolveCodeList`. */
  needsCodeList(value: string): boolean {
    return this.#fieldLists.length > 0 && this.#findStatedMeaning(value) === undefined;
  }

  observe(value: string): void {
    const rowCount = this.#rowCounts.get(value) ?? 0;
    if (rowCount > 0 || this.#rowCounts.size < MAX_TRACKED_VALUE_COUNT) this.#rowCounts.set(value, rowCount + 1);
  }

  #listUnexplainedCodes(): string[] {
    return [...this.#rowCounts.keys()].filter((value) => isOpaqueCode(value) && !this.#findStatedMeaning(value));
  }

  /** Returns the lists that have all of the column's codes, and that contradict none of the user's answers. */
  listFittingCodeLists(): CodeList[] {
    const codes = this.#listUnexplainedCodes();
    const isContradicted = (list: CodeList, value: string) => {
      const userMeaning = this.findUserMeaning(value);
      return userMeaning !== undefined && userMeaning !== (findListMeaning(list, value) ?? userMeaning);
    };
    return this.#fieldLists.filter(
      (list) =>
        codes.length > 0 &&
        codes.every((code) => findListMeaning(list, code)) &&
        !this.#rowCounts.keys().some((value) => isContradicted(list, value)),
    );
  }

  /** Whether each code is a single digit, as in every site's own numbering. */
  #hasOnlyDigits(): boolean {
    return this.#listUnexplainedCodes().every((code) => /^\d$/.test(code));
  }

  #isPlausible(list: CodeList): boolean {
    let totalCount = 0;
    let affectedCount = 0;
    for (const [value, rowCount] of this.#rowCounts) {
      totalCount += rowCount;
      if (LABEL_AFFECTING_MEANINGS.includes(findListMeaning(list, value))) affectedCount += rowCount;
    }
    return !this.#hasOnlyDigits() || totalCount < MIN_PLAUSIBILITY_ROW_COUNT || affectedCount <= totalCount / 2;
  }

  /** Under a standard name, a list applies if the codes identify it, or if every list that has them agrees. */
  #chooseListByCodes(fittingLists: CodeList[]): CodeList | undefined {
    const hasStandardName =
      STANDARD_DISPOSITION.test(normalizeColumnName(this.name)) ||
      (["disposition", "destination"] as const).some((field) =>
        createColumnMatcher(this.#mapping.header)(field).includes(this.name),
      );
    const codes = this.#listUnexplainedCodes();
    if (!hasStandardName || (codes.length > 1 && this.#hasOnlyDigits())) return undefined;
    const [list, ...otherLists] = fittingLists.filter(({ appliesToStandardNames }) => appliesToStandardNames);
    const hasSameMeanings = (otherList: CodeList) =>
      codes.every((code) => findListMeaning(otherList, code) === findListMeaning(list!, code));
    return otherLists.every(hasSameMeanings) ? list : undefined;
  }

  /** Call after the last value. */
  resolveCodeList(): void {
    if (this.codeList) return;
    const fittingLists = this.listFittingCodeLists();
    const namedList = this.#fieldLists.find(({ columns }) =>
      columns.some((column) => normalizeColumnName(column) === normalizeColumnName(this.name)),
    );
    const list = namedList
      ? fittingLists.find((fitting) => fitting === namedList)
      : this.#chooseListByCodes(fittingLists);
    if (list && this.#isPlausible(list)) this.codeList = list;
  }

  /**
   * Returns the meaning of a value that nothing else explains. Besides `ANY_OTHER_VALUE`, a mapping gives one by listing
   * site-specific dispositions in `codes`, but only until the study has recorded the column's values in `valueMeanings`.
   */
  #findDefaultMeaning(value: string): ValueMeaning | undefined {
    const { codes = {}, valueMeanings } = this.#mapping;
    if (valueMeanings?.[this.name] || !isDispositionField(this.field)) return this.#answers.get(ANY_OTHER_VALUE);
    const hasSiteCodes = LISTED_VALUE_MEANINGS.some(
      (meaning) => meaning !== "planned" && codes[meaning]?.some((code) => !findWordMeaning(this.field, code)),
    );
    const mayMeanDeath = this.#fieldLists.some(
      (list) => findListMeaning(list, value) === "died" && !/^\d$/.test(value),
    );
    return hasSiteCodes && !mayMeanDeath ? "discharged" : undefined;
  }

  #findKnownMeaning(value: string): ValueMeaning | undefined {
    return this.#findStatedMeaning(value) ?? (this.codeList && findListMeaning(this.codeList, value));
  }

  getMeaning(value: string): ValueMeaning | undefined {
    return this.#findKnownMeaning(value) ?? this.#findDefaultMeaning(value);
  }

  /** Returns the values, most frequent first. */
  listObservedValues(): ObservedValue[] {
    return Array.from(this.#rowCounts, ([value, rowCount]) => ({
      value,
      rowCount,
      meaning: this.getMeaning(value) ?? null,
    })).sort((first, second) => second.rowCount - first.rowCount);
  }

  /** Returns the user's answers with any default replaced by the values that it covered, so that a new value is asked about. */
  getExplicitMeanings(): Record<string, ValueMeaning> {
    const answers = Object.entries(this.#mapping.valueMeanings?.[this.name] ?? {});
    const defaults = this.listObservedValues().flatMap(({ value, meaning }): [string, ValueMeaning][] =>
      meaning && !this.#findKnownMeaning(value) ? [[value, meaning]] : [],
    );
    if (defaults.length > MAX_SAVED_VALUE_COUNT)
      return Object.fromEntries([...answers, [ANY_OTHER_VALUE, defaults[0]![1]]]);
    return Object.fromEntries([...answers.filter(([value]) => value !== ANY_OTHER_VALUE), ...defaults]);
  }
}
