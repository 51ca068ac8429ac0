import type { Token } from "node-llama-cpp";
import type { BatchSlice } from "../../models/llama/kv-cache.ts";
import type { FinishReason } from "../quality-flags.ts";
import { findArgmax } from "./argmax.ts";
import { DraftProposer } from "./draft-proposer.ts";
import type { Completion, GenerationRequest } from "./request.ts";

/** One prompt of a request, with its output so far. */
export class Sequence {
  /** The sequence id in the KV cache. */
  readonly id: number;
  /** The index in the request's `prompts`. */
  readonly promptIndex: number;
  /** How many of the sequence's tokens are in the KV cache, not counting rejected draft tokens. */
  computedTokenCount: number;
  /** Set when the sequence finishes. */
  completion: Completion | undefined;
  readonly #request: GenerationRequest;
  /** The prompt, followed by the output. */
  readonly #tokens: Token[];
  readonly #outputTokens: Token[] = [];
  readonly #draftProposer: DraftProposer;
  #candidateLogits: number[] = [];

  /** Sequence `id` of the KV cache must hold exactly the prompt's first `cachedTokenCount` tokens. */
  constructor(request: GenerationRequest, promptIndex: number, id: number, cachedTokenCount: number) {
    this.#request = request;
    this.#tokens = [...request.prompts[promptIndex]!];
    this.#draftProposer = new DraftProposer(this.#tokens);
    this.id = id;
    this.promptIndex = promptIndex;
    this.computedTokenCount = cachedTokenCount;
  }

  get outputTokenCount(): number {
    return this.#outputTokens.length;
  }

  /** The last prefill chunk yields the first output token, and the sequence decodes from then on. */
  get isPrefilling(): boolean {
    return this.#outputTokens.length === 0;
  }

  get uncomputedTokenCount(): number {
    return this.#tokens.length - this.computedTokenCount;
  }

  /** Returns the next prefill chunk, of at most `tokenBudget` prompt tokens. Only the last chunk needs logits. */
  getPrefillChunk(tokenBudget: number): BatchSlice {
    const startPosition = this.computedTokenCount;
    const tokens = this.#tokens.slice(startPosition, startPosition + tokenBudget);
    const isLastChunk = tokenBudget >= this.uncomputedTokenCount;
    return { sequenceId: this.id, startPosition, tokens, outputCount: isLastChunk ? 1 : 0 };
  }

  /** Returns the last output token, followed by at most `maxDraftTokens` draft tokens. */
  getDecodeSlice(maxDraftTokens: number): BatchSlice {
    const remainingTokenCount = this.#request.maxTokens - this.outputTokenCount;
    const draftTokens = this.#draftProposer.proposeTokens(Math.min(maxDraftTokens, remainingTokenCount - 1));
    const tokens = [this.#tokens.at(-1)!, ...draftTokens];
    return { sequenceId: this.id, startPosition: this.computedTokenCount, tokens, outputCount: tokens.length };
  }

  /**
   * Samples greedily from the logits of a computed slice. A draft token is accepted only if it equals the sampled
   * token, so drafts never change the output. Returns whether the KV cache holds rejected draft tokens, which the
   * caller must remove by truncating the sequence to `computedTokenCount`.
   */
  updateFromLogits({ tokens }: BatchSlice, outputs: Float32Array[], isEndToken: (token: Token) => boolean): boolean {
    const draftTokens = tokens.slice(tokens.length - Math.max(0, outputs.length - 1));
    this.computedTokenCount += tokens.length - draftTokens.length;
    for (const [index, logits] of outputs.entries()) {
      if (this.isPrefilling)
        this.#candidateLogits = this.#request.candidateTokens?.map((token) => logits[token]!) ?? [];
      const sampledToken = findArgmax(logits);
      const finishReason = isEndToken(sampledToken) ? "stop" : this.#appendOutputToken(sampledToken);
      if (finishReason)
        this.completion = { outputTokens: this.#outputTokens, finishReason, candidateLogits: this.#candidateLogits };
      if (finishReason || sampledToken !== draftTokens[index]) return index < draftTokens.length;
      this.computedTokenCount++;
    }
    return false;
  }

  /** Returns the finish reason if `token` is the last. */
  #appendOutputToken(token: Token): FinishReason | undefined {
    this.#tokens.push(token);
    this.#outputTokens.push(token);
    if (this.outputTokenCount >= this.#request.maxTokens) return "length";
    return this.#request.shouldStop?.(this.#outputTokens) ? "repetition" : undefined;
  }
}
