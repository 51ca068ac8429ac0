import { expect, test } from "vitest";
import { listInpatientStays } from "../../main/cohort/source-record-repository.ts";
import type { ImportOptions } from "../../main/ingest/import-options.ts";
import { previewImport } from "../../main/ingest/import-preview.ts";
import { buildEditableMapping } from "../../main/ingest/mapping/editable-mapping.ts";
import type { ImportField } from "../../main/ingest/mapping/fields.ts";
import { savedMappingsSetting } from "../../main/ingest/mapping/saved-mappings.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { type FileTree, writeTempFiles } from "../support/temp-files.ts";
import { importInMemory } from "./memory-import.ts";

/** Builds one stay for each of `cells`, which fill the extra `columns`. */
function buildStays(columns: string, ...cells: string[]): FileTree {
  const rows = cells.map((cell, index) => `E${index},P${index},2021-01-03,2021-01-14,${cell}`);
  return { "stays.csv": [`encounter_id,patient_id,admit_time,discharge_time,${columns}`, ...rows].join("\n") };
}

/** Builds one stay's notes. Each of `cells` starts with the note ID. */
function buildNotes(columns: string, ...cells: string[]): FileTree {
  const rows = cells.map((cell, index) => `${cell},P1,E1,Text ${index}.`);
  return { "notes.csv": [`note_id,${columns},patient_id,encounter_id,text`, ...rows].join("\n") };
}

async function readDispositions(files: FileTree, options?: Partial<ImportOptions>): Promise<string> {
  const { stays } = await importInMemory(files, options);
  const flags = ["died", "transferred", "on_leave", "against_advice"] as const;
  return stays.map((stay) => flags.find((flag) => stay[flag]) ?? "-").join(" ");
}

