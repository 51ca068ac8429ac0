// The renderer imports this file, and the keys are command-line flags.
import { z } from "zod";

/** The option of every job that writes a shareable file. */
export const DifferencingOptions = z.object({
  /** The user's statement that the earlier exports which differ from this one by a small cell never left the site. */
  earlierNotShared: z.boolean().optional(),
});
export type DifferencingOptions = z.infer<typeof DifferencingOptions>;

/** The options of a report that has subgroups or exclusion reasons. */
export const BreakdownOptions = DifferencingOptions.extend({
  /** Exports without them, as their small groups are the likeliest to differ from an earlier export's by a small cell. */
  omitBreakdowns: z.boolean().optional(),
});
export type BreakdownOptions = z.infer<typeof BreakdownOptions>;
