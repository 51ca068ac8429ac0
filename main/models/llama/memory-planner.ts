import { UserError } from "../../lib/errors.ts";
import { getReservedBytes, type GpuDevice } from "./gpu-device.ts";
import { type DeviceKvCache, KV_BLOCK_CELLS, type KvCacheShape, type LlamaWeights } from "./kv-cache.ts";
import type { MemoryAmount, MemoryEstimator } from "./memory-estimator.ts";

/** Layers are offloaded only while a KV cache of this size also fits. It covers the note lengths in the paper. */
export const RESERVED_KV_CELLS = 12_288;
/** The usable fraction of free system memory. The rest is for other programs and for the memory-mapped weights. */
const SYSTEM_MEMORY_FRACTION = 0.6;
/** Fractions of the memory budget to plan with. The next is tried when an allocation fails despite the estimate. */
const BUDGET_FRACTIONS = [1, 0.85, 0.7, 0.5, 0.25, 0];
/** When free GPU memory grows by this fraction of the total, another program has released it. */
const MIN_RELEASED_FRACTION = 0.1;
const MIN_SEQUENCE_LENGTH = 4 * KV_BLOCK_CELLS;

/** One model file on one machine. The tests simulate it. */
export interface ModelHost extends MemoryEstimator {
  gpu: GpuDevice | undefined;
  /** The user's limit on GPU memory, or on system memory if there is no GPU. */
  maxMemoryBytes: number;
  getFreeSystemBytes(): number;
  /** Returns undefined if the file cannot be read or the memory cannot be allocated. */
  loadWeights(gpuLayerCount: number): Promise<LlamaWeights | undefined>;
}

/** Candidate KV caches in ascending order of memory, from size 1, the smallest usable one, to `maxSize`. */
export interface KvCacheSizeRange {
  maxSize: number;
  getShape(size: number): KvCacheShape;
}

export interface KvCacheAllocation extends Disposable {
  cache: DeviceKvCache;
  /** Whether other programs have allocated or released so much GPU memory that the cache should be reallocated. */
  shouldReallocate(): boolean;
}

function createSingleSequenceShape(cellCount: number): KvCacheShape {
  return { isUnified: false, sequenceCount: 1, cellCount };
}

/** Returns the largest count from 1 to `maxCount` that satisfies the monotonic `predicate`, or 0. Tries `maxCount` first. */
async function findMaxCount(maxCount: number, predicate: (count: number) => Promise<boolean>): Promise<number> {
  let maxAccepted = 0;
  let minRejected = maxCount + 1;
  for (let count = maxCount; count > maxAccepted; count = (maxAccepted + minRejected) >> 1) {
    if (await predicate(count)) maxAccepted = count;
    else minRejected = count;
  }
  return maxAccepted;
}

export function createModelLoadError(modelName: string): UserError {
  return new UserError(
    "invalid_input",
    `${modelName} could not be loaded. It may be damaged, too large for this machine, or of an architecture that llama.cpp does not support.`,
  );
}

/** Owns a model's weights. Fits them, and one KV cache at a time, into the memory that is free at each allocation. */
export class MemoryPlanner implements Disposable {
  gpuLayerCount = 0;
  readonly #host: ModelHost;
  readonly #modelName: string;
  readonly #reservedShape: KvCacheShape;
  #weights: LlamaWeights | undefined;

  /** Offloaded layers leave GPU memory for one sequence of `reservedCellCount` tokens. */
  constructor(host: ModelHost, modelName: string, reservedCellCount = RESERVED_KV_CELLS) {
    this.#host = host;
    this.#modelName = modelName;
    this.#reservedShape = createSingleSequenceShape(Math.min(reservedCellCount, host.contextLength));
  }

  get isRecurrent(): boolean {
    return this.#loadedWeights.isRecurrent;
  }

