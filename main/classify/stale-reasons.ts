import { formatList } from "../lib/format.ts";
import { getModelTitle } from "./families.ts";

/** Apart from `cohort` and `tested`, the keys are those of `getSpecInputs`. */
const STALE_REASON_TEXTS = {
  cohort: "an import has changed the data, and the cohort has not been rebuilt",
  outcome: "the outcome has changed",
  summaries: "the summaries have changed",
  notes: "the notes, labels or splits have changed",
  fields: "the coded fields have changed",
  tested: "the test notes have changed",
  method: "this version of Triptych has a better method",
  parts: "the ensemble's candidate models have changed",
};
export type StaleReason = keyof typeof STALE_REASON_TEXTS;

export interface StaleModelGroup {
  reason: StaleReason;
  models: string[];
}

/** Groups the models of `staleRuns` by each run's first reason. */
export function groupByStaleReason(staleRuns: { model: string; staleReasons: StaleReason[] }[]): StaleModelGroup[] {
  return Array.from(
    Map.groupBy(staleRuns, ({ staleReasons }) => staleReasons[0]!),
    ([reason, runs]) => ({ reason, models: [...new Set(runs.map(({ model }) => model))] }),
  );
}

export function formatStaleModelGroup({ reason, models }: StaleModelGroup): string {
  return `${formatList(models.map(getModelTitle))}: ${STALE_REASON_TEXTS[reason]}.`;
}
