// Estimates the time per note from the durations of single steps.
import { sum } from "simple-statistics";
import { MAX_BATCH_TOKENS } from "../../models/llama/kv-cache.ts";
import type { BatchingConfig } from "./batching-config.ts";

/** The token counts of a typical request. */
export interface RequestProfile {
  /** The note, with the text around it. */
  sharedPrefixLength: number;
  /** The rest of each prompt. */
  suffixLengths: number[];
  maxTokens: number;
}

export interface StepTiming {
  tokenCount: number;
  seconds: number;
}

export interface DecodeStepTiming extends StepTiming {
  maxDraftTokens: number;
}

/** The step durations of one config, with a full KV cache. */
export interface StepMeasurements {
  config: BatchingConfig;
  /** The number of sequences in a decode step. */
  decodeBatchSize: number;
  /** One for each draft length that the config allows. */
  decodeSteps: DecodeStepTiming[];
  prefillStep: StepTiming;
  /** How much shorter one mixed step is than a prefill step and a decode step together. */
  mixedStepSavedSeconds: number;
}

export interface ConfigEstimate {
  config: BatchingConfig;
  secondsPerNote: number;
}

/** The length of a summary that ends before its limit. */
export const TYPICAL_SUMMARY_TOKENS = 300;
/** On real summaries, the fraction of a sequence's decode steps that have draft tokens. */
export const DRAFT_PROPOSAL_RATE = 0.38;
/** On real summaries, a sequence's mean number of output tokens per step with speculative decoding. */
const MEAN_ACCEPTANCE_LENGTH = 1.47;

export function getExpectedOutputLength({ maxTokens }: RequestProfile): number {
  return Math.min(TYPICAL_SUMMARY_TOKENS, maxTokens);
}

/** Returns an estimate for each prefill mode and draft length that the measured config's KV cache allows. */
export function estimateConfigs(measurements: StepMeasurements, profile: RequestProfile): ConfigEstimate[] {
  const { config, decodeBatchSize, decodeSteps, prefillStep, mixedStepSavedSeconds } = measurements;
  const promptTokenCount = profile.sharedPrefixLength + sum(profile.suffixLengths);
  const outputTokenCount = profile.suffixLengths.length * getExpectedOutputLength(profile);
  const prefillSeconds = (promptTokenCount / prefillStep.tokenCount) * prefillStep.seconds;
  return decodeSteps.flatMap(({ maxDraftTokens, tokenCount, seconds }): ConfigEstimate[] => {
    const decodeStepCount = outputTokenCount / decodeBatchSize / (maxDraftTokens > 0 ? MEAN_ACCEPTANCE_LENGTH : 1);
    const separate: ConfigEstimate = {
      config: { ...config, maxDraftTokens, prefillMode: "separate" },
      secondsPerNote: prefillSeconds + decodeStepCount * seconds,
    };
    if (!config.isUnifiedKv) return [separate];
    const mixedStepCount = Math.min(decodeStepCount, promptTokenCount / (MAX_BATCH_TOKENS - tokenCount));
    const mixed: ConfigEstimate = {
      config: { ...config, maxDraftTokens, prefillMode: "mixed" },
      secondsPerNote: separate.secondsPerNote - mixedStepCount * mixedStepSavedSeconds,
    };
    return [separate, mixed];
  });
}
