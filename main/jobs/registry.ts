// The one table of job kinds. A new kind is a file in kinds/ and a row here.
import { z } from "zod";
import type { JobDefinition } from "./definition.ts";
import { activateModelJob } from "./kinds/activate-model.ts";
import { backupJob } from "./kinds/backup.ts";
import { cohortJob } from "./kinds/cohort.ts";
import { compareJob } from "./kinds/compare.ts";
import { deleteModelJob } from "./kinds/delete-model.ts";
import { freezeJob } from "./kinds/freeze.ts";
import { importJob } from "./kinds/import.ts";
import { indexNotesJob } from "./kinds/index-notes.ts";
import { monitorJob } from "./kinds/monitor.ts";
import { receiveModelJob } from "./kinds/receive-model.ts";
import { refreezeJob } from "./kinds/refreeze.ts";
import { removePatientJob } from "./kinds/remove-patient.ts";
import { reportJob } from "./kinds/report.ts";
import { reviewJob } from "./kinds/review.ts";
import { scoreJob } from "./kinds/score.ts";
import { sendModelJob } from "./kinds/send-model.ts";
import { summarizeJob } from "./kinds/summarize.ts";
import { trainJob } from "./kinds/train.ts";
import { undoDropJob } from "./kinds/undo-drop.ts";
import { undoImportJob } from "./kinds/undo-import.ts";
import { validateJob } from "./kinds/validate.ts";
import { zeroShotJob } from "./kinds/zero-shot.ts";

/** The keys are stored with pending jobs and in the audit log. */
export const JOB_DEFINITIONS = {
  import: importJob,
  undo: undoImportJob,
  index: indexNotesJob,
  remove: removePatientJob,
  cohort: cohortJob,
  summarize: summarizeJob,
  train: trainJob,
  "zero-shot": zeroShotJob,
  report: reportJob,
  review: reviewJob,
  compare: compareJob,
  score: scoreJob,
  "undo-drop": undoDropJob,
  freeze: freezeJob,
  refreeze: refreezeJob,
  serve: activateModelJob,
  discard: deleteModelJob,
  send: sendModelJob,
  receive: receiveModelJob,
  validate: validateJob,
  monitor: monitorJob,
  backup: backupJob,
};

type JobDefinitions = typeof JOB_DEFINITIONS;
export type JobKind = keyof JobDefinitions;
export const JobKind = z.enum(Object.keys(JOB_DEFINITIONS) as JobKind[]);

/** zod types an object without fields as `Record<string, never>`, which would forbid `kind`. */
type Fields<Options> = string extends keyof Options ? unknown : Options;

/** A kind with its validated options. */
export type Job<Kind extends JobKind = JobKind> = {
  [K in Kind]: { kind: K } & Fields<z.output<JobDefinitions[K]["schema"]>>;
}[Kind];
/** The same before validation, where options with defaults may be absent. */
export type JobRequest = { [K in JobKind]: { kind: K } & Fields<z.input<JobDefinitions[K]["schema"]>> }[JobKind];
export type JobResult<Kind extends JobKind = JobKind> = Parameters<JobDefinitions[Kind]["formatResult"]>[0];

/** Returns a kind's definition with its option and result types erased, for code that handles all kinds alike. */
export function getJobDefinition(kind: JobKind): JobDefinition<z.ZodObject, unknown> {
  return JOB_DEFINITIONS[kind] as unknown as JobDefinition<z.ZodObject, unknown>;
}

const jobSchemas = JobKind.options.map((kind) => getJobDefinition(kind).schema.extend({ kind: z.literal(kind) }));
export const Job = z.discriminatedUnion("kind", jobSchemas as unknown as [z.ZodObject]) as unknown as z.ZodType<
  Job,
  JobRequest
>;

export function getJobPaths(job: Job): string[] {
  return getJobDefinition(job.kind)
    .getPaths(job)
    .filter((path) => path !== undefined);
}

export function isTransientJob(job: Job): boolean {
  const { persistence } = getJobDefinition(job.kind);
  return persistence === "transient" || (persistence.isTransient?.(job) ?? false);
}

/** Returns the policy of a kind that is not transient. */
export function getJobPersistence(kind: JobKind) {
  const { persistence } = getJobDefinition(kind);
  if (persistence === "transient") throw new Error(`A job of kind "${kind}" is transient, and cannot be pending.`);
  return persistence;
}

/** Whether running `later` makes it pointless to resume `earlier`. */
export function isSupersededBy(earlier: Job, later: Job): boolean {
  return later.kind === earlier.kind && getJobPersistence(later.kind).supersedes(later, earlier);
}

export function getAuditAction(job: Job): string {
  return getJobDefinition(job.kind).audit.getAction?.(job) ?? job.kind;
}

/** Returns a copy of `job` in which each secret field is empty. */
export function redactSecrets(job: Job): Job {
  const { secretFields } = getJobDefinition(job.kind);
  return { ...job, ...Object.fromEntries(secretFields.map((field) => [field, ""])) };
}
