import { constants, getPriority, setPriority } from "node:os";
import { setTimeout } from "node:timers/promises";
import { isMainThread, type Transferable } from "node:worker_threads";
import { Tinypool } from "tinypool";
import { getThreadCount } from "./thread-count.ts";

/** Each thread has its own heap, and beyond this count the thread that reads the database is the bottleneck. */
const MAX_THREAD_COUNT = 8;
/** With fewer notes, starting a thread takes longer than the work. */
const MIN_NOTE_COUNT_FOR_THREADS = 1000;
const PROGRESS_POLL_INTERVAL_MS = 100;
const IDLE_THREAD_TIMEOUT_MS = 10_000;

/** Receives the completed fraction of a task, from 0 to 1. */
export type TaskProgressCallback = (fraction: number) => void;

/** Tasks by name. Each result must depend only on the task's input, so that it is the same for any thread count. */
type ThreadTasks = Record<string, (input: never, reportProgress: TaskProgressCallback) => unknown>;

interface ThreadTaskRequest {
  name: string;
  input: unknown;
  /** One element in shared memory, which the task sets to its completed fraction. */
  completedFraction: Float64Array;
}

export interface WorkerModule<Tasks extends ThreadTasks> {
  (request: ThreadTaskRequest): unknown;
  path: string;
  tasks: Tasks;
}

/** Structured cloning keeps an error's `cause`, but drops its own fields, such as a system error's `code` and `path`. */
function moveFieldsToCause(error: unknown): unknown {
  return error instanceof Error ? Object.assign(error, { cause: Object.fromEntries(Object.entries(error)) }) : error;
}

function rethrowWithFields(error: unknown): never {
  throw error instanceof Error ? Object.assign(error, error.cause) : error;
}

/** Returns the value that the module at `path` must export as its default, so that a ThreadPool can run its tasks. */
export function defineWorkerModule<Tasks extends ThreadTasks>(path: string, tasks: Tasks): WorkerModule<Tasks> {
  const runTask = ({ name, input, completedFraction }: ThreadTaskRequest) => {
    try {
      return tasks[name]!(input as never, (fraction) => (completedFraction[0] = fraction));
    } catch (error) {
      throw isMainThread ? error : moveFieldsToCause(error);
    }
  };
  // At normal priority, a thread on every core would starve the window and the thread that submits the tasks.
  if (!isMainThread) setPriority(Math.max(getPriority(), constants.priority.PRIORITY_BELOW_NORMAL));
  return Object.assign(runTask, { path, tasks });
}

/** Returns the worker thread count for a job over `noteCount` notes: 0 if threads would cost more than they save. */
export function chooseThreadCount(noteCount: number): number {
  return noteCount < MIN_NOTE_COUNT_FOR_THREADS ? 0 : getThreadCount(MAX_THREAD_COUNT);
}

export interface ThreadTaskOptions {
  /** Receives each increment of the task's completed fraction. The increments sum to 1. */
  advance?: ((fractionDelta: number) => Promise<void>) | undefined;
  /** Buffers of the input that move to the thread without a copy. */
  transferList?: Transferable[];
}

/** Runs a module's tasks on `workerCount` threads, in order of submission, or on the calling thread if that is 0. */
export class ThreadPool<Tasks extends ThreadTasks> implements AsyncDisposable {
  /** The number of tasks that run at once; at least 1. */
  readonly threadCount: number;
  readonly #workerModule: WorkerModule<Tasks>;
  readonly #pool: Tinypool | undefined;

  constructor(workerModule: WorkerModule<Tasks>, workerCount: number) {
    this.#workerModule = workerModule;
    this.threadCount = Math.max(1, workerCount);
    if (workerCount === 0) return;
    this.#pool = new Tinypool({
      filename: workerModule.path,
      minThreads: 0,
      maxThreads: workerCount,
      idleTimeout: IDLE_THREAD_TIMEOUT_MS,
    });
  }

  async run<Name extends keyof Tasks & string>(
    name: Name,
    input: Parameters<Tasks[Name]>[0],
    { advance, transferList }: ThreadTaskOptions = {},
  ): Promise<ReturnType<Tasks[Name]>> {
    const completedFraction = new Float64Array(new SharedArrayBuffer(Float64Array.BYTES_PER_ELEMENT));
    const request: ThreadTaskRequest = { name, input, completedFraction };
    // Tinypool accepts an array, although its declared type comes from another overload of postMessage.
    const result: Promise<unknown> =
      this.#pool?.run(request, { transferList: transferList as never }).catch(rethrowWithFields) ??
      Promise.resolve(this.#workerModule(request));
    if (advance) {
      const finished = result.then(() => true);
      let reportedFraction = 0;
      while (!(await Promise.race([finished, setTimeout(PROGRESS_POLL_INTERVAL_MS, false)]))) {
        const fraction = completedFraction[0]!;
        await advance(fraction - reportedFraction);
        reportedFraction = fraction;
      }
      await advance(1 - reportedFraction);
    }
    return (await result) as ReturnType<Tasks[Name]>;
  }

  /** Yields each item with its task's result, in input order. At most `threadCount + 1` inputs exist at a time. */
  async *map<Name extends keyof Tasks & string, Item>(
    name: Name,
    items: Iterable<Item>,
    getInput: (item: Item) => Parameters<Tasks[Name]>[0],
  ): AsyncGenerator<[Item, ReturnType<Tasks[Name]>]> {
    type ItemResult = [Item, ReturnType<Tasks[Name]>];
    const inFlight: Promise<ItemResult>[] = [];
    for (const item of items) {
      const pending = this.run(name, getInput(item)).then((result): ItemResult => [item, result]);
      // Prevents an unhandled rejection. The error is still thrown when this item's result is awaited.
      pending.catch(() => {});
      inFlight.push(pending);
      if (inFlight.length > this.threadCount) yield await inFlight.shift()!;
    }
    while (inFlight.length > 0) yield await inFlight.shift()!;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#pool?.destroy();
  }
}

/** Large enough to amortize a message to a thread, and small enough to need little memory. */
const DEFAULT_BATCH_CHARACTER_COUNT = 2e6;
const MAX_BATCH_ITEM_COUNT = 2000;

/** Yields consecutive batches of `items`, one for each task. A batch ends once it has `targetCharacterCount` characters. */
export function* splitIntoBatches<Item>(
  items: Iterable<Item>,
  getCharacterCount: (item: Item) => number,
  targetCharacterCount = DEFAULT_BATCH_CHARACTER_COUNT,
): Generator<Item[]> {
  let batch: Item[] = [];
  let characterCount = 0;
  for (const item of items) {
    batch.push(item);
    characterCount += getCharacterCount(item);
    if (batch.length < MAX_BATCH_ITEM_COUNT && characterCount < targetCharacterCount) continue;
    yield batch;
    batch = [];
    characterCount = 0;
  }
  if (batch.length > 0) yield batch;
}
