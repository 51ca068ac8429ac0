import type { Database } from "../../storage/study.ts";
import type { TextFileWriter } from "../../storage/text-file.ts";
import type { RecordRejectedError } from "../import-issue.ts";
import { createTextWriter, type StoredText } from "../repositories/record-repository.ts";
import { type PreparedText, prepareText, TextPreparationThread } from "./text-encoding.ts";

/** A row's stored text, the reason why it was rejected, or undefined if the row is not meant to hold a whole note. */
export type TextOutcome = StoredText | RecordRejectedError | undefined;

interface QueueItem {
  /** A text is represented by its length, so that the garbage collector need not copy it while it waits. */
  content: number | RecordRejectedError | undefined;
  onStored: (outcome: TextOutcome) => void;
}

const BATCH_CHARACTER_COUNT = 250_000;
const BATCH_ITEM_COUNT = 2000;
const MAX_IN_FLIGHT_BATCH_COUNT = 8;

/** Stores note texts in batches, so that memory holds only their IDs. Callbacks run in the order of the calls to `enqueue`. */
export class NoteTextQueue implements Disposable {
  readonly #writeText;
  readonly #textFile: TextFileWriter;
  readonly #usesTextFile: boolean;
  readonly #inFlightBatches: QueueItem[][] = [];
  readonly #pendingItems: QueueItem[] = [];
  readonly #pendingTexts: string[] = [];
  #pendingCharacterCount = 0;
  #startedThread: TextPreparationThread | undefined;

  constructor(db: Database, textFile: TextFileWriter) {
    this.#writeText = createTextWriter(db, textFile);
    this.#textFile = textFile;
    this.#usesTextFile = !db.memory;
  }

  /** Starts with the first full batch, so that a small import needs no thread. */
  get #thread(): TextPreparationThread {
    return (this.#startedThread ??= new TextPreparationThread(this.#usesTextFile));
  }

  /** Stores `text` if it is a string. Any other value is passed to `onStored` unchanged, in its turn. */
  async enqueue(text: string | RecordRejectedError | undefined, onStored: QueueItem["onStored"]): Promise<void> {
    if (typeof text === "string") {
      this.#pendingCharacterCount += text.length;
      this.#pendingTexts.push(text);
      this.#pendingItems.push({ content: text.length, onStored });
    } else if (this.#pendingItems.length === 0 && this.#inFlightBatches.length === 0) {
      return onStored(text);
    } else {
      this.#pendingItems.push({ content: text, onStored });
    }
    if (this.#pendingCharacterCount < BATCH_CHARACTER_COUNT && this.#pendingItems.length < BATCH_ITEM_COUNT) return;
    this.#thread.submit(this.#takePendingTexts());
    this.#inFlightBatches.push(this.#pendingItems.splice(0));
    if (this.#inFlightBatches.length > MAX_IN_FLIGHT_BATCH_COUNT) await this.#completeOldestBatch();
  }

  /** Stores every queued text and runs its callback. */
  async drain(): Promise<void> {
    while (this.#inFlightBatches.length > 0) await this.#completeOldestBatch();
    const preparedTexts = this.#takePendingTexts().map((text) => prepareText(text, this.#usesTextFile));
    this.#completeItems(this.#pendingItems.splice(0), preparedTexts);
  }

  #takePendingTexts(): string[] {
    this.#pendingCharacterCount = 0;
    return this.#pendingTexts.splice(0);
  }

  async #completeOldestBatch(): Promise<void> {
    const items = this.#inFlightBatches.shift() ?? [];
    this.#completeItems(items, await this.#thread.receive());
    void this.#textFile.flushInBackground();
  }

  #completeItems(items: QueueItem[], preparedTexts: PreparedText[]): void {
    let textIndex = 0;
    for (const { content, onStored } of items)
      onStored(typeof content === "number" ? this.#writeText(preparedTexts[textIndex++]!, content) : content);
  }

  [Symbol.dispose](): void {
    this.#startedThread?.[Symbol.dispose]();
  }
}
