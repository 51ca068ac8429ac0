import { z } from "zod";
import {
  deserializeCalibration,
  deserializeModelRecord,
  StoredCalibration,
  StoredModelRecord,
  serializeCalibration,
  serializeModelRecord,
} from "../../classify/classify-serializers.ts";
import { historyModelStateSerializer } from "../../classify/state-serializers.ts";
import {
  deserializeCohortRules,
  deserializeRedactionPolicy,
  StoredCohortRules,
  StoredRedactionPolicy,
  serializeCohortRules,
  serializeRedactionPolicy,
} from "../../cohort/cohort-serializers.ts";
import { definePlainSerializer, defineSerializer } from "../../lib/serializer.ts";
import {
  deserializeSummaryConfig,
  StoredSummaryConfig,
  serializeSummaryConfig,
} from "../../summarize/summarize-serializers.ts";
import type { Performance } from "../performance.ts";
import type { FallbackModel } from "./fallback-model.ts";
import type { CalibratedModel, FrozenModel, Predictor } from "./frozen-model.ts";
import type { ReferenceDistribution } from "./reference-distribution.ts";

const StoredCalibratedModel = z.object({
  ...StoredModelRecord.shape,
  file: z.string(),
  calibration: StoredCalibration,
});
type StoredCalibratedModel = z.infer<typeof StoredCalibratedModel>;

function serializeCalibratedModel(model: CalibratedModel): StoredCalibratedModel {
  return {
    ...serializeModelRecord(model),
    file: model.stateFile,
    calibration: serializeCalibration(model.calibration),
  };
}

function deserializeCalibratedModel(stored: StoredCalibratedModel): CalibratedModel {
  return {
    ...deserializeModelRecord(stored),
    stateFile: stored.file,
    calibration: deserializeCalibration(stored.calibration),
  };
}

const StoredMoments = z.object({ mean: z.number(), sd: z.number() });

const StoredReferenceDistribution = z.object({
  familiar: z.array(z.string()),
  lengths: z.tuple([z.number(), z.number()]),
  notes: z.int(),
  words: StoredMoments,
  unknown: StoredMoments,
  flawed: StoredMoments,
});
type StoredReferenceDistribution = z.infer<typeof StoredReferenceDistribution>;

function serializeReferenceDistribution(distribution: ReferenceDistribution): StoredReferenceDistribution {
  return {
    familiar: distribution.vocabulary,
    lengths: distribution.wordCountRange,
    notes: distribution.noteCount,
    words: distribution.wordCount,
    unknown: distribution.oovRate,
    flawed: distribution.qualityFlagRate,
  };
}

function deserializeReferenceDistribution(stored: StoredReferenceDistribution): ReferenceDistribution {
  return {
    vocabulary: stored.familiar,
    wordCountRange: stored.lengths,
    noteCount: stored.notes,
    wordCount: stored.words,
    oovRate: stored.unknown,
    qualityFlagRate: stored.flawed,
  };
}

/** `state` is in the format of the history family's. */
const StoredFallbackModel = z.object({
  state: z.unknown(),
  weights: z.array(z.number()),
  calibration: StoredCalibration,
  testAuroc: z.number().nullable(),
});
type StoredFallbackModel = z.infer<typeof StoredFallbackModel>;

function serializeFallbackModel({ terms, weights, calibration, testAuroc }: FallbackModel): StoredFallbackModel {
  const state = historyModelStateSerializer.serialize({ terms });
  return { state, weights, calibration: serializeCalibration(calibration), testAuroc };
}

function deserializeFallbackModel({ state, weights, calibration, testAuroc }: StoredFallbackModel): FallbackModel {
  const { terms } = historyModelStateSerializer.deserialize(state);
  return { terms, weights, calibration: deserializeCalibration(calibration), testAuroc };
}

const StoredPredictor = z.object({
  formatVersion: z.literal(2),
  rules: StoredCohortRules,
  cuts: StoredRedactionPolicy,
  summaries: StoredSummaryConfig.nullable(),
  sites: z
    .array(z.object({ site: z.string(), model: StoredCalibratedModel, votes: z.array(StoredCalibratedModel) }))
    .min(1),
  recalibratedSites: z.array(z.string()),
  fallback: StoredFallbackModel.nullable(),
  typical: StoredReferenceDistribution,
});
type StoredPredictor = z.infer<typeof StoredPredictor>;

function serializePredictor(predictor: Predictor): StoredPredictor {
  return {
    formatVersion: 2,
    rules: serializeCohortRules(predictor.cohortRules),
    cuts: serializeRedactionPolicy(predictor.redactionPolicy),
    summaries: predictor.summaryConfig && serializeSummaryConfig(predictor.summaryConfig),
    sites: predictor.siteModels.map(({ site, model, aspectModels }) => ({
      site,
      model: serializeCalibratedModel(model),
      votes: aspectModels.map(serializeCalibratedModel),
    })),
    recalibratedSites: predictor.recalibratedSites,
    fallback: predictor.fallbackModel && serializeFallbackModel(predictor.fallbackModel),
    typical: serializeReferenceDistribution(predictor.referenceDistribution),
  };
}

function deserializePredictor(stored: StoredPredictor): Predictor {
  return {
    cohortRules: deserializeCohortRules(stored.rules),
    redactionPolicy: deserializeRedactionPolicy(stored.cuts),
    summaryConfig: stored.summaries && deserializeSummaryConfig(stored.summaries),
    siteModels: stored.sites.map(({ site, model, votes }) => ({
      site,
      model: deserializeCalibratedModel(model),
      aspectModels: votes.map(deserializeCalibratedModel),
    })),
    recalibratedSites: stored.recalibratedSites,
    fallbackModel: stored.fallback && deserializeFallbackModel(stored.fallback),
    referenceDistribution: deserializeReferenceDistribution(stored.typical),
  };
}

