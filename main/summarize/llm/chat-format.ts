// Applies a model's chat template to a single user message, with reasoning disabled.
import { Template } from "@huggingface/jinja";
import type { LlamaModel, Token } from "node-llama-cpp";
import { UserError } from "../../lib/errors.ts";
import { getChatTemplate } from "../../models/chat-template.ts";
import {
  closeOpenReasoning,
  DISABLE_REASONING_VARIABLES,
  escapeReasoningMarkers,
  stripReasoning,
} from "../reasoning.ts";
import { formatTemplateDate, TEMPLATE_DATE_VARIABLES } from "../template-date.ts";

/** `render` rejects a variable with the name of a built-in, but a template may reassign one. The newline is trimmed. */
const CLOCK_OVERRIDE = "{% set strftime_now = formatTemplateDate %}\n";
const TEMPLATE_VARIABLES = { ...DISABLE_REASONING_VARIABLES, ...TEMPLATE_DATE_VARIABLES, formatTemplateDate };
const USER_PLACEHOLDER = "TRIPTYCHMESSAGE";
const ASSISTANT_PLACEHOLDER = "TRIPTYCHANSWER";
/** Matches an empty reasoning block, or the header of the answer's channel. */
const ANSWER_PREAMBLE = /think|<\|(message|content)\|>/;

/** The text that a chat template puts around the user's message. */
export interface ChatAffixes {
  prefix: string;
  /** Ends where the answer begins, after any reasoning block. */
  suffix: string;
}

/** Returns undefined if the template fails to render, or omits the user's message. */
export function extractChatAffixes(template: string, bosToken: string, eosToken: string): ChatAffixes | undefined {
  const renderAndSplit = (messages: object[], addGenerationPrompt: boolean) => {
    const variables = {
      messages,
      add_generation_prompt: addGenerationPrompt,
      bos_token: bosToken,
      eos_token: eosToken,
    };
    try {
      return new Template(CLOCK_OVERRIDE + template)
        .render({ ...variables, ...TEMPLATE_VARIABLES })
        .split(USER_PLACEHOLDER);
    } catch {
      return [];
    }
  };
  const userMessage = { role: "user", content: USER_PLACEHOLDER };
  const [prefix, generationSuffix] = renderAndSplit([userMessage], true);
  if (prefix === undefined || generationSuffix === undefined) return undefined;
  // A complete assistant turn shows whether the template puts a preamble between the generation prompt and the answer.
  const [, afterUserMessage] = renderAndSplit(
    [userMessage, { role: "assistant", content: ASSISTANT_PLACEHOLDER }],
    false,
  );
  const [beforeAnswer = "", afterAnswer] = afterUserMessage?.split(ASSISTANT_PLACEHOLDER) ?? [];
  const hasPreamble =
    afterAnswer !== undefined &&
    beforeAnswer.startsWith(generationSuffix) &&
    ANSWER_PREAMBLE.test(beforeAnswer.slice(generationSuffix.length));
  return { prefix, suffix: closeOpenReasoning(hasPreamble ? beforeAnswer : generationSuffix) };
}

function listSpecialTokenTexts(tokenizer: LlamaModel, text: string): string[] {
  return tokenizer
    .tokenize(text, true)
    .filter((token) => tokenizer.isSpecialToken(token))
    .map((token) => tokenizer.detokenize([token], true));
}

/**
 * Returns a function that tokenizes a user's message as a whole chat prompt, which ends with `assistantPrefill`.
 * Only the template can produce special tokens, so "</s>" in a note stays text.
 */
export function createChatTokenizer(tokenizer: LlamaModel, assistantPrefill = ""): (message: string) => Token[] {
  const { bos, bosString, eosString, shouldPrependBosToken } = tokenizer.tokens;
  const modelName = tokenizer.filename ?? "The model";
  const template = getChatTemplate(tokenizer.fileInfo.metadata, modelName);
  const affixes = extractChatAffixes(template, bosString ?? "", eosString ?? "");
  if (!affixes) {
    throw new UserError(
      "invalid_input",
      `${modelName} has a chat template that cannot be rendered. Choose another instruction model.`,
    );
  }
  const { prefix } = affixes;
  const suffix = affixes.suffix + assistantPrefill;
  // All text between the two nearest special tokens is tokenized in one call, since each call adds a leading space.
  const lastPrefixSpecial = listSpecialTokenTexts(tokenizer, prefix).at(-1);
  const firstSuffixSpecial = listSpecialTokenTexts(tokenizer, suffix).at(0);
  const textStart =
    lastPrefixSpecial === undefined ? 0 : prefix.lastIndexOf(lastPrefixSpecial) + lastPrefixSpecial.length;
  const textEnd = firstSuffixSpecial === undefined ? suffix.length : suffix.indexOf(firstSuffixSpecial);
  const leadingTokens = tokenizer.tokenize(prefix.slice(0, textStart), true);
  const trailingTokens = tokenizer.tokenize(suffix.slice(textEnd), true);
  if (bos !== null && shouldPrependBosToken && leadingTokens[0] !== bos) leadingTokens.unshift(bos);
  return (message) => [
    ...leadingTokens,
    ...tokenizer.tokenize(prefix.slice(textStart) + escapeReasoningMarkers(message) + suffix.slice(0, textEnd), false),
    ...trailingTokens,
  ];
}

/** Returns the text of `outputTokens`, without reasoning and control tokens. */
export function decodeAnswer(tokenizer: LlamaModel, outputTokens: Token[]): string {
  const controlTokens = new Set(outputTokens.filter((token) => tokenizer.getTokenAttributes(token).control));
  let text = stripReasoning(tokenizer.detokenize(outputTokens, true));
  for (const token of controlTokens) text = text.replaceAll(tokenizer.detokenize([token], true), "");
  return text.trim();
}
