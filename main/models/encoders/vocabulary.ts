// Reads an encoder's tokenizer files, and checks them against its config.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { UserError } from "../../lib/errors.ts";
import { formatCount } from "../../lib/format.ts";
import { readJsonFile } from "../../lib/json-file.ts";
import { getArchitecture } from "./architectures.ts";
import type { EncoderConfig } from "./config.ts";

/** The contents of a tokenizer.json file. It is stored with each fine-tuned model. */
export type TokenizerDefinition = Record<string, unknown>;

const TokenIdsByText = z.record(z.string(), z.int().nonnegative());

/** The parts of a definition that hold its tokens. All other fields are kept. */
export const TokenizerVocabulary = z.looseObject({
  added_tokens: z
    .array(z.looseObject({ id: z.int(), content: z.string(), special: z.boolean().optional() }))
    .optional(),
  model: z.looseObject({ vocab: z.union([TokenIdsByText, z.array(z.tuple([z.string(), z.number()]))]) }),
});
export type TokenizerVocabulary = z.infer<typeof TokenizerVocabulary>;

const WordPieceConfig = z.object({
  do_lower_case: z.boolean().default(true),
  strip_accents: z.boolean().nullable().default(null),
});

/** BERT's and ModernBERT's, and then RoBERTa's and Longformer's. */
const SPECIAL_TOKENS = [
  { cls: "[CLS]", sep: "[SEP]" },
  { cls: "<s>", sep: "</s>" },
];

/** Embedding tables are padded to a multiple of a power of two within this range. */
const PADDING_MULTIPLES = [8, 16, 32, 64, 128, 256, 512, 1024];
/** The fraction of `vocab_size` that may be left for tokens that were added outside the vocabulary file. */
const MAX_UNLISTED_FRACTION = 0.001;
/** BiomedBERT-abstract was published with BERT's `vocab_size` and a smaller vocabulary. */
const PUBLISHED_MISMATCH = { tokenCount: 28_895, vocabSize: 30_522 };

function createDamagedFileError(path: string, reason: string): UserError {
  return new UserError("invalid_input", `${path} is damaged, or is another model's: ${reason}. Copy the model again.`);
}

function readModelTokenIds({ model: { vocab } }: TokenizerVocabulary): Map<string, number> {
  return new Map(Array.isArray(vocab) ? vocab.map(([token], id) => [token, id]) : Object.entries(vocab));
}

function readAllTokenIds(vocabulary: TokenizerVocabulary): Map<string, number> {
  const ids = readModelTokenIds(vocabulary);
  for (const { content, id } of vocabulary.added_tokens ?? []) ids.set(content, id);
  return ids;
}

/** Returns the highest id plus 1. A blank line of vocab.txt is no token. */
function countTokenIds(ids: Map<string, number>): number {
  return ids.entries().reduce((count, [token, id]) => (token === "" ? count : Math.max(count, id + 1)), 0);
}

/** Returns undefined if the vocabulary has no pair of CLS and SEP tokens. */
export function findSpecialTokenIds(vocabulary: TokenizerVocabulary): { clsId: number; sepId: number } | undefined {
  const ids = readAllTokenIds(vocabulary);
  const tokens = SPECIAL_TOKENS.find(({ cls, sep }) => ids.has(cls) && ids.has(sep));
  return tokens && { clsId: ids.get(tokens.cls)!, sepId: ids.get(tokens.sep)! };
}

/** Whether an embedding table of `vocabSize` rows belongs to a vocabulary of `tokenCount` tokens. */
function matchesVocabSize(tokenCount: number, vocabSize: number): boolean {
  if (tokenCount > vocabSize) return false;
  return (
    vocabSize - tokenCount <= MAX_UNLISTED_FRACTION * vocabSize ||
    PADDING_MULTIPLES.some((size) => size <= tokenCount && size * Math.ceil(tokenCount / size) === vocabSize) ||
    (tokenCount === PUBLISHED_MISMATCH.tokenCount && vocabSize === PUBLISHED_MISMATCH.vocabSize)
  );
}

/** Builds the definition from vocab.txt and tokenizer_config.json. */
async function readWordPieceDefinition(directory: string): Promise<TokenizerVocabulary> {
  const configPath = join(directory, "tokenizer_config.json");
  const config = existsSync(configPath) ? await readJsonFile(configPath, WordPieceConfig) : WordPieceConfig.parse({});
  const tokens = (await readFile(join(directory, "vocab.txt"), "utf8")).replace(/\r?\n$/, "").split(/\r?\n/);
  return {
    normalizer: {
      type: "BertNormalizer",
      clean_text: true,
      handle_chinese_chars: true,
      strip_accents: config.strip_accents,
      lowercase: config.do_lower_case,
    },
    pre_tokenizer: { type: "BertPreTokenizer" },
    model: {
      type: "WordPiece",
      unk_token: "[UNK]",
      continuing_subword_prefix: "##",
      max_input_chars_per_word: 100,
      vocab: Object.fromEntries(tokens.map((token, id) => [token, id])),
    },
  };
}

