// The figures of an exported monitoring report. A period's figures are fixed at its first export, and totals are pooled
// from those figures alone, so the difference between two reports is always a set of whole periods.
import { sum } from "simple-statistics";
import { type CountGroup, createOutcomeGroups } from "../../evaluate/differencing/count-groups.ts";
import { DisclosureControl } from "../../evaluate/disclosure.ts";
import { computePerformance, hasBothOutcomes, MERGED_SITES_NAME } from "../performance.ts";
import type { ChallengerScores } from "./challenger.ts";
import { type MeanWithInterval, measureDataDrift, type PeriodNoteStatistics } from "./data-drift.ts";
import type { MonitoringRun } from "./monitor.ts";
import {
  type AggregationOptions,
  computeOutcomeFigures,
  type FollowUpYield,
  type OutcomeFigures,
  type SubsetPerformance,
} from "./monitoring-metrics.ts";
import { getCalendarPeriod, getPeriodLastDay, getPeriodName } from "./periods.ts";
import { poolPerformance } from "./pooled-performance.ts";

/** The adjacent periods that one export has closed, under disclosure control. */
export interface ClosedSpan {
  /** The names of the first and the last calendar period. */
  first: string;
  last: string;
  /** The `top` of `figures.followUpYield`. */
  weeklyCapacity: number;
  /** `challenger` is null unless the models were compared. */
  figures: OutcomeFigures;
  noteStatistics: PeriodNoteStatistics[];
}

export interface NewSpan {
  span: ClosedSpan;
  countGroups: CountGroup[];
}

const DISCLOSURE = new DisclosureControl(true);

function roundMean({ mean, interval: [low, high] }: MeanWithInterval, decimals: number): MeanWithInterval {
  const round = (value: number) => Number(value.toFixed(decimals));
  return { mean: round(mean), interval: [round(low), round(high)] };
}

/** An exact mean would reveal the number of notes, which can differ by a few from the number of stays with an outcome. */
function roundNoteStatistics({ period, wordCount, oovRate, qualityFlagRate }: PeriodNoteStatistics) {
  return {
    period,
    wordCount: roundMean(wordCount, 0),
    oovRate: roundMean(oovRate, 3),
    qualityFlagRate: qualityFlagRate && roundMean(qualityFlagRate, 2),
  };
}

function selectChallengerScores(scores: ChallengerScores | null, isSelected: boolean[]): ChallengerScores | null {
  return scores?.status === "scored"
    ? { ...scores, risks: scores.risks.filter((_, index) => isSelected[index]) }
    : null;
}

/** Returns the figures of the stays whose discharge day satisfies `isInSpan`, or undefined if those are too few to disclose. */
export function computeSpan(
  run: MonitoringRun,
  isInSpan: (dischargeDay: number | null) => boolean,
  options: AggregationOptions,
): NewSpan | undefined {
  const isSelected = run.predictions.map(({ dischargeDay }) => isInSpan(dischargeDay));
  const stays = run.predictions.filter((_, index) => isSelected[index]);
  if (!hasBothOutcomes(stays) || !DISCLOSURE.canReportMetrics(stays)) return undefined;
  const challengerScores = selectChallengerScores(run.challengerScores, isSelected);
  const { figures, countGroups } = computeOutcomeFigures(stays, challengerScores, options, DISCLOSURE);
  const notes = run.notes.filter(({ dischargeDay }) => isInSpan(dischargeDay));
  const dataDrift = measureDataDrift(notes, run.model.referenceDistribution, options.by, DISCLOSURE);
  const periodNames = [...new Set(stays.map(({ dischargeDay }) => getCalendarPeriod(dischargeDay, options.by)))].sort();
  const span: ClosedSpan = {
    first: periodNames[0]!,
    last: periodNames.at(-1)!,
    weeklyCapacity: options.top,
    figures: { ...figures, challenger: figures.challenger?.status === "compared" ? figures.challenger : null },
    noteStatistics: dataDrift.byPeriod.map(roundNoteStatistics),
  };
  return { span, countGroups };
}

/**
 * Returns the complete periods after `lastExportedDay`, with their last day, or undefined if they are too few stays to
 * disclose. `lastClosedDay` is the last discharge day whose outcomes are all known.
 */
