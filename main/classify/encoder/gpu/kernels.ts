// Elementwise, embedding, pooling and loss kernels. Widths are in vec4 elements. None uses subgroups or atomics, so
// they run on any adapter and their summation order is deterministic.
import {
  ACTIVATION_FUNCTIONS,
  defineElementwiseKernel,
  defineRowKernel,
  emitRowLoop,
  type Kernel,
  withDropout,
} from "./kernel.ts";

const ROW_AND_COLUMN = "let row = i / params.width; let col = i % params.width;";
/** For a kernel whose rows are sequences. `clsIndex` is the element's index in a matrix with one row per token. */
const CLS_INDEX = `${ROW_AND_COLUMN} let clsIndex = seqOffsets[row] * params.width + col;`;

/** The number of vec4 columns that one workgroup of a column-sum kernel reduces. */
export const COLUMNS_PER_WORKGROUP = 4;
const THREADS_PER_COLUMN = 64;

/** `summands` maps each output to the expression whose column sums are written to it, or added with `accumulate`. */
export function defineColumnSumKernel(
  name: string,
  inputs: Kernel["inputs"],
  summands: Record<string, string>,
): Kernel {
  const threadCount = THREADS_PER_COLUMN * COLUMNS_PER_WORKGROUP;
  const emitPerOutput = (emit: (output: string, summand: string) => string) =>
    Object.entries(summands)
      .map(([output, summand]) => emit(output, summand))
      .join("\n");
  return {
    name,
    threadCount,
    inputs,
    outputs: Object.fromEntries(Object.keys(summands).map((output) => [output, "vec4f"])),
    uintParams: ["rowCount", "width", "accumulate"],
    preamble: emitPerOutput((output) => `var<workgroup> ${output}Partials: array<vec4f, ${threadCount}>;`),
    body: `
      let col = groupId.x * ${COLUMNS_PER_WORKGROUP}u + tid % ${COLUMNS_PER_WORKGROUP}u;
      ${emitPerOutput((output) => `var ${output}Sum = vec4f();`)}
      if (col < params.width) {
        for (var row = tid / ${COLUMNS_PER_WORKGROUP}u; row < params.rowCount; row += ${THREADS_PER_COLUMN}u) {
          let i = row * params.width + col;
          ${emitPerOutput((output, summand) => `${output}Sum += ${summand};`)}
        }
      }
      ${emitPerOutput((output) => `${output}Partials[tid] = ${output}Sum;`)}
      workgroupBarrier();
      if (tid >= ${COLUMNS_PER_WORKGROUP}u || col >= params.width) { return; }
      ${emitPerOutput(
        (output) => `
          for (var k = 1u; k < ${THREADS_PER_COLUMN}u; k++) {
            ${output}Sum += ${output}Partials[k * ${COLUMNS_PER_WORKGROUP}u + tid];
          }
          if (params.accumulate == 1u) { ${output}Sum += ${output}[col]; }
          ${output}[col] = ${output}Sum;`,
      )}`,
  };
}

/** Declares `tableRow`, the row of `id` in a binding of `params.rowCount` rows from `params.firstRow` on. Returns if there is none. */
function emitTableRow(id: string): string {
  return `let tableRow = ${id} - params.firstRow; if (tableRow >= params.rowCount) { return; }`;
}

/** Each dispatch writes the tokens whose rows are in its part of the word table. `summands` follows the word's row. */
function defineEmbeddingKernel(otherTables: Kernel["inputs"], summands: string): Kernel {
  return defineElementwiseKernel({
    name: "embedding",
    inputs: { wordTable: "vec4f", ...otherTables, embeddingIds: "vec2u" },
    outputs: { y: "Vec4" },
    uintParams: ["width", "firstRow", "rowCount"],
    body: `${ROW_AND_COLUMN} ${emitTableRow("embeddingIds[row].x")}
      y[i] = Vec4(wordTable[tableRow * params.width + col]${summands});`,
  });
}

/** For a GeGLU kernel, whose rows of `x` have the GELU's input and then the gate, each `params.width` wide. */
const GEGLU_INDEXES =
  "let inputIndex = i + i / params.width * params.width; let gateIndex = inputIndex + params.width;";
const POOLING_THREAD_COUNT = 64;

