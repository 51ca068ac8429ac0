import { useMutation } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { SAMPLE_PASSPHRASE } from "../../main/pipeline/sample/passphrase.ts";
import { useCloseStudy } from "../app/close-study.tsx";
import { QUEUE_STATE_MESSAGES } from "../app/run-notification.ts";
import { ErrorAlert } from "../components/alert.tsx";
import { Button, Form } from "../components/controls.tsx";
import { useEngine } from "../engine/engine.tsx";
import { getStudyName } from "../lib/paths.ts";
import { PassphraseField } from "./passphrase.tsx";

const HEARTBEAT_THROTTLE_MS = 1000;
const ACTIVITY_EVENTS = ["pointermove", "pointerdown", "keydown", "wheel", "dragover"];

/** Reports user input to the engine, which keeps one idle timer for all windows. */
export function useActivityHeartbeat(): void {
  const { api } = useEngine();
  useEffect(() => {
    let lastSentMs = -Infinity;
    const sendHeartbeat = () => {
      if (performance.now() - lastSentMs < HEARTBEAT_THROTTLE_MS) return;
      lastSentMs = performance.now();
      // EngineProvider reports a lost connection.
      api.security.recordActivity().catch(() => {});
    };
    const controller = new AbortController();
    for (const type of ACTIVITY_EVENTS) {
      addEventListener(type, sendHeartbeat, { signal: controller.signal, passive: true, capture: true });
    }
    return () => controller.abort();
  }, [api]);
}

export function LockScreen({ studyDirectory, onStudyClose }: { studyDirectory: string; onStudyClose: () => void }) {
  const { api, queueState } = useEngine();
  const [passphrase, setPassphrase] = useState("");
  const unlockMutation = useMutation({ mutationFn: () => api.security.unlock(passphrase) });
  const { requestClose, confirmationDialog } = useCloseStudy(onStudyClose);
  const studyName = getStudyName(studyDirectory);
  const hint = studyName === "sample" ? `The sample study’s passphrase is “${SAMPLE_PASSPHRASE}”.` : undefined;
  return (
    <main className="centered">
      <h1>{studyName} is locked</h1>
      <p>{QUEUE_STATE_MESSAGES[queueState] ?? "Enter the passphrase to continue."}</p>
      <Form className="stack" onSubmit={unlockMutation.mutate}>
        <PassphraseField autoFocus hint={hint} value={passphrase} onChange={setPassphrase} />
        <ErrorAlert error={unlockMutation.error} />
        <div className="actions">
          <Button onClick={requestClose}>Close study</Button>
          <Button variant="primary" type="submit" disabled={unlockMutation.isPending}>
            Unlock
          </Button>
        </div>
      </Form>
      {confirmationDialog}
    </main>
  );
}
