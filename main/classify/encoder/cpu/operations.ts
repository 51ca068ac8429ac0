import { sum } from "simple-statistics";
import type { EncoderConfig } from "../../../models/encoders/config.ts";
import type {
  Activation,
  AttentionDescription,
  LinearModule,
  NormModule,
  Pooling,
  SublayerOutputDescription,
} from "../../../models/encoders/description.ts";
import type { EncoderOperations, RowKind, SublayerResult } from "../../../models/encoders/network.ts";
import { OnnxAttention } from "./attention.ts";
import type { GraphBuilder, InputTensor } from "./graph-builder.ts";
import type { OnnxGraph, OnnxValue } from "./onnx-graph.ts";
import type { GradientTape } from "./tape.ts";

/** The graph's inputs other than the weights and those that `GraphBuilder` lists. */
export const INPUT_NAMES = { embeddings: "embeddings", targets: "targets" };

/** Returns a matrix of shape [sequences, tokens] whose product with a matrix of tokens pools each sequence's rows. */
function createPoolingMatrix(sequenceLengths: number[], pooling: Pooling): InputTensor {
  const tokenCount = sum(sequenceLengths);
  const values = new Float32Array(sequenceLengths.length * tokenCount);
  let offset = 0;
  for (const length of sequenceLengths) {
    const pooledCount = pooling === "cls" ? 1 : length;
    values.fill(1 / pooledCount, offset, offset + pooledCount);
    offset += tokenCount + length;
  }
  return { values, shape: [sequenceLengths.length, tokenCount] };
}

/** Builds each operation from ONNX nodes, and records its gradient on the builder's tape. */
export class OnnxOperations implements EncoderOperations<OnnxValue> {
  readonly #builder: GraphBuilder;
  readonly #graph: OnnxGraph;
  readonly #tape: GradientTape<OnnxValue>;
  readonly #config: EncoderConfig;

  constructor(builder: GraphBuilder, config: EncoderConfig) {
    this.#builder = builder;
    this.#graph = builder.graph;
    this.#tape = builder.tape;
    this.#config = config;
  }

  /** `SparseEmbeddings` does the lookup outside the graph, so that a step updates only the rows that have occurred. */
  embedding(): OnnxValue {
    return this.#graph.addInput(INPUT_NAMES.embeddings);
  }

  linear(x: OnnxValue, module: LinearModule, _outputSize: number, activation: Activation): OnnxValue {
    const projected = this.#applyLinear(x, module);
    switch (activation) {
      case "gelu":
        return this.#applyGelu(projected);
      case "geglu":
        return this.#applyGeglu(projected);
      case "tanh":
        return this.#applyTanh(projected);
    }
  }

  attention(x: OnnxValue, attention: AttentionDescription): OnnxValue {
    return this.#applyAttention(x, x, attention, "tokens");
  }

  clsAttention(cls: OnnxValue, x: OnnxValue, attention: AttentionDescription): OnnxValue {
    return this.#applyAttention(cls, x, attention, "sequences");
  }

