// Infers the dates for which one source, the study's imports or a drop, has every admission. An extract does not state them.
import { interquartileRange, median } from "simple-statistics";

/** When and where a stay was. The days are epoch days. */
export interface StayDays {
  admissionDay: number;
  /** Null while the stay is open. */
  dischargeDay: number | null;
  site?: string | null;
}

/** Epoch days, both inclusive. */
export interface DayRange {
  firstDay: number;
  lastDay: number;
}

export interface CoveredRange extends DayRange {
  /** The date by which the extract selected its stays. */
  basis: "admission" | "discharge";
  /** Whether it also has the patients who were in hospital on `lastDay`. */
  hasCurrentPatients: boolean;
}

const DAYS_PER_WEEK = 7;
/** The typical rate is that of this many latest weeks with stays. */
const RATE_WEEK_COUNT = 26;
/** A run of empty days splits a source if this many stays were expected in it, which chance gives once in a million. */
const MIN_EXPECTED_STAYS_TO_SPLIT = 14;
/** Below this many stays a day, stray rows cannot be told from covered days. */
const MIN_RATE_TO_TRIM = 0.5;
/** With fewer stays, their dates do not show how they were selected. */
const MIN_STAYS_FOR_SPREAD = 5;
const MIN_STAYS_FOR_TAIL = 30;
/** Discharges this long after the last admission indicate selection by admission date, as in the cohort's check. */
const MAX_DISCHARGE_TAIL_DAYS = 14;
/** An older stay without a discharge is more likely a data error than a current patient. */
const MAX_OPEN_STAY_DAYS = 90;

/** Returns the stays' days of admission or of discharge, in ascending order. */
export function listSortedDays(stays: StayDays[], basis: CoveredRange["basis"]): number[] {
  const days = stays.map((stay) => (basis === "admission" ? stay.admissionDay : stay.dischargeDay));
  return Array.from(new Int32Array(days.filter((day) => day !== null)).sort());
}

/** Returns the length of each stay that has ended, in days. */
export function listStayLengths(stays: StayDays[]): number[] {
  return stays.flatMap(({ admissionDay, dischargeDay }) => (dischargeDay === null ? [] : dischargeDay - admissionDay));
}

function isSelectedByAdmission(admissionDays: number[], dischargeDays: number[]): boolean {
  if (dischargeDays.length < MIN_STAYS_FOR_SPREAD) return false;
  // The dates by which a short period was selected are less spread than the others.
  const getSpan = (days: number[]) => days.at(-1)! - days[0]!;
  if ([getSpan, interquartileRange].some((getSpread) => 2 * getSpread(admissionDays) < getSpread(dischargeDays)))
    return true;
  // One mistyped date is not a tail.
  const tailDays = dischargeDays.at(-2)! - admissionDays.at(-1)!;
  return dischargeDays.length >= MIN_STAYS_FOR_TAIL && tailDays > MAX_DISCHARGE_TAIL_DAYS;
}

/** Returns the stays a day in the week of the median stay, so that weeks with only stray rows have no effect. */
function estimateDailyRate(sortedDays: number[]): number {
  const lastDay = sortedDays.at(-1)!;
  const weeks = [...Map.groupBy(sortedDays, (day) => Math.floor((lastDay - day) / DAYS_PER_WEEK)).values()];
  return median(weeks.slice(-RATE_WEEK_COUNT).flatMap((week) => week.map(() => week.length))) / DAYS_PER_WEEK;
}

function splitAtEmptyRuns(sortedDays: number[], dailyRate: number): number[][] {
  const minEmptyDays = Math.max(DAYS_PER_WEEK, MIN_EXPECTED_STAYS_TO_SPLIT / dailyRate);
  const blocks: number[][] = [];
  for (const [index, day] of sortedDays.entries()) {
    if (day - (sortedDays[index - 1] ?? -Infinity) - 1 >= minEmptyDays) blocks.push([]);
    blocks.at(-1)!.push(day);
  }
  return blocks;
}

/**
 * Returns the range with the largest excess over half of `dailyRate` (Kadane's algorithm). That omits the stray rows
 * at either end, such as an old stay that is sent again with its late note, which do not make their dates covered.
 */
function findDenseRange(sortedDays: number[], dailyRate: number): DayRange {
  const costPerDay = dailyRate < MIN_RATE_TO_TRIM ? 0 : dailyRate / 2;
  let best = { firstDay: 0, lastDay: 0, excess: -Infinity };
  let current = best;
  for (const day of sortedDays) {
    const carriedExcess = current.excess - costPerDay * (day - current.lastDay);
    current =
      carriedExcess >= -costPerDay
        ? { firstDay: current.firstDay, lastDay: day, excess: carriedExcess + 1 }
        : { firstDay: day, lastDay: day, excess: 1 - costPerDay };
    if (current.excess >= best.excess) best = current;
  }
  // Quiet days within the last week are chance or a weekend, and not stray rows.
  const lastDay = sortedDays.findLast((day) => day < best.lastDay + DAYS_PER_WEEK)!;
  const lastWeekStartDay = sortedDays.find((day) => day > lastDay - DAYS_PER_WEEK)!;
  return { firstDay: Math.min(best.firstDay, lastWeekStartDay), lastDay };
}

/** Whether the open stays are at least half of the census that `dailyRate` and the median length of stay imply. */
function hasCensus(stays: StayDays[], lastDay: number, dailyRate: number): boolean {
  const openStays = stays.filter(
    ({ admissionDay, dischargeDay }) => dischargeDay === null && Math.abs(lastDay - admissionDay) <= MAX_OPEN_STAY_DAYS,
  );
  return openStays.length > 0 && openStays.length >= (dailyRate * median(listStayLengths(stays))) / 2;
}

/** Returns the ranges in chronological order. There are several if the source lacks a period. */
export function inferCoveredRanges(stays: StayDays[]): CoveredRange[] {
  const admissionDays = listSortedDays(stays, "admission");
  const dischargeDays = listSortedDays(stays, "discharge");
  if (dischargeDays.length === 0) return [];
  const basis = isSelectedByAdmission(admissionDays, dischargeDays) ? "admission" : "discharge";
  const days = basis === "admission" ? admissionDays : dischargeDays;
  const dailyRate = estimateDailyRate(days);
  const blocks = splitAtEmptyRuns(days, dailyRate).filter(({ length }) => length >= (dailyRate * DAYS_PER_WEEK) / 2);
  return blocks.map((block) => {
    const range = findDenseRange(block, dailyRate);
    const isLatest = block === blocks.at(-1);
    const hasCurrentPatients = basis === "admission" || (isLatest && hasCensus(stays, range.lastDay, dailyRate));
    return { ...range, basis, hasCurrentPatients };
  });
}
