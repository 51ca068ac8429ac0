// Reviews the phrases that the main text model relies on, and marks those that dominate its gain over the coded fields.
// Such a phrase is often written after the discharge, although it does not state the outcome as label leakage does.
import { isDeepStrictEqual } from "node:util";
import { mean, variance } from "simple-statistics";
import { listCoveredRows } from "../../classify/example-repository.ts";
import { findSectionHeading } from "../../cohort/excluded-text/sections.ts";
import { listUserExclusions } from "../../cohort/excluded-text/user-exclusions.ts";
import { formatStratifiedAurocTitle } from "../../evaluate/calendar-periods.ts";
import type { SiteModels } from "../../evaluate/study-evaluation.ts";
import { createTextReader } from "../../ingest/repositories/record-repository.ts";
import { hashToFraction } from "../../lib/hash.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import { fitUnivariateLogistic } from "../../statistics/logistic.ts";
import type { Database } from "../../storage/study.ts";
import {
  computeResiduals,
  createAurocCalculator,
  type HeldOutTextScores,
  loadHeldOutTextScores,
  type ScoredNote,
} from "./held-out-text-scores.ts";
import { type MinedPhrase, minePhrases } from "./phrase-mining.ts";
import { phraseReviewCache } from "./review-repository.ts";
import type { PhraseExample, PhraseReview, StrongPhrase, TextGain } from "./review-types.ts";
import { type CorpusPhrase, type PhraseOccurrence, TokenizedCorpus } from "./tokenized-corpus.ts";

/** A larger study is sampled, which bounds the search's time and memory. */
const MAX_SEARCHED_CHARACTERS = 20_000_000;
const MAX_SEARCHED_NOTES = 10_000;
/** A phrase is stored with the user's decision, so it must not be particular to a few patients. */
const MIN_PATIENT_COUNT = 11;
/** In log odds. The scores of a model that ignores text still differ a little between folds. */
const MIN_PHRASE_EFFECT = 0.05;
const EXAMPLE_COUNT = 3;
const SECTION_SAMPLE_SIZE = 25;
/** In characters, on each side of a phrase. */
const CONTEXT_LENGTH = 90;

/** A phrase is dominant if it passes all four. A clinical risk factor seldom has an odds ratio above 3. */
const MIN_TEXT_GAIN = 0.03;
const MIN_AUROC_DROP = 0.015;
const MIN_GAIN_FRACTION = 0.2;
const MIN_ODDS_RATIO = 4;
/** Shrinks the log odds ratio of a rare phrase, and keeps that of a perfect one finite. */
const ODDS_RATIO_PENALTY = 1;

function computeTextGain({ auroc, baselineAuroc }: TextGain): number {
  return auroc - (baselineAuroc ?? 0.5);
}

function sampleNotes(notes: ScoredNote[]): ScoredNote[] {
  const fraction =
    Math.min(MAX_SEARCHED_NOTES, MAX_SEARCHED_CHARACTERS / mean(notes.map(({ length }) => length))) / notes.length;
  return fraction >= 1 ? notes : notes.filter(({ note_id }) => hashToFraction("phrases", note_id) < fraction);
}

/** Whether the notes at `noteIndices` are of enough patients, and leave enough other notes to compare with. */
function isCommon(notes: ScoredNote[], noteIndices: number[]): boolean {
  if (notes.length - noteIndices.length < MIN_PATIENT_COUNT) return false;
  const patientIds = new Set<string>();
  return noteIndices.some((index) => patientIds.add(notes[index]!.patient_id).size >= MIN_PATIENT_COUNT);
}

function collapseWhitespace(text: string): string {
  return text.replaceAll(/\s+/g, " ");
}

function buildExample(
  corpus: TokenizedCorpus,
  notes: ScoredNote[],
  occurrence: PhraseOccurrence,
  wordCount: number,
): PhraseExample {
  const text = corpus.getText(occurrence.noteIndex);
  const { start, end } = corpus.getSpan(occurrence, wordCount);
  const before = collapseWhitespace(text.slice(Math.max(0, start - CONTEXT_LENGTH), start));
  const after = collapseWhitespace(text.slice(end, end + CONTEXT_LENGTH));
  return {
    noteId: notes[occurrence.noteIndex]!.note_id,
    before: start > CONTEXT_LENGTH ? before.replace(/^\S*/, "…") : before,
    match: collapseWhitespace(text.slice(start, end)),
    after: end + CONTEXT_LENGTH < text.length ? after.replace(/\S*$/, "…") : after,
  };
}

/** Returns at most `count` occurrences, evenly spaced among the notes. */
function sampleOccurrences({ occurrences }: CorpusPhrase, count: number): PhraseOccurrence[] {
  const stride = Math.ceil(occurrences.length / count);
  return occurrences.filter((_, index) => index % stride === 0);
}

function findCommonSection(corpus: TokenizedCorpus, phrase: CorpusPhrase): string | null {
  const headings = sampleOccurrences(phrase, SECTION_SAMPLE_SIZE).map((occurrence) =>
    findSectionHeading(corpus.getText(occurrence.noteIndex), corpus.getSpan(occurrence, 1).start),
  );
  const groups = [...Map.groupBy(headings, (heading) => heading).values()];
  return groups.find(({ length }) => length > headings.length / 2)?.[0] ?? null;
}