  layerNorm(x: OnnxValue, module: NormModule): OnnxValue {
    const graph = this.#graph;
    const parameters = this.#addParameters(module);
    const [weight, bias] = parameters;
    // These nodes together take a fifth of the time of ONNX Runtime's LayerNormalization.
    const averageRows = (matrix: OnnxValue) => graph.apply("ReduceMean", [matrix, [1]]);
    const sumColumns = (matrix: OnnxValue) => graph.apply("ReduceSum", [matrix, [0]], { keepdims: 0 });
    const centered = graph.sub(x, averageRows(x));
    const variance = graph.add(averageRows(graph.mul(centered, centered)), module.epsilon);
    const rstd = graph.apply("Reciprocal", [graph.apply("Sqrt", [variance])]);
    const xHat = graph.mul(centered, rstd);
    const scaled = graph.mul(xHat, weight);
    return this.#tape.record(bias ? graph.add(scaled, bias) : scaled, [x, ...parameters], (dy) => {
      const dxHat = graph.mul(dy, weight);
      const dxHatCentered = graph.sub(dxHat, averageRows(dxHat));
      const projection = graph.mul(xHat, averageRows(graph.mul(dxHat, xHat)));
      const dx = graph.mul(graph.sub(dxHatCentered, projection), rstd);
      return [dx, sumColumns(graph.mul(dy, xHat)), ...(bias ? [sumColumns(dy)] : [])];
    });
  }

  sublayerOutput(
    x: OnnxValue,
    { dense, dropoutRate, norm }: SublayerOutputDescription,
    residual: OnnxValue,
    rowKind: RowKind,
  ): SublayerResult<OnnxValue> {
    const branch = this.dropout(this.#applyLinear(x, dense), dropoutRate, rowKind);
    const total = this.#tape.record(this.#graph.add(branch, residual), [branch, residual], (dy) => [dy, dy]);
    return { sum: total, normalized: this.layerNorm(total, norm) };
  }

  /** Every tensor is float32 already. */
  startResidualStream(x: OnnxValue): OnnxValue {
    return x;
  }

  dropout(x: OnnxValue, rate: number, rowKind: RowKind, columnCount = this.#config.hidden_size): OnnxValue {
    const applyMask = this.#builder.createDropout(rate, (sequenceLengths) => [
      rowKind === "sequences" ? sequenceLengths.length : sum(sequenceLengths),
      columnCount,
    ]);
    const y = applyMask(x);
    return y === x ? x : this.#tape.record(y, [x], (dy) => [applyMask(dy)]);
  }

  gatherCls(x: OnnxValue): OnnxValue {
    return this.pool(x, "cls");
  }

  scatterCls(x: OnnxValue, cls: OnnxValue): OnnxValue {
    const graph = this.#graph;
    const selectClsRows = (matrix: OnnxValue) => this.#poolRows(matrix, "cls");
    const expandClsRows = (matrix: OnnxValue) => this.#unpoolRows(matrix, "cls");
    const y = graph.add(x, expandClsRows(graph.sub(cls, selectClsRows(x))));
    return this.#tape.record(y, [x, cls], (dy) => [graph.sub(dy, expandClsRows(selectClsRows(dy))), selectClsRows(dy)]);
  }

  pool(x: OnnxValue, pooling: Pooling): OnnxValue {
    return this.#tape.record(this.#poolRows(x, pooling), [x], (dy) => [this.#unpoolRows(dy, pooling)]);
  }

  logits(x: OnnxValue, name: string): OnnxValue {
    return this.#applyLinear(x, { name, hasBias: true });
  }

  #addPoolingMatrix(pooling: Pooling): OnnxValue {
    return this.#builder.addDerivedInput(`${pooling} pooling`, "float32", (lengths) =>
      createPoolingMatrix(lengths, pooling),
    );
  }

  #poolRows(x: OnnxValue, pooling: Pooling): OnnxValue {
    return this.#graph.apply("Gemm", [this.#addPoolingMatrix(pooling), x]);
  }

  /** The transpose of `#poolRows`. It returns a matrix with one row per token. */
  #unpoolRows(pooled: OnnxValue, pooling: Pooling): OnnxValue {
    return this.#graph.apply("Gemm", [this.#addPoolingMatrix(pooling), pooled], { transA: 1 });
  }

  /** Returns the inputs of the module's weight, and of its bias if it has one. */
  #addParameters({ name, hasBias }: LinearModule): [weight: OnnxValue, ...bias: OnnxValue[]] {
    return [this.#graph.addInput(`${name}.weight`), ...(hasBias ? [this.#graph.addInput(`${name}.bias`)] : [])];
  }

  #applyLinear(x: OnnxValue, module: LinearModule): OnnxValue {
    const graph = this.#graph;
    const parameters = this.#addParameters(module);
    const [weight, bias] = parameters;
    return this.#tape.record(graph.apply("Gemm", [x, ...parameters], { transB: 1 }), [x, ...parameters], (dy) => {
      const dx = graph.apply("Gemm", [dy, weight]);
      // With `transA`, Gemm would repeat the transposition for each panel of its output.
      const dyTransposed = graph.apply("Transpose", [dy]);
      const dWeight = graph.apply("Gemm", [dyTransposed, x]);
      return [dx, dWeight, ...(bias ? [graph.apply("ReduceSum", [dyTransposed, [1]], { keepdims: 0 })] : [])];
    });
  }

  #splitColumns(x: OnnxValue, partCount: number): OnnxValue[] {
    return this.#graph.addMultiOutputNode("Split", [x], { axis: 1, num_outputs: partCount }, partCount);
  }

  #applyTanh(x: OnnxValue): OnnxValue {
    const graph = this.#graph;
    const y = graph.apply("Tanh", [x]);
    return this.#tape.record(y, [x], (dy) => [graph.mul(dy, graph.sub(1, graph.mul(y, y)))]);
  }

  /** The derivative is (1 + erf(u) + u exp(-u²) 2/√π) / 2, where u = x/√2. */
  #computeGeluDerivative(x: OnnxValue): OnnxValue {
    const graph = this.#graph;
    const u = graph.mul(x, Math.SQRT1_2);
    const scaledGaussian = graph.apply("Exp", [graph.sub(Math.log(2 / Math.sqrt(Math.PI)), graph.mul(u, u))]);
    const gaussianTerm = graph.mul(scaledGaussian, u);
    return graph.mul(graph.add(graph.add(graph.apply("Erf", [u]), gaussianTerm), 1), 0.5);
  }

  #applyGelu(x: OnnxValue): OnnxValue {
    const graph = this.#graph;
    return this.#tape.record(graph.apply("Gelu", [x]), [x], (dy) => [graph.mul(dy, this.#computeGeluDerivative(x))]);
  }

  #applyGeglu(x: OnnxValue): OnnxValue {
    const graph = this.#graph;
    const [input, gate] = this.#splitColumns(x, 2) as [OnnxValue, OnnxValue];
    const activated = graph.apply("Gelu", [input]);
    return this.#tape.record(graph.mul(activated, gate), [x], (dy) => {
      const dInput = graph.mul(graph.mul(dy, gate), this.#computeGeluDerivative(input));
      return [graph.apply("Concat", [dInput, graph.mul(dy, activated)], { axis: 1 })];
    });
  }

  #applyAttention(
    queryInput: OnnxValue,
    keyValueInput: OnnxValue,
    attention: AttentionDescription,
    queryRowKind: RowKind,
  ): OnnxValue {
    const projected = attention.projections.map((module, index) =>
      this.#applyLinear(index === 0 ? queryInput : keyValueInput, module),
    );
    const isFused = projected.length === 1;
    const parts = isFused ? this.#splitColumns(projected[0]!, 3) : projected;
    const [query, key, value] = parts as [OnnxValue, OnnxValue, OnnxValue];
    const layer = new OnnxAttention(this.#builder, this.#config, attention, queryRowKind);
    const { output, backward } = layer.apply({ query, key, value });
    return this.#tape.record(output, projected, (dy) => {
      const gradients = backward(dy);
      const dParts = [gradients.query, gradients.key, gradients.value];
      return isFused ? [this.#graph.apply("Concat", dParts, { axis: 1 })] : dParts;
    });
  }
}
