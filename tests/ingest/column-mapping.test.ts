import { expect, test } from "vitest";
import writeWorkbook from "write-excel-file/node";
import { parseCodeRanges } from "../../main/cohort/icd-code-ranges.ts";
import type { CohortRules } from "../../main/cohort/rules.ts";
import { listInpatientStays } from "../../main/cohort/source-record-repository.ts";
import type { ImportOptions } from "../../main/ingest/import-options.ts";
import { previewImport } from "../../main/ingest/import-preview.ts";
import { buildEditableMapping } from "../../main/ingest/mapping/editable-mapping.ts";
import { extractIcdCodes } from "../../main/ingest/parsing/diagnosis-codes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { type FileTree, writeTempFiles } from "../support/temp-files.ts";

const HEADER = "encounter_id,patient_id,admit_time,discharge_time";
const STAY_ROWS = ["a,p,2021-01-03,2021-01-14", "b,p,2021-01-24,2021-02-04", "z,r,2021-12-20,2021-12-28"];
/** Builds three encounters with extra `columns`: a stay, a second encounter ten days later, and another patient's stay. */
const buildStays = (columns: string, ...cells: string[]) => ({
  "stays.csv": [`${HEADER},${columns}`, ...STAY_ROWS.map((dates, row) => `${dates},${cells[row] ?? cells[0]}`)].join(
    "\n",
  ),
});
/** Builds the same table with a class column, and with `row` as the second encounter. */
const buildStaysWithSecondRow = (row: string) => ({
  "stays.csv": `${HEADER},class\n${STAY_ROWS[0]},IP\n${row}\n${STAY_ROWS[2]},IP`,
});

/** Returns the first stay's exclusion reason, or else its label. */
async function getFirstOutcome(
  files: FileTree,
  options: Partial<ImportOptions> = {},
  rules: Partial<CohortRules> = {},
) {
  const stages = await StageRunner.createWithImport({ ...files, "a.txt": "A note." }, options);
  await stages.buildCohort(rules);
  const { label, excluded } = stages.exportRows("cohort")[0]!;
  return excluded ?? label;
}

