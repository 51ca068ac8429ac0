import { z } from "zod";
import { isCodeRange } from "./icd-code-ranges.ts";

export const AgeInYears = z.int().min(0);

/** Which readmissions count: all, those that were not planned, or those with a psychiatric principal diagnosis. */
export const OutcomeKind = z.enum(["any", "unplanned", "psychiatric"]);
export type OutcomeKind = z.infer<typeof OutcomeKind>;

/** The cohort definition. The keys are those of the command line's flags and of protocol files. */
export const CohortRules = z.object({
  rule: z.enum(["standard", "cms-like"]).default("standard"),
  outcome: OutcomeKind.default("any"),
  /** Whether a death within the window counts as the outcome. */
  countDeaths: z.boolean().default(false),
  /** The readmission window, in days after discharge. */
  window: z.int().min(1).max(3650).default(30),
  /** The inclusive range of completed years at admission; null accepts any age. */
  ages: z
    .object({ min: AgeInYears, max: AgeInYears })
    .refine(({ min, max }) => min <= max, "the minimum age is above the maximum age")
    .nullable()
    .default({ min: 18, max: 65 }),
  /** ICD code prefixes, or ranges of prefixes; null accepts any diagnosis. */
  diagnoses: z
    .array(
      z.string().refine(isCodeRange, "give an ICD code prefix, such as F2, or an ascending range, such as F20-F39"),
    )
    .min(1)
    .nullable()
    .default(["F2", "F3"]),
  /** Whether `diagnoses` is matched against the principal diagnosis only. */
  principal: z.boolean().default(false),
  /** The end of follow-up. "auto" is the latest date among the stays; "none" is for date-shifted data. */
  dataEnd: z.union([z.enum(["auto", "none"]), z.iso.date()], "give a valid date, such as 2024-12-31").default("auto"),
  /** The last day on which a stay's note may be filed, in days after discharge. */
  noteCutoff: z.int().min(0).max(365).default(3),
  split: z.enum(["patient", "time"]).default("patient"),
  /** Whether all sites are treated as one. */
  pooled: z.boolean().default(false),
  /** Whether leakage groups with conclusive evidence are redacted ("cut"). */
  outcomeText: z.enum(["cut", "keep"]).default("cut"),
  /** Whether models read the passages that stand verbatim in most notes, and runs of padding. */
  boilerplate: z.enum(["keep", "skip"]).default("keep"),
  /** Ids of passage groups to keep regardless of the evidence. It takes precedence over `cutPassages`. */
  keepPassages: z.array(z.string()).default([]),
  /** Ids of passage groups to redact regardless of the evidence. */
  cutPassages: z.array(z.string()).default([]),
});
export type CohortRules = z.infer<typeof CohortRules>;

/** Returns the title of a readmission rule, for use within a sentence. */
export function getRuleTitle(rule: string): string {
  return rule === "cms-like" ? "CMS-like" : rule;
}

/** The rules that determine a stay's label. */
export type OutcomeRules = Pick<CohortRules, "rule" | "outcome" | "window" | "countDeaths">;

/** Fewer patients are a small cell: a finding about them, or a text that only they have, could identify one. */
export const MIN_PATIENT_COUNT = 11;

export const SPLITS = ["train", "dev", "test"] as const;
export type Split = (typeof SPLITS)[number];

/** The exclusion reasons, in order of precedence. The keys are exported, and the titles are written to results.json. */
export const EXCLUSION_TITLES = {
  invalid_dates: "Dates missing or reversed",
  transfer: "Continued by another stay",
  still_admitted: "Still admitted",
  died_in_hospital: "Died in hospital",
  short_follow_up: "Too near the end of the data",
  against_advice: "Left against medical advice",
  early_return: "Back within two days",
  doubtful_return: "May have come back: a later stay is in doubt",
  no_label: "No label",
  age: "Outside the age range",
  diagnosis: "No matching diagnosis",
  no_note: "No note",
  late_note: "Note filed too late",
  split_gap: "In a gap between splits",
  returning_patient: "Patient is in an earlier split",
} as const;
export type ExclusionReason = keyof typeof EXCLUSION_TITLES;

/** The site of rows without one, and of every row in a pooled study. */
export const ALL_SITES = "all";
