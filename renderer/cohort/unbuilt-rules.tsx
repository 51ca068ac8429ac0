// Rules that the user has edited on the Cohort screen, and that no build has applied yet.
import { useQuery } from "@tanstack/react-query";
import { getRuleChanges } from "../../main/cohort/options.ts";
import type { CohortRules } from "../../main/cohort/rules.ts";
import { GoToButton } from "../app/go-to-button.tsx";
import { useSettings } from "../app/settings.tsx";
import { Alert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { useEngine } from "../engine/engine.tsx";

/** Returns the edited rules that differ from the study's. They are the options of the next cohort job. */
export function useRuleChanges(): Partial<CohortRules> {
  const studyRules = useQuery(useEngine().queries.cohort.getOverview.queryOptions()).data?.rules;
  const editedRules = useSettings().settings.rules;
  return studyRules && editedRules ? getRuleChanges(studyRules, editedRules) : {};
}

export function useHasUnbuiltRules(): boolean {
  return Object.keys(useRuleChanges()).length > 0;
}

export function DiscardRulesButton() {
  const { updateSettings } = useSettings();
  return <Button onClick={() => updateSettings({ rules: undefined })}>Discard the changes</Button>;
}

/** For a later step's screen, whose primary action must be disabled while `useHasUnbuiltRules` is true. */
export function UnbuiltRulesAlert() {
  if (!useHasUnbuiltRules()) return null;
  const actions = (
    <div className="actions">
      <DiscardRulesButton />
      <GoToButton screen="cohort" variant="secondary" />
    </div>
  );
  return (
    <Alert severity="warning" action={actions}>
      The cohort’s rules were edited and not built. Build the cohort first, or discard the changes.
    </Alert>
  );
}
