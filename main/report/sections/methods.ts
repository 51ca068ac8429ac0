// The Methods and Reporting guidelines sections.
import guidelineItems from "../../../resources/reporting-guidelines.json" with { type: "json" };
import { getModelTitle } from "../../classify/families.ts";
import { getInputTitle } from "../../classify/inputs.ts";
import { getOutcomeDefinition } from "../../cohort/outcome.ts";
import type { CohortRules } from "../../cohort/rules.ts";
import { EXPLORATORY_RESAMPLE_COUNT } from "../../evaluate/auroc.ts";
import { BOOTSTRAP_RESAMPLE_COUNT } from "../../evaluate/bootstrap.ts";
import { MIN_CELL_SIZE, MIN_ROUNDED_COUNT, ROUNDING_BASE } from "../../evaluate/disclosure.ts";
import { formatCount, formatDuration, formatList } from "../../lib/format.ts";
import { EXTRACTIVE } from "../../summarize/options.ts";
import { buildPrompt } from "../../summarize/prompts.ts";
import { RATING_LABELS } from "../../summarize/rating-labels.ts";
import type { DisclosedStudy } from "../disclosure/disclosed-study.ts";
import type { DisclosedTraining } from "../disclosure/models.ts";
import { createHeading, createParagraph, type ReportBlock, type ReportSection } from "../document.ts";
import { joinSentences } from "../format.ts";

const SPLIT_METHOD_TEXTS = {
  given: "The splits were taken from the extract.",
  patient: "Patients were randomly split into train, dev (validation) and test sets, 70/10/20.",
  time: "Notes were split by discharge date into train, dev (validation) and test sets, with a gap of one readmission window between sets. Later stays of patients from an earlier set were excluded.",
};

const MODEL_SELECTION_TEXT =
  "Each site's model was selected on held-out predictions for train and dev notes. The default was the ensemble, or else the joint model, unless another model " +
  "exceeded its AUROC by more than two standard errors of the paired difference. Without either, the model with the highest AUROC minus one standard error was selected. " +
  "Predicted risks come from logistic recalibration on the same held-out predictions, with a positive, shrunken slope.";

const CONFIDENCE_INTERVAL_TEXT =
  "The area under the ROC curve (AUROC, or C-statistic) is the probability that a readmitted patient has a higher score than one who was not readmitted. AUPRC is the area under the precision-recall curve. " +
  `Metrics were computed for each seed and then averaged. Confidence intervals (CIs) are from a percentile bootstrap with ${formatCount(BOOTSTRAP_RESAMPLE_COUNT, "resample")} of patients and seeds. ` +
  `The analyses by year, by outcome and of refitted models use ${formatCount(EXPLORATORY_RESAMPLE_COUNT, "resample")}. ` +
  "The CIs of the curves and the follow-up capacity resample only patients. Those of the Brier score and the calibration slope and intercept use cluster-robust standard errors, clustered by patient.";

const PLANNED_COMPARISON_TEXT =
  "Three comparisons were prespecified, and the Holm procedure controls their family-wise error rate at 5% at each site. " +
  "They use the AUROC within quarters: only pairs of different patients' notes from the same calendar quarter count, or from a longer period at a site with few notes. Its bootstrap is linearized. " +
  "For summaries, one model is compared on the summaries and on the full note: an encoder that read both, or else a linear model. " +
  "For aspects, the soft vote or the merged summaries are compared with the same model's best aspect on held-out notes. For text, Joint is compared with History.";

const DISCLOSURE_CONTROL_TEXT =
  `No value is based on 1 to ${MIN_CELL_SIZE - 1} patients (a small cell), counting people and not notes, and no such count can be derived from the other values. ` +
  "Small sites, exclusion reasons and subgroups are merged or suppressed. A threshold metric is reported as a range if its confusion matrix has a small cell. " +
  `Counts that overlap others are rounded to the nearest ${ROUNDING_BASE}; "few" means fewer than ${MIN_ROUNDED_COUNT} notes or ${MIN_CELL_SIZE} patients, and may be none.`;

function describeOutcome({ rules, labelSource, hasDataEndDate }: DisclosedStudy["design"]): string {
  if (labelSource === "given") return "The outcome labels were taken from the extract.";
  return joinSentences(
    getOutcomeDefinition(rules).methodText,
    hasDataEndDate
      ? `Discharges in the last ${rules.window} days of the data have incomplete follow-up, and no label.`
      : "No end date was applied to the data.",
    `A stay's note was filed between admission and ${formatCount(rules.noteCutoff, "day")} after discharge, or is undated.`,
  );
}

function describeEligibility({ ages, diagnoses, principal }: CohortRules): string {
  const ageText = ages ? `ages ${ages.min} to ${ages.max}` : "any age";
  const positionText = principal ? "as the principal diagnosis" : "in any position";
  const diagnosisText = diagnoses
    ? `an ICD code starting with ${formatList(diagnoses, "disjunction")} ${positionText}`
    : "any diagnosis";
  return `The eligibility criteria were ${ageText} and ${diagnosisText}.`;
}

function buildCohortMethods({ design }: DisclosedStudy): ReportBlock[] {
  return [
    `${describeOutcome(design)} ${describeEligibility(design.rules)}`,
    `${SPLIT_METHOD_TEXTS[design.splitMethod]} No patient is in two splits.`,
    joinSentences(
      !design.hasLeakageCheck && "The notes were not checked for label leakage. Rebuilding the cohort runs that check.",
      design.excludedTextMethod,
    ),
  ].map(createParagraph);
}

