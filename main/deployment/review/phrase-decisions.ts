// The user's decision to keep a dominant phrase. The other decision, to exclude it, is part of the cohort.
import { normalizeWords } from "../../cohort/excluded-text/marked-text.ts";
import { UserError } from "../../lib/errors.ts";
import type { Database } from "../../storage/study.ts";
import { keptPhrasesSetting, phraseReviewCache } from "./review-repository.ts";
import type { StrongPhrase } from "./review-types.ts";

export interface ReviewedPhrase extends StrongPhrase {
  isKept: boolean;
}

/** Returns the words in lower case, each between spaces, so that `includes` matches whole words. */
function normalizePhrase(text: string): string {
  return ` ${normalizeWords(text)} `;
}

/** Retraining can lengthen or shorten a phrase, so either text may contain the other. */
function matchesPhrase({ texts }: StrongPhrase, normalizedText: string): boolean {
  return texts.map(normalizePhrase).some((text) => text.includes(normalizedText) || normalizedText.includes(text));
}

export function attachDecisions(db: Database, phrases: StrongPhrase[]): ReviewedPhrase[] {
  const keptTexts = keptPhrasesSetting.read(db) ?? [];
  return phrases.map((phrase) => ({ ...phrase, isKept: keptTexts.some((text) => matchesPhrase(phrase, text)) }));
}

/** Records or withdraws the decision to keep the phrase of the current review that `text` matches. */
export function setPhraseKept(db: Database, text: string, isKept: boolean): void {
  const phrases = phraseReviewCache.readIfCurrent(db)?.phrases ?? [];
  const phrase = phrases.find((candidate) => matchesPhrase(candidate, normalizePhrase(text)));
  if (!phrase) throw new UserError("not_found", "That text is not one of the current model's strongest phrases.");
  const otherTexts = (keptPhrasesSetting.read(db) ?? []).filter((keptText) => !matchesPhrase(phrase, keptText));
  keptPhrasesSetting.write(db, isKept ? [...otherTexts, ...phrase.texts.map(normalizePhrase)] : otherTexts);
}

/** Counts the dominant phrases that the user has neither kept nor excluded. It reads stored values only. */
export function countUnreviewedPhrases(db: Database): number {
  const phrases = phraseReviewCache.readIfCurrent(db)?.phrases ?? [];
  return attachDecisions(db, phrases).filter(({ isDominant, isKept }) => isDominant && !isKept).length;
}
