// Checks batched generation on llama.cpp against the logits of each sequence on its own.
import type { Token } from "node-llama-cpp";
import { expect } from "vitest";
import { SeededRandom } from "../../main/lib/random.ts";
import { MAX_BATCH_TOKENS } from "../../main/models/llama/kv-cache.ts";
import { type BatchingConfig, PER_SEQUENCE_KV } from "../../main/summarize/llm/batching-config.ts";
import { generateCompletions, getKvCacheSizeRange } from "../../main/summarize/llm/generate.ts";
import type { LanguageModel } from "../../main/summarize/llm/language-model.ts";
import type { GenerationRequest } from "../../main/summarize/llm/request.ts";

/** A batch's shape changes the rounding, so a token whose logit is this close to the maximum also counts as greedy. */
export const LOGIT_TOLERANCE = 0.15;

const BOS_TOKEN = 1 as Token;
const SUFFIX_LENGTHS = [3, 12, 6];
const REFERENCE_CELL_COUNT = 4096;

/** The prompts consist of the letter tokens of `SMALL_VOCABULARY`. */
export function generateRequests(requestCount: number, maxNoteLength: number, maxTokens: number): GenerationRequest[] {
  const random = new SeededRandom("requests");
  const generateTokens = (length: number) => Array.from({ length }, () => random.nextInteger(259, 311) as Token);
  return Array.from({ length: requestCount }, () => {
    const prefix = [BOS_TOKEN, ...generateTokens(random.nextInteger(maxNoteLength >> 2, maxNoteLength))];
    return { prompts: SUFFIX_LENGTHS.map((length) => [...prefix, ...generateTokens(length)]), maxTokens };
  });
}

/**
 * Generates for all requests together, and then prefills each prompt with its output alone.
 * Returns the largest amount by which an output token's logit is then below the maximum.
 */
export async function measureMaxLogitGap(
  model: LanguageModel,
  config: BatchingConfig,
  requests: GenerationRequest[],
): Promise<number> {
  const results = await Array.fromAsync(
    generateCompletions(model, config, {
      requests: requests.map((request) => ({ characterCount: request.prompts[0]!.length, tokenize: () => request })),
      maxPromptsPerRequest: SUFFIX_LENGTHS.length,
    }),
  );
  expect(results).toHaveLength(requests.length);
  using allocation = await model.memoryPlanner.allocateKvCache(
    getKvCacheSizeRange({ ...PER_SEQUENCE_KV, maxRunningRequests: 1 }, REFERENCE_CELL_COUNT, 1),
  );
  let maxGap = 0;
  for (const [{ prompts }, completions] of results) {
    for (const [promptIndex, prompt] of prompts.entries()) {
      const sequence = [...prompt, ...completions![promptIndex]!.outputTokens];
      for (let startPosition = 0; startPosition < sequence.length - 1; startPosition += MAX_BATCH_TOKENS) {
        const tokens = sequence.slice(startPosition, Math.min(startPosition + MAX_BATCH_TOKENS, sequence.length - 1));
        const slice = { sequenceId: 0, startPosition, tokens, outputCount: tokens.length };
        for (const [offset, logits] of (await allocation.cache.forward([slice])).flat().entries()) {
          const nextPosition = startPosition + offset + 1;
          if (nextPosition >= prompt.length)
            maxGap = Math.max(maxGap, Math.max(...logits) - logits[sequence[nextPosition]!]!);
        }
      }
      allocation.cache.truncateSequence(0, 0);
    }
  }
  return maxGap;
}
