import { on } from "node:events";
import { z } from "zod";
import { cohortOverviewSetting } from "../cohort/cohort-repository.ts";
import { getJobPaths, Job, JobKind } from "../jobs/registry.ts";
import { applyCurrentSettings, listSettingDifferences } from "../jobs/resume-settings.ts";
import { runTask } from "../jobs/run-task.ts";
import { UserError } from "../lib/errors.ts";
import { applyProtocol, buildJobRequests, PipelineConfig } from "../pipeline/pipeline-config.ts";
import { runPreflightChecks } from "../pipeline/preflight.ts";
import type { Study } from "../storage/study.ts";
import type { Engine } from "./engine.ts";
import { procedure, studyProcedure } from "./procedure.ts";

/** Only the command line may send notes to a server, because it is where the user names the URL. */
function requireServerPermission(jobs: Job[], commandLine: boolean | undefined): void {
  if (commandLine || !jobs.some((job) => "server" in job && job.server !== undefined)) return;
  const message = "Notes go to a server only when the command line asks for it. Run that command again.";
  throw new UserError("permission_denied", message);
}

/** Returns `config` with its protocol applied. Throws if one of its paths is not allowed. */
async function resolveConfig(engine: Engine, { db }: Study, config: PipelineConfig): Promise<PipelineConfig> {
  engine.pathAllowlist.requireAllowed(...buildJobRequests(config).flatMap(getJobPaths));
  if (!config.protocol) return config;
  engine.pathAllowlist.requireAllowed(config.protocol.path, ...config.protocol.modelPaths);
  const currentRules = cohortOverviewSetting.read(db)?.rules;
  return applyProtocol(config, PipelineConfig.parse(await runTask("planProtocol", config.protocol)), currentRules);
}

export const jobsRouter = {
  /** Starts a worker process for a job that is about to be queued. */
  prestartWorker: procedure
    .input(JobKind)
    .handler(({ input: kind, context }) => context.engine.workerLauncher.prestartWorker(kind)),

  /** Queues the jobs, and returns their ids without waiting for them. */
  start: studyProcedure.input(z.array(Job)).handler(({ input: jobs, context: { engine, queue, commandLine } }) => {
    engine.pathAllowlist.requireAllowed(...jobs.flatMap(getJobPaths));
    requireServerPermission(jobs, commandLine);
    return queue.add(jobs, { commandLine });
  }),

  /** Returns what would make the pipeline fail, and what the user should know before it starts. */
  check: studyProcedure
    .input(PipelineConfig)
    .handler(async ({ input, context: { engine, study } }) =>
      runPreflightChecks(study, await resolveConfig(engine, study, input)),
    ),

  /** Queues the jobs of a whole pipeline, and returns their ids without waiting for them. Throws if a check fails. */
  run: studyProcedure
    .input(PipelineConfig)
    .handler(async ({ input, context: { engine, queue, study, commandLine } }) => {
      const config = await resolveConfig(engine, study, input);
      const jobs = z.array(Job).parse(buildJobRequests(config));
      requireServerPermission(jobs, commandLine);
      const { errors } = await runPreflightChecks(study, config);
      if (engine.current?.queue !== queue) throw new UserError("cancelled", "The study was closed.");
      if (errors[0]) throw new UserError(errors[0].code, errors.map(({ message }) => message).join(" "));
      return queue.add(jobs, { commandLine });
    }),

  stop: studyProcedure.handler(({ context }) => context.queue.stop()),

  cancel: studyProcedure.handler(({ context }) => context.queue.cancel()),

  /** Returns how the unfinished jobs' settings differ from the input, which has the window's current ones. */
  compareUnfinished: studyProcedure.input(PipelineConfig).handler(({ input, context: { db, queue } }) => {
    const jobs = queue.unfinishedJobs.map(({ job }) => job);
    return listSettingDifferences(db, jobs, input);
  }),

  /** Queues the unfinished jobs again, with their own settings or else with those of the input. */
  resume: studyProcedure
    .input(PipelineConfig.optional())
    .handler(({ input: config, context: { engine, queue, commandLine } }) => {
      const storedJobs = queue.unfinishedJobs.map(({ job }) => job);
      const jobs = config ? applyCurrentSettings(storedJobs, config) : storedJobs;
      requireServerPermission(jobs, commandLine);
      if (config) {
        engine.pathAllowlist.requireAllowed(...buildJobRequests(config).flatMap(getJobPaths));
        queue.replaceUnfinishedJobs(jobs);
      }
      return queue.resume();
    }),

  /** Yields the engine's state and every job's status: at once, and again after each change. */
  watch: procedure.handler(async function* ({ context: { engine }, signal }) {
    const changes = on(engine, "change", { signal });
    try {
      do {
        const { current, isLocked } = engine;
        yield {
          studyDirectory: current?.study.directory ?? null,
          isLocked,
          run: current?.queue.state ?? "idle",
          jobs: current && !isLocked ? structuredClone(current.queue.jobs) : [],
        };
      } while (!(await changes.next()).done);
    } finally {
      await changes.return?.();
    }
  }),
};
