import { expect, test } from "vitest";
import { getPatientSplit } from "../../main/cohort/splits.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { computeAuroc } from "../../main/statistics/ranking.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";

test("random labels give a chance AUROC, even when a patient's notes are near-duplicates", async () => {
  const random = new SeededRandom("chance");
  const generateWords = (count: number) =>
    Array.from({ length: count }, () => `w${random.nextInteger(0, 3000)}`).join(" ");
  const notes = Array.from({ length: 900 }, (_, patient) => {
    const label = Number(random.nextBoolean(0.35));
    const text = generateWords(40);
    return [0, 1, 2].map((copy) => ({
      note_id: `${patient}-${copy}`,
      patient_id: patient,
      label,
      text: `${text} ${generateWords(2)}`,
    }));
  }).flat();
  const stages = await StageRunner.createWithImport({ "notes.csv": notes });
  await stages.summarize();
  await stages.train();
  for (const { auroc: metric } of stages.getMetrics().results) expect(Math.abs(metric.mean! - 0.5)).toBeLessThan(0.1);
  const heldOutRows = stages.db
    .prepare<[], [number, number]>("SELECT held_out, label FROM prediction JOIN cohort USING (note_id) WHERE held_out")
    .raw()
    .all();
  expect(
    Math.abs(
      computeAuroc(
        heldOutRows.map(([score]) => score),
        heldOutRows.map(([, label]) => label),
      )! - 0.5,
    ),
  ).toBeLessThan(0.06);

  // Control: without grouping by patient the same notes leak, so this test can fail.
  const ungroupedStages = await StageRunner.createWithImport({
    "notes.csv": notes.map((note) => ({ ...note, patient_id: note.note_id })),
  });
  await ungroupedStages.train();
  expect(ungroupedStages.getMetrics().results[0]!.auroc.mean).toBeGreaterThan(0.9);
});

test("the test labels affect no probability, risk or model selection", async () => {
  const outcomes = [];
  for (const labelFlip of [0, 1]) {
    const notes = generateLabelledNotes(200).map((note) => ({
      ...note,
      label: getPatientSplit(note.patient_id) === "test" ? note.label ^ labelFlip : note.label,
    }));
    const stages = await StageRunner.createWithImport({ "notes.csv": notes });
    await stages.summarize();
    await stages.train();
    outcomes.push([
      stages.exportRows("predictions").map(({ probability, risk }) => [probability, risk]),
      stages.getMetrics().results.map(({ chosen }) => chosen),
    ]);
  }
  expect(outcomes[0]).toEqual(outcomes[1]);
});

test("a site with one class is skipped, and training fails if it is the only site", async () => {
  const oneClass = generateLabelledNotes(30, { site: "West" }).map((note) => ({ ...note, label: 0 }));
  const stages = await StageRunner.createWithImport({ "west.csv": oneClass });
  await expect(stages.train()).rejects.toThrow(/West is skipped: its train split has only one class/);
  await stages.importFiles({ "east.csv": generateLabelledNotes(60) });
  expect((await stages.train()).join()).toMatch(/West is skipped.*Trained SVM/);
});

test("notes without labels can be summarized, and training then names the table to import", async () => {
  const stages = await StageRunner.createWithImport({ "a.txt": "One.", "b.txt": "Two." });
  await stages.buildCohort();
  await stages.summarize();
  await expect(stages.train()).rejects.toThrow(/Import an admissions table/);
});

test("a change makes its site's results stale, and only that site is retrained", async () => {
  const east = generateLabelledNotes(60);
  const stages = await StageRunner.createWithImport({
    "east.csv": east,
    "west.csv": generateLabelledNotes(60, { site: "West" }),
  });
  await stages.summarize({ limit: 100 });
  expect((await stages.train())[0]).toBe("Excluded 20 eligible notes without summaries.");
  await stages.summarize();
  expect(() => stages.getMetrics()).toThrow(/stale/);
  await stages.train();
  await stages.importFiles({ "correction.csv": [{ ...east[0], text: "Corrected." }] });
  expect(() => stages.exportRows("predictions")).toThrow(/stale/);
  await stages.summarize();
  expect(new Set(stages.getMetrics().results.map(({ site }) => site))).toEqual(new Set(["West"]));
  expect((await stages.train()).join()).toMatch(/5 runs.*5 done before/);
});
