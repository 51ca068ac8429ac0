import { getOutcomeDefinition } from "../../cohort/outcome.ts";
import { ALL_SITES } from "../../cohort/rules.ts";
import type { ValidateOptions } from "../../deployment/evaluation-options.ts";
import { toRunScores } from "../../deployment/performance.ts";
import { RECALIBRATION_FOLD_COUNT } from "../../deployment/validation/recalibration.ts";
import type { ValidationRun } from "../../deployment/validation/validate.ts";
import {
  computeValidationMetrics,
  listValidationCountGroups,
  type ValidationMetrics,
} from "../../deployment/validation/validation-metrics.ts";
import type { CountGroup } from "../../evaluate/differencing/count-groups.ts";
import { guardExport, type PlannedExport } from "../../evaluate/differencing/export-guard.ts";
import { DisclosureControl, SMALL_CELL_REASON } from "../../evaluate/disclosure.ts";
import type { InputHashes } from "../../storage/derived-setting.ts";
import type { Database } from "../../storage/study.ts";
import { isSyntheticStudy } from "../../storage/synthetic-data-repository.ts";
import { discloseScores, type ScorePartition } from "../disclosure/scores.ts";
import { createParagraph, type ReportBlock } from "../document.ts";
import { listFollowUpCountGroups } from "../exports/follow-up-groups.ts";
import { listScoreCountGroups } from "../exports/score-groups.ts";
import { formatDisclosedCount, joinSentences } from "../format.ts";
import { getCapacityPercent } from "../report-settings.ts";
import {
  buildCapacityTable,
  buildCurveFigures,
  buildSubgroupTable,
  OMITTED_SUBGROUPS_PARAGRAPH,
} from "../sections/selected-model.ts";
import { buildWarningBlocks } from "../warnings.ts";
import { buildValidationFindings } from "./findings.ts";
import { buildModelCardBlocks, describeEligibility, formatMonthTitle } from "./model-card.ts";
import { buildComparisonTable, buildPerformanceTable, describeMetrics, withSiteTitles } from "./performance-tables.ts";
import { buildScreenReport, type DeploymentReportContent, exportReport } from "./publish.ts";
import type { DeploymentResultEntry } from "./results-serializers.ts";
import { lastValidation } from "./saved-reports.ts";

function isExternal({ seenNotes }: ValidationRun): boolean {
  return seenNotes.length === 0;
}

/** Returns null for an external validation, in which no patient is returning. */
function describePatientGroups(validation: ValidationRun, { byPatientGroup }: ValidationMetrics): string | null {
  if (isExternal(validation)) return null;
  if (byPatientGroup) return "A returning patient is one with an earlier stay in the model's training data.";
  const hasBothGroups = new Set(validation.predictions.map(({ isReturningPatient }) => isReturningPatient)).size > 1;
  const reason = hasBothGroups ? SMALL_CELL_REASON : "all the stays are in one group";
  return `New and returning patients are not shown separately: ${reason}.`;
}

function buildPerformanceTables(validation: ValidationRun, metrics: ValidationMetrics): ReportBlock[] {
  const { overall, recalibrated, bySite, byPatientGroup } = metrics;
  const groups = [{ name: "All", performance: overall }, ...withSiteTitles(bySite)];
  if (byPatientGroup) {
    groups.push(
      { name: "New patients", performance: byPatientGroup.new },
      { name: "Returning patients", performance: byPatientGroup.returning },
    );
  }
  const note = joinSentences(describeMetrics(validation.model.cohortRules), describePatientGroups(validation, metrics));
  const performanceTable = buildPerformanceTable("Performance before recalibration", "Group", groups, note);
  if (!recalibrated) return [performanceTable];
  const recalibrationTable = buildComparisonTable(
    "Before and after recalibration",
    [
      { name: "Original", performance: overall },
      { name: "Recalibrated", performance: recalibrated },
    ],
    "A calibration slope below 1 means that the risks are too extreme.",
  );
  return [performanceTable, recalibrationTable];
}

/** Returns the curves, the capacity table and the subgroup table. `capacity` is the fraction of stays that can be followed up. */
function buildScoreBlocks(
  { predictions }: ValidationRun,
  { overall }: ValidationMetrics,
  capacity: number,
  disclosure: DisclosureControl,
  onPartition?: (partition: ScorePartition) => void,
): ReportBlock[] {
  if (overall.auroc.mean === null) return [];
  const scores = discloseScores(predictions, toRunScores(predictions), disclosure, { capacity, onPartition });
  const sampleDescription = `${formatDisclosedCount(overall.stayCount)} stays, before recalibration`;
  return [
    ...buildCurveFigures(scores.curves, sampleDescription),
    ...buildCapacityTable([{ site: ALL_SITES, capacity: scores.capacity }], sampleDescription),
    ...(disclosure.omitsBreakdowns
      ? [OMITTED_SUBGROUPS_PARAGRAPH]
      : buildSubgroupTable(scores.subgroups, sampleDescription)),
  ];
}

