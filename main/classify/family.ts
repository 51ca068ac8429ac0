// The interface of a model family. families.ts has the registry.
import type { TrainingProgress } from "../lib/progress.ts";
import type { FileContent } from "../storage/encrypted-file-store.ts";
import type { Study } from "../storage/study.ts";
import type { Calibration } from "./calibration.ts";
import type { Dataset, Example } from "./dataset.ts";
import type { ModelExplanation } from "./explanation.ts";
import type { CountMatrixCache } from "./linear/count-matrix-cache.ts";
import type { LinearThreadPool } from "./linear/linear-worker.ts";
import type { LoadedModel, ModelRecord } from "./model.ts";
import type { TrainOptions } from "./options.ts";
import type { ModelRun } from "./run-repository.ts";
import type { Scorer } from "./scorer.ts";
import type { ModelSpec } from "./spec.ts";

export interface FitScores {
  /** The model's uncalibrated output on the dev and test notes. */
  probabilities: Map<Example, number>;
  /** Its output on train or dev notes, from a fit that excluded their patients. Calibration and model selection use these. */
  heldOut: Map<Example, number>;
  /** The default is a calibration fitted on `heldOut`. */
  calibration?: Calibration;
}

export interface FitResult {
  /** One for each spec of the task, or the reason why there are none. */
  scores: FitScores[] | { failure: string };
  /** The fitted parameters. Without them or `stateFile`, the model cannot score new notes. */
  state?: FileContent;
  /** Instead of `state`: the name of a new encrypted file to which the task has written it. */
  stateFile?: string;
  baseModels?: ModelRecord[];
  explanation?: ModelExplanation;
  /** The number of texts that exceeded the model's maximum length. */
  truncatedCount?: number;
}

/** Receives increments of progress, which sum to 1. */
export type FitProgressCallback = (fraction: number) => Promise<void>;

/** The curves of the Train screen. A task appends to them. */
export type TrainingCurves = Pick<TrainingProgress, "loss" | "auroc">;

/** The unit of training that is saved in one transaction. */
export interface FitTask {
  /** More than one if they share a fitted state, as an encoder's votes do. */
  specs: [ModelSpec, ...ModelSpec[]];
  device: string;
  /** Roughly proportional to the task's duration, among the tasks of its model. */
  cost: number;
  run(advance: FitProgressCallback, curves: TrainingCurves): Promise<FitResult>;
  /** Frees what the task shares with its model's other tasks. It is called after all of them have ended. */
  release?(): Promise<void>;
}

/** The fields of a spec that a family sets. The others come from the study and the registry. */
export interface SpecOverrides
  extends
    Pick<ModelSpec, "input" | "site">,
    Partial<Pick<ModelSpec, "name" | "seed" | "options" | "pretrained" | "baseModelKeys">> {
  trainingData: Partial<ModelSpec["trainingData"]>;
}

export interface PlanningContext {
  study: Study;
  /** Those of the trainable sites. */
  datasets: Dataset[];
  aspects: string[];
  options: TrainOptions;
  /** As the user gave it: the family's name, or the path of a pretrained model. */
  classifier: string;
  /** The number of workers that have crashed in this job. */
  crashCount: number;
  createSpec: (overrides: SpecOverrides) => ModelSpec;
  listCurrentRuns: () => ModelRun[];
  /** Returns the name of the file in which a task may keep its checkpoint until its model is saved. */
  registerCheckpoint: (spec: ModelSpec, dataset: Dataset) => string;
  threadPool: LinearThreadPool;
  countCache: CountMatrixCache;
  /** Disposed of when the job ends. */
  resources: AsyncDisposableStack;
}

/** Why a family has nothing to train. */
export type FamilySkipReason = "noMatchingInput" | "noCodedFields" | "tooFewBaseModels" | "votesUnsupported";

export interface ModelFamily {
  /** Without a title, the family's models are shown under their pretrained model's name. */
  title?: string;
  /** One line for the Train screen. A family that has one is built in: it needs no model file, and is trained by default. */
  summary?: string;
  /** Increase it with any code change that alters a score. The family's saved models then become stale. */
  version: number;
  /** At each site the family with the highest priority is selected, unless another model is significantly better. */
  priority?: number;
  /** Whether its tasks run in parallel on `threadPool`, together with those of other such families, before all others. */
  isConcurrent?: boolean;
  /** Returns the text for the report's Methods section. */
  describe(spec: ModelSpec): string;
  /** It must not change the study's results, so that every family can reject its options before any is trained. */
  plan(context: PlanningContext): FitTask[] | FamilySkipReason | Promise<FitTask[] | FamilySkipReason>;
  /** For an ensemble: returns its candidates among a site's current runs. An ensemble is planned after all other training. */
  selectBaseRuns?(runs: ModelRun[]): ModelRun[];
  /** For a family whose options state the outcome: whether they agree with the outcome of the spec's cohort rules. */
  matchesOutcome?(spec: ModelSpec): boolean;
  /** Absent if the family saves no state. */
  load?(model: LoadedModel, baseScorers: Scorer[], resources: AsyncDisposableStack): Scorer | Promise<Scorer>;
}
