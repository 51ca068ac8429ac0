// FlashAttention-style kernels, which never materialize the score matrix. A workgroup owns a block of 32 tokens of one
// sequence and head, and loops over the tiles of tokens within their attention window. The backward pass recomputes each
// tile's probabilities from the queries' log-sum-exp. Each output has one writer, so there are no atomics, and results
// are deterministic.
import { memoize } from "../memoize.ts";
import { type AccumulatorEmitter, createAccumulatorEmitter, type MatmulOperand } from "./accumulators.ts";
import type { KernelVariant } from "./device.ts";
import { type Kernel, withDropout } from "./kernel.ts";
import { type TileLoader, Workgroup } from "./tiles.ts";

/** The number of tokens that one workgroup owns. */
export const ATTENTION_BLOCK_SIZE = 32;
/** The tiles of a wider head exceed the 32 KB of workgroup memory that every GPU has. */
export const MAX_HEAD_DIM = 64;
const THREAD_COUNT = 128;

/** A token's row of `qkv` has three parts, each with all heads. */
const QKV_PARTS = { query: 0, key: 1, value: 2 };
const PART_COUNTS = { qkv: 3, dqkv: 3, y: 1, dy: 1 };

/** The axis of the score matrix on which a workgroup's block lies. It loops over the other one. */
type BlockAxis = "queries" | "keys";

type AttentionInput = MatmulOperand & TileLoader;

function emitForAll(inputs: AttentionInput[], statement: keyof TileLoader): string {
  return inputs.map((input) => input[statement]).join("\n");
}

/** Returns the operand with its tokens, not its head dimension, as the reduction dimension. */
function transpose({ tile }: MatmulOperand): MatmulOperand {
  return { tile, isKMajor: false };
}

/** Generates the code that the forward kernel and the two backward kernels share. */
class AttentionKernelBuilder {
  readonly workgroup: Workgroup;
  /** For accumulators of queries × keys. */
  readonly scores: AccumulatorEmitter;
  /** For accumulators of block tokens × head dimension. */
  readonly outputs: AccumulatorEmitter;
  /** In an epilogue of `scores`: which of the slot's four keys its query attends to. */
  readonly attentionMask: string;
  /** In an epilogue of `scores`: the dropout factors of the slot's four probabilities. */
  readonly dropoutMask: string;
  readonly #headDim: number;
  readonly #paddedHeadDim: number;
  readonly #blockAxis: BlockAxis;
  /** The number of tokens in each iteration of the tile loop. */
  readonly #tileSize: number;
  readonly #queryCount: number;
  readonly #keyCount: number;

