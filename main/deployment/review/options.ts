// The renderer imports this file, and the keys are command-line arguments and flags.
import { z } from "zod";

export const DEFAULT_ERROR_COUNT = 10;

export const ReviewOptions = z.object({
  /** The number of misses, and of false alarms. Without it, only the phrases are reviewed. */
  top: z.int().min(1).max(500).optional(),
});
export type ReviewOptions = z.infer<typeof ReviewOptions>;

export const CompareOptions = z.object({
  /** Each is MODEL:INPUT. */
  first: z.string().min(1),
  second: z.string().min(1),
  /** Whether to use the test split, instead of the held-out scores of train and dev. */
  test: z.boolean().default(false),
});
export type CompareOptions = z.infer<typeof CompareOptions>;
