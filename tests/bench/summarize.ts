// With a GPU: npm run bench -- summarize --model mistral-7b-instruct-v0.2.Q4_K_M.gguf --notes 96 --backend vulkan --memory 12
import { join } from "node:path";
import type { Token } from "node-llama-cpp";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import type { BatchSlice } from "../../main/models/llama/kv-cache.ts";
import { autotuneAndCache } from "../../main/summarize/llm/autotune-cache.ts";
import {
  PER_SEQUENCE_KV,
  formatBatchingConfig,
  type BatchingConfig,
} from "../../main/summarize/llm/batching-config.ts";
import { generateCompletions } from "../../main/summarize/llm/generate.ts";
import { type LanguageModel, loadLanguageModel } from "../../main/summarize/llm/language-model.ts";
import {
  createLanguageModelSummarizer,
  MIN_AUTOTUNE_NOTE_COUNT,
  buildRequestProfile,
} from "../../main/summarize/llm/summarizer.ts";
import { DEFAULT_PROMPTS, buildPrompt } from "../../main/summarize/prompts.ts";
import { readPublicTexts } from "./large-extract.ts";
import { listServerConfigs, timeLlamaServer } from "./llama-server-peer.ts";
import { type Benchmark, PROJECT_ROOT, measureSeconds } from "./measure.ts";

/** Concatenates visit notes to lengths spread evenly from 2,000 tokens to 10,000, or to what the model's context holds. */
function buildLongNotes(
  { tokenizer, maxSequenceLength }: LanguageModel,
  noteCount: number,
  maxTokens: number,
): string[] {
  const random = new SeededRandom("bench");
  const visitNotes = readPublicTexts("aci-bench");
  const maxLength = Math.min(10_000, maxSequenceLength - maxTokens - 400);
  return Array.from({ length: noteCount }, (_, index) => {
    const tokens = tokenizer.tokenize(random.toShuffled(visitNotes).slice(0, 30).join("\n\n"));
    return tokenizer.detokenize(tokens.slice(0, maxLength - ((maxLength - 2000) * (index + 0.5)) / noteCount));
  });
}

interface StepCounters {
  /** As llama-server counts them: with each end-of-generation token. */
  tokenCount: number;
  stepCount: number;
  /** Time in which the device had a step to run. */
  stepSeconds: number;
}

interface SummarizeRunResult extends Partial<StepCounters> {
  loadSeconds?: number;
  runSeconds: number;
  tokenCount: number;
}

/** Returns a copy of `model` that counts its steps and its generated tokens. */
function instrumentModel(model: LanguageModel): { instrumentedModel: LanguageModel; counters: StepCounters } {
  const counters = { tokenCount: 0, stepCount: 0, stepSeconds: 0 };
  const { memoryPlanner } = model;
  const allocateKvCache: typeof memoryPlanner.allocateKvCache = async (sizeRange) => {
    const allocation = await memoryPlanner.allocateKvCache(sizeRange);
    const forward = async (batch: BatchSlice[]) => {
      const startMs = performance.now();
      const logits = await allocation.cache.forward(batch);
      counters.stepCount++;
      counters.stepSeconds += (performance.now() - startMs) / 1000;
      return logits;
    };
    return { ...allocation, cache: { ...allocation.cache, forward } };
  };
  const isEndToken = (token: Token) => {
    counters.tokenCount++;
    return model.isEndToken(token);
  };
  const instrumentedPlanner = new Proxy(memoryPlanner, {
    get(target, key: keyof typeof memoryPlanner) {
      const member = key === "allocateKvCache" ? allocateKvCache : target[key];
      return typeof member === "function" ? member.bind(target) : member;
    },
  });
  return { instrumentedModel: { ...model, isEndToken, memoryPlanner: instrumentedPlanner }, counters };
}

/** Runs each request to its end, without loop detection. */
async function timeConfig(model: LanguageModel, config: BatchingConfig, notes: Token[][][], maxTokens: number) {
  const { instrumentedModel, counters } = instrumentModel(model);
  const requests = notes.map((prompts) => ({
    characterCount: prompts[0]!.length,
    tokenize: () => ({ prompts, maxTokens }),
  }));
  const runSeconds = await measureSeconds(() =>
    Array.fromAsync(
      generateCompletions(instrumentedModel, config, { requests, maxPromptsPerRequest: notes[0]!.length }),
    ),
  );
  return { ...counters, runSeconds };
}

/** Summarizes as a job does, tokenization included, but stores nothing. */
async function timeJob(modelPath: string, texts: string[], maxTokens: number): Promise<SummarizeRunResult> {
  const startMs = performance.now();
  const { instrumentedModel, counters } = instrumentModel(await loadLanguageModel(modelPath));
  await using summarizer = createLanguageModelSummarizer(instrumentedModel, DEFAULT_PROMPTS, maxTokens);
  const loadSeconds = (performance.now() - startMs) / 1000;
  const { aspects } = DEFAULT_PROMPTS;
  const notes = texts.map((text, bodyId) => ({ bodyId, length: text.length, aspects, readText: () => text }));
  const runSeconds = await measureSeconds(() =>
    Array.fromAsync(summarizer.summarize(notes, { maxConcurrentNotes: 32, onNoteStarted() {}, async onProgress() {} })),
  );
  return { ...counters, loadSeconds, runSeconds };
}

