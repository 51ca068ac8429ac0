// The engine says which screen each job belongs to and what to show of its result.
import { useMutation } from "@tanstack/react-query";
import type { JobStatus } from "../../main/jobs/job-status.ts";
import type { JobRequest } from "../../main/jobs/registry.ts";
import type { PipelineConfigInput } from "../../main/pipeline/pipeline-config.ts";
import { Alert, type AlertSeverity, ErrorAlert } from "../components/alert.tsx";
import { useEngine } from "../engine/engine.tsx";
import { isStepId, type ScreenId } from "./route.ts";
import { useStudyStatus } from "./study-status.ts";

/** Returns a mutation that queues one job. It resolves to the job's ID as soon as the job is queued. */
export function useStartJob() {
  const { api } = useEngine();
  return useMutation({
    async mutationFn(request: JobRequest) {
      const [jobId] = await api.jobs.start([request]);
      return jobId;
    },
  });
}

/** Returns a mutation that queues the jobs of a pipeline configuration. */
export function useRunPipeline() {
  const { api } = useEngine();
  return useMutation({ mutationFn: (config: PipelineConfigInput) => api.jobs.run(config) });
}

export function isJobActive(status: JobStatus | undefined): boolean {
  return status?.state === "queued" || status?.state === "running";
}

export function useJobStatus(jobId: number | undefined): JobStatus | undefined {
  return useEngine().jobs.find(({ id }) => id === jobId);
}

/** Returns the screen's running job, or else its most recent job since the study was opened. */
export function useLatestJob(screen: ScreenId): JobStatus | undefined {
  const screenJobs = useEngine().jobs.filter((status) => status.screen === screen);
  return screenJobs.find(({ state }) => state === "running") ?? screenJobs.at(-1);
}

/** Returns whether the screen's most recent job is queued or running. */
export function useHasActiveJob(screen: ScreenId): boolean {
  return isJobActive(useLatestJob(screen));
}

/** Returns the screen's failed job, or else its paused job. The study stores these, so they survive a restart. */
export function useUnfinishedJob(screen: ScreenId) {
  const screenJobs = useStudyStatus().unfinished.filter((job) => job.screen === screen);
  return screenJobs.find(({ failure }) => failure) ?? screenJobs[0];
}

function MessagesAlert({ severity, messages }: { severity: AlertSeverity; messages: string[] }) {
  if (messages.length === 0) return null;
  return (
    <Alert severity={severity}>
      {messages.map((message) => (
        <p key={message}>{message}</p>
      ))}
    </Alert>
  );
}

interface JobResultAlertProps {
  screen: ScreenId;
  /** The error of a request that failed to queue a job. It takes precedence over any result. */
  startError?: Error | null;
  errorsOnly?: boolean;
}

/** Shows the result or the error of the screen's most recent job. */
export function JobResultAlert({ screen, startError, errorsOnly }: JobResultAlertProps) {
  const { jobs } = useEngine();
  const latestJob = useLatestJob(screen);
  const storedFailure = useUnfinishedJob(screen)?.failure;
  const { steps } = useStudyStatus();
  const stepState = isStepId(screen) ? steps[screen].state : undefined;
  if (startError) return <ErrorAlert error={startError} />;
  if (storedFailure) return <Alert severity="error">{storedFailure}</Alert>;
  if (latestJob?.state === "failed") return <MessagesAlert severity="error" messages={latestJob.windowMessages} />;
  if (latestJob?.state !== "done" || errorsOnly || stepState === "stale") return null;
  // Zero-shot directly follows the train job of its request, whose result must stay visible.
  const previousJob = latestJob.job.kind === "zero-shot" ? jobs[latestJob.id - 1] : undefined;
  const requestJobs = previousJob?.job.kind === "train" ? [previousJob, latestJob] : [latestJob];
  const messages = [...new Set(requestJobs.flatMap(({ windowMessages }) => windowMessages))];
  // A job can succeed while its step has failed, such as when some training runs fail.
  return <MessagesAlert severity={stepState === "failed" ? "warning" : "success"} messages={messages} />;
}