export function closePeriods(
  run: MonitoringRun,
  lastExportedDay: number | undefined,
  lastClosedDay: number,
  { by, top }: AggregationOptions,
): (NewSpan & { lastDay: number }) | undefined {
  // After an export by month, the rest of that quarter is no quarter.
  const isMidQuarter = lastExportedDay !== undefined && getPeriodLastDay(lastExportedDay, "quarter") > lastExportedDay;
  const periodLength = isMidQuarter ? "month" : by;
  const isUnexported = (day: number | null): day is number => day !== null && day > (lastExportedDay ?? -Infinity);
  let lastDay = -Infinity;
  for (const day of new Set(run.predictions.map(({ dischargeDay }) => dischargeDay).filter(isUnexported))) {
    const periodLastDay = getPeriodLastDay(day, by);
    if (periodLastDay <= lastClosedDay) lastDay = Math.max(lastDay, periodLastDay);
  }
  const newSpan = computeSpan(run, (day) => isUnexported(day) && day <= lastDay, { by: periodLength, top });
  return newSpan && { ...newSpan, lastDay };
}

/** Returns the groups of the total over all spans. `groupsBySpan` has each span's `countGroups`, which start with its own total. */
export function listTotalCountGroups(groupsBySpan: CountGroup[][]): CountGroup[] {
  return createOutcomeGroups("monitored stays of all periods", []).map(({ name }, index) => ({
    name,
    patientIds: groupsBySpan.flatMap((groups) => groups[index]!.patientIds),
  }));
}

/** Returns the total of each subset that every span shows, followed by each span's own figures. */
function poolSubsets(spans: ClosedSpan[], key: "bySite" | "bySubset"): SubsetPerformance[] {
  if (spans.length === 1) return spans[0]!.figures[key];
  const subsets = spans.flatMap((span) =>
    span.figures[key].map((subset) => ({ ...subset, period: getPeriodName(span) })),
  );
  const totals = [...Map.groupBy(subsets, ({ name }) => name)]
    .filter(([name, parts]) => parts.length === spans.length && name !== MERGED_SITES_NAME)
    .map(([name, parts]) => ({ name, performance: poolPerformance(parts.map(({ performance }) => performance)) }));
  return [...totals, ...subsets];
}

function poolFollowUpYield(spans: ClosedSpan[], weeklyCapacity: number): FollowUpYield {
  const matchingSpans = spans.filter((span) => span.weeklyCapacity === weeklyCapacity);
  const estimates = matchingSpans.flatMap((span) => {
    const { followUpYield } = span.figures;
    if (followUpYield.status !== "estimated") return [];
    const [total, ...periodRows] = followUpYield.rows;
    const rows = periodRows.length > 0 ? periodRows : [{ ...total!, period: getPeriodName(span) }];
    return { total: total!, rows, hasMergedPeriods: followUpYield.hasMergedPeriods };
  });
  if (estimates.length === 0 || spans.length === 1)
    return matchingSpans.at(-1)?.figures.followUpYield ?? { status: "otherCapacity" };
  const totals = estimates.map(({ total }) => total);
  const pooledTotal = {
    period: "All",
    followedUp: poolPerformance(totals.map(({ followedUp }) => followedUp)),
    stayCount: sum(totals.map(({ stayCount }) => stayCount)),
    readmissionCount: sum(totals.map(({ readmissionCount }) => readmissionCount)),
  };
  return {
    status: "estimated",
    rows: [...(estimates.length === spans.length ? [pooledTotal] : []), ...estimates.flatMap(({ rows }) => rows)],
    hasMergedPeriods: estimates.some(({ hasMergedPeriods }) => hasMergedPeriods),
  };
}

/** `spans` are in chronological order. The comparison with a newer model is that of the last. */
export function poolSpans(spans: ClosedSpan[], weeklyCapacity: number): OutcomeFigures {
  const totals = spans.map(({ figures }) => figures.overall);
  return {
    overall: spans.length > 0 ? poolPerformance(totals) : computePerformance([], DISCLOSURE),
    byPeriod: spans.flatMap(({ figures }) => figures.byPeriod),
    bySite: poolSubsets(spans, "bySite"),
    bySubset: poolSubsets(spans, "bySubset"),
    followUpYield: poolFollowUpYield(spans, weeklyCapacity),
    challenger: spans.at(-1)?.figures.challenger ?? null,
  };
}
