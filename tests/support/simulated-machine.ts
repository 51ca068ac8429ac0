// A deterministic language model and a simulated workstation. The KV cache throws on any use that llama.cpp forbids.
import type { Token } from "node-llama-cpp";
import type { GpuDevice } from "../../main/models/llama/gpu-device.ts";
import {
  type BatchSlice,
  type DeviceKvCache,
  type KvCacheShape,
  type LlamaWeights,
  MAX_BATCH_TOKENS,
  MAX_SEQUENCE_COUNT,
} from "../../main/models/llama/kv-cache.ts";
import type { MemoryAmount } from "../../main/models/llama/memory-estimator.ts";
import type { ModelHost } from "../../main/models/llama/memory-planner.ts";

export const GIB = 2 ** 30;
export const END_TOKEN = 0 as Token;

export function isEndToken(token: Token): boolean {
  return token === END_TOKEN;
}

export interface SimulatedModel {
  vocabularySize: number;
  predictNextToken(tokens: Token[]): Token;
  /** How many tokens a per-sequence cache can roll back: finite for a sliding window, and 0 for a recurrent model. */
  maxRollbackLength: number;
}

/** Its next token depends on all earlier ones, so one wrong KV cell shows. It often copies, so that some drafts are accepted. */
export function createHashingModel(maxRollbackLength = Infinity): SimulatedModel {
  const vocabularySize = 24;
  return {
    vocabularySize,
    maxRollbackLength,
    predictNextToken(tokens) {
      const hash =
        tokens.reduce<number>((state, token) => Math.imul(state ^ token, 0x9e3779b1) ^ (state >>> 15), 1) >>> 4;
      const matchIndex = tokens.lastIndexOf(tokens.at(-1)!, -2);
      return hash % 4 > 0 && matchIndex >= 0 ? tokens[matchIndex + 1]! : (((hash >>> 2) % vocabularySize) as Token);
    },
  };
}

interface SimulatedKvCell {
  token: Token;
  referenceCount: number;
}

export class SimulatedKvCache implements DeviceKvCache {
  readonly shape: KvCacheShape;
  /** The batch of each forward pass so far. */
  readonly batches: BatchSlice[][] = [];
  tileSize = 1;
  usedCellCount = 0;
  readonly #model: SimulatedModel;
  readonly #sequences: SimulatedKvCell[][];
  readonly #onDispose: () => void;

  constructor(model: SimulatedModel, shape: KvCacheShape, onDispose = () => {}) {
    if (shape.sequenceCount > MAX_SEQUENCE_COUNT)
      throw new Error(`sequenceCount must be at most ${MAX_SEQUENCE_COUNT}; got ${shape.sequenceCount}.`);
    this.shape = shape;
    this.#model = model;
    this.#sequences = Array.from({ length: shape.sequenceCount }, () => []);
    this.#onDispose = onDispose;
  }

