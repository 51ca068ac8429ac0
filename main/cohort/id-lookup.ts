// Finds patients and notes by an id that the user typed, ignoring letter case.
import { PatientMergers } from "../ingest/patient-mergers.ts";
import { createPatientLookup } from "../ingest/repositories/patient-repository.ts";
import type { Database } from "../storage/study.ts";
import { createSelectedNoteFinder, getCurrentCohort } from "./cohort-repository.ts";
import { type IdQueries, prepareIdQueries } from "./source-record-repository.ts";

/** Returns the stored patient ids that match `query`, before mergers are applied. */
function matchPatientIds(db: Database, queries: IdQueries, query: string): string[] {
  const patientLookup = createPatientLookup(db);
  return [
    ...queries.findStayPatientIds(query),
    ...queries.findNoteIdsBy("patient_id", query).flatMap((noteId) => patientLookup.findByNote(noteId) ?? []),
    ...queries.findMergedPatientIds(query),
  ];
}

/** Returns the surviving ids of the patients with id `query` or, if none, with such an encounter. An exact match is first. */
export function findPatientIds(db: Database, query: string): string[] {
  const queries = prepareIdQueries(db);
  const matchedIds = matchPatientIds(db, queries, query);
  const patientIds = matchedIds.length > 0 ? matchedIds : queries.findPatientIdsByEncounter(query);
  patientIds.sort((a, b) => Number(b === query) - Number(a === query));
  const mergers = PatientMergers.load(db);
  return [...new Set(patientIds.map((patientId) => mergers.getSurvivingId(patientId)))];
}

function expandAliases(db: Database, patientIds: string[]): string[] {
  if (patientIds.length === 0) return [];
  const mergers = PatientMergers.load(db);
  return [...new Set(patientIds)].flatMap((patientId) => mergers.getAliases(patientId));
}

function findPatientNoteIds(db: Database, queries: IdQueries, patientIds: string[]): string[] {
  const patientLookup = createPatientLookup(db);
  // A note from a file can have the encounter id as its own id, or as its patient id.
  const findEncounterNoteIds = (encounterId: string) =>
    (["encounter_id", "note_id", "patient_id"] as const).flatMap((column) =>
      queries.findNoteIdsBy(column, encounterId),
    );
  const noteIds = patientIds.flatMap((patientId) => [
    ...queries.findNoteIdsBy("patient_id", patientId),
    ...queries.findEncounterIdsByPatient(patientId).flatMap(findEncounterNoteIds),
  ]);
  return noteIds.filter((noteId) => {
    const ownerId = patientLookup.findByNote(noteId);
    return patientIds.some((patientId) => patientId === ownerId);
  });
}

/** Only the cohort's linkage ties a note without an encounter id to an encounter. */
function findLinkedNoteIds(db: Database, encounterIds: string[]): string[] {
  if (encounterIds.length === 0 || !getCurrentCohort(db)) return [];
  const findSelectedNoteIds = createSelectedNoteFinder(db);
  return encounterIds.flatMap((encounterId) =>
    findPatientIds(db, encounterId).flatMap((patientId) => findSelectedNoteIds(patientId, encounterId)),
  );
}

/** Returns the notes of the patient, encounter or note with id `query`, or undefined if nothing has that id. */
export function findNoteIds(db: Database, query: string): string[] | undefined {
  if (!query) return undefined;
  const queries = prepareIdQueries(db);
  const patientIds = expandAliases(db, matchPatientIds(db, queries, query));
  const encounterIds = queries.findStayEncounterIds(query);
  const noteIds = [
    ...findPatientNoteIds(db, queries, patientIds),
    ...findLinkedNoteIds(db, encounterIds),
    ...(["note_id", "encounter_id", "patient_id"] as const).flatMap((column) => queries.findNoteIdsBy(column, query)),
  ];
  const hasMatch = noteIds.length > 0 || patientIds.length > 0 || encounterIds.length > 0;
  return hasMatch ? [...new Set(noteIds)] : undefined;
}
