import * as fc from "fast-check";
import { expect, test } from "vitest";
import { SPLITS } from "../../main/cohort/rules.ts";
import { findSplitError, getPatientSplit, splitByPatient, splitByTime } from "../../main/cohort/splits.ts";
import { generateSampleTables } from "../../main/pipeline/sample/sample-tables.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import type { FileTree } from "../support/temp-files.ts";

const STAYS_CSV = `encounter_id,patient_id,admit_time,discharge_time,dob,icd10
index,p1,2021-01-01,2021-01-05,1980-01-01,I10 F33.2
readmission,p1,2021-01-20,2021-01-22,1980-01-01,S72.0
minor,p2,2021-01-01,2021-01-05,2003-01-02,F20.0
adult,p3,2021-01-01,2021-01-05,2003-01-01,296.20
noteless,p4,2021-01-01,2021-01-05,1980-01-01,F31.2
late,p5,2021-01-01,2021-01-05,1980-01-01,F31.2`;
const NOTES_CSV = `note_id,encounter_id,note_type,filed,text
summary,index,Discharge summary,2021-01-05 10:00,Text
addendum,index,Discharge summary addendum,2021-01-07 10:00,Text
rewritten,index,Discharge summary,2021-01-21 10:00,Text
n3,adult,,,Text
n5,late,Discharge summary,2021-01-09 00:10,Text`;

/** Imports `files`, builds the cohort, and returns the build's messages as one string. */
async function getBuildMessages(files: FileTree, rules?: Parameters<StageRunner["buildCohort"]>[0]): Promise<string> {
  const stages = await StageRunner.createWithImport(files);
  return (await stages.buildCohort(rules)).join();
}

test("an ineligible stay keeps its label, and a readmission for any cause counts", async () => {
  const stages = await StageRunner.createWithImport({ "stays.csv": STAYS_CSV, "notes.csv": NOTES_CSV });
  const getOutcomes = () =>
    Object.fromEntries(
      stages.exportRows("cohort").map((row) => [String(row.encounter_id), [row.label, row.excluded, row.note_id]]),
    );
  await stages.buildCohort({ dataEnd: "none" });
  expect(getOutcomes()).toEqual({
    index: [1, null, "summary"],
    readmission: [0, "diagnosis", null],
    minor: [0, "age", null],
    adult: [0, null, "n3"],
    noteless: [0, "no_note", null],
    late: [0, "late_note", null],
  });
  expect(stages.exportRows("cohort").find((row) => row.encounter_id === "index")).toMatchObject({
    next_encounter_id: "readmission",
    days_to_readmission: 15,
  });
  await stages.buildCohort({ dataEnd: "none", principal: true, window: 10, ages: null });
  expect(getOutcomes()).toMatchObject({ index: [0, "diagnosis", "summary"], minor: [0, "no_note", null] });
});

test("imported labels and splits are used as given, and a filter without data is reported", async () => {
  const stages = await StageRunner.createWithImport({
    "notes.csv": "note_id,label,split,text\n1,TRUE,Validation,A\n2,,test,B\n3,0,train,C",
  });
  expect((await stages.buildCohort()).join()).toMatch(
    /without a patient id.*age filter was not applied.*diagnosis filter was not applied/,
  );
  expect(stages.exportRows("cohort")).toMatchObject([
    { label: 1, split: "dev", excluded: null },
    { label: null, excluded: "no_label" },
    { label: 0, split: "train" },
  ]);
});

test.for<[object, RegExp]>([
  [{ split: "holdout" }, /unknown values in 1 row, such as "holdout"/],
  [{ split: "test", patient_id: "East-p1" }, /1 patient in more than one split/],
])("an invalid split column blocks training: %j", async ([firstRowOverrides, expectedMessage]) => {
  const notes = generateLabelledNotes(20).map((note, index) => ({
    ...note,
    split: "train",
    ...(index === 0 && firstRowOverrides),
  }));
  const stages = await StageRunner.createWithImport({ "notes.csv": notes });
  await expect(stages.train()).rejects.toThrow(expectedMessage);
});

test("each patient is in one split, which added rows do not change", async () => {
  const createSplitRows = (patientIds: string[]) => {
    const rows = patientIds.map((patient_id) => ({ patient_id, split: null }));
    splitByPatient(rows);
    return rows;
  };
  const patientIdsArbitrary = fc.array(fc.string({ maxLength: 2 }));
  await fc.assert(
    fc.property(patientIdsArbitrary, patientIdsArbitrary, (originalIds, addedIds) => {
      const allIds = [...addedIds, ...originalIds];
      const allRows = createSplitRows(allIds);
      expect(allRows.slice(addedIds.length)).toEqual(createSplitRows(originalIds));
      expect(new Set(allRows.map((row) => JSON.stringify(row))).size).toBe(new Set(allIds).size);
    }),
  );
});

