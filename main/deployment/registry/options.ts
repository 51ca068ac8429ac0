// The options of the jobs that change the model registry. The renderer imports this file.
import { z } from "zod";
import { DifferencingOptions } from "../../evaluate/differencing/options.ts";

/** The name is also used in file names, which limits its characters. */
export const FrozenModelName = z
  .string()
  .trim()
  .normalize("NFC")
  .regex(
    /^[\p{L}\p{N}][\p{L}\p{M}\p{N} ._()-]{0,59}$/u,
    "A name has up to 60 letters, digits, spaces, dots, hyphens and brackets, and starts with a letter or a digit",
  );

export const FreezeOptions = z.object({
  name: FrozenModelName,
  /** `model` and `input` restrict the candidates. By default each site's selected model is frozen. */
  model: z.string().optional(),
  input: z.string().optional(),
});
export type FreezeOptions = z.infer<typeof FreezeOptions>;

export const SendOptions = DifferencingOptions.extend({
  name: z.string(),
  /** The path of the model file to create. */
  out: z.string().min(1),
  passphrase: z.string(),
});
export type SendOptions = z.infer<typeof SendOptions>;

export const ReceiveOptions = z.object({
  path: z.string().min(1),
  passphrase: z.string(),
  /** Registers the model under this name, in place of the name in the file. */
  name: FrozenModelName.optional(),
});
export type ReceiveOptions = z.infer<typeof ReceiveOptions>;

/** The location of the summarizer that a model requires. */
export const SummarizerSource = z.object({
  /** The path of the language model, if it is not in the model library. */
  summarizer: z.string().optional(),
  /** The server's URL, if the training summaries came from a server. */
  server: z.string().optional(),
});
export type SummarizerSource = z.infer<typeof SummarizerSource>;

export const RefreezeOptions = SummarizerSource.extend({
  /** Defaults to the name of the deleted model. */
  name: FrozenModelName.optional(),
  /** The directory of the pretrained encoder, if it is not in the model library. */
  encoder: z.string().min(1).optional(),
});
export type RefreezeOptions = z.infer<typeof RefreezeOptions>;
