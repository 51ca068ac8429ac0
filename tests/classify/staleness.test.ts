import { readdirSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { BUILT_IN_MODELS, FAMILIES } from "../../main/classify/families.ts";
import { svmFamily } from "../../main/classify/families/svm.ts";
import { TrainOptions } from "../../main/classify/options.ts";
import { listRuns, deleteUnreferencedFiles } from "../../main/classify/run-repository.ts";
import { trainModels } from "../../main/classify/train.ts";
import { ScoreOptions } from "../../main/deployment/scoring/options.ts";
import { scoreBatch } from "../../main/deployment/scoring/score-batch.ts";
import { hashJson } from "../../main/lib/hash.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { deleteDerivedPatientData } from "../../main/maintenance/derived-data-removal.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { exportProtocol } from "../../main/pipeline/protocol.ts";
import { generateReport } from "../../main/report/generate-report.ts";
import { EncryptedFileStore } from "../../main/storage/encrypted-file-store.ts";
import { countRatings } from "../../main/summarize/rating-repository.ts";
import { countQualityFlags, currentSummarySet } from "../../main/summarize/summary-repository.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

const QUICK_OPTIONS = { inputs: ["plain"], seeds: 1, epochs: 1, batchSize: 64 };

async function createSummarizedStudy(
  stayCountBySite: Record<string, number> = { East: 200 },
  transformText = (text: string) => text,
) {
  const extract = simulateHospitals(stayCountBySite);
  const notes = extract.notes.map((note) => ({ ...note, text: transformText(note.text) }));
  const stages = await StageRunner.createWithImport({ ...extract.files, "notes.csv": notes });
  await stages.buildCohort();
  await stages.summarize();
  const scoreOneNote = () =>
    scoreBatch(
      stages.study,
      ScoreOptions.parse({ paths: [writeTempFiles({ "new.csv": notes.slice(0, 1) })] }),
      new ProgressReporter(),
    );
  return { ...extract, stages, scoreOneNote };
}

/** Aborts training at the first progress report that satisfies `shouldPause`, as a pause would. */
async function trainUntil(
  stages: StageRunner,
  options: Partial<TrainOptions>,
  shouldPause: (progress: ProgressReporter, detail?: string) => boolean,
) {
  const progress = new ProgressReporter();
  progress.advance = async (_, detail) => {
    if (shouldPause(progress, detail)) throw new Error("paused");
  };
  await expect(trainModels(stages.study, TrainOptions.parse(options), progress)).rejects.toThrow("paused");
}

test("rewording a method retrains nothing, and a new family version retrains its models", async () => {
  const { stages } = await createSummarizedStudy();
  await stages.train();
  const original = { ...svmFamily };
  onTestFinished(() => void Object.assign(svmFamily, original));
  vi.spyOn(svmFamily, "describe").mockReturnValue("In other words.");
  expect((await stages.train()).join()).toMatch(/0 runs.*5 done before/);
  svmFamily.version++;
  expect(stages.getSteps().train.state).toBe("stale");
  expect((await stages.train()).join()).toMatch(/: 5 runs in \d+ s\.$/);
});

test("a family's scores change only with its version", async () => {
  const { stages } = await createSummarizedStudy({ East: 300, West: 150 });
  await stages.train({ classifiers: BUILT_IN_MODELS, inputs: ["full"] });
  const fingerprints = Array.from(
    Map.groupBy(stages.exportRows("predictions"), ({ model }) => String(model)),
    ([model, rows]) => {
      const sum = rows.reduce(
        (total, { risk, note_id }) => total + Number(risk) * Number.parseInt(hashJson(note_id)[0]!, 16),
        0,
      );
      return `${model} ${FAMILIES.get(model)!.version}: ${sum.toFixed(1)}`;
    },
  );
  // If a value here changes, increase that family's version, or studies will treat their old models as current.
  expect(fingerprints).toMatchInlineSnapshot(`
    [
      "combined 2: 302.1",
      "history 2: 292.5",
      "joint 1: 303.7",
      "logistic 2: 279.6",
      "svm 1: 280.0",
    ]
  `);
});

test("every encoder option is in the model key unrounded, and a rejected command is not in the protocol", async () => {
  const { stages } = await createSummarizedStudy();
  const classifiers = [createTinyEncoder()];
  await stages.train({ ...QUICK_OPTIONS, classifiers, warmup: 0.06 });
  expect((await stages.train({ ...QUICK_OPTIONS, classifiers, warmup: 0.064 })).join()).not.toContain("done before");
  await expect(
    stages.train({ ...QUICK_OPTIONS, classifiers: [...classifiers, createTempDirectory()], epochs: 9 }),
  ).rejects.toThrow(/config/);
  await expect(
    stages.train({ ...QUICK_OPTIONS, classifiers: [...classifiers, createTinyEncoder()], epochs: 9 }),
  ).rejects.toThrow(/same name/);
  expect(exportProtocol(stages.db).encoders).toMatchObject([
    { settings: { warmup: 0.064, epochs: 1, inputs: ["plain"] } },
  ]);
});

test("an earlier stay without a note makes only the models that read coded fields stale", async () => {
  const { stages, stays } = await createSummarizedStudy();
  await stages.train({ ...QUICK_OPTIONS, classifiers: ["svm", "history", "joint", createTinyEncoder()] });
  const { patient_id } = stages.exportRows("cohort").find(({ split }) => split === "train")!;
  const earlierStay = {
    ...stays[0],
    patient_id,
    encounter_id: "old",
    admit_time: "2019-01-01",
    discharge_time: "2019-01-05",
  };
  await stages.importFiles({ "older.csv": [earlierStay] });
  await stages.buildCohort();
  expect(stages.listStaleModels()).toEqual(["history", "joint"]);
});

test("training archives the stale runs that it does not retrain, and reuses them once they are current again", async () => {
  const { stages } = await createSummarizedStudy();
  await stages.train({ classifiers: ["svm", "logistic"] });
  await stages.summarize({ aspects: ["plain", "timeline"] });
  expect(stages.getSteps().train.state).toBe("stale");
  expect((await stages.train()).join(" ")).toMatch(
    /1 run in.*3 done before.*Archived 3 stale runs.*summaries have changed/,
  );
  expect(stages.getSteps().train.state).toBe("done");
  await stages.summarize({ aspects: ["plain", "riskfactor", "timeline"] });
  expect((await stages.train({ classifiers: ["logistic"] })).join()).toMatch(/0 runs.*5 done before/);
});

test("scores become stale with a new outcome, and the report with a new rating", async () => {
  const { stages, scoreOneNote } = await createSummarizedStudy();
  await stages.train();
  await scoreOneNote();
  await generateReport(stages.study, createTempDirectory(), new ProgressReporter());
  expect(stages.getSteps()).toMatchObject({ score: { state: "done" }, evaluate: { state: "done" } });
  stages.db.prepare("INSERT INTO rating VALUES (1, ?, 'major')").run(currentSummarySet.read(stages.db)!.configIds[0]);
  expect(stages.getSteps()).toMatchObject({ score: { state: "done" }, evaluate: { state: "stale" } });
  await stages.buildCohort({ window: 14 });
  await stages.train();
  expect(stages.getSteps()).toMatchObject({ train: { state: "done" }, score: { state: "stale" } });
  await scoreOneNote();
  expect(stages.getSteps().score.state).toBe("done");
});

test("a paused encoder's checkpoint survives other training, and the run resumes from it", async () => {
  const { stages } = await createSummarizedStudy();
  const options = { ...QUICK_OPTIONS, classifiers: [createTinyEncoder()], epochs: 3, patience: 3 };
  await trainUntil(stages, options, ({ training }) => training!.loss.some(([epochs]) => epochs > 1));
  const listCheckpoints = () =>
    readdirSync(join(stages.study.directory, "weights")).filter((name) => name.endsWith(".epoch"));
  await stages.train({ classifiers: BUILT_IN_MODELS });
  expect(listCheckpoints()).toHaveLength(1);
  const progress = new ProgressReporter();
  await trainModels(stages.study, TrainOptions.parse({ ...options, alone: true }), progress);
  expect(progress.training!.loss[0]![0]).toBeGreaterThan(1);
  expect(listCheckpoints()).toEqual([]);
});

test("an ensemble keeps its base models' weights when a retraining job is paused", async () => {
  // Only the order of two words carries the signal, so a bag-of-words model cannot learn it.
  const encodeCueAsWordOrder = (text: string) =>
    text.replace(/^(relapse|stable)/, (cue) => (cue === "stable" ? "stable relapse" : "relapse stable"));
  const { files, notes } = simulateHospitals({ East: 1500 }, { text: 3 });
  const stages = await StageRunner.createWithImport({
    ...files,
    "notes.csv": notes.map((note) => ({ ...note, text: encodeCueAsWordOrder(note.text) })),
  });
  const options = {
    classifiers: ["joint", "combined", createTinyEncoder()],
    inputs: ["full"],
    seeds: 1,
    learningRate: 3e-3,
    batchSize: 16,
  };
  await stages.train(options);
  const scoreNewNotes = async () => {
    await scoreBatch(
      stages.study,
      ScoreOptions.parse({ paths: [writeTempFiles({ "new.csv": notes.slice(0, 5) })] }),
      new ProgressReporter(),
    );
    return stages.exportRows("scores").map(({ model, risk }) => [model, risk]);
  };
  const getAuroc = (name: string) => stages.getMetrics().results.find(({ model }) => model === name)!.auroc.mean!;
  expect(getAuroc("combined")).toBeGreaterThan(Math.max(getAuroc("joint") + 0.1, getAuroc("tiny-bert") - 0.01));
  const ensemble = listRuns(stages.db).find(({ model }) => model === "combined")!;
  expect(ensemble.baseModels.map(({ spec }) => spec.name)).toEqual(["joint", "tiny-bert"]);
  const original = await scoreNewNotes();

  await trainUntil(stages, { ...options, epochs: 1, seeds: 2, learningRate: 1e-6 }, (_, detail) =>
    detail!.includes("seed 1"),
  );
  expect(stages.listStaleModels()).toEqual(["combined"]);
  expect(await scoreNewNotes()).toEqual(original);
});

test("a failed run keeps the step from being done until it is replaced or archived", async () => {
  const { stages } = await createSummarizedStudy();
  await stages.train({ ...QUICK_OPTIONS, classifiers: ["svm", createTinyEncoder({ layer_norm_eps: -1e9 })] });
  expect(stages.getSteps().train).toEqual({ state: "failed", summary: "1 of 2 runs" });
  await stages.train({ inputs: ["plain"] });
  expect(stages.getSteps().train.state).toBe("done");
});

test("removing a test patient keeps all models current, and removing a training patient deletes the models trained on them", async () => {
  const { stages, notes } = await createSummarizedStudy({ East: 200, West: 200 });
  const findCohortRow = (site: string, split: string) =>
    stages.exportRows("cohort").find((row) => row.site === site && row.split === split)!;
  const testRow = findCohortRow("East", "test");
  await stages.importFiles({
    "notes.csv": notes.map((note) => (note.note_id === testRow.note_id ? { ...note, text: "zebrafinch" } : note)),
  });
  await stages.summarize();
  await stages.train({ classifiers: BUILT_IN_MODELS, inputs: ["full"] });
  const listRunNames = () => listRuns(stages.db).map(({ site, model }) => `${site} ${model}`);
  const initialNames = listRunNames();
  const fileStore = new EncryptedFileStore(stages.study);
  expect(JSON.stringify(listRuns(stages.db).map(({ stateFile }) => fileStore.read(stateFile!).values))).not.toContain(
    "zebrafinch",
  );

  await removePatient(stages.study, { patient: String(testRow.patient_id) }, new ProgressReporter());
  expect([listRunNames(), stages.listStaleModels()]).toEqual([initialNames, []]);
  expect(stages.exportRows("predictions").filter(({ note_id }) => note_id === testRow.note_id)).toEqual([]);

  // The patient is identified only by a note, as when the patient's id has been corrected since training.
  deleteDerivedPatientData(stages.db, {
    patientIds: ["corrected"],
    noteIds: [String(findCohortRow("East", "dev").note_id)],
  });
  deleteUnreferencedFiles(stages.study);
  expect(listRunNames()).toEqual(["West logistic", "West svm"]);
  expect(readdirSync(join(stages.study.directory, "weights"))).toHaveLength(2);
});

test("a run with a damaged state file is retrained together with its ensemble, or else deleted", async () => {
  const { stages, scoreOneNote } = await createSummarizedStudy();
  const options = { classifiers: BUILT_IN_MODELS, inputs: ["plain"] };
  await stages.train(options);
  const truncateStateFile = (name: string) =>
    truncateSync(
      join(stages.study.directory, "weights", listRuns(stages.db).find(({ model }) => model === name)!.stateFile!),
      50,
    );
  truncateStateFile("joint");
  await expect(scoreOneNote()).rejects.toThrow("is damaged. Train again");
  expect((await stages.train(options)).join()).toMatch(
    /Deleted 2 runs of Combined and Joint.*SVM on CPU: 0 runs.*Joint on CPU: 1 run.*Combined on CPU: 1 run/,
  );
  await scoreOneNote();
  truncateStateFile("svm");
  expect((await stages.train({ classifiers: ["history"] })).join()).toContain("Deleted 1 run of SVM");
  expect(stages.getMetrics().results.map(({ model }) => model)).not.toContain("svm");
});

test("ratings and quality flags are counted only while a note has the summarized text", async () => {
  const { stages, notes } = await createSummarizedStudy();
  const { db } = stages;
  const counts = () =>
    [countRatings, countQualityFlags].map((countRows) => countRows(db, currentSummarySet.read(db)!).length);
  const bodyId = db.prepare("SELECT body_id FROM note WHERE note_id = ?").pluck().get(notes[0]!.note_id);
  db.prepare("INSERT INTO rating VALUES (?, ?, 'major')").run(bodyId, currentSummarySet.read(db)!.configIds[0]);
  db.prepare("UPDATE summary SET in_parts = body_id = ?, flaw = NULL").run(bodyId);
  expect(counts()).toEqual([1, 1]);
  await stages.importFiles({ "corrected.csv": [{ ...notes[0], text: "Corrected." }] });
  expect(counts()).toEqual([0, 0]);
});
