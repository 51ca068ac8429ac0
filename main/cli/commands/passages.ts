import { type Command, Option } from "commander";
import type { Api } from "../../api/router.ts";
import type { RowFormat } from "../../api/row-formats.ts";
import { formatBoilerplateSaving } from "../../cohort/excluded-text/boilerplate-saving.ts";
import type { PassageGroupSummary } from "../../cohort/excluded-text/cohort-redaction.ts";
import { getPassageGroupTitle } from "../../cohort/leakage/redaction-policy.ts";
import type { CohortRules } from "../../cohort/rules.ts";
import { formatCount } from "../../lib/format.ts";
import { openStudy } from "../open-study.ts";
import { printLine, writeStderr } from "../output.ts";
import { runJobs } from "../progress.ts";
import { addStudyCommand } from "../study-command.ts";
import { printRows, printTable } from "../tables.ts";

const PAGE_SIZE = 1000;

interface PassagesFlags {
  format?: RowFormat;
  exclude?: string[];
  include?: string[];
}

/** A flag's list replaces the study's, so the command repeats the earlier overrides. */
function formatOverrideCommand({ id, source, isRedacted }: PassageGroupSummary, rules: CohortRules): string {
  if (source === "user") return "triptych passages STUDY --include TEXT";
  const [flag, ids] = isRedacted ? ["--keep-passages", rules.keepPassages] : ["--cut-passages", rules.cutPassages];
  return `triptych cohort STUDY ${flag} ${[...ids, id].join(",")}`;
}

async function printExamples(api: Api, group: PassageGroupSummary, rules: CohortRules): Promise<void> {
  const { rows } = await api.cohort.listPassages({ group: group.id, page: 0 });
  const action = group.isRedacted ? "Redacted from" : "Kept in";
  printTable({
    caption: `${group.id}: ${getPassageGroupTitle(group)}. ${action} ${formatCount(group.noteCount, "note")}.`,
    header: ["Note", "Passage"],
    rows: rows.map(({ note_id, passage }) => [note_id, passage.replaceAll(/\s+/g, " ")]),
    labelColumnCount: 2,
    note:
      `Readmitted, among those in train and dev: ${group.trainDevPositiveCount} of ${group.trainDevNoteCount}. ` +
      `To override: ${formatOverrideCommand(group, rules)}`,
  });
}

async function printPassageGroups(api: Api): Promise<void> {
  const groups = await api.cohort.listExcludedText();
  const { rules, built } = await api.cohort.getOverview();
  if (!groups.some(({ source }) => source === "leakage")) {
    writeStderr(
      "No label leakage was found. After training, `triptych phrases STUDY` shows the phrases that the model relies on.",
    );
  }
  for (const group of groups) if (group.source !== "boilerplate") await printExamples(api, group, rules);
  if (!built?.boilerplateSaving) return;
  const isSkipped = rules.boilerplate === "skip";
  printLine(`\n${formatBoilerplateSaving(built.boilerplateSaving, isSkipped)}`);
  for (const group of groups.filter(({ source }) => source === "boilerplate")) {
    const action = group.isRedacted ? "Skipped in" : "Kept in about";
    printLine(`${group.id}: ${action} ${formatCount(group.noteCount, "note")}. ${getPassageGroupTitle(group)}`);
  }
  printLine(
    isSkipped
      ? "To keep one passage: triptych passages STUDY --include TEXT, with some of its words"
      : "To skip them: triptych cohort STUDY --boilerplate skip",
  );
}

async function* readAllPassages(api: Api) {
  const columns = ["group", "cut", "note_id", "passage", "source"];
  const groups = await api.cohort.listExcludedText();
  // The header is written even if there are no passages.
  yield { columns, rows: [] };
  for (const { id: group, isRedacted, source } of groups) {
    for (let page = 0; ; page++) {
      const { rows, hasMore } = await api.cohort.listPassages({ group, page, pageSize: PAGE_SIZE });
      yield {
        columns,
        rows: rows.map(({ note_id, passage }) => ({ group, cut: Number(isRedacted), note_id, passage, source })),
      };
      if (!hasMore) break;
    }
  }
}

function appendText(text: string, texts: string[] = []): string[] {
  return [...texts, text];
}

export function addPassagesCommand(program: Command, api: Api): void {
  addStudyCommand(program, "passages", "list or change the text that is excluded from what models read")
    .option("--exclude <text>", "exclude the sentences with this phrase, or the section with this heading", appendText)
    .option("--include <text>", "let models read an excluded phrase, section or boilerplate passage again", appendText)
    .addOption(new Option("--format <format>", "write all passages instead of examples").choices(["csv", "json"]))
    .action(async (studyPath: string, { format, exclude, include }: PassagesFlags) => {
      const hasChanges = exclude !== undefined || include !== undefined;
      await openStudy(api, studyPath, hasChanges ? "cohort" : undefined);
      if (hasChanges) await runJobs(api, [{ kind: "cohort", exclude, include }]);
      await (format ? printRows(readAllPassages(api), format) : printPassageGroups(api));
      if (hasChanges) writeStderr("Now run `summarize`, which repeats only the notes that changed, and then `train`.");
    });
}
