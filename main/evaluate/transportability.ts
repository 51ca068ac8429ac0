// Temporal and leave-one-site-out validation: how the method does in a period, or at a site, that it has not learnt from.
import type { CohortOverview } from "../cohort/overview.ts";
import { getQuarter, getQuarterStartDay } from "./calendar-periods.ts";
import { MAX_CROSS_TESTED_SITES, MAX_DETAILED_SITES, selectLargestSites } from "./largest-sites.ts";
import {
  evaluateRefit,
  type RefitContext,
  refitModels,
  type RefitPartition,
  type RefitResult,
  type SiteExample,
} from "./refit.ts";

/** About this fraction of the discharges, the earliest, comes before the temporal validation's test period. */
const EARLIER_FRACTION = 0.7;
const HALF_QUARTER_DAYS = 45;

export interface Transportability {
  /** The first quarter of the temporal validation's test period, such as "2024-Q3". Null if there is no such validation. */
  temporalStartQuarter: string | null;
  refits: RefitResult[];
}

export function partitionBySplit(examples: SiteExample[]): RefitPartition {
  return {
    trainingExamples: examples.filter(({ split }) => split !== "test"),
    testExamples: examples.filter(({ split }) => split === "test"),
  };
}

/** Returns the start of a quarter that is nearest to the `EARLIER_FRACTION` quantile, or null if no example is dated. */
function findTemporalStartDay(examples: SiteExample[]): number | null {
  const days = Int32Array.from(examples.flatMap(({ dischargeDay }) => dischargeDay ?? [])).sort();
  const day = days[Math.floor(EARLIER_FRACTION * days.length)];
  return day === undefined ? null : getQuarterStartDay(day + HALF_QUARTER_DAYS);
}

/** Tests on every discharge from `startDay` on, and trains on those whose outcome window has closed by then. */
function partitionByTime(examples: SiteExample[], startDay: number, windowDays: number): RefitPartition {
  return {
    trainingExamples: examples.filter(
      ({ dischargeDay }) => dischargeDay !== null && dischargeDay + windowDays < startDay,
    ),
    testExamples: examples.filter(({ dischargeDay }) => dischargeDay !== null && dischargeDay >= startDay),
  };
}

function partitionBySite({ trainingExamples, testExamples }: RefitPartition, site: string): RefitPartition {
  return {
    trainingExamples: trainingExamples.filter((example) => example.site !== site),
    testExamples: testExamples.filter((example) => example.site === site),
  };
}

/** A study that is split by time gets no temporal validation, because its main results are one. */
export async function validateTransportability(
  context: RefitContext,
  examples: SiteExample[],
  { rules, splitMethod }: Pick<CohortOverview, "rules" | "splitMethod">,
): Promise<Transportability> {
  const studySplit = partitionBySplit(examples);
  const testExamplesBySite = Map.groupBy(studySplit.testExamples, ({ site }) => site);
  const selectSites = (maxCount: number) =>
    selectLargestSites([...testExamplesBySite.keys()], maxCount, (site) => testExamplesBySite.get(site)!.length);
  const hasSeveralSites = examples.some(({ site }) => site !== examples[0]!.site);
  const leftOutSites = hasSeveralSites ? selectSites(MAX_CROSS_TESTED_SITES) : [];
  const startDay = splitMethod === "time" ? null : findTemporalStartDay(examples);
  if (startDay === null && leftOutSites.length === 0) return { temporalStartQuarter: null, refits: [] };

  const partitions = [
    studySplit,
    startDay !== null ? partitionByTime(examples, startDay, rules.window) : { trainingExamples: [], testExamples: [] },
    ...leftOutSites.map((site) => partitionBySite(studySplit, site)),
  ];
  const [reference = [], temporal = [], ...leftOut] = await refitModels(context, partitions);
  const sites = [...selectSites(MAX_DETAILED_SITES), ...(hasSeveralSites ? [null] : [])];
  return {
    temporalStartQuarter: startDay !== null && temporal.length > 0 ? getQuarter(startDay) : null,
    refits: [
      ...sites.flatMap((site) => evaluateRefit("study_split", site, reference)),
      ...sites.flatMap((site) => evaluateRefit("temporal", site, temporal)),
      ...leftOutSites.flatMap((site, index) => evaluateRefit("other_sites", site, leftOut[index]!)),
    ],
  };
}
