import type { SourceTable } from "../formats/source-table.ts";
import { isBlank, isNonDataRow, matchesHeaderWidth, normalizeId, parseYesNo } from "../parsing/cell-values.ts";
import { isDate, isOpenEndedDate, parseTimeOfDay } from "../parsing/dates.ts";
import { extractIcdCodes, hasWords } from "../parsing/diagnosis-codes.ts";
import { hasStandardMeaning, isWithdrawnStatus, MAX_CODE_LENGTH } from "./code-meanings.ts";
import { isDiagnosisColumnName, isProcedureColumnName, normalizeColumnName } from "./columns.ts";
import { findWordMeaning, type ValueMeaning } from "./value-meanings.ts";

export const MAX_SAMPLE_ROW_COUNT = 1000;
/** A column with more distinct values, or with a value this long, is not categorical. */
export const MAX_CATEGORY_COUNT = 40;
const CATEGORY_LENGTH_LIMIT = 80;

/** A column about where a patient came from or went, whose values can resemble encounter classes. */
const OTHER_SETTING_NAME =
  /source|from|origin|dispos|dest|disch|refer|prior|prev|next|arriv|transfer|admi.*loc|follow|after|post|plan|mobil|hold|legal|precaution|provider|therap|treat|program|hist/;
/** A column about a ward or an admission, which can also have the value "Emergency". */
const STAY_ATTRIBUTE_NAME = /adm|unit|ward|dep|service|special|loc|urgen|acuity|site|hosp|facil/;
/** A class value that is unlikely to be another column's code by chance. */
const DISTINCTIVE_CLASS =
  /^(ip|op|ed|er|a&e|imp|amb|emer|inpt|outpt)$|patient|emergency|ambula(tory|nt)|observation|^e[dr] |stationär|day.?case/i;
/** A column that can hold ICD-like codes which are not the stay's diagnoses. */
const NON_DIAGNOSIS_NAME = /death|cause|prior|prev|next|readm|famil|hist|room|bed|ward|unit|version/;
const OMOP_INPATIENT_CONCEPT = "9201";
const DISPOSITION_MEANINGS: (ValueMeaning | undefined)[] = ["died", "transferred", "on_leave", "against_advice"];

/** Returns 0 for no values. */
export function computeFraction(values: string[], predicate: (value: string) => boolean): number {
  return values.filter(predicate).length / (values.length || 1);
}

const isInpatientClass = (value: string) => hasStandardMeaning("inpatient", value);
const isKnownClass = (value: string) => isInpatientClass(value) || hasStandardMeaning("not_inpatient", value);

/** Classifies a table's columns by a sample of their values. Each method takes a column name from the header. */
export class ColumnProfiler {
  readonly #header: string[];
  readonly #rows: string[][];
  readonly #valuesByColumn = new Map<string, string[]>();

  constructor({ header, rows }: Pick<SourceTable, "header" | "rows">) {
    const stride = Math.ceil(rows.length / MAX_SAMPLE_ROW_COUNT);
    this.#header = header;
    this.#rows = rows
      .filter(
        ({ cells }, index) => index % stride === 0 && matchesHeaderWidth(cells, header) && !isNonDataRow(cells, header),
      )
      .map(({ cells }) => cells);
  }

