// A model's input is a text input (the full note, one aspect's summary, or the merged summaries), a vote over the
// aspects, or "all".
import { ASPECT_TITLES, getAspectTitle } from "../summarize/aspect-titles.ts";
import { RESERVED_INPUT_NAMES } from "../summarize/prompts.ts";

type VoteFunction = (probabilities: number[]) => number;

/** Each pools a note's probabilities under the aspects. */
const VOTE_FUNCTIONS = {
  soft_vote: (probabilities) => probabilities.reduce((sum, probability) => sum + probability, 0) / probabilities.length,
  any_vote: (probabilities) => Math.max(...probabilities),
} satisfies Record<string, VoteFunction>;

export const VOTE_NAMES = Object.keys(VOTE_FUNCTIONS) as (keyof typeof VOTE_FUNCTIONS)[];

/** A text input has one probability per note, for which this returns the mean, and so that probability. */
export function getVoteFunction(input: string): VoteFunction {
  return input === "any_vote" ? VOTE_FUNCTIONS.any_vote : VOTE_FUNCTIONS.soft_vote;
}

/** Joins the summaries with the paper's separator. */
export function mergeSummaries(summaries: string[]): string {
  return summaries.join("\nAnother summary\n");
}

/** In the order of the paper's tables. */
const INPUT_TITLES = new Map([
  ["full", "Full note"],
  ...ASPECT_TITLES,
  ["merged", "Merged"],
  ["soft_vote", "Soft vote"],
  ["any_vote", "Any vote"],
  ["all", "All"],
]);
const INPUT_ORDER = [...INPUT_TITLES.keys()];
/** Custom aspects sort after the built-in ones. */
const CUSTOM_ASPECT_RANK = INPUT_ORDER.indexOf("merged") - 0.5;

export function isAspect(input: string): boolean {
  return !RESERVED_INPUT_NAMES.includes(input);
}

export function getInputTitle(input: string): string {
  return INPUT_TITLES.get(input) ?? getAspectTitle(input);
}

function getInputRank(input: string): number {
  return INPUT_TITLES.has(input) ? INPUT_ORDER.indexOf(input) : CUSTOM_ASPECT_RANK;
}

/** Orders inputs as the paper's tables do. */
export function compareInputs(a: string, b: string): number {
  return getInputRank(a) - getInputRank(b) || a.localeCompare(b, "en");
}

/** Returns the study's text inputs, or those of them that are in `requestedInputs`. */
export function listTextInputs(aspects: string[], requestedInputs?: string[]): string[] {
  const textInputs = aspects.length > 0 ? ["full", ...aspects, "merged"] : ["full"];
  return requestedInputs ? textInputs.filter((input) => requestedInputs.includes(input)) : textInputs;
}

/** Returns the text input's approximate length, relative to one summary. */
export function getRelativeInputSize(input: string): number {
  if (input === "full") return 8;
  return input === "merged" ? 3 : 1;
}
