// Times scoring a week's discharges in a large study of the simulated hospital network.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "csv-stringify/sync";
import { readCsv } from "../support/prerequisites.ts";
import { type BenchmarkFlags, printTiming, simulateNetwork, timeCommand } from "./measure.ts";

const SCORED_NOTE_COUNT = 1000;
const FROZEN_REPEAT_COUNT = 3;

/** Writes an evenly spaced sample of the extract in `sourceDirectory`. */
function writeWeeklyExtract(sourceDirectory: string, outputDirectory: string): void {
  mkdirSync(outputDirectory);
  for (const fileName of ["notes.csv", "admissions.csv"]) {
    const rows = readCsv(join(sourceDirectory, fileName));
    const stride = Math.floor(rows.length / SCORED_NOTE_COUNT);
    const sampledRows = rows.filter((_, index) => index % stride === 0).slice(0, SCORED_NOTE_COUNT);
    writeFileSync(join(outputDirectory, fileName), stringify(sampledRows, { header: true }));
  }
}

/** `--stays` lists each site's stay count. Nine tenths of those stays go into the study. */
export default async function benchmarkScoring(directory: string, flags: BenchmarkFlags): Promise<void> {
  const { stays = "70000,45000,18000,10000" } = flags;
  const studyPath = join(directory, "study.triptych");
  const developmentDirectory = join(directory, "development");
  const weekDirectory = join(directory, "week");
  const timeStudyCommand = async (title: string, command: string, ...args: string[]) =>
    printTiming(title, await timeCommand(command, studyPath, ...args));
  const timeScoring = (variant: string) =>
    timeStudyCommand(`list ${SCORED_NOTE_COUNT} notes, ${variant}`, "score", weekDirectory);

  simulateNetwork(directory, { seed: 1, stays });
  writeWeeklyExtract(join(directory, "later"), weekDirectory);
  const noteCount = readCsv(join(developmentDirectory, "admissions.csv")).length;
  await timeStudyCommand(`import ${noteCount} notes`, "import", developmentDirectory);
  await timeStudyCommand("cohort", "cohort");
  await timeStudyCommand("summarize", "summarize", "--summarizer", "extractive");
  await timeStudyCommand("train", "train");
  await timeScoring("not frozen");
  await timeScoring("not frozen, again");
  await timeStudyCommand("freeze", "freeze", "bench");
  for (let repeat = 0; repeat < FROZEN_REPEAT_COUNT; repeat++) await timeScoring("frozen");
}
