import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { combineResults } from "../../main/report/combine.ts";
import { createTempDirectory, writeTempFiles } from "../support/temp-files.ts";

function createMetric(mean: number, halfWidth: number) {
  return { mean, sd: null, interval: [mean - halfWidth, mean + halfWidth] };
}

/** The first release's results.json had no kind, study id or warnings, and no intervals on the calibration. */
function createFirstReleaseResults(
  site: string,
  noteCount: number,
  { testReadmitted = 50 as number | null, auroc = createMetric(0.65, 0.06) } = {},
) {
  const modelPair = { a: { model: "logistic", input: "merged" }, b: { model: "logistic", input: "full" } };
  return {
    triptych: "0.1.0",
    synthetic: false,
    protocol: "one",
    cohort: [{ site, notes: noteCount, patients: noteCount, readmitted: 150, test: 200, testReadmitted }],
    results: [
      { site, model: "combined", input: "all", chosen: true, auroc, calibration_slope: { mean: 1.1, interval: null } },
    ],
    comparisons: [{ site, question: "summaries", ...modelPair, difference: 0.03, interval: [-0.01, 0.07], p: 0.14 }],
  };
}

function createResults(site: string, noteCount: number, overrides: object = {}) {
  const base = createFirstReleaseResults(site, noteCount);
  const results = base.results.map((metrics) => ({
    ...metrics,
    calibration_slope: createMetric(0.9, 0.2),
    calibration_intercept: createMetric(0.1, 0.2),
  }));
  return { ...base, kind: "study", study: site, warnings: [], results, ...overrides };
}

/** Returns a directory with one subdirectory and results.json for each entry. */
function writeSiteReports(resultsByDirectory: Record<string, object>): string {
  const entries = Object.entries(resultsByDirectory).map(
    ([directory, results]) => [`${directory}/results.json`, JSON.stringify(results)] as const,
  );
  return writeTempFiles(Object.fromEntries(entries));
}

async function combineDirectory(inputDirectory: string, outputDirectory = createTempDirectory()) {
  const outcome = await combineResults({ paths: [inputDirectory], outputDirectory });
  const readOutput = (fileName: string) => readFileSync(join(outputDirectory, fileName), "utf8");
  return {
    ...outcome,
    html: readOutput("report.html"),
    results: JSON.parse(readOutput("results.json")) as Record<string, unknown>,
  };
}

function matchApproximately(value: number): number {
  return expect.closeTo(value, 3) as number;
}

test("study, first-release and validation reports at any depth are pooled, with their warnings", async () => {
  const warnings = [{ kind: "outcome_in_text", site: "East", text: "A passage was redacted." }];
  const inputDirectory = writeSiteReports({
    east: createResults("East", 900, { warnings }),
    "mail/2027/west": createResults("West", 800),
    north: createFirstReleaseResults("North", 700),
    south: createResults("all", 0, {
      kind: "validation",
      comparisons: undefined,
      cohort: [{ site: "all", test: 300, testReadmitted: 70 }],
    }),
    monitoring: { kind: "monitoring" },
  });
  const outputDirectory = join(inputDirectory, "combined report");
  const { combinedPaths, skippedPaths, html, results } = await combineDirectory(inputDirectory, outputDirectory);
  expect(combinedPaths).toHaveLength(4);
  expect(skippedPaths).toEqual([join(inputDirectory, "monitoring/results.json")]);
  expect(html).toContain("East: A passage was redacted.");
  // Three equal, inconclusive estimates pool to one whose interval is narrower by a factor of √3.
  const pooledHalfWidth = 0.04 / Math.sqrt(3);
  expect(results).toMatchObject({
    pooled: { mean: matchApproximately(0.65), sites: 4 },
    pooled_comparisons: [
      {
        question: "summaries",
        sites: 3,
        verdict: "yes",
        interval: [matchApproximately(0.03 - pooledHalfWidth), matchApproximately(0.03 + pooledHalfWidth)],
      },
    ],
    pooled_calibration: { calibration_slope: { mean: 0.9, sites: 3 }, calibration_intercept: { mean: 0.1, sites: 3 } },
    warnings: expect.arrayContaining([
      ...warnings,
      expect.objectContaining({ kind: "earlier_version", site: "North" }),
    ]) as unknown,
  });

  // The second run finds the combined report among its inputs, and skips it.
  expect((await combineDirectory(inputDirectory, outputDirectory)).results).toEqual(results);
});

test("a first-release site with suppressed counts is excluded, because its AUROC would reveal them", async () => {
  const north = createFirstReleaseResults("North", 70, { testReadmitted: null, auroc: createMetric(0.7143, 0.2) });
  const { results } = await combineDirectory(writeSiteReports({ east: createResults("East", 900), north }));
  expect(JSON.stringify(results)).not.toContain("0.7143");
  expect(results.warnings).toContainEqual(expect.objectContaining({ kind: "too_few_patients", site: "North" }));
});

test.for([
  ["with the same study id", createResults("East", 900), createResults("East", 950)],
  ["with the same counts and no study id", createFirstReleaseResults("East", 900), createResults("East", 900)],
] as const)("two exports of one study are rejected: %s", async ([, first, second]) => {
  await expect(combineDirectory(writeSiteReports({ first, second }))).rejects.toThrow(/first.*second.*same study/);
});

test("a mix of synthetic and real results is rejected, and the error names the synthetic file", async () => {
  const inputDirectory = writeSiteReports({
    east: createResults("East", 900),
    sample: createResults("West", 800, { synthetic: true }),
  });
  await expect(combineDirectory(inputDirectory)).rejects.toThrow(/^Synthetic.*Remove [^,]+sample.results\.json\.$/);
});

test("a site name that two studies use is prefixed with the study number", async () => {
  const { results } = await combineDirectory(
    writeSiteReports({ a: createResults("Main", 900), b: createResults("Main", 800, { study: "other" }) }),
  );
  expect(results.sites).toMatchObject([{ site: "Study 1: Main" }, { site: "Study 2: Main" }]);
});

test("a report's overall result and warnings carry the names of its sites", async () => {
  const cohort = ["all", "Birch", "Cedar"].map((site) => ({ site, test: 300, testReadmitted: 70 }));
  const warnings = [{ kind: "drift", site: null, text: "The notes have changed." }];
  const { results } = await combineDirectory(
    writeSiteReports({
      a: createResults("Alder", 900),
      b: createResults("all", 0, { kind: "validation", comparisons: undefined, cohort, warnings }),
      c: createResults("all", 1, { kind: "validation", study: "c", site: "Dogwood", comparisons: undefined }),
    }),
  );
  expect(results.sites).toMatchObject([{ site: "Alder" }, { site: "Birch and Cedar" }, { site: "Dogwood" }]);
  expect(results.warnings).toContainEqual({ ...warnings[0], site: "Birch and Cedar" });
});

test("combining never overwrites a study report", async () => {
  const inputDirectory = writeSiteReports({ a: createResults("East", 900), b: createResults("West", 800) });
  const studyReportDirectory = join(writeSiteReports({ report: createResults("Home", 500) }), "report");
  await expect(combineDirectory(inputDirectory, studyReportDirectory)).rejects.toThrow(/contains a study report/);
  expect(readFileSync(join(studyReportDirectory, "results.json"), "utf8")).toContain("Home");
});
