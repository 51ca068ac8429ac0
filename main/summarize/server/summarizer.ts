import { UserError } from "../../lib/errors.ts";
import { type ContextOverflow, type SummarizeAttempt, summarizeWithChunking } from "../chunking.ts";
import type { SummarizeOptions } from "../options.ts";
import { buildPrompt, type Prompts } from "../prompts.ts";
import { detectQualityFlag } from "../quality-flags.ts";
import { escapeReasoningMarkers } from "../reasoning.ts";
import { createFailedSummaries, type PendingNote, type Summarizer, type Summary } from "../summarizer.ts";
import { ChatClient, resolveServerModel } from "./chat-client.ts";
import { isFailure, type RequestFailure } from "./completion-response.ts";
import { ConcurrencyLimiter } from "./concurrency-limiter.ts";
import { ServerConnection } from "./connection.ts";

/** When this many notes fail in a row, the cause is taken to be the server, and the job ends. */
const MAX_CONSECUTIVE_FAILURES = 5;
/** Matches the first character of the special tokens of common model families. */
const SPECIAL_TOKEN_START =
  /<(?=[|｜]|\/?(s|unk|bos|eos|pad|\w+_of_\w+)>)|\[(?=\/?(INST|SYSTEM_PROMPT|TOOL_\w+|AVAILABLE_TOOLS)\])/g;

/** Inserts a space into each special token in a note, because a server parses them anywhere in a message. */
function escapeSpecialTokens(noteText: string): string {
  return escapeReasoningMarkers(noteText).replaceAll(SPECIAL_TOKEN_START, "$& ");
}

function describeFailure({ status, isInterrupted }: RequestFailure): string {
  return isInterrupted ? "the reply ended before it was complete" : `HTTP ${status}`;
}

/** Connects to a vLLM or llama-server. No note is sent until `summarize` is called. */
export async function createServerSummarizer(
  serverUrl: string,
  { serverModel, concurrency, maxTokens }: SummarizeOptions,
  prompts: Prompts,
): Promise<Summarizer> {
  const connection = new ServerConnection(serverUrl);
  const modelId = await resolveServerModel(connection, serverModel);
  const client = new ChatClient(connection, modelId, maxTokens);
  const limiter = new ConcurrencyLimiter(concurrency);
  let consecutiveFailureCount = 0;

  const handleFailure = (note: PendingNote, failure: RequestFailure): Summary[] => {
    const reason = describeFailure(failure);
    if (++consecutiveFailureCount < MAX_CONSECUTIVE_FAILURES)
      return createFailedSummaries(note, `The server gave no summary (${reason}).`);
    throw new UserError(
      "unavailable",
      `${connection.origin} failed on ${consecutiveFailureCount} notes in a row (${reason}). Finished work is saved.`,
    );
  };

  /** Requests one aspect at a time, so that each hits the server's prefix cache. */
  const summarizeNote = async (note: PendingNote): Promise<Summary[] | ContextOverflow> => {
    const noteText = note.readText();
    const escapedText = escapeSpecialTokens(noteText);
    const summaries: Summary[] = [];
    while (summaries.length < note.aspects.length) {
      using permit = await limiter.acquire();
      for (const { instruction } of note.aspects.slice(summaries.length)) {
        const outcome = await client.complete(buildPrompt(prompts, escapedText, instruction));
        if (isFailure(outcome)) {
          if (!outcome.isContextOverflow) return handleFailure(note, outcome);
          // A 5xx overflow can be caused by other notes in a shared KV cache, unless this note was the only one.
          if (outcome.status < 500 || permit.isExclusive()) return { chunkCount: 2 };
          permit.recordOverflow();
          break;
        }
        limiter.recordSuccess();
        const { text, finishReason } = outcome;
        summaries.push({ text, qualityFlag: detectQualityFlag(text, finishReason, instruction, noteText) });
      }
    }
    consecutiveFailureCount = 0;
    return summaries;
  };

  const attempt: SummarizeAttempt = async function* (notes) {
    const waitingNotes = notes.values();
    const running = new Map<PendingNote, Promise<[PendingNote, Summary[] | ContextOverflow]>>();
    for (;;) {
      for (const note of waitingNotes.take(concurrency - running.size)) {
        running.set(
          note,
          summarizeNote(note).then((result) => [note, result]),
        );
      }
      if (running.size === 0) return;
      const [note, result] = await Promise.race(running.values());
      running.delete(note);
      yield [note, result];
    }
  };

  return {
    // llama-server's model id is a file path on the server.
    name: modelId.split(/[/\\]/).at(-1)!,
    checksum: `server ${modelId}`,
    device: `the server at ${connection.origin}`,
    summarize: (notes, context) => summarizeWithChunking(attempt, notes, context),
    [Symbol.asyncDispose]: async () => connection[Symbol.dispose](),
  };
}
