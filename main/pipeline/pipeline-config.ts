// The steps that a study should run, in the one form that the window, the command line and protocols share.
import { z } from "zod";
import { TrainOptions, ZeroShotOptions } from "../classify/options.ts";
import { CohortOptions } from "../cohort/options.ts";
import type { CohortRules } from "../cohort/rules.ts";
import { ImportOptions } from "../ingest/import-options.ts";
import { ReportOptions } from "../report/options.ts";
import { SummarizeOptions } from "../summarize/options.ts";

export const ProtocolSource = z.object({
  path: z.string().min(1),
  /** Model files to search for the protocol's checksums, in addition to the library. */
  modelPaths: z.array(z.string().min(1)).default([]),
});
export type ProtocolSource = z.infer<typeof ProtocolSource>;

/** An absent step does not run, and its existing results are kept. */
export const PipelineConfig = z.object({
  import: ImportOptions.optional(),
  cohort: CohortOptions.optional(),
  summarize: SummarizeOptions.optional(),
  train: z.array(TrainOptions).default([]),
  zeroShot: ZeroShotOptions.optional(),
  report: ReportOptions.required({ out: true }).optional(),
  /** Another site's protocol, which replaces the steps from `cohort` to `zeroShot`. */
  protocol: ProtocolSource.optional(),
});
export type PipelineConfig = z.infer<typeof PipelineConfig>;
export type PipelineConfigInput = z.input<typeof PipelineConfig>;

/**
 * Combines a protocol's steps with the site's own import and report. The data end date is specific to a site's extract,
 * so one from `siteConfig`, or else from the study's `currentRules`, overrides the protocol's.
 */
export function applyProtocol(
  siteConfig: PipelineConfig,
  protocolConfig: PipelineConfig,
  currentRules: CohortRules | undefined,
): PipelineConfig {
  const dataEnd = siteConfig.cohort?.dataEnd ?? currentRules?.dataEnd ?? "auto";
  const cohort =
    protocolConfig.cohort && dataEnd !== "auto" ? { ...protocolConfig.cohort, dataEnd } : protocolConfig.cohort;
  return { ...protocolConfig, import: siteConfig.import, cohort, report: siteConfig.report };
}

export function hasTraining({ train, zeroShot }: PipelineConfig): boolean {
  return train.length > 0 || zeroShot !== undefined;
}

/** Returns a list of one job, or an empty list if the step is absent. */
function toJobList<const Kind, Options>(kind: Kind, options: Options | undefined) {
  return options ? [{ ...options, kind }] : [];
}

/** Returns the jobs in execution order. This is the only definition of that order. */
export function buildJobRequests(config: PipelineConfig) {
  const precedesTraining = hasTraining(config) || undefined;
  return [
    ...toJobList("import", config.import),
    ...toJobList("cohort", config.cohort),
    ...toJobList("summarize", config.summarize && { ...config.summarize, precedesTraining }),
    ...config.train.flatMap((options) => toJobList("train", options)),
    ...toJobList("zero-shot", config.zeroShot),
    ...toJobList("report", config.report),
  ];
}
