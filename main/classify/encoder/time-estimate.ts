// Estimates the duration of fine-tuning from an encoder's measured speed and the lengths of a study's texts.
import { sum } from "simple-statistics";
import type { TrainOptions } from "../options.ts";
import { buildGrid, type InputLimit } from "./grid.ts";

export interface TrainingThroughput {
  device: string;
  /** The encoder's default. */
  limit: InputLimit;
  /** The length in tokens of the texts on which `tokensPerSecond` was measured. */
  textLength: number;
  tokensPerSecond: number;
  /** The time that each token of a text takes in addition, for each token beyond `textLength`. */
  secondsPerTokenPair: number;
}

/** The training texts of all sites. Lengths are in tokens. */
export interface TrainingCorpus {
  noteCount: number;
  /** The mean length of each aspect's summaries. */
  summaryLengths: Record<string, number>;
  /** Equally likely lengths of a full note. */
  noteLengths: number[];
}

/** Allows for scoring the dev and test notes. */
const SCORING_OVERHEAD_FACTOR = 1.1;

function estimateTextSeconds(throughput: TrainingThroughput, untruncatedLength: number): number {
  const { limit, textLength, tokensPerSecond, secondsPerTokenPair } = throughput;
  const length = Math.min(untruncatedLength, limit.maxLength);
  return length * (1 / tokensPerSecond + Math.max(0, length - textLength) * secondsPerTokenPair);
}

/** Returns the seconds that one encoder takes for its default inputs, if no run stops early. */
export function estimateTrainingSeconds(
  throughput: TrainingThroughput,
  { noteCount, summaryLengths, noteLengths }: TrainingCorpus,
  options: Pick<TrainOptions, "seeds" | "epochs" | "votesOnly">,
): number {
  const getLengths = (textInput: string) =>
    textInput === "full" ? noteLengths : [summaryLengths[textInput] ?? sum(Object.values(summaryLengths))];
  const estimateMeanSeconds = (lengths: number[]) =>
    sum(lengths.map((length) => estimateTextSeconds(throughput, length) / lengths.length));
  const secondsPerNote = buildGrid(Object.keys(summaryLengths), options, throughput.limit)
    .flatMap(({ textInputs }) => textInputs)
    .map((textInput) => estimateMeanSeconds(getLengths(textInput)));
  return SCORING_OVERHEAD_FACTOR * options.seeds * options.epochs * noteCount * sum(secondsPerNote);
}