test.for<[string, FileTree, number | string]>([
  ["a class under any name", buildStays("col5", "Inpatient", "Emergency"), 0],
  ["a class as single letters", buildStays("x", "I", "O"), 0],
  ["a class under another field's name", buildStays("admission_type", "Inpatient", "Outpatient"), 0],
  ["an inpatient flag", buildStays("is_inpatient", "Y", "N"), 0],
  ["an admission type, which is not a class", buildStays("visit_type", "Elective", "Emergency"), 1],
  ["an admission source, which is not a class", buildStays("admission_source", "Outpatient clinic", "Emergency"), 1],
  ["a ward name, which is not a class", buildStays("unit", "Psych", "Emergency"), 1],
  ["an invalid age and an unknown flag", buildStays("age,died", "34,0", "adult,unknown"), 1],
  ["a deleted flag", buildStays("is_deleted", "false", "true"), 0],
  ["an encounter that was only scheduled", buildStays("encounter_status", "Discharged", "Preadmission"), 0],
  ["a readmission flag on the readmission itself, which is not the label", buildStays("readmit_30", "0", "1"), 1],
  ["a readmission flag on the index stay, which is the label", buildStays("readmit_30", "0", "0"), 0],
  ["a death, by its date", buildStays("date_of_death", "2021-01-14"), "died_in_hospital"],
  ["a placeholder date of death", buildStays("date_of_death", "12/31/9999"), 1],
  ["a readmission without a class", buildStaysWithSecondRow(`${STAY_ROWS[1]},`), "doubtful_return"],
  ["a readmission without a date", buildStaysWithSecondRow("b,p,,2021-02-04,IP"), "doubtful_return"],
  [
    "a readmission with a placeholder for its date",
    buildStaysWithSecondRow("b,p,1900-01-01,2021-02-04,IP"),
    "doubtful_return",
  ],
  [
    "a readmission with an invalid discharge date",
    buildStaysWithSecondRow("b,p,2021-01-24,soon,IP"),
    "doubtful_return",
  ],
  ["a much later stay with an invalid discharge date", buildStaysWithSecondRow("b,p,2021-06-24,soon,IP"), 0],
  ["an outpatient visit with invalid dates", buildStaysWithSecondRow("b,p,soon,soon,OP"), 0],
  ["a readmission with a rounded ID", buildStaysWithSecondRow("1.2E+11,p,2021-01-24,2021-02-04,IP"), "doubtful_return"],
  ["a readmission with shifted cells", buildStaysWithSecondRow(`${STAY_ROWS[1]},Ward,IP`), "doubtful_return"],
  ["a readmission in a truncated row", buildStaysWithSecondRow("b,p,2021-01-24"), "doubtful_return"],
  [
    "a readmission with conflicting duplicates",
    buildStaysWithSecondRow(`${STAY_ROWS[1]},IP\nb,p,2021-01-25,2021-02-09,IP`),
    "doubtful_return",
  ],
  ["a readmission with a mistyped year", buildStaysWithSecondRow("b,p,2201-01-24,2021-02-04,IP"), "doubtful_return"],
  [
    "a readmission through the emergency department",
    buildStaysWithSecondRow("b,p,2021-01-24,2021-01-24,ED\nb,p,2021-01-24,2021-02-04,IP"),
    1,
  ],
  ["a diagnosis under any name", buildStays("icd10,other", "I10,F33.2"), 1],
  ["a diagnosis in the twelfth column", buildStays("DIAG_01,DIAG_12,dx_date", "I10,F332,2021-01-03"), 1],
  ["no psychiatric diagnosis, and a room number that resembles one", buildStays("icd10,room", "I10,F21"), "diagnosis"],
  ["a class as in and out", buildStays("patient_status", "IN", "OUT"), 0],
  ["a class in NHS terms", buildStays("Patient Classification", "Ordinary admission", "Day case"), 0],
  ["an abbreviated inpatient flag", buildStays("IP_FLAG", "Y", "N"), 0],
  ["aftercare, which is not a class", buildStays("aftercare", "Outpatient clinic", "Home health"), 1],
  ["a death under another name", buildStays("in_hospital_death", "1", "0", "0"), "died_in_hospital"],
  ["a death as text", buildStays("vital_status_at_discharge", "Dead", "Alive", "Alive"), "died_in_hospital"],
  ["a legal hold that expired", buildStays("disposition", "Hold expired - home", "Home"), 1],
  ["leave under another name", buildStays("disch_type", "LOA", "Home", "Home"), "transfer"],
  ["absence without leave", buildStays("disposition", "Absent without leave", "Home"), 1],
  ["a cancellation date", buildStays("cancel_date", "", "2021-01-24"), 0],
  ["a void flag", buildStays("void_flag", "0", "1"), 0],
  ["a status under any name", buildStays("ADMIT_CONF_STAT_C_NAME", "Completed", "Canceled"), 0],
  ["a withdrawn mental state, which does not delete the row", buildStays("mental_status", "Calm", "Withdrawn"), 1],
  ["a readmission on the Unix epoch", buildStaysWithSecondRow("b,p,1970-01-01,2021-02-04,IP"), "doubtful_return"],
  ["an ID with a direction mark", buildStaysWithSecondRow("b,\u200ep,\u200e2021-01-24,2021-02-04,IP"), 1],
  ...["adm_dt,dis_dt", "AdmitDTS,DischargeDTS", "date_of_admission,date_of_discharge", "start_date,end_date"].map(
    (names): [string, FileTree, number] => [
      names,
      { "stays.csv": [`encounter_id,patient_id,${names}`, ...STAY_ROWS].join("\n") },
      1,
    ],
  ),
  [
    "a merger table that only its file name identifies",
    { ...buildStaysWithSecondRow("b,q,2021-01-24,2021-02-04,IP"), "merges.csv": "old,new\nq,p" },
    1,
  ],
])("%s", async ([, files, outcome]) => {
  expect(await getFirstOutcome(files)).toBe(outcome);
});

