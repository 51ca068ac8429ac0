// The tables `summary`, `recipe` and `recipe_alias`. A `recipe` row holds the hash of one aspect's summary config, and its id is called
// a config id. A summary is keyed by its text's `body_id` and its config id, and `flaw` holds its quality flag.
import { dataRevisionSetting } from "../ingest/repositories/record-repository.ts";
import { hashJson } from "../lib/hash.ts";
import { defineDerivedSetting } from "../storage/derived-setting.ts";
import type { Database } from "../storage/study.ts";
import type { Aspect, Prompts } from "./prompts.ts";
import { type QualityFlag, SUMMARY_FLAG_DESCRIPTIONS, type SummaryFlag } from "./quality-flags.ts";
import { summarySetSerializer } from "./summarize-serializers.ts";
import type { Summary } from "./summarizer.ts";

/** Identifies the summaries that one summarizer produces for one set of prompts. */
export interface SummarySet {
  /** "extractive", the model's path, or the server's URL. */
  summarizer: string;
  /** The server's URL, or null for a local summarizer. */
  server: string | null;
  name: string;
  checksum: string;
  device: string;
  maxTokens: number;
  prompts: Prompts;
  /** One for each of `prompts.aspects`. */
  configIds: number[];
  /** The total time that jobs have spent on these summaries. */
  elapsedSeconds: number;
}

/** The summaries that the study uses. Those of other configs stay stored, and are reused if the user switches back. */
export const currentSummarySet = defineDerivedSetting("summarizing", summarySetSerializer, (db) => ({
  data: dataRevisionSetting.read(db),
}));

export function listAspectConfigs({ prompts, configIds }: SummarySet): { aspect: Aspect; configId: number }[] {
  return prompts.aspects.map((aspect, index) => ({ aspect, configId: configIds[index]! }));
}

/** Returns the id of the hash of `hashedValues`, which must be everything that the keyed output depends on. */
export function getOrCreateConfigId(db: Database, ...hashedValues: unknown[]): number {
  return db
    .prepare<{ configHash: string }, number>(
      "INSERT INTO recipe (digest) VALUES (:configHash) ON CONFLICT DO UPDATE SET id = id RETURNING id",
    )
    .pluck()
    .get({ configHash: hashJson(...hashedValues) })!;
}

/** Makes `aliasHash` a second key of the config, or moves it there. */
export function saveConfigAlias(db: Database, aliasHash: string, configId: number): void {
  db.prepare("REPLACE INTO recipe_alias (digest, recipe_id) VALUES (:aliasHash, :configId)").run({
    aliasHash,
    configId,
  });
}

export function findAliasedConfigId(db: Database, aliasHash: string): number | undefined {
  const sql = "SELECT recipe_id FROM recipe_alias WHERE digest = :aliasHash";
  return db.prepare<{ aliasHash: string }, number>(sql).pluck().get({ aliasHash });
}

/** Returns the set's aspects, each with the hash of its config. */
export function listHashedAspects(db: Database, summarySet: SummarySet): (Aspect & { configHash: string })[] {
  const select = db.prepare<{ configId: number }, string>("SELECT digest FROM recipe WHERE id = :configId").pluck();
  return listAspectConfigs(summarySet).map(({ aspect, configId }) => ({
    ...aspect,
    configHash: select.get({ configId })!,
  }));
}

/** Returns a query for the `body_id` of each text that has a successful summary for every aspect of the set. */
export function buildSummarizedBodyIdsSql({ configIds }: SummarySet): string {
  return `
    SELECT body_id FROM summary WHERE recipe_id IN (${configIds.join()}) AND flaw IS NOT 'set_aside'
    GROUP BY body_id HAVING count(*) = ${configIds.length}`;
}

/** Returns an expression for the id of a note whose original or redacted text is `bodyIdSql`. It is NULL without one. */
export function buildNoteIdLookupSql(bodyIdSql: string): string {
  return `coalesce(
    (SELECT min(note_id) FROM note WHERE note.body_id = ${bodyIdSql}),
    (SELECT min(note_id) FROM cut_body CROSS JOIN note ON note.body_id = source_id CROSS JOIN cohort USING (note_id)
      WHERE cut_body.body_id = ${bodyIdSql} AND cohort.body_id = ${bodyIdSql}))`;
}

/** Returns a query for `note_id` and `body_id`: of the eligible notes if the cohort has labels, and else of all notes. */
export function buildNotesToSummarizeSql(hasLabels: boolean): string {
  return hasLabels
    ? "SELECT note_id, body_id FROM cohort WHERE excluded IS NULL"
    : "SELECT note_id, body_id FROM read_note WHERE body_id IS NOT NULL";
}

