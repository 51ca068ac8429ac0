import { chmodSync, cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { ensureCurrentCohort } from "../../main/cohort/build.ts";
import { importFiles } from "../../main/ingest/import-files.ts";
import { inferMapping } from "../../main/ingest/mapping/infer-mapping.ts";
import { RecordWriter } from "../../main/ingest/records/record-writer.ts";
import { listImports, loadImportedFiles } from "../../main/ingest/repositories/import-repository.ts";
import { ImportedRowRepository } from "../../main/ingest/repositories/imported-row-repository.ts";
import { undoImport } from "../../main/ingest/undo-import.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { exportTable } from "../../main/pipeline/export-repository.ts";
import { Study } from "../../main/storage/study.ts";
import { exportRowsWithCli, runCli } from "../support/cli.ts";
import { requireSharedPath } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";

const HEADER = "encounter_id,patient_id,admit_time,discharge_time";
const STAYS = [
  "a,p,2021-01-03,2021-01-14",
  "b,p,2021-01-24,2021-02-04",
  "c,q,2021-03-01,2021-03-04",
  "z,r,2021-12-20,2021-12-28",
];
const buildStaysCsv = (rows = STAYS, header = HEADER) => [header, ...rows].join("\n");
const NOTES = "note_id,encounter_id,text\nn1,a,Slept well.\nnc,c,Ate well.";

async function buildLabels(stages: StageRunner) {
  await stages.buildCohort();
  return Object.fromEntries(
    stages.exportRows("cohort").map(({ encounter_id, label }) => [String(encounter_id), label]),
  );
}

test("a re-import with a missing stay raises a question, and either answer can be undone", async () => {
  const stages = await StageRunner.createWithImport({ "stays.csv": buildStaysCsv(), "notes.csv": NOTES });
  const corrected = { "stays v2.csv": buildStaysCsv(STAYS.toSpliced(1, 1)) };
  await expect(stages.importFiles(corrected)).rejects.toThrow(
    /stays.csv \(import 1\)[^]*stay b · patient p · 2021-01-24[^]*--replace.*--keep/,
  );
  await stages.importFiles(corrected, { missingRowPolicy: "keep" });
  expect(await buildLabels(stages)).toEqual({ a: 1, b: 0, c: 0, z: null });
  expect(await stages.importFiles(corrected, { missingRowPolicy: "replace" })).toContain(
    "Deleted 1 stay from the study.",
  );
  expect(await buildLabels(stages)).toEqual({ a: 0, c: 0, z: null });
  expect((await stages.importFiles(corrected)).at(-1)).toMatch(/study is unchanged/);
  expect(await stages.runJob({ kind: "undo", importNumber: 2 })).toEqual(["Import 2 is undone. That restored 1 stay."]);
  expect(await buildLabels(stages)).toEqual({ a: 1, b: 0, c: 0, z: null });
  expect(() => undoImport(stages.db, 2)).toThrow(/already undone/);
  expect(() => undoImport(stages.db, 9)).toThrow(/no import 9/);
});

test("a same-named file with new rows only adds them, and a file of corrections only overwrites", async () => {
  const stages = await StageRunner.createWithImport({ "stays.csv": buildStaysCsv() });
  await stages.importFiles({ "stays.csv": buildStaysCsv(["d,q,2021-03-20,2021-03-22"]) });
  await stages.importFiles({ "fix.csv": buildStaysCsv(["b,p,2021-02-24,2021-03-04"]) });
  expect(await buildLabels(stages)).toEqual({ a: 0, b: 0, c: 1, d: 0, z: null });
  await stages.importFiles({ "stays.csv": buildStaysCsv(STAYS.toSpliced(1, 1)) }, { missingRowPolicy: "replace" });
  expect(await buildLabels(stages)).toEqual({ a: 0, c: 1, d: 0, z: null });
});

test.for([
  ["the whole file", (rows: string[]) => rows.with(0, "p,2021-01-16,2021-01-20")],
  ["the one row", () => ["p,2021-01-05,2021-01-14"]],
  ["every time of day", (rows: string[]) => rows.map((rowArbitrary) => rowArbitrary.replace(/,(.{10})/, ",$1 10:00"))],
] as const)(
  "a stay without an ID does not become a readmission of its earlier version, when %s is corrected",
  async ([, correct]) => {
    const rows = ["p,2021-01-03,2021-01-14", "q,2021-03-01,2021-03-04", "r,2021-12-20,2021-12-28"];
    const header = "patient_id,admit_time,discharge_time";
    const stages = await StageRunner.createWithImport({ "stays.csv": buildStaysCsv(rows, header) });
    const corrected = { "new.csv": buildStaysCsv(correct(rows), header) };
    await expect(stages.importFiles(corrected)).rejects.toThrow(/stay p 2021-01-03/);
    await stages.importFiles(corrected, { missingRowPolicy: "replace" });
    expect(Object.values(await buildLabels(stages))).toEqual([0, 0, null]);
  },
);

test("unmapping a column removes its values, in kept rows too, until that is undone", async () => {
  const header = `${HEADER},label`;
  const rows = STAYS.map((rowArbitrary) => `${rowArbitrary},1`);
  const stages = await StageRunner.createWithImport({ "stays.csv": buildStaysCsv(rows, header), "notes.csv": NOTES });
  const mapping = inferMapping({ header: header.split(","), file: "", rows: [] });
  delete mapping.columns.label;
  const messages = await stages.importFiles(
    { "stays.csv": buildStaysCsv(rows.slice(1), header) },
    { mappings: [mapping], missingRowPolicy: "keep" },
  );
  expect(messages.join()).toMatch(/Cleared the earlier values of `label`/);
  expect(await buildLabels(stages)).toEqual({ a: 1, b: 0, c: 0, z: null });
  undoImport(stages.db, 2);
  expect(await buildLabels(stages)).toEqual({ a: 1, b: 1, c: 1, z: 1 });
});

test("a note's details from another table survive a re-import of the notes", async () => {
  const stages = await StageRunner.createWithImport({ "labels.csv": "note_id,label\nn1,1\nnc,0", "notes.csv": NOTES });
  await stages.importFiles({ "notes.csv": NOTES.replace("Slept", "Sleeps") });
  expect(await buildLabels(stages)).toEqual({ a: 1, c: 0 });
});

test("a stay or a note that a later file marks as deleted is deleted", async () => {
  const stages = await StageRunner.createWithImport({ "stays.csv": buildStaysCsv(), "notes.csv": NOTES });
  await stages.importFiles({
    "delta.csv": `${HEADER},ACTIVE_IND\n${STAYS[1]},0`,
    "info.csv": "note_id,note_status\nnc,Deleted",
  });
  expect(await buildLabels(stages)).toEqual({ a: 0, c: 0, z: null });
  expect(stages.exportRows("notes").map(({ note_id }) => note_id)).toEqual(["n1"]);
});

test("a text's summaries are reused when it is restored or imported again", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": NOTES });
  await stages.summarize();
  const summaries = stages.exportRows("summaries");
  await stages.importFiles({ "notes.csv": NOTES.replace("Slept", "Sleeps") });
  undoImport(stages.db, 2);
  expect(stages.exportRows("summaries")).toEqual(summaries);
  undoImport(stages.db, 1);
  expect([stages.exportRows("notes"), stages.exportRows("summaries")]).toEqual([[], []]);
  await stages.importFiles({ "again.csv": NOTES });
  expect([summaries.length, stages.exportRows("summaries")]).toEqual([6, summaries]);
});