  async forward(batch: BatchSlice[]): Promise<Float32Array[][]> {
    const tokenCount = batch.reduce((total, { tokens }) => total + tokens.length, 0);
    if (tokenCount === 0 || tokenCount > MAX_BATCH_TOKENS)
      throw new Error(`A batch must have 1 to ${MAX_BATCH_TOKENS} tokens; got ${tokenCount}.`);
    this.batches.push(batch);
    return batch.map(({ sequenceId, startPosition, tokens, outputCount }) => {
      const cells = this.#sequences[sequenceId]!;
      if (startPosition !== cells.length || tokens.length === 0) {
        throw new Error(
          `Sequence ${sequenceId} has length ${cells.length}; got ${tokens.length} tokens at position ${startPosition}.`,
        );
      }
      this.#appendTokens(cells, tokens);
      const sequenceTokens = cells.map(({ token }) => token);
      return Array.from({ length: outputCount }, (_, outputIndex) => {
        const logits = new Float32Array(this.#model.vocabularySize);
        const contextLength = sequenceTokens.length - outputCount + outputIndex + 1;
        logits[this.#model.predictNextToken(sequenceTokens.slice(0, contextLength))] = 1;
        return logits;
      });
    });
  }

  forkSequence(sourceId: number, targetId: number): void {
    if (!this.shape.isUnified) throw new Error("forkSequence requires a unified cache.");
    for (const cell of this.#sequences[sourceId]!) {
      cell.referenceCount++;
      this.#sequences[targetId]!.push(cell);
    }
  }

  truncateSequence(sequenceId: number, length: number): boolean {
    const cells = this.#sequences[sequenceId]!;
    // A unified cache keeps the cells that have left a sliding window.
    const keepsAllCells = this.shape.isUnified && this.#model.maxRollbackLength > 0;
    const isRollbackTooLong = length > 0 && !keepsAllCells && cells.length - length > this.#model.maxRollbackLength;
    for (const cell of cells.splice(length)) if (--cell.referenceCount === 0) this.usedCellCount--;
    // As in llama.cpp, a caller that ignores the failure gets wrong results, and no error.
    if (isRollbackTooLong) cells[length - 1] = { token: END_TOKEN, referenceCount: 1 };
    return !isRollbackTooLong;
  }

  saveSequence(sequenceId: number): Buffer {
    return Buffer.from(JSON.stringify(this.#sequences[sequenceId]!.map(({ token }) => token)));
  }

  restoreSequence(sequenceId: number, state: Buffer): void {
    this.truncateSequence(sequenceId, 0);
    this.#appendTokens(this.#sequences[sequenceId]!, JSON.parse(state.toString()) as Token[]);
  }

  [Symbol.dispose](): void {
    this.#onDispose();
  }

  #appendTokens(cells: SimulatedKvCell[], tokens: Token[]): void {
    for (const token of tokens) cells.push({ token, referenceCount: 1 });
    this.usedCellCount += tokens.length;
    const requiredCellCount = this.shape.isUnified ? this.usedCellCount : cells.length;
    if (requiredCellCount > this.shape.cellCount)
      throw new Error(`The cache has ${this.shape.cellCount} cells, and needs ${requiredCellCount}.`);
  }
}

/** Mistral-7B at Q4_K_M, with an f16 KV cache. */
export const MISTRAL = { layerCount: 33, weightBytes: 4.07 * GIB, cellBytes: 2 ** 17, computeBufferBytes: 0.4 * GIB };
/** q8_0 stores 32 values in 34 bytes, and f16 in 64. */
const Q8_SIZE_RATIO = 34 / 64;

/** A workstation with one GPU, on which `model` has the memory requirements of Mistral-7B. */
export class SimulatedMachine implements ModelHost {
  readonly layerCount = MISTRAL.layerCount;
  readonly contextLength = 32_768;
  maxMemoryBytes = Infinity;
  gpu: GpuDevice | undefined;
  /** GPU memory that other programs use. */
  externalBytes = 0.5 * GIB;
  /** Further GPU memory that is in use, but that the driver reports as free. */
  unreportedBytes = 0;
  allocatedBytes = 0;
  peakAllocatedBytes = 0;
  failedAllocationCount = 0;
  /** The number of GPU layers in each load of the weights. */
  readonly loadedLayerCounts: number[] = [];
  readonly caches: SimulatedKvCache[] = [];
  readonly #model: SimulatedModel;
  readonly #totalBytes: number;

  constructor(gpuGib: number, model: SimulatedModel) {
    const total = gpuGib * GIB;
    this.#model = model;
    this.#totalBytes = total;
    this.gpu = {
      index: 0,
      name: "NVIDIA RTX",
      isIntegrated: false,
      getMemory: () => ({ total, free: Math.max(0, total - this.externalBytes - this.allocatedBytes) }),
    };
  }

  getFreeSystemBytes(): number {
    return 24 * GIB;
  }

  async estimateWeights(gpuLayerCount: number): Promise<MemoryAmount> {
    return this.#splitByLayers(MISTRAL.weightBytes, gpuLayerCount);
  }

  async estimateKvCache(gpuLayerCount: number, shape: KvCacheShape): Promise<MemoryAmount> {
    const cellBytes = MISTRAL.cellBytes * (shape.isQuantized ? Q8_SIZE_RATIO : 1);
    const totalCellCount = shape.cellCount * (shape.isUnified ? 1 : shape.sequenceCount);
    const { gpuBytes, systemBytes } = this.#splitByLayers(cellBytes * totalCellCount, gpuLayerCount);
    const attentionMaskBytes = 2 * MAX_BATCH_TOKENS * shape.cellCount;
    return {
      gpuBytes: gpuLayerCount > 0 ? gpuBytes + MISTRAL.computeBufferBytes + attentionMaskBytes : 0,
      systemBytes,
    };
  }

  async loadWeights(gpuLayerCount: number): Promise<LlamaWeights | undefined> {
    const freeWeights = this.#allocate((await this.estimateWeights(gpuLayerCount)).gpuBytes);
    if (!freeWeights) return undefined;
    this.loadedLayerCounts.push(gpuLayerCount);
    const createKvCache = async (shape: KvCacheShape) => {
      const freeCache = this.#allocate((await this.estimateKvCache(gpuLayerCount, shape)).gpuBytes);
      if (!freeCache) return undefined;
      const cache = new SimulatedKvCache(this.#model, shape, freeCache);
      this.caches.push(cache);
      return cache;
    };
    return { isRecurrent: this.#model.maxRollbackLength === 0, createKvCache, [Symbol.dispose]: freeWeights };
  }

  #splitByLayers(totalBytes: number, gpuLayerCount: number): MemoryAmount {
    const gpuBytes = Math.round((totalBytes * gpuLayerCount) / this.layerCount);
    return { gpuBytes, systemBytes: totalBytes - gpuBytes };
  }

  /** Returns a function that frees the memory, or undefined if the GPU has too little. */
  #allocate(byteCount: number): (() => void) | undefined {
    const usedBytes = this.allocatedBytes + this.externalBytes + this.unreportedBytes;
    if (byteCount > 0 && usedBytes + byteCount > this.#totalBytes) {
      this.failedAllocationCount++;
      return undefined;
    }
    this.allocatedBytes += byteCount;
    this.peakAllocatedBytes = Math.max(this.peakAllocatedBytes, this.allocatedBytes);
    return () => void (this.allocatedBytes -= byteCount);
  }
}
