// The format of results.json, which docs/report.md documents. Other sites' scripts and Triptych versions read it.
import { z } from "zod";
import type { PooledEstimate } from "../evaluate/meta-analysis.ts";
import { defineSerializer } from "../lib/serializer.ts";
import type { DisclosedSiteCounts } from "./disclosure/sites.ts";
import {
  deserializeAnalyses,
  STORED_ANALYSIS_FIELDS,
  StoredEstimate,
  StoredInterval,
  StoredModelInput,
  StoredVerdict,
  serializeAnalyses,
} from "./results-analyses.ts";
import type { CombinedResults, ReceivedResults, StudyResults } from "./results.ts";

const StoredCount = z.int().nullable();
const StoredNullableEstimate = z.object({ mean: z.number().nullable(), interval: StoredInterval.nullable() });
const StoredQuestion = z.enum(["summaries", "aspects", "text"]);

export const StoredReportWarning = z.object({ kind: z.string(), site: z.string().nullable(), text: z.string() });

const StoredSiteCounts = z.object({
  site: z.string(),
  train: StoredCount,
  dev: StoredCount,
  test: StoredCount,
  notes: z.int(),
  patients: StoredCount,
  readmitted: StoredCount,
  testReadmitted: StoredCount,
});
type StoredSiteCounts = z.infer<typeof StoredSiteCounts>;

const StoredResultsMetric = z.union([
  z.object({ mean: z.number(), sd: z.number().nullable(), interval: StoredInterval.nullable() }),
  z.object({
    mean: z.null(),
    sd: z.null(),
    interval: z.null(),
    not_estimable: z.string(),
    range: StoredInterval.optional(),
  }),
]);

const ADJUSTED_DIFFERENCE_FIELDS = {
  difference: z.number(),
  interval: StoredInterval,
  p: z.number(),
  adjusted_interval: StoredInterval,
  verdict: StoredVerdict,
};

const StoredSiteComparison = z.object({
  site: z.string(),
  question: StoredQuestion,
  a: StoredModelInput,
  b: StoredModelInput,
  ...ADJUSTED_DIFFERENCE_FIELDS,
  within_months: z.int().nullable(),
});

function serializeSiteCounts(counts: DisclosedSiteCounts): StoredSiteCounts {
  return {
    site: counts.site,
    train: counts.trainCount,
    dev: counts.devCount,
    test: counts.testCount,
    notes: counts.noteCount,
    patients: counts.patientCount,
    readmitted: counts.readmissionCount,
    testReadmitted: counts.testReadmissionCount,
  };
}

function deserializeSiteCounts(stored: StoredSiteCounts): DisclosedSiteCounts {
  return {
    site: stored.site,
    trainCount: stored.train,
    devCount: stored.dev,
    testCount: stored.test,
    noteCount: stored.notes,
    patientCount: stored.patients,
    readmissionCount: stored.readmitted,
    testReadmissionCount: stored.testReadmitted,
  };
}

// A study's results.json.

const OTHER_SITES_NAME = "Other sites";

