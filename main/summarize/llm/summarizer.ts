import type { Token } from "node-llama-cpp";
import { sum } from "simple-statistics";
import { UserError } from "../../lib/errors.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import { summarizeWithChunking, type SummarizeAttempt } from "../chunking.ts";
import { buildPrompt, type Prompts } from "../prompts.ts";
import { detectQualityFlag, isLooping } from "../quality-flags.ts";
import type { PendingNote, Summarizer } from "../summarizer.ts";
import { autotuneAndCache, findCachedConfig } from "./autotune-cache.ts";
import { type BatchingConfig, PER_SEQUENCE_KV, UNIFIED_KV } from "./batching-config.ts";
import { decodeAnswer } from "./chat-format.ts";
import type { RequestProfile } from "./cost-model.ts";
import { generateCompletions, TOKEN_COUNT_MARGIN } from "./generate.ts";
import type { LanguageModel } from "./language-model.ts";
import { type GenerationRequest, getMaxSequenceLength, getSharedPrefixLength } from "./request.ts";

/** Loop detection costs more than all other host work for a token, so it does not run after every token. */
const LOOP_CHECK_INTERVAL_TOKENS = 8;
/** The size of a pilot. A smaller job would not recover the time that autotuning takes. */
export const MIN_AUTOTUNE_NOTE_COUNT = 20;
/** On a CPU, a larger KV cache adds little throughput, and takes memory from other programs. */
const DEFAULT_CPU_KV_CELLS = 24_000;

interface NoteRequest extends GenerationRequest {
  note: PendingNote;
}

/** Returns a request with a prompt for each of `prompts.aspects`. */
function buildRequest(model: LanguageModel, prompts: Prompts, maxTokens: number, noteText: string): GenerationRequest {
  return {
    prompts: prompts.aspects.map(({ instruction }) => model.tokenizeChat(buildPrompt(prompts, noteText, instruction))),
    maxTokens,
    shouldStop: (outputTokens: Token[]) =>
      outputTokens.length % LOOP_CHECK_INTERVAL_TOKENS === 0 && isLooping(model.tokenizer.detokenize(outputTokens)),
  };
}

/** Returns the token counts of a note's request. The prefix is shortened to fit `model.maxSequenceLength`. */
export function buildRequestProfile(
  model: LanguageModel,
  prompts: Prompts,
  maxTokens: number,
  noteText: string,
): RequestProfile {
  const request = buildRequest(model, prompts, maxTokens, noteText);
  const prefixLength = getSharedPrefixLength(request);
  const excessLength = Math.max(0, getMaxSequenceLength(request) - model.maxSequenceLength);
  return {
    sharedPrefixLength: prefixLength - excessLength,
    suffixLengths: request.prompts.map(({ length }) => length - prefixLength),
    maxTokens,
  };
}

/** Returns the config to use without autotuning. A CPU is compute-bound, so drafts and mixed prefill do not help it. */
function getDefaultConfig({ usesGpu }: LanguageModel, profile: RequestProfile): BatchingConfig {
  if (usesGpu) return UNIFIED_KV;
  const { sharedPrefixLength, suffixLengths, maxTokens } = profile;
  const cellsPerRequest = sharedPrefixLength + sum(suffixLengths) + suffixLengths.length * maxTokens;
  const maxRunningRequests = Math.min(UNIFIED_KV.maxRunningRequests, Math.ceil(DEFAULT_CPU_KV_CELLS / cellsPerRequest));
  return { ...UNIFIED_KV, maxRunningRequests, prefillMode: "separate", maxDraftTokens: 0 };
}

/**
 * The returned summarizer owns `model`. After one crash of the job it does not autotune, and after two it uses
 * a per-sequence KV cache.
 */
export function createLanguageModelSummarizer(
  model: LanguageModel,
  prompts: Prompts,
  maxTokens: number,
  crashCount = 0,
): Summarizer {
  const { name, checksum, device, verified, tokenizer, maxSequenceLength } = model;
  const overheadLength = getMaxSequenceLength(buildRequest(model, prompts, maxTokens, ""));
  const maxNoteLength = maxSequenceLength - overheadLength;
  // A chunk must hold two summaries, or combining the summaries of chunks would never terminate.
  if (maxNoteLength < 2 * maxTokens) {
    throw new UserError(
      "resource_exhausted",
      `${name} has a context of ${maxSequenceLength} tokens on this machine, which is too small for the prompts, a note and summaries of ${maxTokens} tokens. Lower the maximum summary length (--max-tokens).`,
    );
  }

  /** Autotunes only if there is no cached config, and `autotuneProgress` is given. `notes` must not be empty. */
  const selectConfig = async (notes: PendingNote[], autotuneProgress?: ProgressReporter) => {
    const medianNote = notes.toSorted((a, b) => a.length - b.length)[notes.length >> 1]!;
    const profile = buildRequestProfile(model, prompts, maxTokens, medianNote.readText());
    const cachedConfig = await findCachedConfig(model, profile);
    if (cachedConfig) return cachedConfig;
    if (!autotuneProgress) return getDefaultConfig(model, profile);
    return (await autotuneAndCache(model, profile, autotuneProgress)).best.config;
  };
  const tokenizeNote = (note: PendingNote): NoteRequest => ({
    ...buildRequest(model, { ...prompts, aspects: note.aspects }, maxTokens, note.readText()),
    note,
  });

  let config = crashCount > 1 ? PER_SEQUENCE_KV : undefined;
  const attempt: SummarizeAttempt = async function* (notes, context) {
    if (notes.length === 0) return;
    config ??= await selectConfig(notes);
    const results = generateCompletions(
      model,
      { ...config, maxRunningRequests: Math.min(config.maxRunningRequests, context.maxConcurrentNotes) },
      {
        requests: notes.map((note) => ({ characterCount: note.length, tokenize: () => tokenizeNote(note) })),
        maxPromptsPerRequest: prompts.aspects.length,
        onAdmitted: ({ note }) => context.onNoteStarted(note),
        onProgress: ({ note }, fraction) => context.onProgress(note, fraction),
      },
    );
    for await (const [request, completions] of results) {
      const { note } = request;
      if (!completions) {
        const noteLength = getMaxSequenceLength(request) - overheadLength;
        yield [note, { chunkCount: Math.ceil((TOKEN_COUNT_MARGIN * noteLength) / maxNoteLength) }];
        continue;
      }
      const noteText = note.readText();
      const summaries = completions.map(({ outputTokens, finishReason }, index) => {
        const text = decodeAnswer(tokenizer, outputTokens);
        return { text, qualityFlag: detectQualityFlag(text, finishReason, note.aspects[index]!.instruction, noteText) };
      });
      yield [note, summaries];
    }
  };
  return {
    name,
    checksum,
    device,
    verified,
    async autotune(notes, progress) {
      if (crashCount === 0 && notes.length >= MIN_AUTOTUNE_NOTE_COUNT) config = await selectConfig(notes, progress);
    },
    summarize: (notes, context) => summarizeWithChunking(attempt, notes, context),
    [Symbol.asyncDispose]: () => model[Symbol.asyncDispose](),
  };
}
