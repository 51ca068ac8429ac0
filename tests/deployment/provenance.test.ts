import { join } from "node:path";
import { mean } from "simple-statistics";
import { expect, test } from "vitest";
import { listEmergencyVisits, listInpatientStays } from "../../main/cohort/source-record-repository.ts";
import { createStayFieldReader, predictFallbackRisks } from "../../main/deployment/registry/fallback-model.ts";
import {
  getRegistryEntry,
  listRegistryEntries,
  readFrozenModel,
} from "../../main/deployment/registry/frozen-model-repository.ts";
import { hasSeenSite, listComponentModels } from "../../main/deployment/registry/frozen-model.ts";
import { getSelectedPredictor } from "../../main/deployment/registry/selected-predictor.ts";
import type { JobRequest } from "../../main/jobs/registry.ts";
import { guardStudyExport } from "../../main/report/exports/study-export-guard.ts";
import { readStudyData } from "../../main/report/study-data.ts";
import { decryptStudyKey } from "../../main/storage/key-file.ts";
import { Study } from "../../main/storage/study.ts";
import { runFreeze, runReceive, runSend } from "../support/deployment.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { copyReleasedFixtures, RELEASED_STUDY_PASSPHRASE } from "../support/released-fixtures.ts";
import { runJobInProcess } from "../support/run-job.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

function readModel({ db }: StageRunner, name: string) {
  return readFrozenModel(db, getRegistryEntry(db, name));
}

function listModelNames({ db }: StageRunner): string[] {
  return listRegistryEntries(db).map(({ name, isActive }) => (isActive ? `${name} (active)` : name));
}

/** Returns a patient of `split` who has a note or, with `excluded`, only stays that are excluded for that reason. */
function findPatient(stages: StageRunner, split: string, excluded: string | null = null): string {
  const rowsByPatient = Map.groupBy(stages.exportRows("cohort"), ({ patient_id }) => String(patient_id));
  const [patientId] = [...rowsByPatient].find(([, rows]) =>
    rows.every((row) => row.split === split && row.excluded === excluded),
  )!;
  return patientId;
}

/** Drops the notes of half of the stays that are followed by a readmission, and of a tenth of the others. */
function simulateMissingNotes(stayCountBySite: Record<string, number>, seed: number) {
  const { stays, notes } = simulateHospitals(stayCountBySite, { seed });
  const isReadmitted = (index: number) => stays[index + 1]!.patient_id === stays[index]!.patient_id;
  return {
    "admissions.csv": stays,
    "notes.csv": notes.filter((_, index) => index % (isReadmitted(index) ? 2 : 10) !== 1),
  };
}

/** Returns the fallback model's mean risk and the readmission rate, over the eligible stays with or without a note. */
function measureFallbackModel(stages: StageRunner, name: string) {
  const { fallbackModel, cohortRules } = readModel(stages, name);
  const stays = listInpatientStays(stages.db);
  const readFields = createStayFieldReader({ stays, emergencyVisits: listEmergencyVisits(stages.db) }, cohortRules);
  const stayById = new Map(stays.map((stay) => [stay.encounter_id, stay]));
  const rows = stages.exportRows("cohort").filter(({ excluded }) => excluded === null || excluded === "no_note");
  const features = rows.map(({ encounter_id }) => ({ fields: readFields(stayById.get(String(encounter_id))!) }));
  const getRate = (labeledRows: typeof rows) => mean(labeledRows.map(({ label }) => Number(label)));
  return {
    meanRisk: mean(predictFallbackRisks(fallbackModel!, features)),
    rate: getRate(rows),
    rateWithNote: getRate(rows.filter(({ excluded }) => excluded === null)),
  };
}

