// Each layout in resources/layouts has a directory in fixtures/layouts with the same five stays, as that source exports them.
import { readdirSync, readFileSync } from "node:fs";
import { join, parse } from "node:path";
import { expect, test } from "vitest";
import { previewImport } from "../../main/ingest/import-preview.ts";
import { SOURCE_LAYOUTS } from "../../main/ingest/mapping/layouts.ts";
import { PROJECT_ROOT } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";

const LAYOUTS_DIRECTORY = join(PROJECT_ROOT, "resources/layouts");
const EXPECTED_OUTCOMES = { 701: 1, 702: "transfer", 703: 0, 704: "died_in_hospital", 709: "short_follow_up" };

test.for(readdirSync(LAYOUTS_DIRECTORY))(
  "the layout %s is detected, and imports without a question",
  async (fileName) => {
    const { title } = JSON.parse(readFileSync(join(LAYOUTS_DIRECTORY, fileName), "utf8")) as { title: string };
    const directory = join(PROJECT_ROOT, "tests/fixtures/layouts", parse(fileName).name);
    const { groups } = await previewImport({ paths: [directory] });
    const { tables } = SOURCE_LAYOUTS.find((layout) => layout.title === title)!;
    for (const { name, kind } of tables)
      expect(groups.find(({ file }) => parse(file).name === name)).toMatchObject({
        layoutTitle: title,
        mapping: { kind },
      });

    const stages = await StageRunner.createWithImport(directory);
    await stages.buildCohort();
    const rows = stages.exportRows("cohort");
    expect(
      Object.fromEntries(rows.map(({ encounter_id, label, excluded }) => [encounter_id, excluded ?? label])),
    ).toEqual(EXPECTED_OUTCOMES);
    const chosenNote = stages.exportRows("notes").find(({ note_id }) => note_id === rows[0]!.note_id);
    expect(chosenNote?.text).toBe("Summary of stay 701.");
  },
);