  /** Returns the non-blank values. */
  getValues(column: string): string[] {
    return this.#valuesByColumn.getOrInsertComputed(column, () => {
      const columnIndex = this.#header.indexOf(column);
      return this.#rows
        .map((cells) => normalizeId(cells[columnIndex]!.trim().slice(0, MAX_CODE_LENGTH)))
        .filter((value) => !isBlank(value));
    });
  }

  /** Returns the distinct values, or none if the column is not categorical. */
  getCategories(column: string): string[] {
    const categories = [...new Set(this.getValues(column))];
    const isCategorical =
      categories.length <= MAX_CATEGORY_COUNT && categories.every((value) => value.length < CATEGORY_LENGTH_LIMIT);
    return isCategorical ? categories : [];
  }

  /** Whether it mostly holds times without a date. */
  isTimeOfDay(column: string): boolean {
    return (
      computeFraction(this.getValues(column), (value) => parseTimeOfDay(value) !== undefined && value !== "0") > 0.5
    );
  }

  isDate(column: string): boolean {
    return computeFraction(this.getValues(column), isDate) > 0.5;
  }

  /** Whether at least half of its values are a yes or a no. An empty column counts. */
  isFlag(column: string): boolean {
    return computeFraction(this.getValues(column), (value) => parseYesNo(value) === undefined) <= 0.5;
  }

  /** Returns 0 if the column is not a flag. */
  getYesFraction(column: string): number {
    return this.isFlag(column) ? computeFraction(this.getValues(column), (value) => parseYesNo(value) === 1) : 0;
  }

  /** Whether it has dates in some rows only, as a date of cancellation has. The others are blank or placeholders. */
  isEventDate(column: string): boolean {
    const dates = this.getValues(column).filter((value) => !isOpenEndedDate(value));
    return dates.length < this.#rows.length && computeFraction(dates, (value) => !isDate(value)) < 0.5;
  }

  hasBlanks(column: string): boolean {
    return this.getValues(column).length < this.#rows.length;
  }

  isYear(column: string): boolean {
    return computeFraction(this.getValues(column), (value) => /^(19|20)\d\d$/.test(value)) > 0.5;
  }

  /** Whether a column named "status" can describe the row, and not how the stay ended. */
  isRowStatus(column: string): boolean {
    return (
      this.hasWithdrawnStatus(column) ||
      this.getCategories(column).every(
        (value) =>
          findWordMeaning("row_status", value) === "valid" && findWordMeaning("disposition", value) !== "discharged",
      )
    );
  }

  /** Returns 0 if the column is not categorical. */
  countCategories(column: string): number {
    return this.getCategories(column).length;
  }

  hasTextCategories(column: string): boolean {
    return this.getCategories(column).some((value) => /[a-z]{3}/i.test(value));
  }

  hasWithdrawnStatus(column: string): boolean {
    return this.getCategories(column).some(isWithdrawnStatus);
  }

  hasKnownClass(column: string): boolean {
    return this.getValues(column).some(isKnownClass);
  }

  /** Whether it says how inpatients were admitted: emergency, urgent or elective. */
  isAdmissionType(column: string): boolean {
    const categories = this.getCategories(column);
    return (
      categories.some((value) => findWordMeaning("admission_type", value) === "planned" || /^urgent$/i.test(value)) &&
      !categories.some((value) => /patient/i.test(value))
    );
  }

  isEncounterClass(column: string): boolean {
    const categories = this.getCategories(column);
    const normalizedName = normalizeColumnName(column);
    if (categories.length === 0 || OTHER_SETTING_NAME.test(normalizedName) || this.isAdmissionType(column))
      return false;

    const distinctiveClasses = categories.filter((value) => isKnownClass(value) && DISTINCTIVE_CLASS.test(value));
    const isMostlyKnown = computeFraction(this.getValues(column), isKnownClass) >= 0.5;
    const isStayAttribute = STAY_ATTRIBUTE_NAME.test(normalizedName);
    if (distinctiveClasses.some(isInpatientClass))
      return isMostlyKnown || distinctiveClasses.length > 1 || !isStayAttribute;
    if (distinctiveClasses.some((value) => /out.?p|^op$/i.test(value))) return isMostlyKnown || !isStayAttribute;

    const lowerCaseCategories = categories.map((value) => value.toLowerCase());
    if (lowerCaseCategories.sort().join() === "in,out") return true;
    if (isStayAttribute) return false;
    const hasOnlyClassCodes =
      categories.every(isKnownClass) &&
      categories.some(isInpatientClass) &&
      (categories.length > 1 || categories[0] === OMOP_INPATIENT_CONCEPT);
    return distinctiveClasses.length > 0 || hasOnlyClassCodes;
  }

  isDisposition(column: string): boolean {
    const textCategories = this.getCategories(column).filter((value) => /[a-z]{4}/i.test(value));
    return (
      textCategories.some((value) => DISPOSITION_MEANINGS.includes(findWordMeaning("disposition", value))) &&
      textCategories.some((value) => /^(home|routine|discharged)/i.test(value)) &&
      !/source|from|origin|adm|refer/.test(normalizeColumnName(column))
    );
  }

  /** Whether it mostly holds text without ICD codes. A few free-text diagnoses can look like codes. */
  isFreeText(column: string): boolean {
    return computeFraction(this.getValues(column), (value) => hasWords(value) && !extractIcdCodes(value)) > 2 / 3;
  }

  hasDiagnosisCodes(column: string): boolean {
    const values = this.getValues(column);
    if (isDiagnosisColumnName(column))
      return values.length === 0 || computeFraction(values, (value) => extractIcdCodes(value) !== "") >= 1 / 3;
    const normalizedName = normalizeColumnName(column);
    // An ID such as E101 has the form of a code, but never its dot.
    return (
      !NON_DIAGNOSIS_NAME.test(normalizedName) &&
      !isProcedureColumnName(column) &&
      (/^(code|cd)\d+$/.test(normalizedName) || values.some((value) => /^[A-Z]\d\d\.\d/.test(value))) &&
      computeFraction(values, (value) => /^[A-Z]\d\d/.test(value) && extractIcdCodes(value) !== "") > 0.8
    );
  }
}
