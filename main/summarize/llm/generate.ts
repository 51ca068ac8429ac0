// Offline batch inference: allocates KV caches for a list of requests, and runs a scheduler on each cache.
import type { Token } from "node-llama-cpp";
import { KV_BLOCK_CELLS, MAX_SEQUENCE_COUNT, roundUpToKvBlock } from "../../models/llama/kv-cache.ts";
import type { KvCacheSizeRange, MemoryPlanner } from "../../models/llama/memory-planner.ts";
import { type BatchingConfig, PER_SEQUENCE_KV } from "./batching-config.ts";
import { type Completion, countRequiredKvCells, type GenerationRequest, getMaxSequenceLength } from "./request.ts";
import { type RequestSource, Scheduler } from "./scheduler.ts";
import { type LazyRequest, WaitingQueue } from "./waiting-queue.ts";

/** Notes are sorted and chunked by characters, so token counts get this factor as a safety margin. */
export const TOKEN_COUNT_MARGIN = 1.15;
/** A per-sequence cache is worth reallocating, with more and shorter sequences, once requests shrink to this fraction. */
const REALLOCATION_LENGTH_FRACTION = 0.7;

export interface InferenceEngine {
  memoryPlanner: MemoryPlanner;
  /** The limit on a prompt's and its output's tokens, from the model's context length and the machine's memory. */
  maxSequenceLength: number;
  isEndToken: (token: Token) => boolean;
  /** Completions are withheld until the model file has matched its checksum. */
  verified?: Promise<void>;
}

export interface GenerationWorkload<Request extends GenerationRequest> extends Pick<
  RequestSource<Request>,
  "onProgress"
> {
  requests: LazyRequest<Request>[];
  maxPromptsPerRequest: number;
  onAdmitted?(request: Request): void;
}

/** Returns the KV caches for `config`, from one that holds a single request to one that holds `maxRunningRequests`. */
export function getKvCacheSizeRange(
  config: BatchingConfig,
  cellsPerRequest: number,
  promptsPerRequest: number,
): KvCacheSizeRange {
  const { isUnifiedKv: isUnified, isQuantizedKv: isQuantized, maxRunningRequests } = config;
  const minCellCount = roundUpToKvBlock(cellsPerRequest);
  if (!isUnified) {
    return {
      maxSize: maxRunningRequests,
      getShape: (size) => ({ isUnified, isQuantized, sequenceCount: size, cellCount: minCellCount }),
    };
  }
  const maxCellCount = roundUpToKvBlock(maxRunningRequests * cellsPerRequest);
  return {
    maxSize: 1 + (maxCellCount - minCellCount) / KV_BLOCK_CELLS,
    getShape: (size) => ({
      isUnified,
      isQuantized,
      sequenceCount: maxRunningRequests * promptsPerRequest,
      cellCount: minCellCount + (size - 1) * KV_BLOCK_CELLS,
    }),
  };
}

/** Returns `config`, reduced to what the model and llama.cpp's sequence limit support. */
export function clampBatchingConfig(
  config: BatchingConfig,
  { memoryPlanner }: InferenceEngine,
  promptsPerRequest: number,
): BatchingConfig {
  if (promptsPerRequest > MAX_SEQUENCE_COUNT) return PER_SEQUENCE_KV;
  const sequencesPerRequest = config.isUnifiedKv ? promptsPerRequest : 1;
  // With a per-sequence cache, llama.cpp would run a separate forward pass for each draft length.
  const supportsDrafts = config.isUnifiedKv && !memoryPlanner.isRecurrent;
  return {
    ...config,
    maxRunningRequests: Math.min(config.maxRunningRequests, Math.floor(MAX_SEQUENCE_COUNT / sequencesPerRequest)),
    maxDraftTokens: supportsDrafts ? config.maxDraftTokens : 0,
  };
}

interface KvCachePlan {
  config: BatchingConfig;
  sizeRange: KvCacheSizeRange;
  /** Whether shorter requests would run faster in a new cache. */
  favorsShorterRequests: boolean;
}

