// Counts and sentences about excluded text. Nothing here quotes a note, so reports and logs may contain it.
import type { CohortOverview } from "../overview.ts";
import { BOILERPLATE_ID_PREFIX } from "./redaction-policy.ts";

export interface LeakageCount {
  noteCount: number;
  patientCount: number;
}

/** A note with one redacted and one retained passage is in both counts. */
export interface SiteLeakageCounts {
  site: string;
  /** Eligible notes from which a leakage passage was redacted. */
  redacted: LeakageCount;
  /** Eligible notes in which models still read such a passage. */
  retained: LeakageCount;
}

/** Returns "" if both counts are 0. `formatNotes` gives text such as "37 notes", and can withhold a small count. */
export function formatLeakageWarning<Count extends { noteCount: number }>(
  { redacted, retained }: { redacted: Count; retained: Count },
  formatNotes: (count: Count) => string,
): string {
  const sentences: string[] = [];
  if (redacted.noteCount > 0) {
    sentences.push(
      `Label leakage (text that reveals the outcome) was redacted from ${formatNotes(redacted)} before the summarizer or any model read it.`,
      "The notes remain in the cohort.",
    );
  }
  if (retained.noteCount > 0)
    sentences.push(`Possible label leakage remains in ${formatNotes(retained)}, so the results may be inflated.`);
  return sentences.join(" ");
}

const LEAKAGE_METHOD_TEXT =
  "Before summarizing, the notes were searched for label leakage: a readmission that is dated after the discharge or described in an " +
  "addendum, and wording or phrases of up to three words that almost determine the label in the train and dev splits. " +
  "Test labels were not used. A redacted passage was removed from every note that has it, regardless of label or split, and the note was kept.";

/** Returns the Methods text on all three sources of excluded text. It has no counts. */
export function describeExcludedText(overview: CohortOverview): string {
  const { boilerplate, cutPassages } = overview.rules;
  const skipsAll = boilerplate === "skip";
  return [
    overview.leakageCounts && LEAKAGE_METHOD_TEXT,
    (skipsAll || cutPassages.some((id) => id.startsWith(BOILERPLATE_ID_PREFIX))) &&
      "Boilerplate was removed before summarizing: passages of 30 words or more that stand verbatim in most of a site's notes of some period, " +
        "found without labels. The paper reads whole notes.",
    skipsAll && "Runs of padding were shortened.",
    overview.userRedactedNoteCount > 0 &&
      "The analyst excluded further phrases or sections, which were removed from every note that has them, regardless of label or split.",
  ]
    .filter(Boolean)
    .join(" ");
}
