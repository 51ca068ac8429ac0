import type { ProgressReporter } from "../lib/progress.ts";
import type { Aspect } from "./prompts.ts";
import type { QualityFlag } from "./quality-flags.ts";

export interface Summary {
  /** For a failed summary, whose flag is "set_aside", this is the reason for the failure. */
  text: string;
  qualityFlag: QualityFlag | null;
  /** Whether the note exceeded the context, and was summarized in chunks. */
  isChunked?: boolean;
}

/** A note text that lacks at least one summary. */
export interface PendingNote {
  bodyId: number;
  /** In characters. */
  length: number;
  /** The aspects that have no summary yet. */
  aspects: Aspect[];
  readText(): string;
}

/** The limits and callbacks that a job gives a summarizer. */
export interface SummarizeContext {
  maxConcurrentNotes: number;
  onNoteStarted(note: PendingNote): void;
  /** `fraction` is the part of the note's work that was done since the last call. */
  onProgress(note: PendingNote, fraction: number): Promise<void>;
}

export interface Summarizer extends AsyncDisposable {
  /** The name that reports show. */
  name: string;
  /** With the prompt and `maxTokens`, this decides whether a stored summary can be reused. */
  checksum: string;
  device: string;
  /** Resolves when a model file has matched `checksum`. No summary is yielded before. */
  verified?: Promise<void>;
  /** Selects the batching config for `notes`. Its time does not count toward the job's measured throughput. */
  autotune?(notes: PendingNote[], progress: ProgressReporter): Promise<void>;
  /** Yields each note as it finishes, with a summary for each of its `aspects`. */
  summarize(notes: PendingNote[], context: SummarizeContext): AsyncIterable<[PendingNote, Summary[]]>;
}

/** `reason` is stored and shown, so it must not quote the note. */
export function createFailedSummaries(note: PendingNote, reason: string): Summary[] {
  return note.aspects.map(() => ({ text: reason, qualityFlag: "set_aside" }));
}
