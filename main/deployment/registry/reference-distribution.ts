// Statistics of a model's training notes: the baseline for outlier detection in scoring and for data drift in monitoring.
import { mean, quantile, sampleStandardDeviation } from "simple-statistics";
import { WordCounter } from "../../classify/linear/word-counter.ts";
import { MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import { countPatientsByWord } from "./patient-frequency.ts";

/** The statistics of one note. Words that contain a digit are not counted. */
export interface NoteStatistics {
  wordCount: number;
  /** The out-of-vocabulary rate: the fraction of the words that are not in the reference vocabulary. */
  oovRate: number;
  /** 1 if any of the note's summaries has a quality flag, and otherwise 0. Its mean over notes is a rate. */
  qualityFlagRate: number;
}

interface ReferenceMoments {
  mean: number;
  sd: number;
}

/** It is exported with the model, so every number is rounded and the vocabulary has no rare word. */
export interface ReferenceDistribution extends Record<keyof NoteStatistics, ReferenceMoments> {
  /** The most frequent words, in alphabetical order. */
  vocabulary: string[];
  /** A note with a word count outside this range is an outlier. */
  wordCountRange: [min: number, max: number];
  /** The sample size of the moments, to one significant digit. */
  noteCount: number;
}

export type OutlierFlag = "short" | "long" | "unfamiliar";

/** This many words cover about 90% of clinical text, and are few enough for the user to review before export. */
const MAX_VOCABULARY_SIZE = 2000;
/** Limits the memory of a measurer's count matrix. */
const MAX_BUFFERED_NOTES = 256;
/** With fewer notes, the same ones give the vocabulary and the moments. */
const MIN_NOTES_TO_SPLIT = 4;

/** Dates, doses and ids differ in every note, so they do not indicate a change of language. */
function hasDigit(word: string): boolean {
  return /\d/.test(word);
}

export function createTextMeasurer(vocabulary: string[]): (text: string) => Omit<NoteStatistics, "qualityFlagRate"> {
  // The words of `vocabulary` take the first columns, so every later column is out of vocabulary.
  const counter = new WordCounter(vocabulary);
  const hasDigitByColumn: boolean[] = [];
  return (text) => {
    counter.addText(text);
    const { rowOffsets, columns, values } = counter.getMatrix();
    let wordCount = 0;
    let oovCount = 0;
    for (let offset = rowOffsets.at(-2)!; offset < rowOffsets.at(-1)!; offset++) {
      const column = columns[offset]!;
      if ((hasDigitByColumn[column] ??= hasDigit(counter.vocabulary[column]!))) continue;
      wordCount += values[offset]!;
      if (column >= vocabulary.length) oovCount += values[offset]!;
    }
    if (rowOffsets.length > MAX_BUFFERED_NOTES) counter.clear();
    return { wordCount, oovRate: wordCount > 0 ? oovCount / wordCount : 0 };
  };
}

/** Two digits are precise enough for a comparison, and too coarse to reveal one patient's value. */
export function roundToTwoSignificantDigits(value: number): number {
  return Number(value.toPrecision(2));
}

function buildVocabulary(patientTexts: string[]): string[] {
  return [...countPatientsByWord(patientTexts)]
    .filter(([word, patientCount]) => patientCount >= MIN_CELL_SIZE && !hasDigit(word))
    .sort(([, firstCount], [, secondCount]) => secondCount - firstCount)
    .slice(0, MAX_VOCABULARY_SIZE)
    .map(([word]) => word)
    .sort();
}

function computeMoments(values: number[], meanDecimals: number): ReferenceMoments {
  return {
    mean: Number(mean(values).toFixed(meanDecimals)),
    sd: roundToTwoSignificantDigits(values.length > 1 ? sampleStandardDeviation(values) : 0),
  };
}

/**
 * `notes` must have one note for each patient. Half of them give the vocabulary, and the other half are measured against it,
 * so that the out-of-vocabulary rate is a held-out one, as that of a new note is.
 */
export function computeReferenceDistribution(
  notes: { getText: () => string; hasQualityFlag: boolean }[],
): ReferenceDistribution {
  const selectHalf = (parity: number) =>
    notes.filter((_, index) => notes.length < MIN_NOTES_TO_SPLIT || index % 2 === parity);
  const vocabulary = buildVocabulary(selectHalf(0).map(({ getText }) => getText()));
  const heldOutNotes = selectHalf(1);
  const measureText = createTextMeasurer(vocabulary);
  const measurements = heldOutNotes.map(({ getText }) => measureText(getText()));
  const wordCounts = measurements.map(({ wordCount }) => wordCount);
  const oovRates = measurements.map(({ oovRate }) => oovRate);
  const qualityFlags = heldOutNotes.map(({ hasQualityFlag }) => Number(hasQualityFlag));
  const qualityFlagRate = computeMoments(qualityFlags, 2);
  return {
    vocabulary,
    wordCountRange: [
      roundToTwoSignificantDigits(quantile(wordCounts, 0.05) / 2),
      roundToTwoSignificantDigits(4 * quantile(wordCounts, 0.95)),
    ],
    noteCount: Number(heldOutNotes.length.toPrecision(1)),
    wordCount: computeMoments(wordCounts, 0),
    oovRate: computeMoments(oovRates, 3),
    // The deviation of an indicator determines its mean, so it is rounded further.
    qualityFlagRate: { ...qualityFlagRate, sd: Number(qualityFlagRate.sd.toFixed(1)) },
  };
}

export function detectOutliers(
  { wordCount, oovRate }: NoteStatistics,
  reference: ReferenceDistribution,
): OutlierFlag[] {
  const [minWordCount, maxWordCount] = reference.wordCountRange;
  if (wordCount < minWordCount) return ["short"];
  const flags: OutlierFlag[] = [];
  if (wordCount > maxWordCount) flags.push("long");
  // The threshold is midway between the reference rate and 1.
  if (oovRate > (1 + reference.oovRate.mean) / 2) flags.push("unfamiliar");
  return flags;
}
