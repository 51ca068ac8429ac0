import { getHeadDim } from "../../../models/encoders/config.ts";
import type {
  Activation,
  AttentionDescription,
  EmbeddingsDescription,
  LinearModule,
  NormModule,
  Pooling,
  SublayerOutputDescription,
} from "../../../models/encoders/description.ts";
import {
  buildNetwork,
  type EncoderOperations,
  type RowKind,
  type SublayerResult,
} from "../../../models/encoders/network.ts";
import { splitHeads } from "./attention-dispatch.ts";
import { ATTENTION_BLOCK_SIZE, getAttentionKernels } from "./attention.ts";
import { CLS_ATTENTION_KERNELS } from "./cls-attention.ts";
import { type GemmName, getGemmKernel } from "./gemm.ts";
import { getInputRanges, getRopeRanges, type InputRanges, MARGINS, TARGETS } from "./inputs.ts";
import { getElementBytes, type Kernel } from "./kernel.ts";
import { COLUMNS_PER_WORKGROUP, KERNELS } from "./kernels.ts";
import { getLayerNormKernels } from "./layer-norm.ts";
import { getMaxPositionCount, type GpuNetwork, type MicroBatch } from "./network.ts";
import {
  type BufferRange,
  GpuTensor,
  type KernelOperands,
  type KernelParams,
  Program,
  sumByteLengths,
} from "./program.ts";
import type { WeightBufferName } from "./weight-layout.ts";

/** Returns the micro-batch's forward pass, followed in training by its backward pass. */
export function createPassProgram(network: GpuNetwork, microBatch: MicroBatch): Program {
  const operations = new GpuOperations(network, microBatch);
  buildNetwork(operations, network.config);
  return operations.finish();
}

/** Records each operation's dispatches and its backward function. Micro-batches after the first accumulate weight gradients. */
class GpuOperations implements EncoderOperations<GpuTensor> {
  readonly #network: GpuNetwork;
  readonly #microBatch: MicroBatch;
  readonly #isTraining: boolean;
  readonly #accumulate: boolean;
  readonly #program: Program;
  readonly #inputs: InputRanges;
  /** In the order of the forward pass. */
  readonly #backwardFunctions: (() => void)[] = [];
  readonly #gradients = new Map<GpuTensor, GpuTensor>();
  /** The derivatives of each activation's output, until they are applied. A GEMM that computes that output's gradient fuses them. */
  readonly #activationDerivatives = new Map<GpuTensor, GpuTensor>();
  #dropoutLayerCount = 0;

