import type { CohortNote, InpatientStay } from "../../cohort/assemble.ts";
import { linkNotes } from "../../cohort/note-linkage.ts";
import type { CohortRules } from "../../cohort/rules.ts";
import { type Timestamp, toEpochDay } from "../../lib/calendar.ts";
import type { ScoringInput } from "./scoring-input.ts";

export interface BatchLinks {
  stayByNote: Map<CohortNote, InpatientStay>;
  /** The notes that match several stays. */
  ambiguousNotes: Set<CohortNote>;
}

export function getNoteTime({ filed, written }: CohortNote): Timestamp | null {
  return filed ?? written;
}

/**
 * Links notes to stays as the cohort does, but more strictly, so that a new note never gets an old stay's history:
 * without an encounter id, a note needs a date close to the discharge, or a stay that is in the same batch.
 */
export function linkBatchNotes(
  { notes, stays, batchStays }: ScoringInput,
  { noteCutoff, window }: CohortRules,
): BatchLinks {
  const hasOnlyPatientId = (note: CohortNote) => !note.encounter_id && note.patient_id && !getNoteTime(note);
  function isPlausibleLink(note: CohortNote, stay: InpatientStay): boolean {
    const noteTime = getNoteTime(note);
    if (note.encounter_id || !noteTime) return true;
    // An open stay in the study may have ended without a later import recording that.
    if (!stay.discharged) return batchStays.has(stay);
    const maxDelayDays = batchStays.has(stay) ? Math.max(window, noteCutoff) : noteCutoff;
    return toEpochDay(noteTime) - toEpochDay(stay.discharged) <= maxDelayDays;
  }

  const stayByEncounterId = new Map(stays.map((stay) => [stay.encounter_id, stay]));
  const links: BatchLinks = { stayByNote: new Map(), ambiguousNotes: new Set() };
  function addLink(note: CohortNote, encounterIds: string[]): void {
    const [stay, ...otherStays] = encounterIds
      .flatMap((encounterId) => stayByEncounterId.get(encounterId) ?? [])
      .filter((candidate) => isPlausibleLink(note, candidate));
    if (otherStays.length > 0) links.ambiguousNotes.add(note);
    else if (stay) links.stayByNote.set(note, stay);
  }

  const locatableNotes = notes.filter((note) => !hasOnlyPatientId(note));
  for (const { notesByEncounter, ambiguous } of [
    linkNotes(stays, locatableNotes, noteCutoff),
    linkNotes([...batchStays], notes.filter(hasOnlyPatientId), noteCutoff),
  ]) {
    for (const [encounterId, stayNotes] of notesByEncounter) for (const note of stayNotes) addLink(note, [encounterId]);
    for (const { note, stays: candidates } of ambiguous) {
      const encounterIds = candidates.map(({ encounter_id }) => encounter_id);
      addLink(note, encounterIds);
    }
  }
  return links;
}
