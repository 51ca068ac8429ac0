import { type ChildProcess, spawn } from "node:child_process";
import { addAbortListener } from "node:events";
import { extname, join } from "node:path";
import type { CodedError } from "../lib/errors.ts";
import type { ProgressUpdate } from "../lib/progress.ts";
import type { WorkerEvent } from "../lib/worker-events.ts";
import type { TaskInput, TaskName, TaskOutput } from "./task-registry.ts";

const WORKER_SCRIPT = join(import.meta.dirname, `job-worker${extname(import.meta.filename)}`);

/** How a worker ended. `crashCause` is the signal, the exit code, or what the worker itself reported. */
export type WorkerResult<Output> = { output: Output } | { error: CodedError } | { crashCause: string };

/** A worker sends any number of progress reports and events, and then one result. */
export type WorkerMessage<Output> = { progress: ProgressUpdate } | { event: WorkerEvent } | WorkerResult<Output>;

/** The one message that a worker receives. Keys and passphrases travel in it, never in arguments or the environment. */
export interface WorkerRequest<Name extends TaskName = TaskName> {
  name: Name;
  input: TaskInput<Name>;
}

export interface WorkerStartOptions {
  env?: NodeJS.ProcessEnv | undefined;
  nodeFlags?: string[];
  /** Other users of the machine can read these. */
  args?: string[];
}

export interface WorkerRunOptions {
  signal?: AbortSignal | undefined;
  onProgress?: (progress: ProgressUpdate) => void;
  onEvent?: (event: WorkerEvent) => void;
}

/** A child process that runs one task, so that a crash in a driver or a native library never ends the engine. */
export class WorkerProcess implements Disposable {
  readonly #child: ChildProcess;
  readonly #exitCause: Promise<string>;

  constructor({ env, nodeFlags = [], args = [] }: WorkerStartOptions = {}) {
    this.#child = spawn(process.execPath, [...nodeFlags, WORKER_SCRIPT, ...args], {
      // Output is discarded, because a native library may print the text that it was given.
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      windowsHide: true,
      env: { ...process.env, TRIPTYCH_PASSPHRASE: undefined, TRIPTYCH_NEW_PASSPHRASE: undefined, ...env },
    });
    // A failed spawn or send is followed by "close", which reports it.
    this.#child.on("error", () => {});
    this.#exitCause = new Promise((resolve) => {
      this.#child.once("close", (exitCode, signal) => resolve(signal ?? `exit code ${exitCode}`));
    });
  }

  /** Resolves when the process has exited. Aborting `signal` kills it. */
  async run<Name extends TaskName>(
    request: WorkerRequest<Name>,
    { signal, onProgress, onEvent }: WorkerRunOptions = {},
  ): Promise<WorkerResult<TaskOutput<Name>>> {
    using _abortListener = signal && addAbortListener(signal, () => this[Symbol.dispose]());
    let result: WorkerResult<TaskOutput<Name>> | undefined;
    this.#child.on("message", (message: WorkerMessage<TaskOutput<Name>>) => {
      if ("progress" in message) onProgress?.(message.progress);
      else if ("event" in message) onEvent?.(message.event);
      else result = message;
    });
    this.#child.send(request);
    const crashCause = await this.#exitCause;
    return result ?? { crashCause };
  }

  [Symbol.dispose](): void {
    this.#child.kill("SIGKILL");
  }
}