/** Plans a KV cache that holds `longestRequest`. Falls back to a per-sequence cache if a unified one cannot. */
async function planKvCache(
  engine: InferenceEngine,
  requestedConfig: BatchingConfig,
  longestRequest: GenerationRequest,
  promptsPerRequest: number,
): Promise<KvCachePlan> {
  const { memoryPlanner, maxSequenceLength } = engine;
  const getPerSequenceRange = (config: BatchingConfig, lengthFraction = 1) => {
    const sequenceLength = lengthFraction * TOKEN_COUNT_MARGIN * getMaxSequenceLength(longestRequest);
    return getKvCacheSizeRange(config, Math.min(sequenceLength, maxSequenceLength), promptsPerRequest);
  };
  const config = clampBatchingConfig(requestedConfig, engine, promptsPerRequest);
  if (config.isUnifiedKv) {
    const sizeRange = getKvCacheSizeRange(config, countRequiredKvCells(longestRequest, true), promptsPerRequest);
    if (await memoryPlanner.canFit(sizeRange.getShape(1))) return { config, sizeRange, favorsShorterRequests: false };
    const fallbackConfig = { ...PER_SEQUENCE_KV, maxRunningRequests: requestedConfig.maxRunningRequests };
    return { config: fallbackConfig, sizeRange: getPerSequenceRange(fallbackConfig), favorsShorterRequests: true };
  }
  const sizeRange = getPerSequenceRange(config);
  const shorterRange = getPerSequenceRange(config, REALLOCATION_LENGTH_FRACTION);
  const favorsShorterRequests =
    (await memoryPlanner.findMaxCacheSize(shorterRange)) > (await memoryPlanner.findMaxCacheSize(sizeRange));
  return { config, sizeRange, favorsShorterRequests };
}

/**
 * Yields each request with its completions as it finishes, or with undefined if it exceeds `engine.maxSequenceLength`.
 * Requests start longest first. A KV cache is sized for the longest waiting request, and is drained and reallocated
 * when the waiting requests have become much shorter or the free GPU memory has changed.
 */
export async function* generateCompletions<Request extends GenerationRequest>(
  engine: InferenceEngine,
  requestedConfig: BatchingConfig,
  workload: GenerationWorkload<Request>,
): AsyncGenerator<[Request, Completion[] | undefined]> {
  const waiting = new WaitingQueue(workload.requests, engine.maxSequenceLength);
  while (waiting.length > 0) {
    const longestRequest = waiting.peekLongest();
    const longestLength = getMaxSequenceLength(longestRequest);
    if (longestLength > engine.maxSequenceLength) {
      waiting.removeLongest();
      await engine.verified;
      yield [longestRequest, undefined];
      continue;
    }
    const { config, sizeRange, favorsShorterRequests } = await planKvCache(
      engine,
      { ...requestedConfig, maxRunningRequests: Math.min(requestedConfig.maxRunningRequests, waiting.length) },
      longestRequest,
      workload.maxPromptsPerRequest,
    );
    using allocation = await engine.memoryPlanner.allocateKvCache(sizeRange);
    const { isUnified, sequenceCount } = allocation.cache.shape;
    let admittedCount = 0;
    let isDraining = false;
    const takeRequest = (freeCellCount: number) => {
      if (favorsShorterRequests && admittedCount >= sequenceCount && waiting.length > 0)
        isDraining ||= getMaxSequenceLength(waiting.peekLongest()) < REALLOCATION_LENGTH_FRACTION * longestLength;
      const request = isDraining ? undefined : waiting.takeLongestFitting(freeCellCount, isUnified);
      if (!request) return undefined;
      admittedCount++;
      workload.onAdmitted?.(request);
      return request;
    };
    const maxRunningRequests = isUnified ? config.maxRunningRequests : sequenceCount;
    const scheduler = new Scheduler<Request>(allocation.cache, { ...config, maxRunningRequests }, engine.isEndToken);
    for await (const result of scheduler.run({ takeRequest, onProgress: workload.onProgress })) {
      await engine.verified;
      yield result;
      isDraining ||= allocation.shouldReallocate();
    }
  }
}
