// The tables of models, runs, predictions and checkpoints.
import { EncryptedFileStore } from "../storage/encrypted-file-store.ts";
import { defineSetting } from "../storage/setting-repository.ts";
import type { Database, Study } from "../storage/study.ts";
import { computeRisk } from "./calibration.ts";
import {
  datasetIdsSerializer,
  explanationSerializer,
  modelRecordSerializer,
  testScoringCountSerializer,
} from "./classify-serializers.ts";
import { deleteUnreferencedDatasets, type PatientRecordIds, removePatientsFromDatasets } from "./dataset-repository.ts";
import type { Dataset } from "./dataset.ts";
import type { ModelExplanation } from "./explanation.ts";
import type { FitScores } from "./family.ts";
import type { HeldOutScores } from "./model-selection.ts";
import { listStateFiles, type ModelRecord } from "./model.ts";
import { computeMethodKey, computeModelKey, type ModelSpec } from "./spec.ts";

export interface TrainingRecord {
  device: string;
  elapsedSeconds: number;
  /** The number of texts that exceeded the model's maximum length. */
  truncatedCount: number;
  failure: string | null;
  explanation: ModelExplanation | null;
}

/** A model's results at one site. A model that is trained on all sites has a run at each. */
export interface ModelRun extends ModelRecord, TrainingRecord {
  /** It is never reused, so it identifies the results. */
  id: number;
  modelId: number;
  datasetId: number | null;
  site: string;
  /** The spec's `name`. */
  model: string;
  input: string;
  seed: number;
  /** An archived run is excluded from the study's results until a training job requests it again. */
  isArchived: boolean;
}

export interface PredictionRow {
  note_id: string;
  /** Uncalibrated. It is null in the train split. */
  probability: number | null;
  risk: number | null;
  held_out: number | null;
}

/** The datasets of a model that is being saved. */
export interface ModelDatasets {
  trainingDatasetIds: number[];
  /** The model gets a run at each. */
  testDatasets: (Dataset & { id: number })[];
}

/** The number of runs that have ever scored the test split, including replaced ones. */
export const testScoringCount = defineSetting("test scorings", testScoringCountSerializer);

/** Matches the runs or checkpoints that a spec replaces. A null `:site` matches all sites. */
const SLOT_CONDITION = "(model, input, seed) = (:model, :input, :seed) AND site = coalesce(:site, site)";

/** A replaced run keeps its predictions under its input with this suffix, which frees its slot. The suffix is stored. */
export const PREVIOUS_RUN_SUFFIX = "@previous";
const IS_PREVIOUS_RUN = `input GLOB '*${PREVIOUS_RUN_SUFFIX}'`;

function getSlotParams({ name, input, seed, site }: ModelSpec) {
  return { model: name, input, seed, site };
}

function toModelIdsJson(runs: ModelRun[]): string {
  return JSON.stringify(runs.map(({ modelId }) => modelId));
}

interface RunRow extends Omit<ModelRun, keyof ModelRecord | "isArchived" | "explanation"> {
  isArchived: 0 | 1;
  recordJson: string;
  explanationJson: string | null;
}

function selectRuns(db: Database, condition: string): ModelRun[] {
  const sql = `
    SELECT run.id, model_id AS modelId, dataset_id AS datasetId, site, run.model, input, seed, aside AS isArchived, device,
      seconds AS elapsedSeconds, truncated AS truncatedCount, failure, explanation AS explanationJson, value AS recordJson
    FROM run JOIN model ON model.id = model_id WHERE ${condition} ORDER BY site, run.model, input, seed`;
  return db
    .prepare<[], RunRow>(sql)
    .all()
    .map(({ isArchived, recordJson, explanationJson, ...row }) => ({
      ...row,
      ...modelRecordSerializer.deserialize(JSON.parse(recordJson)),
      isArchived: isArchived === 1,
      explanation: explanationJson === null ? null : explanationSerializer.deserialize(JSON.parse(explanationJson)),
    }));
}

/** Includes stale and archived runs. */
export function listRuns(db: Database): ModelRun[] {
  return selectRuns(db, `NOT ${IS_PREVIOUS_RUN}`);
}

/** Returns the run that each current one replaced. Such a run has predictions and no state, and is only ever compared. */
export function listPreviousRuns(db: Database): ModelRun[] {
  return selectRuns(db, IS_PREVIOUS_RUN);
}

/** Returns the ids of the runs that are not archived. */
export function listActiveRunIds(db: Database): number[] {
  const sql = "SELECT run.id FROM run JOIN model ON model.id = model_id WHERE NOT aside ORDER BY run.id";
  return db.prepare<[], number>(sql).pluck().all();
}

