// One fine-tuning run, from tokenization to the saved model and its dev and test scores.
import { randomUUID } from "node:crypto";
import { chunk, mean } from "simple-statistics";
import type { TrainingProgress } from "../../lib/progress.ts";
import { SeededRandom } from "../../lib/random.ts";
import { computeAuroc } from "../../statistics/ranking.ts";
import { EncryptedFileStore, type StudyCredentials } from "../../storage/encrypted-file-store.ts";
import { type Dataset, findRowIndices } from "../dataset.ts";
import type { FitProgressCallback, FitResult, TrainingCurves } from "../family.ts";
import { createDevHeldOutScores } from "../folds.ts";
import { getVoteFunction } from "../inputs.ts";
import { encoderStateSerializer } from "../state-serializers.ts";
import { countTokens } from "./backend.ts";
import { BackgroundFileWriter } from "./background-file-writer.ts";
import { getCheckpointIntervalSeconds, readCheckpoint, serializeCheckpoint } from "./checkpoints.ts";
import type { PretrainedEncoder } from "./encoder.ts";
import { DivergenceError, fineTune, type FineTuningTask } from "./fine-tune.ts";
import { addClassificationHead } from "./head.ts";

/** The cost of a forward pass, relative to a training step. */
const PREDICTION_COST = 1 / 3;
/** The number of notes that are predicted between two progress reports. */
const PREDICTION_CHUNK_SIZES = { cpu: 16, gpu: 256 };
const LOSS_CURVE_POINT_COUNT = 120;

export interface EncoderRunConfig {
  dataset: Dataset;
  /** One text input, or all aspects for the votes. Each text of a note is a training example. */
  textInputs: string[];
  /** The inputs to return scores for: the text input itself, or the votes. */
  scoredInputs: string[];
  seed: number;
  credentials: StudyCredentials;
  checkpointFile: string;
}

/** Returns a function that takes each step's loss, and adds their running means to `curve` at regular intervals. */
function createLossRecorder(
  curve: TrainingProgress["loss"],
  epochCount: number,
): (epoch: number, loss: number) => void {
  let pendingLosses: number[] = [];
  return (epoch, loss) => {
    pendingLosses.push(loss);
    const lastRecordedEpoch = curve.at(-1)?.[0] ?? 0;
    if (epoch < lastRecordedEpoch + epochCount / LOSS_CURVE_POINT_COUNT) return;
    curve.push([epoch, mean(pendingLosses)]);
    pendingLosses = [];
  };
}

/** Resumes from `checkpointFile` if it exists. A run that diverges returns a failure. */
export async function trainEncoder(
  encoder: PretrainedEncoder,
  { dataset, textInputs, scoredInputs, seed, credentials, checkpointFile }: EncoderRunConfig,
  advance: FitProgressCallback,
  curves: TrainingCurves,
): Promise<FitResult> {
  const { examples } = dataset;
  const { config, options, device } = encoder;
  const trainRows = findRowIndices(examples, "train");
  const devRows = findRowIndices(examples, "dev");
  const scoredRows = findRowIndices(examples, "dev", "test");
  const getLabel = (row: number) => examples[row]!.label;

  const textsByInput = textInputs.map((textInput) => encoder.tokenizeDataset(dataset, textInput));
  const allTexts = textsByInput.flat();
  const truncatedCount = allTexts.filter(({ isTruncated }) => isTruncated).length;
  const maxSequenceLength = allTexts.reduce((max, { tokenIds }) => Math.max(max, tokenIds.length), 0);
  const getSequences = (row: number) => textsByInput.map((texts) => texts[row]!.tokenIds);
  const countRowTokens = (rows: number[]) => countTokens(rows.flatMap(getSequences));

  const checkpoint = readCheckpoint(new EncryptedFileStore(credentials), checkpointFile) ?? {
    devAurocs: [],
    state: addClassificationHead(encoder.weights, config, new SeededRandom("head", textInputs, seed)),
  };
  let currentEpoch = checkpoint.devAurocs.length;
  const totalCost =
    (options.epochs - currentEpoch) * countRowTokens(trainRows) + PREDICTION_COST * countRowTokens(scoredRows);

  const backend = await encoder.backendCache.getBackend(maxSequenceLength);
  await using fileWriter = new BackgroundFileWriter(credentials);
  // Only seed 0 is saved, in float16: 220 MB for BiomedBERT, where five seeds in float32 would take 2.2 GB.
  const shouldSaveModel = seed === 0;
  if (shouldSaveModel) fileWriter.startThread();

  /** Returns each row's probabilities, one per text input. `costPerToken` is its weight in the progress. */
  const predictRows = async (rows: number[], costPerToken: number): Promise<number[][]> => {
    if (rows.length === 0) return [];
    const probabilitiesByRow: number[][] = [];
    for (const chunkRows of chunk(rows, PREDICTION_CHUNK_SIZES[device.isGpu ? "gpu" : "cpu"])) {
      const probabilities = await backend.predict(chunkRows.flatMap(getSequences));
      if (!probabilities.every(Number.isFinite)) throw new DivergenceError("A predicted probability is not finite");
      probabilitiesByRow.push(...chunk(probabilities, textInputs.length));
      await advance((costPerToken * countRowTokens(chunkRows)) / totalCost);
    }
    return probabilitiesByRow;
  };

  const recordLoss = createLossRecorder(curves.loss, options.epochs);
  const task: FineTuningTask = {
    checkpoint,
    trainSet: trainRows.flatMap((row) => getSequences(row).map((tokenIds) => ({ tokenIds, label: getLabel(row) }))),
    seed: [textInputs, seed],
    onStep({ tokenCount, loss, epoch }) {
      currentEpoch = epoch;
      recordLoss(epoch, loss);
      return advance(tokenCount / totalCost);
    },
    async evaluate() {
      const devScores = (await predictRows(devRows, 0)).map(getVoteFunction("soft_vote"));
      const auroc = computeAuroc(devScores, devRows.map(getLabel));
      if (auroc !== undefined) curves.auroc.push([currentEpoch, auroc]);
      return auroc ?? null;
    },
    checkpointIntervalSeconds: getCheckpointIntervalSeconds(config),
    saveCheckpoint: (newCheckpoint) => fileWriter.writeFile(checkpointFile, serializeCheckpoint(newCheckpoint)),
  };

  /** The backend keeps the rounded weights, so that a note gets the same risk in training and in scoring. */
  const startSavingModel = async () => {
    const { tokenizerDefinition: tokenizer } = encoder;
    const values = encoderStateSerializer.serialize({ config, tokenizer, maxLength: options.maxLength, textInputs });
    const arrays = await backend.roundWeights();
    const name = randomUUID();
    return { name, pendingWrite: fileWriter.writeFile(name, { values, arrays, isFloat16: true }) };
  };

  try {
    await fineTune(backend, task, options);
    const modelFile = shouldSaveModel ? await startSavingModel() : undefined;
    const [predictions] = await Promise.all([predictRows(scoredRows, PREDICTION_COST), modelFile?.pendingWrite]);
    const scores = scoredInputs.map((input) => {
      const vote = getVoteFunction(input);
      return createDevHeldOutScores(
        new Map(scoredRows.map((row, index) => [examples[row]!, vote(predictions[index]!)])),
      );
    });
    return { scores, truncatedCount, stateFile: modelFile?.name };
  } catch (error) {
    if (!(error instanceof DivergenceError)) throw error;
    // The backend's buffers hold non-finite values.
    await encoder.backendCache.releaseBackend();
    return { scores: { failure: "Training diverged. Lower the learning rate." }, truncatedCount };
  }
}
