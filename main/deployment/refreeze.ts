// Builds the active model again after a patient's removal has deleted it.
import { TrainOptions } from "../classify/options.ts";
import type { TrainResult } from "../classify/train-result.ts";
import { trainModels } from "../classify/train.ts";
import { cohortOverviewSetting } from "../cohort/cohort-repository.ts";
import { getOutcomeDefinition, isSameOutcome } from "../cohort/outcome.ts";
import { UserError } from "../lib/errors.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { verifyModelChecksum } from "../models/checksum.ts";
import { listLibraryModels } from "../models/library.ts";
import type { Database, Study } from "../storage/study.ts";
import { getRegistryEntry, requireUnusedName, setActiveModel } from "./registry/frozen-model-repository.ts";
import { freezeModel, type FreezeResult } from "./registry/lifecycle.ts";
import type { RefreezeOptions } from "./registry/options.ts";
import {
  findRefreezeMethod,
  type RefreezePlan,
  refreezePlanSetting,
  type RetrainingStep,
} from "./registry/refreeze-plan.ts";
import { saveRecalibratedModel, validateModel } from "./validation/validate.ts";

export type RefreezeResult =
  | { method: "retrain"; trainResults: TrainResult[]; freezeResult: FreezeResult }
  | { method: "recalibrate"; name: string; ancestorName: string };

function requireSameOutcome(db: Database, { name, cohortRules }: RefreezePlan): void {
  const studyRules = cohortOverviewSetting.read(db)?.rules;
  if (!studyRules || isSameOutcome(studyRules, cohortRules)) return;
  throw new UserError(
    "failed_precondition",
    `${name} predicted ${getOutcomeDefinition(cohortRules).description}, and the study's cohort now has another outcome. ` +
      "Build the cohort with the model's outcome again, or train and freeze a new model.",
  );
}

/** Returns the value of `classifiers` for `step`. An encoder is identified by its checksum. */
async function resolveClassifier({ family, pretrained }: RetrainingStep, encoderPath?: string): Promise<string> {
  if (!pretrained) return family;
  const libraryPath = (await listLibraryModels()).find(({ name }) => name === pretrained.name)?.path;
  for (const path of [encoderPath, libraryPath])
    if (path !== undefined && (await verifyModelChecksum(path)) === pretrained.checksum) return path;
  throw new UserError(
    "not_found",
    `The model was fine-tuned from ${pretrained.name}, with the checksum ${pretrained.checksum}. ` +
      "Add that encoder to the model library (--encoder FOLDER).",
  );
}

/** Only the first seed of an encoder is frozen, so no other is trained. */
async function toTrainOptions(step: RetrainingStep, encoderPath: string | undefined): Promise<TrainOptions> {
  const classifiers = [await resolveClassifier(step, encoderPath)];
  const inputs = step.inputs.length > 0 ? step.inputs : undefined;
  return TrainOptions.parse({ ...step.options, classifiers, inputs, seeds: 1 });
}

/**
 * Recalibrates the deleted model's ancestor if the study still has it. Otherwise it trains the same classifiers on the
 * study's current cohort and summaries, and freezes them. The result is the active model.
 */
export async function refreezeModel(
  study: Study,
  options: RefreezeOptions,
  progress: ProgressReporter,
  crashCount = 0,
): Promise<RefreezeResult> {
  const { db } = study;
  const plan = refreezePlanSetting.read(db);
  if (!plan) {
    throw new UserError(
      "failed_precondition",
      "No removal has deleted an active model since the last freeze, so there is nothing to build again.",
    );
  }
  const method = findRefreezeMethod(db, plan);
  if (!method) {
    throw new UserError(
      "failed_precondition",
      `${plan.name} was trained in another study, and this study no longer has the model that it was recalibrated from. Receive that model again.`,
    );
  }
  const name = options.name ?? plan.name;
  requireUnusedName(db, name);

  if (method.kind === "recalibrate") {
    const ancestorName = method.ancestor.name;
    const validation = await validateModel(study, { ...options, name: ancestorName, keep: name }, progress, crashCount);
    await saveRecalibratedModel(study, validation, name, progress);
    db.transaction(() => {
      setActiveModel(db, getRegistryEntry(db, name));
      refreezePlanSetting.remove(db);
    })();
    return { method: "recalibrate", name, ancestorName };
  }

  requireSameOutcome(db, plan);
  // A missing encoder fails here, before any training.
  const trainSteps = await Promise.all(plan.steps.map((step) => toTrainOptions(step, options.encoder)));
  const trainResults: TrainResult[] = [];
  for (const trainOptions of trainSteps)
    trainResults.push(await trainModels(study, trainOptions, progress, crashCount));
  const freezeResult = await freezeModel(study, { name, siteChoices: plan.siteChoices }, progress);
  return { method: "retrain", trainResults, freezeResult };
}