export function listPredictions(db: Database, runId: number): PredictionRow[] {
  const sql = "SELECT note_id, probability, risk, held_out FROM prediction WHERE run_id = :runId ORDER BY note_id";
  return db.prepare<{ runId: number }, PredictionRow>(sql).all({ runId });
}

export function getHeldOutScores(predictions: PredictionRow[], getLabel: (noteId: string) => number): HeldOutScores {
  const heldOut: HeldOutScores = { noteIds: [], scores: [], labels: [] };
  for (const { note_id: noteId, held_out: score } of predictions) {
    if (score === null) continue;
    heldOut.noteIds.push(noteId);
    heldOut.scores.push(score);
    heldOut.labels.push(getLabel(noteId));
  }
  return heldOut;
}

/** Archives the runs' models, and so their runs at all sites. */
export function archiveRuns(db: Database, runs: ModelRun[]): void {
  db.prepare("UPDATE model SET aside = 1 WHERE id IN (SELECT value FROM json_each(:modelIds))").run({
    modelIds: toModelIdsJson(runs),
  });
}

export function deleteModels(db: Database, runs: ModelRun[]): void {
  db.prepare("DELETE FROM model WHERE id IN (SELECT value FROM json_each(:modelIds))").run({
    modelIds: toModelIdsJson(runs),
  });
}

/** Unarchives the model of `spec`, and archives its other seeds that have another method key, so that they are not averaged with it. */
export function activateModel(db: Database, spec: ModelSpec): void {
  const selectSeeds = db.prepare<ReturnType<typeof getSlotParams>, { id: number; value: string }>(`
    SELECT id, value FROM model
    WHERE id IN (SELECT model_id FROM run WHERE model = :model AND input = :input AND site = coalesce(:site, site))`);
  const setArchived = db.prepare("UPDATE model SET aside = :isArchived WHERE id = :id");
  const methodKey = computeMethodKey(spec);
  for (const { id, value } of selectSeeds.all(getSlotParams(spec))) {
    const savedSpec = modelRecordSerializer.deserialize(JSON.parse(value)).spec;
    if (computeMethodKey(savedSpec) !== methodKey) setArchived.run({ id, isArchived: 1 });
    else if (savedSpec.seed === spec.seed) setArchived.run({ id, isArchived: 0 });
  }
}

function insertModel(db: Database, model: ModelRecord, record: TrainingRecord, trainingDatasetIds: number[]): number {
  const insert = db.prepare(`
    INSERT INTO model (value, datasets, device, seconds, truncated, failure, explanation)
    VALUES (:value, :datasets, :device, :elapsedSeconds, :truncatedCount, :failure, :explanation)`);
  const { lastInsertRowid } = insert.run({
    ...record,
    value: JSON.stringify(modelRecordSerializer.serialize(model)),
    datasets: JSON.stringify(datasetIdsSerializer.serialize(trainingDatasetIds)),
    explanation: record.explanation && JSON.stringify(explanationSerializer.serialize(record.explanation)),
  });
  return Number(lastInsertRowid);
}

/** Frees the spec's slot. A model of another method or other data becomes the slot's previous model, and any other is deleted. */
function retireModels(db: Database, spec: ModelSpec): void {
  const deleteSlot = db.prepare(`DELETE FROM model WHERE id IN (SELECT model_id FROM run WHERE ${SLOT_CONDITION})`);
  const slot = getSlotParams(spec);
  const savedModels = db
    .prepare<typeof slot, { id: number; value: string }>(
      `SELECT id, value FROM model WHERE failure IS NULL AND id IN (SELECT model_id FROM run WHERE ${SLOT_CONDITION})`,
    )
    .all(slot)
    .map(({ id, value }) => ({ id, record: modelRecordSerializer.deserialize(JSON.parse(value)) }))
    .filter(({ record }) => computeMethodKey(record.spec) !== computeMethodKey(spec));
  const previousSlot = { ...slot, input: spec.input + PREVIOUS_RUN_SUFFIX };
  if (savedModels.length > 0) deleteSlot.run(previousSlot);
  for (const { id, record } of savedModels) {
    const value = JSON.stringify(modelRecordSerializer.serialize({ ...record, stateFile: null, baseModels: [] }));
    db.prepare("UPDATE model SET value = :value, aside = 1, explanation = NULL WHERE id = :id").run({ id, value });
    db.prepare("UPDATE OR REPLACE run SET input = :input WHERE model_id = :id").run({ id, input: previousSlot.input });
  }
  deleteSlot.run(slot);
}

