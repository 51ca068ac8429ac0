// Jobs of 1,000 notes or more use the thread pool. Their results must equal those of one thread.
import { expect, test, vi } from "vitest";
import { ensureCurrentCohort } from "../../main/cohort/build.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { splitIntoBatches } from "../../main/lib/thread-pool.ts";
import { createExtractiveSummarizer } from "../../main/summarize/extractive.ts";
import { DEFAULT_PROMPTS } from "../../main/summarize/prompts.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";

const NOTES = generateLabelledNotes(4500);
const readScans = ({ db }: StageRunner) =>
  db.prepare("SELECT * FROM passage_scan JOIN signature USING (body_id) ORDER BY body_id").all();

test("a threaded cohort build that is interrupted and repeated equals a single-threaded one", async () => {
  vi.stubEnv("TRIPTYCH_THREADS", "3");
  const threaded = await StageRunner.createWithImport({ "notes.csv": NOTES });
  const single = await StageRunner.createWithImport({ "notes.csv": NOTES });
  const failingProgress = Object.assign(new ProgressReporter(), {
    advance: () => Promise.reject(new RangeError("stopped")),
  });
  await expect(threaded.buildCohort({}, failingProgress)).rejects.toThrow("stopped");
  const savedScanCount = readScans(threaded).length;
  await threaded.buildCohort();
  expect(ensureCurrentCohort(threaded.db)).toEqual(ensureCurrentCohort(single.db));
  expect(readScans(threaded)).toEqual(readScans(single));
  expect(savedScanCount).toBeGreaterThan(0);
  expect(savedScanCount).toBeLessThan(readScans(single).length);
});

test("extractive summaries from threads equal those of one thread", async () => {
  vi.stubEnv("TRIPTYCH_THREADS", "3");
  const { aspects } = DEFAULT_PROMPTS;
  const notes = NOTES.map(({ text }, bodyId) => ({
    bodyId,
    length: 5000,
    aspects,
    readText: () => `Bed ${bodyId} ${text}`,
  }));
  const context = { maxConcurrentNotes: 1, onNoteStarted() {}, async onProgress() {} };
  const summarizeNotes = (selectedNotes: typeof notes) =>
    Array.fromAsync(createExtractiveSummarizer(aspects, 512).summarize(selectedNotes, context));
  expect((await summarizeNotes(notes)).slice(-900)).toEqual(await summarizeNotes(notes.slice(-900)));
});

test("batches preserve item order, and end at the size limit", () => {
  const batches = [...splitIntoBatches([1, 3e6, 1e6, 1e6, 5], (characters) => characters)];
  expect(batches).toEqual([[1, 3e6], [1e6, 1e6], [5]]);
});
