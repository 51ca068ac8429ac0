import { sum } from "simple-statistics";
import type { Dataset } from "../dataset.ts";
import type { FitProgressCallback } from "../family.ts";
import { getRelativeInputSize, mergeSummaries } from "../inputs.ts";
import type { LinearThreadPool } from "./linear-worker.ts";
import {
  BlockAllocator,
  type CountReduction,
  type PackedCounts,
  PackedCountsReader,
  PackedCountsWriter,
} from "./packed-counts.ts";
import { type SharedTextBatch, WordCounter } from "./word-counter.ts";

/** One row per example. A word that no training row contains keeps a weight of 0, so sharing one vocabulary leaks nothing. */
export interface CountMatrix {
  wordCounts: PackedCounts;
  /** By column. */
  vocabulary: string[];
  /** Owns the memory of `wordCounts`. */
  writer: PackedCountsWriter;
}

/** The text in one task. It is large, because each task's result repeats the frequent words. */
const BATCH_BYTES = 10e6;

/** Assigns columns to words in order of first occurrence. */
class VocabularyBuilder {
  readonly #columnByWord = new Map<string, number>();

  get size(): number {
    return this.#columnByWord.size;
  }

  /** Returns the column of each word. */
  addWords(words: string[]): Int32Array {
    const columns = new Int32Array(words.length);
    for (const [index, word] of words.entries()) columns[index] = this.#columnByWord.getOrInsert(word, this.size);
    return columns;
  }

