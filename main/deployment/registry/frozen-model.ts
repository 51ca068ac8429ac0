// A frozen model is an immutable, self-contained value: each site's trained model, and the preprocessing that it was trained with.
import type { Calibration } from "../../classify/calibration.ts";
import { formatCandidateTitle } from "../../classify/families.ts";
import { listStateFiles, type ModelRecord } from "../../classify/model.ts";
import type { RedactionPolicy } from "../../cohort/leakage/redaction-policy.ts";
import type { CohortRules } from "../../cohort/rules.ts";
import { UserError } from "../../lib/errors.ts";
import type { EncryptedFileStore } from "../../storage/encrypted-file-store.ts";
import type { SummaryConfig } from "../../summarize/summary-config.ts";
import type { ModelTestResults } from "../performance.ts";
import type { FallbackModel } from "./fallback-model.ts";
import type { ReferenceDistribution } from "./reference-distribution.ts";

/** A trained model that can give a new note a risk. */
export interface CalibratedModel extends ModelRecord {
  stateFile: string;
  calibration: Calibration;
}

export interface SiteModel {
  site: string;
  model: CalibratedModel;
  /** Models that each read one aspect. Their risks are shown in an explanation, and do not affect the risk of `model`. */
  aspectModels: CalibratedModel[];
}

/** Everything that inference needs. */
export interface Predictor {
  cohortRules: CohortRules;
  redactionPolicy: RedactionPolicy;
  /** Null if inference needs no summaries. */
  summaryConfig: SummaryConfig | null;
  /** Never empty, and in descending order of note count. The first also scores the sites that have no model. */
  siteModels: SiteModel[];
  /** The sites on whose stays the model has been recalibrated. They need not have a site model. */
  recalibratedSites: string[];
  /** Null if the training stays had no coded fields, or if the model was frozen in study format 7 or earlier. */
  fallbackModel: FallbackModel | null;
  referenceDistribution: ReferenceDistribution;
}

/** A training or a recalibration that contributed to a model. */
export interface ModelOrigin {
  /** That of the model which this step gave. */
  uuid: string;
  /** A keyed digest that only the study of this step can recognize. Null for a step in study format 7 or earlier. */
  studyDigest: string | null;
}

/** The coarsened numbers of readmissions on which a model was calibrated. */
export interface CalibrationEventCounts {
  total: number;
  bySite: [site: string, eventCount: number][];
}

export interface FrozenModel extends Predictor {
  /** Stays the same at every site that receives the model, even under another name. */
  uuid: string;
  name: string;
  /** The date of freezing, as YYYY-MM-DD. */
  date: string;
  isSynthetic: boolean;
  /** The name of the model that was recalibrated to give this one. */
  recalibratedFrom: string | null;
  /** The training, followed by each recalibration. */
  origins: ModelOrigin[];
  /** The rounded stay count, and the first and last months of discharge as YYYY-MM. Null where disclosure control suppresses them. */
  trainingSet: { stayCount: number | null; monthRange: [first: string, last: string] | null };
  calibrationEventCounts: CalibrationEventCounts;
  /** From the test split, or from cross-fitting for a recalibrated model. */
  testResults: ModelTestResults;
  /** For an exported model: the number of rare words removed, and the resulting mean absolute change in risk. */
  pruning: { wordCount: number; meanRiskChange: number } | null;
}

/** False for an encoder's later seeds, which keep no weights, and for a model whose held-out notes had one class. */
export function isCalibratedModel<Model extends ModelRecord>(model: Model): model is Model & CalibratedModel {
  return model.stateFile !== null && model.calibration !== null;
}

/** Returns the names of the predictor's files in the encrypted file store, without duplicates. */
export function listWeightFiles({ siteModels }: Predictor): string[] {
  const models = siteModels.flatMap(({ model, aspectModels }) => [model, ...aspectModels]);
  return [...new Set(models.flatMap(listStateFiles))];
}

export function hasWeights(fileStore: EncryptedFileStore, predictor: Predictor): boolean {
  return listWeightFiles(predictor).every((fileName) => fileStore.has(fileName));
}

export function requireWeights(fileStore: EncryptedFileStore, model: FrozenModel): void {
  if (hasWeights(fileStore, model)) return;
  throw new UserError(
    "corrupt_data",
    `The weights of the frozen model ${model.name} are missing from the study folder. Restore the study from a backup.`,
  );
}

/** Returns `model`, followed by its base models if it is an ensemble. */
export function flattenEnsemble(model: ModelRecord): ModelRecord[] {
  return [model, ...model.baseModels.flatMap(flattenEnsemble)];
}

/** Returns every model that contributes to a risk: the site models and their base models. */
export function listComponentModels({ siteModels }: Predictor): ModelRecord[] {
  return siteModels.flatMap(({ model }) => flattenEnsemble(model));
}

export function hasEncoder(predictor: Predictor): boolean {
  return listComponentModels(predictor).some(({ spec }) => spec.pretrained !== null);
}

/** Returns the model of `site`, or else that of the largest site. */
export function getSiteModel(siteModels: SiteModel[], site: string): SiteModel {
  return siteModels.find((siteModel) => siteModel.site === site) ?? siteModels[0]!;
}

/** Whether the model was trained or recalibrated on stays of `site`. */
export function hasSeenSite({ siteModels, recalibratedSites }: Predictor, site: string): boolean {
  return recalibratedSites.includes(site) || siteModels.some((siteModel) => siteModel.site === site);
}

export function getModelTitle({ spec }: ModelRecord): string {
  return formatCandidateTitle({ model: spec.name, input: spec.input });
}

/** Returns each distinct model title with the sites that use such a model. */
export function groupSitesByModelTitle({ siteModels }: Predictor): { title: string; sites: string[] }[] {
  return Array.from(
    Map.groupBy(siteModels, ({ model }) => getModelTitle(model)),
    ([title, group]) => ({ title, sites: group.map(({ site }) => site) }),
  );
}

/** Clears the rules that are specific to one extract: its end date, and the leakage overrides, which the redaction policy already reflects. */
export function toPortableRules(rules: CohortRules): CohortRules {
  return { ...rules, dataEnd: "auto", keepPassages: [], cutPassages: [] };
}
