import { Tokenizer } from "@huggingface/tokenizers";
import { z } from "zod";
import { getArchitecture } from "../../models/encoders/architectures.ts";
import type { EncoderConfig } from "../../models/encoders/config.ts";
import {
  findSpecialTokenIds,
  type TokenizerDefinition,
  TokenizerVocabulary,
} from "../../models/encoders/vocabulary.ts";
import type { TokenIds } from "./backend.ts";

export interface TokenizedText {
  tokenIds: TokenIds;
  isTruncated: boolean;
}

/** `maxLength` includes the CLS and SEP tokens. */
export type TokenizeFunction = (text: string, maxLength: number) => TokenizedText;

/** Under these stages a word's tokens do not depend on its neighbours, so a text can be tokenized word by word. */
const WordLocalDefinition = z.object({
  normalizer: z.object({ type: z.literal("BertNormalizer") }),
  pre_tokenizer: z.object({ type: z.literal("BertPreTokenizer") }),
  model: z.object({ fuse_unk: z.literal(false).optional(), max_input_chars_per_word: z.int() }),
});
/** Only these four characters separate words: the normalizer deletes some other whitespace, which joins its neighbours. */
const WORD_PATTERN = /[^ \t\r\n]+/g;
const MAX_CACHED_WORDS = 200_000;

/** Returns a text's token ids. It may stop once it has more than `maxCount`. */
type EncodeText = (text: string, maxCount: number) => number[];

function cacheByWord(encodeWord: (word: string) => number[]): EncodeText {
  const cache = new Map<string, number[]>();
  return (text, maxCount) => {
    if (cache.size > MAX_CACHED_WORDS) cache.clear();
    const ids: number[] = [];
    for (const word of text.match(WORD_PATTERN) ?? []) {
      for (const id of cache.getOrInsertComputed(word, encodeWord)) ids.push(id);
      if (ids.length > maxCount) break;
    }
    return ids;
  };
}

/** Returns the first `maxCount` ids or, with `keepsEnd`, as many from the start and the end in equal parts. */
function truncateIds(ids: number[], maxCount: number, keepsEnd: boolean): number[] {
  if (ids.length <= maxCount) return ids;
  const endCount = keepsEnd ? Math.floor(maxCount / 2) : 0;
  return ids.toSpliced(maxCount - endCount, ids.length - maxCount);
}

/** `definition` must come from `readTokenizerDefinition`, which checks that it has the special tokens. */
export function createTokenizer(definition: TokenizerDefinition, config: EncoderConfig): TokenizeFunction {
  const { usesAddedTokens, readsWholeNotes } = getArchitecture(config);
  const vocabulary = TokenizerVocabulary.parse(definition);
  const { clsId, sepId } = findSpecialTokenIds(vocabulary)!;
  // Without the special tokens, a literal "[SEP]" in a note is tokenized as ordinary text.
  const addedTokens = (vocabulary.added_tokens ?? []).filter(({ special }) => usesAddedTokens && !special);
  const tokenizer = new Tokenizer(
    { ...definition, added_tokens: addedTokens, post_processor: null, decoder: null },
    {},
  );
  const encodeUncached = (text: string) => tokenizer.encode(text, { add_special_tokens: false }).ids;
  const isWordLocal = addedTokens.length === 0 && WordLocalDefinition.safeParse(definition).success;
  const encodeText: EncodeText = isWordLocal ? cacheByWord(encodeUncached) : encodeUncached;
  return (text, maxLength) => {
    const maxTextTokens = maxLength - 2;
    const ids = encodeText(text, readsWholeNotes ? Infinity : maxTextTokens);
    return {
      tokenIds: Int32Array.from([clsId, ...truncateIds(ids, maxTextTokens, readsWholeNotes), sepId]),
      isTruncated: ids.length > maxTextTokens,
    };
  };
}
