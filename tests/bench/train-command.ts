// Times the whole `train` command, from start-up to the saved models, inside and outside its steps.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "csv-stringify/sync";
import { sum } from "simple-statistics";
import { formatCount } from "../../main/lib/format.ts";
import { printComparison, timeCommand } from "./measure.ts";
import type { TimelineEvent } from "./train-timeline.ts";

async function timeWithTimeline(timelinePath: string, args: string[]) {
  const { NODE_OPTIONS: nodeOptions = "" } = process.env;
  process.env.TRIPTYCH_TIMELINE = timelinePath;
  process.env.NODE_OPTIONS = `${nodeOptions} --import ${import.meta.resolve("./train-timeline.ts")}`;
  const startMs = Date.now();
  const result = await timeCommand(...args).finally(() => (process.env.NODE_OPTIONS = nodeOptions));
  const lines = readFileSync(timelinePath, "utf8").trim().split("\n");
  return { ...result, startMs, events: lines.map((line) => JSON.parse(line) as TimelineEvent) };
}

/** Runs the command with default settings once for each of `seedCounts`, each time on a new study of `texts`. */
export async function benchmarkTrainCommand(
  directory: string,
  encoderPath: string,
  texts: string[],
  device: string,
  seedCounts: number[],
): Promise<void> {
  const notesPath = join(directory, "notes.csv");
  const templatePath = join(directory, "template.triptych");
  const rows = texts.map((text, index) => ({ note_id: index, patient_id: index, label: index % 2, text }));
  writeFileSync(notesPath, stringify(rows, { header: true }));
  await timeCommand("import", templatePath, notesPath);
  await timeCommand("cohort", templatePath);
  for (const seedCount of seedCounts) {
    const studyPath = join(directory, `${seedCount}.triptych`);
    cpSync(templatePath, studyPath, { recursive: true });
    const flags = ["--classifier", encoderPath, "--inputs", "full", "--seeds", String(seedCount), "--device", device];
    const timelinePath = join(directory, `${seedCount}.jsonl`);
    const {
      seconds,
      peakMegabytes: megabytes,
      startMs,
      events,
    } = await timeWithTimeline(timelinePath, ["train", studyPath, ...flags]);
    // The self-test loads weights too, so the first run begins at the last load before any prediction.
    const firstPrediction = events.findIndex(({ phase }) => phase === "predict");
    const firstLoad = events.slice(0, firstPrediction).findLastIndex(({ phase }) => phase === "loadState");
    const getSeconds = (phase: TimelineEvent["phase"]) =>
      sum(events.slice(firstLoad).map((event) => (event.phase === phase ? event.endMs - event.startMs : 0))) / 1000;
    const stepSeconds = getSeconds("steps");
    const details = [
      `${stepSeconds.toFixed(2)} s inside its steps and ${(seconds - stepSeconds).toFixed(2)} s outside`,
      `start-up ${((events[firstLoad]!.startMs - startMs) / 1000).toFixed(2)} s`,
      `first step ${getSeconds("first step").toFixed(2)} s`,
      `evaluation ${getSeconds("predict").toFixed(2)} s`,
      `${Math.round(megabytes)} MB`,
    ];
    printComparison(`The train command with ${formatCount(seedCount, "seed")}`, seconds, {}, details.join("; "));
  }
}
