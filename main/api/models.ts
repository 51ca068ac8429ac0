import { on } from "node:events";
import { rm } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { z } from "zod";
import { getJobPaths } from "../jobs/registry.ts";
import { runTask } from "../jobs/run-task.ts";
import { UserError } from "../lib/errors.ts";
import { getChecksumFilePath } from "../models/checksum.ts";
import { findDefaultEncoder, getLibraryDirectory, listLibraryModels } from "../models/library.ts";
import { listShardPaths } from "../models/shards.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";
import type { OpenStudy } from "./engine.ts";
import { pathProcedure, procedure } from "./procedure.ts";

/** Whether a running or paused job needs the model. */
function isModelInUse(modelPath: string, { queue, study }: OpenStudy): boolean {
  const summarizerPath = currentSummarySet.read(study.db)?.summarizer;
  return queue.plannedJobs.some((job) => {
    const usesSummarizer = job.kind === "score" || (job.kind === "zero-shot" && !job.llm);
    const paths = usesSummarizer && summarizerPath ? [...getJobPaths(job), summarizerPath] : getJobPaths(job);
    return paths.some((path) => resolve(path) === modelPath);
  });
}

export const modelsRouter = {
  list: procedure.handler(async () => ({
    directory: getLibraryDirectory(),
    models: await listLibraryModels(),
    defaultEncoder: (await findDefaultEncoder())?.path ?? null,
  })),

  /** Queues the models for the library, and returns without waiting for them. */
  add: procedure.input(z.array(z.string().min(1))).handler(({ input: paths, context: { engine } }) => {
    engine.pathAllowlist.requireAllowed(...paths);
    engine.modelInstallQueue.add(paths);
  }),

  /** Yields the status of the models that are being added: at once, and again after each change. */
  watchInstalls: procedure.handler(async function* ({ context: { engine }, signal }) {
    const changes = on(engine.modelInstallQueue, "change", { signal });
    try {
      do yield engine.modelInstallQueue.status;
      while (!(await changes.next()).done);
    } finally {
      await changes.return?.();
    }
  }),

  /** Returns the model's checksum. Fails if its files are invalid, or do not match its checksum file. */
  verify: pathProcedure.handler(({ input: path }) => runTask("verifyModel", path)),

  checkFit: pathProcedure.handler(({ input: path }) => runTask("checkModelFit", path)),

  remove: procedure.input(z.string()).handler(async ({ input: modelPath, context: { engine } }) => {
    if (!(await listLibraryModels()).some(({ path }) => path === modelPath))
      throw new UserError("not_found", `${modelPath} is not in the model library.`);
    if (engine.current && isModelInUse(modelPath, engine.unlockedStudy)) {
      throw new UserError(
        "busy",
        `${basename(modelPath)} is in use by a running or paused job in this study. ` +
          "Wait for the job to end, or pause it and choose Cancel remaining jobs. Then remove the model.",
      );
    }
    await rm(getChecksumFilePath(modelPath), { force: true });
    for (const path of listShardPaths(modelPath)) await rm(path, { recursive: true, force: true });
  }),
};
