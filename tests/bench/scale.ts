// Times every command, and then every screen, on a large study.
import { globSync, mkdirSync, rmSync } from "node:fs";
import { devNull } from "node:os";
import { join } from "node:path";
import { writeLargeExtract } from "./large-extract.ts";
import { type BenchmarkFlags, printTiming, timeCommandToFile } from "./measure.ts";
import { timeScreens } from "./screens.ts";

const SCORED_NOTE_COUNT = 1000;

export default async function benchmarkScale(directory: string, flags: BenchmarkFlags): Promise<void> {
  const noteCount = Number(flags.notes ?? 13_000);
  const noteLength = Number(flags.characters ?? 25_000);
  const getPath = (name: string) => join(directory, name);
  const studyPath = getPath("study.triptych");
  const timeAndPrint = async (title: string, args: string[], outputPath = devNull) =>
    printTiming(title, await timeCommandToFile(outputPath, ...args));
  const timeStudyCommand = (command: string, ...args: string[]) => timeAndPrint(command, [command, studyPath, ...args]);

  const extractPaths = await writeLargeExtract(directory, noteCount, noteLength);
  await timeAndPrint("inspect", ["inspect", ...extractPaths]);
  await timeStudyCommand("import", ...extractPaths);
  await timeStudyCommand("cohort");
  await timeStudyCommand("summarize", "--summarizer", "extractive");
  await timeStudyCommand("train");
  await timeStudyCommand("report", "--out", getPath("report"));
  for (const exportName of ["notes", "cohort", "summaries", "metrics"])
    await timeAndPrint(`export ${exportName}`, ["export", studyPath, exportName]);
  await timeAndPrint("export predictions", ["export", studyPath, "predictions"], getPath("predictions.csv"));
  await timeAndPrint("evaluate", ["evaluate", getPath("predictions.csv")]);

  await timeStudyCommand("freeze", "Frozen");
  mkdirSync(getPath("new"));
  const newExtractPaths = await writeLargeExtract(getPath("new"), SCORED_NOTE_COUNT, noteLength);
  await timeAndPrint(`score ${SCORED_NOTE_COUNT} notes`, ["score", studyPath, ...newExtractPaths]);
  await timeStudyCommand("monitor", "--out", getPath("monitoring"));

  const restoredPath = getPath("restored.triptych");
  await timeStudyCommand("backup", getPath("backups"));
  await timeAndPrint("restore", ["restore", globSync(getPath("backups/*"))[0]!, restoredPath]);
  rmSync(getPath("backups"), { recursive: true });
  await timeAndPrint("remove", ["remove", restoredPath, "p5", "--delete-frozen"]);
  rmSync(restoredPath, { recursive: true });
  await timeScreens(studyPath);

  Object.assign(process.env, { TRIPTYCH_MODEL_PASSPHRASE: "for the file", TRIPTYCH_NEW_PASSPHRASE: "a new one" });
  await timeStudyCommand("send", "Frozen", "--out", getPath("model"));
  await timeStudyCommand("passphrase");
  const recipientPath = getPath("recipient.triptych");
  await timeCommandToFile(devNull, "import", recipientPath, ...extractPaths);
  await timeAndPrint("receive", ["receive", recipientPath, getPath("model")]);
  await timeAndPrint("validate, with summarizing", [
    "validate",
    recipientPath,
    "Frozen",
    "--out",
    getPath("validation"),
  ]);
}
