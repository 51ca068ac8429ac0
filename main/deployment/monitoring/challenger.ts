// Champion-challenger comparison: the monitored model against a newer one, on stays that neither was trained on.
import { getRunStatus } from "../../classify/run-status.ts";
import { ScorerCache } from "../../classify/scorer-cache.ts";
import { isSameOutcome } from "../../cohort/outcome.ts";
import { bootstrapMetrics, type Interval } from "../../evaluate/bootstrap.ts";
import type { DisclosureControl } from "../../evaluate/disclosure.ts";
import { createEvaluationSample } from "../../evaluate/evaluation-sample.ts";
import { testPairedDifference } from "../../evaluate/paired-comparison.ts";
import { UserError } from "../../lib/errors.ts";
import { EncryptedFileStore } from "../../storage/encrypted-file-store.ts";
import type { Database } from "../../storage/study.ts";
import { hasNote, type InferenceContext } from "../inference.ts";
import { scoreCohortRows } from "../labeled-cohort.ts";
import { computePerformance, type LabeledPrediction, type Performance, toRunScores } from "../performance.ts";
import {
  listRegistryEntries,
  listSeenNotes,
  readFrozenModel,
  type RegistryEntry,
  type SeenNote,
} from "../registry/frozen-model-repository.ts";
import { type FrozenModel, isCalibratedModel, type Predictor } from "../registry/frozen-model.ts";
import { selectPredictor } from "../registry/selected-predictor.ts";
import { listLoggedScores, type LoggedScore, type OutcomeSource } from "./prediction-log.ts";

/** The monitored model, with the source of outcomes under its cohort rules. */
export interface ChampionModel {
  entry: RegistryEntry;
  model: FrozenModel;
  outcomeSource: OutcomeSource;
}

interface ChallengerModel {
  /** Undefined for the study's selected model, which is not frozen. */
  entry?: RegistryEntry;
  predictor: Predictor;
  seenNotes: SeenNote[];
}

export type ChallengerSkipReason = "differentOutcome" | "modelUnavailable" | "trainedOnAllStays" | "notesNotImported";

// In the next three types, `name` is null for the study's selected model.

interface SkippedChallenger {
  status: "skipped";
  name: string | null;
  reason: ChallengerSkipReason;
}

export type ChallengerScores =
  | SkippedChallenger
  /** `risks` has an element for each monitored stay, which is undefined where the challenger cannot be evaluated. */
  | { status: "scored"; name: string | null; risks: (number | undefined)[] };

export type ChallengerComparison =
  | SkippedChallenger
  | { status: "notEstimable"; name: string | null; reason: string }
  | {
      status: "compared";
      name: string | null;
      champion: Performance;
      challenger: Performance;
      /** The challenger's AUROC minus the champion's. */
      aurocDifference: { mean: number; interval: Interval | null };
    };

function hasSameWeights(first: Predictor, second: Predictor): boolean {
  const joinStateFiles = ({ siteModels }: Predictor) => siteModels.map(({ model }) => model.stateFile).join();
  return joinStateFiles(first) === joinStateFiles(second);
}

/** Returns the latest model frozen after the champion, or else the selected unfrozen model if it differs from the champion. */
function findChallengerModel(db: Database, champion: ChampionModel): ChallengerModel | undefined {
  const entry = listRegistryEntries(db).findLast(
    ({ id, uuid }) => id > champion.entry.id && uuid !== champion.entry.uuid,
  );
  if (entry) return { entry, predictor: readFrozenModel(db, entry), seenNotes: listSeenNotes(db, entry) };
  if (!getRunStatus(db).runs.some(isCalibratedModel)) return undefined;
  const { predictor, notes } = selectPredictor(db);
  return hasSameWeights(predictor, champion.model) ? undefined : { predictor, seenNotes: notes };
}

/** Drops each stay that the model was trained on, and each whose patient has a later training stay, which reveals its outcome. */
function filterHeldOutScores(scores: LoggedScore[], seenNotes: SeenNote[]): LoggedScore[] {
  const trainingNotes = seenNotes.filter(({ isTrainedOn }) => isTrainedOn);
  const trainingNotesByPatient = Map.groupBy(trainingNotes, ({ patient_id }) => patient_id);
  return scores.filter(({ patient_id, dischargeDay }) =>
    (trainingNotesByPatient.get(patient_id) ?? []).every(
      (note) => note.dischargeDay !== null && dischargeDay !== null && note.dischargeDay < dischargeDay,
    ),
  );
}

