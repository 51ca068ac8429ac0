// The train and zero-shot jobs.
import { existsSync } from "node:fs";
import { sum } from "simple-statistics";
import { UserError } from "../lib/errors.ts";
import { formatList } from "../lib/format.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { chooseThreadCount, ThreadPool } from "../lib/thread-pool.ts";
import { findDefaultEncoder } from "../models/library.ts";
import { EncryptedFileStore } from "../storage/encrypted-file-store.ts";
import type { Database, Study } from "../storage/study.ts";
import { EXTRACTIVE } from "../summarize/options.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";
import { deleteUnreferencedDatasets, readDatasetDigests } from "./dataset-repository.ts";
import { BUILT_IN_MODELS, FAMILIES, getFamily, isBuiltIn, isEnsembleFamily } from "./families.ts";
import type { FitTask, PlanningContext } from "./family.ts";
import { runFitTasks } from "./fit-runner.ts";
import { CountMatrixCache } from "./linear/count-matrix-cache.ts";
import linearWorker from "./linear/linear-worker.ts";
import { listStateFiles } from "./model.ts";
import { TrainOptions, type ZeroShotOptions } from "./options.ts";
import {
  archiveRuns,
  deleteCheckpointsExcept,
  deleteModels,
  deleteUnreferencedFiles,
  listRuns,
  registerCheckpoint,
} from "./run-repository.ts";
import { getRunStatus, isCurrentRun, listRunsWithStaleness } from "./run-status.ts";
import { deriveStudySpecFields, type ModelSpec, type StudyInputs } from "./spec.ts";
import { groupByStaleReason } from "./stale-reasons.ts";
import {
  formatTrainingWarning,
  type ModelTrainingSummary,
  type TrainingSummary,
  type TrainingWarning,
  type TrainResult,
  type ZeroShotResult,
} from "./train-result.ts";
import { prepareTrainingData } from "./training-data.ts";
import { listSkippedNotes } from "./zero-shot-repository.ts";

interface ClassifierRequest {
  family: string;
  /** The family's name, or the path of a pretrained model. */
  classifier: string;
}

/** The tasks of one classifier. `spec` is the first one's. */
interface ClassifierPlan {
  spec: ModelSpec;
  tasks: FitTask[];
}

function createSpecFactory(family: string, studyInputs: StudyInputs): PlanningContext["createSpec"] {
  const { version } = getFamily({ family });
  return ({
    name = family,
    input,
    site,
    seed = 0,
    options = {},
    pretrained = null,
    baseModelKeys = [],
    ...overrides
  }) => {
    const trainingData = { textInputs: [], usesCodedFields: false, usesAllSites: false, ...overrides.trainingData };
    const studyFields = deriveStudySpecFields(studyInputs, { trainingData, site });
    return {
      family,
      version,
      name,
      input,
      site,
      seed,
      options,
      pretrained,
      baseModelKeys,
      trainingData,
      ...studyFields,
    };
  };
}

/** Results identify a model by its name, which for an encoder is that of its directory. */
function assertUniqueModelNames(plans: ClassifierPlan[]): void {
  const seenNames = new Set<string>();
  for (const { name, family } of plans.map(({ spec }) => spec)) {
    if (name !== family && FAMILIES.has(name))
      throw new UserError(
        "invalid_argument",
        `The encoder's folder has the name of the built-in model ${name}. Rename it.`,
      );
    if (seenNames.has(name))
      throw new UserError("invalid_argument", `Two encoder folders have the same name, ${name}. Rename one.`);
    seenNames.add(name);
  }
}

