import { randomUUID } from "node:crypto";
import { ignoreExpectedErrors } from "../lib/errors.ts";
import { hashJson } from "../lib/hash.ts";
import type { Study } from "../storage/study.ts";
import { hasSameOptions } from "./definition.ts";
import type { PendingJob } from "./job-serializers.ts";
import { buildFinalStatus, type JobStatus } from "./job-status.ts";
import { PendingJobStore } from "./pending-job-store.ts";
import {
  getJobDefinition,
  getJobPersistence,
  isSupersededBy,
  isTransientJob,
  type Job,
  redactSecrets,
} from "./registry.ts";
import { RestartPolicy } from "./restart-policy.ts";
import type { WorkerLauncher } from "./worker-launcher.ts";

export type QueueState = "idle" | Exclude<JobStatus["state"], "queued">;

/** A job that is queued or running. Only this record holds its secret fields. */
interface ActiveJob {
  pendingJob: PendingJob;
  status: JobStatus;
  /** Whether a failure stays among the pending jobs. */
  persistsFailure: boolean;
}

/**
 * Runs a study's jobs in order, and keeps the pending ones on disk. It never writes to the database, so it never waits
 * for a job's transaction.
 */
export class JobQueue {
  /** The status of every job since the study was opened, indexed by id. */
  readonly jobs: JobStatus[] = [];
  readonly #study: Study;
  readonly #launcher: WorkerLauncher;
  readonly #onChange: () => void;
  readonly #store: PendingJobStore;
  /** The running job comes first. */
  #activeJobs: ActiveJob[] = [];
  #lastRequest: { hash: string; ids: number[] } | undefined;
  #lastFinalState: QueueState = "idle";
  #abortController = new AbortController();
  #draining: Promise<void> | undefined;

  constructor(study: Study, launcher: WorkerLauncher, onChange: () => void) {
    this.#study = study;
    this.#launcher = launcher;
    this.#onChange = onChange;
    this.#store = new PendingJobStore(study);
  }

  get isBusy(): boolean {
    return this.#draining !== undefined;
  }

  /** "running", or else how the last job that was started ended. */
  get state(): QueueState {
    return this.isBusy ? "running" : this.#lastFinalState;
  }

  /** The stored jobs that are running, queued or paused. */
  get plannedJobs(): Job[] {
    return this.#store.read().flatMap(({ job, failure }) => (failure ? [] : [job]));
  }

  /** The stored jobs that are paused or have failed. */
  get unfinishedJobs(): PendingJob[] {
    const activeIds = new Set(this.#activeJobs.map(({ pendingJob }) => pendingJob.id));
    return this.#store.read().filter(({ id }) => !activeIds.has(id));
  }

  /** Returns the jobs' ids. Repeating a request that is still active, as a double click does, adds nothing. */
  add(jobs: Job[], { commandLine = false } = {}): number[] {
    const hash = hashJson(jobs);
    const lastRequest = this.#lastRequest;
    if (lastRequest?.hash === hash && this.#activeJobs.some(({ status }) => lastRequest.ids.includes(status.id)))
      return lastRequest.ids;
    const pendingJobs = jobs.map((job) => ({ id: randomUUID(), job }));
    const storedJobs = pendingJobs.filter(({ job }) => !isTransientJob(job));
    if (storedJobs.length === 0) return this.#enqueue(pendingJobs, false);
    // A single command reports its own failure. It may be rejected, so it replaces only its duplicates until it has run.
    const persistsFailure =
      jobs.length > 1 || (!commandLine && storedJobs.some(({ job }) => getJobPersistence(job.kind).persistsFailure));
    const isReplacedBy = persistsFailure ? isSupersededBy : hasSameOptions;
    const replacedIds = this.#findUnfinishedIds((earlier) =>
      storedJobs.some(({ job }) => isReplacedBy(earlier.job, job)),
    );
    this.#store.update((stored) => [...stored.filter(({ id }) => !replacedIds.has(id)), ...storedJobs]);
    const ids = this.#enqueue(pendingJobs, persistsFailure);
    this.#lastRequest = { hash, ids };
    return ids;
  }

  /** Queues the unfinished jobs again, and returns their ids. */
  resume(): number[] {
    return this.#enqueue(this.unfinishedJobs, true);
  }

  /** Replaces the unfinished jobs with `jobs`, which stay unfinished until `resume`. */
  replaceUnfinishedJobs(jobs: Job[]): void {
    const replacedIds = this.#findUnfinishedIds(() => true);
    const pendingJobs = jobs.map((job) => ({ id: randomUUID(), job }));
    this.#store.update((stored) => [...stored.filter(({ id }) => !replacedIds.has(id)), ...pendingJobs]);
  }

  /** Pauses the running job and the queued ones. Resolves when the worker has exited. */
  async stop(): Promise<void> {
    this.#abortController.abort();
    await this.waitUntilIdle();
  }

  /** Stops and discards all pending jobs. Finished work is kept. */
  async cancel(): Promise<void> {
    await this.stop();
    this.#store.clear();
    this.#onChange();
  }

  async waitUntilIdle(): Promise<void> {
    await this.#draining;
  }

  #findUnfinishedIds(predicate: (pendingJob: PendingJob) => boolean): Set<string> {
    return new Set(this.unfinishedJobs.filter(predicate).map(({ id }) => id));
  }