const StoredStudyResults = z.object({
  triptych: z.string(),
  kind: z.literal("study"),
  study: z.string(),
  synthetic: z.boolean(),
  protocol: z.string().nullable(),
  summarizer: z.string().nullable(),
  warnings: z.array(StoredReportWarning),
  cohort: z.array(StoredSiteCounts),
  left_out: z.array(z.object({ reason: z.string(), count: z.int() })),
  results: z.array(
    z.object({
      site: z.string(),
      model: z.string(),
      input: z.string(),
      runs: z.int(),
      auroc: StoredResultsMetric,
      auprc: StoredResultsMetric,
      pos_f1: StoredResultsMetric,
      neg_f1: StoredResultsMetric,
      macro_f1: StoredResultsMetric,
      precision: StoredResultsMetric,
      recall: StoredResultsMetric,
      positive_rate: StoredResultsMetric,
      brier: StoredResultsMetric,
      calibration_slope: StoredResultsMetric,
      calibration_intercept: StoredResultsMetric,
      device: z.string(),
      chosen: z.boolean(),
    }),
  ),
  information_difference: z.array(
    z.object({
      site: z.string(),
      model: z.string(),
      a: z.string(),
      b: z.string(),
      d: z.number().nullable(),
      d_paper: z.number().nullable(),
      spread: z.array(z.number()).optional(),
      p: z.number().optional(),
      not_estimable: z.string().optional(),
    }),
  ),
  comparisons: z.array(StoredSiteComparison),
  capacity: z.array(
    z.object({
      site: z.string(),
      asked: z.number(),
      share: z.number(),
      estimated: z.boolean(),
      sensitivity: StoredEstimate,
      positive_predictive_value: StoredEstimate,
      number_to_contact: StoredEstimate.nullable(),
    }),
  ),
  across_sites: z.array(z.object({ from: z.string(), to: z.string(), auroc: StoredEstimate.nullable() })),
  learning_curves: z.array(
    z.object({
      site: z.string(),
      input: z.string(),
      points: z.array(StoredEstimate.extend({ notes: z.number() })),
      gain: StoredEstimate,
      coded_fields: z.boolean(),
      selected_auroc: z.number().nullable(),
    }),
  ),
  ...STORED_ANALYSIS_FIELDS,
});
export type StoredStudyResults = z.infer<typeof StoredStudyResults>;

// The in-memory metrics, comparisons and information differences already have the documented keys.
function serializeStudyResults(results: StudyResults): StoredStudyResults {
  return {
    triptych: results.programVersion,
    kind: "study",
    study: results.studyId,
    synthetic: results.isSynthetic,
    protocol: results.protocolHash,
    summarizer: results.summarizerName,
    warnings: results.warnings,
    cohort: results.siteCounts.map(serializeSiteCounts),
    left_out: results.exclusions,
    results: results.modelMetrics,
    information_difference: results.informationDifferences,
    comparisons: results.comparisons,
    capacity: results.capacities.map((capacity) => ({
      site: capacity.site,
      asked: capacity.requestedFraction,
      share: capacity.fraction,
      estimated: capacity.isEstimated,
      sensitivity: capacity.sensitivity,
      positive_predictive_value: capacity.positivePredictiveValue,
      number_to_contact: capacity.numberToContact,
    })),
    across_sites: results.refits.flatMap(({ design, site, joint }) =>
      design === "other_sites" && site !== null ? [{ from: OTHER_SITES_NAME, to: site, auroc: joint }] : [],
    ),
    learning_curves: results.learningCurves.map((curve) => ({
      ...curve,
      points: curve.points.map((point) => ({ mean: point.mean, interval: point.interval, notes: point.notes })),
    })),
    ...serializeAnalyses(results),
  };
}

function deserializeStudyResults(stored: StoredStudyResults): StudyResults {
  return {
    programVersion: stored.triptych,
    studyId: stored.study,
    isSynthetic: stored.synthetic,
    protocolHash: stored.protocol,
    summarizerName: stored.summarizer,
    warnings: stored.warnings,
    siteCounts: stored.cohort.map(deserializeSiteCounts),
    exclusions: stored.left_out,
    modelMetrics: stored.results,
    informationDifferences: stored.information_difference,
    comparisons: stored.comparisons,
    capacities: stored.capacity.map((capacity) => ({
      site: capacity.site,
      requestedFraction: capacity.asked,
      fraction: capacity.share,
      isEstimated: capacity.estimated,
      sensitivity: capacity.sensitivity,
      positivePredictiveValue: capacity.positive_predictive_value,
      numberToContact: capacity.number_to_contact,
    })),
    ...deserializeAnalyses(stored),
    learningCurves: stored.learning_curves.map((curve) => ({
      ...curve,
      points: curve.points.map((point) => ({ mean: point.mean, interval: point.interval, notes: point.notes })),
    })),
  };
}

