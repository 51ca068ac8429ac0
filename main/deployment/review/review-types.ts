// What the Review screen shows. The renderer imports this file. All of it comes from the train and dev splits.
import type { RiskBreakdown, RiskContribution } from "../scoring/risk-breakdown.ts";

export interface PhraseExample {
  noteId: string;
  before: string;
  match: string;
  after: string;
}

export interface StrongPhrase {
  /** The phrase, and any others that are in almost the same notes. They are kept or excluded together. */
  texts: string[];
  /** The heading under which it most often stands. */
  section: string | null;
  /** Whether the model gives the notes that contain it a higher risk. */
  increasesRisk: boolean;
  noteCount: number;
  /** The readmission rates of the notes with and without it. */
  rateWith: number;
  rateWithout: number;
  /** The decrease in the held-out AUROC when its effect is removed from the scores. */
  aurocDrop: number;
  /** Whether it carries so much of the text's gain that the user must review it. */
  isDominant: boolean;
  examples: PhraseExample[];
}

/** Held-out AUROCs within calendar periods. */
export interface TextGain {
  auroc: number;
  /** That of the coded fields alone. Null if the history model is not trained. */
  baselineAuroc: number | null;
}

export interface PhraseReview extends TextGain {
  modelTitle: string;
  aurocTitle: string;
  /** The number of notes that were searched. */
  noteCount: number;
  /** The user's excluded text at the time of the review. */
  exclusions: string[];
  /** The last review that had other exclusions. */
  previous: (TextGain & { exclusions: string[] }) | null;
  phrases: StrongPhrase[];
}

export const ERROR_KIND_TITLES = { miss: "Miss", false_alarm: "False alarm" };
export type PredictionErrorKind = keyof typeof ERROR_KIND_TITLES;

export interface PredictionError {
  kind: PredictionErrorKind;
  noteId: string;
  patientId: string;
  site: string;
  split: "train" | "dev";
  modelTitle: string;
  /** From a fit that excluded the patient. */
  heldOutRisk: number;
  /** From the final model, which may have been trained on the note. */
  breakdown: RiskBreakdown;
  /** The sentences with the largest absolute contributions. */
  passages: RiskContribution[];
}

export interface ErrorReview {
  /** The requested number of each kind. */
  top: number;
  /** Within each kind, the most confident is first. */
  errors: PredictionError[];
}
