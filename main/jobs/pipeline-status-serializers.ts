import { z } from "zod";
import type { RecordCounts } from "../ingest/repositories/record-repository.ts";
import { defineSerializer } from "../lib/serializer.ts";
import type { CountedStatus } from "./pipeline-status.ts";

const StoredStepStatus = z.object({
  state: z.enum(["waiting", "ready", "done", "stale", "failed"]),
  summary: z.string(),
});

const StoredRecordCounts = z.object({
  noteCount: z.int(),
  stayCount: z.int(),
  patientCount: z.int(),
  issueCount: z.int(),
});

export const recordCountsSerializer = defineSerializer({
  name: "record counts",
  schema: StoredRecordCounts,
  serialize: (counts: RecordCounts) => counts,
  deserialize: (stored) => stored,
});

/** A cache that is keyed by the program's version, so only that version reads it. */
export const countedStatusSerializer = defineSerializer({
  name: "pipeline status",
  schema: z.object({
    recordCounts: StoredRecordCounts,
    summaries: z.object({ totalCount: z.int(), summarizedCount: z.int() }),
    steps: z.object({
      import: StoredStepStatus,
      cohort: StoredStepStatus,
      summarize: StoredStepStatus,
      train: StoredStepStatus,
    }),
    trainedSites: z.array(z.string()),
    hasResults: z.boolean(),
    hasStaleScores: z.boolean(),
    staleReasons: z.array(z.string()),
  }),
  serialize: (status: CountedStatus) => status,
  deserialize: (stored) => stored,
});
