// The inference pipeline: redaction, summarization, feature extraction and scoring, exactly as in training.
// The notes can be in the study's database or in the staging database of a scoring batch.
import { existsSync } from "node:fs";
import { chunk } from "simple-statistics";
import { computeRisk } from "../classify/calibration.ts";
import { createFeatureReader, type NoteFeatures } from "../classify/features.ts";
import type { ScorerCache } from "../classify/scorer-cache.ts";
import { SCORING_BATCH_SIZE } from "../classify/scorer.ts";
import type { CohortRow, InpatientStay, CohortNote } from "../cohort/assemble.ts";
import { createNoteRedactor } from "../cohort/leakage/redaction.ts";
import type { EmergencyVisit } from "../cohort/utilization-history.ts";
import { UserError } from "../lib/errors.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { listLibraryModels } from "../models/library.ts";
import type { Database, Study } from "../storage/study.ts";
import { EXTRACTIVE_NAME } from "../summarize/extractive.ts";
import { EXTRACTIVE, SummarizeOptions } from "../summarize/options.ts";
import { Prompts } from "../summarize/prompts.ts";
import { listPendingNotes, openSummarizer } from "../summarize/summarize.ts";
import { createSummarySet, type SummaryConfig } from "../summarize/summary-config.ts";
import { createSummaryReader, currentSummarySet, type SummarySet } from "../summarize/summary-repository.ts";
import { type SummaryCheckpoint, SummaryWriter } from "../summarize/summary-writer.ts";
import { summarizerPathsSetting } from "./registry/frozen-model-repository.ts";
import { getSiteModel, type Predictor, type SiteModel } from "./registry/frozen-model.ts";
import type { SummarizerSource } from "./registry/options.ts";

export interface RestorableSummaryCheckpoint extends SummaryCheckpoint {
  /** Restores the summaries of `notes` that an earlier worker finished. Call it before any other method. */
  restore(notes: { bodyId: number; patientId: string; noteId: string }[]): void;
}

export interface InferenceContext {
  study: Study;
  summarizerSource: SummarizerSource;
  progress: ProgressReporter;
  /** The number of workers that have crashed on this job. */
  crashCount: number;
  /** Persists the summaries of an in-memory database. */
  checkpoint?: RestorableSummaryCheckpoint;
}

/** Every known encounter of the patients, from which their utilization features are computed. */
export interface EncounterHistory {
  stays: InpatientStay[];
  emergencyVisits: EmergencyVisit[];
}

export type WithNote<Row extends CohortRow> = Row & { note: CohortNote };

export function hasNote<Row extends CohortRow>(row: Row): row is WithNote<Row> {
  return row.note !== undefined;
}

/** The model input for one discharge. */
export interface PreprocessedNote<Row extends CohortRow = CohortRow> extends NoteFeatures {
  row: WithNote<Row>;
  /** Selects the site model. It differs from `row.site` where --site overrides that. */
  site: string;
  /** Whether label leakage was redacted from the note. */
  isRedacted: boolean;
  /** Whether any of the note's summaries has a quality flag. */
  hasQualityFlag: boolean;
}

/** A note that has no score. `detail` is the explanation that a list shows. */
export interface InferenceFailure<Row extends CohortRow> {
  row: Row;
  detail: string;
}

type SummarizerIdentity = SummaryConfig["summarizer"];

/** A predictor identifies its language model by name and checksum, and not by path, as it may come from another machine. */
async function findSummarizerPath(db: Database, { name, checksum }: SummarizerIdentity): Promise<string> {
  const summarySet = currentSummarySet.read(db);
  const candidatePaths = [
    summarySet?.checksum === checksum ? summarySet.summarizer : undefined,
    summarizerPathsSetting.read(db)?.[checksum],
    (await listLibraryModels()).find((model) => model.name === name)?.path,
  ];
  const path = candidatePaths.find((candidatePath) => candidatePath !== undefined && existsSync(candidatePath));
  if (path !== undefined) return path;
  throw new UserError(
    "not_found",
    `The model requires the summarizer ${name}, which is not on this machine. Add it to the model library (--summarizer FILE).`,
  );
}

/** Returns the options that open the `expected` summarizer on this machine. */
async function locateSummarizer(
  db: Database,
  expected: SummarizerIdentity,
  source: SummarizerSource,
): Promise<Partial<SummarizeOptions>> {
  if (expected.isServer) {
    if (source.server) return { server: source.server, serverModel: expected.checksum.replace("server ", "") };
    throw new UserError(
      "failed_precondition",
      `The model requires summaries from a server (${expected.name}). Use the command line, and give the server's URL (--server URL).`,
    );
  }
  if (expected.name === EXTRACTIVE_NAME) return { summarizer: EXTRACTIVE };
  return { summarizer: source.summarizer ?? (await findSummarizerPath(db, expected)) };
}

/**
 * Summarizes `notes` with the summarizer and prompts that were used in training, and throws if that summarizer is unavailable.
 * Summaries that `db` already has are reused. `notes[i]` is the redacted note of `rows[i]`.
 */
