// Test doubles for a hardware GPU, which the build machines lack.
import { setImmediate } from "node:timers/promises";
import type { GpuContext, KernelVariant } from "../../main/classify/encoder/gpu/device.ts";
import { BertConfig, ModernBertConfig } from "../../main/models/encoders/config.ts";

export const RTX_TENSOR_CORES: KernelVariant = { name: "tensor cores", subgroupSize: 32, fragmentSize: 16 };

const BASE_SIZES = { hidden_size: 768, intermediate_size: 3072, num_hidden_layers: 12, num_attention_heads: 12 };
/** The shapes of the paper's encoders. */
export const PAPER_ENCODERS = {
  BiomedBERT: BertConfig.parse({ ...BASE_SIZES, vocab_size: 30_522, max_position_embeddings: 512 }),
  "Clinical-Longformer": BertConfig.parse({
    ...BASE_SIZES,
    model_type: "longformer",
    vocab_size: 50_265,
    max_position_embeddings: 4098,
    type_vocab_size: 1,
    attention_window: 512,
  }),
};

export const MODERNBERT_BASE = ModernBertConfig.parse({
  ...BASE_SIZES,
  model_type: "modernbert",
  vocab_size: 50_368,
  intermediate_size: 1152,
  num_hidden_layers: 22,
  max_position_embeddings: 8192,
  classifier_pooling: "mean",
});

/** Returns a GPU with an RTX's limits that runs nothing and records usage. A small readback returns zeros, and a large one is empty. */
export function createMockGpu() {
  const stats = { allocatedBytes: 0, peakBytes: 0, dispatchCount: 0, pendingReadbacks: 0, maxPendingReadbacks: 0 };
  const noop = () => {};
  const pass = {
    setPipeline: noop,
    setBindGroup: noop,
    end: noop,
    dispatchWorkgroups: () => stats.dispatchCount++,
  };
  const device = {
    limits: { maxBufferSize: 2 ** 31, maxStorageBufferBindingSize: 2 ** 31 - 4 },
    queue: { writeBuffer: noop, submit: noop, onSubmittedWorkDone: async () => {} },
    pushErrorScope: noop,
    popErrorScope: async () => null,
    createShaderModule: noop,
    createComputePipeline: () => ({ getBindGroupLayout: noop }),
    createComputePipelineAsync: async () => ({ getBindGroupLayout: noop }),
    createBindGroup: noop,
    createCommandEncoder: () => ({
      beginComputePass: () => pass,
      clearBuffer: noop,
      copyBufferToBuffer: noop,
      finish: noop,
    }),
    createBuffer({ size }: GPUBufferDescriptor) {
      stats.peakBytes = Math.max(stats.peakBytes, (stats.allocatedBytes += size));
      return {
        destroy: () => (stats.allocatedBytes -= size),
        mapAsync: () =>
          setImmediate((stats.maxPendingReadbacks = Math.max(stats.maxPendingReadbacks, ++stats.pendingReadbacks))),
        getMappedRange: () => (stats.pendingReadbacks--, new ArrayBuffer(size < 2 ** 16 ? size : 0)),
      };
    },
  };
  const gpu: GpuContext = {
    name: "Mock GPU",
    isRequestedAdapter: true,
    isSoftware: false,
    backend: "Vulkan",
    device: device as unknown as GPUDevice,
    variants: [RTX_TENSOR_CORES, { name: "plain kernels" }],
  };
  return { gpu, stats };
}

/** Returns a proxy of `target` with `methods` replaced. The other methods stay bound to `target`, as Dawn's must. */
export function withMethodOverrides<T extends object>(target: T, methods: Partial<T>): T {
  return new Proxy(target, {
    get(_, key) {
      const value: unknown = Reflect.get(methods, key) ?? Reflect.get(target, key);
      return typeof value === "function" ? (value.bind(target) as unknown) : value;
    },
  });
}

