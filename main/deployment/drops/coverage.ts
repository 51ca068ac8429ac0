// The dates for which a study has every admission, from its imports and its drops together. It does not use the database.
import { max, quantile } from "simple-statistics";
import { LOOKBACK_DAYS, type UtilizationHistory } from "../../cohort/utilization-history.ts";
import { formatEpochDay } from "../../lib/calendar.ts";
import { type CoveredRange, type DayRange, listSortedDays, listStayLengths, type StayDays } from "./covered-ranges.ts";
import { countDays, DailyCounts, intersectRanges } from "./daily-counts.ts";

/** Days for which the study lacks admissions. */
export interface CoverageGap extends DayRange {
  /** Null if every site lacks them. */
  site: string | null;
  /** The last earlier day whose admissions are all known. A stay that ended in the gap can have begun long before it. */
  completeThroughDay: number;
}

export interface Coverage extends DayRange {
  /** In chronological order, between `firstDay` and `lastDay`. */
  gaps: CoverageGap[];
  /** The last day whose admissions are all known. It precedes `lastDay` if the data omits the patients still in hospital. */
  completeThroughDay: number;
}

/** An admission is taken to be known once this fraction of stays would have ended, or after the maximum. */
const LONG_STAY_QUANTILE = 0.995;
const MAX_LONG_STAY_DAYS = 90;
/** A shorter lull can be a holiday weekend. */
const MIN_GAP_DAYS = 5;
/** The usual interval between drops. A lull of this length can be a skipped drop, so less evidence suffices. */
const DROP_INTERVAL_DAYS = 7;
const MIN_EXPECTED_STAYS = { skippedDrop: 3, anyGap: 9, siteGap: 14 };
/** Later drops can send many of a skipped drop's stays again, as their codes arrive. */
const MAX_KNOWN_FRACTION = 0.85;

/** Whether too few stays fall in `lull`, which no source covers. `spanDays` is its length with the ranges on either side. */
function isGap(lull: DayRange, spanDays: number, counts: DailyCounts): boolean {
  const dayCount = countDays(lull);
  if (dayCount < MIN_GAP_DAYS) return false;
  const stayCount = counts.countStays(lull);
  const expectedCount = dayCount * counts.estimateSurroundingRate(lull);
  if (expectedCount - 2 * stayCount >= MIN_EXPECTED_STAYS.anyGap) return true;
  // At a small site, two consecutive drops can have a quiet week between their stays.
  const canBeSkippedDrop = dayCount >= DROP_INTERVAL_DAYS && spanDays > 2 * DROP_INTERVAL_DAYS;
  return (
    canBeSkippedDrop &&
    expectedCount >= MIN_EXPECTED_STAYS.skippedDrop &&
    stayCount < MAX_KNOWN_FRACTION * expectedCount
  );
}

/** Whether `range` has far too few stays to be complete, as that of a drop with a few corrected rows. */
function isSparse(range: DayRange, counts: DailyCounts): boolean {
  const padding = Math.max(0, Math.ceil((DROP_INTERVAL_DAYS - countDays(range)) / 2));
  const paddedRange = { firstDay: range.firstDay - padding, lastDay: range.lastDay + padding };
  const expectedCount = countDays(paddedRange) * counts.estimateSurroundingRate(paddedRange);
  return expectedCount - 3 * counts.countStays(paddedRange) >= MIN_EXPECTED_STAYS.anyGap;
}

/** Returns the gaps of each site alone: long runs without its discharges, besides `explainedRanges`, while the data goes on. */
function findSiteGaps(
  stays: StayDays[],
  explainedRanges: DayRange[],
  lastDay: number,
  longStayDays: number,
): CoverageGap[] {
  const staysBySite = Map.groupBy(stays, ({ site }) => site ?? null);
  // A stay without a site can be any site's.
  const unsitedCounts = new DailyCounts(listSortedDays(staysBySite.get(null) ?? [], "discharge"));
  staysBySite.delete(null);
  if (staysBySite.size < 2) return [];
  return [...staysBySite].flatMap(([site, siteStays]) => {
    const days = listSortedDays(siteStays, "discharge");
    const counts = new DailyCounts(days);
    return days.flatMap((day, index) => {
      const run = { firstDay: day + 1, lastDay: Math.min(lastDay, (days[index + 1] ?? Infinity) - 1) };
      if (countDays(run) < DROP_INTERVAL_DAYS) return [];
      const explainedDays = explainedRanges.reduce((sum, range) => sum + countDays(intersectRanges(run, range)), 0);
      const expectedCount = (countDays(run) - explainedDays) * counts.estimateSurroundingRate(run);
      const isSiteGap =
        explainedDays < countDays(run) - MIN_GAP_DAYS &&
        expectedCount - 2 * unsitedCounts.countStays(run) >= MIN_EXPECTED_STAYS.siteGap;
      return isSiteGap ? [{ ...run, site, completeThroughDay: day - longStayDays }] : [];
    });
  });
}

