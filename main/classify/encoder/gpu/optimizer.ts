// Gradient clipping and AdamW over the flat weight array.
import { type AdamStepFactors, OPTIMIZER } from "../backend.ts";
import type { KernelVariant } from "./device.ts";
import { defineElementwiseKernel, defineRowKernel, emitReductions, emitRowLoop, type Kernel } from "./kernel.ts";
import { type BufferRange, GpuTensor, Program, sumByteLengths } from "./program.ts";
import type { WeightLayout } from "./weight-layout.ts";

/**
 * The squared L2 norm of the gradient. A non-finite value is sticky, and makes every update a no-op until the backend
 * clears it. The backend can therefore queue steps before it knows whether the previous one overflowed.
 */
export const SQUARED_NORM: BufferRange = { buffer: "squaredNorm", byteOffset: 0, byteLength: 4 };
const HAS_OVERFLOWED = "(squaredNorm[0] & 0x7f800000u) == 0x7f800000u";

const MAX_NORM_WORKGROUPS = 1024;
/** A slow GPU updates a chunk of this size in a fraction of a second. */
const MAX_CHUNK_BYTES = 2 ** 28;

const PARTIAL_NORM_KERNEL: Kernel = {
  name: "gradient norm",
  threadCount: 256,
  inputs: { gradients: "vec4f" },
  outputs: { partialSums: "f32" },
  uintParams: ["count", "workgroupCount", "outputOffset"],
  preamble: emitReductions(256),
  body: `
    var threadSum = 0.0;
    for (var i = groupId.x * 256u + tid; i < params.count; i += params.workgroupCount * 256u) {
      threadSum += dot(gradients[i], gradients[i]);
    }
    let sum = reduceSum(tid, threadSum);
    if (tid == 0u) { partialSums[params.outputOffset + groupId.x] = sum; }`,
};

const TOTAL_NORM_KERNEL = defineRowKernel({
  name: "gradient norm",
  inputs: { partialSums: "vec4f" },
  outputs: { squaredNorm: "u32" },
  body: `
    var threadSum = 0.0;
    ${emitRowLoop("threadSum += dot(partialSums[i], vec4f(1));")}
    let sum = reduceSum(tid, threadSum);
    if (tid == 0u && !(${HAS_OVERFLOWED})) { squaredNorm[0] = bitcast<u32>(sum); }`,
});

function defineAdamKernel({ writesFloat16 }: { writesFloat16: boolean }): Kernel {
  return defineElementwiseKernel({
    name: "AdamW",
    inputs: { squaredNorm: "u32", gradients: "vec4f" },
    outputs: { weights: "vec4f", expAvg: "vec4f", expAvgSq: "vec4f", ...(writesFloat16 && { weightsF16: "Vec4" }) },
    floatParams: ["stepSize", "epsilon", "lossScale"],
    body: `
      if (${HAS_OVERFLOWED}) { return; }
      let norm = sqrt(bitcast<f32>(squaredNorm[0])) / params.lossScale;
      let g = gradients[i] / params.lossScale * min(1.0, ${OPTIMIZER.maxGradientNorm.toFixed(1)} / (norm + 1e-6));
      let m = mix(g, expAvg[i], ${OPTIMIZER.beta1});
      // Most vocabulary entries never occur, so their embeddings need no update.
      if (all(m == vec4f()) && all(g == vec4f())) { return; }
      let v = mix(g * g, expAvgSq[i], ${OPTIMIZER.beta2});
      let weight = weights[i] - params.stepSize * m / (sqrt(v) + params.epsilon);
      expAvg[i] = m;
      expAvgSq[i] = v;
      weights[i] = weight;
      ${writesFloat16 ? "weightsF16[i] = Vec4(weight);" : ""}`,
  });
}

const ADAM_KERNELS = {
  "plain kernels": defineAdamKernel({ writesFloat16: false }),
  "tensor cores": defineAdamKernel({ writesFloat16: true }),
};

const CAST_KERNEL = defineElementwiseKernel({
  name: "float16 cast",
  inputs: { weights: "vec4f" },
  outputs: { weightsF16: "Vec4" },
  body: "weightsF16[i] = Vec4(weights[i]);",
});

export interface OptimizerConfig {
  layout: WeightLayout;
  variant: KernelVariant;
  /** The device's limit on one storage binding. */
  maxBindingBytes: number;
}

function splitWeights({ layout, maxBindingBytes }: OptimizerConfig) {
  return layout.splitIntoChunks(Math.min(maxBindingBytes, MAX_CHUNK_BYTES));
}

/** Returns the program of one optimizer step, on gradients that are scaled by `factors.lossScale`. */
export function createOptimizerProgram(
  config: OptimizerConfig,
  factors: AdamStepFactors & { lossScale: number },
): Program {
  const { layout, variant } = config;
  const program = new Program("optimizer step");
  const chunks = splitWeights(config);
  const workgroupCount = Math.min(MAX_NORM_WORKGROUPS, 4 * Math.ceil(layout.elementCount / 2 ** 16));
  const partialSums = new GpuTensor(1, chunks.length * workgroupCount, 4);
  for (const [index, { gradients }] of chunks.entries()) {
    const params = { count: gradients.byteLength / 16, workgroupCount, outputOffset: index * workgroupCount };
    program.dispatch(PARTIAL_NORM_KERNEL, { gradients, partialSums }, params, [workgroupCount]);
  }
  program.dispatchPerRow(partialSums, TOTAL_NORM_KERNEL, { partialSums, squaredNorm: SQUARED_NORM });
  for (const chunk of chunks) {
    const { weights, expAvg, expAvgSq, gradients, weightsF16 } = chunk;
    const castBytes = variant.name === "tensor cores" ? weightsF16.byteLength : 0;
    const trafficBytes = 2 * sumByteLengths(weights, expAvg, expAvgSq) + gradients.byteLength + castBytes;
    const operands = { squaredNorm: SQUARED_NORM, ...chunk };
    program.dispatchElementwise(
      weights.byteLength / 16,
      ADAM_KERNELS[variant.name],
      operands,
      { ...factors },
      trafficBytes,
    );
  }
  return program;
}

/** Returns the program that refreshes `weightsF16` from `weights`. It is empty unless the variant uses tensor cores. */
export function createCastProgram(config: OptimizerConfig): Program {
  const program = new Program("float16 cast");
  if (config.variant.name !== "tensor cores") return program;
  for (const { weights, weightsF16 } of splitWeights(config))
    program.dispatchElementwise(weights.byteLength / 16, CAST_KERNEL, { weights, weightsF16 });
  return program;
}
