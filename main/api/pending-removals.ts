import { createRemovalLookup } from "../ingest/repositories/removal-repository.ts";
import type { PendingJob } from "../jobs/job-serializers.ts";
import { PendingJobStore } from "../jobs/pending-job-store.ts";
import { UserError } from "../lib/errors.ts";
import { eraseDeletedData, pendingErasureSetting } from "../maintenance/erasure.ts";
import { acquireJobLock } from "../storage/locks.ts";
import type { OpenStudy } from "./engine.ts";

/** Completes any patient removal that was killed, or blocked by an export. Call it before the study's data is read. */
export async function finishPendingRemovals({ study, queue }: OpenStudy): Promise<void> {
  const { db } = study;
  // A worker can finish after its engine was killed. Repeating its job would add a failed removal to the audit log.
  const isCompletedRemoval = ({ job }: PendingJob) =>
    job.kind === "remove" &&
    !pendingErasureSetting.read(db) &&
    createRemovalLookup(db)?.("patient", job.patient) !== undefined;
  if (queue.unfinishedJobs.some(isCompletedRemoval))
    new PendingJobStore(study).update((pendingJobs) => pendingJobs.filter((entry) => !isCompletedRemoval(entry)));

  const interruptedJobs = queue.unfinishedJobs
    .filter(({ job, failure }) => job.kind === "remove" && !failure)
    .map(({ job }) => job);
  if (interruptedJobs.length === 0 && !pendingErasureSetting.read(db)) return;
  try {
    using _lock = acquireJobLock(study.directory);
    if (interruptedJobs.length === 0) eraseDeletedData(study);
  } catch (error) {
    // Another process is running a job on the study, possibly this removal.
    if (error instanceof UserError) return;
    throw error;
  }
  queue.add(interruptedJobs);
  await queue.waitUntilIdle();
}
