// The Findings and Results sections.
import { getModelTitle } from "../../classify/families.ts";
import { getInputTitle } from "../../classify/inputs.ts";
import { getOutcomeDefinition } from "../../cohort/outcome.ts";
import { compareModelOrder } from "../../evaluate/model-metrics.ts";
import { formatPercent } from "../../lib/format.ts";
import type { DisclosedStudy } from "../disclosure/disclosed-study.ts";
import { type DisclosedEvaluation, hasDetail } from "../disclosure/evaluation.ts";
import { createParagraph, type ReportBlock, type ReportSection, splitTableByColumns } from "../document.ts";
import {
  describeMissingMetrics,
  formatDisclosedCount,
  formatEstimate,
  formatPercentEstimate,
  joinSentences,
} from "../format.ts";
import { formatSiteColumnTitle, formatSiteTitle } from "../titles.ts";
import { buildWarningBlocks } from "../warnings.ts";
import { buildHospitalScoreTable, describeHospitalScores } from "./hospital-scores.ts";
import { buildComparisonTables, buildPrimaryResultBlocks, buildSelectedModelsTable } from "./primary-results.ts";
import { buildCapacityTable } from "./selected-model.ts";
import { formatStudyPeriod } from "./time.ts";

/** The number of columns that fit on a page when each cell has a confidence interval. */
const MAX_ESTIMATE_COLUMNS = 4;

function formatSiteColumnHeader({ site, noteCount }: DisclosedEvaluation): string {
  return `${formatSiteColumnTitle(site)}\n${formatDisclosedCount(noteCount)} notes`;
}

/** Describes the largest site that has capacity metrics. */
function describeCapacity(evaluations: DisclosedEvaluation[]): string | undefined {
  const largestSite = evaluations.toSorted((a, b) => b.noteCount - a.noteCount).find(({ detail }) => detail?.capacity);
  if (!largestSite?.detail?.capacity) return undefined;
  const { fraction, sensitivity, isEstimated } = largestSite.detail.capacity;
  const opening = evaluations.length > 1 ? `At ${formatSiteTitle(largestSite.site)}, following up` : "Following up";
  const sensitivityText = (isEstimated ? "an estimated " : "") + formatPercentEstimate(sensitivity);
  return `${opening} the ${formatPercent(fraction, 0)} of discharges with the highest predicted risk would capture ${sensitivityText} of readmissions.`;
}

/** Defines the word that the report's tables use, unless it has its everyday meaning. */
function describeOutcome({ rules, labelSource }: DisclosedStudy["design"]): string | undefined {
  const { eventTitle, description } = getOutcomeDefinition(rules);
  if (labelSource !== "derived" || eventTitle === "readmission") return undefined;
  return `Throughout this report, "readmitted" stands for ${description}.`;
}

export function buildFindingsSection(study: DisclosedStudy): ReportSection {
  const { evaluations, warnings, learningCurves, hospitalScores, studyPeriod } = study;
  const closingText = joinSentences(
    describeHospitalScores(hospitalScores, evaluations.length > 1),
    describeCapacity(evaluations),
    studyPeriod && `The study period is ${formatStudyPeriod(studyPeriod)}.`,
    describeOutcome(study.design),
  );
  const noResultsText = joinSentences(
    "No result on the test split can be reported.",
    learningCurves.length > 0 && "The learning curve gives a cross-validated estimate from the train and dev splits.",
  );
  return {
    id: "findings",
    title: "Findings",
    blocks: [
      ...(evaluations.length > 0
        ? buildPrimaryResultBlocks(evaluations, warnings, closingText)
        : [createParagraph(noResultsText)]),
      // The Cohort section has the data quality warnings.
      ...buildWarningBlocks(warnings.filter(({ kind }) => kind !== "cohort")),
    ],
  };
}

/** The paper's Table 2, for AUROC. */
function buildAurocGrid(evaluations: DisclosedEvaluation[]): ReportBlock[] {
  const allMetrics = evaluations.flatMap(({ modelMetrics }) => modelMetrics);
  const candidates = new Map(allMetrics.map(({ model, input }) => [`${model}\n${input}`, { model, input }]));
  const rows = [...candidates.values()].sort(compareModelOrder).map(({ model, input }) => [
    getModelTitle(model),
    getInputTitle(input),
    ...evaluations.map(({ modelMetrics }) => {
      const metrics = modelMetrics.find((candidate) => candidate.model === model && candidate.input === input);
      if (!metrics) return "not run";
      return (metrics.chosen ? "* " : "") + formatEstimate(metrics.auroc, 2);
    }),
  ]);
  const note =
    "* The site's selected model. It and the planned comparisons are the primary analysis; the rest of this table is exploratory." +
    describeMissingMetrics(allMetrics.map(({ auroc }) => auroc));
  return splitTableByColumns(
    {
      kind: "table",
      caption: "AUROC of every model and input on the test split, with 95% CIs",
      header: ["Model", "Input", ...evaluations.map(formatSiteColumnHeader)],
      labelColumnCount: 2,
      rows,
      grouped: true,
      note,
    },
    MAX_ESTIMATE_COLUMNS,
  );
}

export function buildResultsSection({ evaluations, hospitalScores, warnings }: DisclosedStudy): ReportSection {
  const section = { id: "results", title: "Results" };
  if (evaluations.length === 0) return { ...section, blocks: [] };
  const capacities = evaluations.filter(hasDetail).map(({ site, detail }) => ({ site, capacity: detail.capacity }));
  const blocks = [
    buildSelectedModelsTable(evaluations),
    ...buildCapacityTable(capacities, "Test split"),
    ...buildComparisonTables(evaluations, warnings),
    ...buildHospitalScoreTable(hospitalScores),
    ...buildAurocGrid(evaluations),
  ];
  if (capacities.length < evaluations.length) {
    const text = `The ${capacities.length} largest sites have sections of their own. results.json has every site's metrics.`;
    blocks.push(createParagraph(text));
  }
  return { ...section, blocks };
}
