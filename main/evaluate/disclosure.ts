// Statistical disclosure control for everything that leaves the site. No published value may be based on 1 to 10
// patients (a small cell), and no small cell's count may be derivable from the published values.
// Exact counts are published only for groups that partition a whole, so any sum or difference of them is a union of
// such groups. Counts that overlap those groups are rounded, or published as a range.
import type { Interval } from "./bootstrap.ts";
import { mergeAdjacent } from "./curves.ts";
import type { BreakdownOptions } from "./differencing/options.ts";
import { filterReadmitted, type PatientOutcome } from "./evaluation-sample.ts";

/** The minimum number of patients behind a published value. */
export const MIN_CELL_SIZE = 11;
/** Appears in results.json as a metric's `not_estimable`. */
export const SMALL_CELL_REASON = `it would rest on fewer than ${MIN_CELL_SIZE} patients`;
export const ROUNDING_BASE = 5;
/** Exceeds MIN_CELL_SIZE, so that a reader who manages to undo the rounding still finds no small cell. */
export const MIN_ROUNDED_COUNT = 15;

/** A count that may be published, or null if it is suppressed. */
export type DisclosedCount = number | null;

interface PatientKeyedRow {
  patient_id: string;
}

interface OutcomeGroup {
  rows: PatientOutcome[];
}

/** The size of a cell whose rows are not available. `patientCount` may be a lower bound. */
export interface CellCounts {
  noteCount: number;
  patientCount: number;
}

export interface OutcomeCells {
  positives: CellCounts;
  negatives: CellCounts;
}

/** Under disclosure control, each class is rounded, and `noteCount` is their sum. */
export interface RoundedOutcomeCounts {
  noteCount: number;
  positiveCount: number;
}

/** Counts distinct patients, stopping at `limit`. */
export function countPatients(rows: PatientKeyedRow[], limit = Infinity): number {
  const patientIds = new Set<string>();
  for (const { patient_id } of rows) {
    patientIds.add(patient_id);
    if (patientIds.size >= limit) break;
  }
  return patientIds.size;
}

/** Each `patientCount` stops at `MIN_CELL_SIZE`. */
export function countOutcomeCells(rows: PatientOutcome[]): OutcomeCells {
  const countCell = (cell: PatientOutcome[]) => ({
    noteCount: cell.length,
    patientCount: countPatients(cell, MIN_CELL_SIZE),
  });
  return {
    positives: countCell(filterReadmitted(rows)),
    negatives: countCell(rows.filter(({ label }) => label !== 1)),
  };
}

/** When disabled, as for the screen and for synthetic data, it suppresses, merges and rounds nothing. */
export class DisclosureControl {
  readonly isEnabled: boolean;
  /** Whether subgroups and exclusion reasons are withheld at any size. */
  readonly omitsBreakdowns: boolean;

  constructor(isEnabled: boolean, { omitBreakdowns = false }: BreakdownOptions = {}) {
    this.isEnabled = isEnabled;
    this.omitsBreakdowns = isEnabled && omitBreakdowns;
  }

  /** Returns whether any of `cells` has 1 to 10 patients. An empty cell is not small. */
  hasSmallCell(...cells: PatientKeyedRow[][]): boolean {
    return (
      this.isEnabled && cells.some((rows) => rows.length > 0 && countPatients(rows, MIN_CELL_SIZE) < MIN_CELL_SIZE)
    );
  }

  /** Returns whether neither outcome class is a small cell. Every metric is a ratio of those counts, and would reveal them. */
  readonly canReportMetrics = (rows: PatientOutcome[]): boolean =>
    !this.hasSmallCell(
      filterReadmitted(rows),
      rows.filter(({ label }) => label !== 1),
    );

  /** Returns the exact number of rows, or null for a small cell. */
  discloseCount(rows: PatientKeyedRow[]): DisclosedCount {
    return this.hasSmallCell(rows) ? null : rows.length;
  }

