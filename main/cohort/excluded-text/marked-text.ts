// Matches the phrases and section headings that the user has excluded.
import { findSentenceSpan, type TextSpan } from "../leakage/text-spans.ts";
import type { PassageExpander } from "./passage-expander.ts";
import { listSections } from "./sections.ts";

const WORD_CHARACTERS = String.raw`\p{L}\p{M}\p{N}`;
const WORD = new RegExp(`[${WORD_CHARACTERS}]+`, "gu");

/** Returns the words of `text` in lower case. Two marked texts are the same if this is equal. */
export function normalizeWords(text: string): string {
  return (text.toLowerCase().match(WORD) ?? []).join(" ");
}

/** Matches the whole words of `phrase`, in any case and with any spaces or punctuation between them. */
export function compileWordPattern(phrase: string): RegExp {
  const source = (phrase.match(WORD) ?? []).join(`[^${WORD_CHARACTERS}]+`);
  return new RegExp(`(?<![${WORD_CHARACTERS}])${source}(?![${WORD_CHARACTERS}])`, "giu");
}

export function findSectionsByHeading(text: string, heading: string): TextSpan[] {
  const words = normalizeWords(heading);
  return listSections(text).flatMap(({ title, start, end }) => (normalizeWords(title) === words ? { start, end } : []));
}

/**
 * Returns a function that finds each section whose heading is `phrase` and, unless `isSection` is set, each passage
 * that contains it. The spans can overlap.
 */
export function createMarkedTextMatcher(phrase: string, isSection: boolean): (note: PassageExpander) => TextSpan[] {
  const pattern = compileWordPattern(phrase);
  return (note) => {
    const { text } = note;
    if (text.search(pattern) < 0) return [];
    const spans = findSectionsByHeading(text, phrase).map((section) => {
      const addendum = note.findAddendum(findSentenceSpan(text, section.start));
      return {
        start: Math.min(section.start, addendum?.start ?? Infinity),
        end: Math.max(section.end, addendum?.end ?? 0),
      };
    });
    if (isSection) return spans;
    let coveredEnd = 0;
    for (const { 0: words, index } of text.matchAll(pattern)) {
      if (index + words.length <= coveredEnd) continue;
      const firstSentence = findSentenceSpan(text, index);
      const { end } = findSentenceSpan(text, index + words.length - 1);
      const passage = note.expand({ start: firstSentence.start, end });
      spans.push(passage);
      coveredEnd = passage.end;
    }
    return spans.sort((a, b) => a.start - b.start || b.end - a.end);
  };
}
