// Mines the word n-grams (n up to 3) that almost determine the label. It needs no word list, so it works in any language.
import { hashJson } from "../../lib/hash.ts";
import { PassageExpander } from "../excluded-text/passage-expander.ts";
import { computeEvidence, isNearDeterministic, type LabeledPatientNote } from "./evidence.ts";
import { classifyTense, type LeakagePassage, type PassageTense } from "./rule-matching.ts";
import { findSentenceSpan } from "./text-spans.ts";

export interface LeakagePhrase {
  /** In lower case and separated by spaces, with # for a number of two or more digits. */
  words: string;
  impliedLabel: 0 | 1;
  /** The most common tense of the passages that contain it. */
  tense: PassageTense;
}

export interface PhraseMiningNote extends LabeledPatientNote {
  /** Texts are read on demand, so that the sample is never in memory at once. */
  readText(): string;
}

const LINE_FEED = 10;
const NUMBER_SIGN = 35;
const FULL_STOP = 46;
const LOWER_CASE_A = 97;
const MAX_WORD_LENGTH = 60;

function isDigit(charCode: number): boolean {
  return charCode > 47 && charCode < 58;
}

/** Accepts ASCII letters, and everything from U+00C0 except the punctuation and symbols from U+2000 to U+303F. */
function isLetter(charCode: number): boolean {
  return (
    (charCode > 96 && charCode < 123) ||
    (charCode > 64 && charCode < 91) ||
    (charCode > 191 && (charCode < 0x2000 || charCode > 0x303f))
  );
}

/** Extends an n-gram's hash by one word. The result is odd, so 0 can mean "no n-gram". */
function combineHashes(prefixHash: number, wordHash: number): number {
  const hash = Math.imul(prefixHash ^ (prefixHash >>> 15), 0x85ebca6b) + wordHash;
  return Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35) | 1;
}

/** Calls `visit` for each n-gram. None crosses a full stop, or a line break that is not followed by lower case. */
function visitNgrams(text: string, visit: (hash: number, start: number, end: number) => void): void {
  // The unigram and the bigram that end at the previous word.
  let unigramHash = 0;
  let unigramStart = 0;
  let bigramHash = 0;
  let bigramStart = 0;
  for (let offset = 0; offset < text.length;) {
    let charCode = text.charCodeAt(offset);
    const wordStart = offset;
    let wordHash = 0;
    if (isLetter(charCode)) {
      // Setting bit 5 converts an ASCII letter to lower case.
      for (; isLetter(charCode) && offset - wordStart < MAX_WORD_LENGTH; charCode = text.charCodeAt(++offset))
        wordHash = (Math.imul(wordHash, 31) + (charCode | 32)) | 0;
    } else if (isDigit(charCode)) {
      while (isDigit(text.charCodeAt(offset))) offset++;
      wordHash = offset - wordStart > 1 ? NUMBER_SIGN : charCode;
    } else {
      offset++;
      if (charCode === FULL_STOP || (charCode === LINE_FEED && text.charCodeAt(offset) < LOWER_CASE_A)) {
        unigramHash = 0;
        bigramHash = 0;
      }
      continue;
    }
    const nextUnigramHash = combineHashes(0, wordHash);
    const nextBigramHash = unigramHash && combineHashes(unigramHash, wordHash);
    visit(nextUnigramHash, wordStart, offset);
    if (nextBigramHash) visit(nextBigramHash, unigramStart, offset);
    if (bigramHash) visit(combineHashes(bigramHash, wordHash), bigramStart, offset);
    bigramHash = nextBigramHash;
    bigramStart = unigramStart;
    unigramHash = nextUnigramHash;
    unigramStart = wordStart;
  }
}

function normalizePhrase(text: string): string {
  const words = text.toLowerCase().match(/[\p{L}\p{M}]+|\d+/gu) ?? [];
  return words.join(" ").replaceAll(/\d\d+/g, "#");
}

// A slot of the hash table holds the n-gram's hash, its patient count for each label, and the last patient counted.
const NEGATIVE_COUNT_FIELD = 1;
const POSITIVE_COUNT_FIELD = 2;
const LAST_PATIENT_FIELD = 3;
const SLOT_SIZE = 4;
const MAX_SLOT_COUNT = 2 ** 22;
const PROBE_COUNT = 4;

function getSlotPatientCount(table: Int32Array, slot: number): number {
  return table[slot + NEGATIVE_COUNT_FIELD]! + table[slot + POSITIVE_COUNT_FIELD]!;
}

/**
 * Counts the patients of each label who have each n-gram, in a fixed-size table with linear probing. If every probed
 * slot is taken, the new n-gram evicts one that only one patient has, or is dropped.
 */