test.for<[column: string, field: ImportField, files: FileTree]>([
  ["SEP_OUTCOME", "disposition", buildStays("SEP_OUTCOME", "H", "D")],
  ["dschg_typ_cd", "disposition", buildStays("dschg_typ_cd", "1", "3")],
  ["v17", "disposition", buildStays("v17", "01", "20")],
  ["Entlassart", "disposition", buildStays("Entlassart", "Regular", "Deceased")],
  ["Entlassungsgrund", "disposition", buildStays("Entlassungsgrund", "regulär", "Verlegung")],
  ["status", "disposition", buildStays("status", "Alive", "Deceased")],
  ["status", "disposition", buildStays("status", "entlassen", "tot")],
  ["afloop", "disposition", buildStays("afloop", "naar huis", "overgeplaatst")],
  ["転帰", "disposition", buildStays("転帰", "", "死亡")],
  ["how_ended", "disposition", buildStays("how_ended", "Suicide")],
  ["transferred_out", "disposition", buildStays("transferred_out", "0", "1")],
  ["esito", "disposition", { "esiti.csv": "encounter_id,esito\nE0,domicilio\nE1,morto" }],
  ["verstorben", "died", buildStays("verstorben", "nein", "ja")],
  ["ClientNo", "patient_id", { ...buildStays("ward", "4A"), "mortality.csv": "ClientNo,DateDeceased\nP0,2021-01-14" }],
  ["nature", "type", buildNotes("nature", "1,Lettre de sortie", "2,Transmission")],
  ["doc_state", "status", buildNotes("doc_state", "1,Signed", "2,Struck out")],
  ["wrong_patient", "deleted", buildNotes("wrong_patient", "1,N", "2,Y")],
  ["retracted_on", "deleted", { "retracted.csv": "note_id,retracted_on\n1,2021-01-20" }],
  ["TXT", "text", { "docs.csv": "note_id,patient_id,TXT\n1,P1,Sertraline 50" }],
  ["survived", "disposition", buildStays("survived", "1", "0")],
  ["leaving_method", "destination", buildStays("disposition,leaving_method", "Home,1", "Home,4")],
  ["mortality", "died", buildStays("mortality", "0", "1")],
  ["DeceasedOn", "death_date", buildStays("DeceasedOn", "", "2021-01-14")],
  ["doc_kind", "type", buildNotes("doc_kind", "1,DSUM", "2,PN")],
  ["x", "type", buildNotes("x", "1,Discharge letter", "2,Ward round")],
  ["note_class_cd", "type", buildNotes("note_class_cd", "1,5", "2,17")],
  ["AuthoredWhen", "filed", buildNotes("AuthoredWhen", "1,14/01/2021 09:00")],
  ["ts", "filed", buildNotes("ts", "1,2021-01-14T09:00:00Z")],
  ["retracted_when", "deleted", buildNotes("retracted_when", "1,", "2,2021-01-15")],
  ["NOTE_DELETED_IND_X", "deleted", buildNotes("NOTE_DELETED_IND_X", "1,N", "2,Y")],
  ["removed_by", "deleted", buildNotes("removed_by", "1,", "2,jdoe")],
  ["k", "type", { "meta.csv": "note_id,k\n1,Discharge summary\n2,Progress note" }],
  ["how", "disposition", { "ends.csv": "encounter_id,how\nE0,Home\nE1,Died" }],
  ["FROM_DT", "admitted", { "claims.csv": "encounter_id,mrn,FROM_DT,THRU_DT,dx\nE1,P1,20210103,20210114,F332" }],
  ["lifecycle", "status", buildNotes("lifecycle", "1,Signed", "2,Entered in error")],
  ["rev_no", "version", buildNotes("rev_no", "1,1", "1,2")],
  ["LAST_UPDT", "version", buildNotes("LAST_UPDT", "1,2021-01-14 09:00", "1,2021-01-14 11:00")],
  ["is_latest", "active", buildNotes("is_latest", "1,0", "1,1")],
  ["eff_end_dt", "valid_until", buildNotes("eff_end_dt", "1,2021-01-14", "1,9999-12-31")],
  ["Kommt", "admitted", { "t.csv": "encounter_id,mrn,Geht,Kommt,icd10\nE1,P1,2021-01-14,2021-01-03,F33.2" }],
])("the unused column %s is proposed as %s, and can be left out", async ([column, field, files]) => {
  await expect(importInMemory(files)).rejects.toThrow(
    new RegExp(`Use the column \\(--column-role "?${column}=${field}`),
  );
  const { groups } = await previewImport({ paths: [writeTempFiles(files)], columnRole: { [column]: "unused" } });
  expect(groups[0]!.questions.filter((question) => question.column === column)).toEqual([]);
});

test("an answer about one table's column leaves another table's column of that name in use", async () => {
  const files = { ...buildStays("status", "Alive", "Deceased"), ...buildNotes("status", "1,Signed", "2,Deleted") };
  await expect(importInMemory(files)).rejects.toThrow("--column-role stays.csv:status=disposition");
  const { stays, notes } = await importInMemory(files, { columnRole: { "stays.csv:status": "disposition" } });
  expect([stays[1]!.died, notes.length]).toEqual([1, 1]);
});

test("columns that decide nothing raise no question", async () => {
  const { notes, stays } = await importInMemory({
    ...buildStays(
      "ward,discharge_ward,attending,los_days,zip,legal_status,marital_status,followup_date,extract_date,current_smoker,drg,language,bed",
      "4A,4A,Dr A,1,02115,Voluntary,Single,2021-01-20,2022-01-01,1,885,English,1",
      "5B,2,Dr B,20,10032,Hold expired,Married,2021-01-21,2022-01-01,0,881,Spanish,20",
    ),
    ...buildNotes(
      "author,author_type,word_count,extract_date,row",
      "1,Dr A,MD,200,2022-01-01,1",
      "2,Dr B,RN,20,2022-01-01,2",
    ),
  });
  expect([notes.length, stays.length]).toEqual([2, 2]);
});

