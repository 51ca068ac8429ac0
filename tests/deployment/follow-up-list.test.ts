import { basename } from "node:path";
import readWorkbook from "read-excel-file/node";
import { expect, test } from "vitest";
import { listBatches } from "../../main/deployment/scoring/batch-repository.ts";
import type { ListFilter, ScoreOptions } from "../../main/deployment/scoring/options.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { buildFollowUpList } from "../../main/report/deployment/follow-up-list.ts";
import { writeListWorkbook } from "../../main/report/deployment/list-workbook.ts";
import { buildScoreTable } from "../../main/report/deployment/score-table.ts";
import { runFreeze, runScore } from "../support/deployment.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory, type FileTree } from "../support/temp-files.ts";

const NOTE_TEXT = "relapse calm sleep mood family work home group plan.";

function createStay(id: string, overrides = {}) {
  return {
    encounter_id: id,
    patient_id: id,
    site: "East",
    admit_time: "2026-03-01",
    discharge_time: "2026-03-05",
    age: 40,
    icd10: "F33.2",
    discharge_disposition: "Home",
    ...overrides,
  };
}

function createNote(id: string, overrides = {}) {
  return {
    note_id: id,
    encounter_id: id,
    patient_id: id,
    filed: "2026-03-05",
    note_type: "Discharge summary",
    text: NOTE_TEXT,
    ...overrides,
  };
}

/** The active model is called "spring". */
async function createStudyWithActiveModel(extraStays: object[] = []) {
  const { files, stays, notes } = simulateHospitals({ East: 500, West: 200 });
  const extraFiles: FileTree = extraStays.length > 0 ? { "more admissions.csv": extraStays } : {};
  const stages = await StageRunner.createWithImport({ ...files, ...extraFiles });
  await stages.buildCohort({ dataEnd: "none" });
  await stages.train({ classifiers: ["joint"] });
  await runFreeze(stages, "spring");
  return { stages, stays, notes };
}

test("each eligible stay is ranked by its discharge note, and every other row has an exclusion reason", async () => {
  const { stages } = await createStudyWithActiveModel();
  const stays = [
    createStay("eligible"),
    createStay("admitted", { discharge_time: "" }),
    createStay("fracture", { icd10: "S72.0" }),
    createStay("deceased", { discharge_disposition: "Expired" }),
    createStay("child", { age: 9 }),
    createStay("transferred"),
    createStay("continued", { patient_id: "transferred", admit_time: "2026-03-05", discharge_time: "2026-03-06" }),
    createStay("late"),
    createStay("blank"),
    createStay("early", { admit_time: "2026-02-01", discharge_time: "2026-02-05" }),
    createStay("historical", { patient_id: "eligible", admit_time: "2020-01-01", discharge_time: "2020-01-05" }),
  ];
  const notes = [
    ...["eligible", "admitted", "fracture", "deceased", "child", "transferred", "clinic"].map((id) => createNote(id)),
    createNote("nursing", {
      encounter_id: "eligible",
      patient_id: "eligible",
      note_type: "Nursing",
      text: "Slept well.",
    }),
    createNote("late", { filed: "2026-03-20" }),
    createNote("blank", { text: " " }),
    createNote("early", { filed: "2026-02-05" }),
  ];
  const { rows } = await runScore(stages, { "admissions.csv": stays, "notes.csv": notes }, { from: "2026-03-01" });
  expect(Object.fromEntries(rows.map((row) => [row.note_id ?? `stay ${row.encounter_id}`, row.excluded]))).toEqual({
    eligible: null,
    nursing: "other_note",
    admitted: "still_admitted",
    fracture: "diagnosis",
    deceased: "died_in_hospital",
    child: "age",
    transferred: "transfer",
    "stay continued": null,
    late: null,
    blank: "set_aside",
    "stay blank": null,
    early: "outside_dates",
    clinic: "no_stay",
  });
  expect(rows.slice(0, 4).map(({ rank }) => rank)).toEqual([1, 2, 3, 4]);
  expect(rows.find(({ note_id }) => note_id === "eligible")).toMatchObject({
    discharged: "2026-03-05",
    window_ends: "2026-04-04",
    frozen: "spring",
  });
  expect(rows.slice(4).every(({ risk, rank, reasons }) => risk === null && rank === null && reasons)).toBe(true);
});

test("a note without an encounter id is linked to an old stay only if its date is within that stay", async () => {
  const oldStay = createStay("old", {
    patient_id: "00123",
    admit_time: "2022-01-01",
    discharge_time: "2022-01-09",
    discharge_disposition: "AMA",
  });
  const { stages } = await createStudyWithActiveModel([oldStay]);
  const createNoteFile = (filed: string, patient_id = "00123") => ({
    "notes.csv": [{ note_id: "new", patient_id, site: "East", filed, text: NOTE_TEXT }],
  });
  const scoreFirstRow = async (files: FileTree, options?: Partial<ScoreOptions>) =>
    (await runScore(stages, files, options)).rows[0]!;

  const { risk: riskWithoutHistory } = await scoreFirstRow(createNoteFile("2026-03-05", "unknown"));
  for (const filed of ["2026-03-05", "2022-01-25", ""])
    expect(await scoreFirstRow(createNoteFile(filed))).toMatchObject({ encounter_id: null, risk: riskWithoutHistory });
  expect((await scoreFirstRow(createNoteFile("2022-01-09"))).encounter_id).toBe("old");
  // The same holds if the old stay is in the batch's own admissions table.
  const { rows } = await runScore(stages, { ...createNoteFile("2026-03-05"), "admissions.csv": [oldStay] });
  expect(rows.find(({ note_id }) => note_id === "new")).toMatchObject({
    encounter_id: null,
    excluded: "no_stay",
  });

  const unpaddedIdFile = createNoteFile("2022-01-09", "123");
  await expect(scoreFirstRow(unpaddedIdFile)).rejects.toThrow("only in leading zeros");
  expect(await scoreFirstRow(unpaddedIdFile, { leadingZeros: "same" })).toMatchObject({
    patient_id: "00123",
    encounter_id: "old",
  });
});

