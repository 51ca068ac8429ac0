// Runs fit tasks, and saves each result as soon as it is ready.
import { randomUUID } from "node:crypto";
import { sum } from "simple-statistics";
import { formatList } from "../lib/format.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { EncryptedFileStore } from "../storage/encrypted-file-store.ts";
import type { Database, Study } from "../storage/study.ts";
import { type Calibration, fitCalibration } from "./calibration.ts";
import { getModelTitle } from "./families.ts";
import type { FitResult, FitScores, FitTask } from "./family.ts";
import {
  activateModel,
  deleteUnreferencedFiles,
  listRuns,
  type ModelDatasets,
  type ModelRun,
  saveModel,
  type TrainingRecord,
} from "./run-repository.ts";
import { listRunsWithStaleness } from "./run-status.ts";
import { computeModelKey, type ModelSpec } from "./spec.ts";
import { type FitTaskId, formatFitTaskId, type ModelTrainingSummary } from "./train-result.ts";
import type { TrainingData } from "./training-data.ts";

function getModelName({ specs }: FitTask): string {
  return specs[0].name;
}

function getTaskId({ specs }: FitTask): FitTaskId {
  return { site: specs[0].site, inputs: specs.map(({ input }) => input), seed: specs[0].seed };
}

function resolveDatasets(spec: ModelSpec, { datasets, getDatasetId }: TrainingData): ModelDatasets {
  const testDatasets = datasets.filter(({ site }) => spec.site === null || site === spec.site);
  return {
    trainingDatasetIds: (spec.trainingData.usesAllSites ? datasets : testDatasets).map(getDatasetId),
    testDatasets: testDatasets.map((dataset) => ({ id: getDatasetId(dataset), ...dataset })),
  };
}

function getCalibration({ calibration, heldOut }: FitScores): Calibration | null {
  const labels = Array.from(heldOut.keys(), ({ label }) => label);
  return calibration ?? fitCalibration([...heldOut.values()], labels) ?? null;
}

function saveFitResult(
  study: Study,
  data: TrainingData,
  task: FitTask,
  result: FitResult,
  elapsedSeconds: number,
): void {
  const { scores, state, baseModels = [], explanation = null, truncatedCount = 0 } = result;
  let stateFile = result.stateFile ?? null;
  if (state) {
    // The name is new each time, because an ensemble may still refer to the file that this one replaces.
    stateFile = randomUUID();
    new EncryptedFileStore(study).write(stateFile, state);
  }
  const record: TrainingRecord = {
    device: task.device,
    elapsedSeconds: elapsedSeconds / task.specs.length,
    truncatedCount,
    failure: "failure" in scores ? scores.failure : null,
    explanation,
  };
  const datasets = resolveDatasets(task.specs[0], data);
  study.db.transaction(() => {
    for (const [index, spec] of task.specs.entries()) {
      const specScores = "failure" in scores ? undefined : scores[index];
      const calibration = specScores ? getCalibration(specScores) : null;
      saveModel(study.db, { spec, stateFile, baseModels, calibration }, record, datasets, specScores);
    }
  })();
}

/** Returns the tasks that have no current saved result, and reactivates the results of the others. */
function reuseSavedRuns(db: Database, tasks: FitTask[]): FitTask[] {
  const runsByKey = Map.groupBy(listRunsWithStaleness(db), ({ spec }) => computeModelKey(spec));
  const isSaved = (spec: ModelSpec) =>
    runsByKey.get(computeModelKey(spec))?.every(({ staleReasons }) => staleReasons.length === 0);
  const { saved = [], pending = [] } = Object.groupBy(tasks, ({ specs }) =>
    specs.every(isSaved) ? "saved" : "pending",
  );
  db.transaction(() => {
    for (const spec of saved.flatMap(({ specs }) => specs)) activateModel(db, spec);
  })();
  return pending;
}

/** `tasks` are those of one model. `secondsByTask` has the ones that have just run. */
function summarizeModelTraining(
  tasks: FitTask[],
  secondsByTask: Map<FitTask, number>,
  runsByKey: Map<string, ModelRun>,
): ModelTrainingSummary {
  const durations = tasks.flatMap((task) => secondsByTask.get(task) ?? []);
  const results = tasks.map((task) => ({ task, run: runsByKey.get(computeModelKey(task.specs[0]))! }));
  const first = results[0]!;
  return {
    model: getModelName(first.task),
    device: first.task.device,
    trainedCount: durations.length,
    reusedCount: tasks.length - durations.length,
    elapsedSeconds: sum(durations),
    maxTruncatedCount: Math.max(...results.map(({ run }) => run.truncatedCount)),
    failures: results.flatMap(({ task, run }) => (run.failure ? [{ ...getTaskId(task), message: run.failure }] : [])),
    excludedColumns: first.run.explanation?.excludedColumns ?? [],
  };
}

/** Runs up to `concurrency` of `tasks` at a time, and skips those whose results are saved and current. `tasks` must not be empty. */
export async function runFitTasks(
  study: Study,
  data: TrainingData,
  tasks: FitTask[],
  progress: ProgressReporter,
  concurrency = 1,
): Promise<ModelTrainingSummary[]> {
  const tasksByModel = Map.groupBy(tasks, getModelName);
  const pendingTasks = reuseSavedRuns(study.db, tasks);
  const totalCost = sum(pendingTasks.map(({ cost }) => cost));
  progress.startPhase(
    `Running ${formatList(tasksByModel.keys().map(getModelTitle))} on ${tasks[0]!.device}`,
    totalCost,
  );
  // The longest tasks start first, so that none runs alone at the end.
  if (concurrency > 1) pendingTasks.sort((a, b) => b.cost - a.cost);

  const formatTitle = (task: FitTask) => {
    const title = formatFitTaskId(getTaskId(task));
    return tasksByModel.size > 1 ? `${getModelTitle(getModelName(task))}, ${title}` : title;
  };
  const secondsByTask = new Map<FitTask, number>();
  // All consumers share this iterator.
  const taskQueue = pendingTasks.values();
  let detail = "";
  const consumeQueue = async () => {
    for (const task of taskQueue) {
      const queue = pendingTasks.filter((pendingTask) => !secondsByTask.has(pendingTask)).map(formatTitle);
      progress.training = { queue, loss: [], auroc: [] };
      detail = `run ${secondsByTask.size + 1} of ${pendingTasks.length}: ${queue[0]}`;
      const startMs = performance.now();
      const result = await task.run((fraction) => progress.advance(fraction * task.cost, detail), progress.training);
      const elapsedSeconds = (performance.now() - startMs) / 1000;
      secondsByTask.set(task, elapsedSeconds);
      saveFitResult(study, data, task, result, elapsedSeconds);
      // A fine-tuned model's checkpoint and replaced weights are large.
      if (task.specs[0].pretrained) deleteUnreferencedFiles(study);
    }
  };
  try {
    await Promise.all(Array.from({ length: concurrency }, consumeQueue));
  } finally {
    for (const task of pendingTasks) await task.release?.();
  }

  const runsByKey = new Map(listRuns(study.db).map((run) => [computeModelKey(run.spec), run]));
  return Array.from(tasksByModel.values(), (modelTasks) =>
    summarizeModelTraining(modelTasks, secondsByTask, runsByKey),
  );
}
