import type { DayRange } from "./covered-ranges.ts";

/** The rate of stays around a range is measured over this many days on each side. */
const RATE_WINDOW_DAYS = 56;

export function countDays({ firstDay, lastDay }: DayRange): number {
  return Math.max(0, lastDay - firstDay + 1);
}

export function intersectRanges(first: DayRange, second: DayRange): DayRange {
  return { firstDay: Math.max(first.firstDay, second.firstDay), lastDay: Math.min(first.lastDay, second.lastDay) };
}

/** Counts the stays of any range of days in constant time. */
export class DailyCounts {
  readonly #extent: DayRange;
  /** Element i is the number of stays before day i of the extent. */
  readonly #prefixSums: Int32Array;

  /** `sortedDays` has one element for each stay. */
  constructor(sortedDays: number[]) {
    this.#extent = { firstDay: sortedDays[0] ?? 0, lastDay: sortedDays.at(-1) ?? -1 };
    const sums = new Int32Array(countDays(this.#extent) + 1);
    for (const day of sortedDays) sums[day - this.#extent.firstDay + 1]!++;
    for (let index = 1; index < sums.length; index++) sums[index]! += sums[index - 1]!;
    this.#prefixSums = sums;
  }

  countStays(range: DayRange): number {
    const { firstDay, lastDay } = intersectRanges(range, this.#extent);
    if (lastDay < firstDay) return 0;
    return this.#prefixSums[lastDay - this.#extent.firstDay + 1]! - this.#prefixSums[firstDay - this.#extent.firstDay]!;
  }

  /** Returns the stays a day in the weeks before and after `range`, or 0 if the data has no such day. */
  estimateSurroundingRate(range: DayRange): number {
    const before = intersectRanges(
      { firstDay: range.firstDay - RATE_WINDOW_DAYS, lastDay: range.firstDay - 1 },
      this.#extent,
    );
    const after = intersectRanges(
      { firstDay: range.lastDay + 1, lastDay: range.lastDay + RATE_WINDOW_DAYS },
      this.#extent,
    );
    return (this.countStays(before) + this.countStays(after)) / Math.max(1, countDays(before) + countDays(after));
  }
}
