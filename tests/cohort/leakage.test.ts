import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { cohortOverviewSetting } from "../../main/cohort/cohort-repository.ts";
import { attributePassages } from "../../main/cohort/leakage/group-selection.ts";
import { getRedactionPolicy, createNoteRedactor } from "../../main/cohort/leakage/redaction.ts";
import { matchLeakageRules } from "../../main/cohort/leakage/rule-matching.ts";
import { removeSpans } from "../../main/cohort/leakage/text-spans.ts";
import { listNoteMetadata } from "../../main/cohort/source-record-repository.ts";
import { getPatientSplit } from "../../main/cohort/splits.ts";
import { createTextReader } from "../../main/ingest/repositories/record-repository.ts";
import { formatEpochDay, toEpochDay } from "../../main/lib/calendar.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { queryCount } from "../../main/storage/study.ts";
import { readModelTexts } from "../support/model-texts.ts";
import { requireSharedPath } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";

const DISCHARGE_DAY = toEpochDay("2021-03-20");
const CLEAN_NOTE =
  "HOSPITAL COURSE\nAdmitted on 2021-03-10 with mania. Settled on lithium.\n\nPLAN\nHome with her sister.";

function redactByRules(text: string): string {
  const spans = attributePassages(matchLeakageRules(text, DISCHARGE_DAY, null), [
    { id: "dated" },
    { id: "addendum" },
    { id: "admission" },
  ]);
  return spans.length > 0 ? removeSpans(text, spans) : text;
}

describe("the built-in rules", () => {
  test.each([
    "\n\nADDENDUM\nThe patient came back and was readmitted on 2021-03-29.",
    "\n\nAddendum (4/2/2021): Pt re-presented to the ED, agitated. Olanzapine was restarted.",
    "\n\nLATE ENTRY\n\nShe was rehospitalized after stopping lithium.",
    "\n\nADDENDUM\nShe was readmitted on 2021-03-29.\n\nShe had stopped lithium.\n\nPLAN\nRestart it.",
    "\n\nADDENDUM\nHer sister telephoned.\n\nShe was rehospitalized after stopping lithium.",
    "\n\nUPDATE:\nPresented in crisis nine days after discharge.",
    "\n\nAddendum: Dr. Lee notes that she has not been readmitted.",
    "\n\nOn April 3rd she was brought in by the police. She had stopped her tablets.",
    "\n\nEVENTS\nDetained under section 2 on 28 March 2021.",
    " She missed her follow-up appointment and was admitted again on 25/03/2021.",
    " Readmission date: 02-Apr-21",
    "\nPATIENT READMITTED 3/29/21",
    " She was back in hospital on 3/29.",
    " She was readmitted within a week of this discharge.",
    " She was seen in the emergency room and kept\novernight on March 30, 2021.",
  ])("redact %j without a trace", (leak) => expect(redactByRules(CLEAN_NOTE + leak)).toBe(CLEAN_NOTE));

  test("redact only the passage when it is at the start or in the middle of a note", () => {
    const leak = "Readmitted on 2021-04-01.";
    expect(redactByRules(`ADDENDUM\n${leak}\n\n${CLEAN_NOTE}`)).toBe(CLEAN_NOTE);
    expect(redactByRules(CLEAN_NOTE.replace("Settled", `${leak} Settled`))).toBe(CLEAN_NOTE);
    expect(redactByRules(CLEAN_NOTE.replace("\n\nPLAN", ` ${leak}\n\nPLAN`))).toBe(CLEAN_NOTE);
    expect(redactByRules(CLEAN_NOTE.replace("Home", `${leak} Home`))).toBe(CLEAN_NOTE);
    expect(redactByRules(`Addendum: ${leak} Mania. Went home.`)).toBe("Mania. Went home.");
  });

  test.each([
    "Readmitted last year after an overdose.",
    "She was readmitted on 2021-03-10, nine days after her last discharge.",
    "Follow-up appointment on 2021-03-29.",
    "Readmitted twice in 2019; follow-up on 2021-03-29.",
    "Return to clinic on April 2, 2021.",
    "Return to the emergency department if suicidal before 2021-04-15.",
    "She will be readmitted on 2021-04-02 for ECT.",
    "Readmission for ECT is scheduled for 2021-04-02.",
    "Admitted: 2021-03-10 Discharged: 2021-03-21",
    "Previously admitted on April 4 and in June.",
    "Admitted with pain of 7/10. DOB 04/05/65.",
    "She was admitted on 03/04/2021.",
    "Electronically signed on 2021-03-23.",
    "Addendum: the lithium level came back at 0.8 on 2021-03-22.",
    "Addendum: her risk of readmission is high.",
    "Addendum: she was also readmitted two years ago.",
    "She was readmitted after stopping lithium.",
  ])("do not match %j", (line) => expect(redactByRules(`${CLEAN_NOTE}\n\n${line}`)).toBe(`${CLEAN_NOTE}\n\n${line}`));
});

