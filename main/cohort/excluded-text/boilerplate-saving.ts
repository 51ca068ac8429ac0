// What skipping boilerplate saves. Nothing here quotes a note, and the renderer imports this module.
import { formatDuration, formatPercent } from "../../lib/format.ts";

/** Estimates for all eligible notes. */
export interface BoilerplateSaving {
  /** Tokens of the whole notes. */
  tokenCount: number;
  /** Those of them in boilerplate and padding. */
  savedTokenCount: number;
}

/** Mistral-7B on an H100, from docs/benchmarks.md. A summary's length does not depend on the note's, so only prefill is saved. */
const REFERENCE_PREFILL_TOKENS_PER_SECOND = 8000;

/** A word piece, a digit, a line break, or a short run of one symbol or of spaces. */
const APPROXIMATE_TOKEN = /\p{Lu}{2,3}|\p{L}{1,7}|\p{N}|\n| {2,16}|(\S)\1{0,7}/gu;

/** Approximates a language model's token count, because the cohort is built before a model is chosen. */
export function estimateTokenCount(text: string): number {
  return text.match(APPROXIMATE_TOKEN)?.length ?? 0;
}

export function formatBoilerplateSaving(
  { tokenCount, savedTokenCount }: BoilerplateSaving,
  isSkipped: boolean,
): string {
  if (100 * savedTokenCount < tokenCount)
    return "The boilerplate and padding to skip are under 1% of the notes' tokens.";
  const fraction = formatPercent(savedTokenCount / tokenCount, 0);
  const duration = formatDuration(savedTokenCount / REFERENCE_PREFILL_TOKENS_PER_SECOND);
  const rate = REFERENCE_PREFILL_TOKENS_PER_SECOND.toLocaleString("en-US");
  return (
    `Boilerplate and padding are about ${fraction} of the notes' tokens. ` +
    `Skipping them ${isSkipped ? "saves" : "would save"} about ${duration} of summarizing on a fast GPU (${rate} tokens a second), and more on a slower one.`
  );
}
