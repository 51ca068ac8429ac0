import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import writeWorkbook from "write-excel-file/node";
import { countRecords } from "../../main/ingest/repositories/record-repository.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { readCsv, requireSharedPath } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";
import type { FileTree } from "../support/temp-files.ts";
import { buildPdf, TEXT_PAGE, buildZip } from "./file-builders.ts";

const NOTES = [
  { note_id: "101", text: `Took 5 µg | "twice", ≥ 2 days.\n\n${"Slept  well, and ate. ".repeat(300)}Went home.` },
  { note_id: "102", text: "=Short note." },
];
const RPDR_HEADER =
  "EMPI|EPIC_PMRN|MRN_Type|MRN|Report_Number|Report_Date_Time|Report_Description|Report_Status|Report_Type|Report_Text\r\n";
const buildRpdrReport = (id: string, text: string, time = "5/9/2005 9:50:00 AM") =>
  `7|8|MGH|9|${id}|${time}|Discharge Summary|F|DIS|\r\n${text}\r\n`;

function buildClarityRows() {
  const rows = NOTES.flatMap(({ note_id, text }) =>
    text.match(/[^]{1,500}/g)!.map((segment, index) => ({
      NOTE_ID: note_id,
      NOTE_CSN_ID: 10,
      LINE: index + 1,
      NOTE_TEXT: segment,
      PAT_ID: "Z1",
    })),
  );
  return new SeededRandom().toShuffled([
    ...rows,
    { NOTE_ID: "102", NOTE_CSN_ID: 9, LINE: 1, NOTE_TEXT: "An older version.", PAT_ID: "Z1" },
  ]);
}

const buildDocuments = () => Object.fromEntries(NOTES.map(({ note_id, text }) => [`ward/${note_id}.txt`, text]));
const buildJsonLines = () => NOTES.map((note) => JSON.stringify(note)).join("\n");

test.for<[string, () => FileTree | Promise<FileTree>]>([
  ["a plain table", () => ({ "notes.csv": NOTES })],
  ["a Clarity extract", () => ({ "HNO_NOTE_TEXT.csv": buildClarityRows() })],
  [
    "an RPDR file",
    () => ({
      "x_Dis.txt":
        RPDR_HEADER + NOTES.map(({ note_id, text }) => `${buildRpdrReport(note_id, text)}[report_end]\r\n`).join(""),
    }),
  ],
  [
    "a workbook",
    async () => ({
      "notes.xlsx": await writeWorkbook([
        ["Ward 4"],
        ["note_id", "text"],
        ...NOTES.map(({ note_id, text }) => [Number(note_id), text]),
      ]).toBuffer(),
    }),
  ],
  ["a directory", buildDocuments],
  [
    "a zip within a zip",
    async () => ({ "a.zip": await buildZip({ "b.zip": await buildZip(buildDocuments()), "__MACOSX/._b": "x" }) }),
  ],
  ["gzipped JSON Lines", () => ({ "notes.jsonl.gz": gzipSync(buildJsonLines()) })],
  ["a JSON list", () => ({ "notes.json": JSON.stringify(NOTES, null, 2) })],
  ["a JSON list under a key", () => ({ "notes.json": JSON.stringify({ count: 2, notes: NOTES }) })],
  [
    "JSON by column",
    () => ({
      "notes.json": JSON.stringify({ note_id: { 0: 101, 1: 102 }, text: { 0: NOTES[0]!.text, 1: NOTES[1]!.text } }),
    }),
  ],
  [
    "Parquet",
    () => {
      const columnData = [
        { name: "note_id", data: [101n, 102n] },
        { name: "text", data: NOTES.map(({ text }) => text) },
      ];
      return { "notes.parquet": new Uint8Array(parquetWriteBuffer({ columnData, rowGroupSize: 1 })) };
    },
  ],
])("the same notes in %s give the same text", async ([, files]) => {
  const stages = await StageRunner.createWithImport(await files());
  expect(stages.exportRows("notes")).toMatchObject(NOTES);
  expect(stages.exportRows("problems")).toEqual([]);
});

test("one import of the FHIR export gives 48 labelled notes, 12 of them positive", async ({ skip }) => {
  const stages = await StageRunner.createWithImport(requireSharedPath(skip, "data/fhir-bulk"));
  expect(countRecords(stages.db)).toEqual({ noteCount: 1215, stayCount: 49, patientCount: 13, issueCount: 0 });
  await stages.buildCohort({ ages: null });
  const eligible = stages.exportRows("cohort").filter(({ excluded }) => !excluded);
  expect([eligible.length, eligible.filter(({ label }) => label).length]).toEqual([48, 12]);
});