test.for([
  ["acct_class", "101", "103"],
  ["place_of_service", "21", "23"],
  ["ed_only", "0", "1"],
])("%s has a class-like name, so the import asks about its codes", async ([name, ...cells]) => {
  await expect(getFirstOutcome(buildStays(name!, ...cells))).rejects.toThrow(
    `\`${name}\`, "${cells[0]}" (2 rows) and "${cells[1]}"`,
  );
});

test.for<[string, string, number | string]>([
  ["DischargeStatusCode", "30", "transfer"],
  ["DISPUB04", "2", "transfer"],
  ["discharge_method", "2", 1],
  ["disposition", "Xfer to medical unit", "transfer"],
  ["disposition", "Discharged/transferred to intermediate care facility", 1],
  ["disposition", "Transfer to shelter", 1],
])("labels a stay with %s %s that is followed by an admission on the next day", async ([name, value, outcome]) => {
  const { "stays.csv": stays } = buildStays(name, value, "1", "1");
  expect(await getFirstOutcome({ "stays.csv": stays.replace("2021-01-24", "2021-01-15") })).toBe(outcome);
});

test.for(["SEC_DX_1,PRIN_DX", "admit_dx,dx1"])("of %s, the second is the principal diagnosis", async (names) => {
  expect(await getFirstOutcome(buildStays(names, "I10,F20.0", "F20.0,I10"), {}, { outcome: "psychiatric" })).toBe(0);
});

test("escape sequences and direction marks are stripped from the names of sites and files", async () => {
  const stages = await StageRunner.createWithImport({
    "\u202eno\x1b[2Jtes.csv": "note_id,site,label,text\n1,\x1b[31mNorth\u202e,1,Well.\n2,North,0,",
  });
  await stages.buildCohort();
  expect([stages.exportRows("cohort")[0]!.site, stages.exportRows("problems")[0]!.file]).toEqual([
    "North",
    "extract/notes.csv",
  ]);
});

test("an unknown class value raises a question despite a known value or a saved mapping", async () => {
  const files = buildStays("setting", "Inpatient", "Psych ward");
  await expect(getFirstOutcome(files)).rejects.toThrow(
    /`setting`, "Psych ward" \(1 row\).*--inpatient or --not-inpatient/,
  );
  expect([
    await getFirstOutcome(files, { inpatient: ["psych ward"] }),
    await getFirstOutcome(files, { notInpatient: ["Psych ward"] }),
  ]).toEqual([1, 0]);
  const savedMapping = buildEditableMapping((await previewImport({ paths: [writeTempFiles(files)] })).groups[0]!);
  await expect(getFirstOutcome(files, { mappings: [savedMapping] })).rejects.toThrow(/Psych ward/);
  savedMapping.codes!.inpatient!.push("Psych ward");
  expect(await getFirstOutcome(files, { mappings: [savedMapping] })).toBe(1);
  await expect(
    getFirstOutcome(buildStays("setting", "Inpatient", "Crisis unit"), { mappings: [savedMapping] }),
  ).rejects.toThrow(/Crisis unit/);
  const { header, kind, columns } = savedMapping;
  expect(
    await getFirstOutcome(files, { mappings: [{ header, kind, columns, codes: { inpatient: ["Inpatient"] } }] }),
  ).toBe(0);
});

test("the result lists the import's assumptions and unused columns", async () => {
  expect((await new StageRunner().importFiles(buildStays("ward,age", "4,34", "4,adult"))).join("\n")).toMatch(
    /no class column, so every row was treated as an inpatient[^]*not used.*`ward`[^]*row 3: Column `age`.*rest of the row is used/,
  );
});

test("one date in the opposite order is rejected, and the table is imported", async () => {
  const rows = ["a,p,13/01/2021,14/01/2021", "b,p,01/24/2021,04/02/2021", "z,r,20/12/2021,28/12/2021"];
  expect(await getFirstOutcome({ "stays.csv": [HEADER, ...rows].join("\n") })).toBe("doubtful_return");
  const tiedOrders = { "stays.csv": [HEADER, ...rows.with(2, "z,r,02/12/2021,08/12/2021")].join("\n") };
  await expect(getFirstOutcome(tiedOrders)).rejects.toThrow(/--date-order/);
  expect(await getFirstOutcome(tiedOrders, { dateOrder: "dmy" })).toBe("doubtful_return");
});

