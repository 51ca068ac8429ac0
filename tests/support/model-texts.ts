import type { StageRunner } from "./stage-runner.ts";

/** Returns the texts that models read, by note id. */
export function readModelTexts({ db }: StageRunner): Map<string, string> {
  const sql = "SELECT note_id, text FROM cohort JOIN body_text ON id = body_id WHERE excluded IS NULL";
  return new Map(db.prepare<[], [string, string]>(sql).raw().all());
}
