// Imports a model file, which is untrusted input. It is validated against a schema, its file names are replaced,
// and each of its models must pass a smoke test before it is registered.
import { randomUUID } from "node:crypto";
import { FAMILIES } from "../../classify/families.ts";
import { listTextInputs } from "../../classify/inputs.ts";
import type { ModelRecord } from "../../classify/model.ts";
import { deleteUnreferencedFiles } from "../../classify/run-repository.ts";
import { getRunStatus } from "../../classify/run-status.ts";
import { ScorerCache } from "../../classify/scorer-cache.ts";
import { CODED_FIELD_DEFINITIONS, CUSTOM_FIELD_PREFIX } from "../../cohort/coded-fields.ts";
import { UserError } from "../../lib/errors.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import { decodeRecords, EncryptedFileStore } from "../../storage/encrypted-file-store.ts";
import type { Database, Study } from "../../storage/study.ts";
import { sampleStudySetting } from "../../storage/synthetic-data-repository.ts";
import { Prompts } from "../../summarize/prompts.ts";
import type { FallbackModel } from "../registry/fallback-model.ts";
import {
  findActiveEntry,
  findRegistryEntry,
  insertFrozenModel,
  setActiveModel,
} from "../registry/frozen-model-repository.ts";
import { type FrozenModel, listComponentModels, listWeightFiles } from "../registry/frozen-model.ts";
import type { ReceiveOptions } from "../registry/options.ts";
import { hasRemovedPatient, insertUnrecordedOrigins } from "../registry/origin-repository.ts";
import { frozenModelSerializer } from "../registry/registry-serializers.ts";
import { createAlteredFileError, createNewerVersionError, openModelFile } from "./model-file.ts";

export interface ReceiveResult {
  name: string;
  /** The date of freezing, as YYYY-MM-DD. */
  date: string;
  /** The file's SHA-256, in hex. */
  checksum: string;
  isActive: boolean;
}

/** Whether `json` has a key that `roundTripped` lacks, such as a cohort rule that this version would silently ignore. */
function hasUnknownKeys(json: unknown, roundTripped: unknown): boolean {
  if (typeof json !== "object" || json === null) return false;
  const known = roundTripped as Record<string, unknown>;
  return Object.entries(json).some(([key, value]) => !Object.hasOwn(known, key) || hasUnknownKeys(value, known[key]));
}

function isSupportedModel({ spec }: ModelRecord): boolean {
  return spec.version <= (FAMILIES.get(spec.family)?.version ?? 0);
}

function isSupportedField(field: string): boolean {
  return field.startsWith(CUSTOM_FIELD_PREFIX) || Object.hasOwn(CODED_FIELD_DEFINITIONS, field);
}

/** Consumes the first of `records`. */
function readModelRecord(records: Iterator<Buffer>, path: string): FrozenModel {
  const record = records.next();
  if (record.done) throw createAlteredFileError(path);
  const json: unknown = JSON.parse(record.value.toString());
  const model = frozenModelSerializer.deserialize(json);
  if (hasUnknownKeys(json, frozenModelSerializer.serialize(model))) throw createNewerVersionError(path);
  if (!listComponentModels(model).every(isSupportedModel)) throw createNewerVersionError(path);
  // An exported model never has aspect models.
  if (model.siteModels.some(({ aspectModels }) => aspectModels.length > 0)) throw createAlteredFileError(path);
  return model;
}

function requireRegistrable(db: Database, { name, uuid, isSynthetic, origins }: FrozenModel): void {
  if (sampleStudySetting.read(db) && !isSynthetic) {
    throw new UserError(
      "permission_denied",
      `${name} was trained on real data, and the sample study's passphrase is public. Receive it into another study.`,
    );
  }
  if (hasRemovedPatient(db, origins)) {
    throw new UserError(
      "permission_denied",
      `${name} was trained or recalibrated on a patient who has since been removed from this study, so it cannot be received here.`,
    );
  }
  const entry = findRegistryEntry(db, name);
  if (!entry) return;
  throw new UserError(
    "already_exists",
    entry.uuid === uuid
      ? `The study already has the model ${name}.`
      : `The study has a different model named ${name}. Give this one a new name (--as NAME).`,
  );
}

