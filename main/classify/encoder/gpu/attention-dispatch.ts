// Splits an attention kernel into dispatches by heads. Over 8,192 tokens, one dispatch would take a second on a slow GPU.
import { getHeadDim } from "../../../models/encoders/config.ts";
import type { AttentionWindow } from "../../../models/encoders/description.ts";
import { ATTENTION_BLOCK_SIZE } from "./attention.ts";
import { getMaxPositionCount, type GpuNetwork, type MicroBatch } from "./network.ts";

export interface HeadRange {
  firstHead: number;
  /** It is 0 in a range that this micro-batch does not need. */
  headCount: number;
  flops: number;
}

/**
 * Returns the heads of each dispatch of a kernel with `matmulCount` matrix products. Every micro-batch gets as many
 * ranges as the largest needs, because all of a network's passes share one buffer assignment.
 */
export function splitHeads(
  network: GpuNetwork,
  microBatch: MicroBatch,
  window: AttentionWindow | undefined,
  matmulCount: number,
): HeadRange[] {
  const { config, maxAttentionFlops, maxMicroBatchTokens } = network;
  const totalHeadCount = config.num_attention_heads;
  const maxKeyCount = window ? 2 * (window.radius + ATTENTION_BLOCK_SIZE) : Infinity;
  const countHeadFlops = (tokenCount: number, sequenceLength: number) =>
    2 * matmulCount * tokenCount * getHeadDim(config) * Math.min(sequenceLength, maxKeyCount);
  const countDispatches = (headFlops: number) =>
    Math.ceil(totalHeadCount / Math.max(1, Math.min(totalHeadCount, Math.floor(maxAttentionFlops / headFlops))));

  const headFlops = countHeadFlops(microBatch.tokenCount, microBatch.maxSequenceLength);
  const headsPerDispatch = Math.ceil(totalHeadCount / countDispatches(headFlops));
  const rangeCount = countDispatches(countHeadFlops(maxMicroBatchTokens, getMaxPositionCount(network)));
  return Array.from({ length: rangeCount }, (_, index) => {
    const firstHead = Math.min(totalHeadCount, index * headsPerDispatch);
    const headCount = Math.min(headsPerDispatch, totalHeadCount - firstHead);
    return { firstHead, headCount, flops: headCount * headFlops };
  });
}