  constructor(network: GpuNetwork, microBatch: MicroBatch) {
    this.#network = network;
    this.#microBatch = microBatch;
    this.#isTraining = microBatch.dropoutSeed !== undefined;
    this.#accumulate = microBatch.sequenceOffset > 0;
    this.#program = new Program(this.#isTraining ? "training" : "inference", {
      recomputes: network.recomputesActivations,
    });
    this.#inputs = getInputRanges(microBatch.sequenceCount, microBatch.tokenCount);
  }

  /** Appends the backward pass in training, and returns the program. */
  finish(): Program {
    if (!this.#isTraining) return this.#program;
    this.#program.discardRecomputableTensors();
    for (const backward of this.#backwardFunctions.toReversed()) backward();
    return this.#program;
  }

  embedding(tables: EmbeddingsDescription["tables"]): GpuTensor {
    const { config, layout, maxBindingBytes } = this.#network;
    const { embeddingIds, invertedIndexes } = this.#inputs;
    const y = this.#createTensor(this.#microBatch.tokenCount, config.hidden_size);
    const width = y.columnCount / 4;
    const count = y.rowCount * width;
    const gatheredBytes = 16 * count;
    const wordTableParts = layout.splitRows("weights", tables.word, maxBindingBytes);
    const otherTables = tables.position && {
      positionTable: layout.getRange("weights", tables.position),
      typeTable: layout.getRange("weights", tables.type),
    };
    const kernel = otherTables ? KERNELS.embedding : KERNELS.wordEmbedding;
    for (const { range: wordTable, ...rows } of wordTableParts) {
      const operands = { wordTable, ...otherTables, embeddingIds, y };
      const trafficBytes = Object.keys(tables).length * gatheredBytes + y.byteLength;
      this.#program.dispatchElementwise(count, kernel, operands, { width, ...rows }, trafficBytes);
    }
    return this.#recordBackward(y, (dy) => {
      this.#dispatchEmbeddingBackward(tables.word, invertedIndexes.word, dy);
      if (tables.position === undefined) return;
      this.#dispatchEmbeddingBackward(tables.position, invertedIndexes.position, dy);
      const dTable = layout.getRange("gradients", tables.type);
      this.#dispatchColumnSums(dy, KERNELS.typeEmbeddingBackward, { dy, dTable });
    });
  }

  linear(x: GpuTensor, module: LinearModule, outputSize: number, activation: Activation): GpuTensor {
    if (activation === "geglu") return this.#applyGeglu(x, module, outputSize);
    const derivatives = this.#createTensor(this.#isTraining ? x.rowCount : 0, outputSize);
    const params = { useTanh: activation === "tanh", isTraining: this.#isTraining };
    const y = this.#createTensor(x.rowCount, outputSize);
    this.#program.recordRecomputable(() =>
      this.#dispatchLinear("linear, activation", x, [module], { c: y, derivatives }, params),
    );
    this.#activationDerivatives.set(y, derivatives);
    return this.#recordBackward(y, (dy) => {
      if (this.#activationDerivatives.has(y)) {
        const count = (y.rowCount * y.columnCount) / 4;
        const operands = { derivatives, dx: dy };
        this.#program.dispatchElementwise(count, KERNELS.activationBackward, operands, {}, 3 * dy.byteLength);
      }
      this.#dispatchLinearBackward(x, [module], dy);
    });
  }

  attention(x: GpuTensor, { projections, dropoutRate, window, ropeBase }: AttentionDescription): GpuTensor {
    const { config, variant } = this.#network;
    const { num_attention_heads: headCount, hidden_size: hiddenSize } = config;
    const { tokenCount, sequenceCount, maxSequenceLength, tokenOffset } = this.#microBatch;
    const kernels = getAttentionKernels(variant, getHeadDim(config));
    const qkv = this.#program.recordRecomputable(() => {
      const projected = this.#project(x, projections, 3 * hiddenSize);
      return ropeBase === undefined ? projected : this.#applyRope(projected, ropeBase);
    });
    const y = this.#createTensor(tokenCount, hiddenSize);
    const logSumExp = new GpuTensor(tokenCount, headCount, 4);
    const params = {
      headCount,
      windowRadius: window?.radius ?? maxSequenceLength,
      includesCls: window?.includesCls ?? false,
      ...this.#createDropoutParams(dropoutRate, tokenOffset * headCount),
    };
    const dispatch = (kernel: Kernel, operands: KernelOperands, matmulCount: number, trafficBytes: number) => {
      for (const heads of splitHeads(this.#network, this.#microBatch, window, matmulCount)) {
        this.#program.dispatch(
          kernel,
          { seqOffsets: this.#inputs.seqOffsets, qkv, logSumExp, ...operands },
          { ...params, firstHead: heads.firstHead },
          [Math.ceil(maxSequenceLength / ATTENTION_BLOCK_SIZE), heads.headCount, sequenceCount],
          { flops: heads.flops, trafficBytes: (trafficBytes * heads.headCount) / headCount },
        );
      }
    };
    dispatch(kernels.forward, { y }, 3, sumByteLengths(qkv, logSumExp, y));
    return this.#recordBackward(y, (dy) => {
      const dqkv = this.#getOrCreateGradient(qkv);
      const delta = new GpuTensor(tokenCount, headCount, 4);
      // Each kernel also moves two tensors of y's size: y and dq, or dk and dv.
      const trafficBytes = sumByteLengths(qkv, dy, logSumExp, delta) + 2 * y.byteLength;
      dispatch(kernels.queryGradient, { dy, y, dqkv, delta }, 3, trafficBytes);
      dispatch(kernels.keyValueGradient, { dy, dqkv, delta }, 4, trafficBytes);
    });
  }

  clsAttention(cls: GpuTensor, x: GpuTensor, { projections, dropoutRate }: AttentionDescription): GpuTensor {
    const { config } = this.#network;
    const { num_attention_heads: headCount, hidden_size: hiddenSize } = config;
    const { tokenCount, sequenceCount, sequenceOffset } = this.#microBatch;
    const q = this.#project(cls, projections.slice(0, 1), hiddenSize);
    const kv = this.#program.recordRecomputable(() => this.#project(x, projections.slice(1), 2 * hiddenSize));
    const y = this.#createTensor(sequenceCount, hiddenSize);
    const probabilities = new GpuTensor(headCount, tokenCount, 4);
    const operands = { seqOffsets: this.#inputs.seqOffsets, q, kv, y, probabilities };
    const dropoutParams = this.#createDropoutParams(dropoutRate, sequenceOffset * headCount);
    const params = { headCount, headWidth: getHeadDim(config) / 4, tokenCount, ...dropoutParams };
    const grid = [headCount, sequenceCount];
    this.#program.dispatch(CLS_ATTENTION_KERNELS.forward, operands, params, grid);
    return this.#recordBackward(y, (dy) => {
      const gradients = { dy, dq: this.#getOrCreateGradient(q), dkv: this.#getOrCreateGradient(kv) };
      this.#program.dispatch(CLS_ATTENTION_KERNELS.backward, { ...operands, ...gradients }, params, grid);
    });
  }

  layerNorm(x: GpuTensor, module: NormModule): GpuTensor {
    return this.#dispatchLayerNorm(x, module, this.#createDropoutParams(0, 0));
  }

  sublayerOutput(
    x: GpuTensor,
    { dense, dropoutRate, norm }: SublayerOutputDescription,
    residual: GpuTensor,
    rowKind: RowKind,
  ): SublayerResult<GpuTensor> {
    const dropoutParams = this.#createRowDropoutParams(dropoutRate, rowKind);
    const sum = residual.createLike();
    const gemmName = this.#isWidened(residual) ? "linear, dropout, float32 residual" : "linear, dropout, residual";
    this.#dispatchLinear(gemmName, x, [dense], { c: sum, residual }, dropoutParams);
    const normalized = this.#dispatchLayerNorm(sum, norm, dropoutParams, (dSumMasked) => {
      // This is the residual's last use in the forward pass, so it has no gradient yet.
      this.#gradients.set(residual, this.#gradients.get(sum)!);
      this.#dispatchLinearBackward(x, [dense], dSumMasked);
    });
    return { sum, normalized };
  }

  /** `x` always has a later use in the forward pass, so the backward pass finds a gradient to add to. */
  startResidualStream(x: GpuTensor): GpuTensor {
    const count = (x.rowCount * x.columnCount) / 4;
    const y = new GpuTensor(x.rowCount, x.columnCount, 4);
    this.#program.dispatchElementwise(count, KERNELS.widen, { x, y });
    return this.#recordBackward(y, (dy) =>
      this.#program.dispatchElementwise(count, KERNELS.widenBackward, { dy, dx: this.#gradients.get(x)! }),
    );
  }

  dropout(x: GpuTensor, rate: number, rowKind: RowKind): GpuTensor {
    const width = x.columnCount / 4;
    const params = { width, ...this.#createRowDropoutParams(rate, rowKind) };
    if (!this.#isTraining || rate === 0) return x;
    const count = x.rowCount * width;
    const y = x.createLike();
    this.#program.recordRecomputable(() => this.#program.dispatchElementwise(count, KERNELS.dropout, { x, y }, params));
    return this.#recordBackward(y, (dy) =>
      this.#program.dispatchElementwise(count, KERNELS.dropout, { x: dy, y: this.#getOrCreateGradient(x) }, params),
    );
  }

  /** `x` always has a later use in the forward pass, so the backward pass finds a gradient to add to. */
  gatherCls(x: GpuTensor): GpuTensor {
    return this.#recordBackward(this.#dispatchClsGather(x), (dy) =>
      this.#dispatchClsKernel(KERNELS.scatterCls, this.#gradients.get(x)!, dy, { beta: 1, alpha: 1 }),
    );
  }

  /** Works in place. The overwritten rows get a zero gradient, so attention's backward pass does not need their values. */
  scatterCls(x: GpuTensor, cls: GpuTensor): GpuTensor {
    this.#dispatchClsKernel(KERNELS.scatterCls, x, cls, { beta: 0, alpha: 1 });
    return this.#recordBackward(x, (dy) => {
      const dCls = this.#dispatchClsGather(dy);
      this.#gradients.set(cls, dCls);
      this.#dispatchClsKernel(KERNELS.scatterCls, dy, dCls, { beta: 0, alpha: 0 });
    });
  }

  pool(x: GpuTensor, pooling: Pooling): GpuTensor {
    const { sequenceCount, maxSequenceLength } = this.#microBatch;
    const { seqOffsets } = this.#inputs;
    const width = x.columnCount / 4;
    const params = { width, maxPooledCount: pooling === "cls" ? 1 : maxSequenceLength };
    const y = this.#createTensor(sequenceCount, x.columnCount);
    this.#program.dispatch(KERNELS.pool, { seqOffsets, x, y }, params, [width, sequenceCount]);
    return this.#recordBackward(y, (dy) => {
      const operands = { seqOffsets, dy, dx: this.#getOrCreateGradient(x) };
      this.#program.dispatchElementwise(x.rowCount * width, KERNELS.poolBackward, operands, params);
    });
  }

  /** Writes the log odds to `MARGINS`, not to the returned tensor. The backward pass starts from them and `TARGETS`. */
  logits(x: GpuTensor, name: string): GpuTensor {
    const { sequenceCount, sequenceOffset } = this.#microBatch;
    const modules = [{ name, hasBias: true }];
    const parameters = this.#getParameterRanges("weights", modules);
    this.#program.dispatchPerRow(x, KERNELS.margins, { x, ...parameters, margins: MARGINS }, { sequenceOffset });
    this.#backwardFunctions.push(() => {
      const gradients = { dx: this.#getOrCreateGradient(x), ...this.#getGradientRanges(modules) };
      const operands = { x, weight: parameters.weight, margins: MARGINS, targets: TARGETS, ...gradients };
      const params = { sequenceCount, sequenceOffset, accumulate: this.#accumulate };
      this.#program.dispatchElementwise(x.columnCount / 4, KERNELS.lossBackward, operands, params);
    });
    return x;
  }

  /** Creates a tensor in the variant's activation precision. */
  #createTensor(rowCount: number, columnCount: number): GpuTensor {
    return new GpuTensor(rowCount, columnCount, getElementBytes(this.#network.variant));
  }

  /** Whether `x` is float32 although the variant's activations are not. */
  #isWidened(x: GpuTensor): boolean {
    return x.elementBytes > getElementBytes(this.#network.variant);
  }

  #recordBackward(y: GpuTensor, backward: (dy: GpuTensor) => void): GpuTensor {
    this.#backwardFunctions.push(() => backward(this.#gradients.get(y)!));
    return y;
  }

  #getOrCreateGradient(x: GpuTensor): GpuTensor {
    return this.#gradients.getOrInsertComputed(x, () => x.createLike());
  }

  /** Returns the concatenated weights of `modules`, and their concatenated biases if they have any. */
  #getParameterRanges(buffer: WeightBufferName, modules: LinearModule[]): { weight: BufferRange; bias?: BufferRange } {
    const getRange = (suffix: string) =>
      this.#network.layout.getRange(buffer, ...modules.map(({ name }) => name + suffix));
    return { weight: getRange(".weight"), ...(modules[0]!.hasBias && { bias: getRange(".bias") }) };
  }

  #getGradientRanges(modules: LinearModule[]): { dWeight: BufferRange; dBias?: BufferRange } {
    const { weight, bias } = this.#getParameterRanges("gradients", modules);
    return { dWeight: weight, ...(bias && { dBias: bias }) };
  }

  /** Returns the modules' weights in the precision that the GEMMs read. */
  #getGemmWeights(modules: LinearModule[]): BufferRange {
    const buffer = this.#network.variant.name === "tensor cores" ? "weightsF16" : "weights";
    return this.#getParameterRanges(buffer, modules).weight;
  }

  /** Each call derives a new seed, so every dropout layer has its own mask. */
  #createDropoutParams(rate: number, rowOffset: number): KernelParams {
    const dropoutSeed = (this.#microBatch.dropoutSeed ?? 0) + 0x9e3779b9 * ++this.#dropoutLayerCount;
    return { dropoutRate: this.#isTraining ? rate : 0, dropoutSeed, rowOffset };
  }

  #createRowDropoutParams(rate: number, rowKind: RowKind): KernelParams {
    const { sequenceOffset, tokenOffset } = this.#microBatch;
    return this.#createDropoutParams(rate, rowKind === "sequences" ? sequenceOffset : tokenOffset);
  }

  /** Adds each token's row of `dy` to the gradient of its row in the table `name`. */
  #dispatchEmbeddingBackward(name: string, invertedIndex: BufferRange, dy: GpuTensor): void {
    const { layout, maxBindingBytes } = this.#network;
    const width = dy.columnCount / 4;
    const count = dy.rowCount * width;
    for (const { range: dTable, ...rows } of layout.splitRows("gradients", name, maxBindingBytes)) {
      const clearedBytes = this.#accumulate ? 0 : dTable.byteLength;
      this.#program.dispatchElementwise(clearedBytes / 16, KERNELS.zeroFill, { y: dTable }, {}, clearedBytes);
      const operands = { dy, invertedIndex, dTable };
      const trafficBytes = 2 * 16 * count + dy.byteLength;
      this.#program.dispatchElementwise(count, KERNELS.embeddingBackward, operands, { width, ...rows }, trafficBytes);
    }
  }

  #dispatchGemm(
    name: GemmName,
    { m, n, k }: Record<"m" | "n" | "k", number>,
    operands: KernelOperands & { c: GpuTensor | BufferRange },
    params: KernelParams,
  ): void {
    const { variant, minLargeTileCount } = this.#network;
    const tileSize = (m * n) / 128 ** 2 >= minLargeTileCount ? 128 : 64;
    const trafficBytes = sumByteLengths(...Object.values(operands)) + (params.accumulate ? operands.c.byteLength : 0);
    const grid = [Math.ceil(n / tileSize), Math.ceil(m / tileSize)];
    const cost = { trafficBytes, flops: 2 * m * n * k };
    const kernel = getGemmKernel(variant, name, tileSize, "bias" in operands || "dBias" in operands);
    this.#program.dispatch(kernel, operands, { m, n, k, ...params }, grid, cost);
  }

  /** `c` is the output. */
  #dispatchLinear(
    gemmName: GemmName,
    x: GpuTensor,
    modules: LinearModule[],
    epilogueOperands: KernelOperands & { c: GpuTensor },
    params: KernelParams = {},
  ): void {
    const b = this.#getGemmWeights(modules);
    const { bias } = this.#getParameterRanges("weights", modules);
    const shape = { m: x.rowCount, n: epilogueOperands.c.columnCount, k: x.columnCount };
    this.#dispatchGemm(gemmName, shape, { a: x, b, ...(bias && { bias }), ...epilogueOperands }, params);
  }

  #dispatchLinearBackward(x: GpuTensor, modules: LinearModule[], dy: GpuTensor): void {
    const { dWeight, ...biasGradient } = this.#getGradientRanges(modules);
    this.#dispatchGemm(
      "weight gradient",
      { m: dy.columnCount, n: x.columnCount, k: x.rowCount },
      { a: dy, b: x, c: dWeight, ...biasGradient },
      { accumulate: this.#accumulate },
    );
    const hasEarlierGradient = this.#gradients.has(x);
    const derivatives = this.#activationDerivatives.get(x);
    this.#activationDerivatives.delete(x);
    this.#dispatchGemm(
      derivatives ? "input gradient, activation" : "input gradient",
      { m: x.rowCount, n: x.columnCount, k: dy.columnCount },
      {
        a: dy,
        b: this.#getGemmWeights(modules),
        c: this.#getOrCreateGradient(x),
        ...(derivatives && { derivatives }),
      },
      { accumulate: hasEarlierGradient },
    );
  }

  /** Applies one or more linear layers to `x` in one GEMM. `outputSize` is that of their concatenated outputs. */
  #project(x: GpuTensor, modules: LinearModule[], outputSize: number): GpuTensor {
    const y = this.#createTensor(x.rowCount, outputSize);
    this.#dispatchLinear("linear", x, modules, { c: y });
    return this.#recordBackward(y, (dy) => this.#dispatchLinearBackward(x, modules, dy));
  }

  #applyGeglu(input: GpuTensor, module: LinearModule, outputSize: number): GpuTensor {
    const y = this.#createTensor(input.rowCount, outputSize);
    const width = outputSize / 4;
    const count = y.rowCount * width;
    return this.#program.recordRecomputable(() => {
      const x = this.#project(input, [module], 2 * outputSize);
      this.#program.dispatchElementwise(count, KERNELS.geglu, { x, y }, { width });
      return this.#recordBackward(y, (dy) => {
        const operands = { x, dy, dx: this.#getOrCreateGradient(x) };
        this.#program.dispatchElementwise(count, KERNELS.gegluBackward, operands, { width });
      });
    });
  }

  /** Rotates the queries and keys of `qkv` in place, and likewise their gradients in the backward pass. */
  #applyRope(qkv: GpuTensor, base: number): GpuTensor {
    const { config } = this.#network;
    const pairCount = getHeadDim(config) / 2;
    const { cos: cosTable, sin: sinTable } = getRopeRanges(base, getMaxPositionCount(this.#network) * pairCount);
    const width = config.hidden_size / 4;
    const rotate = (tensor: GpuTensor, direction: 1 | -1) =>
      this.#program.dispatchElementwise(
        tensor.rowCount * width,
        KERNELS.rope,
        { embeddingIds: this.#inputs.embeddingIds, cosTable, sinTable, qkv: tensor },
        { width, halfWidth: pairCount / 4, direction },
        // It reads and writes two of the three parts.
        (4 / 3) * tensor.byteLength,
      );
    rotate(qkv, 1);
    return this.#recordBackward(qkv, (dqkv) => rotate(dqkv, -1));
  }

  /** The backward pass adds to any gradient that `x` has. `backward` receives the total under the mask of `dropoutParams`. */
  #dispatchLayerNorm(
    x: GpuTensor,
    module: NormModule,
    dropoutParams: KernelParams,
    backward?: (dxMasked: GpuTensor) => void,
  ): GpuTensor {
    const kernels = getLayerNormKernels(this.#isWidened(x) ? "vec4f" : "Vec4", module.hasBias);
    const parameters = this.#getParameterRanges("weights", [module]);
    const y = this.#createTensor(x.rowCount, x.columnCount);
    const meanRstd = new GpuTensor(x.rowCount, 2, 4);
    this.#program.recordRecomputable(() =>
      this.#program.dispatchPerRow(x, kernels.forward, { x, ...parameters, y, meanRstd }, { epsilon: module.epsilon }),
    );
    return this.#recordBackward(y, (dy) => {
      const params = { accumulate: this.#gradients.has(x), ...dropoutParams };
      const dxMasked = y.createLike();
      const operands = { dy, x, weight: parameters.weight, meanRstd, dx: this.#getOrCreateGradient(x), dxMasked };
      this.#program.dispatchPerRow(x, kernels.inputGradient, operands, params);
      this.#dispatchColumnSums(x, kernels.weightGradient, { dy, x, meanRstd, ...this.#getGradientRanges([module]) });
      backward?.(dxMasked);
    });
  }

  #dispatchColumnSums({ rowCount, columnCount }: GpuTensor, kernel: Kernel, operands: KernelOperands): void {
    const width = columnCount / 4;
    const params = { rowCount, width, accumulate: this.#accumulate };
    this.#program.dispatch(kernel, operands, params, [Math.ceil(width / COLUMNS_PER_WORKGROUP)]);
  }

  #dispatchClsGather(x: GpuTensor): GpuTensor {
    const cls = this.#createTensor(this.#microBatch.sequenceCount, x.columnCount);
    this.#dispatchClsKernel(KERNELS.gatherCls, x, cls, {});
    return cls;
  }

  #dispatchClsKernel(kernel: Kernel, x: GpuTensor, cls: GpuTensor, params: KernelParams): void {
    const width = x.columnCount / 4;
    const operands = { seqOffsets: this.#inputs.seqOffsets, x, cls };
    this.#program.dispatchElementwise(cls.rowCount * width, kernel, operands, { width, ...params }, 3 * cls.byteLength);
  }
}