test("the rejected rows and the cohort's checks reflect a correction and its undo", async () => {
  const invalidCsv = buildStaysCsv([
    ...STAYS.with(1, "b,p,soon,2021-02-04"),
    "y,s,2021-01-01,2021-01-02,surplus",
    "c,q,2021-03-02,2021-03-09",
  ]);
  const stages = await StageRunner.createWithImport({ "stays.csv": invalidCsv, "letter.doc": "x" });
  const countIssues = async () => [
    stages.exportRows("problems").length,
    /rejected at import.*?Count: (\d)/.exec((await stages.buildCohort()).join())?.[1],
  ];
  expect(await countIssues()).toEqual([5, "3"]);
  await stages.importFiles({ "corrected.csv": buildStaysCsv(), "letter.txt": "Words." });
  expect(await countIssues()).toEqual([0, undefined]);
  undoImport(stages.db, 2);
  expect(await countIssues()).toEqual([5, "3"]);
});

test("undoing any import gives the same records as importing only the others", async () => {
  const rowArbitrary = fc.tuple(
    fc.constantFrom("a", "b", "c", "d"),
    fc.constantFrom("p", "q"),
    fc.constantFrom("01", "05", "xx"),
  );
  const filesArbitrary = fc.array(rowArbitrary, { minLength: 1, maxLength: 4 }).map((rows) => ({
    "stays.csv": buildStaysCsv([
      ...rows.map(([id, patient, day]) => `${id},${patient},2021-01-${day},2021-01-09`),
      STAYS[3]!,
    ]),
  }));
  const selectStays = ({ db }: StageRunner) => db.prepare("SELECT * FROM stay").all();
  await fc.assert(
    fc.property(fc.array(filesArbitrary, { minLength: 2, maxLength: 3 }), fc.nat(2), async (files, randomIndex) => {
      const withUndo = new StageRunner();
      const withoutImport = new StageRunner();
      const undoneIndex = randomIndex % files.length;
      const importNumbers: (string | undefined)[] = [];
      for (const fileTree of files)
        importNumbers.push(
          /import (\d)\./.exec(
            (await withUndo.importFiles(fileTree, { missingRowPolicy: "keep", idConflicts: "accept" })).at(-1)!,
          )?.[1],
        );
      // An import that changed nothing is not listed.
      for (const [index, fileTree] of files.entries())
        if (importNumbers[index] && index !== undoneIndex)
          await withoutImport.importFiles(fileTree, { missingRowPolicy: "keep", idConflicts: "accept" });
      if (importNumbers[undoneIndex]) undoImport(withUndo.db, Number(importNumbers[undoneIndex]));
      expect(selectStays(withUndo)).toEqual(selectStays(withoutImport));
    }),
    { numRuns: 25 },
  );
});

