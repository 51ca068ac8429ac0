import { quantileSorted } from "simple-statistics";
import { formatEpochDay } from "../lib/calendar.ts";
import { compareStrings } from "../lib/compare-strings.ts";
import { type CohortRow, type EligibleRow, isEligible } from "./assemble.ts";
import type { CohortCounts, CohortSiteCounts, ExclusionCount, LabelCounts, NoteLengthHistogram } from "./overview.ts";
import { EXCLUSION_TITLES, type Split } from "./rules.ts";

const LENGTH_BIN_COUNT = 24;

export function countLabels(rows: CohortRow[]): LabelCounts {
  return { noteCount: rows.length, positiveCount: rows.filter(({ label }) => label === 1).length };
}

function countExclusions(rows: CohortRow[]): ExclusionCount[] {
  const rowsByReason = Map.groupBy(rows, ({ excluded }): string | null => excluded);
  return Object.keys(EXCLUSION_TITLES).flatMap((reason) => {
    const { noteCount, positiveCount } = countLabels(rowsByReason.get(reason) ?? []);
    return noteCount > 0 ? [{ reason, count: noteCount, positiveCount }] : [];
  });
}

function countBySite(eligibleRows: EligibleRow[]): CohortSiteCounts[] {
  const rowsBySite = Map.groupBy(eligibleRows, ({ site }) => site);
  return Array.from(rowsBySite, ([site, rows]) => {
    const countSplit = (split: Split) => countLabels(rows.filter((row) => row.split === split));
    return {
      site,
      patientCount: new Set(rows.map(({ patient_id }) => patient_id)).size,
      train: countSplit("train"),
      dev: countSplit("dev"),
      test: countSplit("test"),
      total: countLabels(rows),
    };
  }).sort((a, b) => compareStrings(a.site, b.site));
}

function countByMonth(rows: CohortRow[]): CohortCounts["countsByMonth"] {
  const rowsByMonth = Map.groupBy(rows, ({ label, dischargeDay }) =>
    label === null || dischargeDay === null ? null : formatEpochDay(dischargeDay).slice(0, "YYYY-MM".length),
  );
  return [...rowsByMonth]
    .flatMap(([month, monthRows]) => (month === null ? [] : [{ month, ...countLabels(monthRows) }]))
    .sort((a, b) => compareStrings(a.month, b.month));
}

/** Rounds `minWidth` up to 1, 2 or 5 times a power of ten, and to at least 1. */
function roundBinWidth(minWidth: number): number {
  const magnitude = 10 ** Math.max(0, Math.floor(Math.log10(minWidth)));
  return magnitude * ([1, 2, 5].find((multiplier) => multiplier * magnitude >= minWidth) ?? 10);
}

function buildLengthHistogram(eligibleRows: EligibleRow[]): NoteLengthHistogram | null {
  const lengths = eligibleRows.map(({ note }) => note.length).sort((a, b) => a - b);
  const maxLength = lengths.at(-1);
  if (maxLength === undefined) return null;
  const binWidth = roundBinWidth(quantileSorted(lengths, 0.99) / LENGTH_BIN_COUNT);
  const getBinIndex = (length: number) => Math.min(LENGTH_BIN_COUNT, Math.floor(length / binWidth));
  const counts = Array.from({ length: getBinIndex(maxLength) + 1 }, () => 0);
  for (const length of lengths) counts[getBinIndex(length)]!++;
  return { median: quantileSorted(lengths, 0.5), max: maxLength, binWidth, counts };
}

export function computeCohortCounts(rows: CohortRow[]): CohortCounts {
  const eligibleRows = rows.filter(isEligible);
  return {
    rowCount: rows.length,
    exclusions: countExclusions(rows),
    sites: countBySite(eligibleRows),
    countsByMonth: countByMonth(rows),
    noteLengths: buildLengthHistogram(eligibleRows),
  };
}
