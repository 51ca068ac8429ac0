// Format 3: each run becomes a model with a spec, and derived settings get input hashes.
// The types and object literals here are the stored shapes of formats 2 and 3. Their keys and key order must never change.
import { randomUUID } from "node:crypto";
import type { Database } from "better-sqlite3";
import { UserError } from "../../lib/errors.ts";
import { hashJson } from "../../lib/hash.ts";
import { EncryptedFileStore, type StudyCredentials } from "../encrypted-file-store.ts";

const NEW_TABLES_SQL = `
  -- The notes that a site's models were trained and tested on, at the time of training.
  CREATE TABLE dataset (id INTEGER PRIMARY KEY AUTOINCREMENT, site TEXT NOT NULL, digests TEXT NOT NULL) STRICT;
  CREATE TABLE dataset_note (
    dataset_id INTEGER NOT NULL REFERENCES dataset ON DELETE CASCADE, note_id TEXT NOT NULL, patient_id TEXT NOT NULL,
    body_id INTEGER NOT NULL, label INTEGER NOT NULL, split TEXT NOT NULL, fields_digest TEXT, PRIMARY KEY (dataset_id, note_id)
  ) STRICT, WITHOUT ROWID;

  -- value is the model without its fitted state, which is a file in weights/. datasets lists its training datasets.
  CREATE TABLE model (
    id INTEGER PRIMARY KEY AUTOINCREMENT, value TEXT NOT NULL, datasets TEXT NOT NULL, aside INTEGER NOT NULL DEFAULT 0,
    device TEXT NOT NULL, seconds REAL NOT NULL, truncated INTEGER NOT NULL, failure TEXT, explanation TEXT
  ) STRICT;
  CREATE TABLE checkpoint (
    file TEXT PRIMARY KEY, dataset_id INTEGER NOT NULL, site TEXT NOT NULL, model TEXT NOT NULL, input TEXT NOT NULL, seed INTEGER NOT NULL
  ) STRICT;
  ALTER TABLE run ADD COLUMN model_id INTEGER REFERENCES model ON DELETE CASCADE;
  ALTER TABLE run ADD COLUMN dataset_id INTEGER;
  CREATE INDEX run_by_model ON run (model_id);`;

const DROPPED_COLUMNS = {
  run: ["basis", "method", "device", "seconds", "truncated", "failure", "kept", "intercept", "slope"],
  cohort: ["past_year", "days_since_last", "stay_days"],
};
const DROPPED_SETTING_KEYS = ["encoders", "zero-shot", "transfers", "screen report", "progress", "unfinished"];
const BUILT_IN_MODEL_NAMES = ["svm", "logistic", "history", "combined", "zero-shot"];

interface Format2Run {
  id: number;
  site: string;
  model: string;
  input: string;
  seed: number;
  /** The hash of the data that the run read. */
  basis: string;
  /** The run's description in the report's Methods. */
  method: string;
  /** The name of its state file. */
  kept: string | null;
  intercept: number | null;
  slope: number | null;
}

interface Format2Settings {
  cohort?: { revision: number; rules: object; sites: { site: string; digest: string }[] };
  summarizing?: {
    revision: number;
    name: string;
    checksum: string;
    server: string | null;
    maxTokens: number;
    prompts: { leadIn: string; closing: string; aspects: { name: string }[] };
    recipeIds: number[];
  };
  encoders?: Record<string, { options: { warmup: number } }>;
  report?: object;
  unfinished?: object[];
}

type Format2State =
  | { kind: "words"; vocabulary: string[] }
  | { kind: "history"; scales: [number, number][] }
  | { kind: "blend"; intercept: number; parts: { kept: string; input: string; weight: number }[] };

/** The part of a converted model that an ensemble's conversion reads. */
interface Format3Model {
  spec: { reads: { texts: string[] } };
}

type NamedArrays = Map<string, Float32Array>;