  finishMatrix(writer: PackedCountsWriter): CountMatrix {
    return { wordCounts: writer.finish(this.size), vocabulary: [...this.#columnByWord.keys()], writer };
  }
}

/** Reuses buffers from `bufferPool` where it can. */
function* createTextBatches(
  { examples }: Dataset,
  input: string,
  bufferPool: SharedArrayBuffer[],
): Generator<SharedTextBatch> {
  let batch: SharedTextBatch | undefined;
  let usedBytes = 0;
  for (const example of examples) {
    const text = example.getText(input);
    const textBytes = 2 * text.length;
    if (!batch || usedBytes + textBytes > BATCH_BYTES) {
      if (batch) yield batch;
      const pooledBuffer = textBytes <= BATCH_BYTES ? bufferPool.pop() : undefined;
      batch = { buffer: pooledBuffer ?? new SharedArrayBuffer(2 * Math.max(BATCH_BYTES, textBytes)), endOffsets: [] };
      usedBytes = 0;
    }
    usedBytes += Buffer.from(batch.buffer).write(text, usedBytes, "utf16le");
    batch.endOffsets.push(usedBytes);
  }
  if (batch) yield batch;
}

/** Counts the words of each dataset and text input once, for all models that read them. */
export class CountMatrixCache {
  readonly #threadPool: LinearThreadPool;
  readonly #aspects: string[];
  readonly #matrices = new Map<Dataset, Map<string, Promise<CountMatrix>>>();
  readonly #bufferPool: SharedArrayBuffer[] = [];
  #allocator: BlockAllocator | undefined;

  constructor(threadPool: LinearThreadPool, aspects: string[]) {
    this.#threadPool = threadPool;
    this.#aspects = aspects;
  }

  async getCounts(dataset: Dataset, input: string, advance: FitProgressCallback): Promise<CountMatrix> {
    const matricesByInput = this.#matrices.getOrInsertComputed(dataset, () => new Map());
    const cached = matricesByInput.get(input);
    if (cached) {
      const matrix = await cached;
      await advance(1);
      return matrix;
    }
    const pending =
      input === "merged" ? this.#countMerged(dataset, advance) : this.#countInput(dataset, input, advance);
    matricesByInput.set(input, pending);
    return await pending;
  }

  /**
   * Stacks the datasets' rows. Each word gets its maximum count over `inputs`, so a summary that repeats the note adds nothing.
   * The result reuses the memory of all cached matrices, so no fit may be using them.
   */
  async takeUnion(datasets: Dataset[], inputs: string[], advance: FitProgressCallback): Promise<CountMatrix> {
    const matricesByDataset = await this.#getAllCounts(datasets, inputs, advance);
    for (const matricesByInput of this.#matrices.values())
      for (const [input, matrix] of matricesByInput) if (!inputs.includes(input)) (await matrix).writer.freeRows();
    this.#matrices.clear();
    return this.#combineMatrices(datasets, matricesByDataset, { reduction: "max", freesInputs: true });
  }

  /** Releases all matrices, which at a large site take hundreds of megabytes. */
  clear(): void {
    this.#matrices.clear();
    this.#bufferPool.length = 0;
    this.#allocator = undefined;
  }

  #createWriter(reduction: CountReduction): PackedCountsWriter {
    return new PackedCountsWriter((this.#allocator ??= new BlockAllocator()), reduction);
  }

  async #countInput(dataset: Dataset, input: string, advance: FitProgressCallback): Promise<CountMatrix> {
    const writer = this.#createWriter("sum");
    const vocabulary = new VocabularyBuilder();
    const batches = createTextBatches(dataset, input, this.#bufferPool);
    for await (const [, result] of this.#threadPool.map("countWords", batches, (batch) => batch)) {
      const { rowOffsets, columns, values } = result.matrix;
      const rowCount = rowOffsets.length - 1;
      const columnMap = vocabulary.addWords(result.vocabulary);
      writer.reserveColumns(vocabulary.size);
      for (let row = 0; row < rowCount; row++) {
        writer.addEntries(columns, values, rowOffsets[row]!, rowOffsets[row + 1]!, columnMap);
        writer.endRow();
      }
      this.#bufferPool.push(columns.buffer as SharedArrayBuffer);
      await advance(rowCount / dataset.examples.length);
    }
    return vocabulary.finishMatrix(writer);
  }

  /** Returns the matrices by dataset and input. */
  async #getAllCounts(datasets: Dataset[], inputs: string[], advance: FitProgressCallback): Promise<CountMatrix[][]> {
    const getCost = ({ examples }: Dataset, input: string) => examples.length * getRelativeInputSize(input);
    const totalCost = sum(datasets.flatMap((dataset) => inputs.map((input) => getCost(dataset, input))));
    const matricesByDataset: CountMatrix[][] = [];
    for (const dataset of datasets) {
      const matrices: CountMatrix[] = [];
      for (const input of inputs)
        matrices.push(
          await this.getCounts(dataset, input, (fraction) => advance((fraction * getCost(dataset, input)) / totalCost)),
        );
      matricesByDataset.push(matrices);
    }
    return matricesByDataset;
  }

  /** Sums the aspects' counts and those of the separators, without counting the merged texts. */
  async #countMerged(dataset: Dataset, advance: FitProgressCallback): Promise<CountMatrix> {
    const matricesByDataset = await this.#getAllCounts([dataset], this.#aspects, advance);
    const separators = mergeSummaries(this.#aspects.map(() => ""));
    return this.#combineMatrices([dataset], matricesByDataset, { reduction: "sum", constantText: separators });
  }

  /** Reduces each dataset's matrices row by row, and stacks the results. `constantText` is added to every row. */
  #combineMatrices(
    datasets: Dataset[],
    matricesByDataset: CountMatrix[][],
    options: { reduction: CountReduction; constantText?: string; freesInputs?: boolean },
  ): CountMatrix {
    const writer = this.#createWriter(options.reduction);
    const vocabulary = new VocabularyBuilder();
    const constantCounter = new WordCounter();
    constantCounter.addText(options.constantText ?? "");
    const constantRow = constantCounter.getMatrix();
    const constantColumnMap = vocabulary.addWords(constantCounter.vocabulary);
    for (const [datasetIndex, { examples }] of datasets.entries()) {
      const sources = matricesByDataset[datasetIndex]!.map((matrix) => ({
        matrix,
        reader: new PackedCountsReader(matrix.wordCounts),
        columnMap: vocabulary.addWords(matrix.vocabulary),
      }));
      writer.reserveColumns(vocabulary.size);
      for (let row = 0; row < examples.length; row++) {
        writer.addEntries(constantRow.columns, constantRow.values, 0, constantRow.rowOffsets[1]!, constantColumnMap);
        for (const { matrix, reader, columnMap } of sources) {
          writer.addEntries(reader.columns, reader.counts, 0, reader.readRow(row), columnMap);
          if (options.freesInputs) matrix.writer.freeRows(row + 1);
        }
        writer.endRow();
      }
    }
    return vocabulary.finishMatrix(writer);
  }
}
