// Validation and monitoring, end to end on the simulated hospital network.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { mean } from "simple-statistics";
import { expect, test } from "vitest";
import { combineResults } from "../../main/report/combine.ts";
import { computeAuroc } from "../../main/statistics/ranking.ts";
import { currentSummarySet } from "../../main/summarize/summary-repository.ts";
import { runFreeze, runMonitor, runReceive, runScore, runSend, runValidate } from "../support/deployment.ts";
import { createHospitalNetwork } from "../support/hospital-network.ts";
import { readCsv } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory } from "../support/temp-files.ts";

test("a frozen model is monitored and validated in its own study, and validated externally", async ({ skip }) => {
  const senderData = createHospitalNetwork(skip, { stays: "1500,1200" });
  const receiverData = createHospitalNetwork(skip, { seed: 2, stays: "300,300,300" });
  const sender = await StageRunner.createWithImport(senderData.development);
  await sender.summarize();
  await sender.train({ classifiers: ["history", "joint", "combined"] });
  await runFreeze(sender, "spring");
  await expect(runValidate(sender, "spring")).rejects.toThrow("only later stays can test it");
  await expect(runMonitor(sender)).rejects.toThrow("nothing to monitor");
  const { risks } = await runScore(sender, senderData.later);
  await sender.importFiles(senderData.later);
  expect((await runScore(sender, senderData.later)).risks).toEqual(risks);

  const validation = await runValidate(sender, "spring");
  const monitoring = await runMonitor(sender, { by: "month", top: 5 });
  await sender.buildCohort();
  const scoredRows = sender.exportRows("cohort").filter(({ note_id, excluded }) => risks.has(note_id) && !excluded);
  const lastClosedMonth = /closed periods, \S+ to (\d{4}-\d\d)/.exec(monitoring.html)![1]!;
  const laterStays = readCsv(join(senderData.later, "admissions.csv"));
  const monthByStay = new Map(laterStays.map((stay) => [stay.encounter_id, stay.discharge_time!.slice(0, 7)]));
  const labeledRows = scoredRows.filter(
    ({ encounter_id }) => monthByStay.get(String(encounter_id))! <= lastClosedMonth,
  );
  expect(labeledRows.length / scoredRows.length).toBeGreaterThan(0.6);
  const expectedAuroc = computeAuroc(
    labeledRows.map(({ note_id }) => Number(risks.get(note_id))),
    labeledRows.map(({ label }) => Number(label)),
  )!;
  expect(monitoring.results[0]).toMatchObject({
    stays: labeledRows.length,
    auroc: { mean: expect.closeTo(expectedAuroc, 3) as number },
  });
  expect(monitoring.warnings).toEqual([]);
  expect(monitoring.html).toMatch(/Following patients up changes their outcomes[^]*By period[^]*Words per note/);
  // Validation also has the last month of development stays, which had no outcomes at the time of training.
  const extraStayCount = validation.results[0]!.stays! - scoredRows.length;
  expect(extraStayCount).toBeGreaterThanOrEqual(1);
  expect(extraStayCount).toBeLessThanOrEqual(70);
  for (const { stays, readmitted } of [...validation.results, ...monitoring.results])
    expect(Math.min(readmitted!, stays! - readmitted!)).toBeGreaterThan(10);
  // The closed periods are the same under other options, and after a removal.
  const patient = String(labeledRows.find(({ split }) => split === "test")!.patient_id);
  await sender.runJob({ kind: "remove", patient });
  const out = monitoring.directory;
  expect((await sender.runJob({ kind: "monitor", out, top: 5 })).at(-1)).toContain("The files keep the figures");
  expect(readFileSync(join(out, "results.json"), "utf8")).toBe(monitoring.json);
  await expect(runValidate(sender, "spring")).rejects.toThrow(
    "differs by 1 patient from the validation report of spring",
  );
  // "P1x" is the prefix of the network's patient ids.
  expect(validation.json + validation.html + monitoring.json + monitoring.html).not.toContain("P1x");

  const receiver = await StageRunner.createWithImport(receiverData.development);
  await runReceive(receiver, await runSend(sender, "spring"));
  const externalValidation = await runValidate(receiver, "spring", { keep: "recalibrated" });
  expect(readdirSync(externalValidation.directory)).toEqual(
    expect.arrayContaining(["report.html", "report.pdf", "results.json", "tables.xlsx"]),
  );
  await expect(runMonitor(sender, { out: externalValidation.directory })).rejects.toThrow(
    "contains a validation report",
  );
  await expect(runValidate(sender, "spring", { out: externalValidation.directory })).rejects.toThrow("another study's");
  expect(currentSummarySet.read(receiver.db)).toBeUndefined();
  const { risks: receiverRisks } = await runScore(receiver, receiverData.development);
  const { risks: senderRisks } = await runScore(sender, receiverData.development);
  for (const [noteId, risk] of senderRisks) expect(receiverRisks.get(noteId)).toBeCloseTo(Number(risk), 3);
  await receiver.buildCohort();
  const eligibleRows = receiver.exportRows("cohort").filter(({ excluded }) => !excluded);
  const computeMeanRisk = (riskByNoteId: typeof risks) =>
    mean(eligibleRows.map(({ note_id }) => Number(riskByNoteId.get(note_id))));
  expect(externalValidation.results[0]).toMatchObject({
    site: "all",
    stays: eligibleRows.length,
    expected: { mean: expect.closeTo(computeMeanRisk(receiverRisks), 3) as number },
  });
  const { risks: recalibratedRisks } = await runScore(receiver, receiverData.development, { frozen: "recalibrated" });
  expect(computeMeanRisk(recalibratedRisks)).toBeCloseTo(externalValidation.results[0]!.observed.mean!, 3);
  expect([...recalibratedRisks.keys()]).toEqual([...receiverRisks.keys()]);

  const outputDirectory = createTempDirectory();
  const paths = [validation, externalValidation].map(({ directory }) => join(directory, "results.json"));
  await combineResults({ paths, outputDirectory });
  expect(readdirSync(outputDirectory)).toContain("report.html");
});

