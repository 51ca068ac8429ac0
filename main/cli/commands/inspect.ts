import { resolve } from "node:path";
import type { Command } from "commander";
import type { Api } from "../../api/router.ts";
import { formatNotice } from "../../ingest/import-messages.ts";
import type { ImportOptions } from "../../ingest/import-options.ts";
import type { FileGroupPreview } from "../../ingest/import-preview.ts";
import { formatQuestion } from "../../ingest/import-question.ts";
import { CODE_MEANINGS } from "../../ingest/mapping/code-meanings.ts";
import {
  getFieldColumns,
  listMappedColumns,
  listRiskScoreColumns,
  listUnusedColumns,
} from "../../ingest/mapping/columns.ts";
import { buildEditableMapping } from "../../ingest/mapping/editable-mapping.ts";
import { TABLE_KINDS } from "../../ingest/mapping/fields.ts";
import type { CodedColumnPreview } from "../../ingest/parsing/coded-values.ts";
import { escapeControlCharacters } from "../../lib/control-characters.ts";
import { formatCount } from "../../lib/format.ts";
import { resolveExistingPath } from "../arguments.ts";
import { createFileParsingFlags } from "../flags/import.ts";
import { printLine, writeStderr } from "../output.ts";

const MAX_CODE_LENGTH = 30;
const MAX_CODE_COUNT = 20;

/** Returns a line for each meaning of the class column, and one for the encounter classes that the user must classify. */
function formatCodes({ codes }: FileGroupPreview): string[] {
  const lines = codes.map(({ meaning, values }) => {
    const checkboxes = values
      .slice(0, MAX_CODE_COUNT)
      .map(({ value, hasMeaning }) => `[${hasMeaning ? "x" : " "}] ${value.slice(0, MAX_CODE_LENGTH)}`);
    return `${CODE_MEANINGS[meaning].title}: ${checkboxes.join("  ")}`;
  });
  const unknownCodes = codes
    .flatMap(({ values }) => values)
    .filter(({ hasMeaning }) => hasMeaning === null)
    .map(({ value, rowCount }) => `${value.slice(0, MAX_CODE_LENGTH)} (${formatCount(rowCount, "row")})`);
  if (unknownCodes.length > 0)
    lines.push(`Give each of these to --inpatient or --not-inpatient: ${unknownCodes.join(", ")}`);
  return lines;
}

function formatCodedColumn({ column, codeListTitle, values }: CodedColumnPreview): string {
  const meanings = values
    .slice(0, MAX_CODE_COUNT)
    .map(({ value, meaning }) => `${value.slice(0, MAX_CODE_LENGTH)} = ${meaning ?? "?"}`);
  return `${column}${codeListTitle ? ` (${codeListTitle})` : ""}: ${meanings.join(", ")}`;
}

function formatMapping(group: FileGroupPreview): string[] {
  const { mapping, headerCandidates } = group;
  const fields = listMappedColumns(mapping).map(
    ([field]) => `${field} = ${getFieldColumns(field, mapping).join(" + ")}`,
  );
  const unusedColumns = listUnusedColumns(mapping);
  const lines = [fields.join(", ")];
  if (headerCandidates && headerCandidates.headerRow > 1)
    lines.push(`The header is row ${headerCandidates.headerRow}; --header-row chooses another.`);
  if (mapping.customColumns?.length) lines.push(`For the history model: ${mapping.customColumns.join(", ")}`);
  if (unusedColumns.length > 0) lines.push(`Not used: ${unusedColumns.join(", ")}`);
  if (group.assumesInpatient) lines.push("It has no class column, so every row counts as an inpatient stay.");
  for (const column of listRiskScoreColumns(mapping)) lines.push(formatNotice({ kind: "riskScoreColumn", column }));
  lines.push(
    ...formatCodes(group),
    ...group.codedColumns.filter(({ values }) => values.length > 0).map(formatCodedColumn),
  );
  for (const column of mapping.dateOrder ? [] : group.ambiguousDateColumns)
    lines.push(`${column} may have the day or the month first; give --date-order.`);
  return lines;
}

function formatFileGroup(group: FileGroupPreview): string[] {
  const { file, fileCount, format, layoutTitle, mapping, mappingError, questions } = group;
  const files = fileCount > 1 ? `${file} and ${formatCount(fileCount - 1, "more file")}` : file;
  const title = `${files} (${layoutTitle ? `${format}, ${layoutTitle}` : format}): ${mappingError ?? TABLE_KINDS[mapping.kind].title}`;
  const mappingLines = group.isDocumentGroup || mappingError ? [] : formatMapping(group);
  return [title, ...[...mappingLines, ...questions.flatMap(formatQuestion)].map((line) => `  ${line}`)];
}

type InspectFlags = Omit<ImportOptions, "paths"> & { save?: string; mapping?: string };

export function addInspectCommand(program: Command, api: Api): void {
  const command = program
    .command("inspect")
    .description("show how an import would read each file, without storing anything")
    .argument("<path...>", "files, folders and archives")
    .option("--save <file>", "write the mapping as JSON, to edit and give to --mapping");
  for (const option of createFileParsingFlags()) command.addOption(option);
  command.action(async (paths: string[], flags: InspectFlags) => {
    const { groups, rejectedFiles } = await api.ingest.previewImport({
      ...flags,
      mappings: flags.mapping ? await api.ingest.loadMappings(resolve(flags.mapping)) : undefined,
      paths: paths.map(resolveExistingPath),
    });
    const lines = [
      ...groups.flatMap(formatFileGroup),
      ...rejectedFiles.map(({ file, reason }) => `${file}: ${reason}`),
    ];
    for (const line of lines) printLine(escapeControlCharacters(line));
    if (!flags.save) return;
    const mappings = groups.filter(({ isDocumentGroup }) => !isDocumentGroup).map(buildEditableMapping);
    writeStderr(`Wrote ${await api.ingest.saveMappings({ path: resolve(flags.save), mappings, overwrite: true })}.`);
  });
}