function formatRunResult({ loadSeconds, runSeconds, tokenCount, stepCount, stepSeconds }: SummarizeRunResult): string {
  const parts = [`${runSeconds.toFixed(1)} s`, `${tokenCount} tokens`];
  if (loadSeconds !== undefined) parts.push(`loading ${loadSeconds.toFixed(1)} s`);
  if (stepSeconds !== undefined) {
    const idleSeconds = runSeconds - stepSeconds;
    const idleMicroseconds = (1e6 * idleSeconds) / tokenCount;
    parts.push(
      `${stepCount} steps`,
      `${idleSeconds.toFixed(2)} s between steps (${idleMicroseconds.toFixed(0)} µs per token)`,
    );
  }
  return parts.join(", ");
}

/** Autotunes, and prints each estimate. With `runsEachConfig`, each config also summarizes all notes, for its real time. */
async function printEstimates(
  model: LanguageModel,
  texts: string[],
  notes: Token[][][],
  maxTokens: number,
  runsEachConfig: boolean,
) {
  const medianText = texts.toSorted((a, b) => a.length - b.length)[texts.length >> 1]!;
  const startMs = performance.now();
  const { estimates } = await autotuneAndCache(
    model,
    buildRequestProfile(model, DEFAULT_PROMPTS, maxTokens, medianText),
    new ProgressReporter(),
  );
  console.log(`Autotuning took ${((performance.now() - startMs) / 1000).toFixed(0)} s`);
  for (const { config, secondsPerNote } of estimates) {
    const result = runsEachConfig ? await timeConfig(model, config, notes, maxTokens) : undefined;
    const measured = result ? `, measured ${(result.runSeconds / notes.length).toFixed(2)}` : "";
    console.log(`  ${formatBatchingConfig(config)}: estimated ${secondsPerNote.toFixed(2)} s per note${measured}`);
  }
}

/**
 * `--peers` is a list of: `one` (one prompt at a time), `layouts` (each batching config that autotuning estimates), `server`
 * (each configuration of llama-server) or the name of one configuration; or `none`.
 * `--workload visits` takes the visit notes as they are. Speeds compare times without loading.
 */
const runBenchmark: Benchmark = async (_, flags) => {
  Object.assign(process.env, { TRIPTYCH_BACKEND: flags.backend ?? "", TRIPTYCH_MEMORY_GB: flags.memory ?? "" });
  const modelPath = flags.model ?? join(PROJECT_ROOT, "models/SmolLM2-135M-Instruct.Q8_0.gguf");
  const noteCount = Number(flags.notes ?? 16);
  const maxTokens = Number(flags.tokens ?? 300);
  const peers = new Set((flags.peers ?? "one,layouts,server").split(","));
  const model = await loadLanguageModel(modelPath);
  const texts =
    flags.workload === "visits"
      ? readPublicTexts("aci-bench").slice(0, noteCount)
      : buildLongNotes(model, noteCount, maxTokens);
  const notes = texts.map((text) =>
    DEFAULT_PROMPTS.aspects.map(({ instruction }) =>
      model.tokenizeChat(buildPrompt(DEFAULT_PROMPTS, text, instruction)),
    ),
  );
  const serverConfigs = await listServerConfigs(model, notes, maxTokens);
  console.log(`${noteCount} notes through ${model.name} on ${model.device}`);

  // A site autotunes once, and a smaller job does not autotune at all.
  if (noteCount >= MIN_AUTOTUNE_NOTE_COUNT) await printEstimates(model, texts, notes, maxTokens, peers.has("layouts"));
  const singlePrompts = notes.flat().map((prompt) => [prompt]);
  const unbatched = peers.has("one")
    ? await timeConfig(model, { ...PER_SEQUENCE_KV, maxRunningRequests: 1 }, singlePrompts, maxTokens)
    : undefined;
  await model[Symbol.asyncDispose]();

  const job = await timeJob(modelPath, texts, maxTokens);
  console.log(`Triptych: ${formatRunResult(job)}; ${(job.runSeconds / noteCount).toFixed(2)} s per note`);
  const printPeer = (name: string, result: SummarizeRunResult) =>
    console.log(`${name}: ${formatRunResult(result)} (${(result.runSeconds / job.runSeconds).toFixed(2)}×)`);
  if (unbatched) printPeer("One prompt at a time", unbatched);
  for (const config of serverConfigs.filter(({ name }) => peers.has("server") || peers.has(name)))
    printPeer(`${config.name} (${config.slotCount} slots)`, await timeLlamaServer(modelPath, config, notes, maxTokens));
};
export default runBenchmark;
