// The options of deployment jobs, as the pending-job file stores them.
import { z } from "zod";
import { deserializeImportOptions, StoredImportOptions, serializeImportOptions } from "../ingest/ingest-serializers.ts";
import { defineSerializer } from "../lib/serializer.ts";
import type { MonitorOptions, ValidateOptions } from "./evaluation-options.ts";
import type { FreezeOptions } from "./registry/options.ts";
import type { ScoreOptions } from "./scoring/options.ts";

export const freezeOptionsSerializer = defineSerializer({
  name: "freeze options",
  schema: z.object({ name: z.string(), model: z.string().optional(), input: z.string().optional() }),
  serialize: (options: FreezeOptions) => options,
  deserialize: (stored) => stored,
});

const StoredSummarizerSource = z.object({ summarizer: z.string().optional(), server: z.string().optional() });

/** The options of `score` that `import` does not have. */
const StoredScoringOptions = StoredSummarizerSource.extend({
  from: z.iso.date().optional(),
  to: z.iso.date().optional(),
  top: z.int().optional(),
  frozen: z.string().optional(),
  site: z.string().optional(),
  corrects: z.int().optional(),
  passThrough: z.array(z.string()).optional(),
  recode: z.record(z.string(), z.string()).optional(),
  acceptValue: z.array(z.string()).optional(),
});

export const scoreOptionsSerializer = defineSerializer({
  name: "score options",
  schema: StoredImportOptions.extend(StoredScoringOptions.shape),
  serialize: (options: ScoreOptions) => ({
    ...serializeImportOptions(options),
    ...StoredScoringOptions.parse(options),
  }),
  deserialize: (stored) => ({
    ...deserializeImportOptions(StoredImportOptions.parse(stored)),
    ...StoredScoringOptions.parse(stored),
  }),
});

const StoredEvaluationOptions = StoredSummarizerSource.extend({
  out: z.string().optional(),
  dataEnd: z.union([z.enum(["auto", "none"]), z.iso.date()]).optional(),
  earlierNotShared: z.boolean().optional(),
});

export const validateOptionsSerializer = defineSerializer({
  name: "validate options",
  schema: StoredEvaluationOptions.extend({
    name: z.string(),
    keep: z.string().optional(),
    omitBreakdowns: z.boolean().optional(),
  }),
  serialize: (options: ValidateOptions) => options,
  deserialize: (stored) => stored,
});

export const monitorOptionsSerializer = defineSerializer({
  name: "monitor options",
  schema: StoredEvaluationOptions.extend({
    frozen: z.string().optional(),
    by: z.enum(["month", "quarter"]),
    top: z.int(),
    skipGaps: z.boolean().optional(),
  }),
  serialize: (options: MonitorOptions) => options,
  deserialize: (stored) => stored,
});
