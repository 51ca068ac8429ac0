import { expect, test } from "vitest";
import { listInpatientStays } from "../../main/cohort/source-record-repository.ts";
import { HistoryReader } from "../../main/deployment/drops/patient-history.ts";
import { confirmCoverage, admissionCoverageCache } from "../../main/deployment/drops/study-coverage.ts";
import { valueQuestionsSetting } from "../../main/deployment/drops/value-vocabulary.ts";
import { MonitorOptions } from "../../main/deployment/evaluation-options.ts";
import { monitorModel } from "../../main/deployment/monitoring/monitor.ts";
import { listBatches, listRankedRows, listUnrankedRows } from "../../main/deployment/scoring/batch-repository.ts";
import { formatRowFlags, type RankedRow } from "../../main/deployment/scoring/batch-row.ts";
import type { ScoreOptions } from "../../main/deployment/scoring/options.ts";
import { formatEpochDay } from "../../main/lib/calendar.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { runFreeze } from "../support/deployment.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { type FileTree, writeTempFiles } from "../support/temp-files.ts";
import {
  createNoteRow,
  createStayRow,
  FIRST_WEEK_DAY,
  type SimulatedDischarge,
  simulateWeeklyHospital,
  toExtract,
} from "../support/weekly-hospital.ts";

const WEEK_COUNT = 52;
const RECODING_WEEK = 20;
const RENAMED_VALUES: Record<string, string> = { AMA: "Patient-directed discharge", Medicaid: "State plan" };
const DISCHARGES = simulateWeeklyHospital(WEEK_COUNT);
const NOTE_TEXT = "housed calm sleep mood family work home group plan.";

function listWeek(week: number): SimulatedDischarge[] {
  return DISCHARGES.filter((discharge) => discharge.week === week);
}

/** A study with a frozen model, whose cohort has a fixed data end. */
async function createDeployedStudy() {
  const stages = await StageRunner.createWithImport(toExtract(DISCHARGES.filter(({ week }) => week < 0)));
  await stages.buildCohort({ dataEnd: formatEpochDay(FIRST_WEEK_DAY - 1) });
  await stages.train({ classifiers: ["joint"] });
  await runFreeze(stages, "spring");
  const { db, study } = stages;
  async function drop(files: FileTree, options: Partial<ScoreOptions> = {}) {
    const messages = await stages.runJob({ kind: "score", paths: [writeTempFiles(files)], ...options });
    const listNumber = listBatches(db)[0]!.number;
    const rows = listRankedRows(db, listNumber);
    const getRow = (encounterId: string) => rows.find(({ encounter_id }) => encounter_id === encounterId)!;
    const unranked = Object.fromEntries(
      listUnrankedRows(db, listNumber).map((row) => [String(row.note_id), row.excluded]),
    );
    return { listNumber, rows, getRow, unranked, output: messages.join(" ") };
  }
  const monitor = () => monitorModel(study, MonitorOptions.parse({}), new ProgressReporter());
  const listEncounterIds = (patientId: string) =>
    new HistoryReader(db).readHistories([patientId]).stays.map(({ encounter_id }) => encounter_id);
  return { stages, db, drop, monitor, listEncounterIds };
}

/** `id` is the patient's id, optionally followed by a dash and more. The stay ends `dayOffset` days into week 0. */
function createStay(id: string, dayOffset: number, overrides = {}) {
  const dischargeDay = FIRST_WEEK_DAY + dayOffset;
  return { ...createStayRow(id, id.split("-")[0]!, dischargeDay - 4, dischargeDay), ...overrides };
}

function withNotes<Stay extends ReturnType<typeof createStay>>(stays: Stay[]) {
  return { "admissions.csv": stays, "notes.csv": stays.map((stay) => createNoteRow(stay, NOTE_TEXT)) };
}

