// Groups rows into the reporting periods of a monitoring report.
import type { DisclosureControl } from "../../evaluate/disclosure.ts";
import type { PatientOutcome } from "../../evaluate/evaluation-sample.ts";
import { formatEpochDay, toEpochDay } from "../../lib/calendar.ts";
import type { MonitorOptions } from "../evaluation-options.ts";

export type PeriodLength = MonitorOptions["by"];

/** A run of calendar periods, such as "2026-03" or "2026 Q1". For a single one, `first` equals `last`. */
export interface ReportingPeriod<Row> {
  first: string;
  last: string;
  rows: Row[];
}

/** The length of the trailing window that is tested for drift on its own. */
export const RECENT_WINDOW_DAYS = 91;

const UNDATED_PERIOD = "Undated";
/** 1970-01-05, in days since 1970-01-01. */
const FIRST_MONDAY = 4;

export function getCalendarPeriod(day: number | null, length: PeriodLength): string {
  if (day === null) return UNDATED_PERIOD;
  const date = formatEpochDay(day);
  if (length === "month") return date.slice(0, 7);
  const quarter = Math.ceil(Number(date.slice(5, 7)) / 3);
  return `${date.slice(0, 4)} Q${quarter}`;
}

/** Returns the last day of the month or quarter that contains `day`. Both are in days since 1970-01-01. */
export function getPeriodLastDay(day: number, length: PeriodLength): number {
  const date = new Date(formatEpochDay(day));
  const month = date.getUTCMonth();
  // Day 0 of a month is the last day of the month before.
  date.setUTCMonth(length === "month" ? month + 1 : month - (month % 3) + 3, 0);
  return toEpochDay(date.toISOString());
}

/** This is also the period's `group` in results.json. */
export function getPeriodName({ first, last }: Pick<ReportingPeriod<unknown>, "first" | "last">): string {
  return first === last ? first : `${first} to ${last}`;
}

/** `periods` must be adjacent, in order, and not empty. */
export function mergePeriods<Row>(periods: ReportingPeriod<Row>[]): ReportingPeriod<Row> {
  return { first: periods[0]!.first, last: periods.at(-1)!.last, rows: periods.flatMap(({ rows }) => rows) };
}

/** Returns the periods in chronological order. One that is too small to disclose is merged with its neighbors. */
export function groupByPeriod<Row extends PatientOutcome & { dischargeDay: number | null }>(
  rows: Row[],
  length: PeriodLength,
  disclosure: DisclosureControl,
): ReportingPeriod<Row>[] {
  if (rows.length === 0) return [];
  const periods = Array.from(
    Map.groupBy(rows, ({ dischargeDay }) => getCalendarPeriod(dischargeDay, length)),
    ([name, periodRows]) => ({ first: name, last: name, rows: periodRows }),
  ).sort((a, b) => a.first.localeCompare(b.first, "en"));
  return disclosure.mergeAdjacentGroups(periods).map(mergePeriods);
}

/** Weeks start on Monday. */
export function getWeekIndex(day: number | null): number | null {
  return day === null ? null : Math.floor((day - FIRST_MONDAY) / 7);
}
