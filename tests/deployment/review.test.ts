import { expect, test } from "vitest";
import { listRuns } from "../../main/classify/run-repository.ts";
import { splitAtPassages } from "../../main/deployment/review/passage-highlights.ts";
import { countUnreviewedPhrases, setPhraseKept } from "../../main/deployment/review/phrase-decisions.ts";
import { minePhrases } from "../../main/deployment/review/phrase-mining.ts";
import { getRetrainingSettings } from "../../main/deployment/review/retraining.ts";
import { errorReviewCache, phraseReviewCache } from "../../main/deployment/review/review-repository.ts";
import { compareRuns, listComparisonChoices } from "../../main/deployment/review/run-comparison.ts";
import { TokenizedCorpus } from "../../main/deployment/review/tokenized-corpus.ts";
import { previewImport } from "../../main/ingest/import-preview.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { computeAuroc } from "../../main/statistics/ranking.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles } from "../support/temp-files.ts";

/** The amendment has two sentences, a date that varies, and words that other sentences have too. */
async function createAmendedStudy(): Promise<StageRunner> {
  const { files, stays, notes } = simulateHospitals({ East: 1200 }, { text: 0 });
  const random = new SeededRandom("amendments");
  const amendedNotes = notes.map((note, index) => {
    const isReadmitted = stays[index + 1]!.patient_id === stays[index]!.patient_id;
    const amendment = `\n\nChart copy sent by fax, batch ${random.nextInteger(10, 99)}. Home visit not kept.`;
    return { ...note, text: note.text + (random.nextBoolean(isReadmitted ? 0.4 : 0.05) ? amendment : "") };
  });
  const stages = await StageRunner.createWithImport({ ...files, "notes.csv": amendedNotes });
  await stages.train({ classifiers: ["history", "joint"] });
  return stages;
}

test("an amendment needs review until it is kept or excluded, and excluding it removes the gain of text", async () => {
  const stages = await createAmendedStudy();
  const { db } = stages;
  await stages.runJob({ kind: "review" });
  const dominantPhrases = phraseReviewCache.read(db)!.phrases.filter(({ isDominant }) => isDominant);
  expect(dominantPhrases.map(({ texts }) => texts.toSorted())).toEqual([
    ["Chart copy sent by fax, batch", "Home visit not kept"],
  ]);
  expect(countUnreviewedPhrases(db)).toBe(1);

  setPhraseKept(db, "SENT BY FAX", true);
  expect(countUnreviewedPhrases(db)).toBe(0);
  setPhraseKept(db, "home visit not kept.", false);
  expect(countUnreviewedPhrases(db)).toBe(1);
  expect(() => setPhraseKept(db, "no such words", true)).toThrow("not one of");

  const { train } = getRetrainingSettings(db);
  await stages.runJob({ kind: "cohort", exclude: dominantPhrases[0]!.texts });
  await stages.train(train);
  await stages.runJob({ kind: "review" });
  const { auroc, baselineAuroc, previous } = phraseReviewCache.read(db)!;
  expect(countUnreviewedPhrases(db)).toBe(0);
  expect(previous!.auroc - previous!.baselineAuroc!).toBeGreaterThan(0.05);
  expect(auroc - baselineAuroc!).toBeLessThan(0.02);
});

test("a clinical risk factor is a strong phrase and needs no review, and the errors are outside the test split", async () => {
  const { files, notes } = simulateHospitals({ East: 900, West: 400 }, { text: 0.7 });
  const stages = await StageRunner.createWithImport(files);
  const { db } = stages;
  await stages.train({ classifiers: ["history", "joint"] });
  await stages.runJob({ kind: "review", top: 4 });
  expect(phraseReviewCache.read(db)!.phrases[0]!.texts[0]).toMatch(/^(relapse|stable)$/);
  expect(countUnreviewedPhrases(db)).toBe(0);

  const cohortRows = new Map(stages.exportRows("cohort").map((row) => [row.note_id, row]));
  const { errors } = errorReviewCache.read(db)!;
  expect(errors.map(({ noteId }) => cohortRows.get(noteId)!.label)).toEqual([1, 1, 1, 1, 0, 0, 0, 0]);
  for (const { noteId, split, kind, heldOutRisk } of errors) {
    expect(cohortRows.get(noteId)!.split).toBe(split);
    expect(heldOutRisk > 0.3).toBe(kind === "false_alarm");
  }
  const textByNoteId = new Map(notes.map(({ note_id, text }) => [note_id, text]));
  const highlights = errors.flatMap(({ noteId, passages }) =>
    passages.map(({ text }) => [text, textByNoteId.get(noteId)]),
  );
  expect(highlights.length).toBeGreaterThan(0);
  for (const [passage, onlySentence] of highlights) expect(passage).toBe(onlySentence);

  const testRow = cohortRows.values().find(({ split }) => split === "test")!;
  await removePatient(stages.study, { patient: String(testRow.patient_id) }, new ProgressReporter());
  expect([phraseReviewCache.read(db), errorReviewCache.read(db)]).toEqual([undefined, undefined]);
});

