import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { median } from "simple-statistics";
import { expect, test, vi } from "vitest";
import { ScoreOptions } from "../../main/deployment/scoring/options.ts";
import { scoreBatch } from "../../main/deployment/scoring/score-batch.ts";
import { buildFinalStatus } from "../../main/jobs/job-status.ts";
import { JobQueue } from "../../main/jobs/queue.ts";
import { Job, type JobRequest } from "../../main/jobs/registry.ts";
import { RestartPolicy } from "../../main/jobs/restart-policy.ts";
import { runTask } from "../../main/jobs/run-task.ts";
import { WorkerLauncher } from "../../main/jobs/worker-launcher.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { removePatient } from "../../main/maintenance/patient-removal.ts";
import { discloseStudy } from "../../main/report/disclosure/disclosed-study.ts";
import { readStudyData } from "../../main/report/study-data.ts";
import { queryCount } from "../../main/storage/study.ts";
import type { InjectedFaults } from "../support/crash-injection.ts";
import { runScore } from "../support/deployment.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { PROJECT_ROOT } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";
import { SMALL_VOCABULARY, createTinyLanguageModel } from "../support/tiny-models.ts";

const TRIGGER = "zebrafinch";
const CHECKPOINT_COUNT = "SELECT count(*) FROM setting WHERE key GLOB 'scoring summaries *'";

function injectFaults(faults: InjectedFaults): void {
  vi.stubEnv("NODE_OPTIONS", `--import ${pathToFileURL(join(PROJECT_ROOT, "tests/support/crash-injection.ts")).href}`);
  vi.stubEnv("TRIPTYCH_TEST_FAULTS", JSON.stringify(faults));
}

async function runJob({ study }: StageRunner, job: JobRequest, faults: InjectedFaults) {
  injectFaults(faults);
  const queue = new JobQueue(study, new WorkerLauncher(), () => {});
  queue.add([Job.parse(job)]);
  await queue.waitUntilIdle();
  const { state, messages } = queue.jobs[0]!;
  return { state, text: messages.join(" ") };
}

/** A study whose selected model reads summaries by a language model. */
async function createTrainedStudy(): Promise<StageRunner> {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(60) });
  await stages.summarize({ summarizer: await createTinyLanguageModel(), maxTokens: 4, aspects: ["plain"] });
  await stages.train({ inputs: ["plain"] });
  return stages;
}

/** Of decreasing length, which is the order in which they are summarized. The last has the trigger. */
const NEW_NOTES = Array.from({ length: 6 }, (_, index) => ({
  note_id: `new${index}`,
  patient_id: `patient${index}`,
  text: `${"slept well ".repeat(40 - 5 * index)}${index === 5 ? TRIGGER : ""}`,
}));

test.for([
  { faults: { tokenizerWord: TRIGGER }, reason: "The language model crashed on this note, twice." },
  { faults: { classifierWord: TRIGGER }, reason: "The classifier crashed on this note, twice." },
])("score sets aside a note that always crashes, and summarizes no note twice: $reason", async ({ faults, reason }) => {
  const stages = await createTrainedStudy();
  const summaryLog = join(createTempDirectory(), "summaries.log");
  const paths = [writeTempFiles({ "notes.csv": NEW_NOTES })];
  const { state, text } = await runJob(stages, { kind: "score", paths }, { ...faults, summaryLog });
  expect(text).toMatch(/Scored 5 notes[^]*restarted smaller, 2 times/);
  expect(text).toContain(reason);
  expect(state).toBe("done");
  const rows = stages.exportRows("scores");
  expect(rows.filter(({ risk }) => risk === null)).toMatchObject([{ note_id: "new5" }]);
  expect(readFileSync(summaryLog, "utf8")).toBe("finished\n".repeat(NEW_NOTES.length));
  expect(queryCount(stages.db, CHECKPOINT_COUNT)).toBe(0);

  const { risks } = await runScore(stages, paths[0]!);
  for (const { note_id, risk } of rows.filter((row) => row.risk !== null)) expect(risk).toBe(risks.get(note_id));
});

test("the summaries of an unfinished list are reused by the next job, and deleted with their patient", async () => {
  const stages = await createTrainedStudy();
  const options = ScoreOptions.parse({ paths: [writeTempFiles({ "notes.csv": NEW_NOTES })] });
  const failingProgress = new ProgressReporter(({ phase }) => {
    if (phase === "Scoring") throw new Error("interrupted");
  });
  await expect(scoreBatch(stages.study, options, failingProgress)).rejects.toThrow("interrupted");
  expect(queryCount(stages.db, CHECKPOINT_COUNT)).toBe(6);

  await removePatient(stages.study, { patient: "patient2" }, new ProgressReporter());
  expect(queryCount(stages.db, CHECKPOINT_COUNT)).toBe(5);

  const phases = new Set<string>();
  const result = await scoreBatch(stages.study, options, new ProgressReporter(({ phase }) => phases.add(phase)));
  expect(result.scoredNoteCount).toBe(5);
  expect(phases).not.toContain("Loading the summarizer");
  expect(queryCount(stages.db, CHECKPOINT_COUNT)).toBe(0);
});

