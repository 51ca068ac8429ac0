import { z } from "zod";
import { definePlainSerializer, defineSerializer } from "../../lib/serializer.ts";
import type { RankedRow, RiskExplanation, UnrankedRow } from "./batch-row.ts";
import type { CheckpointedSummaries, ScoringCrashState, SummariesInFlight } from "./checkpoint-repository.ts";
import { StoredRiskBreakdown } from "./risk-breakdown-serializers.ts";

// The defaults in this file read the batch of a format 1 study, whose rows lack those keys.
const StoredRowIdentity = z.object({
  note_id: z.string().nullable(),
  patient_id: z.string().nullable(),
  encounter_id: z.string().nullable().default(null),
  site: z.string().nullable(),
  discharged: z.string().nullable().default(null),
  dated: z.string().nullable().default(null),
});

const StoredReliabilityFlag = z.enum([
  "short",
  "long",
  "unfamiliar",
  "truncated",
  "trained_on",
  "no_stay",
  "no_summary",
  "late_summary",
  "pending_diagnosis",
  "unknown_age",
  "blank_field",
  "history_gap",
  "unseen_value",
]);

const StoredRankedRow = StoredRowIdentity.extend({
  patient_id: z.string(),
  site: z.string(),
  model: z.string(),
  input: z.string(),
  probability: z.number(),
  risk: z.number(),
  provisional: z.boolean(),
  reasons: z.array(z.string()).default([]),
  measures: z.object({ words: z.int(), unknown: z.number(), flawed: z.int() }).nullable().default(null),
  flags: z.array(StoredReliabilityFlag).default([]),
  back: z.string().nullable().default(null),
  earlier: z.int().nullable().default(null),
  replaces: z.int().optional(),
  passThrough: z.record(z.string(), z.string()).optional(),
});

/** `batch_row.detail`, where `risk` is not null. */
export const rankedRowSerializer = defineSerializer({
  name: "ranked batch row",
  schema: StoredRankedRow,
  serialize: ({ referenceDate, noteStatistics, readmissionDate, previousListNumber, ...row }: RankedRow) => ({
    ...row,
    dated: referenceDate,
    measures: noteStatistics && {
      words: noteStatistics.wordCount,
      unknown: noteStatistics.oovRate,
      flawed: noteStatistics.qualityFlagRate,
    },
    back: readmissionDate,
    earlier: previousListNumber,
    replaces: row.replacesListNumber ?? undefined,
    passThrough: Object.keys(row.passThrough).length > 0 ? row.passThrough : undefined,
  }),
  deserialize: ({ dated, measures, back, earlier, replaces, passThrough = {}, ...stored }): RankedRow => ({
    ...stored,
    referenceDate: dated,
    noteStatistics: measures && {
      wordCount: measures.words,
      oovRate: measures.unknown,
      qualityFlagRate: measures.flawed,
    },
    readmissionDate: back,
    previousListNumber: earlier,
    replacesListNumber: replaces ?? null,
    replacedOnListNumber: null,
    passThrough,
  }),
});

const StoredUnrankedRow = StoredRowIdentity.extend({
  excluded: z.enum([
    "set_aside",
    "ambiguous_link",
    "no_stay",
    "other_note",
    "invalid_dates",
    "transfer",
    "still_admitted",
    "died_in_hospital",
    "died",
    "outside_dates",
    "against_advice",
    "age",
    "diagnosis",
    "no_note",
    "late_note",
    "scored_earlier",
  ]),
  detail: z.string().nullable(),
});

/** `batch_row.detail`, where `risk` is null. */
export const unrankedRowSerializer = defineSerializer({
  name: "unranked batch row",
  schema: StoredUnrankedRow,
  serialize: ({ referenceDate, ...row }: UnrankedRow) => ({ ...row, dated: referenceDate }),
  deserialize: ({ dated, ...stored }): UnrankedRow => ({ ...stored, referenceDate: dated }),
});

/** `batch_text.detail`. */
export const riskExplanationSerializer = defineSerializer({
  name: "risk explanation",
  schema: z.object({
    aspects: z.array(z.object({ aspect: z.string(), risk: z.number().nullable(), summary: z.string() })),
    sentences: z.array(z.object({ text: z.string(), effect: z.number() })),
    breakdown: StoredRiskBreakdown.optional(),
  }),
  serialize: (explanation: RiskExplanation) => explanation,
  deserialize: (stored) => stored,
});

/** `batch.aspects`. */
export const batchAspectsSerializer = definePlainSerializer("batch aspects", z.array(z.string()));

/** `batch.notices`. */
export const batchNoticesSerializer = definePlainSerializer("batch notices", z.array(z.string()));

/** `batch.pass_through`, and the "pass-through columns" setting. */
export const passThroughColumnsSerializer = definePlainSerializer("pass-through columns", z.array(z.string()));

/** The "scoring" setting has no value: only its input hashes are read. */
export const unfrozenBatchSerializer = definePlainSerializer("unfrozen batch", z.null());

/** Patient removal queries the `patients` and `notes` keys in SQL. */
export const checkpointedSummariesSerializer = defineSerializer({
  name: "checkpointed summaries",
  schema: z.object({
    patients: z.array(z.string()),
    notes: z.array(z.string()),
    summaries: z.array(
      z.object({ recipe: z.string(), flaw: z.string().nullable(), inParts: z.int(), text: z.string() }),
    ),
  }),
  serialize: ({ patientIds, noteIds, summaries }: CheckpointedSummaries) => ({
    patients: patientIds,
    notes: noteIds,
    summaries: summaries.map(({ configHash, qualityFlag, isChunked, text }) => ({
      recipe: configHash,
      flaw: qualityFlag,
      inParts: isChunked,
      text,
    })),
  }),
  deserialize: (stored): CheckpointedSummaries => ({
    patientIds: stored.patients,
    noteIds: stored.notes,
    summaries: stored.summaries.map((summary) => ({
      configHash: summary.recipe,
      qualityFlag: summary.flaw,
      isChunked: summary.inParts,
      text: summary.text,
    })),
  }),
});

export const summariesInFlightSerializer = defineSerializer({
  name: "scoring summaries in flight",
  schema: z.object({ digests: z.array(z.string()), alone: z.boolean() }),
  serialize: ({ textHashes, isIsolated }: SummariesInFlight) => ({ digests: textHashes, alone: isIsolated }),
  deserialize: (stored): SummariesInFlight => ({ textHashes: stored.digests, isIsolated: stored.alone }),
});

export const scoringCrashStateSerializer = defineSerializer({
  name: "scoring crash state",
  schema: z.object({ bodyIds: z.array(z.int()), alone: z.boolean(), skippedIds: z.array(z.int()) }),
  serialize: (state: ScoringCrashState) => ({
    bodyIds: state.bodyIds,
    alone: state.isIsolated,
    skippedIds: state.skippedIds,
  }),
  deserialize: (stored) => ({ bodyIds: stored.bodyIds, isIsolated: stored.alone, skippedIds: stored.skippedIds }),
});
