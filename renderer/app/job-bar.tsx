import { keepPreviousData, useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { Pause, Play } from "lucide-react";
import type { ReactNode } from "react";
import type { SettingDifference } from "../../main/jobs/resume-settings.ts";
import { formatList } from "../../main/lib/format.ts";
import { stripFlagHints } from "../../main/lib/validation.ts";
import type { PipelineConfigInput } from "../../main/pipeline/pipeline-config.ts";
import { Button } from "../components/controls.tsx";
import { ProgressBar } from "../components/progress-bar.tsx";
import { useEngine } from "../engine/engine.tsx";
import { GoToButton } from "./go-to-button.tsx";
import { usePipelineConfig } from "./pipeline-config.ts";
import { SCREEN_TITLES, type ScreenId } from "./route.ts";
import { useSettings } from "./settings.tsx";
import { useStudyStatus } from "./study-status.ts";

function JobBarContainer({ hasFailed, children }: { hasFailed?: boolean; children: ReactNode }) {
  return (
    <section className={hasFailed ? "job-bar failed" : "job-bar"} aria-label="Current job">
      {children}
    </section>
  );
}

function formatDifference({ label, queuedValue, currentValue }: SettingDifference): string {
  return queuedValue === undefined ? `${label}: edited since` : `${label}: ${queuedValue} (now ${currentValue})`;
}

function UnfinishedJobsBar({ currentScreen }: { currentScreen: ScreenId }) {
  const { api, queries } = useEngine();
  const currentConfig = usePipelineConfig();
  const differencesQuery = useQuery(
    queries.jobs.compareUnfinished.queryOptions({ input: currentConfig, placeholderData: keepPreviousData }),
  );
  const differences = differencesQuery.data ?? [];
  // The comparison fails if a current setting is invalid, so that it cannot be the queued one.
  const hasChangedSettings = differences.length > 0 || differencesQuery.isError;
  const { unfinished } = useStudyStatus();
  const queryClient = useQueryClient();
  const resumeMutation = useMutation({ mutationFn: (config?: PipelineConfigInput) => api.jobs.resume(config) });
  const cancelMutation = useMutation({
    mutationFn: () => api.jobs.cancel(),
    onSuccess: () => queryClient.invalidateQueries(),
  });
  const failedJob = unfinished.find(({ failure }) => failure);
  const remainingSteps = formatList(new Set(unfinished.map(({ screen }) => SCREEN_TITLES[screen])));
  const resumeLabel = failedJob ? "Retry" : "Resume";
  return (
    <JobBarContainer hasFailed={failedJob !== undefined}>
      <div>
        {failedJob ? (
          <p role="alert">
            <strong>{SCREEN_TITLES[failedJob.screen]} failed.</strong>{" "}
            {/* The job's own screen already shows the failure. */}
            {failedJob.screen !== currentScreen && stripFlagHints(failedJob.failure ?? "")} Remaining: {remainingSteps}.
          </p>
        ) : (
          <p>
            <strong>Paused.</strong> Progress is saved. Remaining: {remainingSteps}.
          </p>
        )}
        {hasChangedSettings && (
          <small>These jobs were queued with other settings. {differences.map(formatDifference).join(" · ")}</small>
        )}
      </div>
      <div className="actions">
        <small role="status">{resumeMutation.error?.message}</small>
        <Button onClick={() => cancelMutation.mutate()}>Cancel remaining jobs</Button>
        <Button icon={Play} onClick={() => resumeMutation.mutate(undefined)}>
          {hasChangedSettings ? `${resumeLabel} as queued` : resumeLabel}
        </Button>
        {hasChangedSettings && (
          <Button icon={Play} onClick={() => resumeMutation.mutate(currentConfig)}>
            {resumeLabel} with current settings
          </Button>
        )}
      </div>
    </JobBarContainer>
  );
}

/** Shows the running, paused or failed job below every screen. */
export function JobBar({ currentScreen }: { currentScreen: ScreenId }) {
  const { api, jobs } = useEngine();
  const { unfinished } = useStudyStatus();
  const { draftError } = useSettings();
  const queryClient = useQueryClient();

  const runningJob = jobs.find(({ state }) => state === "running");
  if (runningJob) {
    return (
      <JobBarContainer>
        <ProgressBar progress={runningJob.progress} />
        <Button icon={Pause} onClick={() => void api.jobs.stop()}>
          Pause
        </Button>
      </JobBarContainer>
    );
  }
  if (draftError) {
    return (
      <JobBarContainer hasFailed>
        <p role="alert">{draftError.message}</p>
        <Button onClick={() => void queryClient.invalidateQueries()}>Check again</Button>
      </JobBarContainer>
    );
  }
  if (unfinished.length > 0) return <UnfinishedJobsBar currentScreen={currentScreen} />;

  // A job that was stopped while still queued has neither a result nor an error code.
  const lastEndedJob = jobs.findLast(({ state, errorCode }) => state === "done" || errorCode !== undefined);
  if (lastEndedJob?.state !== "failed" || lastEndedJob.screen === currentScreen) return null;
  return (
    <JobBarContainer hasFailed>
      <p role="alert">
        <strong>{SCREEN_TITLES[lastEndedJob.screen]} failed.</strong> {lastEndedJob.windowMessages.join(" ")}
      </p>
      <GoToButton screen={lastEndedJob.screen} variant="secondary" />
    </JobBarContainer>
  );
}
