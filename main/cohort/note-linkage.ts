// Record linkage of notes to stays: by encounter id if there is one, and otherwise by patient and date.
import { toEpochDay } from "../lib/calendar.ts";
import { compareStrings } from "../lib/compare-strings.ts";
import type { DatedStay } from "./episodes.ts";
import type { FiledNote } from "./note-selection.ts";

export interface LinkableNote extends FiledNote {
  patient_id: string | null;
  encounter_id: string | null;
}

export interface NoteLinks<Note> {
  notesByEncounter: Map<string, Note[]>;
  unlinked: Note[];
  /** Notes that match several stays, each with up to `MAX_CANDIDATE_STAYS` of them. They are never linked by guessing. */
  ambiguous: { note: Note; stays: DatedStay[] }[];
}

const MAX_CANDIDATE_STAYS = 3;

/** Returns the number of `sortedValues` that are at most `limit`. */
function countAtMost(sortedValues: number[], limit: number): number {
  let low = 0;
  let high = sortedValues.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sortedValues[middle]! <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

type DateMatcher = (note: FiledNote) => DatedStay[];

/** Returns a function that finds the candidates among one patient's stays for a note without an encounter id. */
function createDateMatcher(patientStays: DatedStay[], cutoffDays: number): DateMatcher {
  const sortedStays = patientStays.toSorted((a, b) => compareStrings(a.admitted, b.admitted));
  const admissionDays = sortedStays.map(({ admitted }) => toEpochDay(admitted));
  const getLastFilingDay = ({ admitted, discharged }: DatedStay) => {
    if (discharged) return toEpochDay(discharged) + cutoffDays;
    // A stay without a discharge ends when the patient is admitted on a later day.
    return (admissionDays[countAtMost(admissionDays, toEpochDay(admitted))] ?? Infinity) - 1;
  };

  let candidates: { stay: DatedStay; lastFilingDay: number }[] = [];
  // Entry k holds those of the first k stays that have the latest filing days, in descending order.
  const candidatesByStayCount = [candidates];
  for (const stay of sortedStays) {
    candidates = [{ stay, lastFilingDay: getLastFilingDay(stay) }, ...candidates]
      // The difference of two infinite days is NaN.
      .sort((a, b) => b.lastFilingDay - a.lastFilingDay || 0)
      .slice(0, MAX_CANDIDATE_STAYS);
    candidatesByStayCount.push(candidates);
  }

  return ({ filed, written }) => {
    const time = filed ?? written;
    if (time === null) return sortedStays.slice(0, MAX_CANDIDATE_STAYS);
    const day = toEpochDay(time);
    const started = candidatesByStayCount[countAtMost(admissionDays, day)] ?? [];
    const matches = started.filter(({ lastFilingDay }) => day <= lastFilingDay);
    // A note that is past every cutoff is a late note of the most recent stay.
    return (matches.length > 0 ? matches.toReversed() : started.slice(0, 1)).map(({ stay }) => stay);
  };
}

/** `cutoffDays` is how long after its discharge a stay still matches a note by date. */
export function linkNotes<Note extends LinkableNote>(
  stays: DatedStay[],
  notes: Note[],
  cutoffDays: number,
): NoteLinks<Note> {
  const stayByEncounter = new Map(stays.map((stay) => [stay.encounter_id, stay]));
  const staysByPatient = Map.groupBy(stays, (stay) => stay.patient_id);
  const dateMatchers = new Map<string, DateMatcher>();

  // A note's id is its file's path, and a file or one of its directories is often named after the encounter.
  const findStayById = ({ note_id, patient_id, encounter_id }: Note): DatedStay | undefined => {
    if (patient_id === null) return stayByEncounter.get(encounter_id ?? note_id);
    const encounterId =
      encounter_id ??
      note_id
        .split("/")
        .slice(0, -1)
        .findLast((directory) => stayByEncounter.has(directory));
    const stay = encounterId === undefined ? undefined : stayByEncounter.get(encounterId);
    if (stay?.patient_id === patient_id) return stay;
    // The import takes a directory's name for a patient id, but here it is an encounter id.
    const isEncounterDirectory = encounter_id === null && patient_id === encounterId && !staysByPatient.has(patient_id);
    return isEncounterDirectory ? stay : undefined;
  };

  const findCandidateStays = (note: Note): DatedStay[] => {
    const stay = findStayById(note);
    if (stay) return [stay];
    if (note.encounter_id !== null || note.patient_id === null) return [];
    const patientStays = staysByPatient.get(note.patient_id);
    if (!patientStays) return [];
    const matchByDate = dateMatchers.getOrInsertComputed(note.patient_id, () =>
      createDateMatcher(patientStays, cutoffDays),
    );
    return matchByDate(note);
  };

  const links: NoteLinks<Note> = { notesByEncounter: new Map(), unlinked: [], ambiguous: [] };
  for (const note of notes) {
    const candidates = findCandidateStays(note);
    const [stay] = candidates;
    if (!stay) links.unlinked.push(note);
    else if (candidates.length > 1) links.ambiguous.push({ note, stays: candidates });
    else links.notesByEncounter.getOrInsert(stay.encounter_id, []).push(note);
  }
  return links;
}
