import { rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { NO_ID_PREFIX } from "../../main/ingest/import-options.ts";
import { findInactivePatientIds } from "../../main/ingest/removal/patient-data.ts";
import { countRemovedPatients } from "../../main/ingest/repositories/removal-repository.ts";
import { undoImport } from "../../main/ingest/undo-import.ts";
import { TEXTS_FILE } from "../../main/storage/study-directory.ts";
import { queryCount } from "../../main/storage/study.ts";
import { verifyTextFileIntegrity } from "../../main/storage/text-file.ts";
import { StageRunner } from "../support/stage-runner.ts";

const HEADER = "encounter_id,patient_id,admit_time,discharge_time";
const buildStays = (...rows: string[]) => ({ "stays.csv": [HEADER, ...rows].join("\n") });
const buildNotes = (...rows: string[]) => ({
  "notes.csv": ["note_id,patient_id,encounter_id,text", ...rows].join("\n"),
});
const countTexts = ({ db }: StageRunner) => queryCount(db, "SELECT count(*) FROM body");

async function listOutcomes(stages: StageRunner): Promise<string[]> {
  await stages.buildCohort({ dataEnd: "none" });
  return stages
    .exportRows("cohort")
    .map(({ encounter_id, patient_id, note_id, label }) => [encounter_id, patient_id, note_id, label].join(" "))
    .sort();
}

const NORTH = {
  ...buildStays("1,A,2021-01-03,2021-01-14", "2,A,2021-01-24,2021-02-04"),
  ...buildNotes("n1,A,1,North one.", "n2,A,2,North two."),
};
const SOUTH = {
  ...buildStays("2,B,2021-05-01,2021-05-09", "3,A,2021-02-10,2021-02-12"),
  ...buildNotes("n1,B,2,South one."),
};

test("an encounter ID that moves to another patient is asked about, and a prefix keeps both sites' records", async () => {
  const stages = await StageRunner.createWithImport(NORTH);
  await expect(stages.importFiles(SOUTH)).rejects.toThrow(
    /encounter 2 · patient A in the study · patient B[^]*note n1[^]*--id-prefix/,
  );
  await stages.importFiles(SOUTH, { idPrefix: "South" });
  expect(await listOutcomes(stages)).toEqual([
    "1 A n1 1",
    "2 A n2 0",
    "South:2 South:B South:n1 0",
    "South:3 South:A  0",
  ]);
  expect((await stages.importFiles(SOUTH, { idPrefix: "South" })).at(-1)).toMatch(/study is unchanged/);

  undoImport(stages.db, 2);
  await stages.importFiles(SOUTH, { idPrefix: "South", sharedPatientIds: true });
  expect(await listOutcomes(stages)).toContain("2 A n2 1");
});

test("once a site has a prefix, every later delivery must name its site", async () => {
  const stages = await StageRunner.createWithImport(NORTH);
  await stages.importFiles(SOUTH, { idPrefix: "South", sharedPatientIds: true });
  const laterStays = buildStays("7,B,2021-05-20,2021-05-25");
  for (const files of [laterStays, buildNotes("n7,A,2,South two.")])
    await expect(stages.importFiles(files)).rejects.toThrow(/--id-prefix South[^]*--id-prefix none/);

  // The study supplies the prefix's letter case, and that patient IDs are shared.
  await stages.importFiles(laterStays, { idPrefix: "south" });
  await stages.importFiles({ "more.csv": `${HEADER}\n7,C,2021-06-01,2021-06-05` }, { idPrefix: NO_ID_PREFIX });
  expect(await listOutcomes(stages)).toEqual([
    "1 A n1 1",
    "2 A n2 1",
    "7 C  0",
    "South:2 B South:n1 1",
    "South:3 A  0",
    "South:7 B  0",
  ]);
});

test("a colon in a source's own IDs is no prefix", async () => {
  const stages = await StageRunner.createWithImport(buildStays("urn:1,A,2021-01-03,2021-01-14"));
  await stages.importFiles(buildStays("urn:2,A,2021-02-03,2021-02-14"));
  await stages.importFiles(buildStays("urn:1,A,2021-03-03,2021-03-14"), { idPrefix: "South" });
  const laterStays = buildStays("urn:3,A,2021-04-03,2021-04-14");
  await expect(stages.importFiles(laterStays)).rejects.toThrow("(--id-prefix South)");
  await expect(stages.importFiles(laterStays, { idPrefix: "South", sharedPatientIds: true })).rejects.toThrow(
    "patient IDs from South have a prefix",
  );
});

test("a note width applies to later deliveries, and an answer about whole lines does not", async () => {
  const buildSegments = (noteId: string, ...segments: string[]) => ({
    [`${noteId}.csv`]: segments.map((text, index) => ({ note_id: noteId, line: index + 1, text })),
  });
  const stages = await StageRunner.createWithImport(buildSegments("a", "Sertraline 50", "2 daily"), {
    noteRows: "lines",
  });
  const pieces = buildSegments("b", "He was started on li", "thium.");
  await expect(stages.importFiles(pieces)).rejects.toThrow("--note-width 20");
  await stages.importFiles(pieces, { noteWidth: 20 });
  await stages.importFiles(buildSegments("c", "Sertraline 50", "2 tablets, and lithi", "um."));
  expect(stages.exportRows("notes").map(({ text }) => text)).toEqual([
    "Sertraline 50\n2 daily",
    "He was started on lithium.",
    "Sertraline 50\n2 tablets, and lithium.",
  ]);
});

test("two sites with the same IDs in one table are told apart by their site column", async () => {
  const files = {
    "stays.csv": `${HEADER},site\n1,A,2021-01-03,2021-01-14,St Ann\n1,B,2021-03-01,2021-03-04,West`,
    ...buildNotes("n1,A,1,One.", "n1,B,1,Two."),
  };
  await expect(StageRunner.createWithImport(files)).rejects.toThrow('--id-prefix "{site}"');
  expect(await listOutcomes(await StageRunner.createWithImport(files, { idPrefix: "{site}" }))).toEqual([
    "St_Ann:1 St_Ann:A St_Ann:n1 0",
    "West:1 West:B West:n1 0",
  ]);
});

test("a much shorter file of the same name is asked about, unless its rows are new", async () => {
  const rows = Array.from({ length: 20 }, (_, index) => `${index},P${index},2021-01-03,2021-01-14`);
  const stages = await StageRunner.createWithImport(buildStays(...rows.slice(0, 15)));
  await expect(stages.importFiles(buildStays(...rows.slice(0, 2)))).rejects.toThrow(/13 earlier rows are missing/);
  expect((await stages.importFiles(buildStays(...rows.slice(14)))).at(-1)).toBe("This is import 2.");
});

const LATER_STAY = buildStays("E9,Pa1,2021-06-01,2021-06-09");
const LATER_NOTE = { "more.csv": "note_id,encounter_id,text\nn9,E9,Secret." };

test.for([
  ["the stay and then its note", [LATER_STAY, LATER_NOTE]],
  ["the note and then its stay", [LATER_NOTE, LATER_STAY]],
  ["a note with the ID in another letter case", [{ "more.csv": "note_id,patient_id,text\nn9,pA1,Secret." }]],
  [
    "a note under an ID that is merged later",
    [{ "more.csv": "note_id,patient_id,text\nn9,Old,Secret." }, { "merges.csv": "old,new\nOld,Pa1" }],
  ],
] as const)("a removed patient's note is not stored after importing %s", async ([, deliveries]) => {
  const stages = await StageRunner.createWithImport(buildNotes("n1,Pa1,E1,Secret.", "n2,P2,E2,Kept."));
  await stages.runJob({ kind: "remove", patient: "Pa1" });
  for (const files of deliveries) await stages.importFiles(files);
  expect([countTexts(stages), countRemovedPatients(stages.db)]).toEqual([1, 1]);
});

test("removal covers an ID's other letter cases, unless both spellings have stays", async () => {
  const stages = await StageRunner.createWithImport({
    ...buildStays("1,AB,2021-01-03,2021-01-14", "2,CD,2021-01-03,2021-01-14", "3,cd,2021-01-03,2021-01-14"),
    ...buildNotes("n1,ab,1,One.", "n2,CD,2,Two.", "n3,cd,3,Three."),
  });
  for (const patient of ["AB", "CD"]) await stages.runJob({ kind: "remove", patient });
  await stages.importFiles({ "more.csv": "note_id,patient_id,text\nn4,cd,Four." });
  expect(stages.exportRows("notes").map(({ note_id }) => note_id)).toEqual(["n3", "n4"]);
});

test("a patient with only replaced, undone or rejected rows can be found and removed", async () => {
  const kept = ["k1,K,E1,Kept.", "k2,K,E2,Kept."];
  const stages = await StageRunner.createWithImport(
    buildNotes(...kept, "a,Replaced,E3,One.", "b,Rejected,E4,Two.", "b,Rejected,E4,Three."),
  );
  await stages.importFiles(buildNotes(...kept, "b,Rejected,E4,Two.", "b,Rejected,E4,Three."), {
    missingRowPolicy: "replace",
  });
  await stages.importFiles({ "more.csv": "note_id,patient_id,text\nc,Undone,Four.\nd,,Five." });
  undoImport(stages.db, 3);
  const patientIds = ["replaced", "rejected", "undone", "d"].flatMap((id) => findInactivePatientIds(stages.db, id));
  expect(patientIds).toEqual(["Replaced", "Rejected", "Undone", "d"]);
  for (const patient of patientIds) await stages.runJob({ kind: "remove", patient });
  expect(countTexts(stages)).toBe(1);
});

test.for([
  ["overwritten", (path: string) => writeFileSync(path, Buffer.alloc(statSync(path).size))],
  ["truncated", (path: string) => truncateSync(path, 10)],
  ["missing", (path: string) => rmSync(path)],
] as const)("importing the original files repairs notes whose file is %s", async ([, damageFile]) => {
  const files = buildNotes(`n1,A,1,${"Well. ".repeat(300)}`, `n2,B,2,${"Calm. ".repeat(310)}`);
  const stages = await StageRunner.createWithImport(files);
  const notes = stages.exportRows("notes");
  damageFile(join(stages.study.directory, TEXTS_FILE));
  expect((await stages.importFiles(files)).join()).toContain("Repaired 2 notes");
  expect([verifyTextFileIntegrity(stages.db), stages.exportRows("notes")]).toEqual([true, notes]);
});