/**
 * `stays` are all the known stays, each once, and `confirmedRanges` are complete however few stays they have.
 * Returns null if no source covers any date.
 */
export function computeCoverage(
  sourceRanges: CoveredRange[],
  stays: StayDays[],
  confirmedRanges: CoveredRange[] = [],
): Coverage | null {
  const stayLengths = listStayLengths(stays);
  if (sourceRanges.length === 0 || stayLengths.length === 0) return null;
  const longStayDays = Math.min(MAX_LONG_STAY_DAYS, Math.ceil(quantile(stayLengths, LONG_STAY_QUANTILE)));
  const countsByBasis = {
    admission: new DailyCounts(listSortedDays(stays, "admission")),
    discharge: new DailyCounts(listSortedDays(stays, "discharge")),
  };
  // The latest range can still be growing, as when each site's files are dropped separately.
  const lastSourceDay = max(sourceRanges.map(({ lastDay }) => lastDay));
  const ranges = sourceRanges
    .filter((range) => range.lastDay === lastSourceDay || !isSparse(range, countsByBasis[range.basis]))
    .concat(confirmedRanges)
    .sort((a, b) => a.firstDay - b.firstDay);

  const gaps: CoverageGap[] = [];
  let latestRange = ranges[0]!;
  let completeThroughDay = -Infinity;
  for (const range of ranges) {
    const lull = { firstDay: latestRange.lastDay + 1, lastDay: range.firstDay - 1 };
    const spanDays = countDays({ firstDay: latestRange.firstDay, lastDay: range.lastDay });
    if (isGap(lull, spanDays, countsByBasis[range.basis])) gaps.push({ ...lull, site: null, completeThroughDay });
    if (range.lastDay > latestRange.lastDay) latestRange = range;
    completeThroughDay = Math.max(completeThroughDay, range.lastDay - (range.hasCurrentPatients ? 0 : longStayDays));
  }
  const { lastDay } = latestRange;
  gaps.push(...findSiteGaps(stays, [...gaps, ...confirmedRanges], lastDay, longStayDays));
  gaps.sort((a, b) => a.firstDay - b.firstDay);
  return { firstDay: ranges[0]!.firstDay, lastDay, gaps, completeThroughDay };
}

/** Returns the coverage that applies to a stay at `site`, without the gaps of other sites. */
export function selectSiteCoverage(coverage: Coverage, site: string | null): Coverage {
  return { ...coverage, gaps: coverage.gaps.filter((gap) => gap.site === null || gap.site === site) };
}

/** Whether every admission in the `windowDays` after `dischargeDay` is known. */
export function isWindowCovered(coverage: Coverage, dischargeDay: number, windowDays: number): boolean {
  const isWithinData =
    coverage.firstDay - dischargeDay <= MIN_GAP_DAYS && dischargeDay + windowDays <= coverage.completeThroughDay;
  return isWithinData && listWindowGaps(coverage, dischargeDay, windowDays).length === 0;
}

/** Returns the gaps in which an admission within `windowDays` of `dischargeDay` could be hidden. */
export function listWindowGaps({ gaps }: Coverage, dischargeDay: number, windowDays: number): CoverageGap[] {
  return gaps.filter((gap) => gap.lastDay > dischargeDay && gap.completeThroughDay < dischargeDay + windowDays);
}

/**
 * Returns the ranges without admissions in which an unknown stay would change `history`, that of a stay that ended on
 * `dischargeDay`. A range that precedes all the data has a `firstDay` of -Infinity.
 */
export function listHistoryGaps(
  coverage: Coverage,
  dischargeDay: number,
  history: Pick<UtilizationHistory, "stay_days" | "days_since_last">,
): DayRange[] {
  const startDay = dischargeDay - (history.stay_days ?? 0);
  // The days since the last episode can reach further back than the counts do.
  const earliestDay = startDay - Math.max(LOOKBACK_DAYS, history.days_since_last);
  const gaps = coverage.gaps.filter(({ firstDay, lastDay }) => lastDay >= earliestDay && firstDay <= dischargeDay);
  if (startDay - LOOKBACK_DAYS >= coverage.firstDay) return gaps;
  return [{ firstDay: -Infinity, lastDay: coverage.firstDay - 1 }, ...gaps];
}

/** Returns, for example, "from 2026-03-02 to 2026-03-08 at East" or "before 2026-01-01". */
export function formatDayRange({ firstDay, lastDay, site }: DayRange & Partial<Pick<CoverageGap, "site">>): string {
  if (!Number.isFinite(firstDay)) return `before ${formatEpochDay(lastDay + 1)}`;
  return `from ${formatEpochDay(firstDay)} to ${formatEpochDay(lastDay)}${site ? ` at ${site}` : ""}`;
}

/** Returns a phrase for each gap in the last year of the data. */
export function formatRecentGaps({ gaps, lastDay }: Coverage): string[] {
  return gaps.filter((gap) => lastDay - gap.lastDay <= LOOKBACK_DAYS).map(formatDayRange);
}