test("over 52 weekly drops, each risk equals that from the complete data or is flagged, and each outcome is true", async () => {
  const { stages, db, drop, monitor } = await createDeployedStudy();
  const laterDischarges = DISCHARGES.filter(({ week }) => week >= 0);
  const completeDrop = await drop(toExtract(laterDischarges));
  expect(completeDrop.rows).toHaveLength(laterDischarges.length);
  await stages.runJob({ kind: "undo-drop", listNumber: completeDrop.listNumber });

  // Week 10 is dropped after week 13. Weeks 40 and 41 never are, although their late notes and codes arrive.
  const weekOrder = Array.from({ length: WEEK_COUNT }, (_, week) => week).filter(
    (week) => ![10, 40, 41].includes(week),
  );
  weekOrder.splice(weekOrder.indexOf(14), 0, 10);
  const random = new SeededRandom("delays");
  const delayed = (probability: number) =>
    new Set(laterDischarges.filter(({ week }) => week < WEEK_COUNT - 2 && random.nextBoolean(probability)));
  const lateNotes = delayed(0.15);
  const pendingCodes = delayed(0.15);
  function buildDrop(week: number) {
    const rename = (value: string) => (week >= RECODING_WEEK && RENAMED_VALUES[value]) || value;
    const recode = ({ stay }: SimulatedDischarge) => ({
      ...stay,
      discharge_disposition: rename(stay.discharge_disposition),
      payer: rename(stay.payer),
    });
    const earlierDischarges = listWeek(week - 2).filter(({ week: earlierWeek }) => earlierWeek >= 0);
    return {
      "admissions.csv": [
        ...listWeek(week).map((discharge) => ({
          ...recode(discharge),
          ...(pendingCodes.has(discharge) && { icd10: "" }),
        })),
        ...earlierDischarges.filter((discharge) => pendingCodes.has(discharge)).map(recode),
      ],
      "notes.csv": [
        ...listWeek(week)
          .filter((discharge) => !lateNotes.has(discharge))
          .map(({ note }) => note),
        ...earlierDischarges
          .filter((discharge) => lateNotes.has(discharge))
          .map(({ note, dischargeDay }) => ({ ...note, filed: formatEpochDay(dischargeDay + 14) })),
      ],
    };
  }

  const rows: RankedRow[] = [];
  const questions: string[] = [];
  for (const week of weekOrder) {
    const { rows: weekRows, getRow } = await drop(buildDrop(week)).catch((error: Error) => {
      questions.push(error.message);
      return drop(buildDrop(week), { recode: { "State plan": "Medicaid" } });
    });
    expect(listWeek(week).filter(({ stay }) => !getRow(stay.encounter_id))).toEqual([]);
    rows.push(...weekRows);
  }
  expect(questions).toEqual([expect.stringMatching(/`payer` has "State plan".*--recode/)]);

  const isExact = ({ encounter_id, risk }: RankedRow) =>
    Math.abs(risk - completeDrop.getRow(encounter_id!).risk) < 1e-9;
  const excuses = ["no_summary", "pending_diagnosis", "history_gap"] as const;
  const unexcusedRows = rows.filter(({ flags }) => !excuses.some((flag) => flags.includes(flag)));
  expect(unexcusedRows.filter((row) => !isExact(row))).toEqual([]);
  expect(unexcusedRows.length).toBeGreaterThan(laterDischarges.length / 2);
  const neededExcuses = excuses.filter((flag) => rows.some((row) => row.flags.join() === flag && !isExact(row)));
  expect(neededExcuses).toEqual(excuses);
  const replacingRows = unexcusedRows.filter(({ replacesListNumber }) => replacesListNumber !== null);
  expect(replacingRows.length).toBeGreaterThan(30);
  expect(replacingRows.some(({ flags }) => flags.includes("late_summary"))).toBe(true);

  const { predictions, coverageGaps, withheldDischargeDays } = await monitor();
  const truth = new Map(
    laterDischarges.map(({ stay, dischargeDay, isReadmitted }) => [
      `${stay.patient_id} ${dischargeDay}`,
      Number(isReadmitted),
    ]),
  );
  const labels = new Map(
    predictions.map(({ patient_id, dischargeDay, label }) => [`${patient_id} ${dischargeDay}`, label]),
  );
  expect(labels.size).toBe(predictions.length);
  expect([...labels].filter(([key, label]) => truth.get(key) !== label)).toEqual([]);
  const missingKeys = laterDischarges
    .filter(({ week }) => week < 32)
    .filter(({ stay, dischargeDay }) => !labels.has(`${stay.patient_id} ${dischargeDay}`));
  expect(missingKeys).toEqual([]);
  expect(coverageGaps).toHaveLength(1);
  expect(coverageGaps[0]!.from <= formatEpochDay(FIRST_WEEK_DAY + 7 * 40 + 1)).toBe(true);
  expect(coverageGaps[0]!.to >= formatEpochDay(FIRST_WEEK_DAY + 7 * 42 - 3)).toBe(true);
  const firstPendingDischarge = laterDischarges
    .toSorted((a, b) => a.dischargeDay - b.dischargeDay)
    .find(({ stay, dischargeDay }) => !labels.has(`${stay.patient_id} ${dischargeDay}`))!;
  expect(Math.min(...withheldDischargeDays)).toBe(firstPendingDischarge.dischargeDay);
  expect(stages.listStaleModels()).toEqual([]);
  expect(stages.getSteps().cohort.state).toBe("done");

  confirmCoverage(db, coverageGaps[0]!);
  expect(admissionCoverageCache.get(db).coverage!.gaps).toEqual([]);
});

