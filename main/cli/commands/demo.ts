import { rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import type { Api } from "../../api/router.ts";
import { BUILT_IN_MODELS } from "../../classify/families.ts";
import type { PipelineConfigInput } from "../../pipeline/pipeline-config.ts";
import { SAMPLE_PASSPHRASE } from "../../pipeline/sample/passphrase.ts";
import { listReplaceableReportFiles } from "../../report/report-directory.ts";
import { findStudyId } from "../../report/report-settings.ts";
import { isStudyDirectory } from "../../storage/study-directory.ts";
import { Study } from "../../storage/study.ts";
import { EXTRACTIVE } from "../../summarize/options.ts";
import { parseWholeNumber } from "../flags/parsers.ts";
import { writeStderr } from "../output.ts";
import { waitForJobs } from "../progress.ts";
import { fetchModelSet } from "./models.ts";
import { printRunResults } from "./stages.ts";

const CONFIG_WITHOUT_MODELS: PipelineConfigInput = {
  cohort: {},
  summarize: { summarizer: EXTRACTIVE },
  train: [{ classifiers: BUILT_IN_MODELS }],
};

/** Downloads the small models. The study is reduced to about ten minutes on two cores. */
async function buildConfigWithModels(modelDirectory: string): Promise<PipelineConfigInput> {
  const [summarizer, encoder] = (await fetchModelSet("small", modelDirectory)) as [string, string];
  return {
    cohort: { pooled: true },
    summarize: { summarizer, limit: 200, maxTokens: 64 },
    train: [{ classifiers: [...BUILT_IN_MODELS, encoder], seeds: 2 }],
  };
}

function readSampleStudyId(studyDirectory: string): string | undefined {
  // Only an earlier demo opens with this passphrase, so no other study can be deleted.
  using study = Study.open(studyDirectory, SAMPLE_PASSPHRASE);
  return findStudyId(study.db);
}

/** Also removes the study's report, which the next sample study could not replace, because its id differs. */
async function removeEarlierDemo(studyDirectory: string, reportDirectory: string): Promise<void> {
  const identity = { kind: "study", study: readSampleStudyId(studyDirectory) };
  for (const path of (await listReplaceableReportFiles(reportDirectory, identity)).reverse())
    await rm(join(reportDirectory, path));
  await rm(studyDirectory, { recursive: true });
}

export function addDemoCommands(program: Command, api: Api): void {
  program
    .command("sample")
    .description("write the synthetic sample cohort as notes.csv and admissions.csv")
    .argument("<folder>")
    .option("--patients <count>", "(default: 640)", parseWholeNumber)
    .action(async (outputDirectory: string, { patients }: { patients?: number }) => {
      const { writeSampleFiles } = await import("../../pipeline/sample/sample-tables.ts");
      for (const path of await writeSampleFiles(outputDirectory, patients))
        writeStderr(`Wrote synthetic data to ${path}.`);
    });

  program
    .command("demo")
    .description("run a whole study on the synthetic sample cohort")
    .option("--out <folder>", "where the study and its report go", "demo")
    .option("--models <folder>", "fetch the small models into this folder, and run a reduced study with them")
    .action(async (flags: { out: string; models?: string }) => {
      const outputDirectory = resolve(flags.out);
      const studyDirectory = join(outputDirectory, "sample.triptych");
      const config = flags.models ? await buildConfigWithModels(resolve(flags.models)) : CONFIG_WITHOUT_MODELS;
      if (isStudyDirectory(studyDirectory)) await removeEarlierDemo(studyDirectory, outputDirectory);
      writeStderr(`Running the sample study on synthetic notes. Its passphrase is "${SAMPLE_PASSPHRASE}".`);
      await waitForJobs(api, await api.studies.openSample({ parentDirectory: outputDirectory }));
      await waitForJobs(api, await api.jobs.run({ ...config, report: { out: outputDirectory } }));
      await printRunResults(api, outputDirectory);
    });
}
