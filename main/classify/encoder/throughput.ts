import { SeededRandom } from "../../lib/random.ts";
import { inspectEncoder } from "../../models/encoder-directory.ts";
import { countElements, getWeightShapes } from "../../models/encoders/network.ts";
import { isWholeNoteEncoder, type TrainOptions } from "../options.ts";
import type { TrainingBackend, TrainingStep } from "./backend.ts";
import { selectDevice } from "./devices.ts";
import { getInputLimit, getTrainingWorkload } from "./encoder.ts";
import type { TrainingThroughput } from "./time-estimate.ts";

const MEASUREMENT_MS = 1500;
const MAX_STEP_COUNT = 200;
/** In tokens: about one summary. */
const SHORT_TEXT_LENGTH = 256;

/** Returns the time per token of steps with `textCount` texts of `length` tokens. */
async function measureSecondsPerToken(backend: TrainingBackend, textCount: number, length: number, vocabSize: number) {
  const random = new SeededRandom("throughput");
  const createSequence = () => Int32Array.from({ length }, () => random.nextInteger(0, vocabSize - 1));
  const sequences = Array.from({ length: textCount }, createSequence);
  const step: TrainingStep = { sequences, labels: sequences.map(() => 1), learningRate: 0 };
  let startMs: number | undefined;
  let elapsedMs = 0;
  let timedStepCount = 0;
  for await (const _loss of backend.train(Array<TrainingStep>(MAX_STEP_COUNT).fill(step), random)) {
    // The first step compiles the kernels, so it is not timed.
    if (startMs === undefined) {
      startMs = performance.now();
      continue;
    }
    timedStepCount++;
    elapsedMs = performance.now() - startMs;
    if (elapsedMs >= MEASUREMENT_MS) break;
  }
  return elapsedMs / 1000 / (timedStepCount * textCount * length);
}

/** Times real training steps of the encoder at `path`, on the device that training would select. */
export async function measureThroughput(request: {
  path: string;
  device: TrainOptions["device"];
}): Promise<TrainingThroughput> {
  const { config } = await inspectEncoder(request.path);
  const device = await selectDevice(request.device, { config, workload: getTrainingWorkload(config) });
  const limit = getInputLimit(config);
  const batchSize = device.isGpu ? 8 : 4;
  const textLength = Math.min(SHORT_TEXT_LENGTH, limit.maxLength);
  // The same tokens as one text, which isolates the cost of attention over a longer text.
  const longLength = batchSize * textLength;
  const measuresLongText = isWholeNoteEncoder({ options: limit }) && longLength <= limit.maxLength;
  const maxLength = measuresLongText ? longLength : textLength;
  await using backend = await device.createBackend(config, { batchSize, maxLength, isTraining: true });
  // The duration of a step does not depend on the weights' values.
  await backend.loadState(
    new Map(
      Array.from(getWeightShapes(config), ([name, shape]) => [name, new Float32Array(countElements(shape)).fill(0.01)]),
    ),
  );
  const shortSeconds = await measureSecondsPerToken(backend, batchSize, textLength, config.vocab_size);
  const longSeconds = measuresLongText
    ? await measureSecondsPerToken(backend, 1, longLength, config.vocab_size)
    : shortSeconds;
  return {
    device: device.name,
    limit,
    textLength,
    tokensPerSecond: 1 / shortSeconds,
    secondsPerTokenPair: Math.max(0, longSeconds - shortSeconds) / (longLength - textLength),
  };
}
