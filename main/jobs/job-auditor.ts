import { ignoreExpectedErrors } from "../lib/errors.ts";
import { readAuditAnchor } from "../storage/audit-anchor.ts";
import { tryAppendAuditEntry, flushJobAuditEvents } from "../storage/audit.ts";
import type { Study } from "../storage/study.ts";
import type { JobStatus } from "./job-status.ts";
import { getAuditAction, getJobDefinition } from "./registry.ts";

/** Writes the audit entries that a job's worker cannot: that the job started, and that it failed or was stopped. */
export class JobAuditor {
  readonly #study: Study;
  readonly #runningIds = new Set<number>();

  constructor(study: Study) {
    this.#study = study;
  }

  /** Call with the queue's jobs after each change. */
  update(statuses: JobStatus[]): void {
    for (const status of statuses) {
      if (status.state !== "running") {
        if (this.#runningIds.delete(status.id)) this.#logEnd(status);
      } else if (!this.#runningIds.has(status.id)) {
        this.#runningIds.add(status.id);
        tryAppendAuditEntry(this.#study, "start", getAuditAction(status.job), "started");
      }
    }
    // Keeps other processes' entries in memory too, until the job ends and the database can record them.
    if (this.#runningIds.size > 0) ignoreExpectedErrors(() => readAuditAnchor(this.#study));
  }

  #logEnd({ job, state, messages }: JobStatus): void {
    if (state !== "failed" && state !== "stopped") return flushJobAuditEvents(this.#study);
    const isRedacted = state === "failed" && getJobDefinition(job.kind).audit.redactsFailure;
    const detail = isRedacted ? "It was refused, or could not be finished." : messages.join(" ");
    tryAppendAuditEntry(this.#study, getAuditAction(job), detail, state);
  }
}
