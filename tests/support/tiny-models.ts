// Models with random weights that are small enough to generate in each test.
import { join } from "node:path";
import { SeededRandom } from "../../main/lib/random.ts";
import { writeGguf } from "../../main/models/convert/gguf-writer.ts";
import { BertConfig } from "../../main/models/encoders/config.ts";
import { getWeightShapes } from "../../main/models/encoders/network.ts";
import type { WeightTensor } from "../../main/models/safetensors.ts";
import { FILLER_WORDS } from "./notes.ts";
import { createTempDirectory, writeTempFiles } from "./temp-files.ts";

type NamedTensor = [name: string, tensor: WeightTensor];

function generateTensor(shape: number[], standardDeviation: number, random: SeededRandom, mean = 0): WeightTensor {
  const length = shape.reduce((product, size) => product * size);
  return { shape, values: Float32Array.from({ length }, () => mean + standardDeviation * random.nextGaussian()) };
}

export interface GgufVocabulary {
  tokens: string[];
  scores: number[];
  types: number[];
}

/** Values of `llama_token_type`. */
export const TOKEN_TYPES = { normal: 1, unknown: 2, control: 3, userDefined: 4, byte: 6 };

const SPECIAL_TOKENS = ["<unk>", "<s>", "</s>"];
const BOS_TOKEN_ID = 1;
const EOS_TOKEN_ID = 2;
const BYTE_TOKENS = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`);
const LETTERS = Array.from("abcdefghijklmnopqrstuvwxyz");
const LETTER_TOKENS = ["▁", ...LETTERS, ...LETTERS.map((letter) => `▁${letter}`)];
const FIRST_LETTER_TOKEN_ID = SPECIAL_TOKENS.length + BYTE_TOKENS.length;

export const SMALL_VOCABULARY: GgufVocabulary = {
  tokens: [...SPECIAL_TOKENS, ...BYTE_TOKENS, ...LETTER_TOKENS],
  scores: Array.from({ length: FIRST_LETTER_TOKEN_ID + LETTER_TOKENS.length }, () => 0),
  types: [
    TOKEN_TYPES.unknown,
    TOKEN_TYPES.control,
    TOKEN_TYPES.control,
    ...BYTE_TOKENS.map(() => TOKEN_TYPES.byte),
    ...LETTER_TOKENS.map(() => TOKEN_TYPES.normal),
  ],
};

/** Not a multiple of 32, so that the weights stay float32, and a batch's shape hardly changes the logits. */
const HIDDEN_SIZE = 48;
const HEAD_COUNT = 3;
const LAYER_COUNT = 2;
const ATTENTION_HYPERPARAMETERS = { feed_forward_length: HIDDEN_SIZE, "attention.head_count": HEAD_COUNT };

const ARCHITECTURES = {
  llama: { hyperparameters: ATTENTION_HYPERPARAMETERS, normSizes: { attn_norm: HIDDEN_SIZE, ffn_norm: HIDDEN_SIZE } },
  gemma3: {
    hyperparameters: {
      ...ATTENTION_HYPERPARAMETERS,
      "attention.sliding_window": 32,
      "attention.sliding_window_pattern": 2,
    },
    normSizes: {
      attn_norm: HIDDEN_SIZE,
      ffn_norm: HIDDEN_SIZE,
      post_attention_norm: HIDDEN_SIZE,
      post_ffw_norm: HIDDEN_SIZE,
      attn_q_norm: HIDDEN_SIZE / HEAD_COUNT,
      attn_k_norm: HIDDEN_SIZE / HEAD_COUNT,
    },
  },
  mamba: {
    hyperparameters: {
      feed_forward_length: 0,
      "attention.head_count": 0,
      "ssm.conv_kernel": 4,
      "ssm.inner_size": 2 * HIDDEN_SIZE,
      "ssm.state_size": 8,
      "ssm.time_step_rank": 4,
    },
    normSizes: { attn_norm: HIDDEN_SIZE },
  },
};
type TinyArchitecture = keyof typeof ARCHITECTURES;

function generateLanguageModelTensors(
  architecture: TinyArchitecture,
  vocabularySize: number,
  generatesEndToken: boolean,
): NamedTensor[] {
  const random = new SeededRandom("tiny language model");
  const generateMatrix = (rowCount: number, gain: number, columnCount = HIDDEN_SIZE) =>
    generateTensor([rowCount, columnCount], gain / Math.sqrt(columnCount), random);
  const createConstant = (shape: number[], value: number) => generateTensor(shape, 0, random, value);
  const generateMambaLayer = (): NamedTensor[] => [
    ["ssm_in.weight", generateMatrix(4 * HIDDEN_SIZE, 2)],
    ["ssm_conv1d.weight", generateMatrix(2 * HIDDEN_SIZE, 1, 4)],
    ["ssm_conv1d.bias", createConstant([2 * HIDDEN_SIZE], 0)],
    ["ssm_x.weight", generateMatrix(20, 1, 2 * HIDDEN_SIZE)],
    ["ssm_dt.weight", generateMatrix(2 * HIDDEN_SIZE, 0.1, 4)],
    ["ssm_dt.bias", createConstant([2 * HIDDEN_SIZE], -2)],
    ["ssm_a", createConstant([2 * HIDDEN_SIZE, 8], -0.2)],
    ["ssm_d", createConstant([2 * HIDDEN_SIZE], 1)],
    ["ssm_out.weight", generateMatrix(HIDDEN_SIZE, 1, 2 * HIDDEN_SIZE)],
  ];
  const generateProjections = (names: string[], gain: number) =>
    names.map((name): NamedTensor => [`${name}.weight`, generateMatrix(HIDDEN_SIZE, gain)]);
  const generateTransformerLayer = () => [
    ...generateProjections(["attn_q", "attn_k", "attn_v", "attn_output"], 2),
    ...generateProjections(["ffn_gate", "ffn_up", "ffn_down"], 1),
  ];

  // A token whose output row is zero has logit 0, which some letter token exceeds.
  const output = generateMatrix(vocabularySize, 3);
  for (let tokenId = 0; tokenId < FIRST_LETTER_TOKEN_ID; tokenId++) {
    if (tokenId !== EOS_TOKEN_ID || !generatesEndToken)
      output.values.fill(0, tokenId * HIDDEN_SIZE, (tokenId + 1) * HIDDEN_SIZE);
  }
  const tensors: NamedTensor[] = [
    ["token_embd.weight", generateMatrix(vocabularySize, Math.sqrt(HIDDEN_SIZE))],
    ["output_norm.weight", createConstant([HIDDEN_SIZE], 1)],
    ["output.weight", output],
  ];
  for (let layer = 0; layer < LAYER_COUNT; layer++) {
    for (const [name, size] of Object.entries(ARCHITECTURES[architecture].normSizes))
      tensors.push([`blk.${layer}.${name}.weight`, createConstant([size], 1)]);
    for (const [name, tensor] of architecture === "mamba" ? generateMambaLayer() : generateTransformerLayer())
      tensors.push([`blk.${layer}.${name}`, tensor]);
  }
  return tensors;
}

/**
 * Writes a random GGUF model, by default with Mistral's architecture, and returns its path or its first shard's.
 * It generates only letters, and runs to the token limit unless `generatesEndToken` is set.
 */
export async function createTinyLanguageModel({
  contextLength = 4096,
  vocabulary = SMALL_VOCABULARY,
  template = "",
  generatesEndToken = false,
  isSharded = false,
  architecture = "llama" as TinyArchitecture,
} = {}): Promise<string> {
  const tensors = generateLanguageModelTensors(architecture, vocabulary.tokens.length, generatesEndToken);
  const hyperparameters = {
    context_length: contextLength,
    embedding_length: HIDDEN_SIZE,
    block_count: LAYER_COUNT,
    "attention.layer_norm_rms_epsilon": { float32: 1e-5 },
    ...ARCHITECTURES[architecture].hyperparameters,
  };
  const metadata = {
    "general.architecture": architecture,
    "general.name": "Tiny Mistral",
    ...Object.fromEntries(Object.entries(hyperparameters).map(([key, value]) => [`${architecture}.${key}`, value])),
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": vocabulary.tokens,
    "tokenizer.ggml.scores": Float32Array.from(vocabulary.scores),
    "tokenizer.ggml.token_type": Int32Array.from(vocabulary.types),
    "tokenizer.ggml.bos_token_id": BOS_TOKEN_ID,
    "tokenizer.ggml.eos_token_id": EOS_TOKEN_ID,
    "tokenizer.ggml.add_bos_token": true,
    // Only Mistral's own architecture runs without a template.
    ...(architecture !== "llama" && { "tokenizer.chat_template": "<s>[INST] {{ messages[0].content }} [/INST]" }),
    ...(template && { "tokenizer.chat_template": template }),
  };
  const directory = createTempDirectory();
  if (!isSharded) {
    const path = join(directory, "tiny.gguf");
    await writeGguf(path, metadata, new Map(tensors));
    return path;
  }
  const getShardPath = (shardIndex: number) => join(directory, `tiny-0000${shardIndex + 1}-of-00002.gguf`);
  const getShardMetadata = (shardIndex: number) => ({
    "split.no": { uint16: shardIndex },
    "split.count": { uint16: 2 },
    "split.tensors.count": { int32: tensors.length },
  });
  await writeGguf(getShardPath(0), { ...metadata, ...getShardMetadata(0) }, new Map(tensors.slice(0, 5)));
  await writeGguf(getShardPath(1), getShardMetadata(1), new Map(tensors.slice(5)));
  return getShardPath(0);
}

export function encodeSafetensors(tensors: Map<string, WeightTensor>): Buffer {
  let byteOffset = 0;
  const entries = Array.from(tensors, ([name, { shape, values }]) => [
    name,
    { dtype: "F32", shape, data_offsets: [byteOffset, (byteOffset += values.byteLength)] },
  ]);
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  const data = Array.from(tensors.values(), ({ values }) => new Uint8Array(values.buffer));
  return Buffer.concat([new Uint8Array(BigUint64Array.of(BigInt(header.length)).buffer), header, ...data]);
}

/** Writes a random BERT, and returns its directory. Like old checkpoints, it has only vocab.txt, and norms named gamma and beta. */
export function createTinyEncoder(configOverrides: Record<string, unknown> = {}, hiddenSize = 16): string {
  const vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[", "]", "sep", ".", "relapse", "stable", ...FILLER_WORDS];
  const config = {
    model_type: "bert",
    vocab_size: vocabulary.length,
    hidden_size: hiddenSize,
    intermediate_size: 32,
    num_hidden_layers: 2,
    num_attention_heads: 2,
    max_position_embeddings: 32,
    type_vocab_size: 2,
    initializer_range: 0.2,
  };
  const random = new SeededRandom("tiny encoder");
  const tensors = Array.from(getWeightShapes(BertConfig.parse(config)), ([name, shape]): NamedTensor => [
    `bert.${name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")}`,
    generateTensor(shape, 0.2, random, name.endsWith("Norm.weight") ? 1 : 0),
  ]);
  return writeTempFiles(
    {
      "config.json": JSON.stringify({ ...config, ...configOverrides }),
      "vocab.txt": vocabulary.join("\n"),
      "model.safetensors": encodeSafetensors(new Map(tensors)),
    },
    "tiny-bert",
  );
}
