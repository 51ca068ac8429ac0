import type { DateOrder } from "../../ingest/import-options.ts";
import { hashJson } from "../../lib/hash.ts";
import { createPhraseMatcher, type LeakagePhrase } from "./phrases.ts";
import { type LeakagePassage, matchLeakageRules } from "./rule-matching.ts";

/** Increment it whenever the same note would give different passages. That invalidates the cached scans. */
export const SCAN_VERSION = 2;

/** The study-specific parameters of a scan. The built-in rules apply to every study. */
export interface LeakageSearch {
  phrases: Pick<LeakagePhrase, "words" | "impliedLabel">[];
  dateOrder: DateOrder | null;
}

export interface FittedLeakageSearch extends LeakageSearch {
  phrases: LeakagePhrase[];
  /** Identifies the notes and labels that it was fitted on. */
  sampleHash: string;
}

/** Returns the key under which the scans of this search are cached. */
export function hashSearch({ phrases, dateOrder }: LeakageSearch): string {
  const phraseKeys = phrases.map(({ words, impliedLabel }) => `${impliedLabel} ${words}`).sort();
  return hashJson(SCAN_VERSION, phraseKeys, dateOrder).slice(0, 12);
}

/** Returns a function that finds a note's possible leakage passages. Those of different groups can overlap. */
export function createPassageFinder(
  search: LeakageSearch,
): (text: string, dischargeDay: number | null) => LeakagePassage[] {
  const matchPhrases = createPhraseMatcher(search.phrases);
  return (text, dischargeDay) => [...matchLeakageRules(text, dischargeDay, search.dateOrder), ...matchPhrases(text)];
}
