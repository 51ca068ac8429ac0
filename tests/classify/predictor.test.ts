import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { mean } from "simple-statistics";
import { expect, test } from "vitest";
import { findExclusionReason } from "../../main/classify/custom-columns.ts";
import { BUILT_IN_MODELS } from "../../main/classify/families.ts";
import { computeUtilizationHistories } from "../../main/cohort/utilization-history.ts";
import { ScoreOptions } from "../../main/deployment/scoring/options.ts";
import { scoreBatch } from "../../main/deployment/scoring/score-batch.ts";
import { evaluateRuns, getReportableRuns } from "../../main/evaluate/study-evaluation.ts";
import { previewImport } from "../../main/ingest/import-preview.ts";
import { saveMappings } from "../../main/ingest/mapping/saved-mappings.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { generateReport } from "../../main/report/generate-report.ts";
import { screenReportCache } from "../../main/report/report-settings.ts";
import { computeAuroc } from "../../main/statistics/ranking.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles, createTempDirectory } from "../support/temp-files.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

const evaluateStudy = ({ db }: StageRunner) => evaluateRuns(db, getReportableRuns(db).runs);

test("the selected model approaches the true risk at large and small sites, and an uninformative encoder changes nothing", async () => {
  const { files, truth } = simulateHospitals({ East: 2500, North: 400, West: 400 });
  const stages = await StageRunner.createWithImport(files);
  await stages.train({ classifiers: BUILT_IN_MODELS });
  const sites = evaluateStudy(stages).map(({ notes, sample, results, comparisons }) => {
    const computeOracleAuroc = (kind: "risk" | "coded") =>
      computeAuroc(
        notes.map(({ note_id }) => truth.get(note_id)![kind]),
        sample.labels,
      )!;
    const selected = results.find((result) => result.chosen)!;
    const historyGap = computeOracleAuroc("coded") - results.find(({ model }) => model === "history")!.auroc.mean!;
    return {
      selectedGap: computeOracleAuroc("risk") - selected.auroc.mean!,
      historyGap,
      slope: selected.calibration_slope.mean!,
      comparisons,
    };
  });
  expect(sites[0]!.selectedGap).toBeLessThan(0.02);
  expect(mean(sites.slice(1).map(({ selectedGap }) => selectedGap))).toBeLessThan(0.03);
  expect(mean(sites.map(({ historyGap }) => historyGap))).toBeLessThan(0.02);
  expect(Math.abs(Math.log(sites[0]!.slope))).toBeLessThan(Math.log(1.25));
  expect(sites[0]!.comparisons).toMatchObject([{ question: "text", a: { model: "joint" }, b: { model: "history" } }]);
  expect(sites[0]!.comparisons[0]!.p).toBeLessThan(0.05);

  const listEnsemblePredictions = () => stages.exportRows("predictions").filter(({ model }) => model === "combined");
  const initialPredictions = listEnsemblePredictions();
  // The encoder sees only a few tokens, and the informative words are removed from its vocabulary.
  const uninformativeEncoder = createTinyEncoder();
  const vocabularyPath = join(uninformativeEncoder, "vocab.txt");
  writeFileSync(vocabularyPath, readFileSync(vocabularyPath, "utf8").replace("relapse\nstable", "unused\nunseen"));
  await stages.train({
    classifiers: [uninformativeEncoder],
    inputs: ["full"],
    seeds: 1,
    epochs: 1,
    batchSize: 128,
    maxLength: 8,
  });
  expect(listEnsemblePredictions()).toEqual(initialPredictions);
  expect(evaluateStudy(stages).map(({ selected }) => selected.model)).toEqual(["combined", "combined", "combined"]);
});

test("notes that only restate the coded fields show no significant gain over them", async () => {
  const significantGains = [];
  for (let seed = 0; seed < 8; seed++) {
    const stages = await StageRunner.createWithImport(simulateHospitals({ East: 900 }, { seed, text: 0 }).files);
    await stages.train({ classifiers: ["history", "joint"] });
    significantGains.push(...stages.getMetrics().comparisons.map(({ p, difference }) => p < 0.05 && difference > 0));
  }
  expect(significantGains).toHaveLength(8);
  expect(significantGains.filter(Boolean).length).toBeLessThan(2);
});