function buildSummaryMethods({ summarySet, qualityFlags }: DisclosedStudy): ReportBlock[] {
  if (!summarySet) return [createParagraph("The notes were not summarized.")];
  const runText = joinSentences(
    `Summarization took ${formatDuration(summarySet.elapsedSeconds)} on ${summarySet.device}.`,
    ...qualityFlags.map(({ description, countText }) => `Summaries that ${description}: ${countText}.`),
  );
  if (summarySet.summarizer === EXTRACTIVE) {
    return [
      createParagraph(
        "Summaries came from the built-in extractive summarizer, which selects sentences by section and keyword. " +
          `No language model was used, so these results are a baseline and not the paper's method. ${runText}`,
      ),
    ];
  }
  const { name, prompts, maxTokens } = summarySet;
  const provenance = summarySet.server
    ? "on a server, to which the notes were sent, so its checksum is unknown"
    : `SHA-256 ${summarySet.checksum}`;
  return [
    createParagraph(
      `Summaries were generated by ${name} (${provenance}), with greedy decoding, no repetition penalty and at most ${maxTokens} tokens. ${runText}`,
    ),
    {
      kind: "table",
      caption: "Prompts",
      header: ["Aspect", "Prompt"],
      labelColumnCount: 2,
      rows: prompts.aspects.map((aspect) => [
        getInputTitle(aspect.name),
        buildPrompt(prompts, "[the note]", aspect.instruction),
      ]),
    },
  ];
}

function buildRatingsBlock({ ratings }: DisclosedStudy): ReportBlock {
  if (ratings.length === 0) return createParagraph("No summaries were rated for faithfulness to their notes.");
  return {
    kind: "table",
    caption: "The analyst's faithfulness ratings of a random sample of summaries",
    header: ["Aspect", "Rated", ...Object.values(RATING_LABELS)],
    labelColumnCount: 1,
    rows: ratings.map(({ aspect, countTexts }) => [getInputTitle(aspect), ...countTexts]),
  };
}

function describeTraining(training: DisclosedTraining): string {
  const { model, methodText, seeds, devices, elapsedSeconds, truncatedCountText } = training;
  return joinSentences(
    `${getModelTitle(model)}: ${methodText}`,
    seeds.length > 1 && `Seeds ${seeds.join(", ")}.`,
    `Trained on ${formatList(devices)} in ${formatDuration(elapsedSeconds)}.`,
    truncatedCountText && `Inputs truncated to the maximum length, in the run with the most: ${truncatedCountText}.`,
  );
}

function describeContaminationRisk({ summarySet, training }: DisclosedStudy): string {
  const pretrainedModels = new Set([
    ...(summarySet && summarySet.summarizer !== EXTRACTIVE ? [summarySet.name] : []),
    ...training.filter(({ isPretrained }) => isPretrained).map(({ model }) => getModelTitle(model)),
  ]);
  return joinSentences(
    "A pretrained model's training data may include public notes, as that of Clinical-Longformer and BioClinical ModernBERT includes MIMIC. On such notes, this data contamination can inflate its results.",
    pretrainedModels.size > 0
      ? `If these notes are public, that applies to ${formatList(pretrainedModels)}.`
      : "No pretrained model was used in this study.",
  );
}

function describeTestSetReuse({ testScoringCount, reportedRunCount, exportedReportCount }: DisclosedStudy): string {
  return (
    `The test split has been scored by ${formatCount(testScoringCount, "run")} in total, of which ${reportedRunCount} are reported here. ` +
    `Reports exported before this one: ${exportedReportCount}. Repeated use of the test split can bias the results optimistically.`
  );
}

export function buildMethodsSection(study: DisclosedStudy): ReportSection {
  const blocks: ReportBlock[] = [
    createParagraph(
      "The method follows Yoon et al. (2025), Aspect-Oriented Summarization for Psychiatric Short-Term Readmission Prediction.",
    ),
    createHeading("Cohort"),
    ...buildCohortMethods(study),
    createHeading("Summaries"),
    ...buildSummaryMethods(study),
    buildRatingsBlock(study),
    createHeading("Models"),
    { kind: "list", items: study.training.map(describeTraining) },
    createParagraph(MODEL_SELECTION_TEXT),
    createHeading("Statistical analysis"),
    createParagraph(CONFIDENCE_INTERVAL_TEXT),
    createParagraph(PLANNED_COMPARISON_TEXT),
    createHeading("Risk of bias"),
    createParagraph(describeContaminationRisk(study)),
    createParagraph(describeTestSetReuse(study)),
  ];
  if (study.hasDisclosureControl)
    blocks.push(createHeading("Statistical disclosure control"), createParagraph(DISCLOSURE_CONTROL_TEXT));
  return { id: "methods", title: "Methods", blocks };
}

export function buildReportingGuidelinesSection(): ReportSection {
  return {
    id: "reporting-guidelines",
    title: "Reporting guidelines",
    tab: "Methods",
    blocks: [
      createParagraph(
        "Items are grouped by topic, and those of TRIPOD+AI have their numbers in the 2024 checklist. Use this table to complete the official checklists. The authors must write the items that this report cannot cover.",
      ),
      {
        kind: "table",
        caption: "Where each item is reported",
        header: ["Guideline", "Items", "Topic", "Section"],
        labelColumnCount: 4,
        // Each entry is [guideline, item numbers, topic, section], with a null section for items that the report does not cover.
        rows: guidelineItems.map((cells) => cells.map((cell) => cell ?? "For the authors to write")),
        grouped: true,
      },
    ],
  };
}
