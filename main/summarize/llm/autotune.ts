// Measures batching configs on this machine. One synthetic note is prefilled, and copied until the KV cache is as full
// as in a long run. Single steps are then timed, so autotuning costs about as much as a few notes at any batch size.
import type { Token } from "node-llama-cpp";
import { sum } from "simple-statistics";
import type { ProgressReporter } from "../../lib/progress.ts";
import { type BatchSlice, type DeviceKvCache, MAX_BATCH_TOKENS, roundDownToTile } from "../../models/llama/kv-cache.ts";
import type { KvCacheSizeRange } from "../../models/llama/memory-planner.ts";
import { type BatchingConfig, PER_SEQUENCE_KV, UNIFIED_KV } from "./batching-config.ts";
import {
  type ConfigEstimate,
  type DecodeStepTiming,
  DRAFT_PROPOSAL_RATE,
  estimateConfigs,
  getExpectedOutputLength,
  type RequestProfile,
  type StepMeasurements,
} from "./cost-model.ts";
import { clampBatchingConfig, getKvCacheSizeRange } from "./generate.ts";
import type { LanguageModel } from "./language-model.ts";

/** A note's summaries finish at different times, so in a unified cache about one sequence in this many is idle. */
const IDLE_SEQUENCE_INTERVAL = 5;
/** A CPU's prefill throughput does not depend on the chunk length, so a short chunk is timed. */
const CPU_PREFILL_CHUNK_TOKENS = 128;
/** A sweep over batch sizes stops when an estimate exceeds the best so far by this factor. */
const SWEEP_STOP_SLOWDOWN = 1.1;
/** The best estimate with an f16 KV cache must exceed that with q8_0 by this factor for q8_0 to be selected. */
const MIN_QUANTIZED_SPEEDUP = 1.05;
/** A step is timed repeatedly until either limit is reached. */
const MAX_REPEAT_COUNT = 5;
const MAX_REPEAT_SECONDS = 0.5;

function countBatchTokens(batch: BatchSlice[]): number {
  return sum(batch.map(({ tokens }) => tokens.length));
}

/** Times prefill, decode and mixed steps for requests of one profile. */
class StepProfiler {
  readonly #model: LanguageModel;
  readonly #profile: RequestProfile;
  readonly #fillerTokens: Token[];
  /** The length of a sequence halfway through its summary. */
  readonly #sequenceLength: number;
  /** The prefilled sequence, which every cache with the same `compatibilityKey` can restore. */
  #savedSequence: { compatibilityKey: string; state: Buffer } | undefined;

  constructor(model: LanguageModel, profile: RequestProfile) {
    this.#model = model;
    this.#profile = profile;
    this.#fillerTokens = model.tokenizeChat("The patient slept well, and took part in the morning group.");
    this.#sequenceLength = profile.sharedPrefixLength + Math.floor(getExpectedOutputLength(profile) / 2);
  }

