import type { IncomingMessage } from "node:http";
import { text as readText } from "node:stream/consumers";
import { z } from "zod";
import { type FinishReason, isLooping } from "../quality-flags.ts";
import { hasReasoningMarker, stripReasoning } from "../reasoning.ts";

const OptionalText = z.string().nullish();
/** llama-server returns parsed reasoning in `reasoning_content`, and vLLM in `reasoning`. */
const ChatMessage = z.object({ content: OptionalText, reasoning_content: OptionalText, reasoning: OptionalText });
/** A whole chat completion, or one chunk of a streamed one. */
const ChatCompletionEvent = z.object({
  choices: z
    .array(z.object({ message: ChatMessage.optional(), delta: ChatMessage.optional(), finish_reason: OptionalText }))
    .default([]),
  error: z
    .union([
      z.object({ code: z.int().catch(500), message: z.string().catch("") }),
      z.string().transform((message) => ({ code: 500, message })),
    ])
    .nullish(),
});

export interface ServerCompletion {
  /** Without reasoning. */
  text: string;
  finishReason: FinishReason;
  hadReasoning: boolean;
}

export interface RequestFailure {
  /** The HTTP status, or 0 if the server could not be reached. */
  status: number;
  isContextOverflow: boolean;
  /** Whether the error message refers to the chat template or its arguments. */
  mentionsChatTemplate?: boolean;
  /** Whether the server accepted the request, and ended the response before it was complete. */
  isInterrupted?: boolean;
}

/** By `finish_reason`. Any other value, such as vLLM's "abort" and "error", means that the response is incomplete. */
const FINISH_REASONS = new Map<string | null | undefined, FinishReason>([
  ["stop", "stop"],
  // Text Generation Inference and some gateways use these for "stop".
  ["eos", "stop"],
  ["eos_token", "stop"],
  // A gateway may omit the field from a response that it does not stream.
  [undefined, "stop"],
  ["length", "length"],
  // vLLM's own loop detection. Greedy decoding would repeat the loop on a retry.
  ["repetition", "repetition"],
]);
const INTERRUPTED: RequestFailure = { status: 502, isContextOverflow: false, isInterrupted: true };

export function isFailure(result: object): result is RequestFailure {
  return "status" in result;
}

/** Returns undefined if `text` is not JSON, or does not match `schema`. */
export function tryParseJson<T>(schema: z.ZodType<T>, text: string): T | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** The message itself is dropped, because it can quote the prompt. */
function classifyFailure(status: number, message: string): RequestFailure {
  return {
    status,
    isContextOverflow: /context|too long|kv cache/i.test(message),
    mentionsChatTemplate: /chat_template/.test(message),
  };
}

/** Yields the data of each server-sent event, or the whole body if a gateway has buffered the stream into one response. */
async function* readEventData(response: IncomingMessage): AsyncGenerator<string, void, void> {
  if (!response.headers["content-type"]?.includes("event-stream")) {
    yield await readText(response);
    return;
  }
  let incompleteLine = "";
  for await (const chunk of response as AsyncIterable<string>) {
    const lines = (incompleteLine + chunk).split("\n");
    incompleteLine = lines.pop() ?? "";
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => line.slice("data:".length));
  }
}

/**
 * Reads a chat completion. On a repetition loop it closes the connection, which stops the generation.
 * With `expectsReasoning`, the request allowed more than `maxTokens`, so the answer is limited here, at one token per event.
 */
export async function readCompletion(
  response: IncomingMessage,
  maxTokens: number,
  expectsReasoning: boolean,
): Promise<ServerCompletion | RequestFailure> {
  if (response.statusCode !== 200) return classifyFailure(response.statusCode!, await readText(response));
  let content = "";
  let hasReasoningField = false;
  let answerTokenCount = 0;
  let finishReason: FinishReason | undefined;
  const hasReasoning = () => hasReasoningField || hasReasoningMarker(content);
  const getAnswer = () => {
    // The start marker can be in the prompt, so all content may be reasoning until a marker or a normal stop.
    const mayBeAllReasoning = expectsReasoning && !hasReasoning() && finishReason !== "stop";
    return mayBeAllReasoning ? "" : stripReasoning(content);
  };
  for await (const data of readEventData(response)) {
    const { choices: [choice] = [], error } = tryParseJson(ChatCompletionEvent, data) ?? {};
    if (error) return classifyFailure(error.code, error.message);
    const message = choice?.delta ?? choice?.message;
    hasReasoningField ||= Boolean(message?.reasoning_content || message?.reasoning);
    content += message?.content ?? "";
    if (choice?.finish_reason || choice?.message) {
      finishReason = FINISH_REASONS.get(choice.finish_reason);
      if (!finishReason) return INTERRUPTED;
    } else if (message?.content) {
      const answer = getAnswer();
      if (answer) answerTokenCount++;
      if (expectsReasoning && answer && answerTokenCount >= maxTokens) finishReason = "length";
      else if (isLooping(answer)) finishReason = "repetition";
    }
    if (finishReason) return { text: getAnswer().trim(), finishReason, hadReasoning: hasReasoning() };
  }
  return INTERRUPTED;
}