test("a list has one row for each patient, with its flags, and every batch is kept", async () => {
  const { stages, stays, notes } = await createStudyWithActiveModel();
  const { db } = stages;
  const secondStay = { admit_time: "2026-03-07", discharge_time: "2026-03-09" };
  const batchFiles = {
    "admissions.csv": [
      createStay("first"),
      createStay("second", { ...secondStay, patient_id: "first" }),
      createStay("readmitted", { discharge_disposition: "AMA", icd10: "F33.2 F60.3" }),
      createStay("readmission", { ...secondStay, patient_id: "readmitted", discharge_time: "" }),
      createStay("=short", { site: "West" }),
      createStay("spanish", { site: "North" }),
    ],
    "notes.csv": [
      createNote("first"),
      createNote("second", { patient_id: "first", filed: "2026-03-09" }),
      createNote("readmitted"),
      createNote("=short", { text: "Slept well." }),
      createNote("spanish", { text: "La paciente vuelve a casa con su familia y duerme bien." }),
    ],
  };
  const { output } = await runScore(stages, batchFiles, { top: 1 });
  expect(output).toContain("not trained on the site of 1 note, so the model of its largest site, East,");
  const readLatestFlags = () => new Map(buildScoreTable(db, undefined, {}).rows.map((row) => [row.note_id, row.marks]));
  expect(Object.fromEntries(readLatestFlags())).toEqual({
    readmitted: "Already back on 2026-03-07",
    second: null,
    "=short": "Unusually short note",
    spanish: "Mostly unfamiliar words",
  });
  const listNoteIds = (filter: ListFilter) => buildFollowUpList(db, 1, filter).rows.map(({ note_id }) => note_id);
  expect(listNoteIds({ top: 1 })).toEqual(["readmitted"]);
  expect(listNoteIds({ site: "West" })).toEqual(["=short"]);
  expect(listNoteIds({ from: "2026-03-06" })).toEqual(["second"]);
  expect(listNoteIds({ to: "2026-03-05" })).toContain("first");

  // Scoring the same discharge again does not flag it.
  await runScore(stages, batchFiles);
  expect(readLatestFlags().get("readmitted")).not.toContain("On an earlier list");
  expect(readLatestFlags().get("second")).toBeNull();
  expect(listBatches(db).map(({ number, modelName }) => [number, modelName])).toEqual([
    [2, "spring"],
    [1, "spring"],
  ]);

  const splitByNoteId = new Map(stages.exportRows("cohort").map(({ note_id, split }) => [note_id, split]));
  const { rows } = await runScore(stages, { "admissions.csv": stays.slice(0, 40), "notes.csv": notes.slice(0, 40) });
  for (const row of rows)
    expect(String(row.marks).includes("trained on")).toBe(splitByNoteId.get(row.note_id) !== "test");

  const directory = createTempDirectory();
  const firstPath = await writeListWorkbook(buildFollowUpList(db, 1, {}), directory);
  const secondPath = await writeListWorkbook(buildFollowUpList(db, 1, { top: 1 }), directory);
  expect(basename(secondPath)).toMatch(/^Follow-up list 1, .* \(2\)\.xlsx$/);
  const [listSheet, unrankedSheet] = (await readWorkbook(firstPath)).map(({ data }) => JSON.stringify(data));
  expect(listSheet).toMatch(/spring[^]*For research only[^]*"readmitted"[^]*Left against medical advice[^]*"=short"/);
  expect(unrankedSheet).toContain("Still admitted");
});

test("a removed patient is deleted from stored batches, and skipped in later ones", async () => {
  const { stages } = await createStudyWithActiveModel();
  const batchFiles = {
    "admissions.csv": [createStay("removed"), createStay("retained")],
    "notes.csv": [createNote("removed"), createNote("retained")],
  };
  await runScore(stages, batchFiles);
  await removePatient(stages.study, { patient: "removed" }, new ProgressReporter());
  expect((await runScore(stages, batchFiles)).output).toContain("Skipped 1 note of patients who were removed");
  for (const batchNumber of [1, 2]) {
    const { rows } = buildScoreTable(stages.db, batchNumber);
    expect(Array.from(rows, (row) => [row.patient_id, row.rank])).toEqual([["retained", 1]]);
  }
});

test("label leakage is redacted from a new note as it was in training", async () => {
  const { files, stays, notes } = simulateHospitals({ East: 400 });
  const leakage = "\n\nADDENDUM\nThe patient came back and was readmitted.";
  const isReadmitted = (index: number) => stays[index + 1]!.patient_id === stays[index]!.patient_id;
  const stages = await StageRunner.createWithImport({
    ...files,
    "notes.csv": notes.map((note, index) => ({ ...note, text: note.text + (isReadmitted(index) ? leakage : "") })),
  });
  await stages.buildCohort();
  await stages.summarize();
  await stages.train({ classifiers: ["logistic"], inputs: ["merged"] });
  await runFreeze(stages, "spring");
  const { rows, output } = await runScore(stages, {
    "notes.csv": [
      { note_id: "a", text: NOTE_TEXT },
      { note_id: "b", text: NOTE_TEXT + leakage },
    ],
  });
  expect(output).toContain("Redacted label leakage from 1 note");
  expect(rows[0]!.risk).toBe(rows[1]!.risk);
  expect(JSON.stringify(rows)).not.toContain("readmitted");
});
