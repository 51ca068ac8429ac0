import { z } from "zod";
import { BreakdownOptions } from "../evaluate/differencing/options.ts";

export const DEFAULT_CAPACITY_PERCENT = 20;

/** The keys are those of the command line's flags. */
export const ReportOptions = BreakdownOptions.extend({
  /** The output directory. Without it, the job only updates the report on the Evaluate screen. */
  out: z.string().min(1).optional(),
  /** The percentage of discharges that the site can follow up. The study stores the last value given. */
  capacity: z.number().min(1).max(99).optional(),
});
export type ReportOptions = z.infer<typeof ReportOptions>;
