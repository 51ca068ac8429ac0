// The worker's side of a job: the study's lock, the handler, the audit entry and the cached pipeline status.
import { ignoreExpectedErrors } from "../lib/errors.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { createNoteReferenceFormatter } from "../storage/audit-note-references.ts";
import { recordJobAuditEvent } from "../storage/audit.ts";
import { acquireJobLock } from "../storage/locks.ts";
import { Study } from "../storage/study.ts";
import type { JobContext } from "./definition.ts";
import { invalidatePipelineStatus, persistPipelineStatus } from "./pipeline-status.ts";
import { getAuditAction, getJobDefinition, isTransientJob, type Job, JobKind } from "./registry.ts";

export interface JobWorkerRequest {
  studyDirectory: string;
  /** The study's key, in hexadecimal. */
  key: string;
  job: Job;
  crashCount: JobContext["crashCount"];
}

export async function preloadJob(kind: string): Promise<void> {
  await getJobDefinition(JobKind.parse(kind)).loadHandler();
}

async function runAudited(job: Job, context: JobContext): Promise<unknown> {
  const definition = getJobDefinition(job.kind);
  const handler = await definition.loadHandler();
  const result = await handler(job, context);
  const writeEntry = () => {
    const { db } = context.study;
    const loggedResult = definition.audit.redactResult?.(result, createNoteReferenceFormatter(db)) ?? result;
    recordJobAuditEvent(db, getAuditAction(job), definition.formatResult(loggedResult, job).join(" "));
  };
  if (definition.audit.successWriter === "worker") writeEntry();
  if (definition.audit.successWriter === "workerIfPossible") ignoreExpectedErrors(writeEntry);
  return result;
}

export async function executeJob(
  { studyDirectory, key, job, crashCount }: JobWorkerRequest,
  progress: ProgressReporter,
) {
  using _lock = acquireJobLock(studyDirectory);
  using study = new Study(studyDirectory, Buffer.from(key, "hex"));
  const context = { study, progress, crashCount };
  if (isTransientJob(job)) return await runAudited(job, context);
  invalidatePipelineStatus(study.db);
  const result = await runAudited(job, context);
  persistPipelineStatus(study.db);
  return result;
}
