import { isAbsolute, join, relative, resolve } from "node:path";
import type { Command } from "commander";
import type { Api } from "../../api/router.ts";
import type { JobRequest } from "../../jobs/registry.ts";
import { UserError } from "../../lib/errors.ts";
import { readJsonFile } from "../../lib/json-file.ts";
import type { PipelineConfigInput } from "../../pipeline/pipeline-config.ts";
import { Prompts } from "../../summarize/prompts.ts";
import { resolveExistingPath } from "../arguments.ts";
import { createCohortFlags } from "../flags/cohort.ts";
import { createImportFlags } from "../flags/import.ts";
import { createReportFlags } from "../flags/report.ts";
import { createSummarizeFlags } from "../flags/summarize.ts";
import { createTrainFlags, createZeroShotFlags } from "../flags/train.ts";
import { openOrCreateStudy, openStudy } from "../open-study.ts";
import { printLine } from "../output.ts";
import { printPreflightWarnings, runJobs, waitForJobs } from "../progress.ts";
import { addStudyCommand } from "../study-command.ts";
import { printResults } from "../tables.ts";

/** A flag that is not given is left to the job's own default. */
const STAGES = {
  import: { createFlags: createImportFlags, description: "import notes and admissions, creating the study if needed" },
  cohort: { createFlags: createCohortFlags, description: "label the stays, select the eligible ones and split them" },
  summarize: { createFlags: createSummarizeFlags, description: "summarize each note from three aspects" },
  train: { createFlags: createTrainFlags, description: "train classifiers on the notes and summaries" },
  "zero-shot": {
    createFlags: createZeroShotFlags,
    description: "ask a language model for the prediction, without training",
  },
  report: { createFlags: createReportFlags, description: "write the shareable report" },
};

type StageName = keyof typeof STAGES;
/** As commander parsed them. The router validates them. */
type StageFlags = Record<string, unknown>;

/** Returns the options of all stages in one object, with the files that flags name read in. Each job's schema selects its own. */
async function buildStageOptions(api: Api, flags: StageFlags, paths: string[] = []) {
  const toFilter = (value: unknown) => (value === "any" ? null : value);
  return {
    ...flags,
    mappings: typeof flags.mapping === "string" ? await api.ingest.loadMappings(flags.mapping) : undefined,
    prompts: typeof flags.prompts === "string" ? await readJsonFile(flags.prompts, Prompts) : undefined,
    paths: paths.map(resolveExistingPath),
    classifiers: flags.classifier,
    ages: toFilter(flags.ages),
    diagnoses: toFilter(flags.diagnoses),
  };
}

function getProtocolSource({ protocol, summarizer, llm, classifier }: StageFlags) {
  if (typeof protocol !== "string") return undefined;
  // Built-in models have names, and the flags' parsers have made every path absolute.
  const modelPaths = [summarizer, llm, classifier]
    .flat()
    .filter((model) => typeof model === "string")
    .filter(isAbsolute);
  return { path: resolve(protocol), modelPaths };
}

export async function printRunResults(api: Api, reportDirectory: string): Promise<void> {
  printResults(await api.results.getMetrics());
  const reportPath = join(reportDirectory, "report.html");
  const relativePath = relative(".", reportPath);
  printLine(`\nReport: ${relativePath.startsWith("..") ? reportPath : relativePath}`);
}

async function runPipeline(api: Api, studyPath: string, paths: string[], flags: StageFlags): Promise<void> {
  if (!flags.summarizer && !flags.server && !flags.protocol)
    throw new UserError("invalid_argument", "Give --summarizer, with a .gguf file or extractive.");
  const options = await buildStageOptions(api, flags, paths);
  const protocol = getProtocolSource(flags);
  // Validated first, so that an unusable protocol leaves no empty study.
  if (protocol) await api.protocol.plan(protocol);
  const protocolSteps = { protocol, cohort: flags.dataEnd ? options : undefined };
  const flagSteps = {
    cohort: options,
    summarize: options,
    train: [options],
    zeroShot: flags.zeroShot ? options : undefined,
  };
  const config = {
    import: options,
    ...(protocol ? protocolSteps : flagSteps),
    report: {
      out: flags.out,
      capacity: flags.capacity,
      earlierNotShared: flags.earlierNotShared,
      omitBreakdowns: flags.omitBreakdowns,
    },
  };
  await openOrCreateStudy(api, studyPath, "import");
  await printPreflightWarnings(api, config as PipelineConfigInput);
  await waitForJobs(api, await api.jobs.run(config as PipelineConfigInput));
  await printRunResults(api, String(flags.out));
}

export function addStageCommands(program: Command, api: Api): void {
  const addStageCommand = (name: StageName) =>
    addStudyCommand(program, name, STAGES[name].description, STAGES[name].createFlags());
  const allFlags = Object.values(STAGES).flatMap(({ createFlags }) => createFlags());

  addStudyCommand(program, "run", "run import, cohort, summarize, train and report in order", allFlags)
    .argument("<path...>", "files and folders")
    .option("--zero-shot", "run zero-shot too")
    .option("--protocol <file>", "take the cohort rules, prompts and models from another site's protocol")
    .action((studyPath: string, paths: string[], flags: StageFlags) => runPipeline(api, studyPath, paths, flags));

  addStageCommand("import")
    .argument("<path...>", "files and folders")
    .action(async (studyPath: string, paths: string[], flags: StageFlags) => {
      const options = await buildStageOptions(api, flags, paths);
      await openOrCreateStudy(api, studyPath, "import");
      await runJobs(api, [{ ...options, kind: "import" }]);
    });

  for (const kind of ["cohort", "summarize", "train", "zero-shot", "report"] as const) {
    addStageCommand(kind).action(async (studyPath: string, flags: StageFlags) => {
      const options = await buildStageOptions(api, flags);
      await openStudy(api, studyPath, kind);
      if (kind === "train" || kind === "zero-shot") await printPreflightWarnings(api, { train: [{}] });
      await runJobs(api, [{ ...options, kind } as JobRequest]);
    });
  }
}
