// Applies an encoder's description through a few coarse operations. Each backend implements `EncoderOperations`.
import { describeNetwork } from "./architectures.ts";
import type { EncoderConfig } from "./config.ts";
import type {
  Activation,
  AttentionDescription,
  EmbeddingsDescription,
  HeadDescription,
  LayerDescription,
  LinearModule,
  NormModule,
  Pooling,
  SublayerOutputDescription,
} from "./description.ts";

/** Whether a tensor has one row per token, or one per sequence. */
export type RowKind = "tokens" | "sequences";

/** A sublayer's output added to its residual, before and after the norm. */
export type SublayerResult<Tensor> = Record<"sum" | "normalized", Tensor>;

/**
 * The encoder's modules, coarse enough for a backend to fuse the work within each. `Tensor` is the backend's handle for
 * a matrix; a batch's sequences are packed without padding.
 */
export interface EncoderOperations<Tensor> {
  /** The sum of each token's rows of the tables. */
  embedding(tables: EmbeddingsDescription["tables"]): Tensor;
  /** `outputSize` is that of the activation. */
  linear(x: Tensor, module: LinearModule, outputSize: number, activation: Activation): Tensor;
  /** Self-attention within each sequence. */
  attention(x: Tensor, attention: AttentionDescription): Tensor;
  /** Attention from the CLS tokens `cls` to all tokens of their sequences in `x`. It has three projections, and no RoPE. */
  clsAttention(cls: Tensor, x: Tensor, attention: AttentionDescription): Tensor;
  layerNorm(x: Tensor, module: NormModule): Tensor;
  /** The sum has the precision of `residual`. */
  sublayerOutput(
    x: Tensor,
    output: SublayerOutputDescription,
    residual: Tensor,
    rowKind: RowKind,
  ): SublayerResult<Tensor>;
  /** Returns `x` in float32, as the first residual of a pre-norm network. ModernBERT's sums approach the limit of float16. */
  startResidualStream(x: Tensor): Tensor;
  /** `columnCount` is that of `x`. The default is the hidden size. */
  dropout(x: Tensor, rate: number, rowKind: RowKind, columnCount?: number): Tensor;
  /** Selects each sequence's CLS row. `x` has further uses. */
  gatherCls(x: Tensor): Tensor;
  /** Returns `x` with its CLS rows replaced by `cls`. */
  scatterCls(x: Tensor, cls: Tensor): Tensor;
  /** Reduces each sequence to one row. `x` has no other use. */
  pool(x: Tensor, pooling: Pooling): Tensor;
  /** A linear layer with a bias and two outputs. */
  logits(x: Tensor, name: string): Tensor;
}

/** Computes only the CLS rows if `cls` is given, and otherwise all rows. */
function applySelfAttention<Tensor>(
  ops: EncoderOperations<Tensor>,
  { attention, clsAttention }: LayerDescription,
  x: Tensor,
  cls: Tensor | undefined,
): Tensor {
  if (cls !== undefined) return ops.clsAttention(cls, x, clsAttention ?? attention);
  if (!clsAttention) return ops.attention(x, attention);
  const clsOutput = ops.clsAttention(ops.gatherCls(x), x, clsAttention);
  return ops.scatterCls(ops.attention(x, attention), clsOutput);
}

function applyHead<Tensor>(
  ops: EncoderOperations<Tensor>,
  head: HeadDescription,
  pooled: Tensor,
  hiddenSize: number,
): Tensor {
  let x = ops.linear(ops.dropout(pooled, head.inputDropoutRate, "sequences"), head.dense, hiddenSize, head.activation);
  if (head.norm) x = ops.layerNorm(x, head.norm);
  return ops.logits(ops.dropout(x, head.outputDropoutRate, "sequences"), head.output);
}