test("a stay without a summary gets the fallback, which its summary replaces, and unknown values are flagged", async () => {
  const { db, drop, monitor } = await createDeployedStudy();
  const unsigned = createStay("unsigned", 0, { name: "Name 1" });
  const nursed = createStay("nursed", 1);
  const early = createStay("early", 7);
  const noted = [
    createStay("uncoded", 2, { icd10: "" }),
    createStay("ageless", 3, { age: "", payer: "" }),
    createStay("fracture", 3, { icd10: "S72.0" }),
    createStay("returning-1", 4),
  ];
  const first = await drop(
    {
      "admissions.csv": [unsigned, nursed, ...noted].map((stay) => ({ name: "", ...stay })),
      "notes.csv": [
        ...withNotes(noted)["notes.csv"],
        { ...createNoteRow(nursed, NOTE_TEXT), note_type: "Nursing", filed: nursed.admit_time },
        { ...createNoteRow(early, NOTE_TEXT), filed: formatEpochDay(FIRST_WEEK_DAY + 6) },
      ],
      "phones.csv": [{ patient_id: "nursed", Phone: "555-0100" }],
    },
    { passThrough: ["name", "phone"] },
  );
  expect(Object.fromEntries(first.rows.map((row) => [row.encounter_id, row.flags]))).toEqual({
    unsigned: ["no_summary"],
    nursed: ["no_summary"],
    uncoded: ["pending_diagnosis"],
    ageless: ["unknown_age", "blank_field"],
    "returning-1": [],
  });
  expect(first.unranked).toEqual({ "n-early": "no_stay", "n-fracture": "diagnosis", "n-nursed": "other_note" });
  expect(first.getRow("nursed")).toMatchObject({
    model: "fallback",
    note_id: null,
    passThrough: { phone: "555-0100" },
  });

  const returned = createStay("returning-2", 12);
  const second = await drop({
    "admissions.csv": [early, returned, { ...noted[0]!, icd10: "S72.0" }],
    "notes.csv": [
      { ...createNoteRow(unsigned, NOTE_TEXT), filed: formatEpochDay(FIRST_WEEK_DAY + 10) },
      createNoteRow(returned, NOTE_TEXT),
    ],
  });
  expect(Object.fromEntries(second.rows.map((row) => [row.note_id, formatRowFlags(row)]))).toEqual({
    "n-unsigned": ["Replaces the score on list 1", "Summary signed after the note cutoff"],
    "n-early": [],
    "n-returning-2": ["On an earlier list (1)"],
  });
  expect(second.getRow("unsigned").passThrough).toEqual({ name: "Name 1" });
  expect(second.output).toContain("lack pass-through columns of earlier lists: name and phone");
  expect(listRankedRows(db, 1).filter((row) => row.replacedOnListNumber === 2)).toMatchObject([
    { encounter_id: "unsigned" },
  ]);
  // Each stay counts once, and not the one whose diagnosis proved ineligible.
  const { pendingRows } = await monitor();
  expect(pendingRows.map((row) => String(row.note_id ?? row.encounter_id)).sort()).toEqual([
    "n-ageless",
    "n-early",
    "n-returning-1",
    "n-returning-2",
    "n-unsigned",
    "nursed",
  ]);
  await expect(drop(withNotes([returned]), { passThrough: ["unit"] })).rejects.toThrow("has the column `unit`");
});

