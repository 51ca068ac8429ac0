// Renames an extract's columns to names that no layout lists, and answers an import's questions as its analyst would.
import type { ImportOptions } from "../../main/ingest/import-options.ts";
import { type FileGroupPreview, previewImport } from "../../main/ingest/import-preview.ts";
import type { ImportQuestion } from "../../main/ingest/import-question.ts";
import { listMappedColumns } from "../../main/ingest/mapping/columns.ts";
import type { ImportField } from "../../main/ingest/mapping/fields.ts";
import type { SeededRandom } from "../../main/lib/random.ts";
import { type FileTree, writeTempFiles } from "../support/temp-files.ts";

/** A name such as "c1" says nothing, and is listed only for a field whose values identify it. */
const UNFAMILIAR_NAMES: Partial<Record<ImportField, string[]>> = {
  patient_id: ["ClientRef", "UR_NO", "c1"],
  encounter_id: ["SpellNo", "case_key", "c2"],
  note_id: ["LetterRef", "doc_key"],
  text: ["Narrative", "Wortlaut"],
  line: ["chunk_no", "c3"],
  admitted: ["came_in", "Aufnahme", "c4"],
  discharged: ["left_ward", "Entlassung", "c5"],
  class: ["CareSetting", "c6"],
  died: ["mortality_ind", "DECEASED_YN"],
  disposition: ["SepOutcome", "end_reason", "c7"],
  destination: ["exit_dest", "c8"],
  deleted: ["struck_out", "RETRACTION_FLG"],
  active: ["is_current", "LIVE_REC"],
  row_status: ["lifecycle", "c9"],
  filed: ["signed_ts", "c10"],
  born: ["born_on"],
};

export interface RenamedExtract {
  files: FileTree;
  /** Each new name with the old one. */
  renamings: string[];
  /** Returns the options that answer `question` truthfully. */
  answer: (question: ImportQuestion, options: Partial<ImportOptions>) => Partial<ImportOptions>;
}

function renameColumn(content: FileTree[string], oldName: string, newName: string): FileTree[string] {
  if (typeof content === "string") return content.replace(oldName, newName);
  const renameKey = ([key, value]: [string, unknown]) => [key === oldName ? newName : key, value] as const;
  return (content as object[]).map((row): object => Object.fromEntries(Object.entries(row).map(renameKey)));
}

/** Renames up to `columnCount` mapped columns of the extract's delimited tables. */
export async function renameColumns(
  files: FileTree,
  columnCount: number,
  random: SeededRandom,
): Promise<RenamedExtract> {
  const { groups } = await previewImport({ paths: [writeTempFiles(files)] });
  const candidates = groups
    .filter(
      ({ format, isDocumentGroup, mapping }) =>
        !isDocumentGroup && !format.startsWith("FHIR") && mapping.kind !== "facts",
    )
    .flatMap((group) => listMappedColumns(group.mapping).map(([field, column]) => ({ group, field, column })))
    .filter(({ field }) => UNFAMILIAR_NAMES[field]);
  const renamedFiles = { ...files };
  const originals = new Map<string, { group: FileGroupPreview; field: ImportField; column: string }>();
  for (const original of random.toShuffled(candidates).slice(0, columnCount)) {
    const newName = random.pick(UNFAMILIAR_NAMES[original.field]!);
    const fileName = original.group.file.replace("extract/", "");
    renamedFiles[fileName] = renameColumn(renamedFiles[fileName]!, original.column, newName);
    originals.set(newName, original);
  }
  const findOriginal = (name: string) => originals.get(name) ?? candidates.find(({ column }) => column === name);
  return {
    files: renamedFiles,
    renamings: Array.from(originals, ([newName, { group, column }]) => `${group.file}: ${column} to ${newName}`),
    answer({ option, column = "" }, { columnRole, codeMeaning }) {
      const original = findOriginal(column.replace(/^.*:/, ""));
      if (option === "columnRole") return { columnRole: { ...columnRole, [column]: original?.field ?? "unused" } };
      const values = original?.group.codedColumns.find((coded) => coded.column === original.column)?.values ?? [];
      const meanings = Object.fromEntries(values.map(({ value, meaning }) => [value, meaning!]));
      return option === "codeMeaning" ? { codeMeaning: { ...codeMeaning, [column]: meanings } } : {};
    },
  };
}
