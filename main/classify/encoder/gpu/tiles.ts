// Matrix tiles in workgroup (shared) memory. GEMM and attention are both built from them, in both kernel variants.
import type { KernelVariant } from "./device.ts";
import { getElementBytes, unroll } from "./kernel.ts";

/** `smem` holds `Vec128` elements, copied from storage. `smemVec4` holds `Vec4` elements, computed by the kernel. */
type SharedArrayName = "smem" | "smemVec4";

export interface Tile {
  array: SharedArrayName;
  rowCount: number;
  columnCount: number;
  /** The number of matrix values in one element of `array`. */
  vectorWidth: number;
  /** The distance between rows, in array elements. */
  stride: number;
  /** The array index just after the tile. */
  endIndex: number;
  /** Returns the array index of a row's `element`. */
  emitIndex(row: string, element: string): string;
}

/** WGSL statements that copy a tile from storage to workgroup memory through registers. */
export interface TileLoader {
  declareRegisters: string;
  /** Storage to registers. */
  prefetch: string;
  /** Registers to workgroup memory. */
  store: string;
}

/** Lays out one workgroup's shared memory, and generates the code that fills it. */
export class Workgroup {
  readonly variant: KernelVariant;
  readonly threadCount: number;
  /** The number of matrix values in a `Vec128`. */
  readonly valuesPerVec128: number;
  readonly #arrayLengths: Record<SharedArrayName, number> = { smem: 0, smemVec4: 0 };

  constructor(variant: KernelVariant, threadCount: number) {
    this.variant = variant;
    this.threadCount = threadCount;
    this.valuesPerVec128 = 16 / getElementBytes(variant);
  }

  allocateTile(rowCount: number, columnCount: number, array: SharedArrayName = "smem"): Tile {
    const startIndex = this.#arrayLengths[array];
    const vectorWidth = array === "smem" ? this.valuesPerVec128 : 4;
    // Both layouts avoid bank conflicts. Tensor cores read eight rows at once, so each row has 16 bytes of padding.
    // In plain kernels adjacent threads read rows that are four apart, so every fourth row is skewed by one element.
    const isSkewed = this.variant.name === "plain kernels";
    const stride = (columnCount + (isSkewed ? 0 : 8)) / vectorWidth;
    const endIndex = startIndex + rowCount * stride + (isSkewed ? rowCount / 4 : 0);
    this.#arrayLengths[array] = endIndex;
    const emitIndex = (row: string, element: string) =>
      `${startIndex}u + (${row}) * ${stride}u + ${isSkewed ? `(${row}) / 4u + ` : ""}(${element})`;
    return { array, rowCount, columnCount, vectorWidth, stride, endIndex, emitIndex };
  }

  /** Ensures that `smem` has at least `minLength` elements. */
  reserve(minLength: number): void {
    this.#arrayLengths.smem = Math.max(this.#arrayLengths.smem, minLength);
  }

  /**
   * Staging in registers lets the next tile's loads overlap the multiplication of the current one.
   * `emitLoad` returns the expression that reads one `Vec128` of the tile from storage.
   */
  createTileLoader(name: string, tile: Tile, emitLoad: (row: string, element: string) => string): TileLoader {
    const elementsPerRow = tile.columnCount / tile.vectorWidth;
    const loadsPerThread = (tile.rowCount * elementsPerRow) / this.threadCount;
    const emitRow = (i: number) => `tid / ${elementsPerRow}u + ${(i * this.threadCount) / elementsPerRow}u`;
    const element = `tid % ${elementsPerRow}u`;
    return {
      declareRegisters: unroll(loadsPerThread, (i) => `var ${name}Prefetch${i} = Vec128();`),
      prefetch: unroll(loadsPerThread, (i) => `${name}Prefetch${i} = ${emitLoad(emitRow(i), element)};`),
      store: unroll(loadsPerThread, (i) => `smem[${tile.emitIndex(emitRow(i), element)}] = ${name}Prefetch${i};`),
    };
  }

  /** Returns a vec4f expression for four adjacent values of a tile in `smem`. */
  emitVec4Read(tile: Tile, row: string, vec4Index: string): string {
    if (tile.vectorWidth === 4) return `smem[${tile.emitIndex(row, vec4Index)}]`;
    const element = `smem[${tile.emitIndex(row, `(${vec4Index}) / 2u`)}]`;
    return `vec4f(bitcast<vec4h>(select(${element}.xy, ${element}.zw, (${vec4Index}) % 2u == 1u)))`;
  }

  /** Declares the shared arrays. Call it after all tiles and reservations. */
  emitDeclarations(): string {
    const { smem, smemVec4 } = this.#arrayLengths;
    return `
      var<workgroup> smem: array<Vec128, ${smem}>;
      ${smemVec4 > 0 ? `var<workgroup> smemVec4: array<Vec4, ${smemVec4}>;` : ""}`;
  }
}
