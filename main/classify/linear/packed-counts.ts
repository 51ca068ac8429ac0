// A sparse count matrix at about two bytes per entry, in WebAssembly memory that all threads share.
//
// A row is a series of runs. A run holds the entries that share a count and the upper bits of the column: a 32-bit key
// (count << 8 | column >> 16), a 16-bit length minus one, and the lower 16 bits of each column. A key of 0 ends the row.
import { UserError } from "../../lib/errors.ts";
import { MAX_PAGE_COUNT, PAGE_BYTES, type WasmMemory, webAssembly } from "../../lib/webassembly.ts";

export interface PackedCounts {
  memory: WasmMemory;
  /** The byte address of each row. */
  rowAddresses: Uint32Array;
  columnCount: number;
  nonzeroCount: number;
  maxCount: number;
}

const BLOCK_BYTES = 2 ** 20;

/** Allocates blocks of one shared memory. It keeps a free list, because a WebAssembly memory cannot shrink. */
export class BlockAllocator {
  readonly memory = new webAssembly.Memory({ initial: 0, maximum: MAX_PAGE_COUNT, shared: true });
  readonly #freeAddresses: number[] = [];

  /** Returns the block's byte address. */
  allocate(byteLength: number): number {
    const reusedAddress = byteLength <= BLOCK_BYTES ? this.#freeAddresses.pop() : undefined;
    if (reusedAddress !== undefined) return reusedAddress;
    try {
      return PAGE_BYTES * this.memory.grow(Math.ceil(byteLength / PAGE_BYTES));
    } catch {
      throw new UserError(
        "resource_exhausted",
        "The notes' word counts do not fit in memory. Narrow the cohort, or train on fewer inputs (--inputs).",
      );
    }
  }

  free(address: number): void {
    this.#freeAddresses.push(address);
  }
}

/** Entries with a lower key are grouped into runs through a table. The rare others each get a run of their own. */
const GROUPED_KEY_LIMIT = 2 ** 16;
/** In 16-bit units. */
const RUN_HEADER_LENGTH = 3;
const ROW_TERMINATOR_LENGTH = 2;

/** How the counts of a column that is added to a row more than once are combined. */
export type CountReduction = "sum" | "max";

/** Builds a `PackedCounts` row by row. */
export class PackedCountsWriter {
  readonly #allocator: BlockAllocator;
  readonly #reduction: CountReduction;
  /** In row order. */
  readonly #blocks: { address: number; firstRow: number }[] = [];
  readonly #rowAddresses: number[] = [];
  #memoryView: Uint16Array = new Uint16Array(0);
  /** Both are indices into `#memoryView`. */
  #writeIndex = 0;
  #blockEndIndex = 0;
  #nonzeroCount = 0;
  #maxCount = 0;
  /** The current row, as a sparse accumulator: its nonzero columns, and a dense array of counts by column. */
  #rowColumns = new Int32Array(0);
  #rowCounts = new Int32Array(0);
  #rowLength = 0;
  /** By key, within `endRow`: first the run's length, and then the index of its next entry. */
  readonly #runCursors = new Uint32Array(GROUPED_KEY_LIMIT);

  constructor(allocator: BlockAllocator, reduction: CountReduction) {
    this.#allocator = allocator;
    this.#reduction = reduction;
  }

