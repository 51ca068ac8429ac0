// The stored formats of models, datasets and training jobs. state-serializers.ts has those of fitted parameters.
import { z } from "zod";
import { deserializeCohortRules, StoredCohortRules, serializeCohortRules } from "../cohort/cohort-serializers.ts";
import { definePlainSerializer, defineSerializer } from "../lib/serializer.ts";
import {
  deserializeSummaryConfig,
  StoredSummaryConfig,
  serializeSummaryConfig,
} from "../summarize/summarize-serializers.ts";
import type { Calibration } from "./calibration.ts";
import type { DatasetDigests } from "./dataset.ts";
import type { ModelExplanation } from "./explanation.ts";
import type { ModelRecord } from "./model.ts";
import type { TrainOptions, ZeroShotOptions } from "./options.ts";
import type { ModelSpec } from "./spec.ts";
import type { SkippedText, ZeroShotInFlightState } from "./zero-shot-repository.ts";

export const StoredModelSpec = z.object({
  family: z.string(),
  version: z.int(),
  name: z.string(),
  input: z.string(),
  site: z.string().nullable(),
  seed: z.int(),
  options: z.record(z.string(), z.union([z.number(), z.string(), z.boolean()])),
  base: z.object({ name: z.string(), checksum: z.string() }).nullable(),
  parts: z.array(z.string()),
  reads: z.object({ texts: z.array(z.string()), fields: z.boolean(), allSites: z.boolean() }),
  summaries: StoredSummaryConfig.nullable(),
  cohort: StoredCohortRules,
  data: z.object({ notes: z.string(), fields: z.string().nullable() }),
});
export type StoredModelSpec = z.infer<typeof StoredModelSpec>;

/** Returns the keys in the wire schema's order, so the result can be hashed. */
export function serializeModelSpec(spec: ModelSpec): StoredModelSpec {
  return {
    family: spec.family,
    version: spec.version,
    name: spec.name,
    input: spec.input,
    site: spec.site,
    seed: spec.seed,
    options: spec.options,
    base: spec.pretrained && { name: spec.pretrained.name, checksum: spec.pretrained.checksum },
    parts: spec.baseModelKeys,
    reads: {
      texts: spec.trainingData.textInputs,
      fields: spec.trainingData.usesCodedFields,
      allSites: spec.trainingData.usesAllSites,
    },
    summaries: spec.summaryConfig && serializeSummaryConfig(spec.summaryConfig),
    cohort: serializeCohortRules(spec.cohortRules),
    data: { notes: spec.dataDigests.notes, fields: spec.dataDigests.fields },
  };
}

export function deserializeModelSpec(stored: StoredModelSpec): ModelSpec {
  return {
    family: stored.family,
    version: stored.version,
    name: stored.name,
    input: stored.input,
    site: stored.site,
    seed: stored.seed,
    options: stored.options,
    pretrained: stored.base,
    baseModelKeys: stored.parts,
    trainingData: {
      textInputs: stored.reads.texts,
      usesCodedFields: stored.reads.fields,
      usesAllSites: stored.reads.allSites,
    },
    summaryConfig: stored.summaries && deserializeSummaryConfig(stored.summaries),
    cohortRules: deserializeCohortRules(stored.cohort),
    dataDigests: { notes: stored.data.notes, fields: stored.data.fields },
  };
}

export const StoredCalibration = z.object({
  intercept: z.number(),
  slope: z.number(),
  events: z.int(),
  meanLogit: z.number().optional(),
});
export type StoredCalibration = z.infer<typeof StoredCalibration>;

export function serializeCalibration({ intercept, slope, eventCount, meanLogit }: Calibration): StoredCalibration {
  return { intercept, slope, events: eventCount, ...(meanLogit !== undefined && { meanLogit }) };
}

export function deserializeCalibration({ events, ...coefficients }: StoredCalibration): Calibration {
  return { ...coefficients, eventCount: events };
}

export const StoredExplanation = z.object({
  patients: z.int(),
  parts: z.array(z.object({ model: z.string(), input: z.string(), weight: z.number() })).optional(),
  fields: z.array(z.object({ field: z.string(), contrast: z.string(), oddsRatio: z.number() })).optional(),
  leftOut: z.array(z.object({ column: z.string(), reason: z.string() })).optional(),
  words: z.array(z.object({ word: z.string(), weight: z.number(), notes: z.int() })).optional(),
  penalty: z.enum(["sparse", "dense"]).optional(),
});
export type StoredExplanation = z.infer<typeof StoredExplanation>;

export function serializeExplanation(explanation: ModelExplanation): StoredExplanation {
  return {
    patients: explanation.patientCount,
    parts: explanation.baseModels,
    fields: explanation.fields,
    leftOut: explanation.excludedColumns,
    words: explanation.words?.map((entry) => ({ word: entry.word, weight: entry.weight, notes: entry.noteCount })),
    penalty: explanation.penalty,
  };
}

export function deserializeExplanation(stored: StoredExplanation): ModelExplanation {
  return {
    patientCount: stored.patients,
    baseModels: stored.parts,
    fields: stored.fields,
    excludedColumns: stored.leftOut,
    words: stored.words?.map((entry) => ({
      word: entry.word,
      weight: entry.weight,
      noteCount: entry.notes,
    })),
    penalty: stored.penalty,
  };
}

