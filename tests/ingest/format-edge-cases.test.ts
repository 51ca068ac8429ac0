import { parquetWriteBuffer } from "hyparquet-writer";
import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { previewImport } from "../../main/ingest/import-preview.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { type FileTree, writeTempFiles } from "../support/temp-files.ts";
import { buildPdf, TEXT_PAGE, buildZip } from "./file-builders.ts";

const buildWorkbook = (rows: string) =>
  buildZip({
    "xl/workbook.xml": '<workbook xmlns:r="r"><sheets><sheet name="S" sheetId="1" r:id="a"/></sheets></workbook>',
    "xl/_rels/workbook.xml.rels":
      '<Relationships><Relationship Id="a" Target="worksheets/sheet1.xml" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/></Relationships>',
    "xl/worksheets/sheet1.xml": `<worksheet><sheetData><row r="1"><c r="A1" t="str"><v>text</v></c></row><row r="2"><c r="A2" t="str"><v>Fine.</v></c></row>${rows}</sheetData></worksheet>`,
  });
const buildParquet = (columns: Record<string, string | Uint8Array>) =>
  new Uint8Array(
    parquetWriteBuffer({ columnData: Object.entries(columns).map(([name, value]) => ({ name, data: [value] })) }),
  );
const buildDocumentReference = (...attachments: [string, string][]) =>
  JSON.stringify({
    resourceType: "DocumentReference",
    id: "n",
    content: attachments.map(([contentType, text]) => ({ attachment: { contentType, data: btoa(text) } })),
  });
const buildSymbolFontRtf = (body: string) =>
  String.raw`{\rtf1\ansi\deff0{\fonttbl{\f0 Arial;}{\f1\froman\fcharset2\fprq2{\*\panose 05050102010706020507}Symbol;}}${body}}`;

test.for<[string, string, string | Uint8Array, string]>([
  [
    "spaces after delimiters",
    "n.csv",
    '"note_id", "text"\n1, "Said, ""no"",\n then left."',
    'Said, "no",\n then left.',
  ],
  ["a line break in a column name", "n.csv", '"Note\r\nID","Note\r\ntext"\r\n1,Fine.', "Fine."],
  [
    "SQL Server's footer",
    "n.csv",
    "id,text\r\n1,Fine.\r\n\r\n(1 row affected)\r\n\r\nCompletion time: 2024-03-04T10:11:12.1234567-05:00\r\n",
    "Fine.",
  ],
  ["Oracle's footer", "n.csv", "id,text\n1,Fine.\n\n3 rows selected.\n\nElapsed: 00:00:00.01\n", "Fine."],
  ["psql's footer", "n.txt", "note_id|text\n1|Fine.\n(3 rows)\nTime: 0.412 ms\n", "Fine."],
  [
    "a logo, also on a blank page",
    "n.pdf",
    buildPdf(...[TEXT_PAGE, ""].map((page) => `q 150 0 0 60 9 730 cm /Scan Do Q ${page}`)),
    "Plan:\nRest.\n",
  ],
  ["a declared encoding", "n.html", iconv.encode('<meta charset="windows-1250"><p>Dvořák', "windows-1250"), "Dvořák"],
  [
    "Windows-1252 declared as Latin-1",
    "n.html",
    iconv.encode('<meta charset="iso-8859-1"><p>“café”', "windows-1252"),
    "“café”",
  ],
  [
    "a declared encoding",
    "n.xml",
    iconv.encode(
      '<?xml version="1.0" encoding="ISO-8859-15"?><ClinicalDocument><component><section><text>Cœur</text></section></component></ClinicalDocument>',
      "iso-8859-15",
    ),
    "Cœur",
  ],
  [
    "the Symbol font",
    "n.rtf",
    buildSymbolFontRtf(String.raw`A {\f1\'b3}5 \f1 m\f0 g, {\f1\u-3933\'a3}2 m\'b3, \f1\'b1\plain  \'a3 and`),
    "A ≥5 µg, ≤2 m³, ± £ and",
  ],
  [
    "Wingdings check boxes",
    "n.rtf",
    String.raw`{\rtf1\ansi\deff0{\fonttbl{\f0 Arial;}{\f1\fcharset2 Wingdings;}}{\f1\'a8} Suicidal {\f1\u-3842\'fe} Calm}`,
    "🞎 Suicidal 🗹 Calm",
  ],
  [
    "the Symbol font in a table",
    "n.rtf",
    buildSymbolFontRtf(String.raw`\trowd\cellx900\intbl A {\f1\'b3}5\cell\row`),
    expect.stringContaining("A ≥5") as string,
  ],
  ["two attachments", "n.json", buildDocumentReference(["text/plain", "One."], ["text/plain", "Two."]), "One.\n\nTwo."],
  [
    "a rendering and an addendum",
    "n.json",
    buildDocumentReference(
      ["text/html", "<p>Went <b>home</b>."],
      ["text/plain", "Went home."],
      ["text/rtf", "{\\rtf1 Came back.}"],
    ),
    "Went home.\n\nCame back.",
  ],
  ["an unused binary column", "n.parquet", buildParquet({ text: "Fine.", hash: Uint8Array.of(255) }), "Fine."],
])("a file with %s (%s) is read completely", async ([, name, content, text]) => {
  const stages = await StageRunner.createWithImport({ [name]: content });
  expect(stages.exportRows("notes")).toMatchObject([{ text }]);
  expect(stages.exportRows("problems")).toEqual([]);
});