function countNgramPatients(notes: PhraseMiningNote[], characterCount: number): Int32Array {
  const slotCount = Math.min(MAX_SLOT_COUNT, 2 ** Math.ceil(Math.log2(characterCount + PROBE_COUNT)));
  const table = new Int32Array((slotCount + PROBE_COUNT) * SLOT_SIZE);
  // A patient with notes of both labels counts once for each.
  const patientGroups = [...Map.groupBy(notes, ({ label, patient_id }) => `${label} ${patient_id}`).values()];
  for (const [groupIndex, patientNotes] of patientGroups.entries()) {
    const patientNumber = groupIndex + 1;
    const countField = patientNotes[0]?.label ? POSITIVE_COUNT_FIELD : NEGATIVE_COUNT_FIELD;
    const countNgram = (hash: number) => {
      const firstSlot = ((hash >>> 8) & (slotCount - 1)) * SLOT_SIZE;
      let replaceableSlot = -1;
      for (let slot = firstSlot; slot < firstSlot + PROBE_COUNT * SLOT_SIZE; slot += SLOT_SIZE) {
        if (table[slot] === hash) {
          if (table[slot + LAST_PATIENT_FIELD] !== patientNumber) table[slot + countField]!++;
          table[slot + LAST_PATIENT_FIELD] = patientNumber;
          return;
        }
        if (getSlotPatientCount(table, slot) < 2) replaceableSlot = slot;
        if (table[slot] === 0) break;
      }
      if (replaceableSlot < 0) return;
      table[replaceableSlot] = hash;
      table[replaceableSlot + NEGATIVE_COUNT_FIELD] = 0;
      table[replaceableSlot + POSITIVE_COUNT_FIELD] = 0;
      table[replaceableSlot + countField] = 1;
      table[replaceableSlot + LAST_PATIENT_FIELD] = patientNumber;
    };
    for (const note of patientNotes) visitNgrams(note.readText(), countNgram);
  }
  return table;
}

/** A rarer n-gram could never be significant, so it does not count as a tested hypothesis. */
const MIN_NGRAM_PATIENT_COUNT = 5;

/** The first pass: returns the implied label of each n-gram hash that almost determines it, at the pooled prevalence. */
function screenNgrams(notes: PhraseMiningNote[], characterCount: number) {
  const table = countNgramPatients(notes, characterCount);
  const frequentSlots: number[] = [];
  for (let slot = 0; slot < table.length; slot += SLOT_SIZE)
    if (getSlotPatientCount(table, slot) >= MIN_NGRAM_PATIENT_COUNT) frequentSlots.push(slot);
  const hypothesisCount = frequentSlots.length;
  const prevalence = notes.filter(({ label }) => label === 1).length / notes.length;
  const impliedLabelByHash = new Map<number, 0 | 1>();
  for (const slot of frequentSlots) {
    for (const label of [0, 1] as const) {
      const evidence = {
        patientCount: getSlotPatientCount(table, slot),
        agreementCount: table[slot + (label ? POSITIVE_COUNT_FIELD : NEGATIVE_COUNT_FIELD)]!,
        chanceAgreement: label ? prevalence : 1 - prevalence,
      };
      if (isNearDeterministic(evidence, hypothesisCount)) impliedLabelByHash.set(table[slot]!, label);
    }
  }
  return { impliedLabelByHash, hypothesisCount };
}

/** All n-grams in one passage share this object. */
interface CandidatePassage {
  end: number;
  tense: PassageTense;
  /** Whether a phrase that is already selected matches it. */
  isCovered: boolean;
}

interface PhraseOccurrence {
  note: PhraseMiningNote;
  passage: CandidatePassage;
}

interface PhraseCandidate {
  words: string;
  impliedLabel: 0 | 1;
  occurrences: PhraseOccurrence[];
}

/** The second pass: recovers the words and the passages of the screened hashes. */
function collectCandidates(notes: PhraseMiningNote[], impliedLabelByHash: Map<number, 0 | 1>): PhraseCandidate[] {
  const candidatesByHash = new Map<number, PhraseCandidate>();
  for (const note of notes) {
    const text = note.readText();
    const expander = new PassageExpander(text);
    let passage: CandidatePassage | undefined;
    visitNgrams(text, (hash, start, end) => {
      const impliedLabel = impliedLabelByHash.get(hash);
      if (impliedLabel === undefined) return;
      if (!passage || start >= passage.end) {
        const span = expander.expand(findSentenceSpan(text, start));
        passage = { end: span.end, tense: classifyTense(text.slice(span.start, span.end)), isCovered: false };
      }
      const candidate = candidatesByHash.getOrInsertComputed(hash, () => ({
        words: normalizePhrase(text.slice(start, end)),
        impliedLabel,
        occurrences: [],
      }));
      candidate.occurrences.push({ note, passage });
    });
  }
  return [...candidatesByHash.values()].filter(({ words }) => words !== "");
}

