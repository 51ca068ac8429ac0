// The options of the validate and monitor jobs. The renderer imports this file, and the keys are command-line flags.
import { z } from "zod";
import { CohortRules } from "../cohort/rules.ts";
import { BreakdownOptions, DifferencingOptions } from "../evaluate/differencing/options.ts";
import { FrozenModelName, SummarizerSource } from "./registry/options.ts";

const ModelEvaluationOptions = SummarizerSource.extend({
  ...DifferencingOptions.shape,
  /** The directory for the shareable report files. Without it, the report is only saved for the Deploy screen. */
  out: z.string().min(1).optional(),
  /** Validation defaults to the data end date of the study's cohort, and monitoring to the end of the imports and drops. */
  dataEnd: CohortRules.shape.dataEnd.unwrap().optional(),
});

export const ValidateOptions = ModelEvaluationOptions.extend({
  ...BreakdownOptions.shape,
  /** The frozen model to validate. */
  name: z.string(),
  /** Saves the recalibrated model under this name. */
  keep: FrozenModelName.optional(),
});
export type ValidateOptions = z.infer<typeof ValidateOptions>;

export const MonitorOptions = ModelEvaluationOptions.extend({
  /** The frozen model to monitor. Defaults to the active model. */
  frozen: z.string().optional(),
  /** The length of a reporting period. */
  by: z.enum(["month", "quarter"]).default("quarter"),
  /** The number of patients who are followed up each week. */
  top: z.int().min(1).default(10),
  /** Closes periods without the stays whose outcomes a coverage gap withholds. No later export has those stays. */
  skipGaps: z.boolean().optional(),
});
export type MonitorOptions = z.infer<typeof MonitorOptions>;