/** Inserts a dataset for each site that has current runs. Returns the datasets by those runs' `basis`. */
function insertDatasets(db: Database, { cohort, summarizing }: Format2Settings) {
  const configIds = summarizing?.recipeIds;
  const summarizedFilter = configIds
    ? `AND body_id IN (SELECT body_id FROM summary WHERE recipe_id IN (${configIds.join()}) AND flaw IS NOT 'set_aside'
        GROUP BY body_id HAVING count(*) = ${configIds.length})`
    : "";
  const notesSql = `note_id, patient_id, body_id, label, split FROM cohort WHERE site = ? AND excluded IS NULL ${summarizedFilter} ORDER BY note_id`;
  const isTestRow = (row: unknown[]) => row[4] === "test";
  const hashRows = (rows: unknown[][]) => ({ notes: hashJson(rows), fields: hashJson(rows.map(() => null)) });
  const datasetsByBasis = new Map<string, { id: number | bigint; notesHash: string }>();
  for (const { site, digest } of cohort?.sites ?? []) {
    const rows = db.prepare<[string], unknown[]>(`SELECT ${notesSql}`).raw().all(site);
    const basis = hashJson(digest, configIds, rows.length);
    if (!db.prepare("SELECT 1 FROM run WHERE basis = ?").get(basis)) continue;
    const trainingHashes = hashRows(rows.filter((row) => !isTestRow(row)));
    const testHashes = hashRows(rows.filter(isTestRow));
    const digests = JSON.stringify({ size: rows.length, learnt: trainingHashes, tested: testHashes });
    const id = db.prepare("INSERT INTO dataset (site, digests) VALUES (?, ?)").run(site, digests).lastInsertRowid;
    db.prepare(`INSERT INTO dataset_note SELECT ?, *, NULL FROM (SELECT ${notesSql})`).run(id, site);
    datasetsByBasis.set(basis, { id, notesHash: hashJson([trainingHashes.notes]) });
  }
  return datasetsByBasis;
}

/**
 * Recovers a run's base model and options from its Methods text, because the `encoders` setting may come from a command
 * that was rejected. The text rounds the warm-up, so the setting's exact value is used where the two agree.
 */
