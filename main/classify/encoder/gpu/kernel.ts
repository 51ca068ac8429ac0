// WGSL code generation that all kernels share.
import type { KernelVariant } from "./device.ts";

/**
 * A compute shader. Sizes are runtime parameters, so one compilation serves every batch shape. The code may use two
 * type aliases that depend on the variant: `Vec4`, four activations in storage precision, and `Vec128`, 128 bits of them.
 */
export interface Kernel {
  name: string;
  /** The workgroup size. */
  threadCount: number;
  /** Read-only storage arrays: the WGSL element type for each operand name. */
  inputs?: Record<string, string>;
  /** Read-write storage arrays. */
  outputs: Record<string, string>;
  /** The u32 fields of the uniform `params`. */
  uintParams: readonly string[];
  /** The f32 fields of `params`. */
  floatParams?: readonly string[];
  /** Module-scope declarations. */
  preamble?: string;
  /** The entry point's body. `groupId` is the workgroup id, and `tid` the thread's index in the workgroup. */
  body: string;
}

/** Returns the size of one activation, which is also that of one weight as a GEMM reads it. */
export function getElementBytes(variant: KernelVariant): number {
  return variant.name === "tensor cores" ? 2 : 4;
}

/** The WGSL element type of an activation tensor: the variant's precision, or float32 for a pre-norm residual stream. */
export type ActivationType = "Vec4" | "vec4f";

/** Unrolls a loop, because shader compilers keep an array in registers only if all its indices are constants. */
export function unroll(count: number, emitIteration: (index: number) => string): string {
  return Array.from({ length: count }, (_, index) => emitIteration(index)).join("\n");
}

/**
 * A counter-based generator: the dropout factors of four adjacent elements depend only on the seed, the rate and the
 * elements' indices. The backward pass therefore recomputes the mask, and none is stored. `params.rowOffset` makes
 * row indices relative to the whole batch, not to the micro-batch.
 */
const DROPOUT_FUNCTIONS = `
  fn hashU32(value: u32) -> u32 {
    var x = (value ^ (value >> 16u)) * 0x85ebca6bu;
    x = (x ^ (x >> 13u)) * 0xc2b2ae35u;
    return x ^ (x >> 16u);
  }
  fn getDropoutMask(row: u32, vec4Index: u32) -> vec4f {
    let low = hashU32(hashU32(hashU32(params.dropoutSeed) + params.rowOffset + row) + vec4Index);
    let high = hashU32(low + 0x9e3779b9u);
    let samples = vec4u(low & 65535u, low >> 16u, high & 65535u, high >> 16u);
    return select(vec4f(1.0 / (1.0 - params.dropoutRate)), vec4f(), samples < vec4u(u32(params.dropoutRate * 65536.0)));
  }`;

/** Adds `getDropoutMask` and its parameters to `kernel`. */
export function withDropout(kernel: Kernel): Kernel {
  const { uintParams, floatParams = [], preamble = "" } = kernel;
  return {
    ...kernel,
    uintParams: [...uintParams, "dropoutSeed", "rowOffset"],
    floatParams: [...floatParams, "dropoutRate"],
    preamble: DROPOUT_FUNCTIONS + preamble,
  };
}

/** Each function returns the activation in column 0 and its derivative in column 1. */
export const ACTIVATION_FUNCTIONS = `
  // The error of this normal CDF is below 1e-7 (Abramowitz and Stegun, 26.2.17).
  fn gelu(x: vec4f) -> mat2x4f {
    let pdf = 0.3989422804 * exp(-0.5 * x * x);
    let u = 1.0 / (1.0 + 0.2316419 * abs(x));
    let tail = pdf * u * (0.31938153 + u * (-0.356563782 + u * (1.781477937 + u * (-1.821255978 + u * 1.330274429))));
    let cdf = select(1.0 - tail, tail, x < vec4f());
    return mat2x4f(x * cdf, cdf + x * pdf);
  }
  // The built-in tanh of some drivers overflows on large arguments.
  fn stableTanh(x: vec4f) -> mat2x4f {
    let e = exp(-2.0 * abs(x));
    let y = sign(x) * (1.0 - e) / (1.0 + e);
    return mat2x4f(y, 1.0 - y * y);
  }`;

