import { z } from "zod";
import { deserializeCohortRules, StoredCohortRules, serializeCohortRules } from "../cohort/cohort-serializers.ts";
import { defineSerializer } from "../lib/serializer.ts";
import { deserializePrompts, StoredPrompts, serializePrompts } from "../summarize/summarize-serializers.ts";
import type { DraftSettings } from "./draft-settings.ts";
import type { Protocol } from "./protocol.ts";

const StoredModelReference = z.object({ name: z.string(), checksum: z.string() });

/** The defaults belong to the format: a protocol that omits a setting means the same in every release. */
const StoredEncoderSettings = z.object({
  inputs: z.array(z.string()).optional(),
  seeds: z.number().default(5),
  epochs: z.number().default(3),
  maxLength: z.number().optional(),
  learningRate: z.number().default(5e-5),
  batchSize: z.number().default(8),
  warmup: z.number().default(0),
  classWeights: z.boolean().default(false),
  patience: z.number().default(2),
});

/** protocol.json. Its keys are documented, and the protocol hash depends on their order. */
export const StoredProtocol = z.object({
  cohort: StoredCohortRules,
  summaries: z.object({ model: StoredModelReference, maxTokens: z.number(), prompts: StoredPrompts }).nullable(),
  builtIn: z.object({
    models: z.array(z.string()),
    inputs: z.array(z.string()),
    inputsOf: z.record(z.string(), z.array(z.string())).optional(),
  }),
  encoders: z.array(z.object({ model: StoredModelReference, settings: StoredEncoderSettings })),
  zeroShot: StoredModelReference.extend({ inputs: z.array(z.string()).optional() }).nullable(),
});
export type StoredProtocol = z.infer<typeof StoredProtocol>;

export const protocolSerializer = defineSerializer({
  name: "protocol",
  schema: StoredProtocol,
  serialize: ({ cohort, summaries, builtIn, encoders, zeroShot }: Protocol) => ({
    cohort: serializeCohortRules(cohort),
    summaries: summaries && { ...summaries, prompts: serializePrompts(summaries.prompts) },
    builtIn: { models: builtIn.models, inputs: builtIn.inputs, inputsOf: builtIn.inputsByModel },
    encoders,
    zeroShot,
  }),
  deserialize: ({ cohort, summaries, builtIn, encoders, zeroShot }) => ({
    cohort: deserializeCohortRules(cohort),
    summaries: summaries && { ...summaries, prompts: deserializePrompts(summaries.prompts) },
    builtIn: { models: builtIn.models, inputs: builtIn.inputs, inputsByModel: builtIn.inputsOf },
    encoders,
    zeroShot,
  }),
});

const StoredDraftSettings = z
  .object({
    // A draft is saved while the user types, so its values may be out of range.
    rules: StoredCohortRules.extend({
      window: z.number(),
      ages: z.object({ min: z.number(), max: z.number() }).nullable(),
      diagnoses: z.array(z.string()).nullable(),
      dataEnd: z.string(),
      noteCutoff: z.number(),
    }),
    prompts: StoredPrompts,
    summarizer: z.string(),
    maxTokens: z.number(),
    classifiers: z.array(z.string()),
    zeroShot: z.boolean(),
    votesOnly: z.boolean(),
    classWeights: z.boolean(),
    seeds: z.number(),
    epochs: z.number(),
    device: z.enum(["auto", "gpu", "cpu"]),
  })
  .partial();

/** An absent key must stay absent: the window spreads the draft over its defaults. */
export const draftSettingsSerializer = defineSerializer({
  name: "draft settings",
  schema: StoredDraftSettings,
  serialize: ({ rules, prompts, ...scalars }: DraftSettings) => ({
    ...(rules && { rules: serializeCohortRules(rules) }),
    ...(prompts && { prompts: serializePrompts(prompts) }),
    ...scalars,
  }),
  deserialize: ({ rules, prompts, ...scalars }) => ({
    ...(rules && { rules: deserializeCohortRules(rules) }),
    ...(prompts && { prompts: deserializePrompts(prompts) }),
    ...scalars,
  }),
});
