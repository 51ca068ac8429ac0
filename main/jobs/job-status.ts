import type { ErrorCode } from "../lib/errors.ts";
import { formatCount } from "../lib/format.ts";
import type { ProgressUpdate } from "../lib/progress.ts";
import type { JobScreen } from "./definition.ts";
import { getJobDefinition, type Job, type JobKind, type JobResult } from "./registry.ts";
import type { RestartSummary } from "./restart-policy.ts";
import type { WorkerResult } from "./worker-process.ts";

/** A job as windows and commands see it. */
export interface JobStatus<Kind extends JobKind = JobKind> {
  id: number;
  /** With its secret fields empty. */
  job: Job<Kind>;
  screen: JobScreen;
  state: "queued" | "running" | "done" | "failed" | "stopped";
  progress: ProgressUpdate | null;
  /** Present in the state "done". */
  result?: JobResult<Kind>;
  /** Present once a job that was started has failed or stopped. */
  errorCode?: ErrorCode;
  /** The result or the error as sentences. Empty until a worker has ended. */
  messages: string[];
  /** The same, without what the job's screen shows by itself. */
  windowMessages: string[];
}

type FinalStatus = Pick<JobStatus, "result" | "errorCode" | "messages" | "windowMessages"> & {
  state: "done" | "failed" | "stopped";
};

const RESUME_ADVICE = "Finished work is saved; start again to resume.";
/** Linux's out-of-memory killer sends SIGKILL, V8 aborts at its heap limit, and Windows gives only exit codes. */
const OUT_OF_MEMORY_CAUSE = /^(SIGKILL|SIGABRT|exit code)/;

function formatFallback({ fallbackBackend }: RestartSummary): string[] {
  if (fallbackBackend === null) return [];
  const backend = fallbackBackend === "cpu" ? "the CPU, as Vulkan found no GPU" : "Vulkan";
  return [
    `The worker crashed under CUDA and was restarted on ${backend}. If this recurs, update the NVIDIA driver or remove the CUDA pack.`,
  ];
}

function formatRestarts({ restartCount }: RestartSummary): string[] {
  return restartCount > 0
    ? [`The worker crashed and was restarted smaller, ${formatCount(restartCount, "time")}.`]
    : [];
}

/** Returns the status of a job whose last worker ended with `workerResult`, or was stopped by the user. */
export function buildFinalStatus(
  job: Job,
  workerResult: WorkerResult<unknown> | "stopped",
  restarts: RestartSummary,
): FinalStatus {
  const fallback = formatFallback(restarts);
  const buildFailure = (errorCode: ErrorCode, message: string): FinalStatus => {
    const messages = [[...fallback, message].join(" ")];
    return { state: "failed", errorCode, messages, windowMessages: messages };
  };
  if (workerResult === "stopped") {
    const messages = [`Stopped. ${RESUME_ADVICE}`, ...fallback];
    return { state: "stopped", errorCode: "cancelled", messages, windowMessages: messages };
  }
  if ("error" in workerResult) return buildFailure(workerResult.error.code, workerResult.error.message);
  if ("crashCause" in workerResult) {
    const mayBeMemory = restarts.fallbackBackend === null && OUT_OF_MEMORY_CAUSE.test(workerResult.crashCause);
    const hint = mayBeMemory ? ", perhaps for lack of memory" : "";
    const message = `The ${job.kind} job ended abruptly (${workerResult.crashCause})${hint}. ${RESUME_ADVICE}`;
    return buildFailure("crashed", message);
  }
  const definition = getJobDefinition(job.kind);
  const resultMessages = definition.formatResult(workerResult.output, job);
  const windowResultMessages = definition.formatWindowResult?.(workerResult.output, job) ?? resultMessages;
  const restartMessages = [...fallback, ...formatRestarts(restarts)];
  return {
    state: "done",
    result: workerResult.output as JobResult,
    messages: [...resultMessages, ...restartMessages],
    windowMessages: [...windowResultMessages, ...restartMessages],
  };
}
