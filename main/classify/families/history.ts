import { sigmoid } from "../../statistics/logistic.ts";
import { countPatients, type Dataset, type Example } from "../dataset.ts";
import type { ExcludedColumn } from "../explanation.ts";
import type { FitProgressCallback, FitResult, ModelFamily } from "../family.ts";
import type { NoteFeatures } from "../features.ts";
import { assignFolds, createCrossValidatedScores } from "../folds.ts";
import type { LinearProblem } from "../linear/design-matrix.ts";
import type { LinearThreadPool } from "../linear/linear-worker.ts";
import type { LinearSolution, TuningResult } from "../linear/solution.ts";
import { buildTermColumns, computeOddsRatios, computeTermMargins, fitTerms, type ModelTerm } from "../linear/terms.ts";
import type { Scorer } from "../scorer.ts";
import { historyModelStateSerializer } from "../state-serializers.ts";

/** The grid of C for standardized terms. */
export const TERM_C_VALUES = [0.003, 0.01, 0.03, 0.1, 0.3];

interface CodedFieldProblem {
  /** Those of all sites. */
  examples: Example[];
  /** In train and dev. */
  patientCount: number;
  terms: ModelTerm[];
  excludedColumns: ExcludedColumn[];
  problem: LinearProblem & { termColumns: Float32Array[] };
  /** Fits the coded fields alone. Later calls return the first one's result. */
  solve: (threadPool: LinearThreadPool, advance?: FitProgressCallback) => Promise<LinearSolution & TuningResult>;
}

function createCodedFieldProblem(datasets: Dataset[]): CodedFieldProblem {
  const examples = datasets.flatMap((dataset) => dataset.examples);
  const trainDevExamples = examples.filter(({ split }) => split !== "test");
  const { terms, excludedColumns } = fitTerms(trainDevExamples);
  const problem = { ...assignFolds(examples), termColumns: buildTermColumns(terms, examples) };
  let solution: Promise<LinearSolution & TuningResult> | undefined;
  return {
    examples,
    patientCount: countPatients(trainDevExamples),
    terms,
    excludedColumns,
    problem,
    solve: (threadPool, advance) =>
      (solution ??= threadPool.run("fitLogistic", { ...problem, cValues: TERM_C_VALUES }, { advance })),
  };
}

const problemCache = new WeakMap<Dataset[], CodedFieldProblem>();

/** The joint model shares the result, so that the two models differ only in the words. */
export function getCodedFieldProblem(datasets: Dataset[]): CodedFieldProblem {
  return problemCache.getOrInsertComputed(datasets, createCodedFieldProblem);
}

/** `weights` has one value per term, followed by the intercept. */
export function createTermScorer(terms: ModelTerm[], weights: Float32Array): Scorer {
  const predict = (notes: NoteFeatures[]) => computeTermMargins(terms, weights, notes).map(sigmoid);
  return {
    textInputs: [],
    codedFields: terms.map(({ field }) => field),
    score: async (notes) => predict(notes),
    scoreOcclusions: async (note, spans) => Array<number>(spans.length).fill(predict([note])[0]!),
  };
}

/** The baseline without text. */
export const historyFamily: ModelFamily = {
  title: "History",
  summary: "The coded fields known at discharge, without text: the baseline to beat.",
  version: 2,
  isConcurrent: true,

  describe: () =>
    "Logistic regression, without text, on the coded fields known at discharge: past episodes and emergency visits, length of stay, age, " +
    "diagnosis groups and their number, discharge against advice, admission type, payer and the site's custom columns, where the extract has them; " +
    "never race. It is trained on all sites, with a term for each. Its ridge penalty is tuned on five patient-grouped folds of train and dev, " +
    "and it is refitted on both splits.",

  plan({ datasets, createSpec, threadPool }) {
    const { examples, patientCount, terms, excludedColumns, solve } = getCodedFieldProblem(datasets);
    if (terms.every(({ field }) => field === "site")) return "noCodedFields";
    const run = async (advance: FitProgressCallback): Promise<FitResult> => {
      const solution = await solve(threadPool, advance);
      const arrays = new Map([["weights", Float32Array.from(solution.weights)]]);
      return {
        scores: [createCrossValidatedScores(solution, examples)],
        state: { values: historyModelStateSerializer.serialize({ terms }), arrays },
        explanation: { patientCount, fields: computeOddsRatios(terms, solution.weights), excludedColumns },
      };
    };
    const spec = createSpec({ input: "all", site: null, trainingData: { usesCodedFields: true, usesAllSites: true } });
    return [{ specs: [spec], device: "CPU", cost: examples.length, run }];
  },

  load: ({ state: { values, arrays } }) =>
    createTermScorer(historyModelStateSerializer.deserialize(values).terms, arrays.get("weights")!),
};
