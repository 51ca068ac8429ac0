// Queries on the staging database: an in-memory database with the study's schema, into which a batch's files are imported.
import type { Database } from "../../storage/study.ts";

/** A summary that does not depend on the ids of one database. */
export interface StagedSummary {
  configHash: string;
  qualityFlag: string | null;
  /** 1 if the note exceeded the context and was summarized in chunks, and otherwise 0. */
  isChunked: number;
  text: string;
}

/** Whether the files have a table of encounters, even if none of those is an inpatient stay. */
export function hasEncounterTable(stagingDb: Database): boolean {
  return stagingDb.prepare("SELECT 1 FROM stay WHERE inpatient NOT NULL LIMIT 1").get() !== undefined;
}

export function createStagedSummaryReader(stagingDb: Database): (bodyId: number) => StagedSummary[] {
  const select = stagingDb.prepare<{ bodyId: number }, StagedSummary>(`
    SELECT recipe.digest AS configHash, flaw AS qualityFlag, in_parts AS isChunked, text
    FROM summary JOIN recipe ON recipe.id = recipe_id WHERE body_id = :bodyId`);
  return (bodyId) => select.all({ bodyId });
}

/** The writer ignores a summary whose `configHash` the database does not have. */
export function createStagedSummaryWriter(stagingDb: Database): (bodyId: number, summary: StagedSummary) => void {
  const insert = stagingDb.prepare(`
    REPLACE INTO summary (body_id, recipe_id, flaw, in_parts, text)
    SELECT :bodyId, id, :qualityFlag, :isChunked, :text FROM recipe WHERE digest = :configHash`);
  return (bodyId, summary) => void insert.run({ ...summary, bodyId });
}
