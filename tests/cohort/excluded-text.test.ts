import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { cohortOverviewSetting } from "../../main/cohort/cohort-repository.ts";
import { trimPadding } from "../../main/cohort/excluded-text/boilerplate-matching.ts";
import { mineBoilerplate } from "../../main/cohort/excluded-text/boilerplate-mining.ts";
import { findSectionHeading } from "../../main/cohort/excluded-text/sections.ts";
import { createTextRedactor } from "../../main/cohort/excluded-text/text-redactor.ts";
import { listUserExclusions } from "../../main/cohort/excluded-text/user-exclusions.ts";
import { createModelTextFilter } from "../../main/cohort/leakage/redaction.ts";
import { getRegistryEntry, readFrozenModel } from "../../main/deployment/registry/frozen-model-repository.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { exportProtocol } from "../../main/pipeline/protocol.ts";
import { runFreeze, runReceive, runScore, runSend } from "../support/deployment.ts";
import { readModelTexts } from "../support/model-texts.ts";
import { StageRunner } from "../support/stage-runner.ts";

const COURSE = "HOSPITAL COURSE\nSettled on lithium. Slept well.";
const PLAN = "PLAN\nFollow up with outpatient psychiatrist.";
const NOTE = `${COURSE}\n\n${PLAN}`;

function excludeText(text: string, phrase: string, isSection = false): string {
  return createTextRedactor([{ id: "user", source: "user", phrase, isRedacted: true, isSection }])(text, []).text;
}

describe("a marked phrase", () => {
  test.each([
    [
      "its sentence, in any case and spacing",
      NOTE.replace("Slept", "Record\nreleased, today. Slept"),
      "RECORD RELEASED",
    ],
    [
      "each sentence that it spans",
      NOTE.replace("Slept", "Record released. Visit cancelled. Slept"),
      "released. Visit",
    ],
    ["every paragraph of an addendum", `${NOTE}\n\nADDENDUM\nFirst.\n\nRecord released.\n\nThird.`, "released"],
    ["an addendum's own headings", `${NOTE}\n\nAddendum: record released.\n\nEVENTS\nMore.\n\nPLAN\nNew.`, "released"],
    ["an addendum at the top", `ADDENDUM\nRecord released.\n\nSecond.\n\n${NOTE}`, "released"],
    [
      "an addendum between sections",
      `${COURSE}\n\nADDENDUM\nRecord released.\n\nDetails:\nMore.\n\n${PLAN}`,
      "released",
    ],
  ])("removes %s", (_, text, phrase) => expect(excludeText(text, phrase)).toBe(NOTE));

  test("matches whole words only, is not a pattern, and leaves another addendum", () => {
    expect([excludeText(NOTE, "lith"), excludeText(NOTE, "S.*d (on")]).toEqual([NOTE, NOTE]);
    const amended = `${NOTE}\n\nAddendum: the level was 0.8.`;
    expect(excludeText(`${amended}\n\nAddendum: record released.`, "released")).toBe(amended);
  });
});

describe("a marked heading", () => {
  test.each([
    "SOCIAL HISTORY\nLives alone.\n\nWork:\nCook.\nBP: 120/80",
    "Social History:\nLives alone.\nWork: cook.\n\nNo pets.",
    "Social history: lives alone.\nNo pets.",
    "Social History\nLives alone.",
  ])("removes the section %j", (section) => {
    const text = `${COURSE}\n\n${section}\n\n${PLAN}`;
    expect(excludeText(text, "social history", true)).toBe(NOTE);
    expect(findSectionHeading(text, text.indexOf("alone"))).toMatch(/^social history$/i);
  });

  test("is found where spaces stand for line breaks, and not within a sentence", () => {
    const text = "COURSE   A safety plan was made.   PLAN   Home.   ALLERGIES   None.";
    expect(excludeText(text, "plan", true)).toBe("COURSE   A safety plan was made.   ALLERGIES   None.");
  });
});

const CRISIS_SENTENCES = [
  "If you have thoughts of harming yourself, telephone the crisis line at any hour.",
  "Keep the number where you can find it, and give it to a friend.",
  "Remove spare medicines from your home before you return to it.",
];
const CRISIS_NOTICE = CRISIS_SENTENCES.join(" ");