test("a drop can be corrected and undone, a later import overrides it, and removing a patient covers it", async () => {
  const { stages, db, drop, listEncounterIds } = await createDeployedStudy();
  const secondStay = createStay("a-2", 12);
  await drop(withNotes([createStay("a-1", 1), createStay("b-1", 2)]));
  const {
    rows: [withHistory],
  } = await drop(withNotes([secondStay]));
  const corrected = await drop(withNotes([createStay("b-1", 2), createStay("c-1", 2)]), { corrects: 1 });
  expect(corrected.output).toContain("Deleted list 1, and removed its admissions from the history. List 2 keeps");
  expect(corrected.rows.flatMap(formatRowFlags)).toEqual([]);
  expect(listEncounterIds("a")).toEqual(["a-2"]);
  const {
    rows: [withoutHistory],
  } = await drop(withNotes([secondStay]));
  expect(withoutHistory!.risk).toBeLessThan(withHistory!.risk);
  expect(withoutHistory!.previousListNumber).toBeNull();

  await stages.runJob({ kind: "undo-drop", listNumber: 4 });
  expect(listBatches(db).map(({ number }) => number)).toEqual([3, 2]);
  await expect(stages.runJob({ kind: "undo-drop", listNumber: 4 })).rejects.toThrow("There is no list 4");
  await expect(drop(withNotes([secondStay]), { corrects: 1 })).rejects.toThrow("There is no list 1");

  await drop({
    "mergers.csv": [{ old_patient_id: "b", new_patient_id: "c" }],
    "admissions.csv": [{ ...secondStay, is_deleted: 1 }],
  });
  expect(listEncounterIds("a")).toEqual([]);
  expect(listEncounterIds("c")).toEqual(["b-1", "c-1"]);
  await stages.importFiles({ "later admissions.csv": [secondStay] });
  expect(listEncounterIds("a")).toEqual(["a-2"]);

  await removePatient(stages.study, { patient: "c" }, new ProgressReporter());
  await drop({ "admissions.csv": [createStay("b-2", 20), createStay("c-2", 30), createStay("d-1", 20)] });
  const patientIds = db
    .prepare("SELECT patient_id FROM drop_record UNION SELECT patient_id FROM batch_row")
    .pluck()
    .all();
  expect(patientIds).toEqual(["a", "d"]);
});

