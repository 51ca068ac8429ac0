// The de-identified variant of a frozen model that is sent to other sites.
// It is built at freezing, because it needs the training and test notes, which can change later.
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { mean, sampleCovariance, sampleVariance, sum } from "simple-statistics";
import { type Calibration, composeCalibration, computeRisk } from "../../classify/calibration.ts";
import { loadDatasets } from "../../classify/dataset.ts";
import { mergeSummaries } from "../../classify/inputs.ts";
import { pruneVocabulary } from "../../classify/linear/text-model.ts";
import { WordCounter } from "../../classify/linear/word-counter.ts";
import { listStateFiles, type ModelRecord } from "../../classify/model.ts";
import { ScorerCache } from "../../classify/scorer-cache.ts";
import { cohortOverviewSetting } from "../../cohort/cohort-repository.ts";
import type { RedactionPolicy } from "../../cohort/leakage/redaction-policy.ts";
import { DisclosureControl, MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import { createTextReader } from "../../ingest/repositories/record-repository.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import { chooseThreadCount, splitIntoBatches, ThreadPool } from "../../lib/thread-pool.ts";
import { type LogisticCoefficients, logit } from "../../statistics/logistic.ts";
import { EncryptedFileStore } from "../../storage/encrypted-file-store.ts";
import type { Database, Study } from "../../storage/study.ts";
import type { SummaryConfig } from "../../summarize/summary-config.ts";
import { createSummaryReader, currentSummarySet } from "../../summarize/summary-repository.ts";
import { predictRisks } from "../inference.ts";
import { coarsenEventCount, computeTestResults, filterDisclosableSites } from "../performance.ts";
import type { DatasetNote } from "../registry/dataset-note-repository.ts";
import { type FrozenModel, listComponentModels, type SiteModel, toPortableRules } from "../registry/frozen-model.ts";
import patientFrequencyWorker from "../registry/patient-frequency.ts";
import { roundToTwoSignificantDigits } from "../registry/reference-distribution.ts";
import { roundFallbackModel, roundModelState } from "./state-rounding.ts";

export interface ScoredTestNote extends DatasetNote {
  risk: number;
}

/** Each task returns a count for every common word, so large batches reduce the data copied between threads. */
const BATCH_CHARACTER_COUNT = 10e6;
const IDENTITY_COEFFICIENTS: LogisticCoefficients = { intercept: 0, slope: 1 };

/** Returns the words that occur in the notes or summaries of at least `MIN_CELL_SIZE` patients. */
async function findCommonWords(db: Database, notes: DatasetNote[], progress: ProgressReporter): Promise<Set<string>> {
  const readText = createTextReader(db);
  const readSummary = createSummaryReader(db);
  const configIds = currentSummarySet.read(db)?.configIds ?? [];
  const readNoteAndSummaries = ({ unredactedBodyId, bodyId }: DatasetNote) => [
    readText(unredactedBodyId),
    mergeSummaries(configIds.map((configId) => readSummary(bodyId, configId)!.text)),
  ];
  progress.startPhase("Counting words", notes.length);
  // Reading in storage order avoids decrypting a page twice.
  const sortedNotes = notes.toSorted((a, b) => a.unredactedBodyId - b.unredactedBodyId);
  const patients = Map.groupBy(sortedNotes, ({ patient_id }) => patient_id)
    .values()
    .map((patientNotes) => ({
      noteCount: patientNotes.length,
      text: patientNotes.flatMap(readNoteAndSummaries).join("\n"),
    }));
  const batches = splitIntoBatches(patients, ({ text }) => text.length, BATCH_CHARACTER_COUNT);
  const patientCounts = new Map<string, number>();
  await using pool = new ThreadPool(patientFrequencyWorker, chooseThreadCount(notes.length));
  const results = pool.map("countPatientsByWord", batches, (batch) => batch.map(({ text }) => text));
  for await (const [batch, batchCounts] of results) {
    for (const [word, count] of batchCounts) patientCounts.set(word, (patientCounts.get(word) ?? 0) + count);
    await progress.advance(sum(batch.map(({ noteCount }) => noteCount)));
  }
  const commonEntries = patientCounts.entries().filter(([, count]) => count >= MIN_CELL_SIZE);
  return new Set(commonEntries.map(([word]) => word));
}

function coarsenCalibration(calibration: Calibration): Calibration {
  return { ...calibration, eventCount: coarsenEventCount(calibration.eventCount) };
}

/** Copies models without their rare words, and without the hashes, exact counts and exact statistics that describe the study's data. */
class ModelPruner {
  readonly removedWords = new Set<string>();
  readonly #fileStore: EncryptedFileStore;
  readonly #commonWords: Set<string>;
  readonly #trainingStayCount: number;
  /** Maps a state file to its pruned copy, or to itself if that would be the same. Several models can share a file. */
  readonly #prunedFiles = new Map<string, string>();

  constructor(fileStore: EncryptedFileStore, commonWords: Set<string>, trainingStayCount: number) {
    this.#trainingStayCount = trainingStayCount;
    this.#fileStore = fileStore;
    this.#commonWords = commonWords;
  }

  prune<Model extends ModelRecord>(model: Model): Model {
    const { spec, stateFile, baseModels, calibration } = model;
    return {
      ...model,
      spec: {
        ...spec,
        baseModelKeys: [],
        cohortRules: toPortableRules(spec.cohortRules),
        dataDigests: { notes: "", fields: null },
      },
      // An encoder's vocabulary is that of its public pretrained model.
      stateFile: stateFile === null || spec.pretrained ? stateFile : this.#getPrunedFile(stateFile),
      baseModels: baseModels.map((baseModel) => this.prune(baseModel)),
      calibration: calibration && coarsenCalibration(calibration),
    };
  }

  #getPrunedFile(stateFile: string): string {
    return this.#prunedFiles.getOrInsertComputed(stateFile, () => {
      const state = this.#fileStore.read(stateFile);
      const pruned = pruneVocabulary(state, this.#commonWords);
      for (const word of pruned?.dropped ?? []) this.removedWords.add(word);
      const roundedState = roundModelState(pruned?.state ?? state, this.#trainingStayCount);
      if (isDeepStrictEqual(roundedState, state)) return stateFile;
      const prunedFile = randomUUID();
      this.#fileStore.write(prunedFile, roundedState);
      return prunedFile;
    });
  }
}

