// npm run bench -- learn --encoder DIRECTORY [--tokens N] [--device gpu]
// Fine-tunes one epoch in Triptych and in PyTorch, on the same batches, and compares the losses and the test AUROCs.
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { chunk, mean } from "simple-statistics";
import { selectDevice } from "../../main/classify/encoder/devices.ts";
import { createBucketedBatches, getLearningRate } from "../../main/classify/encoder/fine-tune.ts";
import { addClassificationHead } from "../../main/classify/encoder/head.ts";
import { createTokenizer } from "../../main/classify/encoder/tokenizer.ts";
import { TrainOptions } from "../../main/classify/options.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { inspectEncoder } from "../../main/models/encoder-directory.ts";
import { readTokenizerDefinition } from "../../main/models/encoders/vocabulary.ts";
import { readPretrainedWeights } from "../../main/models/encoders/weights.ts";
import { computeAuroc } from "../../main/statistics/ranking.ts";
import { readPublicRows } from "./large-extract.ts";
import { type Benchmark, getPythonCommand } from "./measure.ts";

interface LearningResult {
  /** One for each step. */
  losses: number[];
  /** One for each test text. */
  probabilities: number[];
}

const { batchSize, learningRate } = TrainOptions.parse({});

async function runPyTorch(encoderPath: string, taskPath: string): Promise<LearningResult> {
  const scriptPath = join(import.meta.dirname, "peers/pytorch_learn.py");
  const { stdout } = await promisify(execFile)(getPythonCommand(), [scriptPath, encoderPath, taskPath]);
  return JSON.parse(stdout) as LearningResult;
}

function printResult(title: string, { losses, probabilities }: LearningResult, testLabels: number[]): void {
  const quarterLosses = chunk(losses, Math.ceil(losses.length / 4)).map((quarter) => mean(quarter).toFixed(3));
  const auroc = computeAuroc(probabilities, testLabels)?.toFixed(3);
  console.log(`${title}: mean loss by quarter ${quarterLosses.join(", ")}; test AUROC ${auroc}`);
}

const bench: Benchmark = async (directory, flags) => {
  if (!flags.encoder) throw new Error("--encoder is required.");
  const encoder = await inspectEncoder(flags.encoder);
  const maxLength = Number(flags.tokens ?? 512);
  const tokenize = createTokenizer(await readTokenizerDefinition(encoder), encoder.config);
  const readSplit = (split: string) =>
    readPublicRows("medical-abstracts")
      .filter((row) => row.split === split)
      .map(({ text, label }) => ({ tokenIds: tokenize(text, maxLength).tokenIds, label: Number(label) }));

  const random = new SeededRandom("bench");
  const steps = createBucketedBatches(readSplit("train"), batchSize, random).map((batch, index, { length }) => ({
    sequences: batch.map(({ tokenIds }) => tokenIds),
    labels: batch.map(({ label }) => label),
    learningRate: getLearningRate(index, length, learningRate),
  }));
  const testSet = readSplit("test");
  const testSequences = testSet.map(({ tokenIds }) => tokenIds);
  const pretrainedWeights = await readPretrainedWeights(encoder);
  const weights = addClassificationHead(pretrainedWeights, encoder.config, random);
  const head = Object.fromEntries(weights.entries().filter(([name]) => !pretrainedWeights.has(name)));
  const taskPath = join(directory, "task.json");
  writeFileSync(
    taskPath,
    JSON.stringify({ head, steps, testSequences }, (_, value: unknown) =>
      value instanceof Int32Array || value instanceof Float32Array ? [...value] : value,
    ),
  );

  const runTriptych = async (): Promise<LearningResult> => {
    const workload = { batchSize, maxLength, isTraining: true };
    const device = await selectDevice(flags.device === "gpu" ? "gpu" : "cpu", { config: encoder.config, workload });
    await using backend = await device.createBackend(encoder.config, workload);
    await backend.loadState(weights);
    const losses = await Array.fromAsync(backend.train(steps, random));
    return { losses, probabilities: await backend.predict(testSequences) };
  };
  const [pyTorchResult, triptychResult] = await Promise.all([runPyTorch(encoder.path, taskPath), runTriptych()]);
  const testLabels = testSet.map(({ label }) => label);
  printResult("Triptych", triptychResult, testLabels);
  printResult("PyTorch", pyTorchResult, testLabels);
};
export default bench;
