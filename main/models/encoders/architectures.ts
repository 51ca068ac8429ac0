// One description for each supported architecture, by the `model_type` of its config.json.
import type { z } from "zod";
import { BertConfig, type EncoderConfig, ModernBertConfig } from "./config.ts";
import type { AttentionDescription, LayerDescription, NetworkDescription } from "./description.ts";

export interface Architecture<Config extends EncoderConfig = EncoderConfig> {
  title: string;
  configSchema: z.ZodType<Config>;
  /** A checkpoint with a task head has this before the names of the encoder's weights. */
  weightPrefix: string;
  /** Whether to match the tokenizer's non-special added tokens, which in ModernBERT's include the runs of spaces. */
  usesAddedTokens: boolean;
  /**
   * Whether it is built to read a whole note. It then reads up to its own limit by default, and a longer text keeps its
   * start and its end.
   */
  readsWholeNotes: boolean;
  describeNetwork(config: Config): NetworkDescription;
}

const DEFAULT_LONGFORMER_WINDOW = 512;

function createBiasedModule(name: string) {
  return { name, hasBias: true };
}

function createBertNorm(config: BertConfig, name: string) {
  return { name, hasBias: true, epsilon: config.layer_norm_eps };
}

function describeBertAttention(config: BertConfig, layerIndex: number, suffix = ""): AttentionDescription {
  return {
    projections: ["query", "key", "value"].map((part) =>
      createBiasedModule(`encoder.layer.${layerIndex}.attention.self.${part}${suffix}`),
    ),
    dropoutRate: config.attention_probs_dropout_prob,
  };
}

function describeBertLayer(config: BertConfig, layerIndex: number): LayerDescription {
  const prefix = `encoder.layer.${layerIndex}`;
  const describeOutput = (name: string) => ({
    dense: createBiasedModule(`${name}.dense`),
    dropoutRate: config.hidden_dropout_prob,
    norm: createBertNorm(config, `${name}.LayerNorm`),
  });
  return {
    attention: describeBertAttention(config, layerIndex),
    attentionOutput: describeOutput(`${prefix}.attention.output`),
    mlp: { dense: createBiasedModule(`${prefix}.intermediate.dense`), activation: "gelu" },
    mlpOutput: describeOutput(`${prefix}.output`),
  };
}

/** The head is the paper's. */
function describeBert(config: BertConfig): NetworkDescription {
  const dropoutRate = config.hidden_dropout_prob;
  return {
    normPlacement: "post",
    embeddings: {
      tables: {
        word: "embeddings.word_embeddings.weight",
        position: "embeddings.position_embeddings.weight",
        type: "embeddings.token_type_embeddings.weight",
      },
      firstPositionId: 0,
      norm: createBertNorm(config, "embeddings.LayerNorm"),
      dropoutRate,
    },
    layers: Array.from({ length: config.num_hidden_layers }, (_, layerIndex) => describeBertLayer(config, layerIndex)),
    head: {
      pooling: "cls",
      inputDropoutRate: dropoutRate,
      dense: createBiasedModule("classifier.dense"),
      activation: "tanh",
      outputDropoutRate: dropoutRate,
      output: "classifier.out_proj",
      initializerRange: config.initializer_range,
    },
  };
}

/** BERT with positions that start just after the padding token's id. */
function describeRoberta(config: BertConfig): NetworkDescription {
  const bert = describeBert(config);
  return { ...bert, embeddings: { ...bert.embeddings, firstPositionId: (config.pad_token_id ?? 1) + 1 } };
}

/** RoBERTa with a sliding window. The CLS token has global attention, with separate projections. */
function describeLongformer(config: BertConfig): NetworkDescription {
  const roberta = describeRoberta(config);
  const { attention_window: windowSizes = DEFAULT_LONGFORMER_WINDOW } = config;
  const layers = roberta.layers.map((layer, layerIndex): LayerDescription => {
    const radius = (Array.isArray(windowSizes) ? windowSizes[layerIndex]! : windowSizes) / 2;
    return {
      ...layer,
      attention: { ...layer.attention, window: { radius, includesCls: true } },
      clsAttention: describeBertAttention(config, layerIndex, "_global"),
    };
  });
  return { ...roberta, layers };
}

