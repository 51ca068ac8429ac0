import { expect, test } from "vitest";
import { DisclosureControl } from "../../main/evaluate/disclosure.ts";
import {
  type DisclosedStudy,
  discloseStudy,
  type ReportAudience,
} from "../../main/report/disclosure/disclosed-study.ts";
import { hasDetail } from "../../main/report/disclosure/evaluation.ts";
import { groupSites } from "../../main/report/disclosure/sites.ts";
import { finalizeReport } from "../../main/report/document.ts";
import { renderHtml } from "../../main/report/renderers/html.ts";
import { formatResultsJson } from "../../main/report/report-files.ts";
import { type StoredStudyResults, studyResultsSerializer } from "../../main/report/results-serializers.ts";
import type { StudyResults } from "../../main/report/results.ts";
import { readStudyData, type StudyData } from "../../main/report/study-data.ts";
import { buildStudyReport, buildStudyResults } from "../../main/report/study-report.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { reconstructFromAnalyses } from "./analysis-solver.ts";
import { generateRandomStudy } from "./random-studies.ts";
import { reconstructSmallCells } from "./reconstruction-solver.ts";

/** Set TRIPTYCH_SOLVER_STUDIES to "firstSeed,count" for a longer search. */
const [FIRST_SEED = 0, STUDY_COUNT = 30] = process.env.TRIPTYCH_SOLVER_STUDIES?.split(",").map(Number) ?? [];
/** With seed 117, the aspects' recalls would undo the rounding of the Venn diagram. */
const REGRESSION_SEEDS = [117];

async function createTemplateStudy(): Promise<StudyData> {
  const stages = await StageRunner.createWithImport({ "notes.csv": generateLabelledNotes(60) });
  await stages.train();
  return readStudyData(stages.db);
}

/** Builds the report for `audience`, with `extraMetrics` added to its results.json, and runs the solver on it. */
function runSolver(data: StudyData, audience: ReportAudience, extraMetrics: StudyResults["modelMetrics"] = []) {
  const study = discloseStudy(data, audience);
  const results = buildStudyResults(study, "", null);
  results.modelMetrics.push(...extraMetrics);
  const report = {
    html: renderHtml(finalizeReport(buildStudyReport(study))),
    results: JSON.parse(formatResultsJson(studyResultsSerializer.serialize(results))) as StoredStudyResults,
  };
  const evaluatedSites = new Set(data.evaluations.map(({ site }) => site));
  const { groups } = groupSites(data.notes, evaluatedSites, new DisclosureControl(study.hasDisclosureControl));
  const getMemberSites = (name: string) => groups.find(({ counts }) => counts.site === name)!.memberSites;
  const solutions = [reconstructSmallCells, reconstructFromAnalyses].map((solve) =>
    solve(report, { ...data, getMemberSites }),
  );
  return {
    study,
    recovered: solutions.flatMap(({ recovered }) => recovered),
    contradictions: solutions.flatMap(({ contradictions }) => contradictions),
  };
}

test(
  "the solver recovers no count of 1 to 10 patients from the reports of random small studies",
  { timeout: 5000 * STUDY_COUNT },
  async () => {
    const template = await createTemplateStudy();
    const seeds = [...Array.from({ length: STUDY_COUNT }, (_, index) => FIRST_SEED + index), ...REGRESSION_SEEDS];
    const solutions = seeds.map((seed) => ({ seed, ...runSolver(generateRandomStudy(seed, template), "shared") }));
    const failures = solutions.flatMap(({ seed, recovered, contradictions }) =>
      [...recovered, ...contradictions].slice(0, 3).map((failure) => `${seed}: ${failure}`),
    );
    expect(failures).toEqual([]);

    // A report that suppressed everything would also pass the check above.
    const evaluations = solutions.flatMap(({ study }) => study.evaluations);
    const details = evaluations.filter(hasDetail).map(({ detail }) => detail);
    expect(details).toHaveLength(evaluations.length);
    expect(details.filter(({ curves }) => curves).length).toBeGreaterThan(STUDY_COUNT / 3);
    expect(details.filter(({ subgroups }) => subgroups.length > 0).length).toBeGreaterThan(STUDY_COUNT / 6);
    expect(details.every(({ curves, binormalCurves, capacity }) => (curves ?? binormalCurves) && capacity)).toBe(true);
    const countStudiesWith = (isPresent: (study: DisclosedStudy) => boolean) =>
      solutions.filter(({ study }) => isPresent(study)).length;
    for (const isPresent of [
      ({ yearlyResults }) => yearlyResults.filter(({ auroc }) => auroc).length > 2,
      ({ outcomeResults }) => outcomeResults.some(({ rules, counts }) => rules.window !== 30 && counts),
      ({ refits }) => refits.some(({ design, counts }) => design === "temporal" && counts),
      ({ warnings }) => warnings.some(({ kind }) => kind === "selection_bias"),
    ] satisfies Parameters<typeof countStudiesWith>[0][])
      expect(countStudiesWith(isPresent)).toBeGreaterThan(STUDY_COUNT / 10);
  },
);

test("each of the solver's techniques recovers small cells from a report without enough disclosure control", async () => {
  const template = await createTemplateStudy();
  const studies = [1, 2, 3].map((seed) => generateRandomStudy(seed, template));
  const derivations = studies.flatMap((data) => runSolver(data, "screen").recovered).join("\n");
  for (const techniquePattern of [
    /'s notes − \w+'s/,
    /true positives/,
    /the ROC curve's positives/,
    /region \d/,
    /flagged/,
    /Native/,
    /its patients/,
    / in 20\d\d/,
    /temporal/,
    /unplanned in 30 days/,
  ])
    expect(derivations).toMatch(techniquePattern);

  // Here a site's readmission count is suppressed, but its AUROCs are published.
  const aurocDerivations = studies.flatMap((data) => {
    const unsuppressedMetrics = data.evaluations.flatMap(({ results }) => results);
    return runSolver(data, "shared", unsuppressedMetrics).recovered;
  });
  expect(aurocDerivations.join("\n")).toMatch(/AUROC denominator/);
});