test("compare pairs any two runs: current, archived, replaced, or the hospital's own score", async () => {
  const random = new SeededRandom("lace");
  const notes = generateLabelledNotes(300, { signal: 0.75 }).map((note) => ({
    ...note,
    lace: random.nextFloat() ** (note.label ? 0.7 : 1.4),
    text: `${note.text}\n\nThe patient slept well.`,
  }));
  const directory = writeTempFiles({ "notes.csv": notes });
  const { mapping } = (await previewImport({ paths: [directory] })).groups[0]!;
  const stages = await StageRunner.createWithImport(directory, {
    mappings: [{ ...mapping!, customColumns: ["lace"] }],
  });
  const { db } = stages;
  const compare = (first: string, second: string, usesTestSplit = false) =>
    compareRuns(db, { first, second, test: usesTestSplit }).sites[0]!;
  await stages.summarize();
  await stages.train({ classifiers: ["svm", "logistic"], inputs: ["plain"] });
  const { estimate, noteCount } = compare("svm:plain", "logistic:plain", true);
  const testRows = stages.exportRows("predictions").filter(({ model, split }) => model === "svm" && split === "test");
  expect(noteCount).toBe(testRows.length);
  expect(estimate!.firstAuroc).toBeCloseTo(
    computeAuroc(
      testRows.map(({ probability }) => Number(probability)),
      testRows.map(({ label }) => Number(label)),
    )!,
    9,
  );
  const initial = compare("svm:plain", "logistic:plain");
  expect(initial.noteCount).toBe(notes.length - testRows.length);

  await stages.summarize({ maxTokens: 6 });
  await stages.train({ classifiers: ["svm"], inputs: ["plain"] });
  expect(listRuns(db).map(({ model, input }) => `${model}:${input}`)).toEqual(["logistic:plain", "svm:plain"]);
  expect(listComparisonChoices(db).map(({ title }) => title)).toEqual([
    "SVM, plain",
    "Logistic, plain (archived)",
    "SVM, plain (previous)",
    "The hospital's lace",
  ]);
  expect(compare("svm:plain@previous", "logistic:plain").estimate!.difference).toBe(initial.estimate!.difference);
  expect(compare("score:lace", "svm:plain").estimate!.firstAuroc).toBeGreaterThan(0.6);
  expect(() => compare("svm:full", "svm:plain")).toThrow("Choose svm:plain,");

  await stages.buildCohort({ window: 90 });
  expect(() => compare("svm:plain", "logistic:plain")).toThrow("another outcome");
});

test("a phrase in most notes is not grouped with other common words", () => {
  const texts = Array.from(
    { length: 200 },
    (_, index) => `${index % 5 ? "Lives with family" : ""}. ${index % 11 ? "Slept" : "Ate"}.`,
  );
  const scores = Float64Array.from(texts, (text) => (text.startsWith("Lives") ? -0.2 : 0.8));
  const phrases = minePhrases(new TokenizedCorpus(texts), scores, ({ length }) => length > 10);
  expect(phrases.map(({ parts }) => parts.map(({ wordIds }) => wordIds.length))).toEqual([[3]]);
  expect(phrases[0]!.effect).toBeCloseTo(-1);
});

test("highlighting treats a passage as text, and keeps the whole note", () => {
  const passages = [{ kind: "sentence" as const, text: "Mood (low)*.", effect: 0.1 }];
  const text = "Mood low. Mood (low)*. Slept.";
  expect(splitAtPassages(text, passages)).toEqual([
    { text: "Mood low. ", effect: undefined },
    { text: "Mood (low)*.", effect: 0.1 },
    { text: " Slept.", effect: undefined },
  ]);
});
