// The prespecified comparisons of the AUROC within calendar periods, with Holm's correction for multiple testing.
import { FAMILIES } from "../classify/families.ts";
import { isAspect } from "../classify/inputs.ts";
import { adjustPValuesHolm } from "../statistics/inference.ts";
import type { Interval } from "./bootstrap.ts";
import type { ModelScores, TestNote } from "./evaluation-sample.ts";
import { bootstrapStratifiedAurocs, type DifferenceTest, testAurocDifference } from "./paired-comparison.ts";

export const QUESTION_TITLES = {
  summaries: "Do summaries beat the full note?",
  aspects: "Does combining the aspects beat the best single one?",
  text: "Does text add to the coded fields?",
};
export type PlannedQuestion = keyof typeof QUESTION_TITLES;
export const PLANNED_QUESTIONS = Object.keys(QUESTION_TITLES) as PlannedQuestion[];

export interface ModelInputPair {
  model: string;
  input: string;
}

interface ComparableModel extends ModelInputPair {
  /** From held-out train and dev notes. Here it only selects the best single aspect. */
  selectionScore: number;
  /** Whether the model read only the start of its longer texts. */
  readsOnlyStart?: boolean;
}

/** A difference in AUROC, tested as one of a family of hypotheses. The keys are those of results.json. */
export interface AdjustedDifference {
  difference: number;
  /** The unadjusted 95% confidence interval. */
  interval: Interval;
  /** The two-sided, Holm-adjusted p-value. */
  p: number;
  /** The Holm-adjusted interval. It excludes 0 exactly when `verdict` is "yes" or "no". */
  adjusted_interval: Interval;
  verdict: "yes" | "no" | "inconclusive";
}

/** The difference is model `a` minus model `b`, on the same patient resamples. */
export interface PlannedComparison extends AdjustedDifference {
  question: PlannedQuestion;
  a: ModelInputPair;
  b: ModelInputPair;
  /** The length of the periods within which notes are compared. Null if the AUROCs are ordinary ones. */
  within_months: number | null;
}

const FAMILYWISE_ALPHA = 0.05;

function getVerdict(adjustedP: number, [low]: Interval): AdjustedDifference["verdict"] {
  if (adjustedP >= FAMILYWISE_ALPHA) return "inconclusive";
  return low > 0 ? "yes" : "no";
}

/** Each adjusted interval uses the alpha at which Holm's procedure tested that difference, or at which it stopped. */
export function applyHolmProcedure(tests: DifferenceTest[]): AdjustedDifference[] {
  const adjustedPValues = adjustPValuesHolm(tests.map(({ p }) => p));
  const rejectedCount = adjustedPValues.filter((p) => p < FAMILYWISE_ALPHA).length;
  return tests.map(({ difference, interval, p, computeInterval }, index) => {
    const rank = tests.filter((test, testIndex) => test.p < p || (test.p === p && testIndex < index)).length;
    const adjustedP = adjustedPValues[index]!;
    const adjustedInterval = computeInterval(FAMILYWISE_ALPHA / (tests.length - Math.min(rank, rejectedCount)));
    const verdict = getVerdict(adjustedP, adjustedInterval);
    return { difference, interval, p: adjustedP, adjusted_interval: adjustedInterval, verdict };
  });
}

/** Returns the names of the encoders among `models`: the paper's encoder first, then in alphabetical order. */
function listEncoderNames(models: ModelInputPair[]): string[] {
  const isPaperEncoder = (name: string) => /biomedbert|pubmedbert/i.test(name);
  const names = new Set(models.map(({ model }) => model).filter((name) => !FAMILIES.has(name)));
  return [...names].sort((a, b) => Number(isPaperEncoder(b)) - Number(isPaperEncoder(a)) || a.localeCompare(b, "en"));
}

function findModel<Model extends ModelInputPair>(models: Model[], name: string, inputName: string): Model | undefined {
  return models.find(({ model, input }) => model === name && input === inputName);
}

/**
 * Selects the paper's contrast: an encoder's soft vote over the summaries, and the SVM on the full note. It changes the
 * model as well as the text, so it is not a planned comparison.
 */
export function selectPaperContrast<Model extends ModelInputPair>(models: Model[]): [Model, Model] | undefined {
  const [softVote] = listEncoderNames(models).flatMap((name) => findModel(models, name, "soft_vote") ?? []);
  const baseline = findModel(models, "svm", "full");
  return softVote && baseline && [softVote, baseline];
}

/**
 * Selects the pair of models that answers each question, without reading any test score. The two models of a pair
 * differ only in what they read.
 */
export function selectPlannedPairs<Model extends ComparableModel>(
  models: Model[],
): Map<PlannedQuestion, [Model, Model]> {
  const findBestAspect = (name: string) =>
    models
      .filter(({ model, input }) => model === name && isAspect(input))
      .sort((a, b) => b.selectionScore - a.selectionScore)[0];
  const findWholeNoteModel = (name: string) =>
    findModel(
      models.filter(({ readsOnlyStart }) => !readsOnlyStart),
      name,
      "full",
    );
  const encoders = listEncoderNames(models);
  const linearModels = ["logistic", "svm"];
  const findPair = (name: string, input: string, baseline: Model | undefined) => [
    findModel(models, name, input),
    baseline,
  ];
  const pairsByPreference: Record<PlannedQuestion, (Model | undefined)[][]> = {
    summaries: [...encoders, ...linearModels, "zero-shot"].flatMap((name) =>
      ["merged", "soft_vote"].map((input) => findPair(name, input, findWholeNoteModel(name))),
    ),
    aspects: [
      ...encoders.flatMap((name) =>
        ["soft_vote", "merged"].map((input) => findPair(name, input, findBestAspect(name))),
      ),
      ...linearModels.map((name) => findPair(name, "merged", findBestAspect(name))),
    ],
    text: [findPair("joint", "all", findModel(models, "history", "all"))],
  };
  const selectedPairs = new Map<PlannedQuestion, [Model, Model]>();
  for (const question of PLANNED_QUESTIONS) {
    const [first, second] = pairsByPreference[question].find((pair) => pair.every(Boolean)) ?? [];
    if (first && second) selectedPairs.set(question, [first, second]);
  }
  return selectedPairs;
}

/** Tests each planned question for which both models were trained and have an AUROC. All `models` score `notes`. */
export function runPlannedComparisons(
  notes: TestNote[],
  models: (ComparableModel & ModelScores)[],
): PlannedComparison[] {
  const pairs = selectPlannedPairs(models);
  const comparedModels = [...new Set([...pairs.values()].flat())];
  const { periodMonths, aurocs } = bootstrapStratifiedAurocs(notes, comparedModels);
  const comparisons = [...pairs].flatMap(([question, [a, b]]) => {
    const test = testAurocDifference(aurocs[comparedModels.indexOf(a)]!, aurocs[comparedModels.indexOf(b)]!);
    const hypothesis = { question, a: { model: a.model, input: a.input }, b: { model: b.model, input: b.input } };
    return test ? [{ hypothesis, test }] : [];
  });
  const adjusted = applyHolmProcedure(comparisons.map(({ test }) => test));
  return comparisons.map(({ hypothesis }, index) => ({
    ...hypothesis,
    ...adjusted[index]!,
    within_months: periodMonths,
  }));
}