function describeValidationSample(validation: ValidationRun): string {
  if (validation.mayOverlapTraining) return "The model is tested on every eligible stay.";
  if (isExternal(validation)) return "The model was not trained on this study, so it is tested on every eligible stay.";
  const { lastTrainingDate } = validation;
  const trainingEnd = lastTrainingDate ? `, the last of which ended in ${formatMonthTitle(lastTrainingDate)}` : "";
  return `The model was trained or recalibrated on this study, so it is tested only on stays after those stays${trainingEnd}.`;
}

function buildMethods(validation: ValidationRun): ReportBlock[] {
  const { cohortRules } = validation.model;
  const outcome =
    validation.labelSource === "given" ? "the extract's label column" : getOutcomeDefinition(cohortRules).description;
  return [
    `The cohort was built with the model's cohort rules, from ${describeEligibility(cohortRules)}. ` +
      `The outcome is ${outcome}. ${describeValidationSample(validation)}`,
    "Notes were redacted and summarized as in training, and no model was trained. Confidence intervals are clustered by patient.",
    "Recalibration applies a linear map to the log odds. Its slope is shrunk toward 1 and stays positive, so the ranking does not change. " +
      `It is evaluated by ${RECALIBRATION_FOLD_COUNT}-fold cross-validation, grouped by patient.`,
  ].map(createParagraph);
}

function listResultEntries(metrics: ValidationMetrics): DeploymentResultEntry[] {
  const { modelName, overall, recalibrated, bySite, byPatientGroup } = metrics;
  const allSites = { modelName, site: ALL_SITES };
  const entries = [{ ...allSites, group: "all", performance: overall }];
  if (recalibrated) entries.push({ ...allSites, group: "recalibrated", performance: recalibrated });
  for (const { name, performance } of bySite) entries.push({ modelName, site: name, group: "all", performance });
  if (byPatientGroup) {
    entries.push(
      { ...allSites, group: "new", performance: byPatientGroup.new },
      { ...allSites, group: "returning", performance: byPatientGroup.returning },
    );
  }
  return entries;
}

/** The name of a very small site may be an identifying value in the wrong column, so it is withheld. */
function findSoleSite({ predictions }: ValidationRun, disclosure: DisclosureControl): string | undefined {
  const [site, ...otherSites] = new Set(predictions.map((prediction) => prediction.site));
  return otherSites.length > 0 || site === ALL_SITES || disclosure.hasSmallCell(predictions) ? undefined : site;
}

function composeValidationReport(
  validation: ValidationRun,
  capacity: number,
  disclosure: DisclosureControl,
  onPartition?: (partition: ScorePartition) => void,
): DeploymentReportContent & { metrics: ValidationMetrics } {
  const metrics = computeValidationMetrics(validation, disclosure);
  const { sentences, warnings } = buildValidationFindings(metrics);
  const resultBlocks = [
    ...buildPerformanceTables(validation, metrics),
    ...buildScoreBlocks(validation, metrics, capacity, disclosure, onPartition),
  ];
  return {
    title: `Validation of ${metrics.modelName}`,
    sections: [
      { title: "Findings", blocks: [...sentences.map(createParagraph), ...buildWarningBlocks(warnings)] },
      { title: "Results", blocks: resultBlocks },
      { title: "Methods", blocks: buildMethods(validation) },
      { title: "Model card", blocks: buildModelCardBlocks(validation.model) },
    ],
    metrics,
    results: {
      kind: "validation",
      site: findSoleSite(validation, disclosure),
      warnings,
      entries: listResultEntries(metrics),
    },
  };
}

/**
 * Saves the report for the Deploy screen, and writes the shareable files if `options.out` is set.
 * `inputHashes` are those of `lastValidation` before the run. Returns the metrics without disclosure control.
 */
export async function publishValidationReport(
  db: Database,
  validation: ValidationRun,
  options: ValidateOptions,
  inputHashes: InputHashes,
): Promise<ValidationMetrics> {
  const { uuid: modelUuid, name } = validation.model;
  const capacity = getCapacityPercent(db) / 100;
  const screenContent = composeValidationReport(validation, capacity, new DisclosureControl(false));
  const report = buildScreenReport(db, screenContent);
  const canRecalibrate = validation.recalibratedPredictions !== undefined;
  lastValidation.write(db, { modelUuid, name, report, canRecalibrate }, inputHashes);
  if (options.out === undefined) return screenContent.metrics;

  const scoreGroups: CountGroup[] = [];
  const disclosure = new DisclosureControl(!isSyntheticStudy(db), options);
  const sharedContent = composeValidationReport(validation, capacity, disclosure, (partition) => {
    scoreGroups.push(...listScoreCountGroups(ALL_SITES, partition));
  });
  const { predictions } = validation;
  const plan: PlannedExport = {
    report: {
      title: `the validation report of ${name}`,
      groups: [
        ...listValidationCountGroups(validation),
        ...listFollowUpCountGroups(predictions, toRunScores(predictions), capacity),
        ...scoreGroups,
      ],
    },
    model: { uuid: modelUuid, parts: ["card"] },
  };
  const recordExport = guardExport(db, plan, options);
  await exportReport(db, modelUuid, options.out, sharedContent);
  recordExport();
  return screenContent.metrics;
}