test("a shift of 0.9 in the log odds raises a drift warning, and a challenger is compared on held-out stays", async ({
  skip,
}) => {
  const { development, later } = createHospitalNetwork(skip, { stays: "2200,1600", drift: 0.9 });
  const stages = await StageRunner.createWithImport(development);
  await stages.train({ classifiers: ["history"] });
  await runFreeze(stages, "spring");
  const truncatedNotes = readCsv(join(later, "notes.csv")).map((note) => ({ ...note, text: note.text!.slice(0, 500) }));
  await runScore(
    stages,
    { "notes.csv": truncatedNotes, "admissions.csv": readCsv(join(later, "admissions.csv")) },
    { truncatedNotes: "keep" },
  );
  await stages.importFiles(later);

  const { getResult } = await runValidate(stages, "spring");
  const original = getResult("all");
  const recalibrated = getResult("recalibrated");
  expect(original.observed_expected.interval![0]).toBeGreaterThan(1.2);
  expect(recalibrated.observed_expected.mean).toBeCloseTo(1, 1);
  expect(recalibrated.auroc.mean).toBe(original.auroc.mean);
  expect(getResult("new").stays! + getResult("returning").stays!).toBe(original.stays);

  await stages.train({ classifiers: ["joint"] });
  await runFreeze(stages, "autumn", { model: "joint" });
  const { warnings, results } = await runMonitor(stages);
  expect(warnings).toMatchObject([
    { kind: "drift", text: expect.stringContaining("more patients were readmitted") as string },
    { kind: "notes_changed", text: expect.stringContaining("differ in length") as string },
  ]);
  const [champion, challenger] = results.filter(({ group }) => group === "compared");
  expect(champion!.model).toBe("spring");
  expect(challenger).toMatchObject({ model: "autumn", stays: champion!.stays });
  // The challenger was trained on all but the test split, which is a fifth of the patients.
  expect(champion!.stays! / results[0]!.stays!).toBeCloseTo(0.2, 0.7);
});
