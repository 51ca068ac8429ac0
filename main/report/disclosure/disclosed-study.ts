// Applies disclosure control to a study's data. The report and results.json are built from the result alone.
import { sum } from "simple-statistics";
import { describeExcludedText } from "../../cohort/leakage/counts.ts";
import type { BreakdownOptions } from "../../evaluate/differencing/options.ts";
import { DisclosureControl, MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import { evaluateSite, mergeSiteScores, type SiteEvaluation } from "../../evaluate/evaluation.ts";
import { MAX_DETAILED_SITES, selectLargestSites } from "../../evaluate/largest-sites.ts";
import type { LearningCurve } from "../../evaluate/learning-curve.ts";
import { formatRoundedCount, SUPPRESSED_COUNT_TEXT } from "../format.ts";
import type { StudyData } from "../study-data.ts";
import { discloseCharacteristics, discloseParticipantFlow } from "./cohort.ts";
import { discloseEvaluation, suppressModelMetrics } from "./evaluation.ts";
import { discloseHospitalScores } from "./hospital-scores.ts";
import { discloseCoefficients, discloseTraining } from "./models.ts";
import { discloseOutcomeResults } from "./outcomes.ts";
import { discloseRefits } from "./refits.ts";
import { roundEstimate, roundMetric } from "./rounded-estimates.ts";
import type { ScorePartition } from "./scores.ts";
import { groupSites, type SiteGroup, type SiteGrouping } from "./sites.ts";
import { discloseStudyPeriod, discloseYearlyResults } from "./time.ts";
import { discloseWarnings } from "./warnings.ts";

/** "screen" is the analyst, who may see patient data. "shared" is anyone who receives the exported files. */
export type ReportAudience = "screen" | "shared";

type PartitionListener = (site: string, partition: ScorePartition) => void;

function discloseEvaluations(
  data: StudyData,
  groups: SiteGroup[],
  disclosure: DisclosureControl,
  onPartition?: PartitionListener,
) {
  const reportable: SiteEvaluation[] = [];
  const suppressed: SiteEvaluation[] = [];
  for (const { counts, memberSites, nameableSites } of groups) {
    const evaluations = data.evaluations.filter(({ site }) => memberSites.includes(site));
    if (counts.testReadmissionCount === null || evaluations.length !== memberSites.length)
      suppressed.push(...evaluations.filter(({ site }) => nameableSites.includes(site)));
    else if (evaluations.length > 1) reportable.push(evaluateSite(mergeSiteScores(counts.site, evaluations)));
    else reportable.push(...evaluations);
  }
  const detailed = new Set(selectLargestSites(reportable, MAX_DETAILED_SITES, ({ notes }) => notes.length));
  const yearlyResults = selectLargestSites(groups, MAX_DETAILED_SITES, ({ notes }) => notes.length)
    .filter(({ counts }) => counts.readmissionCount !== null)
    .flatMap(({ counts: { site }, notes }) => {
      const evaluation = reportable.find((candidate) => candidate.site === site);
      return discloseYearlyResults({ site, notes, evaluation }, data.cohort.splitMethod !== "patient", disclosure);
    });
  return {
    yearlyResults,
    outcomeResults: [...detailed].flatMap((evaluation) =>
      discloseOutcomeResults(evaluation, data.outcomes, disclosure),
    ),
    hospitalScores: reportable.flatMap((evaluation) =>
      discloseHospitalScores(evaluation, data.scoreColumns, disclosure),
    ),
    evaluations: reportable.map((evaluation) =>
      discloseEvaluation(
        evaluation,
        disclosure,
        detailed.has(evaluation) ? data.capacityFraction : undefined,
        (partition) => onPartition?.(evaluation.site, partition),
      ),
    ),
    suppressedModelMetrics: suppressed.flatMap(suppressModelMetrics),
  };
}

/** An AUROC with two decimals reveals no count, so a site has its curve even if its counts are suppressed. */
function discloseLearningCurves(data: StudyData, disclosure: DisclosureControl): LearningCurve[] {
  const listTrainAndDevNotes = (site: string) =>
    data.notes.filter((note) => note.site === site && note.split !== "test");
  return data.supplementaryAnalyses.learningCurves
    .filter(({ site }) => disclosure.canReportMetrics(listTrainAndDevNotes(site)))
    .map((curve) => ({
      ...curve,
      points: curve.points.map((point) => ({
        ...roundEstimate(point),
        notes: Math.round(Number(point.notes.toPrecision(2))),
      })),
      gain: roundEstimate(curve.gain),
      selected_auroc: curve.selected_auroc === null ? null : roundMetric(curve.selected_auroc),
    }));
}

/**
 * The rules differ in only a few stays, so each rate is computed from rounded counts. No rate is published if it
 * would reveal a readmission count that the table of sites suppresses.
 */
function discloseReadmissionRates({ cohort }: StudyData, grouping: SiteGrouping, disclosure: DisclosureControl) {
  const { groups, suppressedNotes } = grouping;
  if (suppressedNotes.length > 0 || groups.some(({ counts }) => counts.readmissionCount === null)) return [];
  const roundCount = (count: number) => disclosure.roundCount({ noteCount: count, patientCount: count });
  return cohort.countsByRule.flatMap(({ rule, noteCount, positiveCount }) => {
    const denominator = roundCount(noteCount);
    const numerator = roundCount(positiveCount);
    return denominator && numerator !== null ? [{ rule, rate: numerator / denominator }] : [];
  });
}

/** Returns formatters for counts that may overlap other published counts. */
function createCountFormatters({ notes, excludedRows, summarySet }: StudyData, disclosure: DisclosureControl) {
  const rowsByPatient = Map.groupBy([...notes, ...excludedRows], ({ patient_id }) => patient_id);
  const rowCounts = Array.from(rowsByPatient.values(), ({ length }) => length).sort((a, b) => b - a);
  const maxSmallCellNoteCount = sum(rowCounts.slice(0, MIN_CELL_SIZE - 1));

  /** With the patient count unknown, assumes the worst case: that the notes belong to the patients with the most. */
  const formatItemCount = (count: number, itemsPerNote: number) => {
    const patientCount = count / itemsPerNote > maxSmallCellNoteCount ? Infinity : 0;
    const roundedCount = disclosure.roundCount({ noteCount: count, patientCount });
    return roundedCount === null ? SUPPRESSED_COUNT_TEXT : formatRoundedCount(roundedCount, disclosure.isEnabled);
  };
  return {
    formatNoteCount: (noteCount: number, patientCount?: number) =>
      patientCount === undefined
        ? formatItemCount(noteCount, 1)
        : formatRoundedCount(disclosure.roundCount({ noteCount, patientCount }), disclosure.isEnabled),
    formatSummaryCount: (summaryCount: number) =>
      formatItemCount(summaryCount, summarySet?.prompts.aspects.length ?? 1),
  };
}

interface StudyDisclosureOptions extends BreakdownOptions {
  /** Called for each site with sections of its own. */
  onPartition?: PartitionListener;
}

/** Disclosure control is disabled for the screen and for synthetic data. */
export function discloseStudy(data: StudyData, audience: ReportAudience, options: StudyDisclosureOptions = {}) {
  const { isSynthetic, cohort, runStatus } = data;
  const disclosure = new DisclosureControl(audience === "shared" && !isSynthetic, options);
  const grouping = groupSites(data.notes, new Set(data.evaluations.map(({ site }) => site)), disclosure);
  const { groups } = grouping;
  const detailedGroups = selectLargestSites(groups, MAX_DETAILED_SITES, ({ notes }) => notes.length);
  const testResults = discloseEvaluations(data, groups, disclosure, options.onPartition);
  const { evaluations } = testResults;
  const reportedSites = new Set(evaluations.map(({ site }) => site));
  const refits = discloseRefits(data.supplementaryAnalyses.refits, grouping, disclosure);
  const { formatNoteCount, formatSummaryCount } = createCountFormatters(data, disclosure);
  return {
    isSynthetic,
    hasDisclosureControl: disclosure.isEnabled,
    omitsBreakdowns: disclosure.omitsBreakdowns,
    warnings: discloseWarnings({ data, groups, reportedEvaluations: evaluations, disclosure, formatNoteCount }),
    design: {
      rules: cohort.rules,
      labelSource: cohort.labelSource,
      splitMethod: cohort.splitMethod,
      hasDataEndDate: cohort.dataEnd !== null,
      excludedTextMethod: describeExcludedText(cohort),
      hasLeakageCheck: cohort.leakageCounts !== null,
    },
    siteCounts: groups.map(({ counts }) => counts),
    participantFlow: discloseParticipantFlow(data.excludedRows, grouping, disclosure),
    characteristics: groups.length > 0 ? discloseCharacteristics(groups, detailedGroups, disclosure) : null,
    readmissionRates: discloseReadmissionRates(data, grouping, disclosure),
    ...testResults,
    studyPeriod: discloseStudyPeriod(
      groups.flatMap(({ notes }) => notes),
      disclosure,
    ),
    temporalStartQuarter: refits.some(({ design }) => design === "temporal")
      ? data.supplementaryAnalyses.temporalStartQuarter
      : null,
    refits,
    learningCurves: discloseLearningCurves(data, disclosure),
    coefficients: discloseCoefficients(data, disclosure, { reportedSites, includesWords: audience === "screen" }),
    summarySet: data.summarySet,
    qualityFlags: data.qualityFlagCounts.map(({ description, count }) => ({
      description,
      countText: formatSummaryCount(count),
    })),
    // Rated notes are sampled at random, so each rating counts as one patient.
    ratings: data.ratingCounts.map(({ aspect, counts: { faithful, minor, major } }) => ({
      aspect,
      countTexts: [faithful + minor + major, faithful, minor, major].map((count) => formatNoteCount(count, count)),
    })),
    training: discloseTraining(runStatus.runs, formatSummaryCount),
    reportedRunCount: runStatus.runs.length,
    testScoringCount: data.testScoringCount,
    exportedReportCount: data.exportedReportCount,
  };
}
export type DisclosedStudy = ReturnType<typeof discloseStudy>;