test("the split by patient is about 70/10/20", () => {
  const assignments = Array.from({ length: 20_000 }, (_, patientId) => getPatientSplit(String(patientId)));
  const percentages = SPLITS.map((split) => Math.round(assignments.filter((value) => value === split).length / 200));
  expect(percentages).toEqual([70, 10, 20]);
});

test("the cms-like rule counts unplanned readmissions on days 3 to 30", async () => {
  const staysCsv = `encounter_id,patient_id,admit_time,discharge_time,disposition,admission_type
day2,p1,2021-01-01,2021-01-05,,
x1,p1,2021-01-07,2021-01-08,,
ama,p2,2021-01-01,2021-01-05,AGAINST ADVICE,
planned,p3,2021-01-01,2021-01-05,,
x3,p3,2021-01-10,2021-01-11,,ELECTIVE
day3,p4,2021-01-01,2021-01-05,,
x4,p4,2021-01-08,2021-01-09,,URGENT`;
  const stages = await StageRunner.createWithImport({ "stays.csv": staysCsv });
  await stages.buildCohort({ rule: "cms-like", dataEnd: "none" });
  const outcomes = Object.fromEntries(
    stages.exportRows("cohort").map((row) => [String(row.encounter_id), row.label ?? row.excluded]),
  );
  expect(outcomes).toMatchObject({ day2: "early_return", ama: "against_advice", planned: 0, day3: 1 });
});

test("the cms-like rule reports the columns that it lacks", async () => {
  expect(await getBuildMessages({ "stays.csv": STAYS_CSV }, { rule: "cms-like" })).toMatch(
    /which admissions were planned.*against medical advice/,
  );
});

test("a split by time keeps its gaps, and has each patient in one split", async () => {
  const dischargesArbitrary = fc.array(fc.tuple(fc.nat(25), fc.nat(900)), { maxLength: 80, size: "max" });
  await fc.assert(
    fc.property(dischargesArbitrary, (discharges) => {
      const rows = discharges.map(([patientNumber, dischargeDay]) => ({
        patient_id: String(patientNumber),
        dischargeDay,
        split: null as string | null,
        excluded: null,
      }));
      splitByTime(rows, 30);
      const includedRows = rows.filter(({ excluded }) => !excluded);
      const getSplitIndex = (row: (typeof rows)[number]) => SPLITS.findIndex((split) => split === row.split);
      const hasGaps = includedRows.every((a) =>
        includedRows.every((b) => getSplitIndex(a) >= getSplitIndex(b) || b.dischargeDay - a.dischargeDay > 30),
      );
      expect(findSplitError(includedRows)).toBeNull();
      expect(hasGaps).toBe(true);
    }),
  );
});

test("an ambiguous link is reported and not guessed, and a note filed after the readmission is counted", async () => {
  const stages = await StageRunner.createWithImport(
    {
      "stays.csv":
        "encounter_id,patient_id,admit_time,discharge_time\na,p,2021-01-01,2021-01-05\nb,p,2021-01-07 08:00,2021-01-20\nc,007,2021-01-01,2021-01-05",
      "notes.csv":
        "note_id,patient_id,encounter_id,filed,text\nambiguous,p,,2021-01-07,A\nafter,p,a,2021-01-07 09:00,B\nlast,p,,2021-01-20,C\nzeros,7,,2021-01-05,D",
    },
    { leadingZeros: "different" },
  );
  expect((await stages.buildCohort({ dataEnd: "none" })).join("\n")).toMatch(
    /after the readmission began.*Count: 1[^]*more than one stay.*Count: 1[^]*leading zeros/,
  );
  expect(stages.exportRows("cohort").map(({ note_id }) => note_id)).toEqual(["after", "last", null]);
  expect(stages.exportRows("problems")).toMatchObject([
    { file: "note ambiguous", reason: expect.stringContaining("such as a, b") as string },
  ]);
});

test("near-duplicates across splits are found, and templated notes are not mistaken for them", async () => {
  const notes = generateSampleTables(300).notes.map((note) => ({ ...note, label: 0 }));
  expect(await getBuildMessages({ "notes.csv": notes })).not.toMatch(/near-duplicates/);
  const { train = [], test: testNotes = [] } = Object.groupBy(notes, ({ patient_id }) => getPatientSplit(patient_id));
  for (const [index, note] of testNotes.slice(0, 7).entries())
    note.text = train[index]!.text.toUpperCase().replace(/AGED \d+/, "AGED 99");
  expect(await getBuildMessages({ "notes.csv": notes })).toMatch(/near-duplicates[^:]*Count: 7\./);
});

test("an extract that looks pre-filtered, or ends long after its last admission, is reported", async () => {
  const stays = Array.from({ length: 40 }, (_, id) => ({
    id,
    patient_id: id,
    admit_time: "2021-01-01",
    discharge_time: id === 0 ? "2021-04-01" : "2021-01-05",
    icd10: "F20",
  }));
  expect(await getBuildMessages({ "stays.csv": stays })).toMatch(
    /No patient has a second stay.*Every stay has a matching diagnosis.*90 days after its last admission/,
  );
});
