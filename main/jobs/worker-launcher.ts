import { getJobDefinition, type JobKind } from "./registry.ts";
import { WorkerProcess } from "./worker-process.ts";

/** Each of a job's threads has a heap of its own, which would otherwise grow to several times its live size. */
const DEFAULT_NODE_FLAGS = ["--max-semi-space-size=8", "--heap-growing-percent=50", "--initial-old-space-size=64"];

function startWorker(kind: JobKind, env?: NodeJS.ProcessEnv): WorkerProcess {
  return new WorkerProcess({ env, args: [kind], nodeFlags: getJobDefinition(kind).nodeFlags ?? DEFAULT_NODE_FLAGS });
}

/** Starts a worker process for each job, optionally ahead of time. */
export class WorkerLauncher implements Disposable {
  #prestarted: { kind: JobKind; worker: WorkerProcess } | undefined;

  /** Starting a worker takes as long as deriving a key from a passphrase, so a command lets the two overlap. */
  prestartWorker(kind: JobKind): void {
    this.#prestarted ??= { kind, worker: startWorker(kind) };
  }

  acquireWorker(kind: JobKind, env?: NodeJS.ProcessEnv): WorkerProcess {
    const prestarted = this.#prestarted;
    if (env || prestarted?.kind !== kind) return startWorker(kind, env);
    this.#prestarted = undefined;
    return prestarted.worker;
  }

  [Symbol.dispose](): void {
    this.#prestarted?.worker[Symbol.dispose]();
  }
}
