// Calendar periods as strata. Note templates and readmission rates both change over the years, so a model that only
// recognizes a note's era has a high ordinary AUROC, although it cannot rank one week's patients.
import { sum } from "simple-statistics";
import { formatEpochDay, toEpochDay } from "../lib/calendar.ts";
import { formatList } from "../lib/format.ts";

export const MONTHS_PER_YEAR = 12;
const MONTHS_PER_QUARTER = 3;
/** With n notes in a period, the stratified AUROC keeps about (n − 1) / (n + 1) of the ordinary one's precision. */
const MIN_TYPICAL_PERIOD_SIZE = 15;
const UNDATED_PERIOD = -1;

export interface CalendarPeriods {
  /** The length of a period. Null if all notes are in one stratum, as when none is dated. */
  periodMonths: number | null;
  /** By note. Undated notes share one period. */
  periodIndices: Int32Array;
}

/** Returns the number of months from the start of year 0 to `epochDay`. */
export function toMonthIndex(epochDay: number): number {
  const date = formatEpochDay(epochDay);
  return MONTHS_PER_YEAR * Number(date.slice(0, 4)) + Number(date.slice(5, 7)) - 1;
}

/** Returns the calendar quarter of `epochDay`, such as "2024-Q3". A report publishes no finer date. */
export function getQuarter(epochDay: number): string {
  const monthIndex = toMonthIndex(epochDay);
  const quarterNumber = Math.floor((monthIndex % MONTHS_PER_YEAR) / MONTHS_PER_QUARTER) + 1;
  return `${Math.floor(monthIndex / MONTHS_PER_YEAR)}-Q${quarterNumber}`;
}

/** Returns the first day of the calendar quarter of `epochDay`. */
export function getQuarterStartDay(epochDay: number): number {
  const month = toMonthIndex(epochDay) % MONTHS_PER_YEAR;
  const firstMonth = String(month - (month % MONTHS_PER_QUARTER) + 1).padStart(2, "0");
  return toEpochDay(`${formatEpochDay(epochDay).slice(0, "YYYY".length)}-${firstMonth}-01`);
}

/** Uses quarters, and doubles their length until a typical note's period has `MIN_TYPICAL_PERIOD_SIZE` notes. */
export function assignCalendarPeriods(notes: { dischargeDay?: number | null }[]): CalendarPeriods {
  const months = notes.map(({ dischargeDay = null }) => (dischargeDay === null ? null : toMonthIndex(dischargeDay)));
  const datedMonths = months.filter((month) => month !== null);
  if (datedMonths.length < MIN_TYPICAL_PERIOD_SIZE)
    return { periodMonths: null, periodIndices: new Int32Array(notes.length) };
  for (let periodMonths = MONTHS_PER_QUARTER; ; periodMonths *= 2) {
    const getPeriod = (month: number | null) => (month === null ? UNDATED_PERIOD : Math.floor(month / periodMonths));
    const sizes = Array.from(Map.groupBy(datedMonths, getPeriod).values(), ({ length }) => length);
    if (sum(sizes.map((size) => size ** 2)) / datedMonths.length >= MIN_TYPICAL_PERIOD_SIZE)
      return { periodMonths, periodIndices: Int32Array.from(months, getPeriod) };
  }
}

function formatPeriodLength(periodMonths: number | null): string {
  if (periodMonths === null) return "the whole study period";
  if (periodMonths === MONTHS_PER_QUARTER) return "quarters";
  if (periodMonths < MONTHS_PER_YEAR) return "half-years";
  return periodMonths === MONTHS_PER_YEAR ? "years" : `${periodMonths / MONTHS_PER_YEAR}-year periods`;
}

/** Returns, for example, "AUROC within quarters". Several sites may each have their own period length. */
export function formatStratifiedAurocTitle(...periodLengths: (number | null)[]): string {
  if (periodLengths.every((periodMonths) => periodMonths === null)) return "AUROC";
  const shortestFirst = [...new Set(periodLengths)].sort((a, b) => (a ?? Infinity) - (b ?? Infinity));
  return `AUROC within ${formatList(shortestFirst.map(formatPeriodLength), "disjunction")}`;
}
