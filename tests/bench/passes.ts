// Counts the forward passes per note for Mistral-7B, with the KV cache that fits on a GPU of each size.
// It needs no GPU: the real scheduler runs on a simulated KV cache, and the model's outputs are scripted.
import type { Token } from "node-llama-cpp";
import { sum } from "simple-statistics";
import { SeededRandom } from "../../main/lib/random.ts";
import { getReservedBytes } from "../../main/models/llama/gpu-device.ts";
import { MemoryPlanner } from "../../main/models/llama/memory-planner.ts";
import { type BatchingConfig, PER_SEQUENCE_KV, UNIFIED_KV } from "../../main/summarize/llm/batching-config.ts";
import { generateCompletions } from "../../main/summarize/llm/generate.ts";
import {
  END_TOKEN,
  GIB,
  isEndToken,
  MISTRAL,
  SimulatedMachine,
  type SimulatedModel,
} from "../support/simulated-machine.ts";
import type { Benchmark } from "./measure.ts";

/** The memory that is left for the KV cache, by GPU size, both in GiB. */
const KV_CACHE_GIB_BY_GPU = { 8: 2, 12: 6, 16: 10, 24: 17 };
const SIMULATED_GPU_GIB = 80;
const INSTRUCTION_LENGTHS = [24, 230, 80];
const MEAN_SUMMARY_LENGTH = 300;
const VOCABULARY_SIZE = 4000;
/** A summary alternates runs of novel and of copied tokens. These lengths give the draft acceptance of real summaries. */
const NOVEL_RUN_LENGTHS = [1, 4] as const;
const COPIED_RUN_LENGTHS = [2, 10] as const;

interface ScriptedNote {
  /** The first token is the note's index. */
  noteTokens: Token[];
  /** The token after the note is the aspect's index plus 1. */
  prompts: Token[][];
  summaries: Token[][];
}

/** Returns a note of 2,000 to 10,000 tokens, with three summaries of 900 tokens in total. */
function generateNote(noteIndex: number): ScriptedNote {
  const random = new SeededRandom("passes", noteIndex);
  const generateTokens = (length: number) =>
    Array.from({ length }, () => random.nextInteger(1, VOCABULARY_SIZE - 1) as Token);
  // Multiples of the golden ratio spread the lengths evenly.
  const noteLength = Math.round(2000 + 8000 * ((0.5 + noteIndex * 0.618034) % 1));
  const noteTokens = [noteIndex as Token, ...generateTokens(noteLength)];
  const firstDeviation = random.nextInteger(-75, 75);
  const secondDeviation = random.nextInteger(-75, 75);
  const summaries = [firstDeviation, secondDeviation, -firstDeviation - secondDeviation].map((deviation) => {
    const length = MEAN_SUMMARY_LENGTH + deviation;
    const summary: Token[] = [];
    while (summary.length < length) {
      const copyStart = random.nextInteger(1, noteTokens.length - 20);
      summary.push(
        ...generateTokens(random.nextInteger(...NOVEL_RUN_LENGTHS)),
        ...noteTokens.slice(copyStart, copyStart + random.nextInteger(...COPIED_RUN_LENGTHS)),
      );
    }
    return summary.slice(0, length);
  });
  const prompts = INSTRUCTION_LENGTHS.map((length, aspectIndex) => [
    ...noteTokens,
    (aspectIndex + 1) as Token,
    ...generateTokens(length - 1),
  ]);
  return { noteTokens, prompts, summaries };
}

async function simulateRun(notes: ScriptedNote[], cacheGib: number, config: BatchingConfig) {
  const model: SimulatedModel = {
    vocabularySize: VOCABULARY_SIZE,
    maxRollbackLength: Infinity,
    predictNextToken(tokens) {
      const { noteTokens, prompts, summaries } = notes[tokens[0]!]!;
      const aspectIndex = tokens[noteTokens.length]! - 1;
      return summaries[aspectIndex]![tokens.length - prompts[aspectIndex]!.length] ?? END_TOKEN;
    },
  };
  // Only KV cells take memory here, and other programs leave exactly `cacheGib` for them.
  const machine = new SimulatedMachine(SIMULATED_GPU_GIB, model);
  machine.estimateWeights = async () => ({ gpuBytes: 0, systemBytes: 0 });
  machine.estimateKvCache = async (_, { isUnified, sequenceCount, cellCount }) => ({
    gpuBytes: MISTRAL.cellBytes * cellCount * (isUnified ? 1 : sequenceCount),
    systemBytes: 0,
  });
  const totalBytes = SIMULATED_GPU_GIB * GIB;
  machine.externalBytes = totalBytes - getReservedBytes(totalBytes) - cacheGib * GIB - 1;
  using memoryPlanner = new MemoryPlanner(machine, "the scripted model");
  await memoryPlanner.loadWeights();
  const requests = notes.map(({ noteTokens, prompts }) => ({
    characterCount: noteTokens.length,
    tokenize: () => ({ prompts, maxTokens: 512 }),
  }));
  const engine = { memoryPlanner, maxSequenceLength: 16_384, isEndToken };
  await Array.fromAsync(
    generateCompletions(engine, config, { requests, maxPromptsPerRequest: INSTRUCTION_LENGTHS.length }),
  );
  const batches = machine.caches.flatMap((cache) => cache.batches);
  const decodeSlices = batches.flat().filter(({ tokens, outputCount }) => outputCount === tokens.length);
  return {
    passesPerNote: batches.length / notes.length,
    outputTokensPerDecode: (INSTRUCTION_LENGTHS.length * MEAN_SUMMARY_LENGTH * notes.length) / decodeSlices.length,
    inputTokensPerDecode: sum(decodeSlices.map(({ tokens }) => tokens.length)) / decodeSlices.length,
  };
}

const runBenchmark: Benchmark = async (_, flags) => {
  const notes = Array.from({ length: Number(flags.notes ?? 96) }, (_, noteIndex) => generateNote(noteIndex));
  for (const [gpuGib, cacheGib] of Object.entries(KV_CACHE_GIB_BY_GPU)) {
    const perSequence = await simulateRun(notes, cacheGib, PER_SEQUENCE_KV);
    const unified = await simulateRun(notes, cacheGib, { ...UNIFIED_KV, maxDraftTokens: 0 });
    const speculative = await simulateRun(notes, cacheGib, UNIFIED_KV);
    const passRatio = speculative.passesPerNote / perSequence.passesPerNote;
    console.log(
      `${gpuGib} GB, forward passes per note: per-sequence KV cache ${perSequence.passesPerNote.toFixed(0)}; ` +
        `unified KV cache ${unified.passesPerNote.toFixed(0)}; ` +
        `with draft tokens ${speculative.passesPerNote.toFixed(1)} (${passRatio.toFixed(2)} of the first), ` +
        `at ${speculative.outputTokensPerDecode.toFixed(2)} output tokens for ${speculative.inputTokensPerDecode.toFixed(1)} input tokens per decode`,
    );
  }
};
export default runBenchmark;