/** Returns the challenger's risks for the stays of the champion's `scores`, reusing its stored scores, or null if the study has no newer model. */
export async function scoreChallenger(
  champion: ChampionModel,
  scores: LoggedScore[],
  context: InferenceContext,
): Promise<ChallengerScores | null> {
  const { study } = context;
  const challenger = findChallengerModel(study.db, champion);
  if (!challenger) return null;
  const { entry, predictor } = challenger;
  const name = entry?.name ?? null;
  if (!isSameOutcome(predictor.cohortRules, champion.model.cohortRules))
    return { status: "skipped", name, reason: "differentOutcome" };
  // A fallback score says nothing about how either model reads notes.
  const hasSummary = ({ batchRow }: LoggedScore) => batchRow.note_id !== null;
  const heldOutScores = filterHeldOutScores(scores, challenger.seenNotes);

  const { outcomeSource } = champion;
  const loggedScores = entry ? listLoggedScores(study.db, entry.uuid, outcomeSource).filter(hasSummary) : [];
  const riskByStayKey = new Map(loggedScores.map(({ stayKey, batchRow }) => [stayKey, batchRow.risk]));
  const unscoredRows = heldOutScores
    .filter((score) => hasSummary(score) && !riskByStayKey.has(score.stayKey))
    .flatMap(({ cohortRow, stayKey }) => (cohortRow ? [{ ...cohortRow, stayKey }] : []))
    .filter(hasNote);
  await using scorers = new ScorerCache(new EncryptedFileStore(study));
  try {
    const scoredNotes = await scoreCohortRows(unscoredRows, outcomeSource.cohort.history, predictor, scorers, context);
    for (const { row, risk } of scoredNotes) riskByStayKey.set(row.stayKey, risk);
  } catch (error) {
    if (error instanceof UserError) return { status: "skipped", name, reason: "modelUnavailable" };
    throw error;
  }

  const comparableScores = new Set(
    heldOutScores.filter((score) => hasSummary(score) && riskByStayKey.has(score.stayKey)),
  );
  if (comparableScores.size === 0)
    return { status: "skipped", name, reason: heldOutScores.length === 0 ? "trainedOnAllStays" : "notesNotImported" };
  const risks = scores.map((score) => (comparableScores.has(score) ? riskByStayKey.get(score.stayKey) : undefined));
  return { status: "scored", name, risks };
}

/** Returns both models' predictions for the stays that they share. */
function pairPredictions(
  predictions: LabeledPrediction[],
  challengerRisks: (number | undefined)[],
  disclosure: DisclosureControl,
) {
  const champion: LabeledPrediction[] = [];
  const challenger: LabeledPrediction[] = [];
  const unpaired: LabeledPrediction[] = [];
  for (const [index, prediction] of predictions.entries()) {
    const risk = challengerRisks[index];
    if (risk === undefined) {
      unpaired.push(prediction);
      continue;
    }
    champion.push(prediction);
    challenger.push({ ...prediction, risk });
  }
  // The unpaired stays can be derived by subtraction from the overall metrics, so they must not be a small cell either.
  while (champion.length > 0 && !disclosure.canReportMetrics(unpaired)) {
    unpaired.push(champion.pop()!);
    challenger.pop();
  }
  return { champion, challenger };
}

/** `predictions` are the champion's, in the order of `scores.risks`. */
export function compareWithChallenger(
  predictions: LabeledPrediction[],
  scores: ChallengerScores,
  disclosure: DisclosureControl,
): ChallengerComparison {
  if (scores.status === "skipped") return scores;
  const { name } = scores;
  const paired = pairPredictions(predictions, scores.risks, disclosure);
  const champion = computePerformance(paired.champion, disclosure);
  const challenger = computePerformance(paired.challenger, disclosure);
  if (champion.auroc.mean === null) return { status: "notEstimable", name, reason: champion.auroc.not_estimable };
  if (challenger.auroc.mean === null) return { status: "notEstimable", name, reason: challenger.auroc.not_estimable };
  const [championResamples, challengerResamples] = bootstrapMetrics(
    createEvaluationSample(paired.champion),
    [paired.champion, paired.challenger].map((side) => ({ model: "", input: "", runs: [toRunScores(side)] })),
  );
  const aurocDifference = {
    mean: challenger.auroc.mean - champion.auroc.mean,
    interval: testPairedDifference(challengerResamples!.auroc, championResamples!.auroc)?.interval ?? null,
  };
  return { status: "compared", name, champion, challenger, aurocDifference };
}
