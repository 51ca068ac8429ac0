// Tries to reconstruct counts of 1 to 10 patients from a report's HTML, its SVG charts and its results.json.
// The ground truth only defines which cell each published value refers to, and checks each derived count.
import { EXCLUSION_TITLES } from "../../main/cohort/rules.ts";
import type { ExcludedRow, IncludedNote } from "../../main/evaluate/evaluation-repository.ts";
import type { ModelScores, TestNote } from "../../main/evaluate/evaluation-sample.ts";
import { mergeSiteScores, type SiteTestScores } from "../../main/evaluate/evaluation.ts";
import { SUBGROUP_VARIABLES } from "../../main/evaluate/subgroups.ts";
import type { StoredStudyResults } from "../../main/report/results-serializers.ts";
import {
  type CellSelector,
  type CountBounds,
  CountConstraints,
  findCountBounds,
  MAX_SMALL_CELL_SIZE,
  type ValuePredicate,
} from "./count-constraints.ts";
import { findChartSvg, findTables, listSvgTexts, parseLeadingNumber, parseRocPoints } from "./report-html.ts";

export interface PublishedReport {
  html: string;
  results: StoredStudyResults;
}

export interface GroundTruth {
  notes: IncludedNote[];
  excludedRows: ExcludedRow[];
  evaluations: SiteTestScores[];
  /** Returns the sites that a name in the report stands for. */
  getMemberSites(reportedName: string): string[];
}

type PublishedSiteCounts = StoredStudyResults["cohort"][number];
type NoteConstraints = CountConstraints<TestNote>;

/** results.json has four decimals. */
const MAX_ROUNDING_ERROR = 5e-5;
const METRIC_TOLERANCE = 6e-5;

function matchValues(...values: unknown[]): ValuePredicate {
  const strings = values.map(String);
  return (value) => strings.includes(value);
}

const POSITIVE = matchValues(1);
const NEGATIVE = matchValues(0);
const TEST_SPLIT = matchValues("test");

function matchSites(truth: GroundTruth, sites: { site: string }[]): ValuePredicate {
  return matchValues(...sites.flatMap(({ site }) => truth.getMemberSites(site)));
}

/** Matches a table row's category. The row named `residualName` matches every value that no row names. */
function matchCategory(category: string | undefined, rows: string[][], residualName: string): ValuePredicate {
  if (category !== residualName) return matchValues(category);
  return (value) => !rows.some((row) => row[1] === value);
}

function getCategory(variable: string, note: TestNote): string {
  return SUBGROUP_VARIABLES[variable]!(note) ?? "Not recorded";
}

function hasRoundedCounts(html: string): boolean {
  return html.includes("rounded to the nearest 5");
}

function getRoundingBounds(roundedCount: number): CountBounds {
  return [Math.max(15, roundedCount - 2), roundedCount + 2];
}

// The cohort's constraints have the dimensions site (or exclusion reason), split, label and one variable's category.

function addSiteCounts(constraints: NoteConstraints, counts: PublishedSiteCounts, site: ValuePredicate): void {
  constraints.addCount(`${counts.site}'s notes`, [site], counts.notes);
  for (const split of ["train", "dev", "test"] as const)
    constraints.addCount(`${counts.site}'s ${split}`, [site, matchValues(split)], counts[split]);
  constraints.addCount(`${counts.site}'s readmitted`, [site, undefined, POSITIVE], counts.readmitted);
  constraints.addCount(`${counts.site}'s test readmitted`, [site, TEST_SPLIT, POSITIVE], counts.testReadmitted);
}

/** One run's AUROC is an integer divided by twice the number of positive-negative pairs, which constrains the number of positives. */
function inferPositiveCount(counts: PublishedSiteCounts, results: StoredStudyResults): CountBounds | undefined {
  const testCount = counts.test;
  const aurocs = results.results
    .filter(({ site, runs }) => site === counts.site && runs === 1)
    .flatMap(({ auroc }) => auroc.mean ?? []);
  if (aurocs.length === 0 || !testCount || counts.testReadmitted !== null) return undefined;
  return findCountBounds(MAX_SMALL_CELL_SIZE, (positiveCount) => {
    const denominator = 2 * positiveCount * (testCount - positiveCount);
    const hasIntegerNumerator = (auroc: number) =>
      Math.abs(auroc * denominator - Math.round(auroc * denominator)) <= denominator * MAX_ROUNDING_ERROR;
    return positiveCount > 0 && aurocs.every(hasIntegerNumerator);
  });
}

