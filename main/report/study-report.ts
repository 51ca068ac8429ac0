import manifest from "../../package.json" with { type: "json" };
import { getOutcomeDefinition } from "../cohort/outcome.ts";
import { MIN_CELL_SIZE } from "../evaluate/disclosure.ts";
import type { DisclosedStudy } from "./disclosure/disclosed-study.ts";
import { hasDetail } from "./disclosure/evaluation.ts";
import type { ReportDocument } from "./document.ts";
import { buildFrontMatter } from "./front-matter.ts";
import type { StudyResults } from "./results.ts";
import { buildAspectsSection } from "./sections/aspects.ts";
import { buildCoefficientsSection } from "./sections/coefficients.ts";
import { buildCohortSection } from "./sections/cohort.ts";
import { buildCrossSiteSection } from "./sections/cross-site.ts";
import { buildFindingsSection, buildResultsSection } from "./sections/findings.ts";
import { buildLearningCurvesSection } from "./sections/learning-curves.ts";
import { buildMethodsSection, buildReportingGuidelinesSection } from "./sections/methods.ts";
import { buildPerformanceSection } from "./sections/performance.ts";
import { buildPublishedResultsSection } from "./sections/published-results.ts";
import { buildSelectedModelSection } from "./sections/selected-model.ts";
import { buildSensitivitySection } from "./sections/sensitivity.ts";
import { buildTimeSection } from "./sections/time.ts";

const DISCLOSURE_NOTICE = `No value in this report is based on fewer than ${MIN_CELL_SIZE} patients.`;

/** A section with no blocks is omitted. */
export function buildStudyReport(study: DisclosedStudy): ReportDocument {
  const { isSynthetic, hasDisclosureControl, design, evaluations } = study;
  const siteSections = evaluations
    .filter(hasDetail)
    .flatMap((evaluation) => [
      buildSelectedModelSection(evaluation, study.omitsBreakdowns),
      buildPerformanceSection(evaluation),
      buildAspectsSection(evaluation, hasDisclosureControl),
    ]);
  const sections = [
    buildFindingsSection(study),
    buildCohortSection(study),
    buildResultsSection(study),
    buildTimeSection(study),
    buildCrossSiteSection(study),
    buildSensitivitySection(study),
    buildLearningCurvesSection(study),
    buildPublishedResultsSection(study),
    buildCoefficientsSection(study),
    ...siteSections,
    buildMethodsSection(study),
    buildReportingGuidelinesSection(),
  ];
  const title = `${getOutcomeDefinition(design.rules).title} from discharge notes`;
  return {
    ...buildFrontMatter(title, isSynthetic, ...(hasDisclosureControl ? [DISCLOSURE_NOTICE] : [])),
    sections: sections.filter(({ blocks }) => blocks.length > 0),
  };
}

export function buildStudyResults(study: DisclosedStudy, studyId: string, protocolHash: string | null): StudyResults {
  const { evaluations } = study;
  return {
    programVersion: manifest.version,
    studyId,
    isSynthetic: study.isSynthetic,
    protocolHash,
    summarizerName: study.summarySet?.name ?? null,
    warnings: study.warnings,
    siteCounts: study.siteCounts,
    exclusions: study.participantFlow.exclusions,
    modelMetrics: [...evaluations.flatMap(({ modelMetrics }) => modelMetrics), ...study.suppressedModelMetrics],
    informationDifferences: evaluations.flatMap(({ informationDifferences }) => informationDifferences),
    comparisons: evaluations.flatMap(({ comparisons }) => comparisons),
    capacities: evaluations.flatMap(({ site, detail }) => (detail?.capacity ? [{ site, ...detail.capacity }] : [])),
    learningCurves: study.learningCurves,
    outcomeTitle: getOutcomeDefinition(study.design.rules).title,
    studyPeriod: study.studyPeriod,
    yearlyResults: study.yearlyResults,
    temporalStartQuarter: study.temporalStartQuarter,
    refits: study.refits,
    outcomeResults: study.outcomeResults,
    hospitalScores: study.hospitalScores,
    paperContrasts: evaluations.flatMap(({ site, paperContrast }) =>
      paperContrast ? [{ site, ...paperContrast }] : [],
    ),
  };
}
