import { expect, test } from "vitest";
import { MAX_BATCH_TOKENS } from "../../main/models/llama/kv-cache.ts";
import { PER_SEQUENCE_KV, UNIFIED_KV } from "../../main/summarize/llm/batching-config.ts";
import { estimateConfigs, type RequestProfile, type StepMeasurements } from "../../main/summarize/llm/cost-model.ts";

const PROFILE: RequestProfile = { sharedPrefixLength: 1970, suffixLengths: [10, 10, 10], maxTokens: 512 };
/** For each note, prefill takes 20 s, and decoding takes 100 steps of 0.5 s. */
const MEASUREMENTS: StepMeasurements = {
  config: UNIFIED_KV,
  decodeBatchSize: 9,
  decodeSteps: [{ maxDraftTokens: 0, tokenCount: MAX_BATCH_TOKENS - 500, seconds: 0.5 }],
  prefillStep: { tokenCount: 100, seconds: 1 },
  mixedStepSavedSeconds: 0.25,
};

function estimateSecondsByPrefillMode(overrides: Partial<StepMeasurements> = {}) {
  return Object.fromEntries(
    estimateConfigs({ ...MEASUREMENTS, ...overrides }, PROFILE).map(({ config, secondsPerNote }) => [
      config.prefillMode,
      Number(secondsPerNote.toFixed(6)),
    ]),
  );
}

test("mixed prefill saves time only in the steps that have a prefill chunk", () => {
  expect(estimateSecondsByPrefillMode()).toEqual({ separate: 70, mixed: 69 });
});

test("a per-sequence KV cache has no mixed prefill", () => {
  expect(estimateSecondsByPrefillMode({ config: PER_SEQUENCE_KV })).toEqual({ separate: 70 });
});
