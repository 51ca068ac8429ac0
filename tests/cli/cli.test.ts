import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { generateSampleTables } from "../../main/pipeline/sample/sample-tables.ts";
import { exportRowsWithCli, runCli } from "../support/cli.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { parseCsv } from "../support/prerequisites.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";

test("the demo runs the sample study, and marks it synthetic", async () => {
  const out = createTempDirectory();
  const { code, stdout } = await runCli(["demo", "--out", out]);
  expect(code).toBe(0);
  expect(stdout).toMatch(
    /Synthetic North.*synthetic data.*extractive[^]*SVM +Merged[^]*Synthetic South[^]*Report: .*report.html/,
  );
  expect(readFileSync(join(out, "report.html"), "utf8")).toContain("Synthetic data. No real patient");
});

test("the sample is the same each time, with repeat patients and no two notes alike", () => {
  const { notes } = generateSampleTables();
  expect(generateSampleTables(20).notes).toEqual(notes.slice(0, generateSampleTables(20).notes.length));
  expect(new Set(notes.map(({ text }) => text)).size).toBe(notes.length);
  expect(new Set(notes.map(({ patient_id }) => patient_id)).size).toBeLessThan(0.8 * notes.length);
  expect(notes.filter(({ text }) => !text.startsWith("SYNTHETIC NOTE") || /[<>]|undefined/.test(text))).toEqual([]);
});

test("`run` does all five stages, and the exports have the contract's columns", async () => {
  const study = join(createTempDirectory(), "s.triptych");
  const out = createTempDirectory();
  const notes = [
    ...generateLabelledNotes(80),
    { ...generateLabelledNotes(1)[0]!, note_id: "z", text: "=cmd|' /C calc'!A0" },
    { note_id: "empty" },
  ];
  const run = await runCli([
    "run",
    study,
    writeTempFiles({ "notes.csv": notes }),
    "--summarizer",
    "extractive",
    "--ages",
    "any",
    "--classifier",
    "svm",
    "--out",
    out,
  ]);
  expect([run.code, run.stderr]).toEqual([0, expect.stringContaining("Rejected 1 row")]);
  expect(run.stderr).not.toMatch(/relapse|stable/);

  const columns = {
    notes: "note_id,patient_id,encounter_id,text",
    problems: "file,row,reason",
    cohort: "encounter_id,patient_id,note_id,site,label,split,excluded,next_encounter_id,days_to_readmission",
    summaries: "note_id,aspect,text",
    predictions: "note_id,patient_id,split,label,model,input,seed,probability,risk,site",
  };
  const csv: Record<string, string> = {};
  for (const [exportName, header] of Object.entries(columns)) {
    csv[exportName] = (await runCli(["export", study, exportName])).stdout;
    expect(csv[exportName].split("\n")[0]).toBe(header);
  }
  expect(parseCsv(csv.notes!).at(-1)!.text).toBe("'=cmd|' /C calc'!A0");
  expect((await exportRowsWithCli(study, "notes")).at(-1)!.text).toBe("=cmd|' /C calc'!A0");

  type Metrics = { results: { auroc: object }[] };
  const studyMetrics = JSON.parse((await runCli(["export", study, "metrics", "--format", "json"])).stdout) as Metrics;
  const rescored = await runCli([
    "evaluate",
    join(writeTempFiles({ "p.csv": csv.predictions! }), "p.csv"),
    "--format",
    "json",
  ]);
  expect((JSON.parse(rescored.stdout) as Metrics).results.map(({ auroc }) => auroc)).toEqual(
    studyMetrics.results.map(({ auroc }) => auroc),
  );
});

test("an invalid command exits with 1, names its cause in one line, and changes nothing", async () => {
  const study = join(createTempDirectory(), "s.triptych");
  const files = writeTempFiles({
    "notes.csv": generateLabelledNotes(20).map((note) => ({ ...note, label: 1 })),
    "bare.csv": "id,age\n1,40",
  });
  await runCli(["import", study, join(files, "notes.csv")]);
  const before = await exportRowsWithCli(study, "notes");
  const invalidCommands: [string[], RegExp, NodeJS.ProcessEnv?][] = [
    [["cohort", study], /passphrase is wrong/, { TRIPTYCH_PASSPHRASE: "guess" }],
    [["cohort", study], /TRIPTYCH_PASSPHRASE/, { TRIPTYCH_PASSPHRASE: undefined }],
    [["cohort", `${study}x`], /no study at/],
    [["cohort", study, "--window", "0"], /--window\) is not valid. Must be at least 1; got 0./],
    [["summarize", study, "--summarizer", join(files, "notes.csv")], /notes.csv is not a GGUF language model/],
    [["import", study, join(files, "bare.csv")], /bare.csv: The table has no text column/],
    [["import", `${study}x`, join(files, "absent.csv")], /no such file or folder: .*absent.csv/],
    [["train", study], /only one class/],
    [["report", study, "--out", createTempDirectory()], /No model has been trained/],
  ];
  for (const [args, cause, env] of invalidCommands) {
    const { code, stderr } = await runCli(args, env);
    expect([code, stderr.trim().split("\n")]).toEqual([1, [expect.stringMatching(cause)]]);
  }
  expect(await exportRowsWithCli(study, "notes")).toEqual(before);
  expect(existsSync(`${study}x`)).toBe(false);
});
