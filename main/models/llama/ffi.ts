// Calls the llama.cpp library that node-llama-cpp has loaded, for what its addon does not expose: a unified KV cache,
// sequence copies, and the memory of each device. The structs mirror llama.h, and are checked before their first use.
import { isDeepStrictEqual, promisify } from "node:util";
import koffi, { type KoffiFunc } from "koffi";
import type { Llama } from "node-llama-cpp";
import { NativeCrashError, UserError } from "../../lib/errors.ts";
import type { GpuDevice } from "./gpu-device.ts";
import {
  type BatchSlice,
  type DeviceKvCache,
  getKvType,
  type KvCacheShape,
  type LlamaWeights,
  MAX_BATCH_TOKENS,
} from "./kv-cache.ts";

/** The release whose llama.h this file mirrors. Update it together with node-llama-cpp. */
export const LLAMA_CPP_RELEASE = "v0.9.0";

type NativePointer = bigint;
type NativeStruct = Record<string, unknown>;
/** A struct's fields in order, grouped by C type, each with the default value that the library gives it. */
type NativeStructLayout = [cType: string, defaults: NativeStruct][];

const MODEL_PARAMS_LAYOUT: NativeStructLayout = [
  ["void *", { devices: null, tensor_buft_overrides: null }],
  ["int32_t", { n_gpu_layers: -1, split_mode: 1, load_mode: -1, lazy_mode: 1, main_gpu: 0 }],
  ["void *", { tensor_split: null, progress_callback: null, progress_callback_user_data: null, kv_overrides: null }],
  ["bool", { vocab_only: false, check_tensors: false, use_extra_bufts: true, no_host: false }],
  ["bool", { no_alloc: false, load_mtp: false }],
];
const CONTEXT_PARAMS_LAYOUT: NativeStructLayout = [
  ["uint32_t", { n_ctx: 512, n_batch: 2048, n_ubatch: 512, n_seq_max: 1, n_rs_seq: 0 }],
  ["uint32_t", { n_outputs_max: 0, n_outputs_max_per_seq: 1 }],
  ["int32_t", { n_threads: 4, n_threads_batch: 4, ctx_type: 0, rope_scaling_type: -1, pooling_type: -1 }],
  ["int32_t", { attention_type: -1, flash_attn_type: -1 }],
  ["float", { rope_freq_base: 0, rope_freq_scale: 0, yarn_ext_factor: -1, yarn_attn_factor: -1 }],
  ["float", { yarn_beta_fast: -1, yarn_beta_slow: -1 }],
  ["uint32_t", { yarn_orig_ctx: 0 }],
  ["float", { defrag_thold: -1 }],
  ["void *", { cb_eval: null, cb_eval_user_data: null }],
  ["int32_t", { type_k: 1, type_v: 1 }],
  ["size_t", { moe_cache_size: 0 }],
  ["void *", { abort_callback: null, abort_callback_data: null }],
  ["bool", { embeddings: false, offload_kqv: true, no_perf: true, op_offload: true, swa_full: true }],
  ["bool", { kv_unified: false }],
  ["void *", { samplers: null }],
  ["size_t", { n_samplers: 0 }],
  ["void *", { ctx_other: null }],
];
/** `llama_batch` has no defaults, so its layout is checked against `llama_batch_get_one(NULL, PROBE_TOKEN_COUNT)`. */
const PROBE_TOKEN_COUNT = 7;
const BATCH_LAYOUT: NativeStructLayout = [
  ["int32_t", { n_tokens: PROBE_TOKEN_COUNT }],
  ["void *", { token: null, embd: null, pos: null, n_seq_id: null, seq_id: null, logits: null }],
];
const STRUCT_LAYOUTS = { ModelParams: MODEL_PARAMS_LAYOUT, ContextParams: CONTEXT_PARAMS_LAYOUT, Batch: BATCH_LAYOUT };

/** Values of `ggml_backend_dev_type`. */
const GPU_DEVICE_TYPES = { dedicated: 1, integrated: 2 };
const LAZY_MODE_OFF = 0;
const FLASH_ATTENTION_ENABLED = 1;
/** The tile size of llama.cpp's quantized matrix multiplication on a CPU, in tokens. */
const CPU_TILE_SIZE = 4;
/** Graph building and the drivers' shader compilers recurse deeply, and Koffi's default stack is 128 kB. */
const NATIVE_STACK_BYTES = 2 ** 23;

