// Segments a note into sentences and passages, and removes passages from it.

/** Offsets in UTF-16 code units. `end` is exclusive. */
export interface TextSpan {
  start: number;
  end: number;
}

/** In characters. These limits bound the work per match, so a note without punctuation still takes linear time. */
const MAX_SENTENCE_LENGTH = 400;
const MAX_PARAGRAPH_LENGTH = 1500;
/** A line of at least this length that ends mid-sentence was wrapped by the source system. */
const MIN_WRAPPED_LINE_LENGTH = 50;
/** A paragraph's first line counts as a heading if it is shorter than this and has no final punctuation. */
const MAX_UNMARKED_HEADING_LENGTH = 30;

export const HEADING =
  /^[ \t*=[-]*(?:#+ .{2,60}|[A-Z][A-Z /&'-]{2,50}[\d/.: -]{0,20}|[A-Z][\w /&'()-]{1,45}:)[ \t*=\]-]*$/;
/** A blank line, a list item, a field or a heading. It is sticky: set `lastIndex` to the start of the line. */
const BLOCK_START = /[ \t]*(?:$|[-*•#] |\d\d?[.)] |[A-Z][\w /&'-]{1,45}:|[A-Z][A-Z /&'-]{2,50}$)/my;
/** Final punctuation that ends no abbreviation, a line break, or a run of spaces, which is how Epic Caboodle exports one. */
const SENTENCE_BOUNDARY =
  /(?<!\b(?:Dr|Mrs?|Ms|St|[Pp]t|vs|e\.g|i\.e|Jan|Feb|Mar|Apr|Ju[nl]|Aug|Sept?|Oct|Nov|Dec|[A-Z]))[.!?]["')\]]?(?=\s|$)| {3,}|\n/g;

function getLastLine(text: string): string {
  return text.slice(text.lastIndexOf("\n") + 1);
}

/** Whether the line break at `offset` only wraps a sentence. */
function isLineWrap(text: string, offset: number): boolean {
  const line = getLastLine(text.slice(Math.max(0, offset - MAX_PARAGRAPH_LENGTH), offset));
  BLOCK_START.lastIndex = offset + 1;
  if (!line.trim() || BLOCK_START.test(text) || HEADING.test(line)) return false;
  return line.length >= MIN_WRAPPED_LINE_LENGTH || /^\p{Ll}/u.test(text.charAt(offset + 1));
}

export function trimSpan(text: string, start: number, end: number): TextSpan {
  const spanText = text.slice(start, end);
  return { start: end - spanText.trimStart().length, end: start + spanText.trimEnd().length };
}

/** Returns the sentence that contains `offset`, without surrounding whitespace. */
export function findSentenceSpan(text: string, offset: number): TextSpan {
  const contextStart = Math.max(0, offset - MAX_SENTENCE_LENGTH);
  const context = text.slice(contextStart, offset + MAX_SENTENCE_LENGTH);
  let start = contextStart;
  for (const { 0: boundary, index } of context.matchAll(SENTENCE_BOUNDARY)) {
    if (boundary === "\n" && isLineWrap(text, contextStart + index)) continue;
    const boundaryEnd = contextStart + index + boundary.length;
    if (boundaryEnd > offset) return trimSpan(text, start, boundaryEnd);
    start = boundaryEnd;
  }
  return trimSpan(text, start, contextStart + context.length);
}

/** Returns every sentence of `text`, without surrounding whitespace. A heading counts as one. */
export function listSentenceSpans(text: string): TextSpan[] {
  const sentences: TextSpan[] = [];
  let start = 0;
  for (const { 0: boundary, index } of text.matchAll(SENTENCE_BOUNDARY)) {
    if (boundary === "\n" && isLineWrap(text, index)) continue;
    sentences.push(trimSpan(text, start, index + boundary.length));
    start = index + boundary.length;
  }
  return [...sentences, trimSpan(text, start, text.length)].filter((sentence) => sentence.start < sentence.end);
}

export function isUnmarkedHeading(line: string): boolean {
  return line.length < MAX_UNMARKED_HEADING_LENGTH && !/[.!?]\s*$/.test(line);
}

/** A paragraph ends at the next heading or blank line, except that blank lines may follow its own heading. */
export function findParagraphEnd(text: string, start: number): number {
  const lines = text.slice(start, start + MAX_PARAGRAPH_LENGTH).split("\n");
  let end = start;
  let lineStart = start;
  let isAfterHeading = false;
  for (const [index, line] of lines.entries()) {
    const isBlank = !line.trim();
    const isHeading = HEADING.test(line) || (index === 0 && isUnmarkedHeading(line));
    if (index > 0 && (isBlank ? !isAfterHeading : isHeading)) break;
    if (!isBlank) {
      end = lineStart + line.length;
      isAfterHeading = isHeading;
    }
    lineStart += line.length + 1;
  }
  return end;
}

/**
 * Expands `sentence` by the text that would continue its content or reveal its redaction: its
 * paragraph, if it is a heading; the rest of a final paragraph that it starts; and a heading that would be left empty.
 */
export function expandWithinParagraph(text: string, sentence: TextSpan): TextSpan {
  const contextStart = Math.max(0, sentence.start - MAX_SENTENCE_LENGTH);
  const textBefore = text.slice(contextStart, sentence.start);
  const paragraphEnd = Math.max(sentence.end, findParagraphEnd(text, sentence.start));
  const startsLine = !getLastLine(textBefore).trim();
  const startsFinalParagraph =
    /\n[ \t]*\n[ \t]*$/.test(textBefore) && !text.slice(paragraphEnd, paragraphEnd + MAX_SENTENCE_LENGTH).trim();
  const isHeading = startsLine && HEADING.test(text.slice(sentence.start, sentence.end));
  const end = isHeading || startsFinalParagraph ? paragraphEnd : sentence.end;

  const trimmedTextBefore = textBefore.trimEnd();
  const previousLine = getLastLine(trimmedTextBefore);
  const emptiesSection = !isHeading && startsLine && end === paragraphEnd && HEADING.test(previousLine);
  const previousLineStart = contextStart + trimmedTextBefore.length - previousLine.length;
  return { start: emptiesSection ? previousLineStart : sentence.start, end };
}

/** Returns the parts of `text` outside `spans`, which can overlap. */
function splitAroundSpans(text: string, spans: TextSpan[]): string[] {
  const segments: string[] = [];
  let offset = 0;
  for (const { start, end } of spans.toSorted((a, b) => a.start - b.start)) {
    if (start >= offset) segments.push(text.slice(offset, start));
    offset = Math.max(offset, end);
  }
  segments.push(text.slice(offset));
  return segments;
}

function countLines(text: string): number {
  return text.split("\n").length;
}

/** Removes `spans` without leaving a gap or a marker, from which a model could infer the redaction. */
export function removeSpans(text: string, spans: TextSpan[]): string {
  let result = "";
  // Of the whitespace runs around the removed spans, this is the first with the most line breaks.
  let separator = "";
  for (const segment of splitAroundSpans(text, spans)) {
    const leadingSpace = segment.slice(0, segment.length - segment.trimStart().length);
    if (!separator || countLines(leadingSpace) > countLines(separator)) separator = leadingSpace;
    const content = segment.trim();
    if (!content) continue;
    if (result) result += separator || " ";
    result += content;
    separator = segment.slice(segment.trimEnd().length);
  }
  return (result || "No text.") + text.slice(text.trimEnd().length);
}
