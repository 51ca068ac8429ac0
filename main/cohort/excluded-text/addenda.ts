// Finds the addenda of a note: text that was added after the note was written.
import { findParagraphEnd, findSentenceSpan, type TextSpan, trimSpan } from "../leakage/text-spans.ts";
import { listSections, type NoteSection, TITLE_CASE_LEVEL } from "./sections.ts";

/** A fast prefilter. It must match a word of every alternative of `ADDENDUM_MARKER`. */
const MARKER_WORD = /addend|late entry|amendment|postscript|p\.s\.|added later|update|post-?discharge/i;
const ADDENDUM_MARKER =
  /(?<=^[\W_]{0,8}|[.!?\n]\W{1,8}|\n| {2})(?:[a-z-]+ )?(?:addend(?:um|a)\b|late entry|amendment|postscript|p\.s\.|added later|(?:update|post-?discharge \w+(?: call)?)(?=[ \t]*[\n:(\d–-]))/gi;
const SIGNATURE = /\b(?:signed|dictated|authenticated)\b/i;
/** The headings with which a discharge summary ends. */
const CLOSING_HEADING = /\b(?:plan|follow[- ]?up|disposition|instructions)\b/i;
/** In characters. */
const MAX_SIGNATURE_DISTANCE = 300;
/** Later markers are ignored, so that a note of many markers still takes linear time. */
const MAX_ADDENDUM_COUNT = 100;

interface AddendumMarker {
  /** The start of the sentence or heading that has the marker. */
  start: number;
  /** Whether it names an addendum. "Update" and the like can also be part of the original note. */
  isExplicit: boolean;
}

function listMarkers(text: string): AddendumMarker[] {
  if (!MARKER_WORD.test(text)) return [];
  const markersByStart = new Map<number, AddendumMarker>();
  for (const { 0: words, index } of text.matchAll(ADDENDUM_MARKER).take(MAX_ADDENDUM_COUNT)) {
    const { start } = findSentenceSpan(text, index);
    markersByStart.getOrInsert(start, { start, isExplicit: /addend|late entry/i.test(words) });
  }
  return [...markersByStart.values()];
}

/** Whether the original note has ended before `offset`, so that any later heading belongs to an addendum. */
function isAfterOriginalNote(text: string, offset: number, earlierSections: NoteSection[]): boolean {
  const previousSection = earlierSections.at(-1);
  if (!previousSection) return false;
  const precedingText = text.slice(Math.max(0, offset - MAX_SIGNATURE_DISTANCE), offset);
  return CLOSING_HEADING.test(previousSection.title) || SIGNATURE.test(precedingText);
}

/** Returns where the original note resumes after `marker`: at a new heading that is not a subheading. */
function findResumption(text: string, { start, isExplicit }: AddendumMarker, sections: NoteSection[]): number {
  const paragraphEnd = Math.max(findParagraphEnd(text, start), findSentenceSpan(text, start).end);
  const lineStart = text.lastIndexOf("\n", start) + 1;
  if (!isExplicit && text.slice(lineStart, start).trim()) return paragraphEnd;
  const earlierSections = sections.filter((section) => section.start < lineStart);
  if (isExplicit && isAfterOriginalNote(text, start, earlierSections)) return text.length;
  const earlierTitles = new Set(earlierSections.map(({ title }) => title.toLowerCase()));
  const maxLevel = earlierSections.at(-1)?.level ?? TITLE_CASE_LEVEL;
  const nextSection = sections.find(
    (section) => section.start > start && section.level <= maxLevel && !earlierTitles.has(section.title.toLowerCase()),
  );
  // Without a heading after it, nothing shows where an addendum at the top ends.
  return nextSection?.start ?? (text.slice(0, start).trim() ? text.length : paragraphEnd);
}

/** Returns the addenda of `text` in order, each with all of its paragraphs and subheadings. */
export function listAddenda(text: string): TextSpan[] {
  const markers = listMarkers(text);
  if (markers.length === 0) return [];
  const sections = listSections(text).filter(({ level }) => level <= TITLE_CASE_LEVEL);
  return markers.map((marker, index) => {
    const resumption = findResumption(text, marker, sections);
    return trimSpan(text, marker.start, Math.min(resumption, markers[index + 1]?.start ?? text.length));
  });
}
