import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { GgufMetadata } from "node-llama-cpp";
import { expect, onTestFinished, test, vi } from "vitest";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { addModel } from "../../main/models/add-model.ts";
import { getChatTemplate } from "../../main/models/chat-template.ts";
import { listLibraryModels } from "../../main/models/library.ts";
import { extractChatAffixes } from "../../main/summarize/llm/chat-format.ts";
import { loadLanguageModel } from "../../main/summarize/llm/language-model.ts";
import { PROJECT_ROOT } from "../support/prerequisites.ts";

const FIXTURE_DIRECTORY = join(PROJECT_ROOT, "tests/fixtures/models");
const MESSAGE_EXPRESSION = "{{ messages[0].content }}";

test.for([
  [
    readFileSync(join(FIXTURE_DIRECTORY, "dated-template.jinja"), "utf8"),
    "<s>[SYSTEM]Current date: 26 Jul 2024[/SYSTEM][INST] ",
  ],
  [
    `{{ strftime_now("%A, %B %-d, %Y %H:%M:%S, %-m, 100%%") }}${MESSAGE_EXPRESSION}`,
    "Friday, July 26, 2024 00:00:00, 7, 100%",
  ],
  [`{% macro header() %}{{ strftime_now("%Y-%m-%d") }}{% endmacro %}{{ header() }}${MESSAGE_EXPRESSION}`, "2024-07-26"],
  [
    `{% if date_string is not defined %}{% set date_string = strftime_now("%d %b %Y") %}{% endif %}{{ date_string }}${MESSAGE_EXPRESSION}`,
    "26 Jul 2024",
  ],
  [`{{ "Today is " + datetime }}${MESSAGE_EXPRESSION}`, "Today is Jul 26 2024"],
  [`\n  No date. ${MESSAGE_EXPRESSION}`, "\n  No date. "],
] as const)("a template renders the same prompt on every day (%#)", ([template, expected]) => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  for (const now of ["2026-01-31T09:15", "2027-11-02T23:59"]) {
    vi.setSystemTime(now);
    expect(extractChatAffixes(template, "<s>", "</s>")?.prefix).toBe(expected);
  }
});

test("a GGUF without a chat template is rejected when it is added and when it is model", async () => {
  const path = join(FIXTURE_DIRECTORY, "no-template-base.gguf");
  const expected = /no-template-base\.gguf has no chat template/;
  await expect(addModel(path, new ProgressReporter())).rejects.toThrow(expected);
  expect(await listLibraryModels()).toEqual([]);
  await expect(loadLanguageModel(path)).rejects.toThrow(expected);
});

test("a Mistral GGUF without a chat template gets Mistral's template", async () => {
  const path = join(FIXTURE_DIRECTORY, "no-template-mistral.gguf");
  expect(await addModel(path, new ProgressReporter())).toEqual({
    name: "no-template-mistral.gguf",
    status: "unverified",
  });
  await using model = await loadLanguageModel(path);
  expect(model.tokenizer.detokenize(model.tokenizeChat("hello")).trim()).toBe("[INST] hello [/INST]");
});

test("Mistral's template requires both Mistral's architecture and its name", () => {
  const deferTemplateLookup = (architecture: string, name?: string, chat_template?: string) => () =>
    getChatTemplate({ general: { architecture, name }, tokenizer: { chat_template } } as GgufMetadata, "m.gguf");
  expect(deferTemplateLookup("llama", "mistralai_mistral-7b-instruct-v0.2")()).toContain("[INST]");
  expect(deferTemplateLookup("llama", "Mixtral 8x7B Instruct")()).toContain("[INST]");
  expect(deferTemplateLookup("llama", "Mistral", MESSAGE_EXPRESSION)()).toBe(MESSAGE_EXPRESSION);
  expect(deferTemplateLookup("qwen2", "Mistral distill")).toThrow(/no chat template/);
  expect(deferTemplateLookup("llama")).toThrow(/no chat template/);
  expect(deferTemplateLookup("llama", "Llama 2", "")).toThrow(/no chat template/);
});
