// Aggregates a monitoring run into the metrics that an audience may see.
import { mergeAdjacent } from "../../evaluate/curves.ts";
import { type CountGroup, createOutcomeGroups } from "../../evaluate/differencing/count-groups.ts";
import { createDifferenceFinder } from "../../evaluate/differencing/small-differences.ts";
import { DisclosureControl, SMALL_CELL_REASON } from "../../evaluate/disclosure.ts";
import { filterReadmitted } from "../../evaluate/evaluation-sample.ts";
import type { MetricSummary } from "../../evaluate/model-metrics.ts";
import type { MonitorOptions } from "../evaluation-options.ts";
import {
  computePerformance,
  computeSitePerformance,
  type GroupPerformance,
  listPerformanceCountGroups,
  partitionIfDisclosable,
  type Performance,
  selectHighestRisks,
} from "../performance.ts";
import { type ChallengerComparison, type ChallengerScores, compareWithChallenger } from "./challenger.ts";
import { type DataDrift, measureDataDrift } from "./data-drift.ts";
import type { MonitoringRun } from "./monitor.ts";
import type { PerformanceDriftAlert } from "./performance-drift.ts";
import { getPeriodName, getWeekIndex, groupByPeriod, mergePeriods, type ReportingPeriod } from "./periods.ts";

type MonitoredStay = MonitoringRun["predictions"][number];

export type AggregationOptions = Pick<MonitorOptions, "by" | "top">;

export interface PeriodYield {
  /** A period's name, or "All". */
  period: string;
  /** The performance on the stays that are followed up. */
  followedUp: Performance;
  /** The counts of all the period's stays. */
  stayCount: number;
  readmissionCount: number;
}

/** The result of following up the highest risks of each week. */
export type FollowUpYield =
  | { status: "allFollowedUp" }
  | { status: "suppressed" }
  /** The periods were first exported with another weekly capacity. */
  | { status: "otherCapacity" }
  /** `hasMergedPeriods` is true if the yield needs longer periods than the other metrics. */
  | { status: "estimated"; rows: PeriodYield[]; hasMergedPeriods: boolean };

/** The performance of a site, or of another subset of the stays. */
export interface SubsetPerformance extends GroupPerformance {
  /** Set if it covers only these periods of the report. */
  period?: string;
}

/** Each splits the stays in two. The names appear in results.json as a `group`. */
const STAY_PARTITIONS: { names: [string, string]; predicate: (stay: MonitoredStay) => boolean }[] = [
  { names: ["contacted", "not contacted"], predicate: ({ isContacted }) => isContacted },
  { names: ["fallback", "discharge note"], predicate: ({ isFallback }) => isFallback },
];

/** The figures that depend on outcomes. */
export interface OutcomeFigures {
  overall: Performance;
  byPeriod: GroupPerformance[];
  bySite: SubsetPerformance[];
  /** By whether the patient was contacted, and by whether the fallback model scored the stay. Empty sides are omitted. */
  bySubset: SubsetPerformance[];
  followUpYield: FollowUpYield;
  /** Null if there is no newer model. */
  challenger: ChallengerComparison | null;
}

export interface MonitoringMetrics extends OutcomeFigures {
  modelName: string;
  windowDays: number;
  /** The AUROC on the model card. */
  testAuroc: MetricSummary;
  /** Whether any score has an outcome. */
  hasOutcomes: boolean;
  /** The number of scored stays that have no outcome yet. Null in an export of closed periods. */
  pendingCount: number | null;
  coverageGaps: MonitoringRun["coverageGaps"];
  driftAlerts: PerformanceDriftAlert[];
  dataDrift: DataDrift;
}

/** The exact counts of one report. Subsets of different kinds overlap, so each must not nearly equal an earlier one. */
class DisclosedCounts {
  readonly groups: CountGroup[] = [];
  readonly #disclosure: DisclosureControl;

  constructor(disclosure: DisclosureControl) {
    this.#disclosure = disclosure;
  }