/** Replaces the model and the checkpoint with the same name, input and seed at the spec's sites. Call it in a transaction. */
export function saveModel(
  db: Database,
  model: ModelRecord,
  record: TrainingRecord,
  datasets: ModelDatasets,
  scores?: FitScores,
): void {
  const { spec, calibration } = model;
  const slot = getSlotParams(spec);
  retireModels(db, spec);
  db.prepare(`DELETE FROM checkpoint WHERE ${SLOT_CONDITION}`).run(slot);
  const modelId = insertModel(db, model, record, datasets.trainingDatasetIds);
  const insertRun = db.prepare(`
    INSERT INTO run (model_id, dataset_id, site, model, input, seed) VALUES (:modelId, :datasetId, :site, :model, :input, :seed)`);
  const insertPrediction = db.prepare(`
    INSERT INTO prediction (run_id, note_id, probability, risk, held_out) VALUES (:runId, :noteId, :probability, :risk, :heldOut)`);
  for (const { id: datasetId, site, examples } of datasets.testDatasets) {
    const runId = insertRun.run({ ...slot, modelId, datasetId, site }).lastInsertRowid;
    for (const example of examples) {
      const probability = scores?.probabilities.get(example) ?? null;
      const heldOut = scores?.heldOut.get(example) ?? null;
      if (probability === null && heldOut === null) continue;
      const risk = probability !== null && calibration ? computeRisk(probability, calibration) : null;
      insertPrediction.run({ runId, noteId: example.note_id, probability, risk, heldOut });
    }
  }
  testScoringCount.write(db, (testScoringCount.read(db) ?? 0) + datasets.testDatasets.length);
  activateModel(db, spec);
}

/** Returns the name of the spec's checkpoint file. The file is kept until the model is saved, or its training data changes. */
export function registerCheckpoint(db: Database, spec: ModelSpec, datasetId: number): string {
  const file = `${computeModelKey(spec).slice(0, 32)}.epoch`;
  const upsert = db.prepare(`
    REPLACE INTO checkpoint (file, dataset_id, site, model, input, seed) VALUES (:file, :datasetId, :site, :model, :input, :seed)`);
  upsert.run({ ...getSlotParams(spec), file, datasetId });
  return file;
}

export function deleteCheckpointsExcept(db: Database, datasetIds: number[]): void {
  const sql = "DELETE FROM checkpoint WHERE dataset_id NOT IN (SELECT value FROM json_each(:datasetIds))";
  db.prepare(sql).run({ datasetIds: JSON.stringify(datasetIds) });
}

function countRuns(db: Database): number {
  return db.prepare<[], number>(`SELECT count(*) FROM run WHERE NOT ${IS_PREVIOUS_RUN}`).pluck().get()!;
}

/** Deletes the models and checkpoints that were trained on the patients, and the patients' other predictions. Returns the number of deleted runs. */
export function deleteModelsTrainedOn(db: Database, patients: PatientRecordIds): number {
  const { noteIds, trainingDatasetIds } = removePatientsFromDatasets(db, patients);
  const initialRunCount = countRuns(db);
  const datasetIds = JSON.stringify(trainingDatasetIds);
  // A model with no recorded datasets may have been trained on any patient.
  db.prepare(`
    DELETE FROM model WHERE datasets = '[]' OR EXISTS (
      SELECT 1 FROM json_each(datasets) AS entry WHERE entry.value IN (SELECT value FROM json_each(:datasetIds)))`).run(
    { datasetIds },
  );
  db.prepare("DELETE FROM checkpoint WHERE dataset_id IN (SELECT value FROM json_each(:datasetIds))").run({
    datasetIds,
  });
  // The condition on run_id lets SQLite use the primary key.
  db.prepare(`
    DELETE FROM prediction
    WHERE run_id IN (SELECT id FROM run) AND note_id IN (SELECT value FROM json_each(:noteIds))`).run({
    noteIds: JSON.stringify(noteIds),
  });
  deleteUnreferencedDatasets(db);
  return initialRunCount - countRuns(db);
}

/** Returns the state files of all runs and frozen models. An ensemble keeps its base models' files after they are retrained. */
export function listRequiredStateFiles(db: Database): Set<string> {
  const frozenFiles = db.prepare<[], string>("SELECT file FROM frozen_file").pluck().all();
  return new Set([...listRuns(db).flatMap(listStateFiles), ...frozenFiles]);
}

/** Deletes the weight files that no model and no checkpoint refers to. */
export function deleteUnreferencedFiles(study: Study): void {
  const checkpointFiles = study.db.prepare<[], string>("SELECT file FROM checkpoint").pluck().all();
  new EncryptedFileStore(study).removeAllExcept(new Set([...listRequiredStateFiles(study.db), ...checkpointFiles]));
}
