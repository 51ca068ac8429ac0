import { expect, test } from "vitest";
import { DisclosureControl } from "../../main/evaluate/disclosure.ts";
import type { LearningCurve } from "../../main/evaluate/learning-curve.ts";
import type { RefitDesign } from "../../main/evaluate/refit.ts";
import { previewImport } from "../../main/ingest/import-preview.ts";
import { formatEpochDay, toEpochDay } from "../../main/lib/calendar.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { type DisclosedStudy, discloseStudy } from "../../main/report/disclosure/disclosed-study.ts";
import { findRefit } from "../../main/report/disclosure/refits.ts";
import { discloseStudyPeriod } from "../../main/report/disclosure/time.ts";
import { screenReportCache } from "../../main/report/report-settings.ts";
import { buildLearningCurvesSection } from "../../main/report/sections/learning-curves.ts";
import { readStudyData } from "../../main/report/study-data.ts";
import { buildStudyReport } from "../../main/report/study-report.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles } from "../support/temp-files.ts";

/** Trains History and Joint, and evaluates them as the Evaluate screen does. */
async function evaluateStudy(stays: object[], notes: object[], customColumns?: string[]) {
  const directory = writeTempFiles({ "admissions.csv": stays, "notes.csv": notes });
  const mappings = (await previewImport({ paths: [directory] })).groups.flatMap(({ mapping }) =>
    mapping?.kind === "stays" ? [{ ...mapping, customColumns }] : [],
  );
  const stages = await StageRunner.createWithImport(directory, { mappings });
  await stages.train({ classifiers: ["history", "joint"] });
  await stages.runJob({ kind: "report" });
  const data = readStudyData(stages.db);
  return { stages, data, screen: discloseStudy(data, "screen"), shared: discloseStudy(data, "shared") };
}

function formatSection(study: DisclosedStudy, sectionId: string): string {
  return JSON.stringify(buildStudyReport(study).sections.find(({ id }) => id === sectionId));
}

function getTextGain({ refits }: DisclosedStudy, design: RefitDesign, site: string | null): number {
  const { joint, history } = findRefit(refits, design, site)!;
  return joint!.mean - history!.mean;
}

/** States the note's risk factor in words that no other note has. */
function rewordNote<Note extends { text: string }>(note: Note): Note {
  return { ...note, text: note.text.replace("relapse", "setback").replace("stable", "settled") };
}

test("a site that is left out gains nothing from words that only it uses", async () => {
  const { stays, notes } = simulateHospitals({ East: 900, West: 900 }, { text: 1.6 });
  const { shared } = await evaluateStudy(
    stays,
    notes.map((note) => (note.patient_id.startsWith("West") ? rewordNote(note) : note)),
  );
  expect(getTextGain(shared, "study_split", "West")).toBeGreaterThan(0.06);
  expect(getTextGain(shared, "other_sites", "West")).toBeLessThan(0.03);
  // Without sampling, the reference refit is the study's own model.
  const { auroc } = shared.evaluations[1]!.modelMetrics.find(({ model }) => model === "joint")!;
  expect(findRefit(shared.refits, "study_split", "West")!.joint!.mean).toBeCloseTo(auroc.mean!, 2);
});

test("the temporal validation gains nothing from later wording, and years and outcomes have their true counts", async () => {
  const { stays, notes } = simulateHospitals({ East: 1500 }, { text: 1.6 });
  const { screen, shared, data } = await evaluateStudy(
    stays,
    notes.map((note, index) => (stays[index]!.discharge_time >= "2020-12" ? rewordNote(note) : note)),
  );
  expect(shared).toMatchObject({ temporalStartQuarter: "2021-Q1", studyPeriod: { firstQuarter: "2019-Q2" } });
  expect(getTextGain(shared, "study_split", "East")).toBeGreaterThan(0.06);
  expect(getTextGain(shared, "temporal", "East")).toBeLessThan(0.03);

  const gapsInDays = notes.map((_, index) => {
    const [stay, nextStay] = stays.slice(index);
    return stay!.patient_id === nextStay!.patient_id
      ? toEpochDay(nextStay!.admit_time) - toEpochDay(stay!.discharge_time)
      : Infinity;
  });
  const gapsOf2020 = gapsInDays.filter((_, index) => stays[index]!.discharge_time.startsWith("2020"));
  expect(screen.yearlyResults.find(({ firstYear }) => firstYear === 2020)).toMatchObject({
    noteCount: gapsOf2020.length,
    positiveCount: gapsOf2020.filter((gap) => gap <= 30).length,
    auroc: { firstYear: 2020, lastYear: 2020 },
  });
  const testNoteIds = new Set(data.evaluations[0]!.notes.map(({ note_id }) => note_id));
  const testGaps = gapsInDays.filter((_, index) => testNoteIds.has(notes[index]!.note_id));
  expect(
    screen.outcomeResults.map(({ rules, counts }) => [rules.window, rules.outcome, counts?.positiveCount]),
  ).toEqual(
    [
      [30, "any"],
      [7, "any"],
      [90, "any"],
      [30, "psychiatric"],
    ].map(([window, outcome]) => [window, outcome, testGaps.filter((gap) => gap <= Number(window)).length]),
  );
  expect(shared.warnings.map(({ kind }) => kind)).not.toContain("selection_bias");
  for (const variable of ["Stays in the past year", "Length of stay", "Discharge against advice"])
    expect(formatSection(shared, "cohort")).toContain(`["${variable}",`);
});

