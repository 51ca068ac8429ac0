import { join } from "node:path";
import { expect, test } from "vitest";
import type { ImportOptions } from "../../main/ingest/import-options.ts";
import { PROJECT_ROOT, readCsv } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";

/** The extracts that need an answer. Every other one must import without a question. */
const QUESTIONS: Record<string, [messagePattern: RegExp, answer: Partial<ImportOptions>]> = {
  "mrn-zeros-two-files": [/leading zeros[^]*00123[^]*--leading-zeros/, { leadingZeros: "same" }],
  "cut-notes": [/10 of 12 notes.*4,000 characters[^]*--truncated-notes/, { truncatedNotes: "reject" }],
  "day-numbers": [/`admit_date`[^]*1960 · SAS, Stata · 2021-12-20[^]*--day-origin/, { dayOrigin: "1960" }],
};

const EXTRACTS = ["extracts", "extracts-2"].flatMap((setName) => {
  const setDirectory = join(PROJECT_ROOT, "tests/fixtures", setName);
  const rowsByExtract = Map.groupBy(readCsv(join(setDirectory, "expected.csv")), (row) => row.case!);
  return Array.from(rowsByExtract, ([name, expectedRows]) => ({
    name,
    directory: join(setDirectory, name),
    expectedRows,
  }));
});

test.for(EXTRACTS)(
  "the extract $name gets its expected labels and notes",
  async ({ name, directory, expectedRows }) => {
    const stages = new StageRunner();
    const [messagePattern, answer] = QUESTIONS[name] ?? [];
    if (messagePattern) await expect(stages.importFiles(directory)).rejects.toThrow(messagePattern);
    await stages.importFiles(directory, answer);
    await stages.buildCohort();
    const rowsByEncounter = new Map(stages.exportRows("cohort").map((row) => [row.encounter_id, row]));
    const textsByNoteId = new Map(stages.exportRows("notes").map(({ note_id, text }) => [note_id, String(text)]));
    for (const { encounter_id, label, excluded, note_id, note_contains = "" } of expectedRows) {
      const row = rowsByEncounter.get(encounter_id!);
      expect(row).toMatchObject({
        encounter_id,
        label: label ? Number(label) : null,
        excluded: excluded || null,
        ...(note_id && { note_id }),
      });
      expect(textsByNoteId.get(row?.note_id)?.replaceAll(/\s+/g, " ") ?? "").toContain(note_contains);
    }
  },
);
