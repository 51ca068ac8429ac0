// The results.json of a validation or a monitoring report. It has the keys of a study's that `combine` reads.
import { z } from "zod";
import type { PeriodNoteStatistics } from "../../deployment/monitoring/data-drift.ts";
import type { Performance } from "../../deployment/performance.ts";
import {
  deserializePerformance,
  StoredPerformance,
  serializePerformance,
} from "../../deployment/registry/registry-serializers.ts";
import { defineSerializer } from "../../lib/serializer.ts";
import { StoredReportWarning } from "../results-serializers.ts";
import type { ReportWarning } from "../warnings.ts";

export interface DeploymentResultEntry {
  modelName: string;
  site: string;
  /** Identifies a subset of the stays, such as a period, or a variant of the risks, such as "recalibrated". */
  group: string;
  performance: Performance;
}

export interface DeploymentResults {
  programVersion: string;
  kind: "validation" | "monitoring";
  isSynthetic: boolean;
  studyId: string;
  modelUuid: string;
  /** Validation only: the name of the site, if all stays are from one. */
  site?: string;
  warnings: ReportWarning[];
  /** The first is the unmodified model on all stays. */
  entries: DeploymentResultEntry[];
  /** Monitoring only. */
  noteStatistics?: PeriodNoteStatistics[];
}

/** The `model` of an entry for a challenger that is not frozen. */
export const UNFROZEN_MODEL_NAME = "the study's chosen model";

const StoredMean = z.object({ mean: z.number(), interval: z.tuple([z.number(), z.number()]) });

export const StoredDeploymentResults = z.object({
  triptych: z.string(),
  kind: z.enum(["validation", "monitoring"]),
  synthetic: z.boolean(),
  study: z.string(),
  protocol: z.string(),
  site: z.string().optional(),
  warnings: z.array(StoredReportWarning),
  cohort: z.array(z.object({ site: z.string(), test: z.int().nullable(), testReadmitted: z.int().nullable() })),
  results: z.array(
    z.object({
      model: z.string(),
      input: z.literal("all"),
      runs: z.literal(1),
      chosen: z.boolean(),
      site: z.string(),
      group: z.string(),
      ...StoredPerformance.shape,
    }),
  ),
  notes: z
    .array(z.object({ period: z.string(), words: StoredMean, unknown: StoredMean, flawed: StoredMean.nullable() }))
    .optional(),
});
export type StoredDeploymentResults = z.infer<typeof StoredDeploymentResults>;

function serializeResults(results: DeploymentResults): StoredDeploymentResults {
  return {
    triptych: results.programVersion,
    kind: results.kind,
    synthetic: results.isSynthetic,
    study: results.studyId,
    // `combine` pools the reports that have the same protocol, which for a validation means the same model.
    protocol: results.modelUuid,
    site: results.site,
    warnings: results.warnings,
    cohort: results.entries
      .filter(({ group }) => group === "all")
      .map(({ site, performance }) => ({
        site,
        test: performance.stayCount,
        testReadmitted: performance.readmissionCount,
      })),
    results: results.entries.map(({ modelName, site, group, performance }, index) => ({
      model: modelName,
      input: "all",
      runs: 1,
      chosen: index === 0,
      site,
      group,
      ...serializePerformance(performance),
    })),
    notes: results.noteStatistics?.map(({ period, wordCount, oovRate, qualityFlagRate }) => ({
      period,
      words: wordCount,
      unknown: oovRate,
      flawed: qualityFlagRate,
    })),
  };
}

function deserializeResults(stored: StoredDeploymentResults): DeploymentResults {
  return {
    programVersion: stored.triptych,
    kind: stored.kind,
    isSynthetic: stored.synthetic,
    studyId: stored.study,
    modelUuid: stored.protocol,
    site: stored.site,
    warnings: stored.warnings,
    entries: stored.results.map((entry) => ({
      modelName: entry.model,
      site: entry.site,
      group: entry.group,
      performance: deserializePerformance(StoredPerformance.parse(entry)),
    })),
    noteStatistics: stored.notes?.map(({ period, words, unknown, flawed }) => ({
      period,
      wordCount: words,
      oovRate: unknown,
      qualityFlagRate: flawed,
    })),
  };
}

export const deploymentResultsSerializer = defineSerializer({
  name: "deployment results",
  schema: StoredDeploymentResults,
  serialize: serializeResults,
  deserialize: deserializeResults,
});