koffi.config({ sync_stack_size: NATIVE_STACK_BYTES, async_stack_size: NATIVE_STACK_BYTES, resident_async_pools: 1 });
for (const [structName, layout] of Object.entries(STRUCT_LAYOUTS)) {
  const fieldTypes = layout.flatMap(([cType, defaults]) => Object.keys(defaults).map((field) => [field, cType]));
  koffi.struct(structName, Object.fromEntries(fieldTypes) as Record<string, string>);
}

/** Koffi unloads a library once nothing refers to it. */
const preloadedLibraries: unknown[] = [];

/** Loads libraries by path, so that a library that is loaded later can find them by name. */
export function preloadLibraries(paths: string[]): void {
  for (const path of paths) preloadedLibraries.push(koffi.load(path));
}

function getStructDefaults(layout: NativeStructLayout): NativeStruct {
  return Object.fromEntries(layout.flatMap(([, defaults]) => Object.entries(defaults)));
}

/** Returns a function that binds a C signature. A file name without a directory finds the copy that is already loaded. */
function createBinder(libraryName: string) {
  const library = koffi.load(`${process.platform === "win32" ? "" : "lib"}${libraryName}${koffi.extension}`);
  return <Args extends unknown[], Result = void>(signature: string) =>
    library.func(signature) as unknown as KoffiFunc<(...args: Args) => Result>;
}

/** Returns a version of `nativeFunction` that runs on a worker thread. */
function toAsync<Args extends unknown[], Result>(nativeFunction: KoffiFunc<(...args: Args) => Result>) {
  return promisify(nativeFunction.async) as unknown as (...args: Args) => Promise<Result>;
}

function bindLlamaApi(buildName: string) {
  const bindLlama = createBinder(`llama.${buildName}`);
  const bindGgml = createBinder(`ggml.${buildName}`);
  const bindGgmlBase = createBinder("ggml-base");
  return {
    countDevices: bindGgml<[], number>("size_t ggml_backend_dev_count()"),
    getDevice: bindGgml<[number], NativePointer>("void *ggml_backend_dev_get(size_t)"),
    getDeviceType: bindGgmlBase<[NativePointer], number>("int ggml_backend_dev_type(void *)"),
    getDeviceName: bindGgmlBase<[NativePointer], string>("const char *ggml_backend_dev_description(void *)"),
    getDeviceMemory: bindGgmlBase<[NativePointer, BigUint64Array, BigUint64Array]>(
      "void ggml_backend_dev_memory(void *, size_t *, size_t *)",
    ),

    getDefaultModelParams: bindLlama<[], NativeStruct>("ModelParams llama_model_default_params()"),
    loadModel: toAsync(
      bindLlama<[string, NativeStruct], NativePointer | null>(
        "void *llama_model_load_from_file(const char *, ModelParams)",
      ),
    ),
    freeModel: bindLlama<[NativePointer]>("void llama_model_free(void *)"),
    getVocabulary: bindLlama<[NativePointer], NativePointer>("void *llama_model_get_vocab(void *)"),
    getVocabularySize: bindLlama<[NativePointer], number>("int llama_vocab_n_tokens(void *)"),
    getSlidingWindowSize: bindLlama<[NativePointer], number>("int llama_model_n_swa(void *)"),
    isRecurrent: bindLlama<[NativePointer], boolean>("bool llama_model_is_recurrent(void *)"),
    isHybrid: bindLlama<[NativePointer], boolean>("bool llama_model_is_hybrid(void *)"),

    getDefaultContextParams: bindLlama<[], NativeStruct>("ContextParams llama_context_default_params()"),
    createContext: toAsync(
      bindLlama<[NativePointer, NativeStruct], NativePointer | null>(
        "void *llama_init_from_model(void *, ContextParams)",
      ),
    ),
    freeContext: bindLlama<[NativePointer]>("void llama_free(void *)"),
    createSingleSequenceBatch: bindLlama<[null, number], NativeStruct>("Batch llama_batch_get_one(void *, int)"),
    decode: toAsync(bindLlama<[NativePointer, NativeStruct], number>("int llama_decode(void *, Batch)")),
    synchronize: toAsync(bindLlama<[NativePointer]>("void llama_synchronize(void *)")),
    getLogits: bindLlama<[NativePointer], NativePointer>("void *llama_get_logits(void *)"),

    getMemory: bindLlama<[NativePointer], NativePointer>("void *llama_get_memory(void *)"),
    removeSequenceRange: bindLlama<[NativePointer, number, number, number], boolean>(
      "bool llama_memory_seq_rm(void *, int, int, int)",
    ),
    copySequenceRange: bindLlama<[NativePointer, number, number, number, number]>(
      "void llama_memory_seq_cp(void *, int, int, int, int)",
    ),
    getMinPosition: bindLlama<[NativePointer, number], number>("int llama_memory_seq_pos_min(void *, int)"),
    getStateSize: bindLlama<[NativePointer, number], number>("size_t llama_state_seq_get_size(void *, int)"),
    getState: bindLlama<[NativePointer, Buffer, number, number], number>(
      "size_t llama_state_seq_get_data(void *, void *, size_t, int)",
    ),
    setState: bindLlama<[NativePointer, Buffer, number, number], number>(
      "size_t llama_state_seq_set_data(void *, void *, size_t, int)",
    ),
  };
}
type LlamaApi = ReturnType<typeof bindLlamaApi>;

