import { formatEpochDay, type Timestamp } from "../../lib/calendar.ts";
import type { DateOrder } from "../import-options.ts";

/** A cell's timestamp under each date order, or null if it is invalid. The two are equal if the format is unambiguous. */
export type DatesByOrder = Record<DateOrder, Timestamp | null>;

const MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const MAX_DATE_LENGTH = 80;
const MIN_YEAR = 1800;
const SECONDS_PER_DAY = 86_400;
/** Excel's serial number for 1 January 1970. */
const EXCEL_UNIX_EPOCH = 25_569;

/** Oracle separates a time's parts with dots, and SQL Server can put a colon before the milliseconds. */
const TIME_SUFFIX =
  /(?:[T\s,:_]+|\s+at\s+)([01]?\d|2[0-4])[:.]([0-5]\d)(?:[:.]([0-5]\d)(?:[.,:]\d+)?)?\s*(?:([ap])\.?m\.?)?\s*(?:Z|[A-Z]{3,4})?\s*(?:[+-]\d\d:?(?:\d\d)?)?$/i;
const WEEKDAY_PREFIX = /^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+/i;
const YEAR_MONTH_DAY = /^(\d{4})[-/. ]\s*(\d\d?|[a-z]{3,})[-/. ]\s*(\d\d?)$/i;
/** Such as 20210304 or 20210304233000-0500. */
const COMPACT_TIMESTAMP =
  /^(\d{4})(\d\d)(\d\d)(?:T?([01]\d|2[0-4])([0-5]\d)?([0-5]\d)?(?:\.\d+)?)?(?:Z|[+-]\d\d(?:\d\d)?|\.0)?$/;
