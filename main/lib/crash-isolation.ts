// Finds the note that crashes a native library: the notes that were in flight at a crash are retried one at a time.
import { workerEvents } from "./worker-events.ts";

/** The texts that a worker is processing, saved for the worker that replaces it after a crash. */
export interface InFlightState {
  bodyIds: number[];
  /** Whether a suspect is being retried in isolation. */
  isIsolated: boolean;
}

export interface CrashRecoveryPlan<Item> {
  /** Crashed a worker twice, the second time in isolation. The caller must record these as skipped. */
  crashingItems: Item[];
  /** To process in this order: each suspect in isolation, and then all other items. */
  groups: { items: Item[]; isIsolated: boolean }[];
}

/** `lastState` is what the crashed worker saved last, or undefined if no worker of this job has crashed. */
export function planCrashRecovery<Item>(
  items: Item[],
  getBodyId: (item: Item) => number,
  lastState: InFlightState | undefined,
): CrashRecoveryPlan<Item> {
  const inFlightIds = new Set(lastState?.bodyIds);
  const { suspects = [], others = [] } = Object.groupBy(items, (item) =>
    inFlightIds.has(getBodyId(item)) ? "suspects" : "others",
  );
  const crashingItems = lastState?.isIsolated ? suspects.splice(0) : [];
  if (crashingItems.length > 0) workerEvents.emit("event", { kind: "noteIsolated" });
  return {
    crashingItems,
    groups: [...suspects.map((item) => ({ items: [item], isIsolated: true })), { items: others, isIsolated: false }],
  };
}
