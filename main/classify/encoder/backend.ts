// The interface between the training loop and a device, with the arithmetic that all devices share.
import type { SeededRandom } from "../../lib/random.ts";

/** Flat tensors by name, as in PyTorch. Weights have their Hugging Face names; optimizer entries have a space in theirs. */
export type StateDict = Map<string, Float32Array>;

/** One sequence, including its CLS and SEP tokens. */
export type TokenIds = Int32Array;

export interface TrainingBatch {
  sequences: TokenIds[];
  labels: number[];
  /** The loss weight of each label. The default is 1 for both. */
  classWeights?: number[];
}

export interface TrainingStep extends TrainingBatch {
  learningRate: number;
}

/** Upper bounds on a backend's input, from which its memory is planned. */
export interface Workload {
  batchSize: number;
  /** In tokens. */
  maxLength: number;
  /** If false, the backend only predicts, and allocates no gradients or optimizer state. */
  isTraining: boolean;
}

/** The defaults of Hugging Face's Trainer for AdamW and gradient clipping. They include no weight decay. */
export const OPTIMIZER = { beta1: 0.9, beta2: 0.999, epsilon: 1e-8, maxGradientNorm: 1 };

/** Dynamic loss scaling, without which small float16 gradients underflow. The scale doubles every `growthInterval` steps. */
export const LOSS_SCALING = {
  /** By pooling. The mean divides each token's gradient by the length of its sequence. */
  initialScales: { cls: 2 ** 12, mean: 2 ** 16 },
  maxScale: 2 ** 20,
  growthInterval: 500,
};

/** The key of an Adam moment is its prefix followed by the weight's name. Checkpoints store these strings. */
export const MOMENT_PREFIXES = { expAvg: "first moment ", expAvgSq: "second moment " };
/** The keys of the optimizer's scalars. Checkpoints store these strings. */
export const STATE_KEYS = { stepCount: "steps taken", lossScale: "loss scale" };

/** A copy of a backend's weights, in device or host memory. */
export interface WeightsCopy {
  /** Loads the weights into the backend, and resets its optimizer. */
  restore(): Promise<void>;
  read(): Promise<StateDict>;
}

/** The network and its optimizer on one device. Batching, the learning rate schedule and early stopping are in fine-tune.ts. */
export interface TrainingBackend extends AsyncDisposable {
  /** Loads the weights. Also loads the optimizer's state if `state` has it, and otherwise resets the optimizer. */
  loadState(state: StateDict): Promise<void>;
  /** Keeps these arrays in spare device memory, if there is any, so that `loadState` need not upload them. They must not change afterwards. */
  cacheWeights(weights: StateDict): void;
  /** Copies the weights, within the device if it has spare memory. The copy is valid until the next call. */
  copyWeights(): Promise<WeightsCopy>;
  /** Rounds the weights to float16 in place, and returns them in shared memory. */
  roundWeights(): Promise<Map<string, Float16Array>>;
  /** Returns a copy of the weights. */
  readWeights(): Promise<StateDict>;
  /** Returns a copy of the weights and the optimizer's state. */
  readState(): Promise<StateDict>;
  /**
   * Like `readState`, but training may continue once this resolves, before `state` does.
   * The arrays are in shared memory, which the next snapshot may overwrite.
   */
  takeSnapshot(): Promise<{ state: Promise<StateDict> }>;
  /** Runs the steps, with dropout drawn from `random`. Yields each batch's mean loss; later steps may have run by then. */
  train(steps: TrainingStep[], random: SeededRandom): AsyncGenerator<number>;
  /** Returns each sequence's probability of label 1. */
  predict(sequences: TokenIds[]): Promise<number[]>;
}

/** Returns the weights of `state`. The arrays are shared, not copied. */
export function omitOptimizerState(state: StateDict): StateDict {
  return new Map([...state].filter(([key]) => !key.includes(" ")));
}

export function createHostCopy(backend: TrainingBackend, weights: StateDict): WeightsCopy {
  return { restore: () => backend.loadState(weights), read: async () => weights };
}

export function countTokens(sequences: TokenIds[]): number {
  return sequences.reduce((sum, { length }) => sum + length, 0);
}

/** Splits `sequences` greedily, in order. A micro-batch has at least one sequence, even if `canFit` rejects it. */
export function splitIntoMicroBatches(
  sequences: TokenIds[],
  canFit: (microBatch: TokenIds[]) => boolean,
): TokenIds[][] {
  const microBatches: TokenIds[][] = [];
  for (const sequence of sequences) {
    const last = microBatches.at(-1);
    if (last && canFit([...last, sequence])) last.push(sequence);
    else microBatches.push([sequence]);
  }
  return microBatches;
}

/** Adam's step size and epsilon, with both bias corrections folded in. */
export interface AdamStepFactors {
  stepSize: number;
  epsilon: number;
}

/** `stepNumber` starts at 1. */
export function computeAdamStepFactors(stepNumber: number, learningRate: number): AdamStepFactors {
  const biasCorrection1 = 1 - OPTIMIZER.beta1 ** stepNumber;
  const biasCorrection2Sqrt = Math.sqrt(1 - OPTIMIZER.beta2 ** stepNumber);
  return {
    stepSize: (learningRate * biasCorrection2Sqrt) / biasCorrection1,
    epsilon: OPTIMIZER.epsilon * biasCorrection2Sqrt,
  };
}

/** Returns one-hot targets of shape [sequences, 2], each scaled by its sequence's weight in the mean loss. */
export function buildTargets({ labels, classWeights }: TrainingBatch): Float32Array {
  const targets = new Float32Array(2 * labels.length);
  for (const [row, label] of labels.entries()) targets[2 * row + label] = (classWeights?.[label] ?? 1) / labels.length;
  return targets;
}

function computeSoftplus(x: number): number {
  return Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
}

/** Returns the batch's mean weighted cross-entropy. `margins` are the log odds of label 1. */
export function computeLoss({ labels, classWeights }: TrainingBatch, margins: number[]): number {
  let totalLoss = 0;
  for (const [row, label] of labels.entries()) {
    const margin = margins[row]!;
    totalLoss += (classWeights?.[label] ?? 1) * computeSoftplus(label ? -margin : margin);
  }
  return totalLoss / labels.length;
}