/** Declares `reduceSum` and `reduceMax`, which combine one value per thread and return the result to every thread. */
export function emitReductions(threadCount: number): string {
  const emitReduction = (name: string, combine: string) => `
    fn ${name}(tid: u32, value: f32) -> f32 {
      workgroupBarrier();
      reductionScratch[tid] = value;
      workgroupBarrier();
      if (tid < 8u) {
        var partial = value;
        for (var k = 1u; k < ${threadCount / 8}u; k++) { partial = ${combine}(partial, reductionScratch[8u * k + tid]); }
        reductionScratch[tid] = partial;
      }
      workgroupBarrier();
      var result = reductionScratch[0];
      for (var k = 1u; k < 8u; k++) { result = ${combine}(result, reductionScratch[k]); }
      return result;
    }`;
  return `
    var<workgroup> reductionScratch: array<f32, ${threadCount}>;
    fn add(a: f32, b: f32) -> f32 { return a + b; }
    ${emitReduction("reduceSum", "add")}
    ${emitReduction("reduceMax", "max")}`;
}

/** WebGPU limits each grid dimension, so a one-dimensional grid wraps into rows of this many workgroups. */
export const MAX_GRID_WIDTH = 32_768;
const LINEAR_GROUP_INDEX = `(groupId.y * ${MAX_GRID_WIDTH}u + groupId.x)`;

type KernelTemplate = Omit<Kernel, "threadCount" | "uintParams"> & Partial<Pick<Kernel, "uintParams">>;

const ELEMENTWISE_THREAD_COUNT = 256;

/** Defines a kernel with one thread for each index `i` below `params.count`. */
export function defineElementwiseKernel(template: KernelTemplate): Kernel {
  return {
    ...template,
    threadCount: ELEMENTWISE_THREAD_COUNT,
    uintParams: ["count", ...(template.uintParams ?? [])],
    body: `
      let i = ${LINEAR_GROUP_INDEX} * ${ELEMENTWISE_THREAD_COUNT}u + tid;
      if (i >= params.count) { return; }
      ${template.body}`,
  };
}

const ROW_THREAD_COUNT = 64;

/** Defines a kernel with one workgroup for each `row` below `params.count`. A row has `params.width` vec4 elements. */
export function defineRowKernel(template: KernelTemplate): Kernel {
  return {
    ...template,
    threadCount: ROW_THREAD_COUNT,
    uintParams: ["count", "width", ...(template.uintParams ?? [])],
    preamble: emitReductions(ROW_THREAD_COUNT),
    body: `
      let row = ${LINEAR_GROUP_INDEX};
      if (row >= params.count) { return; }
      ${template.body}`,
  };
}

/** Within a row kernel, loops over this thread's columns. `body` sees the column `col` and the element index `i`. */
export function emitRowLoop(body: string): string {
  return `
    for (var col = tid; col < params.width; col += ${ROW_THREAD_COUNT}u) {
      let i = row * params.width + col;
      ${body}
    }`;
}

const SHADER_HEADERS: Record<KernelVariant["name"], string> = {
  "plain kernels": "alias Vec4 = vec4f; alias Vec128 = vec4f;",
  "tensor cores": `
    enable f16; enable subgroups; enable chromium_experimental_subgroup_matrix;
    diagnostic(off, chromium.subgroup_matrix_uniformity);
    alias Vec4 = vec4h; alias Vec128 = vec4u;`,
};

/** Returns the WGSL source. Binding 0 is `params`; the inputs and then the outputs follow in declaration order. */
export function buildShader(kernel: Kernel, variant: KernelVariant): string {
  const { threadCount, inputs = {}, outputs, uintParams, floatParams = [], preamble = "", body } = kernel;
  const bindings = [
    "var<uniform> params: Params;",
    ...Object.entries(inputs).map(([name, type]) => `var<storage, read> ${name}: array<${type}>;`),
    ...Object.entries(outputs).map(([name, type]) => `var<storage, read_write> ${name}: array<${type}>;`),
  ];
  const paramFields = [...uintParams.map((name) => `${name}: u32`), ...floatParams.map((name) => `${name}: f32`)];
  return `${SHADER_HEADERS[variant.name]} ${preamble}
    struct Params { ${paramFields.join(", ")} }
    ${bindings.map((declaration, index) => `@group(0) @binding(${index}) ${declaration}`).join("\n")}
    @compute @workgroup_size(${threadCount})
    fn main(@builtin(workgroup_id) groupId: vec3u, @builtin(local_invocation_index) tid: u32) { ${body} }`;
}
