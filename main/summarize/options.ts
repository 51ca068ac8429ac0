import { z } from "zod";
import { Prompts } from "./prompts.ts";

/** The value of `summarizer` that selects the built-in extractive summarizer. */
export const EXTRACTIVE = "extractive";

export const SummarizeOptions = z.object({
  /** "extractive", or the path of a GGUF file. */
  summarizer: z.string().min(1).optional(),
  /** The URL of the site's own vLLM or llama-server, to use instead of a local model. */
  server: z.string().optional(),
  /** Required if the server offers several models. */
  serverModel: z.string().optional(),
  /** The limit on concurrent requests to `server`. */
  concurrency: z.int().min(1).max(256).default(8),
  /** Makes the job a pilot, over a deterministic random sample of this many notes. */
  limit: z.int().min(1).optional(),
  /** The limit on each summary's length. */
  maxTokens: z.int().min(1).max(4096).default(512),
  /** Defaults to the prompts that the study last used. */
  prompts: Prompts.optional(),
  /** Names of aspects in `prompts` or of bundled ones. Defaults to all aspects in `prompts`. */
  aspects: z.array(z.string()).min(1).optional(),
  /** Set by a pipeline. The job then fails at once if no model could be trained on the cohort. */
  precedesTraining: z.boolean().optional(),
});
export type SummarizeOptions = z.infer<typeof SummarizeOptions>;
