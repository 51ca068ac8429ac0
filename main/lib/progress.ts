import { setImmediate } from "node:timers/promises";

export interface ProgressUpdate {
  phase: string;
  /** The completed part of the phase, from 0 to 1. */
  fraction: number;
  /** For example, "120 of 400 notes". */
  detail: string;
  /** Null until there is an estimate. */
  remainingSeconds: number | null;
  training?: TrainingProgress;
}

/** The data of the Train screen's live charts. */
export interface TrainingProgress {
  /** The names of the unfinished runs, starting with the current one. */
  queue: string[];
  loss: [epoch: number, loss: number][];
  auroc: [epoch: number, auroc: number][];
}

const REPORT_INTERVAL_MS = 100;
/** Throughput at the start of a phase is too noisy for an estimate. */
const MIN_ELAPSED_MS_FOR_ESTIMATE = 1000;

/** Converts a job's completed work into throttled progress updates, with an estimate of the remaining time. */
export class ProgressReporter {
  /** Included in each update. */
  training: TrainingProgress | undefined;
  readonly #onUpdate: (update: ProgressUpdate) => void;
  #phase = "";
  #detail = "";
  #totalWork = 0;
  #completedWork = 0;
  #phaseStartMs = 0;
  #lastUpdateMs = 0;

  constructor(onUpdate: (update: ProgressUpdate) => void = () => {}) {
    this.#onUpdate = onUpdate;
  }

  /** `totalWork` is in any unit that is proportional to time. Pass 0 if it is unknown. */
  startPhase(phase: string, totalWork: number): void {
    this.#phase = phase;
    this.#detail = "";
    this.#totalWork = totalWork;
    this.#completedWork = 0;
    this.#phaseStartMs = performance.now();
    this.#sendUpdate();
  }

  /** Await this in long loops. It yields to the event loop, so the worker can send updates and notice its parent's exit. */
  async advance(work: number, detail = this.#detail): Promise<void> {
    this.#completedWork += work;
    this.#detail = detail;
    if (performance.now() - this.#lastUpdateMs < REPORT_INTERVAL_MS) return;
    this.#sendUpdate();
    await setImmediate();
  }

  /** Yields each chunk unchanged, and advances by its length in bytes. */
  async *trackBytes(chunks: AsyncIterable<Uint8Array>, detail?: string): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      yield chunk;
      await this.advance(chunk.length, detail);
    }
  }

  #sendUpdate(): void {
    this.#lastUpdateMs = performance.now();
    const elapsedMs = this.#lastUpdateMs - this.#phaseStartMs;
    const fraction = this.#totalWork > 0 ? Math.min(1, this.#completedWork / this.#totalWork) : 0;
    const canEstimate = fraction > 0 && elapsedMs >= MIN_ELAPSED_MS_FOR_ESTIMATE;
    const remainingSeconds = canEstimate ? (elapsedMs * (1 - fraction)) / fraction / 1000 : null;
    this.#onUpdate({ phase: this.#phase, fraction, detail: this.#detail, remainingSeconds, training: this.training });
  }
}
