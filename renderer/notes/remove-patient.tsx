import { useQuery } from "@tanstack/react-query";
import { UserX } from "lucide-react";
import { type ReactNode, useState } from "react";
import { formatList } from "../../main/lib/format.ts";
import { isJobActive, useLatestJob, useStartJob } from "../app/jobs.tsx";
import { Alert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { Modal } from "../components/modal.tsx";
import { useEngine } from "../engine/engine.tsx";

function RemovePatientDialog({ patientId, onClose }: { patientId: string; onClose: () => void }) {
  const startJob = useStartJob();
  const modelsQuery = useQuery(
    useEngine().queries.deployment.listModelsTrainedOnPatient.queryOptions({ input: patientId }),
  );
  const frozenModelNames = modelsQuery.data ?? [];
  const deleteFrozen = frozenModelNames.length > 0;
  return (
    <Modal
      title={`Remove patient ${patientId}?`}
      confirmLabel="Remove"
      mutation={startJob}
      confirmDisabled={modelsQuery.isFetching}
      onClose={onClose}
      onConfirm={() => startJob.mutate({ kind: "remove", patient: patientId, deleteFrozen }, { onSuccess: onClose })}
    >
      <p>
        This deletes the patient’s notes, stays and summaries, including those under merged IDs, and every model that
        was trained on them. Later imports skip this patient. This cannot be undone.
      </p>
      {deleteFrozen && (
        <Alert severity="warning">
          This also deletes each frozen model that was trained on this patient: {formatList(frozenModelNames)}. Copies
          that were sent to other sites are not affected.
        </Alert>
      )}
    </Modal>
  );
}

export function RemovePatientButton({ patientId, children }: { patientId: string; children: ReactNode }) {
  const [isDialogOpen, setIsDialogOpen] = useState(false);
  const latestJob = useLatestJob("notes");
  const isRemoving = isJobActive(latestJob) && latestJob?.job.kind === "remove";
  return (
    <>
      <Button variant="ghost" icon={UserX} disabled={isRemoving} onClick={() => setIsDialogOpen(true)}>
        {children}
      </Button>
      {isDialogOpen && <RemovePatientDialog patientId={patientId} onClose={() => setIsDialogOpen(false)} />}
    </>
  );
}