test.for<[string, () => FileTree | Promise<FileTree>, RegExp]>([
  [
    "an ISO time in a workbook",
    async () => ({ "n.xlsx": await buildWorkbook('<row r="3"><c r="B3" t="d"><v>2021-03-04T23:30:00</v></c></row>') }),
    /B3 .*Strict/,
  ],
  [
    "a distant workbook cell",
    async () => ({ "n.xlsx": await buildWorkbook('<row r="1048576"><c r="GR1048576"><v>1</v></c></row>') }),
    /row 1,048,576 and column 200/,
  ],
  [
    "Parquet that is not UTF-8",
    () => ({ "n.parquet": buildParquet({ text: Buffer.from("café", "latin1") }) }),
    /`text`.*UTF-8/,
  ],
  ["a year of birth in two digits", () => ({ "p.csv": "patient_id,birth_year\np,45" }), /four digits/],
])("%s fails the import with its cause", async ([, files, cause]) => {
  await expect(StageRunner.createWithImport(await files())).rejects.toThrow(cause);
});

test("a distant cell that has only formatting does not count toward the workbook's cell limit", async () => {
  const stages = await StageRunner.createWithImport({
    "n.xlsx": await buildWorkbook('<row r="9000"><c r="XFD9000" s="0"/></row>'),
  });
  expect(stages.exportRows("notes")).toMatchObject([{ text: "Fine." }]);
});

test("a birth date with a two-digit year is neither in the future nor after an admission", async () => {
  const nextYear = String(new Date().getFullYear() + 1).slice(2);
  const { db } = await StageRunner.createWithImport({
    "people.csv": `patient_id,dob\na,04-MAR-25\nb,04-MAR-${nextYear}\nc,04-MAR-03\nd,04-MAR-2025`,
    "stays.csv": "patient_id,admit_time,discharge_time,dob\na,2021-01-01,,04-MAR-25\nc,2021-01-01,,\nd,2021-01-01,,",
  });
  const selectBirthYears = (table: string) =>
    db.prepare(`SELECT substr(born, 1, 4) FROM ${table} ORDER BY patient_id`).pluck().all();
  expect(selectBirthYears("person")).toEqual(["1925", `19${nextYear}`, "2003", "2025"]);
  expect(selectBirthYears("stay")).toEqual(["1925", null, null]);
});

