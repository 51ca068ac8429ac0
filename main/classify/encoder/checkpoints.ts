import type { EncoderConfig } from "../../models/encoders/config.ts";
import { countParameters } from "../../models/encoders/network.ts";
import type { EncryptedFileStore, FileContent } from "../../storage/encrypted-file-store.ts";
import { checkpointAurocsSerializer } from "../state-serializers.ts";
import type { StateDict } from "./backend.ts";
import type { TrainingCheckpoint } from "./fine-tune.ts";

/** In a checkpoint file, this precedes the names of the best epoch's weights. */
const BEST_WEIGHTS_PREFIX = "best ";

/** A float32 value and two float32 moments. */
const BYTES_PER_PARAMETER = 12;
/** About a tenth of the rate at which a checkpoint is read back, encrypted and written. */
const MAX_CHECKPOINT_BYTES_PER_SECOND = 50e6;

/** Returns the minimum training time between two checkpoints, in whole seconds: 26 for BERT-base. */
export function getCheckpointIntervalSeconds(config: EncoderConfig): number {
  return Math.floor((BYTES_PER_PARAMETER * countParameters(config)) / MAX_CHECKPOINT_BYTES_PER_SECOND);
}

export function serializeCheckpoint({ devAurocs, state, bestWeights = new Map() }: TrainingCheckpoint): FileContent {
  const bestEntries = Array.from(bestWeights, ([name, values]) => [BEST_WEIGHTS_PREFIX + name, values] as const);
  return { values: checkpointAurocsSerializer.serialize(devAurocs), arrays: new Map([...state, ...bestEntries]) };
}

function deserializeCheckpoint({ values, arrays }: FileContent): TrainingCheckpoint {
  const state: StateDict = new Map();
  const bestWeights: StateDict = new Map();
  for (const [key, array] of arrays) {
    if (key.startsWith(BEST_WEIGHTS_PREFIX)) bestWeights.set(key.slice(BEST_WEIGHTS_PREFIX.length), array);
    else state.set(key, array);
  }
  const devAurocs = checkpointAurocsSerializer.deserialize(values);
  return { devAurocs, state, bestWeights: bestWeights.size > 0 ? bestWeights : undefined };
}

/** Returns undefined if the file is missing or corrupt. The run then restarts at epoch 0, and reaches the same result. */
export function readCheckpoint(fileStore: EncryptedFileStore, name: string): TrainingCheckpoint | undefined {
  try {
    return deserializeCheckpoint(fileStore.read(name));
  } catch {
    return undefined;
  }
}