export const studyResultsSerializer = defineSerializer({
  name: "study results",
  schema: StoredStudyResults,
  serialize: serializeStudyResults,
  deserialize: deserializeStudyResults,
});

// A combined report's results.json.

const StoredPooledEstimate = z
  .object({ mean: z.number(), interval: StoredInterval, heterogeneity: z.number(), sites: z.int() })
  .nullable();
type StoredPooledEstimate = z.infer<typeof StoredPooledEstimate>;

const StoredCombinedResults = z.object({
  triptych: z.string(),
  kind: z.literal("combined"),
  synthetic: z.boolean(),
  warnings: z.array(StoredReportWarning),
  sites: z.array(
    StoredModelInput.extend({
      site: z.string(),
      chosen: z.literal(true),
      auroc: StoredNullableEstimate,
      brier: StoredNullableEstimate,
      calibration_slope: StoredNullableEstimate,
      calibration_intercept: StoredNullableEstimate,
      test: StoredCount,
      testReadmitted: StoredCount,
    }),
  ),
  comparisons: z.array(StoredSiteComparison),
  pooled: StoredPooledEstimate,
  pooled_comparisons: z.array(
    z.object({ question: StoredQuestion, ...ADJUSTED_DIFFERENCE_FIELDS, heterogeneity: z.number(), sites: z.int() }),
  ),
  pooled_calibration: z.object({
    calibration_slope: StoredPooledEstimate,
    calibration_intercept: StoredPooledEstimate,
  }),
});
type StoredCombinedResults = z.infer<typeof StoredCombinedResults>;

function serializePooledEstimate(pooled: PooledEstimate | null): StoredPooledEstimate {
  return pooled && { ...pooled, sites: pooled.siteCount };
}

function deserializePooledEstimate(stored: StoredPooledEstimate): PooledEstimate | null {
  if (!stored) return null;
  return { mean: stored.mean, interval: stored.interval, heterogeneity: stored.heterogeneity, siteCount: stored.sites };
}

function serializeCombinedResults({ sites, pooled, ...results }: CombinedResults): StoredCombinedResults {
  return {
    triptych: results.programVersion,
    kind: "combined",
    synthetic: results.isSynthetic,
    warnings: results.warnings,
    sites: sites.map(({ site, noteCount, readmissionCount, selected }) => ({
      ...selected,
      site,
      chosen: true,
      test: noteCount,
      testReadmitted: readmissionCount,
    })),
    comparisons: sites.flatMap(({ site, comparisons }) => comparisons.map((comparison) => ({ ...comparison, site }))),
    pooled: serializePooledEstimate(pooled.auroc),
    pooled_comparisons: pooled.comparisons.map((comparison) => ({ ...comparison, sites: comparison.siteCount })),
    pooled_calibration: {
      calibration_slope: serializePooledEstimate(pooled.calibrationSlope),
      calibration_intercept: serializePooledEstimate(pooled.calibrationIntercept),
    },
  };
}

function deserializeCombinedResults(stored: StoredCombinedResults): CombinedResults {
  return {
    programVersion: stored.triptych,
    isSynthetic: stored.synthetic,
    warnings: stored.warnings,
    sites: stored.sites.map(({ site, test, testReadmitted, chosen: _chosen, ...selected }) => ({
      site,
      noteCount: test,
      readmissionCount: testReadmitted,
      selected,
      comparisons: stored.comparisons.filter((comparison) => comparison.site === site),
    })),
    pooled: {
      auroc: deserializePooledEstimate(stored.pooled),
      calibrationSlope: deserializePooledEstimate(stored.pooled_calibration.calibration_slope),
      calibrationIntercept: deserializePooledEstimate(stored.pooled_calibration.calibration_intercept),
      comparisons: stored.pooled_comparisons.map(({ sites, ...comparison }) => ({ ...comparison, siteCount: sites })),
    },
  };
}

