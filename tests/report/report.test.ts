import { cpSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { text as readStreamText } from "node:stream/consumers";
import { extractText } from "unpdf";
import { expect, test } from "vitest";
import yauzl from "yauzl";
import { BUILT_IN_MODELS } from "../../main/classify/families.ts";
import type { TrainOptions } from "../../main/classify/options.ts";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { discloseStudy } from "../../main/report/disclosure/disclosed-study.ts";
import { hasDetail } from "../../main/report/disclosure/evaluation.ts";
import {
  getOrCreateStudyId,
  getReportDirectory,
  lastExport,
  screenReportCache,
} from "../../main/report/report-settings.ts";
import type { StoredStudyResults } from "../../main/report/results-serializers.ts";
import { readStudyData } from "../../main/report/study-data.ts";
import { Study } from "../../main/storage/study.ts";
import { saveRating } from "../../main/summarize/rating-repository.ts";
import { simulateHospitals } from "../support/hospitals.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { requireSharedPath } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { createTempDirectory, writeTempFiles } from "../support/temp-files.ts";
import { createTinyEncoder } from "../support/tiny-models.ts";

async function createTrainedStudy(
  notes: object[],
  trainingJobs: Partial<TrainOptions>[] = [{}],
  fileName = "notes.csv",
): Promise<StageRunner> {
  const stages = await StageRunner.createWithImport({ [fileName]: notes });
  await stages.summarize();
  for (const options of trainingJobs) await stages.train(options);
  return stages;
}

async function readWorkbookXml(workbook: Buffer): Promise<string> {
  const archive = await yauzl.fromBufferPromise(workbook, { lazyEntries: true });
  let xml = "";
  for await (const entry of archive.eachEntry())
    xml += await readStreamText(await archive.openReadStreamPromise(entry));
  return xml;
}

/** Exports the report, checks that no file has a formatting failure, and returns the text of each. */
async function exportReport(
  stages: StageRunner,
  { outputDirectory = createTempDirectory(), capacity }: { outputDirectory?: string; capacity?: number } = {},
) {
  await stages.runJob({ kind: "report", out: outputDirectory, capacity });
  const readOutput = (fileName: string) => readFileSync(join(outputDirectory, fileName));
  const { text: pdfPages } = await extractText(new Uint8Array(readOutput("report.pdf")));
  const texts = {
    html: String(readOutput("report.html")),
    json: String(readOutput("results.json")),
    pdf: pdfPages.join("\n"),
    workbook: await readWorkbookXml(readOutput("tables.xlsx")),
  };
  for (const text of Object.values(texts))
    expect(text.replaceAll(/base64,[^)]*/g, "")).not.toMatch(/NaN|undefined|Infinity/);
  return { texts, pdfPages, results: JSON.parse(texts.json) as StoredStudyResults };
}

/** Returns what an export would publish, without rendering the files, which takes most of an export's time. */
function discloseForSharing({ db }: StageRunner) {
  return discloseStudy(readStudyData(db), "shared");
}

