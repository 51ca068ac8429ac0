import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { CpuBackend } from "../../main/classify/encoder/cpu/cpu-backend.ts";
import { getLearningRate } from "../../main/classify/encoder/fine-tune.ts";
import { createTokenizer } from "../../main/classify/encoder/tokenizer.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { inspectEncoder } from "../../main/models/encoder-directory.ts";
import { disableDropout } from "../../main/models/encoders/config.ts";
import { readTokenizerDefinition } from "../../main/models/encoders/vocabulary.ts";
import pytorch from "../fixtures/pytorch-losses.json" with { type: "json" };
import { generateLabelledNotes } from "../support/notes.ts";
import { loadTokenizer, loadWeightsWithFixedHead } from "../support/parity.ts";
import { readCsv, requireSharedPath, requireSmallModel } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles } from "../support/temp-files.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

test("the small encoder's loss matches PyTorch's for 50 steps", async ({ skip }) => {
  const directory = await inspectEncoder(requireSmallModel(skip, "encoder"));
  const rows = readCsv(requireSharedPath(skip, "data/medical-abstracts/notes.csv")).filter(
    ({ split }) => split === "train",
  );
  const config = disableDropout(directory.config);
  const random = new SeededRandom();
  const initialWeights = await loadWeightsWithFixedHead(directory);
  const tokenize = createTokenizer(await readTokenizerDefinition(directory), config);
  await using backend = new CpuBackend(config, 8);
  await backend.loadState(initialWeights);
  const steps = pytorch.losses.map((_, step) => {
    const batch = rows.slice(8 * step, 8 * step + 8);
    return {
      sequences: batch.map(({ text }, index) => tokenize(text!.slice(0, 60 + 50 * index), 64).tokenIds),
      labels: batch.map(({ label }) => Number(label)),
      learningRate: getLearningRate(step, 50, 5e-5),
    };
  });
  const losses = await Array.fromAsync(backend.train(steps, random));
  expect(losses).toHaveLength(50);
  for (const [step, loss] of losses.entries()) expect(Math.abs(loss - pytorch.losses[step]!)).toBeLessThan(1e-4);
});

test("tokenizing word by word gives the token ids of the whole text", async ({ skip }) => {
  const directory = await inspectEncoder(requireSmallModel(skip, "encoder"));
  const definition = await readTokenizerDefinition(directory);
  const reference = new Tokenizer({ ...definition, added_tokens: [], post_processor: null, decoder: null }, {});
  const tokenize = createTokenizer(definition, directory.config);
  const fragments = fc.constantFrom(
    "lithium",
    "Mania",
    "ΟΔΟΣ",
    "é",
    "病",
    "[SEP]",
    "x".repeat(60),
    ..." \t\r\n\v\f\0\u0085\u00a0\u0301\u200b\ufeff-.".split(""),
  );
  const texts = fc.string({
    unit: fc.oneof(fragments, fragments, fc.string({ unit: "binary", maxLength: 2 })),
    maxLength: 40,
    size: "max",
  });
  const property = fc.property(texts, fc.integer({ min: 8, max: 40 }), (text, maxLength) => {
    const { ids } = reference.encode(text, { add_special_tokens: false });
    const { tokenIds, isTruncated } = tokenize(text, maxLength);
    expect([...tokenIds].slice(1, -1)).toEqual(ids.slice(0, maxLength - 2));
    expect(isTruncated).toBe(ids.length > maxLength - 2);
  });
  await fc.assert(property, { numRuns: 1000 });
});

const FAST_OPTIONS = { learningRate: 3e-3, epochs: 10, patience: 10, seeds: 2 };

test("each aspect and the votes are fine-tuned for every seed, and learn the label", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(240, { signal: 0.95 }) });
  await stages.summarize();
  await stages.train({ classifiers: [createTinyEncoder()], ...FAST_OPTIONS });
  const { results, information_difference: differences } = stages.getMetrics();
  expect(results.map(({ model, input, runs }) => `${model} ${input} ${runs}`)).toEqual(
    ["plain", "riskfactor", "timeline", "soft_vote", "any_vote"].map((input) => `tiny-bert ${input} 2`),
  );
  for (const { auroc } of results) expect(auroc.mean).toBeGreaterThan(0.8);
  expect(differences).toHaveLength(6);
  // The three summaries of these notes are equal, so any difference between aspects is that of their seeds.
  for (const { d } of differences) expect(d).toBeGreaterThan(0);
});

test("the votes pool one model's three probabilities, and a seed is reproducible", async () => {
  const notes = generateLabelledNotes(60).map((note) => ({
    ...note,
    text: `HOSPITAL COURSE\n${note.text}\n\nSOCIAL HISTORY\nwalk.\n\nHPI:\nrest night.`,
  }));
  const runs = [];
  for (const directory of [createTinyEncoder(), createTinyEncoder()]) {
    const stages = await StageRunner.createWithImport({ "notes.csv": notes });
    await stages.summarize();
    await stages.train({ classifiers: [directory], ...FAST_OPTIONS, seeds: 1, inputs: ["soft_vote", "any_vote"] });
    runs.push(stages.exportRows("predictions"));
  }
  expect(runs[0]).toEqual(runs[1]);
  const { soft_vote: softVotes, any_vote: anyVotes } = Object.groupBy(runs[0]!, ({ input }) => String(input));
  expect(softVotes!.length).toBeGreaterThan(5);
  for (const [index, { probability }] of softVotes!.entries())
    expect(anyVotes![index]!.probability).toBeGreaterThan(Number(probability));
});

test("a special token in a note is tokenized as text, and truncated texts are counted", async () => {
  const tokenize = await loadTokenizer(createTinyEncoder());
  expect(tokenize("Stable [SEP]", 8)).toEqual({ tokenIds: Int32Array.of(2, 9, 4, 6, 5, 3), isTruncated: false });
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(30) });
  expect(
    await stages.train({ classifiers: [createTinyEncoder()], inputs: ["full"], seeds: 1, maxLength: 8 }),
  ).toContainEqual(expect.stringMatching(/Truncated up to 30 texts/));
});

test("an invalid encoder directory is rejected before anything is trained", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(30) });
  const lfsPointerDirectory = createTinyEncoder();
  writeFileSync(join(lfsPointerDirectory, "model.safetensors"), "version https://git-lfs");
  const cases: [string, RegExp][] = [
    [writeTempFiles({ "a.txt": "x" }), /no config.json/],
    [createTinyEncoder({ model_type: "t5" }), /"t5" model/],
    [createTinyEncoder({ hidden_size: 32 }), /does not match its config/],
    [lfsPointerDirectory, /Git LFS pointer/],
  ];
  for (const [directory, expectedError] of cases)
    await expect(stages.train({ classifiers: ["svm", directory] })).rejects.toThrow(expectedError);
  expect(() => stages.getMetrics()).toThrow(/No model has been trained/);
});