function generateClinicalText(index: number): string {
  return `HOSPITAL COURSE\nSettled on lithium in bed ${index}. ${index % 3 ? "Slept well." : "Felt hopeless."}\n\n${PLAN}`;
}

describe("boilerplate", () => {
  /** Returns the passages of one site, whose quarters have 40 notes each. */
  function minePassages(quarterCount: number, generateText: (index: number, quarter: number) => string): string[] {
    const strata = Array.from({ length: quarterCount }, (_stratum, quarter) => ({
      site: "a",
      year: Math.floor(quarter / 4),
      noteCount: 40,
      notes: Array.from({ length: 40 }, (_note, index) => ({
        patientId: `${quarter} ${index}`,
        text: generateText(index, quarter),
      })),
    }));
    return mineBoilerplate(strata).map(({ text }) => text);
  }

  test.each<[string, (text: string, index: number) => string]>([
    ["in a paragraph of its own", (text) => `${text}\n\n${CRISIS_NOTICE}`],
    ["under a heading", (text) => `${text}\n\nCRISIS PLAN\n${CRISIS_NOTICE}`],
    ["on the line after the plan", (text) => `${text}\n${CRISIS_NOTICE}`],
    ["in short paragraphs", (text) => [text, ...CRISIS_SENTENCES].join("\n\n")],
    ["in a note without line breaks", (text) => `${text} ${CRISIS_NOTICE}`.replaceAll(/\s+/g, " ")],
    [
      "wrapped in two ways",
      (text, index) =>
        `${text}\n\n${CRISIS_NOTICE.replaceAll(index % 2 ? " at " : " it ", (word) => `\n${word.trimStart()}`)}`,
    ],
  ])("is found %s, without the routine plan before it", (_, addNotice) =>
    expect(minePassages(1, (index) => addNotice(generateClinicalText(index), index))).toEqual([CRISIS_NOTICE]),
  );

  test("must be long, and in most notes of some period", () => {
    const random = new SeededRandom("boilerplate");
    const addNoticeIf = (condition: boolean, index: number, notice = CRISIS_NOTICE) =>
      generateClinicalText(index) + (condition ? `\n\n${notice}` : "");
    expect(minePassages(8, (index, quarter) => addNoticeIf(quarter === 5, index))).toEqual([CRISIS_NOTICE]);
    expect(minePassages(8, (index) => addNoticeIf(random.nextBoolean(0.4), index))).toEqual([]);
    expect(minePassages(1, (index) => addNoticeIf(true, index, CRISIS_SENTENCES.slice(1).join(" ")))).toEqual([]);
  });

  test("is not a passage that a few patients' notes copy forward", () => {
    const notes = Array.from({ length: 60 }, (_, index) => ({ patientId: `p${index % 10}`, text: CRISIS_NOTICE }));
    expect(mineBoilerplate([{ site: "a", year: null, noteCount: 60, notes }])).toEqual([]);
  });

  test("includes padding, whose removal changes no word or number", async () => {
    expect(trimPadding(`A${" ".repeat(40)}B  \n\n\n\n${"=".repeat(70)}\n- - - - - - - C ___ protein ++++ 100000`)).toBe(
      "A   B\n\n===\n- - - C ___ protein ++++ 100000",
    );
    const textArbitrary = fc.string({ unit: fc.constantFrom("a", "0", ".", "-", " ", "\n", "    ", "----") });
    const listWords = (text: string) => text.match(/\w+/g);
    await fc.assert(
      fc.property(textArbitrary, (text) => {
        expect(listWords(trimPadding(text))).toEqual(listWords(text));
      }),
      { seed: 1 },
    );
  });
});

