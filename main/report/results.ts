// The in-memory forms of results.json. results-serializers.ts maps them to the file's keys.
import type { Interval } from "../evaluate/bootstrap.ts";
import type { ModelInputPair, PlannedComparison } from "../evaluate/comparisons.ts";
import type { DisclosedCount } from "../evaluate/disclosure.ts";
import type { PaperContrast, SiteEvaluation, SiteModelMetrics } from "../evaluate/evaluation.ts";
import type { LearningCurve } from "../evaluate/learning-curve.ts";
import type { PooledComparison, PooledEstimate } from "../evaluate/meta-analysis.ts";
import type { HospitalScoreComparison } from "./disclosure/hospital-scores.ts";
import type { OutcomeResult } from "./disclosure/outcomes.ts";
import type { DisclosedRefit } from "./disclosure/refits.ts";
import type { DisclosedCapacity } from "./disclosure/scores.ts";
import type { DisclosedSiteCounts } from "./disclosure/sites.ts";
import type { StudyPeriod, YearlyResult } from "./disclosure/time.ts";
import type { ReportWarning } from "./warnings.ts";

export interface StudyResults {
  programVersion: string;
  studyId: string;
  isSynthetic: boolean;
  protocolHash: string | null;
  summarizerName: string | null;
  warnings: ReportWarning[];
  siteCounts: DisclosedSiteCounts[];
  exclusions: { reason: string; count: number }[];
  modelMetrics: SiteModelMetrics[];
  informationDifferences: SiteEvaluation["informationDifferences"];
  comparisons: SiteEvaluation["comparisons"];
  capacities: (DisclosedCapacity & { site: string })[];
  learningCurves: LearningCurve[];
  outcomeTitle: string;
  studyPeriod: StudyPeriod | null;
  yearlyResults: YearlyResult[];
  temporalStartQuarter: string | null;
  refits: DisclosedRefit[];
  outcomeResults: OutcomeResult[];
  hospitalScores: HospitalScoreComparison[];
  paperContrasts: (PaperContrast & { site: string })[];
}

export interface NullableEstimate {
  mean: number | null;
  interval: Interval | null;
}

/** The metrics of a site's selected model that are tabulated across sites. */
export interface SelectedModelMetrics extends ModelInputPair {
  auroc: NullableEstimate;
  brier: NullableEstimate;
  calibration_slope: NullableEstimate;
  calibration_intercept: NullableEstimate;
}

/** A site's selected model and planned comparisons, on its test split. */
export interface SitePrimaryResults {
  site: string;
  noteCount: DisclosedCount;
  readmissionCount: DisclosedCount;
  selected: SelectedModelMetrics;
  comparisons: PlannedComparison[];
}

/** Random-effects estimates. Each is null unless two or more sites have a confidence interval. */
export interface PooledResults {
  auroc: PooledEstimate | null;
  calibrationSlope: PooledEstimate | null;
  calibrationIntercept: PooledEstimate | null;
  comparisons: PooledComparison[];
}

export interface CombinedResults {
  programVersion: string;
  isSynthetic: boolean;
  warnings: ReportWarning[];
  sites: SitePrimaryResults[];
  pooled: PooledResults;
}

/** A count is null if it is suppressed, or if this kind of report does not have it. */
interface ReceivedSiteCounts {
  site: string;
  noteCount: DisclosedCount;
  patientCount: DisclosedCount;
  readmissionCount: DisclosedCount;
  testCount: DisclosedCount;
  testReadmissionCount: DisclosedCount;
}

/** What combining uses of a study's or a validation's results.json. */
export interface ReceivedResults {
  kind: string;
  /** Undefined in a file from the first release. */
  studyId: string | undefined;
  isSynthetic: boolean;
  protocolHash: string | null;
  /** Undefined in a file that does not name its outcome. */
  outcomeTitle: string | undefined;
  /** The site of a validation whose stays are all from one. Its results are listed under all sites. */
  onlySite: string | undefined;
  /** Undefined in a file from the first release. */
  warnings: ReportWarning[] | undefined;
  siteCounts: ReceivedSiteCounts[];
  modelMetrics: (SelectedModelMetrics & { site: string; isSelected: boolean })[];
  comparisons: (PlannedComparison & { site: string })[];
}
