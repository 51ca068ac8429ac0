// ONNX Runtime manages its own memory, so these are estimates.
import { totalmem } from "node:os";
import type { EncoderConfig } from "../../../models/encoders/config.ts";
import { countParameters } from "../../../models/encoders/network.ts";
import type { Workload } from "../backend.ts";

/** The limit for one micro-batch. It ignores the free memory, because the split into micro-batches determines the dropout masks. */
export const MAX_ACTIVATION_BYTES = Math.min(8e9, totalmem() / 3);

/** The pretrained, current and best weights, the gradient, two moments, and a checkpoint of three arrays. */
const PARAMETER_COPY_COUNT = 9;

/** A longer sequence runs in a micro-batch of its own, with its queries in chunks. */
const MAX_UNCHUNKED_LENGTH = 1024;
const QUERY_CHUNK_COUNT = 16;

/** Longformer is not chunked: every chunk would need the CLS key, and so all keys before its window. */
export function getQueryChunkCount(config: EncoderConfig, sequenceLength: number): number {
  return sequenceLength > MAX_UNCHUNKED_LENGTH && config.model_type !== "longformer" ? QUERY_CHUNK_COUNT : 1;
}

/** Counts the activations that the backward pass keeps of one sequence, and one layer's attention matrices. */
export function estimateActivationBytes(config: EncoderConfig, sequenceLength: number): number {
  const savedValuesPerToken = config.num_hidden_layers * (12 * config.hidden_size + 3 * config.intermediate_size);
  const attentionValuesPerToken =
    (4 * config.num_attention_heads * sequenceLength) / getQueryChunkCount(config, sequenceLength);
  return Float32Array.BYTES_PER_ELEMENT * sequenceLength * (savedValuesPerToken + attentionValuesPerToken);
}

export function estimateTrainingBytes(config: EncoderConfig, { batchSize, maxLength }: Workload): number {
  const sequenceBytes = estimateActivationBytes(config, maxLength);
  const microBatchBytes = Math.max(sequenceBytes, Math.min(batchSize * sequenceBytes, MAX_ACTIVATION_BYTES));
  return Float32Array.BYTES_PER_ELEMENT * PARAMETER_COPY_COUNT * countParameters(config) + microBatchBytes;
}
