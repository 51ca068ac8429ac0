// Detects degenerate summaries from their text. It does not judge whether a summary is faithful to its note.

/** Each description completes "3 summaries …". The keys are the values of the column `summary.flaw`, and cannot change. */
export const QUALITY_FLAG_DESCRIPTIONS = {
  cut: "reached the length limit",
  empty: "had no text",
  hollow: "had headings and no findings",
  echoes: "repeated the instruction",
  loops: "had a repetition loop",
  set_aside: "could not be written",
} as const;
export type QualityFlag = keyof typeof QUALITY_FLAG_DESCRIPTIONS;

/** What summaries are counted by: their quality flag, and whether their note was chunked. */
export const SUMMARY_FLAG_DESCRIPTIONS = {
  ...QUALITY_FLAG_DESCRIPTIONS,
  chunked: "came from a note split into chunks",
} as const;
export type SummaryFlag = keyof typeof SUMMARY_FLAG_DESCRIPTIONS;

/** As in vLLM: an end-of-generation token, the token limit, or loop detection. */
export type FinishReason = "stop" | "length" | "repetition";

const LIST_MARKER = /^[^\p{L}\p{N}\n]*(\d+[.)]\s)?/gmu;
const WORD = /[\p{L}\p{N}]+/gu;
/** A loop is a periodic suffix with at least this many periods and words. */
const MIN_LOOP_PERIOD_COUNT = 3;
const MIN_LOOP_WORD_COUNT = 36;
/** A summary at the length limit also counts as a loop if its last n-gram occurs this often, ignoring numbers. */
const TRAILING_NGRAM_LENGTH = 6;
const MIN_TRAILING_NGRAM_COUNT = 4;
/** An n-gram of this length that is in the instruction, but not in the note, was copied from the instruction. */
const COPIED_NGRAM_LENGTH = 3;
const STOP_WORDS = new Set("a an the and or of such as any in is are has have with this patient s".split(" "));
/** Words that can follow a heading without stating a finding. */
const VALENCE_WORDS = new Set(["positive", "negative", "neutral", "valence"]);

function extractWords(text: string): string[] {
  return text.replaceAll(LIST_MARKER, " ").toLowerCase().match(WORD) ?? [];
}

function extractContentWords(text: string): string[] {
  return extractWords(text).filter((word) => !STOP_WORDS.has(word) && !VALENCE_WORDS.has(word));
}

function listNgrams(words: string[]): string[] {
  return words
    .slice(COPIED_NGRAM_LENGTH - 1)
    .map((_, index) => words.slice(index, index + COPIED_NGRAM_LENGTH).join(" "));
}

/** Whether a partial output ends in a repetition loop. List numbers are ignored. */
export function isLooping(text: string): boolean {
  // The last two words can be an incomplete word, or a list number whose punctuation is still to come.
  const words = extractWords(text).slice(0, -2);
  for (let period = 1; period * MIN_LOOP_PERIOD_COUNT <= words.length; period++) {
    let suffixLength = period;
    while (suffixLength < words.length && words.at(-1 - suffixLength) === words.at(-1 - suffixLength + period))
      suffixLength++;
    if (suffixLength >= Math.max(MIN_LOOP_PERIOD_COUNT * period, MIN_LOOP_WORD_COUNT)) return true;
  }
  return false;
}

function hasRepeatedTrailingNgram(text: string): boolean {
  const words = text.toLowerCase().match(/\p{L}+/gu) ?? [];
  if (words.length <= TRAILING_NGRAM_LENGTH) return false;
  const trailingNgram = words.slice(-TRAILING_NGRAM_LENGTH - 1, -1).join(" ");
  const occurrenceCount = words.join(" ").split(trailingNgram).length - 1;
  return occurrenceCount >= MIN_TRAILING_NGRAM_COUNT;
}

/** Returns the content words of each line that has any, without a heading that consists of the instruction's words. */
function extractFindings(text: string, instruction: string): string[][] {
  const instructionWords = new Set(extractContentWords(instruction));
  return text
    .split("\n")
    .map((line) => {
      const [firstSegment = [], ...otherSegments] = line.split(/[:(]|\s[-–]\s/).map(extractContentWords);
      const hasHeading =
        firstSegment.length < COPIED_NGRAM_LENGTH && firstSegment.every((word) => instructionWords.has(word));
      const wordsAfterColon = extractContentWords(line.slice(line.indexOf(":") + 1));
      if (line.includes(":") && (hasHeading || wordsAfterColon.length === 0)) return wordsAfterColon;
      return hasHeading ? otherSegments.flat() : [...firstSegment, ...otherSegments.flat()];
    })
    .filter(({ length }) => length > 0);
}

/** Whether two findings, or the only one, have at least half of their n-grams copied from the instruction. */
function isCopiedFromInstruction(findings: string[][], instruction: string, noteText: string): boolean {
  const instructionNgrams = new Set(listNgrams(extractContentWords(instruction)));
  const candidates = findings.map(listNgrams).filter((ngrams) => ngrams.some((ngram) => instructionNgrams.has(ngram)));
  const noteNgrams = new Set(candidates.length > 0 ? listNgrams(extractContentWords(noteText)) : []);
  const isCopied = (ngram: string) => instructionNgrams.has(ngram) && !noteNgrams.has(ngram);
  const copiedFindings = candidates.filter((ngrams) => 2 * ngrams.filter(isCopied).length >= ngrams.length);
  return copiedFindings.length >= Math.min(2, findings.length);
}

/** Returns the most serious flag that applies to a generated summary, or null. */
export function detectQualityFlag(
  text: string,
  finishReason: FinishReason,
  instruction: string,
  noteText: string,
): QualityFlag | null {
  if (text === "") return "empty";
  const isTruncated = finishReason === "length";
  if (finishReason === "repetition" || isLooping(text) || (isTruncated && hasRepeatedTrailingNgram(text)))
    return "loops";
  const findings = extractFindings(text, instruction);
  if (findings.length > 0 && isCopiedFromInstruction(findings, instruction, noteText)) return "echoes";
  if (isTruncated) return "cut";
  return findings.length === 0 ? "hollow" : null;
}
