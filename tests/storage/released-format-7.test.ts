// A study, a model file and a protocol that the release with format 7 saved.
import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, type TestContext } from "vitest";
import { Engine } from "../../main/api/engine.ts";
import { createLocalApi } from "../../main/api/router.ts";
import type { JobRequest } from "../../main/jobs/registry.ts";
import { exportTable } from "../../main/pipeline/export-repository.ts";
import { EncryptedFileStore } from "../../main/storage/encrypted-file-store.ts";
import {
  copyReleasedFixtures,
  readGzippedJson,
  readJsonWithTolerance,
  RELEASED_STUDY_PASSPHRASE,
} from "../support/released-fixtures.ts";
import { createTempDirectory } from "../support/temp-files.ts";

async function openReleasedStudy(skip: TestContext["skip"]) {
  const directory = copyReleasedFixtures(skip, "1500f96");
  const engine = new Engine();
  onTestFinished(() => engine.close());
  const api = createLocalApi(engine);
  await api.studies.open({ directory: join(directory, "study.triptych"), passphrase: RELEASED_STUDY_PASSPHRASE });
  const runJob = async (job: JobRequest) => {
    await api.jobs.start([job]);
    await engine.unlockedStudy.queue.waitUntilIdle();
    expect(engine.unlockedStudy.queue.jobs.at(-1)).toMatchObject({ state: "done" });
  };
  const exportRows = (name: Parameters<typeof exportTable>[1]) => [
    ...exportTable(engine.unlockedStudy.study.db, name).rows,
  ];
  return { directory, engine, api, runJob, exportRows };
}

test("the study exports the same rows, has the same protocol, and has no stale step", async ({ skip }) => {
  const { directory, engine, api, exportRows } = await openReleasedStudy(skip);
  for (const name of ["notes", "cohort", "summaries", "predictions"] as const)
    expect(exportRows(name)).toEqual(readGzippedJson(join(directory, `${name}.json.gz`)));
  expect(JSON.stringify(await api.protocol.get())).toBe(
    JSON.stringify(JSON.parse(readFileSync(join(directory, "protocol.json"), "utf8"))),
  );
  expect(await api.studies.getStatus()).toMatchObject({
    steps: { cohort: { state: "done" }, summarize: { state: "done" }, train: { state: "done" } },
    staleReasons: [],
  });

  // The upgrade has bound each weight file to its name.
  const { study } = engine.unlockedStudy;
  const store = new EncryptedFileStore(study);
  expect(store.listFiles().filter((name) => !store.verifyIntegrity(name))).toEqual([]);
  renameSync(join(study.directory, "weights", store.listFiles()[0]!), join(study.directory, "weights", "renamed"));
  expect(store.verifyIntegrity("renamed")).toBe(false);
});

test("the report has the same results and the same protocol hash", async ({ skip }) => {
  const { directory, runJob } = await openReleasedStudy(skip);
  const outputDirectory = createTempDirectory();
  await runJob({ kind: "report", out: outputDirectory });
  // The program's version and the wording of warnings may change, and the other three keys have newer methods.
  const ignoredKeys = ["triptych", "text", "comparisons", "across_sites", "learning_curves"];
  const readResultsText = (resultsDirectory: string) => readFileSync(join(resultsDirectory, "results.json"), "utf8");
  const expected = JSON.parse(readResultsText(directory), (key, value: unknown): unknown => {
    if (ignoredKeys.includes(key)) return undefined;
    // That release rounded to four decimal places, so the tolerance is just above 0.00005.
    return typeof value === "number" ? expect.closeTo(value, 3.9) : value;
  }) as object;
  expect(JSON.parse(readResultsText(outputDirectory))).toMatchObject(expected);
});

test("the frozen model and its model file give the same scores", async ({ skip }) => {
  const { directory, runJob, exportRows } = await openReleasedStudy(skip);
  const paths = [join(directory, "new")];
  const expectedScores = readJsonWithTolerance(join(directory, "scores.json"));
  expect(exportRows("scores")).toMatchObject(expectedScores);
  await runJob({ kind: "score", paths });
  const frozenScores = exportRows("scores");
  const toRisks = (rows: typeof frozenScores) => rows.map(({ note_id, risk }) => ({ note_id, risk }));
  expect(toRisks(frozenScores)).toEqual(toRisks(expectedScores as typeof frozenScores));

  const path = join(directory, "first.model");
  await runJob({ kind: "receive", path, name: "received", passphrase: "the released model passphrase" });
  await runJob({ kind: "score", paths, frozen: "received" });
  // Sending drops rare words, so these differ slightly from the frozen model's.
  expect(toRisks(exportRows("scores")).slice(0, 2)).toEqual([
    { note_id: "NP3x000074-1", risk: expect.closeTo(0.380443903, 6) as number },
    { note_id: "NP3x000041-1", risk: expect.closeTo(0.360699336, 6) as number },
  ]);
});
