import { useState } from "react";
import { Modal } from "../components/modal.tsx";
import { useShellEvents } from "../engine/desktop.ts";
import { useEngine } from "../engine/engine.tsx";
import { clearRoute } from "./route.ts";

/**
 * Handles Close study, from a button or the application menu. If a job is running, it asks for confirmation first.
 * The caller must render `confirmationDialog`.
 */
export function useCloseStudy(onClose: () => void) {
  const { api, isBusy } = useEngine();
  const [isConfirming, setIsConfirming] = useState(false);
  const closeStudy = () => {
    clearRoute();
    onClose();
    void api.studies.close();
  };
  const requestClose = () => (isBusy ? setIsConfirming(true) : closeStudy());
  useShellEvents({ "close-study": requestClose });
  const confirmationDialog = isConfirming && (
    <Modal
      title="Stop the job and close?"
      confirmLabel="Stop and close"
      onConfirm={closeStudy}
      onClose={() => setIsConfirming(false)}
    >
      <p>Progress is saved. You can resume the next time you open the study.</p>
    </Modal>
  );
  return { requestClose, confirmationDialog };
}
