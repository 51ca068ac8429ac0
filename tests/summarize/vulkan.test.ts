// This test has its own file because a process enumerates its Vulkan devices only once.
import { expect, test, vi } from "vitest";
import { UNIFIED_KV } from "../../main/summarize/llm/batching-config.ts";
import { loadLanguageModel } from "../../main/summarize/llm/language-model.ts";
import { generateRequests, LOGIT_TOLERANCE, measureMaxLogitGap } from "../support/greedy-reference.ts";
import { skipOrFail } from "../support/prerequisites.ts";
import { createTinyLanguageModel } from "../support/tiny-models.ts";

test("a unified KV cache with draft tokens gives greedy outputs on the Vulkan backend", async ({ skip }) => {
  if (!process.env.VK_ICD_FILENAMES) skipOrFail(skip, "VK_ICD_FILENAMES does not name a Vulkan driver");
  vi.stubEnv("TRIPTYCH_BACKEND", "vulkan");
  // llama.cpp ignores a software device unless it is listed here.
  vi.stubEnv("GGML_VK_VISIBLE_DEVICES", "0");
  // The software device's cooperative matrix multiplication gives wrong results.
  vi.stubEnv("GGML_VK_DISABLE_COOPMAT", "1");
  await using model = await loadLanguageModel(await createTinyLanguageModel({ generatesEndToken: true }));
  expect(model.device).toMatch(/\(Vulkan\)$/);
  for (const prefillMode of ["mixed", "separate"] as const) {
    const config = { ...UNIFIED_KV, maxRunningRequests: 3, prefillMode };
    expect(await measureMaxLogitGap(model, config, generateRequests(6, 120, 20))).toBeLessThan(LOGIT_TOLERANCE);
  }
});
