import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Engine } from "../../main/api/engine.ts";
import { createLocalApi } from "../../main/api/router.ts";
import { BUILT_IN_MODELS } from "../../main/classify/families.ts";
import { exportProtocol } from "../../main/pipeline/protocol.ts";
import { PENDING_JOBS_FILE, EncryptedFileStore } from "../../main/storage/encrypted-file-store.ts";
import { Study } from "../../main/storage/study.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

async function openStudyWithEngine() {
  const stages = await StageRunner.createWithImport(simulateHospitals({ East: 200 }).files);
  const engine = new Engine();
  onTestFinished(() => engine.close());
  const reopen = () => engine.attachStudy(new Study(stages.study.directory, stages.study.key));
  await reopen();
  const api = createLocalApi(engine);
  const listUnfinishedJobs = async () =>
    (await api.studies.getStatus()).unfinished.map(({ kind, failure }) => ({ kind, failure }));
  return {
    stages,
    engine,
    api,
    reopen,
    listUnfinishedJobs,
    waitUntilIdle: () => engine.unlockedStudy.queue.waitUntilIdle(),
  };
}

test("paused and queued jobs survive another job and closing the study, and then resume", async () => {
  const { api, reopen, listUnfinishedJobs, waitUntilIdle } = await openStudyWithEngine();
  await api.jobs.run({ train: [{ classifiers: ["svm", "history"] }] });
  await api.jobs.start([{ kind: "report", out: createTempDirectory() }]);
  await reopen();
  await api.jobs.start([{ kind: "cohort" }, { kind: "train", classifiers: ["logistic"] }]);
  await waitUntilIdle();
  // A rejected command replaces no pending job.
  await api.jobs.start([{ kind: "train", classifiers: ["svm", "history"], inputs: ["nonsense"] }]);
  await waitUntilIdle();
  expect(await listUnfinishedJobs()).toEqual([{ kind: "train" }, { kind: "report" }]);
  await api.jobs.resume();
  await waitUntilIdle();
  expect(await api.studies.getStatus()).toMatchObject({
    unfinished: [],
    steps: { train: { summary: "3 runs" }, evaluate: { state: "done" } },
  });
});

test("pending jobs that fail their schema or their decryption are an error, and can be cancelled", async () => {
  const { api, stages, listUnfinishedJobs } = await openStudyWithEngine();
  const values = [{ id: "1", job: { kind: "summarize", maxTokens: "many" } }];
  new EncryptedFileStore(stages.study, ".").write(PENDING_JOBS_FILE, { values, arrays: new Map() });
  await expect(listUnfinishedJobs()).rejects.toThrow(/pending jobs.*cannot be read.*Delete that file/);
  writeFileSync(join(stages.study.directory, PENDING_JOBS_FILE), "damaged");
  await expect(listUnfinishedJobs()).rejects.toThrow(/plan cannot be read: it cannot be decrypted/);
  await api.jobs.cancel();
  expect(await listUnfinishedJobs()).toEqual([]);
});

test("a double click queues a pipeline once, and its failure persists until the step is run again", async () => {
  const { api, engine, reopen, listUnfinishedJobs, waitUntilIdle } = await openStudyWithEngine();
  const config = {
    cohort: {},
    train: [{ classifiers: ["svm"] }, { classifiers: ["svm"], inputs: ["nonsense"] }],
    report: { out: createTempDirectory() },
  };
  const [first, second] = await Promise.all([api.jobs.run(config), api.jobs.run(config)]);
  await waitUntilIdle();
  expect(second).toEqual(first);
  expect(engine.unlockedStudy.queue.jobs.map(({ state }) => state)).toEqual(["done", "done", "failed", "stopped"]);
  await reopen();
  expect(await listUnfinishedJobs()).toEqual([
    { kind: "train", failure: expect.stringContaining("nonsense") as string },
    { kind: "report" },
  ]);
  await api.jobs.run({ train: [{ classifiers: ["svm"] }] });
  await waitUntilIdle();
  expect(await listUnfinishedJobs()).toEqual([{ kind: "report" }]);
  await api.jobs.cancel();
  expect(await listUnfinishedJobs()).toEqual([]);
});

test("a trained study that follows a protocol reports its models and no others, and keeps its own data-end date", async () => {
  const otherSite = await StageRunner.createWithImport(simulateHospitals({ West: 200 }).files);
  const encoder = createTinyEncoder();
  await otherSite.buildCohort({ window: 20, dataEnd: "2023-01-01" });
  await otherSite.summarize();
  await otherSite.train({ classifiers: ["logistic"], inputs: ["plain"] });
  await otherSite.train({ classifiers: ["joint", "combined"] });
  await otherSite.train({ classifiers: [encoder], inputs: ["timeline"], seeds: 1, epochs: 1, batchSize: 64 });
  const protocol = exportProtocol(otherSite.db);

  const { stages, api, waitUntilIdle, listUnfinishedJobs } = await openStudyWithEngine();
  await stages.buildCohort({ window: 20, dataEnd: "2022-06-30" });
  await stages.summarize();
  await stages.train({
    classifiers: [...BUILT_IN_MODELS, encoder],
    inputs: ["timeline"],
    seeds: 2,
    epochs: 1,
    batchSize: 64,
  });
  const path = join(writeTempFiles({ "protocol.json": JSON.stringify(protocol) }), "protocol.json");
  await api.jobs.run({ protocol: { path, modelPaths: [encoder] } });
  await waitUntilIdle();
  expect(await listUnfinishedJobs()).toEqual([]);
  expect(await api.protocol.get()).toEqual(protocol);
  expect((await api.cohort.getOverview()).rules).toMatchObject({ window: 20, dataEnd: "2022-06-30" });
  const listResultRows = ({ results }: ReturnType<StageRunner["getMetrics"]>) =>
    results.map(({ model, input, runs }) => [model, input, runs]);
  expect(listResultRows(stages.getMetrics())).toEqual(listResultRows(otherSite.getMetrics()));
});

test("paused jobs name the settings that have changed, and resume with the current ones on request", async () => {
  const { api, stages, waitUntilIdle, listUnfinishedJobs } = await openStudyWithEngine();
  const queuedConfig = { cohort: {}, summarize: { summarizer: "extractive" }, train: [{ classifiers: ["svm"] }] };
  await api.jobs.run(queuedConfig);
  await api.jobs.stop();
  expect(await api.jobs.compareUnfinished(queuedConfig)).toEqual([]);

  const currentConfig = {
    cohort: { window: 20 },
    summarize: { summarizer: "extractive", maxTokens: 100, aspects: ["plain"] },
    train: [{ classifiers: ["history"] }],
  };
  expect(await api.jobs.compareUnfinished(currentConfig)).toMatchObject([
    { label: "Cohort rules" },
    { label: "Maximum summary length", queuedValue: "512", currentValue: "100" },
    { label: "Prompts" },
    { label: "Classifiers" },
  ]);
  await api.jobs.resume(currentConfig);
  await waitUntilIdle();
  expect(await listUnfinishedJobs()).toEqual([]);
  expect((await api.studies.getStatus()).summarizer?.maxTokens).toBe(100);
  expect((await api.cohort.getOverview()).rules.window).toBe(20);
  expect(stages.getMetrics().results.map(({ model }) => model)).toEqual(["history"]);
});
