import { type Kernel, MAX_GRID_WIDTH } from "./kernel.ts";

/** A part of one of the backend's named buffers. */
export interface BufferRange {
  buffer: string;
  byteOffset: number;
  byteLength: number;
}

/** An intermediate matrix. `Program.assignBuffers` gives it a buffer, which tensors with disjoint lifetimes share. */
export class GpuTensor {
  readonly rowCount: number;
  readonly columnCount: number;
  readonly elementBytes: number;
  readonly byteLength: number;

  constructor(rowCount: number, columnCount: number, elementBytes: number) {
    this.rowCount = rowCount;
    this.columnCount = columnCount;
    this.elementBytes = elementBytes;
    this.byteLength = rowCount * columnCount * elementBytes;
  }

  /** Returns a new tensor of the same shape and precision. */
  createLike(): GpuTensor {
    return new GpuTensor(this.rowCount, this.columnCount, this.elementBytes);
  }
}

type KernelOperand = GpuTensor | BufferRange;
/** Keyed by the kernel's input and output names. */
export type KernelOperands = Record<string, KernelOperand>;
/** Keyed by the kernel's parameter names. */
export type KernelParams = Record<string, number | boolean>;

export interface DispatchCost {
  /** GPU memory traffic. An array counts once if it is read, and once more if it is also written. */
  trafficBytes: number;
  /** Counts matrix products only. */
  flops: number;
}

export interface KernelDispatch extends DispatchCost {
  kernel: Kernel;
  operands: KernelOperands;
  params: KernelParams;
  /** The number of workgroups in each dimension. */
  grid: number[];
}

export function sumByteLengths(...operands: KernelOperand[]): number {
  return operands.reduce((sum, { byteLength }) => sum + byteLength, 0);
}

function toWrappedGrid(workgroupCount: number): number[] {
  return [Math.min(workgroupCount, MAX_GRID_WIDTH), Math.ceil(workgroupCount / MAX_GRID_WIDTH)];
}

function listOutputTensors({ kernel, operands }: KernelDispatch): GpuTensor[] {
  return Object.keys(kernel.outputs)
    .map((name) => operands[name])
    .filter((operand) => operand instanceof GpuTensor);
}

function listTensors({ operands }: KernelDispatch): GpuTensor[] {
  return Object.values(operands).filter((operand) => operand instanceof GpuTensor);
}

/**
 * A list of kernel dispatches. Building one needs no device, so its memory can be planned in advance. Programs with the
 * same name differ only in sizes, so the buffer assignment of the largest serves them all.
 */
export class Program {
  readonly name: string;
  readonly dispatches: KernelDispatch[] = [];
  /** For each recomputable tensor, the dispatches that compute it. It is absent unless the program recomputes. */
  readonly #producers: Map<GpuTensor, KernelDispatch[]> | undefined;
  /** After `discardRecomputableTensors`: the tensor that replaces each one that has been recomputed. */
  #recomputedTensors: Map<GpuTensor, GpuTensor> | undefined;

  /** Without `recomputes`, every tensor is kept until its last use. */
  constructor(name: string, { recomputes = false } = {}) {
    this.name = name;
    if (recomputes) this.#producers = new Map();
  }

  /** The default `cost` is one pass over each operand, and no FLOPs. */
  dispatch(
    kernel: Kernel,
    operands: KernelOperands,
    params: KernelParams,
    grid: number[],
    cost: Partial<DispatchCost> = {},
  ): void {
    const { trafficBytes = sumByteLengths(...Object.values(operands)), flops = 0 } = cost;
    this.#append({ kernel, operands, params, grid, trafficBytes, flops });
  }

  /** Calls `record`, and marks the outputs of its dispatches as recomputable. No later dispatch may change their operands. */
  recordRecomputable<Result>(record: () => Result): Result {
    if (!this.#producers) return record();
    const startIndex = this.dispatches.length;
    const result = record();
    const producers = this.dispatches.slice(startIndex);
    for (const tensor of producers.flatMap(listOutputTensors)) this.#producers.set(tensor, producers);
    return result;
  }

  /** Ends the lifetime of every recomputable tensor. The first later dispatch that uses one is preceded by its recomputation. */
  discardRecomputableTensors(): void {
    if (this.#producers) this.#recomputedTensors = new Map();
  }

  /** Dispatches a kernel from `defineElementwiseKernel` with `count` threads. */
  dispatchElementwise(
    count: number,
    kernel: Kernel,
    operands: KernelOperands,
    params: KernelParams = {},
    trafficBytes?: number,
  ): void {
    const grid = toWrappedGrid(Math.ceil(count / kernel.threadCount));
    this.dispatch(kernel, operands, { count, ...params }, grid, { trafficBytes });
  }

  /** Dispatches a kernel from `defineRowKernel` over the rows of the given tensor. */
  dispatchPerRow(
    { rowCount, columnCount }: GpuTensor,
    kernel: Kernel,
    operands: KernelOperands,
    params: KernelParams = {},
  ): void {
    this.dispatch(kernel, operands, { count: rowCount, width: columnCount / 4, ...params }, toWrappedGrid(rowCount));
  }

  /** Returns each dispatch's operand ranges in binding order. After a tensor's last use, another of its size may reuse its buffer. */
  assignBuffers(): BufferRange[][] {
    const lastUses = new Map(
      this.dispatches.flatMap((dispatch) => listTensors(dispatch).map((tensor) => [tensor, dispatch])),
    );
    const liveBuffers = new Set<string>();
    const acquireBuffer = (tensor: GpuTensor): BufferRange => {
      const byteLength = 16 * Math.max(1, Math.ceil(tensor.byteLength / 16));
      for (let index = 0; ; index++) {
        const buffer = `${byteLength} bytes, ${index}`;
        if (liveBuffers.has(buffer)) continue;
        liveBuffers.add(buffer);
        return { buffer, byteOffset: 0, byteLength };
      }
    };
    const tensorRanges = new Map<GpuTensor, BufferRange>();
    const getRange = (operand: KernelOperand) =>
      operand instanceof GpuTensor ? tensorRanges.getOrInsertComputed(operand, acquireBuffer) : operand;
    return this.dispatches.map((dispatch) => {
      const { kernel, operands } = dispatch;
      const ranges = Object.keys({ ...kernel.inputs, ...kernel.outputs }).map((name) => getRange(operands[name]!));
      for (const tensor of listTensors(dispatch))
        if (lastUses.get(tensor) === dispatch) liveBuffers.delete(getRange(tensor).buffer);
      return ranges;
    });
  }

  #append(dispatch: KernelDispatch): void {
    const recomputedTensors = this.#recomputedTensors;
    if (!recomputedTensors) return void this.dispatches.push(dispatch);
    const operands = { ...dispatch.operands };
    for (const [name, operand] of Object.entries(operands))
      if (operand instanceof GpuTensor) operands[name] = this.#recompute(operand, recomputedTensors);
    this.dispatches.push({ ...dispatch, operands });
  }

  /** Returns the tensor that holds the values of `tensor` from here on. */
  #recompute(tensor: GpuTensor, recomputedTensors: Map<GpuTensor, GpuTensor>): GpuTensor {
    const producers = this.#producers?.get(tensor);
    if (!producers) return tensor;
    if (!recomputedTensors.has(tensor)) {
      for (const output of producers.flatMap(listOutputTensors)) recomputedTensors.set(output, output.createLike());
      for (const producer of producers) this.#append(producer);
    }
    return recomputedTensors.get(tensor)!;
  }
}
