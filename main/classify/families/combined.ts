import { logit, sigmoid } from "../../statistics/logistic.ts";
import type { Database } from "../../storage/study.ts";
import { type Calibration, computeLogOdds, fitRecalibration } from "../calibration.ts";
import { countPatients, type Dataset, type Example, findRowIndices } from "../dataset.ts";
import { type EnsembleWeights, fitEnsemble, predictEnsemble } from "../ensemble.ts";
import type { FitResult, FitTask, ModelFamily } from "../family.ts";
import { listFoldSplits } from "../folds.ts";
import { computeSelectionScore, type SelectionCandidate, selectModel } from "../model-selection.ts";
import { isWholeNoteEncoder } from "../options.ts";
import { getHeldOutScores, listPredictions, type ModelRun } from "../run-repository.ts";
import type { Scorer } from "../scorer.ts";
import { computeModelKey } from "../spec.ts";
import { ensembleStateSerializer } from "../state-serializers.ts";
import { jointFamily } from "./joint.ts";

type CalibratedBaseRun = ModelRun & { calibration: Calibration };

interface EnsembleCandidate extends SelectionCandidate {
  run: CalibratedBaseRun;
  /** Its position among the candidates, and so in `EnsembleWeights.weights`. */
  index: number;
  /** Both are calibrated, indexed by row, and NaN where the run has no score. */
  heldOutLogOdds: Float64Array;
  finalLogOdds: Float64Array;
}

/** An encoder is not cross-validated: it has held-out scores only on the dev split. */
function isCrossValidated({ spec }: ModelRun): boolean {
  return spec.pretrained === null;
}

/** Whether the run reads more text at once than its encoder's soft vote does, and so stays a candidate beside it. */
function complementsSoftVote({ spec, input }: ModelRun): boolean {
  return isWholeNoteEncoder(spec) && (input === "full" || input === "merged");
}

/** Returns every run that can score new notes. An encoder's soft vote replaces its other runs, unless they complement it. */
function selectBaseRuns(runs: ModelRun[]): CalibratedBaseRun[] {
  const usableRuns = runs.filter(
    (run): run is CalibratedBaseRun =>
      run.spec.family !== "combined" && run.stateFile !== null && run.calibration !== null,
  );
  const modelsWithVote = new Set(usableRuns.filter(({ input }) => input === "soft_vote").map(({ model }) => model));
  return usableRuns.filter(
    (run) => !modelsWithVote.has(run.model) || run.input === "soft_vote" || complementsSoftVote(run),
  );
}

function loadCandidates(db: Database, examples: Example[], runs: CalibratedBaseRun[]): EnsembleCandidate[] {
  const rowByNoteId = new Map(examples.map(({ note_id }, row) => [note_id, row]));
  return runs.map((run, index) => {
    const predictions = listPredictions(db, run.id);
    const getLogOdds = (column: "held_out" | "probability") => {
      const logOdds = new Float64Array(examples.length).fill(Number.NaN);
      for (const { note_id: noteId, [column]: probability } of predictions)
        if (probability !== null) logOdds[rowByNoteId.get(noteId)!] = computeLogOdds(probability, run.calibration);
      return logOdds;
    };
    const heldOut = getHeldOutScores(predictions, (noteId) => examples[rowByNoteId.get(noteId)!]!.label);
    return {
      run,
      index,
      heldOut,
      priority: run.spec.family === "joint" ? jointFamily.priority! : 0,
      selectionScore: computeSelectionScore([heldOut]),
      heldOutLogOdds: getLogOdds("held_out"),
      finalLogOdds: getLogOdds("probability"),
    };
  });
}