/** Deletes the runs whose state files are damaged or missing, so that they are retrained instead of reused. */
function deleteCorruptRuns(study: Study): TrainingWarning[] {
  const fileStore = new EncryptedFileStore(study);
  const runs = listRuns(study.db);
  const corruptFiles = new Set(
    [...new Set(runs.flatMap(listStateFiles))].filter((file) => !fileStore.verifyIntegrity(file)),
  );
  const corruptRuns = runs.filter((run) => listStateFiles(run).some((file) => corruptFiles.has(file)));
  if (corruptRuns.length === 0) return [];
  deleteModels(study.db, corruptRuns);
  const models = [...new Set(corruptRuns.map(({ model }) => model))];
  return [{ kind: "corruptRunsDeleted", runCount: corruptRuns.length, models }];
}

/** Deletes the checkpoints whose train and dev notes are no longer those of any site. */
function deleteStaleCheckpoints(db: Database, { digestsBySite }: StudyInputs): void {
  const currentDigests = new Set(digestsBySite.values().map(({ trainDev }) => trainDev.notes));
  const currentDatasetIds = [...readDatasetDigests(db)].flatMap(([id, { trainDev }]) =>
    currentDigests.has(trainDev.notes) ? [id] : [],
  );
  deleteCheckpointsExcept(db, currentDatasetIds);
}

async function trainClassifiers(
  study: Study,
  requests: ClassifierRequest[],
  options: TrainOptions,
  progress: ProgressReporter,
  crashCount: number,
): Promise<TrainingSummary> {
  const { db } = study;
  progress.startPhase("Preparing", 0);
  const data = prepareTrainingData(db, options.inputs);
  const { datasets, aspects, studyInputs, warnings } = data;
  await using resources = new AsyncDisposableStack();
  const noteCount = sum(datasets.map(({ examples }) => examples.length));
  const threadPool = resources.use(new ThreadPool(linearWorker, chooseThreadCount(noteCount)));
  const countCache = new CountMatrixCache(threadPool, aspects);

  /** Adds a warning for each classifier that has nothing to train. */
  const planClassifiers = async (selectedRequests: ClassifierRequest[]): Promise<ClassifierPlan[]> => {
    const plans: ClassifierPlan[] = [];
    for (const { family, classifier } of selectedRequests) {
      const tasks = await getFamily({ family }).plan({
        study,
        datasets,
        aspects,
        options,
        classifier,
        crashCount,
        resources,
        threadPool,
        countCache,
        createSpec: createSpecFactory(family, studyInputs),
        listCurrentRuns: () => listRunsWithStaleness(db).filter(isCurrentRun),
        registerCheckpoint: (spec, dataset) => registerCheckpoint(db, spec, data.getDatasetId(dataset)),
      });
      if (typeof tasks === "string") warnings.push({ kind: "classifierSkipped", classifier, reason: tasks });
      else if (tasks[0]) plans.push({ spec: tasks[0].specs[0], tasks });
      else warnings.push({ kind: "classifierSkipped", classifier, reason: "noMatchingInput" });
    }
    return plans;
  };

  // Every classifier is planned before any is trained, so that a wrong path fails at once and not hours later.
  const basePlans = await planClassifiers(requests.filter(({ family }) => !isEnsembleFamily(family)));
  if (basePlans.length === 0)
    throw new UserError(
      "failed_precondition",
      `No model can be trained. ${warnings.map(formatTrainingWarning).join(" ")}`,
    );
  assertUniqueModelNames(basePlans);

  warnings.push(...deleteCorruptRuns(study));
  if (options.alone) archiveRuns(db, listRuns(db));
  deleteStaleCheckpoints(db, studyInputs);

  const models: ModelTrainingSummary[] = [];
  const runTasks = async (tasks: FitTask[], concurrency = 1) => {
    models.push(...(await runFitTasks(study, data, tasks, progress, concurrency)));
  };
  const { concurrent = [], sequential = [] } = Object.groupBy(basePlans, ({ spec }) =>
    getFamily(spec).isConcurrent ? "concurrent" : "sequential",
  );
  const concurrentTasks = concurrent.flatMap(({ tasks }) => tasks);
  if (concurrentTasks.length > 0) await runTasks(concurrentTasks, threadPool.threadCount);
  for (const { spec, tasks } of sequential) {
    // A pretrained model needs the memory, and no word counts.
    if (spec.pretrained) countCache.clear();
    await runTasks(tasks);
  }
  countCache.clear();
  for (const { tasks } of await planClassifiers(requests.filter(({ family }) => isEnsembleFamily(family))))
    await runTasks(tasks);

  deleteUnreferencedDatasets(db);
  deleteUnreferencedFiles(study);
  return { warnings, models };
}

