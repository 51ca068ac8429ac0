import type { Token } from "node-llama-cpp";
import { expect, test } from "vitest";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { getCudaAdvice, getReservedBytes, type GpuDevice, selectGpu } from "../../main/models/llama/gpu-device.ts";
import { MemoryPlanner } from "../../main/models/llama/memory-planner.ts";
import { autotune } from "../../main/summarize/llm/autotune.ts";
import { type BatchingConfig, PER_SEQUENCE_KV, UNIFIED_KV } from "../../main/summarize/llm/batching-config.ts";
import { generateCompletions } from "../../main/summarize/llm/generate.ts";
import type { LanguageModel } from "../../main/summarize/llm/language-model.ts";
import { GIB, isEndToken, MISTRAL, SimulatedMachine, type SimulatedModel } from "../support/simulated-machine.ts";

/** Repeats the prompt's first token, which identifies the note. */
const MODEL: SimulatedModel = {
  vocabularySize: 200,
  maxRollbackLength: Infinity,
  predictNextToken: (tokens) => tokens[0]!,
};
const INTEGRATED_GPU: GpuDevice = {
  index: 0,
  name: "Intel UHD",
  isIntegrated: true,
  getMemory: () => ({ free: 30 * GIB, total: 32 * GIB }),
};
const SUFFIX_LENGTHS = [24, 230, 80];
const MAX_TOKENS = 3;
const DEFAULT_NOTE_LENGTHS = Array.from({ length: 40 }, (_, index) => 2000 + 200 * index);
const ALL_CORRECT = DEFAULT_NOTE_LENGTHS.map(() => true);
const CASES = [8, 12, 16, 24].flatMap((gpuGib) => [PER_SEQUENCE_KV, UNIFIED_KV].map((config) => ({ gpuGib, config })));

/** Returns, in order of completion, whether each note's outputs are correct, or undefined for a note that is too long. */
async function generateOnMachine(
  machine: SimulatedMachine,
  config: BatchingConfig,
  { noteLengths = DEFAULT_NOTE_LENGTHS, onNoteFinished = (_finishedCount: number) => {} } = {},
) {
  using memoryPlanner = new MemoryPlanner(machine, "Mistral");
  await memoryPlanner.loadWeights();
  const engine = { memoryPlanner, maxSequenceLength: await memoryPlanner.findMaxSequenceLength(), isEndToken };
  const requests = noteLengths.map((noteLength, index) => {
    const noteToken = (index + 1) as Token;
    const buildPrompt = (suffixLength: number) =>
      Array<Token>(noteLength + suffixLength)
        .fill(noteToken)
        .fill(suffixLength as Token, noteLength);
    return {
      characterCount: 4 * noteLength,
      tokenize: () => ({ noteToken, maxTokens: MAX_TOKENS, prompts: SUFFIX_LENGTHS.map(buildPrompt) }),
    };
  });
  const outcomes: (boolean | undefined)[] = [];
  const workload = { requests, maxPromptsPerRequest: SUFFIX_LENGTHS.length };
  for await (const [{ noteToken }, completions] of generateCompletions(engine, config, workload)) {
    const expected = Array(MAX_TOKENS).fill(noteToken).join();
    outcomes.push(completions?.every(({ outputTokens }) => outputTokens.join() === expected));
    onNoteFinished(outcomes.length);
  }
  return outcomes;
}

test.for(CASES)(
  "a GPU of $gpuGib GB is filled up to its budget, with or without an integrated GPU (unified: $config.isUnifiedKv)",
  async ({ gpuGib, config }) => {
    for (const otherGpus of [[], [INTEGRATED_GPU]]) {
      const machine = new SimulatedMachine(gpuGib, MODEL);
      machine.gpu = selectGpu([...otherGpus, machine.gpu!]);
      expect(await generateOnMachine(machine, config)).toEqual(ALL_CORRECT);
      expect(machine).toMatchObject({
        failedAllocationCount: 0,
        loadedLayerCounts: [MISTRAL.layerCount],
        allocatedBytes: 0,
      });
      const budgetBytes = gpuGib * GIB - machine.externalBytes - getReservedBytes(gpuGib * GIB);
      expect(machine.peakAllocatedBytes).toBeLessThanOrEqual(budgetBytes);
      expect(machine.peakAllocatedBytes).toBeGreaterThan(budgetBytes - (config.isUnifiedKv ? 0.1 : 1.5) * GIB);
    }
  },
);

