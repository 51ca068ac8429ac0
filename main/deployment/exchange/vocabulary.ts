// Lists the site-specific strings in a model, for the user to review before it is sent.
import { readStateVocabulary } from "../../classify/state-serializers.ts";
import { EncryptedFileStore } from "../../storage/encrypted-file-store.ts";
import type { Study } from "../../storage/study.ts";
import { type FrozenModel, listComponentModels } from "../registry/frozen-model.ts";

/** Returns the words and the category levels in the state of a linear model. */
function listStateStrings(stateValues: unknown): string[] {
  const { words, categoryLevels } = readStateVocabulary(stateValues);
  return [...words, ...categoryLevels];
}

/** Returns every word, phrase and code in `model` that comes from the site's data, sorted and without duplicates. */
export function listVocabulary(study: Study, model: FrozenModel): string[] {
  const fileStore = new EncryptedFileStore(study);
  // An encoder's vocabulary is that of its public pretrained model.
  const linearModels = listComponentModels(model).filter(({ spec }) => !spec.pretrained);
  const stateFiles = new Set(linearModels.flatMap(({ stateFile }) => stateFile ?? []));
  const vocabulary = new Set([
    ...[...stateFiles].flatMap((stateFile) => listStateStrings(fileStore.read(stateFile).values)),
    ...(model.fallbackModel?.terms ?? []).flatMap(({ levels = [] }) => levels),
    ...model.referenceDistribution.vocabulary,
    ...model.redactionPolicy.groups.flatMap(({ phrase }) => phrase ?? []),
  ]);
  return [...vocabulary].sort();
}
