// Runs the scheduler on llama.cpp, with random models that have full attention, a sliding window or a recurrent state.
import { expect, test, vi } from "vitest";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { LlamaBindings } from "../../main/models/llama/ffi.ts";
import { openRuntime } from "../../main/models/llama/runtime.ts";
import { autotune } from "../../main/summarize/llm/autotune.ts";
import {
  type BatchingConfig,
  formatBatchingConfig,
  PER_SEQUENCE_KV,
  UNIFIED_KV,
} from "../../main/summarize/llm/batching-config.ts";
import { loadLanguageModel } from "../../main/summarize/llm/language-model.ts";
import { generateRequests, LOGIT_TOLERANCE, measureMaxLogitGap } from "../support/greedy-reference.ts";
import { requireSmallModel } from "../support/prerequisites.ts";
import { createTinyLanguageModel } from "../support/tiny-models.ts";

const CONFIGS: BatchingConfig[] = [
  { ...PER_SEQUENCE_KV, maxRunningRequests: 5 },
  { ...UNIFIED_KV, maxRunningRequests: 5 },
  { ...UNIFIED_KV, maxRunningRequests: 5, prefillMode: "separate", maxDraftTokens: 0 },
];
const CASES = (["llama", "gemma3", "mamba"] as const).flatMap((architecture) =>
  CONFIGS.map((config) => ({ architecture, configName: formatBatchingConfig(config), config })),
);

test.for(CASES)(
  "batched requests get their greedy outputs: $architecture, $configName",
  async ({ architecture, config }) => {
    await using model = await loadLanguageModel(
      await createTinyLanguageModel({ architecture, generatesEndToken: true }),
    );
    expect(await measureMaxLogitGap(model, config, generateRequests(16, 200, 40))).toBeLessThan(LOGIT_TOLERANCE);
  },
);

test.for([PER_SEQUENCE_KV, UNIFIED_KV])(
  "a prompt gets its whole sliding window after another has generated 1,300 tokens (unified: $isUnifiedKv)",
  async (config) => {
    await using model = await loadLanguageModel(await createTinyLanguageModel({ architecture: "gemma3" }));
    expect(await measureMaxLogitGap(model, config, generateRequests(1, 400, 1300))).toBeLessThan(LOGIT_TOLERANCE);
  },
);

test.for(["gemma3", "mamba"] as const)(
  "autotuning on %s measures a per-sequence KV cache, and draft tokens unless the model is recurrent",
  async (architecture) => {
    await using model = await loadLanguageModel(await createTinyLanguageModel({ architecture }));
    const profile = { sharedPrefixLength: 1500, suffixLengths: [3, 12, 6], maxTokens: 1 };
    const estimates = await autotune(model, profile, new ProgressReporter());
    expect(estimates.map(({ config }) => config)).toContainEqual(PER_SEQUENCE_KV);
    expect(estimates.some(({ config }) => config.maxDraftTokens > 0)).toBe(architecture !== "mamba");
    expect(estimates.every(({ secondsPerNote }) => Number.isFinite(secondsPerNote))).toBe(true);
  },
);

test("a q8_0 KV cache gives greedy outputs, up to its rounding", async ({ skip }) => {
  await using model = await loadLanguageModel(requireSmallModel(skip, "summarizer"));
  expect(await model.memoryPlanner.supportsQuantizedKv()).toBe(true);
  const config = { ...UNIFIED_KV, maxRunningRequests: 5, isQuantizedKv: true };
  expect(await measureMaxLogitGap(model, config, generateRequests(2, 60, 10))).toBeLessThan(4 * LOGIT_TOLERANCE);
});

test("a model with a head dimension of 16 gets no q8_0 KV cache", async () => {
  await using model = await loadLanguageModel(await createTinyLanguageModel());
  expect(await model.memoryPlanner.supportsQuantizedKv()).toBe(false);
});

test("another release of llama.cpp is rejected before any call into it", async () => {
  await using llama = (await openRuntime()).llama;
  const llamaCppRelease = { repo: "", release: "v0.4.0" };
  expect(() => new LlamaBindings({ gpu: llama.gpu, maxThreads: 1, llamaCppRelease })).toThrow(/Install Triptych again/);
});

test("a requested backend that finds no GPU is an error", async () => {
  vi.stubEnv("TRIPTYCH_BACKEND", "cuda");
  vi.stubEnv("CUDA_VISIBLE_DEVICES", "-1");
  await expect(openRuntime()).rejects.toThrow(/TRIPTYCH_BACKEND is "cuda"/);
});
