// The entry point of a worker process: it runs one task, sends the result, and exits. It also exits when its parent does.
import { flushCompileCache } from "node:module";
import { NativeCrashError, toCodedError } from "../lib/errors.ts";
import { ProgressReporter } from "../lib/progress.ts";
import { workerEvents } from "../lib/worker-events.ts";
import { TASK_LOADERS } from "./task-registry.ts";
import type { WorkerMessage, WorkerRequest, WorkerResult } from "./worker-process.ts";

/** `process.exit` would wait for native threads, which can take minutes to finish a batch. */
function killSelf(): void {
  flushCompileCache();
  process.kill(process.pid, "SIGKILL");
}

function sendMessage(message: WorkerMessage<unknown>): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, resolve));
}

async function handleRequest({ name, input }: WorkerRequest): Promise<WorkerResult<unknown>> {
  try {
    const task = await TASK_LOADERS[name]();
    const output: unknown = await task(
      input as never,
      new ProgressReporter((progress) => void sendMessage({ progress })),
    );
    // The channel carries JSON, which would drop a key whose value is undefined.
    return { output: output ?? null };
  } catch (error) {
    return error instanceof NativeCrashError
      ? { crashCause: "a native library failed" }
      : { error: toCodedError(error) };
  }
}

process.on("disconnect", killSelf);
workerEvents.on("event", (event) => void sendMessage({ event }));
process.once("message", (request: WorkerRequest) => void handleRequest(request).then(sendMessage).then(killSelf));

// A job's stage loads while the request is on its way. If that fails, the job meets the same error.
const jobKind = process.argv[2];
if (jobKind !== undefined) import("./execute-job.ts").then(({ preloadJob }) => preloadJob(jobKind)).catch(() => {});