const FILLER_SENTENCES = [
  "Settled on lithium.",
  "Slept well by the second night.",
  "Readmitted last year after an overdose.",
  "She was readmitted after stopping her tablets.",
  "Lives with her sister, who is back at work.",
  "Attended groups.",
  "Denies suicidal ideation.",
  "Risk of readmission was discussed.",
];

interface SimulatedDischarge {
  patientId: string;
  isReadmitted: boolean;
  /** The date of the readmission, or on which it would have been. */
  readmissionDate: string;
  random: SeededRandom;
}

/** Returns the text to append to a discharge's note. */
type SuffixGenerator = (discharge: SimulatedDischarge) => string;

/** `cleanTexts` holds each note without its suffix, by note id. */
function generateExtract(generateSuffix: SuffixGenerator, patientCount = 400) {
  const random = new SeededRandom("outcome text");
  const stays: object[] = [];
  const notes: object[] = [];
  const cleanTexts = new Map<string, string>();
  for (let index = 0; index < patientCount; index++) {
    const patientId = `p${index}`;
    const isReadmitted = random.nextBoolean(0.25);
    const dischargeDay = DISCHARGE_DAY + random.nextInteger(0, 200);
    const readmissionDay = dischargeDay + random.nextInteger(1, 30);
    const addStay = (encounterId: string, admissionDay: number) =>
      stays.push({
        encounter_id: encounterId,
        patient_id: patientId,
        admit_time: formatEpochDay(admissionDay),
        discharge_time: formatEpochDay(admissionDay + 5),
      });
    addStay(`e${index}`, dischargeDay - 5);
    if (isReadmitted) addStay(`r${index}`, readmissionDay);
    const course = random.toShuffled(FILLER_SENTENCES).slice(0, 4).join(" ");
    const cleanText = `COURSE\n${course}\n\nPLAN\nFollow-up on ${formatEpochDay(dischargeDay + 7)}. Bed ${index}.`;
    cleanTexts.set(patientId, cleanText);
    const suffix = generateSuffix({ patientId, isReadmitted, readmissionDate: formatEpochDay(readmissionDay), random });
    notes.push({ note_id: patientId, patient_id: patientId, encounter_id: `e${index}`, text: cleanText + suffix });
  }
  return { files: { "stays.csv": stays, "notes.csv": notes }, cleanTexts };
}

async function buildStudy(generateSuffix: SuffixGenerator, patientCount?: number) {
  const { files, cleanTexts } = generateExtract(generateSuffix, patientCount);
  const stages = await StageRunner.createWithImport(files);
  return { stages, cleanTexts, messages: (await stages.buildCohort({ dataEnd: "none" })).join(" ") };
}

const getLeakageCounts = ({ db }: StageRunner) => cohortOverviewSetting.read(db)?.leakageCounts;
const generateDatedAddendum = ({ isReadmitted, readmissionDate, random }: SimulatedDischarge) =>
  isReadmitted && random.nextBoolean(0.5) ? `\n\nADDENDUM\nShe was readmitted on ${readmissionDate}.` : "";
