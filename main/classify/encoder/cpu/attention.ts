// Attention on packed sequences, as ONNX nodes. A long sequence's queries are processed in chunks, which bounds the size
// of the score matrices, and lets a chunk skip the keys outside its window.
import { sum } from "simple-statistics";
import { type EncoderConfig, getHeadDim } from "../../../models/encoders/config.ts";
import type { AttentionDescription, AttentionWindow } from "../../../models/encoders/description.ts";
import type { RowKind } from "../../../models/encoders/network.ts";
import { computeRopeTables } from "../rope.ts";
import { createIndexVector, type GraphBuilder, type InputTensor } from "./graph-builder.ts";
import type { OnnxValue } from "./onnx-graph.ts";

export type QkvValues = Record<"query" | "key" | "value", OnnxValue>;

export interface AttentionNodes {
  output: OnnxValue;
  /** Maps the output's gradient to those of the inputs. */
  backward: (dy: OnnxValue) => QkvValues;
}

/** The half-open ranges of a chunk's queries, and of the keys that any of them attends to, within their sequence. */
interface ChunkBounds {
  queryStart: number;
  queryEnd: number;
  keyStart: number;
  keyEnd: number;
}

interface QueryChunk {
  /** Equal for chunks with equal bounds and masks. It is part of the names of their inputs. */
  id: string;
  getBounds: (sequenceLengths: number[]) => ChunkBounds;
}

/** Swaps the token and head axes. */
const HEAD_PERMUTATION = { perm: [1, 0, 2] };
/** Of a [heads, tokens, headDim] tensor. */
const TOKEN_AXIS = 1;

function getChunkStart(length: number, chunkIndex: number, chunkCount: number): number {
  return Math.floor((length * chunkIndex) / chunkCount);
}

/** Returns an additive mask of shape [queries, keys]. With `includesCls`, `keyStart` must be 0. */
function createWindowMask(bounds: ChunkBounds, { radius, includesCls }: AttentionWindow): InputTensor {
  const { queryStart, queryEnd, keyStart, keyEnd } = bounds;
  const keyCount = keyEnd - keyStart;
  const values = new Float32Array((queryEnd - queryStart) * keyCount).fill(-1e30);
  for (let query = queryStart; query < queryEnd; query++) {
    const keyOffset = (query - queryStart) * keyCount - keyStart;
    values.fill(0, keyOffset + Math.max(keyStart, query - radius), keyOffset + Math.min(keyEnd, query + radius + 1));
    if (includesCls) values[keyOffset] = 0;
  }
  return { values, shape: [queryEnd - queryStart, keyCount] };
}

/** Adds the nodes of one attention layer to a graph. */
export class OnnxAttention {
  readonly #builder: GraphBuilder;
  readonly #config: EncoderConfig;
  readonly #description: AttentionDescription;
  /** Whether each sequence has one query, that of its CLS token. */
  readonly #isClsQuery: boolean;
  readonly #chunkCount: number;

  constructor(builder: GraphBuilder, config: EncoderConfig, description: AttentionDescription, queryRowKind: RowKind) {
    this.#builder = builder;
    this.#config = config;
    this.#isClsQuery = queryRowKind === "sequences";
    this.#description = description;
    this.#chunkCount = this.#isClsQuery ? 1 : builder.layout.queryChunkCount;
  }

