// Transforms from word counts to feature values. In training, design-matrix.ts applies the same ones implicitly.

/** scikit-learn's `min_df`. */
const MIN_DOCUMENT_FREQUENCY = 2;

/** Returns scikit-learn's smoothed inverse document frequency, or 0 for a word below `MIN_DOCUMENT_FREQUENCY`. */
export function computeIdf(documentFrequency: number, documentCount: number): number {
  return documentFrequency < MIN_DOCUMENT_FREQUENCY ? 0 : 1 + Math.log((1 + documentCount) / (1 + documentFrequency));
}

export function computeSublinearTf(count: number): number {
  return count === 0 ? 0 : 1 + Math.log(count);
}

/** Nearly all counts are small, and a lookup is several times faster than the logarithm. */
const SUBLINEAR_TF_TABLE = Float64Array.from({ length: 256 }, (_, count) => computeSublinearTf(count));

export interface CountTransform {
  /** Returns the feature value of the word in `column` for a note that contains it `count` times. */
  getValue: (count: number, column: number) => number;
  /** Whether each note's values are then scaled to unit L2 norm. */
  isNormalized: boolean;
}

export const RAW_COUNTS: CountTransform = { getValue: (count) => count, isNormalized: false };
export const BINARY_COUNTS: CountTransform = { getValue: (count) => Math.min(1, count), isNormalized: false };

export function createTfIdfTransform(idf: Float32Array): CountTransform {
  return {
    getValue: (count, column) => (SUBLINEAR_TF_TABLE[count] ?? computeSublinearTf(count)) * idf[column]!,
    isNormalized: true,
  };
}
