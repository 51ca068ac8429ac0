// The design matrix X of a linear model, as a linear operator. Each lane (a cross-validation fold, or the final model) has
// its own training rows and IDF, but none is materialized: all lanes share one copy of the counts.
import type { PackedCounts } from "./packed-counts.ts";
import { LANE_COUNT, SparseKernel } from "./sparse-kernel.ts";
import { computeIdf, computeSublinearTf } from "./tf-idf.ts";
import { addScaled, type CoefficientVector, computeDot, sumVector } from "./vectors.ts";

/** Lane i below this count holds out fold i. */
export const FOLD_COUNT = LANE_COUNT - 1;
/** The lane of the model that is saved. */
export const FINAL_LANE = FOLD_COUNT;

export interface LinearProblem {
  /** By row. */
  labels: Uint8Array;
  /** By row: the fold that holds it out, or -1 for a test row. */
  folds: Int8Array;
  /** The training rows of the final model. The default is the rows of all folds. */
  finalRows?: number[];
  /** The dense columns of the coded fields. They precede the words' columns. */
  termColumns?: Float32Array[];
  wordCounts?: PackedCounts;
}

const COUNT_TRANSFORMS = { counts: (count: number) => count, binary: () => 1, "tf-idf": computeSublinearTf };

/** One lane's two vectors in a product with X or its transpose. */
export interface LaneVectors {
  lane: number;
  byColumn: CoefficientVector;
  byRow: Float64Array;
}

/** With 2, a product uses the elementwise square of X. */
type Exponent = 1 | 2;

function applyExponent(value: number, exponent: Exponent): number {
  return exponent === 1 ? value : value * value;
}

export function mapLanes<Result>(create: (lane: number) => Result): Result[] {
  return Array.from({ length: LANE_COUNT }, (_, lane) => create(lane));
}

export class DesignMatrix {
  readonly problem: LinearProblem;
  readonly termColumns: Float32Array[];
  readonly rowCount: number;
  /** Without the intercept, which has this index in a `CoefficientVector`. */
  readonly columnCount: number;
  readonly allRows: Int32Array;
  /** The rows that are in a fold: train and dev. */
  readonly foldRows: Int32Array;
  /** By lane. */
  readonly trainingRows: Int32Array[];
  /** By lane and column: the number of training rows that contain the word. The intercept's entry is the row count. */
  readonly documentFrequencies: CoefficientVector[];
  /** By lane and column. Undefined without TF-IDF. */
  readonly idf: Float32Array[] | undefined;
  /** One for all lanes, and a narrower one for the last two lanes to converge. */
  readonly #kernels: SparseKernel[];
  readonly #transformCount: (count: number) => number;
  /** By lane and row: the reciprocal of the L2 norm of the row's words. Undefined without TF-IDF. */
  readonly #rowScales: Float64Array[] | undefined;
  readonly #rowScratch: Float64Array[];
  #columnMoments: { sums: CoefficientVector[]; sumsOfSquares: CoefficientVector[] } | undefined;

  constructor(problem: LinearProblem, transform: keyof typeof COUNT_TRANSFORMS) {
    const { folds, finalRows, termColumns = [], wordCounts } = problem;
    this.problem = problem;
    this.termColumns = termColumns;
    this.rowCount = folds.length;
    this.columnCount = termColumns.length + (wordCounts?.columnCount ?? 0);
    this.allRows = Int32Array.from(folds.keys());
    this.foldRows = this.allRows.filter((row) => folds[row]! >= 0);
    this.trainingRows = mapLanes((lane) =>
      lane === FINAL_LANE && finalRows
        ? Int32Array.from(finalRows)
        : this.foldRows.filter((row) => folds[row] !== lane),
    );
    this.#kernels = wordCounts ? [new SparseKernel(wordCounts, LANE_COUNT), new SparseKernel(wordCounts, 2)] : [];
    this.#rowScratch = mapLanes(() => new Float64Array(this.rowCount));
    // Each of the following steps runs a product with what the earlier ones have set.
    this.#transformCount = COUNT_TRANSFORMS.binary;
    this.documentFrequencies = this.#sumColumns(1);
    this.#transformCount = COUNT_TRANSFORMS[transform];
    if (transform !== "tf-idf" || !wordCounts) return;
    this.idf = this.documentFrequencies.map((frequencies, lane) =>
      Float32Array.from(frequencies, (frequency) => computeIdf(frequency, this.trainingRows[lane]!.length)),
    );
    this.#rowScales = this.computeSquaredRowNorms().map((norms) => norms.map((norm) => norm && 1 / Math.sqrt(norm)));
  }