/** Throws unless each merge joins two tokens into a third, and each token that is such a join has a merge. */
function validateMerges(path: string, merges: string[], tokens: Set<string>): void {
  const mergedTokens = new Set<string>();
  for (const [index, merge] of merges.entries()) {
    const parts = merge.split(" ");
    const mergedToken = parts.join("");
    if (parts.length !== 2 || ![...parts, mergedToken].every((token) => tokens.has(token)))
      throw createDamagedFileError(path, `merge ${index + 1} does not join two tokens of vocab.json`);
    mergedTokens.add(mergedToken);
  }
  const isJoinOfTwoTokens = (token: string) =>
    Array(token.length)
      .keys()
      .some((offset) => tokens.has(token.slice(0, offset)) && tokens.has(token.slice(offset)));
  const unreachableCount = [...tokens.difference(mergedTokens)].filter(isJoinOfTwoTokens).length;
  if (unreachableCount > 0)
    throw createDamagedFileError(path, `it has no merge for ${formatCount(unreachableCount, "token")} of vocab.json`);
}

/** Builds the definition from vocab.json and merges.txt. */
async function readBytePairDefinition(directory: string): Promise<TokenizerVocabulary> {
  const vocab = await readJsonFile(join(directory, "vocab.json"), TokenIdsByText);
  const mergesPath = join(directory, "merges.txt");
  const merges = (await readFile(mergesPath, "utf8"))
    .split(/\r?\n/)
    .filter((line) => line && !line.startsWith("#version"));
  validateMerges(mergesPath, merges, new Set(Object.keys(vocab)));
  return {
    normalizer: null,
    pre_tokenizer: { type: "ByteLevel", add_prefix_space: false },
    model: { type: "BPE", unk_token: "<unk>", vocab, merges },
  };
}

interface TokenizerFormat {
  /** The first has the vocabulary. */
  files: [string, ...string[]];
  read(directory: string): Promise<TokenizerVocabulary>;
}

/** In order of preference. */
const TOKENIZER_FORMATS: TokenizerFormat[] = [
  {
    files: ["tokenizer.json"],
    read: (directory) => readJsonFile(join(directory, "tokenizer.json"), TokenizerVocabulary),
  },
  { files: ["vocab.txt"], read: readWordPieceDefinition },
  { files: ["vocab.json", "merges.txt"], read: readBytePairDefinition },
];

/** Returns the formats whose files `directory` has, in order of preference. Throws if there is none. */
export function requireTokenizerFormats(directory: string): [TokenizerFormat, ...TokenizerFormat[]] {
  const [first, ...others] = TOKENIZER_FORMATS.filter(({ files }) =>
    files.every((file) => existsSync(join(directory, file))),
  );
  if (first) return [first, ...others];
  throw new UserError(
    "invalid_input",
    `${directory} has no tokenizer.json, vocab.txt, or vocab.json with merges.txt. Copy the model's whole folder.`,
  );
}

interface TokenizerSource {
  path: string;
  config: EncoderConfig;
}

/** Reads the preferred format. Throws if its vocabulary does not match the config, or lacks the special tokens. */
export async function readTokenizerDefinition({ path, config }: TokenizerSource): Promise<TokenizerVocabulary> {
  const [format] = requireTokenizerFormats(path);
  const vocabularyPath = join(path, format.files[0]);
  const definition = await format.read(path);
  const tokenCounts = [readAllTokenIds(definition), readModelTokenIds(definition)].map(countTokenIds);
  // Added tokens can lie beyond the embedding table. Only the architectures that use them need their rows.
  const usableCounts = getArchitecture(config).usesAddedTokens ? tokenCounts.slice(0, 1) : tokenCounts;
  if (!usableCounts.some((tokenCount) => matchesVocabSize(tokenCount, config.vocab_size))) {
    throw createDamagedFileError(
      vocabularyPath,
      `it has ${formatCount(usableCounts[0]!, "token")}, and config.json has a vocab_size of ${config.vocab_size}`,
    );
  }
  if (!findSpecialTokenIds(definition))
    throw createDamagedFileError(vocabularyPath, "it has neither [CLS] and [SEP] nor <s> and </s>");
  return definition;
}

/** Like `readTokenizerDefinition`, and also throws if the files of another format have a smaller vocabulary. */
export async function validateTokenizerFiles(source: TokenizerSource): Promise<void> {
  const [preferredFormat, ...otherFormats] = requireTokenizerFormats(source.path);
  const expectedCount = countTokenIds(readModelTokenIds(await readTokenizerDefinition(source)));
  for (const format of otherFormats) {
    const tokenCount = countTokenIds(readModelTokenIds(await format.read(source.path)));
    if (tokenCount >= expectedCount) continue;
    throw createDamagedFileError(
      join(source.path, format.files[0]),
      `it has ${formatCount(tokenCount, "token")}, and ${preferredFormat.files[0]} has ${expectedCount}`,
    );
  }
}