  /** Adds both sides of `stays` unless either is a small cell or differs by one from a count that is already disclosed. */
  tryAddPartition(names: [string, string], stays: MonitoredStay[], predicate: (stay: MonitoredStay) => boolean) {
    const sides = partitionIfDisclosable(stays, predicate, this.#disclosure);
    if (!sides || !this.#disclosure.isEnabled) return sides;
    const groups = [sides.matching, sides.others].flatMap((side, index) =>
      createOutcomeGroups(`monitored stays (${names[index]})`, side),
    );
    if (createDifferenceFinder(groups)(this.groups)) return undefined;
    this.groups.push(...groups);
    return sides;
  }
}

function computeFollowUpYield(
  stays: MonitoredStay[],
  periods: ReportingPeriod<MonitoredStay>[],
  weeklyCapacity: number,
  disclosure: DisclosureControl,
  counts: DisclosedCounts,
): FollowUpYield {
  const weeks = [...Map.groupBy(stays, ({ dischargeDay }) => getWeekIndex(dischargeDay)).values()];
  const followedUp = new Set(weeks.flatMap((week) => selectHighestRisks(week, weeklyCapacity)));
  const isFollowedUp = (stay: MonitoredStay) => followedUp.has(stay);
  if (!counts.tryAddPartition(["highest risks", "other risks"], stays, isFollowedUp))
    return { status: followedUp.size === stays.length ? "allFollowedUp" : "suppressed" };

  const computePeriodYield = (period: string, rows: MonitoredStay[]): PeriodYield => ({
    period,
    followedUp: computePerformance(rows.filter(isFollowedUp), disclosure),
    stayCount: rows.length,
    readmissionCount: filterReadmitted(rows).length,
  });
  const canPartition = (rows: MonitoredStay[]) => partitionIfDisclosable(rows, isFollowedUp, disclosure) !== undefined;
  const mergedPeriods = mergeAdjacent(
    periods,
    (adjacentPeriods) => !disclosure.isEnabled || canPartition(adjacentPeriods.flatMap(({ rows }) => rows)),
  ).map(mergePeriods);
  // A single period would repeat the total.
  const reportedPeriods = mergedPeriods.length > 1 ? mergedPeriods : [];
  return {
    status: "estimated",
    rows: [
      computePeriodYield("All", stays),
      ...reportedPeriods.map((period) => computePeriodYield(getPeriodName(period), period.rows)),
    ],
    hasMergedPeriods: mergedPeriods.length < periods.length,
  };
}

function discloseComparison(
  stays: MonitoredStay[],
  scores: ChallengerScores,
  disclosure: DisclosureControl,
  counts: DisclosedCounts,
): ChallengerComparison {
  const comparison = compareWithChallenger(stays, scores, disclosure);
  if (scores.status !== "scored" || comparison.status !== "compared") return comparison;
  // The comparison covers the first of the stays that both models have scored.
  const scoredStays = stays.filter((_, index) => scores.risks[index] !== undefined);
  const comparedStays = new Set(scoredStays.slice(0, comparison.champion.stayCount!));
  const isDisclosable =
    comparedStays.size === stays.length ||
    counts.tryAddPartition(["compared", "not compared"], stays, (stay) => comparedStays.has(stay));
  return isDisclosable ? comparison : { status: "notEstimable", name: comparison.name, reason: SMALL_CELL_REASON };
}

/** Also returns the groups behind the exact counts, which are complete only under disclosure control. */
export function computeOutcomeFigures(
  stays: MonitoredStay[],
  challengerScores: ChallengerScores | null,
  { by: periodLength, top: weeklyCapacity }: AggregationOptions,
  disclosure: DisclosureControl,
): { figures: OutcomeFigures; countGroups: CountGroup[] } {
  const periods = groupByPeriod(stays, periodLength, disclosure);
  const counts = new DisclosedCounts(disclosure);
  counts.groups.push(
    ...listPerformanceCountGroups("monitored stays", stays),
    ...periods.flatMap((period) => createOutcomeGroups(`stays of ${getPeriodName(period)}`, period.rows)),
  );
  const bySubset = STAY_PARTITIONS.flatMap(({ names, predicate }) => {
    const sides = counts.tryAddPartition(names, stays, predicate);
    return (sides ? [sides.matching, sides.others] : []).map((side, index) => ({
      name: names[index]!,
      performance: computePerformance(side, disclosure),
    }));
  });
  const figures: OutcomeFigures = {
    overall: computePerformance(stays, disclosure),
    byPeriod: periods.map((period) => ({
      name: getPeriodName(period),
      performance: computePerformance(period.rows, disclosure),
    })),
    bySite: computeSitePerformance(stays, disclosure),
    bySubset,
    followUpYield: computeFollowUpYield(stays, periods, weeklyCapacity, disclosure, counts),
    challenger: challengerScores && discloseComparison(stays, challengerScores, disclosure, counts),
  };
  return { figures, countGroups: counts.groups };
}

/** Returns the metrics of the screen, which cover every stay with an outcome and have no disclosure control. */
export function computeMonitoringMetrics(run: MonitoringRun, options: AggregationOptions): MonitoringMetrics {
  const { model, predictions } = run;
  const disclosure = new DisclosureControl(false);
  return {
    ...computeOutcomeFigures(predictions, run.challengerScores, options, disclosure).figures,
    modelName: model.name,
    windowDays: model.cohortRules.window,
    testAuroc: model.testResults.overall.auroc,
    hasOutcomes: predictions.length > 0,
    pendingCount: run.pendingRows.length,
    coverageGaps: run.coverageGaps,
    driftAlerts: run.driftAlerts,
    dataDrift: measureDataDrift(run.notes, model.referenceDistribution, options.by, disclosure),
  };
}
