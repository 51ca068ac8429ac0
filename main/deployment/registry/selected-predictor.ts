// Builds a predictor from the study's trained models. Freezing stores it, and scoring uses it while no model is active.
import { isAspect } from "../../classify/inputs.ts";
import type { ModelRun } from "../../classify/run-repository.ts";
import { cohortOverviewSetting } from "../../cohort/cohort-repository.ts";
import { serializeCohortRules, serializeRedactionPolicy } from "../../cohort/cohort-serializers.ts";
import { getRedactionPolicy } from "../../cohort/leakage/redaction.ts";
import { getReportableRuns, loadSiteModels, type SiteModels } from "../../evaluate/study-evaluation.ts";
import { createTextReader, dataRevisionSetting } from "../../ingest/repositories/record-repository.ts";
import { UserError } from "../../lib/errors.ts";
import { formatList } from "../../lib/format.ts";
import { defineDerivedSetting } from "../../storage/derived-setting.ts";
import type { Database } from "../../storage/study.ts";
import { serializeSummaryConfig } from "../../summarize/summarize-serializers.ts";
import { getCurrentSummaryConfig } from "../../summarize/summary-config.ts";
import { createSummaryReader, currentSummarySet } from "../../summarize/summary-repository.ts";
import { type DatasetNote, listDatasetNotes } from "./dataset-note-repository.ts";
import { fitFallbackModel } from "./fallback-training.ts";
import { type CalibratedModel, isCalibratedModel, type Predictor, toPortableRules } from "./frozen-model.ts";
import type { FreezeOptions } from "./options.ts";
import type { SeenData } from "./origin-repository.ts";
import { computeReferenceDistribution, type ReferenceDistribution } from "./reference-distribution.ts";
import type { SiteModelChoice } from "./refreeze-plan.ts";
import { predictorSerializer } from "./registry-serializers.ts";

/** The maximum sample size for the reference distribution. */
const MAX_REFERENCE_PATIENTS = 2000;

type SiteCandidates = SiteModels["candidates"];
type CalibratedRun = ModelRun & CalibratedModel;

export interface CandidateFilter extends Omit<FreezeOptions, "name"> {
  /** Overrides `model` and `input` at these sites. */
  siteChoices?: SiteModelChoice[];
}

export interface PredictorSelection {
  predictor: Predictor;
  /** `runs[i]` is the run of `predictor.siteModels[i]`. */
  runs: CalibratedRun[];
  /** The notes on which the runs were trained and tested. */
  notes: DatasetNote[];
}

/** Of an encoder's seeds, only the first keeps its weights. */
function findCalibratedRun({ seedRuns }: SiteCandidates[number]): CalibratedRun | undefined {
  return seedRuns.find(isCalibratedModel);
}

/** Drops the fields that tie a run to this study. */
function toCalibratedModel({ spec, stateFile, baseModels, calibration }: CalibratedRun): CalibratedModel {
  return { spec, stateFile, baseModels, calibration };
}

/** Returns the site's selected model or, with a filter, the matching candidate with the best selection score. */
function selectRun({ selected, candidates }: SiteModels, { model, input }: CandidateFilter): CalibratedRun | undefined {
  if (model === undefined && input === undefined) return findCalibratedRun(selected);
  return candidates
    .filter((candidate) => model === undefined || candidate.model === model)
    .filter((candidate) => input === undefined || candidate.input === input)
    // The difference of two infinite scores is NaN.
    .sort((a, b) => b.selectionScore - a.selectionScore || 0)
    .map(findCalibratedRun)
    .find(Boolean);
}

/** Returns one classifier's single-aspect runs: those of `preferredModel` if it has any, or else those of the best classifier. */
function selectAspectRuns(candidates: SiteCandidates, preferredModel: string): CalibratedRun[] {
  const aspectCandidates = candidates
    .filter((candidate) => isAspect(candidate.input) && findCalibratedRun(candidate))
    .sort(
      (a, b) =>
        Number(b.model === preferredModel) - Number(a.model === preferredModel) || b.selectionScore - a.selectionScore,
    );
  return aspectCandidates
    .filter(({ model }) => model === aspectCandidates[0]?.model)
    .flatMap((candidate) => findCalibratedRun(candidate) ?? []);
}

function createNoCandidateError(sites: SiteModels[], { model, input }: CandidateFilter): UserError {
  const usableCandidates = sites.flatMap(({ candidates }) => candidates.filter(findCalibratedRun));
  const choices = new Set(usableCandidates.map((candidate) => `${candidate.model} on ${candidate.input}`));
  if (choices.size === 0 || (model === undefined && input === undefined)) {
    return new UserError(
      "failed_precondition",
      "No trained model gives calibrated risks. Train svm or logistic on notes with both outcomes.",
    );
  }
  return new UserError(
    "not_found",
    `No calibrated model matches ${model ?? "any model"} on ${input ?? "any input"} (--model, --input). ` +
      `Choose ${formatList(choices, "disjunction")}.`,
  );
}

