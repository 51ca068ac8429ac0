import { EventEmitter } from "node:events";
import type { ImportDrafts } from "../ingest/import-draft.ts";
import { JobAuditor } from "../jobs/job-auditor.ts";
import { JobQueue } from "../jobs/queue.ts";
import { WorkerLauncher } from "../jobs/worker-launcher.ts";
import { UserError } from "../lib/errors.ts";
import { getLibraryDirectory } from "../models/library.ts";
import type { PendingRecoveryKey } from "../storage/secrets.ts";
import type { Study } from "../storage/study.ts";
import { IdleTimer } from "./idle-timer.ts";
import { ModelInstallQueue } from "./model-install-queue.ts";
import { PathAllowlist } from "./path-allowlist.ts";

export interface OpenStudy {
  study: Study;
  queue: JobQueue;
  /** A new recovery key that the user has not yet confirmed. */
  pendingRecoveryKey?: PendingRecoveryKey;
  /** The open import previews. They are kept here so that they survive a reload of the page, and never reach the disk. */
  importDrafts?: ImportDrafts;
}

/** The router's state: at most one open study, with its job queue. It emits "change" when either changes. */
export class Engine extends EventEmitter<{ change: [] }> implements AsyncDisposable {
  readonly pathAllowlist: PathAllowlist;
  readonly workerLauncher = new WorkerLauncher();
  readonly modelInstallQueue = new ModelInstallQueue();
  current: OpenStudy | undefined;
  /** A locked study rejects calls, while its jobs continue. */
  isLocked = false;
  #idleTimer: IdleTimer | undefined;
  /** Settles when `withFilesClosed` has reopened the study. */
  #filesClosed: Promise<unknown> | undefined;

  constructor({ enforcePathAllowlist = false } = {}) {
    super();
    this.setMaxListeners(0);
    this.pathAllowlist = new PathAllowlist(enforcePathAllowlist);
    this.pathAllowlist.allowPath(getLibraryDirectory());
  }

  /** The open study, even if it is locked. */
  get currentOrLocked(): OpenStudy {
    if (!this.current) throw new UserError("failed_precondition", "No study is open.");
    if (this.#filesClosed)
      throw new UserError("busy", "The study is being encrypted under a new key. Try again when that is done.");
    return this.current;
  }

  get unlockedStudy(): OpenStudy {
    this.#idleTimer?.check();
    if (this.isLocked) throw new UserError("permission_denied", "The study is locked.");
    return this.currentOrLocked;
  }

  async attachStudy(study: Study, pendingRecoveryKey?: PendingRecoveryKey): Promise<void> {
    await this.close();
    this.current = { study, queue: this.#createQueue(study), pendingRecoveryKey };
    this.#idleTimer?.restart();
    this.emit("change");
  }

  #createQueue(study: Study): JobQueue {
    const auditor = new JobAuditor(study);
    const queue: JobQueue = new JobQueue(study, this.workerLauncher, () => {
      auditor.update(queue.jobs);
      this.emit("change");
    });
    return queue;
  }

  /** Runs an `operation` that replaces the study's files. Windows keep showing the study, unless `reopen` fails. */
  withFilesClosed<T>(operation: () => Promise<T>, reopen: () => Study): Promise<T> {
    const { study, queue, pendingRecoveryKey } = this.unlockedStudy;
    if (queue.isBusy) throw new UserError("busy", "A job is running. Pause it or let it end, and try again.");
    study[Symbol.dispose]();
    const result = operation().finally(() => {
      this.#filesClosed = undefined;
      this.current = undefined;
      try {
        const reopenedStudy = reopen();
        this.current = { study: reopenedStudy, queue: this.#createQueue(reopenedStudy), pendingRecoveryKey };
      } finally {
        this.isLocked &&= this.current !== undefined;
        this.emit("change");
      }
    });
    this.#filesClosed = result.catch(() => {});
    return result;
  }

  /** Starts the idle timer. Only hosts with windows call this: a command runs unattended, and is never locked. */
  lockWhenIdle(): void {
    this.#idleTimer ??= new IdleTimer(() => this.lock());
  }

  /** Restarts the idle timer. It locks first if the timeout has already passed, as after a resume from suspend. */
  recordActivity(): void {
    this.#idleTimer?.check();
    this.#idleTimer?.restart();
  }

  lock(): void {
    if (this.isLocked || !this.current) return;
    this.isLocked = true;
    this.emit("change");
  }

  unlock(): void {
    this.isLocked = false;
    this.#idleTimer?.restart();
    this.emit("change");
  }

  async close(): Promise<void> {
    if (this.#filesClosed) await this.#filesClosed;
    const openStudy = this.current;
    if (!openStudy) return;
    this.current = undefined;
    this.isLocked = false;
    await openStudy.queue.stop();
    openStudy.study[Symbol.dispose]();
    this.emit("change");
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.#idleTimer?.[Symbol.dispose]();
    this.workerLauncher[Symbol.dispose]();
    return this.close();
  }
}