test.for<[string, object]>([
  ["aci-bench", { noteCount: 207, issueCount: 0 }],
  ["medical-abstracts", { noteCount: 2770, issueCount: 1 }],
  ["mimic-iv-demo", { stayCount: 275, patientCount: 100 }],
  ["omop", { noteCount: 0, stayCount: 13, patientCount: 28 }],
  ["ccda", { noteCount: 4, stayCount: 4, issueCount: 1 }],
  ["documents", { noteCount: 1, issueCount: 7 }],
])("%s imports with no mapping", async ([name, counts], { skip }) => {
  expect(countRecords((await StageRunner.createWithImport(requireSharedPath(skip, `data/${name}`))).db)).toMatchObject(
    counts,
  );
});

test("one letter gives the same text in every format, and a scanned PDF is rejected as a scan", async ({ skip }) => {
  const directory = requireSharedPath(skip, "data/documents");
  const stages = await StageRunner.createWithImport(directory);
  expect(stages.exportRows("notes")[0]!.text).toBe(readFileSync(join(directory, "pat_id_1.txt"), "utf8"));
  const reasons = Object.fromEntries(
    stages.exportRows("problems").map(({ file, reason }) => [String(file).replace("documents/", ""), reason]),
  );
  for (const extension of ["docx", "pdf", "rtf"]) expect(reasons[`pat_id_1.${extension}`]).toMatch(/same id and words/);
  expect(reasons["ex2_ocr.pdf"]).toMatch(/scan/);
});

test("MIMIC's tables give the same cohort in any order, with ages from the anchor year", async ({ skip }) => {
  const directory = requireSharedPath(skip, "data/mimic-iv-demo");
  const together = await StageRunner.createWithImport(directory);
  const separately = new StageRunner();
  for (const name of ["diagnoses_icd", "patients", "admissions"])
    await separately.importFiles(join(directory, `${name}.csv.gz`));
  for (const stages of [together, separately]) await stages.buildCohort();
  expect(separately.exportRows("cohort")).toEqual(together.exportRows("cohort"));
  expect(together.exportRows("cohort").map(({ label }) => String(label ?? ""))).toEqual(
    readCsv(requireSharedPath(skip, "reference/labels/expected-mimic-iv-demo.csv")).map(({ label }) => label),
  );
  // Patient 10003400 is 72 in 2134.
  const ages = together.db.prepare(
    "SELECT DISTINCT cohort.age - substr(admitted, 1, 4) FROM cohort JOIN stay USING (encounter_id) WHERE stay.patient_id = '10003400'",
  );
  expect(ages.pluck().all()).toEqual([72 - 2134]);
});

test("Cerner's RTF segments are joined and read, and a compressed blob is rejected", async () => {
  const rtf = String.raw`{\rtf1\ansi Dose \u8805? 5 \'b5g, café.\par Next line.}`;
  const rows = [
    [1, 2, `${rtf.slice(20)}ocf_blob`],
    [1, 1, `${rtf.slice(0, 20)}ocf_blob`],
    [2, 1, "3d97".repeat(40)],
  ];
  const stages = await StageRunner.createWithImport({
    "blob.csv": rows.map(([EVENT_ID, BLOB_SEQ_NUM, BLOB_CONTENTS]) => ({ EVENT_ID, BLOB_SEQ_NUM, BLOB_CONTENTS })),
  });
  expect(stages.exportRows("notes")).toMatchObject([{ note_id: "1", text: "Dose ≥ 5 µg, café.\nNext line." }]);
  expect(stages.exportRows("problems")[0]!.reason).toMatch(/compressed/);
});

test("RPDR notes are linked by patient and date, and a missing end marker never joins two reports", async () => {
  const stages = await StageRunner.createWithImport({
    "x_Dis.txt": `${RPDR_HEADER}${buildRpdrReport("R1", "First.")}[report_end]\r\n${buildRpdrReport("R2", "Unended.")}${buildRpdrReport("R3", "Third.", "5/28/2005 1:00:00 PM")}[report_end]\r\n${buildRpdrReport("R4", "Cut")}`,
    "x_Enc.txt": [
      "EMPI|Encounter_number|Admit_Date|Discharge_Date|Hospital|Inpatient_or_Outpatient|Principle_Diagnosis|Diagnosis_1",
      "7|A|5/1/2005|5/9/2005|MGH|Inpatient|I10 - Hypertension|F31.2 - Bipolar disorder",
      "7|O|5/10/2005|5/10/2005|MGH|Outpatient||",
      "7|B|5/20/2005|5/27/2005|MGH|Inpatient|296.20 - Depression|",
    ].join("\r\n"),
  });
  await stages.buildCohort({ dataEnd: "none" });
  expect(stages.exportRows("cohort")).toMatchObject([
    { encounter_id: "A", note_id: "R1", site: "MGH", label: 1, excluded: null },
    { encounter_id: "B", note_id: "R3", label: 0, excluded: null },
  ]);
  expect(stages.exportRows("problems").map(({ reason }) => reason)).toEqual([
    expect.stringContaining("[report_end]"),
    expect.stringContaining("[report_end]"),
  ]);
});

