// Dates that are written as numbers. Excel counts days from 1900, but other programs count days or seconds from other years.
import { toEpochDay } from "../../lib/calendar.ts";
import { DayOrigin } from "../import-options.ts";
import { createQuestion, type ImportQuestion } from "../import-question.ts";
import { convertEpochDays, isDate } from "./dates.ts";

const DAY_ORIGINS: Record<DayOrigin, { programs: string; epochDay: number }> = {
  1900: { programs: "Excel", epochDay: toEpochDay("1899-12-30") },
  1960: { programs: "SAS, Stata", epochDay: toEpochDay("1960-01-01") },
  1970: { programs: "R, Unix", epochDay: 0 },
  1840: { programs: "Epic", epochDay: toEpochDay("1840-12-31") },
};

/** Days; or seconds (9 to 11 digits), or milliseconds (12 or 13). Eight digits are a date such as 20210331. */
const DATE_NUMBER = /^-?(\d{1,7}|\d{9,13})([.,]\d+)?$/;
const MIN_SECONDS = 1e8;
const MIN_MILLISECONDS = 1e11;
const SECONDS_PER_DAY = 86_400;
/** 9999-12-31 in each origin is a little above this. Any other number of 6 or 7 digits is no date. */
const MIN_PLACEHOLDER_DAYS = 2_900_000;
const MAX_DAYS = 99_999;

/** Excel's numbers for 1990, before which no extract ends, and for 1955, before which not all patients are born. */
const MIN_LATEST_EVENT_SERIAL = 32_874;
const MIN_LATEST_BIRTH_SERIAL = 20_090;
/** Excel's numbers for 2050 and 2100. In Epic's count they are 1991 and 2041. MIMIC's shifted dates are later. */
const EPIC_SERIAL_RANGE = { min: 54_789, max: 73_051 };

function parseDateNumber(cell: string): number | undefined {
  return DATE_NUMBER.test(cell) ? Number(cell.replace(",", ".")) : undefined;
}

function convertDateNumber(dateNumber: number, origin: DayOrigin): string {
  const magnitude = Math.abs(dateNumber);
  const { epochDay } = DAY_ORIGINS[origin];
  if (magnitude >= MIN_MILLISECONDS) return convertEpochDays(epochDay + dateNumber / 1000 / SECONDS_PER_DAY);
  if (magnitude >= MIN_SECONDS) return convertEpochDays(epochDay + dateNumber / SECONDS_PER_DAY);
  if (dateNumber >= MIN_PLACEHOLDER_DAYS) return "9999-12-31";
  return magnitude > MAX_DAYS ? String(dateNumber) : convertEpochDays(epochDay + dateNumber);
}

/** Converts the numbers in a date column, or finds that Excel's origin gives implausible dates for them. */
export class DayNumberColumn {
  readonly #name: string;
  readonly #isBirthDate: boolean;
  readonly #origin: DayOrigin | undefined;
  #cellCount = 0;
  #numberCount = 0;
  #maxNumber = -Infinity;

  constructor(name: string, isBirthDate: boolean, origin: DayOrigin | undefined) {
    this.#name = name;
    this.#isBirthDate = isBirthDate;
    this.#origin = origin;
  }

  /** Returns the cell, or its timestamp if it is a number and the origin is given. */
  convert(cell: string): string {
    this.#cellCount++;
    const dateNumber = parseDateNumber(cell);
    if (!dateNumber) return cell;
    const origin = this.#origin;
    // A time such as 202103311030 is not a count.
    if (Math.abs(dateNumber) >= MIN_SECONDS && /^20[0-3]/.test(cell) && isDate(cell)) return cell;
    if (origin) {
      // One import can also have a file that Excel saved.
      const isExcelSerial = origin !== "1840" && dateNumber >= MIN_LATEST_EVENT_SERIAL && dateNumber <= MAX_DAYS;
      return isExcelSerial ? cell : convertDateNumber(dateNumber, origin);
    }
    const isYear = /^(19|20)\d\d$/.test(cell);
    const isPlaceholder = dateNumber > MAX_DAYS && dateNumber < MIN_SECONDS;
    if (!isYear && !isPlaceholder) {
      this.#numberCount++;
      this.#maxNumber = Math.max(this.#maxNumber, dateNumber);
    }
    return cell;
  }

  get #hasOtherOrigin(): boolean {
    const maxNumber = this.#maxNumber;
    if (this.#numberCount <= this.#cellCount / 2) return false;
    if (maxNumber >= MIN_SECONDS) return true;
    if (maxNumber < (this.#isBirthDate ? MIN_LATEST_BIRTH_SERIAL : MIN_LATEST_EVENT_SERIAL)) return true;
    const minFutureSerial = this.#isBirthDate
      ? toEpochDay(new Date().toISOString()) - DAY_ORIGINS[1900].epochDay
      : EPIC_SERIAL_RANGE.min;
    return maxNumber > minFutureSerial && maxNumber < EPIC_SERIAL_RANGE.max;
  }

  /** Call after the last cell. */
  findQuestion(file: string): ImportQuestion | undefined {
    if (!this.#hasOtherOrigin) return undefined;
    return createQuestion({
      option: "dayOrigin",
      text: `${file}: the dates in column \`${this.#name}\` are numbers, and Excel's origin makes them implausible. The latest is ${this.#maxNumber}.`,
      header: ["Counted from", "Used by", "Date"],
      rows: DayOrigin.options.map((origin) => [
        origin,
        DAY_ORIGINS[origin].programs,
        convertDateNumber(this.#maxNumber, origin).slice(0, 10),
      ]),
      column: this.#name,
    });
  }
}
