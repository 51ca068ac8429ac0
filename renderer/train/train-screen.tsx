import { useQuery } from "@tanstack/react-query";
import { Cpu } from "lucide-react";
import { getInputTitle } from "../../main/classify/inputs.ts";
import { TrainOptions } from "../../main/classify/options.ts";
import { formatCount, formatDuration } from "../../main/lib/format.ts";
import { formatSiteTitle } from "../../main/report/titles.ts";
import { GoToButton } from "../app/go-to-button.tsx";
import { JobResultAlert, useHasActiveJob, useRunPipeline, useUnfinishedJob } from "../app/jobs.tsx";
import { SCREEN_TITLES } from "../app/route.ts";
import { buildTrainingConfig, useSettings } from "../app/settings.tsx";
import { useStudyStatus } from "../app/study-status.ts";
import { UnbuiltRulesAlert, useHasUnbuiltRules } from "../cohort/unbuilt-rules.tsx";
import { Alert } from "../components/alert.tsx";
import { Button, Checkbox, NumberField, Select } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card, Collapsible, EmptyState, Screen } from "../components/layout.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { POLL_DURING_JOBS, useEngine } from "../engine/engine.tsx";
import { ClassifierSelector } from "./classifier-selector.tsx";
import { FineTuningPresets } from "./presets.tsx";
import { TrainingProgressCard } from "./training-progress.tsx";

function TrainSettingsCard() {
  const { settings, updateSettings, encoders } = useSettings();
  return (
    <Card title="Models to train">
      <ClassifierSelector />
      {encoders.length === 0 && (
        <small>
          The paper’s method needs an encoder. Add one under <a href="#models">Models</a>.
        </small>
      )}
      <FineTuningPresets />
      <Collapsible title="Advanced">
        <div className="fields">
          <NumberField
            label="Seeds"
            hint="Runs of an encoder on each input."
            schema={TrainOptions.shape.seeds}
            value={settings.seeds}
            onChange={(seeds) => updateSettings({ seeds })}
          />
          <NumberField
            label="Epochs"
            hint="Passes over the train split."
            schema={TrainOptions.shape.epochs}
            value={settings.epochs}
            onChange={(epochs) => updateSettings({ epochs })}
          />
          <Select
            label="Device"
            value={settings.device}
            options={[
              ["auto", "GPU if available"],
              ["gpu", "GPU only"],
              ["cpu", "CPU only"],
            ]}
            onChange={(device) => updateSettings({ device })}
          />
        </div>
        <Checkbox
          label="Use balanced class weights for encoders"
          checked={settings.classWeights}
          onChange={(classWeights) => updateSettings({ classWeights })}
        />
      </Collapsible>
    </Card>
  );
}

function RunsCard() {
  const runsQuery = useQuery(useEngine().queries.training.listRuns.queryOptions({ meta: POLL_DURING_JOBS }));
  return (
    <Card title="Runs">
      <QueryBoundary query={runsQuery}>
        {(runs) =>
          runs.length === 0 ? (
            <p className="muted">None yet. Each run appears here when it finishes.</p>
          ) : (
            <DataTable
              hideCaption
              caption="Finished runs"
              header={["Site", "Model", "Input", "Status", "Seed", "Duration"]}
              labelColumnCount={4}
              rows={runs.map((run) => [
                formatSiteTitle(run.site),
                run.title,
                getInputTitle(run.input),
                run.state,
                run.seed,
                formatDuration(run.seconds),
              ])}
            />
          )
        }
      </QueryBoundary>
    </Card>
  );
}

export function TrainScreen() {
  const { steps, staleReasons, summaries, summarizer } = useStudyStatus();
  const hasUnbuiltRules = useHasUnbuiltRules();
  const { settings } = useSettings();
  const hasActiveJob = useHasActiveJob("train");
  const unfinishedJob = useUnfinishedJob("train");
  const trainingProgress = useEngine().jobs.find(({ progress }) => progress?.training)?.progress?.training;
  const runMutation = useRunPipeline();
  const stepState = steps.train.state;
  const isComplete = stepState === "done" && !unfinishedJob && !hasActiveJob;
  const isSummarizing = useHasActiveJob("summarize");
  const lacksSummaries = summarizer !== undefined && !isSummarizing && summaries.summarizedCount < summaries.totalCount;
  const coverageText = `${summaries.summarizedCount.toLocaleString("en-US")} of ${formatCount(summaries.totalCount, "note")}`;
  const actions = (
    <>
      <Button
        variant={isComplete || lacksSummaries ? "secondary" : "primary"}
        disabled={hasActiveJob || hasUnbuiltRules || stepState === "waiting" || settings.classifiers.length === 0}
        onClick={() => runMutation.mutate(buildTrainingConfig(settings))}
      >
        {lacksSummaries ? `Train on ${coverageText}` : "Start training"}
      </Button>
      {isComplete && <GoToButton screen="evaluate" />}
    </>
  );
  return (
    <Screen
      title={SCREEN_TITLES.train}
      subtitle="Train classifiers on the train and dev splits. The test split is held out until you evaluate."
      actions={actions}
    >
      <UnbuiltRulesAlert />
      {lacksSummaries && (
        <Alert severity="warning" action={<GoToButton screen="summarize" variant="secondary" />}>
          Only {coverageText} have summaries, and training excludes the others. Summarize them first to use all.
        </Alert>
      )}
      <JobResultAlert screen="train" startError={runMutation.error} />
      {stepState === "stale" && (
        <Alert severity="warning">
          <p>Some runs are stale. Training again repeats only those runs.</p>
          {staleReasons.map((reason) => (
            <p key={reason}>{reason}</p>
          ))}
        </Alert>
      )}
      {stepState === "waiting" ? (
        <EmptyState
          icon={Cpu}
          title="No cohort to train on"
          actions={<GoToButton screen="cohort" variant="secondary" />}
        >
          Build the cohort and summarize its notes first.
        </EmptyState>
      ) : (
        <>
          {trainingProgress && <TrainingProgressCard progress={trainingProgress} />}
          <TrainSettingsCard />
          <RunsCard />
        </>
      )}
    </Screen>
  );
}
