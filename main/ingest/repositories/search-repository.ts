// The full-text index (search, search_state), and the paged list of notes.
import type { Database } from "../../storage/study.ts";

/** Text IDs only increase, so the index records just the last one that it contains. */
const LAST_INDEXED_ID = "(SELECT last_id FROM search_state)";

export function countUnindexedTexts(db: Database): number {
  return (
    db
      .prepare<[], number>(`SELECT count(DISTINCT body_id) FROM note WHERE body_id > ${LAST_INDEXED_ID}`)
      .pluck()
      .get() ?? 0
  );
}

/** Returns a function that indexes the next `batchSize` texts in one transaction. It returns false if none was left. */
export function createBatchIndexer(db: Database, batchSize: number): () => boolean {
  const selectBatchEnd = db
    .prepare<{ batchSize: number }, number | null>(
      `SELECT max(body_id) FROM (
         SELECT DISTINCT body_id FROM note WHERE body_id > ${LAST_INDEXED_ID} ORDER BY body_id LIMIT :batchSize)`,
    )
    .pluck();
  const insertTexts = db.prepare(
    `INSERT INTO search (rowid, text) SELECT id, text FROM body_text WHERE id > ${LAST_INDEXED_ID} AND id <= :lastId`,
  );
  const updateState = db.prepare("UPDATE search_state SET last_id = :lastId");
  const indexThrough = db.transaction((lastId: number) => {
    insertTexts.run({ lastId });
    updateState.run({ lastId });
  });
  return () => {
    const lastId = selectBatchEnd.get({ batchSize });
    if (!lastId) return false;
    indexThrough(lastId);
    return true;
  };
}

export interface NotePageQuery {
  /** The last note of the previous page; "" for the first page. */
  afterNoteId: string;
  limit: number;
  /** Lists only these notes. Takes precedence over `searchQuery`. */
  noteIds: string[] | undefined;
  /** Lists only the notes that match this FTS5 query. */
  searchQuery: string | undefined;
  /** Lists only the notes that have a summary with this configuration. */
  summaryConfigId: number | undefined;
}

const HAS_SUMMARY = `(:summaryConfigId IS NULL OR EXISTS (
  SELECT 1 FROM summary
  WHERE body_id = (SELECT body_id FROM read_note WHERE note_id = note.note_id) AND recipe_id = :summaryConfigId))`;
const AFTER_TEXT_ID = "coalesce((SELECT body_id FROM note WHERE note_id = :afterNoteId), 0)";

function buildNotePageSql({ noteIds, searchQuery }: NotePageQuery): string {
  if (searchQuery && !noteIds) {
    // Paging in the index's order makes a common word as cheap as a rare one.
    return `
      SELECT note_id FROM search CROSS JOIN note ON body_id = search.rowid
      WHERE search MATCH :searchQuery AND search.rowid >= ${AFTER_TEXT_ID}
        AND (body_id > ${AFTER_TEXT_ID} OR note_id > :afterNoteId) AND ${HAS_SUMMARY}
      ORDER BY search.rowid LIMIT :limit`;
  }
  const idCondition = noteIds ? "note_id IN (SELECT value FROM json_each(:noteIds))" : "true";
  return `SELECT note_id FROM note WHERE ${idCondition} AND note_id > :afterNoteId AND ${HAS_SUMMARY} ORDER BY note_id LIMIT :limit`;
}

export function listNotePage(db: Database, query: NotePageQuery): { note_id: string }[] {
  return db
    .prepare<object, { note_id: string }>(buildNotePageSql(query))
    .all({ ...query, noteIds: JSON.stringify(query.noteIds ?? []) });
}
