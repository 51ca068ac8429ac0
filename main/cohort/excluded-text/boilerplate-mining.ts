// Finds boilerplate: passages of 30 words or more that stand verbatim in most of a site's notes of some period.
// It uses no labels and no database.
import { sum } from "simple-statistics";
import { compareStrings } from "../../lib/compare-strings.ts";
import { listSentenceSpans } from "../leakage/text-spans.ts";
import { MIN_PATIENT_COUNT } from "../rules.ts";
import { createBoilerplateMatcher } from "./boilerplate-matching.ts";
import { listSections } from "./sections.ts";

/** A sample of one site's notes of one quarter, with one note for each patient. */
export interface BoilerplateStratum {
  site: string;
  /** Null for notes without a date. */
  year: number | null;
  /** The number of notes that the sample stands for. */
  noteCount: number;
  notes: { patientId: string; text: string }[];
}

export interface BoilerplatePassage {
  /** With each run of white space as one space. */
  text: string;
  /** Estimated from the sample. */
  noteCount: number;
}

const MIN_WORD_COUNT = 30;
const MAX_PASSAGE_COUNT = 200;
/** A sample shows "most notes" only if its count is this many standard errors above half. */
const MIN_Z_SCORE = 2;
/** A heading at the start of a sentence, in a note whose line breaks were lost. */
const RUN_IN_HEADING = /^(?:[A-Z]{3}[A-Z /&-]{0,45} [A-Z][a-z]|[A-Z][\w /&'-]{1,45}: )/;

interface NoteSentence {
  text: string;
  startsLine: boolean;
  startsParagraph: boolean;
  /** Whether a heading precedes it directly, or is part of it. */
  startsSection: boolean;
}

interface SampledNote {
  patientId: string;
  text: string;
  sentences: NoteSentence[];
}

/** Consecutive sentences of one paragraph that are all common. */
interface CommonBlock extends NoteSentence {
  /** Whether it directly follows the previous block. */
  isAdjacent: boolean;
}

/** Omits the headings, because the text that remains in a section needs its heading. */
function splitIntoSentences(text: string): NoteSentence[] {
  const sections = listSections(text);
  const isOneLine = !text.includes("\n");
  const sentences: NoteSentence[] = [];
  let sectionIndex = 0;
  let previousEnd = 0;
  let followsHeading = false;
  for (const { start, end } of listSentenceSpans(text)) {
    let title: string | undefined;
    while ((sections[sectionIndex]?.start ?? Infinity) <= start) title = sections[sectionIndex++]!.title;
    const sentence = text.slice(start, end).replaceAll(/\s{2,}|[^\S ]/g, " ");
    const isHeading = title !== undefined && !/[\p{L}\p{N}]/u.test(sentence.replace(title, ""));
    if (!isHeading) {
      const gap = text.slice(previousEnd, start);
      const startsSection = followsHeading || title !== undefined || (isOneLine && RUN_IN_HEADING.test(sentence));
      const startsParagraph = startsSection || /\n\s*\n| {3}/.test(gap);
      sentences.push({ text: sentence, startsLine: isOneLine || gap.includes("\n"), startsParagraph, startsSection });
    }
    followsHeading = isHeading;
    previousEnd = end;
  }
  return sentences;
}

function countWords(text: string): number {
  return text.split(" ").filter((word) => /[\p{L}\p{N}]/u.test(word)).length;
}

function getMinCommonCount(noteCount: number): number {
  return Math.max(MIN_PATIENT_COUNT, (noteCount + MIN_Z_SCORE * Math.sqrt(noteCount)) / 2);
}

function countNotesByItem<Item>(itemsByNote: Item[][]): Map<Item, number> {
  const counts = new Map<Item, number>();
  for (const items of itemsByNote) for (const item of new Set(items)) counts.set(item, (counts.get(item) ?? 0) + 1);
  return counts;
}

/** Returns the items that are in most of `itemsByNote`. */
function findCommonItems<Item>(itemsByNote: Item[][]): Set<Item> {
  const minCount = getMinCommonCount(itemsByNote.length);
  return new Set(
    countNotesByItem(itemsByNote)
      .entries()
      .flatMap(([item, count]) => (count >= minCount ? [item] : [])),
  );
}

function listCommonBlocks(sentences: NoteSentence[], commonSentences: Set<string>): CommonBlock[] {
  const blocks: CommonBlock[] = [];
  let isAdjacent = false;
  for (const sentence of sentences) {
    const isCommon = commonSentences.has(sentence.text);
    // The first line of a section is a block of its own.
    const startsBlock = sentence.startsParagraph || (sentence.startsLine && blocks.at(-1)?.startsSection);
    if (isCommon && isAdjacent && !startsBlock) blocks.at(-1)!.text += ` ${sentence.text}`;
    else if (isCommon) blocks.push({ ...sentence, isAdjacent });
    isAdjacent = isCommon;
  }
  return blocks;
}

/**
 * Returns each long block, and each long run of short blocks. A short block that starts a section is that section's
 * content, such as a routine plan, so it is never joined to the notices that follow it.
 */
function listCandidatePassages(blocks: CommonBlock[]): string[] {
  const passages: string[] = [];
  let isJoinable = false;
  for (const { text, isAdjacent, startsSection } of blocks) {
    const isShort = countWords(text) < MIN_WORD_COUNT;
    passages.push(isShort && isJoinable && isAdjacent && !startsSection ? `${passages.pop()} ${text}` : text);
    isJoinable = isShort && !startsSection;
  }
  return passages.filter((passage) => countWords(passage) >= MIN_WORD_COUNT);
}

/** Returns the passages that most of `notes` have. A patient counts once, because notes are copied forward. */
function findPeriodPassages(periodNotes: SampledNote[]): string[] {
  const notes = [...new Map(periodNotes.map((note) => [note.patientId, note])).values()];
  const commonSentences = findCommonItems(notes.map(({ sentences }) => sentences.map(({ text }) => text)));
  const candidatesByNote = notes.map(({ sentences }) =>
    listCandidatePassages(listCommonBlocks(sentences, commonSentences)),
  );
  const candidates = [...countNotesByItem(candidatesByNote)]
    .sort(([, firstCount], [, secondCount]) => secondCount - firstCount)
    .slice(0, MAX_PASSAGE_COUNT)
    .map(([candidate]) => candidate);
  const matchCandidates = createBoilerplateMatcher(candidates);
  const indexesByNote = notes.map(({ text }) => matchCandidates(text).map(({ passageIndex }) => passageIndex));
  return Array.from(findCommonItems(indexesByNote), (index) => candidates[index]!);
}

/** Searches each quarter, each year and the whole of one site, because a small site has few notes in a quarter. */
function findSitePassages(strata: BoilerplateStratum[]): string[] {
  const quarters = strata.map(({ year, notes }) => ({
    year,
    notes: notes.map((note) => ({ ...note, sentences: splitIntoSentences(note.text) })),
  }));
  const periods = [
    ...quarters.map((quarter) => [quarter]),
    ...Map.groupBy(quarters, ({ year }) => year).values(),
    quarters,
  ];
  return periods.flatMap((period) => findPeriodPassages(period.flatMap(({ notes }) => notes)));
}

/** Returns the passages in descending order of their total length in all notes. */
export function mineBoilerplate(strata: BoilerplateStratum[]): BoilerplatePassage[] {
  const texts = [
    ...new Set(
      Map.groupBy(strata, ({ site }) => site)
        .values()
        .flatMap(findSitePassages),
    ),
  ];
  const matchPassages = createBoilerplateMatcher(texts);
  const weightsByPassage = texts.map((): number[] => []);
  for (const { noteCount, notes } of strata)
    for (const { text } of notes)
      for (const index of new Set(matchPassages(text).map(({ passageIndex }) => passageIndex)))
        weightsByPassage[index]!.push(noteCount / notes.length);
  return texts
    .map((text, index) => ({ text, noteCount: Math.round(sum(weightsByPassage[index]!)) }))
    .sort((a, b) => b.noteCount * b.text.length - a.noteCount * a.text.length || compareStrings(a.text, b.text))
    .slice(0, MAX_PASSAGE_COUNT);
}
