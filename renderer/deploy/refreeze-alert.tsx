import { useQuery } from "@tanstack/react-query";
import { useHasActiveJob, useStartJob } from "../app/jobs.tsx";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { useEngine } from "../engine/engine.tsx";

/** Offers to build the active model again after a patient's removal has deleted it. */
export function RefreezeAlert() {
  const offer = useQuery(useEngine().queries.deployment.getRefreezeOffer.queryOptions()).data;
  const startJob = useStartJob();
  const isBusy = useHasActiveJob("deploy") || startJob.isPending;
  if (!offer) return null;
  const verb = offer.method === "retrain" ? "Train" : "Recalibrate";
  const button = (
    <Button disabled={isBusy} onClick={() => startJob.mutate({ kind: "refreeze" })}>
      {verb} and freeze again
    </Button>
  );
  return (
    <>
      <Alert severity="warning" action={button}>
        No model is active: removing a patient deleted {offer.name}. {verb} it again on the study’s current data,
        without that patient.
      </Alert>
      <ErrorAlert error={startJob.error} />
    </>
  );
}