/** Uses one training note for each patient of a systematic sample. */
function sampleReferenceDistribution(db: Database, notes: DatasetNote[]): ReferenceDistribution {
  const noteByPatient = new Map(notes.filter(({ isTrainedOn }) => isTrainedOn).map((note) => [note.patient_id, note]));
  const stride = Math.ceil(noteByPatient.size / MAX_REFERENCE_PATIENTS);
  const sample = [...noteByPatient.values()].filter((_, index) => index % stride === 0);
  const readText = createTextReader(db);
  const readSummary = createSummaryReader(db);
  const configIds = currentSummarySet.read(db)?.configIds ?? [];
  return computeReferenceDistribution(
    sample.map(({ bodyId }) => ({
      getText: () => readText(bodyId),
      hasQualityFlag: configIds.some((configId) => readSummary(bodyId, configId)!.qualityFlag !== null),
    })),
  );
}

/** Selects a run for each site, and no fallback model. A site with no calibrated candidate that matches `filter` gets no model. */
export function selectPredictor(db: Database, filter: CandidateFilter = {}): PredictorSelection {
  const sites = loadSiteModels(db, getReportableRuns(db).runs);
  const selections = sites.flatMap((site) => {
    const run = selectRun(site, filter.siteChoices?.find((choice) => choice.site === site.site) ?? filter);
    return run ? [{ run, aspectRuns: selectAspectRuns(site.candidates, run.model) }] : [];
  });
  if (selections.length === 0) throw createNoCandidateError(sites, filter);

  const selectedSites = new Set(selections.map(({ run }) => run.site));
  const usesAllSites = selections.some(({ run }) => run.spec.trainingData.usesAllSites);
  const notes = listDatasetNotes(db).filter(({ site }) => usesAllSites || selectedSites.has(site));
  const notesBySite = Map.groupBy(notes, ({ site }) => site);
  const countSiteNotes = ({ site }: ModelRun) => notesBySite.get(site)?.length ?? 0;
  selections.sort((a, b) => countSiteNotes(b.run) - countSiteNotes(a.run));
  const predictor: Predictor = {
    cohortRules: toPortableRules(cohortOverviewSetting.read(db)!.rules),
    redactionPolicy: getRedactionPolicy(db),
    summaryConfig: getCurrentSummaryConfig(db) ?? null,
    siteModels: selections.map(({ run, aspectRuns }) => ({
      site: run.site,
      model: toCalibratedModel(run),
      aspectModels: aspectRuns.map(toCalibratedModel),
    })),
    recalibratedSites: [],
    fallbackModel: null,
    referenceDistribution: sampleReferenceDistribution(db, notes),
  };
  return {
    predictor,
    runs: selections.map(({ run }) => run),
    notes,
  };
}

/** Like `selectPredictor`, and also fits the fallback model, which takes seconds in a large study. */
export function buildPredictor(db: Database, filter?: CandidateFilter): PredictorSelection & SeenData {
  const selection = selectPredictor(db, filter);
  const { model: fallbackModel, trainingPatientIds } = fitFallbackModel(db, selection.predictor.cohortRules);
  return { ...selection, predictor: { ...selection.predictor, fallbackModel }, fallbackPatientIds: trainingPatientIds };
}

/** Model selection reads every prediction, which takes seconds in a large study. The input names are stored with their hashes. */
export const selectedPredictorCache = defineDerivedSetting("chosen predictor", predictorSerializer, (db) => {
  const rules = cohortOverviewSetting.read(db)?.rules;
  const summaryConfig = getCurrentSummaryConfig(db);
  return {
    runs: getReportableRuns(db).runs.map(({ id }) => id),
    rules: rules && serializeCohortRules(rules),
    cuts: serializeRedactionPolicy(getRedactionPolicy(db)),
    summaries: summaryConfig && serializeSummaryConfig(summaryConfig),
    // The fallback model also reads the stays without a note, on which no run depends.
    data: dataRevisionSetting.read(db),
  };
});

/** Writes to the database on a cache miss, so only a job may call it. */
export function getSelectedPredictor(db: Database): Predictor {
  const cachedPredictor = selectedPredictorCache.readIfCurrent(db);
  if (cachedPredictor) return cachedPredictor;
  const inputHashes = selectedPredictorCache.hashInputs(db);
  const { predictor } = buildPredictor(db);
  selectedPredictorCache.write(db, predictor, inputHashes);
  return predictor;
}