test("the fallback model is calibrated on stays without a note too, through sending and recalibration", async () => {
  const sender = await StageRunner.createWithImport(simulateMissingNotes({ East: 900 }, 0));
  await sender.train();
  await runFreeze(sender, "spring");
  const atSender = measureFallbackModel(sender, "spring");
  expect(atSender.rate - atSender.rateWithNote).toBeGreaterThan(0.08);
  expect(Math.abs(atSender.meanRisk - atSender.rate)).toBeLessThan(0.02);
  expect(readModel(sender, "spring").fallbackModel).toEqual(getSelectedPredictor(sender.db).fallbackModel);
  expect(readModel(sender, "spring").fallbackModel!.testAuroc).toBeGreaterThan(0.55);

  // At the receiving site no patient returns twice, so the rate is lower.
  const files = simulateMissingNotes({ Hill: 700 }, 1);
  const stays = files["admissions.csv"].filter(({ encounter_id }) => /^last$|-[01]$/.test(encounter_id));
  const notes = files["notes.csv"].filter(({ encounter_id }) => /-[01]$/.test(encounter_id));
  const receiver = await StageRunner.createWithImport({ "admissions.csv": stays, "notes.csv": notes });
  await receiver.buildCohort();
  await runReceive(receiver, await runSend(sender, "spring"));
  await receiver.runJob({ kind: "validate", name: "spring", keep: "local" });
  const before = measureFallbackModel(receiver, "spring");
  expect(before.meanRisk - before.rate).toBeGreaterThan(0.03);
  expect(measureFallbackModel(receiver, "local").meanRisk).toBeCloseTo(before.rate, 2);
  expect(["spring", "local"].map((name) => hasSeenSite(readModel(receiver, name), "Hill"))).toEqual([false, true]);

  const patient = findPatient(sender, "train", "no_note");
  await expect(sender.runJob({ kind: "remove", patient })).rejects.toThrow(/: spring\. Nothing was removed/);
});

test("a model that returns, deleted or recalibrated elsewhere, is recognized by validation and by removal", async () => {
  const home = await StageRunner.createWithImport(simulateHospitals({ East: 300 }).files);
  await home.train();
  await runFreeze(home, "spring");
  const originalPath = await runSend(home, "spring");
  const sister = await StageRunner.createWithImport(simulateHospitals({ Hill: 200 }, { seed: 1 }).files);
  await runReceive(sister, originalPath);
  const messages = await sister.runJob({ kind: "validate", name: "spring", keep: "hill" });
  expect(messages.join()).not.toContain("training sites and months");
  const recalibratedPath = await runSend(sister, "hill");

  await home.runJob({ kind: "discard", name: "spring" });
  await sister.runJob({ kind: "discard", name: "hill" });
  for (const path of [originalPath, recalibratedPath]) await runReceive(home, path);
  await runReceive(sister, recalibratedPath);
  for (const [stages, name] of [
    [home, "spring"],
    [home, "hill"],
    [sister, "hill"],
  ] as const)
    await expect(stages.runJob({ kind: "validate", name })).rejects.toThrow("only later stays can test it");

  await home.runJob({ kind: "remove", patient: findPatient(home, "test") });
  const patient = findPatient(home, "train");
  await expect(home.runJob({ kind: "remove", patient })).rejects.toThrow(/: spring and hill\. Nothing was removed/);
  await home.runJob({ kind: "remove", patient, deleteFrozen: true });
  await expect(runReceive(home, recalibratedPath)).rejects.toThrow("has since been removed from this study");
  expect(listModelNames(home)).toEqual([]);
});

test("a copy of the study from before the freeze recognizes the model by its digest, and another study warns", async () => {
  const files = { "notes.csv": generateLabelledNotes(200, { site: "East" }) };
  const home = await StageRunner.createWithImport(files);
  await home.train();
  await runFreeze(home, "spring");
  const path = await runSend(home, "spring");
  // This leaves the study as a backup from before the freeze has it.
  home.db.exec("DELETE FROM frozen; DELETE FROM origin_note; DELETE FROM origin");
  await runReceive(home, path);
  await expect(home.runJob({ kind: "validate", name: "spring" })).rejects.toThrow("another copy of this study");
  await expect(home.runJob({ kind: "remove", patient: findPatient(home, "test") })).rejects.toThrow(": spring.");

  const other = await StageRunner.createWithImport(files);
  await runReceive(other, path);
  expect((await other.runJob({ kind: "validate", name: "spring" })).join()).toMatch(
    /^On 200 stays.*match its training sites and months/,
  );
});

