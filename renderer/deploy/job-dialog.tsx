import { type ReactNode, useEffect, useState } from "react";
import type { JobRequest } from "../../main/jobs/registry.ts";
import { isJobActive, useJobStatus, useStartJob } from "../app/jobs.tsx";
import { Modal, type ModalProps } from "../components/modal.tsx";

interface JobDialogProps extends Omit<ModalProps, "onConfirm" | "mutation"> {
  /** Calls `startJob`, possibly after asking for a path. */
  onConfirm: (startJob: (request: JobRequest) => void) => void;
  /** The controls that answer a `needs_decision` failure. They appear after the first one. */
  decision?: ReactNode;
}

/** A dialog that stays open until its job has succeeded, so that the user can correct the input after an error. */
export function JobDialog({ onConfirm, onClose, decision, children, ...modalProps }: JobDialogProps) {
  const startJob = useStartJob();
  const jobStatus = useJobStatus(startJob.data);
  const [needsDecision, setNeedsDecision] = useState(false);
  const jobState = jobStatus?.state;
  useEffect(() => {
    if (jobState === "done") onClose();
  }, [jobState, onClose]);
  const jobError = jobStatus?.state === "failed" ? new Error(jobStatus.windowMessages.join(" ")) : null;
  const mutation = { isPending: startJob.isPending || isJobActive(jobStatus), error: startJob.error ?? jobError };
  if (jobStatus?.errorCode === "needs_decision" && !needsDecision) setNeedsDecision(true);
  return (
    <Modal {...modalProps} mutation={mutation} onClose={onClose} onConfirm={() => onConfirm(startJob.mutate)}>
      {children}
      {needsDecision && decision}
    </Modal>
  );
}
