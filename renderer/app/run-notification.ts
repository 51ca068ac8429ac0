import { useEffect, useRef } from "react";
import type { QueueState } from "../../main/jobs/queue.ts";
import { desktop } from "../engine/desktop.ts";
import { useEngine } from "../engine/engine.tsx";

/** These contain no study data, so they are safe on the lock screen and in system notifications. */
export const QUEUE_STATE_MESSAGES: Partial<Record<QueueState, string>> = {
  running: "The run continues in the background.",
  done: "The run has finished.",
  failed: "The run has failed.",
};

/** Shows a system notification when the job queue finishes or fails. */
export function useRunNotification(): void {
  const { queueState } = useEngine();
  const previousStateRef = useRef(queueState);
  useEffect(() => {
    const hasEnded = previousStateRef.current === "running" && queueState !== "running";
    const message = QUEUE_STATE_MESSAGES[queueState];
    if (hasEnded && message) desktop.showNotification?.(message);
    previousStateRef.current = queueState;
  }, [queueState]);
}