/** Applies the encoder and its classification head. Returns two logits per sequence. */
export function buildNetwork<Tensor>(ops: EncoderOperations<Tensor>, config: EncoderConfig): Tensor {
  const { normPlacement, embeddings, inputNorm, layers, head } = describeNetwork(config);
  const isPreNorm = normPlacement === "pre";
  let x = ops.embedding(embeddings.tables);
  if (embeddings.norm) x = ops.layerNorm(x, embeddings.norm);
  x = ops.dropout(x, embeddings.dropoutRate, "tokens");
  let residual = isPreNorm ? ops.startResidualStream(x) : x;
  if (inputNorm) x = ops.layerNorm(x, inputNorm);

  const finishSublayer = (branch: Tensor, output: SublayerOutputDescription, rowKind: RowKind) => {
    const { sum, normalized } = ops.sublayerOutput(branch, output, residual, rowKind);
    residual = isPreNorm ? sum : normalized;
    return normalized;
  };
  // If the head reads only the CLS rows, the last layer need not compute the others.
  const clsOnlyLayer = !isPreNorm && head.pooling === "cls" ? layers.at(-1) : undefined;
  for (const layer of layers) {
    const { attentionOutput, mlp, mlpOutput } = layer;
    const rowKind = layer === clsOnlyLayer ? "sequences" : "tokens";
    const cls = layer === clsOnlyLayer ? ops.gatherCls(x) : undefined;
    residual = cls ?? residual;
    x = finishSublayer(applySelfAttention(ops, layer, x, cls), attentionOutput, rowKind);
    x = ops.linear(x, mlp.dense, config.intermediate_size, mlp.activation);
    if (mlp.dropoutRate) x = ops.dropout(x, mlp.dropoutRate, rowKind, config.intermediate_size);
    x = finishSublayer(x, mlpOutput, rowKind);
  }
  return applyHead(ops, head, clsOnlyLayer ? x : ops.pool(x, head.pooling), config.hidden_size);
}

export function countElements(shape: number[]): number {
  return shape.reduce((product, size) => product * size, 1);
}

/** Returns every weight's shape by name, by tracing the network with each tensor represented by its column count. */
export function getWeightShapes(config: EncoderConfig): Map<string, number[]> {
  const shapes = new Map<string, number[]>();
  const addModule = ({ name, hasBias }: LinearModule, outputSize: number, ...inputSizes: number[]) => {
    shapes.set(`${name}.weight`, [outputSize, ...inputSizes]);
    if (hasBias) shapes.set(`${name}.bias`, [outputSize]);
    return outputSize;
  };
  const addAttention = (size: number, { projections }: AttentionDescription) => {
    for (const projection of projections) addModule(projection, (3 * size) / projections.length, size);
    return size;
  };
  const keepSize = (size: number) => size;
  const shapeTracer: EncoderOperations<number> = {
    embedding({ word, position, type }) {
      shapes.set(word, [config.vocab_size, config.hidden_size]);
      if (position) shapes.set(position, [config.max_position_embeddings, config.hidden_size]);
      if (type && "type_vocab_size" in config) shapes.set(type, [config.type_vocab_size, config.hidden_size]);
      return config.hidden_size;
    },
    linear(inputSize, module, outputSize, activation) {
      addModule(module, activation === "geglu" ? 2 * outputSize : outputSize, inputSize);
      return outputSize;
    },
    attention: addAttention,
    clsAttention: (_clsSize, size, attention) => addAttention(size, attention),
    layerNorm: (size, module) => addModule(module, size),
    sublayerOutput: (inputSize, { dense, norm }, outputSize) => ({
      sum: addModule(dense, outputSize, inputSize),
      normalized: addModule(norm, outputSize),
    }),
    logits: (inputSize, name) => addModule({ name, hasBias: true }, 2, inputSize),
    startResidualStream: keepSize,
    dropout: keepSize,
    gatherCls: keepSize,
    scatterCls: keepSize,
    pool: keepSize,
  };
  buildNetwork(shapeTracer, config);
  return shapes;
}

export function countParameters(config: EncoderConfig): number {
  return getWeightShapes(config)
    .values()
    .reduce((sum, shape) => sum + countElements(shape), 0);
}
