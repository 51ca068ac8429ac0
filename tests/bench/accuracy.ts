// Compares the models' AUROC with that of the true risks in a simulated hospital network. Needs Python, but no packages.
import { join } from "node:path";
import { mean } from "simple-statistics";
import { evaluateRuns, getReportableRuns } from "../../main/evaluate/study-evaluation.ts";
import { exportTable } from "../../main/pipeline/export-repository.ts";
import { computeAuroc } from "../../main/statistics/ranking.ts";
import { Study } from "../../main/storage/study.ts";
import { readCsv } from "../support/prerequisites.ts";
import { type BenchmarkFlags, PASSPHRASE, PROJECT_ROOT, simulateNetwork, timeCommand } from "./measure.ts";

interface SiteAccuracy {
  sizeGroup: "large site" | "small sites";
  metrics: Record<string, number>;
}

/** The rows of the simulation's truth.csv, by encounter id. */
type TrueRisks = Map<string, Record<string, string>>;

const QUICK_ENCODER_FLAGS = ["--inputs", "soft_vote", "--seeds", "1", "--epochs", "2", "--batch-size", "64"];

function measureAccuracy(studyPath: string, trueRisks: TrueRisks): SiteAccuracy[] {
  using study = Study.open(studyPath, PASSPHRASE);
  const encounterIdsByNote = new Map(
    Array.from(exportTable(study.db, "cohort").rows, (row) => [row.note_id, String(row.encounter_id)]),
  );
  const evaluations = evaluateRuns(study.db, getReportableRuns(study.db).runs);
  return evaluations.map(({ site, notes, sample, results, comparisons }) => {
    const computeOracleAuroc = (riskColumn: string) => {
      const risks = notes.map(({ note_id }) => Number(trueRisks.get(encounterIdsByNote.get(note_id)!)![riskColumn]));
      return computeAuroc(risks, sample.labels)!;
    };
    const getAuroc = (model: string) => results.find((result) => result.model === model)!.auroc.mean!;
    const selected = results.find((result) => result.chosen)!;
    const textComparison = comparisons.find(({ question }) => question === "text")!;
    const metrics = {
      "selected model's AUROC gap": computeOracleAuroc("risk") - selected.auroc.mean!,
      "joint's AUROC gap": computeOracleAuroc("risk") - getAuroc("joint"),
      "history's AUROC gap": computeOracleAuroc("coded_risk") - getAuroc("history"),
      "calibration slope": selected.calibration_slope.mean!,
      "text adds": Number(textComparison.verdict === "yes"),
    };
    return { sizeGroup: site === "Alder" ? "large site" : "small sites", metrics };
  });
}

function printMeans(title: string, sites: SiteAccuracy[]): void {
  for (const [sizeGroup, groupSites] of Map.groupBy(sites, (site) => site.sizeGroup)) {
    const means = Object.keys(groupSites[0]!.metrics).map(
      (name) => `${name} ${mean(groupSites.map(({ metrics }) => metrics[name]!)).toFixed(3)}`,
    );
    console.log(`${title}, ${sizeGroup}: ${means.join("; ")}`);
  }
}

async function importAndTrain(studyPath: string, extractPath: string): Promise<void> {
  await timeCommand("import", studyPath, extractPath);
  await timeCommand("cohort", studyPath);
  await timeCommand("summarize", studyPath, "--summarizer", "extractive");
  await timeCommand("train", studyPath);
}

/** The abstracts are real text, and their labels depend on many weakly predictive words. */
async function measureOnAbstracts(studyPath: string): Promise<void> {
  await importAndTrain(studyPath, join(PROJECT_ROOT, "../shared/data/medical-abstracts/notes.csv"));
  using study = Study.open(studyPath, PASSPHRASE);
  const { results } = evaluateRuns(study.db, getReportableRuns(study.db).runs)[0]!;
  const aurocs = results.map(
    ({ model, input, chosen, auroc }) => `${model} ${input}${chosen ? " (selected)" : ""} ${auroc.mean!.toFixed(3)}`,
  );
  console.log(`Medical abstracts: ${aurocs.join("; ")}`);
}

/** `--seeds 11,12` sets the simulation seeds. With `--encoder DIRECTORY`, each study is measured again with its soft vote. */
export default async function benchmarkAccuracy(directory: string, flags: BenchmarkFlags): Promise<void> {
  const { seeds = "11,12,13,14,15,16", effect = "1", encoder } = flags;
  const builtInResults: SiteAccuracy[] = [];
  const encoderResults: SiteAccuracy[] = [];
  for (const seed of seeds.split(",")) {
    const networkDirectory = join(directory, seed);
    const studyPath = join(directory, `${seed}.triptych`);
    simulateNetwork(networkDirectory, { seed, stays: "6000,900,900,900", "text-effect": effect });
    const trueRisks = new Map(readCsv(join(networkDirectory, "truth.csv")).map((row) => [row.encounter_id!, row]));
    await importAndTrain(studyPath, join(networkDirectory, "development"));
    const sites = measureAccuracy(studyPath, trueRisks);
    printMeans(`Seed ${seed}`, sites);
    builtInResults.push(...sites);
    if (!encoder) continue;
    await timeCommand("train", studyPath, "--classifier", encoder, ...QUICK_ENCODER_FLAGS);
    encoderResults.push(...measureAccuracy(studyPath, trueRisks));
  }
  printMeans("Mean", builtInResults);
  printMeans("Mean with the encoder", encoderResults);
  if (effect === "1") await measureOnAbstracts(join(directory, "abstracts.triptych"));
}
