// What a GPU pass is built from: the network with its device's settings, and a micro-batch.
import type { EncoderConfig } from "../../../models/encoders/config.ts";
import type { KernelVariant } from "./device.ts";
import type { WeightLayout } from "./weight-layout.ts";

export interface GpuNetwork {
  config: EncoderConfig;
  layout: WeightLayout;
  variant: KernelVariant;
  /** A GEMM with fewer 128 × 128 output tiles than this uses 64 × 64 tiles, for occupancy. */
  minLargeTileCount: number;
  /** An attention kernel with more FLOPs than this is split by heads, into several dispatches. */
  maxAttentionFlops: number;
  /** The device's limit on one storage binding. ModernBERT's embedding table exceeds the 128 MiB that WebGPU guarantees. */
  maxBindingBytes: number;
  /** A batch with more tokens is split into micro-batches, with gradient accumulation. */
  maxMicroBatchTokens: number;
  /** Whether the backward pass recomputes the activations other than the sublayers' sums and attention's outputs. */
  recomputesActivations: boolean;
}

/** The sequences of a batch that one forward and backward pass processes. */
export interface MicroBatch {
  sequenceCount: number;
  tokenCount: number;
  maxSequenceLength: number;
  /** The number of sequences in the batch's earlier micro-batches. */
  sequenceOffset: number;
  /** The number of tokens in the batch's earlier micro-batches. */
  tokenOffset: number;
  /** Present in training, and absent in inference. */
  dropoutSeed?: number;
}

/** Returns the length of the longest sequence that the network can be given. */
export function getMaxPositionCount({ config, maxMicroBatchTokens }: GpuNetwork): number {
  return Math.min(config.max_position_embeddings, maxMicroBatchTokens);
}
