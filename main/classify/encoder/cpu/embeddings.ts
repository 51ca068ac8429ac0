import { describeNetwork } from "../../../models/encoders/architectures.ts";
import type { EncoderConfig } from "../../../models/encoders/config.ts";
import { countTokens, STATE_KEYS, type StateDict, type TokenIds } from "../backend.ts";
import { type ClippedStepFactors, sumSquares } from "./adam-kernels.ts";
import { AdamParameter, addInPlace } from "./adam.ts";

interface ActiveRow {
  parameter: AdamParameter;
  gradient: Float32Array;
}

/** Only rows that have ever had a gradient are active. The others have zero moments, so AdamW would not change them. */
class EmbeddingTable {
  readonly #parameter: AdamParameter;
  readonly #rowLength: number;
  readonly #activeRows = new Map<number, ActiveRow>();

  constructor(state: StateDict, name: string, rowLength: number) {
    this.#parameter = AdamParameter.fromState(state, name);
    this.#rowLength = rowLength;
    const isResumed = state.has(STATE_KEYS.stepCount);
    if (!isResumed) return;
    for (let id = 0; id < this.#parameter.values.length / rowLength; id++)
      if (this.#createRowView(id).hasNonzeroMoments()) this.activateRow(id);
  }

  get activeRows(): Iterable<ActiveRow> {
    return this.#activeRows.values();
  }

  getRow(id: number): Float32Array {
    return this.#parameter.values.subarray(id * this.#rowLength, (id + 1) * this.#rowLength);
  }

  /** Returns the row's state, which is created on the first call. */
  activateRow(id: number): ActiveRow {
    return this.#activeRows.getOrInsertComputed(id, () => ({
      parameter: this.#createRowView(id),
      gradient: new Float32Array(this.#rowLength),
    }));
  }

  #createRowView(id: number): AdamParameter {
    return this.#parameter.createView(id * this.#rowLength, (id + 1) * this.#rowLength);
  }
}

/** The embedding layer on the CPU, with sparse gradients. It updates the arrays of `state` in place. */
export class SparseEmbeddings {
  readonly #hiddenSize: number;
  readonly #firstPositionId: number;
  readonly #tables: { word: EmbeddingTable; position?: EmbeddingTable; type?: EmbeddingTable };

  constructor(state: StateDict, config: EncoderConfig) {
    this.#hiddenSize = config.hidden_size;
    const { tables, firstPositionId } = describeNetwork(config).embeddings;
    const createTable = (name: string) => new EmbeddingTable(state, name, config.hidden_size);
    this.#firstPositionId = firstPositionId;
    this.#tables = {
      word: createTable(tables.word),
      ...(tables.position && { position: createTable(tables.position), type: createTable(tables.type) }),
    };
  }

  /** Returns a matrix with one row per token. */
  forward(sequences: TokenIds[]): Float32Array {
    const output = new Float32Array(countTokens(sequences) * this.#hiddenSize);
    this.#visitLookups(sequences, output, (row, table, id) => addInPlace(row, table.getRow(id)));
    return output;
  }

  /** Accumulates the tables' gradients. */
  backward(sequences: TokenIds[], outputGradient: Float32Array): void {
    this.#visitLookups(sequences, outputGradient, (row, table, id) => addInPlace(table.activateRow(id).gradient, row));
  }

  computeSquaredGradientNorm(): number {
    let sum = 0;
    for (const table of Object.values(this.#tables))
      for (const { gradient } of table.activeRows) sum += sumSquares(gradient);
    return sum;
  }

  /** Applies the accumulated gradients, and zeroes them. */
  update(factors: ClippedStepFactors): void {
    for (const table of Object.values(this.#tables)) {
      for (const { parameter, gradient } of table.activeRows) {
        parameter.update(gradient, factors);
        gradient.fill(0);
      }
    }
  }

  /** Calls `visit` for each token and table, with the token's row of `matrix` and its id in that table. */
  #visitLookups(
    sequences: TokenIds[],
    matrix: Float32Array,
    visit: (row: Float32Array, table: EmbeddingTable, id: number) => void,
  ): void {
    let offset = 0;
    for (const sequence of sequences) {
      for (const [position, tokenId] of sequence.entries()) {
        const row = matrix.subarray(offset, offset + this.#hiddenSize);
        offset += this.#hiddenSize;
        visit(row, this.#tables.word, tokenId);
        if (this.#tables.position) visit(row, this.#tables.position, this.#firstPositionId + position);
        if (this.#tables.type) visit(row, this.#tables.type, 0);
      }
    }
  }
}
