// The runs that `compare` accepts: current, archived and replaced ones, and the hospital's own scores.
import { formatCandidateTitle } from "../../classify/families.ts";
import { listPreviousRuns, type ModelRun, PREVIOUS_RUN_SUFFIX } from "../../classify/run-repository.ts";
import { listRunsWithStaleness } from "../../classify/run-status.ts";
import { computeMethodKey } from "../../classify/spec.ts";
import { compareModelOrder } from "../../evaluate/model-metrics.ts";
import type { Database } from "../../storage/study.ts";

export interface ComparableRun {
  /** MODEL:INPUT. */
  name: string;
  title: string;
  /** At each site, the seeds of one method. */
  runsBySite: Map<string, ModelRun[]>;
}

/** Prefers the seeds that are not archived, and then those of the latest method. */
function selectSeeds(siteRuns: ModelRun[]): ModelRun[] {
  const [preferredRun] = siteRuns.toSorted((a, b) => Number(a.isArchived) - Number(b.isArchived) || b.id - a.id);
  return siteRuns.filter(({ spec }) => computeMethodKey(spec) === computeMethodKey(preferredRun!.spec));
}

function describeStatus(runs: (ModelRun & { staleReasons?: unknown[] })[]): string {
  if (runs[0]!.input.endsWith(PREVIOUS_RUN_SUFFIX)) return " (previous)";
  if (runs.every(({ isArchived }) => isArchived)) return " (archived)";
  return runs.some(({ isArchived, staleReasons }) => !isArchived && staleReasons?.length) ? " (stale)" : "";
}

/** Returns the trained runs, in the order of the report's tables, followed by those that they replaced. */
export function listComparableRuns(db: Database): ComparableRun[] {
  const runs = [listRunsWithStaleness(db), listPreviousRuns(db)]
    .flatMap((group) => group.toSorted((a, b) => compareModelOrder({ ...a, ...a.spec }, { ...b, ...b.spec })))
    .filter(({ failure }) => !failure);
  return Array.from(
    Map.groupBy(runs, ({ model, input }) => `${model}:${input}`),
    ([name, namedRuns]) => {
      const { model, spec } = namedRuns[0]!;
      const siteGroups = Map.groupBy(namedRuns, ({ site }) => site);
      return {
        name,
        title: formatCandidateTitle({ model, input: spec.input }) + describeStatus(namedRuns),
        runsBySite: new Map(Array.from(siteGroups, ([site, siteRuns]) => [site, selectSeeds(siteRuns)])),
      };
    },
  );
}
