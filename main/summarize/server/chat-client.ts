import { text as readText } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { z } from "zod";
import { UserError } from "../../lib/errors.ts";
import { DISABLE_REASONING_VARIABLES, REASONING_PROBE_PROMPT } from "../reasoning.ts";
import { TEMPLATE_DATE_VARIABLES } from "../template-date.ts";
import {
  isFailure,
  readCompletion,
  type RequestFailure,
  type ServerCompletion,
  tryParseJson,
} from "./completion-response.ts";
import type { ServerConnection } from "./connection.ts";

const RETRY_DELAYS_MS = [250, 1000, 4000, 15_000];
const UNREACHABLE: RequestFailure = { status: 0, isContextOverflow: false };
const RETRYABLE_STATUSES = [UNREACHABLE.status, 408, 429, 500, 502, 503, 504];
/** Added to `max_tokens` for a model whose reasoning cannot be disabled. */
const REASONING_TOKEN_BUDGET = 4096;
const PROBE_TOKEN_BUDGET = 1024;
/** Greedy decoding. llama-server and vLLM have different names for the repetition penalty. */
const SAMPLING_PARAMETERS = {
  stream: true,
  temperature: 0,
  repeat_penalty: 1,
  repetition_penalty: 1,
  // Makes llama-server close any reasoning block at once.
  thinking_budget_tokens: 0,
};
const TEMPLATE_KWARGS = { ...DISABLE_REASONING_VARIABLES, reasoning_effort: "low", ...TEMPLATE_DATE_VARIABLES };

const ServerModelList = z.object({ data: z.array(z.object({ id: z.string() })).min(1) });

type CompletionOutcome = ServerCompletion | RequestFailure;

/** Retries transient failures with backoff, and returns the last result. Throws if the server stays unreachable. */
async function sendWithRetries<Result extends object>(
  origin: string,
  send: () => Promise<Result | RequestFailure>,
): Promise<Result | RequestFailure> {
  for (let retryCount = 0; ; retryCount++) {
    const result = await send().catch((error: unknown) =>
      error instanceof UserError ? Promise.reject(error) : UNREACHABLE,
    );
    if (!isFailure(result) || result.isContextOverflow || !RETRYABLE_STATUSES.includes(result.status)) return result;
    if (retryCount === RETRY_DELAYS_MS.length) {
      if (result !== UNREACHABLE) return result;
      throw new UserError("unavailable", `${origin} cannot be reached. Finished work is saved.`);
    }
    await setTimeout(RETRY_DELAYS_MS[retryCount]);
  }
}

/** Returns `requestedModelId` if the server offers it. Without one, the server must offer exactly one model. */
export async function resolveServerModel(connection: ServerConnection, requestedModelId?: string): Promise<string> {
  const modelList = await sendWithRetries<z.infer<typeof ServerModelList>>(connection.origin, async () => {
    const response = await connection.sendRequest("models");
    const body = await readText(response);
    return tryParseJson(ServerModelList, body) ?? { status: response.statusCode!, isContextOverflow: false };
  });
  if (isFailure(modelList)) {
    throw new UserError(
      "unavailable",
      `${connection.origin} returned no model list for /v1/models (HTTP ${modelList.status}). Check that --server names a vLLM or llama-server.`,
    );
  }
  const modelIds = modelList.data.map(({ id }) => id);
  const modelId = requestedModelId ?? (modelIds.length === 1 ? modelIds[0] : undefined);
  if (modelId && modelIds.includes(modelId)) return modelId;
  throw new UserError(
    "invalid_argument",
    `Choose one of the server's models with --server-model: ${modelIds.join(", ")}.`,
  );
}

/** Requests greedy chat completions, and adapts to whether the model reasons and the server accepts template arguments. */
export class ChatClient {
  readonly #connection: ServerConnection;
  readonly #modelId: string;
  readonly #maxTokens: number;
  #isReasoningModel = false;
  #reasoningProbe: Promise<CompletionOutcome> | undefined;
  /** Undefined until the first successful request. */
  #acceptsTemplateKwargs: boolean | undefined;

  /** `maxTokens` limits the answer, not counting any reasoning. */
  constructor(connection: ServerConnection, modelId: string, maxTokens: number) {
    this.#connection = connection;
    this.#modelId = modelId;
    this.#maxTokens = maxTokens;
  }

  /** Returns the model's answer to one user message. */
  async complete(prompt: string): Promise<CompletionOutcome> {
    if (!this.#isReasoningModel) {
      const outcome = await this.#requestCompletion(prompt, 0, false);
      if (isFailure(outcome) || outcome.finishReason === "stop") return outcome;
      if (!outcome.hadReasoning && !(await this.#probeReasoning())) return outcome;
      this.#isReasoningModel = true;
    }
    return this.#requestCompletion(prompt, REASONING_TOKEN_BUDGET, true);
  }

  /** Truncated reasoning can lack any marker. A short question with enough tokens to finish shows whether the model reasons. */
  async #probeReasoning(): Promise<boolean> {
    this.#reasoningProbe ??= this.#requestCompletion(REASONING_PROBE_PROMPT, PROBE_TOKEN_BUDGET, false);
    const outcome = await this.#reasoningProbe;
    return !isFailure(outcome) && outcome.hadReasoning;
  }

  #requestCompletion(prompt: string, extraTokenCount: number, expectsReasoning: boolean): Promise<CompletionOutcome> {
    const request = {
      ...SAMPLING_PARAMETERS,
      model: this.#modelId,
      messages: [{ role: "user", content: prompt }],
      max_tokens: this.#maxTokens + extraTokenCount,
    };
    return sendWithRetries(this.#connection.origin, () => this.#sendWithTemplateFallback(request, expectsReasoning));
  }

  /**
   * vLLM with a Mistral tokenizer answers HTTP 400 to any request that has `chat_template_kwargs`, so a rejected request
   * is sent again without them. The first success decides whether later requests have them.
   */
  async #sendWithTemplateFallback(request: object, expectsReasoning: boolean): Promise<CompletionOutcome> {
    const post = async (body: object) =>
      readCompletion(await this.#connection.sendRequest("chat/completions", body), this.#maxTokens, expectsReasoning);
    if (this.#acceptsTemplateKwargs !== false) {
      const outcome = await post({ ...request, chat_template_kwargs: TEMPLATE_KWARGS });
      if (!isFailure(outcome)) {
        this.#acceptsTemplateKwargs = true;
        return outcome;
      }
      const isRejection = outcome.mentionsChatTemplate || (outcome.status === 400 && !outcome.isContextOverflow);
      if (this.#acceptsTemplateKwargs || !isRejection) return outcome;
    }
    const outcome = await post(request);
    if (!isFailure(outcome)) this.#acceptsTemplateKwargs ??= false;
    return outcome;
  }
}
