// Finds the phrases whose presence best accounts for a model's scores. It reads only the scores, so it suits any model.
// The search is stagewise: it takes the word that explains most variance, extends it, and removes the phrase's effect.
import { sum } from "simple-statistics";
import { type CorpusPhrase, listPhraseNotes, type TokenizedCorpus } from "./tokenized-corpus.ts";

export interface MinedPhrase {
  /** The first is the phrase itself. The others are the rest of its passage: phrases in almost the same notes. */
  parts: CorpusPhrase[];
  noteIndices: number[];
  /** The mean score of the notes with the phrase, minus that of the others, after the effects of stronger phrases. */
  effect: number;
}

const MAX_PHRASE_COUNT = 10;
const MAX_PART_COUNT = 6;
/** The search for parts starts from only this many words, the rarest first. */
const MAX_PART_SEED_COUNT = 25;
/** Of the scores' variance. */
const MIN_EXPLAINED_FRACTION = 0.01;
/** A longer phrase is preferred while it keeps this fraction of the variance that the best of its sub-phrases explains. */
const MIN_RETAINED_FRACTION = 0.75;
/** Two phrases are parts of one passage if their presence in notes has at least this correlation. */
const MIN_PART_CORRELATION = 0.8;
/** A part must be in this fraction of the notes that have the phrase. */
const MIN_PART_COVERAGE = 0.7;

/** `residuals` must have a mean of 0. */
function computeGroupEffect(residuals: Float64Array, noteIndices: number[]): { effect: number; sumOfSquares: number } {
  let groupSum = 0;
  for (const noteIndex of noteIndices) groupSum += residuals[noteIndex]!;
  const balance = (noteIndices.length * (residuals.length - noteIndices.length)) / residuals.length;
  return { effect: groupSum / balance, sumOfSquares: groupSum ** 2 / balance };
}

/** Returns the phi coefficient of two sets of notes, or NaN if either has all `noteCount` of them. */
function computePresenceCorrelation(first: Set<number>, second: Set<number>, noteCount: number): number {
  const covariance = noteCount * first.intersection(second).size - first.size * second.size;
  return covariance / Math.sqrt(first.size * (noteCount - first.size) * second.size * (noteCount - second.size));
}

/** Returns `phrase`, followed by the other phrases that are in almost the same notes. */
function findPassageParts(corpus: TokenizedCorpus, phrase: CorpusPhrase, wordIds: number[]): CorpusPhrase[] {
  const phraseNotes = new Set(listPhraseNotes(phrase));
  const minNoteCount = MIN_PART_COVERAGE * phraseNotes.size;
  const parts = [phrase];
  const usedWordIds = new Set(phrase.wordIds);
  const seedWordIds = wordIds
    .filter((wordId) => corpus.notesByWord[wordId]!.length >= minNoteCount)
    .sort((a, b) => corpus.notesByWord[a]!.length - corpus.notesByWord[b]!.length);
  let seedCount = 0;
  for (const wordId of seedWordIds) {
    if (parts.length === MAX_PART_COUNT || seedCount === MAX_PART_SEED_COUNT) break;
    if (usedWordIds.has(wordId)) continue;
    const sharedNotes = corpus.notesByWord[wordId]!.filter((noteIndex) => phraseNotes.has(noteIndex));
    if (sharedNotes.length < minNoteCount) continue;
    seedCount++;
    const isFrequent = (extension: CorpusPhrase) => listPhraseNotes(extension).length >= minNoteCount;
    const longest = corpus.listExtensions(corpus.findPhrase([wordId], sharedNotes), isFrequent).at(-1)!;
    const part = corpus.findPhrase(longest.wordIds);
    const partNotes = new Set(listPhraseNotes(part));
    if (!(computePresenceCorrelation(partNotes, phraseNotes, corpus.noteCount) >= MIN_PART_CORRELATION)) continue;
    parts.push(part);
    for (const partWordId of part.wordIds) usedWordIds.add(partWordId);
  }
  return parts;
}

/**
 * Returns the strongest phrases first. `scores` has a value for each note, and a mean of 0. `isCommon` says whether the
 * notes at some indices are enough to support a phrase.
 */
export function minePhrases(
  corpus: TokenizedCorpus,
  scores: Float64Array,
  isCommon: (noteIndices: number[]) => boolean,
): MinedPhrase[] {
  const residuals = scores.slice();
  const minSumOfSquares = MIN_EXPLAINED_FRACTION * sum(Array.from(scores, (score) => score ** 2));
  const getSumOfSquares = (noteIndices: number[]) => computeGroupEffect(residuals, noteIndices).sumOfSquares;
  const commonWordIds = [...corpus.notesByWord.keys()].filter((wordId) => isCommon(corpus.notesByWord[wordId]!));
  const seedWordIds = new Set(commonWordIds);
  const phrases: MinedPhrase[] = [];
  while (phrases.length < MAX_PHRASE_COUNT) {
    let seed = { wordId: -1, sumOfSquares: minSumOfSquares };
    for (const wordId of seedWordIds) {
      const sumOfSquares = getSumOfSquares(corpus.notesByWord[wordId]!);
      if (sumOfSquares > seed.sumOfSquares) seed = { wordId, sumOfSquares };
    }
    if (seed.wordId < 0) break;

    const candidates = corpus
      .listExtensions(corpus.findPhrase([seed.wordId]), (extension) => isCommon(listPhraseNotes(extension)))
      .map((phrase) => ({ phrase, sumOfSquares: getSumOfSquares(listPhraseNotes(phrase)) }));
    const maxSumOfSquares = Math.max(...candidates.map(({ sumOfSquares }) => sumOfSquares));
    const { phrase } = candidates.findLast(
      ({ sumOfSquares }) => sumOfSquares >= MIN_RETAINED_FRACTION * maxSumOfSquares,
    )!;
    const noteIndices = listPhraseNotes(phrase);
    const parts = findPassageParts(corpus, phrase, commonWordIds);
    const { effect } = computeGroupEffect(residuals, noteIndices);
    phrases.push({ parts, noteIndices, effect });

    for (const wordId of parts.flatMap(({ wordIds }) => wordIds)) seedWordIds.delete(wordId);
    const meanEffect = (effect * noteIndices.length) / residuals.length;
    for (let noteIndex = 0; noteIndex < residuals.length; noteIndex++) residuals[noteIndex]! += meanEffect;
    for (const noteIndex of noteIndices) residuals[noteIndex]! -= effect;
  }
  return phrases;
}
