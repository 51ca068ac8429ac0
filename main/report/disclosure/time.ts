// Disclosure control for the study period, and for the readmission rate and the AUROC by year.
import { canEstimateAuroc } from "../../evaluate/auroc.ts";
import type { IntervalEstimate } from "../../evaluate/bootstrap.ts";
import { getQuarter, MONTHS_PER_YEAR, toMonthIndex } from "../../evaluate/calendar-periods.ts";
import { mergeAdjacent } from "../../evaluate/curves.ts";
import {
  countOutcomeCells,
  type DisclosureControl,
  MIN_CELL_SIZE,
  type RoundedOutcomeCounts,
} from "../../evaluate/disclosure.ts";
import type { IncludedNote } from "../../evaluate/evaluation-repository.ts";
import type { TestNote } from "../../evaluate/evaluation-sample.ts";
import type { SiteEvaluation } from "../../evaluate/evaluation.ts";
import { estimateSubsetAuroc } from "./rounded-estimates.ts";

/** A longer study period, as in date-shifted data, has several years in each row. */
const MAX_ROW_COUNT = 12;

/** The quarters of the first and the last discharge, such as "2024-Q3". */
export interface StudyPeriod {
  firstQuarter: string;
  lastQuarter: string;
}

export interface YearRange {
  firstYear: number;
  lastYear: number;
}

/** One site's eligible notes of one year, or of several that are reported as one. */
export interface YearlyResult extends YearRange, RoundedOutcomeCounts {
  site: string;
  /** On the test split, whose years may be merged further. Null if the site's test results are suppressed. */
  auroc: (IntervalEstimate & YearRange) | null;
}

interface YearGroup extends YearRange {
  notes: IncludedNote[];
}

/**
 * Under disclosure control, the period runs from the 11th patient at one end to the 11th at the other, because the very
 * first discharge date is one patient's. Returns null if too few notes are dated.
 */
export function discloseStudyPeriod(notes: TestNote[], disclosure: DisclosureControl): StudyPeriod | null {
  const datedNotes = notes.flatMap(({ patient_id, dischargeDay = null }) =>
    dischargeDay === null ? [] : [{ patient_id, dischargeDay }],
  );
  datedNotes.sort((a, b) => a.dischargeDay - b.dischargeDay);
  const findBoundaryDay = (orderedNotes: typeof datedNotes) => {
    const patientIds = new Set<string>();
    const minPatientCount = disclosure.isEnabled ? MIN_CELL_SIZE : 1;
    return orderedNotes.find(({ patient_id }) => patientIds.add(patient_id).size >= minPatientCount)?.dischargeDay;
  };
  const firstDay = findBoundaryDay(datedNotes);
  const lastDay = findBoundaryDay(datedNotes.toReversed());
  if (firstDay === undefined || lastDay === undefined || firstDay > lastDay) return null;
  return { firstQuarter: getQuarter(firstDay), lastQuarter: getQuarter(lastDay) };
}

/** Returns a function from a note to its year, or null if it is undated. A note outside `range` counts in its nearest year. */
function createYearGetter({ firstYear, lastYear }: YearRange): (note: TestNote) => number | null {
  return ({ dischargeDay = null }) => {
    if (dischargeDay === null) return null;
    return Math.min(lastYear, Math.max(firstYear, Math.floor(toMonthIndex(dischargeDay) / MONTHS_PER_YEAR)));
  };
}

function mergeYearGroups(groups: YearGroup[]): YearGroup {
  return {
    firstYear: groups[0]!.firstYear,
    lastYear: groups.at(-1)!.lastYear,
    notes: groups.flatMap(({ notes }) => notes),
  };
}

/** Returns the consecutive groups that cover `range`, each with `isSufficient` notes. Returns [] if the whole range lacks them. */
function groupByYears(
  notes: IncludedNote[],
  range: YearRange,
  isSufficient: (notes: IncludedNote[]) => boolean,
): YearGroup[] {
  const notesByYear = Map.groupBy(notes, createYearGetter(range));
  const yearCount = range.lastYear - range.firstYear + 1;
  const years = Array.from({ length: yearCount }, (_, offset): YearGroup => {
    const year = range.firstYear + offset;
    return { firstYear: year, lastYear: year, notes: notesByYear.get(year) ?? [] };
  });
  const isComplete = (groups: YearGroup[]) =>
    groups.length >= yearCount / MAX_ROW_COUNT && isSufficient(mergeYearGroups(groups).notes);
  return mergeAdjacent(years, isComplete).filter(isComplete).map(mergeYearGroups);
}

/** Returns the selected model's AUROC in runs of `groups` that have enough test patients of both classes. */
function estimateYearlyAurocs(
  evaluation: SiteEvaluation,
  groups: YearGroup[],
  disclosure: DisclosureControl,
): (IntervalEstimate & YearRange)[] {
  const indexByNote = new Map(evaluation.notes.map((note, index) => [note, index]));
  const listTestRows = (adjacent: YearGroup[]) =>
    mergeYearGroups(adjacent).notes.flatMap((note) => {
      const index = indexByNote.get(note);
      return index === undefined ? [] : [{ patient_id: note.patient_id, label: note.label, index }];
    });
  const isSufficient = (adjacent: YearGroup[]) => {
    const rows = listTestRows(adjacent);
    return canEstimateAuroc(rows) && disclosure.canReportMetrics(rows);
  };
  // Under a split by time, the early years have no test notes.
  const testedGroups = groups.filter((group) => listTestRows([group]).length > 0);
  return mergeAdjacent(testedGroups, isSufficient)
    .filter(isSufficient)
    .map((adjacent) => ({
      ...estimateSubsetAuroc(evaluation, listTestRows(adjacent))!,
      firstYear: adjacent[0]!.firstYear,
      lastYear: adjacent.at(-1)!.lastYear,
    }));
}

/**
 * `notes` are all of the site's, and its readmission count must be published. `evaluation` is undefined if its test
 * results are suppressed. `splitFollowsTime` says that a year may hold all of a split, so that their counts can be subtracted.
 */
export function discloseYearlyResults(
  { site, notes, evaluation }: { site: string; notes: IncludedNote[]; evaluation: SiteEvaluation | undefined },
  splitFollowsTime: boolean,
  disclosure: DisclosureControl,
): YearlyResult[] {
  const period = discloseStudyPeriod(notes, disclosure);
  if (!period) return [];
  const range = { firstYear: Number.parseInt(period.firstQuarter), lastYear: Number.parseInt(period.lastQuarter) };
  const roundCounts = (yearNotes: IncludedNote[]) => disclosure.roundOutcomeCounts(countOutcomeCells(yearNotes));
  const groups = groupByYears(notes, range, (yearNotes) => {
    const splits = splitFollowsTime ? [...Map.groupBy(yearNotes, ({ split }) => split).values()] : [];
    return roundCounts(yearNotes) !== null && splits.every(disclosure.canReportMetrics);
  });
  const aurocs = evaluation ? estimateYearlyAurocs(evaluation, groups, disclosure) : [];
  return groups.map(({ firstYear, lastYear, notes: yearNotes }) => ({
    site,
    firstYear,
    lastYear,
    ...roundCounts(yearNotes)!,
    auroc: aurocs.find((auroc) => auroc.firstYear <= firstYear && lastYear <= auroc.lastYear) ?? null,
  }));
}
