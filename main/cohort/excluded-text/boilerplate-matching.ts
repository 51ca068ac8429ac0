// Matches boilerplate passages, and shortens runs of padding.
import type { TextSpan } from "../leakage/text-spans.ts";

/** Passages are located by this many leading words, because a pattern of a whole passage can exceed V8's limits. */
const ANCHOR_WORD_COUNT = 6;

/** Returns the end of `words` if `text` has them at `start` with any white space between them, or else undefined. */
function matchWords(text: string, start: number, words: string[]): number | undefined {
  let offset = start;
  for (const word of words) {
    while (/\s/.test(text.charAt(offset))) offset++;
    if (!text.startsWith(word, offset)) return undefined;
    offset += word.length;
  }
  return /\S/.test(text.charAt(offset)) ? undefined : offset;
}

/** Returns a function that finds each whole, verbatim copy of `passages`, whose words are separated by single spaces. */
export function createBoilerplateMatcher(
  passages: string[],
): (text: string) => (TextSpan & { passageIndex: number })[] {
  if (passages.length === 0) return () => [];
  const wordLists = passages.map((passage) => passage.split(" "));
  const anchors = wordLists.map((words) =>
    words
      .slice(0, ANCHOR_WORD_COUNT)
      .map((word) => RegExp.escape(word))
      .join(String.raw`\s+`),
  );
  const anchorPattern = new RegExp(String.raw`(?<!\S)(?:${[...new Set(anchors)].join("|")})`, "g");
  return (text) =>
    [...text.matchAll(anchorPattern)].flatMap(({ index: start }) =>
      wordLists.flatMap((words, passageIndex) => {
        const end = matchWords(text, start, words);
        return end === undefined ? [] : { start, end, passageIndex };
      }),
    );
}

/** Three copies still show a rule, a blank to fill in or, as spaces, a line break. */
const KEPT_REPETITION_COUNT = 3;
/** More copies of one symbol, or of a pair such as "- ". Up to four plus signs are a grade, as in "protein ++++". */
const REPEATED_SYMBOLS = /(?!\+{4}[^+])([^\p{L}\p{N}\n]{1,2}?)\1{3,}/gu;
const TRAILING_SPACES = /(?<![^\S\n])[^\S\n]+$/gm;
const BLANK_LINES = /\n{3,}/g;

/** Shortens runs of spaces, symbols and blank lines. It changes no word or number. */
export function trimPadding(text: string): string {
  return text
    .replaceAll(REPEATED_SYMBOLS, (_, unit: string) => unit.repeat(KEPT_REPETITION_COUNT))
    .replaceAll(TRAILING_SPACES, "")
    .replaceAll(BLANK_LINES, "\n\n");
}