  /**
   * Merges the groups of a partition that fail `isDisclosable`, then adds the smallest remaining groups until the
   * union passes or none remain. Both lists keep the order of `groups`.
   */
  mergeSmallGroups<Group extends OutcomeGroup>(
    groups: Group[],
    isDisclosable: (rows: Group["rows"]) => boolean = this.canReportMetrics,
  ): { separate: Group[]; merged: Group[] } {
    const nonEmptyGroups = groups.filter(({ rows }) => rows.length > 0);
    const merged = new Set(nonEmptyGroups.filter(({ rows }) => !isDisclosable(rows)));
    const smallestFirst = nonEmptyGroups
      .filter((group) => !merged.has(group))
      .sort((a, b) => b.rows.length - a.rows.length)
      .reverse();
    for (const group of smallestFirst) {
      if (merged.size === 0 || isDisclosable([...merged].flatMap(({ rows }) => rows))) break;
      merged.add(group);
    }
    return {
      separate: groups.filter((group) => !merged.has(group)),
      merged: groups.filter((group) => merged.has(group)),
    };
  }

  /** Merges neighbors among ordered groups, such as months, until each has reportable metrics. Returns [] if their union has none. */
  mergeAdjacentGroups<Group extends OutcomeGroup>(groups: Group[]): Group[][] {
    const isDisclosable = (adjacent: Group[]) => this.canReportMetrics(adjacent.flatMap(({ rows }) => rows));
    return isDisclosable(groups) ? mergeAdjacent(groups, isDisclosable) : [];
  }

  /** Rounds a note count that may overlap other published counts. Returns null for a low count, including 0. */
  roundCount(cell: PatientKeyedRow[] | CellCounts): DisclosedCount {
    const { noteCount, patientCount } = Array.isArray(cell)
      ? { noteCount: cell.length, patientCount: countPatients(cell, MIN_CELL_SIZE) }
      : cell;
    if (!this.isEnabled) return noteCount;
    if (noteCount < MIN_ROUNDED_COUNT || patientCount < MIN_CELL_SIZE) return null;
    return ROUNDING_BASE * Math.round(noteCount / ROUNDING_BASE);
  }

  /** Rounds the classes of a subset that may overlap other published counts. Returns null if either is low, or both are empty. */
  roundOutcomeCounts({ positives, negatives }: OutcomeCells): RoundedOutcomeCounts | null {
    const positiveCount = this.roundCount(positives);
    const negativeCount = this.roundCount(negatives);
    if (positiveCount === null || negativeCount === null || positiveCount + negativeCount === 0) return null;
    return { noteCount: positiveCount + negativeCount, positiveCount };
  }

  /**
   * Rounds the cells of a partition whose total is published. If no cell is suppressed, the first non-empty one absorbs
   * the rounding error, because the difference from the total would otherwise help to undo the rounding.
   */
  roundPartition(cells: PatientOutcome[][]): DisclosedCount[] {
    const groups = cells.map((rows) => ({ rows }));
    const { merged } = this.mergeSmallGroups(groups, (rows) => this.roundCount(rows) !== null);
    const counts = groups.map((group) => {
      if (merged.includes(group)) return null;
      return group.rows.length === 0 ? 0 : this.roundCount(group.rows);
    });
    const firstIndex = counts.findIndex(Boolean);
    if (merged.length > 0 || firstIndex < 0) return counts;

    const total = cells.reduce((sum, rows) => sum + rows.length, 0);
    const remainder = counts.toSpliced(firstIndex, 1).reduce<number>((rest, count) => rest - (count ?? 0), total);
    if (this.isEnabled && remainder < MIN_ROUNDED_COUNT) return counts.map((count) => (count ? null : 0));
    return counts.with(firstIndex, remainder);
  }

  /**
   * Returns a range of MIN_CELL_SIZE values that contains `count`. Ranges are aligned to the nearer of 0 and `total`,
   * so all small values of `count`, and of `total - count`, share one range.
   */
  getCountRange(count: number, total: number): Interval {
    const low = MIN_CELL_SIZE * Math.floor(Math.min(count, total - count) / MIN_CELL_SIZE);
    const high = Math.min(total, low + MIN_CELL_SIZE - 1);
    return count <= total - count ? [low, high] : [total - high, total - low];
  }
}
