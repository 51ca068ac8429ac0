import type { z } from "zod";
import { hashJson } from "../lib/hash.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import type { Serializer } from "../lib/serializer.ts";
import type { NoteReferenceFormatter } from "../storage/audit-note-references.ts";
import type { Study } from "../storage/study.ts";

/** The screen of the window that shows a job's progress and result. */
export type JobScreen =
  | "import"
  | "cohort"
  | "summarize"
  | "train"
  | "evaluate"
  | "review"
  | "score"
  | "deploy"
  | "notes"
  | "security";

export interface JobContext {
  study: Study;
  progress: ProgressReporter;
  /** 0 on the first attempt. After a crash it is at least 1, and a higher count asks for smaller batches. */
  crashCount: number;
}

/** Must save in transactions and skip saved work, because the worker can be killed at any time. */
export type JobHandler<Options, Result> = (options: Options, context: JobContext) => Result | Promise<Result>;

/** How a job is kept among the study's pending jobs, so that it can resume after a pause or a restart. */
export interface JobPersistence<Options> {
  serializer: Serializer<Options>;
  /** Whether the job can run unattended for hours, so that its failure stays pending until the user handles it. */
  persistsFailure: boolean;
  /** Whether running `later` makes it pointless to resume `earlier`. */
  supersedes(later: Options, earlier: Options): boolean;
  /** Whether these options make the job transient. */
  isTransient?(options: Options): boolean;
}

export interface JobAuditPolicy<Options, Result> {
  /** The audit log's action. By default it is the job's kind. */
  getAction?(options: Options): string;
  /** Who logs success: the worker, the worker if the disk allows, or the handler in its own transaction. */
  successWriter: "worker" | "workerIfPossible" | "handler";
  /** Whether a failure's message can name patients or their files, and must therefore stay out of the log. */
  redactsFailure: boolean;
  /** Returns the result to log. It is required if `formatResult` can name patients, their notes or their files. */
  redactResult?(result: Result, formatNoteReference: NoteReferenceFormatter): Result;
}

/** Everything that the engine knows about one kind of job. */
export interface JobDefinition<Schema extends z.ZodObject, Result> {
  schema: Schema;
  screen: JobScreen;
  /** Returns every path that the job reads or writes outside the study. Each must be on the path allowlist. */
  getPaths(options: z.output<Schema>): (string | undefined)[];
  /** Options that reach only the worker: never a window, the audit log or the disk. */
  secretFields: (keyof z.output<Schema>)[];
  /** The limit on restarts after crashes that neither CUDA nor a single note explains. */
  maxRestarts: number;
  /** Replaces the worker's default V8 flags. */
  nodeFlags?: string[];
  /** A transient job is not stored, changes no pipeline step's status, and leaves paused jobs as they are. */
  persistence: JobPersistence<z.output<Schema>> | "transient";
  audit: JobAuditPolicy<z.output<Schema>, Result>;
  /** Imports the stage on demand, so that a worker loads only the libraries of its own job. */
  loadHandler(): Promise<JobHandler<z.output<Schema>, Result>>;
  /** Runs in the engine's process after the worker has ended in any way, to remove what a killed worker left. */
  cleanUp?(study: Study): void;
  /** Returns sentences for the command line, the window and the audit log. */
  formatResult(result: Result, options: z.output<Schema>): string[];
  /** Replaces `formatResult` in the window, where the job's screen already shows part of the result. */
  formatWindowResult?(result: Result, options: z.output<Schema>): string[];
}

/** Infers the option and result types of a definition. */
export function defineJob<Schema extends z.ZodObject, Result>(
  definition: JobDefinition<Schema, Result>,
): JobDefinition<Schema, Result> {
  return definition;
}

export const DEFAULT_AUDIT_POLICY = { successWriter: "worker", redactsFailure: false } as const;

/** A `supersedes` rule: only a job with the same options replaces an earlier one. */
export function hasSameOptions(later: unknown, earlier: unknown): boolean {
  return hashJson(later) === hashJson(earlier);
}
