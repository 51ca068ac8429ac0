// What is kept of an active model that a patient's removal has deleted, so that it can be built again. It has no patient data.
import type { ModelRecord } from "../../classify/model.ts";
import type { ModelSpec } from "../../classify/spec.ts";
import type { CohortRules } from "../../cohort/rules.ts";
import { defineSetting } from "../../storage/setting-repository.ts";
import type { Database } from "../../storage/study.ts";
import {
  findActiveEntry,
  listRegistryEntries,
  readFrozenModel,
  type RegistryEntry,
} from "./frozen-model-repository.ts";
import type { FrozenModel } from "./frozen-model.ts";
import { isRecordedOrigin } from "./origin-repository.ts";
import { refreezePlanSerializer } from "./refreeze-serializers.ts";

/** One classifier to train. `inputs` is empty if it reads no text. */
export interface RetrainingStep extends Pick<ModelSpec, "family" | "pretrained" | "options"> {
  inputs: string[];
}

/** The name and the input of the model that one site used. */
export interface SiteModelChoice {
  site: string;
  model: string;
  input: string;
}

export interface RefreezePlan {
  name: string;
  cohortRules: CohortRules;
  /** The models that it was recalibrated from, oldest first. */
  ancestorUuids: string[];
  /** Empty if it was trained in another study. */
  steps: RetrainingStep[];
  siteChoices: SiteModelChoice[];
}

export type RefreezeMethod = { kind: "recalibrate"; ancestor: RegistryEntry } | { kind: "retrain" };

/** Freezing or refreezing any model removes it. */
export const refreezePlanSetting = defineSetting("refreeze plan", refreezePlanSerializer);

/** An ensemble that is trained alone trains the built-in models too, so only its encoders need steps of their own. */
function listModelsToTrain(model: ModelRecord): ModelRecord[] {
  return [...model.baseModels.filter(({ spec }) => spec.pretrained), model];
}

/** Ensembles come last, because they are fitted on the other models. */
function listRetrainingSteps({ siteModels }: FrozenModel): RetrainingStep[] {
  const specs = siteModels
    .flatMap(({ model, aspectModels }) => [...aspectModels, ...listModelsToTrain(model)])
    .sort((a, b) => Math.sign(a.baseModels.length) - Math.sign(b.baseModels.length))
    .map(({ spec }) => spec);
  const specGroups = Map.groupBy(specs, ({ name, options }) => JSON.stringify([name, options]));
  return Array.from(specGroups.values(), (group) => {
    const { family, pretrained, options } = group[0]!;
    const inputs = group.flatMap(({ input, trainingData }) => (input === "all" ? trainingData.textInputs : input));
    return { family, pretrained, options, inputs: [...new Set(inputs)] };
  });
}

/** Stores the plan of the active model if it is among `entries`. Call it before they are deleted. */
export function saveRefreezePlan(db: Database, entries: RegistryEntry[]): void {
  const entry = findActiveEntry(db);
  if (!entry || !entries.some(({ id }) => id === entry.id)) return;
  const model = readFrozenModel(db, entry);
  const { name, cohortRules, origins, siteModels } = model;
  refreezePlanSetting.write(db, {
    name,
    cohortRules,
    ancestorUuids: origins.slice(0, -1).map(({ uuid }) => uuid),
    steps: isRecordedOrigin(db, origins[0]!) ? listRetrainingSteps(model) : [],
    siteChoices: siteModels.map(({ site, model: { spec } }) => ({ site, model: spec.name, input: spec.input })),
  });
}

/** Prefers to recalibrate the latest ancestor that the study still has. Returns undefined if neither method is possible. */
export function findRefreezeMethod(db: Database, { ancestorUuids, steps }: RefreezePlan): RefreezeMethod | undefined {
  const entries = listRegistryEntries(db);
  const ancestor = ancestorUuids.flatMap((uuid) => entries.find((entry) => entry.uuid === uuid) ?? []).at(-1);
  if (ancestor) return { kind: "recalibrate", ancestor };
  return steps.length > 0 ? { kind: "retrain" } : undefined;
}

export interface RefreezeOffer {
  name: string;
  method: RefreezeMethod["kind"];
}

/** Returns null unless a deleted active model can be built again. */
export function findRefreezeOffer(db: Database): RefreezeOffer | null {
  const plan = refreezePlanSetting.read(db);
  const method = plan && findRefreezeMethod(db, plan);
  return method ? { name: plan.name, method: method.kind } : null;
}
