// Disclosure control for the comparison of the selected model with the hospital's own risk scores.
import type { IntervalEstimate } from "../../evaluate/bootstrap.ts";
import { type AdjustedDifference, applyHolmProcedure } from "../../evaluate/comparisons.ts";
import type { DisclosedCount, DisclosureControl } from "../../evaluate/disclosure.ts";
import { selectScores } from "../../evaluate/evaluation-sample.ts";
import type { SiteEvaluation } from "../../evaluate/evaluation.ts";
import { HOSPITAL_SCORE_MODEL } from "../../evaluate/hospital-scores.ts";
import { compareScores } from "../../evaluate/paired-comparison.ts";
import { roundMetric } from "./rounded-estimates.ts";

/** On the test notes that have the score. The AUROCs are within calendar periods. */
export interface HospitalScoreComparison {
  site: string;
  column: string;
  noteCount: DisclosedCount;
  periodMonths: number | null;
  scoreAuroc: number;
  selectedAuroc: number;
  /** The selected model minus the score. */
  difference: IntervalEstimate;
  verdict: AdjustedDifference["verdict"];
}

/** `columns` are in the order of the notes' `hospitalScores`. A score that too few test patients have is omitted. */
export function discloseHospitalScores(
  { site, notes, selected }: SiteEvaluation,
  columns: string[],
  disclosure: DisclosureControl,
): HospitalScoreComparison[] {
  return columns.flatMap((column, columnIndex): HospitalScoreComparison[] => {
    const indexes = notes.flatMap((note, index) => (note.hospitalScores?.[columnIndex] === undefined ? [] : [index]));
    const scoredNotes = indexes.map((index) => notes[index]!);
    if (scoredNotes.length === 0 || !disclosure.canReportMetrics(scoredNotes)) return [];
    const probabilities = Float64Array.from(scoredNotes, (note) => note.hospitalScores![columnIndex]!);
    const test = compareScores(
      scoredNotes,
      { ...selected, runs: selected.runs.map((run) => selectScores(run, indexes)) },
      { model: HOSPITAL_SCORE_MODEL, input: column, runs: [{ probabilities, risks: undefined }] },
    );
    if (!test) return [];
    const { verdict, adjusted_interval: interval } = applyHolmProcedure([test])[0]!;
    return [
      {
        site,
        column,
        noteCount: scoredNotes.length === notes.length ? notes.length : disclosure.roundCount(scoredNotes),
        periodMonths: test.periodMonths,
        scoreAuroc: roundMetric(test.secondAuroc),
        selectedAuroc: roundMetric(test.firstAuroc),
        difference: { mean: test.difference, interval },
        verdict,
      },
    ];
  });
}
