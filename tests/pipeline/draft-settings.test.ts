import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CohortRules } from "../../main/cohort/rules.ts";
import { DraftSettings, readDraftSettings, saveDraftSettings } from "../../main/pipeline/draft-settings.ts";
import { DRAFT_SETTINGS_FILE, EncryptedFileStore } from "../../main/storage/encrypted-file-store.ts";
import { createEmptyStudy } from "../support/temp-files.ts";

test("a draft keeps out-of-range values, and adds no key for a setting that was not edited", () => {
  const study = createEmptyStudy();
  const draft = {
    rules: { ...CohortRules.parse({}), window: 0, ages: { min: 70, max: 6 }, diagnoses: ["F20-"], dataEnd: "" },
    prompts: { leadIn: "", closing: "", aspects: [{ name: "sleep", instruction: "", sections: [], cues: [] }] },
    seeds: 0.5,
  };
  saveDraftSettings(study, DraftSettings.parse(draft));
  expect(readDraftSettings(study)).toStrictEqual(draft);
});

test("a draft that fails its schema or its decryption is an error that names the file and the cause", () => {
  const study = createEmptyStudy();
  new EncryptedFileStore(study, ".").write(DRAFT_SETTINGS_FILE, { values: { seeds: "five" }, arrays: new Map() });
  expect(() => readDraftSettings(study)).toThrow(/choices cannot be read: .*unexpected format. Delete that file/);
  writeFileSync(join(study.directory, DRAFT_SETTINGS_FILE), "damaged");
  expect(() => readDraftSettings(study)).toThrow(/choices cannot be read: it cannot be decrypted/);
});
