import { z } from "zod";
import type { InFlightState } from "../lib/crash-isolation.ts";
import { definePlainSerializer, defineSerializer } from "../lib/serializer.ts";
import type { BatchingConfig } from "./llm/batching-config.ts";
import type { SummarizeOptions } from "./options.ts";
import type { Aspect, Prompts } from "./prompts.ts";
import type { SummaryConfig } from "./summary-config.ts";
import type { SummarySet } from "./summary-repository.ts";

export const StoredAspect = z.object({
  name: z.string(),
  instruction: z.string(),
  sections: z.array(z.string()).default([]),
  cues: z.array(z.string()).default([]),
});
export type StoredAspect = z.infer<typeof StoredAspect>;

/** The result is part of an extractive summary's config hash, so its key order must not change. */
export function serializeAspect({ name, instruction, sections, cues }: Aspect): StoredAspect {
  return { name, instruction, sections, cues };
}

function deserializeAspect({ name, instruction, sections, cues }: StoredAspect): Aspect {
  return { name, instruction, sections, cues };
}

/** Checks the shape only. Prompts from a file that the user supplies must also pass the rules of `Prompts`. */
export const StoredPrompts = z.object({ leadIn: z.string(), closing: z.string(), aspects: z.array(StoredAspect) });
export type StoredPrompts = z.infer<typeof StoredPrompts>;

export function serializePrompts({ leadIn, closing, aspects }: Prompts): StoredPrompts {
  return { leadIn, closing, aspects: aspects.map(serializeAspect) };
}

export function deserializePrompts({ leadIn, closing, aspects }: StoredPrompts): Prompts {
  return { leadIn, closing, aspects: aspects.map(deserializeAspect) };
}

/** Nested in model specs, which are hashed, and in model files. */
export const StoredSummaryConfig = z.object({
  summarizer: z.object({ name: z.string(), checksum: z.string(), server: z.boolean() }),
  maxTokens: z.int(),
  leadIn: z.string(),
  closing: z.string(),
  aspects: z.array(StoredAspect.extend({ recipe: z.string() })),
});
export type StoredSummaryConfig = z.infer<typeof StoredSummaryConfig>;

export function serializeSummaryConfig(config: SummaryConfig): StoredSummaryConfig {
  const { summarizer } = config;
  return {
    summarizer: { name: summarizer.name, checksum: summarizer.checksum, server: summarizer.isServer },
    maxTokens: config.maxTokens,
    leadIn: config.leadIn,
    closing: config.closing,
    aspects: config.aspects.map((aspect) => ({ ...serializeAspect(aspect), recipe: aspect.configHash })),
  };
}

export function deserializeSummaryConfig(stored: StoredSummaryConfig): SummaryConfig {
  const { summarizer } = stored;
  return {
    summarizer: { name: summarizer.name, checksum: summarizer.checksum, isServer: summarizer.server },
    maxTokens: stored.maxTokens,
    leadIn: stored.leadIn,
    closing: stored.closing,
    aspects: stored.aspects.map((aspect) => ({ ...deserializeAspect(aspect), configHash: aspect.recipe })),
  };
}

export const summaryConfigSerializer = defineSerializer({
  name: "summary config",
  schema: StoredSummaryConfig,
  serialize: serializeSummaryConfig,
  deserialize: deserializeSummaryConfig,
});

export const StoredSummarizeOptions = z.object({
  summarizer: z.string().optional(),
  server: z.string().optional(),
  serverModel: z.string().optional(),
  concurrency: z.int(),
  limit: z.int().optional(),
  maxTokens: z.int(),
  prompts: StoredPrompts.optional(),
  aspects: z.array(z.string()).optional(),
  precedesTraining: z.boolean().optional(),
});
export type StoredSummarizeOptions = z.infer<typeof StoredSummarizeOptions>;

export function serializeSummarizeOptions(options: SummarizeOptions): StoredSummarizeOptions {
  const { summarizer, server, serverModel, concurrency, limit, maxTokens, aspects, precedesTraining } = options;
  const prompts = options.prompts && serializePrompts(options.prompts);
  return { summarizer, server, serverModel, concurrency, limit, maxTokens, prompts, aspects, precedesTraining };
}

