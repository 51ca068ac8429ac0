import { combinedFamily } from "./families/combined.ts";
import { encoderFamily } from "./families/encoder.ts";
import { historyFamily } from "./families/history.ts";
import { jointFamily } from "./families/joint.ts";
import { logisticFamily } from "./families/logistic.ts";
import { svmFamily } from "./families/svm.ts";
import { zeroShotFamily } from "./families/zero-shot.ts";
import type { ModelFamily } from "./family.ts";
import { getInputTitle } from "./inputs.ts";

/** By name, in the order of training and of listings. */
export const FAMILIES: ReadonlyMap<string, ModelFamily> = new Map([
  ["svm", svmFamily],
  ["logistic", logisticFamily],
  ["history", historyFamily],
  ["joint", jointFamily],
  ["combined", combinedFamily],
  ["encoder", encoderFamily],
  ["zero-shot", zeroShotFamily],
]);

/** The names of the families that need no model file. */
export const BUILT_IN_MODELS = [...FAMILIES].flatMap(([name, { summary }]) => (summary ? [name] : []));

export function getFamily({ family }: { family: string }): ModelFamily {
  return FAMILIES.get(family)!;
}

export function isBuiltIn(classifier: string): boolean {
  return BUILT_IN_MODELS.includes(classifier);
}

export function isEnsembleFamily(family: string): boolean {
  return getFamily({ family }).selectBaseRuns !== undefined;
}

/** `model` is a family's name, or an encoder's. */
export function getModelTitle(model: string): string {
  return FAMILIES.get(model)?.title ?? model;
}

export function formatCandidateTitle({ model, input }: { model: string; input: string }): string {
  return input === "all" ? getModelTitle(model) : `${getModelTitle(model)}, ${getInputTitle(input).toLowerCase()}`;
}