test("zero-shot keeps its answers across crashes, and names the note that causes them", async () => {
  const notes = generateLabelledNotes(30).map((note, index) => ({
    ...note,
    split: ["train", "dev", "test"][index % 3],
    patient_id: `patient${index}`,
    text: index === 2 ? `${note.text} ${TRIGGER}` : note.text,
  }));
  const stages = await StageRunner.createWithImport({ "notes.csv": notes });
  const { tokens, scores, types } = SMALL_VOCABULARY;
  const llm = await createTinyLanguageModel({
    vocabulary: { tokens: [...tokens, "yes", "no"], scores: [...scores, 0, 0], types: [...types, 1, 1] },
  });
  const { state, text } = await runJob(
    stages,
    { kind: "zero-shot", llm, inputs: ["full"] },
    { tokenizerWord: TRIGGER },
  );
  expect(text).toContain(`crashed twice on 1 note for the input full note: ${notes[2]!.note_id}.`);
  expect(text).not.toContain(TRIGGER);
  expect(state).toBe("done");
  const answers = stages.db.prepare<[], number>("SELECT probability FROM answer").pluck().all();
  expect(answers).toHaveLength(19);
  const predictions = stages.exportRows("predictions");
  expect(predictions).toHaveLength(20);
  expect(predictions.find(({ note_id }) => note_id === notes[2]!.note_id)!.probability).toBeCloseTo(median(answers), 5);
  const { warnings } = discloseStudy(readStudyData(stages.db), "shared");
  expect(warnings.map(({ kind }) => kind)).toContain("imputed_scores");
});

test("a crash under CUDA restarts the job without it, also when TRIPTYCH_BACKEND names it", async () => {
  vi.stubEnv("TRIPTYCH_BACKEND", "auto");
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(2) });
  const job = { kind: "summarize", summarizer: await createTinyLanguageModel(), maxTokens: 4 } as const;
  const { state, text } = await runJob(stages, job, { cuda: true });
  expect(text).toMatch(/^Summarized 2 notes[^]*crashed under CUDA and was restarted on (Vulkan|the CPU)/);
  expect(text).not.toMatch(/memory|smaller/);
  expect(state).toBe("done");

  await expect(runTask("runCheck", { name: "language model", path: job.summarizer })).rejects.toThrow(
    /crashed under CUDA.*Vulkan/,
  );
  const env = { TRIPTYCH_BACKEND: "cuda", TRIPTYCH_CUDA_DISABLED: "1" };
  expect((await runTask("runCheck", { name: "summarizing", path: "" }, { env })).text).toMatch(/^llama.cpp loads/);
});

test("a crash under CUDA uses no restart, and memory is not blamed after it", () => {
  const policy = new RestartPolicy(8);
  policy.recordEvent({ kind: "backend", backend: "cuda" });
  expect([policy.recordCrash(), policy.crashCount, policy.env]).toEqual([true, 0, { TRIPTYCH_CUDA_DISABLED: "1" }]);
  policy.recordEvent({ kind: "backend", backend: "vulkan" });
  expect(policy.summary).toEqual({ restartCount: 0, fallbackBackend: "vulkan" });
  expect(Array.from({ length: 9 }, () => policy.recordCrash()).indexOf(false)).toBe(8);
  const job = Job.parse({ kind: "score", paths: ["new"] });
  expect(buildFinalStatus(job, { crashCause: "SIGABRT" }, policy.summary).messages).toEqual([
    expect.stringMatching(/restarted on Vulkan.*The score job ended abruptly \(SIGABRT\)\. Finished/),
  ]);
});

test("a crash after llama.cpp is unloaded is not CUDA's", () => {
  const policy = new RestartPolicy(8);
  for (const backend of ["cuda", null] as const) policy.recordEvent({ kind: "backend", backend });
  expect([policy.recordCrash(), policy.crashCount, policy.env]).toEqual([true, 1, undefined]);
});

test("crashes that isolate a note do not use up the restarts, up to 16 notes", () => {
  const policy = new RestartPolicy(8);
  let isolatedCount = 0;
  while (policy.recordCrash() && policy.recordCrash()) {
    policy.recordEvent({ kind: "noteIsolated" });
    if (++isolatedCount === 16) expect(policy.crashCount).toBe(1);
  }
  expect(isolatedCount).toBe(20);
});
