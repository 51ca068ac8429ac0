// Chooses the model that scores a batch, and describes what it has seen.
import type { ModelTerm } from "../../classify/linear/terms.ts";
import { loadModel } from "../../classify/model.ts";
import { getRunStatus } from "../../classify/run-status.ts";
import { historyModelStateSerializer } from "../../classify/state-serializers.ts";
import type { CodedFields } from "../../cohort/coded-fields.ts";
import { ALL_SITES } from "../../cohort/rules.ts";
import { UserError } from "../../lib/errors.ts";
import { formatCount, formatList } from "../../lib/format.ts";
import type { InputHashes } from "../../storage/derived-setting.ts";
import { EncryptedFileStore } from "../../storage/encrypted-file-store.ts";
import type { Study } from "../../storage/study.ts";
import type { LevelsByField } from "../drops/value-review.ts";
import { createCohortTrainingPatientLookup } from "../registry/dataset-note-repository.ts";
import {
  createTrainingPatientLookup,
  findActiveEntry,
  getRegistryEntry,
  listRegistryEntries,
  readFrozenModel,
  type TrainingPatientLookup,
} from "../registry/frozen-model-repository.ts";
import {
  type FrozenModel,
  hasSeenSite,
  listComponentModels,
  type Predictor,
  requireWeights,
} from "../registry/frozen-model.ts";
import { getSelectedPredictor } from "../registry/selected-predictor.ts";
import type { BatchNotice } from "./batch-notices.ts";
import { unfrozenBatchInputs } from "./batch-repository.ts";

export interface ScoringModel {
  predictor: Predictor;
  levelsByField: LevelsByField;
  findTrainingPatient: TrainingPatientLookup;
  /** The same value as `predictor`, if that is frozen. */
  frozenModel?: FrozenModel;
  /** The input hashes of `unfrozenBatchInputs`, if `predictor` is not frozen. */
  inputHashes?: InputHashes;
}

/** Returns the terms of the coded fields in every model that gives a risk, including the fallback. */
function listModelTerms(fileStore: EncryptedFileStore, predictor: Predictor): ModelTerm[] {
  const modelByFile = new Map(listComponentModels(predictor).map((model) => [model.stateFile, model]));
  const terms = [...modelByFile.values()]
    .filter(({ spec, baseModels }) => spec.trainingData.usesCodedFields && baseModels.length === 0)
    .flatMap((model) => historyModelStateSerializer.deserialize(loadModel(fileStore, model).state.values).terms);
  return [...terms, ...(predictor.fallbackModel?.terms ?? [])];
}

/** Omits the site, which has a notice and an option of its own. */
function collectLevels(terms: ModelTerm[]): LevelsByField {
  const levelsByField = new Map<string, string[]>();
  for (const { field, levels } of terms)
    if (levels && field !== "site")
      levelsByField.set(field, [...new Set([...(levelsByField.get(field) ?? []), ...levels])]);
  return levelsByField;
}

/** Loads the frozen model called `name`, or else the active model, or else the study's selected model. */
export function loadScoringModel(study: Study, name: string | undefined): ScoringModel {
  const { db } = study;
  const fileStore = new EncryptedFileStore(study);
  const entry = name === undefined ? findActiveEntry(db) : getRegistryEntry(db, name);
  if (entry) {
    const frozenModel = readFrozenModel(db, entry);
    requireWeights(fileStore, frozenModel);
    const levelsByField = collectLevels(listModelTerms(fileStore, frozenModel));
    return {
      predictor: frozenModel,
      levelsByField,
      frozenModel,
      findTrainingPatient: createTrainingPatientLookup(db, entry),
    };
  }
  const inactiveNames = listRegistryEntries(db).map((inactiveEntry) => inactiveEntry.name);
  if (inactiveNames.length > 0 && getRunStatus(db).runs.length === 0) {
    throw new UserError(
      "failed_precondition",
      `No model is active. Activate ${formatList(inactiveNames, "disjunction")} (--frozen NAME).`,
    );
  }
  const inputHashes = unfrozenBatchInputs.hashInputs(db);
  const predictor = getSelectedPredictor(db);
  const levelsByField = collectLevels(listModelTerms(fileStore, predictor));
  return { predictor, levelsByField, inputHashes, findTrainingPatient: createCohortTrainingPatientLookup(db) };
}

function listModelSites({ siteModels }: Predictor): string[] {
  return siteModels.map(({ site }) => site);
}

function formatSiteChoices(sites: string[]): string {
  return `Choose the site whose model scores notes from other sites (--site): ${formatList(sites.toSorted(), "disjunction")}.`;
}

export function requireSiteModel(predictor: Predictor, site: string | undefined): void {
  const sites = listModelSites(predictor);
  if (site !== undefined && !sites.includes(site))
    throw new UserError("not_found", `There is no model for site ${site}. ${formatSiteChoices(sites)}`);
}

/** Assigns the discharges of sites that have no model to `requestedSite`, in place. Without that, the largest site's model scores them. */
export function assignUnknownSites(
  discharges: { site: string; fields: CodedFields }[],
  { predictor, frozenModel }: ScoringModel,
  requestedSite: string | undefined,
): BatchNotice[] {
  const sites = listModelSites(predictor);
  if (requestedSite !== undefined) {
    for (const discharge of discharges.filter(({ site }) => !sites.includes(site))) {
      discharge.site = requestedSite;
      discharge.fields.site = requestedSite;
    }
    return [];
  }
  const unseenDischarges = discharges.filter(({ site }) => !hasSeenSite(predictor, site));
  const [largestSite = ALL_SITES] = sites;
  if (unseenDischarges.length === 0 || largestSite === ALL_SITES) return [];
  if (!frozenModel && sites.length > 1) {
    throw new UserError(
      "needs_decision",
      `The study has a model for each site, and ${formatCount(unseenDischarges.length, "note")} named none of those sites. ${formatSiteChoices(sites)}`,
    );
  }
  // With a single site model, notes that name no site are taken to be from that site.
  if (sites.length === 1 && unseenDischarges.every(({ site }) => site === ALL_SITES)) return [];
  return [{ kind: "unknownSite", noteCount: unseenDischarges.length, fallbackSite: largestSite }];
}
