import { z } from "zod";
import { estimateTrainingCorpus } from "../classify/encoder/corpus-estimate.ts";
import { FAMILIES, getModelTitle } from "../classify/families.ts";
import { TrainOptions } from "../classify/options.ts";
import { getRunStatus } from "../classify/run-status.ts";
import { compareModelOrder } from "../evaluate/model-metrics.ts";
import { runTask } from "../jobs/run-task.ts";
import { procedure, studyProcedure } from "./procedure.ts";

export const trainingRouter = {
  listBuiltInModels: procedure.handler(() =>
    [...FAMILIES].flatMap(([name, { summary }]) => (summary ? [{ name, title: getModelTitle(name), summary }] : [])),
  ),

  /** Returns the reportable runs, ordered by site, model and seed. */
  listRuns: studyProcedure.handler(({ context }) =>
    getRunStatus(context.db)
      .runs.sort((a, b) => a.site.localeCompare(b.site) || compareModelOrder(a, b) || a.seed - b.seed)
      .map(({ site, model, input, seed, device, elapsedSeconds, failure, staleReasons }) => ({
        site,
        title: getModelTitle(model),
        input,
        seed,
        seconds: elapsedSeconds,
        state: failure ?? (staleReasons.length > 0 ? "Stale" : `Done on ${device}`),
      })),
  ),

  /** Returns the device that would train the encoder at `path`, and its measured throughput. */
  measureThroughput: procedure
    .input(z.object({ path: z.string(), device: TrainOptions.shape.device }))
    .handler(({ input, context, signal }) => {
      context.engine.pathAllowlist.requireAllowed(input.path);
      return runTask("measureTrainingSpeed", input, { signal });
    }),

  /** Returns the approximate size of the training data, for `estimateTrainingSeconds`. */
  estimateCorpus: studyProcedure.handler(({ context: { db } }) => estimateTrainingCorpus(db)),
};
