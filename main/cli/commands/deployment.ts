import { resolve } from "node:path";
import { type Command, Option } from "commander";
import type { Api } from "../../api/router.ts";
import type { MonitorOptions, ValidateOptions } from "../../deployment/evaluation-options.ts";
import type { FreezeOptions, RefreezeOptions, SendOptions } from "../../deployment/registry/options.ts";
import type { DifferencingOptions } from "../../evaluate/differencing/options.ts";
import type { ReportDocument } from "../../report/document.ts";
import { formatEstimate } from "../../report/format.ts";
import { resolveExistingPath } from "../arguments.ts";
import { createDataEndFlag, createSummarizerSourceFlags } from "../flags/deployment.ts";
import { createEarlierNotSharedFlag, createOmitBreakdownsFlag } from "../flags/differencing.ts";
import { parsePositiveInteger } from "../flags/parsers.ts";
import { createOutFlag } from "../flags/report.ts";
import { promptPassphrase, readNewPassphrase, openOrCreateStudy, openStudy } from "../open-study.ts";
import { printLine, writeStderr } from "../output.ts";
import { runJobs } from "../progress.ts";
import { addStudyCommand } from "../study-command.ts";
import { printTable } from "../tables.ts";

const MODEL_PASSPHRASE_VARIABLE = "TRIPTYCH_MODEL_PASSPHRASE";

type FrozenFlags = Partial<Record<"serve" | "delete" | "card" | "vocabulary" | "out", string>> & DifferencingOptions;

function printModelCard({ title, subtitle, notices, sections }: ReportDocument): void {
  printLine([title, subtitle, ...notices].join("\n"));
  for (const block of sections.flatMap(({ blocks }) => blocks)) {
    if (block.kind === "table") printTable(block);
    else if (block.kind === "list") printLine(block.items.map((item) => `- ${item}`).join("\n"));
    else if ("text" in block) printLine(`\n${block.text}`);
  }
}

async function printFrozenModels(api: Api): Promise<void> {
  const models = await api.deployment.listModels();
  if (models.length === 0) return writeStderr("No model is frozen.");
  const rows = models.map(({ name, date, isActive, origin, title, auroc }) => [
    name,
    date,
    isActive ? "active" : "",
    origin,
    title,
    formatEstimate(auroc, 2),
  ]);
  const header = ["Name", "Frozen", "State", "From", "Model", "Test AUROC"];
  printTable({ caption: "Frozen models", header, rows, labelColumnCount: 5 });
}

async function runFrozenCommand(api: Api, flags: FrozenFlags): Promise<void> {
  if (flags.serve !== undefined) await runJobs(api, [{ kind: "serve", name: flags.serve }]);
  if (flags.delete !== undefined) await runJobs(api, [{ kind: "discard", name: flags.delete }]);
  if (flags.card !== undefined) {
    const { card: name, out: directory, earlierNotShared } = flags;
    if (directory === undefined) printModelCard(await api.deployment.getModelCard(name));
    else writeStderr(`Saved as ${await api.deployment.saveModelCard({ name, directory, earlierNotShared })}`);
  }
  if (flags.vocabulary !== undefined) {
    const { contents, warnings, vocabulary } = await api.deployment.previewExport(flags.vocabulary);
    for (const notice of [contents, ...warnings]) writeStderr(notice);
    printLine(vocabulary.join("\n"));
  }
  if (flags.card === undefined && flags.vocabulary === undefined) await printFrozenModels(api);
}

function createEvaluationFlags(defaultDataEnd: string): Option[] {
  return [
    createOutFlag(),
    createDataEndFlag(defaultDataEnd),
    createEarlierNotSharedFlag(),
    ...createSummarizerSourceFlags(),
  ];
}