/** BERT with each norm moved to the start of its sublayer. */
function describeMegatronBert(config: BertConfig): NetworkDescription {
  const bert = describeBert(config);
  const getInputNorm = (layerIndex: number) =>
    createBertNorm(config, layerIndex < bert.layers.length ? `encoder.layer.${layerIndex}.attention.ln` : "encoder.ln");
  return {
    ...bert,
    normPlacement: "pre",
    embeddings: { ...bert.embeddings, norm: undefined },
    inputNorm: getInputNorm(0),
    layers: bert.layers.map((layer, layerIndex) => ({
      ...layer,
      attentionOutput: { ...layer.attentionOutput, norm: createBertNorm(config, `encoder.layer.${layerIndex}.ln`) },
      mlpOutput: { ...layer.mlpOutput, norm: getInputNorm(layerIndex + 1) },
    })),
  };
}

/** The head is that of Transformers, whose dense layer and norm are pretrained. */
function describeModernBert(config: ModernBertConfig): NetworkDescription {
  const createNorm = (name: string) => ({ name, hasBias: config.norm_bias, epsilon: config.norm_eps });
  const layers = config.layer_types.map((layerType, layerIndex): LayerDescription => {
    const prefix = `layers.${layerIndex}`;
    const isGlobal = layerType === "full_attention";
    const isLastLayer = layerIndex === config.layer_types.length - 1;
    return {
      attention: {
        projections: [{ name: `${prefix}.attn.Wqkv`, hasBias: config.attention_bias }],
        dropoutRate: config.attention_dropout,
        window: isGlobal ? undefined : { radius: Math.floor(config.local_attention / 2), includesCls: false },
        ropeBase: isGlobal ? config.global_rope_theta : config.local_rope_theta,
      },
      attentionOutput: {
        dense: { name: `${prefix}.attn.Wo`, hasBias: config.attention_bias },
        dropoutRate: config.attention_dropout,
        norm: createNorm(`${prefix}.mlp_norm`),
      },
      mlp: {
        dense: { name: `${prefix}.mlp.Wi`, hasBias: config.mlp_bias },
        activation: "geglu",
        dropoutRate: config.mlp_dropout,
      },
      mlpOutput: {
        dense: { name: `${prefix}.mlp.Wo`, hasBias: config.mlp_bias },
        dropoutRate: 0,
        norm: createNorm(isLastLayer ? "final_norm" : `layers.${layerIndex + 1}.attn_norm`),
      },
    };
  });
  return {
    normPlacement: "pre",
    embeddings: {
      tables: { word: "embeddings.tok_embeddings.weight" },
      firstPositionId: 0,
      norm: createNorm("embeddings.norm"),
      dropoutRate: config.embedding_dropout,
    },
    layers,
    head: {
      pooling: config.classifier_pooling,
      inputDropoutRate: 0,
      dense: { name: "head.dense", hasBias: config.classifier_bias },
      activation: "gelu",
      norm: createNorm("head.norm"),
      outputDropoutRate: config.classifier_dropout,
      output: "classifier",
      initializerRange: config.hidden_size ** -0.5,
    },
  };
}

const BERT_TRAITS = { configSchema: BertConfig, usesAddedTokens: false, readsWholeNotes: false };

export const ARCHITECTURES: Record<BertConfig["model_type"], Architecture<BertConfig>> &
  Record<ModernBertConfig["model_type"], Architecture<ModernBertConfig>> = {
  bert: { ...BERT_TRAITS, title: "BERT", weightPrefix: "bert.", describeNetwork: describeBert },
  roberta: { ...BERT_TRAITS, title: "RoBERTa", weightPrefix: "roberta.", describeNetwork: describeRoberta },
  longformer: { ...BERT_TRAITS, title: "Longformer", weightPrefix: "longformer.", describeNetwork: describeLongformer },
  "megatron-bert": {
    ...BERT_TRAITS,
    title: "Megatron-BERT",
    weightPrefix: "bert.",
    describeNetwork: describeMegatronBert,
  },
  modernbert: {
    title: "ModernBERT",
    configSchema: ModernBertConfig,
    weightPrefix: "model.",
    usesAddedTokens: true,
    readsWholeNotes: true,
    describeNetwork: describeModernBert,
  },
};

export function getArchitecture({ model_type }: Pick<EncoderConfig, "model_type">): Architecture {
  return ARCHITECTURES[model_type];
}

export function describeNetwork(config: EncoderConfig): NetworkDescription {
  return getArchitecture(config).describeNetwork(config);
}

/** Returns the length of the longest sequence that the encoder has positions for, in tokens. */
export function getMaxSequenceLength(config: EncoderConfig): number {
  return config.max_position_embeddings - describeNetwork(config).embeddings.firstPositionId;
}