function upgradePredictorToVersion2(stored: unknown): object {
  return { ...(stored as object), formatVersion: 2, recalibratedSites: [], fallback: null };
}

/** The "chosen predictor" setting. */
export const predictorSerializer = defineSerializer({
  name: "predictor",
  schema: StoredPredictor,
  serialize: serializePredictor,
  deserialize: deserializePredictor,
  upgrades: [upgradePredictorToVersion2],
});

const StoredMetric = z.union([
  z.object({ mean: z.number(), sd: z.number().nullable(), interval: z.tuple([z.number(), z.number()]).nullable() }),
  z.object({ mean: z.null(), sd: z.null(), interval: z.null(), not_estimable: z.string() }),
]);

export const StoredPerformance = z.object({
  stays: z.int().nullable(),
  readmitted: z.int().nullable(),
  auroc: StoredMetric,
  auprc: StoredMetric,
  brier: StoredMetric,
  calibration_slope: StoredMetric,
  calibration_intercept: StoredMetric,
  observed: StoredMetric,
  expected: StoredMetric,
  observed_expected: StoredMetric,
});
type StoredPerformance = z.infer<typeof StoredPerformance>;

export function serializePerformance({ stayCount, readmissionCount, ...metrics }: Performance): StoredPerformance {
  return { stays: stayCount, readmitted: readmissionCount, ...metrics };
}

export function deserializePerformance({ stays, readmitted, ...metrics }: StoredPerformance): Performance {
  return { stayCount: stays, readmissionCount: readmitted, ...metrics };
}

/** A received model's name becomes part of file names, so its characters are checked again here. */
const StoredModelName = z
  .string()
  .trim()
  .normalize("NFC")
  .regex(/^[\p{L}\p{N}][\p{L}\p{M}\p{N} ._()-]{0,59}$/u);

const StoredMonth = z.string().regex(/^\d{4}-\d\d$/);

const StoredFrozenModel = StoredPredictor.extend({
  mark: z.uuid(),
  name: StoredModelName,
  date: z.iso.date(),
  synthetic: z.boolean(),
  recalibrates: StoredModelName.nullable(),
  origins: z.array(z.object({ uuid: z.uuid(), studyDigest: z.hash("sha256").nullable() })).min(1),
  learnt: z.object({ stays: z.int().nullable(), months: z.tuple([StoredMonth, StoredMonth]).nullable() }),
  events: z.object({ all: z.int(), sites: z.array(z.tuple([z.string(), z.int()])) }),
  tested: z.object({
    all: StoredPerformance,
    sites: z.array(z.tuple([z.string(), StoredPerformance])),
    topFifth: z.number().nullable(),
  }),
  pruned: z.object({ words: z.int(), change: z.number() }).nullable(),
});
type StoredFrozenModel = z.infer<typeof StoredFrozenModel>;

function serializeFrozenModel(model: FrozenModel): StoredFrozenModel {
  const { trainingSet, calibrationEventCounts, testResults, pruning } = model;
  return {
    ...serializePredictor(model),
    mark: model.uuid,
    name: model.name,
    date: model.date,
    synthetic: model.isSynthetic,
    recalibrates: model.recalibratedFrom,
    origins: model.origins,
    learnt: { stays: trainingSet.stayCount, months: trainingSet.monthRange },
    events: { all: calibrationEventCounts.total, sites: calibrationEventCounts.bySite },
    tested: {
      all: serializePerformance(testResults.overall),
      sites: testResults.bySite.map(({ name, performance }) => [name, serializePerformance(performance)]),
      topFifth: testResults.topQuintileRate,
    },
    pruned: pruning && { words: pruning.wordCount, change: pruning.meanRiskChange },
  };
}

function deserializeFrozenModel(stored: StoredFrozenModel): FrozenModel {
  return {
    ...deserializePredictor(stored),
    uuid: stored.mark,
    name: stored.name,
    date: stored.date,
    isSynthetic: stored.synthetic,
    recalibratedFrom: stored.recalibrates,
    origins: stored.origins,
    trainingSet: { stayCount: stored.learnt.stays, monthRange: stored.learnt.months },
    calibrationEventCounts: { total: stored.events.all, bySite: stored.events.sites },
    testResults: {
      overall: deserializePerformance(stored.tested.all),
      bySite: stored.tested.sites.map(([name, performance]) => ({
        name,
        performance: deserializePerformance(performance),
      })),
      topQuintileRate: stored.tested.topFifth,
    },
    pruning: stored.pruned && { wordCount: stored.pruned.words, meanRiskChange: stored.pruned.change },
  };
}

function upgradeFrozenModelToVersion2(stored: unknown): object {
  const uuid = (stored as { mark?: unknown }).mark;
  return { ...upgradePredictorToVersion2(stored), origins: [{ uuid, studyDigest: null }] };
}

/** `frozen.value`, `frozen.outbound` and the first record of a model file. The repository reads `mark` and `date` in SQL. */
export const frozenModelSerializer = defineSerializer({
  name: "frozen model",
  schema: StoredFrozenModel,
  serialize: serializeFrozenModel,
  deserialize: deserializeFrozenModel,
  upgrades: [upgradeFrozenModelToVersion2],
});

/** The "summarizer paths" setting. */
export const summarizerPathsSerializer = definePlainSerializer("summarizer paths", z.record(z.string(), z.string()));
