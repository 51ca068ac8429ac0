// Queries for the site prefixes in the IDs of the current records.
import type { Database } from "../../storage/study.ts";
import { PREFIX_SEPARATOR } from "../import-options.ts";

const ID_QUERIES = {
  patient:
    "SELECT patient_id AS id FROM person UNION ALL SELECT patient_id FROM stay UNION ALL SELECT patient_id FROM note",
  encounter:
    "SELECT encounter_id AS id FROM stay UNION ALL SELECT encounter_id FROM diagnosis UNION ALL SELECT encounter_id FROM note",
  note: "SELECT note_id AS id FROM note",
};
export type IdKind = keyof typeof ID_QUERIES;

export interface PrefixUsage {
  prefix: string;
  /** 1 if any patient ID of its stays and notes has it too. */
  hasPrefixedPatients: number;
}

/** Returns the IDs that contain `PREFIX_SEPARATOR`. */
export function listIdsWithSeparator(db: Database, kind: IdKind): string[] {
  return db
    .prepare<{ separator: string }, string>(`SELECT id FROM (${ID_QUERIES[kind]}) WHERE instr(id, :separator)`)
    .pluck()
    .all({ separator: PREFIX_SEPARATOR });
}

/** Returns the prefixes of the stays and notes that have a patient. The time in a generated encounter ID is no prefix. */
export function listPrefixUsages(db: Database): PrefixUsage[] {
  return db
    .prepare<{ separator: string }, PrefixUsage>(
      `SELECT prefix, max(instr(patient_id, prefix || :separator) = 1) AS hasPrefixedPatients
       FROM (SELECT substr(id, 1, instr(id, :separator) - 1) AS prefix, patient_id
             FROM (SELECT encounter_id AS id, patient_id FROM stay UNION ALL SELECT note_id, patient_id FROM note))
       WHERE prefix != '' AND NOT instr(prefix, ' ') AND patient_id NOT NULL GROUP BY prefix`,
    )
    .all({ separator: PREFIX_SEPARATOR });
}
