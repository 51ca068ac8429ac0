import { z } from "zod";
import { defineSerializer } from "../../lib/serializer.ts";
import type { GroupPerformance } from "../performance.ts";
import { deserializePerformance, StoredPerformance, serializePerformance } from "../registry/registry-serializers.ts";
import type { ClosedSpan } from "./closed-periods.ts";
import type { FollowUpYield } from "./monitoring-metrics.ts";

const StoredInterval = z.tuple([z.number(), z.number()]);
const StoredMean = z.object({ mean: z.number(), interval: StoredInterval });
const StoredGroups = z.array(z.tuple([z.string(), StoredPerformance]));
type StoredGroups = z.infer<typeof StoredGroups>;

function serializeGroups(groups: GroupPerformance[]): StoredGroups {
  return groups.map(({ name, performance }) => [name, serializePerformance(performance)]);
}

function deserializeGroups(stored: StoredGroups): GroupPerformance[] {
  return stored.map(([name, performance]) => ({ name, performance: deserializePerformance(performance) }));
}

const StoredFollowUpYield = z.union([
  z.object({ status: z.enum(["allFollowedUp", "suppressed", "otherCapacity"]) }),
  z.object({
    status: z.literal("estimated"),
    rows: z.array(
      z.object({ period: z.string(), followedUp: StoredPerformance, stayCount: z.int(), readmissionCount: z.int() }),
    ),
    hasMergedPeriods: z.boolean(),
  }),
]);
type StoredFollowUpYield = z.infer<typeof StoredFollowUpYield>;

function serializeFollowUpYield(followUpYield: FollowUpYield): StoredFollowUpYield {
  if (followUpYield.status !== "estimated") return followUpYield;
  const rows = followUpYield.rows.map((row) => ({ ...row, followedUp: serializePerformance(row.followedUp) }));
  return { ...followUpYield, rows };
}

function deserializeFollowUpYield(stored: StoredFollowUpYield): FollowUpYield {
  if (stored.status !== "estimated") return { status: stored.status };
  return {
    ...stored,
    rows: stored.rows.map((row) => ({ ...row, followedUp: deserializePerformance(row.followedUp) })),
  };
}

const StoredClosedSpan = z.object({
  first: z.string(),
  last: z.string(),
  weeklyCapacity: z.int(),
  overall: StoredPerformance,
  periods: StoredGroups,
  sites: StoredGroups,
  subsets: StoredGroups,
  followUpYield: StoredFollowUpYield,
  comparison: z
    .object({
      name: z.string().nullable(),
      champion: StoredPerformance,
      challenger: StoredPerformance,
      aurocDifference: z.object({ mean: z.number(), interval: StoredInterval.nullable() }),
    })
    .nullable(),
  noteStatistics: z.array(
    z.object({
      period: z.string(),
      wordCount: StoredMean,
      oovRate: StoredMean,
      qualityFlagRate: StoredMean.nullable(),
    }),
  ),
});
type StoredClosedSpan = z.infer<typeof StoredClosedSpan>;

function serializeClosedSpan({ figures, ...span }: ClosedSpan): StoredClosedSpan {
  const comparison = figures.challenger?.status === "compared" ? figures.challenger : null;
  return {
    ...span,
    overall: serializePerformance(figures.overall),
    periods: serializeGroups(figures.byPeriod),
    sites: serializeGroups(figures.bySite),
    subsets: serializeGroups(figures.bySubset),
    followUpYield: serializeFollowUpYield(figures.followUpYield),
    comparison: comparison && {
      ...comparison,
      champion: serializePerformance(comparison.champion),
      challenger: serializePerformance(comparison.challenger),
    },
  };
}

function deserializeClosedSpan(stored: StoredClosedSpan): ClosedSpan {
  const { first, last, weeklyCapacity, comparison, noteStatistics } = stored;
  const figures: ClosedSpan["figures"] = {
    overall: deserializePerformance(stored.overall),
    byPeriod: deserializeGroups(stored.periods),
    bySite: deserializeGroups(stored.sites),
    bySubset: deserializeGroups(stored.subsets),
    followUpYield: deserializeFollowUpYield(stored.followUpYield),
    challenger: comparison && {
      ...comparison,
      status: "compared",
      champion: deserializePerformance(comparison.champion),
      challenger: deserializePerformance(comparison.challenger),
    },
  };
  return { first, last, weeklyCapacity, figures, noteStatistics };
}

/** `closed_span.value`. */
export const closedSpanSerializer = defineSerializer({
  name: "closed span",
  schema: StoredClosedSpan,
  serialize: serializeClosedSpan,
  deserialize: deserializeClosedSpan,
});
