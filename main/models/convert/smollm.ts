import { basename, join } from "node:path";
import { z } from "zod";
import { readJsonFile } from "../../lib/json-file.ts";
import { readSafetensors, type WeightTensor } from "../safetensors.ts";
import { writeGguf } from "./gguf-writer.ts";

const SmolLmConfig = z.object({
  model_type: z.literal("llama"),
  hidden_size: z.int(),
  intermediate_size: z.int(),
  num_hidden_layers: z.int(),
  num_attention_heads: z.int(),
  num_key_value_heads: z.int(),
  max_position_embeddings: z.int(),
  rms_norm_eps: z.number(),
  rope_theta: z.number(),
  rope_scaling: z.null().optional(),
  bos_token_id: z.int(),
  eos_token_id: z.int(),
  // llama.cpp selects the pre-tokenizer by the name in `tokenizer.ggml.pre`, and this size identifies SmolLM's.
  vocab_size: z.literal(49_152, "only SmolLM models can be converted"),
});

const SmolLmTokenizerFile = z.object({
  added_tokens: z.array(z.object({ id: z.int(), special: z.boolean() })),
  model: z.object({
    vocab: z.record(z.string(), z.int()),
    merges: z.array(z.union([z.string(), z.array(z.string())])),
  }),
});

/** Substrings of Hugging Face tensor names, with their GGUF replacements. */
const GGUF_TENSOR_NAMES = {
  "model.embed_tokens": "token_embd",
  "model.norm": "output_norm",
  lm_head: "output",
  "model.layers": "blk",
  input_layernorm: "attn_norm",
  post_attention_layernorm: "ffn_norm",
  "self_attn.q_proj": "attn_q",
  "self_attn.k_proj": "attn_k",
  "self_attn.v_proj": "attn_v",
  "self_attn.o_proj": "attn_output",
  "mlp.gate_proj": "ffn_gate",
  "mlp.up_proj": "ffn_up",
  "mlp.down_proj": "ffn_down",
};
const TOKEN_TYPES = { normal: 1, control: 3 };
const FILE_TYPE_Q8_0 = 7;

/** Permutes a Q or K projection for RoPE. Hugging Face pairs the two halves of a head, and llama.cpp adjacent rows. */
function interleaveHalves({ shape, values }: WeightTensor, headDim: number): WeightTensor {
  const [rowCount, columnCount] = shape as [number, number];
  const permuted = new Float32Array(values.length);
  for (let row = 0; row < rowCount; row++) {
    const rowInHead = row % headDim;
    const sourceRow = row - rowInHead + (rowInHead >> 1) + (rowInHead % 2) * (headDim / 2);
    permuted.set(values.subarray(sourceRow * columnCount, (sourceRow + 1) * columnCount), row * columnCount);
  }
  return { shape, values: permuted };
}

/** Converts the Hugging Face SmolLM model in `directory` to a Q8_0 GGUF at `outputPath`. */
export async function convertSmolLm(directory: string, outputPath: string): Promise<void> {
  const config = await readJsonFile(join(directory, "config.json"), SmolLmConfig);
  const { added_tokens, model } = await readJsonFile(join(directory, "tokenizer.json"), SmolLmTokenizerFile);
  const { chat_template } = await readJsonFile(
    join(directory, "tokenizer_config.json"),
    z.object({ chat_template: z.string() }),
  );
  const headDim = config.hidden_size / config.num_attention_heads;

  const tensors = new Map<string, WeightTensor>();
  for (const [sourceName, tensor] of await readSafetensors(join(directory, "model.safetensors"))) {
    const name = Object.entries(GGUF_TENSOR_NAMES).reduce(
      (partialName, [pattern, replacement]) => partialName.replace(pattern, replacement),
      sourceName,
    );
    tensors.set(name, /attn_[qk]\./.test(name) ? interleaveHalves(tensor, headDim) : tensor);
  }
  const tokens = Object.keys(model.vocab).sort((a, b) => model.vocab[a]! - model.vocab[b]!);
  const tokenTypes = new Int32Array(tokens.length).fill(TOKEN_TYPES.normal);
  for (const { id, special } of added_tokens) if (special) tokenTypes[id] = TOKEN_TYPES.control;

  const metadata = {
    "general.architecture": "llama",
    "general.name": basename(directory),
    "general.file_type": FILE_TYPE_Q8_0,
    "general.quantization_version": 2,
    "llama.context_length": config.max_position_embeddings,
    "llama.embedding_length": config.hidden_size,
    "llama.feed_forward_length": config.intermediate_size,
    "llama.block_count": config.num_hidden_layers,
    "llama.attention.head_count": config.num_attention_heads,
    "llama.attention.head_count_kv": config.num_key_value_heads,
    "llama.attention.layer_norm_rms_epsilon": { float32: config.rms_norm_eps },
    "llama.rope.dimension_count": headDim,
    "llama.rope.freq_base": { float32: config.rope_theta },
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "smollm",
    "tokenizer.ggml.tokens": tokens,
    "tokenizer.ggml.token_type": tokenTypes,
    "tokenizer.ggml.merges": model.merges.map((merge) => (typeof merge === "string" ? merge : merge.join(" "))),
    "tokenizer.ggml.bos_token_id": config.bos_token_id,
    "tokenizer.ggml.eos_token_id": config.eos_token_id,
    "tokenizer.ggml.add_bos_token": false,
    "tokenizer.chat_template": chat_template,
  };
  await writeGguf(outputPath, metadata, tensors);
}
