// What the bag-of-words families (SVM, logistic and joint) share.
import type { FileContent } from "../../storage/encrypted-file-store.ts";
import { countPatients, type Dataset, type Example } from "../dataset.ts";
import type { ModelExplanation, WordWeight } from "../explanation.ts";
import type { FitProgressCallback, FitResult, FitTask, ModelFamily, PlanningContext } from "../family.ts";
import { assignFolds, createCrossValidatedScores } from "../folds.ts";
import { getRelativeInputSize, listTextInputs } from "../inputs.ts";
import { readStateVocabulary, replaceStateVocabulary, textModelStateSerializer } from "../state-serializers.ts";
import type { LinearProblem } from "./design-matrix.ts";
import type { LinearThreadPool } from "./linear-worker.ts";
import { createLinearScorer } from "./scorer.ts";
import type { LinearSolution } from "./solution.ts";
import { createTfIdfTransform, RAW_COUNTS } from "./tf-idf.ts";

/** The number of words in an explanation, for each sign. */
const TOP_WORD_COUNT = 15;
/** The fraction of a fit's progress that goes to counting words. */
export const COUNTING_PROGRESS_FRACTION = 0.3;
/** The arrays of a state that have a value for each word. */
const WORD_ARRAY_NAMES = new Set(["weights", "means", "idf"]);

/** Ranks the words by their contribution's standard deviation over the training rows. `firstColumn` is the first word's. */
function findTopWords(
  { weights, documentFrequencies, columnSums }: LinearSolution,
  vocabulary: string[],
  firstColumn: number,
): WordWeight[] {
  const trainingRowCount = documentFrequencies.at(-1)!;
  const rankedWords = vocabulary.flatMap((word, index) => {
    const column = firstColumn + index;
    const noteCount = documentFrequencies[column]!;
    const weight = (weights[column]! * columnSums[column]!) / noteCount;
    const importance = weight * Math.sqrt(noteCount * (trainingRowCount - noteCount));
    return importance ? [{ word, weight, noteCount, importance }] : [];
  });
  rankedWords.sort((a, b) => b.importance - a.importance);
  return rankedWords
    .filter(({ importance }, rank) =>
      importance > 0 ? rank < TOP_WORD_COUNT : rank >= rankedWords.length - TOP_WORD_COUNT,
    )
    .map(({ word, weight, noteCount }) => ({ word, weight, noteCount }));
}

/** `firstColumn` is the column of the first word of `vocabulary`. */
export function explainWordWeights(
  solution: LinearSolution,
  examples: Example[],
  vocabulary: string[],
  firstColumn = 0,
): ModelExplanation {
  return {
    patientCount: countPatients(examples.filter(({ split }) => split !== "test")),
    words: findTopWords(solution, vocabulary, firstColumn),
  };
}

/** A mean must not reveal how few notes lack a word, so a word that fewer than this many lack counts as present in all. */
const MIN_ABSENT_NOTE_COUNT = 30;

/** Returns a word's mean feature value over the training rows, rounded to two significant digits. */
function computeMeanFeatureValue({ documentFrequencies, columnSums }: LinearSolution, column: number): number {
  const trainingRowCount = documentFrequencies.at(-1)!;
  const noteCount = documentFrequencies[column]!;
  const divisor =
    trainingRowCount - noteCount < MIN_ABSENT_NOTE_COUNT && noteCount > trainingRowCount / 2
      ? noteCount
      : trainingRowCount;
  return Number((columnSums[column]! / divisor).toPrecision(2));
}

/**
 * Returns the words that affect a score, with their arrays for the model's state. That leaves out every word that occurs
 * only in test notes. The last value of "weights" is the intercept.
 */
export function extractWordState(solution: LinearSolution, vocabulary: string[], firstColumn = 0) {
  const { weights, idf } = solution;
  const columns = Array.from(vocabulary.keys(), (index) => firstColumn + index).filter(
    (column) => weights[column] !== 0 || idf?.[column],
  );
  const arrays = new Map([
    ["weights", Float32Array.from([...columns.map((column) => weights[column]!), weights.at(-1)!])],
    ["means", Float32Array.from(columns, (column) => computeMeanFeatureValue(solution, column))],
  ]);
  if (idf)
    arrays.set(
      "idf",
      Float32Array.from(columns, (column) => idf[column]!),
    );
  return { vocabulary: columns.map((column) => vocabulary[column - firstColumn]!), arrays };
}

type TextModelSolver = (
  threadPool: LinearThreadPool,
  problem: LinearProblem,
  advance: FitProgressCallback,
  dataset: Dataset,
) => Promise<LinearSolution>;

async function fitTextModel(
  { threadPool, countCache }: PlanningContext,
  solve: TextModelSolver,
  dataset: Dataset,
  input: string,
  advance: FitProgressCallback,
): Promise<FitResult> {
  const { examples } = dataset;
  const { wordCounts, vocabulary } = await countCache.getCounts(dataset, input, (fraction) =>
    advance(fraction * COUNTING_PROGRESS_FRACTION),
  );
  const problem = { ...assignFolds(examples), wordCounts };
  const solution = await solve(
    threadPool,
    problem,
    (fraction) => advance(fraction * (1 - COUNTING_PROGRESS_FRACTION)),
    dataset,
  );
  const wordState = extractWordState(solution, vocabulary);
  return {
    scores: [createCrossValidatedScores(solution, examples)],
    state: {
      values: textModelStateSerializer.serialize({ vocabulary: wordState.vocabulary }),
      arrays: wordState.arrays,
    },
    explanation: explainWordWeights(solution, examples, vocabulary),
  };
}

/** For a family with one model per site and text input. The problems are convex, so the seed count is ignored. */
export function defineTextModelFamily(solve: TextModelSolver): Pick<ModelFamily, "plan" | "load" | "isConcurrent"> {
  return {
    isConcurrent: true,

    plan: (context) =>
      context.datasets.flatMap((dataset) =>
        listTextInputs(context.aspects, context.options.inputs).map((input): FitTask => ({
          specs: [context.createSpec({ input, site: dataset.site, trainingData: { textInputs: [input] } })],
          device: "CPU",
          cost: dataset.examples.length * getRelativeInputSize(input),
          run: (advance) => fitTextModel(context, solve, dataset, input, advance),
        })),
      ),

    load({ spec, state: { values, arrays } }) {
      const idf = arrays.get("idf");
      return createLinearScorer({
        textInputs: [spec.input],
        vocabulary: textModelStateSerializer.deserialize(values).vocabulary,
        weights: arrays.get("weights")!,
        means: arrays.get("means"),
        transform: idf ? createTfIdfTransform(idf) : RAW_COUNTS,
      });
    },
  };
}

/** Removes the words outside `allowedWords` from a model's state. Returns undefined if it has none to remove. */
export function pruneVocabulary(
  { values, arrays }: FileContent,
  allowedWords: Set<string>,
): { state: FileContent; dropped: string[] } | undefined {
  const { words } = readStateVocabulary(values);
  const { retained = [], dropped = [] } = Object.groupBy(words, (word) =>
    allowedWords.has(word) ? "retained" : "dropped",
  );
  if (dropped.length === 0) return undefined;
  const isRetained = (_value: number, column: number) => column === words.length || allowedWords.has(words[column]!);
  const prunedArrays = new Map(arrays);
  for (const [name, array] of arrays) if (WORD_ARRAY_NAMES.has(name)) prunedArrays.set(name, array.filter(isRetained));
  return { state: { values: replaceStateVocabulary(values, retained), arrays: prunedArrays }, dropped };
}