function fitCombinedModel(db: Database, { examples }: Dataset, runs: CalibratedBaseRun[]): FitResult {
  const candidates = loadCandidates(db, examples, runs);
  const linearCandidates = candidates.filter(({ run }) => isCrossValidated(run));
  const encoderCandidates = candidates.filter(({ run }) => !isCrossValidated(run));
  const initialModel = selectModel(linearCandidates).index;
  const heldOutLogOdds = candidates.map((candidate) => candidate.heldOutLogOdds);
  const labels = examples.map(({ label }) => label);
  const fitOnRows = (rows: number[], stages: EnsembleCandidate[][]): EnsembleWeights => {
    const candidateStages = stages.map((stage) => stage.map(({ index }) => index));
    return fitEnsemble({ logOdds: heldOutLogOdds, labels, rows }, initialModel, candidateStages);
  };
  const ensemble = fitOnRows(findRowIndices(examples, "train", "dev"), [linearCandidates, encoderCandidates]);
  const weightedRuns = candidates.map(({ run, index }) => ({ run, weight: ensemble.weights[index]! }));
  const members = weightedRuns.filter(({ weight }) => weight > 0);

  // The held-out scores come from ensembles that were fitted without them. With an encoder as a member, only dev rows have one.
  const hasEncoder = members.some(({ run }) => !isCrossValidated(run));
  const outOfFold = listFoldSplits(examples).flatMap(({ trainingRows, heldOutRows }) => {
    const foldEnsemble = fitOnRows(trainingRows, [linearCandidates, hasEncoder ? encoderCandidates : []]);
    return heldOutRows
      .filter((row) => !Number.isNaN(predictEnsemble(ensemble, heldOutLogOdds, row)))
      .map((row) => ({ example: examples[row]!, logOdds: predictEnsemble(foldEnsemble, heldOutLogOdds, row) }));
  });
  const recalibration = fitRecalibration(
    outOfFold.map(({ logOdds }) => logOdds),
    outOfFold.map(({ example }) => example.label),
  );

  const finalLogOdds = candidates.map((candidate) => candidate.finalLogOdds);
  const scoredRows = findRowIndices(examples, "dev", "test");
  // The members' calibrations are folded into the state, so that it applies to their uncalibrated logits.
  const values = ensembleStateSerializer.serialize({
    intercept: members.reduce((sum, { run, weight }) => sum + weight * run.calibration.intercept, ensemble.intercept),
    weights: members.map(({ run, weight }) => weight * run.calibration.slope),
  });
  return {
    scores: [
      {
        probabilities: new Map(
          scoredRows.map((row) => [examples[row]!, sigmoid(predictEnsemble(ensemble, finalLogOdds, row))]),
        ),
        heldOut: new Map(outOfFold.map(({ example, logOdds }) => [example, sigmoid(logOdds)])),
        calibration: {
          ...recalibration,
          eventCount: Math.min(...members.map(({ run }) => run.calibration.eventCount)),
        },
      },
    ],
    state: { values, arrays: new Map() },
    baseModels: members.map(({ run: { spec, stateFile, baseModels, calibration } }) => ({
      spec,
      stateFile,
      baseModels,
      calibration,
    })),
    explanation: {
      patientCount: countPatients(outOfFold.map(({ example }) => example)),
      baseModels: weightedRuns.map(({ run: { model, input }, weight }) => ({ model, input, weight })),
    },
  };
}

export const combinedFamily: ModelFamily = {
  title: "Combined",
  summary: "An ensemble of the other models, weighted by their held-out scores.",
  version: 2,
  priority: 2,
  selectBaseRuns,

  describe: () =>
    "An ensemble with non-negative weights on the other models' log odds. It starts from the joint model, or from one that is significantly better. " +
    "Another model is added only if its held-out scores improve the ensemble by more than two standard errors, and its weight is shrunk toward zero. " +
    "The ensemble is evaluated and calibrated out of fold; if it includes an encoder, on dev notes only.",

  plan({ study, datasets, createSpec, listCurrentRuns }) {
    const runsBySite = Map.groupBy(listCurrentRuns(), ({ site }) => site);
    const tasks = datasets.flatMap((dataset): FitTask[] => {
      const baseRuns = selectBaseRuns(runsBySite.get(dataset.site) ?? []);
      if (baseRuns.length < 2 || !baseRuns.some(isCrossValidated)) return [];
      const baseSpecs = baseRuns.map((run) => run.spec);
      const spec = createSpec({
        input: "all",
        site: dataset.site,
        trainingData: {
          textInputs: [...new Set(baseSpecs.flatMap(({ trainingData }) => trainingData.textInputs))].sort(),
          usesCodedFields: baseSpecs.some(({ trainingData }) => trainingData.usesCodedFields),
          usesAllSites: baseSpecs.some(({ trainingData }) => trainingData.usesAllSites),
        },
        baseModelKeys: baseSpecs.map(computeModelKey),
      });
      const run = async () => fitCombinedModel(study.db, dataset, baseRuns);
      return [{ specs: [spec], device: "CPU", cost: dataset.examples.length, run }];
    });
    return tasks.length > 0 ? tasks : "tooFewBaseModels";
  },

  load({ state }, baseScorers) {
    const { intercept, weights } = ensembleStateSerializer.deserialize(state.values);
    const combineScores = async (count: number, getProbabilities: (scorer: Scorer) => Promise<number[]>) => {
      const logits = Array<number>(count).fill(intercept);
      for (const [model, scorer] of baseScorers.entries()) {
        const probabilities = await getProbabilities(scorer);
        for (const [index, probability] of probabilities.entries())
          logits[index]! += weights[model]! * logit(probability);
      }
      return logits.map(sigmoid);
    };
    return {
      textInputs: [...new Set(baseScorers.flatMap(({ textInputs }) => textInputs))],
      codedFields: baseScorers.flatMap(({ codedFields = [] }) => codedFields),
      isTruncated: (note) => baseScorers.some((scorer) => scorer.isTruncated?.(note)),
      members: baseScorers.map((scorer, index) => ({ scorer, weight: weights[index]! })),
      score: (notes) => combineScores(notes.length, (scorer) => scorer.score(notes)),
      scoreOcclusions: (note, spans) => combineScores(spans.length, (scorer) => scorer.scoreOcclusions(note, spans)),
    };
  },
};
