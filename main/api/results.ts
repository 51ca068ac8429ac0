import { z } from "zod";
import { collectMetrics, evaluateRuns, getReportableRuns } from "../evaluate/study-evaluation.ts";
import { runTask } from "../jobs/run-task.ts";
import { formatCount, formatList } from "../lib/format.ts";
import { writeNewOutputFile } from "../lib/output-files.ts";
import { ProtocolSource } from "../pipeline/pipeline-config.ts";
import { exportProtocol } from "../pipeline/protocol.ts";
import type { CombineResult } from "../report/combine.ts";
import { describeWrittenReport } from "../report/report-file-names.ts";
import { getCapacityPercent, getPhraseInputs, screenReportCache } from "../report/report-settings.ts";
import { isSyntheticStudy } from "../storage/synthetic-data-repository.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";
import { pathProcedure, procedure, studyProcedure } from "./procedure.ts";

const PathString = z.string().min(1);

function formatCombineResult({ combinedPaths, skippedPaths }: CombineResult, outputDirectory: string): string {
  const numberedPaths = combinedPaths.map((path, index) => `${path} (study ${index + 1})`);
  const sentences = [`Combined ${formatCount(combinedPaths.length, "report")}: ${formatList(numberedPaths)}.`];
  if (skippedPaths.length > 0)
    sentences.push(`Skipped, as neither a study report nor a validation report: ${formatList(skippedPaths)}.`);
  return [...sentences, describeWrittenReport(outputDirectory)].join(" ");
}

export const resultsRouter = {
  /** Returns the metrics on the test split, without disclosure control. The keys are those of `export metrics`. */
  getMetrics: studyProcedure.handler(({ context: { db } }) =>
    db.transaction(() => ({
      synthetic: isSyntheticStudy(db),
      summarizer: currentSummarySet.read(db)?.name ?? null,
      ...collectMetrics(evaluateRuns(db, getReportableRuns(db).runs)),
    }))(),
  ),

  /** Returns the screen's report, or null if it is missing or stale, the follow-up capacity in percent, and whether a phrase awaits review. */
  getReport: studyProcedure.handler(({ context: { db } }) => ({
    report: screenReportCache.readIfCurrent(db) ?? null,
    capacity: getCapacityPercent(db),
    ...getPhraseInputs(db),
  })),

  /** Computes the metrics of predictions that another program made. */
  evaluatePredictionsFile: pathProcedure.handler(async ({ input: path }) => {
    const { evaluatePredictionsFile } = await import("../evaluate/external-predictions.ts");
    return evaluatePredictionsFile(path);
  }),

  /** Writes the combined report of several sites, and returns the message for the user. */
  combine: procedure
    .input(z.object({ paths: z.array(PathString).min(1), outputDirectory: PathString }))
    .handler(async ({ input, context }) => {
      context.engine.pathAllowlist.requireAllowed(input.outputDirectory, ...input.paths);
      return formatCombineResult(await runTask("combineResults", input), input.outputDirectory);
    }),
};

export const protocolRouter = {
  get: studyProcedure.handler(({ context }) => exportProtocol(context.db)),

  /** Writes protocol.json to the given directory, under a numbered name if one is there already, and returns its path. */
  save: studyProcedure.input(PathString).handler(({ input: outputDirectory, context }) => {
    context.engine.pathAllowlist.requireAllowed(outputDirectory);
    const text = `${JSON.stringify(exportProtocol(context.db), null, 2)}\n`;
    return writeNewOutputFile(outputDirectory, "protocol.json", text);
  }),

  /** Returns the protocol's pipeline configuration. Throws if this machine cannot follow the protocol. */
  plan: procedure.input(ProtocolSource).handler(({ input, context }) => {
    context.engine.pathAllowlist.requireAllowed(input.path, ...input.modelPaths);
    return runTask("planProtocol", input);
  }),
};
