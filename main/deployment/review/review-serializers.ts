import { z } from "zod";
import { definePlainSerializer, defineSerializer } from "../../lib/serializer.ts";
import { StoredRiskBreakdown } from "../scoring/risk-breakdown-serializers.ts";
import type { ErrorReview, PhraseReview } from "./review-types.ts";

const StoredTextGain = z.object({
  auroc: z.number(),
  baselineAuroc: z.number().nullable(),
  exclusions: z.array(z.string()),
});

const StoredStrongPhrase = z.object({
  texts: z.array(z.string()),
  section: z.string().nullable(),
  increasesRisk: z.boolean(),
  noteCount: z.int(),
  rateWith: z.number(),
  rateWithout: z.number(),
  aurocDrop: z.number(),
  isDominant: z.boolean(),
  examples: z.array(z.object({ noteId: z.string(), before: z.string(), match: z.string(), after: z.string() })),
});

export const phraseReviewSerializer = defineSerializer({
  name: "phrase review",
  schema: StoredTextGain.extend({
    modelTitle: z.string(),
    aurocTitle: z.string(),
    noteCount: z.int(),
    previous: StoredTextGain.nullable(),
    phrases: z.array(StoredStrongPhrase),
  }).nullable(),
  serialize: (review: PhraseReview | null) => review,
  deserialize: (stored): PhraseReview | null => stored,
});

const StoredPredictionError = z.object({
  kind: z.enum(["miss", "false_alarm"]),
  noteId: z.string(),
  patientId: z.string(),
  site: z.string(),
  split: z.enum(["train", "dev"]),
  modelTitle: z.string(),
  heldOutRisk: z.number(),
  breakdown: StoredRiskBreakdown,
  passages: StoredRiskBreakdown.shape.contributions,
});

export const errorReviewSerializer = defineSerializer({
  name: "error review",
  schema: z.object({ top: z.int(), errors: z.array(StoredPredictionError) }),
  serialize: (review: ErrorReview) => review,
  deserialize: (stored): ErrorReview => stored,
});

export const keptPhrasesSerializer = definePlainSerializer("kept phrases", z.array(z.string()));

export const scoreColumnsSerializer = definePlainSerializer("score columns", z.array(z.string()));
