import { readFileSync } from "node:fs";
import { join } from "node:path";
import { MOMENT_PREFIXES, OPTIMIZER, type StateDict } from "../../main/classify/encoder/backend.ts";
import type { TrainingDevice } from "../../main/classify/encoder/devices.ts";
import { addClassificationHead } from "../../main/classify/encoder/head.ts";
import { computeGradientError } from "../../main/classify/encoder/self-test.ts";
import { createTokenizer, type TokenizeFunction } from "../../main/classify/encoder/tokenizer.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { type EncoderDirectory, inspectEncoder } from "../../main/models/encoder-directory.ts";
import { disableDropout } from "../../main/models/encoders/config.ts";
import { readTokenizerDefinition } from "../../main/models/encoders/vocabulary.ts";
import { readPretrainedWeights } from "../../main/models/encoders/weights.ts";
import { readSafetensors } from "../../main/models/safetensors.ts";
import { logit } from "../../main/statistics/logistic.ts";

/** Returns the directory of a tiny model that fixtures/make/encoders.py wrote. */
export function getEncoderFixturePath(name: string): string {
  return join(import.meta.dirname, "../fixtures/encoders", name);
}

export async function loadTokenizer(path: string): Promise<TokenizeFunction> {
  const directory = await inspectEncoder(path);
  return createTokenizer(await readTokenizerDefinition(directory), directory.config);
}

/** Returns the pretrained weights with the deterministic head that the PyTorch scripts also create. */
export async function loadWeightsWithFixedHead(directory: EncoderDirectory): Promise<StateDict> {
  const weights = addClassificationHead(await readPretrainedWeights(directory), directory.config, new SeededRandom());
  for (const [name, values] of weights)
    if (name.startsWith("classifier"))
      weights.set(
        name,
        values.map((_, index) => 0.03 * Math.sin(index ** 1.5)),
      );
  return weights;
}

/** Compares `device` with the reference values that fixtures/make/encoders.py wrote to the model directory `path`. */
export async function measureParity(
  path: string,
  device: TrainingDevice,
): Promise<{ hasSameTokenIds: boolean; logitError: number; gradientError: number }> {
  const expected = JSON.parse(readFileSync(join(path, "expected.json"), "utf8")) as {
    texts: string[];
    labels: number[];
    ids: number[][];
    margins: number[];
  };
  const directory = await inspectEncoder(path);
  const tokenize = await loadTokenizer(path);
  const sequences = expected.texts.map((text) => tokenize(text, 512).tokenIds);
  await using backend = await device.createBackend(disableDropout(directory.config), {
    batchSize: 4,
    maxLength: Math.max(...sequences.map(({ length }) => length)),
    isTraining: true,
  });
  await backend.loadState(await loadWeightsWithFixedHead(directory));
  const margins = (await backend.predict(sequences)).map(logit);
  await Array.fromAsync(backend.train([{ sequences, labels: expected.labels, learningRate: 0 }], new SeededRandom()));
  const gradients = await readSafetensors(join(path, "gradients.safetensors"));
  const moments = Array.from(
    gradients,
    ([name, { values }]) =>
      [MOMENT_PREFIXES.expAvg + name, values.map((value) => value * (1 - OPTIMIZER.beta1))] as const,
  );
  return {
    hasSameTokenIds: JSON.stringify(sequences.map((tokenIds) => [...tokenIds])) === JSON.stringify(expected.ids),
    logitError: Math.max(...margins.map((margin, index) => Math.abs(margin - expected.margins[index]!))),
    gradientError: computeGradientError(await backend.readState(), new Map(moments)),
  };
}