export interface NoteToSummarize {
  note_id: string;
  body_id: number;
  /** In characters. */
  length: number;
}

export function listNotesToSummarize(db: Database, hasLabels: boolean): NoteToSummarize[] {
  return db
    .prepare<[], NoteToSummarize>(`
      SELECT selected.note_id, selected.body_id, length
      FROM (${buildNotesToSummarizeSql(hasLabels)}) AS selected JOIN note USING (note_id)`)
    .all();
}

/** Returns the id of the text that models read for this note, which is the redacted one if there is one. */
export function findModelInputBodyId(db: Database, noteId: string): number | undefined {
  const select = db.prepare<{ noteId: string }, number | null>("SELECT body_id FROM read_note WHERE note_id = :noteId");
  return select.pluck().get({ noteId }) ?? undefined;
}

/** Returns the set's aspects, each with the ids of the texts that have a summary for it. */
export function listSummarizedBodyIds(
  db: Database,
  summarySet: SummarySet,
  { includeFailed }: { includeFailed: boolean },
): { aspect: Aspect; bodyIds: Set<number> }[] {
  const failureFilter = includeFailed ? "" : "AND flaw IS NOT 'set_aside'";
  const select = db
    .prepare<{ configId: number }, number>(`SELECT body_id FROM summary WHERE recipe_id = :configId ${failureFilter}`)
    .pluck();
  return listAspectConfigs(summarySet).map(({ aspect, configId }) => ({
    aspect,
    bodyIds: new Set(select.all({ configId })),
  }));
}

export interface SummaryRecord {
  text: string;
  qualityFlag: QualityFlag | null;
  isChunked: 0 | 1;
}

export function createSummaryReader(db: Database): (bodyId: number, configId: number) => SummaryRecord | undefined {
  const select = db.prepare<{ bodyId: number; configId: number }, SummaryRecord>(`
    SELECT text, flaw AS qualityFlag, in_parts AS isChunked FROM summary
    WHERE body_id = :bodyId AND recipe_id = :configId`);
  return (bodyId, configId) => select.get({ bodyId, configId });
}

/** The returned function replaces any summary with the same key. */
export function createSummarySaver(db: Database): (bodyId: number, configId: number, summary: Summary) => void {
  const replace = db.prepare(`
    REPLACE INTO summary (body_id, recipe_id, flaw, in_parts, text)
    VALUES (:bodyId, :configId, :qualityFlag, :isChunked, :text)`);
  return (bodyId, configId, { text, qualityFlag, isChunked = false }) =>
    void replace.run({ bodyId, configId, qualityFlag, isChunked: Number(isChunked), text });
}

/** Counts the set's summaries with each flag that occurs. Texts that no longer belong to a note are ignored. */
export function countQualityFlags(
  db: Database,
  { configIds }: SummarySet,
): { flag: SummaryFlag; description: string; count: number }[] {
  const prepareCount = (condition: string) =>
    db
      .prepare<{ flag?: SummaryFlag }, number>(`
        SELECT count(*) FROM summary
        WHERE recipe_id IN (${configIds.join()}) AND ${condition} AND ${buildNoteIdLookupSql("summary.body_id")} NOT NULL`)
      .pluck();
  const countFlagged = prepareCount("flaw = :flag");
  const countChunked = prepareCount("in_parts");
  return (Object.keys(SUMMARY_FLAG_DESCRIPTIONS) as SummaryFlag[]).flatMap((flag) => {
    const count = flag === "chunked" ? countChunked.get({}) : countFlagged.get({ flag });
    return count ? [{ flag, description: SUMMARY_FLAG_DESCRIPTIONS[flag], count }] : [];
  });
}

export interface AspectFlagCounts {
  aspect: string;
  summaryCount: number;
  /** Only the flags that occur. */
  flagCounts: { flag: QualityFlag; count: number }[];
}

/** Counts each aspect's summaries and quality flags. Texts that no longer belong to a note are ignored. */
export function countFlagsByAspect(db: Database, summarySet: SummarySet): AspectFlagCounts[] {
  const select = db.prepare<{ configId: number }, { flag: QualityFlag | null; count: number }>(`
    SELECT flaw AS flag, count(*) AS count FROM summary
    WHERE recipe_id = :configId AND ${buildNoteIdLookupSql("summary.body_id")} NOT NULL
    GROUP BY flaw`);
  return listAspectConfigs(summarySet).map(({ aspect, configId }) => {
    const rows = select.all({ configId });
    return {
      aspect: aspect.name,
      summaryCount: rows.reduce((total, { count }) => total + count, 0),
      flagCounts: rows.flatMap(({ flag, count }) => (flag === null ? [] : [{ flag, count }])),
    };
  });
}