async function ensureSummaries(
  db: Database,
  rows: WithNote<CohortRow>[],
  notes: CohortNote[],
  summaryConfig: SummaryConfig,
  context: InferenceContext,
): Promise<SummarySet> {
  const { study, progress, crashCount } = context;
  const { summarizer: expected, maxTokens } = summaryConfig;
  const prompts = Prompts.parse(summaryConfig);
  const isExtractive = expected.name === EXTRACTIVE_NAME;
  const setOptions = SummarizeOptions.parse({ summarizer: isExtractive ? EXTRACTIVE : expected.name, maxTokens });
  const summarySet = createSummarySet(db, { ...expected, device: "" }, setOptions, prompts);
  // Recomputing an extractive summary is faster than checkpointing it.
  const checkpoint = isExtractive ? undefined : context.checkpoint;
  checkpoint?.restore(
    rows.map((row, index) => ({ bodyId: notes[index]!.body_id, patientId: row.patient_id, noteId: row.note.note_id })),
  );
  const pendingNotes = listPendingNotes(db, notes, summarySet, crashCount > 0);
  if (pendingNotes.length === 0) return summarySet;

  const location = await locateSummarizer(study.db, expected, context.summarizerSource);
  progress.startPhase("Loading the summarizer", 0);
  const options = SummarizeOptions.parse({ ...location, maxTokens });
  await using summarizer = await openSummarizer(study.db, options, prompts, crashCount);
  if (summarizer.checksum !== expected.checksum) {
    throw new UserError(
      "failed_precondition",
      `The model requires the summarizer ${expected.name}, but ${location.summarizer ?? "the server's model"} has a different checksum. ` +
        "Add the correct file to the model library (--summarizer FILE).",
    );
  }
  const writer = new SummaryWriter(db, summarySet, progress, { checkpoint });
  await writer.write(summarizer, pendingNotes, crashCount);
  return summarySet;
}

/** Redacts and summarizes the notes of `rows`, whose texts are in `db`. `failures` are those that could not be summarized. */
export async function preprocessNotes<Row extends CohortRow>(
  db: Database,
  rows: WithNote<Row>[],
  history: EncounterHistory,
  { redactionPolicy, summaryConfig, cohortRules }: Predictor,
  context: InferenceContext,
): Promise<{ notes: PreprocessedNote<Row>[]; failures: InferenceFailure<Row>[] }> {
  const redactNote = createNoteRedactor(db, redactionPolicy);
  const redactedNotes = db.transaction(() => rows.map((row) => redactNote(row.note, row.dischargeDay)))();
  const summarySet = summaryConfig && (await ensureSummaries(db, rows, redactedNotes, summaryConfig, context));
  const readFeatures = createFeatureReader(db, history.stays, history.emergencyVisits, cohortRules, summarySet);
  const readSummary = createSummaryReader(db);
  const notes: PreprocessedNote<Row>[] = [];
  const failures: InferenceFailure<Row>[] = [];
  for (const [index, row] of rows.entries()) {
    const redactedNote = redactedNotes[index]!;
    const summaries = summarySet?.configIds.map((configId) => readSummary(redactedNote.body_id, configId)!) ?? [];
    // The text of a failed summary is the reason for the failure.
    const failedSummary = summaries.find(({ qualityFlag }) => qualityFlag === "set_aside");
    if (failedSummary) {
      failures.push({ row, detail: failedSummary.text });
      continue;
    }
    notes.push({
      row,
      site: row.site,
      isRedacted: redactedNote.hasRedactedLeakage === true,
      hasQualityFlag: summaries.some(({ qualityFlag }) => qualityFlag !== null),
      ...readFeatures(row.stay, redactedNote),
    });
  }
  return { notes, failures };
}

/** Yields chunks of at most `SCORING_BATCH_SIZE` notes, each with the site model that scores it. */
export function* chunkBySiteModel<Note extends { site: string }>(siteModels: SiteModel[], notes: Note[]) {
  for (const [siteModel, siteNotes] of Map.groupBy(notes, ({ site }) => getSiteModel(siteModels, site))) {
    for (const chunkNotes of chunk(siteNotes, SCORING_BATCH_SIZE)) yield { siteModel, notes: chunkNotes };
  }
}

/** Returns the calibrated risk of each of `notes`, in the same order. */
export async function predictRisks(
  siteModels: SiteModel[],
  notes: (NoteFeatures & { site: string })[],
  scorers: ScorerCache,
  progress: ProgressReporter,
): Promise<number[]> {
  const riskByNote = new Map<NoteFeatures, number>();
  progress.startPhase("Scoring", notes.length);
  for (const { siteModel, notes: chunkNotes } of chunkBySiteModel(siteModels, notes)) {
    const scorer = await scorers.getScorer(siteModel.model);
    const probabilities = await scorer.score(chunkNotes);
    for (const [index, note] of chunkNotes.entries())
      riskByNote.set(note, computeRisk(probabilities[index]!, siteModel.model.calibration));
    await progress.advance(chunkNotes.length);
  }
  return notes.map((note) => riskByNote.get(note)!);
}

/** Returns those of `modelFields` that none of `notes` has. The model imputes them with their training means. */
export function findMissingFields(modelFields: Iterable<string>, notes: NoteFeatures[]): string[] {
  if (notes.length === 0) return [];
  return [...modelFields].filter((field) => field !== "site" && !notes.some(({ fields }) => field in fields));
}
