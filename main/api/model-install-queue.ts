import { EventEmitter } from "node:events";
import { runTask } from "../jobs/run-task.ts";
import { type CodedError, toCodedError } from "../lib/errors.ts";
import type { ProgressUpdate } from "../lib/progress.ts";
import type { AddModelResult } from "../models/add-model.ts";

export type ModelInstallResult = { message: string } | { error: CodedError };

export interface ModelInstallStatus {
  /** The models that are being added or are queued. */
  pendingCount: number;
  progress: ProgressUpdate | null;
  /** One for each model that has been processed since the queue was last empty. */
  results: ModelInstallResult[];
}

function formatAddModelResult({ name, status }: AddModelResult): string {
  switch (status) {
    case "duplicate":
      return `${name} is in the library already.`;
    case "verified":
      return `Added ${name}. It matches the checksum that came with it.`;
    case "unverified":
      return `Added ${name}. Its structure is valid. No ${name}.sha256 came with it, so its current checksum was recorded.`;
  }
}

/** Adds models to the library, one at a time. A copy takes minutes, so the engine holds this state and not a window. */
export class ModelInstallQueue extends EventEmitter<{ change: [] }> {
  status: ModelInstallStatus = { pendingCount: 0, progress: null, results: [] };
  #lastInstall = Promise.resolve();

  constructor() {
    super();
    // Each window listens.
    this.setMaxListeners(0);
  }

  add(paths: string[]): void {
    const { pendingCount, results } = this.status;
    this.#updateStatus({ pendingCount: pendingCount + paths.length, results: pendingCount === 0 ? [] : results });
    for (const path of paths) this.#lastInstall = this.#lastInstall.then(() => this.#install(path));
  }

  async #install(path: string): Promise<void> {
    const result = await runTask("addModel", path, { onProgress: (progress) => this.#updateStatus({ progress }) }).then(
      (output) => ({ message: formatAddModelResult(output) }),
      (error: unknown) => ({ error: toCodedError(error) }),
    );
    const { pendingCount, results } = this.status;
    this.#updateStatus({ pendingCount: pendingCount - 1, progress: null, results: [...results, result] });
  }

  #updateStatus(changes: Partial<ModelInstallStatus>): void {
    this.status = { ...this.status, ...changes };
    this.emit("change");
  }
}