  /** By lane and column, over the lane's training rows. */
  get columnMoments(): { sums: CoefficientVector[]; sumsOfSquares: CoefficientVector[] } {
    return (this.#columnMoments ??= { sums: this.#sumColumns(1), sumsOfSquares: this.#sumColumns(2) });
  }

  /** By lane and row, over the words' columns only. */
  computeSquaredRowNorms(): Float64Array[] {
    const ones = new Float64Array(this.columnCount + 1).fill(1, this.termColumns.length, this.columnCount);
    const vectors = mapLanes((lane) => ({ lane, byColumn: ones, byRow: new Float64Array(this.rowCount) }));
    this.#addWordProducts(vectors, this.allRows, 2);
    return vectors.map(({ byRow }) => byRow);
  }

  /** Sets `byRow = X byColumn + intercept` in each lane. The result is valid only in `rows`. */
  multiply(vectors: LaneVectors[], rows = this.foldRows): void {
    for (const { byColumn, byRow } of vectors) {
      byRow.fill(byColumn[this.columnCount]!);
      for (const [column, values] of this.termColumns.entries()) addScaled(byRow, byColumn[column]!, values);
    }
    this.#addWordProducts(vectors, rows, 1);
  }

  /** Sets `byColumn = Xᵀ byRow` in each lane. `byRow` must be 0 outside the lane's training rows. */
  multiplyTransposed(vectors: LaneVectors[], exponent: Exponent = 1): void {
    for (const { byColumn, byRow } of vectors) {
      byColumn[this.columnCount] = sumVector(byRow);
      for (const [column, values] of this.termColumns.entries())
        byColumn[column] = computeDot(byRow, exponent === 1 ? values : values.map((value) => value ** 2));
    }
    const kernel = this.#prepareKernel(vectors.length, exponent);
    if (!kernel) return;
    const { laneValues, weights } = kernel;
    const rows = this.foldRows;
    const inputs = vectors.map(({ lane, byRow }, slot) =>
      this.#scaleRows(byRow, lane, exponent, this.#rowScratch[slot]!),
    );
    weights.fill(0);
    for (let i = 0; i < rows.length; i++) {
      for (let slot = 0; slot < inputs.length; slot++) laneValues[slot] = inputs[slot]![rows[i]!]!;
      kernel.scatter(rows[i]!);
    }
    for (const [slot, { lane, byColumn }] of vectors.entries()) {
      const idf = this.idf?.[lane];
      for (
        let column = this.termColumns.length, index = slot;
        column < this.columnCount;
        column++, index += laneValues.length
      )
        byColumn[column] = weights[index]! * (idf ? applyExponent(idf[column]!, exponent) : 1);
    }
  }

  /** Adds the product of the words' columns and `byColumn` to `byRow`. */
  #addWordProducts(vectors: LaneVectors[], rows: Int32Array, exponent: Exponent): void {
    const kernel = this.#prepareKernel(vectors.length, exponent);
    if (!kernel) return;
    const { laneValues, weights } = kernel;
    for (const [slot, { lane, byColumn }] of vectors.entries()) {
      const idf = this.idf?.[lane];
      for (
        let column = this.termColumns.length, index = slot;
        column < this.columnCount;
        column++, index += laneValues.length
      )
        weights[index] = byColumn[column]! * (idf ? applyExponent(idf[column]!, exponent) : 1);
    }
    const products = vectors.map((_, slot) => this.#rowScratch[slot]!.fill(0));
    for (let i = 0; i < rows.length; i++) {
      kernel.gather(rows[i]!);
      for (let slot = 0; slot < products.length; slot++) products[slot]![rows[i]!] = laneValues[slot]!;
    }
    for (const [slot, { lane, byRow }] of vectors.entries()) {
      const product = products[slot]!;
      addScaled(byRow, 1, this.#scaleRows(product, lane, exponent, product));
    }
  }

  /** Returns the narrowest kernel with at least `laneCount` lanes, or undefined if the matrix has no words. */
  #prepareKernel(laneCount: number, exponent: Exponent): SparseKernel | undefined {
    const kernel = this.#kernels.findLast(({ laneValues }) => laneValues.length >= laneCount);
    kernel?.setCountTransform((count) => applyExponent(this.#transformCount(count), exponent));
    return kernel;
  }

  /** Applies the L2 normalization into `output`, and returns that. Without normalization it returns `byRow` itself. */
  #scaleRows(byRow: Float64Array, lane: number, exponent: Exponent, output: Float64Array): Float64Array {
    const scales = this.#rowScales?.[lane];
    if (!scales) return byRow;
    for (let row = 0; row < byRow.length; row++) output[row] = byRow[row]! * applyExponent(scales[row]!, exponent);
    return output;
  }

  #sumColumns(exponent: Exponent): CoefficientVector[] {
    const vectors = this.trainingRows.map((rows, lane) => {
      const byRow = new Float64Array(this.rowCount);
      for (const row of rows) byRow[row] = 1;
      return { lane, byRow, byColumn: new Float64Array(this.columnCount + 1) };
    });
    this.multiplyTransposed(vectors, exponent);
    return vectors.map(({ byColumn }) => byColumn);
  }
}