  /** Each of `inputs` and the output is a [rows, hidden] matrix. */
  apply(inputs: QkvValues): AttentionNodes {
    const keyLengths = this.#builder.addDerivedInput("sequence lengths", "int64", createIndexVector);
    const queryLengths = this.#isClsQuery ? Array<number>(this.#builder.layout.batchSize).fill(1) : keyLengths;
    const queries = this.#splitHeads(this.#rotate(inputs.query, 1), queryLengths);
    const keys = this.#splitHeads(this.#rotate(inputs.key, 1), keyLengths);
    const values = this.#splitHeads(inputs.value, keyLengths);
    const sequences = queries.map((query, index) =>
      this.#attendSequence({ query, key: keys[index]!, value: values[index]! }, index),
    );
    return {
      output: this.#mergeHeads(sequences.map(({ output }) => output)),
      backward: (dy) => {
        const gradients = this.#splitHeads(dy, queryLengths).map((part, index) => sequences[index]!.backward(part));
        const merge = (name: keyof QkvValues) => this.#mergeHeads(gradients.map((gradient) => gradient[name]));
        return { query: this.#rotate(merge("query"), -1), key: this.#rotate(merge("key"), -1), value: merge("value") };
      },
    };
  }

  /** Applies RoPE, if the layer has it. A `direction` of -1 gives the inverse rotation, which is also the gradient's. */
  #rotate(x: OnnxValue, direction: 1 | -1): OnnxValue {
    const { ropeBase } = this.#description;
    if (ropeBase === undefined) return x;
    const builder = this.#builder;
    const { graph } = builder;
    const { hidden_size: hiddenSize } = this.#config;
    const headDim = getHeadDim(this.#config);
    const addTable = (name: "cos" | "sin") =>
      builder.addDerivedInput(`${name} ${ropeBase}`, "float32", (lengths) => {
        const positionCount = Math.max(...lengths);
        const values = computeRopeTables(ropeBase, headDim, positionCount)[name];
        return { values, shape: [positionCount, headDim / 2] };
      });
    const positions = builder.addDerivedInput("positions", "int64", (lengths) => ({
      ...createIndexVector(lengths.flatMap((length) => [...Array(length).keys()])),
      shape: [sum(lengths), 1],
    }));
    const sin = direction === 1 ? addTable("sin") : graph.apply("Neg", [addTable("sin")]);
    // The operator takes [batch, tokens, hidden], so each token is a batch entry with its own position.
    const batched = graph.apply("Reshape", [x, [-1, 1, hiddenSize]]);
    const rotated = graph.apply("RotaryEmbedding", [batched, positions, addTable("cos"), sin]);
    return graph.apply("Reshape", [rotated, [-1, hiddenSize]]);
  }

  /** Splits a [tokens, hidden] matrix into one [heads, tokens, headDim] tensor per sequence. */
  #splitHeads(x: OnnxValue, sequenceLengths: OnnxValue | number[]): OnnxValue[] {
    const { graph, layout } = this.#builder;
    const reshaped = graph.apply("Reshape", [x, [-1, this.#config.num_attention_heads, getHeadDim(this.#config)]]);
    return graph
      .addMultiOutputNode("Split", [reshaped, sequenceLengths], { axis: 0 }, layout.batchSize)
      .map((sequence) => graph.apply("Transpose", [sequence], HEAD_PERMUTATION));
  }

  /** The inverse of `#splitHeads`. */
  #mergeHeads(sequences: OnnxValue[]): OnnxValue {
    const { graph } = this.#builder;
    const transposed = sequences.map((sequence) => graph.apply("Transpose", [sequence], HEAD_PERMUTATION));
    return graph.apply("Reshape", [graph.apply("Concat", transposed, { axis: 0 }), [-1, this.#config.hidden_size]]);
  }

  /** The window that restricts a chunk's keys. One that includes the CLS token does not. */
  get #keyWindow(): AttentionWindow | undefined {
    const { window } = this.#description;
    return this.#chunkCount > 1 && !window?.includesCls ? window : undefined;
  }

  #createChunk(sequenceIndex: number, chunkIndex: number): QueryChunk {
    return {
      id: JSON.stringify([sequenceIndex, chunkIndex, this.#description.window]),
      getBounds: (sequenceLengths) => {
        const length = sequenceLengths[sequenceIndex]!;
        const queryCount = this.#isClsQuery ? 1 : length;
        const queryStart = getChunkStart(queryCount, chunkIndex, this.#chunkCount);
        const queryEnd = getChunkStart(queryCount, chunkIndex + 1, this.#chunkCount);
        const radius = this.#keyWindow?.radius ?? length;
        const keyStart = Math.max(0, queryStart - radius);
        return { queryStart, queryEnd, keyStart, keyEnd: Math.min(length, queryEnd + radius) };
      },
    };
  }

  /** Returns the chunk's queries or keys of a [heads, tokens, headDim] tensor. */
  #sliceTokens(x: OnnxValue, { id, getBounds }: QueryChunk, axis: "query" | "key"): OnnxValue {
    if (axis === "key" && !this.#keyWindow) return x;
    const addBound = (bound: keyof ChunkBounds) =>
      this.#builder.addDerivedInput(`${bound} ${id}`, "int64", (lengths) =>
        createIndexVector([getBounds(lengths)[bound]]),
      );
    return this.#builder.graph.apply("Slice", [x, addBound(`${axis}Start`), addBound(`${axis}End`), [TOKEN_AXIS]]);
  }

  /** Pads the gradient of a chunk's keys or values with zeros, to the length of the sequence. */
  #padKeys(gradient: OnnxValue, { id, getBounds }: QueryChunk, sequenceIndex: number): OnnxValue {
    if (!this.#keyWindow) return gradient;
    const pads = this.#builder.addDerivedInput(`key padding ${id}`, "int64", (lengths) => {
      const { keyStart, keyEnd } = getBounds(lengths);
      return createIndexVector([0, keyStart, 0, 0, lengths[sequenceIndex]! - keyEnd, 0]);
    });
    return this.#builder.graph.apply("Pad", [gradient, pads]);
  }

  #attendSequence({ query, key, value }: QkvValues, sequenceIndex: number): AttentionNodes {
    if (this.#chunkCount === 1) return this.#attendChunk({ query, key, value }, this.#createChunk(sequenceIndex, 0));
    const { graph } = this.#builder;
    const chunks = Array.from({ length: this.#chunkCount }, (_, chunkIndex) => {
      const chunk = this.#createChunk(sequenceIndex, chunkIndex);
      const inputs = {
        query: this.#sliceTokens(query, chunk, "query"),
        key: this.#sliceTokens(key, chunk, "key"),
        value: this.#sliceTokens(value, chunk, "key"),
      };
      return { chunk, ...this.#attendChunk(inputs, chunk) };
    });
    const concatenate = (parts: OnnxValue[]) => graph.apply("Concat", parts, { axis: TOKEN_AXIS });
    return {
      output: concatenate(chunks.map(({ output }) => output)),
      backward: (dy) => {
        const queryGradients: OnnxValue[] = [];
        const sums: Partial<QkvValues> = {};
        for (const { chunk, backward } of chunks) {
          const gradients = backward(this.#sliceTokens(dy, chunk, "query"));
          queryGradients.push(gradients.query);
          for (const name of ["key", "value"] as const) {
            const padded = this.#padKeys(gradients[name], chunk, sequenceIndex);
            sums[name] = sums[name] === undefined ? padded : graph.add(sums[name], padded);
          }
        }
        return { query: concatenate(queryGradients), key: sums.key!, value: sums.value! };
      },
    };
  }

  #attendChunk({ query, key, value }: QkvValues, { id, getBounds }: QueryChunk): AttentionNodes {
    const builder = this.#builder;
    const { graph } = builder;
    const { num_attention_heads: headCount, hidden_size: hiddenSize } = this.#config;
    const { window, dropoutRate } = this.#description;
    const scale = Math.sqrt(headCount / hiddenSize);
    const mask =
      window &&
      builder.addDerivedInput(`window mask ${id}`, "float32", (lengths) =>
        createWindowMask(getBounds(lengths), window),
      );
    const computeProbabilities = () => {
      const scores = graph.apply("FusedMatMul", [query, key], { transB: 1, alpha: scale });
      return graph.apply("Softmax", [mask ? graph.add(scores, mask) : scores], { axis: -1 });
    };
    const applyDropout = builder.createDropout(dropoutRate, (lengths) => {
      const { queryStart, queryEnd, keyStart, keyEnd } = getBounds(lengths);
      return [headCount, queryEnd - queryStart, keyEnd - keyStart];
    });
    const output = graph.apply("MatMul", [applyDropout(computeProbabilities()), value]);
    return {
      output,
      backward(dy) {
        // Recomputed, because keeping every layer's probabilities would take most of a step's memory and be no faster.
        const probabilities = computeProbabilities();
        // The softmax gradient needs rowsum(P * dP), which equals rowsum(output * dy), a smaller product.
        const delta = graph.apply("ReduceSum", [graph.mul(dy, output), [-1]]);
        const dProbabilities = applyDropout(graph.apply("FusedMatMul", [dy, value], { transB: 1 }));
        const dScores = graph.mul(probabilities, graph.sub(dProbabilities, delta));
        return {
          query: graph.apply("FusedMatMul", [dScores, key], { alpha: scale }),
          key: graph.apply("FusedMatMul", [dScores, query], { transA: 1, alpha: scale }),
          value: graph.apply("FusedMatMul", [applyDropout(probabilities), dy], { transA: 1 }),
        };
      },
    };
  }
}