  /** Call it only between rows. */
  reserveColumns(columnCount: number): void {
    if (columnCount <= this.#rowCounts.length) return;
    this.#rowColumns = new Int32Array(2 * columnCount);
    this.#rowCounts = new Int32Array(2 * columnCount);
  }

  /** Adds the entries from `start` up to `end` to the current row. `columnMap` translates their columns. */
  addEntries(columns: Int32Array, counts: Float32Array, start: number, end: number, columnMap: Int32Array): void {
    const rowColumns = this.#rowColumns;
    const rowCounts = this.#rowCounts;
    const takesMax = this.#reduction === "max";
    let rowLength = this.#rowLength;
    for (let k = start; k < end; k++) {
      const column = columnMap[columns[k]!]!;
      const previousCount = rowCounts[column]!;
      if (previousCount === 0) rowColumns[rowLength++] = column;
      rowCounts[column] = takesMax ? Math.max(previousCount, counts[k]! | 0) : previousCount + (counts[k]! | 0);
    }
    this.#rowLength = rowLength;
  }

  /** Writes the current row, by a counting sort of its entries on their keys, and starts an empty one. */
  endRow(): void {
    const columns = this.#rowColumns;
    const counts = this.#rowCounts;
    const runCursors = this.#runCursors;
    const rowLength = this.#rowLength;
    const groupedKeys: number[] = [];
    let ungroupedCount = 0;
    for (let k = 0; k < rowLength; k++) {
      const key = (counts[columns[k]!]! << 8) | (columns[k]! >> 16);
      if (key >= GROUPED_KEY_LIMIT) ungroupedCount++;
      else if (runCursors[key]!++ === 0) groupedKeys.push(key);
    }
    const runCount = groupedKeys.length + ungroupedCount;
    const view = this.#reserveSpace(rowLength + RUN_HEADER_LENGTH * runCount + ROW_TERMINATOR_LENGTH);
    let index = this.#writeIndex;
    this.#rowAddresses.push(2 * index);
    /** Returns the index of the run's first entry. */
    const writeRunHeader = (key: number, runLength: number) => {
      view[index] = key;
      view[index + 1] = key >> 16;
      view[index + 2] = runLength - 1;
      index += RUN_HEADER_LENGTH + runLength;
      return index - runLength;
    };
    // The same run order in every row helps branch prediction in the kernels.
    for (const key of Int32Array.from(groupedKeys).sort()) runCursors[key] = writeRunHeader(key, runCursors[key]!);
    let maxCount = this.#maxCount;
    for (let k = 0; k < rowLength; k++) {
      const column = columns[k]!;
      const key = (counts[column]! << 8) | (column >> 16);
      view[key >= GROUPED_KEY_LIMIT ? writeRunHeader(key, 1) : runCursors[key]!++] = column;
      maxCount = Math.max(maxCount, counts[column]!);
      counts[column] = 0;
    }
    for (const key of groupedKeys) runCursors[key] = 0;
    view.fill(0, index, index + ROW_TERMINATOR_LENGTH);
    this.#writeIndex = index + ROW_TERMINATOR_LENGTH;
    this.#nonzeroCount += rowLength;
    this.#maxCount = maxCount;
    this.#rowLength = 0;
  }

  finish(columnCount: number): PackedCounts {
    return {
      memory: this.#allocator.memory,
      rowAddresses: Uint32Array.from(this.#rowAddresses),
      columnCount,
      nonzeroCount: this.#nonzeroCount,
      maxCount: this.#maxCount,
    };
  }

  /** Frees the blocks that hold only rows before `endRow`; by default, all blocks. */
  freeRows(endRow = this.#rowAddresses.length): void {
    while (this.#blocks.length > 0 && (this.#blocks[1]?.firstRow ?? this.#rowAddresses.length) <= endRow)
      this.#allocator.free(this.#blocks.shift()!.address);
  }

  /** Ensures `length` contiguous 16-bit units from `#writeIndex` on, and returns the current view of the memory. */
  #reserveSpace(length: number): Uint16Array {
    if (this.#writeIndex + length > this.#blockEndIndex) {
      const byteLength = Math.max(BLOCK_BYTES, 2 * length);
      const address = this.#allocator.allocate(byteLength);
      this.#blocks.push({ address, firstRow: this.#rowAddresses.length });
      this.#writeIndex = address / 2;
      this.#blockEndIndex = (address + byteLength) / 2;
      this.#memoryView = new Uint16Array(this.#allocator.memory.buffer);
    }
    return this.#memoryView;
  }
}

/** Decodes one row at a time into `columns` and `counts`. */
export class PackedCountsReader {
  readonly columns: Int32Array;
  readonly counts: Float32Array;
  readonly #memoryView: Uint16Array;
  readonly #rowAddresses: Uint32Array;

  constructor({ memory, rowAddresses, columnCount }: PackedCounts) {
    this.columns = new Int32Array(columnCount);
    this.counts = new Float32Array(columnCount);
    this.#memoryView = new Uint16Array(memory.buffer);
    this.#rowAddresses = rowAddresses;
  }

  /** Returns the row's number of entries. */
  readRow(row: number): number {
    const { columns, counts } = this;
    const view = this.#memoryView;
    let entryCount = 0;
    let index = this.#rowAddresses[row]! >>> 1;
    for (;;) {
      const key = view[index]! | (view[index + 1]! << 16);
      if (key === 0) return entryCount;
      const runEnd = index + RUN_HEADER_LENGTH + view[index + 2]! + 1;
      for (index += RUN_HEADER_LENGTH; index < runEnd; index++) {
        columns[entryCount] = ((key & 255) << 16) | view[index]!;
        counts[entryCount++] = key >> 8;
      }
    }
  }
}
