import type { Token } from "node-llama-cpp";
import type { FinishReason } from "../quality-flags.ts";

/** The prompts of one note. Their common prefix, which holds the note, is prefilled once. */
export interface GenerationRequest {
  prompts: Token[][];
  /** The limit on output tokens for each prompt. */
  maxTokens: number;
  /** Called after each output token. If it returns true, that prompt finishes with the reason "repetition". */
  shouldStop?: (outputTokens: Token[]) => boolean;
  /** Tokens whose logits at the first output position are returned. */
  candidateTokens?: Token[];
}

export interface Completion {
  /** Without the end-of-generation token. */
  outputTokens: Token[];
  finishReason: FinishReason;
  /** One for each of the request's `candidateTokens`. */
  candidateLogits: number[];
}

/** Returns the length of the prompts' common prefix. It excludes each prompt's last token, whose logits are needed. */
export function getSharedPrefixLength({ prompts: [firstPrompt = [], ...otherPrompts] }: GenerationRequest): number {
  let prefixLength = firstPrompt.length - 1;
  for (const prompt of otherPrompts) {
    const mismatchIndex = prompt.findIndex((token, index) => token !== firstPrompt[index]);
    prefixLength = Math.min(prefixLength, prompt.length - 1, mismatchIndex < 0 ? Infinity : mismatchIndex);
  }
  return prefixLength;
}

/** Returns the request's peak KV cell usage. Its prompts run in parallel in a unified cache, and else one at a time. */
export function countRequiredKvCells(request: GenerationRequest, isUnifiedKv: boolean): number {
  const prefixLength = getSharedPrefixLength(request);
  const suffixLengths = request.prompts.map(({ length }) => length - prefixLength + request.maxTokens);
  const suffixCells = isUnifiedKv
    ? suffixLengths.reduce((total, length) => total + length)
    : Math.max(...suffixLengths);
  return prefixLength + suffixCells;
}

/** Returns the length that the request's longest sequence can reach, with its output. */
export function getMaxSequenceLength(request: GenerationRequest): number {
  return countRequiredKvCells(request, false);
}