  constructor(variant: KernelVariant, headDim: number, blockAxis: BlockAxis) {
    const isQueryBlock = blockAxis === "queries";
    this.#headDim = headDim;
    this.#paddedHeadDim = headDim > 32 ? 64 : 32;
    this.#blockAxis = blockAxis;
    this.#tileSize = variant.name === "plain kernels" && this.#paddedHeadDim === 64 ? 16 : 32;
    this.#queryCount = isQueryBlock ? ATTENTION_BLOCK_SIZE : this.#tileSize;
    this.#keyCount = isQueryBlock ? this.#tileSize : ATTENTION_BLOCK_SIZE;
    this.workgroup = new Workgroup(variant, THREAD_COUNT);
    this.scores = createAccumulatorEmitter(this.workgroup, this.#queryCount, this.#keyCount);
    this.outputs = createAccumulatorEmitter(this.workgroup, ATTENTION_BLOCK_SIZE, this.#paddedHeadDim);
    const queryStart = isQueryBlock ? "blockStart" : "tileStart";
    const keyStart = isQueryBlock ? "tileStart" : "blockStart";
    this.attentionMask = `getAttentionMask(${queryStart} + row, ${keyStart} + 4u * vec4Index)`;
    this.dropoutMask = `getDropoutMask(getStatsIndex(${queryStart} + row), ${keyStart} / 4u + vec4Index)`;
  }

  /** Allocates the tile of an input: of the block's tokens if the input lies on the block axis, else of the loop's. */
  allocateInput(name: keyof typeof QKV_PARTS | "dy"): AttentionInput {
    const axis: BlockAxis = name === "query" || name === "dy" ? "queries" : "keys";
    const isBlockInput = axis === this.#blockAxis;
    const tile = this.workgroup.allocateTile(isBlockInput ? ATTENTION_BLOCK_SIZE : this.#tileSize, this.#paddedHeadDim);
    const array = name === "dy" ? "dy" : "qkv";
    const part = name === "dy" ? 0 : QKV_PARTS[name];
    const firstToken = isBlockInput ? "blockStart" : "nextTileStart";
    const emitLoad = (row: string, element: string) => `load_${array}(${part}u, ${firstToken} + ${row}, ${element})`;
    return { tile, isKMajor: true, ...this.workgroup.createTileLoader(name, tile, emitLoad) };
  }

  /** Allocates a tile of queries × keys. In an epilogue of `scores`, `emitStore` sets the slot's four values. */
  allocateScoreTile(): MatmulOperand & { emitStore(value: string): string } {
    const tile = this.workgroup.allocateTile(this.#queryCount, this.#keyCount, "smemVec4");
    return {
      tile,
      isKMajor: this.#blockAxis === "queries",
      emitStore: (value) => `smemVec4[${tile.emitIndex("row", "vec4Index")}] = Vec4(${value});`,
    };
  }

  /** Loads the block's inputs, which stay in workgroup memory for the whole kernel. */
  emitBlockLoad(inputs: AttentionInput[]): string {
    return `
      ${emitForAll(inputs, "declareRegisters")}
      ${emitForAll(inputs, "prefetch")}
      ${emitForAll(inputs, "store")}
      workgroupBarrier();`;
  }

  /**
   * Runs `body`, which must end with a barrier, for each tile in the block's window. If every query also attends to the
   * CLS key (`params.includesCls`), a query block always visits tile 0, and key block 0 visits all queries.
   */
  emitTileLoop(inputs: AttentionInput[], body: string): string {
    const isKeyBlock = this.#blockAxis === "keys";
    const tileSize = `${this.#tileSize}u`;
    return `{
      let windowStart = (max(blockStart, params.windowRadius) - params.windowRadius) / ${tileSize} * ${tileSize};
      let windowEnd = select(
        min(seqLength, blockStart + ${ATTENTION_BLOCK_SIZE}u + params.windowRadius),
        seqLength,
        ${isKeyBlock} && blockStart == 0u && params.includesCls == 1u);
      var nextTileStart = select(windowStart, 0u, ${!isKeyBlock} && params.includesCls == 1u);
      ${emitForAll(inputs, "declareRegisters")}
      ${emitForAll(inputs, "prefetch")}
      while (nextTileStart < windowEnd) {
        let tileStart = nextTileStart;
        ${emitForAll(inputs, "store")}
        workgroupBarrier();
        nextTileStart = max(tileStart + ${tileSize}, windowStart);
        if (nextTileStart < windowEnd) { ${emitForAll(inputs, "prefetch")} }
        ${body}
      }
    }`;
  }

  /** Writes `value`, an expression in the output accumulator `name`, to the block's rows in part `part` of `array`. */
  emitOutputStore(name: string, value: string, array: "y" | "dqkv", part = 0): string {
    const vec4sPerHead = `${this.#headDim / 4}u`;
    const headIndex = `((seqStart + blockStart + row) * ${PART_COUNTS[array]}u + ${part}u) * params.headCount + head`;
    return this.outputs.emitEpilogue(
      [name],
      0,
      `if (blockStart + row < seqLength && vec4Index < ${vec4sPerHead}) {
        ${array}[(${headIndex}) * ${vec4sPerHead} + vec4Index] = Vec4(${value});
      }`,
    );
  }

  build({ name, inputs, outputs, body }: Pick<Kernel, "name" | "inputs" | "outputs" | "body">): Kernel {
    return withDropout({
      name,
      threadCount: THREAD_COUNT,
      inputs: { seqOffsets: "u32", qkv: "Vec128", ...inputs },
      outputs,
      uintParams: ["headCount", "firstHead", "windowRadius", "includesCls"],
      preamble: `
        ${this.workgroup.emitDeclarations()}
        const SCALE = ${this.#headDim ** -0.5};
        var<private> seqStart: u32;
        var<private> seqLength: u32;
        var<private> head: u32;
        ${this.#emitLoadFunction("qkv")}
        ${inputs?.dy ? this.#emitLoadFunction("dy") : ""}
        // A query's index in the arrays that have one value per token and head.
        fn getStatsIndex(query: u32) -> u32 { return (seqStart + min(query, seqLength - 1u)) * params.headCount + head; }
        fn getAttentionMask(query: u32, firstKey: u32) -> vec4<bool> {
          let keys = firstKey + vec4u(0, 1, 2, 3);
          let isInWindow = vec4u(abs(vec4i(keys) - i32(query))) <= vec4u(params.windowRadius);
          return (max(keys, vec4u(query)) < vec4u(seqLength)) & (isInWindow | (keys < vec4u(params.includesCls)));
        }`,
      // Barriers need uniform control flow, and a private variable is not provably uniform, so a `let` shadows `seqLength`.
      body: `
        seqStart = seqOffsets[groupId.z];
        seqLength = seqOffsets[groupId.z + 1u] - seqStart;
        head = params.firstHead + groupId.y;
        let seqLength = seqOffsets[groupId.z + 1u] - seqOffsets[groupId.z];
        let blockStart = groupId.x * ${ATTENTION_BLOCK_SIZE}u;
        if (blockStart >= seqLength) { return; }
        ${body}`,
    });
  }

  /** Declares a bounds-checked read of one `Vec128` of the current head. */
  #emitLoadFunction(array: "qkv" | "dy"): string {
    const elementsPerHead = `${this.#headDim / this.workgroup.valuesPerVec128}u`;
    const headIndex = `((seqStart + token) * ${PART_COUNTS[array]}u + part) * params.headCount + head`;
    return `
      fn load_${array}(part: u32, token: u32, element: u32) -> Vec128 {
        if (token >= seqLength || element >= ${elementsPerHead}) { return Vec128(); }
        return ${array}[(${headIndex}) * ${elementsPerHead} + element];
      }`;
  }
}

/**
 * A tensor-core accumulator cannot be rescaled row by row, as a one-pass online softmax needs. So a first pass computes
 * each query's log-sum-exp, and a second multiplies the probabilities by the values.
 */
function buildForwardKernel(variant: KernelVariant, headDim: number): Kernel {
  const builder = new AttentionKernelBuilder(variant, headDim, "queries");
  const { scores, outputs, attentionMask, dropoutMask } = builder;
  const query = builder.allocateInput("query");
  const key = builder.allocateInput("key");
  const value = builder.allocateInput("value");
  const probabilities = builder.allocateScoreTile();
  const scratchIndex = value.tile.endIndex;
  const slotsPerRow = key.tile.rowCount / 4;
  builder.workgroup.reserve(scratchIndex + ATTENTION_BLOCK_SIZE * (slotsPerRow + 1));
  const emitSlotStats = (vec4Index: string) => `smem[${scratchIndex}u + row * ${slotsPerRow + 1}u + ${vec4Index}]`;

  const computeScores = `${scores.emitDeclaration("score")} ${scores.emitMultiplyAccumulate("score", query, key)}`;
  const updateSlotStats = `
    let isAttended = ${attentionMask};
    let scaled = select(vec4f(-1e30), score * SCALE, isAttended);
    let newMax = max(max(max(scaled.x, scaled.y), max(scaled.z, scaled.w)), maxScore[slot]);
    normalizer[slot] =
      normalizer[slot] * exp(maxScore[slot] - newMax) + dot(select(vec4f(), exp(scaled - newMax), isAttended), vec4f(1));
    maxScore[slot] = newMax;`;
  // Before this step `normalizer` is the slot's sum of exponentials. After it, it is the whole row's log-sum-exp.
  const reduceRowStats = `
    var rowMax = -1e30;
    var rowSum = 1e-30;
    for (var k = 0u; k < ${slotsPerRow}u; k++) { rowMax = max(rowMax, bitcast<vec4f>(${emitSlotStats("k")}).x); }
    for (var k = 0u; k < ${slotsPerRow}u; k++) {
      let stats = bitcast<vec4f>(${emitSlotStats("k")});
      rowSum += stats.y * exp(stats.x - rowMax);
    }
    normalizer[slot] = rowMax + log(rowSum);
    if (vec4Index == 0u && blockStart + row < seqLength) { logSumExp[getStatsIndex(blockStart + row)] = normalizer[slot]; }`;
  const storeProbabilities = probabilities.emitStore(
    `select(vec4f(), exp(score * SCALE - normalizer[slot]), ${attentionMask}) * ${dropoutMask}`,
  );
  const accumulateOutput = `
    ${computeScores}
    ${scores.emitEpilogue(["score"], scratchIndex, storeProbabilities)}
    ${outputs.emitMultiplyAccumulate("context", probabilities, transpose(value))}
    workgroupBarrier();`;
  return builder.build({
    name: "attention",
    outputs: { y: "Vec4", logSumExp: "f32" },
    body: `
      var maxScore: array<f32, ${scores.slotCount}>;
      var normalizer: array<f32, ${scores.slotCount}>;
      for (var slot = 0u; slot < ${scores.slotCount}u; slot++) { maxScore[slot] = -1e30; }
      ${builder.emitBlockLoad([query])}
      ${builder.emitTileLoop([key], computeScores + scores.emitEpilogue(["score"], scratchIndex, updateSlotStats))}
      ${scores.emitSlotLoop(`${emitSlotStats("vec4Index")} = bitcast<Vec128>(vec4f(maxScore[slot], normalizer[slot], 0, 0));`)}
      workgroupBarrier();
      ${scores.emitSlotLoop(reduceRowStats)}
      ${outputs.emitDeclaration("context")}
      ${builder.emitTileLoop([key, value], accumulateOutput)}
      ${builder.emitOutputStore("context", "context", "y")}`,
  });
}

/** Sets up what both backward kernels share. `rowStats` holds the log-sum-exp and the delta of each slot's query. */
function prepareBackwardKernel(variant: KernelVariant, headDim: number, blockAxis: BlockAxis) {
  const builder = new AttentionKernelBuilder(variant, headDim, blockAxis);
  const { scores, attentionMask, dropoutMask } = builder;
  const query = builder.allocateInput("query");
  const dy = builder.allocateInput("dy");
  const key = builder.allocateInput("key");
  const value = builder.allocateInput("value");
  const dScores = builder.allocateScoreTile();
  const declareRowStats = `var rowStats: array<vec2f, ${scores.slotCount}>;`;
  /** Fills the tile `dScores`. `extraEpilogue` also sees `probability` and `dropoutMask`. */
  const emitScoreGradient = (extraEpilogue = "") => `
    ${scores.emitDeclaration("score")}
    ${scores.emitMultiplyAccumulate("score", query, key)}
    ${scores.emitDeclaration("dProbability")}
    ${scores.emitMultiplyAccumulate("dProbability", dy, value)}
    ${scores.emitEpilogue(
      ["score", "dProbability"],
      value.tile.endIndex,
      `let probability = select(vec4f(), exp(score * SCALE - rowStats[slot].x), ${attentionMask});
       let dropoutMask = ${dropoutMask};
       ${dScores.emitStore("probability * (dProbability * dropoutMask - rowStats[slot].y)")}
       ${extraEpilogue}`,
    )}`;
  return { builder, query, dy, key, value, dScores, declareRowStats, emitScoreGradient };
}

/** Also writes `delta`, each query's dot product of `y` and `dy`, so it must run before the key and value kernel. */
function buildQueryGradientKernel(variant: KernelVariant, headDim: number): Kernel {
  const { builder, query, dy, key, value, dScores, declareRowStats, emitScoreGradient } = prepareBackwardKernel(
    variant,
    headDim,
    "queries",
  );
  const { workgroup, scores, outputs } = builder;
  const computeRowStats = `
    let statsIndex = getStatsIndex(blockStart + row);
    var rowDelta = 0.0;
    for (var k = 0u; k < ${headDim / 4}u; k++) {
      rowDelta += dot(${workgroup.emitVec4Read(dy.tile, "row", "k")}, vec4f(y[statsIndex * ${headDim / 4}u + k]));
    }
    rowStats[slot] = vec2f(logSumExp[statsIndex], rowDelta);
    if (vec4Index == 0u && blockStart + row < seqLength) { delta[statsIndex] = rowDelta; }`;
  const accumulateGradient = `
    ${emitScoreGradient()}
    ${outputs.emitMultiplyAccumulate("dq", dScores, transpose(key))}
    workgroupBarrier();`;
  return builder.build({
    name: "attention backward, queries",
    inputs: { dy: "Vec128", y: "Vec4", logSumExp: "f32" },
    outputs: { dqkv: "Vec4", delta: "f32" },
    body: `
      ${declareRowStats}
      ${builder.emitBlockLoad([query, dy])}
      ${scores.emitSlotLoop(computeRowStats)}
      ${outputs.emitDeclaration("dq")}
      ${builder.emitTileLoop([key, value], accumulateGradient)}
      ${builder.emitOutputStore("dq", "dq * SCALE", "dqkv", QKV_PARTS.query)}`,
  });
}

function buildKeyValueGradientKernel(variant: KernelVariant, headDim: number): Kernel {
  const { builder, query, dy, key, value, dScores, declareRowStats, emitScoreGradient } = prepareBackwardKernel(
    variant,
    headDim,
    "keys",
  );
  const { scores, outputs } = builder;
  const probabilities = builder.allocateScoreTile();
  const loadRowStats = `
    let statsIndex = getStatsIndex(tileStart + row);
    rowStats[slot] = vec2f(logSumExp[statsIndex], delta[statsIndex]);`;
  const accumulateGradients = `
    ${scores.emitSlotLoop(loadRowStats)}
    ${emitScoreGradient(probabilities.emitStore("probability * dropoutMask"))}
    ${outputs.emitMultiplyAccumulate("dk", dScores, transpose(query))}
    ${outputs.emitMultiplyAccumulate("dv", probabilities, transpose(dy))}
    workgroupBarrier();`;
  return builder.build({
    name: "attention backward, keys and values",
    inputs: { dy: "Vec128", logSumExp: "f32", delta: "f32" },
    outputs: { dqkv: "Vec4" },
    body: `
      ${declareRowStats}
      ${builder.emitBlockLoad([key, value])}
      ${outputs.emitDeclaration("dk")}
      ${outputs.emitDeclaration("dv")}
      ${builder.emitTileLoop([query, dy], accumulateGradients)}
      ${builder.emitOutputStore("dk", "dk * SCALE", "dqkv", QKV_PARTS.key)}
      ${builder.emitOutputStore("dv", "dv", "dqkv", QKV_PARTS.value)}`,
  });
}

/** Each kernel runs on a grid of blocks × heads × sequences, whose heads start at `params.firstHead`. */
export const getAttentionKernels = memoize((variant: KernelVariant, headDim: number) => ({
  forward: buildForwardKernel(variant, headDim),
  queryGradient: buildQueryGradientKernel(variant, headDim),
  keyValueGradient: buildKeyValueGradientKernel(variant, headDim),
}));