test("a time column is joined to its date, and custom columns are imported only when mapped", async () => {
  const files = {
    "e.csv":
      "PATID,ADMIT_DATE,ADMIT_TIME,DISCHARGE_DATE,DISCHARGE_TIME,lace,race\np,2021-01-03,9:05 PM,2021-01-14,,12,x",
  };
  const { mapping } = (await previewImport({ paths: [writeTempFiles(files)] })).groups[0]!;
  const importStays = async (customColumns?: string[]) =>
    listInpatientStays((await StageRunner.createWithImport(files, { mappings: [{ ...mapping, customColumns }] })).db);
  expect(await importStays()).toEqual([
    expect.objectContaining({ admitted: "2021-01-03 21:05:00", discharged: "2021-01-14", customValues: {} }),
  ]);
  expect(await importStays(["lace"])).toMatchObject([{ customValues: { lace: 12 } }]);
  await expect(importStays(["race"])).rejects.toThrow(/cannot enter the history model/);
});

test.for([
  ["Vitamin B12 deficiency", ""],
  ["B12 deficiency, T2DM", ""],
  ["Overdose of 300 mg", ""],
  ["Schizophrenia (F20)", "F20"],
  ["F32 Depressive episode; I10 Hypertension", "F32 I10"],
  ["Bipolar F31.2 with psychosis", "F312"],
  ["311 - Depression", "311"],
])("the diagnosis %j has the codes %j", ([cell, codes]) => {
  expect(extractIcdCodes(cell!)).toBe(codes);
});

test.for(["F20-F39", "f20 – 39", "F2 to F3", "F20.0-F29.9, F3x"])("%s is a range", async (rangeText) => {
  const outcomes = [];
  for (const code of ["F19.9", "F20.0", "F25.1", "F33.2", "F39", "F40.0", "296.20"])
    outcomes.push(await getFirstOutcome(buildStays("icd10", code), {}, { diagnoses: parseCodeRanges(rangeText) }));
  expect(outcomes).toEqual(["diagnosis", 1, 1, 1, 1, "diagnosis", 1]);
});

test.for<[string, FileTree, number | string]>([
  ["a psychiatric readmission", buildStays("primary_diagnosis,dx2", "F32.1,", "F10.2,I10"), 1],
  ["a medical readmission", buildStays("primary_diagnosis,dx2", "F32.1,", "I10,F32.1"), 0],
  [
    "a readmission with no principal diagnosis",
    buildStays("primary_diagnosis,dx2", "F32.1,", ",F32.1"),
    "doubtful_return",
  ],
  [
    "a psychiatric readmission after a medical one",
    { "s.csv": `${buildStays("icd10", "F32.1", "I10")["stays.csv"]}\nc,p,2021-02-10,2021-02-12,296.20` },
    1,
  ],
  [
    "ranks in a separate table",
    { ...buildStays("x", ""), "dx.csv": "encounter_id,seq_num,icd_code\na,1,F321\nb,2,F321\nb,1,I10" },
    0,
  ],
])("the psychiatric outcome, with %s", async ([, files, outcome]) => {
  expect([await getFirstOutcome(files, {}, { outcome: "psychiatric" }), await getFirstOutcome(files)]).toEqual([
    outcome,
    1,
  ]);
});

const LETTERS =
  'Letter Ref;Hospital Number;Spell No;Narrative\nL1;H1;S1;"Discharge summary\nPatient; Diagnosis; Age\nWell."\nL2;H2;S2;"Text\nBetter."\n';

