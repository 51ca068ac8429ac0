// Refits History and Joint on other partitions of the notes than the study's split. Both are linear and read the existing
// summaries, so a refit takes seconds. Each one tunes its penalty strengths on its own training notes.
import type { Example } from "../classify/dataset.ts";
import { getCodedFieldProblem } from "../classify/families/history.ts";
import { solveJointProblem, type WordPenalty } from "../classify/families/joint.ts";
import type { FitProgressCallback } from "../classify/family.ts";
import { CountMatrixCache } from "../classify/linear/count-matrix-cache.ts";
import type { LinearThreadPool } from "../classify/linear/linear-worker.ts";
import type { PackedCounts } from "../classify/linear/packed-counts.ts";
import { COUNTING_PROGRESS_FRACTION } from "../classify/linear/text-model.ts";
import { hashToFraction } from "../lib/hash.ts";
import { estimateExploratoryAuroc } from "./auroc.ts";
import type { IntervalEstimate } from "./bootstrap.ts";
import { countOutcomeCells, type OutcomeCells } from "./disclosure.ts";

/** Larger sets are subsampled by patient to about these sizes, so that a refit takes seconds. */
export const MAX_REFIT_TRAINING_NOTES = 8000;
export const MAX_REFIT_TEST_NOTES_PER_SITE = 2000;
/** With fewer, some cross-validation folds would lack a class. */
const MIN_TRAINING_CLASS_SIZE = 10;

export interface SiteExample extends Example {
  site: string;
  /** An epoch day. */
  dischargeDay: number | null;
}

export interface RefitContext {
  threadPool: LinearThreadPool;
  /** "full" or aspects. */
  textInputs: string[];
  /** The kind that the study's Joint model has, which halves the time. Without one, both are tried. */
  penalty: WordPenalty | undefined;
  advance: FitProgressCallback;
}

export interface RefitPartition {
  trainingExamples: SiteExample[];
  testExamples: SiteExample[];
}

/** A test note with the refitted models' scores. `history` is null if the study has no coded fields. */
export interface RefitPrediction {
  example: SiteExample;
  history: number | null;
  joint: number;
}

/**
 * What a refit was trained and tested on. `study_split` is the reference for `temporal` and `other_sites`, and
 * `timely_notes` for the two that add late notes. The names are written to results.json.
 */
export type RefitDesign =
  | "study_split"
  | "temporal"
  | "other_sites"
  | "timely_notes"
  | "late_notes"
  | "late_notes_before_return";

/** The refitted models' AUROCs on the test notes of one site, or of all if `site` is null. */
export interface RefitResult {
  design: RefitDesign;
  site: string | null;
  cells: OutcomeCells;
  history: IntervalEstimate | null;
  joint: IntervalEstimate | null;
}

/** Returns a function that keeps about `maxCount` examples. All samples favor the same patients, so they mostly overlap. */
function createPatientSampler(): (examples: SiteExample[], maxCount: number) => SiteExample[] {
  const hashByPatient = new Map<string, number>();
  const getHash = (patientId: string) =>
    hashByPatient.getOrInsertComputed(patientId, () => hashToFraction("refit", patientId));
  return (examples, maxCount) =>
    examples.length <= maxCount
      ? examples
      : examples.filter(({ patient_id }) => getHash(patient_id) < maxCount / examples.length);
}

/** Subsamples each partition, and removes its test patients from its training notes. Null if it cannot be fitted. */
function preparePartitions(partitions: RefitPartition[]): (RefitPartition | null)[] {
  const samplePatients = createPatientSampler();
  return partitions.map((partition) => {
    const testPatients = new Set(partition.testExamples.map(({ patient_id }) => patient_id));
    const trainingExamples = samplePatients(
      partition.trainingExamples.filter(({ patient_id }) => !testPatients.has(patient_id)),
      MAX_REFIT_TRAINING_NOTES,
    );
    const positiveCount = trainingExamples.filter(({ label }) => label === 1).length;
    const smallerClassSize = Math.min(positiveCount, trainingExamples.length - positiveCount);
    if (smallerClassSize < MIN_TRAINING_CLASS_SIZE || testPatients.size === 0) return null;
    const examplesBySite = Map.groupBy(partition.testExamples, ({ site }) => site);
    const testExamples = [...examplesBySite.values()].flatMap((siteExamples) =>
      samplePatients(siteExamples, MAX_REFIT_TEST_NOTES_PER_SITE),
    );
    return { trainingExamples, testExamples };
  });
}

/** `wordCounts` has a row for each of `examples`, which include those of the partition. */
async function refitPartition(
  { threadPool, penalty, advance }: RefitContext,
  { examples, wordCounts }: { examples: SiteExample[]; wordCounts: PackedCounts },
  partition: RefitPartition,
): Promise<RefitPrediction[]> {
  const trainingExamples = new Set(partition.trainingExamples);
  const testExamples = new Set(partition.testExamples);
  const rows = examples.map((example): Example => ({
    ...example,
    split: trainingExamples.has(example) ? "train" : "test",
  }));
  const codedFields = getCodedFieldProblem([{ site: "", examples: rows }]);
  const hasCodedFields = codedFields.terms.some(({ field }) => field !== "site");
  const history = await codedFields.solve(threadPool);
  const { solution: joint } = await solveJointProblem(
    threadPool,
    codedFields,
    wordCounts,
    advance,
    penalty && [penalty],
  );
  return examples.flatMap((example, row) =>
    testExamples.has(example)
      ? [{ example, history: hasCodedFields ? history.probabilities[row]! : null, joint: joint.probabilities[row]! }]
      : [],
  );
}

/** Returns the predictions for each partition's test notes, or none if its training notes have too few of one class. */
export async function refitModels(context: RefitContext, partitions: RefitPartition[]): Promise<RefitPrediction[][]> {
  const { threadPool, textInputs, advance } = context;
  const prepared = preparePartitions(partitions);
  const fittable = prepared.filter((partition) => partition !== null);
  if (fittable.length === 0) return partitions.map(() => []);
  const examples = [
    ...new Set(fittable.flatMap((partition) => [...partition.trainingExamples, ...partition.testExamples])),
  ];
  const { wordCounts } = await new CountMatrixCache(threadPool, []).takeUnion(
    [{ site: "", examples }],
    textInputs,
    (fraction) => advance(fraction * COUNTING_PROGRESS_FRACTION),
  );
  const advanceFit = (fraction: number) => advance((fraction * (1 - COUNTING_PROGRESS_FRACTION)) / fittable.length);
  return await Promise.all(
    prepared.map(async (partition) =>
      partition ? await refitPartition({ ...context, advance: advanceFit }, { examples, wordCounts }, partition) : [],
    ),
  );
}

/** Evaluates the predictions at `site`, or all of them if it is null. Returns no result if there are none. */
export function evaluateRefit(design: RefitDesign, site: string | null, predictions: RefitPrediction[]): RefitResult[] {
  const sitePredictions = predictions.filter(({ example }) => site === null || example.site === site);
  if (sitePredictions.length === 0) return [];
  const examples = sitePredictions.map(({ example }) => example);
  const estimateModel = (model: "history" | "joint") => {
    const probabilities = Float64Array.from(sitePredictions.flatMap((prediction) => prediction[model] ?? []));
    return probabilities.length > 0 ? estimateExploratoryAuroc(examples, [{ probabilities, risks: undefined }]) : null;
  };
  const cells = countOutcomeCells(examples);
  return [{ design, site, cells, history: estimateModel("history"), joint: estimateModel("joint") }];
}
