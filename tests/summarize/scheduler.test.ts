import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import type { Token } from "node-llama-cpp";
import { expect, test } from "vitest";
import { SeededRandom } from "../../main/lib/random.ts";
import type { BatchSlice } from "../../main/models/llama/kv-cache.ts";
import { type BatchingConfig, PER_SEQUENCE_KV, UNIFIED_KV } from "../../main/summarize/llm/batching-config.ts";
import { DraftProposer } from "../../main/summarize/llm/draft-proposer.ts";
import { type Completion, countRequiredKvCells, type GenerationRequest } from "../../main/summarize/llm/request.ts";
import { Scheduler } from "../../main/summarize/llm/scheduler.ts";
import { createHashingModel, isEndToken, SimulatedKvCache, type SimulatedModel } from "../support/simulated-machine.ts";

const MAX_PROMPT_COUNT = 4;
const COMMON_PREFIX = [3, 1, 4, 1, 5] as Token[];

function generateRequest(random: SeededRandom, maxNoteLength: number): GenerationRequest {
  const generateTokens = (length: number) => Array.from({ length }, () => random.nextInteger(1, 23) as Token);
  const prefix = [
    ...COMMON_PREFIX.slice(0, random.nextInteger(0, 8)),
    ...generateTokens(random.nextInteger(0, random.nextBoolean(0.1) ? maxNoteLength : 60)),
  ];
  const stopLength = random.nextInteger(1, 60);
  return {
    // A prompt can be a prefix of another, or equal to it.
    prompts: Array.from({ length: random.nextInteger(1, MAX_PROMPT_COUNT) }, () => [
      ...prefix,
      ...generateTokens(random.nextInteger(prefix.length > 0 ? 0 : 1, 9)),
    ]),
    maxTokens: random.nextInteger(1, 50),
    shouldStop: (outputTokens) => outputTokens.length === stopLength,
  };
}

function generateShortRequests(): GenerationRequest[] {
  const random = new SeededRandom("sample");
  return Array.from({ length: 20 }, () => generateRequest(random, 60));
}

/** The reference: greedy decoding of one prompt at a time, without a KV cache. */
function decodeGreedily(model: SimulatedModel, { prompts, maxTokens, shouldStop }: GenerationRequest): Completion[] {
  return prompts.map((prompt) => {
    for (const outputTokens: Token[] = []; ;) {
      const token = model.predictNextToken([...prompt, ...outputTokens]);
      if (isEndToken(token)) return { outputTokens, finishReason: "stop", candidateLogits: [] };
      outputTokens.push(token);
      if (outputTokens.length === maxTokens) return { outputTokens, finishReason: "length", candidateLogits: [] };
      if (shouldStop?.(outputTokens)) return { outputTokens, finishReason: "repetition", candidateLogits: [] };
    }
  });
}

function createCache(config: BatchingConfig, model = createHashingModel(), cellCount = 20_000): SimulatedKvCache {
  const sequenceCount = config.maxRunningRequests * (config.isUnifiedKv ? MAX_PROMPT_COUNT : 1);
  return new SimulatedKvCache(model, { isUnified: config.isUnifiedKv, cellCount, sequenceCount });
}

/** Admits `requests` in order, and returns the batch of each step. */
async function runScheduler(
  config: BatchingConfig,
  requests: GenerationRequest[],
  tileSize = 1,
): Promise<BatchSlice[][]> {
  const cache = Object.assign(createCache(config), { tileSize });
  const waiting = [...requests];
  await Array.fromAsync(new Scheduler(cache, config, isEndToken).run({ takeRequest: () => waiting.shift() }));
  return cache.batches;
}