/** Copies the remaining `records` into `fileStore` under new names. Returns `model` with those names. */
function importWeights(
  model: FrozenModel,
  records: Iterator<Buffer>,
  fileStore: EncryptedFileStore,
  path: string,
): FrozenModel {
  const localNames = new Map<string | null, string>(listWeightFiles(model).map((sentName) => [sentName, randomUUID()]));
  for (const localName of localNames.values()) {
    const state = decodeRecords(records);
    if (!state.arrays.values().every((array) => array.every(Number.isFinite))) throw createAlteredFileError(path);
    fileStore.write(localName, state);
  }
  if (!records.next().done) throw createAlteredFileError(path);

  function renameFiles<Model extends ModelRecord>(record: Model): Model {
    const stateFile = localNames.get(record.stateFile);
    if (stateFile === undefined) throw createAlteredFileError(path);
    return { ...record, stateFile, baseModels: record.baseModels.map(renameFiles) };
  }
  return {
    ...model,
    siteModels: model.siteModels.map((siteModel) => ({ ...siteModel, model: renameFiles(siteModel.model) })),
  };
}

function verifyFallbackModel({ terms, weights }: FallbackModel, path: string): void {
  if (!terms.every(({ field }) => isSupportedField(field))) throw createNewerVersionError(path);
  if (weights.length !== terms.length + 1 || terms.some(({ scale }) => scale <= 0)) throw createAlteredFileError(path);
}

/** Checks that each site model loads, reads only inputs that inference can supply, and scores a note. */
async function runSmokeTest(
  { siteModels, summaryConfig, fallbackModel }: FrozenModel,
  fileStore: EncryptedFileStore,
  path: string,
): Promise<void> {
  if (fallbackModel) verifyFallbackModel(fallbackModel, path);
  const aspects = summaryConfig ? Prompts.parse(summaryConfig).aspects.map(({ name }) => name) : [];
  const availableInputs = listTextInputs(aspects);
  for (const { model } of siteModels) {
    await using scorers = new ScorerCache(fileStore);
    const scorer = await scorers.getScorer(model);
    if (!(scorer.codedFields ?? []).every(isSupportedField)) throw createNewerVersionError(path);
    const [probability = Number.NaN] = await scorer.score([{ fields: {}, getText: () => "The patient went home." }]);
    const hasInputs = scorer.textInputs.every((input) => availableInputs.includes(input));
    if (!hasInputs || Number.isNaN(probability) || probability < 0) throw createAlteredFileError(path);
  }
}

/** Attributes a parsing or loading failure to the file at `path`. Other user errors and system errors are returned unchanged. */
function toReceiveError(error: unknown, path: string): Error {
  if (error instanceof UserError) {
    if (error.errorCode === "unsupported_version") return createNewerVersionError(path);
    if (error.errorCode !== "corrupt_data") return error;
  }
  return error instanceof Error && "syscall" in error ? error : createAlteredFileError(path);
}

/** Registers the model in the file at `path`. On failure the study is unchanged. */
export async function receiveModel(
  study: Study,
  { path, passphrase, name }: ReceiveOptions,
  progress: ProgressReporter,
): Promise<ReceiveResult> {
  const { db } = study;
  const fileStore = new EncryptedFileStore(study);
  progress.startPhase("Verifying the model file", 0);
  using file = openModelFile(path, passphrase);
  let model: FrozenModel;
  try {
    model = readModelRecord(file.records, path);
    model.name = name ?? model.name;
    requireRegistrable(db, model);
    model = importWeights(model, file.records, fileStore, path);
    await runSmokeTest(model, fileStore, path);
  } catch (error) {
    deleteUnreferencedFiles(study);
    throw toReceiveError(error, path);
  }

  // A received model never replaces one that the study can already score with.
  const isActive = !findActiveEntry(db) && getRunStatus(db).runs.length === 0;
  db.transaction(() => {
    insertUnrecordedOrigins(db, model.origins);
    const entry = insertFrozenModel(db, { local: model, exported: model }, { isReceived: true });
    if (isActive) setActiveModel(db, entry);
  })();
  return { name: model.name, date: model.date, checksum: file.checksum, isActive };
}