/** The reusable arrays of a `llama_batch` in which each token belongs to exactly one sequence. */
class LlamaBatchBuffers {
  readonly #tokens = new Int32Array(MAX_BATCH_TOKENS);
  readonly #positions = new Int32Array(MAX_BATCH_TOKENS);
  readonly #sequenceIds = new Int32Array(MAX_BATCH_TOKENS);
  readonly #sequenceIdCounts = new Int32Array(MAX_BATCH_TOKENS).fill(1);
  readonly #outputFlags = new Int8Array(MAX_BATCH_TOKENS);
  readonly #sequenceIdPointers = BigUint64Array.from(
    { length: MAX_BATCH_TOKENS },
    (_, index) => koffi.address(this.#sequenceIds) + BigInt(Int32Array.BYTES_PER_ELEMENT * index),
  );

  /** Overwrites the arrays, and returns a `llama_batch` that points to them. */
  fillBatch(slices: BatchSlice[]): NativeStruct {
    let index = 0;
    for (const { sequenceId, startPosition, tokens, outputCount } of slices) {
      const endIndex = index + tokens.length;
      this.#tokens.set(tokens, index);
      this.#sequenceIds.fill(sequenceId, index, endIndex);
      this.#outputFlags.fill(0, index, endIndex).fill(1, endIndex - outputCount, endIndex);
      for (let position = startPosition; index < endIndex; index++) this.#positions[index] = position++;
    }
    return {
      n_tokens: index,
      token: this.#tokens,
      embd: null,
      pos: this.#positions,
      n_seq_id: this.#sequenceIdCounts,
      seq_id: this.#sequenceIdPointers,
      logits: this.#outputFlags,
    };
  }
}

/** The returned cache owns `context`. A failed call throws `NativeCrashError`, as the context's state is then undefined. */
function wrapContext(
  api: LlamaApi,
  model: NativePointer,
  context: NativePointer,
  shape: KvCacheShape,
  tileSize: number,
): DeviceKvCache {
  const memory = api.getMemory(context);
  const buffers = new LlamaBatchBuffers();
  const vocabularySize = api.getVocabularySize(api.getVocabulary(model));
  const slidingWindowSize = api.getSlidingWindowSize(model);
  return {
    shape,
    tileSize,
    async forward(batch) {
      const status = await api.decode(context, buffers.fillBatch(batch));
      if (status !== 0) throw new NativeCrashError(`llama_decode returned ${status}.`);
      await api.synchronize(context);
      const totalOutputCount = batch.reduce((total, { outputCount }) => total + outputCount, 0);
      const byteLength = Float32Array.BYTES_PER_ELEMENT * vocabularySize * totalOutputCount;
      const logits = new Float32Array(
        byteLength > 0 ? koffi.view(api.getLogits(context), byteLength) : new ArrayBuffer(),
      );
      let offset = 0;
      return batch.map(({ outputCount }) =>
        Array.from({ length: outputCount }, () => logits.subarray(offset, (offset += vocabularySize))),
      );
    },
    forkSequence: (sourceId, targetId) => api.copySequenceRange(memory, sourceId, targetId, -1, -1),
    truncateSequence(sequenceId, length) {
      if (!api.removeSequenceRange(memory, sequenceId, length, -1)) return false;
      if (length === 0 || slidingWindowSize === 0) return true;
      // llama.cpp evicts the cells that have left the sliding window, and reports no error when they are needed again.
      const minPosition = api.getMinPosition(memory, sequenceId);
      return minPosition >= 0 && minPosition <= Math.max(0, length - slidingWindowSize + 1);
    },
    saveSequence(sequenceId) {
      const state = Buffer.allocUnsafeSlow(api.getStateSize(context, sequenceId));
      if (api.getState(context, state, state.length, sequenceId) === 0)
        throw new NativeCrashError(`llama_state_seq_get_data failed for sequence ${sequenceId}.`);
      return state;
    },
    restoreSequence(sequenceId, state) {
      if (api.setState(context, state, state.length, sequenceId) === 0)
        throw new NativeCrashError(`llama_state_seq_set_data failed for sequence ${sequenceId}.`);
    },
    [Symbol.dispose]: () => api.freeContext(context),
  };
}

