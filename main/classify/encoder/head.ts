import type { SeededRandom } from "../../lib/random.ts";
import { describeNetwork } from "../../models/encoders/architectures.ts";
import type { EncoderConfig } from "../../models/encoders/config.ts";
import { countElements, getWeightShapes } from "../../models/encoders/network.ts";
import type { StateDict } from "./backend.ts";

/** Returns `pretrainedWeights` plus those of the head that it lacks: normally distributed matrices, zero biases, and unit norms. */
export function addClassificationHead(
  pretrainedWeights: StateDict,
  config: EncoderConfig,
  random: SeededRandom,
): StateDict {
  const { initializerRange } = describeNetwork(config).head;
  const weights = new Map(pretrainedWeights);
  for (const [name, shape] of getWeightShapes(config)) {
    if (weights.has(name)) continue;
    const values = new Float32Array(countElements(shape));
    const isMatrix = shape.length > 1;
    const constant = name.endsWith(".bias") ? 0 : 1;
    weights.set(name, isMatrix ? values.map(() => initializerRange * random.nextGaussian()) : values.fill(constant));
  }
  return weights;
}