function addFlowCounts(constraints: NoteConstraints, { html, results }: PublishedReport, truth: GroundTruth): void {
  const flowTexts = listSvgTexts(findChartSvg(html, "Participant flow"));
  const eligibleCount = parseLeadingNumber(flowTexts[flowTexts.indexOf("Eligible") + 1]);
  constraints.addCount("the extract", [], parseLeadingNumber(flowTexts[1]));
  constraints.addCount("eligible", [matchSites(truth, results.cohort)], eligibleCount);
  for (const { reason, count } of results.left_out) {
    if (Object.values<string>(EXCLUSION_TITLES).includes(reason))
      constraints.addCount(reason, [matchValues(reason)], count);
  }

  const ratePercent = /(\d+)% by the standard rule/.exec(html)?.[1];
  if (!ratePercent) return;
  const noteCount = truth.notes.length;
  const bounds = findCountBounds(noteCount, (count) => Math.round((100 * count) / noteCount) === Number(ratePercent));
  const includedSites = matchValues(...truth.notes.map(({ site }) => site));
  constraints.addCount("the rate", [includedSites, undefined, POSITIVE], bounds, { isGuess: true });
}

function addCharacteristicsCounts(
  constraints: NoteConstraints,
  { html, results }: PublishedReport,
  truth: GroundTruth,
  variable: string,
): void {
  const sitesWithSplits = matchSites(
    truth,
    results.cohort.filter(({ test }) => test !== null),
  );
  const sitesWithOutcomes = matchSites(
    truth,
    results.cohort.filter(({ readmitted }) => readmitted !== null),
  );
  const selectorsByTitle: Record<string, CellSelector> = {
    All: [matchSites(truth, results.cohort)],
    Train: [sitesWithSplits, matchValues("train")],
    Dev: [sitesWithSplits, matchValues("dev")],
    "Train and dev": [sitesWithSplits, matchValues("train", "dev")],
    Test: [sitesWithSplits, TEST_SPLIT],
    Readmitted: [sitesWithOutcomes, undefined, POSITIVE],
    "Not readmitted": [sitesWithOutcomes, undefined, NEGATIVE],
  };
  const isRounded = hasRoundedCounts(html);
  for (const { header, rows } of findTables(html, "Baseline characteristics")) {
    const categoryRows = rows.filter(([name, category]) => name === variable && category !== "Mean (SD)");
    for (const [columnIndex, title] of header.entries().drop(2)) {
      const [site, split, label] = selectorsByTitle[title] ?? [matchSites(truth, [{ site: title }])];
      constraints.addCount(`column ${title}`, [site, split, label], parseLeadingNumber(rows[0]?.[columnIndex]));
      const counts = categoryRows.map((row) => parseLeadingNumber(row[columnIndex]));
      // The first category is the total minus the others, so it adds no information.
      const remainderIndex = isRounded && !counts.includes(null) ? counts.findIndex(Boolean) : -1;
      for (const [rowIndex, count] of counts.entries()) {
        if (rowIndex === remainderIndex) continue;
        const category = categoryRows[rowIndex]?.[1];
        constraints.addCount(
          `${title}, ${category}`,
          [site, split, label, matchCategory(category, categoryRows, "Other")],
          count && isRounded ? getRoundingBounds(count) : count,
        );
      }
    }
  }
}

function listSubgroupRows(html: string, site: string): string[][] {
  return findTables(html, `Subgroup analysis. ${site},`).flatMap(({ rows }) => rows);
}

