import { queryCount, type Database } from "../storage/study.ts";

/** Whether any note or stay was imported with a label, or any inpatient stay exists to derive labels from. */
export function hasLabelSource(db: Database): boolean {
  const sql = `
    SELECT EXISTS (SELECT 1 FROM stay WHERE inpatient OR label NOT NULL) OR EXISTS (SELECT 1 FROM note WHERE label NOT NULL)`;
  return queryCount(db, sql) > 0;
}
