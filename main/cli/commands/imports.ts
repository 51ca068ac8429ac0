import type { Command } from "commander";
import type { Api } from "../../api/router.ts";
import { formatImportedFiles } from "../../ingest/import-messages.ts";
import { parseWholeNumber } from "../flags/parsers.ts";
import { openStudy } from "../open-study.ts";
import { writeStderr } from "../output.ts";
import { runJobs } from "../progress.ts";
import { addStudyCommand } from "../study-command.ts";
import { formatUtcMinute, printTable } from "../tables.ts";

async function printImports(api: Api): Promise<void> {
  const imports = await api.ingest.listImports();
  if (imports.length === 0) return writeStderr("Nothing has been imported.");
  const rows = imports
    .toReversed()
    .map(({ importNumber, importedAt, undoneAt, files }) => [
      String(importNumber),
      formatUtcMinute(importedAt),
      undoneAt ? "undone" : "active",
      formatImportedFiles(files),
    ]);
  printTable({ caption: "Imports", header: ["Number", "When", "State", "Files"], rows, labelColumnCount: 4 });
}

export function addImportsCommand(program: Command, api: Api): void {
  addStudyCommand(program, "imports", "list the imports, or undo one")
    .option("--undo <number>", "undo this import, and keep the others", parseWholeNumber)
    .action(async (studyPath: string, { undo: importNumber }: { undo?: number }) => {
      await openStudy(api, studyPath, importNumber === undefined ? undefined : "undo");
      if (importNumber === undefined) await printImports(api);
      else await runJobs(api, [{ kind: "undo", importNumber }]);
    });
}
