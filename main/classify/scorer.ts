import type { NoteFeatures } from "./features.ts";

/** The number of notes to pass to `score` at a time. A scorer may hold all their texts in memory. */
export const SCORING_BATCH_SIZE = 256;

/** Additive terms of a linear model's logit, each relative to the average training note. */
export interface WordAttribution {
  /** One for each span. A word's term is divided equally among the spans that contain it. */
  spanTerms: number[];
  /** The sum over the note's words that are in no span. */
  unassignedTerm: number;
  /** The sum over the vocabulary's words that the note lacks. */
  absenceTerm: number;
  /** The absent content words with the largest terms of each sign. `absenceTerm` also counts function words and numbers. */
  absentWords: { word: string; term: number }[];
}

/** A loaded model's inference interface. */
export interface Scorer {
  /** The text inputs that the model reads. */
  textInputs: string[];
  /** The coded fields that the model reads. */
  codedFields?: string[];
  /** Returns each note's uncalibrated probability, as in training. */
  score(notes: NoteFeatures[]): Promise<number[]>;
  /** Returns one probability per span: that of `note` with every occurrence of the span removed from its texts. */
  scoreOcclusions(note: NoteFeatures, spans: string[]): Promise<number[]>;
  /** Present if the logit is linear in word features. Each of `spans` must be a part of one of the note's texts. */
  attributeWords?(note: NoteFeatures, spans: string[]): WordAttribution;
  /** Whether one of the note's texts exceeds the model's maximum length. Absent if it has none. */
  isTruncated?(note: NoteFeatures): boolean;
  /** For an ensemble: the scorer of each base model, in order, with the weight of its logit. */
  members?: { scorer: Scorer; weight: number }[];
}
