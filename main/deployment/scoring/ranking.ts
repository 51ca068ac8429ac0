// Turns a batch's eligible discharges into its ranked rows, each with its risk and its explanation.
import { type Calibration, computeRisk, MIN_CALIBRATION_EVENTS } from "../../classify/calibration.ts";
import type { ScorerCache } from "../../classify/scorer-cache.ts";
import type { CodedFields } from "../../cohort/coded-fields.ts";
import { ALL_SITES } from "../../cohort/rules.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import type { Database } from "../../storage/study.ts";
import { chunkBySiteModel, type InferenceFailure, type PreprocessedNote } from "../inference.ts";
import { createFallbackScorer } from "../registry/fallback-model.ts";
import { type CalibratedModel, getSiteModel, type Predictor, type SiteModel } from "../registry/frozen-model.ts";
import { type ExplainedRow, FALLBACK_MODEL_NAME, type RankedRow } from "./batch-row.ts";
import { planScoring } from "./crash-recovery.ts";
import { explainRisk } from "./risk-explainer.ts";
import type { RowAnnotator } from "./row-annotator.ts";
import type { ScreenedDischarge } from "./screening.ts";

type BatchNote = PreprocessedNote<ScreenedDischarge>;

/** The fallback model's input for one discharge. */
export interface StayWithoutSummary {
  row: ScreenedDischarge;
  /** It differs from `row.site` where --site overrides that. */
  site: string;
  fields: CodedFields;
}

export interface RankingContext {
  studyDb: Database;
  predictor: Predictor;
  annotator: RowAnnotator;
  scorers: ScorerCache;
  progress: ProgressReporter;
  crashCount: number;
}

export interface RankingOutput {
  rankedRows: ExplainedRow[];
  /** The notes that crashed the classifier. */
  failures: InferenceFailure<ScreenedDischarge>[];
  /** The coded fields of the site models that were used. */
  modelFields: Set<string>;
}

/** A discharge without a site is listed under the site of its model. */
function getListedSite({ site }: ScreenedDischarge, siteModel: SiteModel): string {
  return site === ALL_SITES ? siteModel.site : site;
}

function calibrateScore(
  probability: number,
  calibration: Calibration,
): Pick<RankedRow, "probability" | "risk" | "provisional"> {
  return {
    probability,
    risk: computeRisk(probability, calibration),
    provisional: calibration.eventCount < MIN_CALIBRATION_EVENTS,
  };
}

async function predictAspectRisks(model: CalibratedModel, notes: BatchNote[], scorers: ScorerCache): Promise<number[]> {
  const probabilities = await (await scorers.getScorer(model)).score(notes);
  return probabilities.map((probability) => computeRisk(probability, model.calibration));
}

/** Scores and explains a chunk of notes that share `siteModel`. */
async function rankChunk(
  siteModel: SiteModel,
  notes: BatchNote[],
  { predictor, annotator, scorers, progress }: RankingContext,
): Promise<ExplainedRow[]> {
  const { model } = siteModel;
  const scorer = await scorers.getScorer(model);
  const probabilities = await scorer.score(notes);
  const risksByAspect = new Map<string, number[]>();
  for (const aspectModel of siteModel.aspectModels)
    risksByAspect.set(aspectModel.spec.input, await predictAspectRisks(aspectModel, notes, scorers));

  const explainedRows: ExplainedRow[] = [];
  for (const [index, note] of notes.entries()) {
    const probability = probabilities[index]!;
    const { reasons, sentences, breakdown } = await explainRisk(note, probability, scorer, model);
    const row: RankedRow = {
      ...annotator.annotateNote(note, scorer),
      ...calibrateScore(probability, model.calibration),
      site: getListedSite(note.row, siteModel),
      model: model.spec.name,
      input: model.spec.input,
      reasons,
    };
    const aspects = (predictor.summaryConfig?.aspects ?? []).map(({ name }) => ({
      aspect: name,
      risk: risksByAspect.get(name)?.[index] ?? null,
      summary: note.getText(name),
    }));
    explainedRows.push({ row, explanation: { aspects, sentences, breakdown } });
    await progress.advance(1);
  }
  return explainedRows;
}

/** Scores and explains `stays` with the predictor's fallback model. Without one, it returns no rows. */
export async function rankStaysWithoutSummaries(
  stays: StayWithoutSummary[],
  { predictor: { fallbackModel, siteModels }, annotator }: RankingContext,
): Promise<ExplainedRow[]> {
  if (!fallbackModel) return [];
  const scorer = createFallbackScorer(fallbackModel);
  const features = stays.map(({ fields }) => ({ fields, getText: () => "" }));
  const probabilities = await scorer.score(features);
  const explainedRows: ExplainedRow[] = [];
  for (const [index, { row: discharge, site, fields }] of stays.entries()) {
    const probability = probabilities[index]!;
    const { reasons, sentences, breakdown } = await explainRisk(features[index]!, probability, scorer, fallbackModel);
    const row: RankedRow = {
      ...annotator.annotateStayWithoutSummary(discharge, fields, scorer.codedFields ?? []),
      ...calibrateScore(probability, fallbackModel.calibration),
      site: getListedSite(discharge, getSiteModel(siteModels, site)),
      model: FALLBACK_MODEL_NAME,
      input: "all",
      reasons,
    };
    explainedRows.push({ row, explanation: { aspects: [], sentences, breakdown } });
  }
  return explainedRows;
}

/** Records the notes in flight as it goes, so that a restarted worker can isolate one that crashes the classifier. */
export async function rankNotes(notes: BatchNote[], context: RankingContext): Promise<RankingOutput> {
  const { studyDb, predictor, scorers, progress, crashCount } = context;
  const { skippedNotes, groups, saveInFlight } = planScoring(studyDb, notes, crashCount);
  const rankedRows: ExplainedRow[] = [];
  const modelFields = new Set<string>();
  progress.startPhase("Scoring", notes.length - skippedNotes.length);
  for (const { items, isIsolated } of groups) {
    for (const { siteModel, notes: chunkNotes } of chunkBySiteModel(predictor.siteModels, items)) {
      // A crash while a model loads must not be attributed to a note.
      saveInFlight([], false);
      const { codedFields = [] } = await scorers.getScorer(siteModel.model);
      for (const aspectModel of siteModel.aspectModels) await scorers.getScorer(aspectModel);
      for (const field of codedFields) modelFields.add(field);

      saveInFlight(chunkNotes, isIsolated);
      rankedRows.push(...(await rankChunk(siteModel, chunkNotes, context)));
    }
  }
  saveInFlight([], false);
  const failures = skippedNotes.map(({ row }) => ({ row, detail: "The classifier crashed on this note, twice." }));
  return { rankedRows, failures, modelFields };
}
