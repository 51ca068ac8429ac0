// The stored formats of the JSON part of each family's fitted state. The arrays are stored beside it, by name.
import { z } from "zod";
import { definePlainSerializer, defineSerializer } from "../lib/serializer.ts";
import type { EncoderState } from "./encoder/scorer.ts";
import type { ModelTerm } from "./linear/terms.ts";

const StoredTextModelState = z.object({ vocabulary: z.array(z.string()) });

const StoredTerm = z.object({
  field: z.string(),
  kind: z.enum(["count", "number", "flag", "category"]),
  level: z.string().optional(),
  levels: z.array(z.string()).optional(),
  range: z.tuple([z.number(), z.number()]).optional(),
  centre: z.number(),
  scale: z.number(),
});
type StoredTerm = z.infer<typeof StoredTerm>;

function serializeTerm({ mean, ...term }: ModelTerm): StoredTerm {
  return { ...term, centre: mean };
}

function deserializeTerm({ centre, ...term }: StoredTerm): ModelTerm {
  return { ...term, mean: centre };
}

const StoredHistoryModelState = z.object({ terms: z.array(StoredTerm) });

/** The SVM's and the logistic model's. Arrays: "weights", and "idf" under TF-IDF. */
export const textModelStateSerializer = defineSerializer({
  name: "text model state",
  schema: StoredTextModelState,
  serialize: (state: { vocabulary: string[] }) => state,
  deserialize: (stored) => stored,
});

/** Arrays: "weights". */
export const historyModelStateSerializer = defineSerializer({
  name: "history model state",
  schema: StoredHistoryModelState,
  serialize: ({ terms }: { terms: ModelTerm[] }) => ({ terms: terms.map(serializeTerm) }),
  deserialize: ({ terms }) => ({ terms: terms.map(deserializeTerm) }),
});

/** Arrays: "weights" and "idf" as for a text model, and "terms". */
export const jointModelStateSerializer = defineSerializer({
  name: "joint model state",
  schema: z.object({ ...StoredTextModelState.shape, ...StoredHistoryModelState.shape, sources: z.array(z.string()) }),
  serialize: (state: { vocabulary: string[]; terms: ModelTerm[]; textInputs: string[] }) => ({
    vocabulary: state.vocabulary,
    terms: state.terms.map(serializeTerm),
    sources: state.textInputs,
  }),
  deserialize: (stored) => ({
    vocabulary: stored.vocabulary,
    terms: stored.terms.map(deserializeTerm),
    textInputs: stored.sources,
  }),
});

/** Matches the state of every family. */
const StoredStateVocabulary = z.object({ ...StoredTextModelState.shape, ...StoredHistoryModelState.shape }).partial();

/** Returns the strings that a model's stored state has taken from a study's data. */
export function readStateVocabulary(storedState: unknown): { words: string[]; categoryLevels: string[] } {
  const { vocabulary = [], terms = [] } = StoredStateVocabulary.parse(storedState);
  return { words: vocabulary, categoryLevels: terms.flatMap(({ levels = [] }) => levels) };
}

/** Returns a copy of a text or joint model's stored state with another vocabulary. */
export function replaceStateVocabulary(storedState: unknown, vocabulary: string[]): unknown {
  return { ...StoredTextModelState.loose().parse(storedState), vocabulary };
}

/** The ensemble's logit is `intercept` plus the weighted sum of its base models' uncalibrated logits. */
export const ensembleStateSerializer = defineSerializer({
  name: "ensemble state",
  schema: z.object({ intercept: z.number(), weights: z.array(z.number()) }),
  serialize: (state: { intercept: number; weights: number[] }) => state,
  deserialize: (stored) => stored,
});

const STORED_ENCODER_SIZES = {
  vocab_size: z.int().positive(),
  hidden_size: z.int().positive(),
  intermediate_size: z.int().positive(),
  num_hidden_layers: z.int().positive(),
  num_attention_heads: z.int().positive(),
  max_position_embeddings: z.int().positive(),
};

/** The keys of Hugging Face's config.json that the network depends on. */
const StoredBertConfig = z.object({
  model_type: z.enum(["bert", "roberta", "longformer", "megatron-bert"]),
  ...STORED_ENCODER_SIZES,
  type_vocab_size: z.int().positive(),
  pad_token_id: z.int().nullish(),
  attention_window: z.union([z.int(), z.array(z.int())]).optional(),
  layer_norm_eps: z.number(),
  hidden_dropout_prob: z.number(),
  attention_probs_dropout_prob: z.number(),
  initializer_range: z.number(),
  hidden_act: z.literal("gelu"),
  position_embedding_type: z.literal("absolute"),
});

const StoredModernBertConfig = z.object({
  model_type: z.literal("modernbert"),
  ...STORED_ENCODER_SIZES,
  initializer_range: z.number(),
  norm_eps: z.number(),
  layer_types: z.array(z.enum(["full_attention", "sliding_attention"])),
  local_attention: z.int().positive(),
  global_rope_theta: z.number(),
  local_rope_theta: z.number(),
  attention_bias: z.boolean(),
  mlp_bias: z.boolean(),
  norm_bias: z.boolean(),
  classifier_bias: z.boolean(),
  embedding_dropout: z.number(),
  attention_dropout: z.number(),
  mlp_dropout: z.number(),
  classifier_dropout: z.number(),
  classifier_pooling: z.enum(["cls", "mean"]),
  hidden_activation: z.literal("gelu"),
  classifier_activation: z.literal("gelu"),
});

/** Arrays: the weights in float16, by their Hugging Face names. `tokenizer` is in the format of tokenizer.json. */
export const encoderStateSerializer = defineSerializer({
  name: "encoder state",
  schema: z.object({
    config: z.discriminatedUnion("model_type", [StoredBertConfig, StoredModernBertConfig]),
    tokenizer: z.looseObject({}),
    maxLength: z.int(),
    sources: z.array(z.string()),
  }),
  serialize: ({ textInputs, ...state }: EncoderState) => ({ ...state, sources: textInputs }),
  deserialize: ({ sources, ...stored }): EncoderState => ({ ...stored, textInputs: sources }),
});

/** The dev AUROC after each finished epoch. */
export const checkpointAurocsSerializer = definePlainSerializer("checkpoint aurocs", z.array(z.number().nullable()));