export function addDeploymentCommands(program: Command, api: Api): void {
  addStudyCommand(program, "freeze", "save each site's selected model under a name, and make it the active model")
    .argument("<name>")
    .option("--model <name>", "freeze this model instead of the selected ones, such as logistic")
    .option("--input <input>", "with --model: its input, such as merged")
    .action(async (studyPath: string, name: string, flags: Omit<FreezeOptions, "name">) => {
      await openStudy(api, studyPath, "freeze");
      await runJobs(api, [{ ...flags, kind: "freeze", name }]);
    });

  addStudyCommand(
    program,
    "refreeze",
    "train and freeze the active model again, after removing a patient has deleted it",
    createSummarizerSourceFlags(),
  )
    .argument("[name]", "(default: the deleted model's)")
    .option("--encoder <folder>", "the model's pretrained encoder, if the library lacks it", (path) => resolve(path))
    .action(async (studyPath: string, name: string | undefined, flags: Omit<RefreezeOptions, "name">) => {
      await openStudy(api, studyPath, "refreeze");
      await runJobs(api, [{ ...flags, kind: "refreeze", name }]);
    });

  addStudyCommand(program, "frozen", "list the frozen models, or activate, describe or delete one")
    .option("--serve <name>", "make this the active model")
    .option("--delete <name>", "delete this model permanently; its lists are kept")
    .option("--card <name>", "print this model's model card")
    .option("--out <folder>", "with --card: save it there as a PDF", (path) => resolve(path))
    .addOption(createEarlierNotSharedFlag())
    .option("--vocabulary <name>", "print every word that this model's file would contain if it were sent")
    .action(async (studyPath: string, flags: FrozenFlags) => {
      await openStudy(api, studyPath);
      await runFrozenCommand(api, flags);
    });

  addStudyCommand(program, "send", "write a frozen model to one encrypted file, for another site")
    .argument("<name>")
    .requiredOption("--out <file>", "the file to create", (path) => resolve(path))
    .addOption(createEarlierNotSharedFlag())
    .action(async (studyPath: string, name: string, flags: Omit<SendOptions, "name" | "passphrase">) => {
      await openStudy(api, studyPath, "send");
      await runJobs(api, [
        { ...flags, kind: "send", name, passphrase: await readNewPassphrase(MODEL_PASSPHRASE_VARIABLE) },
      ]);
    });

  addStudyCommand(program, "receive", "import a model file from another site, creating the study if needed")
    .argument("<file>")
    .option("--as <name>", "store the model under this name, if its own is in use")
    .action(async (studyPath: string, file: string, { as: name }: { as?: string }) => {
      const path = resolveExistingPath(file);
      const passphrase =
        process.env[MODEL_PASSPHRASE_VARIABLE] ??
        (await promptPassphrase("The model's passphrase:", MODEL_PASSPHRASE_VARIABLE));
      await openOrCreateStudy(api, studyPath, "receive");
      await runJobs(api, [{ kind: "receive", path, passphrase, name }]);
    });

  addStudyCommand(
    program,
    "validate",
    "evaluate a frozen model on the study's stays, without training",
    createEvaluationFlags("that of the study's cohort"),
  )
    .argument("<name>")
    .option("--keep <name>", "save the recalibrated model under this name")
    .addOption(createOmitBreakdownsFlag())
    .action(async (studyPath: string, name: string, flags: Omit<ValidateOptions, "name">) => {
      await openStudy(api, studyPath, "validate");
      await runJobs(api, [{ ...flags, kind: "validate", name }]);
    });

  addStudyCommand(
    program,
    "monitor",
    "compare earlier scores with their outcomes, and test for drift",
    createEvaluationFlags("the end of the imports and drops, less an allowance for patients still in hospital"),
  )
    .option("--frozen <name>", "monitor this frozen model instead of the active one")
    .addOption(new Option("--by <period>", "(default: quarter)").choices(["month", "quarter"]))
    .option("--top <number>", "follow-ups per week (default: 10)", parsePositiveInteger)
    .option("--skip-gaps", "close periods without the stays whose outcomes a gap withholds, if it can never be filled")
    .action(async (studyPath: string, flags: Partial<MonitorOptions>) => {
      await openStudy(api, studyPath, "monitor");
      await runJobs(api, [{ ...flags, kind: "monitor" }]);
    });
}