test("a model of study format 7 keeps its provenance and its earlier report, and elsewhere gets a warning", async ({
  skip,
}) => {
  const directory = copyReleasedFixtures(skip, "1500f96");
  const studyDirectory = join(directory, "study.triptych");
  using study = new Study(studyDirectory, decryptStudyKey(studyDirectory, RELEASED_STUDY_PASSPHRASE));
  const runJob = (request: JobRequest) => runJobInProcess(study, request);
  const receiveRequest = {
    kind: "receive",
    path: join(directory, "first.model"),
    passphrase: "the released model passphrase",
  } as const;
  expect(readFrozenModel(study.db, getRegistryEntry(study.db, "first")).fallbackModel).toBeNull();
  await runJob({ kind: "discard", name: "first" });
  await runJob(receiveRequest);
  await expect(runJob({ kind: "validate", name: "first" })).rejects.toThrow("only later stays can test it");

  const data = readStudyData(study.db);
  expect(() => guardStudyExport(study.db, data, [], {})).not.toThrow();
  expect(() => guardStudyExport(study.db, { ...data, notes: data.notes.slice(1) }, [], {})).toThrow(
    "differs by 1 patient",
  );

  const notes = generateLabelledNotes(30, { site: "Alder" });
  const other = await StageRunner.createWithImport({ "notes.csv": notes });
  await other.runJob(receiveRequest);
  expect((await other.runJob({ kind: "validate", name: "first" })).join()).toContain("no record of training the model");
});

test.for([
  { model: "logistic", input: "merged" },
  { model: "combined", input: "all" },
  { model: "tiny-bert", input: "soft_vote" },
])("refreezing trains $model on $input again, without the removed patient", async ({ model, input }) => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(150) });
  await stages.summarize();
  const encoder = model === "tiny-bert" ? createTinyEncoder() : undefined;
  const classifiers = encoder ? [encoder] : ["logistic", "joint", "combined"];
  await stages.train({ classifiers, inputs: encoder ? [input] : ["merged", "plain"], seeds: 1, epochs: 1 });
  await runFreeze(stages, "spring", { model, input });
  const describeModel = () => {
    const frozenModel = readModel(stages, "spring");
    const { name, input, options, trainingData } = listComponentModels(frozenModel)[0]!.spec;
    return {
      name,
      input,
      options,
      textInputs: trainingData.textInputs,
      aspectCount: frozenModel.siteModels[0]!.aspectModels.length,
    };
  };
  const expectedModel = describeModel();
  await expect(stages.runJob({ kind: "refreeze" })).rejects.toThrow("nothing to build again");

  const patient = findPatient(stages, "train");
  expect((await stages.runJob({ kind: "remove", patient, deleteFrozen: true }))[0]).toContain("triptych refreeze");
  if (encoder) await expect(stages.runJob({ kind: "refreeze" })).rejects.toThrow("Add that encoder");
  await stages.runJob({ kind: "refreeze", encoder });
  expect(listModelNames(stages)).toEqual(["spring (active)"]);
  expect(describeModel()).toEqual(expectedModel);
  expect(stages.db.prepare("SELECT count(*) FROM origin_note WHERE patient_id = ?").pluck().get(patient)).toBe(0);
  await expect(stages.runJob({ kind: "refreeze" })).rejects.toThrow("nothing to build again");
});

test("refreezing recalibrates a received model again, and its new file needs confirmation", async () => {
  const sender = await StageRunner.createWithImport(simulateHospitals({ East: 200 }).files);
  await sender.train();
  await runFreeze(sender, "spring");
  const stages = await StageRunner.createWithImport(simulateHospitals({ Hill: 200 }, { seed: 1 }).files);
  await stages.buildCohort();
  await runReceive(stages, await runSend(sender, "spring"));
  await stages.runJob({ kind: "validate", name: "spring", keep: "local" });
  await stages.runJob({ kind: "serve", name: "local" });
  await runSend(stages, "local");

  await stages.runJob({ kind: "remove", patient: findPatient(stages, "train"), deleteFrozen: true });
  expect(await stages.runJob({ kind: "refreeze" })).toEqual([expect.stringContaining("Recalibrated spring again")]);
  expect(listModelNames(stages)).toEqual(["spring", "local (active)"]);
  await expect(runSend(stages, "local")).rejects.toThrow(/differs by 1 patient from the model file of local/);
  await runSend(stages, "local", { earlierNotShared: true });
  await runSend(stages, "local");
});
