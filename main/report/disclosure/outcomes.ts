// Disclosure control for the selected model's results under other windows and outcomes.
import type { OutcomeRules } from "../../cohort/rules.ts";
import type { IntervalEstimate } from "../../evaluate/bootstrap.ts";
import { countOutcomeCells, type DisclosureControl, type RoundedOutcomeCounts } from "../../evaluate/disclosure.ts";
import { filterReadmitted } from "../../evaluate/evaluation-sample.ts";
import type { SiteEvaluation } from "../../evaluate/evaluation.ts";
import { estimateSubsetAuroc, type IndexedOutcome } from "./rounded-estimates.ts";

export interface OutcomeResult {
  site: string;
  rules: OutcomeRules;
  /** Null if the result is suppressed, or if a class is too small to round. */
  counts: RoundedOutcomeCounts | null;
  /** Null if the result is suppressed, or has one class. */
  auroc: IntervalEstimate | null;
}

/**
 * `outcomes` are in the order of the notes' `outcomeLabels`, and start with the study's. One whose events differ from
 * those of a published one by a small cell is suppressed, because rounding would not hide that difference.
 */
export function discloseOutcomeResults(
  evaluation: SiteEvaluation,
  outcomes: OutcomeRules[],
  disclosure: DisclosureControl,
): OutcomeResult[] {
  const { site, notes } = evaluation;
  const publishedEventSets: Set<number>[] = [];
  return outcomes.map((rules, outcomeIndex): OutcomeResult => {
    const rows = notes.flatMap(({ patient_id, outcomeLabels }, index): IndexedOutcome[] => {
      const label = outcomeLabels?.[outcomeIndex] ?? null;
      return label === null ? [] : [{ patient_id, label, index }];
    });
    const events = new Set(filterReadmitted(rows).map(({ index }) => index));
    const differences = publishedEventSets.map((published) =>
      Array.from(published.symmetricDifference(events), (index) => notes[index]!),
    );
    // The study's own counts are published exactly elsewhere.
    const counts =
      outcomeIndex === 0
        ? { noteCount: rows.length, positiveCount: events.size }
        : disclosure.roundOutcomeCounts(countOutcomeCells(rows));
    if (!disclosure.canReportMetrics(rows) || disclosure.hasSmallCell(...differences))
      return { site, rules, counts: null, auroc: null };
    publishedEventSets.push(events);
    return { site, rules, counts, auroc: estimateSubsetAuroc(evaluation, rows) };
  });
}
