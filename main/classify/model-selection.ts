import { isDeepStrictEqual } from "node:util";
import { mean } from "simple-statistics";
import { computeAuroc, computeAurocStandardError, computeDeLongZ } from "../statistics/ranking.ts";

/** One run's scores on train or dev notes that it was not fitted on. The arrays are parallel. */
export interface HeldOutScores {
  noteIds: string[];
  scores: number[];
  labels: number[];
}

export interface SelectionCandidate {
  selectionScore: number;
  /** The priority of the model's family, or 0. */
  priority: number;
  /** Those of the seed that scores new notes. */
  heldOut: HeldOutScores;
}

/** DeLong's z that overrides the priority. Among a dozen models, one often leads by less through chance alone. */
const MIN_OVERRIDE_Z_SCORE = 2;

/**
 * Returns the mean held-out AUROC over the seeds, minus one standard error, or -Infinity if it is undefined. A linear model
 * is scored out of fold on train and dev, and an encoder on dev alone, so the deduction keeps a small dev split from winning by chance.
 */
export function computeSelectionScore(scoresBySeed: HeldOutScores[]): number {
  const aurocs = scoresBySeed.map(({ scores, labels }) => computeAuroc(scores, labels));
  if (!aurocs.every((auroc) => auroc !== undefined)) return -Infinity;
  const { labels } = scoresBySeed[0]!;
  const positiveCount = labels.filter(Boolean).length;
  // The standard error is taken at an AUROC of 0.5, because the formula gives 0 for a perfect AUROC on three notes.
  return mean(aurocs) - computeAurocStandardError(0.5, positiveCount, labels.length - positiveCount);
}

/** Returns DeLong's z for the AUROC of `challenger` minus that of `incumbent`, on the notes that both have scored. */
function computePairedZScore(challenger: HeldOutScores, incumbent: HeldOutScores): number {
  if (isDeepStrictEqual(challenger.noteIds, incumbent.noteIds))
    return computeDeLongZ(challenger.scores, incumbent.scores, challenger.labels);
  const incumbentScores = new Map(incumbent.noteIds.map((noteId, index) => [noteId, incumbent.scores[index]!]));
  const filterShared = <Value>(values: Value[]) =>
    values.filter((_, index) => incumbentScores.has(challenger.noteIds[index]!));
  return computeDeLongZ(
    filterShared(challenger.scores),
    filterShared(challenger.noteIds).map((noteId) => incumbentScores.get(noteId)!),
    filterShared(challenger.labels),
  );
}

/**
 * Returns the candidate with the highest priority, unless another is significantly better on the same notes. If none has
 * a priority, returns the one with the highest selection score. `candidates` must not be empty.
 */
export function selectModel<Candidate extends SelectionCandidate>(candidates: Candidate[]): Candidate {
  // Two scores of -Infinity differ by NaN, which counts as a tie.
  const ranked = candidates.toSorted((a, b) => b.priority - a.priority || b.selectionScore - a.selectionScore || 0);
  const incumbent = ranked[0]!;
  if (incumbent.priority === 0) return incumbent;
  let best = { candidate: incumbent, zScore: MIN_OVERRIDE_Z_SCORE };
  for (const candidate of ranked.slice(1)) {
    const zScore = computePairedZScore(candidate.heldOut, incumbent.heldOut);
    if (zScore > best.zScore) best = { candidate, zScore };
  }
  return best.candidate;
}
