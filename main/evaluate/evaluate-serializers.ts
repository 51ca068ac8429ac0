import { z } from "zod";
import { defineSerializer } from "../lib/serializer.ts";
import type { SupplementaryAnalyses } from "./supplementary-analyses.ts";

const StoredIntervalEstimate = z.object({ mean: z.number(), interval: z.tuple([z.number(), z.number()]).nullable() });

const StoredCell = z.object({ noteCount: z.int(), patientCount: z.int() });

export const supplementaryAnalysesSerializer = defineSerializer({
  name: "supplementary analyses",
  schema: z.object({
    formatVersion: z.literal(2),
    temporalStartQuarter: z.string().nullable(),
    refits: z.array(
      z.object({
        design: z.enum([
          "study_split",
          "temporal",
          "other_sites",
          "timely_notes",
          "late_notes",
          "late_notes_before_return",
        ]),
        site: z.string().nullable(),
        cells: z.object({ positives: StoredCell, negatives: StoredCell }),
        history: StoredIntervalEstimate.nullable(),
        joint: StoredIntervalEstimate.nullable(),
      }),
    ),
    learningCurves: z.array(
      z.object({
        site: z.string(),
        input: z.string(),
        points: z.array(StoredIntervalEstimate.extend({ notes: z.number() })),
        gain: StoredIntervalEstimate,
        coded_fields: z.boolean(),
        selected_auroc: z.number().nullable(),
      }),
    ),
  }),
  serialize: (analyses: SupplementaryAnalyses) => ({ formatVersion: 2 as const, ...analyses }),
  deserialize: ({ temporalStartQuarter, refits, learningCurves }): SupplementaryAnalyses => ({
    temporalStartQuarter,
    refits,
    learningCurves,
  }),
  // Version 1 held the results of other methods, which are stale.
  upgrades: [() => ({ formatVersion: 2, temporalStartQuarter: null, refits: [], learningCurves: [] })],
});
