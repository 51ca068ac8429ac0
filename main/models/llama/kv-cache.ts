// The interface between the scheduler and llama.cpp. A KV cell holds the keys and values of one token.
import { GgmlType, type Token } from "node-llama-cpp";

/** The token budget of one step: llama.cpp's `n_batch` and `n_ubatch`. */
export const MAX_BATCH_TOKENS = 1024;
/** llama.cpp rounds the size of a KV cache up to a multiple of this. */
export const KV_BLOCK_CELLS = 256;
/** llama.cpp's `LLAMA_MAX_SEQ`. */
export const MAX_SEQUENCE_COUNT = 256;

export function roundUpToKvBlock(cellCount: number): number {
  return Math.ceil(cellCount / KV_BLOCK_CELLS) * KV_BLOCK_CELLS;
}

export interface KvCacheShape {
  /** llama.cpp's `kv_unified`: all sequences allocate from one pool of cells, so they can share a prefix. */
  isUnified: boolean;
  sequenceCount: number;
  /** The size of the pool if the cache is unified, and else of each sequence. */
  cellCount: number;
  /** Whether keys and values are stored as q8_0, which takes 53% of the memory of the default f16. */
  isQuantized?: boolean;
}

/** Returns the ggml type of the cache's keys and values. */
export function getKvType({ isQuantized }: KvCacheShape): GgmlType {
  return isQuantized ? GgmlType.Q8_0 : GgmlType.F16;
}

/** The tokens that one sequence contributes to a batch. */
export interface BatchSlice {
  sequenceId: number;
  /** The position of `tokens[0]` in the sequence. */
  startPosition: number;
  tokens: Token[];
  /** How many of the last tokens need logits. */
  outputCount: number;
}

/** A KV cache, with the model that fills it. No sequence attends to another. */
export interface KvCache {
  readonly shape: KvCacheShape;
  /** The matrix kernels multiply this many tokens at once. Any remainder costs another read of the weights. */
  readonly tileSize: number;
  /**
   * Runs one forward pass over at most `MAX_BATCH_TOKENS` tokens, and appends them to their sequences.
   * Returns the logits of each slice's outputs, which are valid only until the next call.
   */
  forward(batch: BatchSlice[]): Promise<Float32Array[][]>;
  /** Makes the empty sequence `targetId` share all cells of `sourceId`. Requires a unified cache. */
  forkSequence(sourceId: number, targetId: number): void;
  /**
   * Keeps the sequence's first `length` tokens. Returns false if a sliding window or a recurrent state cannot be
   * rolled back that far; the caller must then truncate the sequence to 0.
   */
  truncateSequence(sequenceId: number, length: number): boolean;
}

/**
 * Returns how many of `sequenceCount` single-token decodes to batch, so that they fill whole tiles.
 * A per-sequence cache takes all of them, because a gap in the sequence ids would split the batch.
 */
export function roundDownToTile({ shape, tileSize }: KvCache, sequenceCount: number): number {
  return shape.isUnified && sequenceCount > tileSize ? sequenceCount - (sequenceCount % tileSize) : sequenceCount;
}

/** A KV cache that owns device memory. */
export interface DeviceKvCache extends KvCache, Disposable {
  /** Copies a sequence to host memory. Any cache whose shape differs at most in `cellCount` can restore the copy. */
  saveSequence(sequenceId: number): Buffer;
  restoreSequence(sequenceId: number, state: Buffer): void;
}

export interface LlamaWeights extends Disposable {
  /** Whether the model has a recurrent state, from which tokens cannot be removed. */
  isRecurrent: boolean;
  /** Returns undefined if llama.cpp cannot allocate the cache. */
  createKvCache(shape: KvCacheShape): Promise<DeviceKvCache | undefined>;
}
