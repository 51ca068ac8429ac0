// The model card: one page on a frozen model's intended use, inputs, performance and limitations.
import { MIN_CALIBRATION_EVENTS } from "../../classify/calibration.ts";
import { getInputTitle } from "../../classify/inputs.ts";
import { getOutcomeDefinition } from "../../cohort/outcome.ts";
import { ALL_SITES, type CohortRules } from "../../cohort/rules.ts";
import {
  type FrozenModel,
  groupSitesByModelTitle,
  hasEncoder,
  listComponentModels,
} from "../../deployment/registry/frozen-model.ts";
import { formatCount, formatList } from "../../lib/format.ts";
import { createHeading, createParagraph, type ReportBlock, type ReportDocument } from "../document.ts";
import { formatDecimal, formatDisclosedCount, joinSentences } from "../format.ts";
import { buildFrontMatter } from "../front-matter.ts";
import { LEAKAGE_AUROC_THRESHOLD } from "../warnings.ts";
import { ENCODER_MEMORIZATION_WARNING } from "./export-notices.ts";
import { buildPerformanceTable, describeMetrics, withSiteTitles } from "./performance-tables.ts";

const UUID_PREFIX_LENGTH = 8;

/** Formats the month of a YYYY-MM or YYYY-MM-DD date, such as "March 2026". */
export function formatMonthTitle(date: string): string {
  return new Date(date).toLocaleDateString("en-GB", { month: "long", year: "numeric", timeZone: "UTC" });
}

function describeDiagnoses({ diagnoses, principal }: CohortRules): string {
  if (!diagnoses) return "any diagnosis";
  const description =
    diagnoses.join() === "F2,F3"
      ? "a psychotic or mood disorder (F2 or F3)"
      : `a diagnosis in ${formatList(diagnoses, "disjunction")}`;
  return principal ? `${description} as the principal diagnosis` : description;
}

/** Returns a noun phrase, such as "inpatients aged 18 to 65 with any diagnosis". */
export function describeEligibility(rules: CohortRules): string {
  const ageRange = rules.ages ? `aged ${rules.ages.min} to ${rules.ages.max}` : "of any age";
  return `inpatients ${ageRange} with ${describeDiagnoses(rules)}`;
}

function describeExcludedText({ redactionPolicy }: FrozenModel): string | null {
  const sources = new Set(redactionPolicy.groups.map(({ source }) => source));
  const kinds = [
    ...(sources.has("boilerplate") ? ["the boilerplate of its training notes"] : []),
    ...(sources.has("user") ? ["the phrases and sections that were excluded from its training"] : []),
  ];
  return kinds.length > 0 ? `It skips ${formatList(kinds)}.` : null;
}

function describeFallback({ fallbackModel }: FrozenModel): string {
  if (!fallbackModel) return "A stay without a discharge note gets no risk.";
  const auroc =
    fallbackModel.testAuroc === null ? "" : `, with a test AUROC of ${formatDecimal(fallbackModel.testAuroc, 2)}`;
  return `A stay without a discharge note is scored by a fallback model of the coded fields alone${auroc}.`;
}

function describeInputs(model: FrozenModel): string {
  // An ensemble reads only what its base models read.
  const specs = listComponentModels(model)
    .map(({ spec }) => spec)
    .filter(({ family }) => family !== "combined");
  const aspects = specs.flatMap(({ summaryConfig }) => summaryConfig?.aspects ?? []);
  const aspectTitles = [...new Set(aspects.map(({ name }) => getInputTitle(name).toLowerCase()))];
  const inputs: string[] = [];
  if (specs.some(({ trainingData }) => trainingData.textInputs.includes("full"))) inputs.push("the discharge note");
  if (aspectTitles.length > 0) inputs.push(`summaries of the note (${aspectTitles.join(", ")})`);
  if (specs.some(({ trainingData, family }) => trainingData.usesCodedFields || family === "history"))
    inputs.push("coded fields known at discharge, such as past stays, age and diagnoses, but never race");

  const siteModelTitles = groupSitesByModelTitle(model).map(
    ({ title, sites }) => `${title} at ${formatList(sites.map((site) => (site === ALL_SITES ? "all sites" : site)))}`,
  );
  const largestSite = model.siteModels[0]?.site;
  return joinSentences(
    `The model reads ${formatList(inputs)}.`,
    aspectTitles.length > 0 && model.summaryConfig && `Summarizer: ${model.summaryConfig.summarizer.name}.`,
    describeExcludedText(model),
    `Classifier: ${siteModelTitles.join("; ")}.`,
    largestSite !== ALL_SITES &&
      `Notes from any other site are scored by the model of ${largestSite}, with no adjustment for the site.`,
    describeFallback(model),
  );
}

