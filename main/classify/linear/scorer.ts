import { sum } from "simple-statistics";
import { sigmoid } from "../../statistics/logistic.ts";
import type { NoteFeatures } from "../features.ts";
import type { Scorer, WordAttribution } from "../scorer.ts";
import { isContentWord } from "./content-words.ts";
import type { CountTransform } from "./tf-idf.ts";
import { WordCounter } from "./word-counter.ts";

/** Clearing the counter costs a pass over its whole vocabulary, so it is done only after this many rows. */
const MAX_COUNTER_ROWS = 1024;
/** Occluding every word leaves a rounding error, which normalization must not amplify. */
const MIN_SQUARED_NORM = 1e-6;
/** For each sign. */
const ABSENT_WORD_COUNT = 3;

interface LinearTextModel {
  /** Each word gets its maximum count over these inputs, as in training. */
  textInputs: string[];
  vocabulary: string[];
  /** One per word, followed by the intercept. */
  weights: Float32Array;
  /** Each word's mean feature value in training. A state from an earlier release has none, so its reference is an empty text. */
  means?: Float32Array;
  transform: CountTransform;
  /** Returns the coded fields' contribution to each note's log odds. */
  computeOffsets?: (notes: NoteFeatures[]) => number[];
}

/** The dot product of a note's unnormalized word features with the weights, and their squared norm. */
interface FeatureSums {
  dotProduct: number;
  squaredNorm: number;
}

function countOccurrences(text: string, span: string): number {
  if (span === "") return 0;
  let count = 0;
  for (let index = text.indexOf(span); index >= 0; index = text.indexOf(span, index + span.length)) count++;
  return count;
}