function parseMethodText({ model, method }: Format2Run, { encoders, summarizing }: Format2Settings) {
  const extract = (pattern: RegExp) => pattern.exec(method)?.[1];
  if (model === "zero-shot") {
    const { leadIn = "", closing = "" } = summarizing?.prompts ?? {};
    const base = { name: extract(/^(.*) \(SHA-256/), checksum: extract(/SHA-256 (\w+)/) };
    return { base, options: { question: extract(/"(Will .*)"/), leadIn, closing } };
  }
  if (BUILT_IN_MODEL_NAMES.includes(model)) return { base: null, options: {} };
  const warmupPercent = extract(/(\d+)% warm-up/);
  const requestedWarmup = encoders?.[model]?.options.warmup ?? 0;
  const options = {
    epochs: Number(extract(/up to (\d+) epoch/)),
    learningRate: Number(extract(/AdamW at ([^,]+),/)),
    batchSize: Number(extract(/batches of (\d+)/)),
    warmup: warmupPercent === (100 * requestedWarmup).toFixed(0) ? requestedWarmup : Number(warmupPercent ?? 0) / 100,
    classWeights: method.includes("balanced class weights"),
    patience: Number(extract(/patience (\d+)/)),
    maxLength: Number(extract(/at most (\d+) tokens/)),
  };
  return { base: { name: model, checksum: extract(/Checksum (\w+)/) }, options };
}

/** Returns null if `textInputs` include no summary. */
function buildSummaryConfig(db: Database, { summarizing }: Format2Settings, textInputs: string[]) {
  if (!summarizing) return null;
  const { name, checksum, server, maxTokens, prompts, recipeIds: configIds } = summarizing;
  const selectConfigHash = db.prepare("SELECT digest FROM recipe WHERE id = ?").pluck();
  const aspects = prompts.aspects
    .map((aspect, index) => ({ ...aspect, recipe: selectConfigHash.get(configIds[index]) }))
    .filter((aspect) => textInputs.includes(aspect.name) || textInputs.includes("merged"));
  const summarizer = { name, checksum, server: server !== null };
  return aspects.length > 0 ? { summarizer, maxTokens, ...prompts, aspects } : null;
}

function convertState(state: Format2State, arrays: NamedArrays): { values: object; arrays: NamedArrays } {
  if (state.kind === "blend")
    return { values: { intercept: state.intercept, weights: state.parts.map(({ weight }) => weight) }, arrays };
  if (state.kind === "history") {
    const terms = ["past_year", "days_since_last", "stay_days", "age"].map((field, column) => {
      const [centre, scale] = state.scales[column]!;
      return { field, kind: field === "age" ? "number" : "count", centre, scale };
    });
    return { values: { terms }, arrays };
  }
  // Dropping the words whose weights are all zero removes every trace of the test patients.
  const hasWeight = (wordIndex: number) => arrays.values().some((array) => array[wordIndex] !== 0);
  const interceptIndex = state.vocabulary.length;
  return {
    values: { vocabulary: state.vocabulary.filter((_, wordIndex) => hasWeight(wordIndex)) },
    arrays: new Map(
      Array.from(arrays, ([name, array]) => [
        name,
        array.filter((_, index) => index === interceptIndex || hasWeight(index)),
      ]),
    ),
  };
}

/**
 * Returns the name of the run's format 3 state file, and an ensemble's base models. An encoder's file is reused. Any other
 * state goes into a new file, so that the old one is intact if the transaction rolls back.
 */
function convertStateFile(
  { model, kept: stateFile }: Format2Run,
  fileStore: EncryptedFileStore,
  convertedModels: Map<string, Format3Model>,
): { file: string | null; baseModels: Format3Model[] } {
  if (stateFile === null || !BUILT_IN_MODEL_NAMES.includes(model)) return { file: stateFile, baseModels: [] };
  try {
    const { values, arrays } = fileStore.read(stateFile);
    const state = values as Format2State;
    const baseModels =
      state.kind === "blend" ? state.parts.map(({ kept, input }) => convertedModels.get(`${kept} ${input}`)) : [];
    // A paused job could leave an ensemble without one of its base models.
    if (!baseModels.every((baseModel) => baseModel !== undefined)) return { file: null, baseModels: [] };
    const file = randomUUID();
    fileStore.write(file, convertState(state, arrays));
    return { file, baseModels };
  } catch (error) {
    // The file is missing or damaged. A name with no file makes scoring report that, and training refit the model.
    if (error instanceof UserError) return { file: randomUUID(), baseModels: [] };
    throw error;
  }
}

function listTextInputs(input: string, baseModels: Format3Model[]): string[] {
  if (input === "all") return [...new Set(baseModels.flatMap(({ spec }) => spec.reads.texts))];
  return [input.endsWith("_vote") ? "merged" : input];
}

function convertRuns(db: Database, settings: Format2Settings, fileStore: EncryptedFileStore): void {
  // Ensembles come last, so that their base models are already converted.
  const runs = db.prepare<[], Format2Run>("SELECT * FROM run ORDER BY model = 'combined', id").all();
  const datasetsByBasis = insertDatasets(db, settings);
  const countHeldOutEvents = db
    .prepare("SELECT total(label) FROM prediction JOIN cohort USING (note_id) WHERE run_id = ? AND held_out NOT NULL")
    .pluck();
  const insertModel = db.prepare(`
        INSERT INTO model (value, datasets, device, seconds, truncated, failure)
        SELECT ?, ?, device, seconds, truncated, failure FROM run WHERE id = ?`);
  const linkRun = db.prepare("UPDATE run SET model_id = ?, dataset_id = ? WHERE id = ?");
  const convertedModels = new Map<string, Format3Model>();

  for (const run of runs) {
    const { id, site, model, input, seed, intercept, slope } = run;
    const dataset = datasetsByBasis.get(run.basis);
    const { file, baseModels } = convertStateFile(run, fileStore, convertedModels);
    const textInputs = listTextInputs(input, baseModels);
    const spec = {
      family: BUILT_IN_MODEL_NAMES.includes(model) ? model : "encoder",
      version: 1,
      name: model,
      input,
      site,
      seed,
      ...parseMethodText(run, settings),
      parts: [],
      reads: { texts: textInputs, fields: false, allSites: false },
      summaries: dataset ? buildSummaryConfig(db, settings, textInputs) : null,
      cohort: settings.cohort!.rules,
      data: { notes: dataset?.notesHash ?? "unknown", fields: null },
    };
    const calibration = slope === null ? null : { intercept, slope, events: countHeldOutEvents.get(id) };
    const convertedModel = { spec, file, parts: baseModels, calibration };
    convertedModels.set(`${run.kept} ${input}`, convertedModel);
    const modelId = insertModel.run(JSON.stringify(convertedModel), `[${dataset?.id ?? ""}]`, id).lastInsertRowid;
    linkRun.run(modelId, dataset?.id, id);
  }
}

export function migrateRunsToModels(db: Database, credentials?: StudyCredentials): void {
  const settingRows = db.prepare<[], [string, string]>("SELECT key, value FROM setting").raw().all();
  const settings: Format2Settings = Object.fromEntries(
    settingRows.map(([key, json]) => [key, JSON.parse(json) as unknown]),
  );
  db.exec(NEW_TABLES_SQL);
  if (credentials) convertRuns(db, settings, new EncryptedFileStore(credentials, "weights"));
  for (const [table, columns] of Object.entries(DROPPED_COLUMNS))
    for (const column of columns) db.exec(`ALTER TABLE ${table} DROP COLUMN ${column}`);

  const writeSetting = (key: string, value: object) =>
    db.prepare("REPLACE INTO setting VALUES (?, ?)").run(key, JSON.stringify(value));
  for (const key of ["cohort", "summarizing"] as const)
    if (settings[key]) writeSetting(`${key} stamp`, { data: hashJson(settings[key].revision) });
  // The report has new sections, so empty input hashes mark the exported one as stale.
  if (settings.report) writeSetting("report stamp", {});
  if (credentials && settings.unfinished?.length) {
    const pendingJobs = settings.unfinished.map((job) => ({ id: randomUUID(), job }));
    new EncryptedFileStore(credentials, ".").write("plan", { values: pendingJobs, arrays: new Map() });
  }
  for (const key of DROPPED_SETTING_KEYS) db.prepare("DELETE FROM setting WHERE key = ?").run(key);
}
