// Logistic recalibration of a frozen model to a new site or period, evaluated by cross-fitting.
import { mean } from "simple-statistics";
import { composeCalibration, computeRisk } from "../../classify/calibration.ts";
import type { CodedFields } from "../../cohort/coded-fields.ts";
import type { DisclosureControl } from "../../evaluate/disclosure.ts";
import { filterReadmitted } from "../../evaluate/evaluation-sample.ts";
import { formatLocalDate } from "../../lib/calendar.ts";
import { hashToFraction } from "../../lib/hash.ts";
import { fitUnivariateLogistic, type LogisticCoefficients, logit } from "../../statistics/logistic.ts";
import { coarsenEventCount, computeTestResults, type LabeledPrediction } from "../performance.ts";
import { type FallbackModel, predictFallbackRisks } from "../registry/fallback-model.ts";
import type { CalibratedModel, FrozenModel, ModelOrigin } from "../registry/frozen-model.ts";

export const RECALIBRATION_FOLD_COUNT = 5;
/** Normal priors with standard deviations of 0.25 on the change in slope, and of 2 on the change in mean log odds. */
const PRIOR_PENALTIES = { slopePenalty: 16, interceptPenalty: 0.25 };
/** A slope of 0 or less would erase or reverse the ranking. */
const MIN_SLOPE = 0.05;
const NO_CHANGE: LogisticCoefficients = { intercept: 0, slope: 0 };

/** Returns the map from the current log odds to the recalibrated ones. It is shrunk toward the identity. */
function fitRecalibration(predictions: Pick<LabeledPrediction, "risk" | "label">[]): LogisticCoefficients {
  const logOdds = predictions.map(({ risk }) => logit(risk));
  const labels = predictions.map(({ label }) => label);
  const meanLogOdds = mean(logOdds);
  const centeredLogOdds = logOdds.map((value) => value - meanLogOdds);
  const fitChange = (fixedSlope?: number) =>
    fitUnivariateLogistic(centeredLogOdds, labels, { ...PRIOR_PENALTIES, offsets: logOdds, fixedSlope }) ?? NO_CHANGE;
  const unconstrainedChange = fitChange();
  const change = 1 + unconstrainedChange.slope >= MIN_SLOPE ? unconstrainedChange : fitChange(MIN_SLOPE - 1);
  return { intercept: change.intercept - change.slope * meanLogOdds, slope: 1 + change.slope };
}

/** Assigns the patients to folds of equal size, in a pseudo-random order that depends only on their ids. */
function assignFolds(predictions: LabeledPrediction[]): Map<string, number> {
  const patientIds = new Set(predictions.map(({ patient_id }) => patient_id));
  const shuffledPatients = Array.from(patientIds, (id) => ({ id, sortKey: hashToFraction("recalibration", id) })).sort(
    (a, b) => a.sortKey - b.sortKey,
  );
  return new Map(shuffledPatients.map(({ id }, index) => [id, index % RECALIBRATION_FOLD_COUNT]));
}

/** Recalibrates each risk with coefficients that were fitted on the other folds. Requires more patients than folds. */
export function crossFitRecalibration(predictions: LabeledPrediction[]): LabeledPrediction[] {
  const foldByPatient = assignFolds(predictions);
  const coefficientsByFold = Array.from({ length: RECALIBRATION_FOLD_COUNT }, (_, fold) =>
    fitRecalibration(predictions.filter(({ patient_id }) => foldByPatient.get(patient_id) !== fold)),
  );
  return predictions.map((prediction) => ({
    ...prediction,
    rankingScore: prediction.risk,
    risk: computeRisk(prediction.risk, coefficientsByFold[foldByPatient.get(prediction.patient_id)!]!),
  }));
}

/** An eligible stay, with or without a note. */
export interface FallbackExample {
  patient_id: string;
  label: 0 | 1;
  fields: CodedFields;
}

/** What a model is recalibrated on, and what identifies the result. */
export interface RecalibrationInput {
  name: string;
  origin: ModelOrigin;
  /** The sites whose names the recalibrated model may hold. */
  sites: string[];
  /** They must hold the risks of the model that is recalibrated. */
  predictions: LabeledPrediction[];
  /** If there are none, the fallback model is unchanged. */
  fallbackExamples: FallbackExample[];
}

function recalibrateFallbackModel(fallbackModel: FallbackModel, examples: FallbackExample[]): FallbackModel {
  if (examples.length === 0) return fallbackModel;
  const risks = predictFallbackRisks(fallbackModel, examples);
  const coefficients = fitRecalibration(examples.map(({ label }, index) => ({ label, risk: risks[index]! })));
  const eventCount = coarsenEventCount(filterReadmitted(examples).length);
  const calibration = { ...composeCalibration(fallbackModel.calibration, coefficients), eventCount };
  return { ...fallbackModel, calibration };
}

/** Returns a new version of `model`, recalibrated on all of the input's stays. */
export function recalibrateModel(
  model: FrozenModel,
  { name, origin, sites, predictions, fallbackExamples }: RecalibrationInput,
  disclosure: DisclosureControl,
): FrozenModel {
  const coefficients = fitRecalibration(predictions);
  const eventCount = coarsenEventCount(filterReadmitted(predictions).length);
  const applyRecalibration = (calibratedModel: CalibratedModel): CalibratedModel => ({
    ...calibratedModel,
    calibration: { ...composeCalibration(calibratedModel.calibration, coefficients), eventCount },
  });
  return {
    ...model,
    name,
    uuid: origin.uuid,
    date: formatLocalDate(),
    recalibratedFrom: model.name,
    origins: [...model.origins, origin],
    recalibratedSites: [...new Set([...model.recalibratedSites, ...sites])],
    fallbackModel: model.fallbackModel && recalibrateFallbackModel(model.fallbackModel, fallbackExamples),
    siteModels: model.siteModels.map((siteModel) => ({
      site: siteModel.site,
      model: applyRecalibration(siteModel.model),
      aspectModels: siteModel.aspectModels.map(applyRecalibration),
    })),
    calibrationEventCounts: {
      total: eventCount,
      // All sites share the coefficients, so a site's calibration is no more precise than it was before.
      bySite: model.calibrationEventCounts.bySite.map(([site, siteCount]) => [site, Math.min(siteCount, eventCount)]),
    },
    testResults: computeTestResults(crossFitRecalibration(predictions), disclosure),
  };
}