const generateGermanAddendum = ({ isReadmitted, random }: SimulatedDischarge) =>
  isReadmitted && random.nextBoolean(0.6)
    ? `\n\nNACHTRAG\n${random.pick(["Erneut aufgenommen.", "Wieder auf Station 4."])}`
    : "";

describe("a cohort build", () => {
  test.each<[string, SuffixGenerator]>([
    ["a dated addendum", generateDatedAddendum],
    [
      "a few admissions on the exact day of the readmission",
      ({ isReadmitted, readmissionDate, random }) =>
        isReadmitted && random.nextBoolean(0.03) ? ` Admitted to County on ${readmissionDate}.` : "",
    ],
    ["wording that no rule covers", generateGermanAddendum],
    [
      "undated wording",
      ({ isReadmitted, random }) =>
        isReadmitted && random.nextBoolean(0.3)
          ? ` ${random.pick(["Has since bounced back.", "Pt is back on the ward.", "A further admission followed."])}`
          : "",
    ],
    [
      "a later date alone",
      ({ isReadmitted, readmissionDate, random }) =>
        isReadmitted && random.nextBoolean(0.3) ? ` See the chart of ${readmissionDate}.` : "",
    ],
    ["a field in every note", ({ isReadmitted }) => `\n30-day readmission: ${isReadmitted ? "Yes" : "No"}`],
    [
      "a statement of no readmission",
      ({ isReadmitted, random }) =>
        !isReadmitted && random.nextBoolean(0.5) ? " Remained well at the thirty-day call." : "",
    ],
  ])("redacts %s from every note, including test notes, and keeps the notes", async (_, generateSuffix) => {
    const { stages, cleanTexts, messages } = await buildStudy(generateSuffix);
    expect(readModelTexts(stages)).toEqual(cleanTexts);
    const leakingCount = stages
      .exportRows("notes")
      .filter(({ note_id, text }) => text !== cleanTexts.get(String(note_id))).length;
    expect(getLeakageCounts(stages)).toEqual([
      {
        site: "all",
        redacted: { noteCount: leakingCount, patientCount: leakingCount },
        retained: { noteCount: 0, patientCount: 0 },
      },
    ]);
    expect(messages).toContain(`was redacted from ${leakingCount} notes`);
  });

  test.each<[string, SuffixGenerator]>([
    ["history and appointments", () => ""],
    [
      "an unrelated later date in a few notes",
      ({ random }) => (random.nextBoolean(0.01) ? " She was admitted to County on 10/29/2021." : ""),
    ],
    [
      "a strong risk factor",
      ({ isReadmitted, random }) => (random.nextBoolean(isReadmitted ? 0.6 : 0.1) ? " Homeless." : ""),
    ],
    ["note dates that were not shifted with the stays'", ({ readmissionDate }) => ` Admitted on ${readmissionDate}.`],
    [
      "a word that is associated only with test labels",
      ({ patientId, isReadmitted }) => (isReadmitted && getPatientSplit(patientId) === "test" ? " Zebra." : ""),
    ],
  ])("finds no leakage in %s", async (_, generateSuffix) => {
    const { stages, messages } = await buildStudy(generateSuffix, 600);
    expect(getLeakageCounts(stages)).toEqual([]);
    expect(messages).not.toMatch(/leakage/i);
  });

  test("finds no leakage in real abstracts with imported labels", async ({ skip }) => {
    const stages = await StageRunner.createWithImport(join(requireSharedPath(skip, "data"), "medical-abstracts"));
    await stages.buildCohort();
    expect(getLeakageCounts(stages)).toEqual([]);
  });

  test("reports a phrase that determines an imported label, and redacts it only on request", async () => {
    const notes = Array.from({ length: 200 }, (_, index) => ({
      note_id: index,
      label: Number(index % 4 === 0),
      text: `Note ${index}. Settled.${index % 4 === 0 ? " Hopeless." : ""}`,
    }));
    const stages = await StageRunner.createWithImport({ "notes.csv": notes });
    expect((await stages.buildCohort()).join(" ")).toContain("leakage remains in 50 notes");
    const { id, phrase } = getRedactionPolicy(stages.db).groups.at(-1)!;
    expect(phrase).toBe("hopeless");
    await stages.buildCohort({ cutPassages: [id] });
    expect(readModelTexts(stages).get("4")).toBe("Note 4. Settled.");
  });

  test("gives later stages the redacted text, and an override invalidates only the affected summaries", async () => {
    const { stages } = await buildStudy(generateDatedAddendum);
    const { noteCount } = getLeakageCounts(stages)![0]!.redacted;
    await stages.summarize();
    expect(stages.exportRows("summaries")).toHaveLength(3 * 400);
    expect(JSON.stringify(stages.exportRows("summaries"))).not.toContain("readmitted on");
    await stages.train({ inputs: ["full"] });
    const getAuroc = () => stages.getMetrics().results[0]!.auroc.mean!;
    expect(getAuroc()).toBeLessThan(0.65);

    expect((await stages.buildCohort({ dataEnd: "none", keepPassages: ["dated"] })).join(" ")).toContain(
      `leakage remains in ${noteCount} notes`,
    );
    expect(stages.listStaleModels()).toEqual(["svm"]);
    await expect(stages.train()).rejects.toThrow(`changed in ${noteCount} notes`);
    expect((await stages.summarize())[0]).toContain(`Summarized ${noteCount} notes`);
    await stages.train({ inputs: ["full"] });
    expect(getAuroc()).toBeGreaterThan(0.65);
    await stages.buildCohort({ dataEnd: "none" });
    expect((await stages.summarize())[0]).toContain("Summarized 0 notes");
  });

  test("runs before summarizing a study without a cohort, so that the study can be trained", async () => {
    const stages = await StageRunner.createWithImport(generateExtract(generateDatedAddendum, 120).files);
    expect((await stages.summarize()).join(" ")).toMatch(/Summarized 120 notes.*was redacted from \d+ notes/);
    await expect(stages.train({ inputs: ["full"] })).resolves.not.toContainEqual(
      expect.stringContaining("without summaries"),
    );
  });

  test("gives a policy that redacts new notes in the same way", async () => {
    const { stages } = await buildStudy(generateGermanAddendum);
    const texts = [`${CLEAN_NOTE}\n\nNACHTRAG\nWieder da.`, `${CLEAN_NOTE} Readmitted on 2021-03-25.`, CLEAN_NOTE];
    const { db } = await StageRunner.createWithImport({ "new.csv": texts.map((text, note_id) => ({ note_id, text })) });
    const redactNote = createNoteRedactor(db, getRedactionPolicy(stages.db));
    expect(listNoteMetadata(db).map((note) => createTextReader(db)(redactNote(note, DISCHARGE_DAY).body_id))).toEqual([
      CLEAN_NOTE,
      CLEAN_NOTE,
      CLEAN_NOTE,
    ]);
  });

  test("stores a redacted text that survives an import, and is deleted with its patient", async () => {
    const { stages } = await buildStudy(
      ({ patientId, readmissionDate }) => (patientId === "p1" ? ` Readmitted on ${readmissionDate}.` : ""),
      20,
    );
    const countStoredTexts = () => queryCount(stages.db, "SELECT count(*) FROM body_text WHERE text LIKE '%Bed 1.%'");
    await stages.importFiles({ "more.csv": [{ note_id: "x", patient_id: "q", text: "Other." }] });
    expect(countStoredTexts()).toBe(2);
    await removePatient(stages.study, { patient: "p1" }, new ProgressReporter());
    expect([countStoredTexts(), queryCount(stages.db, "SELECT count(*) FROM passage")]).toEqual([0, 0]);
  });
});
