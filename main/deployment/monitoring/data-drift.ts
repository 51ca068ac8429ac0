// Compares scored notes with the model's reference distribution. It needs no outcomes, so it can warn a month before performance drift.
import type { Interval } from "../../evaluate/bootstrap.ts";
import { countPatients, type DisclosureControl, MIN_ROUNDED_COUNT } from "../../evaluate/disclosure.ts";
import { Z95 } from "../../statistics/inference.ts";
import { computeClusteredMean } from "../performance.ts";
import type { NoteStatistics, ReferenceDistribution } from "../registry/reference-distribution.ts";
import { getPeriodName, groupByPeriod, type PeriodLength } from "./periods.ts";

export interface MonitoredNote extends NoteStatistics {
  patient_id: string;
  dischargeDay: number | null;
}

export interface MeanWithInterval {
  mean: number;
  interval: Interval;
}

export interface PeriodNoteStatistics {
  period: string;
  wordCount: MeanWithInterval;
  oovRate: MeanWithInterval;
  /** Null where disclosure control suppresses it. */
  qualityFlagRate: MeanWithInterval | null;
}

export interface DataDriftAlert {
  statistic: keyof NoteStatistics;
  period: string;
}

export interface DataDrift {
  byPeriod: PeriodNoteStatistics[];
  /** For the latest period only. */
  alerts: DataDriftAlert[];
}

const MIN_Z_SCORE = 3;
const MIN_RELATIVE_LENGTH_CHANGE = 0.2;
const MIN_RATE_INCREASE = 0.05;
const MONITORED_STATISTICS = ["wordCount", "oovRate", "qualityFlagRate"] as const;

/** With many notes a trivial change is significant, so an alert also requires a minimum effect size. */
function isMaterialChange(statistic: keyof NoteStatistics, currentMean: number, referenceMean: number): boolean {
  const change = currentMean - referenceMean;
  if (statistic === "wordCount") return Math.abs(change) > MIN_RELATIVE_LENGTH_CHANGE * referenceMean;
  return change > MIN_RATE_INCREASE;
}

function hasDrifted(
  notes: MonitoredNote[],
  statistic: keyof NoteStatistics,
  reference: ReferenceDistribution,
): boolean {
  const current = computeClusteredMean(notes, (note) => note[statistic]);
  const { mean: referenceMean, sd: referenceSd } = reference[statistic];
  const standardError = Math.hypot(current.standardError, referenceSd / Math.sqrt(reference.noteCount));
  return (
    isMaterialChange(statistic, current.mean, referenceMean) &&
    Math.abs(current.mean - referenceMean) > MIN_Z_SCORE * standardError
  );
}

function estimateMean(notes: MonitoredNote[], statistic: keyof NoteStatistics): MeanWithInterval {
  const { mean, standardError } = computeClusteredMean(notes, (note) => note[statistic]);
  return { mean, interval: [Math.max(0, mean - Z95 * standardError), mean + Z95 * standardError] };
}

function computeWilsonInterval(rate: number, sampleSize: number): Interval {
  const zSquared = Z95 ** 2;
  const center = (rate * sampleSize + zSquared / 2) / (sampleSize + zSquared);
  const halfWidth = (Z95 * Math.sqrt(sampleSize * rate * (1 - rate) + zSquared / 4)) / (sampleSize + zSquared);
  return [Math.max(0, center - halfWidth), center + halfWidth];
}

/** An exact rate would reveal the count of flagged notes, so it is computed from the rounded count. */
function estimateQualityFlagRate(notes: MonitoredNote[], disclosure: DisclosureControl): MeanWithInterval | null {
  const flaggedCount = disclosure.roundCount(notes.filter(({ qualityFlagRate }) => qualityFlagRate > 0));
  const unflaggedNotes = notes.filter(({ qualityFlagRate }) => qualityFlagRate === 0);
  if (flaggedCount === null || disclosure.hasSmallCell(unflaggedNotes)) return null;
  const rate = Math.min(1, flaggedCount / notes.length);
  return { mean: rate, interval: computeWilsonInterval(rate, notes.length) };
}

export function measureDataDrift(
  notes: MonitoredNote[],
  reference: ReferenceDistribution,
  periodLength: PeriodLength,
  disclosure: DisclosureControl,
): DataDrift {
  // With a constant label, periods are merged by their patient counts alone.
  const unlabeledNotes = notes.map((note) => ({ ...note, label: 0 }));
  const periods = groupByPeriod(unlabeledNotes, periodLength, disclosure);
  const byPeriod = periods.map((period) => ({
    period: getPeriodName(period),
    wordCount: estimateMean(period.rows, "wordCount"),
    oovRate: estimateMean(period.rows, "oovRate"),
    qualityFlagRate: estimateQualityFlagRate(period.rows, disclosure),
  }));
  const latestPeriod = periods.at(-1);
  if (!latestPeriod || countPatients(latestPeriod.rows) < MIN_ROUNDED_COUNT) return { byPeriod, alerts: [] };
  const alerts = MONITORED_STATISTICS.filter((statistic) => hasDrifted(latestPeriod.rows, statistic, reference)).map(
    (statistic) => ({ statistic, period: getPeriodName(latestPeriod) }),
  );
  return { byPeriod, alerts };
}
