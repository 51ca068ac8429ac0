// Freezes, activates and deletes the models in the registry.
import { randomUUID } from "node:crypto";
import { sum } from "simple-statistics";
import { deleteUnreferencedFiles, listPredictions } from "../../classify/run-repository.ts";
import { DisclosureControl } from "../../evaluate/disclosure.ts";
import { formatEpochDay, formatLocalDate } from "../../lib/calendar.ts";
import { UserError } from "../../lib/errors.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import { EncryptedFileStore } from "../../storage/encrypted-file-store.ts";
import type { Database, Study } from "../../storage/study.ts";
import { isSyntheticStudy } from "../../storage/synthetic-data-repository.ts";
import { currentSummarySet } from "../../summarize/summary-repository.ts";
import { buildExportedModel, type ScoredTestNote } from "../exchange/exported-model.ts";
import { coarsenEventCount, computeTestResults, filterDisclosableSites } from "../performance.ts";
import type { DatasetNote } from "./dataset-note-repository.ts";
import {
  deleteFrozenModel,
  getRegistryEntry,
  insertFrozenModel,
  requireUnusedName,
  setActiveModel,
  summarizerPathsSetting,
} from "./frozen-model-repository.ts";
import { type CalibrationEventCounts, type FrozenModel, groupSitesByModelTitle, hasWeights } from "./frozen-model.ts";
import { recordModelCounts } from "./model-counts.ts";
import type { FreezeOptions } from "./options.ts";
import { createOrigin, insertOrigin } from "./origin-repository.ts";
import { refreezePlanSetting } from "./refreeze-plan.ts";
import { buildPredictor, type CandidateFilter, type PredictorSelection } from "./selected-predictor.ts";

export interface FreezeResult {
  name: string;
  /** Each kind of model that was frozen, with the sites that use it. */
  models: { title: string; sites: string[] }[];
}

function getMonthRange(notes: DatasetNote[]): FrozenModel["trainingSet"]["monthRange"] {
  const days = Int32Array.from(notes.flatMap(({ dischargeDay }) => dischargeDay ?? [])).sort();
  const formatMonth = (day: number) => formatEpochDay(day).slice(0, 7);
  return days.length > 0 ? [formatMonth(days[0]!), formatMonth(days.at(-1)!)] : null;
}

/**
 * A site's count is the smaller of its training readmissions and its calibration's events: an encoder is calibrated on
 * the dev split alone, and a model of all sites on more notes than the site has.
 */
function countCalibrationEvents({ runs, notes }: PredictorSelection): CalibrationEventCounts {
  const siteCounts = runs.map(({ site, calibration }) => {
    const readmissions = notes.filter((note) => note.site === site && note.isTrainedOn && note.label === 1);
    return { site, eventCount: Math.min(readmissions.length, calibration.eventCount) };
  });
  return {
    total: coarsenEventCount(sum(siteCounts.map(({ eventCount }) => eventCount))),
    bySite: siteCounts.map(({ site, eventCount }) => [site, coarsenEventCount(eventCount)]),
  };
}

function listScoredTestNotes(db: Database, { runs, notes }: PredictorSelection): ScoredTestNote[] {
  const predictions = runs.flatMap(({ id }) => listPredictions(db, id));
  const riskByNoteId = new Map(predictions.map(({ note_id, risk }) => [note_id, risk]));
  return notes.flatMap((note) => {
    const risk = riskByNoteId.get(note.note_id);
    return !note.isTrainedOn && typeof risk === "number" ? [{ ...note, risk }] : [];
  });
}

function recordSummarizerPath(db: Database): void {
  const summarySet = currentSummarySet.read(db);
  if (!summarySet) return;
  summarizerPathsSetting.write(db, {
    ...summarizerPathsSetting.read(db),
    [summarySet.checksum]: summarySet.summarizer,
  });
}

/** Registers the study's selected models under `name`, and makes that the active model. */
export async function freezeModel(
  study: Study,
  { name, ...candidateFilter }: FreezeOptions & CandidateFilter,
  progress: ProgressReporter,
): Promise<FreezeResult> {
  const { db } = study;
  requireUnusedName(db, name);
  progress.startPhase("Selecting the models", 0);
  const selection = buildPredictor(db, candidateFilter);
  if (!hasWeights(new EncryptedFileStore(study), selection.predictor))
    throw new UserError("corrupt_data", "Some of the trained models' weights are missing. Train again.");

  const trainingNotes = selection.notes.filter(({ isTrainedOn }) => isTrainedOn);
  const testNotes = listScoredTestNotes(db, selection);
  const isSynthetic = isSyntheticStudy(db);
  // A model card is meant to be shared, so small cells are suppressed in the local model too.
  const disclosure = new DisclosureControl(!isSynthetic);
  const disclosedTestNotes = filterDisclosableSites(testNotes, disclosure);
  const uuid = randomUUID();
  const local: FrozenModel = {
    ...selection.predictor,
    uuid,
    name,
    date: formatLocalDate(),
    isSynthetic,
    recalibratedFrom: null,
    origins: [createOrigin(db, uuid, selection)],
    trainingSet: {
      stayCount: disclosure.roundCount(trainingNotes),
      monthRange: disclosure.hasSmallCell(trainingNotes) ? null : getMonthRange(trainingNotes),
    },
    calibrationEventCounts: countCalibrationEvents(selection),
    testResults: computeTestResults(disclosedTestNotes, disclosure),
    pruning: null,
  };
  const exported = await buildExportedModel(study, local, trainingNotes, testNotes, progress);
  db.transaction(() => {
    insertOrigin(db, uuid, selection);
    setActiveModel(db, insertFrozenModel(db, { local, exported }));
    recordModelCounts(db, local, selection, disclosedTestNotes);
    recordSummarizerPath(db);
    refreezePlanSetting.remove(db);
  })();
  return { name, models: groupSitesByModelTitle(local) };
}

/** Returns the name as it is registered, which can differ in case from `name`. */
export function activateModel({ db }: Study, name: string): { name: string } {
  const entry = getRegistryEntry(db, name);
  setActiveModel(db, entry);
  return { name: entry.name };
}

/** Deletes the model and its weights. The batches that it scored are kept. */
export function deleteModel(study: Study, name: string): { name: string; wasActive: boolean } {
  const entry = getRegistryEntry(study.db, name);
  deleteFrozenModel(study.db, entry);
  deleteUnreferencedFiles(study);
  return { name: entry.name, wasActive: entry.isActive };
}
