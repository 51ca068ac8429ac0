// The differencing solver on series of exports: monitoring reports, and a study's reports as its data changes.
import { expect, test } from "vitest";
import { MonitorOptions } from "../../main/deployment/evaluation-options.ts";
import { poolSpans } from "../../main/deployment/monitoring/closed-periods.ts";
import type { MonitoringRun } from "../../main/deployment/monitoring/monitor.ts";
import { planMonitoringExport } from "../../main/deployment/monitoring/monitoring-export.ts";
import { computeOutcomeFigures, type OutcomeFigures } from "../../main/deployment/monitoring/monitoring-metrics.ts";
import { poolPerformance } from "../../main/deployment/monitoring/pooled-performance.ts";
import { computePerformance, type Performance } from "../../main/deployment/performance.ts";
import { DisclosureControl } from "../../main/evaluate/disclosure.ts";
import type { IncludedNote } from "../../main/evaluate/evaluation-repository.ts";
import type { RunScores, TestNote } from "../../main/evaluate/evaluation-sample.ts";
import { formatEpochDay, toEpochDay } from "../../main/lib/calendar.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { groupSites } from "../../main/report/disclosure/sites.ts";
import { guardStudyExport } from "../../main/report/exports/study-export-guard.ts";
import type { StudyData } from "../../main/report/study-data.ts";
import { createEmptyStudy } from "../support/temp-files.ts";
import { type CellSelector, CountConstraints, type ValuePredicate } from "./count-constraints.ts";

/** Set TRIPTYCH_SOLVER_SERIES to a count for a longer search. */
const SEEDS = [...Array(Number(process.env.TRIPTYCH_SOLVER_SERIES ?? 6)).keys()];
const FIRST_DAY = toEpochDay("2025-01-01");
const DISCLOSURE = new DisclosureControl(true);

type MonitoredStay = MonitoringRun["predictions"][number] & { dischargeDay: number };

/** `presence` has one binary digit for each export: whether the study had the row at that time. */
type VersionedRow<Row> = Row & { presence: string };

function matchValue(expected: unknown): ValuePredicate {
  return (value) => value === String(expected);
}

function matchPresence(exportIndex: number): ValuePredicate {
  return (presence) => presence[exportIndex] === "1";
}

/** One year of stays at a large and a small site. A few arrive late, and a few belong to patients who are removed. */
function generateMonitoredStays(random: SeededRandom, exportDays: number[]): VersionedRow<MonitoredStay>[] {
  const stayCount = random.pick([250, 500]);
  return Array.from({ length: stayCount }, (_, index) => {
    const dischargeDay = FIRST_DAY + random.nextInteger(0, 364);
    const arrivalDay = dischargeDay + 30 + (random.nextBoolean(0.02) ? 100 : 0);
    const removalDay = random.nextBoolean(0.02) ? arrivalDay + 120 : Infinity;
    const risk = 0.1 + 0.4 * random.nextFloat();
    return {
      patient_id: `p${index}`,
      site: random.nextBoolean(0.75) ? "East" : "West",
      dischargeDay,
      risk,
      label: Number(random.nextBoolean(risk)),
      isContacted: risk > 0.35 && random.nextBoolean(0.95),
      isFallback: false,
      presence: exportDays.map((day) => Number(day >= arrivalDay && day < removalDay)).join(""),
    };
  });
}

function createRun(predictions: MonitoredStay[], lastClosedDay: number, uuid = "spring"): MonitoringRun {
  const run: Partial<MonitoringRun> = {
    predictions,
    lastClosedDay,
    withheldDischargeDays: [],
    notes: [],
    challengerScores: null,
  };
  return { ...run, model: { uuid, name: uuid } } as MonitoringRun;
}

/** Matches the months, as YYYY-MM, of a name such as "2025 Q1" or "2025-04 to 2025-06". */
function matchMonths(periodName: string): ValuePredicate {
  const toMonth = (name: string, offset: number) =>
    name.replace(/ Q(\d)/, (_, quarter) => `-${String(3 * Number(quarter) + offset).padStart(2, "0")}`);
  const [first, last = first] = periodName.split(" to ");
  return (month) => month >= toMonth(first!, -2) && month <= toMonth(last!, 0);
}

