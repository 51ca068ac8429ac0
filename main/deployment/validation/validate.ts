// Validates a frozen model on the study's stays, without training: external validation, or temporal validation in its own study.
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { ScorerCache } from "../../classify/scorer-cache.ts";
import { type CohortRow, type EligibleRow, isEligible } from "../../cohort/assemble.ts";
import { getDiagnosisGroup } from "../../cohort/eligibility.ts";
import { ALL_SITES, EXCLUSION_TITLES } from "../../cohort/rules.ts";
import { DisclosureControl, MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import type { PatientOutcome } from "../../evaluate/evaluation-sample.ts";
import { formatEpochDay } from "../../lib/calendar.ts";
import { UserError } from "../../lib/errors.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import { EncryptedFileStore } from "../../storage/encrypted-file-store.ts";
import type { Database, Study } from "../../storage/study.ts";
import { isSyntheticStudy } from "../../storage/synthetic-data-repository.ts";
import type { ValidateOptions } from "../evaluation-options.ts";
import { findMissingFields, predictRisks } from "../inference.ts";
import { buildLabeledCohort, type LabeledCohort, scoreCohortRows, type ScoredCohortNote } from "../labeled-cohort.ts";
import { hasBothOutcomes, type LabeledPrediction } from "../performance.ts";
import { createStayFieldReader } from "../registry/fallback-model.ts";
import {
  getRegistryEntry,
  insertFrozenModel,
  readFrozenModel,
  type RegistryEntry,
  requireUnusedName,
} from "../registry/frozen-model-repository.ts";
import { type FrozenModel, requireWeights } from "../registry/frozen-model.ts";
import { recordModelCounts } from "../registry/model-counts.ts";
import {
  createOrigin,
  hasUnrecordedOrigin,
  insertOrigin,
  listSeenNotes,
  type SeenData,
  type SeenNote,
} from "../registry/origin-repository.ts";
import { crossFitRecalibration, type FallbackExample, recalibrateModel } from "./recalibration.ts";

export interface ValidationPrediction extends LabeledPrediction {
  /** Whether the model was trained on an earlier stay of the patient. */
  isReturningPatient: boolean;
  isRedacted: boolean;
}

/** The patient-level output of a validation, before any metric is computed. */
export interface ValidationRun extends Pick<LabeledCohort, "labelSource" | "skippedFilters"> {
  entry: RegistryEntry;
  model: FrozenModel;
  /** The notes of this study on which the model was trained or tested. Empty in an external validation. */
  seenNotes: SeenNote[];
  /** The last discharge of this study that the model was trained on, as YYYY-MM-DD. */
  lastTrainingDate: string | null;
  notes: ScoredCohortNote<EligibleRow>[];
  /** `predictions[i]` is that of `notes[i]`. */
  predictions: ValidationPrediction[];
  /** The cross-fitted recalibration of `predictions`, or undefined if there are too few of them. */
  recalibratedPredictions: LabeledPrediction[] | undefined;
  /** The held-out stays on which the fallback model can be recalibrated. Empty if there is none, or they are too few. */
  fallbackExamples: FallbackExample[];
  /** Whether any eligible note was omitted because it could not be summarized. */
  hasSummaryFailures: boolean;
  /** Whether the study has no record of the model, although some of the stays are from its training sites and months. */
  mayOverlapTraining: boolean;
  /** The coded fields that the model reads and the study lacks. */
  missingFields: string[];
}

function getEligibleRows({ rows, labelSource }: LabeledCohort): EligibleRow[] {
  const eligibleRows = rows.filter(isEligible);
  if (eligibleRows.length > 0) return eligibleRows;
  if (labelSource === "none") {
    throw new UserError(
      "failed_precondition",
      "The study has no stays with outcomes. Import notes with their admissions first.",
    );
  }
  const exclusions = rows.flatMap(({ excluded }) => excluded ?? []);
  const exclusionCounts = Array.from(
    Map.groupBy(exclusions, (reason) => reason),
    ([reason, group]) => `${EXCLUSION_TITLES[reason].toLowerCase()}: ${group.length}`,
  );
  throw new UserError(
    "failed_precondition",
    `No stay is eligible under the model's cohort rules (${exclusionCounts.join(", ")}).`,
  );
}

function requireRecordedOrigins(db: Database, { name, origins }: FrozenModel): void {
  if (!hasUnrecordedOrigin(db, origins)) return;
  throw new UserError(
    "failed_precondition",
    `${name} was trained or recalibrated in another copy of this study, and this copy has no record of which patients it has seen. ` +
      "Validate it in that copy, or in a backup made after it was frozen.",
  );
}

/**
 * The held-out stays are those after the last one that the model was trained on. If any training note has no date,
 * every stay of its patient is excluded too.
 */
function defineHeldOutSet(seenNotes: SeenNote[]) {
  const seenNoteIds = new Set(seenNotes.map(({ note_id }) => note_id));
  const undatedPatientIds = new Set<string>();
  let lastTrainingDay: number | null = null;
  for (const { isTrainedOn, dischargeDay, patient_id } of seenNotes) {
    if (!isTrainedOn) continue;
    if (dischargeDay === null) undatedPatientIds.add(patient_id);
    else lastTrainingDay = Math.max(lastTrainingDay ?? -Infinity, dischargeDay);
  }
  const isAfterTraining = (day: number | null) => lastTrainingDay === null || (day !== null && day > lastTrainingDay);
  return {
    isHeldOut: ({ note, patient_id, dischargeDay }: CohortRow) =>
      isAfterTraining(dischargeDay) && !undatedPatientIds.has(patient_id) && !(note && seenNoteIds.has(note.note_id)),
    lastTrainingDate: lastTrainingDay === null ? null : formatEpochDay(lastTrainingDay),
  };
}

/**
 * For a model that the study has no record of. A digest rules out this study, but not another one with the same extract.
 * Any hospital's stays can lack a site, so those match only a model without a digest.
 */
function mayHaveTrainedOn(
  { origins, siteModels, trainingSet: { monthRange } }: FrozenModel,
  rows: CohortRow[],
): boolean {
  const hasDigest = origins[0]!.studyDigest !== null;
  return rows.some(({ site, dischargeDay }) => {
    if (hasDigest && site === ALL_SITES) return false;
    const month = dischargeDay === null ? null : formatEpochDay(dischargeDay).slice(0, 7);
    const isOutsideTraining = month !== null && monthRange !== null && (month < monthRange[0] || month > monthRange[1]);
    return !isOutsideTraining && siteModels.some((siteModel) => siteModel.site === site);
  });
}

function createNoHeldOutStaysError(lastTrainingDate: string | null): UserError {
  const period = lastTrainingDate ? ` after ${lastTrainingDate}` : "";
  return new UserError(
    "failed_precondition",
    `The model was trained on this study, so only later stays can test it, and none${period} has an outcome yet. ` +
      "Import later discharges with their notes.",
  );
}

/** The minimum cell size applies to synthetic data too, because here it is a minimum sample size. */
function isLargeEnoughToRecalibrate(rows: PatientOutcome[]): boolean {
  return new DisclosureControl(true).canReportMetrics(rows) && hasBothOutcomes(rows);
}

function listFallbackExamples(
  { fallbackModel, cohortRules }: FrozenModel,
  { rows, history }: LabeledCohort,
  isHeldOut: (row: CohortRow) => boolean,
): FallbackExample[] {
  if (!fallbackModel) return [];
  const readFields = createStayFieldReader(history, cohortRules);
  const examples = rows.filter(isHeldOut).flatMap(({ stay, patient_id, label, excluded }) => {
    const isEligibleWithoutNote = excluded === null || excluded === "no_note" || excluded === "late_note";
    return stay && label !== null && isEligibleWithoutNote ? { patient_id, label, fields: readFields(stay) } : [];
  });
  return isLargeEnoughToRecalibrate(examples) ? examples : [];
}

/** Includes the subgroup variables. */
function toLabeledPrediction({ row, risk }: ScoredCohortNote<EligibleRow>): LabeledPrediction {
  const { stay, note } = row;
  return {
    patient_id: row.patient_id,
    site: row.site,
    label: row.label,
    risk,
    age: row.age,
    sex: stay?.sex ?? note.sex,
    race: stay?.race ?? note.race,
    payer: stay?.payer ?? note.payer,
    diagnosis: getDiagnosisGroup(row.codes),
  };
}

async function listModelFields({ siteModels }: FrozenModel, scorers: ScorerCache): Promise<Set<string>> {
  const modelFields = new Set<string>();
  for (const { model } of siteModels) {
    const { codedFields = [] } = await scorers.getScorer(model);
    for (const field of codedFields) modelFields.add(field);
  }
  return modelFields;
}

/** Scores every eligible held-out stay. With `options.keep`, it also checks that `saveRecalibratedModel` can follow. */
export async function validateModel(
  study: Study,
  options: ValidateOptions,
  progress: ProgressReporter,
  crashCount = 0,
): Promise<ValidationRun> {
  const { db } = study;
  const fileStore = new EncryptedFileStore(study);
  const entry = getRegistryEntry(db, options.name);
  const model = readFrozenModel(db, entry);
  requireWeights(fileStore, model);
  requireRecordedOrigins(db, model);
  if (options.keep !== undefined) requireUnusedName(db, options.keep);

  progress.startPhase("Building the validation cohort", 0);
  const cohort = buildLabeledCohort(db, model.cohortRules, options.dataEnd);
  const seenNotes = listSeenNotes(db, entry);
  const { isHeldOut, lastTrainingDate } = defineHeldOutSet(seenNotes);
  const rows = getEligibleRows(cohort).filter(isHeldOut);
  if (rows.length === 0) throw createNoHeldOutStaysError(lastTrainingDate);

  await using scorers = new ScorerCache(fileStore);
  const context = { study, summarizerSource: options, progress, crashCount };
  const notes = await scoreCohortRows(rows, cohort.history, model, scorers, context);
  if (notes.length === 0) throw new UserError("failed_precondition", "None of the eligible notes could be summarized.");
  const trainingPatientIds = new Set(seenNotes.filter((note) => note.isTrainedOn).map((note) => note.patient_id));
  const predictions = notes.map((note) => ({
    ...toLabeledPrediction(note),
    isReturningPatient: trainingPatientIds.has(note.row.patient_id),
    isRedacted: note.isRedacted,
  }));

  const canRecalibrate = isLargeEnoughToRecalibrate(predictions);
  if (options.keep !== undefined && !canRecalibrate) {
    throw new UserError(
      "failed_precondition",
      `Recalibration (--keep) needs at least ${MIN_CELL_SIZE} patients with each outcome. Import more stays.`,
    );
  }
  return {
    entry,
    model,
    seenNotes,
    lastTrainingDate,
    labelSource: cohort.labelSource,
    skippedFilters: cohort.skippedFilters,
    notes,
    predictions,
    recalibratedPredictions: canRecalibrate ? crossFitRecalibration(predictions) : undefined,
    fallbackExamples: listFallbackExamples(model, cohort, isHeldOut),
    hasSummaryFailures: notes.length < rows.length,
    mayOverlapTraining: seenNotes.length === 0 && mayHaveTrainedOn(model, rows),
    missingFields: findMissingFields(await listModelFields(model, scorers), notes),
  };
}

/** An exported model's risks differ from the local model's, so it is rescored for a recalibration of its own. */
async function predictWithExportedModel(
  study: Study,
  exported: FrozenModel,
  { model, notes, predictions }: ValidationRun,
  progress: ProgressReporter,
): Promise<LabeledPrediction[]> {
  if (isDeepStrictEqual(exported.siteModels, model.siteModels)) return predictions;
  await using scorers = new ScorerCache(new EncryptedFileStore(study));
  const risks = await predictRisks(exported.siteModels, notes, scorers, progress);
  return predictions.map((prediction, index) => ({ ...prediction, risk: risks[index]! }));
}

/** Registers the recalibrated model under `name`, inactive. The validation notes count as its training notes. */
export async function saveRecalibratedModel(
  study: Study,
  validation: ValidationRun,
  name: string,
  progress: ProgressReporter,
): Promise<void> {
  const { db } = study;
  const { model, predictions, fallbackExamples } = validation;
  const seenData: SeenData = {
    notes: validation.notes.map(({ row }) => ({
      note_id: row.note.note_id,
      patient_id: row.patient_id,
      dischargeDay: row.dischargeDay,
      isTrainedOn: true,
    })),
    fallbackPatientIds: [...new Set(fallbackExamples.map(({ patient_id }) => patient_id))],
  };
  const disclosure = new DisclosureControl(!isSyntheticStudy(db));
  const predictionsBySite = Map.groupBy(predictions, ({ site }) => site);
  const sites = [...predictionsBySite.keys()];
  const input = { name, origin: createOrigin(db, randomUUID(), seenData), sites, predictions, fallbackExamples };
  const exported = readFrozenModel(db, validation.entry, "exported");
  const exportedInput = {
    ...input,
    // Stays without a site are another hospital's at the receiver.
    // The name of a very small site may be an identifying value in the wrong column.
    sites: sites.filter((site) => site !== ALL_SITES && !disclosure.hasSmallCell(predictionsBySite.get(site)!)),
    predictions: await predictWithExportedModel(study, exported, validation, progress),
  };
  const variants = {
    local: recalibrateModel(model, input, disclosure),
    exported: recalibrateModel(exported, exportedInput, disclosure),
  };
  db.transaction(() => {
    insertOrigin(db, input.origin.uuid, seenData);
    insertFrozenModel(db, variants);
    recordModelCounts(db, variants.local, seenData, predictions);
  })();
}