export function deserializeSummarizeOptions(stored: StoredSummarizeOptions): SummarizeOptions {
  const { summarizer, server, serverModel, concurrency, limit, maxTokens, aspects, precedesTraining } = stored;
  const prompts = stored.prompts && deserializePrompts(stored.prompts);
  return { summarizer, server, serverModel, concurrency, limit, maxTokens, prompts, aspects, precedesTraining };
}

export const summarizeOptionsSerializer = defineSerializer({
  name: "summarize options",
  schema: StoredSummarizeOptions,
  serialize: serializeSummarizeOptions,
  deserialize: deserializeSummarizeOptions,
});

const StoredSummarySet = z.object({
  summarizer: z.string(),
  server: z.string().nullable(),
  name: z.string(),
  checksum: z.string(),
  device: z.string(),
  maxTokens: z.int(),
  prompts: StoredPrompts,
  recipeIds: z.array(z.int()),
  seconds: z.number(),
});
type StoredSummarySet = z.infer<typeof StoredSummarySet>;

export const summarySetSerializer = defineSerializer<SummarySet, StoredSummarySet>({
  name: "summary set",
  schema: StoredSummarySet,
  serialize: (summarySet) => ({
    summarizer: summarySet.summarizer,
    server: summarySet.server,
    name: summarySet.name,
    checksum: summarySet.checksum,
    device: summarySet.device,
    maxTokens: summarySet.maxTokens,
    prompts: serializePrompts(summarySet.prompts),
    recipeIds: summarySet.configIds,
    seconds: summarySet.elapsedSeconds,
  }),
  deserialize: (stored) => ({
    summarizer: stored.summarizer,
    server: stored.server,
    name: stored.name,
    checksum: stored.checksum,
    device: stored.device,
    maxTokens: stored.maxTokens,
    prompts: deserializePrompts(stored.prompts),
    configIds: stored.recipeIds,
    elapsedSeconds: stored.seconds,
  }),
});

export const summarizerInFlightSerializer = defineSerializer({
  name: "summarizer in-flight state",
  schema: z.object({ bodyIds: z.array(z.int()), alone: z.boolean() }),
  serialize: (state: InFlightState) => ({ bodyIds: state.bodyIds, alone: state.isIsolated }),
  deserialize: (stored): InFlightState => ({ bodyIds: stored.bodyIds, isIsolated: stored.alone }),
});

/** Pairs of a site and its row count. */
export const coverageSerializer = definePlainSerializer("summary coverage", z.array(z.tuple([z.string(), z.int()])));

const StoredBatchingConfig = z.object({
  shared: z.boolean(),
  notes: z.int().min(1),
  reading: z.enum(["mixed", "apart"]),
  draft: z.int().min(0),
  quantized: z.boolean(),
});
type StoredBatchingConfig = z.infer<typeof StoredBatchingConfig>;

function serializeBatchingConfig(config: BatchingConfig): StoredBatchingConfig {
  return {
    shared: config.isUnifiedKv,
    notes: config.maxRunningRequests,
    reading: config.prefillMode === "mixed" ? "mixed" : "apart",
    draft: config.maxDraftTokens,
    quantized: config.isQuantizedKv,
  };
}

function deserializeBatchingConfig(stored: StoredBatchingConfig): BatchingConfig {
  return {
    isUnifiedKv: stored.shared,
    maxRunningRequests: stored.notes,
    prefillMode: stored.reading === "mixed" ? "mixed" : "separate",
    maxDraftTokens: stored.draft,
    isQuantizedKv: stored.quantized,
  };
}

function mapValues<Input, Output>(record: Record<string, Input>, convert: (value: Input) => Output) {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, convert(value)]));
}

/** The file `layouts.json`: the fastest batching config for each autotuning key. */
export const autotuneCacheSerializer = defineSerializer({
  name: "autotune cache",
  schema: z.record(z.string(), StoredBatchingConfig),
  serialize: (configs: Record<string, BatchingConfig>) => mapValues(configs, serializeBatchingConfig),
  deserialize: (stored) => mapValues(stored, deserializeBatchingConfig),
});
