import { Scissors, Undo2 } from "lucide-react";
import { useState } from "react";
import { getPassageGroupTitle } from "../../main/cohort/leakage/redaction-policy.ts";
import { formatCount } from "../../main/lib/format.ts";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button, TextField } from "../components/controls.tsx";
import { Card, Collapsible } from "../components/layout.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { PassageTable, useCohortRebuild, usePassageGroups } from "./passage-groups.tsx";

/** Lists the phrases and sections that the user has excluded. It requires a current cohort. */
export function UserExclusionsCard() {
  const groupsQuery = usePassageGroups("user");
  const { rebuild, isBusy, error } = useCohortRebuild();
  const [markedText, setMarkedText] = useState("");
  const form = (
    <form
      className="actions inline-labels"
      onSubmit={(event) => {
        event.preventDefault();
        rebuild({ exclude: [markedText] });
        setMarkedText("");
      }}
    >
      <TextField label="Phrase or heading" value={markedText} onChange={setMarkedText} />
      <Button type="submit" icon={Scissors} disabled={isBusy || !markedText.trim()}>
        Exclude
      </Button>
    </form>
  );
  return (
    <Card title="Your exclusions" actions={form}>
      <p className="muted">
        A phrase excludes its sentence or its whole addendum, and a heading excludes its section. The summarizer and all
        models then read the notes without it, also when new notes are scored.
      </p>
      <ErrorAlert error={error} />
      <QueryBoundary query={groupsQuery}>
        {(groups) =>
          groups.map((group) => (
            <div key={group.id} className="stack">
              <Alert
                severity="success"
                action={
                  <Button icon={Undo2} disabled={isBusy} onClick={() => rebuild({ include: [group.phrase!] })}>
                    Include
                  </Button>
                }
              >
                <strong>Excluded from {formatCount(group.noteCount, "note")}:</strong> {getPassageGroupTitle(group)}.
              </Alert>
              <Collapsible title="Show the passages">
                <PassageTable group={group} />
              </Collapsible>
            </div>
          ))
        }
      </QueryBoundary>
    </Card>
  );
}