async function listDefaultClassifiers(): Promise<string[]> {
  const encoder = await findDefaultEncoder();
  return encoder ? [...BUILT_IN_MODELS, encoder.path] : BUILT_IN_MODELS;
}

/** Returns the built-in models in registry order, followed by the encoders. */
async function resolveClassifiers(db: Database, options: TrainOptions): Promise<ClassifierRequest[]> {
  const classifiers = options.classifiers ?? (await listDefaultClassifiers());
  const encoderPaths = [...new Set(classifiers.filter((classifier) => !isBuiltIn(classifier)))];
  const missingPath = encoderPaths.find((path) => !existsSync(path));
  if (missingPath !== undefined) {
    const choices = formatList([...BUILT_IN_MODELS, "an encoder's folder"], "disjunction");
    throw new UserError("not_found", `There is no classifier ${missingPath}. Give ${choices}.`);
  }
  // An ensemble that is requested alone needs base models.
  const hasOnlyEnsembles = classifiers.every((classifier) => isBuiltIn(classifier) && isEnsembleFamily(classifier));
  const families = new Set(hasOnlyEnsembles ? BUILT_IN_MODELS : classifiers.filter(isBuiltIn));
  // An existing ensemble is refitted whenever its candidates change.
  if (!options.alone)
    for (const { spec, isArchived } of listRuns(db))
      if (!isArchived && isEnsembleFamily(spec.family)) families.add(spec.family);
  return [
    ...BUILT_IN_MODELS.filter((family) => families.has(family)).map((family) => ({ family, classifier: family })),
    ...encoderPaths.map((path) => ({ family: "encoder", classifier: path })),
  ];
}

/** Also archives the stale and failed runs that it does not retrain. A later job reuses an archived run that is current again. */
export async function trainModels(
  study: Study,
  options: TrainOptions,
  progress: ProgressReporter,
  crashCount = 0,
): Promise<TrainResult> {
  const requests = await resolveClassifiers(study.db, options);
  const summary = await trainClassifiers(study, requests, options, progress, crashCount);
  const trainedModels = new Set(summary.models.map(({ model }) => model));
  const { runs, stale } = getRunStatus(study.db);
  const earlierFailures = runs.filter(({ failure, model }) => failure && !trainedModels.has(model));
  archiveRuns(study.db, [...stale, ...earlierFailures]);
  return { ...summary, archived: { runCount: stale.length, groups: groupByStaleReason(stale) } };
}

/** Returns the path of the model that wrote the summaries, unless they are extractive or came from a server. */
function findLocalSummarizer(db: Database): string | undefined {
  const summarySet = currentSummarySet.read(db);
  return summarySet?.server === null && summarySet.summarizer !== EXTRACTIVE ? summarySet.summarizer : undefined;
}

export async function runZeroShot(
  study: Study,
  options: ZeroShotOptions,
  progress: ProgressReporter,
  crashCount = 0,
): Promise<ZeroShotResult> {
  const modelPath = options.llm ?? findLocalSummarizer(study.db);
  if (!modelPath) {
    throw new UserError(
      "invalid_argument",
      "Zero-shot needs a language model, and the summaries were not written by a local one. Choose one (--llm FILE).",
    );
  }
  const requests = [{ family: "zero-shot", classifier: modelPath }];
  const summary = await trainClassifiers(study, requests, TrainOptions.parse(options), progress, crashCount);
  return { ...summary, skippedNotes: listSkippedNotes(study.db) };
}
