import { useQuery } from "@tanstack/react-query";
import { Users } from "lucide-react";
import type { CohortRules } from "../../main/cohort/rules.ts";
import { GoToButton } from "../app/go-to-button.tsx";
import { JobResultAlert, useHasActiveJob, useLatestJob, useStartJob } from "../app/jobs.tsx";
import { SCREEN_TITLES } from "../app/route.ts";
import { useSettings } from "../app/settings.tsx";
import { useStudyStatus } from "../app/study-status.ts";
import { Alert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { EmptyState, Screen } from "../components/layout.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";
import { CohortSummary } from "./cohort-summary.tsx";
import { OutcomeQuestionCard } from "./outcome-question.tsx";
import { RulesForm } from "./rules-form.tsx";
import { DiscardRulesButton, useHasUnbuiltRules, useRuleChanges } from "./unbuilt-rules.tsx";

export function CohortScreen() {
  const stepState = useStudyStatus().steps.cohort.state;
  const overviewQuery = useQuery(useEngine().queries.cohort.getOverview.queryOptions());
  const { settings, updateSettings } = useSettings();
  const hasActiveJob = useHasActiveJob("cohort");
  const startJob = useStartJob();
  const ruleChanges = useRuleChanges();
  const hasUnbuiltRules = useHasUnbuiltRules();
  const latestJob = useLatestJob("cohort");
  const question = latestJob?.errorCode === "needs_decision" ? latestJob.windowMessages.join(" ") : undefined;
  const answerQuestion = (outcome: CohortRules["outcome"]) => {
    if (settings.rules) updateSettings({ rules: { ...settings.rules, outcome } });
    startJob.mutate({ kind: "cohort", ...ruleChanges, outcome });
  };
  // A build that leaves no eligible note has failed, and its exclusions show why.
  const hasCurrentBuild = stepState === "done" || stepState === "failed";
  const action =
    stepState === "done" && !hasUnbuiltRules ? (
      <GoToButton screen="summarize" />
    ) : (
      <Button
        variant={question ? "secondary" : "primary"}
        disabled={hasActiveJob || stepState === "waiting" || !overviewQuery.data}
        onClick={() => startJob.mutate({ kind: "cohort", ...ruleChanges })}
      >
        Build the cohort
      </Button>
    );
  return (
    <Screen
      title={SCREEN_TITLES.cohort}
      subtitle="Label each stay, apply the eligibility criteria, and split the patients into train, dev and test sets."
      actions={action}
    >
      {question && !startJob.error ? (
        <OutcomeQuestionCard message={question} disabled={startJob.isPending} onAnswer={answerQuestion} />
      ) : (
        <JobResultAlert screen="cohort" startError={startJob.error} errorsOnly />
      )}
      {stepState === "stale" && <Alert severity="warning">An import has changed the data. Rebuild the cohort.</Alert>}
      {stepState === "waiting" ? (
        <EmptyState icon={Users} title="No data to label" actions={<GoToButton screen="import" variant="secondary" />}>
          Import your notes with an admissions table, or with a table that has a label column.
        </EmptyState>
      ) : (
        <QueryBoundary query={overviewQuery}>
          {(overview) => (
            <>
              <RulesForm
                rules={settings.rules ?? overview.rules}
                labelSource={overview.built?.labelSource}
                isExpanded={!overview.built}
                onChange={(editedRules) => updateSettings({ rules: editedRules })}
              />
              {overview.built && hasUnbuiltRules && !hasActiveJob && (
                <Alert severity="warning" action={<DiscardRulesButton />}>
                  These rules are not built yet. Build the cohort to apply them and see its figures.
                </Alert>
              )}
              {overview.built && hasCurrentBuild && !hasUnbuiltRules && <CohortSummary cohort={overview.built} />}
            </>
          )}
        </QueryBoundary>
      )}
    </Screen>
  );
}