export const KERNELS = {
  dropout: withDropout(
    defineElementwiseKernel({
      name: "dropout",
      inputs: { x: "Vec4" },
      outputs: { y: "Vec4" },
      uintParams: ["width"],
      body: `${ROW_AND_COLUMN} y[i] = Vec4(vec4f(x[i]) * getDropoutMask(row, col));`,
    }),
  ),
  activationBackward: defineElementwiseKernel({
    name: "activation backward",
    inputs: { derivatives: "Vec4" },
    outputs: { dx: "Vec4" },
    body: "dx[i] *= derivatives[i];",
  }),

  gatherCls: defineElementwiseKernel({
    name: "CLS gather and scatter",
    inputs: { seqOffsets: "u32", x: "Vec4" },
    outputs: { cls: "Vec4" },
    uintParams: ["width"],
    body: `${CLS_INDEX} cls[i] = x[clsIndex];`,
  }),
  /** Sets each CLS row of `x` to `beta * x + alpha * cls`. */
  scatterCls: defineElementwiseKernel({
    name: "CLS gather and scatter",
    inputs: { seqOffsets: "u32", cls: "Vec4" },
    outputs: { x: "Vec4" },
    uintParams: ["width"],
    floatParams: ["beta", "alpha"],
    body: `${CLS_INDEX} x[clsIndex] = Vec4(params.beta * vec4f(x[clsIndex]) + params.alpha * vec4f(cls[i]));`,
  }),

  wordEmbedding: defineEmbeddingKernel({}, ""),
  /** Adds the absolute position's row, and that of token type 0. */
  embedding: defineEmbeddingKernel(
    { positionTable: "vec4f", typeTable: "vec4f" },
    " + positionTable[embeddingIds[row].y * params.width + col] + typeTable[col]",
  ),
  zeroFill: defineElementwiseKernel({ name: "embedding backward", outputs: { y: "vec4f" }, body: "y[i] = vec4f();" }),
  /** `buildInvertedIndex` in inputs.ts defines the format of `invertedIndex`. */
  embeddingBackward: defineElementwiseKernel({
    name: "embedding backward",
    inputs: { dy: "Vec4", invertedIndex: "u32" },
    outputs: { dTable: "vec4f" },
    uintParams: ["width", "firstRow", "rowCount"],
    body: `${ROW_AND_COLUMN} ${emitTableRow("invertedIndex[3u * row]")}
      if (invertedIndex[3u * row + 1u] == invertedIndex[3u * row + 2u]) { return; }
      var sum = vec4f();
      for (var k = invertedIndex[3u * row + 1u]; k < invertedIndex[3u * row + 2u]; k++) {
        sum += vec4f(dy[invertedIndex[k] * params.width + col]);
      }
      dTable[tableRow * params.width + col] += sum;`,
  }),
  /** Every token has type 0, so only the table's first row gets a gradient. */
  typeEmbeddingBackward: defineColumnSumKernel("embedding backward", { dy: "Vec4" }, { dTable: "vec4f(dy[i])" }),

  /** Converts to float32. */
  widen: defineElementwiseKernel({
    name: "residual stream",
    inputs: { x: "Vec4" },
    outputs: { y: "vec4f" },
    body: "y[i] = vec4f(x[i]);",
  }),
  widenBackward: defineElementwiseKernel({
    name: "residual stream",
    inputs: { dy: "vec4f" },
    outputs: { dx: "Vec4" },
    body: "dx[i] = Vec4(vec4f(dx[i]) + dy[i]);",
  }),

  /**
   * Rotates the queries and keys of `qkv` in place, with one thread for four pairs of values. A pair has one value from
   * each half of a head, and `params.halfWidth` is the size of a half. A `direction` of -1 gives the backward pass.
   */
  rope: defineElementwiseKernel({
    name: "RoPE",
    inputs: { embeddingIds: "vec2u", cosTable: "vec4f", sinTable: "vec4f" },
    outputs: { qkv: "Vec4" },
    uintParams: ["width", "halfWidth"],
    floatParams: ["direction"],
    body: `${ROW_AND_COLUMN}
      let first = row * 3u * params.width + col + col / params.halfWidth * params.halfWidth;
      let second = first + params.halfWidth;
      let tableIndex = embeddingIds[row].y * params.halfWidth + col % params.halfWidth;
      let cosine = cosTable[tableIndex];
      let sine = params.direction * sinTable[tableIndex];
      let a = vec4f(qkv[first]);
      let b = vec4f(qkv[second]);
      qkv[first] = Vec4(a * cosine - b * sine);
      qkv[second] = Vec4(b * cosine + a * sine);`,
  }),

  geglu: defineElementwiseKernel({
    name: "GeGLU",
    inputs: { x: "Vec4" },
    outputs: { y: "Vec4" },
    uintParams: ["width"],
    preamble: ACTIVATION_FUNCTIONS,
    body: `${GEGLU_INDEXES} y[i] = Vec4(gelu(vec4f(x[inputIndex]))[0] * vec4f(x[gateIndex]));`,
  }),
  gegluBackward: defineElementwiseKernel({
    name: "GeGLU backward",
    inputs: { x: "Vec4", dy: "Vec4" },
    outputs: { dx: "Vec4" },
    uintParams: ["width"],
    preamble: ACTIVATION_FUNCTIONS,
    body: `${GEGLU_INDEXES}
      let activated = gelu(vec4f(x[inputIndex]));
      dx[inputIndex] = Vec4(vec4f(dy[i]) * vec4f(x[gateIndex]) * activated[1]);
      dx[gateIndex] = Vec4(vec4f(dy[i]) * activated[0]);`,
  }),

  /** Averages the first `params.maxPooledCount` rows of each sequence, on a grid of columns × sequences. */
  pool: {
    name: "pooling",
    threadCount: POOLING_THREAD_COUNT,
    inputs: { seqOffsets: "u32", x: "Vec4" },
    outputs: { y: "Vec4" },
    uintParams: ["width", "maxPooledCount"],
    preamble: `var<workgroup> partialSums: array<vec4f, ${POOLING_THREAD_COUNT}>;`,
    body: `
      let seqStart = seqOffsets[groupId.y];
      let pooledCount = min(seqOffsets[groupId.y + 1u] - seqStart, params.maxPooledCount);
      var sum = vec4f();
      for (var row = tid; row < pooledCount; row += ${POOLING_THREAD_COUNT}u) {
        sum += vec4f(x[(seqStart + row) * params.width + groupId.x]);
      }
      partialSums[tid] = sum;
      workgroupBarrier();
      if (tid > 0u) { return; }
      for (var k = 1u; k < ${POOLING_THREAD_COUNT}u; k++) { sum += partialSums[k]; }
      y[groupId.y * params.width + groupId.x] = Vec4(sum / f32(pooledCount));`,
  },
  poolBackward: defineElementwiseKernel({
    name: "pooling",
    inputs: { seqOffsets: "u32", dy: "Vec4" },
    outputs: { dx: "Vec4" },
    uintParams: ["width", "maxPooledCount"],
    body: `${ROW_AND_COLUMN}
      var sequence = 0u;
      while (seqOffsets[sequence + 1u] <= row) { sequence++; }
      let pooledCount = min(seqOffsets[sequence + 1u] - seqOffsets[sequence], params.maxPooledCount);
      let gradient = vec4f(dy[sequence * params.width + col]) / f32(pooledCount);
      dx[i] = Vec4(select(vec4f(), gradient, row - seqOffsets[sequence] < pooledCount));`,
  }),

  /** The margin is logit 1 minus logit 0. It stays in float32, because float16 would tie sequences with close risks. */
  margins: defineRowKernel({
    name: "logits",
    inputs: { x: "Vec4", weight: "vec4f", bias: "f32" },
    outputs: { margins: "f32" },
    uintParams: ["sequenceOffset"],
    body: `
      var sum = 0.0;
      ${emitRowLoop("sum += dot(vec4f(x[i]), weight[params.width + col] - weight[col]);")}
      let margin = reduceSum(tid, sum) + bias[1] - bias[0];
      if (tid == 0u) { margins[params.sequenceOffset + row] = margin; }`,
  }),
  /** The backward pass of the cross-entropy and the output layer, with one thread per column. `targets` is weighted one-hot. */
  lossBackward: defineElementwiseKernel({
    name: "logits backward",
    inputs: { x: "Vec4", weight: "vec4f", margins: "f32", targets: "vec2f" },
    outputs: { dx: "Vec4", dWeight: "vec4f", dBias: "vec2f" },
    uintParams: ["sequenceCount", "sequenceOffset", "accumulate"],
    body: `
      var weightGradient = vec4f();
      var biasGradient = 0.0;
      if (params.accumulate == 1u) { weightGradient = dWeight[params.count + i]; }
      for (var row = 0u; row < params.sequenceCount; row++) {
        let oneHot = targets[params.sequenceOffset + row];
        let index = row * params.count + i;
        let dMargin = (oneHot.x + oneHot.y) / (1.0 + exp(min(-margins[params.sequenceOffset + row], 60.0))) - oneHot.y;
        dx[index] = Vec4(dMargin * (weight[params.count + i] - weight[i]));
        weightGradient += dMargin * vec4f(x[index]);
        biasGradient += dMargin;
      }
      dWeight[i] = -weightGradient;
      dWeight[params.count + i] = weightGradient;
      if (i == 0u) {
        if (params.accumulate == 1u) { biasGradient += dBias[0].y; }
        dBias[0] = vec2f(-biasGradient, biasGradient);
      }`,
  }),
} satisfies Record<string, Kernel>;
