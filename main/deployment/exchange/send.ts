// Writes a frozen model's exported variant to a model file, and describes what that file discloses.
import { existsSync } from "node:fs";
import { guardExport, type PlannedExport } from "../../evaluate/differencing/export-guard.ts";
import { MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import { UserError } from "../../lib/errors.ts";
import type { ProgressReporter } from "../../lib/progress.ts";
import { encodeRecords, EncryptedFileStore } from "../../storage/encrypted-file-store.ts";
import { requireSharedFilePassphrase } from "../../storage/secrets.ts";
import type { Study } from "../../storage/study.ts";
import { getRegistryEntry, readFrozenModel } from "../registry/frozen-model-repository.ts";
import {
  type FrozenModel,
  hasEncoder,
  listComponentModels,
  listWeightFiles,
  requireWeights,
} from "../registry/frozen-model.ts";
import type { SendOptions } from "../registry/options.ts";
import { frozenModelSerializer } from "../registry/registry-serializers.ts";
import { writeModelFile } from "./model-file.ts";
import { roundModelState } from "./state-rounding.ts";

/** The facts about an exported model that affect patient privacy. */
export interface ExportPrivacyFacts {
  /** Words of fewer training patients than this have been removed. */
  minPatientsPerWord: number;
  pruning: FrozenModel["pruning"];
  /** A fine-tuned encoder can memorize its training text. */
  hasEncoder: boolean;
}

export interface SendResult extends ExportPrivacyFacts {
  name: string;
  /** The file's SHA-256, in hex. */
  checksum: string;
}

export function readExportedModel(study: Study, name: string): FrozenModel {
  const model = readFrozenModel(study.db, getRegistryEntry(study.db, name), "exported");
  requireWeights(new EncryptedFileStore(study), model);
  return model;
}

export function getPrivacyFacts(model: FrozenModel): ExportPrivacyFacts {
  return { minPatientsPerWord: MIN_CELL_SIZE, pruning: model.pruning, hasEncoder: hasEncoder(model) };
}

/** The first record is the model as JSON. The others are its state files, in the order of `listWeightFiles`. */
function* generateRecords(model: FrozenModel, fileStore: EncryptedFileStore) {
  yield Buffer.from(JSON.stringify(frozenModelSerializer.serialize(model)));
  const encoderFiles = listComponentModels(model).flatMap(({ spec, stateFile }) =>
    spec.pretrained ? [stateFile] : [],
  );
  for (const fileName of listWeightFiles(model)) {
    const state = fileStore.read(fileName);
    // A model that was frozen in study format 7 or earlier has exact statistics.
    yield* encodeRecords(
      encoderFiles.includes(fileName) ? state : roundModelState(state, model.trainingSet.stayCount ?? 0),
    );
  }
}

export async function sendModel(
  study: Study,
  { name, out, passphrase, earlierNotShared }: SendOptions,
  progress: ProgressReporter,
): Promise<SendResult> {
  const model = readExportedModel(study, name);
  if (model.trainingSet.stayCount === null) {
    throw new UserError(
      "failed_precondition",
      `${model.name} cannot be sent: it was trained on so few patients that it could identify one.`,
    );
  }
  if (existsSync(out))
    throw new UserError(
      "already_exists",
      `${out} already exists, and is never overwritten. Choose another path (--out).`,
    );
  requireSharedFilePassphrase(study, passphrase);
  const plan: PlannedExport = { model: { uuid: model.uuid, parts: ["card", "weights"] } };
  const recordExport = guardExport(study.db, plan, { earlierNotShared });
  progress.startPhase("Writing the model file", 0);
  const checksum = await writeModelFile(out, passphrase, generateRecords(model, new EncryptedFileStore(study)));
  recordExport();
  return { name: model.name, checksum, ...getPrivacyFacts(model) };
}