const MAX_PHRASE_COUNT = 40;
/** In agreeing patients. Each disagreement is a sentence that would be redacted needlessly. */
const DISAGREEMENT_COST = 5;
/** Added to a phrase's word count to weight its score, because a longer phrase has fewer false matches. */
const BASE_PHRASE_WEIGHT = 8;

/** Returns undefined unless `candidate` almost determines the label without the agreeing passages already covered. */
function scoreCandidate(candidate: PhraseCandidate, hypothesisCount: number) {
  const { words, impliedLabel } = candidate;
  const occurrences = candidate.occurrences.filter(
    ({ note, passage }) => !passage.isCovered || note.label !== impliedLabel,
  );
  const evidence = computeEvidence(occurrences.map(({ note }) => ({ ...note, impliedLabel })));
  if (!isNearDeterministic(evidence, hypothesisCount)) return undefined;
  const disagreementCount = evidence.patientCount - evidence.agreementCount;
  const weight = BASE_PHRASE_WEIGHT + words.split(" ").length;
  return { candidate, occurrences, score: (evidence.agreementCount - DISAGREEMENT_COST * disagreementCount) * weight };
}

function findMostCommonTense(occurrences: PhraseOccurrence[]): PassageTense {
  const occurrencesByTense = Map.groupBy(occurrences, ({ passage }) => passage.tense);
  const [mostCommon] = [...occurrencesByTense].sort(([, a], [, b]) => b.length - a.length);
  return mostCommon?.[0] ?? "unknown";
}

/** Selects few phrases that match the leaking passages, by greedy set cover. `characterCount` is the notes' total length. */
export function mineLeakagePhrases(notes: PhraseMiningNote[], characterCount: number): LeakagePhrase[] {
  const { impliedLabelByHash, hypothesisCount } = screenNgrams(notes, characterCount);
  if (impliedLabelByHash.size === 0) return [];
  let candidates = collectCandidates(notes, impliedLabelByHash);
  const phrases: LeakagePhrase[] = [];
  while (phrases.length < MAX_PHRASE_COUNT) {
    const [best, ...remaining] = candidates
      .flatMap((candidate) => scoreCandidate(candidate, hypothesisCount) ?? [])
      .sort((a, b) => b.score - a.score || b.candidate.words.length - a.candidate.words.length);
    if (!best) break;
    const { words, impliedLabel } = best.candidate;
    phrases.push({ words, impliedLabel, tense: findMostCommonTense(best.occurrences) });
    for (const { passage } of best.occurrences) passage.isCovered = true;
    candidates = remaining.map(({ candidate }) => candidate);
  }
  return phrases;
}

export function getPhraseGroupId(words: string): string {
  return `words-${hashJson(words).slice(0, 6)}`;
}

function compilePhrasePattern(words: string): RegExp {
  const source = words.replaceAll("#", String.raw`\d\d+`).replaceAll(" ", String.raw`[^\p{L}\d.]{0,20}`);
  // The match must not continue a longer word or number.
  const firstCharacterClass = /^[\d#]/.test(words) ? String.raw`\d` : String.raw`\p{L}`;
  const lastCharacterClass = /[\d#]$/.test(words) ? String.raw`\d` : String.raw`\p{L}`;
  return new RegExp(`(?<!${firstCharacterClass})${source}(?!${lastCharacterClass})`, "giu");
}

/** Returns a function that finds the passages of a text that contain one of `phrases`. */
export function createPhraseMatcher(
  phrases: Pick<LeakagePhrase, "words" | "impliedLabel">[],
): (text: string) => LeakagePassage[] {
  const matchers = phrases.map(({ words, impliedLabel }) => ({
    groupId: getPhraseGroupId(words),
    impliedLabel,
    pattern: compilePhrasePattern(words),
  }));
  return (text) => {
    const expander = new PassageExpander(text);
    return matchers.flatMap(({ groupId, impliedLabel, pattern }) => {
      const passages: LeakagePassage[] = [];
      for (const { index } of text.matchAll(pattern)) {
        if (index < (passages.at(-1)?.end ?? 0)) continue;
        passages.push({ ...expander.expand(findSentenceSpan(text, index)), groupId, impliedLabel });
      }
      return passages;
    });
  };
}
