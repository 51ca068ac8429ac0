/** The scheduler's tunable settings. No config is fastest on every machine, so autotune.ts measures several. */
export interface BatchingConfig {
  /**
   * If true, a request's prompts decode in parallel, and share the KV cells of their common prefix.
   * If false, each request has one sequence with its own KV cache, and runs its prompts one after another.
   */
  isUnifiedKv: boolean;
  /** The limit on running requests. Free memory can limit them further. */
  maxRunningRequests: number;
  /** Whether prefill chunks are batched with decode tokens, or run in steps of their own while decoding pauses. */
  prefillMode: "mixed" | "separate";
  /** The limit on draft tokens for each sequence and step. 0 disables speculative decoding. */
  maxDraftTokens: number;
  /** Whether the KV cache is q8_0, which holds nearly twice as many requests as f16. */
  isQuantizedKv: boolean;
}

/** A larger batch adds little throughput. */
export const MAX_RUNNING_REQUESTS = 32;

/** Needs the least memory for one long note. */
export const PER_SEQUENCE_KV: BatchingConfig = {
  isUnifiedKv: false,
  maxRunningRequests: MAX_RUNNING_REQUESTS,
  prefillMode: "separate",
  maxDraftTokens: 0,
  isQuantizedKv: false,
};

/** Needs the fewest steps. */
export const UNIFIED_KV: BatchingConfig = {
  isUnifiedKv: true,
  maxRunningRequests: MAX_RUNNING_REQUESTS,
  prefillMode: "mixed",
  maxDraftTokens: 3,
  isQuantizedKv: false,
};

export function formatBatchingConfig(config: BatchingConfig): string {
  const cacheKind = config.isUnifiedKv ? "unified" : "per-sequence";
  const features = [`${cacheKind} KV cache for up to ${config.maxRunningRequests} notes`];
  if (config.isQuantizedKv) features.push("q8_0");
  if (config.prefillMode === "mixed") features.push("mixed prefill");
  if (config.maxDraftTokens > 0) features.push(`up to ${config.maxDraftTokens} draft tokens`);
  return features.join(", ");
}
