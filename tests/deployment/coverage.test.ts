import { expect, test } from "vitest";
import {
  computeCoverage,
  isWindowCovered,
  listHistoryGaps,
  selectSiteCoverage,
} from "../../main/deployment/drops/coverage.ts";
import { inferCoveredRanges, type StayDays } from "../../main/deployment/drops/covered-ranges.ts";
import { mergeVersions } from "../../main/deployment/drops/drop-record.ts";
import { toEpochDay } from "../../main/lib/calendar.ts";
import { SeededRandom } from "../../main/lib/random.ts";

const STUDY_DAYS = 700;
const WEEK_COUNT = 30;
const MAX_STAY_DAYS = 30;

interface EndedStay extends StayDays {
  dischargeDay: number;
}

/** Discharges start on day 0, a Monday, and are rarer at weekends. */
function simulateStays(dailyRate: number, seed: number): EndedStay[] {
  const random = new SeededRandom("coverage", seed);
  const dayCount = STUDY_DAYS + 7 * WEEK_COUNT + 2 * MAX_STAY_DAYS;
  return Array.from({ length: dailyRate * dayCount }, () => {
    const day = random.nextInteger(0, dayCount);
    const dischargeDay = day % 7 >= 5 && random.nextBoolean(0.7) ? day - random.nextInteger(2, 5) : day;
    return { admissionDay: dischargeDay - random.nextInteger(1, MAX_STAY_DAYS), dischargeDay };
  });
}

function getWeek(day: number): number {
  return Math.floor((day - STUDY_DAYS) / 7);
}

/** `getDropWeek` returns the week of the drop that has a stay, which is negative for the study. */
function buildCoverage(
  stays: EndedStay[],
  getDropWeek: (stay: EndedStay, index: number) => number,
  skippedWeeks: number[] = [],
) {
  const staysBySource = Map.groupBy(stays, (stay, index) => Math.max(-1, getDropWeek(stay, index)));
  const sources = [...staysBySource]
    .filter(([week]) => week < WEEK_COUNT && !skippedWeeks.includes(week))
    .map(([, source]) => source);
  return computeCoverage(sources.flatMap(inferCoveredRanges), sources.flat())!;
}

test.for([3, 10, 40])("at %i stays a day, exactly the skipped weeks are gaps", (dailyRate) => {
  const stays = simulateStays(dailyRate, dailyRate);
  const schedules = {
    byDischarge: ({ dischargeDay }: EndedStay) => getWeek(dischargeDay),
    byAdmission: ({ admissionDay }: EndedStay) => getWeek(admissionDay),
    withLateRows: ({ dischargeDay }: EndedStay, index: number) =>
      getWeek(dischargeDay) + (index % 10 === 0 ? 1 + (index % 3) : 0),
  };
  for (const getDropWeek of Object.values(schedules)) {
    expect(buildCoverage(stays, getDropWeek).gaps).toEqual([]);
    const { gaps } = buildCoverage(stays, getDropWeek, [5, 20, 21]);
    const isWednesdayMissing = (week: number) => {
      const day = STUDY_DAYS + 7 * week + 2;
      return gaps.some(({ firstDay, lastDay }) => firstDay <= day && day <= lastDay);
    };
    expect([...Array(WEEK_COUNT).keys()].filter(isWednesdayMissing)).toEqual([5, 20, 21]);
  }
});

test("seven weeks that one extract lacks are a gap, which withholds outcomes and flags histories", () => {
  const stays = simulateStays(3, 0).filter(({ dischargeDay }) => dischargeDay < 400 || dischargeDay >= 449);
  const coverage = computeCoverage(inferCoveredRanges(stays), stays)!;
  expect(coverage.gaps).toMatchObject([
    { firstDay: expect.closeTo(400, -1) as number, lastDay: expect.closeTo(448, -1) as number },
  ]);
  // A patient who was admitted on day 380 could have been discharged in the gap.
  expect([330, 350, 440, 455].map((day) => isWindowCovered(coverage, day, 30))).toEqual([true, false, false, true]);
  const countGaps = (dischargeDay: number, days_since_last: number) =>
    listHistoryGaps(coverage, dischargeDay, { stay_days: 5, days_since_last }).length;
  expect([countGaps(390, 1095), countGaps(500, 10), countGaps(900, 10), countGaps(900, 1095)]).toEqual([0, 1, 0, 1]);
});

test("outcomes wait for the patients still in hospital, unless the extract has them", () => {
  const allStays = simulateStays(5, 0).filter(({ admissionDay }) => admissionDay <= 500);
  const getWaitDays = (stays: StayDays[]) => {
    const { lastDay, completeThroughDay } = computeCoverage(inferCoveredRanges(stays), stays)!;
    return lastDay - completeThroughDay;
  };
  const endedStays = allStays.filter(({ dischargeDay }) => dischargeDay <= 500);
  expect(getWaitDays(endedStays)).toBe(MAX_STAY_DAYS);
  expect(getWaitDays([...endedStays, { admissionDay: 490, dischargeDay: null }])).toBe(MAX_STAY_DAYS);
  expect(getWaitDays(allStays.map((stay) => (stay.dischargeDay <= 500 ? stay : { ...stay, dischargeDay: null })))).toBe(
    0,
  );
  expect(getWaitDays(allStays)).toBe(0);
});

test("a blank discharge reopens a stay only in an extract that is later than the discharge", () => {
  const open = { admitted: "2026-03-01" };
  const ended = { ...open, discharged: "2026-03-10" };
  const mergeOpenVersion = (lastDate: string) =>
    mergeVersions([{ fields: ended }, { fields: open, lastDay: toEpochDay(lastDate) }]);
  expect(mergeOpenVersion("2026-03-08")).toEqual(ended);
  expect(mergeOpenVersion("2026-03-15")).toEqual(open);
});

test("a drop with a few stays of a skipped period does not close its gap", () => {
  const allStays = simulateStays(5, 0);
  const isSkipped = ({ dischargeDay }: EndedStay) => [10, 11, 12].includes(getWeek(dischargeDay));
  const straySet = new Set(allStays.filter(isSkipped).slice(0, 8));
  const { gaps } = buildCoverage(
    allStays,
    (stay) => (straySet.has(stay) ? 0.5 : getWeek(stay.dischargeDay)),
    [10, 11, 12],
  );
  expect(gaps.map(({ firstDay, lastDay }) => [getWeek(firstDay + 3), getWeek(lastDay - 3)])).toEqual([[10, 12]]);
});

test("weeks that one site lacks are a gap for that site alone", () => {
  const eastStays = simulateStays(6, 0).map((stay) => ({ ...stay, site: "East" }));
  const westStays = simulateStays(3, 1)
    .filter(({ dischargeDay }) => ![10, 11].includes(getWeek(dischargeDay)))
    .map((stay) => ({ ...stay, site: "West" }));
  const coverage = buildCoverage([...eastStays, ...westStays], ({ dischargeDay }) => getWeek(dischargeDay), [20]);
  expect(coverage.gaps.map(({ site, lastDay }) => [site, getWeek(lastDay - 3)])).toEqual([
    ["West", 11],
    [null, 20],
  ]);
  const isCovered = (site: string) => isWindowCovered(selectSiteCoverage(coverage, site), STUDY_DAYS + 60, 30);
  expect(["East", "West"].map(isCovered)).toEqual([true, false]);
});
