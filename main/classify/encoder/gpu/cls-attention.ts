// Attention with the CLS token as the only query, on a grid of heads × sequences. A token's row of `kv` has its key and
// then its value. `params.headWidth` is the head dimension in vec4 elements, and is at most 16.
import { emitReductions, type Kernel, withDropout } from "./kernel.ts";

const THREAD_COUNT = 256;

interface ClsAttentionCode {
  /** Runs once, before the loop over the keys. */
  prologue: string;
  /** Runs with one thread per `key`, and sets `coefficients[tid]`. It sees the key's `dropoutMask`. */
  computeCoefficients: string;
  /** Runs for each key `k` of the chunk and each column `col`, and adds to `acc`. `keyIndex` is their index in `kv`. */
  accumulate: string;
  /** The output that receives `acc`, summed over all keys. */
  output: string;
}

/** Processes the keys in chunks of one per thread: first their coefficients, then a weighted sum with 16 threads per column. */
function defineClsAttentionKernel(
  { name, inputs, outputs }: Pick<Kernel, "name" | "inputs" | "outputs">,
  code: ClsAttentionCode,
): Kernel {
  return withDropout({
    name,
    threadCount: THREAD_COUNT,
    inputs: { seqOffsets: "u32", q: "Vec4", kv: "Vec4", ...inputs },
    outputs,
    uintParams: ["headCount", "headWidth", "tokenCount"],
    preamble: `
      ${emitReductions(THREAD_COUNT)}
      var<workgroup> coefficients: array<vec2f, ${THREAD_COUNT}>;
      var<workgroup> partialSums: array<vec4f, ${THREAD_COUNT}>;`,
    body: `
      let seqStart = seqOffsets[groupId.y];
      let seqLength = seqOffsets[groupId.y + 1u] - seqStart;
      let queryIndex = groupId.y * params.headCount + groupId.x;
      let queryOffset = queryIndex * params.headWidth;
      let scoreOffset = groupId.x * params.tokenCount + seqStart;
      let valueOffset = params.headCount * params.headWidth;
      let kvStride = 2u * valueOffset;
      let keyOffset = seqStart * kvStride + groupId.x * params.headWidth;
      let scale = inverseSqrt(f32(4u * params.headWidth));
      let col = tid % 16u;
      ${code.prologue}
      var acc = vec4f();
      for (var chunkStart = 0u; chunkStart < seqLength; chunkStart += ${THREAD_COUNT}u) {
        let key = chunkStart + tid;
        if (key < seqLength) {
          let dropoutMask = getDropoutMask(queryIndex, key / 4u)[key % 4u];
          ${code.computeCoefficients}
        }
        workgroupBarrier();
        if (col < params.headWidth) {
          for (var k = tid / 16u; k < min(${THREAD_COUNT}u, seqLength - chunkStart); k += 16u) {
            let keyIndex = keyOffset + (chunkStart + k) * kvStride + col;
            ${code.accumulate}
          }
        }
        workgroupBarrier();
      }
      partialSums[tid] = acc;
      workgroupBarrier();
      if (tid < params.headWidth) {
        for (var k = 1u; k < 16u; k++) { acc += partialSums[16u * k + tid]; }
        ${code.output}[queryOffset + tid] = Vec4(acc);
      }`,
  });
}

/** Declares `name` as the dot product of the query's row of `left` with the row of `right` at `rightOffset`. */
function emitDotProduct(name: string, left: string, right: string, rightOffset: string): string {
  return `
    var ${name} = 0.0;
    for (var d = 0u; d < params.headWidth; d++) {
      ${name} += dot(vec4f(${left}[queryOffset + d]), vec4f(${right}[${rightOffset} + d]));
    }`;
}

const FOR_EACH_KEY = `for (var key = tid; key < seqLength; key += ${THREAD_COUNT}u)`;

export const CLS_ATTENTION_KERNELS = {
  /** `probabilities` first holds the scores, and then their softmax, for the backward pass. */
  forward: defineClsAttentionKernel(
    { name: "CLS attention", outputs: { y: "Vec4", probabilities: "f32" } },
    {
      prologue: `
        var threadMax = -1e30;
        ${FOR_EACH_KEY} {
          ${emitDotProduct("score", "q", "kv", "keyOffset + key * kvStride")}
          probabilities[scoreOffset + key] = score * scale;
          threadMax = max(threadMax, score * scale);
        }
        let maxScore = reduceMax(tid, threadMax);
        var threadSum = 0.0;
        ${FOR_EACH_KEY} { threadSum += exp(probabilities[scoreOffset + key] - maxScore); }
        let sumExp = reduceSum(tid, threadSum);`,
      computeCoefficients: `
        let probability = exp(probabilities[scoreOffset + key] - maxScore) / sumExp;
        probabilities[scoreOffset + key] = probability;
        coefficients[tid] = vec2f(probability * dropoutMask);`,
      accumulate: "acc += coefficients[k].x * vec4f(kv[keyIndex + valueOffset]);",
      output: "y",
    },
  ),
  /** A key's coefficients are the gradient of its score, and its probability after dropout. */
  backward: defineClsAttentionKernel(
    {
      name: "CLS attention backward",
      inputs: { y: "Vec4", dy: "Vec4", probabilities: "f32" },
      outputs: { dq: "Vec4", dkv: "Vec4" },
    },
    {
      prologue: emitDotProduct("delta", "dy", "y", "queryOffset"),
      computeCoefficients: `
        ${emitDotProduct("dProbability", "dy", "kv", "keyOffset + key * kvStride + valueOffset")}
        coefficients[tid] =
          probabilities[scoreOffset + key] * vec2f((dProbability * dropoutMask - delta) * scale, dropoutMask);`,
      accumulate: `
        acc += coefficients[k].x * vec4f(kv[keyIndex]);
        dkv[keyIndex] = Vec4(coefficients[k].x * vec4f(q[queryOffset + col]));
        dkv[keyIndex + valueOffset] = Vec4(coefficients[k].y * vec4f(dy[queryOffset + col]));`,
      output: "dq",
    },
  ),
};
