import type { WorkerEvent } from "../lib/worker-events.ts";
import { CUDA_DISABLED_VARIABLE } from "../models/llama/gpu-device.ts";

/** Isolating a note takes one crash in a batch and one alone. */
const CRASHES_PER_ISOLATED_NOTE = 2;
/** Beyond this count the fault is the machine's, and not the notes'. */
const MAX_ISOLATED_NOTES = 16;

/** What happened to a job's workers before the last one. */
export interface RestartSummary {
  restartCount: number;
  /** The backend that replaced CUDA after a crash. */
  fallbackBackend: "vulkan" | "cpu" | null;
}

/** Decides, for one job, whether and how a crashed worker is restarted. */
export class RestartPolicy {
  readonly #maxRestarts: number;
  #backend: string | null = null;
  #lastBackend: string | null = null;
  #cudaCrashed = false;
  #restartCount = 0;
  #isolatedNoteCount = 0;

  constructor(maxRestarts: number) {
    this.#maxRestarts = maxRestarts;
  }

  /** The next worker's `crashCount`: 0 unless it is to recover from one, and higher for smaller batches. */
  get crashCount(): number {
    const unexplainedCount = this.#restartCount - CRASHES_PER_ISOLATED_NOTE * this.#isolatedNoteCount;
    return Math.max(Math.min(1, this.#restartCount), unexplainedCount);
  }

  /** Environment variables for the next worker. */
  get env(): NodeJS.ProcessEnv | undefined {
    return this.#cudaCrashed ? { [CUDA_DISABLED_VARIABLE]: "1" } : undefined;
  }

  recordEvent(event: WorkerEvent): void {
    if (event.kind === "noteIsolated") {
      this.#isolatedNoteCount = Math.min(MAX_ISOLATED_NOTES, this.#isolatedNoteCount + 1);
      return;
    }
    this.#backend = event.backend;
    this.#lastBackend = event.backend ?? this.#lastBackend;
  }

  /** Returns whether to restart. A crash under CUDA changes the backend only: it shrinks no batch and blames no note. */
  recordCrash(): boolean {
    const backend = this.#backend;
    this.#backend = null;
    if (backend === "cuda" && !this.#cudaCrashed) return (this.#cudaCrashed = true);
    if (this.crashCount >= this.#maxRestarts) return false;
    this.#restartCount++;
    return true;
  }

  get summary(): RestartSummary {
    const fallbackBackend = this.#lastBackend === "cpu" ? "cpu" : "vulkan";
    return { restartCount: this.#restartCount, fallbackBackend: this.#cudaCrashed ? fallbackBackend : null };
  }
}
