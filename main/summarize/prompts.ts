import { z } from "zod";
import bundledPrompts from "../../resources/aspects.json" with { type: "json" };

/** The names of classifier inputs that are not aspects. */
export const RESERVED_INPUT_NAMES = ["full", "merged", "all", "soft_vote", "any_vote"];

/** Converts a title in any script to the name that commands and files use: lowercase words joined by underscores. */
export function toAspectName(title: string): string {
  const lowercaseTitle = title.normalize().toLowerCase();
  return (lowercaseTitle.match(/[\p{L}\p{M}\p{N}]+/gu) ?? []).join("_");
}

export const Aspect = z.object({
  name: z
    .string()
    .normalize()
    .max(40)
    .regex(/^\p{L}/u, "An aspect's name must start with a letter")
    .regex(
      /^[\p{Ll}\p{Lo}\p{Lm}\p{M}\p{N}_]*$/u,
      "An aspect's name can have only lowercase letters, digits and underscores",
    )
    .refine((name) => !RESERVED_INPUT_NAMES.includes(name), "That name belongs to another input"),
  /** The part of the prompt that follows the note. */
  instruction: z.string().trim().min(1, "Every aspect needs an instruction"),
  /** For the extractive summarizer: word prefixes that select a section by its heading. */
  sections: z.array(z.string().min(1)).default([]),
  /** For the extractive summarizer: word prefixes that select a sentence. */
  cues: z.array(z.string().min(1)).default([]),
});
export type Aspect = z.infer<typeof Aspect>;

/** This is also the documented format of a prompts file (`--prompts`). */
export const Prompts = z.object({
  /** The text before the note. */
  leadIn: z.string(),
  /** The text between the note and the instruction. */
  closing: z.string(),
  aspects: z
    .array(Aspect)
    .min(1)
    .refine(
      (aspects) => new Set(aspects.map(({ name }) => name)).size === aspects.length,
      "Two aspects have the same name",
    ),
});
export type Prompts = z.infer<typeof Prompts>;

export const DEFAULT_PROMPTS = Prompts.parse(bundledPrompts);
export const OPTIONAL_ASPECTS = z.array(Aspect).parse(bundledPrompts.optional);

/** The instruction comes last, so that a note's prompts share a prefix that is prefilled once. */
export function buildPrompt({ leadIn, closing }: Prompts, noteText: string, instruction: string): string {
  return `${leadIn}\n\n${noteText.trim()}\n\n${closing}\n\n${instruction}`;
}