test.for(CASES)(
  "on $gpuGib GB, memory use shrinks while another program needs the memory, and grows back (unified: $config.isUnifiedKv)",
  async ({ gpuGib, config }) => {
    const machine = new SimulatedMachine(gpuGib, MODEL);
    const allocatedBytes: number[] = [];
    const onNoteFinished = (finishedCount: number) => {
      if (finishedCount === 3) machine.externalBytes = (gpuGib - 4) * GIB;
      if (finishedCount === 60) machine.externalBytes = 0.5 * GIB;
      allocatedBytes.push(machine.allocatedBytes);
    };
    const noteLengths = Array<number>(100).fill(6000);
    expect(await generateOnMachine(machine, config, { noteLengths, onNoteFinished })).toEqual(Array(100).fill(true));
    expect(allocatedBytes[55]).toBeLessThan(4 * GIB - getReservedBytes(gpuGib * GIB));
    expect(allocatedBytes[75]).toBe(allocatedBytes[0]);
    expect(machine.failedAllocationCount).toBe(0);
    expect(machine.loadedLayerCounts).toEqual([MISTRAL.layerCount, expect.any(Number), MISTRAL.layerCount]);
  },
);

test.for([PER_SEQUENCE_KV, UNIFIED_KV])(
  "a failed allocation is retried with a smaller cache, without reloading the weights (unified: $isUnifiedKv)",
  async (config) => {
    const machine = Object.assign(new SimulatedMachine(12, MODEL), { unreportedBytes: 2.5 * GIB });
    expect(await generateOnMachine(machine, config)).toEqual(ALL_CORRECT);
    expect(machine.failedAllocationCount).toBeGreaterThan(0);
    expect(machine.loadedLayerCounts).toEqual([MISTRAL.layerCount]);
  },
);

test("a small GPU gets as many layers as fit", async () => {
  const machine = new SimulatedMachine(6, MODEL);
  expect(await generateOnMachine(machine, UNIFIED_KV)).toEqual(ALL_CORRECT);
  expect(machine).toMatchObject({ loadedLayerCounts: [27], failedAllocationCount: 0 });
});

test("the user's memory limit replaces the GPU's size", async () => {
  const machine = Object.assign(new SimulatedMachine(24, MODEL), { maxMemoryBytes: 12 * GIB });
  expect(await generateOnMachine(machine, UNIFIED_KV)).toEqual(ALL_CORRECT);
  expect(machine.peakAllocatedBytes / GIB).toBeCloseTo(12 * 0.92, 1);
});

test("a model runs on the CPU when the GPU is full", async () => {
  const machine = Object.assign(new SimulatedMachine(8, MODEL), { externalBytes: 8 * GIB });
  expect(await generateOnMachine(machine, UNIFIED_KV)).toEqual(ALL_CORRECT);
  expect(machine.loadedLayerCounts).toEqual([0]);
});

test("a note that is too long for a unified cache gets a per-sequence one, and a still longer note no completion", async () => {
  const machine = new SimulatedMachine(8, MODEL);
  const noteLengths = [30_000, 18_900, 3000, 3000];
  expect(await generateOnMachine(machine, UNIFIED_KV, { noteLengths })).toEqual([undefined, true, true, true]);
  expect(machine.caches.map(({ shape }) => shape.isUnified)).toEqual([false, true]);
  expect(machine.loadedLayerCounts).toEqual([MISTRAL.layerCount]);
});

test.for([
  { gpuGib: 8, expected: true },
  { gpuGib: 80, expected: false },
])(
  "autotuning measures a q8_0 KV cache only where memory limits the batch: $gpuGib GB",
  async ({ gpuGib, expected }) => {
    using memoryPlanner = new MemoryPlanner(new SimulatedMachine(gpuGib, { ...MODEL, vocabularySize: 2 }), "Mistral");
    await memoryPlanner.loadWeights();
    const model = { memoryPlanner, usesGpu: true, tokenizeChat: () => [1] } as unknown as LanguageModel;
    const profile = { sharedPrefixLength: 3000, suffixLengths: SUFFIX_LENGTHS, maxTokens: 512 };
    const estimates = await autotune(model, profile, new ProgressReporter());
    expect(estimates.some(({ config }) => config.isQuantizedKv)).toBe(expected);
  },
);

test("the dedicated GPU with the most memory is selected", () => {
  const smallGpu = new SimulatedMachine(8, MODEL).gpu!;
  const largeGpu = new SimulatedMachine(16, MODEL).gpu!;
  expect(selectGpu([INTEGRATED_GPU, smallGpu, largeGpu])).toBe(largeGpu);
  expect(selectGpu([INTEGRATED_GPU])).toBe(INTEGRATED_GPU);
  expect(selectGpu([])).toBeUndefined();
});

test("the CUDA advice depends on the GPU, the backend and the pack", () => {
  const { gpu } = new SimulatedMachine(8, MODEL);
  expect(getCudaAdvice(gpu, "vulkan", false)).toContain("models fetch cuda");
  expect(getCudaAdvice(gpu, "vulkan", true)).toContain("Update the driver");
  expect(getCudaAdvice(gpu, "cuda", true)).toContain("is in use");
  expect(getCudaAdvice(INTEGRATED_GPU, "vulkan", false)).toContain("has no effect");
});