test.for([
  ["letters.csv", LETTERS, 1],
  ["letters.txt", LETTERS, 1],
  ["letters.csv", `Ward 4;;;\nRun on:;02/01/2022;;\nHospital;St Ann;;\n${LETTERS}`, 4],
] as const)(
  "unknown column names in %s are detected as the header, and no note is lost",
  async ([name, content, headerRow]) => {
    const [group] = (await previewImport({ paths: [writeTempFiles({ [name]: content })] })).groups;
    expect(group).toMatchObject({
      headerCandidates: { headerRow },
      mapping: { header: LETTERS.split("\n")[0]!.split(";") },
    });
    const mappings = [
      {
        ...group!.mapping,
        kind: "notes" as const,
        columns: { note_id: "Letter Ref", text: "Narrative" },
        ignoredColumns: undefined,
      },
    ];
    expect(
      (await StageRunner.createWithImport({ [name]: content }, { mappings }))
        .exportRows("notes")
        .map(({ note_id }) => note_id),
    ).toEqual(["L1", "L2"]);
  },
);

test("a workbook's header row is detected below a title, or selected by option, or matched by a mapping", async () => {
  const buildWorkbook = async (title: string[]) => ({
    "n.xlsx": await writeWorkbook([title, ["Ref", "Narrative"], ["L1", "Well."]]).toBuffer(),
  });
  const previewMapping = async (files: FileTree, options: Partial<ImportOptions> = {}) =>
    (await previewImport({ paths: [writeTempFiles(files)], ...options })).groups[0]!.mapping;
  expect((await previewMapping(await buildWorkbook(["Run on:", "02/01/2022"]))).header).toEqual(["Ref", "Narrative"]);
  const misleading = await buildWorkbook(["Author", "Informatics"]);
  const selected = await previewMapping(misleading, { headerRow: { "n.xlsx": 2 } });
  expect([selected.header, (await previewMapping(misleading, { mappings: [selected] })).header]).toEqual([
    ["Ref", "Narrative"],
    ["Ref", "Narrative"],
  ]);
});

test("an HL7 v2 feed is rejected with an error that names the format", async () => {
  const feed = "MSH|^~\\&|EPIC|A|B|C|20210103||MDM^T02|1|P|2.5\rPID|1||123\rOBX|1|TX|||Went home.\r";
  for (const name of ["feed.txt", "feed.hl7"])
    await expect(StageRunner.createWithImport({ [name]: feed })).rejects.toThrow(/HL7 v2/);
});

test("per-patient directories import together or separately, and a table can refer to their files by path", async () => {
  const stages = await StageRunner.createWithImport({
    "p/discharge.txt": "One.",
    "p/plan.txt": "Plan.",
    "q/discharge.txt": "Two.",
  });
  await stages.importFiles(writeTempFiles({ "discharge.txt": "Three." }, "r7"));
  await stages.importFiles({ "labels.csv": "file,label\nnotes\\p\\discharge.txt,1\nq/discharge.txt,0" });
  await stages.buildCohort();
  expect(stages.exportRows("cohort").map(({ note_id, patient_id, label }) => [note_id, patient_id, label])).toEqual([
    ["p/discharge", "p", 1],
    ["p/plan", "p", null],
    ["q/discharge", "q", 0],
    ["r7/discharge", "r7", null],
  ]);
});

test("heavily padded notes import, and thousands of one patient's notes are linked to their stays", async () => {
  const padding = " ".repeat(200_000);
  const days = Array.from({ length: 2000 }, (_, index) => new Date(index * 7 * 86_400_000).toISOString().slice(0, 10));
  const stages = await StageRunner.createWithImport({
    "padded.csv": [`${padding}Led.`, `Trailed.${padding}`, `Split${padding}note.`].map((text, id) => ({
      note_id: `x${id}`,
      patient_id: "q",
      filed: "",
      text,
    })),
    "stays.csv": days.map((day) => ({ patient_id: "p", admit_time: day, discharge_time: day })),
    "notes.csv": days.map((day) => ({ note_id: day, patient_id: "p", filed: day, text: "Seen." })),
  });
  await stages.buildCohort();
  expect(stages.exportRows("notes")).toHaveLength(2003);
  expect(stages.exportRows("cohort").map(({ note_id }) => note_id)).toEqual(days);
});
