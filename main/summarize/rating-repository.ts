// The table `rating`: the user's rating of a summary, by text and summary config.
import type { Database } from "../storage/study.ts";
import type { SummaryRating } from "./rating-labels.ts";
import { buildNoteIdLookupSql, listAspectConfigs, type SummarySet } from "./summary-repository.ts";

const RATING_SAMPLE_SIZE = 20;
const CANDIDATE_GROWTH_FACTOR = 10;
const NO_LIMIT = -1;

export function findRating(db: Database, bodyId: number, configId: number): SummaryRating | undefined {
  return db
    .prepare<{ bodyId: number; configId: number }, SummaryRating>(
      "SELECT verdict FROM rating WHERE body_id = :bodyId AND recipe_id = :configId",
    )
    .pluck()
    .get({ bodyId, configId });
}

export function saveRating(db: Database, bodyId: number, configId: number, rating: SummaryRating): void {
  const sql = "REPLACE INTO rating (body_id, recipe_id, verdict) VALUES (:bodyId, :configId, :rating)";
  db.prepare(sql).run({ bodyId, configId, rating });
}

/** Returns a function that lists the first `limit` texts of `bodyIdsSql` in a fixed pseudorandom order. */
function prepareSampleQuery(db: Database, bodyIdsSql: string) {
  // The sort key is Knuth's multiplicative hash of the id.
  const select = db.prepare<{ limit: number }, { noteId: string | null; sortKey: number }>(`
    SELECT ${buildNoteIdLookupSql("sampled.body_id")} AS noteId, sortKey FROM (
      SELECT body_id, body_id * 2654435761 % 4294967296 AS sortKey FROM (${bodyIdsSql}) ORDER BY sortKey LIMIT :limit
    ) AS sampled
    ORDER BY sortKey`);
  return (limit: number) => select.all({ limit });
}

/** Returns the ids of the notes to rate: all that have a rating, padded with a sample that the user cannot influence. */
export function selectRatingSample(db: Database, { configIds }: SummarySet): string[] {
  const ratedSql = `SELECT DISTINCT body_id FROM rating WHERE recipe_id IN (${configIds.join()})`;
  const ratedTexts = prepareSampleQuery(db, ratedSql)(NO_LIMIT);
  const sampleSize = Math.max(RATING_SAMPLE_SIZE, ratedTexts.filter(({ noteId }) => noteId !== null).length);
  const summarizedSql = `SELECT body_id FROM summary WHERE recipe_id = ${configIds[0]} AND flaw IS NOT 'set_aside'`;
  const listCandidates = prepareSampleQuery(db, summarizedSql);
  // A later import can leave a text without a note. That is rare, and a lookup for every text would be slow.
  for (let limit = CANDIDATE_GROWTH_FACTOR * RATING_SAMPLE_SIZE; ; limit *= CANDIDATE_GROWTH_FACTOR) {
    const candidates = listCandidates(limit);
    const sortKeys = new Map<string, number>();
    for (const { noteId, sortKey } of [...ratedTexts, ...candidates])
      if (noteId !== null) sortKeys.set(noteId, sortKey);
    if (sortKeys.size < RATING_SAMPLE_SIZE && candidates.length === limit) continue;
    return [...sortKeys]
      .slice(0, sampleSize)
      .sort(([, firstKey], [, secondKey]) => firstKey - secondKey)
      .map(([noteId]) => noteId);
  }
}

/** Counts the ratings of each aspect that has any. Ratings of texts that no longer belong to a note are ignored. */
export function countRatings(
  db: Database,
  summarySet: SummarySet,
): { aspect: string; counts: Record<SummaryRating, number> }[] {
  const select = db
    .prepare<{ configId: number }, [SummaryRating, number]>(`
      SELECT verdict, count(*) FROM rating
      WHERE recipe_id = :configId AND ${buildNoteIdLookupSql("rating.body_id")} NOT NULL
      GROUP BY verdict`)
    .raw();
  return listAspectConfigs(summarySet).flatMap(({ aspect, configId }) => {
    const rows = select.all({ configId });
    if (rows.length === 0) return [];
    return [{ aspect: aspect.name, counts: { faithful: 0, minor: 0, major: 0, ...Object.fromEntries(rows) } }];
  });
}