export function createLinearScorer({
  textInputs,
  vocabulary,
  weights,
  means,
  transform,
  computeOffsets,
}: LinearTextModel): Scorer {
  const { getValue, isNormalized } = transform;
  const counter = new WordCounter(vocabulary);
  let counterRowCount = 0;
  // The current note: its nonzero columns, its counts in each text, and their maximum.
  const noteColumns: number[] = [];
  const countsByText = textInputs.map(() => new Float32Array(vocabulary.length));
  const maxCounts = new Float32Array(vocabulary.length);

  /** Calls `visit` for each distinct word of each text, except words outside the vocabulary, which have no weight. */
  const visitWords = (texts: string[], visit: (textIndex: number, column: number, count: number) => void) => {
    if (counterRowCount > MAX_COUNTER_ROWS) {
      counter.clear();
      counterRowCount = 0;
    }
    for (const text of texts) counter.addText(text);
    const { rowOffsets, columns, values } = counter.getMatrix();
    for (let textIndex = 0; textIndex < texts.length; textIndex++) {
      const row = counterRowCount++;
      for (let k = rowOffsets[row]!; k < rowOffsets[row + 1]!; k++)
        if (columns[k]! < vocabulary.length) visit(textIndex, columns[k]!, values[k]!);
    }
  };

  /** Makes the note with these texts the current one. */
  const loadNote = (texts: string[]): FeatureSums => {
    for (const counts of [maxCounts, ...countsByText]) for (const column of noteColumns) counts[column] = 0;
    noteColumns.length = 0;
    visitWords(texts, (textIndex, column, count) => {
      if (maxCounts[column] === 0) noteColumns.push(column);
      countsByText[textIndex]![column] = count;
      maxCounts[column] = Math.max(maxCounts[column]!, count);
    });
    const sums = { dotProduct: 0, squaredNorm: 0 };
    for (const column of noteColumns) {
      const value = getValue(maxCounts[column]!, column);
      sums.dotProduct += weights[column]! * value;
      sums.squaredNorm += value * value;
    }
    return sums;
  };

  const intercept = weights[vocabulary.length]!;
  const computeMargin = ({ dotProduct, squaredNorm }: FeatureSums) => {
    if (!isNormalized) return intercept + dotProduct;
    return squaredNorm > MIN_SQUARED_NORM ? intercept + dotProduct / Math.sqrt(squaredNorm) : intercept;
  };
  const getTexts = (note: NoteFeatures) => textInputs.map((input) => note.getText(input));

  const getMeanTerm = (column: number) => weights[column]! * (means?.[column] ?? 0);
  let meanTerms: { sum: number; ascendingColumns: number[] } | undefined;
  const getMeanTerms = () => {
    if (meanTerms) return meanTerms;
    const ascendingColumns = [...vocabulary.keys()]
      .filter((column) => getMeanTerm(column) !== 0)
      .sort((a, b) => getMeanTerm(a) - getMeanTerm(b));
    meanTerms = { sum: sum(ascendingColumns.map(getMeanTerm)), ascendingColumns };
    return meanTerms;
  };

  /** Returns the content words that the current note lacks and that have the largest mean terms of `sign`. */
  const findAbsentWords = (sign: 1 | -1): WordAttribution["absentWords"] => {
    const { ascendingColumns } = getMeanTerms();
    const absentWords = [];
    for (let rank = 0; rank < ascendingColumns.length && absentWords.length < ABSENT_WORD_COUNT; rank++) {
      const column = ascendingColumns.at(sign < 0 ? rank : -1 - rank)!;
      if (Math.sign(getMeanTerm(column)) !== sign) break;
      const word = vocabulary[column]!;
      if (maxCounts[column] === 0 && isContentWord(word)) absentWords.push({ word, term: -getMeanTerm(column) });
    }
    return absentWords;
  };

  /** By column: the number of spans that contain the word. It is all zeros between calls. */
  const spanCounts = new Int32Array(vocabulary.length);
  const attributeWords = (note: NoteFeatures, spans: string[]): WordAttribution => {
    const { squaredNorm } = loadNote(getTexts(note));
    const scale = isNormalized ? 1 / Math.sqrt(Math.max(squaredNorm, MIN_SQUARED_NORM)) : 1;
    const getTerm = (column: number) =>
      weights[column]! * getValue(maxCounts[column]!, column) * scale - getMeanTerm(column);
    // Parallel arrays, with an entry for each distinct word of each span.
    const entrySpans: number[] = [];
    const entryColumns: number[] = [];
    visitWords(spans, (spanIndex, column) => {
      if (maxCounts[column] === 0) return;
      entrySpans.push(spanIndex);
      entryColumns.push(column);
      spanCounts[column]!++;
    });
    const spanTerms = spans.map(() => 0);
    for (let entry = 0; entry < entryColumns.length; entry++) {
      const column = entryColumns[entry]!;
      spanTerms[entrySpans[entry]!]! += getTerm(column) / spanCounts[column]!;
    }
    let unassignedTerm = 0;
    let absenceTerm = -getMeanTerms().sum;
    for (const column of noteColumns) {
      absenceTerm += getMeanTerm(column);
      if (spanCounts[column] === 0) unassignedTerm += getTerm(column);
      spanCounts[column] = 0;
    }
    return { spanTerms, unassignedTerm, absenceTerm, absentWords: [...findAbsentWords(-1), ...findAbsentWords(1)] };
  };

  return {
    textInputs,
    attributeWords,
    async score(notes) {
      const offsets = computeOffsets?.(notes);
      return notes.map((note, index) => sigmoid(computeMargin(loadNote(getTexts(note))) + (offsets?.[index] ?? 0)));
    },
    /** Updates the sums for each span's words only, so a long note is not recounted for each of its sentences. */
    async scoreOcclusions(note, spans) {
      const texts = getTexts(note);
      const offset = computeOffsets?.([note])[0] ?? 0;
      const noteSums = loadNote(texts);
      const occlusions = spans.map((span) => ({
        ...noteSums,
        occurrencesByText: texts.map((text) => countOccurrences(text, span)),
      }));
      visitWords(spans, (spanIndex, column, countInSpan) => {
        const occlusion = occlusions[spanIndex]!;
        let remainingCount = 0;
        for (let textIndex = 0; textIndex < texts.length; textIndex++) {
          const removedCount = occlusion.occurrencesByText[textIndex]! * countInSpan;
          remainingCount = Math.max(remainingCount, countsByText[textIndex]![column]! - removedCount);
        }
        const oldValue = getValue(maxCounts[column]!, column);
        const newValue = getValue(remainingCount, column);
        occlusion.dotProduct += weights[column]! * (newValue - oldValue);
        occlusion.squaredNorm += newValue * newValue - oldValue * oldValue;
      });
      return occlusions.map((sums) => sigmoid(computeMargin(sums) + offset));
    },
  };
}