/** Returns `gpu` with `rewrite` applied to each shader's source before compilation. */
export function withShaderRewrite(gpu: GpuContext, rewrite: (code: string) => string): GpuContext {
  const createShaderModule = ({ code }: GPUShaderModuleDescriptor) =>
    gpu.device.createShaderModule({ code: rewrite(code) });
  return { ...gpu, device: withMethodOverrides(gpu.device, { createShaderModule }) };
}

/**
 * Emulates the three subgroup matrix operations in standard WGSL, for subgroups of 32 and 16 × 16 fragments. A thread
 * holds half a row of a result. A loaded fragment is a descriptor: (array, is row-major, offset, stride). A fragment
 * whose alignment Vulkan would reject reads as wrong values.
 */
const emitSubgroupMatrixEmulation = (usesSmemVec4: boolean) => `
  fn readFragmentVec4(descriptor: vec4u, majorIndex: u32, vec4Index: u32) -> vec4f {
    let lineStart = descriptor.z + majorIndex * descriptor.w;
    ${usesSmemVec4 ? "if (descriptor.x == 1u) { return vec4f(smemVec4[lineStart + vec4Index]) + f32((descriptor.z | descriptor.w) % 2u); }" : ""}
    let element = smem[lineStart + vec4Index / 2u];
    return vec4f(bitcast<vec4h>(select(element.xy, element.zw, vec4Index % 2u == 1u)));
  }
  fn readFragmentValue(descriptor: vec4u, row: u32, column: u32) -> f32 {
    let index = select(vec2u(column, row), vec2u(row, column), descriptor.y == 1u);
    return readFragmentVec4(descriptor, index.x, index.y / 4u)[index.y % 4u];
  }
  fn multiplyFragments(tid: u32, a: vec4u, b: vec4u, c: mat2x4f) -> mat2x4f {
    var low = c[0];
    var high = c[1];
    // The bound is hidden from the compiler, which would take minutes to unroll this loop.
    for (var i = 0u; i < 128u + tid / 1024u; i++) {
      let product = readFragmentValue(a, tid % 32u / 2u, i / 8u) * readFragmentValue(b, i / 8u, tid % 2u * 8u + i % 8u);
      low += select(vec4f(), vec4f(product), vec4u(0, 1, 2, 3) == vec4u(i % 8u));
      high += select(vec4f(), vec4f(product), vec4u(4, 5, 6, 7) == vec4u(i % 8u));
    }
    return mat2x4f(low, high);
  }
  fn storeFragment(tid: u32, offset: u32, c: mat2x4f, stride: u32) {
    let index = offset + tid % 32u / 2u * stride + tid % 2u * 2u;
    smem[index] = bitcast<vec4u>(c[0]);
    smem[index + 1u] = bitcast<vec4u>(c[1]);
  }`;

/** Runs the shaders that an RTX GPU gets on an adapter whose subgroup matrices have other sizes. */
export function withRtxGeometry(gpu: GpuContext): GpuContext {
  const rewrite = (code: string) =>
    code.includes("subgroupMatrixLoad")
      ? code
          .replaceAll("subgroup_matrix_result<f32, 16, 16>", "mat2x4f")
          .replaceAll(
            /subgroupMatrixLoad<subgroup_matrix_\w+<f16, 16, 16>, (\w+)>\(&(\w+),/g,
            (_, order, array) => `vec4u(${Number(array === "smemVec4")}, ${Number(order === "row_major")},`,
          )
          .replaceAll("subgroupMatrixMultiplyAccumulate(", "multiplyFragments(tid, ")
          .replaceAll("subgroupMatrixStore<row_major>(&smem,", "storeFragment(tid,") +
        emitSubgroupMatrixEmulation(code.includes("&smemVec4"))
      : code;
  return { ...withShaderRewrite(gpu, rewrite), variants: [RTX_TENSOR_CORES] };
}
