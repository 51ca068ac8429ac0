// Aligns a summary with its note by lexical overlap. The result guides a human reviewer, and does not prove faithfulness.
import { type NoteSentence, splitSentences } from "./sentences.ts";

export interface ReviewedSentence {
  text: string;
  /** The character range of the note's sentence that overlaps most with this one, if the overlap is large enough. */
  supportingSpan: { start: number; end: number } | null;
  /** Numbers, dates, months and drug-like terms that do not occur in the note. */
  unsupportedTerms: string[];
  /** The domain of a risk factor, or the time of a timeline event. */
  heading?: string;
  /** Of a risk factor: "positive", "negative" or "neutral". */
  valence?: string;
}

const RISK_FACTOR_DOMAINS = [
  "Appearance",
  "Thought content",
  "Interpersonal",
  "Mood",
  "Occupation",
  "Thought process",
  "Substance",
  "Other",
];
const DRUG_NAME =
  /\b(\p{L}{2,}(?:pine|done|zole|xetine|faxine|pram|aline|tyline|amine|[ae]pam|olam|peridol|azine|rigine|proate|proex|pentin|balin|propion|olol|pril|sartan|statin|formin|cillin|mycin|oxacin|codone|orphine|exone|pirone|pidem)|lithium|insulin|warfarin|aspirin|ibuprofen)\b/giu;
const DRUG_NAME_EXCEPTION = /^(undone|examine|reexamine|magazine|famine|alkaline|saline|supine|alpine|april)$/i;
const DATE_OR_NUMBER = /\b\d+(?:[-/]\d+){2}\b|(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?/g;
const DATE_SEPARATOR = /[-/]/;
/** May is omitted, because it is also a verb. */
const MONTH_NAME = /\b(January|February|March|April|June|July|August|September|October|November|December)\b/g;
const LIST_MARKER = /^\W*(\d+[.):]\s+)?\W*/;
const LABELLED_LINE = /^(.{1,60}?)[*>]*:[*\s]+(.+)/;
/** A valence is labelled as one, or set off by punctuation. "Screen was positive" is a finding. */
const VALENCE = /(?:valence\W+(?:is )?|[(\-–;,.]\s*|^)(positive|negative|neutral)(?=\s*(?:valence|[).,:;\-–]|$))/i;
const TIME_LABEL = /\d|ago|prior|before|admission|discharge|childhood|recent|day|week|month|year/i;
/** Words are stemmed by truncation to this length. */
const STEM_LENGTH = 6;
/** A supporting sentence must share more than this fraction of the summary sentence's term weight. */
const MIN_OVERLAP_FRACTION = 0.25;

function extractStems(text: string): Set<string> {
  const words = text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  return new Set(words.map((word) => word.slice(0, STEM_LENGTH)));
}

/** Returns equal keys for 03/04/21 and 2021-3-4, and for 1,500 and 1500.0. */
function normalizeDateOrNumber(text: string): string {
  const fields = text.replaceAll(",", "").split(DATE_SEPARATOR).map(Number);
  if (fields.length === 1) return String(fields[0]);
  return fields
    .map((field) => field % 100)
    .sort((a, b) => a - b)
    .join("/");
}

function createUnsupportedTermFinder(noteText: string): (sentence: string) => string[] {
  const lowercaseNote = noteText.toLowerCase();
  const noteValues = noteText.match(DATE_OR_NUMBER) ?? [];
  const dateFields = noteValues
    .filter((value) => DATE_SEPARATOR.test(value))
    .flatMap((date) => date.split(DATE_SEPARATOR));
  const knownValues = new Set([...noteValues, ...dateFields].map(normalizeDateOrNumber));
  const dateFieldNumbers = new Set(dateFields.map(Number));
  const hasValue = (value: string) => knownValues.has(normalizeDateOrNumber(value));
  const hasMonth = (name: string) =>
    lowercaseNote.includes(name.slice(0, 3).toLowerCase()) ||
    dateFieldNumbers.has(new Date(`${name} 2, 2000`).getMonth() + 1);
  const isUnsupportedDrug = (name: string) =>
    !DRUG_NAME_EXCEPTION.test(name) && !lowercaseNote.includes(name.toLowerCase());
  return (sentence) => {
    const values = (sentence.replace(LIST_MARKER, "").match(DATE_OR_NUMBER) ?? []).filter((value) => !hasValue(value));
    const months = (sentence.match(MONTH_NAME) ?? []).filter((name) => !hasMonth(name));
    const drugs = (sentence.match(DRUG_NAME) ?? []).filter(isUnsupportedDrug);
    return [...new Set([...values, ...months, ...drugs])];
  };
}

/** Scores overlap with inverse document frequency weights. Of equal scores, the sentence with fewer stems wins. */
function createSupportFinder(noteSentences: NoteSentence[]): (sentence: string) => ReviewedSentence["supportingSpan"] {
  const candidates = noteSentences.map(({ text, start, end }) => ({ span: { start, end }, stems: extractStems(text) }));
  const documentFrequencies = new Map<string, number>();
  for (const { stems } of candidates) {
    for (const stem of stems) documentFrequencies.set(stem, (documentFrequencies.get(stem) ?? 0) + 1);
  }
  const sumWeights = (stems: string[]) =>
    stems.reduce((total, stem) => total + Math.log(1 + candidates.length / (documentFrequencies.get(stem) ?? 1)), 0);
  return (sentence) => {
    const queryStems = [...extractStems(sentence)];
    const [best] = candidates
      .map(({ span, stems }) => ({
        span,
        stemCount: stems.size,
        score: sumWeights(queryStems.filter((stem) => stems.has(stem))),
      }))
      .sort((a, b) => b.score - a.score || a.stemCount - b.stemCount);
    return best && best.score > MIN_OVERLAP_FRACTION * sumWeights(queryStems) ? best.span : null;
  };
}

/** Splits off the line's heading, if the line has the format that the aspect's default prompt asks for. */
function parseSummaryLine(aspectName: string, line: string): Pick<ReviewedSentence, "text" | "heading" | "valence"> {
  const [, label = "", text = ""] = LABELLED_LINE.exec(line.replace(LIST_MARKER, "")) ?? [];
  const domain = RISK_FACTOR_DOMAINS.find((name) => label.toLowerCase().startsWith(name.toLowerCase()));
  if (aspectName === "riskfactor" && domain)
    return { text, heading: domain, valence: VALENCE.exec(text)?.[1]?.toLowerCase() };
  if (aspectName === "timeline" && TIME_LABEL.test(label)) return { text, heading: label };
  return { text: line };
}

/** Returns a function that splits a summary of this note into sentences, and aligns each. A line with a heading is not split. */
export function createSummaryReviewer(noteText: string): (aspectName: string, summary: string) => ReviewedSentence[] {
  const findSupportingSpan = createSupportFinder(splitSentences(noteText));
  const findUnsupportedTerms = createUnsupportedTermFinder(noteText);
  const alignText = (text: string) => ({
    supportingSpan: findSupportingSpan(text),
    unsupportedTerms: findUnsupportedTerms(text),
  });
  return (aspectName, summary) =>
    summary
      .split("\n")
      .filter((line) => line.trim())
      .flatMap((line) => {
        const parsedLine = parseSummaryLine(aspectName, line);
        const sentences = parsedLine.heading ? [] : splitSentences(line);
        if (sentences.length <= 1) return [{ ...parsedLine, ...alignText(line) }];
        return sentences.map(({ text }) => ({ text, ...alignText(text) }));
      });
}
