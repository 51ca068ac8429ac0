import { z } from "zod";
import { defineSerializer } from "../lib/serializer.ts";
import { getJobPersistence, type Job, JobKind } from "./registry.ts";

/** A job that is queued, running or paused, or that has failed. */
export interface PendingJob {
  id: string;
  job: Job;
  /** The message of the job's last failure. */
  failure?: string | undefined;
}

/** Each job's options are stored beside its `kind`, by the serializer in that kind's definition. */
export const pendingJobsSerializer = defineSerializer({
  name: "pending jobs",
  schema: z.array(z.object({ id: z.string(), job: z.looseObject({ kind: JobKind }), failure: z.string().optional() })),
  serialize: (pendingJobs: PendingJob[]) =>
    pendingJobs.map(({ id, job: { kind, ...options }, failure }) => ({
      id,
      job: { kind, ...(getJobPersistence(kind).serializer.serialize(options) as object) },
      failure,
    })),
  deserialize: (storedJobs) =>
    storedJobs.map(({ id, job: { kind, ...options }, failure }) => ({
      id,
      job: { ...getJobPersistence(kind).serializer.deserialize(options), kind } as Job,
      failure,
    })),
});