function createVersionMismatchError(): UserError {
  return new UserError(
    "unsupported_version",
    `The installed llama.cpp is not the build of ${LLAMA_CPP_RELEASE} that came with Triptych. Install Triptych again.`,
  );
}

export class LlamaBindings {
  readonly #api: LlamaApi;
  readonly #threadCount: number;
  /** A null-terminated device list. It is a field so that it is not garbage-collected while a worker thread reads it. */
  readonly #deviceList = new BigUint64Array(2);

  /** Throws if the loaded library is another release, or has other struct layouts. */
  constructor({ llamaCppRelease, gpu, maxThreads }: Pick<Llama, "llamaCppRelease" | "gpu" | "maxThreads">) {
    if (llamaCppRelease.release !== LLAMA_CPP_RELEASE) throw createVersionMismatchError();
    const api = bindLlamaApi(gpu ? `${gpu}.${LLAMA_CPP_RELEASE}` : LLAMA_CPP_RELEASE);
    const actualDefaults = [
      api.getDefaultModelParams(),
      api.getDefaultContextParams(),
      api.createSingleSequenceBatch(null, PROBE_TOKEN_COUNT),
    ];
    const expectedDefaults = [MODEL_PARAMS_LAYOUT, CONTEXT_PARAMS_LAYOUT, BATCH_LAYOUT].map(getStructDefaults);
    if (!isDeepStrictEqual(actualDefaults, expectedDefaults)) throw createVersionMismatchError();
    this.#api = api;
    this.#threadCount = maxThreads;
  }

  listGpus(): GpuDevice[] {
    const api = this.#api;
    return Array.from({ length: api.countDevices() }, (_, index) => ({ index, device: api.getDevice(index) }))
      .filter(({ device }) => Object.values(GPU_DEVICE_TYPES).includes(api.getDeviceType(device)))
      .map(({ index, device }) => ({
        index,
        name: api.getDeviceName(device),
        isIntegrated: api.getDeviceType(device) === GPU_DEVICE_TYPES.integrated,
        getMemory() {
          const freeOutput = new BigUint64Array(1);
          const totalOutput = new BigUint64Array(1);
          api.getDeviceMemory(device, freeOutput, totalOutput);
          const free = Number(freeOutput[0]);
          const total = Number(totalOutput[0]);
          // Vulkan reports its budget minus its usage, which underflows when the usage exceeds the budget.
          return { free: free > total ? 0 : free, total };
        },
      }));
  }

  /** Offloads `gpuLayerCount` layers to `gpu`, and none to any other device. Returns undefined if llama.cpp fails to load. */
  async loadWeights(
    path: string,
    gpu: GpuDevice | undefined,
    gpuLayerCount: number,
  ): Promise<LlamaWeights | undefined> {
    const api = this.#api;
    this.#deviceList[0] = gpu ? api.getDevice(gpu.index) : 0n;
    const model = await api.loadModel(path, {
      ...getStructDefaults(MODEL_PARAMS_LAYOUT),
      devices: this.#deviceList,
      n_gpu_layers: gpuLayerCount,
      lazy_mode: LAZY_MODE_OFF,
    });
    if (!model) return undefined;
    const tileSize = gpuLayerCount === 0 ? CPU_TILE_SIZE : 1;
    return {
      isRecurrent: api.isRecurrent(model) || api.isHybrid(model),
      createKvCache: async (shape) => {
        const context = await api.createContext(model, this.#buildContextParams(shape));
        return context ? wrapContext(api, model, context, shape, tileSize) : undefined;
      },
      [Symbol.dispose]: () => api.freeModel(model),
    };
  }

  #buildContextParams(shape: KvCacheShape): NativeStruct {
    return {
      ...getStructDefaults(CONTEXT_PARAMS_LAYOUT),
      n_ctx: shape.isUnified ? shape.cellCount : shape.cellCount * shape.sequenceCount,
      n_seq_max: shape.sequenceCount,
      n_batch: MAX_BATCH_TOKENS,
      n_ubatch: MAX_BATCH_TOKENS,
      n_threads: this.#threadCount,
      n_threads_batch: this.#threadCount,
      flash_attn_type: FLASH_ATTENTION_ENABLED,
      type_k: getKvType(shape),
      type_v: getKvType(shape),
      kv_unified: shape.isUnified,
      // llama.cpp never evicts a cell that several sequences share, so a window-sized unified cache would overflow.
      swa_full: shape.isUnified,
    };
  }
}