test("no exported file contains patient data, and markup and formulas in a site name stay text", async () => {
  const getSite = (index: number) => {
    if (index < 400) return "<script>alert(1)</script>";
    return index < 797 ? "=SUM(A1)" : "Zebrafinch clinic";
  };
  const notes = generateLabelledNotes(800).map((note, index) => ({
    ...note,
    site: getSite(index),
    note_date: "2019-07-23",
    text: `Zebrafinch <b>MRN 8675309</b> ${note.text}`,
  }));
  const stages = await createTrainedStudy(notes, [{ classifiers: BUILT_IN_MODELS }], "Zebrafinch notes.csv");
  const { texts } = await exportReport(stages);
  for (const text of Object.values(texts)) {
    expect(text).not.toMatch(/zebrafinch|8675309|East-[np]\d|2019-07|relapse|Synthetic data/i);
    expect(text).toContain("=SUM(A1)");
  }
  expect(texts.workbook).not.toMatch(/<f[ >]|<script/);
  expect(texts.html).not.toMatch(/<script|<link|<img|src=|href="[^#]/);
  for (const expected of [
    "&#60;script&#62;",
    "<svg",
    "not a medical device",
    "extractive summarizer",
    "Suspected data leakage in ",
  ])
    expect(texts.html).toContain(expected);
});

test("the report is complete with a one-class subgroup, a single seed and only some inputs trained", async () => {
  const notes = generateLabelledNotes(500, { signal: 0.6 }).map((note, index) => ({
    ...note,
    sex: note.label === 0 && index % 2 ? "M" : "F",
  }));
  const stages = await createTrainedStudy(notes, [
    { inputs: ["plain"] },
    { classifiers: [createTinyEncoder()], inputs: ["timeline"], seeds: 1, epochs: 1 },
  ]);
  const { texts } = await exportReport(stages);
  for (const expected of ["Findings", "Subgroup analysis", "Methods", "TRIPOD"]) expect(texts.pdf).toContain(expected);
  expect(texts.html).toMatch(/Male<\/td>((?!<\/tr>).)*only one class/s);
  expect(texts.html).not.toContain("Yes: ");
});

test("on medical abstracts, the selected model's AUROC reaches 0.70, and the ensemble is within 0.01 of the best model", async ({
  skip,
}) => {
  const stages = await StageRunner.createWithImport(requireSharedPath(skip, "data/medical-abstracts/notes.csv"));
  await stages.summarize();
  await stages.train({ classifiers: [...BUILT_IN_MODELS] });
  const { results } = stages.getMetrics();
  expect(results.find(({ chosen }) => chosen)?.auroc.mean).toBeGreaterThanOrEqual(0.7);
  const bestAuroc = Math.max(...results.map(({ auroc }) => auroc.mean!));
  expect(results.find(({ model }) => model === "combined")?.auroc.mean).toBeGreaterThan(bestAuroc - 0.01);
});

test("a site with too few readmissions has its metrics suppressed, with a warning", async () => {
  const { results, texts } = await exportReport(await createTrainedStudy(generateLabelledNotes(60)));
  expect(results.cohort).toMatchObject([{ dev: null, testReadmitted: null, notes: 60 }]);
  expect(results.results.map(({ auroc, pos_f1 }) => [auroc.mean, pos_f1.mean])).toEqual(
    Array.from({ length: 5 }, () => [null, null]),
  );
  expect(results.warnings).toContainEqual(expect.objectContaining({ kind: "too_few_patients", site: "East" }));
  expect(texts.html).toContain("Learning curve. East");
});

test("an export has 300 dpi images, the site's capacity, and Chinese and Arabic site names", async () => {
  const sites = ["北京安定医院", "مستشفى الملك فهد"];
  const notes = sites.flatMap((site, index) =>
    generateLabelledNotes(420, { site: `${index}`, signal: 0.65 }).map((note) => ({ ...note, site })),
  );
  const stages = await createTrainedStudy(notes, [{ inputs: ["full", "merged"] }]);
  const outputDirectory = writeTempFiles({
    "results.json": JSON.stringify({ kind: "study", study: getOrCreateStudyId(stages.db) }),
    "figures/figure-99.png": "from an earlier export",
    "figures/user.png": "",
  });
  const { texts, pdfPages, results } = await exportReport(stages, { outputDirectory, capacity: 50 });
  expect(pdfPages[0]).toMatch(/Figure 1\..*Figure 2\..*SVM \(merged\) vs\. SVM \(full note\)/s);
  expect(pdfPages.filter((page) => page.length < 400)).toEqual([]);
  expect(texts.pdf).toContain(sites[0]);
  expect(texts.pdf).toMatch(/\p{sc=Arabic}/u);
  expect(texts.pdf).not.toMatch(/\[U\+|\0/);
  expect(texts.workbook).toMatch(new RegExp(`<sheet [^>]*name="\\d+ ${sites[0]}, selected model"`));
  expect(results.capacity).toMatchObject(
    sites.map(() => ({ asked: 0.5, number_to_contact: { interval: [expect.any(Number), expect.any(Number)] } })),
  );
  expect(results.warnings.map(({ kind }) => kind)).not.toContain("outcome_in_text");
  expect(texts.html.match(/\w+ on the test split, in the paper/g)).toEqual(["AUROC on the test split, in the paper"]);
  expect(texts.workbook).toContain("Positive F1 on the test split, in the paper");
  expect(texts.html).not.toContain("not run");

  const baseNames = Array.from(
    texts.html.matchAll(/<b>(Figure|Table) (\d+)\./g),
    ([, kind = "", number = ""]) => `${kind.toLowerCase()}-${number.padStart(2, "0")}`,
  );
  const expectedFileNames = [...baseNames.flatMap((baseName) => [`${baseName}.png`, `${baseName}.svg`]), "user.png"];
  expect(readdirSync(join(outputDirectory, "figures")).sort()).toEqual(expectedFileNames.sort());
  const png = readFileSync(join(outputDirectory, "figures/figure-01.png"));
  // At 300 dpi, 180 mm is 2,125 pixels and one meter is 11,811.
  expect(png.readUInt32BE(16)).toBe(2125);
  expect(png.readUInt32BE(png.indexOf("pHYs") + 4)).toBe(11_811);
});

test("a copy of a study keeps its id, but has a stale export and its own output directory", async () => {
  const stages = await createTrainedStudy(generateLabelledNotes(60), [{ inputs: ["full"] }]);
  const outputDirectory = createTempDirectory();
  const { results } = await exportReport(stages, { outputDirectory });
  expect(getReportDirectory(stages.study)).toBe(outputDirectory);
  expect(stages.getSteps().evaluate.state).toBe("done");

  stages.db.pragma("wal_checkpoint(TRUNCATE)");
  const copyDirectory = join(createTempDirectory(), "copy.triptych");
  cpSync(stages.study.directory, copyDirectory, { recursive: true });
  using copy = new Study(copyDirectory, stages.study.key);
  expect(getReportDirectory(copy)).toBe(join(dirname(copyDirectory), "copy report"));
  expect(lastExport.getStatus(copy.db)).toBe("stale");
  expect(getOrCreateStudyId(copy.db)).toBe(results.study);
});

test("a report that differs from an exported one by a few patients is written only after a confirmation", async () => {
  const notes = generateLabelledNotes(63);
  const stages = await createTrainedStudy(notes.slice(3), [{ inputs: ["full"] }]);
  const out = createTempDirectory();
  const readNoteCount = () =>
    (JSON.parse(readFileSync(join(out, "results.json"), "utf8")) as StoredStudyResults).cohort[0]?.notes;
  await stages.runJob({ kind: "report", out });
  await stages.importFiles({ "more notes.csv": notes.slice(0, 3) });
  await stages.summarize();
  await stages.train({ inputs: ["full"] });
  await expect(stages.runJob({ kind: "report", out })).rejects.toMatchObject({ errorCode: "needs_decision" });
  expect(readNoteCount()).toBe(60);
  await stages.runJob({ kind: "report", out, earlierNotShared: true });
  expect(readNoteCount()).toBe(63);
});

test("a rating made during an export makes that report stale, and the next export includes it", async () => {
  const stages = await createTrainedStudy(generateLabelledNotes(60), [{ inputs: ["full"] }]);
  const { bodyId, configId } = stages.db
    .prepare<[], { bodyId: number; configId: number }>("SELECT body_id AS bodyId, recipe_id AS configId FROM summary")
    .get()!;
  const outputDirectory = createTempDirectory();
  // This phase starts after the inputs are read, and before either report is stored.
  const progress = new ProgressReporter(({ phase }) => {
    if (phase === "Computing the curves") saveRating(stages.db, bodyId, configId, "faithful");
  });
  await stages.runJob({ kind: "report", out: outputDirectory }, progress);
  expect(readFileSync(join(outputDirectory, "report.html"), "utf8")).toContain("No summaries were rated");
  expect(stages.getSteps().evaluate.state).toBe("stale");
  expect(screenReportCache.getStatus(stages.db)).toBe("stale");

  const { texts } = await exportReport(stages, { outputDirectory });
  expect(texts.html).toContain("ratings of a random sample");
  expect(stages.getSteps().evaluate.state).toBe("done");
  expect(screenReportCache.getStatus(stages.db)).toBe("current");
});

test("label leakage is the first warning, with the number of redacted notes", async () => {
  const { stays, notes } = simulateHospitals({ East: 900 });
  const leakingNotes = notes.map((note, index) => {
    const nextStay = stays[index + 1];
    if (index % 5 !== 0 || !nextStay || nextStay.patient_id !== stays[index]?.patient_id) return note;
    return { ...note, text: `${note.text}\n\nADDENDUM\nThe patient was readmitted on ${nextStay.admit_time}.` };
  });
  const stages = await StageRunner.createWithImport({ "admissions.csv": stays, "notes.csv": leakingNotes });
  await stages.train();
  const leakingCount = leakingNotes.filter(({ text }) => text.includes("ADDENDUM")).length;
  expect(discloseForSharing(stages).warnings[0]).toEqual({
    kind: "outcome_in_text",
    site: "East",
    text: expect.stringContaining(`redacted from ${leakingCount} notes`) as string,
  });
});

test("with many sites, the small ones are merged, and site sections and left-out sites are limited", async () => {
  const notes = Array.from({ length: 34 }, (_, index) =>
    generateLabelledNotes(index < 14 ? 260 : 25, { site: `Ward ${index}`, signal: 0.65 }),
  ).flat();
  const stages = await StageRunner.createWithImport({ "notes.csv": notes });
  await stages.train();
  await stages.runJob({ kind: "report" });
  const { evaluations, refits, learningCurves, siteCounts } = discloseForSharing(stages);
  expect(evaluations.filter(hasDetail)).toHaveLength(12);
  expect(learningCurves).toHaveLength(12);
  expect(refits.filter(({ design }) => design === "other_sites")).toHaveLength(8);
  expect(evaluations.at(-1)).toMatchObject({
    site: "Smaller sites together",
    selected: { auroc: { mean: expect.any(Number) as number } },
  });
  expect(siteCounts.reduce((sum, { noteCount }) => sum + noteCount, 0)).toBe(notes.length);
});

test("a free-text site column is rejected without quoting it, unless the sites are pooled", async () => {
  const stages = await StageRunner.createWithImport({
    "notes.csv": generateLabelledNotes(80).map((note, index) => ({ ...note, site: `Zebrafinch ${index}` })),
  });
  await expect(stages.buildCohort()).rejects.toThrow(
    /^The site column looks like free text: it has 80 different values(?!.*Zebrafinch)/,
  );
  expect((await stages.buildCohort({ pooled: true }))[0]).toContain("80 eligible");
});
