// Map-reduce summarization of notes that exceed the model's context.
import { chunk as splitArray } from "simple-statistics";
import type { Aspect } from "./prompts.ts";
import { createFailedSummaries, type PendingNote, type SummarizeContext, type Summary } from "./summarizer.ts";

/** The result for a note that exceeds the context. */
export interface ContextOverflow {
  /** The estimated number of chunks at which each would fit. */
  chunkCount: number;
}

/** Summarizes each note in one piece, or reports that it does not fit. */
export type SummarizeAttempt = (
  notes: PendingNote[],
  context: SummarizeContext,
) => AsyncIterable<[PendingNote, Summary[] | ContextOverflow]>;

/** Chunked notes are finished in batches of this size, which bounds the work that a killed worker loses. */
const CHUNKED_NOTE_BATCH_SIZE = 8;
const MAX_RECURSION_DEPTH = 6;
/** Where a chunk may end, in order of preference. */
const CHUNK_SEPARATORS = ["\n", ". ", " "];

/**
 * Splits `text` into at most `chunkCount` chunks of similar length, whose concatenation is `text`.
 * A chunk ends at a line, sentence or word boundary if there is one in its last tenth.
 */
export function splitText(text: string, chunkCount: number): string[] {
  const chunks: string[] = [];
  for (let start = 0; chunks.length < chunkCount && start < text.length;) {
    const remainingCount = chunkCount - chunks.length;
    const targetEnd = start + Math.ceil((text.length - start) / remainingCount);
    const minEnd = Math.max(targetEnd - (targetEnd - start) / 10, start + 2);
    const boundary = CHUNK_SEPARATORS.map(
      (separator) => text.lastIndexOf(separator, targetEnd - separator.length) + separator.length,
    ).find((offset) => offset > minEnd);
    const end = remainingCount === 1 ? targetEnd : (boundary ?? targetEnd);
    chunks.push(text.slice(start, end));
    start = end;
  }
  return chunks;
}

function withText(note: PendingNote, text: string, aspects = note.aspects): PendingNote {
  return { ...note, aspects, length: text.length, readText: () => text };
}

/** Returns the input from which one aspect's final summary is made, or a chunk's failed summary if there is one. */
function joinChunkSummaries(note: PendingNote, aspect: Aspect, chunkSummaries: Summary[]): PendingNote | Summary {
  const failedSummary = chunkSummaries.find(({ qualityFlag }) => qualityFlag === "set_aside");
  if (failedSummary) return failedSummary;
  const sections = chunkSummaries.map(
    ({ text }, index) => `Part ${index + 1} of ${chunkSummaries.length}, in summary:\n${text}`,
  );
  return withText(note, sections.join("\n\n"), [aspect]);
}

/**
 * Yields summaries for every note. A note that `attempt` cannot fit is split into chunks, and each aspect's chunk
 * summaries are then summarized together. Both steps recurse if their input still does not fit.
 */
export async function* summarizeWithChunking(
  attempt: SummarizeAttempt,
  notes: PendingNote[],
  context: SummarizeContext,
  depth = 0,
): AsyncGenerator<[PendingNote, Summary[]]> {
  const chunkedNotes: { note: PendingNote; chunks: PendingNote[] }[] = [];
  for await (const [note, result] of attempt(notes, context)) {
    if (Array.isArray(result)) {
      yield [note, result];
    } else if (depth === MAX_RECURSION_DEPTH) {
      yield [note, createFailedSummaries(note, "The note is too long for the model's context, even in chunks.")];
    } else {
      const chunks = splitText(note.readText(), result.chunkCount).map((text) => withText(note, text));
      chunkedNotes.push({ note, chunks });
    }
  }
  if (chunkedNotes.length === 0) return;

  // A chunked note's progress is counted when the note is yielded.
  const nestedContext = { ...context, onProgress: (note: PendingNote) => context.onProgress(note, 0) };
  const summarizeNested = async (inputs: PendingNote[]) =>
    new Map(await Array.fromAsync(summarizeWithChunking(attempt, inputs, nestedContext, depth + 1)));
  for (const batch of splitArray(chunkedNotes, CHUNKED_NOTE_BATCH_SIZE)) {
    const summariesByChunk = await summarizeNested(batch.flatMap(({ chunks }) => chunks));
    const reductions = batch.map(({ note, chunks }) => ({
      note,
      inputs: note.aspects.map((aspect, aspectIndex) => {
        const chunkSummaries = chunks.map((chunk) => summariesByChunk.get(chunk)![aspectIndex]!);
        return joinChunkSummaries(note, aspect, chunkSummaries);
      }),
    }));
    const pendingInputs = reductions.flatMap(({ inputs }) => inputs).filter((input) => "aspects" in input);
    const summariesByInput = await summarizeNested(pendingInputs);
    for (const { note, inputs } of reductions) {
      const summaries = inputs.flatMap((input) => ("aspects" in input ? summariesByInput.get(input)! : input));
      yield [note, summaries.map((summary) => ({ ...summary, isChunked: true }))];
    }
  }
}
