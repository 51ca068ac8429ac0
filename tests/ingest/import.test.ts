import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import * as fc from "fast-check";
import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { readDelimitedTables, detectDelimitedLayout } from "../../main/ingest/formats/delimited.ts";
import { dataRevisionSetting } from "../../main/ingest/repositories/record-repository.ts";
import { sampleStudySetting } from "../../main/storage/synthetic-data-repository.ts";
import { requireSharedPath } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";

const TEXT = 'Took 5 µg; said "fine", then\nleft the café.';
const QUOTED = `"${TEXT.replaceAll('"', '""')}"`;
const EXPECTED_NOTES = [
  { note_id: "007", patient_id: "p1", encounter_id: "e1", text: TEXT },
  { note_id: "7", patient_id: "p2", encounter_id: null, text: "Slept well." },
];
const buildTable = (delimiter: string, header = "note_id,patient_id,encounter_id,text") =>
  [header.split(","), ["007", "p1", "e1", QUOTED], ["7", "p2", "", "Slept well."]]
    .map((row) => row.join(delimiter))
    .join("\n");

test.for<[string, string, string | Uint8Array]>([
  ["commas", "notes.csv", buildTable(",")],
  ["semicolons", "notes.csv", buildTable(";")],
  ["pipes", "notes.txt", buildTable("|")],
  ["Excel's Unicode text", "notes.txt", iconv.encode(buildTable("\t"), "utf-16")],
  [
    "Windows' encoding and line ends",
    "notes.csv",
    iconv.encode(buildTable(",").replaceAll("\n", "\r\n"), "windows-1252"),
  ],
  ["a byte-order mark", "notes.CSV", `\uFEFF${buildTable(",")}`],
  ["column aliases", "notes.csv", buildTable(",", "Note ID,PAT_ID,hadm_id, Note Text ")],
  ["titles, empty rows and a footer", "notes.csv", `Notes, ward 4\n\n${buildTable(",")}\n,,,\n\n(2 rows affected)\n`],
  ["mixed line ends and a total", "notes.csv", `${buildTable(",").replace("\n", "\r\n")}\r\nTotal,2,,`],
  ["an Excel formula that preserves leading zeros", "notes.csv", buildTable(",").replace("007", '="007"')],
  ["NULL", "notes.csv", buildTable(",").replace(",,", ",NULL,")],
])("a table with %s gives the same notes as a plain one", async ([, name, content]) => {
  const stages = await StageRunner.createWithImport({ [name]: content });
  expect(stages.exportRows("notes")).toEqual(EXPECTED_NOTES);
  expect(stages.exportRows("problems")).toEqual([]);
});

async function parseChunks(chunks: string[]): Promise<string[][]> {
  const [firstChunk, ...laterChunks] = chunks;
  const tables = await Array.fromAsync(
    readDelimitedTables("t", detectDelimitedLayout(firstChunk!)!, firstChunk!, Readable.from(laterChunks)),
  );
  return [tables[0]!.header, ...tables.flatMap(({ rows }) => rows).map(({ cells }) => cells)].filter((cells) =>
    cells.join(),
  );
}

test("csv-spectrum's edge cases parse to its expected JSON", async ({ skip }) => {
  const directory = requireSharedPath(skip, "data/csv-spectrum");
  for (const file of readdirSync(join(directory, "csvs"))) {
    const [header, ...rows] = await parseChunks([readFileSync(join(directory, "csvs", file), "utf8")]);
    const objects = rows.map((cells) => Object.fromEntries(header!.map((name, index) => [name, cells[index]])));
    expect(objects).toEqual(JSON.parse(readFileSync(join(directory, "json", file.replace(".csv", ".json")), "utf8")));
  }
});

test("cells parse correctly wherever the chunk boundaries fall", async () => {
  const cell = fc.string({ unit: fc.constantFrom("a", '"', ",", "\n", "\r\n", " ", "é") });
  await fc.assert(
    fc.property(fc.array(cell), fc.integer({ min: 1, max: 9 }), async (texts, size) => {
      const body = texts.map((text, id) => `${id},"${text.replaceAll('"', '""')}"\r\n`).join("");
      const chunks = body.match(new RegExp(`[^]{1,${size}}`, "g")) ?? [];
      expect((await parseChunks(["note_id,text\r\n", ...chunks])).slice(1)).toEqual(
        texts.map((text, id) => [String(id), text]),
      );
    }),
  );
});

test("a directory of text files imports, and a table can describe them in the same or a later import", async () => {
  const notes = { "a/n1.txt": "First.", "b/n2.md": "Second.", "Thumbs.db": "x", ".DS_Store": "x", "~$n1.txt": "x" };
  const labels = { "labels.csv": "File Name,Patient,Readmitted\na/n1.txt,p1,yes\nn2,p2,No\nn3.txt,p3,no" };
  const together = await StageRunner.createWithImport({ ...notes, ...labels });
  const separately = await StageRunner.createWithImport(notes);
  expect(separately.exportRows("notes").map(({ patient_id }) => patient_id)).toEqual(["n1", "n2"]);
  await separately.importFiles(labels);
  for (const stages of [together, separately]) {
    await stages.buildCohort();
    expect(stages.exportRows("cohort")).toMatchObject([
      { note_id: "n1", patient_id: "p1", label: 1 },
      { note_id: "n2", patient_id: "p2", label: 0 },
    ]);
    expect(stages.exportRows("problems")).toMatchObject([{ file: "extract/labels.csv", row: 4 }]);
  }
});

