// The options of a cohort build. They are changes to the study's rules, so an absent rule stays as it is.
import { z } from "zod";
import { CohortRules } from "./rules.ts";

type RuleShape = typeof CohortRules.shape;

/** `CohortRules.partial()` would still fill in the defaults. */
const optionalRuleShape = Object.fromEntries(
  Object.entries(CohortRules.shape).map(([key, schema]) => [key, z.optional(schema.unwrap())]),
) as { [Key in keyof RuleShape]: z.ZodOptional<ReturnType<RuleShape[Key]["unwrap"]>> };

const MarkedText = z
  .string()
  .max(2000)
  .regex(/[\p{L}\p{N}]/u, "give a phrase or a section heading with at least one word");

export const CohortOptions = z.object({
  ...optionalRuleShape,
  /** Whether the changes apply to the default rules instead of the study's. */
  defaults: z.boolean().optional(),
  /** Phrases and section headings to exclude from what models read. They are note text, so they are never logged. */
  exclude: z.array(MarkedText).optional(),
  /** Excluded text that models are to read again. */
  include: z.array(MarkedText).optional(),
});
export type CohortOptions = z.infer<typeof CohortOptions>;

/** Returns the rules that a build with `options` uses. `studyRules` is undefined before the first build. */
export function resolveRules(studyRules: CohortRules | undefined, options: CohortOptions): CohortRules {
  const baseRules = (options.defaults ? undefined : studyRules) ?? CohortRules.parse({});
  const changes = Object.entries(options).filter(([, value]) => value !== undefined);
  // Parsing drops the options that are not rules.
  return CohortRules.parse({
    ...baseRules,
    // A new override of a group replaces an earlier, opposite one.
    keepPassages: baseRules.keepPassages.filter((id) => !options.cutPassages?.includes(id)),
    cutPassages: baseRules.cutPassages.filter((id) => !options.keepPassages?.includes(id)),
    ...Object.fromEntries(changes),
  });
}

/** The rules of the window's form. Those on excluded text are not edited there, but applied at once by their buttons. */
const FORM_RULE_NAMES = CohortRules.keyof().exclude([
  "outcomeText",
  "boilerplate",
  "keepPassages",
  "cutPassages",
]).options;

/** Returns the form's rules of `editedRules` that differ from `studyRules`. */
export function getRuleChanges(studyRules: CohortRules, editedRules: CohortRules): Partial<CohortRules> {
  const changedKeys = FORM_RULE_NAMES.filter(
    (key) => JSON.stringify(editedRules[key]) !== JSON.stringify(studyRules[key]),
  );
  return Object.fromEntries(changedKeys.map((key) => [key, editedRules[key]]));
}
