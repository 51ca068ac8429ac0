// The models that an encoder trains for each site and seed.
import { listTextInputs, VOTE_NAMES } from "../inputs.ts";
import { type EncoderOptions, isWholeNoteEncoder, type TrainOptions } from "../options.ts";

/** In the paper's grid, the merged summaries are trained only if the maximum length exceeds this many tokens. */
const MERGED_INPUT_MIN_LENGTH = 1024;

/** How much of a text an encoder reads. */
export type InputLimit = Pick<EncoderOptions, "maxLength" | "truncation">;

export interface GridEntry {
  /** The spec's text input. It is "merged" for the votes, which depend on all aspects. */
  specInput: string;
  textInputs: string[];
  scoredInputs: [string, ...string[]];
}

/** Every input for an encoder that reads whole notes, and otherwise the paper's: it would see only a note's start. */
function listDefaultInputs(aspects: string[], limit: InputLimit): string[] {
  if (isWholeNoteEncoder({ options: limit })) return listTextInputs(aspects);
  return limit.maxLength > MERGED_INPUT_MIN_LENGTH ? [...aspects, "merged"] : aspects;
}

export function buildGrid(
  aspects: string[],
  { inputs, votesOnly }: Pick<TrainOptions, "inputs" | "votesOnly">,
  limit: InputLimit,
): GridEntry[] {
  const requestedInputs: string[] | undefined = votesOnly ? VOTE_NAMES : inputs;
  const grid = listTextInputs(aspects, requestedInputs ?? listDefaultInputs(aspects, limit)).map(
    (input): GridEntry => ({ specInput: input, textInputs: [input], scoredInputs: [input] }),
  );
  const [firstVote, ...otherVotes] = VOTE_NAMES.filter((vote) => requestedInputs?.includes(vote) ?? true);
  if (aspects.length > 0 && firstVote)
    grid.push({ specInput: "merged", textInputs: aspects, scoredInputs: [firstVote, ...otherVotes] });
  return grid;
}