test("Synthea's, Caboodle's and OMOP's column names and formats are read", async () => {
  const stages = await StageRunner.createWithImport({
    "encounters.csv":
      "Id,START,STOP,PATIENT,ENCOUNTERCLASS,CODE\ne1,2020-01-01T23:00:00Z,2020-01-05T01:00:00Z,p,inpatient,1\ne2,2020-01-09T00:00:00Z,2020-01-09T01:00:00Z,p,wellness,2",
    "patients.csv": "Id,BIRTHDATE,DEATHDATE,GENDER\np,1980-01-01,2020-01-20,F",
    "conditions.csv": "START,STOP,PATIENT,ENCOUNTER,CODE\n2020-01-01,,p,e1,370143000",
    "procedures.csv": "START,STOP,PATIENT,ENCOUNTER,CODE\n2020-01-01,,p,e1,2961",
    "ClinicalNoteFact.csv":
      "ClinicalNoteKey,PatientDurableKey,CreationDateKey,Text\n5,p,20200105,SOCIAL HISTORY   Keeps bees.   LABS   Normal.",
    "NOTE.jsonl":
      '{"note_id": 9007199254740993, "person_id": "q", "note_text": "Big id."}\n{"note_id": -9007199254740993, "note_text": "Hashed id."}',
  });
  expect((await stages.buildCohort({ dataEnd: "none" })).join()).toMatch(/died within 30 days.*Count: 1.*SNOMED/);
  expect(stages.exportRows("cohort")).toMatchObject([{ encounter_id: "e1", note_id: "5", label: 0, excluded: null }]);
  expect(stages.exportRows("notes").map(({ note_id }) => note_id)).toEqual([
    "-9007199254740993",
    "5",
    "9007199254740993",
  ]);
  await stages.summarize();
  expect(stages.exportRows("summaries").filter(({ note_id }) => note_id === "5")[1]!.text).toBe("Keeps bees.");
});

test("a FHIR Bundle is read, and a note that is only a URL is rejected and not fetched", async () => {
  const note = (id: string, attachment: object) => ({
    resource: {
      resourceType: "DocumentReference",
      id,
      subject: { reference: "urn:uuid:p" },
      content: [{ attachment }],
    },
  });
  const entry = [
    note("a", { contentType: "text/html", data: btoa("<h1>Plan</h1><p>Rest &amp; eat.</p><script>x</script>") }),
    note("b", { url: "Binary/1" }),
  ];
  const stages = await StageRunner.createWithImport({
    "bundle.json": JSON.stringify({ resourceType: "Bundle", entry }),
  });
  expect(stages.exportRows("notes")).toEqual([
    { note_id: "a", patient_id: "p", encounter_id: null, text: "Plan\n\nRest & eat." },
  ]);
  expect(stages.exportRows("problems")).toMatchObject([
    { row: 2, reason: expect.stringMatching(/only a URL/) as string },
  ]);
});

test("a Bundle can have full URLs as references, OIDs as code systems, and attachments with a charset", async () => {
  const subject = { reference: "urn:uuid:a" };
  const encounter = { reference: "urn:uuid:b" };
  const content = [
    { attachment: { contentType: "image/tiff", data: btoa("II") } },
    { attachment: { contentType: 'Text/HTML; charset="ISO-8859-2"', data: btoa("Dvo\xf8\xe1k") } },
  ];
  const code = { coding: [{ system: "urn:oid:2.16.840.1.113883.6.90", code: "F31.0" }] };
  const entry = [
    { fullUrl: subject.reference, resource: { resourceType: "Patient", id: "p" } },
    {
      fullUrl: encounter.reference,
      resource: {
        resourceType: "Encounter",
        id: "e",
        subject,
        class: { code: "IMP" },
        period: { start: "2021-03-04" },
      },
    },
    { resource: { resourceType: "Condition", encounter, code } },
    { resource: { resourceType: "DocumentReference", id: "n", subject, context: { encounter: [encounter] }, content } },
  ];
  const stages = await StageRunner.createWithImport({
    "bundle.json": JSON.stringify({ resourceType: "Bundle", entry }),
  });
  expect(stages.exportRows("notes")).toEqual([{ note_id: "n", patient_id: "p", encounter_id: "e", text: "Dvořák" }]);
  expect(stages.db.prepare("SELECT encounter_id, codes FROM diagnosis").raw().all()).toEqual([["e", "F310"]]);
});