describe("a study", () => {
  const NOTE_COUNT = 120;
  const AMENDMENT = "Record released to outside facility.";
  /** Each of its words is common, so only its patient count shows that it is private. */
  const PRIVATE_SENTENCE = "Slept outside home.";
  const cleanTexts = new Map(
    Array.from({ length: NOTE_COUNT }, (_, index) => [`n${index}`, generateClinicalText(index)]),
  );

  async function createStudy(): Promise<StageRunner> {
    const notes = Array.from(cleanTexts, ([note_id, text], index) => ({
      note_id,
      patient_id: `p${index}`,
      label: Number(index % 3 === 0),
      text: [text, CRISIS_NOTICE, index % 4 === 0 && AMENDMENT, index === 1 && PRIVATE_SENTENCE]
        .filter(Boolean)
        .join("\n\n"),
    }));
    const stages = await StageRunner.createWithImport({ "notes.csv": notes });
    // The label is imported, so its perfect predictor is reported and not redacted.
    await stages.buildCohort();
    return stages;
  }

  test("offers boilerplate, and skips it and the user's text on request", async () => {
    const stages = await createStudy();
    const originalTexts = readModelTexts(stages);
    expect(originalTexts.get("n2")).toContain(CRISIS_NOTICE);
    const { tokenCount, savedTokenCount } = cohortOverviewSetting.read(stages.db)!.boilerplateSaving!;
    // The notice has 39 words, and the rest of a note about 20.
    expect(savedTokenCount / tokenCount).toBeCloseTo(0.62, 1);
    await stages.summarize();
    await stages.train({ inputs: ["full"] });

    const messages = await stages.runJob({ kind: "cohort", exclude: ["record released", PRIVATE_SENTENCE] });
    expect(messages.join()).toMatch(/removed from 31 notes.*would save/);
    expect(messages.join() + JSON.stringify(exportProtocol(stages.db))).not.toMatch(/released|outside|crisis/i);
    expect(stages.listStaleModels()).toEqual(["svm"]);
    await expect(stages.train()).rejects.toThrow("changed in 31 notes");
    await stages.buildCohort({ boilerplate: "skip" });
    expect(readModelTexts(stages)).toEqual(cleanTexts);
    expect(createModelTextFilter(stages.db)(`${NOTE}\n\n${CRISIS_NOTICE}\n\n${AMENDMENT}`, null)).toBe(NOTE);

    await expect(stages.runJob({ kind: "cohort", exclude: ["lithium", "zebra"] })).rejects.toThrow("text 2 of 2");
    await expect(stages.runJob({ kind: "cohort", include: ["lithium"] })).rejects.toThrow("nothing was changed");
    await stages.runJob({ kind: "cohort", include: ["Record  Released", PRIVATE_SENTENCE, "the crisis line"] });
    expect(readModelTexts(stages)).toEqual(originalTexts);
    expect(stages.listStaleModels()).toEqual([]);
  });

  test("freezes and sends a model that skips the same text, without a text of few patients", async () => {
    const stages = await createStudy();
    await stages.runJob({ kind: "cohort", boilerplate: "skip", exclude: ["record released", PRIVATE_SENTENCE] });
    await stages.train({ classifiers: ["logistic"], inputs: ["full"] });
    await runFreeze(stages, "first");
    const receiver = new StageRunner();
    await runReceive(receiver, await runSend(stages, "first"));
    const { groups } = readFrozenModel(receiver.db, getRegistryEntry(receiver.db, "first")).redactionPolicy;
    expect(groups.flatMap(({ source, phrase }) => (source !== "leakage" && phrase) || [])).toEqual([
      "record released",
      CRISIS_NOTICE,
    ]);

    const texts = [NOTE, `${NOTE}\n\n${CRISIS_NOTICE}\n\n${AMENDMENT} Felt hopeless.`, `${NOTE} Felt hopeless.`];
    for (const site of [stages, receiver]) {
      const newNotes = texts.map((text, index) => ({ note_id: `new${index}`, patient_id: `q${index}`, text }));
      const { risks } = await runScore(site, { "new.csv": newNotes }, { frozen: "first" });
      expect(risks.get("new1")).toBe(risks.get("new0"));
      expect(risks.get("new2")).toBeGreaterThan(Number(risks.get("new0")));
    }
  });

  test("forgets a text of the user's with the only patient who had it", async () => {
    const stages = await createStudy();
    await stages.runJob({ kind: "cohort", exclude: ["record released", PRIVATE_SENTENCE] });
    await removePatient(stages.study, { patient: "p1" }, new ProgressReporter());
    expect(listUserExclusions(stages.db)).toEqual(["record released"]);
  });
});
