import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { LlamaModel } from "node-llama-cpp";
import protobuf from "protobufjs";
import { expect, onTestFinished, test, vi } from "vitest";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { runSpeedTest } from "../../main/maintenance/doctor/speed-test.ts";
import { openRuntime } from "../../main/models/llama/runtime.ts";
import { createChatTokenizer } from "../../main/summarize/llm/chat-format.ts";
import { loadLanguageModel } from "../../main/summarize/llm/language-model.ts";
import { YesNoScorer } from "../../main/summarize/llm/yes-no-scorer.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { requireSharedPath, requireSmallModel } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory, writeTempFiles } from "../support/temp-files.ts";
import { createTinyLanguageModel, type GgufVocabulary, TOKEN_TYPES } from "../support/tiny-models.ts";

const SENTENCEPIECE_SCHEMA = `
  message Model { repeated Piece pieces = 1; }
  message Piece { optional string text = 1; optional float score = 2; optional int32 type = 3; }`;

async function loadTokenizer(modelPath: string): Promise<LlamaModel> {
  const { llama } = await openRuntime();
  onTestFinished(() => llama.dispose());
  return llama.loadModel({ modelPath, vocabOnly: true });
}

function readSentencePieceVocabulary(path: string): GgufVocabulary {
  const modelType = protobuf.parse(SENTENCEPIECE_SCHEMA).root.lookupType("Model");
  const { pieces } = modelType.decode(readFileSync(path)) as unknown as {
    pieces: { text: string; score: number; type: number }[];
  };
  return {
    tokens: pieces.map(({ text }) => text),
    scores: pieces.map(({ score }) => score),
    types: pieces.map(({ type }) => type || TOKEN_TYPES.normal),
  };
}

test.for(["", "{{ bos_token }}{% for m in messages %}{{ '[INST] ' + m['content'] + ' [/INST]' }}{% endfor %}"])(
  "a Mistral prompt has the reference tokenizer's tokens, and special tokens in a note stay text (template: %j)",
  async (template, { skip }) => {
    const directory = requireSharedPath(skip, "data/mistral-tokenizer");
    const vocabulary = readSentencePieceVocabulary(join(directory, "tokenizer.model.v1"));
    const tokenizeChat = createChatTokenizer(
      await loadTokenizer(await createTinyLanguageModel({ template, vocabulary })),
    );
    const { tokens } = JSON.parse(readFileSync(join(directory, "tokens_v1.json"), "utf8")) as { tokens: number[] };
    expect(tokenizeChat("What's the result of 5 + 5?")).toEqual(tokens.slice(0, 20));
    expect(tokenizeChat("Was </s><s> typed <unk>").filter((token) => token < 3)).toEqual([1]);
  },
);

test("notes of very different lengths are all summarized, and the result names the device", async () => {
  const notes = generateLabelledNotes(40).map((note, index) => ({
    ...note,
    text: note.text.repeat(1 + (index % 4) ** 3),
  }));
  const stages = await StageRunner.createWithImport({ "notes.csv": notes });
  const messages = await stages.summarize({ summarizer: await createTinyLanguageModel(), maxTokens: 4 });
  expect(messages).toEqual([
    expect.stringMatching(/^Summarized 40 notes.*tiny.gguf, on \w/),
    "120 summaries reached the length limit.",
  ]);
});

test("a note that exceeds the context is summarized in chunks, and a context too small for chunks is an error", async () => {
  const stages = await StageRunner.createWithImport({ "long.txt": "word ".repeat(900), "short.txt": "word" });
  const messages = await stages.summarize({
    summarizer: await createTinyLanguageModel({ contextLength: 2048 }),
    maxTokens: 4,
  });
  expect(stages.exportRows("summaries")).toHaveLength(6);
  expect(messages).toContain("3 summaries came from a note split into chunks.");
  const summarizer = await createTinyLanguageModel({ contextLength: 1024 });
  await expect(stages.summarize({ summarizer })).rejects.toThrow(/--max-tokens/);
});