  #enqueue(pendingJobs: PendingJob[], persistsFailure: boolean): number[] {
    const ids = pendingJobs.map((pendingJob) => {
      const status: JobStatus = {
        id: this.jobs.length,
        job: redactSecrets(pendingJob.job),
        screen: getJobDefinition(pendingJob.job.kind).screen,
        state: "queued",
        progress: null,
        messages: [],
        windowMessages: [],
      };
      this.jobs.push(status);
      this.#activeJobs.push({ pendingJob, status, persistsFailure });
      return status.id;
    });
    if (ids.length > 0) this.#draining ??= this.#drain();
    this.#onChange();
    return ids;
  }

  async #drain(): Promise<void> {
    this.#abortController = new AbortController();
    for (let activeJob; (activeJob = this.#activeJobs[0]);) {
      const { pendingJob, status } = activeJob;
      await this.#runWithRestarts(activeJob);
      ignoreExpectedErrors(() => getJobDefinition(pendingJob.job.kind).cleanUp?.(this.#study));
      const isTransient = isTransientJob(pendingJob.job);
      // If the disk is full or read-only, the job stays pending; running a finished job again costs nothing.
      if (!isTransient) ignoreExpectedErrors(() => this.#storeFinalState(activeJob));
      this.#activeJobs.shift();
      // Queued jobs depend on this one's results.
      if ((status.state !== "done" && !isTransient) || this.#abortController.signal.aborted)
        for (const queuedJob of this.#activeJobs.splice(0)) queuedJob.status.state = "stopped";
    }
    this.#draining = undefined;
    this.#onChange();
  }

  async #runWithRestarts({ pendingJob: { job }, status }: ActiveJob): Promise<void> {
    const updateStatus = (change: Partial<JobStatus>) => {
      Object.assign(status, change);
      this.#onChange();
    };
    const restartPolicy = new RestartPolicy(getJobDefinition(job.kind).maxRestarts);
    const { signal } = this.#abortController;
    const { directory: studyDirectory, key } = this.#study;
    updateStatus({ state: "running" });
    for (;;) {
      const result = await this.#launcher.acquireWorker(job.kind, restartPolicy.env).run(
        {
          name: "executeJob",
          input: { studyDirectory, key: key.toString("hex"), job, crashCount: restartPolicy.crashCount },
        },
        {
          signal,
          onProgress: (progress) => updateStatus({ progress }),
          onEvent: (event) => restartPolicy.recordEvent(event),
        },
      );
      const wasStopped = "crashCause" in result && signal.aborted;
      if ("crashCause" in result && !wasStopped && restartPolicy.recordCrash()) continue;
      const finalStatus = buildFinalStatus(status.job, wasStopped ? "stopped" : result, restartPolicy.summary);
      Object.assign(status, finalStatus, { progress: null });
      this.#lastFinalState = finalStatus.state;
      return;
    }
  }

  /** Removes an ended job from the store unless it can resume, together with the unfinished jobs that it outdates. */
  #storeFinalState({ pendingJob: { id, job }, status, persistsFailure }: ActiveJob): void {
    const hasFailed = status.state === "failed";
    const removedIds = this.#findUnfinishedIds((earlier) =>
      earlier.failure ? earlier.job.kind === job.kind : !hasFailed && isSupersededBy(earlier.job, job),
    );
    const canResume = status.state === "stopped" || (hasFailed && persistsFailure);
    if (!canResume) removedIds.add(id);
    const failure = hasFailed ? status.messages.join(" ") : undefined;
    this.#store.update((stored) =>
      stored
        .filter((pendingJob) => !removedIds.has(pendingJob.id))
        .map((pendingJob) => (pendingJob.id === id ? { id, job, failure } : pendingJob)),
    );
  }
}