test("a Condition belongs to each Encounter of its Bundle that lists it", async () => {
  const code = { coding: [{ system: "http://hl7.org/fhir/sid/icd-10-cm", code: "F31.0" }] };
  const entry = [
    { fullUrl: "urn:uuid:x", resource: { resourceType: "Condition", id: "c", code } },
    ...["urn:uuid:x", "Condition/c"].map((reference, index) => ({
      resource: {
        resourceType: "Encounter",
        id: `e${index}`,
        subject: { reference: "Patient/p" },
        class: { code: "IMP" },
        period: { start: "2021-03-04" },
        diagnosis: [{ condition: { reference }, rank: index + 1 }],
      },
    })),
  ];
  const stages = await StageRunner.createWithImport({ "b.json": JSON.stringify({ resourceType: "Bundle", entry }) });
  expect(stages.db.prepare("SELECT encounter_id, principal, codes FROM diagnosis").raw().all()).toEqual([
    ["e0", "F310", "F310"],
    ["e1", "", "F310"],
  ]);
  expect(stages.exportRows("problems")).toEqual([]);
});

test("an Encounter's diagnoses are found in the Conditions of another NDJSON file", async () => {
  const subject = { reference: "Patient/p" };
  const createCondition = (id: string, code: string, encounter?: object) => ({
    resourceType: "Condition",
    id,
    subject,
    encounter,
    code: { coding: [{ system: "http://hl7.org/fhir/sid/icd-10-cm", code }] },
  });
  const conditions = [createCondition("c1", "I10", { reference: "Encounter/e" }), createCondition("c2", "F31.0")];
  const encounter = {
    resourceType: "Encounter",
    id: "e",
    subject,
    class: { code: "IMP" },
    period: { start: "2021-03-04" },
    diagnosis: ["c2", "c1"].map((id, index) => ({ condition: { reference: `Condition/${id}` }, rank: index + 1 })),
  };
  const stages = await StageRunner.createWithImport({
    "Condition.ndjson": conditions.map((condition) => JSON.stringify(condition)).join("\n"),
    "Encounter.ndjson": JSON.stringify(encounter),
  });
  expect(stages.db.prepare("SELECT encounter_id, principal, codes FROM diagnosis").raw().all()).toEqual([
    ["e", "F310", "I10 F310"],
  ]);
  expect(stages.exportRows("problems")).toEqual([]);
});

test("a ZIP archive's file names keep their accents without the UTF-8 flag", async () => {
  const zip = await buildZip({ "José.txt": "One.", "RenXe.txt": "Two." });
  for (const offset of [zip.indexOf("PK\x01\x02"), zip.lastIndexOf("PK\x01\x02")]) zip.writeUInt16LE(0, offset + 8);
  // Code page 437, as Windows writes it.
  zip[zip.lastIndexOf("RenXe") + 3] = 0x82;
  expect(
    (await StageRunner.createWithImport({ "n.zip": zip })).exportRows("notes").map(({ note_id }) => note_id),
  ).toEqual(["José", "Renée"]);
});

test("Parquet's partition directories are columns", async () => {
  const { db } = await StageRunner.createWithImport({
    "site=St%20Ann/label=1/part.parquet": buildParquet({ note_id: "1", text: "One." }),
    "site=__HIVE_DEFAULT_PARTITION__/label=0/part.parquet": buildParquet({ note_id: "2", text: "Two." }),
  });
  expect(db.prepare("SELECT site, label FROM note ORDER BY note_id").raw().all()).toEqual([
    ["St Ann", 1],
    [null, 0],
  ]);
});

test("a .txt table with multi-line quoted cells in an unknown column is read as a table", async () => {
  const table = 'NOTE_ID|PAT_ID|PAT_ENC_CSN_ID|DOC_BODY\n1|p|a|"Came in.\nWent home."\n2|q|b|"Came in.\nStayed."\n';
  const { groups } = await previewImport({ paths: [writeTempFiles({ "hno.txt": table })] });
  expect(groups).toMatchObject([
    { isDocumentGroup: false, sampleRows: [["1", "p", "a", "Came in.\nWent home."], expect.anything()] },
  ]);
});
