// An encoder scores through native code, so a note can crash the worker even after it has been summarized.
import type { NoteFeatures } from "../../classify/features.ts";
import { type CrashRecoveryPlan, planCrashRecovery } from "../../lib/crash-isolation.ts";
import { hashToFraction } from "../../lib/hash.ts";
import type { Database } from "../../storage/study.ts";
import { scoringCrashStateSetting } from "./checkpoint-repository.ts";

export interface ScoringPlan<Note> {
  /** The notes that have crashed the classifier twice. */
  skippedNotes: Note[];
  /** The other notes, in the order of scoring. No group is empty. */
  groups: CrashRecoveryPlan<Note>["groups"];
  /** Call it before scoring `notes`, and with an empty list while no note is being scored. */
  saveInFlight: (notes: Note[], isIsolated: boolean) => void;
}

/** Returns a 48-bit integer that identifies the text in every worker, which a body id of the staging database does not. */
function computeTextId({ getText }: NoteFeatures): number {
  return hashToFraction(getText("full")) * 2 ** 48;
}

/** After a crash, the notes that were in flight are retried one at a time, before the others. */
export function planScoring<Note extends NoteFeatures>(
  db: Database,
  notes: Note[],
  crashCount: number,
): ScoringPlan<Note> {
  const textIds = new Map<Note, number>();
  const getTextId = (note: Note) => textIds.getOrInsertComputed(note, computeTextId);
  const lastState = crashCount > 0 ? scoringCrashStateSetting.read(db) : undefined;
  const { skipped = [], pending = [] } = Object.groupBy(notes, (note) =>
    lastState?.skippedIds.includes(getTextId(note)) ? "skipped" : "pending",
  );
  const { crashingItems, groups } = planCrashRecovery(pending, getTextId, lastState);
  const skippedNotes = [...skipped, ...crashingItems];
  const skippedIds = skippedNotes.map(getTextId);
  return {
    skippedNotes,
    groups: groups.filter(({ items }) => items.length > 0),
    saveInFlight: (inFlightNotes, isIsolated) =>
      scoringCrashStateSetting.write(db, { bodyIds: inFlightNotes.map(getTextId), isIsolated, skippedIds }),
  };
}