/** The solver does not know which version of the data a figure describes, so it tries each and keeps those that fit. */
function solveMonitoringSeries(stays: VersionedRow<MonitoredStay>[], reports: OutcomeFigures[]): string[] {
  const constraints = new CountConstraints(
    stays,
    // One dimension, so that one subtraction can span both a later period and a later version.
    ({ dischargeDay, presence }) => `${formatEpochDay(dischargeDay).slice(0, 7)} ${presence}`,
    ({ site }) => site,
    ({ isContacted }) => isContacted,
    ({ label }) => label,
  );
  for (const [exportIndex, { overall, byPeriod, bySite, bySubset }] of reports.entries()) {
    const allPeriods = byPeriod.map(({ name }) => matchMonths(name));
    function addCounts(name: string, period: string | undefined, [site, contact]: CellSelector, counts: Performance) {
      const periods = period ? [matchMonths(period)] : allPeriods;
      for (let version = 0; version <= exportIndex; version++) {
        const time: ValuePredicate = (value) =>
          periods.some((matches) => matches(value.slice(0, 7))) && matchPresence(version)(value.slice(8));
        const derivation = `${name} in report ${exportIndex}`;
        constraints.addCount(derivation, [time, site, contact], counts.stayCount, { isGuess: true });
        const readmitted = [time, site, contact, matchValue(1)];
        constraints.addCount(`readmitted, ${derivation}`, readmitted, counts.readmissionCount, { isGuess: true });
      }
    }
    addCounts("all", undefined, [], overall);
    for (const { name, performance } of byPeriod) addCounts(name, name, [], performance);
    for (const { name, period, performance } of bySite) addCounts(name, period, [matchValue(name)], performance);
    for (const { name, period, performance } of bySubset)
      addCounts(name, period, [undefined, matchValue(name === "contacted")], performance);
  }
  return constraints.recoverSmallCells(1);
}

function simulateMonitoringSeries(seed: number) {
  const random = new SeededRandom("monitoring series", seed);
  const exportDays = [125, 140, 220, 310, 325, 400].map((day) => FIRST_DAY + day + random.nextInteger(0, 10));
  const stays = generateMonitoredStays(random, exportDays);
  const exports = exportDays.map((day, exportIndex) => ({
    run: createRun(
      stays.filter(({ presence }) => matchPresence(exportIndex)(presence)),
      day - 30,
    ),
    options: MonitorOptions.parse({ by: random.pick(["month", "quarter"]), top: random.pick([3, 4]) }),
  }));
  return { stays, exports };
}

test(
  "the solver recovers no small cell from a series of monitoring reports, whose periods never change",
  { timeout: 10_000 * SEEDS.length },
  () => {
    for (const seed of SEEDS) {
      const { db } = createEmptyStudy();
      const { stays, exports } = simulateMonitoringSeries(seed);
      const reports = exports.map(({ run, options }) => {
        const plan = planMonitoringExport(db, run, options);
        plan.recordExport();
        return poolSpans(plan.spans, options.top);
      });
      expect(solveMonitoringSeries(stays, reports), `seed ${seed}`).toEqual([]);
      const { overall, byPeriod } = reports.at(-1)!;
      for (const report of reports) expect(byPeriod.slice(0, report.byPeriod.length)).toEqual(report.byPeriod);
      expect(overall.stayCount).toBe(byPeriod.reduce((total, { performance }) => total + performance.stayCount!, 0));
      // A report that showed nothing would also pass the checks above.
      expect(overall.stayCount).toBeGreaterThan(0.65 * stays.length);
    }
  },
);

test("the solver does recover small cells from reports that each show all the stays so far", () => {
  const { stays, exports } = simulateMonitoringSeries(0);
  const reports = exports
    .slice(0, 2)
    .map(({ run, options }) => computeOutcomeFigures(run.predictions, null, options, DISCLOSURE).figures);
  expect(solveMonitoringSeries(stays, reports).join("\n")).toMatch(
    /readmitted, all in report 1 − readmitted, all in report 0/,
  );
});

