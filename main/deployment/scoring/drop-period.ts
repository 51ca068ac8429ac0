// An admissions table can go back years to supply history. Only the stays of the drop's own period belong on its list.
import type { InpatientStay } from "../../cohort/assemble.ts";
import { getDischargeDay } from "../../cohort/episodes.ts";
import { toEpochDay } from "../../lib/calendar.ts";
import { getNoteTime } from "./batch-linkage.ts";
import type { ScoringInput } from "./scoring-input.ts";

function findEarliestDay(days: number[]): number {
  return days.reduce((earliestDay, day) => Math.min(earliestDay, day), Infinity);
}

/** Returns the first discharge that has a note, or Infinity. A late note of an earlier drop's stay counts only if no new stay has one. */
function findFirstNotedDay({ notes, batchStays, newStays }: ScoringInput, linkedStays: Set<InpatientStay>): number {
  const candidateDays = [
    Array.from(linkedStays.intersection(newStays ?? batchStays), getDischargeDay),
    Array.from(linkedStays.intersection(batchStays), getDischargeDay),
    linkedStays.size > 0 ? [] : notes.flatMap((note) => getNoteTime(note) ?? []).map(toEpochDay),
  ];
  return candidateDays.map(findEarliestDay).find(Number.isFinite) ?? Infinity;
}

/**
 * Returns the stays in the batch's files that need a row even without a note: those that are open, or that end on or after `from`.
 * By default the period starts with the first discharge that has a note, but the stays of the `windowDays` before that
 * belong to it too if they are new since the last drop, or if the table goes back no further.
 */
export function listPeriodStays(
  input: ScoringInput,
  linkedStays: Set<InpatientStay>,
  windowDays: number,
  from: string | undefined,
): InpatientStay[] {
  const stays = [...input.batchStays];
  if (from !== undefined) return stays.filter((stay) => getDischargeDay(stay) >= toEpochDay(from));
  const { ranges } = input.drop;
  const firstNotedDay = findFirstNotedDay(input, linkedStays);
  const lastKnownDay = input.coverage?.lastDay ?? ranges.at(-1)?.lastDay ?? Infinity;
  const earliestDay = (Number.isFinite(firstNotedDay) ? firstNotedDay : lastKnownDay) - windowDays;
  const isHistoryTable = (ranges[0]?.firstDay ?? Infinity) < earliestDay;
  // Without notes, nothing but the readmission window separates the period from the history.
  const isInPeriod = (stay: InpatientStay) =>
    !isHistoryTable || (input.newStays?.has(stay) ?? firstNotedDay === Infinity);
  return stays.filter((stay) => {
    const dischargeDay = getDischargeDay(stay);
    return dischargeDay >= firstNotedDay || (dischargeDay >= earliestDay && isInPeriod(stay));
  });
}