  /** Loads the weights, with as many layers on the GPU as fit. Call it before any other method. */
  async loadWeights(): Promise<void> {
    for (const budgetFraction of BUDGET_FRACTIONS) {
      const gpuLayerCount = await this.#findMaxGpuLayerCount([this.#reservedShape], budgetFraction);
      if (await this.#tryLoadWeights(gpuLayerCount)) return;
    }
    throw createModelLoadError(this.#modelName);
  }

  /** Whether a KV cache fits without moving any layer off the GPU. */
  async canFit(shape: KvCacheShape): Promise<boolean> {
    return this.#isWithinBudget(await this.#getBudget(), this.gpuLayerCount, shape);
  }

  /** Whether llama.cpp can give this model a q8_0 KV cache, which needs a head dimension that is a multiple of 32. */
  async supportsQuantizedKv(): Promise<boolean> {
    const shape = { ...createSingleSequenceShape(KV_BLOCK_CELLS), isQuantized: true };
    using cache = await this.#loadedWeights.createKvCache(shape);
    return cache !== undefined;
  }

  /** Returns the length of the longest sequence that both the model's context and the free memory allow. */
  async findMaxSequenceLength(): Promise<number> {
    const { contextLength } = this.#host;
    const maxBlockCount = await findMaxCount(Math.ceil(contextLength / KV_BLOCK_CELLS), (blockCount) =>
      this.canFit(createSingleSequenceShape(blockCount * KV_BLOCK_CELLS)),
    );
    return Math.min(contextLength, Math.max(MIN_SEQUENCE_LENGTH, maxBlockCount * KV_BLOCK_CELLS));
  }

  /** Returns the largest size in `range` that fits without moving any layer off the GPU, or 0 if none does. */
  async findMaxCacheSize(range: KvCacheSizeRange, budgetFraction = 1): Promise<number> {
    const { gpuBytes, systemBytes } = await this.#getBudget();
    const budget = { gpuBytes: gpuBytes * budgetFraction, systemBytes: systemBytes * budgetFraction };
    return findMaxCount(range.maxSize, (size) =>
      this.#isWithinBudget(budget, this.gpuLayerCount, range.getShape(size)),
    );
  }

  /**
   * Allocates the largest cache in `range` that fits. Reloads the weights with fewer GPU layers if even the smallest
   * cache does not fit, and with more once memory has been released.
   */
  async allocateKvCache(range: KvCacheSizeRange): Promise<KvCacheAllocation> {
    const { layerCount } = this.#host;
    const minShape = range.getShape(1);
    for (const budgetFraction of BUDGET_FRACTIONS) {
      const targetLayerCount = await this.#findMaxGpuLayerCount([this.#reservedShape, minShape], budgetFraction);
      // A single extra layer does not justify a reload, unless it is the last.
      const shouldOffloadMore = targetLayerCount > this.gpuLayerCount + 1 || targetLayerCount === layerCount;
      const canKeepWeights =
        this.#weights &&
        !shouldOffloadMore &&
        (await this.#findMaxGpuLayerCount([minShape], budgetFraction)) >= this.gpuLayerCount;
      if (!canKeepWeights && !(await this.#tryLoadWeights(targetLayerCount))) continue;
      const size = Math.max(1, await this.findMaxCacheSize(range, budgetFraction));
      const cache = await this.#loadedWeights.createKvCache(range.getShape(size));
      if (!cache) continue;
      const isMemoryBound = size < range.maxSize || this.gpuLayerCount < layerCount;
      return {
        cache,
        shouldReallocate: this.#createMemoryMonitor(isMemoryBound),
        [Symbol.dispose]: () => cache[Symbol.dispose](),
      };
    }
    throw new UserError(
      "resource_exhausted",
      `There is not enough free memory to run ${this.#modelName}. Close other programs and start again. Finished work is saved.`,
    );
  }

  [Symbol.dispose](): void {
    this.#weights?.[Symbol.dispose]();
    this.#weights = undefined;
  }

  get #loadedWeights(): LlamaWeights {
    if (!this.#weights) throw new Error(`The weights of ${this.#modelName} are not loaded.`);
    return this.#weights;
  }

  /** Returns how many layers fit on the GPU together with a KV cache of any one of `shapes`. */
  async #findMaxGpuLayerCount(shapes: KvCacheShape[], budgetFraction: number): Promise<number> {
    if (!this.#host.gpu) return 0;
    const budget = { gpuBytes: (await this.#getBudget()).gpuBytes * budgetFraction, systemBytes: Infinity };
    return findMaxCount(this.#host.layerCount, async (gpuLayerCount) => {
      for (const shape of shapes) if (!(await this.#isWithinBudget(budget, gpuLayerCount, shape))) return false;
      return true;
    });
  }

  /** Replaces the loaded weights, unless they have `gpuLayerCount` layers on the GPU already. */
  async #tryLoadWeights(gpuLayerCount: number): Promise<boolean> {
    if (this.#weights && gpuLayerCount === this.gpuLayerCount) return true;
    this[Symbol.dispose]();
    this.gpuLayerCount = gpuLayerCount;
    this.#weights = await this.#host.loadWeights(gpuLayerCount);
    return this.#weights !== undefined;
  }

  /** The GPU budget is for the weights and a KV cache together. The system budget is for the KV cache alone. */
  async #getBudget(): Promise<MemoryAmount> {
    const { gpu, maxMemoryBytes } = this.#host;
    const systemBytes = this.#host.getFreeSystemBytes() * SYSTEM_MEMORY_FRACTION;
    const weights = this.#weights
      ? await this.#host.estimateWeights(this.gpuLayerCount)
      : { gpuBytes: 0, systemBytes: 0 };
    if (!gpu) return { gpuBytes: 0, systemBytes: Math.min(systemBytes, maxMemoryBytes - weights.systemBytes) };
    const { free, total } = gpu.getMemory();
    const freeGpuBytes = gpu.isIntegrated ? Math.min(free, systemBytes) : free;
    const usableBytes = Math.min(maxMemoryBytes, weights.gpuBytes + freeGpuBytes);
    return { gpuBytes: usableBytes - getReservedBytes(Math.min(maxMemoryBytes, total)), systemBytes };
  }

  async #isWithinBudget(budget: MemoryAmount, gpuLayerCount: number, shape: KvCacheShape): Promise<boolean> {
    const cache = await this.#host.estimateKvCache(gpuLayerCount, shape);
    if (cache.systemBytes > budget.systemBytes) return false;
    if (gpuLayerCount === 0) return true;
    const weights = await this.#host.estimateWeights(gpuLayerCount);
    return weights.gpuBytes + cache.gpuBytes <= budget.gpuBytes;
  }

  /** Returns a `shouldReallocate` function. Released memory matters only if the allocation `isMemoryBound`. */
  #createMemoryMonitor(isMemoryBound: boolean): () => boolean {
    const { gpu } = this.#host;
    if (!gpu) return () => false;
    const { free: initialFreeBytes, total } = gpu.getMemory();
    const pressureThresholdBytes = getReservedBytes(total) / 2;
    // The driver allocates scratch buffers in the first steps, so pressure is measured from the first call on.
    let warmFreeBytes: number | undefined;
    return () => {
      const { free } = gpu.getMemory();
      warmFreeBytes ??= free;
      const canGrow = isMemoryBound && free - initialFreeBytes > MIN_RELEASED_FRACTION * total;
      const mustShrink = warmFreeBytes - free > pressureThresholdBytes && free < pressureThresholdBytes;
      return canGrow || mustShrink;
    };
  }
}
