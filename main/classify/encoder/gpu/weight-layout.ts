import type { EncoderConfig } from "../../../models/encoders/config.ts";
import { countElements, getWeightShapes } from "../../../models/encoders/network.ts";
import type { BufferRange } from "./program.ts";

/** The buffers with one value per weight. `expAvg` and `expAvgSq` are Adam's moments; tensor cores read `weightsF16`. */
export type WeightBufferName = "weights" | "gradients" | "expAvg" | "expAvgSq" | "weightsF16";

/** Consecutive rows of a weight matrix. */
interface RowRange {
  range: BufferRange;
  firstRow: number;
  rowCount: number;
}

/** In elements. A binding's offset must be a multiple of 256 bytes, which is 128 float16 values. */
const ALIGNMENT = 128;

function createRange(buffer: WeightBufferName, start: number, end: number): BufferRange {
  const elementBytes = buffer === "weightsF16" ? 2 : 4;
  return { buffer, byteOffset: start * elementBytes, byteLength: (end - start) * elementBytes };
}

/**
 * Flattens all weights into one array, so that a few dispatches update them all. A tensor gets its offset when it is
 * first requested, so tensors that one fused GEMM reads together are contiguous.
 */
export class WeightLayout {
  readonly shapes: Map<string, number[]>;
  readonly #offsets = new Map<string, number>();
  #elementCount = 0;

  constructor(config: EncoderConfig) {
    this.shapes = getWeightShapes(config);
  }

  /** The length of the flat array so far, with padding. */
  get elementCount(): number {
    return this.#elementCount;
  }

  /** Returns the range of `buffer` that holds the tensors `names`, in that order. */
  getRange(buffer: WeightBufferName, ...names: string[]): BufferRange {
    const start = this.#offsets.get(names[0]!) ?? this.#elementCount;
    let end = start;
    for (const name of names) {
      this.#offsets.set(name, end);
      end += countElements(this.shapes.get(name)!);
    }
    this.#elementCount = Math.max(this.#elementCount, ALIGNMENT * Math.ceil(end / ALIGNMENT));
    return createRange(buffer, start, end);
  }

  /** Splits the matrix `name` by rows, into ranges of `buffer` of at most `maxBytes` that can each be bound. */
  splitRows(buffer: WeightBufferName, name: string, maxBytes: number): RowRange[] {
    const { byteOffset, byteLength } = this.getRange(buffer, name);
    const totalRowCount = this.shapes.get(name)![0]!;
    const rowBytes = byteLength / totalRowCount;
    const maxRowCount =
      byteLength <= maxBytes ? totalRowCount : ALIGNMENT * Math.max(1, Math.floor(maxBytes / rowBytes / ALIGNMENT));
    return Array.from({ length: Math.ceil(totalRowCount / maxRowCount) }, (_, index) => {
      const firstRow = index * maxRowCount;
      const rowCount = Math.min(maxRowCount, totalRowCount - firstRow);
      const range = { buffer, byteOffset: byteOffset + firstRow * rowBytes, byteLength: rowCount * rowBytes };
      return { range, firstRow, rowCount };
    });
  }

  /** Splits the flat array into chunks of at most `maxBytes` of float32. Returns each chunk's range in every buffer. */
  splitIntoChunks(maxBytes: number): Record<WeightBufferName, BufferRange>[] {
    const chunkLength = ALIGNMENT * Math.floor(maxBytes / 4 / ALIGNMENT);
    return Array.from({ length: Math.ceil(this.#elementCount / chunkLength) }, (_, index) => {
      const start = index * chunkLength;
      const end = Math.min(this.#elementCount, start + chunkLength);
      return {
        weights: createRange("weights", start, end),
        gradients: createRange("gradients", start, end),
        expAvg: createRange("expAvg", start, end),
        expAvgSq: createRange("expAvgSq", start, end),
        weightsF16: createRange("weightsF16", start, end),
      };
    });
  }
}
