import { useEffect, useRef } from "react";
import type { ReviewOptions } from "../../main/deployment/review/options.ts";
import { useJobStatus, useStartJob } from "../app/jobs.tsx";
import { Alert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { Spinner } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";

/** Stands in for a review that is missing or stale. It starts the review job once, when the queue is idle. */
export function PendingReview({ top }: ReviewOptions) {
  const { isBusy } = useEngine();
  const { mutate: startJob, data: jobId, error: startError } = useStartJob();
  const status = useJobStatus(jobId);
  const hasStartedRef = useRef(false);
  useEffect(() => {
    if (isBusy || hasStartedRef.current) return;
    hasStartedRef.current = true;
    startJob({ kind: "review", top });
  }, [isBusy, startJob, top]);

  const hasFailed = status?.state === "failed" || status?.state === "stopped";
  if (!startError && !hasFailed)
    return <Spinner label={isBusy && !status ? "Waiting for the running job" : "Reviewing"} />;
  return (
    <Alert
      severity={status?.state === "stopped" ? "info" : "error"}
      action={<Button onClick={() => startJob({ kind: "review", top })}>Retry</Button>}
    >
      {startError?.message ?? (status?.state === "stopped" ? "The review was stopped." : status?.messages.join(" "))}
    </Alert>
  );
}