function describeTrainingSet({ stayCount, monthRange }: FrozenModel["trainingSet"]): string {
  if (stayCount === null) return "The model was trained on very few stays.";
  const period = monthRange ? `, discharged from ${monthRange.map(formatMonthTitle).join(" to ")}` : "";
  return `The model was trained on about ${formatDisclosedCount(stayCount)} stays${period}.`;
}

function formatPerHundred(rate: number): string {
  return `${Math.round(100 * rate)} in 100`;
}

function buildPerformanceBlocks({
  trainingSet,
  testResults,
  recalibratedFrom,
  cohortRules,
}: FrozenModel): ReportBlock[] {
  const { overall, bySite, topQuintileRate } = testResults;
  const provenance = joinSentences(
    describeTrainingSet(trainingSet),
    recalibratedFrom
      ? `It is ${recalibratedFrom}, recalibrated on the stays below. Each stay is evaluated with a recalibration fitted on other patients.`
      : "It was tested on held-out patients.",
  );
  if (overall.auroc.mean === null)
    return [createParagraph(`${provenance} Its performance is not estimable: ${overall.auroc.not_estimable}.`)];
  const summary = joinSentences(
    provenance,
    overall.observed.mean !== null &&
      `Of their stays, ${formatPerHundred(overall.observed.mean)} were followed by ${getOutcomeDefinition(cohortRules).eventTitle}.`,
    topQuintileRate ? `In the fifth with the highest risks, about ${formatPerHundred(topQuintileRate)} were.` : null,
  );
  const groups = [{ name: "All", performance: overall }, ...withSiteTitles(bySite)];
  const tableNote = `${describeMetrics(cohortRules)} Sites with few readmissions are omitted.`;
  return [createParagraph(summary), buildPerformanceTable("Test results", "Site", groups, tableNote)];
}

function listLimitations(model: FrozenModel): string[] {
  const { auroc } = model.testResults.overall;
  const limitations = [
    model.isSynthetic && "The model was trained on synthetic data, so its risks say nothing about real patients.",
    (auroc.interval?.[0] ?? 1) <= 0.5 && "Its test did not show that it ranks patients better than chance.",
    (auroc.mean ?? 0) > LEAKAGE_AUROC_THRESHOLD &&
      `An AUROC above ${formatDecimal(LEAKAGE_AUROC_THRESHOLD, 2)} is rare for readmission. Check its notes for label leakage.`,
    model.siteModels.some((siteModel) => siteModel.model.calibration.eventCount < MIN_CALIBRATION_EVENTS) &&
      `Its risks are provisional, because some were calibrated on fewer than ${MIN_CALIBRATION_EVENTS} readmissions.`,
    `A low risk is not a sign of safety. The model ${model.cohortRules.countDeaths ? "is not a measure of the risk of" : "says nothing about"} suicide or other harm, and it was not trained on readmissions to hospitals outside its data.`,
    "It can perform worse at another site, at a later time, or when notes are written differently. Validate it first, and monitor it.",
    "It predicts who is likely to be readmitted, and not who would benefit from follow-up.",
    model.pruning !== null &&
      `${formatCount(model.pruning.wordCount, "rare word was", "rare words were")} removed from the trained model. The metrics above were measured after that.`,
    hasEncoder(model) && ENCODER_MEMORIZATION_WARNING,
  ];
  return limitations.filter((limitation) => limitation !== false);
}

/** Returns the card's content, which starts with the intended use. */
export function buildModelCardBlocks(model: FrozenModel): ReportBlock[] {
  return [
    createParagraph(
      `The model estimates the risk of ${getOutcomeDefinition(model.cohortRules).description}, for ${describeEligibility(model.cohortRules)}. ` +
        "Patients who are still in hospital, or who have died, are not scored.",
    ),
    createHeading("Inputs"),
    createParagraph(describeInputs(model)),
    createHeading("Performance"),
    ...buildPerformanceBlocks(model),
    createHeading("Limitations"),
    { kind: "list", items: listLimitations(model) },
  ];
}

/** The document has a single section. */
export function buildModelCard(model: FrozenModel): ReportDocument {
  return {
    ...buildFrontMatter(`Model card: ${model.name}`, model.isSynthetic),
    subtitle: `Frozen on ${model.date}, model id ${model.uuid.slice(0, UUID_PREFIX_LENGTH)}`,
    sections: [{ title: "Intended use", blocks: buildModelCardBlocks(model) }],
  };
}