export const StoredModelRecord = z.object({
  spec: StoredModelSpec,
  file: z.string().nullable(),
  get parts() {
    return z.array(StoredModelRecord);
  },
  calibration: StoredCalibration.nullable(),
});
export type StoredModelRecord = z.infer<typeof StoredModelRecord>;

export function serializeModelRecord(record: ModelRecord): StoredModelRecord {
  return {
    spec: serializeModelSpec(record.spec),
    file: record.stateFile,
    parts: record.baseModels.map(serializeModelRecord),
    calibration: record.calibration && serializeCalibration(record.calibration),
  };
}

export function deserializeModelRecord(stored: StoredModelRecord): ModelRecord {
  return {
    spec: deserializeModelSpec(stored.spec),
    stateFile: stored.file,
    baseModels: stored.parts.map(deserializeModelRecord),
    calibration: stored.calibration && deserializeCalibration(stored.calibration),
  };
}

/** The column `model.value`. */
export const modelRecordSerializer = defineSerializer({
  name: "model record",
  schema: StoredModelRecord,
  serialize: serializeModelRecord,
  deserialize: deserializeModelRecord,
});

/** The column `model.explanation`. */
export const explanationSerializer = defineSerializer({
  name: "model explanation",
  schema: StoredExplanation,
  serialize: serializeExplanation,
  deserialize: deserializeExplanation,
});

/** The column `model.datasets`. */
export const datasetIdsSerializer = definePlainSerializer("model dataset ids", z.array(z.int()));

export const testScoringCountSerializer = definePlainSerializer("test scoring count", z.int());

const StoredSplitDigests = z.object({ notes: z.string(), fields: z.string() });
const StoredDatasetDigests = z.object({ size: z.int(), learnt: StoredSplitDigests, tested: StoredSplitDigests });
type StoredDatasetDigests = z.infer<typeof StoredDatasetDigests>;

function serializeDatasetDigests(digests: DatasetDigests): StoredDatasetDigests {
  return { size: digests.size, learnt: digests.trainDev, tested: digests.test };
}

function deserializeDatasetDigests(stored: StoredDatasetDigests): DatasetDigests {
  return { size: stored.size, trainDev: stored.learnt, test: stored.tested };
}

/** The column `dataset.digests`. Datasets are looked up by its JSON text, so the key order must not change. */
export const datasetDigestsSerializer = defineSerializer({
  name: "dataset digests",
  schema: StoredDatasetDigests,
  serialize: serializeDatasetDigests,
  deserialize: deserializeDatasetDigests,
});

export const siteDigestsSerializer = defineSerializer<[string, DatasetDigests][], [string, StoredDatasetDigests][]>({
  name: "site digests",
  schema: z.array(z.tuple([z.string(), StoredDatasetDigests])),
  serialize: (entries) => entries.map(([site, digests]) => [site, serializeDatasetDigests(digests)]),
  deserialize: (stored) => stored.map(([site, digests]) => [site, deserializeDatasetDigests(digests)]),
});

export const StoredTrainOptions = z.object({
  classifiers: z.array(z.string()).optional(),
  inputs: z.array(z.string()).optional(),
  votesOnly: z.boolean(),
  alone: z.boolean(),
  seeds: z.int(),
  epochs: z.int(),
  maxLength: z.int().optional(),
  learningRate: z.number(),
  batchSize: z.int(),
  warmup: z.number(),
  classWeights: z.boolean(),
  patience: z.int(),
  device: z.enum(["auto", "gpu", "cpu"]),
});

export const trainOptionsSerializer = defineSerializer({
  name: "train options",
  schema: StoredTrainOptions,
  serialize: (options: TrainOptions) => options,
  deserialize: (stored): TrainOptions => stored,
});

export const StoredZeroShotOptions = z.object({
  inputs: z.array(z.string()).optional(),
  alone: z.boolean(),
  llm: z.string().optional(),
});

export const zeroShotOptionsSerializer = defineSerializer({
  name: "zero-shot options",
  schema: StoredZeroShotOptions,
  serialize: (options: z.output<typeof ZeroShotOptions>) => options,
  deserialize: (stored): z.output<typeof ZeroShotOptions> => stored,
});

export const zeroShotInFlightSerializer = defineSerializer({
  name: "zero-shot in-flight state",
  schema: z.object({ bodyIds: z.array(z.int()), alone: z.boolean(), recipe: z.int() }),
  serialize: (state: ZeroShotInFlightState) => ({
    bodyIds: state.bodyIds,
    alone: state.isIsolated,
    recipe: state.configId,
  }),
  deserialize: (stored): ZeroShotInFlightState => ({
    bodyIds: stored.bodyIds,
    isIsolated: stored.alone,
    configId: stored.recipe,
  }),
});

export const skippedTextsSerializer = defineSerializer({
  name: "zero-shot skipped notes",
  schema: z.array(z.object({ bodyId: z.int(), recipe: z.int(), input: z.string() })),
  serialize: (texts: SkippedText[]) =>
    texts.map(({ bodyId, configId, input }) => ({ bodyId, recipe: configId, input })),
  deserialize: (stored) =>
    stored.map(({ bodyId, recipe, input }): SkippedText => ({ bodyId, configId: recipe, input })),
});

/** The number of notes with an imputed score, by model key. */
export const imputedCountsSerializer = definePlainSerializer("zero-shot imputed counts", z.record(z.string(), z.int()));