function buildCohortConstraints(report: PublishedReport, truth: GroundTruth, variable: string): NoteConstraints {
  const excludedRows = truth.excludedRows.map((row) => ({
    ...row,
    site: row.reason === "no_summary" ? row.reason : EXCLUSION_TITLES[row.reason],
    split: "none",
  }));
  const constraints = new CountConstraints(
    [...truth.notes, ...excludedRows],
    (row) => row.site,
    (row) => row.split,
    (row) => row.label,
    (row) => getCategory(variable, row),
  );
  for (const counts of report.results.cohort) {
    const site = matchSites(truth, [counts]);
    addSiteCounts(constraints, counts, site);
    constraints.addCount(
      `${counts.site}'s AUROC denominator`,
      [site, TEST_SPLIT, POSITIVE],
      inferPositiveCount(counts, report.results),
      { isGuess: true },
    );
    const subgroupRows = listSubgroupRows(report.html, counts.site).filter(([name]) => name === variable);
    for (const [, name, noteCountText, readmissionCountText] of subgroupRows) {
      const category = matchCategory(name, subgroupRows, "All others");
      constraints.addCount(
        `${counts.site}'s ${name}`,
        [site, TEST_SPLIT, undefined, category],
        parseLeadingNumber(noteCountText),
      );
      constraints.addCount(
        `${counts.site}'s readmitted ${name}`,
        [site, TEST_SPLIT, POSITIVE, category],
        parseLeadingNumber(readmissionCountText),
      );
    }
  }
  addFlowCounts(constraints, report, truth);
  addCharacteristicsCounts(constraints, report, truth, variable);
  return constraints;
}

/** Returns bounds on the confusion matrices that are consistent with a model's published means and ranges. */
function inferConfusionBounds(
  metrics: StoredStudyResults["results"][number],
  positiveCount: number,
  negativeCount: number,
): { truePositives: CountBounds | undefined; falsePositives: CountBounds } {
  const isConsistent = (truePositives: number, falsePositives: number) => {
    const flaggedCount = truePositives + falsePositives;
    const trueNegatives = negativeCount - falsePositives;
    const positiveF1 = (2 * truePositives) / (flaggedCount + positiveCount);
    const negativeF1 = (2 * trueNegatives) / (trueNegatives + negativeCount + positiveCount - truePositives);
    const impliedMetrics = [
      [metrics.recall, truePositives / positiveCount],
      [metrics.precision, truePositives / flaggedCount],
      [metrics.pos_f1, positiveF1],
      [metrics.neg_f1, negativeF1],
      [metrics.macro_f1, (positiveF1 + negativeF1) / 2],
      [metrics.positive_rate, flaggedCount / (positiveCount + negativeCount)],
    ] as const;
    return impliedMetrics.every(([published, value]) => {
      const [min, max] = published.mean === null ? (published.range ?? [0, 1]) : [published.mean, published.mean];
      return Number.isNaN(value) || (value >= min - METRIC_TOLERANCE && value <= max + METRIC_TOLERANCE);
    });
  };
  // Indexed by the number of true positives.
  const falsePositiveBounds = Array.from({ length: positiveCount + 1 }, (_, truePositives) =>
    findCountBounds(negativeCount, (falsePositives) => isConsistent(truePositives, falsePositives)),
  );
  const falsePositiveLimits = falsePositiveBounds.flatMap((bounds) => bounds ?? []);
  return {
    truePositives: findCountBounds(positiveCount, (truePositives) => falsePositiveBounds[truePositives] !== undefined),
    falsePositives: [Math.min(...falsePositiveLimits), Math.max(...falsePositiveLimits)],
  };
}

function isFlagged({ runs }: ModelScores, noteIndex: number): boolean {
  return runs[0]!.probabilities[noteIndex]! >= 0.5;
}

function matchTopRanks(count: number): ValuePredicate {
  return (rank) => Number(rank) < count;
}

/** Builds the constraints on one site's test split. Unless stated otherwise, their first dimension is the label. */
class TestSplitSolver {
  readonly #report: PublishedReport;
  readonly #scores: SiteTestScores;
  readonly #positiveCount: number;
  readonly #negativeCount: number;
  /** For each note, the number of notes that the selected model scores higher. */
  readonly #ranks: number[];
  /** Undefined if the report estimates the capacity metrics instead of counting them. */
  readonly #capacity: StoredStudyResults["capacity"][number] | undefined;
  readonly #followUpCount: number;
  readonly #confusionBoundsCache = new Map<ModelScores, ReturnType<typeof inferConfusionBounds>>();

  constructor(report: PublishedReport, scores: SiteTestScores) {
    const { site, notes, selected } = scores;
    const { probabilities } = selected.runs[0]!;
    this.#report = report;
    this.#scores = scores;
    this.#positiveCount = notes.filter(({ label }) => label === 1).length;
    this.#negativeCount = notes.length - this.#positiveCount;
    this.#ranks = Array.from(probabilities, (score) => probabilities.filter((other) => other > score).length);
    this.#capacity = report.results.capacity.find((capacity) => capacity.site === site && !capacity.estimated);
    this.#followUpCount = Math.round((this.#capacity?.share ?? 0) * notes.length);
  }

