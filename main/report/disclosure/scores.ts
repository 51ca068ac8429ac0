// Disclosure control for one run's scores: its curves, its metrics at the follow-up capacity, and its subgroups.
import { mean } from "simple-statistics";
import { estimateAuroc } from "../../evaluate/auroc.ts";
import type { IntervalEstimate } from "../../evaluate/bootstrap.ts";
import {
  buildScoreBins,
  type CapacityMetrics,
  computeCurves,
  countTopBins,
  groupTiedScores,
  type PerformanceCurves,
  type ScoreBin,
} from "../../evaluate/curves.ts";
import { type DisclosureControl, MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import {
  createEvaluationSample,
  filterReadmitted,
  type RunScores,
  selectScores,
  type TestNote,
} from "../../evaluate/evaluation-sample.ts";
import { computeCalibrationMetrics, type MetricSummary } from "../../evaluate/model-metrics.ts";
import { NOT_RECORDED, SUBGROUP_VARIABLES } from "../../evaluate/subgroups.ts";

export interface SubgroupMetrics {
  variable: string;
  category: string;
  noteCount: number;
  readmissionCount: number;
  /** Null if the subgroup has only one class. */
  auroc: IntervalEstimate | null;
  meanRisk: number | null;
  calibrationIntercept: MetricSummary;
  /** The fraction of the subgroup that is within the follow-up capacity. Null if it is suppressed. */
  flaggedFraction: number | null;
}

export interface DisclosedCurves extends PerformanceCurves {
  /** Whether the scores are calibrated risks. */
  isCalibrated: boolean;
  /** Whether each bin has a minimum number of patients of each outcome. */
  hasMinimumBinSize: boolean;
}

/** `fraction` is the nearest to `requestedFraction` that can be published. */
export interface DisclosedCapacity extends CapacityMetrics {
  /** The capacity that the user set, as a fraction of discharges. */
  requestedFraction: number;
  /** Whether the metrics come from the binormal model instead of from counts. */
  isEstimated: boolean;
}

export interface DisclosedScores {
  /** Null if the notes do not fill two bins, as is `capacity`. */
  curves: DisclosedCurves | null;
  capacity: DisclosedCapacity | null;
  subgroups: SubgroupMetrics[];
}

/** A variable's smallest categories beyond this number are merged. */
const MAX_CATEGORY_COUNT = 8;

/** `index` is the note's position in the run's scores. */
type IndexedNote = TestNote & { index: number };

interface Subgroup {
  category: string;
  rows: IndexedNote[];
}

interface ReportedSubgroup extends Subgroup {
  variable: string;
  /** The `rows` within the follow-up capacity. Null if their count is suppressed. */
  flaggedRows: IndexedNote[] | null;
}

/** The notes behind the exact counts of a `DisclosedScores`. It is patient data, for the differencing guard. */
export interface ScorePartition {
  notes: TestNote[];
  run: RunScores;
  /** Empty if there are no curves. */
  bins: ScoreBin[];
  subgroups: ReportedSubgroup[];
}

interface ScoreDisclosureOptions {
  /** A fraction of discharges. */
  capacity: number;
  /**
   * Numbers of top-ranked notes whose outcomes other published values already reveal. Bin edges are aligned to them,
   * so that no small cell lies between an edge and a cut point.
   */
  cutPoints?: number[];
  onPartition?: (partition: ScorePartition) => void;
}

/** By run and by note indexes. The screen's and the exported report mostly have the same subgroups, and each takes a bootstrap. */
const subgroupAurocCache = new WeakMap<RunScores, Map<string, IntervalEstimate | null>>();

/** The merged categories are not named, because a rare category's name could identify a patient. */
function partitionByVariable(
  notes: IndexedNote[],
  readValue: (note: TestNote) => string | null | undefined,
  disclosure: DisclosureControl,
): Subgroup[] {
  const notesByCategory = Map.groupBy(notes, (note) => readValue(note) || NOT_RECORDED);
  const largestFirst = Array.from(notesByCategory, ([category, rows]): Subgroup => ({ category, rows }));
  largestFirst.sort((a, b) => b.rows.length - a.rows.length);
  const overflow = { category: "", rows: largestFirst.slice(MAX_CATEGORY_COUNT).flatMap(({ rows }) => rows) };
  const { separate } = disclosure.mergeSmallGroups([...largestFirst.slice(0, MAX_CATEGORY_COUNT), overflow]);
  const namedSubgroups = separate
    .filter((subgroup) => subgroup !== overflow)
    .sort((a, b) => a.category.localeCompare(b.category, "en"));
  const namedNotes = new Set(namedSubgroups.flatMap(({ rows }) => rows));
  const otherNotes = notes.filter((note) => !namedNotes.has(note));
  return otherNotes.length > 0 ? [...namedSubgroups, { category: "All others", rows: otherNotes }] : namedSubgroups;
}

function measureSubgroup({ variable, category, rows, flaggedRows }: ReportedSubgroup, run: RunScores): SubgroupMetrics {
  const indexes = rows.map(({ index }) => index);
  const scores = selectScores(run, indexes);
  const cachedAurocs = subgroupAurocCache.getOrInsertComputed(run, () => new Map());
  return {
    variable,
    category,
    noteCount: rows.length,
    readmissionCount: filterReadmitted(rows).length,
    auroc: cachedAurocs.getOrInsertComputed(indexes.join(), () => estimateAuroc(rows, [scores])),
    meanRisk: scores.risks ? mean([...scores.risks]) : null,
    calibrationIntercept: computeCalibrationMetrics(createEvaluationSample(rows), [scores]).calibration_intercept,
    flaggedFraction: flaggedRows && flaggedRows.length / rows.length,
  };
}

/** Without `followUpIndexes`, no subgroup has `flaggedRows`. */
function selectSubgroups(
  notes: IndexedNote[],
  followUpIndexes: Set<number> | undefined,
  disclosure: DisclosureControl,
): ReportedSubgroup[] {
  if (disclosure.omitsBreakdowns) return [];
  const isFollowedUp = ({ index }: IndexedNote) => followUpIndexes?.has(index);
  const canReportFlags = (rows: IndexedNote[]) =>
    !disclosure.hasSmallCell(
      rows.filter(isFollowedUp),
      rows.filter((note) => !isFollowedUp(note)),
    );
  return Object.entries(SUBGROUP_VARIABLES).flatMap(([variable, readValue]) => {
    const subgroups = partitionByVariable(notes, readValue, disclosure);
    if (subgroups.length < 2) return [];
    const subgroupsWithFlags = followUpIndexes ? disclosure.mergeSmallGroups(subgroups, canReportFlags).separate : [];
    return subgroups.map((subgroup) => ({
      ...subgroup,
      variable,
      flaggedRows: subgroupsWithFlags.includes(subgroup) ? subgroup.rows.filter(isFollowedUp) : null,
    }));
  });
}

/**
 * Returns the indexes of the top-scored notes that come nearest to `capacityFraction` without splitting a tie.
 * The set is empty if those notes, or the rest, have a small outcome class.
 */
export function selectFollowUpNotes(
  notes: TestNote[],
  run: RunScores,
  capacityFraction: number,
  disclosure: DisclosureControl,
): Set<number> {
  const tieGroups = groupTiedScores(run.probabilities);
  const followUpIndexes = new Set(tieGroups.slice(0, countTopBins(tieGroups, capacityFraction)).flat());
  const cells = Map.groupBy(notes, (_, index) => followUpIndexes.has(index));
  return cells.values().every(disclosure.canReportMetrics) ? followUpIndexes : new Set();
}

/** `testNotes` must satisfy `disclosure.canReportMetrics`. */
export function discloseScores(
  testNotes: TestNote[],
  run: RunScores,
  disclosure: DisclosureControl,
  { capacity: requestedFraction, cutPoints = [], onPartition }: ScoreDisclosureOptions,
): DisclosedScores {
  const notes = testNotes.map((note, index): IndexedNote => ({ ...note, index }));
  const sample = createEvaluationSample(notes);
  const bins = buildScoreBins(groupTiedScores(run.probabilities), {
    cutPoints: [...cutPoints, selectFollowUpNotes(notes, run, requestedFraction, disclosure).size],
    minStepSize: disclosure.isEnabled ? MIN_CELL_SIZE : 1,
    isSufficient(bin) {
      if (!disclosure.isEnabled) return true;
      const binNotes = bin.map((index) => notes[index]!);
      return new Set(binNotes.map(({ label }) => label)).size > 1 && disclosure.canReportMetrics(binNotes);
    },
  });
  const hasCurves = bins.length > 1 && new Set(sample.labels).size > 1;
  const followUpBinCount = countTopBins(bins, requestedFraction);
  const followUpIndexes = hasCurves ? new Set(bins.slice(0, followUpBinCount).flat()) : undefined;
  const reportedSubgroups = selectSubgroups(notes, followUpIndexes, disclosure);
  onPartition?.({ notes, run, bins: hasCurves ? bins : [], subgroups: reportedSubgroups });
  const subgroups = reportedSubgroups.map((subgroup) => measureSubgroup(subgroup, run));
  if (!hasCurves) return { curves: null, capacity: null, subgroups };

  const { curves, capacity } = computeCurves(bins, run.risks ?? run.probabilities, sample, followUpBinCount);
  return {
    curves: { ...curves, isCalibrated: run.risks !== undefined, hasMinimumBinSize: disclosure.isEnabled },
    capacity: { ...capacity, requestedFraction, isEstimated: false },
    subgroups,
  };
}
