import { createRouterClient } from "@orpc/server";
import { expect, test } from "vitest";
import { deploymentRouter } from "../../main/api/deployment.ts";
import type { Engine } from "../../main/api/engine.ts";
import {
  getRegistryEntry,
  listRegistryEntries,
  readFrozenModel,
} from "../../main/deployment/registry/frozen-model-repository.ts";
import { activateModel, deleteModel } from "../../main/deployment/registry/lifecycle.ts";
import { selectedPredictorCache } from "../../main/deployment/registry/selected-predictor.ts";
import { unfrozenBatchInputs } from "../../main/deployment/scoring/batch-repository.ts";
import type { ScoreOptions } from "../../main/deployment/scoring/options.ts";
import { iterateExportedCounts } from "../../main/evaluate/differencing/export-counts-repository.ts";
import { guardExport } from "../../main/evaluate/differencing/export-guard.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { lastMonitoring, lastValidation } from "../../main/report/deployment/saved-reports.ts";
import { EncryptedFileStore } from "../../main/storage/encrypted-file-store.ts";
import { runFreeze, runScore } from "../support/deployment.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";

test("a frozen model gives the selected model's risks, regardless of later changes to the study", async () => {
  const stages = await StageRunner.createWithImport(simulateHospitals({ East: 300 }).files);
  await stages.summarize();
  await stages.train({ classifiers: ["logistic"], inputs: ["merged", "plain"] });
  const batchFiles = { "notes.csv": generateLabelledNotes(10).map(({ note_id, text }) => ({ note_id, text })) };
  async function scoreNewNotes(options?: Partial<ScoreOptions>) {
    const { rows } = await runScore(stages, batchFiles, options);
    return rows.map((row) => [row.note_id, row.risk, row.risk_plain, row.summary_timeline]);
  }
  const expectedScores = await scoreNewNotes();
  await runFreeze(stages, "First");
  await expect(runFreeze(stages, "first")).rejects.toThrow("already a frozen model named First");
  await expect(runFreeze(stages, "other", { model: "svm" })).rejects.toThrow(
    "Choose logistic on plain or logistic on merged",
  );

  await stages.importFiles(simulateHospitals({ West: 200 }).files);
  expect(await scoreNewNotes()).toEqual(expectedScores);
  await stages.buildCohort({ window: 10, ages: { min: 50, max: 60 } });
  await stages.summarize({ aspects: ["plain"], maxTokens: 8 });
  await stages.train({ classifiers: ["logistic"], inputs: ["merged", "plain"] });
  expect(await scoreNewNotes()).toEqual(expectedScores);
  expect(stages.getSteps()).toMatchObject({ score: { state: "done" }, deploy: { summary: "First" } });

  await runFreeze(stages, "Second");
  expect(await scoreNewNotes()).not.toEqual(expectedScores);
  expect(await scoreNewNotes({ frozen: "First" })).toEqual(expectedScores);
  activateModel(stages.study, "first");
  expect(await scoreNewNotes()).toEqual(expectedScores);
  const fileStore = new EncryptedFileStore(stages.study);
  const fileCount = fileStore.listFiles().length;
  deleteModel(stages.study, "First");
  expect(fileStore.listFiles().length).toBeLessThan(fileCount);
  await expect(scoreNewNotes({ frozen: "First" })).rejects.toThrow(
    "no frozen model named First. The study has Second.",
  );
});

test("removing a training patient deletes a frozen model only with consent, and removing a test patient keeps it", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(200) });
  const { study, db } = stages;
  await stages.train();
  await runFreeze(stages, "spring");
  const readModel = () => readFrozenModel(db, getRegistryEntry(db, "spring"));
  const findPatient = (split: string) =>
    String(stages.exportRows("cohort").find((row) => row.split === split)!.patient_id);
  const originalModel = readModel();
  const trainingPatient = findPatient("dev");

  await removePatient(study, { patient: findPatient("test") }, new ProgressReporter());
  await expect(removePatient(study, { patient: trainingPatient }, new ProgressReporter())).rejects.toThrow(
    /: spring\. Nothing was removed/,
  );
  expect(readModel()).toEqual(originalModel);
  expect(stages.exportRows("notes")).toHaveLength(199);

  await removePatient(study, { patient: trainingPatient, deleteFrozen: true }, new ProgressReporter());
  expect(listRegistryEntries(db)).toEqual([]);
  expect(new EncryptedFileStore(study).listFiles()).toEqual([]);
});

test("a printed model card is compared with earlier exports, and later ones are compared with it", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(200) });
  const { study, db } = stages;
  await stages.train();
  await runFreeze(stages, "spring");
  const api = createRouterClient(deploymentRouter, { context: { engine: { unlockedStudy: { study } } as Engine } });
  await api.recordModelCardPrint({ name: "spring" });

  const testStays = iterateExportedCounts(db).toArray()[0]!.groups[0]!;
  const report = { title: "a report", groups: [{ ...testStays, patientIds: testStays.patientIds.slice(1) }] };
  expect(() => guardExport(db, { report }, {})).toThrow("differs by 1 patient from the model card of spring");
  guardExport(db, { report }, { earlierNotShared: true })();
  await expect(api.recordModelCardPrint({ name: "spring" })).rejects.toThrow("differs by 1 patient from a report");
  await expect(api.recordModelCardPrint({ name: "spring", earlierNotShared: true })).resolves.toBeUndefined();
});

test("the input hashes of deployment's derived settings are stable, so an upgrade makes none stale", async () => {
  const stages = await StageRunner.createWithImport(simulateHospitals({ East: 200 }).files);
  await stages.summarize();
  await stages.train({ classifiers: ["history"] });
  await runFreeze(stages, "spring");
  await runScore(stages, { "notes.csv": [{ note_id: "new", text: "calm" }] });
  const settings = [selectedPredictorCache, unfrozenBatchInputs, lastValidation, lastMonitoring];
  expect(settings.map((setting) => setting.hashInputs(stages.db))).toEqual([
    {
      runs: "043f347c2cdc0d8ce70c38775d24e556c0290acf6d0c87a3a52aa85471cb8d02",
      rules: "4618a53b57baa94195938e24882d3867d34f515c66c2253f24e7c5b3d25b4a32",
      cuts: "e75ff54f46512a12089220c41a21a9ff48d31dfd1261524adab71dfe9275e9ea",
      summaries: "622300c202e6e26dbb6ad13f01956feaed9fb881efbace79fe4b4240117481dc",
      data: "080a9ed428559ef602668b4c00f114f1a11c3f6b02a435f0bdc154578e4d7f22",
    },
    {
      runs: "043f347c2cdc0d8ce70c38775d24e556c0290acf6d0c87a3a52aa85471cb8d02",
    },
    {
      data: "080a9ed428559ef602668b4c00f114f1a11c3f6b02a435f0bdc154578e4d7f22",
    },
    {
      data: "080a9ed428559ef602668b4c00f114f1a11c3f6b02a435f0bdc154578e4d7f22",
      batch: "080a9ed428559ef602668b4c00f114f1a11c3f6b02a435f0bdc154578e4d7f22",
      models: "372cd3d8fecda4f874b4bf7cfb7f6ea26ea0578fe055019a80c29388c1364492",
    },
  ]);
});