test("an unseen value is asked about once, and a later import reads it the same way", async () => {
  const { stages, db, drop } = await createDeployedStudy();
  const createFiles = (discharge_disposition: string, payer: string) =>
    withNotes([createStay("a-1", 1, { discharge_disposition, payer })]);
  const { risk } = (await drop(createFiles("AMA", "Medicaid"))).getRow("a-1");
  expect((await drop(createFiles("Left against medical advice", "MEDICAID"))).getRow("a-1").risk).toBe(risk);

  const renamedFiles = createFiles("Code Q", "State plan");
  const codeMeaning = { discharge_disposition: { "Code Q": "against_advice" as const } };
  await expect(drop(renamedFiles)).rejects.toThrow("Code Q");
  await expect(drop(renamedFiles, { codeMeaning })).rejects.toThrow(
    '"State plan" (1 row), which the model has not seen',
  );
  expect(valueQuestionsSetting.read(db)).toMatchObject([{ column: "payer", value: "State plan" }]);
  await expect(drop(renamedFiles, { codeMeaning, recode: { "State plan": "Other" } })).rejects.toThrow(
    "not a known value",
  );
  expect(listBatches(db)).toHaveLength(2);
  await drop(renamedFiles, { codeMeaning, recode: { "state plan": "medicaid" } });
  const remembered = await drop(renamedFiles);
  expect(remembered.getRow("a-1")).toMatchObject({ risk, flags: [] });
  expect(remembered.output).toContain('Read "State plan" as "Medicaid" in 1 row.');

  await drop(createFiles("Home", "Tricare"), { acceptValue: ["Tricare"] });
  expect((await drop(createFiles("Home", "Tricare"))).getRow("a-1").flags).toEqual(["unseen_value"]);
  await stages.importFiles({ "later admissions.csv": [createStay("z-1", 0, { payer: "State plan" })] });
  expect(listInpatientStays(db, ["z"])).toMatchObject([{ payer: "Medicaid" }]);
});

test("under per-site id prefixes, a drop needs the prefix, and each patient keeps their own pass-through cells", async () => {
  const idPrefix = "{site}";
  const stays = DISCHARGES.filter(({ week }) => week < 0).map(({ stay }) => ({ ...stay, site: "East" }));
  const notes = DISCHARGES.filter(({ week }) => week < 0).map(({ note }) => note);
  const stages = await StageRunner.createWithImport({ "admissions.csv": stays, "notes.csv": notes }, { idPrefix });
  await stages.train({ classifiers: ["history"] });
  await runFreeze(stages, "spring");
  const createSiteStay = (site: string) =>
    createStay(`${stays[0]!.patient_id}-new`, 1, { site, phone: `${site} phone` });
  const score = (sites: string[], options = {}) =>
    stages.runJob({
      kind: "score",
      paths: [writeTempFiles({ "admissions.csv": sites.map(createSiteStay) })],
      ...options,
    });
  await expect(score(["East"])).rejects.toThrow("--id-prefix");
  await score(["East", "West"], { idPrefix, passThrough: ["phone"] });
  const phones = listRankedRows(stages.db, 1).map(({ site, passThrough }) => [site, passThrough.phone]);
  expect(Object.fromEntries(phones)).toEqual({ East: "East phone", West: "West phone" });
});

test("a drop asks for its site although one site has no prefix, and inherits that site's shared patient ids", async () => {
  const [firstDischarge, ...otherDischarges] = DISCHARGES.filter(({ week }) => week < 0);
  const createTables = (discharges: typeof DISCHARGES) => ({
    "admissions.csv": discharges.map(({ stay }) => stay),
    "notes.csv": discharges.map(({ note }) => note),
  });
  const stages = await StageRunner.createWithImport(createTables(otherDischarges));
  await stages.importFiles(createTables([firstDischarge!]), { idPrefix: "South", sharedPatientIds: true });
  await stages.train({ classifiers: ["history"] });
  const paths = [writeTempFiles({ "admissions.csv": [createStay("new", 1, { phone: "555" })] })];
  await runFreeze(stages, "spring");
  await expect(stages.runJob({ kind: "score", paths })).rejects.toThrow("Which site are they from?");
  await stages.runJob({ kind: "score", paths, idPrefix: "south", passThrough: ["phone"] });
  expect(listRankedRows(stages.db, 1)).toMatchObject([
    { patient_id: "new", encounter_id: expect.stringMatching(/^South:/) as string, passThrough: { phone: "555" } },
  ]);
});
