/** A compressed sparse row matrix. Row r has the entries from `rowOffsets[r]` up to `rowOffsets[r + 1]`. */
export interface CsrMatrix {
  rowOffsets: Int32Array;
  columns: Int32Array;
  values: Float32Array;
  columnCount: number;
}

const WORD_CHARACTER = 1;
const SEPARATOR = 2;
/** A lazily filled cache of the class of each UTF-16 code unit. 0 means not yet classified. */
const CHARACTER_CLASSES = new Uint8Array(0x10000);

/** A word character is a letter, a digit or an underscore, in any script. */
function classifyCharacter(text: string, index: number): number {
  const codeUnit = text.charCodeAt(index);
  const isSurrogate = codeUnit >= 0xd800 && codeUnit < 0xe000;
  const codePoint = text.codePointAt(isSurrogate && codeUnit >= 0xdc00 ? index - 1 : index) ?? codeUnit;
  const characterClass = /[\p{L}\p{N}_]/u.test(String.fromCodePoint(codePoint)) ? WORD_CHARACTER : SEPARATOR;
  if (!isSurrogate) CHARACTER_CLASSES[codeUnit] = characterClass;
  return characterClass;
}

/**
 * An incremental `CountVectorizer`: each text adds a row, so the texts need not be in memory together. A word is two or
 * more word characters, in lower case, as in scikit-learn. Words are identified by two 32-bit hashes, so no string is
 * allocated for a known word.
 */
export class WordCounter {
  /** By column. */
  readonly vocabulary: string[] = [];
  readonly #rowOffsets = [0];
  #columns = new Int32Array(1 << 16);
  #values = new Float32Array(1 << 16);
  /**
   * A hash table with linear probing. A slot has four integers: both hashes, the column plus 1 (0 if the slot is empty),
   * and the index of the word's latest entry in the matrix.
   */
  #table = new Int32Array(4 << 12);

  /** The words of `vocabulary` get the first columns, in order. Other words are appended as they occur. */
  constructor(vocabulary: string[] = []) {
    this.addText(vocabulary.join(" "));
    this.clear();
  }

  /** Removes all rows, and keeps the vocabulary. */
  clear(): void {
    this.#values.fill(0, 0, this.#rowOffsets.at(-1));
    this.#rowOffsets.length = 1;
    for (let index = 3; index < this.#table.length; index += 4) this.#table[index] = -1;
  }

  addText(rawText: string): void {
    const text = rawText.toLowerCase();
    const rowStart = this.#rowOffsets.at(-1)!;
    this.#reserveEntries(rowStart + text.length / 3 + 1);
    const columns = this.#columns;
    const values = this.#values;
    let rowEnd = rowStart;
    let wordStart = 0;
    let hash1 = 0;
    let hash2 = 0;
    for (let index = 0; index <= text.length; index++) {
      const codeUnit = index < text.length ? text.charCodeAt(index) : 0;
      if (codeUnit !== 0 && (CHARACTER_CLASSES[codeUnit]! || classifyCharacter(text, index)) === WORD_CHARACTER) {
        hash1 = Math.imul(hash1 ^ codeUnit, 0x01000193) + 1;
        hash2 = Math.imul(hash2 + codeUnit, 0x9e3779b1) ^ (hash2 >>> 15);
        continue;
      }
      // A surrogate pair is one character, and so not a word.
      if (index - wordStart > 2 || (index - wordStart === 2 && text.codePointAt(wordStart)! < 0x10000)) {
        let slot = this.#findSlot(hash1 | 0, hash2);
        if (this.#table[slot + 2] === 0) slot = this.#insertWord(hash1 | 0, hash2, text.slice(wordStart, index));
        const table = this.#table;
        if (table[slot + 3]! < rowStart) {
          table[slot + 3] = rowEnd;
          columns[rowEnd++] = table[slot + 2]! - 1;
        }
        values[table[slot + 3]!]!++;
      }
      wordStart = index + 1;
      hash1 = 0;
      hash2 = 0;
    }
    this.#rowOffsets.push(rowEnd);
  }

  /** `columns` and `values` are the counter's own arrays, and are valid until its next change. */
  getMatrix(): CsrMatrix {
    return {
      rowOffsets: Int32Array.from(this.#rowOffsets),
      columns: this.#columns,
      values: this.#values,
      columnCount: this.vocabulary.length,
    };
  }

  /** Returns the offset of the word's slot, or of the empty slot in which to insert it. */
  #findSlot(hash1: number, hash2: number): number {
    const table = this.#table;
    const mask = table.length - 1;
    let slot = (hash2 >>> 6) & mask & ~3;
    while (table[slot + 2] !== 0 && (table[slot] !== hash1 || table[slot + 1] !== hash2)) slot = (slot + 4) & mask;
    return slot;
  }

  /** Returns the offset of the word's slot. The table doubles when it is half full. */
  #insertWord(hash1: number, hash2: number, word: string): number {
    if (8 * this.vocabulary.length > this.#table.length) {
      const oldTable = this.#table;
      this.#table = new Int32Array(2 * oldTable.length);
      for (let slot = 0; slot < oldTable.length; slot += 4) {
        if (oldTable[slot + 2] === 0) continue;
        this.#table.set(oldTable.subarray(slot, slot + 4), this.#findSlot(oldTable[slot]!, oldTable[slot + 1]!));
      }
    }
    const slot = this.#findSlot(hash1, hash2);
    // The word is copied, because a sliced string would keep the whole note in memory.
    this.vocabulary.push(Buffer.from(word).toString());
    this.#table.set([hash1, hash2, this.vocabulary.length, -1], slot);
    return slot;
  }

  #reserveEntries(entryCount: number): void {
    if (entryCount <= this.#columns.length) return;
    const byteLength = 4 * Math.ceil(entryCount * 1.5);
    this.#columns = new Int32Array(this.#columns.buffer.transfer(byteLength));
    this.#values = new Float32Array(this.#values.buffer.transfer(byteLength));
  }
}

/** Concatenated UTF-16 texts, in a buffer of at least twice their size. */
export interface SharedTextBatch {
  buffer: SharedArrayBuffer;
  /** The byte offset at which each text ends. */
  endOffsets: number[];
}

/** The matrix overwrites the texts in `buffer`, because allocating for every batch would load the garbage collector. */
export function countWords({ buffer, endOffsets }: SharedTextBatch): { matrix: CsrMatrix; vocabulary: string[] } {
  const counter = new WordCounter();
  const bytes = Buffer.from(buffer);
  for (const [index, end] of endOffsets.entries())
    counter.addText(bytes.toString("utf16le", endOffsets[index - 1] ?? 0, end));
  const matrix = counter.getMatrix();
  const entryCount = matrix.rowOffsets.at(-1)!;
  const columns = new Int32Array(buffer, 0, entryCount);
  const values = new Float32Array(buffer, columns.byteLength, entryCount);
  columns.set(matrix.columns.subarray(0, entryCount));
  values.set(matrix.values.subarray(0, entryCount));
  return { matrix: { ...matrix, columns, values }, vocabulary: counter.vocabulary };
}
