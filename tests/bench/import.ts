// Times an import against pandas, and then the other operations that precede summarizing.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { writeLargeExtract } from "./large-extract.ts";
import { type BenchmarkFlags, printComparison, printTiming, runPeerScript, timeCommand } from "./measure.ts";
import { timeScreens } from "./screens.ts";

export default async function benchmarkImport(directory: string, flags: BenchmarkFlags): Promise<void> {
  const noteLength = Number(flags.characters ?? 25_000);
  const studyPath = join(directory, "study.triptych");
  const peerDatabasePath = join(directory, "peer.db");
  const timeStudyCommand = async (title: string, command: string, ...args: string[]) =>
    printTiming(title, await timeCommand(command, studyPath, ...args));

  for (const noteCount of flags.notes ? [Number(flags.notes)] : [13_000, 130_000]) {
    const [notesPath, admissionsPath] = await writeLargeExtract(directory, noteCount, noteLength);
    const { seconds, peakMegabytes } = await timeCommand("import", studyPath, notesPath);
    const pandas = runPeerScript("pandas_import.py", notesPath, peerDatabasePath).seconds;
    const memory = `peak memory ${peakMegabytes.toFixed(0)} MB`;
    printComparison(`Import of ${noteCount} notes of ${noteLength} characters`, seconds, { pandas }, memory);
    await timeStudyCommand("Import of their admissions", "import", admissionsPath);
    await timeStudyCommand("The first cohort, which reads every note", "cohort");
    await timeStudyCommand("The cohort under other rules", "cohort", "--window", "28");
    await timeScreens(studyPath, ["import", "cohort", "notes"]);
    await timeStudyCommand("The same notes again", "import", notesPath);
    await timeStudyCommand("Removing a patient", "remove", "p5");
    await timeStudyCommand("Undoing the notes' import", "imports", "--undo", "1");
    for (const path of [studyPath, peerDatabasePath]) rmSync(path, { recursive: true });
  }
}
