// Times training the built-in models against scikit-learn. Triptych's time is the whole command, including decryption, the
// ensemble and saving. The peer starts with the texts in memory.
import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { loadDatasets } from "../../main/classify/dataset.ts";
import { getCodedFieldProblem } from "../../main/classify/families/history.ts";
import { cohortOverviewSetting } from "../../main/cohort/cohort-repository.ts";
import { Study } from "../../main/storage/study.ts";
import { currentSummarySet } from "../../main/summarize/summary-repository.ts";
import { writeLargeExtract } from "./large-extract.ts";
import { type BenchmarkFlags, printComparison, PASSPHRASE, runPeerScript, timeCommand } from "./measure.ts";

/** Yields the peer's input: one line of JSON for each note, with its texts, coded fields, label and fold. */
function* generatePeerInput(studyPath: string): Generator<string> {
  using study = Study.open(studyPath, PASSPHRASE);
  const inputs = ["full", ...currentSummarySet.read(study.db)!.prompts.aspects.map(({ name }) => name)];
  const { examples, problem } = getCodedFieldProblem(loadDatasets(study.db, cohortOverviewSetting.read(study.db)!));
  for (const [row, { getText, label, split }] of examples.entries()) {
    const texts = inputs.map(getText);
    const terms = problem.termColumns.map((column) => column[row]);
    yield `${JSON.stringify({ texts, terms, label, fold: problem.folds[row], train: split === "train" })}\n`;
  }
}

export default async function benchmarkBuiltInModels(directory: string, flags: BenchmarkFlags): Promise<void> {
  const { notes = "13000", characters = "25000", peers } = flags;
  const studyPath = join(directory, "study.triptych");
  await timeCommand("import", studyPath, ...(await writeLargeExtract(directory, Number(notes), Number(characters))));
  await timeCommand("cohort", studyPath);
  await timeCommand("summarize", studyPath, "--summarizer", "extractive");
  const timing = await timeCommand("train", studyPath);
  const title = `The built-in models on ${notes} notes`;
  const memory = `${timing.peakMegabytes.toFixed(0)} MB`;
  if (peers === "none") return printComparison(title, timing.seconds, {}, memory);

  const peerInputPath = join(directory, "notes.jsonl");
  await pipeline(generatePeerInput(studyPath), createWriteStream(peerInputPath));
  const peer = runPeerScript<{ seconds: number; phases: object }>("sklearn_built_in.py", peerInputPath);
  const details = `${memory}; the peer's seconds: ${JSON.stringify(peer.phases)}`;
  printComparison(title, timing.seconds, { "scikit-learn": peer.seconds }, details);
}