test("pooled figures equal those of all the stays together, apart from the metrics that are not sums", () => {
  const stays = generateMonitoredStays(new SeededRandom("pooling"), []);
  const together = computePerformance(stays, DISCLOSURE);
  const pooled = poolPerformance(
    [stays.slice(0, 90), stays.slice(90)].map((part) => computePerformance(part, DISCLOSURE)),
  );
  expect([pooled.stayCount, pooled.readmissionCount]).toEqual([together.stayCount, together.readmissionCount]);
  for (const metric of ["observed", "expected", "observed_expected", "brier"] as const)
    expect(pooled[metric].mean).toBeCloseTo(together[metric].mean!, 10);
  for (const metric of ["auroc", "observed_expected"] as const)
    for (const side of [0, 1]) expect(pooled[metric].interval![side]).toBeCloseTo(together[metric].interval![side]!, 1);
});

test("another model's monitoring of nearly the same stays needs confirmation, and closes no period before that", () => {
  const { db } = createEmptyStudy();
  const stays = generateMonitoredStays(new SeededRandom("two models"), []);
  const options = MonitorOptions.parse({});
  const lastDay = FIRST_DAY + 400;
  planMonitoringExport(db, createRun(stays, lastDay), options).recordExport();
  expect(() => planMonitoringExport(db, createRun(stays.slice(3), lastDay, "autumn"), options)).toThrow(
    "differs by 3 patients from the monitoring report of spring",
  );
  const { spans } = planMonitoringExport(db, createRun(stays, lastDay, "autumn"), options);
  expect(spans.map(({ figures }) => figures.overall.stayCount)).toEqual([stays.length]);
});

/** Returns a function that exports one year by quarter, while a gap withholds the outcomes of a range of its days. */
function createGapExporter() {
  const { db } = createEmptyStudy();
  const stays = generateMonitoredStays(new SeededRandom("gap"), []);
  function exportWithGap([firstDay, lastDay]: [number, number], skipGaps?: boolean) {
    const isWithheld = ({ dischargeDay }: MonitoredStay) =>
      dischargeDay >= FIRST_DAY + firstDay && dischargeDay <= FIRST_DAY + lastDay;
    const withheldDischargeDays = stays.filter(isWithheld).map(({ dischargeDay }) => dischargeDay);
    const run = {
      ...createRun(
        stays.filter((stay) => !isWithheld(stay)),
        FIRST_DAY + 400,
      ),
      withheldDischargeDays,
    };
    const { spans, blockedPeriod, recordExport } = planMonitoringExport(db, run, MonitorOptions.parse({ skipGaps }));
    recordExport();
    const omittedCount = stays.length - poolSpans(spans, 10).overall.stayCount!;
    return { spans, blockedPeriod, omittedCount, withheldCount: withheldDischargeDays.length };
  }
  return exportWithGap;
}

test("a gap keeps its period and the later ones open, so that every stay is exported once it is filled", () => {
  const exportWithGap = createGapExporter();
  const blocked = exportWithGap([200, 240]);
  expect(blocked).toMatchObject({ spans: [{ last: "2025 Q2" }], blockedPeriod: "2025 Q3" });
  expect(exportWithGap([200, 240])).toEqual(blocked);
  // A gap among the closed periods, as after an undone drop, blocks nothing.
  const filled = exportWithGap([10, 50]);
  expect(filled).toMatchObject({ blockedPeriod: null, omittedCount: 0 });
  expect(filled.spans[0]).toEqual(blocked.spans[0]);
});

test("skipGaps closes the periods without the withheld stays", () => {
  const { blockedPeriod, omittedCount, withheldCount } = createGapExporter()([200, 240], true);
  expect([blockedPeriod, omittedCount]).toEqual([null, withheldCount]);
});

