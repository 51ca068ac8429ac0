// The summary of a built cohort. Screens and reports read it, so that they never have to scan the cohort's rows.
import type { LabelSource, SplitMethod } from "./assemble.ts";
import type { DataQualityFinding } from "./data-quality-findings.ts";
import type { BoilerplateSaving } from "./excluded-text/boilerplate-saving.ts";
import type { SiteLeakageCounts } from "./leakage/counts.ts";
import { type CohortRules, EXCLUSION_TITLES, type ExclusionReason } from "./rules.ts";
import { formatSelectionBias, hasSelectionBias, NOTE_EXCLUSION_REASONS } from "./selection-bias.ts";

export interface LabelCounts {
  noteCount: number;
  positiveCount: number;
}

/** A site's eligible notes. */
export interface CohortSiteCounts {
  site: string;
  patientCount: number;
  train: LabelCounts;
  dev: LabelCounts;
  test: LabelCounts;
  total: LabelCounts;
}

export interface ExclusionCount {
  reason: string;
  count: number;
  positiveCount: number;
}

/** In characters. The last bin also counts every longer note. */
export interface NoteLengthHistogram {
  median: number;
  max: number;
  binWidth: number;
  counts: number[];
}

export interface CohortCounts {
  /** Eligible and excluded rows together. */
  rowCount: number;
  /** In the order of `EXCLUSION_TITLES`. */
  exclusions: ExclusionCount[];
  sites: CohortSiteCounts[];
  /** All labeled rows, by month of discharge (YYYY-MM). */
  countsByMonth: (LabelCounts & { month: string })[];
  /** Null if no note is eligible. */
  noteLengths: NoteLengthHistogram | null;
}

export interface CohortOverview extends CohortCounts {
  rules: CohortRules;
  labelSource: LabelSource;
  splitMethod: SplitMethod;
  dataEnd: string | null;
  /** The eligible notes under each readmission rule; empty unless the labels are derived. */
  countsByRule: (LabelCounts & { rule: string })[];
  /** Why an imported split column cannot be used for training. */
  splitError: string | null;
  findings: DataQualityFinding[];
  /** For each site that has leakage. Null if the cohort was built by a release without the leakage check. */
  leakageCounts: SiteLeakageCounts[] | null;
  /** Null if the notes have too little boilerplate to offer for skipping. */
  boilerplateSaving: BoilerplateSaving | null;
  /** Eligible notes from which a phrase or a section of the user's was removed. */
  userRedactedNoteCount: number;
  /** Identifies the redacted texts, because later stages hash the overview and not the rows. Null if there are none. */
  redactionHash: string | null;
}

export function countEligibleNotes({ sites }: Pick<CohortCounts, "sites">): number {
  return sites.reduce((sum, { total }) => sum + total.noteCount, 0);
}

/** Returns text such as "outside the age range: 12; no note: 3". */
export function formatExclusionCounts({ exclusions }: Pick<CohortCounts, "exclusions">): string {
  return exclusions
    .map(({ reason, count }) => `${EXCLUSION_TITLES[reason as ExclusionReason].toLowerCase()}: ${count}`)
    .join("; ");
}

/** Returns a warning for each kind of missing note that changes the readmission rate. */
export function listSelectionBiasWarnings(
  cohort: Pick<CohortOverview, "sites" | "exclusions" | "labelSource">,
): string[] {
  // With an imported label column, a stay without a note may have no label either.
  if (cohort.labelSource !== "derived") return [];
  const positiveCount = cohort.sites.reduce((sum, { total }) => sum + total.positiveCount, 0);
  const included = { noteCount: countEligibleNotes(cohort), positiveCount };
  return NOTE_EXCLUSION_REASONS.flatMap((reason) => {
    const exclusion = cohort.exclusions.find((count) => count.reason === reason);
    const excluded = exclusion && { noteCount: exclusion.count, positiveCount: exclusion.positiveCount };
    return excluded && hasSelectionBias(included, excluded) ? formatSelectionBias(reason, { included, excluded }) : [];
  });
}
