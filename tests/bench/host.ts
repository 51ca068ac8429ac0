// Times the host's work between steps. It needs no GPU: the real tokenizer and scheduler run over a simulated device.
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { SeededRandom } from "../../main/lib/random.ts";
import type { BatchSlice } from "../../main/models/llama/kv-cache.ts";
import { loadLanguageModel } from "../../main/summarize/llm/language-model.ts";
import { createLanguageModelSummarizer } from "../../main/summarize/llm/summarizer.ts";
import { DEFAULT_PROMPTS } from "../../main/summarize/prompts.ts";
import { readPublicTexts } from "./large-extract.ts";
import { type Benchmark, PROJECT_ROOT } from "./measure.ts";

/** A decode step of Mistral-7B on an H100 under CUDA. */
const STEP_MS = 16;
const VOCABULARY_SIZE = 32_000;
/** The logits must not stay in the CPU's cache. */
const LOGIT_ROW_COUNT = 1500;
/** Control tokens come first in a vocabulary, and would end a summary. */
const CONTROL_TOKEN_COUNT = 259;
const MAX_CONCURRENT_NOTES = 20;

const runBenchmark: Benchmark = async (_, flags) => {
  const model = await loadLanguageModel(flags.model ?? join(PROJECT_ROOT, "models/SmolLM2-135M-Instruct.Q8_0.gguf"));
  const random = new SeededRandom("host");
  const logits = Float32Array.from({ length: VOCABULARY_SIZE * LOGIT_ROW_COUNT }, (_, index) =>
    index % VOCABULARY_SIZE < CONTROL_TOKEN_COUNT ? -1 : random.nextInteger(0, 2 ** 20),
  );
  let rowCount = 0;
  const getNextRow = () => {
    const offset = (rowCount++ % LOGIT_ROW_COUNT) * VOCABULARY_SIZE;
    return logits.subarray(offset, offset + VOCABULARY_SIZE);
  };
  let idleMs = 0;
  let stepEndMs: number | undefined;
  const forward = async (batch: BatchSlice[]) => {
    idleMs += performance.now() - (stepEndMs ?? performance.now());
    await setTimeout(STEP_MS);
    const logitsBySlice = batch.map(({ outputCount }) => Array.from({ length: outputCount }, getNextRow));
    stepEndMs = performance.now();
    return logitsBySlice;
  };
  const allocateKvCache = model.memoryPlanner.allocateKvCache.bind(model.memoryPlanner);
  model.memoryPlanner.allocateKvCache = async (sizeRange) => {
    const allocation = await allocateKvCache(sizeRange);
    return {
      ...allocation,
      cache: { ...allocation.cache, tileSize: 1, forward, forkSequence() {}, truncateSequence: () => true },
    };
  };
  let tokenCount = 0;
  const isEndToken: typeof model.isEndToken = (token) => {
    tokenCount++;
    return model.isEndToken(token);
  };
  await using summarizer = createLanguageModelSummarizer({ ...model, isEndToken, usesGpu: true }, DEFAULT_PROMPTS, 300);
  const notes = readPublicTexts("aci-bench")
    .slice(0, Number(flags.notes ?? 64))
    .map((text, bodyId) => ({ bodyId, length: text.length, aspects: DEFAULT_PROMPTS.aspects, readText: () => text }));
  await Array.fromAsync(
    summarizer.summarize(notes, {
      maxConcurrentNotes: MAX_CONCURRENT_NOTES,
      onNoteStarted() {},
      async onProgress() {},
    }),
  );
  console.log(`${tokenCount} tokens: ${((1000 * idleMs) / tokenCount).toFixed(0)} µs per token between steps`);
};
export default runBenchmark;
