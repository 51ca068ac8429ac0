// The cross-validated AUROC of a logistic regression on nested subsets of a site's train and dev patients.
// It shows whether more notes would help, and does not use the test split.
import { sumSimple } from "simple-statistics";
import type { Dataset } from "../classify/dataset.ts";
import type { FitProgressCallback } from "../classify/family.ts";
import { assignFolds } from "../classify/folds.ts";
import type { CountMatrixCache } from "../classify/linear/count-matrix-cache.ts";
import { FOLD_COUNT } from "../classify/linear/design-matrix.ts";
import { computeFoldMargins } from "../classify/linear/logistic.ts";
import { buildTermColumns, fitTerms } from "../classify/linear/terms.ts";
import type { HeldOutScores } from "../classify/model-selection.ts";
import { hashToFraction } from "../lib/hash.ts";
import { computeAuroc } from "../statistics/ranking.ts";
import { EXPLORATORY_RESAMPLE_COUNT } from "./auroc.ts";
import { bootstrapMetrics, computePercentileInterval, type IntervalEstimate } from "./bootstrap.ts";
import { createEvaluationSample } from "./evaluation-sample.ts";
import { testPairedDifference } from "./paired-comparison.ts";

/** The keys are those of results.json. */
export interface LearningCurve {
  site: string;
  input: string;
  /** The AUROC at each size. `notes` is the mean size of a fold's training set. */
  points: (IntervalEstimate & { notes: number })[];
  /** The change in AUROC from the last doubling of the training set. */
  gain: IntervalEstimate;
  /** Whether the curve's model reads the coded fields too, as the selected model does. */
  coded_fields: boolean;
  /** The selected model's AUROC on its held-out train and dev notes. Null if they have one class. */
  selected_auroc: number | null;
}

/** What the curve takes from the site's selected model. */
export interface LearningCurveTarget {
  usesCodedFields: boolean;
  heldOut: HeldOutScores;
}

/** Larger sites are subsampled to about this size, so that a curve takes seconds. */
export const MAX_LEARNING_CURVE_NOTES = 8000;
const TRAINING_FRACTIONS = [1 / 8, 1 / 4, 1 / 2, 1];
const MIN_TRAINING_NOTES = 15;
/** The values of C are fixed, because they barely change the ranking, and tuning them would take ten times as many fits. */
const WORD_C = 1;
const TERM_C = 0.03;
/** The fold of a row that no fit trains on. */
const NO_FOLD = -1;

/** Returns each row's margin from its own fold's model, centered by fold, because the intercepts differ by chance. */
function computeOutOfFoldScores(marginsByFold: Float64Array[], folds: Int8Array): Float64Array {
  const foldMeans = marginsByFold.map((margins, fold) => {
    const heldOutMargins = [...margins].filter((_, row) => folds[row] === fold);
    return sumSimple(heldOutMargins) / heldOutMargins.length;
  });
  return Float64Array.from(folds, (fold, row) => marginsByFold[fold]![row]! - foldMeans[fold]!);
}

/** Returns null if the site has one class, or too few notes for two training set sizes. */
export async function computeLearningCurve(
  dataset: Dataset,
  input: string,
  { usesCodedFields, heldOut }: LearningCurveTarget,
  countMatrices: CountMatrixCache,
  advanceProgress: FitProgressCallback,
): Promise<LearningCurve | null> {
  // A subset holds the patients whose hash is below a limit, so each subset contains the smaller ones.
  const trainDevRows = dataset.examples
    .filter(({ split }) => split === "train" || split === "dev")
    .map((example) => ({ example, patientHash: hashToFraction("learning curve", example.patient_id) }));
  const samplingFraction = Math.min(1, MAX_LEARNING_CURVE_NOTES / trainDevRows.length);
  const sampledRows = trainDevRows.filter(({ patientHash }) => patientHash < samplingFraction);
  const examples = sampledRows.map(({ example }) => example);
  const fractions = TRAINING_FRACTIONS.filter((fraction) => fraction * examples.length >= MIN_TRAINING_NOTES);
  if (fractions.length < 2) return null;
  const { folds, labels } = assignFolds(examples);
  if (new Set(labels).size < 2) return null;

  // Counting and fitting each take half of the progress.
  const { wordCounts } = await countMatrices.getCounts({ site: dataset.site, examples }, input, (fraction) =>
    advanceProgress(fraction / 2),
  );
  countMatrices.clear();
  const termColumns = usesCodedFields ? buildTermColumns(fitTerms(examples).terms, examples) : [];
  const fits: { trainingSize: number; scores: Float64Array }[] = [];
  for (const fraction of fractions) {
    const isInSubset = (row: number) => sampledRows[row]!.patientHash < fraction * samplingFraction;
    const subsetFolds = folds.map((fold, row) => (isInSubset(row) ? fold : NO_FOLD));
    const subsetSize = subsetFolds.filter((fold) => fold !== NO_FOLD).length;
    const marginsByFold = computeFoldMargins({ labels, folds: subsetFolds, wordCounts, termColumns }, WORD_C, TERM_C);
    fits.push({
      trainingSize: (subsetSize * (FOLD_COUNT - 1)) / FOLD_COUNT,
      scores: computeOutOfFoldScores(marginsByFold, folds),
    });
    await advanceProgress(1 / 2 / fractions.length);
  }

  const models = fits.map(({ scores }) => ({ model: "", input, runs: [{ probabilities: scores, risks: undefined }] }));
  const distributions = bootstrapMetrics(createEvaluationSample(examples), models, EXPLORATORY_RESAMPLE_COUNT).map(
    ({ auroc }) => auroc,
  );
  const points = fits.map(({ trainingSize, scores }, index) => ({
    notes: trainingSize,
    mean: computeAuroc(scores, labels)!,
    interval: computePercentileInterval(distributions[index]!),
  }));
  const gain = {
    mean: points.at(-1)!.mean - points.at(-2)!.mean,
    interval: testPairedDifference(distributions.at(-1)!, distributions.at(-2)!)?.interval ?? null,
  };
  return {
    site: dataset.site,
    input,
    points,
    gain,
    coded_fields: termColumns.length > 0,
    selected_auroc: computeAuroc(heldOut.scores, heldOut.labels) ?? null,
  };
}