const DAY_THEN_MONTH_NAME = /^(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?([a-z]{3,})\.?[-/, ]*(\d{4}|\d\d)$/i;
const MONTH_NAME_THEN_DAY = /^([a-z]{3,})\.?[-/ ]+(\d\d?)(?:st|nd|rd|th)?[-/, ]+(\d{4}|\d\d)$/i;
/** Such as 03/04/2021, with either the day or the month first. */
const AMBIGUOUS_DATE = /^(\d\d?)[-/.]\s*(\d\d?)[-/.]\s*(\d{4}|\d\d)$/;
const EXCEL_SERIAL = /^\d{5}([.,]\d+)?$/;
/** A time alone, or on the epoch date of Excel or SQL Server. */
const TIME_OF_DAY =
  /^(?:(?:1899-12-3[01]|1900-01-01)[T ])?(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?(?:([ap])\.?m\.?)?$|^([01]\d|2[0-3])([0-5]\d)$/i;
/** A time as a fraction of a day, or as SAS's seconds since midnight. */
const NUMERIC_TIME = /^(0?[.,]\d+|\d{1,4})$/;

const padTwoDigits = (value: number) => String(value).padStart(2, "0");

/** A two-digit year is in the 2000s, unless that is after next year. */
function expandYear(year: string): number {
  if (year.length === 4) return Number(year);
  const recentYear = 2000 + Number(year);
  return recentYear > new Date().getFullYear() + 1 ? recentYear - 100 : recentYear;
}

/** `month` is a number or a name. Returns null if the date does not exist. */
function buildTimestamp(year = "", month = "", day = "", timeSuffix = ""): Timestamp | null {
  const fullYear = expandYear(year);
  const monthIndex = /^\d/.test(month) ? Number(month) - 1 : MONTH_NAMES.indexOf(month.slice(0, 3).toLowerCase());
  const date = new Date(Date.UTC(fullYear, monthIndex, Number(day)));
  if (date.getUTCMonth() !== monthIndex || date.getUTCFullYear() < MIN_YEAR) return null;
  return `${fullYear}-${padTwoDigits(monthIndex + 1)}-${padTwoDigits(Number(day))}${timeSuffix}`;
}

/** Returns " HH:MM:SS", or "" without `hour`. `meridiem` is "a" or "p", in either case. */
function formatTimeSuffix(hour?: string, minute = "00", second = "00", meridiem?: string): string {
  if (hour === undefined) return "";
  const afternoonOffset = meridiem?.toLowerCase() === "p" ? 12 : 0;
  const hour24 = meridiem ? (Number(hour) % 12) + afternoonOffset : Number(hour);
  return ` ${padTwoDigits(hour24)}:${minute}:${second}`;
}

/** `epochDays` counts from 1970, and its fraction is the time of day. */
export function convertEpochDays(epochDays: number): Timestamp {
  if (Number.isInteger(epochDays)) return formatEpochDay(epochDays);
  const epochSeconds = Math.round(epochDays * SECONDS_PER_DAY);
  return new Date(epochSeconds * 1000).toISOString().slice(0, 19).replace("T", " ");
}

function parseUnambiguousDate(date: string, timeSuffix: string): Timestamp | null {
  const yearFirst = YEAR_MONTH_DAY.exec(date);
  if (yearFirst) {
    const [, year, month, day] = yearFirst;
    return buildTimestamp(year, month, day, timeSuffix);
  }
  const compact = COMPACT_TIMESTAMP.exec(date);
  if (compact) {
    const [, year, month, day, hour, minute, second] = compact;
    return buildTimestamp(year, month, day, timeSuffix || formatTimeSuffix(hour, minute, second));
  }
  const dayFirst = DAY_THEN_MONTH_NAME.exec(date);
  if (dayFirst) {
    const [, day, month, year] = dayFirst;
    return buildTimestamp(year, month, day, timeSuffix);
  }
  const monthFirst = MONTH_NAME_THEN_DAY.exec(date);
  if (monthFirst) {
    const [, month, day, year] = monthFirst;
    return buildTimestamp(year, month, day, timeSuffix);
  }
  return isExcelSerial(date) ? convertEpochDays(Number(date.replace(",", ".")) - EXCEL_UNIX_EPOCH) : null;
}

/** Parses a date with an optional time. A time zone is dropped, because applying it could move a stay across midnight. */
export function parseDate(cell: string): DatesByOrder {
  if (cell.length > MAX_DATE_LENGTH) return { dmy: null, mdy: null };
  const text = cell.replace(WEEKDAY_PREFIX, "");
  const timeMatch = TIME_SUFFIX.exec(text);
  const timeSuffix = formatTimeSuffix(timeMatch?.[1], timeMatch?.[2], timeMatch?.[3], timeMatch?.[4]);
  const date = text.slice(0, timeMatch?.index);
  const ambiguous = AMBIGUOUS_DATE.exec(date);
  if (!ambiguous) {
    const timestamp = parseUnambiguousDate(date, timeSuffix);
    return { dmy: timestamp, mdy: timestamp };
  }
  const [, firstNumber, secondNumber, year] = ambiguous;
  return {
    dmy: buildTimestamp(year, secondNumber, firstNumber, timeSuffix),
    mdy: buildTimestamp(year, firstNumber, secondNumber, timeSuffix),
  };
}

/** For a cell with a time and no date, returns " HH:MM:SS", or "" if the time is a plain number. Otherwise returns undefined. */
export function parseTimeOfDay(cell: string): string | undefined {
  const match = TIME_OF_DAY.exec(cell);
  if (!match) return NUMERIC_TIME.test(cell) ? "" : undefined;
  const [, hour, minute, second, meridiem, compactHour, compactMinute] = match;
  return formatTimeSuffix(hour ?? compactHour, minute ?? compactMinute, second, meridiem);
}

/** Whether the cell is a database's sentinel for no date: a minimum or maximum date, zeros, or a negative key of Caboodle. */
export function isPlaceholderDate(cell: string, isBirthDate: boolean): boolean {
  if (/^2[01]\d\d-/.test(cell)) return false;
  if (/^(-[123]|0|2958465(\.\d+)?|0+[-/.]0+[-/.]0+( .*)?|0{8}|9{8})$/.test(cell)) return true;
  const date = cell.slice(0, MAX_DATE_LENGTH).replace(TIME_SUFFIX, "");
  const yearMatch = /(?<!\d|\d{5}[.,])\d{4}(?!\d)|^\d{4}(?=\d{4})/.exec(date);
  if (!yearMatch) return false;
  // MIMIC shifts dates to the 2100s and 2200s, and the birth dates of the oldest patients to the 1800s.
  const year = Number(yearMatch[0]);
  return year >= 2500 || year <= (isBirthDate ? 1753 : 1900);
}

/** Whether the cell stands for "never": a placeholder, or the end of 2099 or 2100, as in Cerner. */
export function isOpenEndedDate(cell: string): boolean {
  return (
    isPlaceholderDate(cell, false) || /^(2099|2100)\W?12\W?31|^(31\W?(dec|12)|12\W31)\W?(2099|2100|99|00)\b/i.test(cell)
  );
}

/** Whether the date on which a row stops being valid has passed. */
export function hasValidityEnded(cell: string): boolean {
  const { dmy, mdy } = parseDate(cell);
  const timestamp = dmy ?? mdy;
  return timestamp !== null && !isOpenEndedDate(cell) && timestamp < new Date().toISOString();
}

export function isDate(cell: string): boolean {
  const { dmy, mdy } = parseDate(cell);
  return Boolean(dmy ?? mdy);
}

export function isExcelSerial(cell: string): boolean {
  return EXCEL_SERIAL.test(cell);
}

export function hasTwoDigitYear(dateCell: string): boolean {
  return !/\d{4}/.test(dateCell.replace(TIME_SUFFIX, ""));
}
