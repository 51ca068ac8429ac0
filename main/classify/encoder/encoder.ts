import { UserError } from "../../lib/errors.ts";
import { verifyModelChecksum } from "../../models/checksum.ts";
import type { EncoderDirectory } from "../../models/encoder-directory.ts";
import { getArchitecture, getMaxSequenceLength } from "../../models/encoders/architectures.ts";
import type { EncoderConfig } from "../../models/encoders/config.ts";
import { readTokenizerDefinition, type TokenizerDefinition } from "../../models/encoders/vocabulary.ts";
import { readPretrainedWeights } from "../../models/encoders/weights.ts";
import type { Dataset } from "../dataset.ts";
import { EncoderOptions, TrainOptions } from "../options.ts";
import { BackendCache } from "./backend-cache.ts";
import type { StateDict, Workload } from "./backend.ts";
import { selectDevice, type TrainingDevice } from "./devices.ts";
import type { InputLimit } from "./grid.ts";
import { createTokenizer, type TokenizedText } from "./tokenizer.ts";

/** A loaded pretrained encoder with its device. All fine-tuning runs of that encoder in a job share it. */
export interface PretrainedEncoder {
  config: EncoderConfig;
  weights: StateDict;
  tokenizerDefinition: TokenizerDefinition;
  /** Returns the text input `textInput` of each example, tokenized and truncated to `options.maxLength`. */
  tokenizeDataset(dataset: Dataset, textInput: string): TokenizedText[];
  checksum: string;
  device: TrainingDevice;
  backendCache: BackendCache;
  options: EncoderOptions;
}

/** In tokens. It fits three merged summaries. */
const DEFAULT_SUMMARY_MAX_LENGTH = 1600;

/** By default an encoder that reads whole notes uses all of its positions. */
export function getInputLimit(config: EncoderConfig, requestedMaxLength?: number): InputLimit {
  const modelMaxLength = getMaxSequenceLength(config);
  return getArchitecture(config).readsWholeNotes
    ? { maxLength: requestedMaxLength ?? modelMaxLength, truncation: "middle" }
    : { maxLength: requestedMaxLength ?? Math.min(modelMaxLength, DEFAULT_SUMMARY_MAX_LENGTH) };
}

export function getTrainingWorkload(
  config: EncoderConfig,
  { batchSize, maxLength } = TrainOptions.parse({}),
): Workload {
  return { batchSize, maxLength: getInputLimit(config, maxLength).maxLength, isTraining: true };
}

/** Caches the tokens of the most recent dataset, because tokenization can take as long as training on a GPU. */
function createDatasetTokenizer(tokenize: (text: string) => TokenizedText): PretrainedEncoder["tokenizeDataset"] {
  let cachedDataset: Dataset | undefined;
  const cache = new Map<string, TokenizedText[]>();
  return (dataset, textInput) => {
    if (dataset !== cachedDataset) cache.clear();
    cachedDataset = dataset;
    return cache.getOrInsertComputed(textInput, () =>
      dataset.examples.map((example) => tokenize(example.getText(textInput))),
    );
  };
}

export async function loadPretrainedEncoder(
  directory: EncoderDirectory,
  trainOptions: TrainOptions,
  crashCount: number,
): Promise<PretrainedEncoder> {
  const { config } = directory;
  const workload = getTrainingWorkload(config, trainOptions);
  const options = EncoderOptions.parse({ ...trainOptions, ...getInputLimit(config, trainOptions.maxLength) });
  const modelMaxLength = getMaxSequenceLength(config);
  if (options.maxLength > modelMaxLength) {
    throw new UserError(
      "invalid_argument",
      `The maximum input length (--max-length) must be at most ${modelMaxLength} tokens for ${directory.name}; got ${options.maxLength}.`,
    );
  }
  const pendingChecksum = verifyModelChecksum(directory.path);
  const pendingFiles = Promise.all([readPretrainedWeights(directory), readTokenizerDefinition(directory)]);
  const pendingDevice = selectDevice(trainOptions.device, { config, workload, crashCount });
  // They run concurrently, and report errors in this order: a checksum mismatch explains a file that cannot be parsed.
  await Promise.allSettled([pendingChecksum, pendingFiles, pendingDevice]);
  const checksum = await pendingChecksum;
  const [weights, tokenizerDefinition] = await pendingFiles;
  const device = await pendingDevice;
  const tokenize = createTokenizer(tokenizerDefinition, config);
  const tokenizeDataset = createDatasetTokenizer((text) => tokenize(text, options.maxLength));
  const backendCache = new BackendCache(device, config, options.batchSize, weights);
  return { config, weights, tokenizerDefinition, tokenizeDataset, checksum, device, backendCache, options };
}
