import { globals } from "webgpu";
import { NativeCrashError } from "../../../lib/errors.ts";
import { type GpuAllocation, PARAMS_BUFFER, PARAMS_SLOT_BYTES } from "./allocation.ts";
import { buildShader, type Kernel } from "./kernel.ts";
import { type BufferRange, type DispatchCost, type KernelDispatch, type Program, sumByteLengths } from "./program.ts";

export const { GPUBufferUsage: BUFFER_USAGE, GPUMapMode: MAP_MODE } = globals as {
  GPUBufferUsage: typeof GPUBufferUsage;
  GPUMapMode: typeof GPUMapMode;
};

/** About the throughput of an old laptop's integrated GPU. */
const SLOW_GPU = { flopsPerSecond: 4e11, bytesPerSecond: 2e10 };
/** On `SLOW_GPU`. Windows resets a GPU whose submission takes two seconds (timeout detection and recovery). */
const MAX_SUBMISSION_SECONDS = 0.25;

export function estimateSlowGpuSeconds({ flops, trafficBytes }: DispatchCost): number {
  return flops / SLOW_GPU.flopsPerSecond + trafficBytes / SLOW_GPU.bytesPerSecond;
}

/** Returns the end of the longest submission from `start` on that meets the time limit. It has at least one dispatch. */
function findSubmissionEnd(dispatches: KernelDispatch[], start: number): number {
  let seconds = 0;
  for (let index = start; index < dispatches.length; index++) {
    seconds += estimateSlowGpuSeconds(dispatches[index]!);
    if (index > start && seconds > MAX_SUBMISSION_SECONDS) return index;
  }
  return dispatches.length;
}

function isEmptyDispatch({ grid }: KernelDispatch): boolean {
  return grid.includes(0);
}

/** Pipelines by shader source. Compilation takes seconds, so the cache belongs to the device and outlives each runner. */
const pipelineCaches = new WeakMap<GPUDevice, Map<string, GPUComputePipeline>>();

interface BoundPipeline {
  pipeline: GPUComputePipeline;
  bindGroup: GPUBindGroup;
}

/** Waits for a staging buffer, passes its contents to `consume`, and destroys it. */
type PendingReadback = <Result>(consume: (bytes: ArrayBuffer) => Result) => Promise<Result>;

/** Owns an allocation's buffers, and runs programs on them. Only the read methods wait for the GPU. */
export class ProgramRunner implements AsyncDisposable {
  /** Called for each submission, for profiling. */
  onSubmit: ((dispatches: KernelDispatch[]) => void) | undefined;
  readonly #device: GPUDevice;
  readonly #allocation: GpuAllocation;
  readonly #pipelineCache: Map<string, GPUComputePipeline>;
  readonly #buffers = new Map<string, GPUBuffer>();
  /** By kernel and by a dispatch's entry in `operandRanges`. */
  readonly #boundPipelines = new Map<Kernel, Map<BufferRange[], BoundPipeline>>();
  /** The kernels that `compile` has seen. */
  readonly #compiledKernels = new Set<Kernel>();

  constructor(device: GPUDevice, allocation: GpuAllocation) {
    this.#device = device;
    this.#allocation = allocation;
    this.#pipelineCache = pipelineCaches.getOrInsertComputed(device, () => new Map());
    this.#pushErrorScopes();
    for (const [name, size] of allocation.bufferSizes) {
      const usage = name === PARAMS_BUFFER ? BUFFER_USAGE.UNIFORM : BUFFER_USAGE.STORAGE | BUFFER_USAGE.COPY_SRC;
      this.#buffers.set(name, device.createBuffer({ size, usage: usage | BUFFER_USAGE.COPY_DST }));
    }
  }

  write({ buffer, byteOffset }: BufferRange, values: Float32Array | Uint32Array): void {
    this.#device.queue.writeBuffer(this.#getBuffer(buffer), byteOffset, values as Float32Array<ArrayBuffer>);
  }

  clearBuffer(name: string): void {
    this.#submit((encoder) => encoder.clearBuffer(this.#getBuffer(name)));
  }

