// The held-out scores of the study's main text model beside those of the coded fields alone.
import { mean, sampleCovariance, sampleVariance } from "simple-statistics";
import { computeLogOdds } from "../../classify/calibration.ts";
import { formatCandidateTitle } from "../../classify/families.ts";
import { assignCalendarPeriods } from "../../evaluate/calendar-periods.ts";
import { type IncludedNote, listIncludedNotes } from "../../evaluate/evaluation-repository.ts";
import { createEvaluationSample } from "../../evaluate/evaluation-sample.ts";
import type { SiteModels } from "../../evaluate/study-evaluation.ts";
import { formatList } from "../../lib/format.ts";
import { computeStratifiedAuroc } from "../../statistics/stratified-auroc.ts";
import type { Database } from "../../storage/study.ts";
import type { TextGain } from "./review-types.ts";

type SiteCandidate = SiteModels["selected"];

export interface ScoredNote extends IncludedNote {
  /** Calibrated, from a fit that excluded the patient. */
  logOdds: number;
  /** The same from the history model, or 0 without one. */
  baselineLogOdds: number;
  /** The part of `logOdds` that the site and `baselineLogOdds` do not predict. */
  textEffect: number;
}

export interface HeldOutTextScores extends TextGain {
  modelTitle: string;
  periodMonths: number | null;
  notes: ScoredNote[];
}

/** Returns the calibrated held-out log odds of the candidate's first seed, by note id. */
export function getHeldOutLogOdds({ heldOut, seedRuns }: SiteCandidate): Map<string, number> {
  const calibration = seedRuns[0]!.calibration ?? { intercept: 0, slope: 1 };
  return new Map(heldOut.noteIds.map((noteId, index) => [noteId, computeLogOdds(heldOut.scores[index]!, calibration)]));
}

/** Prefers the joint model, because the report's answer about text rests on it. */
function selectTextModel({ candidates, selected }: SiteModels): SiteCandidate | undefined {
  // The difference of two infinite scores is NaN.
  const rankedCandidates = candidates.toSorted((a, b) => b.selectionScore - a.selectionScore || 0);
  return [...candidates.filter(({ model }) => model === "joint"), selected, ...rankedCandidates].find(
    ({ seedRuns, heldOut }) => seedRuns[0]!.spec.trainingData.textInputs.length > 0 && heldOut.noteIds.length > 1,
  );
}

/** Returns the residuals of the least-squares regression of `values` on `predictor`, which may be constant. */
export function computeResiduals(values: number[], predictor: number[]): number[] {
  const predictorVariance = sampleVariance(predictor);
  const slope = predictorVariance > 0 ? sampleCovariance(values, predictor) / predictorVariance : 0;
  const intercept = mean(values) - slope * mean(predictor);
  return values.map((value, index) => value - intercept - slope * predictor[index]!);
}

function scoreSiteNotes(
  textModel: SiteCandidate,
  baselineModel: SiteCandidate | undefined,
  notesById: Map<string, IncludedNote>,
) {
  const baselineByNoteId = baselineModel && getHeldOutLogOdds(baselineModel);
  const notes = Array.from(getHeldOutLogOdds(textModel), ([noteId, logOdds]) => ({
    ...notesById.get(noteId)!,
    logOdds,
    baselineLogOdds: baselineByNoteId?.get(noteId) ?? 0,
  }));
  const textEffects = computeResiduals(
    notes.map(({ logOdds }) => logOdds),
    notes.map(({ baselineLogOdds }) => baselineLogOdds),
  );
  return notes.map((note, index): ScoredNote => ({ ...note, textEffect: textEffects[index]! }));
}

/** The calculator takes one score for each of `notes`, and compares only notes of the same site and calendar period. */
export function createAurocCalculator(notes: IncludedNote[]) {
  const { periodMonths, periodIndices } = assignCalendarPeriods(notes);
  const indexByStratum = new Map<string, number>();
  const strata = Int32Array.from(notes, ({ site }, index) =>
    indexByStratum.getOrInsert(`${periodIndices[index]} ${site}`, indexByStratum.size),
  );
  const { labels, patientIndices } = createEvaluationSample(notes);
  const computeAuroc = (scores: number[]) =>
    computeStratifiedAuroc(Float64Array.from(scores), { labels, strata, clusters: patientIndices }).auroc;
  return { periodMonths, computeAuroc };
}

/** Returns undefined if no model reads text, or if its held-out notes give no AUROC. */
export function loadHeldOutTextScores(db: Database, sites: SiteModels[]): HeldOutTextScores | undefined {
  const modelPairs = sites.flatMap((site) => {
    const textModel = selectTextModel(site);
    return textModel ? { textModel, baselineModel: site.candidates.find(({ model }) => model === "history") } : [];
  });
  const notesById = new Map(listIncludedNotes(db).map((note) => [note.note_id, note]));
  const notes = modelPairs.flatMap(({ textModel, baselineModel }) =>
    scoreSiteNotes(textModel, baselineModel, notesById),
  );
  const { periodMonths, computeAuroc } = createAurocCalculator(notes);
  const auroc = computeAuroc(notes.map(({ logOdds }) => logOdds));
  if (Number.isNaN(auroc)) return undefined;
  const hasBaseline = modelPairs.every(({ baselineModel }) => baselineModel);
  return {
    modelTitle: formatList(new Set(modelPairs.map(({ textModel }) => formatCandidateTitle(textModel)))),
    periodMonths,
    auroc,
    baselineAuroc: hasBaseline ? computeAuroc(notes.map(({ baselineLogOdds }) => baselineLogOdds)) : null,
    notes,
  };
}
