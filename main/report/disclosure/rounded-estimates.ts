// Estimates on subsets that overlap the published cells. An AUROC with two decimals reveals no count.
import { estimateExploratoryAuroc } from "../../evaluate/auroc.ts";
import type { IntervalEstimate } from "../../evaluate/bootstrap.ts";
import { type PatientOutcome, type RunScores, selectScores } from "../../evaluate/evaluation-sample.ts";
import type { SiteEvaluation } from "../../evaluate/evaluation.ts";

/** A test note with its index in the site's scores. Its label may be that of another outcome. */
export interface IndexedOutcome extends PatientOutcome {
  index: number;
}

/** By runs and by subset. The screen's and the exported report mostly have the same subsets, and each takes a bootstrap. */
const aurocCache = new WeakMap<RunScores[], Map<string, IntervalEstimate | null>>();

export function roundMetric(value: number): number {
  return Number(value.toFixed(2));
}

export function roundEstimate({ mean, interval }: IntervalEstimate): IntervalEstimate {
  return { mean: roundMetric(mean), interval: interval && [roundMetric(interval[0]), roundMetric(interval[1])] };
}

/** Returns the selected model's AUROC on `rows` with two decimals, or null unless they have both classes. */
export function estimateSubsetAuroc(evaluation: SiteEvaluation, rows: IndexedOutcome[]): IntervalEstimate | null {
  const { notes, results, selected } = evaluation;
  // The whole test split must have the interval that the rest of the report gives it.
  if (rows.length === notes.length && rows.every(({ index, label }) => label === notes[index]!.label)) {
    const { auroc } = results.find(({ chosen }) => chosen)!;
    return auroc.mean === null ? null : roundEstimate(auroc);
  }
  const estimates = aurocCache.getOrInsertComputed(selected.runs, () => new Map());
  return estimates.getOrInsertComputed(rows.map(({ index, label }) => `${index} ${label}`).join(), () => {
    const indexes = rows.map(({ index }) => index);
    const estimate = estimateExploratoryAuroc(
      rows,
      selected.runs.map((run) => selectScores(run, indexes)),
    );
    return estimate && roundEstimate(estimate);
  });
}