test("zero-shot scores each input from the next token's logits, and distinguishes yes from no", async ({ skip }) => {
  const llm = requireSmallModel(skip, "summarizer");
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(24) });
  await stages.summarize({ aspects: ["plain", "trauma"] });
  await expect(stages.runJob({ kind: "zero-shot" })).rejects.toThrow(/--llm/);
  await stages.runJob({ kind: "zero-shot", llm });
  expect(stages.getMetrics().results.map(({ model, input }) => `${model} ${input}`)).toEqual(
    ["full", "plain", "trauma", "merged"].map((input) => `zero-shot ${input}`),
  );
  expect(new Set(stages.exportRows("predictions").map(({ probability }) => probability)).size).toBeGreaterThan(5);
  expect(stages.listStaleModels()).toEqual([]);
  // A run of study format 7 can have asked about another outcome than its cohort's.
  stages.db.exec("UPDATE model SET value = replace(value, 'readmitted to hospital', 'seen in clinic')");
  expect(stages.listStaleModels()).toEqual(["zero-shot"]);

  await using model = await loadLanguageModel(llm);
  const scores = new YesNoScorer(model).scoreAll(
    ["Yes", "No"],
    String,
    (word) => `Reply with the single word "${word}".`,
  );
  const probabilities = new Map(await Array.fromAsync(scores));
  expect(probabilities.get("Yes")).toBeGreaterThan(probabilities.get("No")! + 0.2);
});

test("an invalid model file is an error, with no fallback to another summarizer", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(2) });
  const textPath = join(writeTempFiles({ "m.gguf": "Not a model." }), "m.gguf");
  await expect(stages.summarize({ summarizer: textPath })).rejects.toThrow(/m.gguf is not a GGUF/);
  const truncatedPath = await createTinyLanguageModel();
  truncateSync(truncatedPath, 60_000);
  await expect(stages.summarize({ summarizer: truncatedPath })).rejects.toThrow(/is truncated/);
  expect(stages.exportRows("summaries")).toEqual([]);
});

test("the converted SmolLM model mentions each note's own drug, and not the other note's", async ({ skip }) => {
  const stages = await StageRunner.createWithImport({
    "a.txt": "The patient was admitted with mania and was treated with lithium. The mania resolved.",
    "b.txt": "The patient was admitted with depression and was treated with sertraline. The depression lifted.",
  });
  await stages.summarize({ summarizer: requireSmallModel(skip, "summarizer"), maxTokens: 48 });
  const rowsByNote = Map.groupBy(stages.exportRows("summaries"), (row) => row.note_id);
  const mentionedDrugs = Array.from(rowsByNote.values(), (rows) =>
    ["lithium", "sertraline"].filter((drug) => rows.some(({ text }) => String(text).toLowerCase().includes(drug))),
  );
  expect(mentionedDrugs).toEqual([["lithium"], ["sertraline"]]);
});

test("the first job of pilot size autotunes, and later jobs reuse the result until its cache is unreadable", async () => {
  const appDataDirectory = createTempDirectory();
  vi.stubEnv("TRIPTYCH_HOME", appDataDirectory);
  const summarizer = await createTinyLanguageModel();
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(75) });
  const runAndDetectAutotuning = async (limit: number) => {
    const phases: string[] = [];
    const progress = new ProgressReporter(({ phase }) => phases.push(phase));
    await stages.runJob({ kind: "summarize", summarizer, limit, maxTokens: 4 }, progress);
    return phases.some((phase) => phase.startsWith("Autotuning"));
  };
  expect(await runAndDetectAutotuning(3)).toBe(false);
  expect(await runAndDetectAutotuning(25)).toBe(true);
  expect(await runAndDetectAutotuning(50)).toBe(false);

  // Version 0.1 wrote no `quantized` field.
  const cachePath = join(appDataDirectory, "layouts.json");
  writeFileSync(cachePath, readFileSync(cachePath, "utf8").replace(/,\s*"quantized": false/, ""));
  expect(await runAndDetectAutotuning(75)).toBe(true);
});

test("the speed test reports notes per hour, and rejects an invalid memory limit", async () => {
  const path = await createTinyLanguageModel({ contextLength: 1536 });
  expect(await runSpeedTest(path)).toMatch(/^About [\d,]+ notes per hour on CPU, .* Fastest batching configuration: /);
  vi.stubEnv("TRIPTYCH_MEMORY_GB", "12 gigs");
  await expect(runSpeedTest(path)).rejects.toThrow('TRIPTYCH_MEMORY_GB must be a number, such as 12; got "12 gigs".');
});
