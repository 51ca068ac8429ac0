import type { ProgressReporter } from "../lib/progress.ts";
import type { Database } from "../storage/study.ts";
import type { IndexNotesResult } from "./import-result.ts";
import { countUnindexedTexts, createBatchIndexer } from "./repositories/search-repository.ts";

/** Texts per transaction. */
const BATCH_SIZE = 1000;

/** Updates the full-text index. That takes several times as long as an import, so it is a separate job that the first search starts. */
export async function indexNotes(db: Database, progress: ProgressReporter): Promise<IndexNotesResult> {
  const indexedCount = countUnindexedTexts(db);
  const indexNextBatch = createBatchIndexer(db, BATCH_SIZE);
  progress.startPhase("Building the search index", indexedCount);
  while (indexNextBatch()) await progress.advance(BATCH_SIZE);
  return { indexedCount };
}

/**
 * Returns an FTS5 query for notes that contain every word of `searchText`, or undefined if it has no words. Each word is
 * quoted, so that none is read as an operator. A trailing * makes a prefix query.
 */
export function buildSearchQuery(searchText: string): string | undefined {
  return searchText
    .match(/[\p{L}\p{N}]+\*?/gu)
    ?.map((word) => word.replace(/[^*]+/, '"$&"'))
    .join(" ");
}
