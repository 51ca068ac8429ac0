// The training loop: batching, the learning rate schedule, early stopping and checkpoints.
import { chunk } from "simple-statistics";
import { SeededRandom } from "../../lib/random.ts";
import type { EncoderOptions } from "../options.ts";
import {
  countTokens,
  createHostCopy,
  omitOptimizerState,
  type StateDict,
  type TokenIds,
  type TrainingBackend,
  type TrainingStep,
} from "./backend.ts";

export type FineTuningOptions = Omit<EncoderOptions, "maxLength" | "truncation">;

/** The state of a run between two epochs. */
export interface TrainingCheckpoint {
  /** One for each finished epoch; null where the dev AUROC is undefined. */
  devAurocs: (number | null)[];
  /** The latest weights, with the optimizer's state. */
  state: StateDict;
  /** The best epoch's weights, unless that is the latest epoch. */
  bestWeights?: StateDict;
}

export interface LabeledSequence {
  tokenIds: TokenIds;
  label: number;
}

export interface FineTuningTask {
  /** Where to start. A new run has no `devAurocs`. */
  checkpoint: TrainingCheckpoint;
  trainSet: LabeledSequence[];
  seed: unknown[];
  /** Returns the dev AUROC of the backend's current weights. */
  evaluate(): Promise<number | null>;
  /** `epoch` is fractional: 1.5 is halfway through the second epoch. */
  onStep(step: { tokenCount: number; loss: number; epoch: number }): Promise<void>;
  /** An epoch that another follows gets a checkpoint if this much time has passed since the last checkpoint, or the start. */
  checkpointIntervalSeconds: number;
  /** May run during the next epoch. The checkpoint's arrays are valid until the returned promise settles. */
  saveCheckpoint(checkpoint: TrainingCheckpoint): Promise<void>;
}

/** A loss or a prediction was not finite. */
export class DivergenceError extends Error {}

/** Sequences are sorted by length within buckets of this many batches, which keeps the order nearly random. */
const BATCHES_PER_BUCKET = 32;

/** Linear warm-up over the first `warmupRatio` of the steps, then linear decay to 0. `step` starts at 0. */
export function getLearningRate(step: number, totalSteps: number, peakRate: number, warmupRatio = 0): number {
  const warmupSteps = Math.ceil(warmupRatio * totalSteps);
  return peakRate * (step < warmupSteps ? step / warmupSteps : (totalSteps - step) / (totalSteps - warmupSteps));
}

/** Returns shuffled batches, each of sequences of similar length. */
export function createBucketedBatches<Item extends { tokenIds: TokenIds }>(
  items: Item[],
  batchSize: number,
  random: SeededRandom,
): Item[][] {
  const buckets = chunk(random.toShuffled(items), batchSize * BATCHES_PER_BUCKET);
  for (const bucket of buckets) bucket.sort((a, b) => a.tokenIds.length - b.tokenIds.length);
  return random.toShuffled(buckets.flatMap((bucket) => chunk(bucket, batchSize)));
}

/** Returns the first epoch with the highest AUROC, or the last epoch if any AUROC is undefined. */
function findBestEpoch(devAurocs: (number | null)[]): number {
  if (!devAurocs.every((auroc) => auroc !== null)) return devAurocs.length - 1;
  return devAurocs.indexOf(Math.max(...devAurocs));
}

/** Returns scikit-learn's "balanced" class weights. */
function computeBalancedClassWeights(trainSet: LabeledSequence[]): number[] {
  return [0, 1].map((label) => trainSet.length / 2 / trainSet.filter((example) => example.label === label).length);
}

function createEpochSteps(
  trainSet: LabeledSequence[],
  epoch: number,
  options: FineTuningOptions,
  random: SeededRandom,
): TrainingStep[] {
  const classWeights = options.classWeights ? computeBalancedClassWeights(trainSet) : undefined;
  const batches = createBucketedBatches(trainSet, options.batchSize, random);
  const totalSteps = options.epochs * batches.length;
  return batches.map((batch, index) => ({
    sequences: batch.map(({ tokenIds }) => tokenIds),
    labels: batch.map(({ label }) => label),
    classWeights,
    learningRate: getLearningRate(epoch * batches.length + index, totalSteps, options.learningRate, options.warmup),
  }));
}

async function trainEpoch(
  backend: TrainingBackend,
  task: FineTuningTask,
  epoch: number,
  options: FineTuningOptions,
): Promise<void> {
  // Each epoch has its own random stream, so a resumed run gives the result of an uninterrupted one.
  const random = new SeededRandom(task.seed, epoch);
  const steps = createEpochSteps(task.trainSet, epoch, options, random);
  let completedCount = 0;
  for await (const loss of backend.train(steps, random)) {
    if (!Number.isFinite(loss)) throw new DivergenceError(`The loss is ${loss} in epoch ${epoch}`);
    const tokenCount = countTokens(steps[completedCount++]!.sequences);
    await task.onStep({ tokenCount, loss, epoch: epoch + completedCount / steps.length });
  }
}

/** Trains with early stopping, and leaves the best epoch's weights in `backend`. */
export async function fineTune(
  backend: TrainingBackend,
  task: FineTuningTask,
  options: FineTuningOptions,
): Promise<void> {
  const { checkpoint } = task;
  const devAurocs = [...checkpoint.devAurocs];
  let bestWeights = createHostCopy(backend, checkpoint.bestWeights ?? omitOptimizerState(checkpoint.state));
  await backend.loadState(checkpoint.state);
  let pendingCheckpoint = Promise.resolve();
  let checkpointTimeMs = performance.now();
  // If training fails, the backend must outlive the readback of its last checkpoint.
  await using _checkpointGuard = { [Symbol.asyncDispose]: () => pendingCheckpoint.catch(() => {}) };
  for (let epoch = devAurocs.length; epoch < options.epochs; epoch++) {
    await trainEpoch(backend, task, epoch, options);
    await pendingCheckpoint;
    devAurocs.push(options.epochs > 1 ? await task.evaluate() : null);
    const epochsSinceBest = epoch - findBestEpoch(devAurocs);
    if (epoch + 1 === options.epochs || epochsSinceBest >= options.patience) {
      if (epochsSinceBest > 0) await bestWeights.restore();
      return;
    }
    if (epochsSinceBest === 0) bestWeights = await backend.copyWeights();
    if (performance.now() - checkpointTimeMs < 1000 * task.checkpointIntervalSeconds) continue;
    checkpointTimeMs = performance.now();
    const earlierBestWeights = epochsSinceBest > 0 ? bestWeights : undefined;
    const snapshot = await backend.takeSnapshot();
    pendingCheckpoint = snapshot.state.then(async (state) =>
      task.saveCheckpoint({ devAurocs, state, bestWeights: await earlierBestWeights?.read() }),
    );
    // A rejection is reported at the end of the next epoch.
    pendingCheckpoint.catch(() => {});
  }
}
