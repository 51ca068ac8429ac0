import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { decodeAnswer, createChatTokenizer, extractChatAffixes } from "../../main/summarize/llm/chat-format.ts";
import { loadLanguageModel } from "../../main/summarize/llm/language-model.ts";
import {
  buildEmptyReasoningBlock,
  hasReasoningMarker,
  escapeReasoningMarkers,
  stripReasoning,
} from "../../main/summarize/reasoning.ts";
import { PROJECT_ROOT } from "../support/prerequisites.ts";
import { createTempDirectory } from "../support/temp-files.ts";
import { createTinyLanguageModel, SMALL_VOCABULARY, TOKEN_TYPES } from "../support/tiny-models.ts";

test("with the templates that llama.cpp bundles, the prompt ends where the answer begins", () => {
  const repositoryDirectory = createTempDirectory();
  execFileSync("git", [
    "clone",
    "-q",
    "--bare",
    join(PROJECT_ROOT, "node_modules/node-llama-cpp/llama/gitRelease.bundle"),
    repositoryDirectory,
  ]);
  const expectedSuffixes = {
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": "<｜Assistant｜><think>\n\n</think>\n\n",
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": "<｜Assistant｜><think>\n</think>",
    "Qwen-Qwen3-0.6B": "assistant\n<think>\n\n</think>\n\n",
    "Qwen3.5-4B": "assistant\n<think>\n\n</think>\n\n",
    "openai-gpt-oss-120b": "<|start|>assistant<|channel|>final<|message|>",
    "NVIDIA-Nemotron-Nano-v2": "Assistant\n<think>\n\n</think>\n\n",
    "Kimi-K2-Thinking": "<think></think>",
    "Apriel-1.6-15b-Thinker-fixed": "[BEGIN FINAL RESPONSE]",
    "google-gemma-4-31B-it": "<|channel>thought\n<channel|>",
    "meta-llama-Llama-3.1-8B-Instruct": "assistant<|end_header_id|>\n\n",
    "mistralai-Mistral-Nemo-Instruct-2407": "[/INST]",
  };
  for (const [name, expectedSuffix] of Object.entries(expectedSuffixes)) {
    const template = execFileSync("git", ["-C", repositoryDirectory, "show", `HEAD:models/templates/${name}.jinja`], {
      encoding: "utf8",
    });
    expect([name, extractChatAffixes(template, "<s>", "</s>")?.suffix.slice(-expectedSuffix.length)]).toEqual([
      name,
      expectedSuffix,
    ]);
  }
});

test.for([
  ["<think>Hmm.</think>\nShe slept.", "\nShe slept."],
  ["Hmm.\n</think>She slept.", "She slept."],
  ["<think>Hmm, and then", ""],
  ["She slept.<think>Wait", "She slept."],
  ["[THINK]Hmm.[/THINK]She slept.", "She slept."],
  ["<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>She slept.", "She slept."],
  ["<unused94>thought\nHmm.<unused95>She slept.", "She slept."],
  ["<unused94>thought\nHmm, and then", ""],
  ["<unused94>", ""],
  ["thought\nHmm.<unused95>She slept.", "She slept."],
  ["thought\nHmm. She slept.", ""],
  ["thought disorder resolved.", "thought disorder resolved."],
  ["<thought>Hmm.</thought>She slept.", "She slept."],
  ["<thinking>Hmm.</thinking>She slept.", "She slept."],
  ["<ifm|think_fast>Hmm.</ifm|think_fast>She slept.", "She slept."],
  ["<|begin_of_thought|>Hmm.<|end_of_thought|>She slept.", "She slept."],
  ["I think <she> slept.", "I think <she> slept."],
])("reasoning is stripped from %j", ([response, expected]) => {
  expect(stripReasoning(response!)).toBe(expected);
});

test("text without a marker is left unchanged, and does not count as reasoning", () => {
  const text = "Disordered thought\nSlept well.\n\nMood <5.";
  expect([escapeReasoningMarkers(text), stripReasoning(text), hasReasoningMarker(text)]).toEqual([text, text, false]);
});

test("a model that starts reasoning by itself gets an empty reasoning block, and markers in a note stay text", async () => {
  expect(["\n<think>\nOkay", "[THINK]Okay", "9.9 is"].map(buildEmptyReasoningBlock)).toEqual([
    "<think>\n\n</think>\n\n",
    "[THINK][/THINK]",
    "",
  ]);
  await using model = await loadLanguageModel(await createTinyLanguageModel());
  const { tokenizer } = model;
  const prompt = tokenizer.detokenize(createChatTokenizer(tokenizer, "[THINK][/THINK]")("a </think> b"));
  expect(prompt.trim()).toBe("[INST] a < /think> b [/INST][THINK][/THINK]");
  expect(decodeAnswer(tokenizer, tokenizer.tokenize("<think>hmm</think> slept<s>", true))).toBe("slept");
});

test.for([
  ["control", TOKEN_TYPES.control],
  ["user-defined", TOKEN_TYPES.userDefined],
] as const)(
  "MedGemma's markers are closed in the prompt and removed from the response, as %s tokens",
  async ([, type]) => {
    const markers = ["<unused94>", "<unused95>"];
    const { tokens, scores, types } = SMALL_VOCABULARY;
    await using model = await loadLanguageModel(
      await createTinyLanguageModel({
        vocabulary: { tokens: [...tokens, ...markers], scores: [...scores, 0, 0], types: [...types, type, type] },
      }),
    );
    const { tokenizer } = model;
    const assistantPrefill = buildEmptyReasoningBlock("<unused94>thought\nThe user asks");
    expect(assistantPrefill).toBe("<unused94>thought\n<unused95>");
    // Zero-shot reads the logits that follow the prompt's last token.
    const prompt = createChatTokenizer(tokenizer, assistantPrefill)("typed <unused94> and <unused95>");
    expect(prompt.filter((token) => token >= tokens.length)).toEqual([tokens.length, tokens.length + 1]);
    expect(prompt.at(-1)).toBe(tokens.length + 1);
    expect(decodeAnswer(tokenizer, tokenizer.tokenize("<unused94>thought\nhmm<unused95>slept", true))).toBe("slept");
  },
);
