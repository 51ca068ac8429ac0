import type { EncryptedFileStore, FileContent } from "../storage/encrypted-file-store.ts";
import type { Calibration } from "./calibration.ts";
import type { ModelSpec } from "./spec.ts";

/** A trained model as a study stores it, with the fitted parameters in a separate file. */
export interface ModelRecord {
  spec: ModelSpec;
  /** The name of an encrypted file. It is null for a model that cannot score, such as an encoder's later seeds. */
  stateFile: string | null;
  /** Empty except in an ensemble. */
  baseModels: ModelRecord[];
  /** Maps the model's output to a risk. It is null if the held-out notes had only one class. */
  calibration: Calibration | null;
}

/** Everything that scoring needs, with no reference to a study. */
export interface LoadedModel extends Pick<ModelRecord, "spec" | "calibration"> {
  /** The fitted parameters, in the family's own format. */
  state: FileContent;
  baseModels: LoadedModel[];
}

/** Includes those of an ensemble's base models. */
export function listStateFiles({ stateFile, baseModels }: ModelRecord): string[] {
  return [...(stateFile === null ? [] : [stateFile]), ...baseModels.flatMap(listStateFiles)];
}

export function loadModel(
  fileStore: EncryptedFileStore,
  { spec, stateFile, baseModels, calibration }: ModelRecord,
): LoadedModel {
  if (stateFile === null) throw new Error(`Seed ${spec.seed} of ${spec.name} has no saved state`);
  return {
    spec,
    state: fileStore.read(stateFile),
    baseModels: baseModels.map((baseModel) => loadModel(fileStore, baseModel)),
    calibration,
  };
}
