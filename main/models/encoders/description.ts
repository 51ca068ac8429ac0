// An encoder with its classification head, as data. architectures.ts derives it from a config, and network.ts applies it.

/** `name` is the Hugging Face module name, without the architecture's prefix. */
export interface LinearModule {
  name: string;
  hasBias: boolean;
}

export interface NormModule extends LinearModule {
  epsilon: number;
}

export interface EmbeddingsDescription {
  /** The weight names of the tables whose rows are summed. */
  tables: { word: string; position?: never; type?: never } | Record<"word" | "position" | "type", string>;
  firstPositionId: number;
  norm?: NormModule;
  dropoutRate: number;
}

export interface AttentionWindow {
  /** A token attends to this many tokens on each side. */
  radius: number;
  /** Whether every token also attends to the CLS token. */
  includesCls: boolean;
}

export interface AttentionDescription {
  /** The query, key and value projections, or one projection whose output is their concatenation. */
  projections: LinearModule[];
  /** The dropout rate of the attention probabilities. */
  dropoutRate: number;
  /** Without it, a token attends to its whole sequence. */
  window?: AttentionWindow;
  /** With it, queries and keys get rotary position embeddings (RoPE). */
  ropeBase?: number;
}

/** The end of a sublayer: `norm(residual + dropout(dense(x)))`. */
export interface SublayerOutputDescription {
  dense: LinearModule;
  dropoutRate: number;
  /** In a pre-norm network this is the next sublayer's norm, or the final one. */
  norm: NormModule;
}

/** "geglu" splits its input into two halves, and multiplies the GELU of the first by the second. */
export type Activation = "gelu" | "geglu" | "tanh";

export interface LayerDescription {
  attention: AttentionDescription;
  /** Replaces `attention` for the CLS token. */
  clsAttention?: AttentionDescription;
  attentionOutput: SublayerOutputDescription;
  mlp: { dense: LinearModule; activation: Activation; dropoutRate?: number };
  mlpOutput: SublayerOutputDescription;
}

export type Pooling = "cls" | "mean";

/** Its steps are applied in this order. */
export interface HeadDescription {
  pooling: Pooling;
  inputDropoutRate: number;
  dense: LinearModule;
  activation: Activation;
  norm?: NormModule;
  outputDropoutRate: number;
  /** The name of the linear layer with the two logits. */
  output: string;
  /** The standard deviation of the weights that the pretrained model does not supply. */
  initializerRange: number;
}

export interface NetworkDescription {
  /** The residual of the next sublayer is a sublayer's sum under "pre", and that sum's norm under "post". */
  normPlacement: "pre" | "post";
  embeddings: EmbeddingsDescription;
  /** The norm of the first layer's input, in a pre-norm network that has one. */
  inputNorm?: NormModule;
  layers: LayerDescription[];
  head: HeadDescription;
}