test("a deletion that first appears after thousands of rows is asked about", async () => {
  const rows = Array.from({ length: 3000 }, (_, index) => `${index},${index === 2999 ? "2021-01-15" : ""}`);
  await expect(importInMemory(buildNotes("purged_when", ...rows))).rejects.toThrow("purged_when=deleted");
});

test.for<[string, ImportField, string[]]>([
  ["rev", "version", ["1,9", "1,10", "1,2"]],
  ["changed", "version", ["1,1/9/2021 10:00 AM", "1,1/14/2021 9:00 AM", "1,1/9/2021 11:00 AM"]],
  ["voided_by", "deleted", ["1,jdoe", "1,", "2,asmith"]],
  ["current", "active", ["1,N", "1,Y", "1,N"]],
  ["until", "valid_until", ["1,14-JAN-21", "1,31-DEC-00", "1,13-JAN-21"]],
])("with %s as %s, only the current version of a note is stored", async ([column, field, cells]) => {
  const { notes } = await importInMemory(buildNotes(column, ...cells), { columnRole: { [column]: field } });
  expect(notes.map(({ text }) => text)).toEqual(["Text 1."]);
});

test("coded note types and statuses are asked about, and stored as words", async () => {
  const files = buildNotes("note_type,note_status", "1,5,2", "2,17,2", "3,5,4");
  await expect(importInMemory(files)).rejects.toThrow(/note_type:5=MEANING[^]*note_status:2=MEANING/);
  const { notes } = await importInMemory(files, {
    codeMeaning: { note_type: { 5: "discharge_summary" }, note_status: { 4: "withdrawn", "*": "valid" } },
  });
  expect(notes.map(({ type }) => type)).toEqual(["Discharge summary", "17"]);
});

test.for<[column: string, values: string, expected: string]>([
  ["PTNT_DSCHRG_STUS_CD", "1 2 7", "- transferred against_advice"],
  ["discharge_disposition", "01 40 65", "- died transferred"],
  ["discharge_destination", "19 40 51 65 79", "- - transferred - died"],
  ["DISDEST", "40 51 65", "- transferred -"],
  ["DISMETH", "1 2 4", "- against_advice died"],
  ["mode_of_separation", "9 2 3 7 8", "- - transferred on_leave died"],
  ["disposition", "Home SNF RIP DAMA", "- - died against_advice"],
])("%s with the values %s is read by the list that has them all", async ([column, values, expected]) => {
  expect(await readDispositions(buildStays(column, ...values.split(" ")))).toBe(expected);
});

test.for<[reason: string, column: string, values: string]>([
  ["codes that two lists read differently", "discharge_destination", "51 65"],
  ["a site's own numbering", "disposition", "1 2 3"],
  ["a code outside the list", "STUS_CD", "01 20 77"],
  ["a state's codes under the national name", "separation_mode", "01 05"],
  ["a list by which most stays are transfers", "separation_mode", "1 1 1 1 1 6"],
  ["an unfamiliar word", "disposition", "Home Verlegung"],
])("the import asks about %s", async ([, column, values]) => {
  await expect(readDispositions(buildStays(column, ...values.split(" ")))).rejects.toThrow(`--code-meaning ${column}:`);
});

test.for(["Released to funeral home", "Community hospital", "Mutation court séjour", "Not alive", "HOSP"])(
  "the disposition %s is asked about, although it has a word of an ordinary discharge",
  async (value) => {
    await expect(readDispositions(buildStays("disposition", "Home", value))).rejects.toThrow(`${value}=MEANING`);
  },
);

test("the usual descriptions of an ordinary discharge raise no question", async () => {
  const values = [
    "01 - Discharged to home or self care (routine discharge)",
    "Discharged/transferred to home under care of organized home health service organization",
    "Skilled Nursing Facility",
    "Hospice/Medical Facility",
    "Court/Law Enforcement",
    "Usual place of residence",
    "Not recorded",
  ];
  expect(await readDispositions(buildStays("disposition", ...values))).toBe(values.map(() => "-").join(" "));
});