  /** Returns how many requests fit in the largest KV cache that memory allows for `config`. */
  async findMaxRequestCount(config: BatchingConfig): Promise<number> {
    const range = getKvCacheSizeRange(config, this.#countCellsPerRequest(config), this.#profile.suffixLengths.length);
    const size = await this.#model.memoryPlanner.findMaxCacheSize(range);
    return config.isUnifiedKv && size > 0 ? this.#countUnifiedRequests(config, range.getShape(size).cellCount) : size;
  }

  async measureSteps(config: BatchingConfig): Promise<StepMeasurements> {
    using allocation = await this.#model.memoryPlanner.allocateKvCache(this.#getProfilingSizeRange(config));
    const { cache } = allocation;
    const { isUnifiedKv } = config;
    const sequencesPerRequest = isUnifiedKv ? this.#profile.suffixLengths.length : 1;
    const requestCount = isUnifiedKv
      ? this.#countUnifiedRequests(config, cache.shape.cellCount)
      : cache.shape.sequenceCount;
    await this.#fillCache(cache, requestCount, sequencesPerRequest);

    const activeIds = Array.from({ length: requestCount * sequencesPerRequest }, (_, sequenceId) => sequenceId).filter(
      (sequenceId) => sequencesPerRequest === 1 || (sequenceId + 1) % IDLE_SEQUENCE_INTERVAL > 0,
    );
    const decodingIds = activeIds.slice(0, roundDownToTile(cache, activeIds.length));
    const timeDecodeStep = async (batch: BatchSlice[], maxDraftTokens: number): Promise<DecodeStepTiming> => ({
      maxDraftTokens,
      tokenCount: countBatchTokens(batch),
      seconds: await this.#timeStep(cache, batch),
    });
    const decodeBatch = this.#buildDecodeBatch(decodingIds, 0);
    const decodeSteps = [await timeDecodeStep(decodeBatch, 0)];
    if (config.maxDraftTokens > 0) {
      const draftBatch = this.#buildDecodeBatch(decodingIds, config.maxDraftTokens);
      decodeSteps.push(await timeDecodeStep(draftBatch, config.maxDraftTokens));
    }

    const maxDecodeTokenCount = Math.max(...decodeSteps.map(({ tokenCount }) => tokenCount));
    const prefillChunk = this.#preparePrefillChunk(cache, sequencesPerRequest, MAX_BATCH_TOKENS - maxDecodeTokenCount);
    const prefillStep = {
      tokenCount: prefillChunk.tokens.length,
      seconds: await this.#timeStep(cache, [prefillChunk]),
    };
    const otherDecodes = decodeBatch.filter(({ sequenceId }) => sequenceId >= sequencesPerRequest);
    let mixedStepSavedSeconds = 0;
    if (isUnifiedKv && otherDecodes.length > 0) {
      const separateSeconds = prefillStep.seconds + (await this.#timeStep(cache, otherDecodes));
      mixedStepSavedSeconds = separateSeconds - (await this.#timeStep(cache, [prefillChunk, ...otherDecodes]));
    }
    return { config, decodeBatchSize: decodingIds.length, decodeSteps, prefillStep, mixedStepSavedSeconds };
  }

  /** Gives every unified cache the same sequence count, so that each can restore the saved sequence. */
  #getProfilingSizeRange(config: BatchingConfig): KvCacheSizeRange {
    const promptCount = this.#profile.suffixLengths.length;
    const range = getKvCacheSizeRange(config, this.#countCellsPerRequest(config), promptCount);
    if (!config.isUnifiedKv) return range;
    const sequenceCount = clampBatchingConfig(UNIFIED_KV, this.#model, promptCount).maxRunningRequests * promptCount;
    return { maxSize: range.maxSize, getShape: (size) => ({ ...range.getShape(size), sequenceCount }) };
  }

  #countCellsPerRequest({ isUnifiedKv }: BatchingConfig): number {
    const { sharedPrefixLength, suffixLengths, maxTokens } = this.#profile;
    // A timed step appends one token and its drafts, even where `maxTokens` would not allow them.
    const suffixCellCounts = suffixLengths.map((length) => length + maxTokens + 1 + UNIFIED_KV.maxDraftTokens);
    return sharedPrefixLength + (isUnifiedKv ? sum(suffixCellCounts) : Math.max(...suffixCellCounts));
  }

  #countUnifiedRequests(config: BatchingConfig, cellCount: number): number {
    return Math.min(config.maxRunningRequests, Math.floor(cellCount / this.#countCellsPerRequest(config)));
  }

  #buildSlice(sequenceId: number, startPosition: number, tokenCount: number, outputCount: number): BatchSlice {
    const filler = this.#fillerTokens;
    const tokens = Array.from({ length: tokenCount }, (_, index) => filler[(startPosition + index) % filler.length]!);
    return { sequenceId, startPosition, tokens, outputCount };
  }

  /** An evenly spread `DRAFT_PROPOSAL_RATE` of the sequences get `maxDraftTokens` draft tokens. */
  #buildDecodeBatch(sequenceIds: number[], maxDraftTokens: number): BatchSlice[] {
    return sequenceIds.map((sequenceId, index) => {
      const hasDraft = Math.floor((index + 1) * DRAFT_PROPOSAL_RATE) > Math.floor(index * DRAFT_PROPOSAL_RATE);
      const tokenCount = hasDraft ? 1 + maxDraftTokens : 1;
      return this.#buildSlice(sequenceId, this.#sequenceLength, tokenCount, tokenCount);
    });
  }

  /** Rolls the first request back to the middle of its prefill, and returns its next chunk. */
  #preparePrefillChunk(cache: DeviceKvCache, sequencesPerRequest: number, tokenBudget: number): BatchSlice {
    const { sharedPrefixLength } = this.#profile;
    const tokenCount = Math.min(sharedPrefixLength, this.#model.usesGpu ? tokenBudget : CPU_PREFILL_CHUNK_TOKENS);
    const startPosition = this.#model.memoryPlanner.isRecurrent ? 0 : (sharedPrefixLength - tokenCount) >> 1;
    cache.truncateSequence(0, startPosition);
    for (let sequenceId = 1; sequenceId < sequencesPerRequest; sequenceId++) cache.truncateSequence(sequenceId, 0);
    return this.#buildSlice(0, startPosition, tokenCount, 0);
  }

  /** Gives every sequence of `requestCount` requests `#sequenceLength` tokens. Prefills at most one of them. */
  async #fillCache(cache: DeviceKvCache, requestCount: number, sequencesPerRequest: number): Promise<void> {
    const compatibilityKey = JSON.stringify({ ...cache.shape, cellCount: undefined });
    let saved = this.#savedSequence;
    const needsPrefill = saved?.compatibilityKey !== compatibilityKey;
    if (!saved || needsPrefill) {
      for (let position = 0; position < this.#sequenceLength; position += MAX_BATCH_TOKENS) {
        const tokenCount = Math.min(MAX_BATCH_TOKENS, this.#sequenceLength - position);
        await cache.forward([this.#buildSlice(0, position, tokenCount, 0)]);
      }
      saved = { compatibilityKey, state: cache.saveSequence(0) };
      this.#savedSequence = saved;
    }
    for (let firstId = 0; firstId < requestCount * sequencesPerRequest; firstId += sequencesPerRequest) {
      if (firstId > 0 || !needsPrefill) cache.restoreSequence(firstId, saved.state);
      for (let offset = 1; offset < sequencesPerRequest; offset++) cache.forkSequence(firstId, firstId + offset);
    }
  }

  /** Returns the minimum duration of several runs, in seconds, and rolls the cache back. May reset slices to position 0. */
  async #timeStep(cache: DeviceKvCache, batch: BatchSlice[]): Promise<number> {
    // A GPU compiles its shaders during the first run.
    const minRepeatCount = this.#model.usesGpu ? 2 : 1;
    const durations: number[] = [];
    while (
      durations.length < minRepeatCount ||
      (durations.length < MAX_REPEAT_COUNT && sum(durations) < MAX_REPEAT_SECONDS)
    ) {
      const startMs = performance.now();
      await cache.forward(batch);
      durations.push((performance.now() - startMs) / 1000);
      for (const slice of batch) {
        if (cache.truncateSequence(slice.sequenceId, slice.startPosition)) continue;
        // A recurrent state cannot be rolled back, but its step time does not depend on the position.
        cache.truncateSequence(slice.sequenceId, 0);
        slice.startPosition = 0;
      }
    }
    return Math.min(...durations);
  }
}

/** Returns `config` with each fraction of `maxRequestCount` that `divisors` gives, followed by `config` itself. */
function buildSweep(config: BatchingConfig, maxRequestCount: number, divisors: number[]): BatchingConfig[] {
  const requestCounts = [...new Set(divisors.map((divisor) => Math.floor(maxRequestCount / divisor)))];
  return [
    ...requestCounts.filter((count) => count > 1).map((maxRunningRequests) => ({ ...config, maxRunningRequests })),
    config,
  ];
}

/** Returns sweeps of configs that fit in memory. Each sweep is in ascending order of running requests. */
async function listSweeps(profiler: StepProfiler, model: LanguageModel, promptCount: number) {
  const perSequenceCount = await profiler.findMaxRequestCount(PER_SEQUENCE_KV);
  // A GPU's matrix-vector kernels can be slower per token at 5 to 8 tokens than at 4.
  const sweeps = [buildSweep(PER_SEQUENCE_KV, perSequenceCount, model.usesGpu ? [2] : [])];
  const unifiedConfig = clampBatchingConfig(UNIFIED_KV, model, promptCount);
  if (!unifiedConfig.isUnifiedKv) return sweeps;

  const unifiedCount = await profiler.findMaxRequestCount(unifiedConfig);
  // A step whose slices differ in length attends over the cells of all requests, so fewer requests can be faster.
  if (unifiedCount > 0) sweeps.push(buildSweep(unifiedConfig, unifiedCount, [8, 2]));
  const isMemoryBound = model.usesGpu && unifiedCount < unifiedConfig.maxRunningRequests;
  if (isMemoryBound && (await model.memoryPlanner.supportsQuantizedKv())) {
    const quantizedConfig = { ...unifiedConfig, isQuantizedKv: true };
    if ((await profiler.findMaxRequestCount(quantizedConfig)) > unifiedCount) sweeps.push([quantizedConfig]);
  }
  return sweeps;
}

function getSelectionCost({ config, secondsPerNote }: ConfigEstimate): number {
  return secondsPerNote * (config.isQuantizedKv ? MIN_QUANTIZED_SPEEDUP : 1);
}

/** Returns an estimate for each measured config, best first. At least one has a per-sequence KV cache. */
export async function autotune(
  model: LanguageModel,
  profile: RequestProfile,
  progress: ProgressReporter,
): Promise<ConfigEstimate[]> {
  const profiler = new StepProfiler(model, profile);
  const sweeps = await listSweeps(profiler, model, profile.suffixLengths.length);
  progress.startPhase(`Autotuning ${model.name} on ${model.device}`, sweeps.flat().length);
  const estimates: ConfigEstimate[] = [];
  for (const sweep of sweeps) {
    let bestSeconds = Infinity;
    for (const config of sweep) {
      const configEstimates = estimateConfigs(await profiler.measureSteps(config), profile);
      estimates.push(...configEstimates);
      await progress.advance(1);
      const seconds = Math.min(...configEstimates.map(({ secondsPerNote }) => secondsPerNote));
      // A still larger batch would be slower again, and would take the longest to measure.
      if (seconds > SWEEP_STOP_SLOWDOWN * bestSeconds) break;
      bestSeconds = Math.min(bestSeconds, seconds);
    }
  }
  return estimates.sort((a, b) => getSelectionCost(a) - getSelectionCost(b));
}
