import { formatCount } from "../../lib/format.ts";
import { ProgressReporter } from "../../lib/progress.ts";
import { autotuneAndCache } from "../../summarize/llm/autotune-cache.ts";
import { formatBatchingConfig } from "../../summarize/llm/batching-config.ts";
import { type ConfigEstimate, TYPICAL_SUMMARY_TOKENS } from "../../summarize/llm/cost-model.ts";
import { loadLanguageModel } from "../../summarize/llm/language-model.ts";
import { buildRequestProfile } from "../../summarize/llm/summarizer.ts";
import { SummarizeOptions } from "../../summarize/options.ts";
import { DEFAULT_PROMPTS } from "../../summarize/prompts.ts";

/** The middle of the range of note lengths in the paper. */
const TYPICAL_NOTE_TOKENS = 6000;

function computeNotesPerHour({ secondsPerNote }: ConfigEstimate): number {
  return Number((3600 / secondsPerNote).toPrecision(2));
}

/** Describes a language model's estimated throughput. Always autotunes, and so replaces the cached config. */
export async function runSpeedTest(modelPath: string): Promise<string> {
  await using model = await loadLanguageModel(modelPath);
  const noteTokens = model.tokenizer.tokenize(" patient".repeat(TYPICAL_NOTE_TOKENS)).slice(0, TYPICAL_NOTE_TOKENS);
  const { maxTokens } = SummarizeOptions.parse({});
  const profile = buildRequestProfile(model, DEFAULT_PROMPTS, maxTokens, model.tokenizer.detokenize(noteTokens));
  const { best, estimates } = await autotuneAndCache(model, profile, new ProgressReporter());
  const baseline = estimates.find(({ config }) => !config.isUnifiedKv);
  const comparison =
    baseline && baseline !== best
      ? ` For comparison, a ${formatBatchingConfig(baseline.config)} gives ${computeNotesPerHour(baseline).toLocaleString("en-US")}.`
      : "";
  return (
    `About ${formatCount(computeNotesPerHour(best), "note")} per hour on ${model.device}, ` +
    `for notes of ${formatCount(profile.sharedPrefixLength, "token")} with three summaries of ${TYPICAL_SUMMARY_TOKENS} tokens. ` +
    `Fastest batching configuration: ${formatBatchingConfig(best.config)}.${comparison}`
  );
}
