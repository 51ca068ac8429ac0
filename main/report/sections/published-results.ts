// The paper's metrics at its hospitals, tabulated with this study's.
import published from "../../../resources/published.json" with { type: "json" };
import { FAMILIES } from "../../classify/families.ts";
import { getInputTitle } from "../../classify/inputs.ts";
import type { ModelInputPair } from "../../evaluate/comparisons.ts";
import { formatPercent } from "../../lib/format.ts";
import type { DisclosedStudy } from "../disclosure/disclosed-study.ts";
import { type DisclosedEvaluation, hasDetail } from "../disclosure/evaluation.ts";
import { createParagraph, type ReportSection, type TableBlock } from "../document.ts";
import {
  describeMissingMetrics,
  formatDecimal,
  formatDisclosedCount,
  formatEstimate,
  formatMeanOrRange,
  joinSentences,
} from "../format.ts";
import { formatSiteColumnTitle, formatSiteTitle } from "../titles.ts";
import { PAPER_METRIC_TITLES, type PaperMetric, SECONDARY_METRICS } from "./performance.ts";
import { formatModelInput } from "./primary-results.ts";

/** The models of the paper's Table 2. Its other models get a second table, because one would be too wide. */
const MAIN_PAPER_MODELS = ["SVM", "BiomedBERT"];
const SHORT_MODEL_TITLES: Record<string, string> = { BiomedBERT: "BERT", "Clinical-Longformer": "Longformer" };

/** Each metric has one value for each hospital. */
type PublishedResult = ModelInputPair & Partial<Record<PaperMetric, number[]>>;

/** From each of the paper's model names to the corresponding model of this study. */
type PaperModelMapping = Map<string, string | undefined>;

/** Any encoder other than a Longformer or a ModernBERT can correspond to BiomedBERT. */
function mapPaperModels(studyModels: string[]): PaperModelMapping {
  const isLongformer = (model: string) => /longformer/i.test(model);
  const encoders = studyModels.filter((model) => !FAMILIES.has(model));
  const bertEncoders = encoders.filter((model) => !isLongformer(model) && !/modern/i.test(model));
  return new Map([
    ["SVM", studyModels.find((model) => model === "svm")],
    ["BiomedBERT", bertEncoders.find((model) => /biomedbert|pubmedbert/i.test(model)) ?? bertEncoders[0]],
    ["Clinical-Longformer", encoders.find(isLongformer)],
    ["Zero-shot", studyModels.find((model) => model === "zero-shot")],
  ]);
}

/** Returns no table if the paper gives `metric` for none of `publishedResults`. */
function buildMetricTable(
  metric: PaperMetric,
  publishedResults: PublishedResult[],
  evaluations: DisclosedEvaluation[],
  modelMapping: PaperModelMapping,
): TableBlock[] {
  const columns = publishedResults.flatMap(({ model, input, [metric]: values }) =>
    values ? [{ model, input, values }] : [],
  );
  if (columns.length === 0) return [];
  const paperRows = published.hospitals.map((hospital, index) => [
    "Paper",
    hospital,
    ...columns.map(({ values }) => formatDecimal(values[index]!)),
  ]);
  const siteMetrics = evaluations.map(({ site, modelMetrics }) => ({
    site,
    summaries: columns.map(
      ({ model, input }) =>
        modelMetrics.find((metrics) => metrics.model === modelMapping.get(model) && metrics.input === input)?.[metric],
    ),
  }));
  const studyRows = siteMetrics.map(({ site, summaries }) => [
    "This study",
    formatSiteColumnTitle(site),
    ...summaries.map((summary) => (summary ? formatMeanOrRange(summary) : "not run")),
  ]);
  const columnTitles = columns.map(
    ({ model, input }) => `${SHORT_MODEL_TITLES[model] ?? model}\n${getInputTitle(input).toLowerCase()}`,
  );
  const allSummaries = siteMetrics.flatMap(({ summaries }) => summaries.filter((summary) => summary !== undefined));
  return [
    {
      kind: "table",
      caption: `${PAPER_METRIC_TITLES[metric]} on the test split, in the paper and in this study`,
      header: ["Source", "Site", ...columnTitles],
      labelColumnCount: 2,
      rows: [...paperRows, ...studyRows],
      grouped: true,
      note: describeMissingMetrics(allSummaries).trim() || undefined,
    },
  ];
}

/** Returns no table if no site trained both of its models. */
function buildPaperContrastTable(evaluations: DisclosedEvaluation[]): TableBlock[] {
  const rows = evaluations.flatMap(({ site, paperContrast }) => {
    if (!paperContrast) return [];
    const { a, b, difference } = paperContrast;
    return [[formatSiteTitle(site), `${formatModelInput(a)} vs. ${formatModelInput(b)}`, formatEstimate(difference)]];
  });
  if (rows.length === 0) return [];
  return [
    {
      kind: "table",
      caption:
        "The paper's contrast: an encoder on the summaries against the SVM on the full note. Test split, paired by patient",
      header: ["Site", "Models compared", "Difference in AUROC (95% CI)"],
      labelColumnCount: 2,
      rows,
      note: "The two differ in the model as well as in the text, so a gain may come from the model alone. The first planned comparison holds the model fixed.",
    },
  ];
}

function describePublishedResults(modelMapping: PaperModelMapping): string {
  const cohortTexts = published.hospitals.map(
    (hospital, index) =>
      `${hospital} ${formatDisclosedCount(published.notes[index]!)} notes, ${formatPercent(published.readmitted[index]!)} readmitted`,
  );
  const encoder = modelMapping.get("BiomedBERT");
  return joinSentences(
    `The published results are from ${published.source}. They come from other cohorts (${cohortTexts.join("; ")}), so they give context and are not a head-to-head comparison.`,
    "Only the models and inputs that this study ran are tabulated. The exported workbook has their AUPRC and F1 too.",
    encoder && `BERT is BiomedBERT in the paper, and ${encoder} in this study.`,
    modelMapping.get("Zero-shot") && "The paper's zero-shot model was Llama-3.1-8B-Instruct.",
  );
}

export function buildPublishedResultsSection(study: DisclosedStudy): ReportSection {
  const section = { id: "published-results", title: "Published results" };
  const evaluations = study.evaluations.filter(hasDetail);
  if (evaluations.length === 0) return { ...section, blocks: [] };
  const studyModels = new Set(evaluations.flatMap(({ modelMetrics }) => modelMetrics.map(({ model }) => model)));
  const modelMapping = mapPaperModels([...studyModels]);
  const allResults: PublishedResult[] = published.results;
  const wasRun = ({ model, input }: PublishedResult) =>
    evaluations.some(({ modelMetrics }) =>
      modelMetrics.some((metrics) => metrics.model === modelMapping.get(model) && metrics.input === input),
    );
  const { main = [], other = [] } = Object.groupBy(allResults.filter(wasRun), ({ model }) =>
    MAIN_PAPER_MODELS.includes(model) ? "main" : "other",
  );
  const buildTables = (metric: PaperMetric) =>
    [main, other].flatMap((results) => buildMetricTable(metric, results, evaluations, modelMapping));
  const tables = [...buildTables("auroc"), ...buildPaperContrastTable(evaluations)];
  return {
    ...section,
    blocks: tables.length > 0 ? [createParagraph(describePublishedResults(modelMapping)), ...tables] : [],
    workbookTables: SECONDARY_METRICS.flatMap(buildTables),
  };
}
