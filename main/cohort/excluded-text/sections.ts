// Finds a note's section headings, and the section that each one starts.
import { HEADING, isUnmarkedHeading, type TextSpan } from "../leakage/text-spans.ts";

export interface NoteSection extends TextSpan {
  /** The heading as written, without its colon and decoration. */
  title: string;
  /** A section contains the following ones of a higher level. Markdown's levels are 1 to 6. */
  level: number;
}

const UPPER_CASE_LEVEL = 7;
export const TITLE_CASE_LEVEL = 8;
/** A line such as "Mood: calm" within a paragraph. */
const FIELD_LEVEL = 9;

const INLINE_HEADING = /^[ \t]*([A-Z][\w /&'()-]{1,45}):[ \t]+\S/;
const DECORATION = /^[\s#*=[-]+|[\s:*=\]-]+$/g;
/** A shorter name in capitals, such as "BP", is an abbreviation and does not show the level. */
const MAX_ABBREVIATION_LENGTH = 4;
/** With its indentation and decoration. */
const MAX_HEADING_LINE_LENGTH = 200;

function isUpperCase(text: string): boolean {
  return text === text.toUpperCase();
}

function parseHeading(line: string, startsParagraph: boolean): Pick<NoteSection, "title" | "level"> | undefined {
  if (line.length <= MAX_HEADING_LINE_LENGTH && HEADING.test(line)) {
    const title = line.replaceAll(DECORATION, "");
    const markdownLevel = /^\s*(#+) /.exec(line)?.[1]?.length;
    return { title, level: markdownLevel ?? (isUpperCase(title) ? UPPER_CASE_LEVEL : TITLE_CASE_LEVEL) };
  }
  const title = INLINE_HEADING.exec(line)?.[1];
  if (title) {
    if (isUpperCase(title) && (startsParagraph || title.length > MAX_ABBREVIATION_LENGTH))
      return { title, level: UPPER_CASE_LEVEL };
    return { title, level: startsParagraph ? TITLE_CASE_LEVEL : FIELD_LEVEL };
  }
  const isTitle = startsParagraph && isUnmarkedHeading(line) && /^\p{Lu}[\p{L} /&'-]+$/u.test(line.trim());
  return isTitle ? { title: line.trim(), level: TITLE_CASE_LEVEL } : undefined;
}

/** Yields the lines that are not blank. In a note without line breaks, a run of spaces stands for one. */
function* readLines(text: string): Generator<TextSpan & { line: string; followsBlankLine: boolean }> {
  const hasLineBreaks = text.includes("\n");
  let previousEnd = -Infinity;
  for (const { 0: line, index } of text.matchAll(hasLineBreaks ? /[^\n]+/g : /\S+(?:\s{1,2}\S+)*/g)) {
    if (!line.trim()) continue;
    yield { line, start: index, end: index + line.trimEnd().length, followsBlankLine: index - previousEnd > 1 };
    previousEnd = index + line.length;
  }
}

/** Returns the sections of `text` in order. Each starts at its heading, and includes its subsections. */
export function listSections(text: string): NoteSection[] {
  const sections: NoteSection[] = [];
  let openSections: NoteSection[] = [];
  let followsHeading = false;
  for (const { line, start, end, followsBlankLine } of readLines(text)) {
    const heading = parseHeading(line, followsBlankLine && !followsHeading);
    // A field ends with its paragraph.
    const closedLevel = heading?.level ?? (followsBlankLine ? FIELD_LEVEL : Infinity);
    openSections = openSections.filter(({ level }) => level < closedLevel);
    if (heading) {
      const section = { ...heading, start, end };
      sections.push(section);
      openSections.push(section);
    }
    for (const section of openSections) section.end = end;
    followsHeading = heading !== undefined && !INLINE_HEADING.test(line);
  }
  return sections;
}

/** Returns the heading of the innermost section that contains `offset`. A field counts only outside any other section. */
export function findSectionHeading(text: string, offset: number): string | undefined {
  const sections = listSections(text).filter(({ start, end }) => start <= offset && offset < end);
  return (sections.findLast(({ level }) => level < FIELD_LEVEL) ?? sections[0])?.title;
}
