// The rows of a scoring batch, and their display text. The renderer imports this file.
import { EXCLUSION_TITLES } from "../../cohort/rules.ts";
import type { NoteStatistics } from "../registry/reference-distribution.ts";
import type { RiskBreakdown } from "./risk-breakdown.ts";

/** The keys are the values of the `excluded` column. */
export const UNRANKED_REASON_TITLES = {
  set_aside: "Rejected",
  ambiguous_link: "The note matches several stays, and needs an encounter id",
  no_stay: "No inpatient stay was found for the note",
  other_note: "Not the stay's discharge note",
  invalid_dates: EXCLUSION_TITLES.invalid_dates,
  transfer: EXCLUSION_TITLES.transfer,
  still_admitted: EXCLUSION_TITLES.still_admitted,
  died_in_hospital: EXCLUSION_TITLES.died_in_hospital,
  died: "The patient has died",
  outside_dates: "Discharged outside the requested dates",
  against_advice: EXCLUSION_TITLES.against_advice,
  age: EXCLUSION_TITLES.age,
  diagnosis: EXCLUSION_TITLES.diagnosis,
  no_note: EXCLUSION_TITLES.no_note,
  late_note: EXCLUSION_TITLES.late_note,
  scored_earlier: "Scored from its discharge summary on an earlier list",
};
export type UnrankedReason = keyof typeof UNRANKED_REASON_TITLES;

export function isUnrankedReason(reason: string): reason is UnrankedReason {
  return Object.hasOwn(UNRANKED_REASON_TITLES, reason);
}

/** Reasons why a risk is less reliable. */
export const RELIABILITY_FLAG_TITLES = {
  short: "Unusually short note",
  long: "Unusually long note",
  unfamiliar: "Mostly unfamiliar words",
  truncated: "Too long for the encoder, which read a part",
  trained_on: "The model was trained on this note",
  no_stay: "No stay found, so no history",
  no_summary: "No discharge summary yet, so coded fields only",
  late_summary: "Summary signed after the note cutoff",
  pending_diagnosis: "Diagnosis coding pending",
  unknown_age: "Age unknown",
  blank_field: "Disposition, payer or admission type blank",
  history_gap: "History may be incomplete",
  unseen_value: "Has a value that the model has not seen",
};
export type ReliabilityFlag = keyof typeof RELIABILITY_FLAG_TITLES;

/** Identifies the note or stay of a row. Dates are YYYY-MM-DD. */
export interface BatchRowIdentity {
  note_id: string | null;
  patient_id: string | null;
  encounter_id: string | null;
  site: string | null;
  /** Null if the stay is unknown or has not ended. */
  discharged: string | null;
  /** The discharge date, or else the note's date. Date filters use it. */
  referenceDate: string | null;
}

/** The `model` of a row that the fallback model scored. */
export const FALLBACK_MODEL_NAME = "fallback";

/** If `note_id` is null, the stay has no discharge summary and was scored by the fallback model. */
export interface RankedRow extends BatchRowIdentity {
  patient_id: string;
  site: string;
  model: string;
  input: string;
  /** The classifier's output, before calibration. */
  probability: number;
  risk: number;
  /** Whether the calibration was fitted on too few readmissions. */
  provisional: boolean;
  /** The coded fields and sentences that increase the risk most. */
  reasons: string[];
  /** Null without a note, and in the batch of a format 1 study. */
  noteStatistics: NoteStatistics | null;
  flags: ReliabilityFlag[];
  /** The date of the next admission, if it was known at the time of scoring. */
  readmissionDate: string | null;
  /** The latest list that included another discharge of the patient, at the time of scoring. */
  previousListNumber: number | null;
  /** The earlier list whose fallback score this row replaces. */
  replacesListNumber: number | null;
  /** The later list on which a summary's score has replaced this fallback score. It is derived on reading. */
  replacedOnListNumber: number | null;
  /** The cells of the batch's pass-through columns, by column name. A blank cell is absent. */
  passThrough: Record<string, string>;
}

export interface UnrankedRow extends BatchRowIdentity {
  excluded: UnrankedReason;
  /** For a rejected row, the cause. */
  detail: string | null;
}

/** The effect of one sentence or coded field: the decrease in risk when it is removed. */
export interface Attribution {
  text: string;
  effect: number;
}

export interface RiskExplanation {
  /** Each aspect's summary. `risk` is from the model of that aspect alone, and is null if there is none. */
  aspects: { aspect: string; risk: number | null; summary: string }[];
  /** The sentences with the largest absolute effects. */
  sentences: Attribution[];
  /** Absent in a batch of a study format before 8. */
  breakdown?: RiskBreakdown;
}

export interface ExplainedRow {
  row: RankedRow;
  explanation: RiskExplanation;
}

/** These strings are the values of the exported `marks` column, which users' scripts can match. */
export function formatRowFlags(row: RankedRow): string[] {
  const { readmissionDate, previousListNumber, replacesListNumber, replacedOnListNumber, flags } = row;
  return [
    ...(readmissionDate === null ? [] : [`Already back on ${readmissionDate}`]),
    ...(previousListNumber === null ? [] : [`On an earlier list (${previousListNumber})`]),
    ...(replacesListNumber === null ? [] : [`Replaces the score on list ${replacesListNumber}`]),
    ...(replacedOnListNumber === null ? [] : [`Replaced by the score on list ${replacedOnListNumber}`]),
    ...flags.map((flag) => RELIABILITY_FLAG_TITLES[flag]),
  ];
}

export function formatUnrankedReason({ excluded, detail }: UnrankedRow): string {
  const title = UNRANKED_REASON_TITLES[excluded];
  return detail === null ? title : `${title}. ${detail}`;
}
