// One training step of a tiny model, with which a device is checked against the CPU.
import { SeededRandom } from "../../lib/random.ts";
import { describeNetwork } from "../../models/encoders/architectures.ts";
import { BertConfig, disableDropout, type EncoderConfig, getHeadDim } from "../../models/encoders/config.ts";
import { countElements, getWeightShapes } from "../../models/encoders/network.ts";
import { LOSS_SCALING, MOMENT_PREFIXES, STATE_KEYS, type StateDict } from "./backend.ts";
import type { TrainingDevice } from "./devices.ts";

const PROBE_SEQUENCE_LENGTHS = [130, 9];

const DEFAULT_HEAD_DIM = 64;

/**
 * Returns a tiny model that uses every kernel that the encoder of `config` does. Attention kernels are compiled for one
 * head size, so that is kept. A Longformer covers all post-norm architectures, and is the default.
 */
export function createProbeConfig(config?: EncoderConfig): EncoderConfig {
  const sizes = {
    vocab_size: 50,
    hidden_size: 2 * (config ? getHeadDim(config) : DEFAULT_HEAD_DIM),
    intermediate_size: 136,
    num_hidden_layers: 2,
    num_attention_heads: 2,
    max_position_embeddings: 132,
  };
  if (config?.model_type === "modernbert")
    return disableDropout({
      ...config,
      ...sizes,
      layer_types: ["full_attention", "sliding_attention"],
      local_attention: 16,
    });
  const model_type = config && describeNetwork(config).normPlacement === "pre" ? config.model_type : "longformer";
  return disableDropout(
    BertConfig.parse({ model_type, ...sizes, type_vocab_size: 1, attention_window: 16, layer_norm_eps: 1e-5 }),
  );
}

/** Returns the relative L2 error of Adam's first moments, which after one step are proportional to the gradients. */
export function computeGradientError(actualState: StateDict, expectedState: StateDict): number {
  let squaredError = 0;
  let squaredNorm = 0;
  for (const [key, expected] of expectedState) {
    if (!key.startsWith(MOMENT_PREFIXES.expAvg)) continue;
    const actual = actualState.get(key)!;
    for (let i = 0; i < expected.length; i++) {
      squaredError += (actual[i]! - expected[i]!) ** 2;
      squaredNorm += expected[i]! ** 2;
    }
  }
  return Math.sqrt(squaredError / squaredNorm);
}

/**
 * Returns the probe model's state after one step. Its initial loss scale overflows float16 on purpose, so a driver that
 * saturates instead of overflowing, and would train on clipped gradients, gives a wrong result.
 */
export async function runProbeStep(device: TrainingDevice, config = createProbeConfig()): Promise<StateDict> {
  const random = new SeededRandom("self-test");
  await using backend = await device.createBackend(config, {
    batchSize: PROBE_SEQUENCE_LENGTHS.length,
    maxLength: Math.max(...PROBE_SEQUENCE_LENGTHS),
    isTraining: true,
  });
  const state: StateDict = new Map();
  for (const [name, shape] of getWeightShapes(config)) {
    const standardDeviation = shape.length > 1 ? 0.1 : 0.5;
    state.set(
      name,
      Float32Array.from({ length: countElements(shape) }, () => standardDeviation * random.nextGaussian()),
    );
  }
  state.set(STATE_KEYS.lossScale, Float32Array.of(2 * LOSS_SCALING.maxScale));
  await backend.loadState(state);
  const sequences = PROBE_SEQUENCE_LENGTHS.map((length) =>
    Int32Array.from({ length }, () => random.nextInteger(0, config.vocab_size - 1)),
  );
  await Array.fromAsync(backend.train([{ sequences, labels: [1, 1], learningRate: 0 }], random));
  return await backend.readState();
}