test("a German column is asked about even if its only death is in the last row, and then read as answered", async () => {
  const files = buildStays("Ausgang", ...Array.from({ length: 1200 }, () => "entlassen"), "verlegt", "verstorben");
  await expect(importInMemory(files)).rejects.toThrow("Ausgang=disposition");
  const columnRole = { Ausgang: "disposition" } as const;
  await expect(importInMemory(files, { columnRole })).rejects.toThrow(/entlassen[^]*verlegt/);
  const codeMeaning = { Ausgang: { entlassen: "discharged", verlegt: "transferred" } } as const;
  const dispositions = (await readDispositions(files, { columnRole, codeMeaning })).split(" ");
  expect(dispositions.filter((flag) => flag !== "-")).toEqual(["transferred", "died"]);
});

test("in a table whose names are all unfamiliar, a column of codes is asked about too", async () => {
  const files = {
    "t.csv": "encounter_id,mrn,Od,Do,Tryb\nE1,P1,2021-01-03,2021-01-14,1\nE2,P2,2021-01-03,2021-01-14,9",
  };
  await expect(importInMemory(files, { columnRole: { Od: "admitted", Do: "discharged" } })).rejects.toThrow(
    "Tryb=disposition",
  );
});

test("a status can cancel one stay, and say how the others ended", async () => {
  const files = buildStays("encounter_status", "Discharged", "Deceased", "Cancelled", "verlegt");
  await expect(importInMemory(files)).rejects.toThrow("encounter_status:verlegt=");
  const codeMeaning = { encounter_status: { verlegt: "transferred" } } as const;
  expect(await readDispositions(files, { codeMeaning })).toBe("- died transferred");
});

test.for(["ja", "-1"])("the value %s of a death flag is asked about", async (value) => {
  const files = buildStays("died", "0", value);
  await expect(importInMemory(files)).rejects.toThrow(`died:${value}=`);
  expect(await readDispositions(files, { codeMeaning: { died: { [value]: "died" } } })).toBe("- died");
});

test.for([
  ["status", "Signed", "storniert"],
  ["deleted", "0", "X"],
])("a note's %s that is not understood is asked about", async ([column = "", validValue, value = ""]) => {
  const files = buildNotes(column, `1,${validValue}`, `2,${value}`);
  await expect(importInMemory(files)).rejects.toThrow(`${column}:${value}=`);
  const { notes } = await importInMemory(files, { codeMeaning: { [column]: { [value]: "withdrawn" } } });
  expect(notes.map(({ text }) => text)).toEqual(["Text 0."]);
});

test("an age with an exponent is read as its number", async () => {
  expect((await importInMemory(buildStays("age", "3.4E+01"))).stays[0]!.age).toBe(34);
});

test("an answer applies to its own column, and a named code list to the values that it has", async () => {
  const files = buildStays("disposition,discharge_status", "4,01", "1,4", "1,65", "1,77");
  const dispositions = await readDispositions(files, {
    codeMeaning: { disposition: { 4: "died", 1: "discharged" }, discharge_status: { 77: "on_leave" } },
    codeList: { discharge_status: "ub-04" },
  });
  expect(dispositions).toBe("died - transferred on_leave");
});

test("a site's code for death adds to the known words, and a later delivery's new code is asked about", async () => {
  const firstFiles = buildStays("disposition", "X1", "X7");
  const mapping = buildEditableMapping((await previewImport({ paths: [writeTempFiles(firstFiles)] })).groups[0]!);
  mapping.codes!.died!.push("X7");
  const stages = await StageRunner.createWithImport(firstFiles, { mappings: [mapping] });
  for (const mappings of [[mapping], savedMappingsSetting.read(stages.db)]) {
    await stages.importFiles(buildStays("disposition", "X1", "X7", "Died", "Expired"), { mappings });
    expect(listInpatientStays(stages.db).map(({ died }) => died)).toEqual([0, 1, 1, 1]);
    await expect(stages.importFiles(buildStays("disposition", "X1", "X9"), { mappings })).rejects.toThrow(
      "disposition:X9=",
    );
  }
});

