import { resolve } from "node:path";
import type { Command } from "commander";
import type { Api } from "../../api/router.ts";
import type { RowFormat } from "../../api/row-formats.ts";
import type { ListFilter } from "../../deployment/scoring/options.ts";
import { RESEARCH_ONLY_NOTICE } from "../../report/deployment/follow-up-list.ts";
import { resolveExistingPath } from "../arguments.ts";
import { createListFlags, createSummarizerSourceFlags } from "../flags/deployment.ts";
import { createDropFlags } from "../flags/drop.ts";
import { createFileParsingFlags } from "../flags/import.ts";
import { parseWholeNumber } from "../flags/parsers.ts";
import { printFollowUpList } from "../list-table.ts";
import { openStudy } from "../open-study.ts";
import { writeStderr } from "../output.ts";
import { runJobs } from "../progress.ts";
import { addStudyCommand } from "../study-command.ts";
import { formatUtcMinute, printRows, printTable } from "../tables.ts";

type ListFormat = RowFormat | "table";
type ListFlags = ListFilter & { format: RowFormat; out?: string };
type ScoreFlags = ListFilter & { format: RowFormat; mapping?: string };

/** A list with --top is a table on a terminal, unless --format is given. */
function chooseListFormat(command: Command): ListFormat {
  const { top, format } = command.opts<ListFlags>();
  return top && process.stdout.isTTY && command.getOptionValueSource("format") === "default" ? "table" : format;
}

/** Without a `filter`, prints every row of the batch. */
async function printBatch(api: Api, number: number, filter: ListFilter | undefined, format: ListFormat) {
  if (format === "table") return printFollowUpList(await api.lists.get({ ...filter, number }), process.stdout.columns);
  writeStderr(RESEARCH_ONLY_NOTICE);
  await printRows(await api.lists.getRows({ number, filter }), format);
}

async function scoreNotes(
  api: Api,
  studyPath: string,
  paths: string[],
  flags: ScoreFlags,
  format: ListFormat,
): Promise<void> {
  const mappings = flags.mapping ? await api.ingest.loadMappings(flags.mapping) : undefined;
  const job = { ...flags, kind: "score" as const, mappings, paths: paths.map(resolveExistingPath) };
  await openStudy(api, studyPath, "score");
  await runJobs(api, [job]);
  const [latestBatch] = await api.lists.listBatches();
  const filter = flags.top ? { top: flags.top } : undefined;
  await printBatch(api, latestBatch!.number, filter, format);
}

/** Without a list number or any flag, prints the table of batches. With flags alone, uses the latest batch. */
async function printList(
  api: Api,
  requestedNumber: number | undefined,
  { format, out, ...filter }: Omit<ListFlags, "format"> & { format: ListFormat },
) {
  const batches = await api.lists.listBatches();
  const number = requestedNumber ?? batches[0]?.number;
  if (number === undefined) return writeStderr("Nothing has been scored.");
  if (requestedNumber === undefined && out === undefined && Object.keys(filter).length === 0) {
    const rows = batches
      .toReversed()
      .map((batch) => [
        String(batch.number),
        formatUtcMinute(batch.scoredAt),
        batch.modelName ?? "not frozen",
        String(batch.rankedCount),
      ]);
    return printTable({ caption: "Lists", header: ["Number", "When", "Model", "Ranked"], rows, labelColumnCount: 3 });
  }
  if (out !== undefined)
    return writeStderr(`Saved as ${await api.lists.saveWorkbook({ ...filter, number, directory: out })}`);
  await printBatch(api, number, filter, format);
  if (filter.top) await api.lists.recordPrint({ ...filter, number });
}

export function addListCommands(program: Command, api: Api): void {
  const scoreFlags = [
    ...createListFlags(),
    ...createDropFlags(),
    ...createFileParsingFlags(),
    ...createSummarizerSourceFlags(),
  ];
  addStudyCommand(
    program,
    "score",
    "rank new discharges by risk with the active model, and write them to stdout",
    scoreFlags,
  )
    .argument("<path...>", "files and folders")
    .option("--frozen <name>", "use this frozen model instead of the active one")
    .option("--site <site>", "use this site's model for notes from none of the model's sites")
    .action((studyPath: string, paths: string[], flags: ScoreFlags, command: Command) =>
      scoreNotes(api, studyPath, paths, flags, chooseListFormat(command)),
    );

  addStudyCommand(program, "lists", "list the scored batches, or write one's follow-up list", createListFlags())
    .argument("[number]", "the list's number", parseWholeNumber)
    .option("--site <site>", "only this site's patients")
    .option("--out <folder>", "save the list there as an Excel workbook", (path) => resolve(path))
    .action(async (studyPath: string, requestedNumber: number | undefined, flags: ListFlags, command: Command) => {
      await openStudy(api, studyPath);
      await printList(api, requestedNumber, { ...flags, format: chooseListFormat(command) });
    });
}
