import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { countUnindexedTexts } from "../../main/ingest/repositories/search-repository.ts";
import { indexNotes, buildSearchQuery } from "../../main/ingest/search-index.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { generateSampleTables } from "../../main/pipeline/sample/sample-tables.ts";
import { queryCount } from "../../main/storage/study.ts";
import { exportRowsWithCli, runCli } from "../support/cli.ts";
import { generateLabelledNotes, generateRandomText } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";

test("site-specific codes raise a question, and a mapping file answers it on the command line", async () => {
  const studyPath = join(createTempDirectory(), "s.triptych");
  const mappingPath = join(createTempDirectory(), "mapping.json");
  const rows = [
    "1,a,2021-01-01,2021-01-05,101,1",
    "1,b,2021-01-09,2021-01-09,102,1",
    "2,c,2021-01-01,2021-01-05,101,77",
  ];
  const extract = writeTempFiles({
    "enc.csv": ["PAT_ID,PAT_ENC_CSN_ID,HOSP_ADMSN_TIME,HOSP_DISCH_TIME,ADT_PAT_CLASS_C,DISCH_DISP_C", ...rows].join(
      "\n",
    ),
  });
  expect((await runCli(["import", studyPath, extract])).stderr).toMatch(/ADT_PAT_CLASS_C.*inpatient.*--mapping/);
  expect((await runCli(["inspect", extract, "--save", mappingPath])).stdout).toContain("Inpatient: [ ] 101  [ ] 102");
  writeFileSync(
    mappingPath,
    readFileSync(mappingPath, "utf8")
      .replace('"inpatient": []', '"inpatient": ["101"]')
      .replace('"died": []', '"died": ["77"]'),
  );
  await runCli(["import", studyPath, extract, "--mapping", mappingPath]);
  await runCli(["cohort", studyPath, "--data-end", "none"]);
  expect(await exportRowsWithCli(studyPath, "cohort")).toMatchObject([
    { encounter_id: "a", label: 0 },
    { encounter_id: "c", excluded: "died_in_hospital" },
  ]);
});

test("an import that is killed midway leaves the study unchanged", async () => {
  const studyPath = join(createTempDirectory(), "s.triptych");
  await runCli(["import", studyPath, writeTempFiles({ "notes.csv": generateLabelledNotes(3) })]);
  const expectedNotes = await exportRowsWithCli(studyPath, "notes");
  const largeRows = Array.from({ length: 1500 }, (_, id) => `${id},${id} ${generateRandomText(45_000)}`);
  const running = runCli([
    "import",
    studyPath,
    writeTempFiles({ "notes.csv": `note_id,text\n${largeRows.join("\n")}` }),
  ]);
  await vi.waitUntil(() => (statSync(join(studyPath, "texts"), { throwIfNoEntry: false })?.size ?? 0) > 1e6, {
    timeout: 60_000,
    interval: 5,
  });
  running.child.kill("SIGKILL");
  await running;
  expect((await runCli(["cohort", studyPath])).stderr).toContain("3 eligible notes");
  expect(await exportRowsWithCli(studyPath, "notes")).toEqual(expectedNotes);
});

test("a removed patient leaves nothing in any table, and their site's models are deleted", async () => {
  const { notes, admissions } = generateSampleTables(120);
  const removedId = "synthetic-p0002";
  const markedNotes = notes.map((note) =>
    note.patient_id === removedId ? { ...note, text: note.text.replace("The patient", "Zebrafinch") } : note,
  );
  const stages = await StageRunner.createWithImport({ "notes.csv": markedNotes, "admissions.csv": admissions });
  await stages.summarize();
  await stages.train();
  await indexNotes(stages.db, new ProgressReporter());
  const countSearchMatches = () =>
    queryCount(stages.db, "SELECT count(*) FROM search WHERE search MATCH ?", buildSearchQuery('"zebra* (aged'));
  expect([countUnindexedTexts(stages.db), countSearchMatches()]).toEqual([
    0,
    markedNotes.filter(({ patient_id }) => patient_id === removedId).length,
  ]);

  await removePatient(stages.study, { patient: removedId }, new ProgressReporter());
  const tables = stages.db.prepare<[], string>("SELECT name FROM sqlite_schema WHERE type = 'table'").pluck().all();
  const databaseDump = tables
    .flatMap((name) => stages.db.prepare<[], unknown[]>(`SELECT * FROM ${name}`).raw().all())
    .join();
  expect([
    databaseDump.includes("synthetic-p0003"),
    /synthetic-p0002|ebrafinch/.test(databaseDump),
    countSearchMatches(),
  ]).toEqual([true, false, 0]);
  expect(new Set(stages.getMetrics().results.map(({ site }) => site)).size).toBe(1);
  await expect(removePatient(stages.study, { patient: removedId }, new ProgressReporter())).rejects.toThrow(
    /no patient/,
  );
});
