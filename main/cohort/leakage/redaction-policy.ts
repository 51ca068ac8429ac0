// The renderer imports this module, so it must not depend on Node.
import type { DateOrder } from "../../ingest/import-options.ts";

/** The built-in rules, from most to least specific. The keys are documented group ids. */
export const LEAKAGE_RULE_TITLES = {
  dated: "A readmission dated after the discharge",
  addendum: "A readmission described in an addendum",
  admission: "An admission dated after the discharge",
  field: "A field that states whether the patient was readmitted",
  closing: "A readmission described at the end of the note",
  wording: "A readmission described without a date",
  "later-date": "An event dated after the discharge",
} as const;
export type LeakageRule = keyof typeof LEAKAGE_RULE_TITLES;
export const LEAKAGE_RULES = Object.keys(LEAKAGE_RULE_TITLES) as LeakageRule[];

/** The boilerplate group of runs of spaces, symbols and blank lines. */
export const PADDING_GROUP_ID = "padding";
export const BOILERPLATE_ID_PREFIX = "boilerplate-";

/** The passages that one rule, phrase or heading matches. They are redacted or retained together. */
export interface PassageGroup {
  /** A built-in name, or a short hash of `phrase`, so that cohort rules and logs can name it without quoting a note. */
  id: string;
  source: "leakage" | "boilerplate" | "user";
  /** A leakage phrase, a whole boilerplate passage, or the user's text. Null for a built-in rule and for padding. */
  phrase: string | null;
  isRedacted: boolean;
  /** Whether the user's text is a section heading, so that it is not matched within sentences. */
  isSection?: boolean;
  /** Whether so few patients have the user's text that it must not leave the study. */
  isRare?: boolean;
}

/** Everything that is needed to redact any note in the same way, without labels. */
export interface RedactionPolicy {
  /** In order of precedence: a leakage passage belongs to the first group that matches it. */
  groups: PassageGroup[];
  /** How the study's notes order day and month in a date such as 03/04/2021; null if they do not show it. */
  dateOrder: DateOrder | null;
}

export function getPassageGroupTitle({ id, source, phrase, isSection }: PassageGroup): string {
  switch (source) {
    case "leakage":
      if (phrase === null) return LEAKAGE_RULE_TITLES[id as LeakageRule];
      return `The phrase “${phrase}”, which almost determines the label`;
    case "boilerplate":
      return phrase === null ? "Runs of spaces, symbols and blank lines" : `The passage “${phrase}”`;
    case "user":
      return isSection ? `The section “${phrase}”` : `Sentences with “${phrase}”`;
  }
}
