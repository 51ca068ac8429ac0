import { type InFlightState, planCrashRecovery } from "../lib/crash-isolation.ts";
import { formatCount } from "../lib/format.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import type { InputHashes } from "../storage/derived-setting.ts";
import { defineSetting } from "../storage/setting-repository.ts";
import type { Database } from "../storage/study.ts";
import { MAX_RUNNING_REQUESTS } from "./llm/batching-config.ts";
import { EXTRACTIVE } from "./options.ts";
import { summarizerInFlightSerializer } from "./summarize-serializers.ts";
import {
  createFailedSummaries,
  type PendingNote,
  type SummarizeContext,
  type Summarizer,
  type Summary,
} from "./summarizer.ts";
import { createSummarySaver, currentSummarySet, type SummarySet } from "./summary-repository.ts";

/** Extractive summaries are saved in batches, because a transaction takes longer than one summary. */
const EXTRACTIVE_SAVE_INTERVAL_MS = 250;
/** Decoding one token takes about as long as prefilling this many characters. */
const CHARACTERS_PER_DECODE_TOKEN = 20;

/** The texts that the summarizer is processing, which the next worker reads if this one crashes. */
const inFlightSetting = defineSetting("in flight", summarizerInFlightSerializer);

/** Durable storage for a writer whose database is in memory. */
export interface SummaryCheckpoint {
  readInFlight(): InFlightState | undefined;
  /** The summaries of `finishedBodyIds` are in the writer's database already. */
  save(finishedBodyIds: number[], inFlight: InFlightState): void;
}

export interface SummaryWriterOptions {
  /**
   * If given, the set becomes the study's `currentSummarySet`, with these input hashes.
   * Otherwise its summaries are only stored, as those for a frozen model are.
   */
  inputHashes?: InputHashes;
  checkpoint?: SummaryCheckpoint;
}

/** Returns a value that is proportional to the time that summarizing `notes` takes. */
export function estimateWork(notes: PendingNote[], maxTokens: number): number {
  let work = 0;
  for (const { length, aspects } of notes) work += length + CHARACTERS_PER_DECODE_TOKEN * maxTokens * aspects.length;
  return work;
}

/** Runs a summarizer over notes, and saves each note's summaries as it finishes. */
export class SummaryWriter {
  readonly #db: Database;
  readonly #summarySet: SummarySet;
  readonly #progress: ProgressReporter;
  readonly #options: SummaryWriterOptions;
  readonly #saveSummary: ReturnType<typeof createSummarySaver>;
  readonly #unsavedResults: [PendingNote, Summary[]][] = [];
  readonly #inFlightBodyIds = new Set<number>();
  readonly #startMs = performance.now();
  #lastSaveMs = this.#startMs;
  /** Whether a note that was in flight during a crash is being retried on its own. */
  #isIsolatingNote = false;

  constructor(db: Database, summarySet: SummarySet, progress: ProgressReporter, options: SummaryWriterOptions = {}) {
    this.#db = db;
    this.#summarySet = summarySet;
    this.#progress = progress;
    this.#options = options;
    this.#saveSummary = createSummarySaver(db);
  }

  /** From construction to the last save. */
  get elapsedSeconds(): number {
    return (this.#lastSaveMs - this.#startMs) / 1000;
  }

  /**
   * After a crash, the notes that were in flight are retried first, one at a time, and each crash halves the batch size
   * for the rest. A note that crashes the worker on its own gets failed summaries.
   */
  async write(summarizer: Summarizer, pendingNotes: PendingNote[], crashCount: number): Promise<void> {
    const { maxTokens } = this.#summarySet;
    const isExtractive = this.#summarySet.summarizer === EXTRACTIVE;
    const { crashingItems, groups } = planCrashRecovery(
      isExtractive ? pendingNotes : pendingNotes.map((note) => this.#withInFlightTracking(note)),
      ({ bodyId }) => bodyId,
      crashCount > 0 ? (this.#options.checkpoint?.readInFlight() ?? inFlightSetting.read(this.#db)) : undefined,
    );
    for (const note of crashingItems)
      this.#unsavedResults.push([note, createFailedSummaries(note, "The language model crashed on this note, twice.")]);
    this.#save();

    const remainingNotes = groups.flatMap(({ items }) => items);
    const totalText = formatCount(remainingNotes.length, "note");
    this.#progress.startPhase(`Summarizing on ${summarizer.device}`, estimateWork(remainingNotes, maxTokens));
    const reportedFractions = new Map<PendingNote, number>();
    let finishedCount = 0;
    const context: SummarizeContext = {
      maxConcurrentNotes: Math.max(1, MAX_RUNNING_REQUESTS >> crashCount),
      onNoteStarted: (note) => this.#markInFlight(note),
      onProgress: (note, fraction) => {
        if (fraction !== 0) reportedFractions.set(note, (reportedFractions.get(note) ?? 0) + fraction);
        return this.#progress.advance(fraction * estimateWork([note], maxTokens), `${finishedCount} of ${totalText}`);
      },
    };
    for (const { items, isIsolated } of groups) {
      this.#isIsolatingNote = isIsolated;
      for await (const [note, summaries] of summarizer.summarize(items, context)) {
        this.#unsavedResults.push([note, summaries]);
        this.#inFlightBodyIds.delete(note.bodyId);
        if (!isExtractive || performance.now() - this.#lastSaveMs > EXTRACTIVE_SAVE_INTERVAL_MS) this.#save();
        finishedCount++;
        await context.onProgress(note, 1 - (reportedFractions.get(note) ?? 0));
        reportedFractions.delete(note);
      }
    }
    await summarizer.verified;
    this.#save({ isFinal: true });
  }

  /** The tokenizer is native code that can crash too, so a note is in flight from the first read of its text. */
  #withInFlightTracking(note: PendingNote): PendingNote {
    return {
      ...note,
      readText: () => {
        this.#markInFlight(note);
        return note.readText();
      },
    };
  }

  #markInFlight({ bodyId }: PendingNote): void {
    if (this.#inFlightBodyIds.has(bodyId)) return;
    this.#inFlightBodyIds.add(bodyId);
    this.#save();
  }

  /** The set becomes current with its first summary or with the final save. The model file is verified by then. */
  #save({ isFinal = false } = {}): void {
    const { inputHashes, checkpoint } = this.#options;
    const summarySet = this.#summarySet;
    const results = this.#unsavedResults.splice(0);
    const inFlight: InFlightState = { bodyIds: [...this.#inFlightBodyIds], isIsolated: this.#isIsolatingNote };
    this.#db.transaction(() => {
      for (const [{ bodyId, aspects }, summaries] of results) {
        for (const [index, aspect] of aspects.entries())
          this.#saveSummary(
            bodyId,
            summarySet.configIds[summarySet.prompts.aspects.indexOf(aspect)]!,
            summaries[index]!,
          );
      }
      this.#lastSaveMs = performance.now();
      if (inputHashes && (isFinal || results.length > 0)) {
        const elapsedSeconds = summarySet.elapsedSeconds + this.elapsedSeconds;
        currentSummarySet.write(this.#db, { ...summarySet, elapsedSeconds }, inputHashes);
      }
      inFlightSetting.write(this.#db, inFlight);
    })();
    checkpoint?.save(
      results.map(([{ bodyId }]) => bodyId),
      inFlight,
    );
  }
}
