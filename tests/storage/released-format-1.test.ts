// A study that the first release saved, in format 1.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Engine } from "../../main/api/engine.ts";
import { createLocalApi } from "../../main/api/router.ts";
import { loadDatasets } from "../../main/classify/dataset.ts";
import { BUILT_IN_MODELS } from "../../main/classify/families.ts";
import { listPredictions } from "../../main/classify/run-repository.ts";
import { getRunStatus } from "../../main/classify/run-status.ts";
import { ScorerCache } from "../../main/classify/scorer-cache.ts";
import { cohortOverviewSetting } from "../../main/cohort/cohort-repository.ts";
import { getPipelineStatus } from "../../main/jobs/pipeline-status.ts";
import { createBackup, restoreBackup } from "../../main/maintenance/backup.ts";
import { exportTable } from "../../main/pipeline/export-repository.ts";
import { exportProtocol } from "../../main/pipeline/protocol.ts";
import { EncryptedFileStore } from "../../main/storage/encrypted-file-store.ts";
import { Study } from "../../main/storage/study.ts";
import {
  copyReleasedFixtures,
  readGzippedJson,
  readJsonWithTolerance,
  RELEASED_STUDY_PASSPHRASE,
} from "../support/released-fixtures.ts";
import { runJobInProcess } from "../support/run-job.ts";
import { createTempDirectory } from "../support/temp-files.ts";

const RELEASE_COMMIT = "7a863bf";

test("the study restores as a backup, and exports the same rows and scores", async ({ skip }) => {
  const directory = copyReleasedFixtures(skip, RELEASE_COMMIT);
  const studyDirectory = join(directory, "restored.triptych");
  restoreBackup({
    backupDirectory: join(directory, "study.triptych"),
    studyDirectory,
    passphrase: RELEASED_STUDY_PASSPHRASE,
  });
  using study = Study.open(studyDirectory, RELEASED_STUDY_PASSPHRASE);
  const { db } = study;
  for (const name of ["notes", "cohort", "summaries", "predictions"] as const)
    expect([...exportTable(db, name).rows]).toMatchObject(readGzippedJson(join(directory, `${name}.json.gz`)));

  // The migration keeps the last scored notes as batch 1.
  const scoresPath = join(directory, "scores.json");
  expect([...exportTable(db, "scores").rows]).toMatchObject(JSON.parse(readFileSync(scoresPath, "utf8")));

  await runJobInProcess(study, { kind: "score", paths: [join(directory, "new")] });
  expect([...exportTable(db, "scores").rows]).toMatchObject(readJsonWithTolerance(scoresPath));

  // Every migrated model, including ensembles and encoders, reproduces its stored predictions.
  await using scorerCache = new ScorerCache(new EncryptedFileStore(study));
  const { examples, site } = loadDatasets(db, cohortOverviewSetting.read(db)!)[0]!;
  const testExamples = examples.filter(({ split }) => split === "test");
  const siteRuns = getRunStatus(db).runs.filter((run) => run.site === site && run.stateFile);
  for (const run of siteRuns) {
    const expectedByNoteId = new Map(
      listPredictions(db, run.id).map(({ note_id, probability }) => [note_id, probability!]),
    );
    const scorer = await scorerCache.getScorer(run);
    expect(await scorer.score(testExamples)).toEqual(
      testExamples.map(({ note_id }) => expect.closeTo(expectedByNoteId.get(note_id)!, 2) as number),
    );
  }
});

test("a passphrase change keeps the audit log and every weight file", async ({ skip }) => {
  await using engine = new Engine();
  const api = createLocalApi(engine);
  const directory = join(copyReleasedFixtures(skip, RELEASE_COMMIT), "study.triptych");
  await api.studies.open({ directory, passphrase: RELEASED_STUDY_PASSPHRASE });
  await api.security.changePassphrase({ current: RELEASED_STUDY_PASSPHRASE, passphrase: "another" });
  const { study } = engine.unlockedStudy;
  // A backup verifies every weight file.
  expect(createBackup(study, createTempDirectory()).auditLogViolations).toEqual([]);
  expect([...exportTable(study.db, "audit").rows][0]).toMatchObject({ action: "import", user: null, outcome: "done" });
});

test("only the built-in models whose method has changed are retrained", async ({ skip }) => {
  const directory = copyReleasedFixtures(skip, RELEASE_COMMIT);
  using study = Study.open(join(directory, "study.triptych"), RELEASED_STUDY_PASSPHRASE);
  const { db } = study;
  expect(getPipelineStatus(db)).toMatchObject({
    steps: {
      cohort: { state: "done" },
      summarize: { state: "done" },
      train: { state: "stale" },
      evaluate: { state: "stale" },
    },
    staleReasons: ["Combined, History and Logistic: this version of Triptych has a better method."],
  });
  const reportDirectory = createTempDirectory();
  await runJobInProcess(study, { kind: "report", out: reportDirectory });
  expect(readFileSync(join(reportDirectory, "report.html"), "utf8")).toMatch(
    /Training again would replace[^]*Fitted by an earlier Triptych/,
  );
  const { encoders } = exportProtocol(db);
  expect(encoders).toMatchObject([
    { model: { name: "tiny-bert" }, settings: { seeds: 2, epochs: 1, learningRate: 5e-5, maxLength: 162 } },
  ]);

  await runJobInProcess(study, { kind: "cohort", ...cohortOverviewSetting.read(db)!.rules });
  const messages = await runJobInProcess(study, { kind: "train", classifiers: [...BUILT_IN_MODELS] });
  expect(messages.join()).toMatch(/SVM on CPU: 0 runs.*10 done before/);
  expect(getPipelineStatus(db).steps.train).toEqual({ state: "done", summary: "46 runs" });
  expect(exportProtocol(db).encoders).toEqual(encoders);
});

test("the study opens without its weight files, and scoring asks for retraining", async ({ skip }) => {
  const directory = copyReleasedFixtures(skip, RELEASE_COMMIT);
  rmSync(join(directory, "study.triptych/weights"), { recursive: true });
  using study = Study.open(join(directory, "study.triptych"), RELEASED_STUDY_PASSPHRASE);
  await expect(runJobInProcess(study, { kind: "score", paths: [join(directory, "new")] })).rejects.toThrow(
    /missing. Train again/,
  );
});
