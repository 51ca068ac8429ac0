import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { estimateTrainingSeconds, type TrainingThroughput } from "../../main/classify/encoder/time-estimate.ts";
import { getRunStatus } from "../../main/classify/run-status.ts";
import { ModernBertConfig } from "../../main/models/encoders/config.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { getEncoderFixturePath, loadTokenizer } from "../support/parity.ts";
import { StageRunner } from "../support/stage-runner.ts";

const MODERNBERT_PATH = getEncoderFixturePath("modernbert");

test("the config layouts of Transformers 4 and 5 give the same config", () => {
  const layout5 = JSON.parse(readFileSync(join(MODERNBERT_PATH, "config.json"), "utf8")) as Record<string, unknown>;
  const { layer_types: _types, rope_parameters: _rope, ...sharedFields } = layout5;
  const expected = ModernBertConfig.parse({
    ...layout5,
    layer_types: ["full_attention", "sliding_attention", "full_attention", "sliding_attention"],
    rope_parameters: { full_attention: { rope_theta: 500 }, sliding_attention: { rope_theta: 20 } },
  });
  const layout4 = { ...sharedFields, global_attn_every_n_layers: 2, global_rope_theta: 500, local_rope_theta: 20 };
  expect(ModernBertConfig.parse(layout4)).toEqual(expected);
  expect(ModernBertConfig.parse({ ...layout4, local_rope_theta: null }).local_rope_theta).toBe(500);
  const yarn = { rope_type: "yarn", factor: 2 };
  expect(ModernBertConfig.safeParse({ ...layout4, rope_scaling: yarn }).success).toBe(false);
  expect(ModernBertConfig.safeParse({ ...layout5, rope_parameters: { full_attention: yarn } }).success).toBe(false);
});

test("a longer text keeps its start and its end, and a special token in it is tokenized as text", async () => {
  const tokenize = await loadTokenizer(MODERNBERT_PATH);
  const texts = fc.string({ unit: fc.constantFrom("mania", " ", "  ", "é", "\n", "[SEP]", "[CLS]"), size: "medium" });
  const property = fc.property(texts, fc.integer({ min: 8, max: 60 }), (text, maxLength) => {
    const allIds = [...tokenize(text, Infinity).tokenIds];
    const { tokenIds, isTruncated } = tokenize(text, maxLength);
    const endCount = Math.floor(maxLength / 2);
    expect(isTruncated).toBe(allIds.length > maxLength);
    expect([...tokenIds]).toEqual(
      isTruncated ? [...allIds.slice(0, maxLength - endCount), ...allIds.slice(-endCount)] : allIds,
    );
    expect(allIds.filter((id) => id === allIds[0] || id === allIds.at(-1))).toHaveLength(2);
  });
  await fc.assert(property, { seed: 1 });
});

test("ModernBERT trains every input by default, counts its long notes, and offers three runs to the ensemble", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(40) });
  await stages.summarize();
  const messages = await stages.train({
    classifiers: ["svm", MODERNBERT_PATH, "combined"],
    seeds: 1,
    epochs: 1,
    maxLength: 16,
  });
  expect(messages).toContainEqual(expect.stringMatching(/Truncated up to \d+ texts/));
  const { runs } = getRunStatus(stages.study.db);
  const encoderRuns = runs.filter(({ model }) => model === "modernbert");
  expect(new Set(encoderRuns.map(({ input }) => input))).toEqual(
    new Set(["full", "plain", "riskfactor", "timeline", "merged", "soft_vote", "any_vote"]),
  );
  expect(encoderRuns.find(({ input }) => input === "full")!.truncatedCount).toBe(40);
  const candidates = runs.find(({ model }) => model === "combined")!.explanation!.baseModels!;
  expect(new Set(candidates.flatMap(({ model, input }) => (model === "modernbert" ? input : [])))).toEqual(
    new Set(["full", "merged", "soft_vote"]),
  );
});

test("a preset's time covers each encoder's own inputs, truncation and the cost of long texts", () => {
  const corpus = { noteCount: 10, summaryLengths: { plain: 100, timeline: 200 }, noteLengths: [1256, 20_000] };
  const speed = { device: "GPU", textLength: 256, tokensPerSecond: 1.1, secondsPerTokenPair: 0 };
  const estimate = (throughput: Pick<TrainingThroughput, "limit"> & Partial<TrainingThroughput>, votesOnly = false) =>
    estimateTrainingSeconds({ ...speed, ...throughput }, corpus, { seeds: 2, epochs: 5, votesOnly }) / 100;
  const limit = { maxLength: 8192, truncation: "middle" } as const;
  expect(estimate({ limit }, true)).toBeCloseTo(300);
  expect(estimate({ limit: { maxLength: 150 } })).toBeCloseTo(2 * 250);
  expect(estimate({ limit: { maxLength: 1600 } })).toBeCloseTo(3 * 300);
  expect(estimate({ limit })).toBeCloseTo(3 * 300 + (1256 + 8192) / 2);
  const tokenPairCount = 300 * 44 + (1256 * 1000 + 8192 * 7936) / 2;
  expect(estimate({ limit, secondsPerTokenPair: 1e-3 }) - estimate({ limit })).toBeCloseTo(1.1e-3 * tokenPairCount);
});
