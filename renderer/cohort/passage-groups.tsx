// What the cards of the three sources of excluded text share.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { Api } from "../../main/api/router.ts";
import { getPassageGroupTitle } from "../../main/cohort/leakage/redaction-policy.ts";
import type { CohortOptions } from "../../main/cohort/options.ts";
import type { CohortRules } from "../../main/cohort/rules.ts";
import { useHasActiveJob, useJobStatus, useStartJob } from "../app/jobs.tsx";
import { Pagination } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { type ApiOutput, useEngine } from "../engine/engine.tsx";
import { setMembership } from "../lib/lists.ts";

export type ListedPassageGroup = ApiOutput<Api["cohort"]["listExcludedText"]>[number];

export function usePassageGroups(source: ListedPassageGroup["source"]) {
  return useQuery({
    ...useEngine().queries.cohort.listExcludedText.queryOptions(),
    select: (groups) => groups.filter((group) => group.source === source),
  });
}

/** Returns a function that rebuilds the cohort with a change, whether a build is running, and that rebuild's error. */
export function useCohortRebuild() {
  const hasActiveJob = useHasActiveJob("cohort");
  const startJob = useStartJob();
  const job = useJobStatus(startJob.data);
  return {
    rebuild: (options: CohortOptions) => startJob.mutate({ kind: "cohort", ...options }),
    isBusy: hasActiveJob || startJob.isPending,
    error: startJob.error ?? (job?.state === "failed" ? new Error(job.windowMessages.join(" ")) : null),
  };
}

/** Returns the overrides that invert the redaction of `group`. The rules list a group only if it differs from its default. */
export function toggleRedaction(rules: CohortRules, group: ListedPassageGroup): CohortOptions {
  const shouldRedact = !group.isRedacted;
  const isRedactedByDefault =
    group.source === "boilerplate" ? rules.boilerplate === "skip" : group.isConclusive && rules.outcomeText === "cut";
  return {
    keepPassages: setMembership(rules.keepPassages, group.id, !shouldRedact && isRedactedByDefault),
    cutPassages: setMembership(rules.cutPassages, group.id, shouldRedact && !isRedactedByDefault),
  };
}

export function PassageTable({ group }: { group: ListedPassageGroup }) {
  const [pageIndex, setPageIndex] = useState(0);
  const passagesQuery = useQuery({
    ...useEngine().queries.cohort.listPassages.queryOptions({ input: { group: group.id, page: pageIndex } }),
    placeholderData: keepPreviousData,
  });
  return (
    <QueryBoundary query={passagesQuery}>
      {({ rows, hasMore }) => (
        <div className="leakage-passages">
          <DataTable
            hideCaption
            caption={getPassageGroupTitle(group)}
            header={["Note", "Passage"]}
            rows={rows.map(({ note_id, before, passage, after }) => [
              note_id,
              <>
                {before}
                <mark>{passage}</mark>
                {after}
              </>,
            ])}
          />
          <Pagination pageIndex={pageIndex} hasNextPage={hasMore} onChange={setPageIndex} />
        </div>
      )}
    </QueryBoundary>
  );
}