export const combinedResultsSerializer = defineSerializer({
  name: "combined results",
  schema: StoredCombinedResults,
  serialize: serializeCombinedResults,
  deserialize: deserializeCombinedResults,
});

// A results.json received from a site: a study's or a validation's, from this release or the first.

const SIGNIFICANCE_LEVEL = 0.05;
/** The ratio of a normal interval's width at a level of 0.05 / 3 to its width at 0.05. */
const THREE_COMPARISON_WIDTH_FACTOR = 1.22;

const ReceivedComparison = StoredSiteComparison.partial({
  adjusted_interval: true,
  verdict: true,
  within_months: true,
});

function inferVerdict(p: number, difference: number): z.infer<typeof StoredVerdict> {
  if (p >= SIGNIFICANCE_LEVEL) return "inconclusive";
  return difference > 0 ? "yes" : "no";
}

/** The first release stored no verdict and no adjusted interval. This approximates an interval that agrees with `p`.
 * A comparison without `within_months` is of ordinary AUROCs. */
function upgradeComparison(stored: z.infer<typeof ReceivedComparison>): z.infer<typeof StoredSiteComparison> {
  const { difference, interval } = stored;
  const verdict = stored.verdict ?? inferVerdict(stored.p, difference);
  const widenBound = (bound: number) => difference + THREE_COMPARISON_WIDTH_FACTOR * (bound - difference);
  const approximateInterval: z.infer<typeof StoredInterval> =
    verdict === "inconclusive"
      ? [Math.min(0, widenBound(interval[0])), Math.max(0, widenBound(interval[1]))]
      : interval;
  return {
    ...stored,
    verdict,
    adjusted_interval: stored.adjusted_interval ?? approximateInterval,
    within_months: stored.within_months ?? null,
  };
}

const ReceivedCount = StoredCount.default(null);
const ReceivedEstimate = StoredNullableEstimate.default({ mean: null, interval: null });

/** Parses just the keys that combining needs, so that a file from a later release is accepted too. */
export const ReceivedResultsFile = z
  .object({
    kind: z.string().default("study"),
    study: z.string().optional(),
    synthetic: z.boolean(),
    protocol: z.string().nullable(),
    outcome: z.string().optional(),
    site: z.string().optional(),
    warnings: z.array(StoredReportWarning).optional(),
    cohort: z.array(
      z.object({
        site: z.string(),
        notes: ReceivedCount,
        patients: ReceivedCount,
        readmitted: ReceivedCount,
        test: ReceivedCount,
        testReadmitted: ReceivedCount,
      }),
    ),
    results: z.array(
      StoredModelInput.extend({
        site: z.string(),
        chosen: z.boolean(),
        auroc: StoredNullableEstimate,
        brier: ReceivedEstimate,
        calibration_slope: ReceivedEstimate,
        calibration_intercept: ReceivedEstimate,
      }),
    ),
    comparisons: z.array(ReceivedComparison).default([]),
  })
  .transform((stored): ReceivedResults => ({
    kind: stored.kind,
    studyId: stored.study,
    isSynthetic: stored.synthetic,
    protocolHash: stored.protocol,
    outcomeTitle: stored.outcome,
    onlySite: stored.site,
    warnings: stored.warnings,
    siteCounts: stored.cohort.map((counts) => ({
      site: counts.site,
      noteCount: counts.notes,
      patientCount: counts.patients,
      readmissionCount: counts.readmitted,
      testCount: counts.test,
      testReadmissionCount: counts.testReadmitted,
    })),
    modelMetrics: stored.results.map(({ chosen, ...metrics }) => ({ ...metrics, isSelected: chosen })),
    comparisons: stored.comparisons.map(upgradeComparison),
  }));

/** Parses any results.json to its `kind`. The first release stored none, and only its combined reports have `pooled`. */
export const ResultsFileKind = z
  .looseObject({ kind: z.string().optional() })
  .transform((stored) => stored.kind ?? ("pooled" in stored ? "combined" : "study"));
