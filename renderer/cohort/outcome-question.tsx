import type { OutcomeKind } from "../../main/cohort/rules.ts";
import { Alert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { Card } from "../components/layout.tsx";

interface OutcomeQuestionProps {
  /** The message of the build that stopped to ask. */
  message: string;
  disabled: boolean;
  onAnswer: (outcome: OutcomeKind) => void;
}

export function OutcomeQuestionCard({ message, disabled, onAnswer }: OutcomeQuestionProps) {
  return (
    <Card title="Should planned readmissions count?">
      <Alert severity="warning">{message}</Alert>
      <div className="actions">
        <Button variant="primary" disabled={disabled} onClick={() => onAnswer("unplanned")}>
          Count unplanned readmissions only
        </Button>
        <Button disabled={disabled} onClick={() => onAnswer("any")}>
          Count all readmissions
        </Button>
      </div>
    </Card>
  );
}