  /** The constraints on each model's flags, the nested votes, the Venn diagram and the subgroups' flags. */
  buildFlagConstraints(): NoteConstraints[] {
    const { candidates } = this.#scores;
    return [
      this.#buildOverlapConstraints(),
      this.#crossTabulateFlags(candidates.filter(({ input }) => input.endsWith("_vote"))),
      ...candidates.map((candidate) => this.#crossTabulateFlags([candidate])),
      ...this.#buildSubgroupConstraints(),
    ];
  }

  /** The constraints along the selected model's ranking: thresholds, the ROC curve's points and the capacity. */
  buildRankConstraints(): NoteConstraints {
    const { site, notes, candidates } = this.#scores;
    const constraints = this.#createConstraints((noteIndex) => this.#ranks[noteIndex]);
    // These two have the same ranking.
    for (const candidate of candidates.filter(({ model }) => model === "joint" || model === "combined")) {
      const flaggedCount = notes.filter((_, index) => isFlagged(candidate, index)).length;
      this.#addConfusionCounts(constraints, candidate, matchTopRanks(flaggedCount));
    }

    const rocSvg = findChartSvg(this.#report.html, `ROC curve. ${site},`);
    for (const { falsePositiveRate, truePositiveRate } of rocSvg ? parseRocPoints(rocSvg) : []) {
      const falsePositives = Math.round(falsePositiveRate * this.#negativeCount);
      const truePositives = Math.round(truePositiveRate * this.#positiveCount);
      const topCount = falsePositives + truePositives;
      const topRanks = matchTopRanks(topCount);
      constraints.addCount(
        `${site}: the ROC curve's positives in the top ${topCount}`,
        [POSITIVE, topRanks],
        truePositives,
      );
      constraints.addCount(
        `${site}: the ROC curve's negatives in the top ${topCount}`,
        [NEGATIVE, topRanks],
        falsePositives,
      );
    }

    const followUpRanks = matchTopRanks(this.#followUpCount);
    const followedUpPositives = this.#capacity && Math.round(this.#capacity.sensitivity.mean * this.#positiveCount);
    constraints.addCount(`${site}: followed up`, [undefined, followUpRanks], this.#followUpCount);
    constraints.addCount(`${site}: readmissions followed up`, [POSITIVE, followUpRanks], followedUpPositives);
    return constraints;
  }

  #createConstraints(getSecondDimension: (noteIndex: number) => unknown): NoteConstraints {
    const constraints = new CountConstraints(
      this.#scores.notes,
      (note) => note.label,
      (_, index) => getSecondDimension(index),
    );
    constraints.addCount("readmitted", [POSITIVE], this.#positiveCount);
    constraints.addCount("not readmitted", [NEGATIVE], this.#negativeCount);
    return constraints;
  }

  /** `flagged` selects, along the second dimension, the notes that `candidate` flags. */
  #addConfusionCounts(constraints: NoteConstraints, candidate: ModelScores, flagged: ValuePredicate): void {
    const { site } = this.#scores;
    const { model, input } = candidate;
    const { truePositives, falsePositives } = this.#confusionBoundsCache.getOrInsertComputed(candidate, () => {
      const metrics = this.#report.results.results.find(
        (result) => result.site === site && result.model === model && result.input === input,
      );
      return inferConfusionBounds(metrics!, this.#positiveCount, this.#negativeCount);
    });
    constraints.addCount(`${site}: ${model} ${input}'s true positives`, [POSITIVE, flagged], truePositives);
    constraints.addCount(`${site}: ${model} ${input}'s false positives`, [NEGATIVE, flagged], falsePositives);
  }

  /** The second dimension is a string with one binary digit for each candidate's flag. */
  #crossTabulateFlags(candidates: ModelScores[]): NoteConstraints {
    const constraints = this.#createConstraints((noteIndex) =>
      candidates.map((candidate) => Number(isFlagged(candidate, noteIndex))).join(""),
    );
    for (const [index, candidate] of candidates.entries())
      this.#addConfusionCounts(constraints, candidate, (flags) => flags[index] === "1");
    return constraints;
  }

  #buildOverlapConstraints(): NoteConstraints {
    const { html } = this.#report;
    const { site, candidates } = this.#scores;
    const aspects = ["plain", "riskfactor", "timeline"];
    const constraints = this.#crossTabulateFlags(candidates.filter(({ input }) => aspects.includes(input)));
    // The circles' labels come first, and then the regions in the order of their bit masks, from 1.
    const regionTexts = listSvgTexts(findChartSvg(html, `by aspect, for SVM. ${site},`)).slice(aspects.length);
    for (const [index, text] of regionTexts.entries()) {
      const flags = aspects.map((_, bit) => ((index + 1) >> bit) & 1).join("");
      const derivation = `${site}: region ${flags}`;
      const selector = [POSITIVE, matchValues(flags)];
      const count = parseLeadingNumber(text);
      if (count === null) constraints.addCount(derivation, selector, [0, 14], { isGuess: true });
      else constraints.addCount(derivation, selector, hasRoundedCounts(html) ? getRoundingBounds(count) : count);
    }
    return constraints;
  }

  /** One set for each variable, with the dimensions subgroup and whether the note is followed up. */
  #buildSubgroupConstraints(): NoteConstraints[] {
    const { site, notes } = this.#scores;
    const rowsByVariable = Map.groupBy(listSubgroupRows(this.#report.html, site), ([variable = ""]) => variable);
    return Array.from(rowsByVariable, ([variable, rows]) => {
      const constraints = new CountConstraints(
        notes,
        (note) => rows.find(([, name]) => name === getCategory(variable, note))?.[1] ?? "All others",
        (_, index) => this.#ranks[index]! < this.#followUpCount,
      );
      const followedUp = matchValues(true);
      constraints.addCount("followed up", [undefined, followedUp], this.#followUpCount);
      for (const row of rows) {
        const [, name, noteCountText] = row;
        const noteCount = parseLeadingNumber(noteCountText)!;
        const flaggedPercent = parseLeadingNumber(row.at(-1));
        constraints.addCount(`${site}: ${name}`, [matchValues(name)], noteCount);
        if (flaggedPercent === null) continue;
        const bounds = findCountBounds(
          noteCount,
          (count) => Math.abs((100 * count) / noteCount - flaggedPercent) <= 0.501,
        );
        constraints.addCount(`${site}: flagged ${name}`, [matchValues(name), followedUp], bounds);
      }
      return constraints;
    });
  }
}

/** The note count minus the patient count is a count of the later stays of just the patients with several. */
function recoverRepeatStayCounts({ cohort }: StoredStudyResults, truth: GroundTruth): string[] {
  return cohort.flatMap(({ site, notes, patients }) => {
    const siteNotes = truth.notes.filter((note) => truth.getMemberSites(site).includes(note.site));
    const notesByPatient = Map.groupBy(siteNotes, ({ patient_id }) => patient_id);
    const repeatPatientCount = [...notesByPatient.values()].filter(({ length }) => length > 1).length;
    if (patients === null || repeatPatientCount === 0 || repeatPatientCount > MAX_SMALL_CELL_SIZE) return [];
    return [`${notes - patients} = ${site}'s notes − its patients`];
  });
}

/** Returns the derivation of each small cell that can be recovered, and each published count that is wrong. */
export function reconstructSmallCells(
  report: PublishedReport,
  truth: GroundTruth,
): { recovered: string[]; contradictions: string[] } {
  const { results } = report;
  const solvers = results.cohort
    .filter(
      ({ site, testReadmitted }) => testReadmitted !== null && results.results.some((entry) => entry.site === site),
    )
    .map(({ site }) => {
      const evaluations = truth.evaluations.filter((evaluation) =>
        truth.getMemberSites(site).includes(evaluation.site),
      );
      return new TestSplitSolver(report, mergeSiteScores(site, evaluations));
    });
  const tableConstraints = [
    ...["Sex", "Race"].map((variable) => buildCohortConstraints(report, truth, variable)),
    ...solvers.flatMap((solver) => solver.buildFlagConstraints()),
  ];
  // These are all prefixes of one ranking, so a single round finds every difference.
  const rankConstraints = solvers.map((solver) => solver.buildRankConstraints());
  return {
    recovered: [
      ...tableConstraints.flatMap((constraints) => constraints.recoverSmallCells(3)),
      ...rankConstraints.flatMap((constraints) => constraints.recoverSmallCells(1)),
      ...recoverRepeatStayCounts(results, truth),
    ],
    contradictions: [...tableConstraints, ...rankConstraints].flatMap(({ contradictions }) => contradictions),
  };
}
