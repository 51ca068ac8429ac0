// Matches the patient ids in a batch's files to those that the study knows.
import { stripLeadingZeros } from "../../ingest/parsing/cell-values.ts";
import { createPatientLookup, listPatientIds } from "../../ingest/repositories/patient-repository.ts";
import { createRemovalLookup } from "../../ingest/repositories/removal-repository.ts";
import { UserError } from "../../lib/errors.ts";
import { formatCount } from "../../lib/format.ts";
import type { Database } from "../../storage/study.ts";
import { createDropPatientFinder, listDropPatientIds } from "../drops/drop-repository.ts";
import type { ScoreOptions } from "./options.ts";

export interface RecordIds {
  patient_id: string | null;
  encounter_id?: string | null;
  note_id?: string | null;
}

/** A note with no encounter id can have the encounter id as its own. */
function getEncounterKey({ encounter_id, note_id }: RecordIds): string {
  return encounter_id ?? note_id ?? "";
}

/**
 * Maps each of `batchIds` that differs from a study id only in leading zeros to that study id.
 * Excel saves 00123 as 123, which would separate a patient from their history. Throws if there are matches and no `policy`.
 */
export function matchLeadingZeros(
  studyDb: Database,
  batchIds: string[],
  policy: ScoreOptions["leadingZeros"],
): Map<string, string> {
  const studyIdByBatchId = new Map<string, string>();
  const numericIds = batchIds.filter((id) => /^\d/.test(id));
  if (policy === "different" || numericIds.length === 0) return studyIdByBatchId;
  const studyIds = new Set([...listPatientIds(studyDb), ...listDropPatientIds(studyDb)]);
  const unmatchedStudyIds = studyIds.difference(new Set(batchIds));
  const studyIdByUnpaddedId = new Map(Array.from(unmatchedStudyIds, (id) => [stripLeadingZeros(id), id]));
  for (const batchId of numericIds) {
    const studyId = studyIdByUnpaddedId.get(stripLeadingZeros(batchId));
    if (studyId !== undefined && !studyIds.has(batchId)) studyIdByBatchId.set(batchId, studyId);
  }
  if (policy === "same" || studyIdByBatchId.size === 0) return studyIdByBatchId;
  throw new UserError(
    "needs_decision",
    `${formatCount(studyIdByBatchId.size, "patient id differs", "patient ids differ")} from the study's only in leading zeros, as when Excel has saved a file. ` +
      "Choose whether such ids are the same, under Saved mappings and encoding (--leading-zeros same or --leading-zeros different).",
  );
}

/** The predicate is true for a record of a patient who has been removed from the study. */
export function createRemovedPatientPredicate(studyDb: Database): (record: RecordIds) => boolean {
  const findRemoval = createRemovalLookup(studyDb);
  if (!findRemoval) return () => false;
  return (record) => {
    const removals = record.patient_id
      ? [findRemoval("patient", record.patient_id), findRemoval("unpadded", stripLeadingZeros(record.patient_id))]
      : [findRemoval("encounter", getEncounterKey(record)), findRemoval("note", record.note_id ?? "")];
    return removals.some((removal) => removal !== undefined);
  };
}

/** The resolver returns a record's own patient id, or else that of its encounter in the batch, an earlier drop or the study. */
export function createPatientIdResolver(studyDb: Database, stagingDb: Database): (record: RecordIds) => string | null {
  const batchPatients = createPatientLookup(stagingDb);
  const studyPatients = createPatientLookup(studyDb);
  const findDropPatient = createDropPatientFinder(studyDb);
  return (record) =>
    record.patient_id ??
    batchPatients.findByStay(getEncounterKey(record)) ??
    findDropPatient(getEncounterKey(record)) ??
    studyPatients.findByStay(getEncounterKey(record)) ??
    null;
}
