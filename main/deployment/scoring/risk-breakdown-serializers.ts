import { z } from "zod";

/** A part of `batch_text.detail`, and of the stored review. */
export const StoredRiskBreakdown = z.object({
  baselineRisk: z.number(),
  contributions: z.array(
    z.object({ kind: z.enum(["field", "sentence", "absence", "other"]), text: z.string(), effect: z.number() }),
  ),
});