function describePhrases(
  corpus: TokenizedCorpus,
  notes: ScoredNote[],
  phrases: MinedPhrase[],
  textGain: number,
): StrongPhrase[] {
  const { computeAuroc } = createAurocCalculator(notes);
  const auroc = computeAuroc(notes.map(({ logOdds }) => logOdds));
  const labels = notes.map(({ label }) => label);
  const offsets = notes.map(({ baselineLogOdds }) => baselineLogOdds);
  return phrases.map(({ parts, noteIndices, effect }) => {
    const phrase = parts[0]!;
    const presence = notes.map(() => 0);
    for (const index of noteIndices) presence[index] = 1;
    // The coded fields can predict the phrase in part. Only the rest of its presence is the text's (Frisch-Waugh-Lovell).
    const presenceResiduals = computeResiduals(presence, offsets);
    const coefficient = (effect * variance(presence)) / variance(presenceResiduals);
    const scoresWithout = notes.map(({ logOdds }, index) => logOdds - coefficient * presenceResiduals[index]!);
    const aurocDrop = auroc - computeAuroc(scoresWithout) || 0;
    const fit = fitUnivariateLogistic(presence, labels, { offsets, slopePenalty: ODDS_RATIO_PENALTY });
    return {
      texts: parts.map((part) => buildExample(corpus, notes, part.occurrences[0]!, part.wordIds.length).match),
      section: findCommonSection(corpus, phrase),
      increasesRisk: effect > 0,
      noteCount: noteIndices.length,
      rateWith: mean(labels.filter((_, index) => presence[index])),
      rateWithout: mean(labels.filter((_, index) => !presence[index])),
      aurocDrop,
      isDominant:
        textGain >= MIN_TEXT_GAIN &&
        aurocDrop >= Math.max(MIN_AUROC_DROP, MIN_GAIN_FRACTION * textGain) &&
        Math.abs(fit?.slope ?? 0) >= Math.log(MIN_ODDS_RATIO),
      examples: sampleOccurrences(phrase, EXAMPLE_COUNT).map((occurrence) =>
        buildExample(corpus, notes, occurrence, phrase.wordIds.length),
      ),
    };
  });
}

function buildPhraseReview(db: Database, scores: HeldOutTextScores): PhraseReview {
  const notes = sampleNotes(scores.notes);
  const bodyIdByNoteId = new Map(listCoveredRows(db).map(({ note_id, body_id }) => [note_id, body_id]));
  const readText = createTextReader(db);
  const corpus = new TokenizedCorpus(notes.map(({ note_id }) => readText(bodyIdByNoteId.get(note_id)!)));
  const meanEffect = mean(notes.map(({ textEffect }) => textEffect));
  const effects = Float64Array.from(notes, ({ textEffect }) => textEffect - meanEffect);
  const phrases = minePhrases(corpus, effects, (noteIndices) => isCommon(notes, noteIndices)).filter(
    ({ effect }) => Math.abs(effect) >= MIN_PHRASE_EFFECT,
  );

  const exclusions = listUserExclusions(db);
  const lastReview = phraseReviewCache.read(db) ?? null;
  const isRepeat = lastReview && isDeepStrictEqual(lastReview.exclusions, exclusions);
  return {
    modelTitle: scores.modelTitle,
    aurocTitle: formatStratifiedAurocTitle(scores.periodMonths),
    auroc: scores.auroc,
    baselineAuroc: scores.baselineAuroc,
    noteCount: notes.length,
    exclusions,
    previous:
      isRepeat || !lastReview
        ? null
        : { auroc: lastReview.auroc, baselineAuroc: lastReview.baselineAuroc, exclusions: lastReview.exclusions },
    phrases: describePhrases(corpus, notes, phrases, computeTextGain(scores)),
  };
}

/** Does nothing if the stored review is current, or if text gains less than `minTextGain`. */
function updatePhraseReview(db: Database, sites: SiteModels[], progress: ProgressReporter, minTextGain: number): void {
  if (phraseReviewCache.getStatus(db) === "current") return;
  const inputHashes = phraseReviewCache.hashInputs(db);
  const scores = loadHeldOutTextScores(db, sites);
  if (scores && computeTextGain(scores) < minTextGain) return;
  progress.startPhase("Finding the strongest phrases", 0);
  phraseReviewCache.write(db, scores ? buildPhraseReview(db, scores) : null, inputHashes);
}

export function reviewPhrases(db: Database, sites: SiteModels[], progress: ProgressReporter): void {
  updatePhraseReview(db, sites, progress, -Infinity);
}

/** Makes `countUnreviewedPhrases` current. It skips the search if text gains too little for a phrase to be dominant. */
export function detectDominantPhrases(db: Database, sites: SiteModels[], progress: ProgressReporter): void {
  updatePhraseReview(db, sites, progress, MIN_TEXT_GAIN);
}
