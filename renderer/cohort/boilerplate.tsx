import { Scissors, Undo2 } from "lucide-react";
import { type BoilerplateSaving, formatBoilerplateSaving } from "../../main/cohort/excluded-text/boilerplate-saving.ts";
import { getPassageGroupTitle } from "../../main/cohort/leakage/redaction-policy.ts";
import type { CohortRules } from "../../main/cohort/rules.ts";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card, Collapsible } from "../components/layout.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { type ListedPassageGroup, toggleRedaction, useCohortRebuild, usePassageGroups } from "./passage-groups.tsx";

function formatNoteCount({ noteCount, isRedacted }: ListedPassageGroup): string {
  return `${isRedacted ? "Skipped in" : "Kept in about"} ${noteCount.toLocaleString("en-US")}`;
}

/** `rules` are those that the cohort was built with. */
export function BoilerplateCard({ rules, saving }: { rules: CohortRules; saving: BoilerplateSaving }) {
  const groupsQuery = usePassageGroups("boilerplate");
  const { rebuild, isBusy, error } = useCohortRebuild();
  const isSkipped = rules.boilerplate === "skip";
  const toggleButton = (
    <Button
      icon={isSkipped ? Undo2 : Scissors}
      disabled={isBusy}
      onClick={() => rebuild({ boilerplate: isSkipped ? "keep" : "skip" })}
    >
      {isSkipped ? "Keep boilerplate" : "Skip boilerplate"}
    </Button>
  );
  const buildRow = (group: ListedPassageGroup) => [
    group.phrase ?? getPassageGroupTitle(group),
    formatNoteCount(group),
    <Button key="toggle" variant="ghost" disabled={isBusy} onClick={() => rebuild(toggleRedaction(rules, group))}>
      {group.isRedacted ? "Keep" : "Skip"}
    </Button>,
  ];
  return (
    <Card title="Boilerplate">
      <p className="muted">
        These passages stand verbatim in most notes of some period. The paper reads whole notes, so skipping them is
        your choice. Decide before you summarize, because a note that changes is summarized again.
      </p>
      <ErrorAlert error={error} />
      <Alert severity={isSkipped ? "success" : "info"} action={toggleButton}>
        {formatBoilerplateSaving(saving, isSkipped)}
      </Alert>
      <Collapsible title="Show the boilerplate" open={!isSkipped}>
        <QueryBoundary query={groupsQuery}>
          {(groups) => (
            <div className="leakage-passages">
              <DataTable
                hideCaption
                caption="Boilerplate"
                header={["Passage", "Notes", "Action"]}
                rows={groups.map(buildRow)}
              />
            </div>
          )}
        </QueryBoundary>
      </Collapsible>
    </Card>
  );
}