/** Drops the excluded phrases that are rare, or contain a rare word. */
function pruneRedactionPolicy(policy: RedactionPolicy, commonWords: Set<string>): RedactionPolicy {
  const isCommon = (phrase: string) => new WordCounter([phrase]).vocabulary.every((word) => commonWords.has(word));
  return {
    ...policy,
    groups: policy.groups.filter(({ phrase, isRare }) => !isRare && (phrase === null || isCommon(phrase))),
  };
}

/** Keeps only the aspects that the site models read. If they read none, the receiving site needs no language model. */
function pruneSummaryConfig(model: FrozenModel): SummaryConfig | null {
  if (!model.summaryConfig) return null;
  const usedAspects = listComponentModels(model).flatMap(({ spec }) => spec.summaryConfig?.aspects ?? []);
  const usedNames = new Set(usedAspects.map(({ name }) => name));
  const aspects = model.summaryConfig.aspects.filter(({ name }) => usedNames.has(name));
  return aspects.length > 0 ? { ...model.summaryConfig, aspects } : null;
}

/** Regresses the original model's log odds on the pruned model's. It uses no labels, so the test split stays unbiased. */
function fitPruningCorrection(prunedRisks: number[], originalRisks: number[]): LogisticCoefficients {
  if (prunedRisks.length < MIN_CELL_SIZE) return IDENTITY_COEFFICIENTS;
  const prunedLogOdds = prunedRisks.map(logit);
  const originalLogOdds = originalRisks.map(logit);
  const fittedSlope = sampleCovariance(prunedLogOdds, originalLogOdds) / sampleVariance(prunedLogOdds);
  const slope = fittedSlope > 0 && Number.isFinite(fittedSlope) ? fittedSlope : 1;
  return { intercept: mean(originalLogOdds) - slope * mean(prunedLogOdds), slope };
}

/**
 * Rescores the test notes of `changedSites` with `exportedModels`, and corrects those models' calibrations in place.
 * Returns `testNotes` with the risks that a receiving site would compute.
 */
