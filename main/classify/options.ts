// The keys of these schemas are also command-line flags, and keys of protocol files.
import { z } from "zod";

export const TrainOptions = z.object({
  /** Names of built-in models, and encoder directories. The default is all built-in models and the library's default encoder. */
  classifiers: z.array(z.string().min(1)).min(1).optional(),
  inputs: z.array(z.string().min(1)).min(1).optional(),
  /** Whether encoders train only the votes, and skip the single aspects. */
  votesOnly: z.boolean().default(false),
  /** Whether to archive the study's other models, as a protocol requires. */
  alone: z.boolean().default(false),
  seeds: z.int().min(1).max(100).default(5),
  epochs: z.int().min(1).max(100).default(3),
  /** In tokens. The default is the encoder's limit: up to 1,600, unless it reads whole notes. */
  maxLength: z.int().min(8).optional(),
  learningRate: z.number().positive().max(0.1).default(5e-5),
  batchSize: z.int().min(1).max(256).default(8),
  /** The fraction of the steps over which the learning rate rises. */
  warmup: z.number().min(0).max(0.5).default(0),
  /** Whether to weight the loss so that both classes contribute equally. */
  classWeights: z.boolean().default(false),
  /** Early stopping: the number of epochs without a higher dev AUROC after which a run ends. */
  patience: z.int().min(1).default(2),
  device: z.enum(["auto", "gpu", "cpu"]).default("auto"),
});
export type TrainOptions = z.infer<typeof TrainOptions>;

/** The options that affect an encoder's result. They become its spec's `options`, so these keys are stored and hashed. */
export const EncoderOptions = TrainOptions.pick({
  epochs: true,
  learningRate: true,
  batchSize: true,
  warmup: true,
  classWeights: true,
  patience: true,
}).extend({
  maxLength: z.int(),
  /** The part of a text beyond `maxLength` that is removed. The architecture determines it, and by default it is the end. */
  truncation: z.literal("middle").optional(),
});
export type EncoderOptions = z.infer<typeof EncoderOptions>;

/** Whether the model is an encoder that is built to read a whole note, such as ModernBERT. */
export function isWholeNoteEncoder({ options }: { options: Record<string, unknown> }): boolean {
  return options.truncation === "middle";
}

export const ZeroShotOptions = TrainOptions.pick({ inputs: true, alone: true }).extend({
  /** The path of a GGUF file. The default is the summarizer's. */
  llm: z.string().min(1).optional(),
});
export type ZeroShotOptions = z.input<typeof ZeroShotOptions>;
