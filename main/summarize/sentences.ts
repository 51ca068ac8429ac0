export interface NoteSentence {
  /** With line breaks and runs of whitespace collapsed. */
  text: string;
  /** The character range in the source text. */
  start: number;
  end: number;
  /** The preceding heading in lowercase, or "" before the first heading. */
  section: string;
}

/** A Markdown heading, a short line in capitals, or a few words and a colon at the start of a line. */
const HEADING = /^[ \t]*(?:#+[ \t]*(.{2,60})$|([A-Z][A-Z /&'-]{2,50}):?[ \t]*$|([A-Z][A-Za-z /&'-]{1,45}):(?=\s|$))/;
const LIST_ITEM = /^\s*([-*•]|\d+[.)])\s/;
/** Closing punctuation, except after an abbreviation, an initial or a list number. */
const SENTENCE_END = /(?<!\b(?:Dr|Mr|Mrs|Ms|St|vs|e\.g|i\.e|[A-Z])|^\s*\d+)[.!?]["')]?(?=\s+[^a-z\s])/g;
/** A line of at least this length may have been hard-wrapped by the system that exported the note. */
const MIN_WRAPPED_LINE_LENGTH = 50;

type NoteParagraph = Omit<NoteSentence, "text">;

/** Joins hard-wrapped lines. Headings, list items and blank lines start a new paragraph. */
function findParagraphs(text: string): NoteParagraph[] {
  const paragraphs: NoteParagraph[] = [];
  let section = "";
  let isContinuation = false;
  for (const { 0: line, index: start } of text.matchAll(/^.*$/gm)) {
    const heading = HEADING.exec(line);
    const isHeadingOnly = heading?.[0].length === line.trimEnd().length || heading?.[0].length === line.length;
    const title = (heading?.[1] ?? heading?.[2] ?? heading?.[3])?.toLowerCase();
    const hasText = line.trim().length > 0;
    const end = start + line.length;
    if (title && isHeadingOnly) {
      section = title;
    } else if (isContinuation && !heading && hasText && !LIST_ITEM.test(line)) {
      paragraphs.at(-1)!.end = end;
    } else if (hasText) {
      // An inline heading, as in "Mood: low", is appended to the section's, so that either can select the line.
      paragraphs.push({ start, end, section: title ? `${section} ${title}` : section });
    }
    isContinuation = !isHeadingOnly && hasText && (line.length >= MIN_WRAPPED_LINE_LENGTH || /[a-z,]\s*$/.test(line));
  }
  return paragraphs;
}

/** Epic Caboodle exports line breaks as runs of spaces. The result has the same length as `text`. */
function restoreLineBreaks(text: string): string {
  if (text.includes("\n")) return text;
  return text.replaceAll(/(?<! ) {2,}(?=\S)/g, (spaces) => " ".padStart(spaces.length, "\n"));
}

/** Returns the sentences of `text` in order. A line that is only a heading is not a sentence. */
export function splitSentences(text: string): NoteSentence[] {
  const sentences: NoteSentence[] = [];
  for (const { start, end, section } of findParagraphs(restoreLineBreaks(text))) {
    const paragraph = text.slice(start, end);
    const endOffsets = Array.from(paragraph.matchAll(SENTENCE_END), (match) => match.index + match[0].length);
    let startOffset = 0;
    for (const endOffset of [...endOffsets, paragraph.length]) {
      const rawText = paragraph.slice(startOffset, endOffset).trimStart();
      if (rawText) {
        sentences.push({
          text: rawText.replaceAll(/\s{2,}|\n/g, " ").trimEnd(),
          start: start + endOffset - rawText.length,
          end: start + endOffset,
          section,
        });
      }
      startOffset = endOffset;
    }
  }
  return sentences;
}