test("late signing that depends on the outcome gives a warning with both rates, and results with the late notes", async () => {
  const { stays, notes } = simulateHospitals({ East: 1500 });
  const random = new SeededRandom("late signing");
  const rows = notes.map((note, index) => {
    const isReadmitted = stays[index + 1]!.patient_id === note.patient_id;
    const isLate = random.nextBoolean(isReadmitted ? 0.65 : 0.3);
    const filed = formatEpochDay(toEpochDay(stays[index]!.discharge_time) + (isLate ? 9 : 0));
    return { note: { ...note, filed }, isReadmitted, isLate };
  });
  const { screen, shared } = await evaluateStudy(
    stays,
    rows.map(({ note }) => note),
  );
  const formatRate = (isLate: boolean) => {
    const group = rows.filter((row) => row.isLate === isLate);
    return `${Math.round((100 * group.filter(({ isReadmitted }) => isReadmitted).length) / group.length)}%`;
  };
  expect(screen.warnings.find(({ kind }) => kind === "selection_bias")?.text).toContain(
    `rate is ${formatRate(true)}, against ${formatRate(false)} for the included stays`,
  );
  expect(formatSection(shared, "findings")).toMatch(/Selection bias.*\d+%, against \d+%/);

  const [timely, beforeReturn, all] = (["timely_notes", "late_notes_before_return", "late_notes"] as const).map(
    (design) => findRefit(screen.refits, design, null)!.counts!,
  );
  expect(timely!.noteCount).toBe(screen.evaluations[0]!.noteCount);
  expect(all!.positiveCount).toBeGreaterThan(beforeReturn!.positiveCount);
  expect(beforeReturn!.positiveCount).toBeGreaterThan(2 * timely!.positiveCount);
  expect(formatSection(shared, "sensitivity")).toContain("With the late notes");
});

test("page 1 compares the selected model with the hospital's score, and qualifies a gain that one phrase carries", async () => {
  const { stays, notes, truth } = simulateHospitals({ East: 1500 }, { text: 0 });
  const random = new SeededRandom("scores");
  const scoredStays = stays.map((stay, index) => {
    const risk = truth.get(`n-${stay.encounter_id}`)?.risk ?? 0;
    return {
      ...stay,
      lace: index % 4 === 0 ? "" : Math.round(10 * risk + 4 * random.nextGaussian()),
      function_score: Math.round(80 - 100 * risk + 5 * random.nextGaussian()),
      bed_number: random.nextInteger(1, 40),
    };
  });
  const amendedNotes = notes.map((note, index) => {
    const isAmended = random.nextBoolean(stays[index + 1]!.patient_id === note.patient_id ? 0.55 : 0.06);
    return isAmended ? { ...note, text: `${note.text}\n\nRecord released on request.` } : note;
  });
  const { stages, shared } = await evaluateStudy(scoredStays, amendedNotes, ["lace", "function_score", "bed_number"]);
  expect(shared.hospitalScores).toMatchObject([{ column: "function_score" }, { column: "lace", verdict: "yes" }]);
  // A scale on which a low value means a high risk is reversed.
  expect(shared.hospitalScores[0]!.scoreAuroc).toBeGreaterThan(0.55);
  expect(shared.hospitalScores[1]!.noteCount).toBeCloseTo(0.75 * shared.evaluations[0]!.noteCount, -2);
  const findings = formatSection(shared, "findings");
  expect(findings).toContain("The selected model beats the hospital's lace");
  expect(findings).toContain("Yes, pending review");
  expect(findings).not.toContain("released");
  expect(shared.warnings.map(({ kind }) => kind)).toContain("unreviewed_phrase");
  expect(screenReportCache.getStatus(stages.db)).toBe("current");
});

test("the shared study period leaves out the few patients at either end", () => {
  const dates = ["1998-05-01", ...Array<string>(30).fill("2021-02-01"), "2030-01-01"];
  const notes = dates.map((date, index) => ({ patient_id: String(index), label: 0, dischargeDay: toEpochDay(date) }));
  expect([false, true].map((isEnabled) => discloseStudyPeriod(notes, new DisclosureControl(isEnabled)))).toEqual([
    { firstQuarter: "1998-Q2", lastQuarter: "2030-Q1" },
    { firstQuarter: "2021-Q1", lastQuarter: "2021-Q1" },
  ]);
});

test.for([
  [0.62, "Plateau"],
  [0.7, "No advice"],
] as const)("a learning curve at 0.60, beside a selected model at %f, says %s", ([selectedAuroc, expectedText]) => {
  const curve: LearningCurve = {
    site: "East",
    input: "full",
    points: [500, 1000].map((notes) => ({ notes, mean: 0.6, interval: [0.56, 0.64] })),
    gain: { mean: 0, interval: [-0.01, 0.01] },
    coded_fields: false,
    selected_auroc: selectedAuroc,
  };
  expect(JSON.stringify(buildLearningCurvesSection({ learningCurves: [curve] }))).toContain(`"${expectedText}`);
});
