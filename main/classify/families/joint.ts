import type { FitProgressCallback, FitResult, ModelFamily, PlanningContext } from "../family.ts";
import { createCrossValidatedScores } from "../folds.ts";
import { isAspect } from "../inputs.ts";
import type { LinearThreadPool } from "../linear/linear-worker.ts";
import { TF_IDF_C_VALUES } from "../linear/logistic.ts";
import type { PackedCounts } from "../linear/packed-counts.ts";
import { createLinearScorer } from "../linear/scorer.ts";
import type { LinearSolution } from "../linear/solution.ts";
import { computeOddsRatios, computeTermMargins } from "../linear/terms.ts";
import { COUNTING_PROGRESS_FRACTION, explainWordWeights, extractWordState } from "../linear/text-model.ts";
import { BINARY_COUNTS, createTfIdfTransform } from "../linear/tf-idf.ts";
import { jointModelStateSerializer } from "../state-serializers.ts";
import { getCodedFieldProblem } from "./history.ts";

export type WordPenalty = "sparse" | "dense";

/**
 * Fits each of `penalties` on the words, and keeps the one with the lowest out-of-fold loss. `wordCounts` has a row for
 * each example.
 */
export async function solveJointProblem(
  threadPool: LinearThreadPool,
  codedFields: ReturnType<typeof getCodedFieldProblem>,
  wordCounts: PackedCounts,
  advance: FitProgressCallback,
  penalties: WordPenalty[] = ["sparse", "dense"],
): Promise<{ solution: LinearSolution; penalty: WordPenalty }> {
  const { hyperparameter, loss, termWeights } = await codedFields.solve(threadPool);
  const problem = { ...codedFields.problem, wordCounts, baseline: { hyperparameter, loss, termWeights } };
  const taskOptions = { advance: (fraction: number) => advance(fraction / penalties.length) };
  const fits = await Promise.all(
    penalties.map(async (penalty) => ({
      penalty,
      solution: await (penalty === "sparse"
        ? threadPool.run("fitSparseLogistic", problem, taskOptions)
        : threadPool.run("fitLogistic", { ...problem, cValues: TF_IDF_C_VALUES }, taskOptions)),
    })),
  );
  return fits.reduce((best, fit) => (best.solution.loss <= fit.solution.loss ? best : fit));
}

async function fitJointModel(
  { datasets, threadPool, countCache }: PlanningContext,
  textInputs: string[],
  advance: FitProgressCallback,
): Promise<FitResult> {
  const codedFields = getCodedFieldProblem(datasets);
  const { examples, terms, excludedColumns } = codedFields;
  const { wordCounts, vocabulary } = await countCache.takeUnion(datasets, textInputs, (fraction) =>
    advance(fraction * COUNTING_PROGRESS_FRACTION),
  );
  const { solution, penalty } = await solveJointProblem(threadPool, codedFields, wordCounts, (fraction) =>
    advance(fraction * (1 - COUNTING_PROGRESS_FRACTION)),
  );

  const { vocabulary: stateVocabulary, arrays } = extractWordState(solution, vocabulary, terms.length);
  // The intercept is stored with the words' weights, so that of the terms is 0.
  arrays.set("terms", Float32Array.of(...solution.weights.subarray(0, terms.length), 0));
  return {
    scores: [createCrossValidatedScores(solution, examples)],
    state: { values: jointModelStateSerializer.serialize({ vocabulary: stateVocabulary, terms, textInputs }), arrays },
    explanation: {
      ...explainWordWeights(solution, examples, vocabulary, terms.length),
      fields: computeOddsRatios(terms, solution.weights),
      excludedColumns,
      penalty,
    },
  };
}

function describeTexts(textInputs: string[]): string {
  if (!textInputs.includes("full")) return "the summaries";
  return textInputs.length > 1 ? "the note and its summaries" : "the note";
}

export const jointFamily: ModelFamily = {
  title: "Joint",
  summary: "The coded fields and the words together, from all sites. Usually the best.",
  version: 1,
  priority: 1,

  describe: ({ trainingData }) =>
    `Logistic regression on the patients and coded fields of the history model, and the words of ${describeTexts(trainingData.textInputs)}. ` +
    "The words have a sparse penalty (minimax concave, on binary word features) or a dense one (ridge, on sublinear TF-IDF). " +
    "Its kind and strength are selected on five patient-grouped folds of train and dev, and the model is refitted on both splits.",

  plan(context) {
    const { aspects, options, createSpec } = context;
    const { inputs = ["full", "merged"] } = options;
    // "merged" and the votes each stand for all aspects.
    const requestsAllAspects = inputs.some((input) => input !== "full" && !isAspect(input));
    const selectedAspects = aspects.filter((aspect) => requestsAllAspects || inputs.includes(aspect));
    const noteInputs = inputs.includes("full") ? ["full"] : [];
    // A spec with "merged" becomes stale when an aspect is added.
    const usesAllAspects = aspects.length > 0 && selectedAspects.length === aspects.length;
    const specInputs = [...noteInputs, ...(usesAllAspects ? ["merged"] : selectedAspects)];
    const spec = createSpec({
      input: "all",
      site: null,
      trainingData: { textInputs: specInputs, usesCodedFields: true, usesAllSites: true },
    });
    const run = (advance: FitProgressCallback) => fitJointModel(context, [...noteInputs, ...selectedAspects], advance);
    return [{ specs: [spec], device: "CPU", cost: 1, run }];
  },

  load({ state: { values, arrays } }) {
    const { vocabulary, terms, textInputs } = jointModelStateSerializer.deserialize(values);
    const idf = arrays.get("idf");
    const scorer = createLinearScorer({
      textInputs,
      vocabulary,
      weights: arrays.get("weights")!,
      means: arrays.get("means"),
      transform: idf ? createTfIdfTransform(idf) : BINARY_COUNTS,
      computeOffsets: (notes) => computeTermMargins(terms, arrays.get("terms")!, notes),
    });
    return { ...scorer, codedFields: terms.map(({ field }) => field) };
  },
};
