// The fields of Hugging Face's config.json that Triptych uses, with the defaults of Transformers.
import { z } from "zod";

const Size = z.int().positive();
const DropoutRate = z.number().min(0).lt(1);

const SHARED_FIELDS = {
  vocab_size: Size,
  hidden_size: Size,
  intermediate_size: Size,
  num_hidden_layers: Size,
  num_attention_heads: Size,
  max_position_embeddings: Size,
  initializer_range: z.number().default(0.02),
};

export const BertConfig = z
  .object({
    model_type: z.enum(["bert", "roberta", "longformer", "megatron-bert"]).default("bert"),
    ...SHARED_FIELDS,
    type_vocab_size: Size.default(2),
    pad_token_id: z.int().nullish(),
    /** Longformer's window size: one value for all layers, or one for each. */
    attention_window: z.union([z.int(), z.array(z.int())]).optional(),
    layer_norm_eps: z.number().default(1e-12),
    hidden_dropout_prob: DropoutRate.default(0.1),
    attention_probs_dropout_prob: DropoutRate.default(0.1),
    hidden_act: z.literal("gelu").default("gelu"),
    position_embedding_type: z.literal("absolute").default("absolute"),
  })
  .refine(
    ({ attention_window: sizes, num_hidden_layers: layerCount }) => !Array.isArray(sizes) || sizes.length >= layerCount,
    {
      path: ["attention_window"],
      error: "Must have num_hidden_layers entries",
    },
  );
export type BertConfig = z.infer<typeof BertConfig>;

const RopeBase = z.number().positive();
/** Triptych implements no scaling of the rotary positions. */
const RopeParameters = z.object({ rope_type: z.literal("default").optional(), rope_theta: RopeBase.optional() });

/** Reads the layouts of Transformers 4 and 5. The result has `layer_types`, as in 5, and two `rope_theta` fields, as in 4. */
export const ModernBertConfig = z
  .object({
    model_type: z.literal("modernbert"),
    ...SHARED_FIELDS,
    norm_eps: z.number().default(1e-5),
    /** The window size of the sliding attention layers. */
    local_attention: Size.default(128),
    attention_bias: z.boolean().default(false),
    mlp_bias: z.boolean().default(false),
    norm_bias: z.boolean().default(false),
    classifier_bias: z.boolean().default(false),
    embedding_dropout: DropoutRate.default(0),
    attention_dropout: DropoutRate.default(0),
    mlp_dropout: DropoutRate.default(0),
    classifier_dropout: DropoutRate.default(0),
    classifier_pooling: z.enum(["cls", "mean"]).default("cls"),
    hidden_activation: z.literal("gelu").default("gelu"),
    classifier_activation: z.literal("gelu").default("gelu"),
    // Transformers 4.
    global_attn_every_n_layers: Size.default(3),
    global_rope_theta: RopeBase.default(160_000),
    local_rope_theta: RopeBase.nullable().default(10_000),
    rope_scaling: RopeParameters.strict().nullish(),
    // Transformers 5.
    layer_types: z.array(z.enum(["full_attention", "sliding_attention"])).nullish(),
    rope_parameters: z
      .object({ full_attention: RopeParameters.nullish(), sliding_attention: RopeParameters.nullish() })
      .nullish(),
  })
  .refine(({ layer_types: types, num_hidden_layers: layerCount }) => !types || types.length === layerCount, {
    path: ["layer_types"],
    error: "Must have num_hidden_layers entries",
  })
  .transform(
    ({ global_attn_every_n_layers: globalInterval, rope_parameters: rope, rope_scaling: _scaling, ...config }) => ({
      ...config,
      layer_types:
        config.layer_types ??
        Array.from({ length: config.num_hidden_layers }, (_, layerIndex) =>
          layerIndex % globalInterval === 0 ? ("full_attention" as const) : ("sliding_attention" as const),
        ),
      global_rope_theta: rope?.full_attention?.rope_theta ?? config.global_rope_theta,
      local_rope_theta: rope?.sliding_attention?.rope_theta ?? config.local_rope_theta ?? config.global_rope_theta,
    }),
  );
export type ModernBertConfig = z.infer<typeof ModernBertConfig>;

export type EncoderConfig = BertConfig | ModernBertConfig;

export function getHeadDim(config: EncoderConfig): number {
  return config.hidden_size / config.num_attention_heads;
}

/** Returns `config` with every dropout rate set to 0. */
export function disableDropout(config: EncoderConfig): EncoderConfig {
  const rateKeys = Object.keys(config).filter((key) => key.includes("dropout"));
  return { ...config, ...Object.fromEntries(rateKeys.map((key) => [key, 0])) };
}
