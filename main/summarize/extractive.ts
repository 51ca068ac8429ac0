// The built-in summarizer, which selects a note's sentences by section heading and cue words.
import { chooseThreadCount, defineWorkerModule, splitIntoBatches, ThreadPool } from "../lib/thread-pool.ts";
import type { Aspect } from "./prompts.ts";
import { type NoteSentence, splitSentences } from "./sentences.ts";
import type { PendingNote, Summarizer, Summary } from "./summarizer.ts";

export const EXTRACTIVE_NAME = "Built-in extractive summarizer (no language model)";
/** Raise the number with any change to the output, so that stored summaries are not reused. */
const EXTRACTIVE_CHECKSUM = "extractive 1";

/** The paper's summaries use about 60% of their token limit, and a token of clinical text has about four characters. */
const CHARACTERS_PER_LIMIT_TOKEN = 2.5;
/** A matching section outweighs any number of cues. */
const SECTION_SCORE = 3;
const MAX_CUE_SCORE = 2;

function buildAlternation(literals: string[]): string {
  return literals.map((literal) => RegExp.escape(literal)).join("|") || "(?!)";
}

/** Returns a pattern that matches any of `prefixes` at the start of a word. A non-ASCII prefix matches anywhere. */
function buildWordPrefixPattern(prefixes: string[]): RegExp {
  // `\b` recognizes only ASCII letters, and some scripts have no spaces between words.
  const { anchored = [], unanchored } = Object.groupBy(prefixes, (prefix) =>
    /^\P{ASCII}/u.test(prefix) ? "unanchored" : "anchored",
  );
  const anchoredSource = String.raw`\b(?:${buildAlternation(anchored)})`;
  return new RegExp(unanchored ? `${anchoredSource}|${buildAlternation(unanchored)}` : anchoredSource, "gi");
}

/** Returns a function that selects the highest-scoring sentences up to the length limit, and joins them in note order. */
function createSentenceSelector(aspect: Aspect, maxTokens: number): (sentences: NoteSentence[]) => Summary {
  // A custom aspect may have no sections or cues, and then the words of its name are used.
  const nameWords = aspect.name.split("_").filter((word) => word.length > 2 || /\p{Lo}/u.test(word));
  const sectionPattern = buildWordPrefixPattern(aspect.sections.length > 0 ? aspect.sections : nameWords);
  const cuePattern = buildWordPrefixPattern(aspect.cues.length > 0 ? aspect.cues : nameWords);
  const maxLength = Math.ceil(maxTokens * CHARACTERS_PER_LIMIT_TOKEN);
  const scoreSentence = ({ section, text }: NoteSentence) =>
    (section.search(sectionPattern) >= 0 ? SECTION_SCORE : 0) +
    Math.min(MAX_CUE_SCORE, text.match(cuePattern)?.length ?? 0);
  return (sentences) => {
    const matches = sentences
      .map((sentence) => ({ sentence, score: scoreSentence(sentence) }))
      .filter(({ score }) => score > 0)
      .sort((a, b) => b.score - a.score);
    const candidates = matches.length > 0 ? matches.map(({ sentence }) => sentence) : sentences;
    const [best] = candidates;
    if (best && best.text.length > maxLength)
      return { text: best.text.slice(0, maxLength).toWellFormed(), qualityFlag: "cut" };
    const selected: NoteSentence[] = [];
    let remainingLength = maxLength;
    for (const sentence of candidates) {
      if (sentence.text.length > remainingLength) break;
      selected.push(sentence);
      remainingLength -= sentence.text.length + "\n".length;
    }
    const lines = selected.sort((a, b) => a.start - b.start).map(({ text }) => text);
    return { text: lines.join("\n"), qualityFlag: lines.length === 0 ? "empty" : null };
  };
}

interface ExtractionTask {
  aspects: Aspect[];
  maxTokens: number;
  notes: { text: string; aspectNames: string[] }[];
}

function extractSummaries({ aspects, maxTokens, notes }: ExtractionTask): Summary[][] {
  const selectors = new Map(aspects.map((aspect) => [aspect.name, createSentenceSelector(aspect, maxTokens)]));
  return notes.map(({ text, aspectNames }) => {
    const sentences = splitSentences(text);
    // A note that consists only of headings counts as one sentence.
    if (sentences.length === 0) sentences.push({ text: text.trim(), start: 0, end: text.length, section: "" });
    return aspectNames.map((name) => selectors.get(name)!(sentences));
  });
}

const workerModule = defineWorkerModule(import.meta.filename, { extractSummaries });
export default workerModule;

export function createExtractiveSummarizer(aspects: Aspect[], maxTokens: number): Summarizer {
  const buildTask = (batch: PendingNote[]): ExtractionTask => ({
    aspects,
    maxTokens,
    notes: batch.map((note) => ({ text: note.readText(), aspectNames: note.aspects.map(({ name }) => name) })),
  });
  return {
    name: EXTRACTIVE_NAME,
    checksum: EXTRACTIVE_CHECKSUM,
    device: "CPU",
    async *summarize(notes) {
      await using pool = new ThreadPool(workerModule, chooseThreadCount(notes.length));
      const batches = splitIntoBatches(notes, ({ length }) => length);
      for await (const [batch, summaries] of pool.map("extractSummaries", batches, buildTask)) {
        for (const [index, note] of batch.entries()) yield [note, summaries[index]!];
      }
    },
    async [Symbol.asyncDispose]() {},
  };
}
