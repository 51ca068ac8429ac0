import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { Engine } from "../../main/api/engine.ts";
import { createLocalApi } from "../../main/api/router.ts";
import { Job } from "../../main/jobs/registry.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { exportTable } from "../../main/pipeline/export-repository.ts";
import { PASSPHRASE } from "../support/cli.ts";
import { runWithoutNetwork } from "../support/network-isolation.ts";
import { generateLabelledNotes, generateRandomText } from "../support/notes.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";
import { createTinyEncoder, createTinyLanguageModel } from "../support/tiny-models.ts";

test("a whole study runs without a network, attempts no connection, and leaves no text on disk", async ({ skip }) => {
  const HOME = createTempDirectory();
  const TRACE = join(createTempDirectory(), "trace");
  const NOTES = writeTempFiles({
    "notes.csv": generateLabelledNotes(60).map((note) => ({ ...note, text: `zebrafinch ${note.text}` })),
  });
  const { status, stderr } = runWithoutNetwork(
    skip,
    `strace -f --seccomp-bpf -e trace=connect,sendto,sendmsg,sendmmsg -o "$TRACE" "$@" run "$HOME/s.triptych" "$NOTES" --out "$HOME/report" \
      --summarizer "$LLM" --max-tokens 8 --classifier svm --classifier "$ENCODER" --seeds 1 --epochs 1`,
    {
      HOME,
      TMPDIR: HOME,
      TRIPTYCH_HOME: HOME,
      TRIPTYCH_BACKEND: "auto",
      TRACE,
      NOTES,
      LLM: await createTinyLanguageModel(),
      ENCODER: createTinyEncoder(),
    },
  );
  expect(stderr).toMatch(/Trained tiny-bert[^]*Wrote report.html/);
  expect(status).toBe(0);
  expect(readFileSync(TRACE, "utf8")).not.toContain("AF_INET");
  const files = readdirSync(HOME, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  expect(files.length).toBeGreaterThan(8);
  expect(files.filter(({ parentPath, name }) => readFileSync(join(parentPath, name)).includes("zebrafinch"))).toEqual(
    [],
  );
  expect(stderr).not.toContain("zebrafinch");
});

test("a full disk is reported, loses no data, and the job succeeds once there is space", ({ skip }) => {
  const largeNotes = Array.from({ length: 200 }, (_, note_id) => ({ note_id, text: generateRandomText(20_000) }));
  const { stdout, stderr } = runWithoutNetwork(
    skip,
    `mount -t tmpfs -o size=2m none "$DISK" && cd "$DISK" && "$@" import s "$SMALL" && ! "$@" import s "$LARGE" && "$@" export s notes | wc -l &&
      mount -o remount,size=50m "$DISK" && "$@" import s "$LARGE" && "$@" export s notes | wc -l`,
    {
      DISK: createTempDirectory(),
      SMALL: writeTempFiles({ "notes.csv": generateLabelledNotes(3) }),
      LARGE: writeTempFiles({ "notes.csv": largeNotes }),
    },
  );
  expect(stderr).toContain("The disk is full");
  expect(stdout).toBe("4\n204\n");
});

test("30 kills at random moments give the same results as an uninterrupted run", async () => {
  const notes = generateLabelledNotes(1500).map((note) => ({
    ...note,
    text: `${note.text} ${"The stay was quiet. ".repeat(150)}`,
  }));
  const jobs = [
    { kind: "import", paths: [writeTempFiles({ "notes.csv": notes })] },
    { kind: "summarize", summarizer: "extractive" },
    {
      kind: "train",
      classifiers: ["logistic", createTinyEncoder()],
      inputs: ["plain"],
      seeds: 2,
      maxLength: 16,
      batchSize: 32,
    },
  ].map((job) => Job.parse(job));
  const random = new SeededRandom("kills");
  const runWithKills = async (killCounts: number[], durationsMs: number[]) => {
    await using engine = new Engine();
    await createLocalApi(engine).studies.create({
      directory: join(createTempDirectory(), "s.triptych"),
      passphrase: PASSPHRASE,
    });
    const { queue, study } = engine.unlockedStudy;
    for (const [jobIndex, job] of jobs.entries()) {
      // Stopping a job is a SIGKILL of its worker.
      for (let kill = 0; kill < killCounts[jobIndex]!; kill++) {
        queue.add([job]);
        await setTimeout(random.nextFloat() * durationsMs[jobIndex]! * (jobIndex === 2 ? 0.3 : 1));
        await queue.stop();
      }
      const startMs = performance.now();
      queue.add([job]);
      await queue.waitUntilIdle();
      durationsMs[jobIndex] = performance.now() - startMs;
    }
    expect(queue.jobs.filter(({ state }) => state === "failed")).toEqual([]);
    return (["notes", "summaries", "predictions"] as const).map((name) => [...exportTable(study.db, name).rows]);
  };
  const durationsMs: number[] = [];
  const expectedRows = await runWithKills([0, 0, 0], durationsMs);
  expect(expectedRows.map(({ length }) => length > 1000)).toEqual([true, true, true]);
  expect(await runWithKills([8, 8, 14], durationsMs)).toEqual(expectedRows);
});
