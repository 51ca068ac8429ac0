import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { findNoteIds, findPatientIds } from "../../main/cohort/id-lookup.ts";
import { getPatientSplit } from "../../main/cohort/splits.ts";
import { undoImport } from "../../main/ingest/undo-import.ts";
import { PendingJobStore } from "../../main/jobs/pending-job-store.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { eraseDeletedData } from "../../main/maintenance/erasure.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { generateSampleTables } from "../../main/pipeline/sample/sample-tables.ts";
import { acquireJobLock } from "../../main/storage/locks.ts";
import { DATABASE_FILE } from "../../main/storage/study-directory.ts";
import { queryCount, type Database, Study } from "../../main/storage/study.ts";
import { exportRowsWithCli, PASSPHRASE, runCli } from "../support/cli.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";

const STAYS = `encounter_id,patient_id,admit_time,discharge_time,age
Enc1,Zebra7,2021-01-03,2021-01-14,old
Enc2,Zebra7,2021-01-24,2021-02-04,40
Enc3,Other8,2021-03-01,2021-03-04,40`;
const FILES_NAMED_BY_ENCOUNTER = {
  "stays.csv": STAYS,
  "Enc1.txt": "Zebra one.",
  "Enc2.txt": "Zebra two.",
  "Enc3.txt": "Third.",
};

const runRemoval = (stages: StageRunner, patient: string) => stages.runJob({ kind: "remove", patient });
const listNoteIds = (stages: StageRunner) => stages.exportRows("notes").map(({ note_id }) => note_id);

/** Returns every value in every table, including the decoded note texts. */
function dumpDatabase(db: Database): string {
  const tables = db
    .prepare<[], string>("SELECT name FROM sqlite_schema WHERE type = 'table' OR name = 'body_text'")
    .pluck()
    .all();
  return tables.flatMap((name) => db.prepare<[], unknown[]>(`SELECT * FROM "${name}"`).raw().all()).join();
}

test.for(["Zebra7", "Enc1"])(
  "removing %s deletes the notes that are named after the patient's encounters, without a cohort",
  async (id) => {
    const stages = await StageRunner.createWithImport(FILES_NAMED_BY_ENCOUNTER);
    expect((await runRemoval(stages, id)).join()).toMatch(/2 notes, 2 encounters/);
    expect(listNoteIds(stages)).toEqual(["Enc3"]);
    expect(dumpDatabase(stages.db)).not.toMatch(/Zebra|Enc[12]/);
  },
);

test("removal also erases replaced rows, undone imports, merged IDs and rejected rows", async () => {
  const stages = await StageRunner.createWithImport({
    ...FILES_NAMED_BY_ENCOUNTER,
    "Zebra7/scan.png": "x",
    "Enc2.doc": "x",
    "Zebra7.csv":
      "note_id,patient_id,text\nZebraEmpty,Zebra7,\nZebraTwice,ZebraOld,Zebra a.\nZebraTwice,ZebraOld,Zebra b.",
    "merges.csv": "old_id,new_id\nZebraOld,Zebra7",
    "dx.csv": "encounter_id,icd10\nEnc1,F32.1\nEnc3,F20.0",
  });
  await stages.summarize();
  await stages.importFiles({ "Enc1.txt": "Zebra corrected." });
  await stages.importFiles({
    "more.csv": "note_id,patient_id,text\nZebraLater,Zebra7,Zebra later.\nkept,Other8,Kept.",
  });
  undoImport(stages.db, 3);
  await stages.buildCohort();
  await runRemoval(stages, "ZebraOld");
  expect(dumpDatabase(stages.db)).not.toMatch(/Zebra|Enc[12]/);
  undoImport(stages.db, 2);
  expect([listNoteIds(stages), stages.exportRows("problems")]).toEqual([["Enc3"], []]);
});

test("a note with a corrected patient ID belongs to its new patient, despite a stale cohort", async () => {
  const buildNotes = (patient: string) => ({
    "notes.csv": `note_id,patient_id,label,text\nn1,${patient},0,One.\nn2,Wrong1,1,Two.\nn3,Right2,0,Three.`,
  });
  const first = await StageRunner.createWithImport(buildNotes("Wrong1"));
  const second = await StageRunner.createWithImport(buildNotes("Wrong1"));
  for (const stages of [first, second]) {
    await stages.buildCohort();
    await stages.importFiles(buildNotes("Right2"));
  }
  expect(findNoteIds(first.db, "right2")).toEqual(["n1", "n3"]);
  await runRemoval(first, "Right2");
  await runRemoval(second, "Wrong1");
  expect([listNoteIds(first), listNoteIds(second)]).toEqual([["n2"], ["n1", "n3"]]);
  expect(dumpDatabase(second.db)).not.toContain("Wrong1");
});

test("later imports skip a removed patient and report it, unless includeRemoved is set", async () => {
  const stages = await StageRunner.createWithImport(FILES_NAMED_BY_ENCOUNTER);
  await runRemoval(stages, "Zebra7");
  const laterFiles = {
    ...FILES_NAMED_BY_ENCOUNTER,
    "stays.csv": `${STAYS}\nEnc4,Zebra7,2021-06-01,2021-06-02,40`,
    "Enc4.txt": "Zebra new.",
    "Enc5.txt": "Fifth.",
  };
  expect((await stages.importFiles(laterFiles)).join()).toMatch(
    /Skipped 1 patient who was removed.*6 rows.*--include-removed/,
  );
  expect((await stages.importFiles({ "Enc1.txt": "Zebra alone." })).join()).toMatch(/Skipped 1 patient/);
  expect(dumpDatabase(stages.db)).not.toMatch(/Zebra|Enc[124]/);
  expect((await stages.importFiles(laterFiles, { includeRemoved: true })).join()).toMatch(
    /Re-imported 1 patient who was removed.*import 3/,
  );
  expect(listNoteIds(stages)).toHaveLength(5);
  undoImport(stages.db, 3);
  await stages.importFiles(laterFiles);
  expect(listNoteIds(stages)).toEqual(["Enc3", "Enc5"]);
});

