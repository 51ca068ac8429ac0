// Decides from the quality flags so far whether a model and its prompts are good enough for a full run.
import { sum } from "simple-statistics";
import type { Database } from "../storage/study.ts";
import { EXTRACTIVE } from "./options.ts";
import { type AspectFlagCounts, countFlagsByAspect, type SummarySet } from "./summary-repository.ts";

/** An aspect fails from these fractions of its summaries on. A truncated summary is still usable, so its limit is higher. */
const UNUSABLE_FRACTION_LIMIT = 0.2;
const TRUNCATED_FRACTION_LIMIT = 0.5;

export interface QualityCheckResult {
  aspectCount: number;
  /** Empty if the check passes. Each has only the flags that make it fail. */
  failedAspects: AspectFlagCounts[];
}

/** Returns null for the extractive summarizer, to which the check does not apply. */
export function runQualityCheck(db: Database, summarySet: SummarySet): QualityCheckResult | null {
  if (summarySet.summarizer === EXTRACTIVE) return null;
  const aspects = countFlagsByAspect(db, summarySet);
  const failedAspects = aspects.flatMap((aspect) => {
    const { unusable, truncated } = Object.groupBy(aspect.flagCounts, ({ flag }) =>
      flag === "cut" ? "truncated" : "unusable",
    );
    const isAtLimit = (flagCounts: AspectFlagCounts["flagCounts"], fraction: number) =>
      sum(flagCounts.map(({ count }) => count)) >= fraction * aspect.summaryCount;
    if (unusable && isAtLimit(unusable, UNUSABLE_FRACTION_LIMIT)) return [{ ...aspect, flagCounts: unusable }];
    if (truncated && isAtLimit(truncated, TRUNCATED_FRACTION_LIMIT)) return [{ ...aspect, flagCounts: truncated }];
    return [];
  });
  return { aspectCount: aspects.length, failedAspects };
}