test("the command line reports missing rows, lists imports and undoes one", async () => {
  const study = join(createTempDirectory(), "s.triptych");
  await runCli(["import", study, writeTempFiles({ "stays.csv": buildStaysCsv(), "notes.csv": NOTES })]);
  const corrected = writeTempFiles({ "notes.csv": NOTES.replace(/\nnc.*/, "") });
  expect(await runCli(["import", study, corrected])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/note nc[^]*--replace/) as string,
  });
  await runCli(["import", study, corrected, "--replace"]);
  expect(await exportRowsWithCli(study, "notes")).toHaveLength(1);
  await runCli(["imports", study, "--undo", "2"]);
  expect((await runCli(["imports", study])).stdout).toMatch(/1 .*active .*notes.csv \(2 rows\).*\n2 .*undone/);
  expect(await exportRowsWithCli(study, "notes")).toHaveLength(2);
});

test("a released study's data is its first import, and rebuilding its records changes nothing", async ({ skip }) => {
  const releaseDirectory = requireSharedPath(skip, "released/7a863bf");
  const studyDirectory = join(createTempDirectory(), "study.triptych");
  cpSync(join(releaseDirectory, "study.triptych"), studyDirectory, { recursive: true });
  for (const name of ["", ...readdirSync(studyDirectory, { recursive: true, encoding: "utf8" })])
    chmodSync(join(studyDirectory, name), 0o700);
  using study = Study.open(studyDirectory, "the released study passphrase");
  const { db } = study;
  const readExpectedRows = (name: string): unknown =>
    JSON.parse(gunzipSync(readFileSync(join(releaseDirectory, `${name}.json.gz`))).toString());
  const exportTables = () => (["notes", "summaries", "cohort"] as const).map((name) => [...exportTable(db, name).rows]);
  const expected = ["notes", "summaries", "cohort"].map(readExpectedRows);
  expect(exportTables()).toEqual(expected);
  expect(listImports(db)).toMatchObject([{ importNumber: 1, undoneAt: null }]);

  const [firstNote] = expected[0] as { note_id: string }[];
  await importFiles(
    db,
    { paths: [writeTempFiles({ "fix.csv": [{ note_id: firstNote!.note_id, text: "Other words." }] })] },
    new ProgressReporter(),
  );
  undoImport(db, 2);
  const rowRepository = new ImportedRowRepository(db, loadImportedFiles(db));
  const writer = new RecordWriter(db);
  writer.rebuild(rowRepository, [...rowRepository.scan()]);
  ensureCurrentCohort(db);
  expect([writer.hasChanges, exportTables()]).toEqual([false, expected]);
});