test("a removed patient is recognized without leading zeros, and another patient who reuses their note ID is imported", async () => {
  const stages = await StageRunner.createWithImport({
    "notes.csv": "note_id,patient_id,text\n1,00123,One.\n2,00456,Two.",
  });
  await runRemoval(stages, "00123");
  await stages.importFiles({ "next.csv": "note_id,patient_id,text\n1,789,New.\n3,123,Again." });
  expect(listNoteIds(stages)).toEqual(["1", "2"]);
});

test("removing a test patient deletes no model", async () => {
  const { notes, admissions } = generateSampleTables(120);
  const stages = await StageRunner.createWithImport({ "notes.csv": notes, "admissions.csv": admissions });
  await stages.summarize();
  await stages.train({ inputs: ["full"] });
  const runCount = queryCount(stages.db, "SELECT count(*) FROM run");
  const testRow = stages
    .exportRows("cohort")
    .find(({ patient_id, excluded }) => !excluded && getPatientSplit(String(patient_id)) === "test")!;
  expect((await runRemoval(stages, String(testRow.patient_id))).join()).toContain("0 training runs");
  expect([runCount > 0, queryCount(stages.db, "SELECT count(*) FROM run")]).toEqual([true, runCount]);
  expect(dumpDatabase(stages.db)).not.toContain(testRow.patient_id);
});

test("a removal fails while an export keeps the old pages in the database file", async () => {
  const stages = await StageRunner.createWithImport(FILES_NAMED_BY_ENCOUNTER);
  const { directory, key } = stages.study;
  const isPatientInDatabaseFile = () => {
    const copy = createTempDirectory();
    copyFileSync(join(directory, DATABASE_FILE), join(copy, DATABASE_FILE));
    using study = new Study(copy, key);
    return dumpDatabase(study.db).includes("Zebra");
  };
  stages.db.pragma("wal_checkpoint(TRUNCATE)");
  using exporter = new Study(directory, key);
  const openCursor = exporter.db.prepare("SELECT * FROM note").iterate();
  openCursor.next();
  await expect(removePatient(stages.study, { patient: "Zebra7" }, new ProgressReporter(), 1)).rejects.toThrow(
    /export is still reading/,
  );
  expect(isPatientInDatabaseFile()).toBe(true);
  openCursor.return!();
  expect([eraseDeletedData(stages.study), isPatientInDatabaseFile()]).toEqual([true, false]);
});

test.for(["before", "after"])(
  "a removal that is killed %s its transaction finishes on the next open, audited once",
  async (moment) => {
    const directory = join(createTempDirectory(), "s.triptych");
    await runCli(["import", directory, writeTempFiles(FILES_NAMED_BY_ENCOUNTER)]);
    {
      using study = Study.open(directory, PASSPHRASE);
      using watcher = new Study(directory, study.key);
      // An open read transaction blocks the removal after its transaction, and the job lock blocks it before.
      study.db.exec("BEGIN; SELECT count(*) FROM note");
      using _lock = moment === "before" ? acquireJobLock(directory) : undefined;
      const running = runCli(["remove", directory, "Zebra7"]);
      const hasReachedKillPoint = () =>
        moment === "before"
          ? new PendingJobStore(study).read().length > 0
          : queryCount(watcher.db, "SELECT count(*) FROM note") === 1;
      await vi.waitUntil(hasReachedKillPoint, { timeout: 60_000, interval: 10 });
      running.child.kill("SIGKILL");
      await running;
    }
    expect(await exportRowsWithCli(directory, "notes")).toMatchObject([{ note_id: "Enc3" }]);
    expect((await exportRowsWithCli(directory, "audit")).filter(({ action }) => action === "remove")).toHaveLength(1);
    using study = Study.open(directory, PASSPHRASE);
    expect([/Zebra|erasing/.test(dumpDatabase(study.db)), new PendingJobStore(study).read()]).toEqual([false, []]);
  },
);

test("a search finds a patient or an encounter by ID, ignoring case", async () => {
  const { db } = await StageRunner.createWithImport({
    "stays.csv": `${STAYS}\nEnc9,Élan9,2021-03-01,2021-03-04,40`,
    "Enc1.txt": "One.",
    "notes.csv": "note_id,encounter_id,text\nN2,Enc2,Two.",
    "merges.csv": "old_id,new_id\nOld5,Zebra7",
  });
  const searchById = (searchText: string) => [findPatientIds(db, searchText), findNoteIds(db, searchText)?.sort()];
  for (const searchText of ["zebra7", "OLD5"]) expect(searchById(searchText)).toEqual([["Zebra7"], ["Enc1", "N2"]]);
  expect(["ENC1", "enc2", "n2", "other8", "élan9", "lithium"].map(searchById)).toEqual([
    [["Zebra7"], ["Enc1"]],
    [["Zebra7"], ["N2"]],
    [[], ["N2"]],
    [["Other8"], []],
    [["Élan9"], []],
    [[], undefined],
  ]);
});