  copyBuffer(source: string, destination: string): void {
    const size = this.#allocation.bufferSizes.get(source)!;
    this.#submit((encoder) =>
      encoder.copyBufferToBuffer(this.#getBuffer(source), 0, this.#getBuffer(destination), 0, size),
    );
  }

  /** Compiles the program's new kernels in parallel, on Dawn's threads. Without this call, `run` compiles them one by one. */
  async compile({ dispatches }: Program): Promise<void> {
    const shaders = new Set<string>();
    for (const dispatch of dispatches) {
      if (this.#compiledKernels.has(dispatch.kernel) || isEmptyDispatch(dispatch)) continue;
      this.#compiledKernels.add(dispatch.kernel);
      shaders.add(buildShader(dispatch.kernel, this.#allocation.variant));
    }
    // `run` repeats a failed compilation inside the error scopes, which report it.
    await Promise.allSettled(
      Array.from(shaders.difference(this.#pipelineCache), async (code) =>
        this.#pipelineCache.set(
          code,
          await this.#device.createComputePipelineAsync(this.#createPipelineDescriptor(code)),
        ),
      ),
    );
  }

  /** Queues the program, in as many submissions as the time limit requires. */
  run({ name, dispatches }: Program): void {
    if (dispatches.length === 0) return;
    this.#writeParams(dispatches);
    const operandRanges = this.#allocation.operandRanges.get(name)!;
    let start = 0;
    while (start < dispatches.length) {
      const end = findSubmissionEnd(dispatches, start);
      this.#submitDispatches(dispatches.slice(start, end), start, operandRanges);
      start = end;
    }
  }

  /** Returns the concatenated ranges as they are after all submitted work. Throws if that failed, or the device was lost. */
  read(...ranges: BufferRange[]): Promise<Float32Array> {
    return this.#startReadback(ranges)((bytes) => new Float32Array(bytes.slice(0)));
  }

  /**
   * Fills each destination from the start of the buffer of that name, in chunks. With `stageAllChunks`, the copies of all
   * chunks are queued before this returns, so that later work may change the buffers.
   */
  async readInto(destinations: Map<string, SharedArrayBuffer>, stageAllChunks: boolean): Promise<void> {
    const { readbackChunkBytes } = this.#allocation;
    const chunks = destinations.entries().flatMap(function* ([buffer, destination]) {
      for (let byteOffset = 0; byteOffset < destination.byteLength; byteOffset += readbackChunkBytes) {
        const byteLength = Math.min(readbackChunkBytes, destination.byteLength - byteOffset);
        yield { destination, range: { buffer, byteOffset, byteLength } };
      }
    });
    // This iterator is lazy, so only one staging buffer exists at a time unless it is drained first.
    const readbacks = chunks.map((chunk) => ({ ...chunk, finishReadback: this.#startReadback([chunk.range]) }));
    for (const { destination, range, finishReadback } of stageAllChunks ? readbacks.toArray() : readbacks)
      await finishReadback((bytes) => new Uint8Array(destination).set(new Uint8Array(bytes), range.byteOffset));
  }

  /** The driver frees a destroyed buffer only after a later submission has finished, and the next backend needs the memory. */
  async [Symbol.asyncDispose](): Promise<void> {
    for (const buffer of this.#buffers.values()) buffer.destroy();
    this.#submit(() => {});
    await Promise.allSettled([this.#popErrorScopes(), this.#device.queue.onSubmittedWorkDone()]);
  }

  #getBuffer(name: string): GPUBuffer {
    return this.#buffers.get(name)!;
  }

  #writeParams(dispatches: KernelDispatch[]): void {
    const uints = new Uint32Array((dispatches.length * PARAMS_SLOT_BYTES) / 4);
    const floats = new Float32Array(uints.buffer);
    for (const [index, { kernel, params }] of dispatches.entries()) {
      let offset = (index * PARAMS_SLOT_BYTES) / 4;
      for (const name of kernel.uintParams) uints[offset++] = Number(params[name]);
      for (const name of kernel.floatParams ?? []) floats[offset++] = Number(params[name]);
    }
    this.write({ buffer: PARAMS_BUFFER, byteOffset: 0, byteLength: uints.byteLength }, uints);
  }

  /** `firstIndex` is the index of `dispatches[0]` in its program. */
  #submitDispatches(dispatches: KernelDispatch[], firstIndex: number, operandRanges: BufferRange[][]): void {
    this.onSubmit?.(dispatches.filter((dispatch) => !isEmptyDispatch(dispatch)));
    this.#submit((encoder) => {
      const pass = encoder.beginComputePass();
      for (const [offset, dispatch] of dispatches.entries()) {
        if (isEmptyDispatch(dispatch)) continue;
        const { kernel, grid } = dispatch;
        const index = firstIndex + offset;
        const { pipeline, bindGroup } = this.#getBoundPipeline(kernel, index, operandRanges[index]!);
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, bindGroup);
        pass.dispatchWorkgroups(grid[0]!, grid[1], grid[2]);
      }
      pass.end();
    });
  }

  /** Queues a copy of `ranges` to a new staging buffer. Its result reports the errors of all work since the last readback. */
  #startReadback(ranges: BufferRange[]): PendingReadback {
    const usage = BUFFER_USAGE.MAP_READ | BUFFER_USAGE.COPY_DST;
    const stagingBuffer = this.#device.createBuffer({ size: sumByteLengths(...ranges), usage });
    this.#submit((encoder) => {
      let stagingOffset = 0;
      for (const { buffer, byteOffset, byteLength } of ranges) {
        encoder.copyBufferToBuffer(this.#getBuffer(buffer), byteOffset, stagingBuffer, stagingOffset, byteLength);
        stagingOffset += byteLength;
      }
    });
    const pendingErrors = this.#popErrorScopes();
    this.#pushErrorScopes();
    return async (consume) => {
      try {
        const isMapped = await stagingBuffer.mapAsync(MAP_MODE.READ).then(
          () => true,
          () => false,
        );
        const error = (await pendingErrors).find(Boolean);
        if (error || !isMapped) throw new NativeCrashError(error?.message ?? "The GPU device was lost");
        return consume(stagingBuffer.getMappedRange());
      } finally {
        stagingBuffer.destroy();
      }
    };
  }

  #submit(recordCommands: (encoder: GPUCommandEncoder) => void): void {
    const encoder = this.#device.createCommandEncoder();
    recordCommands(encoder);
    this.#device.queue.submit([encoder.finish()]);
  }

