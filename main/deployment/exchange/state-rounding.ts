// Rounds the statistics in a linear model's state. At full precision a mean is an exact fraction of stays, an IDF gives an
// exact number of notes, and a clipping bound is one patient's value.
import type { ModelTerm } from "../../classify/linear/terms.ts";
import { historyModelStateSerializer } from "../../classify/state-serializers.ts";
import type { FileContent } from "../../storage/encrypted-file-store.ts";
import type { FallbackModel } from "../registry/fallback-model.ts";
import { roundToTwoSignificantDigits } from "../registry/reference-distribution.ts";

/** With fewer training stays, a rate to two decimals could still tell apart denominators that differ by one stay. */
const MIN_STAY_COUNT_FOR_FINE_STEP = 200;
const COARSE_STEP_FACTOR = 5;

/** Removes the binary floating-point error of the product, so that rounding twice changes nothing. */
function roundToStep(value: number, step: number, round: (quotient: number) => number): number {
  const clean = (number: number) => Number(number.toPrecision(12));
  return clean(step * round(clean(value / step))) + 0;
}

/** The step is the second significant digit of the scale: 0.01 for an indicator, and a year for an age. */
function roundTerm(term: ModelTerm, stayCount: number): ModelTerm {
  const scale = roundToTwoSignificantDigits(term.scale);
  const step =
    10 ** (Math.floor(Math.log10(scale)) - 1) * (stayCount < MIN_STAY_COUNT_FOR_FINE_STEP ? COARSE_STEP_FACTOR : 1);
  const rounded = { ...term, scale, mean: roundToStep(term.mean, step, Math.round) };
  if (term.range)
    rounded.range = [roundToStep(term.range[0], step, Math.floor), roundToStep(term.range[1], step, Math.ceil)];
  return rounded;
}

/**
 * `weights` has one value per term, and then an intercept. The returned weights give the same margin as before for every
 * stay that has no missing or clipped value.
 */
function roundTerms(terms: ModelTerm[], weights: Float32Array, stayCount: number) {
  const roundedTerms = terms.map((term) => roundTerm(term, stayCount));
  const adjustedWeights = weights.slice();
  for (const [index, { mean, scale }] of terms.entries()) {
    const rounded = roundedTerms[index]!;
    adjustedWeights[index] = weights[index]! * (rounded.scale / scale);
    adjustedWeights[terms.length]! += (weights[index]! * (rounded.mean - mean)) / scale;
  }
  return { terms: roundedTerms, weights: adjustedWeights };
}

/** `stayCount` is the size of the training set. */
export function roundFallbackModel(model: FallbackModel, stayCount: number): FallbackModel {
  const { terms, weights } = roundTerms(model.terms, Float32Array.from(model.weights), stayCount);
  return { ...model, terms, weights: [...weights] };
}

function roundCodedFields(state: FileContent, stayCount: number): FileContent {
  const values = state.values as object;
  if (!("terms" in values)) return state;
  // The joint model keeps the words' weights in "weights".
  const arrayName = state.arrays.has("terms") ? "terms" : "weights";
  const originalTerms = historyModelStateSerializer.deserialize({ terms: values.terms }).terms;
  const { terms, weights } = roundTerms(originalTerms, state.arrays.get(arrayName)!, stayCount);
  return {
    ...state,
    values: { ...values, ...historyModelStateSerializer.serialize({ terms }) },
    arrays: new Map(state.arrays).set(arrayName, weights),
  };
}

/** Each word's weight absorbs the change, so only the norm of a note's TF-IDF vector differs. */
function roundIdf(state: FileContent): FileContent {
  const idf = state.arrays.get("idf");
  if (!idf) return state;
  const roundedIdf = idf.map(roundToTwoSignificantDigits);
  const weights = state.arrays
    .get("weights")!
    .map((weight, column) => (column < idf.length ? weight * (idf[column]! / roundedIdf[column]!) : weight));
  return { ...state, arrays: new Map(state.arrays).set("idf", roundedIdf).set("weights", weights) };
}

/** Accepts the state of any family but the encoder's. A state that is already rounded keeps its values. */
export function roundModelState(state: FileContent, stayCount: number): FileContent {
  return roundIdf(roundCodedFields(state, stayCount));
}