test("C-CDA's null-flavored IDs and deleted content are skipped", async () => {
  const stages = await StageRunner.createWithImport({
    "n.xml": `<ClinicalDocument xmlns="urn:hl7-org:v3">
      <recordTarget><patientRole><id nullFlavor="UNK" root="2.16.840.1.113883.4.1"/><id root="1.2" extension="p"/></patientRole></recordTarget>
      <component><structuredBody><component><section>
        <text>Takes <content revised="delete">5</content><content revised="insert">10</content> mg.</text>
      </section></component></structuredBody></component>
    </ClinicalDocument>`,
  });
  expect(stages.exportRows("notes")).toMatchObject([{ patient_id: "p", text: "Takes 10 mg." }]);
});

test.for([
  [
    "n.html",
    "<body><table><caption>Drugs</caption><form><tr><td><p>Lithium</p></td><td><del>5</del>10</td></tr></form></table></body>Addendum.",
    "Drugs\nLithium 10\n\nAddendum.",
  ],
  ["n.pdf", buildPdf(TEXT_PAGE, ""), "Plan:\nRest.\n"],
  ["n.csv", "note_id,text\nn,{\\rtf1 Set \\{ {\\b up}.} Addendum.", "Set { up. Addendum."],
  ["n.rtf", "{\\rtf1 From WordPad.}\r\n\0", "From WordPad."],
])("%s keeps all of its visible text", async ([name, content, text]) => {
  expect((await StageRunner.createWithImport({ [name!]: content! })).exportRows("notes")).toMatchObject([{ text }]);
});

test.for<[string, () => FileTree | Promise<FileTree>, RegExp]>([
  [
    "a cell that Excel truncated",
    () => ({ "n.csv": [{ note_id: "1", text: "word ".repeat(7000).slice(0, 32_767) }] }),
    /Excel has cut/,
  ],
  [
    "a missing Clarity line",
    () => ({ "n.csv": buildClarityRows().filter(({ NOTE_ID, LINE }) => NOTE_ID === "101" && LINE !== 3) }),
    /line 3 is missing/,
  ],
  ["a cell that SQL Server truncated", () => ({ "n.csv": [{ note_id: "1", text: "word ".repeat(13_107) }] }), /65,535/],
  ["truncated RTF", () => ({ "n.rtf": String.raw`{\rtf1 Takes {\b lithium} and` }), /cut short/],
  [
    "a PDF with one scanned page",
    () => ({ "n.pdf": buildPdf(TEXT_PAGE, "600 0 0 800 0 0 cm /Scan Do") }),
    /Page 2 .* scan/,
  ],
  [
    "a rounded ID in Parquet",
    () => {
      const columnData = [
        { name: "note_id", data: [2 ** 60], type: "DOUBLE" as const },
        { name: "text", data: ["Words."] },
      ];
      return { "n.parquet": new Uint8Array(parquetWriteBuffer({ columnData })) };
    },
    /rounded/,
  ],
  [
    "a zip that fails its checksum",
    async () => {
      const zip = await buildZip({ "n.txt": "Words." });
      zip.writeUInt32LE(0, zip.indexOf("PK\x01\x02") + 16);
      return { "n.zip": zip };
    },
    /damaged/,
  ],
  ["an oversized note", () => ({ "n.txt": "word ".repeat(500_000) }), /limit of 2,000,000/],
  ["a zip bomb", async () => ({ "n.zip": await buildZip({ "n.csv": Buffer.alloc(60e6, "a") }) }), /400 times/],
  ["a gzip bomb", () => ({ "n.json.gz": gzipSync(Buffer.alloc(60e6, " ")) }), /400 times/],
  ["deep XML", () => ({ "n.xml": `${"<a>".repeat(5000)}${"</a>".repeat(5000)}` }), /200 levels/],
  ["XML entities", () => ({ "n.xml": '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>' }), /entities/],
  ["a damaged workbook", () => ({ "n.xlsx": "not a workbook" }), /damaged/],
  ["a damaged archive", () => ({ "n.csv.gz": gzipSync("note_id,text\n1,Some words").subarray(0, 25) }), /damaged/],
])("%s is rejected with its reason, and the other files are imported", async ([, files, reason]) => {
  const stages = await StageRunner.createWithImport({ "good.txt": "A note.", ...(await files()) });
  expect(stages.exportRows("notes")).toHaveLength(1);
  expect(stages.exportRows("problems").map((issue) => issue.reason)).toEqual([expect.stringMatching(reason)]);
});
