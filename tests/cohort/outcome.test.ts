import { describe, expect, test } from "vitest";
import { cohortOverviewSetting } from "../../main/cohort/cohort-repository.ts";
import type { DatedStay } from "../../main/cohort/episodes.ts";
import { getOutcomeDefinition } from "../../main/cohort/outcome.ts";
import { CohortRules } from "../../main/cohort/rules.ts";
import { formatEpochDay } from "../../main/lib/calendar.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { StageRunner } from "../support/stage-runner.ts";

const getOutcome = (rules: Partial<CohortRules>) => getOutcomeDefinition(CohortRules.parse(rules));

/** Returns a two-day stay. The index stay is discharged on day 0. */
function createStay(admissionDay: number, columns: Partial<DatedStay> = {}): DatedStay {
  return {
    encounter_id: `day ${admissionDay}`,
    patient_id: "p",
    admitted: formatEpochDay(admissionDay),
    discharged: formatEpochDay(admissionDay + 2),
    died: 0,
    ...columns,
  };
}

describe("the outcome", () => {
  const planned = { planned: 1 };
  const diesOn = (day: number) => ({ death_date: formatEpochDay(day) });

  test.each<[string, Partial<CohortRules>, DatedStay[], number | string]>([
    ["any counts a planned return", {}, [createStay(-2), createStay(14, planned)], 1],
    ["unplanned passes over it", { outcome: "unplanned" }, [createStay(-2), createStay(14, planned)], 0],
    [
      "unplanned counts a later return",
      { outcome: "unplanned" },
      [createStay(-2), createStay(14, planned), createStay(30)],
      1,
    ],
    [
      "unplanned keeps its window",
      { outcome: "unplanned" },
      [createStay(-2), createStay(14, planned), createStay(31)],
      0,
    ],
    ["a death is not counted by default", {}, [createStay(-2, diesOn(10))], 0],
    ["a death on the last day counts", { countDeaths: true }, [createStay(-2, diesOn(30))], 1],
    ["a later death does not", { countDeaths: true }, [createStay(-2, diesOn(31))], 0],
    [
      "a death in a stay that does not itself count",
      { outcome: "unplanned", countDeaths: true },
      [createStay(-2), createStay(14, { ...planned, died: 1 })],
      1,
    ],
    [
      "a death in the index stay has no label",
      { countDeaths: true },
      [createStay(-2, { died: 1 })],
      "died_in_hospital",
    ],
  ])("%s", (_, rules, stays, expected) => {
    const { label, excluded } = getOutcome(rules).labelStays(stays, { dataEnd: Infinity }).get("day -2")!;
    expect(excluded ?? label).toBe(expected);
  });

  test("has a title and a zero-shot question that follow its rules", () => {
    // Released studies have answers under this exact question.
    expect(getOutcome({}).question).toBe(
      "Will this patient be readmitted to hospital within 30 days of this discharge? Answer with one word, Yes or No.",
    );
    expect(getOutcome({ outcome: "psychiatric", window: 90 })).toMatchObject({
      title: "90-day psychiatric readmission",
      question: expect.stringContaining("for a psychiatric reason within 90 days") as string,
    });
    expect(getOutcome({ outcome: "unplanned", countDeaths: true })).toMatchObject({
      title: "30-day unplanned readmission or death",
      question: expect.stringMatching(/unplanned readmission.*or die/) as string,
    });
  });
});

/** Each patient returns once, and the first `plannedCount` of them by plan. */
function createStudy(patientCount: number, plannedCount: number): Promise<StageRunner> {
  const patientIds = Array.from({ length: patientCount }, (_, index) => `p${index}`);
  const stays = patientIds.flatMap((patient_id, index) => [
    {
      encounter_id: `${patient_id}-1`,
      patient_id,
      admit_time: "2021-01-01",
      discharge_time: "2021-01-05",
      admission_type: "Emergency",
    },
    {
      encounter_id: `${patient_id}-2`,
      patient_id,
      admit_time: "2021-01-20",
      discharge_time: "2021-06-01",
      admission_type: index < plannedCount ? "Elective" : "Emergency",
    },
  ]);
  const notes = patientIds.map((id) => ({ note_id: id, encounter_id: `${id}-1`, text: `Note of ${id}.` }));
  return StageRunner.createWithImport({ "stays.csv": stays, "notes.csv": notes });
}

describe("a cohort build", () => {
  test("asks for the outcome once, if a tenth of the readmissions are planned", async () => {
    const stages = await createStudy(110, 11);
    const question = {
      errorCode: "needs_decision",
      message: expect.stringMatching(/admission_type.*"Elective".*--outcome unplanned/) as string,
    };
    await expect(stages.buildCohort()).rejects.toMatchObject(question);
    await expect(stages.train()).rejects.toMatchObject(question);
    expect(cohortOverviewSetting.read(stages.db)).toBeUndefined();
    expect((await stages.buildCohort({ outcome: "unplanned" })).join()).toContain("99 of 110");
    await stages.buildCohort({ outcome: "any" });
    expect((await stages.runJob({ kind: "cohort" })).join()).toContain("110 of 110");
    await expect(stages.runJob({ kind: "cohort", defaults: true })).rejects.toMatchObject(question);
  });

  test("does not ask about fewer planned readmissions, nor during a patient's removal", async () => {
    await expect((await createStudy(20, 10)).buildCohort()).resolves.toBeDefined();
    const stages = await createStudy(111, 11);
    await stages.buildCohort();
    await removePatient(stages.study, { patient: "p100" }, new ProgressReporter());
    expect(stages.getSteps().cohort).toEqual({ state: "done", summary: "110 eligible notes" });
  });

  test("changes only the rules that it is given, unless it resets them", async () => {
    const stages = await createStudy(3, 0);
    const getRules = () => cohortOverviewSetting.read(stages.db)!.rules;
    const rules = { outcome: "unplanned", window: 90, countDeaths: true, ages: null, pooled: true } as const;
    await stages.runJob({ kind: "cohort", ...rules });
    await stages.runJob({ kind: "cohort" });
    expect(getRules()).toEqual(CohortRules.parse(rules));
    await stages.runJob({ kind: "cohort", pooled: false, keepPassages: ["dated"] });
    await stages.runJob({ kind: "cohort", cutPassages: ["dated"] });
    expect(getRules()).toEqual(CohortRules.parse({ ...rules, pooled: false, cutPassages: ["dated"] }));
    await stages.runJob({ kind: "cohort", defaults: true, window: 365 });
    expect(getRules()).toEqual(CohortRules.parse({ window: 365 }));
    expect(stages.getSteps().cohort).toEqual({ state: "failed", summary: "No eligible notes" });
  });
});