test("every output equals greedy decoding of its prompt alone, for any config, admission order and cancellation", async () => {
  const configs = fc.record<BatchingConfig>({
    isUnifiedKv: fc.boolean(),
    maxRunningRequests: fc.integer({ min: 1, max: 6 }),
    prefillMode: fc.constantFrom("mixed", "separate"),
    maxDraftTokens: fc.nat(7),
    isQuantizedKv: fc.constant(false),
  });
  // Full attention, a sliding window, and a recurrent state.
  const rollbackLengths = fc.constantFrom(Infinity, 12, 0);
  await fc.assert(
    fc.property(configs, rollbackLengths, fc.nat(), async (generatedConfig, maxRollbackLength, seed) => {
      const random = new SeededRandom(seed);
      const model = createHashingModel(maxRollbackLength);
      const supportsDrafts = maxRollbackLength === Infinity || (generatedConfig.isUnifiedKv && maxRollbackLength > 0);
      const config = supportsDrafts ? generatedConfig : { ...generatedConfig, maxDraftTokens: 0 };
      const requests = Array.from({ length: 12 }, () => generateRequest(random, 1500));
      const countCells = (request: GenerationRequest) => countRequiredKvCells(request, config.isUnifiedKv);
      const cellCount = Math.max(...requests.map(countCells)) + random.pick([0, 50, 2000]);
      const cache = Object.assign(createCache(config, model, cellCount), { tileSize: random.pick([1, 4]) });
      const results = new Map<GenerationRequest, Completion[]>();
      // Each scheduler is cancelled at random, or gets no request. The next reuses the cache for the unfinished requests.
      while (results.size < requests.length) {
        const waiting = random.toShuffled(requests.filter((request) => !results.has(request)));
        const takeRequest = (freeCellCount: number) => {
          const index = waiting.findIndex((request) => countCells(request) <= freeCellCount);
          return index >= 0 && random.nextBoolean(0.7) ? waiting.splice(index, 1)[0] : undefined;
        };
        const onProgress = async () => {
          if (random.nextBoolean(0.002)) throw new RangeError("Simulated cancellation.");
        };
        try {
          const scheduler = new Scheduler(cache, config, isEndToken);
          for await (const [request, completions] of scheduler.run({ takeRequest, onProgress })) {
            results.set(request, completions);
            if (random.nextBoolean(0.1)) break;
          }
        } catch (error) {
          if (!(error instanceof RangeError)) throw error;
        }
        expect(cache.usedCellCount).toBe(0);
      }
      expect(requests.map((request) => results.get(request))).toEqual(
        requests.map((request) => decodeGreedily(model, request)),
      );
    }),
    { seed: 11, numRuns: 400 },
  );
});

test("speculative decoding needs fewer steps, and computes more tokens because some drafts are rejected", async () => {
  const config = { ...UNIFIED_KV, maxRunningRequests: 1 };
  const baselineBatches = await runScheduler({ ...config, maxDraftTokens: 0 }, generateShortRequests());
  const speculativeBatches = await runScheduler(config, generateShortRequests());
  const countTokens = (batches: BatchSlice[][]) => batches.flat().flatMap(({ tokens }) => tokens).length;
  expect(speculativeBatches.length).toBeLessThan(0.8 * baselineBatches.length);
  expect(countTokens(speculativeBatches)).toBeGreaterThan(countTokens(baselineBatches));
});

test.for([PER_SEQUENCE_KV, UNIFIED_KV])(
  "a shared prefix is prefilled once, and each batch is sorted by sequence id (unified: $isUnifiedKv)",
  async (config) => {
    const requests = generateShortRequests().map((request) => ({
      ...request,
      prompts: request.prompts.map((prompt) => [99 as Token, ...prompt]),
    }));
    const batches = await runScheduler({ ...config, maxRunningRequests: 5 }, requests);
    expect(batches.flat().filter(({ startPosition }) => startPosition === 0)).toHaveLength(requests.length);
    const idsByBatch = batches.map((batch) => batch.map(({ sequenceId }) => sequenceId));
    expect(idsByBatch).toEqual(idsByBatch.map((ids) => ids.toSorted((a, b) => a - b)));
    expect(Math.max(...idsByBatch.map(({ length }) => length))).toBeGreaterThanOrEqual(5);
  },
);

test("with a tile size of 4, a large decode batch is a multiple of 4", async () => {
  const config: BatchingConfig = { ...UNIFIED_KV, maxRunningRequests: 5, prefillMode: "separate", maxDraftTokens: 0 };
  const batches = await runScheduler(config, generateShortRequests(), 4);
  const decodeBatches = batches.filter((batch) => batch.length > 4 && batch.every(({ tokens }) => tokens.length === 1));
  expect(decodeBatches.length).toBeGreaterThan(10);
  expect(decodeBatches.filter(({ length }) => length % 4 > 0)).toEqual([]);
});

test("admission, progress reports and results overlap a running step", async () => {
  const config = { ...UNIFIED_KV, maxRunningRequests: 5 };
  const cache = createCache(config);
  const forward = cache.forward.bind(cache);
  let isRunning = false;
  cache.forward = async (batch) => {
    isRunning = true;
    await setImmediate();
    isRunning = false;
    return forward(batch);
  };
  const waiting = generateShortRequests();
  const overlaps: boolean[] = [];
  const recordOverlap = () => {
    if (waiting.length > 0) overlaps.push(isRunning);
  };
  const takeRequest = () => {
    if (cache.batches.length > 0) recordOverlap();
    return waiting.shift();
  };
  const scheduler = new Scheduler(cache, config, isEndToken);
  for await (const _ of scheduler.run({ takeRequest, onProgress: async () => recordOverlap() })) recordOverlap();
  expect(new Set(overlaps)).toEqual(new Set([true]));
});

test.for([
  ["continues the longest match", "1234567" + "923000" + "123", "456"],
  ["needs a match of two tokens", "1231", ""],
  ["stops at the end of the sequence", "1212", "12"],
  ["is empty for an empty sequence", "", ""],
] as const)("a draft %s", ([, digits, expected]) => {
  const proposer = new DraftProposer(Array.from(digits, Number) as Token[]);
  expect(proposer.proposeTokens(3).join("")).toBe(expected);
});