test("a custom risk score is used, a post-discharge column is excluded, and the exported report has coefficients but no words", async () => {
  const { stays, notes, truth } = simulateHospitals({ East: 1200 });
  const idsWithLaterStay = new Set(
    stays.map(({ encounter_id }) => encounter_id.replace(/\d+$/, (index) => String(Number(index) - 1))),
  );
  const random = new SeededRandom("score");
  const admissions = stays.map((stay, index) => ({
    ...stay,
    payer: index < 5 ? "Zebrafinch Mutual" : stay.payer,
    clinic_score: Math.round(100 * (truth.get(`n-${stay.encounter_id}`)?.risk ?? 0) + 12 * random.nextGaussian()),
    column_x: idsWithLaterStay.has(stay.encounter_id) ? 7 : "",
  }));
  const directory = writeTempFiles({ "admissions.csv": admissions, "notes.csv": notes });
  const mappings = (await previewImport({ paths: [directory] })).groups.flatMap(({ mapping }) =>
    mapping?.header.includes("clinic_score") ? [{ ...mapping, customColumns: ["clinic_score", "column_x"] }] : [],
  );
  const stages = await StageRunner.createWithImport(directory, { mappings });
  saveMappings(stages.db, mappings);
  expect(await stages.train({ classifiers: BUILT_IN_MODELS })).toContainEqual(
    expect.stringMatching(/column_x is excluded: it almost determines the label/),
  );
  const ratios = stages.exportRows("learnt").filter(({ model, kind }) => model === "history" && kind === "odds_ratio");
  expect(ratios.find(({ term }) => term === "clinic_score")!.value).toBeGreaterThan(1.3);
  expect(ratios.map(({ term }) => term).join()).not.toMatch(/race|column_x/i);

  const outputDirectory = createTempDirectory();
  await generateReport(stages.study, outputDirectory, new ProgressReporter());
  const html = readFileSync(join(outputDirectory, "report.html"), "utf8");
  expect(html).toMatch(
    /Ensemble weights[^]*Odds ratios[^]*Personality disorder[^]*clinic_score[^]*column_x is excluded from all models/,
  );
  expect(html).not.toMatch(/relapse|Top word coefficients|Zebrafinch/);
  expect(JSON.stringify(screenReportCache.readIfCurrent(stages.db))).toContain("Top word coefficients");

  await scoreBatch(stages.study, ScoreOptions.parse({ paths: [directory] }), new ProgressReporter());
  const risks = new Map(stages.exportRows("scores").map(({ note_id, risk }) => [note_id, risk]));
  for (const { note_id, risk } of stages.exportRows("predictions").filter(({ model }) => model === "combined"))
    expect(risks.get(note_id)).toBeCloseTo(Number(risk), 4);
});

test("a custom column is screened by its name and by its values", () => {
  const random = new SeededRandom("columns");
  const labels = Array.from({ length: 2000 }, () => Number(random.nextBoolean(0.25)));
  const noisyScores = labels.map((label) => label * 0.7 + random.nextGaussian());
  for (const name of ["LACE", "readmission_risk_score", "PriorReadmissions", "unit", "trace_elements"])
    expect([name, findExclusionReason(name, noisyScores, labels)]).toEqual([name, undefined]);
  for (const name of ["days_to_next_admission", "Readmit30", "attendedFollowUp", "ETHNICITY", "post_discharge_score"])
    expect([name, findExclusionReason(name, noisyScores, labels)]).toEqual([name, expect.any(String)]);
  const excludedColumns = [
    labels.map((label) => (label ? random.nextInteger(1, 30) : random.nextInteger(31, 900))),
    labels.map((label) => (label && random.nextBoolean(0.1) ? "yes" : "no")),
    labels.map((label) => (label && random.nextBoolean(0.3) ? random.nextFloat() : undefined)),
    labels.map(() => "2021-03-04"),
    labels.map(() => random.pick(["White", "Black", "Other"])),
  ];
  for (const values of excludedColumns) expect(findExclusionReason("x", values, labels)).toBeDefined();
});

test("a stay's history includes nothing from its admission day or later", () => {
  const createStay = (encounter_id: string, admitted: string, discharged: string) => ({
    encounter_id,
    patient_id: "p",
    admitted,
    discharged,
    died: 0,
  });
  const stays = [
    createStay("a", "2020-01-01", "2020-01-05"),
    createStay("b", "2020-03-01", "2020-03-11"),
    createStay("c", "2020-03-20", "2020-03-21"),
  ];
  const visits = ["2018-01-01", "2020-02-01", "2020-03-01", "2020-03-15"].map((admitted) => ({
    patient_id: "p",
    admitted,
  }));
  expect(computeUtilizationHistories(stays, visits).get("b")).toEqual({
    past_year: 1,
    emergency_visits: 1,
    days_since_last: 56,
    stay_days: 10,
  });
});
