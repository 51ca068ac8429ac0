import type { Token } from "node-llama-cpp";

/** A shorter match predicts too poorly to repay its draft tokens. */
const MIN_MATCH_LENGTH = 2;
/** A longer match predicts no better. */
const MAX_MATCH_LENGTH = 6;
const HASH_BITS = 12;
const NO_INDEX = -1;

/** Fibonacci hashing. */
function hashBigram(first: Token, second: Token): number {
  return Math.imul((first << 16) ^ second, 0x9e3779b1) >>> (32 - HASH_BITS);
}

/** Returns how many tokens up to `endIndex` equal the last ones of `tokens`, at most `MAX_MATCH_LENGTH`. */
function countMatchingTokens(tokens: Token[], endIndex: number): number {
  const maxLength = Math.min(MAX_MATCH_LENGTH, endIndex + 1);
  let length = 0;
  while (length < maxLength && tokens[endIndex - length] === tokens[tokens.length - 1 - length]) length++;
  return length;
}

/** Prompt lookup decoding: proposes the tokens that followed an earlier occurrence of the sequence's last n-gram. */
export class DraftProposer {
  readonly #tokens: Token[];
  /** Hash chains of bigrams: the latest end index in each bucket, and for each end index the one before it. */
  readonly #latestEndIndices = new Int32Array(2 ** HASH_BITS).fill(NO_INDEX);
  readonly #previousEndIndices = [NO_INDEX];

  /** The caller may append to `tokens` between calls. */
  constructor(tokens: Token[]) {
    this.#tokens = tokens;
  }

  /** Returns up to `maxDraftLength` tokens. The longest match wins, and then the latest. */
  proposeTokens(maxDraftLength: number): Token[] {
    const tokens = this.#tokens;
    if (maxDraftLength <= 0 || tokens.length <= MIN_MATCH_LENGTH) return [];
    this.#indexNewTokens();
    let draftStart = tokens.length;
    let bestLength = MIN_MATCH_LENGTH - 1;
    let endIndex = this.#previousEndIndices.at(-1)!;
    for (; endIndex !== NO_INDEX && bestLength < MAX_MATCH_LENGTH; endIndex = this.#previousEndIndices[endIndex]!) {
      const length = countMatchingTokens(tokens, endIndex);
      if (length <= bestLength) continue;
      draftStart = endIndex + 1;
      bestLength = length;
    }
    return tokens.slice(draftStart, draftStart + maxDraftLength);
  }

  #indexNewTokens(): void {
    const tokens = this.#tokens;
    for (let index = this.#previousEndIndices.length; index < tokens.length; index++) {
      const bucket = hashBigram(tokens[index - 1]!, tokens[index]!);
      this.#previousEndIndices.push(this.#latestEndIndices[bucket]!);
      this.#latestEndIndices[bucket] = index;
    }
  }
}
