import { resolve } from "node:path";
import { Argument, type Command, Option } from "commander";
import type { Api } from "../../api/router.ts";
import type { RowFormat } from "../../api/row-formats.ts";
import { ROW_EXPORTS, type RowExportName } from "../../pipeline/export-repository.ts";
import { resolveExistingPath } from "../arguments.ts";
import { createOutFlag } from "../flags/report.ts";
import { openStudy } from "../open-study.ts";
import { writeStderr } from "../output.ts";
import { addStudyCommand } from "../study-command.ts";
import { printJson, printMetrics, printResults, printRows } from "../tables.ts";

const DOCUMENT_EXPORTS = ["metrics", "prompts", "protocol"] as const;

async function printExport(api: Api, name: RowExportName | (typeof DOCUMENT_EXPORTS)[number], format?: RowFormat) {
  if (name === "metrics") return printMetrics(await api.results.getMetrics(), format ?? "json");
  if (name === "prompts") return printJson((await api.summaries.getPrompts()).current);
  if (name === "protocol") return printJson(await api.protocol.get());
  if (name === "scores" && (await api.studies.getStatus()).steps.score.state === "stale")
    writeStderr("These scores are stale: the models have changed since. Score the notes again.");
  return printRows(await api.exports.streamRows(name), format ?? "csv");
}

export function addExportCommands(program: Command, api: Api): void {
  addStudyCommand(program, "export", "write the study's rows to stdout; they are patient data")
    .addArgument(new Argument("<what>").choices([...ROW_EXPORTS, ...DOCUMENT_EXPORTS]))
    .addOption(new Option("--format <format>", "(default: csv, and json for metrics)").choices(["csv", "json"]))
    .action(async (studyPath: string, name: Parameters<typeof printExport>[1], { format }: { format?: RowFormat }) => {
      await openStudy(api, studyPath);
      await printExport(api, name, format);
    });

  program
    .command("combine")
    .description("make one report, with a forest plot, from several sites' results.json")
    .argument("<results...>")
    .addOption(createOutFlag())
    .action(async (paths: string[], { out }: { out: string }) =>
      writeStderr(await api.results.combine({ paths: paths.map(resolveExistingPath), outputDirectory: out })),
    );

  program
    .command("evaluate")
    .description("evaluate predictions that were made elsewhere")
    .argument(
      "<predictions>",
      "a table with note_id, label and probability, and optionally patient_id, site, model, input, seed and split",
    )
    .addOption(new Option("--format <format>").choices(["text", "json", "csv"]).default("text"))
    .action(async (path: string, { format }: { format: RowFormat | "text" }) => {
      const metrics = await api.results.evaluatePredictionsFile(resolve(path));
      if (format === "text") printResults(metrics);
      else await printMetrics(metrics, format);
    });
}
