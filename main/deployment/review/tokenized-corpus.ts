// Notes as sequences of word ids, in which a phrase can be found and extended by its usual context.
import type { TextSpan } from "../../cohort/leakage/text-spans.ts";

/** Separates sentences. A number is one too, so that a phrase never depends on a date or a dose. */
const BOUNDARY = -1;
/** Captures a word. A line break is a boundary unless a lower-case word follows, as in a hard-wrapped sentence. */
const TOKEN_PATTERN = /(\p{N}*\p{L}[\p{L}\p{M}\p{N}]*)|[.!?]+|\p{N}+|\n(?![ \t]*\p{Ll})/gu;
const MAX_PHRASE_WORD_COUNT = 30;

export interface PhraseOccurrence {
  noteIndex: number;
  /** The index of the phrase's first token. */
  tokenIndex: number;
}

export interface CorpusPhrase {
  wordIds: number[];
  /** In order of note. */
  occurrences: PhraseOccurrence[];
}

export function listPhraseNotes({ occurrences }: CorpusPhrase): number[] {
  return [...new Set(occurrences.map(({ noteIndex }) => noteIndex))];
}

export class TokenizedCorpus {
  readonly #texts: string[];
  readonly #tokensByNote: Int32Array[];
  /** By word id: the indices of the notes that contain the word, in ascending order. */
  readonly notesByWord: number[][] = [];

  constructor(texts: string[]) {
    const idByWord = new Map<string, number>();
    const addWord = () => this.notesByWord.push([]) - 1;
    this.#texts = texts;
    this.#tokensByNote = texts.map((text, noteIndex) => {
      const tokens: number[] = [];
      for (const [, word] of text.matchAll(TOKEN_PATTERN)) {
        const wordId = word === undefined ? BOUNDARY : idByWord.getOrInsertComputed(word.toLowerCase(), addWord);
        tokens.push(wordId);
        if (wordId !== BOUNDARY && this.notesByWord[wordId]!.at(-1) !== noteIndex)
          this.notesByWord[wordId]!.push(noteIndex);
      }
      return Int32Array.from(tokens);
    });
  }

  /** Returns every occurrence of the sequence `wordIds` in the notes at `noteIndices`, which defaults to all notes. */
  findPhrase(wordIds: number[], noteIndices = this.notesByWord[wordIds[0]!]!): CorpusPhrase {
    const occurrences: PhraseOccurrence[] = [];
    for (const noteIndex of noteIndices) {
      const tokens = this.#tokensByNote[noteIndex]!;
      for (let index = tokens.indexOf(wordIds[0]!); index >= 0; index = tokens.indexOf(wordIds[0]!, index + 1)) {
        if (wordIds.every((wordId, offset) => tokens[index + offset] === wordId))
          occurrences.push({ noteIndex, tokenIndex: index });
      }
    }
    return { wordIds, occurrences };
  }

  /** Returns `phrase` with the word that most often precedes or follows it, or undefined if there is none. */
  #extendPhrase({ wordIds, occurrences }: CorpusPhrase): CorpusPhrase | undefined {
    let best: CorpusPhrase | undefined;
    for (const offset of [wordIds.length, -1]) {
      const occurrencesByNeighbor = Map.groupBy(
        occurrences,
        ({ noteIndex, tokenIndex }) => this.#tokensByNote[noteIndex]![tokenIndex + offset] ?? BOUNDARY,
      );
      occurrencesByNeighbor.delete(BOUNDARY);
      for (const [wordId, group] of occurrencesByNeighbor) {
        if (group.length <= (best?.occurrences.length ?? 0)) continue;
        best =
          offset > 0
            ? { wordIds: [...wordIds, wordId], occurrences: group }
            : {
                wordIds: [wordId, ...wordIds],
                occurrences: group.map(({ noteIndex, tokenIndex }) => ({ noteIndex, tokenIndex: tokenIndex - 1 })),
              };
      }
    }
    return best;
  }

  /** Returns `phrase` and its successive extensions, for as long as `isAcceptable` holds. */
  listExtensions(phrase: CorpusPhrase, isAcceptable: (extension: CorpusPhrase) => boolean): CorpusPhrase[] {
    const phrases = [phrase];
    while (phrases.length < MAX_PHRASE_WORD_COUNT) {
      const extension = this.#extendPhrase(phrases.at(-1)!);
      if (!extension || !isAcceptable(extension)) break;
      phrases.push(extension);
    }
    return phrases;
  }

  get noteCount(): number {
    return this.#texts.length;
  }

  getText(noteIndex: number): string {
    return this.#texts[noteIndex]!;
  }

  /** Returns the character range of `wordCount` tokens. */
  getSpan({ noteIndex, tokenIndex }: PhraseOccurrence, wordCount: number): TextSpan {
    const matches = this.getText(noteIndex).matchAll(TOKEN_PATTERN).drop(tokenIndex).take(wordCount).toArray();
    const lastMatch = matches.at(-1)!;
    return { start: matches[0]!.index, end: lastMatch.index + lastMatch[0].length };
  }
}