/** Two versions of a study: the second gains or loses a random number of patients. */
function generateStudyVersions(random: SeededRandom): VersionedRow<IncludedNote>[] {
  const changedCount = random.pick([1, 4, 10, 15, 40, 120, 400, 900]);
  const changedPresence = random.pick(["01", "10"]);
  return Array.from({ length: 600 + changedCount }, (_, index) => {
    const note = {
      patient_id: `p${index}`,
      site: random.pick(["East", "East", "West"]),
      split: random.pick(["train", "train", "train", "dev", "test"]),
      label: Number(random.nextBoolean(0.35)),
      presence: index < changedCount ? changedPresence : "11",
    };
    return note as VersionedRow<IncludedNote>;
  });
}

function solveStudySeries(notes: VersionedRow<IncludedNote>[]): string[] {
  const constraints = new CountConstraints(
    notes,
    ({ presence }) => presence,
    ({ site }) => site,
    ({ split }) => split,
    ({ label }) => label,
  );
  for (const exportIndex of [0, 1]) {
    const version = matchPresence(exportIndex);
    const versionNotes = notes.filter(({ presence }) => version(presence));
    for (const { counts, memberSites } of groupSites(versionNotes, new Set(["East", "West"]), DISCLOSURE).groups) {
      const addCount = (count: number | null, split?: ValuePredicate, label?: ValuePredicate) =>
        constraints.addCount(
          `${count} in report ${exportIndex}`,
          [version, (site) => memberSites.includes(site), split, label],
          count,
        );
      addCount(counts.noteCount);
      addCount(counts.readmissionCount, undefined, matchValue(1));
      for (const split of ["train", "dev", "test"] as const) addCount(counts[`${split}Count`], matchValue(split));
      addCount(counts.testReadmissionCount, matchValue("test"), matchValue(1));
    }
  }
  expect(constraints.contradictions).toEqual([]);
  return constraints.recoverSmallCells(3);
}

/** The selected model ranks `testNotes` in their order. */
function createEvaluation(site: string, testNotes: IncludedNote[]) {
  const runs: RunScores[] = [{ probabilities: Float64Array.from(testNotes.keys()) }];
  return { site, notes: testNotes as TestNote[], selected: { runs } } as StudyData["evaluations"][number];
}

test("a second report at a slightly different follow-up capacity needs confirmation", () => {
  const { db } = createEmptyStudy();
  const notes = generateStudyVersions(new SeededRandom("capacity")).slice(0, 600);
  const data = { notes, excludedRows: [], evaluations: [createEvaluation("East", notes)] };
  const exportAt = (capacityFraction: number) => guardStudyExport(db, { ...data, capacityFraction }, [], {})();
  exportAt(0.2);
  expect(() => exportAt(0.21)).toThrow(/by 6 patients .* in the stays within the follow-up capacity/);
  expect(() => exportAt(0.5)).not.toThrow();
});

test("a study's second report needs confirmation exactly if the solver recovers a small cell from the two", () => {
  const outcomes = new Set<boolean>();
  for (let seed = 0; seed < 3 * SEEDS.length; seed++) {
    const { db } = createEmptyStudy();
    const notes = generateStudyVersions(new SeededRandom("study series", seed));
    const exportVersion = (exportIndex: number, earlierNotShared = false) => {
      const data = {
        notes: notes.filter(({ presence }) => matchPresence(exportIndex)(presence)),
        excludedRows: [],
        evaluations: ["East", "West"].map((site) => createEvaluation(site, [])),
        capacityFraction: 0.2,
      };
      guardStudyExport(db, data, [], { earlierNotShared })();
    };
    exportVersion(0);
    exportVersion(0);
    const isUnsafe = solveStudySeries(notes).length > 0;
    outcomes.add(isUnsafe);
    if (isUnsafe) {
      expect(() => exportVersion(1), `seed ${seed}`).toThrow(/differs by \d+ patients? from the study report/);
      exportVersion(1, true);
    }
    expect(() => exportVersion(1), `seed ${seed}`).not.toThrow();
  }
  expect(outcomes.size).toBe(2);
});
