import { Scissors, Undo2 } from "lucide-react";
import { getPassageGroupTitle } from "../../main/cohort/leakage/redaction-policy.ts";
import type { CohortRules } from "../../main/cohort/rules.ts";
import { formatCount } from "../../main/lib/format.ts";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { Card, Collapsible } from "../components/layout.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import {
  type ListedPassageGroup,
  PassageTable,
  toggleRedaction,
  useCohortRebuild,
  usePassageGroups,
} from "./passage-groups.tsx";

interface LeakageGroupAlertProps {
  group: ListedPassageGroup;
  disabled: boolean;
  onToggle: () => void;
}

function LeakageGroupAlert({ group, disabled, onToggle }: LeakageGroupAlertProps) {
  const { isRedacted, isConclusive, noteCount, trainDevNoteCount, trainDevPositiveCount } = group;
  const toggleButton = (
    <Button icon={isRedacted ? Undo2 : Scissors} disabled={disabled} onClick={onToggle}>
      {isRedacted ? "Keep" : "Redact"}
    </Button>
  );
  return (
    <Alert severity={isRedacted ? "success" : "warning"} action={toggleButton}>
      <strong>
        {isRedacted ? "Redacted" : "Not redacted"} in {formatCount(noteCount, "note")}:
      </strong>{" "}
      {getPassageGroupTitle(group)}.
      <small>
        Readmitted in train and dev: {trainDevPositiveCount.toLocaleString("en-US")} of{" "}
        {trainDevNoteCount.toLocaleString("en-US")}.
        {!isConclusive && " This alone does not prove leakage. Read the passages: was this known at discharge?"}
      </small>
    </Alert>
  );
}

/** `rules` are those that the cohort was built with. */
export function LabelLeakageCard({ rules }: { rules: CohortRules }) {
  const groupsQuery = usePassageGroups("leakage");
  const { rebuild, isBusy, error } = useCohortRebuild();
  return (
    <Card title="Label leakage">
      <p className="muted">
        These passages may reveal the readmission, which would inflate a model’s results. A redacted passage is hidden
        from the summarizer and from every model, also when new notes are scored. Its note stays in the cohort.
      </p>
      <ErrorAlert error={error} />
      <QueryBoundary query={groupsQuery}>
        {(groups) =>
          groups.map((group, index) => (
            <div key={group.id} className="stack">
              <LeakageGroupAlert
                group={group}
                disabled={isBusy}
                onToggle={() => rebuild(toggleRedaction(rules, group))}
              />
              <Collapsible title="Show the passages" open={index === 0}>
                <PassageTable group={group} />
              </Collapsible>
            </div>
          ))
        }
      </QueryBoundary>
    </Card>
  );
}

/** Rebuilds the cohort with unchanged rules, which runs the leakage check. */
export function CheckLeakageButton() {
  const { rebuild, isBusy } = useCohortRebuild();
  return (
    <Button disabled={isBusy} onClick={() => rebuild({})}>
      Check for label leakage
    </Button>
  );
}
