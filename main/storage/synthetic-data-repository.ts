import type { Database } from "better-sqlite3";
import { queryCount } from "./database.ts";
import { defineSetting } from "./setting-repository.ts";
import { sampleStudyFlagSerializer } from "./storage-serializers.ts";

/** Every patient id of the sample cohort has this prefix, so the data stays recognizable after an export and an import. */
export const SYNTHETIC_PREFIX = "synthetic-";

/** True in the sample study, whose passphrase is public. */
export const sampleStudySetting = defineSetting("sample", sampleStudyFlagSerializer);

/** Whether any note or stay meets the SQL `condition`. */
function hasMatchingRecord(db: Database, condition: string): boolean {
  return ["note", "stay"].some((table) => queryCount(db, `SELECT EXISTS (SELECT 1 FROM ${table} WHERE ${condition})`));
}

/** Whether the study has at least one patient, and all of its patients are from the sample cohort. */
export function isSyntheticStudy(db: Database): boolean {
  const realPatientCondition = `patient_id IS NULL OR patient_id NOT GLOB '${SYNTHETIC_PREFIX}*'`;
  return hasMatchingRecord(db, "true") && !hasMatchingRecord(db, realPatientCondition);
}