  #pushErrorScopes(): void {
    this.#device.pushErrorScope("out-of-memory");
    this.#device.pushErrorScope("validation");
  }

  #popErrorScopes(): Promise<(GPUError | null)[]> {
    return Promise.all([this.#device.popErrorScope(), this.#device.popErrorScope()]);
  }

  #createPipelineDescriptor(code: string): GPUComputePipelineDescriptor {
    return { layout: "auto", compute: { module: this.#device.createShaderModule({ code }) } };
  }

  #getPipeline(kernel: Kernel): GPUComputePipeline {
    return this.#pipelineCache.getOrInsertComputed(buildShader(kernel, this.#allocation.variant), (code) =>
      this.#device.createComputePipeline(this.#createPipelineDescriptor(code)),
    );
  }

  /** A bind group is created once for each dispatch of a program and each kernel (tile size) that it uses. */
  #getBoundPipeline(kernel: Kernel, dispatchIndex: number, ranges: BufferRange[]): BoundPipeline {
    const kernelBindings = this.#boundPipelines.getOrInsertComputed(kernel, () => new Map());
    return kernelBindings.getOrInsertComputed(ranges, () => {
      const paramsRange = {
        buffer: PARAMS_BUFFER,
        byteOffset: dispatchIndex * PARAMS_SLOT_BYTES,
        byteLength: PARAMS_SLOT_BYTES,
      };
      const entries = [paramsRange, ...ranges].map(({ buffer, byteOffset, byteLength }, binding) => ({
        binding,
        resource: { buffer: this.#getBuffer(buffer), offset: byteOffset, size: byteLength },
      }));
      // Reusing an earlier binding's pipeline avoids generating the shader source again.
      const pipeline = kernelBindings.values().next().value?.pipeline ?? this.#getPipeline(kernel);
      return { pipeline, bindGroup: this.#device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }) };
    });
  }
}
