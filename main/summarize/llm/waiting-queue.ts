import {
  countRequiredKvCells,
  type GenerationRequest,
  getMaxSequenceLength,
  getSharedPrefixLength,
} from "./request.ts";

/** A request whose text is read and tokenized only when it is considered for admission. */
export interface LazyRequest<Request extends GenerationRequest> {
  characterCount: number;
  /** Can be called more than once. */
  tokenize(): Request;
}

interface RequestSize {
  unifiedCellCount: number;
  maxSequenceLength: number;
}

/** Admits the longest request that fits, which keeps the KV cache full and leaves the short requests for the end. */
export class WaitingQueue<Request extends GenerationRequest> {
  /** In ascending order of `characterCount`. */
  readonly #entries: LazyRequest<Request>[];
  readonly #maxSequenceLength: number;
  /** Of the entries that have been tokenized. */
  readonly #sizes = new WeakMap<LazyRequest<Request>, RequestSize>();
  /** Totals over all tokenizations, for the mean number of tokens per character. The 1 avoids a division by zero. */
  #tokenizedCharacterCount = 1;
  #tokenCount = 0;
  /** Only the latest entry's tokens are kept, which bounds the queue's memory. */
  #lastTokenized: { entry: LazyRequest<Request>; request: Request; size: RequestSize } | undefined;

  /** `takeLongestFitting` never returns a request that can exceed `maxSequenceLength`. */
  constructor(requests: LazyRequest<Request>[], maxSequenceLength: number) {
    this.#entries = requests.toSorted((a, b) => a.characterCount - b.characterCount);
    this.#maxSequenceLength = maxSequenceLength;
  }

  get length(): number {
    return this.#entries.length;
  }

  /** Returns the request with the most characters; another can have slightly more tokens. The queue must not be empty. */
  peekLongest(): Request {
    return this.#tokenize(this.#entries.at(-1)!).request;
  }

  removeLongest(): void {
    this.#entries.pop();
  }

  /** Removes and returns about the longest request that needs at most `freeCellCount` KV cells, if there is one. */
  takeLongestFitting(freeCellCount: number, isUnifiedKv: boolean): Request | undefined {
    const longestEntry = this.#entries.at(-1);
    if (!longestEntry) return undefined;
    const getCellCount = (size: RequestSize) => (isUnifiedKv ? size.unifiedCellCount : size.maxSequenceLength);
    // The search starts at the estimated length that fits, so that longer entries need not be tokenized.
    const excessCellCount = getCellCount(this.#getSize(longestEntry)) - freeCellCount;
    const tokensPerCharacter = this.#tokenCount / this.#tokenizedCharacterCount;
    const excessCharacterCount = excessCellCount > 0 ? excessCellCount / tokensPerCharacter : 0;
    for (
      let index = this.#countEntriesUpTo(longestEntry.characterCount - excessCharacterCount) - 1;
      index >= 0;
      index--
    ) {
      const entry = this.#entries[index]!;
      const size = this.#getSize(entry);
      if (getCellCount(size) > freeCellCount || size.maxSequenceLength > this.#maxSequenceLength) continue;
      this.#entries.splice(index, 1);
      return this.#tokenize(entry).request;
    }
    return undefined;
  }

  #countEntriesUpTo(maxCharacterCount: number): number {
    let low = 0;
    let high = this.#entries.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#entries[middle]!.characterCount <= maxCharacterCount) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  #getSize(entry: LazyRequest<Request>): RequestSize {
    return this.#sizes.get(entry) ?? this.#tokenize(entry).size;
  }

  #tokenize(entry: LazyRequest<Request>): { request: Request; size: RequestSize } {
    if (this.#lastTokenized?.entry === entry) return this.#lastTokenized;
    const request = entry.tokenize();
    const size = {
      unifiedCellCount: countRequiredKvCells(request, true),
      maxSequenceLength: getMaxSequenceLength(request),
    };
    this.#sizes.set(entry, size);
    this.#tokenizedCharacterCount += entry.characterCount;
    this.#tokenCount += getSharedPrefixLength(request);
    this.#lastTokenized = { entry, request, size };
    return this.#lastTokenized;
  }
}