test("invalid rows are rejected with their reasons, and a correction resolves their issues", async () => {
  const rows = [
    "1,0,Fine.",
    "2,0,",
    "3,maybe,Text.",
    "4,0,One.",
    "4,0,Other.",
    "5,0,Stray,comma",
    "1,0,Fine.",
    "1.2E+11,0,Text.",
  ];
  const stages = await StageRunner.createWithImport({
    "notes.csv": ["note_id,label,text", ...rows].join("\n"),
    "scan.png": "x",
  });
  expect(stages.exportRows("notes").map(({ note_id }) => note_id)).toEqual(["1"]);
  expect(stages.exportRows("problems").map(({ row, reason }) => `${row} ${reason}`)).toEqual(
    [
      /3 .*empty/,
      /4 .*`label`/,
      /5 .*duplicate/,
      /6 .*duplicate/,
      /7 .*3 cells/,
      /9 .*Excel/,
      /null .*kind of file/,
    ].map((pattern) => expect.stringMatching(pattern) as string),
  );
  await stages.importFiles({ "corrected.csv": "note_id,label,text\n2,0,Here.\n3,1,Text.\n4,0,One." });
  expect(stages.exportRows("problems").map(({ row }) => row)).toEqual([7, 9, null]);
});

test.for<[string, string, RegExp]>([
  ["no text", "note_id,patient_id,label\n9,p,1", /no text column/],
  ["no known column", "a,b\n1,2", /no text column/],
  ["no discharge date", "patient_id,admit_time\np,2021-01-01", /no `discharge_time` column/],
  ["an unclosed quote", 'note_id,text\n8,Fine\n9,"Open\n10,More', /row 3: a quotation mark/],
  ["unquoted line breaks", "note_id,text\n8,One\ntwo\nthree\n9,One\ntwo", /text quoted/],
  ["ambiguous dates", "patient_id,admit_time,discharge_time\np,01/02/2021,03/02/2021", /01\/02\/2021.*--date-order/],
  [
    "mixed date orders",
    "patient_id,admit_time,discharge_time\np,13/02/2021,\nq,02/13/2021,",
    /row 3.*opposite order in row 2/,
  ],
])("a table with %s fails with its cause, and the study is unchanged", async ([, content, cause]) => {
  const stages = await StageRunner.createWithImport({ "notes.csv": EXPECTED_NOTES });
  await expect(stages.importFiles({ "bad.csv": content })).rejects.toThrow(cause);
  expect(stages.exportRows("notes")).toEqual(EXPECTED_NOTES);
  expect(stages.db.prepare("SELECT count(*) FROM body").pluck().get()).toBe(2);
});

test.for([
  ["whole notes", "note_id,text\n1,Takes lithium.\nTotal daily dose 5 mg\n2,Fine.\n\n(2 rows affected)"],
  ["lines like a footer", "note_id,text\n1,Takes lithium.\n3 records were reviewed\n2,Fine.\n(2 row(s) affected)"],
  ["note segments", "note_id,line,text\n1,1,Takes \n1,2,lithium.\nTotal daily dose 5 mg\n2,1,Fine."],
])("among %s, an unquoted multi-line text is rejected instead of truncated", async ([, content]) => {
  const stages = await StageRunner.createWithImport({ "notes.csv": content! });
  expect(stages.exportRows("notes")).toMatchObject([{ note_id: "2", text: "Fine." }]);
  expect(stages.exportRows("problems").map(({ reason }) => reason)).toContainEqual(expect.stringMatching(/run on/));
});

test("a non-ASCII byte beyond the detection sample fails the import instead of being corrupted", async () => {
  const content = iconv.encode(`note_id,text\n1,${"word ".repeat(300_000)}\n2,café`, "windows-1252");
  await expect(StageRunner.createWithImport({ "notes.csv": content })).rejects.toThrow(/notes.csv.*--encoding/);
  expect(
    (await StageRunner.createWithImport({ "notes.csv": content }, { encoding: "windows-1252" })).exportRows("notes")[1]!
      .text,
  ).toBe("café");
});

test("re-importing the same files changes nothing, and a correction changes only its note", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": EXPECTED_NOTES });
  await stages.summarize();
  await stages.importFiles({ "notes.csv": EXPECTED_NOTES });
  expect(dataRevisionSetting.read(stages.db)).toBe(1);
  const [message] = await stages.importFiles({
    "notes.csv": [EXPECTED_NOTES[0]!, { ...EXPECTED_NOTES[1], text: "Slept badly." }],
  });
  expect(message).toContain("0 new, 1 changed, 1 unchanged");
  expect(stages.exportRows("summaries").map(({ note_id }) => note_id)).toEqual(["007", "007", "007"]);
});

test("the sample study rejects real data", async () => {
  const stages = new StageRunner();
  sampleStudySetting.write(stages.db, true);
  await expect(stages.importFiles({ "notes.csv": EXPECTED_NOTES })).rejects.toThrow(/passphrase is public/);
});