async function recalibrateAndRescore(
  study: Study,
  exportedModels: SiteModel[],
  changedSites: string[],
  testNotes: ScoredTestNote[],
  progress: ProgressReporter,
): Promise<ScoredTestNote[]> {
  if (changedSites.length === 0) return testNotes;
  const datasets = loadDatasets(study.db, cohortOverviewSetting.read(study.db)!);
  const riskByNoteId = new Map<string, number>();
  await using scorers = new ScorerCache(new EncryptedFileStore(study));
  for (const site of changedSites) {
    const { examples } = datasets.find((dataset) => dataset.site === site)!;
    const exampleByNoteId = new Map(examples.map((example) => [example.note_id, example]));
    const siteNotes = testNotes.filter((note) => note.site === site);
    const features = siteNotes.map(({ note_id }) => ({ ...exampleByNoteId.get(note_id)!, site }));
    const prunedRisks = await predictRisks(exportedModels, features, scorers, progress);

    // A site whose model is not exported has been scored by the largest site's, and needs no correction of its own.
    const model = exportedModels.find((siteModel) => siteModel.site === site)?.model;
    const originalRisks = siteNotes.map(({ risk }) => risk);
    const correction = model ? fitPruningCorrection(prunedRisks, originalRisks) : IDENTITY_COEFFICIENTS;
    if (model) model.calibration = composeCalibration(model.calibration, correction);
    for (const [index, { note_id }] of siteNotes.entries())
      riskByNoteId.set(note_id, computeRisk(prunedRisks[index]!, correction));
  }
  return testNotes.map((note) => ({ ...note, risk: riskByNoteId.get(note.note_id) ?? note.risk }));
}

function hasSameWeights(first: ModelRecord, second: ModelRecord): boolean {
  return listStateFiles(first).join() === listStateFiles(second).join();
}

/** Writes the pruned weights to the study's file store. The returned model's test results are those of the pruned weights. */
export async function buildExportedModel(
  study: Study,
  local: FrozenModel,
  trainingNotes: DatasetNote[],
  testNotes: ScoredTestNote[],
  progress: ProgressReporter,
): Promise<FrozenModel> {
  const disclosure = new DisclosureControl(!local.isSynthetic);
  const commonWords = await findCommonWords(study.db, trainingNotes, progress);
  const stayCount = local.trainingSet.stayCount ?? 0;
  const pruner = new ModelPruner(new EncryptedFileStore(study), commonWords, stayCount);
  // The name of a very small site may be an identifying value in the wrong column. The largest site's model is always needed.
  const isSmallSite = (site: string) => disclosure.hasSmallCell(trainingNotes.filter((note) => note.site === site));
  const siteModels = local.siteModels
    .filter(({ site }, index) => index === 0 || !isSmallSite(site))
    .map(({ site, model }) => ({ site, model: pruner.prune(model), aspectModels: [] }));
  const exportedModelBySite = new Map(siteModels.map(({ site, model }) => [site, model]));

  const changedSites = local.siteModels.flatMap(({ site, model }) => {
    const exportedModel = exportedModelBySite.get(site);
    return exportedModel && hasSameWeights(exportedModel, model) ? [] : [site];
  });
  const rescoredNotes = await recalibrateAndRescore(study, siteModels, changedSites, testNotes, progress);
  const riskChanges = rescoredNotes.map(({ risk }, index) => Math.abs(risk - testNotes[index]!.risk));
  const meanRiskChange = roundToTwoSignificantDigits(mean(riskChanges));
  return {
    ...local,
    redactionPolicy: pruneRedactionPolicy(local.redactionPolicy, commonWords),
    summaryConfig: pruneSummaryConfig(local),
    siteModels,
    fallbackModel: local.fallbackModel && {
      ...roundFallbackModel(local.fallbackModel, stayCount),
      calibration: coarsenCalibration(local.fallbackModel.calibration),
    },
    calibrationEventCounts: {
      total: local.calibrationEventCounts.total,
      bySite: local.calibrationEventCounts.bySite.filter(([site]) => exportedModelBySite.has(site)),
    },
    testResults:
      changedSites.length > 0
        ? computeTestResults(filterDisclosableSites(rescoredNotes, disclosure), disclosure)
        : local.testResults,
    pruning: pruner.removedWords.size > 0 ? { wordCount: pruner.removedWords.size, meanRiskChange } : null,
  };
}
