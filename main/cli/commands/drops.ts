import { type Command, InvalidArgumentError } from "commander";
import type { Api } from "../../api/router.ts";
import type { ConfirmedDates } from "../../deployment/drops/options.ts";
import { parseWholeNumber } from "../flags/parsers.ts";
import { openStudy } from "../open-study.ts";
import { printLine } from "../output.ts";
import { runJobs } from "../progress.ts";
import { addStudyCommand } from "../study-command.ts";
import { formatUtcMinute, printTable } from "../tables.ts";

interface DropFlags {
  undo?: number;
  confirm?: ConfirmedDates | "none";
  forgetValue?: string;
}

function parseConfirmedDates(text: string): DropFlags["confirm"] {
  if (text === "none") return text;
  const [from, to] = text.split("..");
  if (!from || !to) throw new InvalidArgumentError("Give the first and last dates, such as 2026-03-02..2026-03-08.");
  return { from, to };
}

function formatDates({ from, to }: ConfirmedDates): string {
  return `${from} to ${to}`;
}

async function printDrops(api: Api): Promise<void> {
  const drops = await api.drops.list();
  const dropRows = drops
    .toReversed()
    .map(({ number, scoredAt, periods, stayCount }) => [
      String(number),
      formatUtcMinute(scoredAt),
      periods.map(formatDates).join(", "),
      String(stayCount),
    ]);
  if (drops.length === 0) printLine("The study has no drops.");
  else
    printTable({ caption: "Drops", header: ["List", "When", "Covers", "Stays"], rows: dropRows, labelColumnCount: 3 });

  const coverage = await api.drops.getCoverage();
  if (coverage) {
    printLine(`\nThe study has the admissions from ${formatDates(coverage)}.`);
    if (coverage.completeThrough < coverage.to)
      printLine(
        `A patient who was admitted after ${coverage.completeThrough} may still be in hospital, and missing from the files.`,
      );
    for (const gap of coverage.gaps)
      printLine(`Gap: the admissions from ${formatDates(gap)}${gap.site ? ` at ${gap.site}` : ""} are missing.`);
    for (const dates of coverage.confirmed) printLine(`Confirmed complete: ${formatDates(dates)}.`);
  }

  const answers = await api.drops.listValueAnswers();
  const answerRows = answers.map(({ title, value, knownValue }) => [
    title,
    value,
    knownValue ?? "(a value of its own)",
  ]);
  if (answers.length > 0)
    printTable({
      caption: "Remembered values",
      header: ["Field", "Value", "Read as"],
      rows: answerRows,
      labelColumnCount: 3,
    });
}

export function addDropCommands(program: Command, api: Api): void {
  addStudyCommand(program, "drops", "list the drops, the gaps in the admissions and the remembered values")
    .option("--undo <number>", "delete this list, and remove its admissions from the history", parseWholeNumber)
    .option(
      "--confirm <from..to>",
      "state that no admission of these dates is missing; none withdraws that",
      parseConfirmedDates,
    )
    .option("--forget-value <value>", "ask about this value again")
    .action(async (studyPath: string, { undo, confirm, forgetValue }: DropFlags) => {
      await openStudy(api, studyPath);
      if (undo !== undefined) await runJobs(api, [{ kind: "undo-drop", listNumber: undo }]);
      if (confirm !== undefined) await api.drops.confirmCoverage(confirm === "none" ? null : confirm);
      if (forgetValue !== undefined) await api.drops.forgetValue(forgetValue);
      await printDrops(api);
    });
}
