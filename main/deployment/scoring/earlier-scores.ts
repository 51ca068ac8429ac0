// Relates a discharge to the rows that its patient has on earlier lists.
import type { PatientMergers } from "../../ingest/patient-mergers.ts";
import type { Database } from "../../storage/study.ts";
import { createPatientRowReader, type EarlierRow } from "./batch-repository.ts";
import type { BatchRowIdentity } from "./batch-row.ts";

export interface EarlierScores {
  /** The rows of the same discharge, latest first. */
  sameDischargeRows: EarlierRow[];
  /** The latest list that included another discharge of the patient. */
  previousListNumber: number | null;
}

export type EarlierScoreFinder = (row: BatchRowIdentity) => EarlierScores;

function isSameDischarge(first: BatchRowIdentity, second: BatchRowIdentity): boolean {
  if (first.encounter_id !== null && second.encounter_id !== null) return first.encounter_id === second.encounter_id;
  return first.note_id !== null && first.note_id === second.note_id;
}

/** The finder ignores the list `correctedNumber`, which is about to be replaced. */
export function createEarlierScoreFinder(
  db: Database,
  mergers: PatientMergers,
  correctedNumber?: number,
): EarlierScoreFinder {
  const readRows = createPatientRowReader(db);
  const rowsByPatient = new Map<string, EarlierRow[]>();
  const listRows = (patientId: string) =>
    readRows(mergers.getAliases(patientId)).filter(({ listNumber }) => listNumber !== correctedNumber);
  return (row) => {
    // A note without a patient id is identified only by its file name, which another note can reuse.
    const patientId = row.patient_id === row.note_id && row.encounter_id === null ? null : row.patient_id;
    const patientRows = patientId === null ? [] : rowsByPatient.getOrInsertComputed(patientId, listRows);
    const previousRow = patientRows.find((earlierRow) => earlierRow.wasListed && !isSameDischarge(earlierRow, row));
    return {
      sameDischargeRows: patientRows.filter((earlierRow) => isSameDischarge(earlierRow, row)),
      previousListNumber: previousRow?.listNumber ?? null,
    };
  };
}
