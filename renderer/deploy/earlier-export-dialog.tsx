import { useState } from "react";
import type { BreakdownOptions } from "../../main/evaluate/differencing/options.ts";
import type { JobScreen } from "../../main/jobs/definition.ts";
import type { JobStatus } from "../../main/jobs/job-status.ts";
import { stripFlagHints } from "../../main/lib/validation.ts";
import { useLatestJob, useStartJob } from "../app/jobs.tsx";
import { Checkbox } from "../components/controls.tsx";
import { Modal, type ModalProps } from "../components/modal.tsx";

interface EarlierExportCheckboxProps {
  checked: boolean;
  onChange: (checked: boolean) => void;
}

export function EarlierExportCheckbox(props: EarlierExportCheckboxProps) {
  return <Checkbox {...props} label="No copy of the earlier export has left this site, and none will" />;
}

interface EarlierExportModalProps extends Pick<ModalProps, "mutation" | "onClose"> {
  /** The differencing guard's error message. */
  message: string;
  canOmitBreakdowns?: boolean;
  onConfirm: (options: BreakdownOptions) => void;
}

export function EarlierExportModal({ message, canOmitBreakdowns, onConfirm, ...modalProps }: EarlierExportModalProps) {
  const [options, setOptions] = useState<BreakdownOptions>({});
  const { earlierNotShared = false, omitBreakdowns = false } = options;
  return (
    <Modal
      {...modalProps}
      title="Has the earlier export left the site?"
      confirmLabel="Export"
      confirmDisabled={!earlierNotShared && !omitBreakdowns}
      onConfirm={() => onConfirm(options)}
    >
      <p>{stripFlagHints(message)}</p>
      <EarlierExportCheckbox
        checked={earlierNotShared}
        onChange={(checked) => setOptions({ earlierNotShared: checked })}
      />
      {canOmitBreakdowns && (
        <Checkbox
          label="It has left the site: export without the subgroups and exclusion reasons"
          checked={omitBreakdowns}
          onChange={(checked) => setOptions({ omitBreakdowns: checked })}
        />
      )}
    </Modal>
  );
}

/** Returns the job of `status` if it is a report's export that the differencing guard has stopped. */
function getStoppedExport(status: JobStatus | undefined) {
  if (status?.errorCode !== "needs_decision") return undefined;
  const { job } = status;
  const isReport = job.kind === "report" || job.kind === "validate" || job.kind === "monitor";
  return isReport && job.out !== undefined ? job : undefined;
}

/** Opens when the screen's latest export differs from an earlier one by a few patients, and repeats it once the user confirms. */
export function EarlierExportDialog({ screen }: { screen: JobScreen }) {
  const latestJob = useLatestJob(screen);
  const startJob = useStartJob();
  // A failure from before the screen was opened does not open the dialog again.
  const [dismissedJobId, setDismissedJobId] = useState(latestJob?.state === "failed" ? latestJob.id : undefined);
  const job = getStoppedExport(latestJob);
  if (!latestJob || !job || latestJob.id === dismissedJobId) return null;
  return (
    <EarlierExportModal
      message={latestJob.windowMessages.join(" ")}
      mutation={startJob}
      canOmitBreakdowns={job.kind !== "monitor" && !job.omitBreakdowns}
      onConfirm={(options) => startJob.mutate({ ...job, omitBreakdowns: undefined, ...options })}
      onClose={() => setDismissedJobId(latestJob.id)}
    />
  );
}