test("answers that were given as options apply to later deliveries", async () => {
  const stages = await StageRunner.createWithImport(buildStays("outcome", "A1", "B2"), {
    columnRole: { outcome: "disposition" },
    codeMeaning: { outcome: { B2: "died", "*": "discharged" } },
  });
  await stages.importFiles(buildStays("outcome", "A1", "B2", "B2"));
  expect(listInpatientStays(stages.db).map(({ died }) => died)).toEqual([0, 1, 1]);
  await expect(stages.importFiles(buildStays("outcome", "A1", "C3"))).rejects.toThrow("outcome:C3=");
});

test("a death date inside a stay outweighs a disposition that says nothing", async () => {
  const files = buildStays("disposition,date_of_death", "Unknown,2021-01-14", "Home,2021-01-14", "Other,2021-02-01");
  expect(await readDispositions(files)).toBe("died - -");
});

test.for(["ICD9_PRCDR_CD_2", "icd9_px", "PR1_ICD9", "icd9_surg", "OPERTN_01"])(
  "%s holds no diagnosis",
  async (column) => {
    const code = column.startsWith("OPERTN") ? "F34.1" : "311";
    expect((await importInMemory(buildStays(`DGNSCD1,${column}`, `51881,${code}`))).stays[0]!.codes).toBe("51881");
  },
);

test("a table of codes loses its procedures, and a table of dispositions applies to another's stays", async () => {
  const { stays } = await importInMemory({
    ...buildStays("ward", "4A"),
    "codes.csv": "encounter_id,code_type,icd_code\nE0,ICD9CM,51881\nE0,ICD9PROC,311\nE0,Operation,311",
    "ends.csv": "encounter_id,disposition\nE0,Expired",
  });
  expect(stays).toMatchObject([{ codes: "51881", died: 1 }]);
});

test.for<[origin: ImportOptions["dayOrigin"], cells: string]>([
  ["1960", "22283,22294,9192"],
  ["1970", "18630,18641,5539"],
  ["1840", "65747,65758,52656"],
  ["1960", "1925251200,1926201600,794188800"],
])("day numbers from %s (%s) are asked about, and converted", async ([dayOrigin, cells]) => {
  const files = { "stays.csv": `encounter_id,patient_id,admit_date,discharge_date,dob\nE1,P1,${cells}` };
  await expect(importInMemory(files)).rejects.toThrow("--day-origin");
  expect((await importInMemory(files, { dayOrigin })).stays).toMatchObject([
    { admitted: "2021-01-03", discharged: "2021-01-14", born: "1985-03-02" },
  ]);
});

test("Excel's day numbers raise no question, but birth dates from another origin do", async () => {
  const stays = "encounter_id,patient_id,admit_date,discharge_date,dob\nE1,P1,44199,44210";
  expect((await importInMemory({ "stays.csv": `${stays},31108` })).stays[0]).toMatchObject({ born: "1985-03-02" });
  await expect(importInMemory({ "stays.csv": `${stays},-400` })).rejects.toThrow(/`dob`[^]*--day-origin/);
});

test("a custom column is named by option, and a likely risk score is pointed out", async () => {
  const files = buildStays("LACE", "12");
  expect((await importInMemory(files)).result.notices).toContainEqual({ kind: "riskScoreColumn", column: "LACE" });
  expect((await importInMemory(files, { customColumn: ["lace"] })).stays[0]!.customValues).toEqual({ LACE: 12 });
  await expect(importInMemory(files, { customColumn: ["lase"] })).rejects.toThrow("No table has");
});
