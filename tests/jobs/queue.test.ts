import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { JobQueue } from "../../main/jobs/queue.ts";
import { Job } from "../../main/jobs/registry.ts";
import { WorkerLauncher } from "../../main/jobs/worker-launcher.ts";
import type { ProgressUpdate } from "../../main/lib/progress.ts";
import { createKeyFile, writeKeyFile } from "../../main/storage/key-file.ts";
import { acquireJobLock } from "../../main/storage/locks.ts";
import { queryCount, Study } from "../../main/storage/study.ts";
import { exportRowsWithCli, PASSPHRASE, runCli } from "../support/cli.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";
import { createTinyEncoder, createTinyLanguageModel } from "../support/tiny-models.ts";

const WAIT_OPTIONS = { timeout: 60_000, interval: 10 };

test("a job shows its progress and time left, stops on request, and resumes where it was", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(120) });
  const progressUpdates: ProgressUpdate[] = [];
  const queue: JobQueue = new JobQueue(stages.study, new WorkerLauncher(), () =>
    progressUpdates.push(...queue.jobs.flatMap(({ progress }) => progress ?? [])),
  );
  const train = { kind: "train", classifiers: [createTinyEncoder()], inputs: ["full"], epochs: 8, seeds: 100 };
  const jobs = [Job.parse(train), Job.parse({ kind: "report", out: createTempDirectory() })];
  const listRunIds = () => stages.db.prepare("SELECT id FROM run").pluck().all();

  queue.add(jobs);
  await vi.waitUntil(
    () => listRunIds().length > 0 && progressUpdates.some(({ remainingSeconds: secondsLeft }) => secondsLeft),
    WAIT_OPTIONS,
  );
  await queue.stop();
  const runIdsBefore = listRunIds();
  expect(queue.jobs.map(({ state }) => state)).toEqual(["stopped", "stopped"]);
  writeKeyFile(stages.study.directory, createKeyFile(stages.study.key, PASSPHRASE));
  queue.add([Job.parse({ kind: "index" }), Job.parse({ kind: "backup", out: createTempDirectory() })]);
  await queue.waitUntilIdle();
  expect(queue.state).toBe("done");
  expect(queue.unfinishedJobs.map(({ job }) => job)).toEqual(jobs);

  queue.add([Job.parse({ ...train, seeds: runIdsBefore.length + 1 })]);
  await queue.waitUntilIdle();
  expect(queue.jobs.at(-1)!.messages.join()).toContain(`${runIdsBefore.length} done before`);
  expect(listRunIds()).toEqual([...runIdsBefore, expect.any(Number)]);
  expect(queue.unfinishedJobs.map(({ job }) => job)).toEqual([jobs[1]]);
});

test("a second job on the same study is rejected, and stops the queued jobs", async () => {
  const { study } = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(5) });
  using _lock = acquireJobLock(study.directory);
  const queue = new JobQueue(study, new WorkerLauncher(), () => {});
  queue.add([Job.parse({ kind: "cohort" }), Job.parse({ kind: "train" })]);
  await queue.waitUntilIdle();
  expect(queue.jobs.map(({ state }) => state)).toEqual(["failed", "stopped"]);
  expect(queue.jobs[0]!.messages[0]).toMatch(/Another Triptych/);
});

test("summarizing resumes after a kill, having lost only the notes in flight", async () => {
  const studyDirectory = join(createTempDirectory(), "study.triptych");
  await runCli(["import", studyDirectory, writeTempFiles({ "notes.csv": generateLabelledNotes(70) })]);
  const command = ["summarize", studyDirectory, "--summarizer", await createTinyLanguageModel(), "--max-tokens", "20"];
  using study = Study.open(studyDirectory, PASSPHRASE);
  const countSavedSummaries = () => queryCount(study.db, "SELECT count(*) FROM summary");

  const first = runCli(command);
  await vi.waitUntil(countSavedSummaries, WAIT_OPTIONS);
  first.child.kill("SIGKILL");
  expect((await first).code).not.toBe(0);
  // The lock is released only when the worker has exited too.
  acquireJobLock(studyDirectory)[Symbol.dispose]();
  const savedSummaries = await exportRowsWithCli(studyDirectory, "summaries");
  expect(savedSummaries.length % 3).toBe(0);
  expect(savedSummaries.length).toBeLessThan(210);

  expect((await runCli(command)).stderr).toContain(`${savedSummaries.length / 3} had summaries already`);
  expect(await exportRowsWithCli(studyDirectory, "summaries")).toEqual(expect.arrayContaining(savedSummaries));
  expect(countSavedSummaries()).toBe(210);
});

test("a crashed worker restarts with smaller batches, and a note that crashes it alone is skipped", async () => {
  const studyDirectory = join(createTempDirectory(), "study.triptych");
  await runCli(["import", studyDirectory, writeTempFiles({ "notes.csv": generateLabelledNotes(6) })]);
  using study = Study.open(studyDirectory, PASSPHRASE);
  const running = runCli([
    "summarize",
    studyDirectory,
    "--summarizer",
    await createTinyLanguageModel(),
    "--max-tokens",
    "400",
  ]);
  for (const state of ["%,%alone%false%", "%[%]%alone%true%"]) {
    const inFlightSql = `SELECT count(*) FROM setting WHERE key = 'in flight' AND value LIKE ? AND json_array_length(value, '$.bodyIds') > 0`;
    await vi.waitUntil(() => queryCount(study.db, inFlightSql, state), WAIT_OPTIONS);
    process.kill(Number(execFileSync("pgrep", ["-P", String(running.child.pid)], { encoding: "utf8" })), "SIGKILL");
  }
  expect((await running).stderr).toMatch(/3 summaries could not be written[^]*restarted smaller, 2 times/);
  expect(await exportRowsWithCli(studyDirectory, "summaries")).toHaveLength(15);
  expect(await exportRowsWithCli(studyDirectory, "problems")).toMatchObject([
    { reason: "The language model crashed on this note, twice." },
  ]);
});

test("a job's passphrase reaches its worker, and no status", async () => {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(60) });
  await stages.train();
  await stages.runJob({ kind: "freeze", name: "first" });
  const passphrase = "a passphrase for the other site";
  const out = join(createTempDirectory(), "first.model");
  const snapshots: string[] = [];
  const queue: JobQueue = new JobQueue(stages.study, new WorkerLauncher(), () =>
    snapshots.push(JSON.stringify(queue.jobs)),
  );
  queue.add([
    Job.parse({ kind: "send", name: "first", out, passphrase }),
    Job.parse({ kind: "receive", path: out, name: "second", passphrase }),
    Job.parse({ kind: "receive", path: out, name: "third", passphrase: "wrong" }),
  ]);
  await queue.waitUntilIdle();
  expect(queue.jobs.map(({ state }) => state)).toEqual(["done", "done", "failed"]);
  expect(snapshots.join()).not.toContain(passphrase);
});
