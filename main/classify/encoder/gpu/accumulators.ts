// Float32 accumulator tiles in registers, with the multiply-accumulate that updates them. This is where the two kernel
// variants differ: GEMM and attention are written once against `AccumulatorEmitter`.
import { unroll } from "./kernel.ts";
import type { Tile, Workgroup } from "./tiles.ts";

export interface MatmulOperand {
  tile: Tile;
  /** Whether the reduction dimension K is contiguous, that is, indexes the tile's columns. */
  isKMajor: boolean;
}

/** Generates WGSL for accumulators of one shape. Each thread owns `slotCount` slots, of four adjacent columns each. */
export interface AccumulatorEmitter {
  slotCount: number;
  /** Declares the accumulator `name`, initialized to zero. */
  emitDeclaration(name: string): string;
  /** Adds the product of `a` and `b` to the accumulator `name`. */
  emitMultiplyAccumulate(name: string, a: MatmulOperand, b: MatmulOperand): string;
  /** Runs `body` for each of the thread's slots. `body` sees `slot`, `row` and `vec4Index` (the column divided by 4). */
  emitSlotLoop(body: string): string;
  /**
   * Like `emitSlotLoop`, and `body` also sees the slot's value in each accumulator of `names`, as a vec4f of that name.
   * It may overwrite `smem` from `scratchIndex` on, and ends with a barrier.
   */
  emitEpilogue(names: string[], scratchIndex: number, body: string): string;
}

function getKSize({ tile, isKMajor }: MatmulOperand): number {
  return isKMajor ? tile.columnCount : tile.rowCount;
}

function emitRead({ tile }: MatmulOperand, row: string, vec4Index: string): string {
  return `${tile.array}[${tile.emitIndex(row, vec4Index)}]`;
}

function emitVec4(emitComponent: (index: number) => string): string {
  return `vec4f(${[0, 1, 2, 3].map(emitComponent).join(", ")})`;
}

/** Standard WGSL for any adapter. A thread accumulates up to 8 × 8 values, and reads its operands in blocks of 4 × 4. */
function createFmaEmitter({ threadCount }: Workgroup, rowCount: number, columnCount: number): AccumulatorEmitter {
  const threadsX = Math.min(columnCount / 4, 16);
  const threadsY = threadCount / threadsX;
  const rowsPerThread = rowCount / threadsY;
  const vec4sPerThread = columnCount / 4 / threadsX;
  const adjacentRowCount = Math.min(rowsPerThread, 4);
  const emitRow = (i: number) =>
    `tid / ${threadsX}u * ${adjacentRowCount}u + ${Math.floor(i / 4) * 4 * threadsY + (i % 4)}u`;
  const emitVec4Index = (j: number) => `tid % ${threadsX}u + ${j * threadsX}u`;
  const unrollSlots = (emit: (i: number, j: number) => string) =>
    unroll(rowsPerThread, (i) => unroll(vec4sPerThread, (j) => emit(i, j)));

  /** Declares `a{i}`: row i of A at the four values of k in `kBlock`. */
  const emitLoadA = (a: MatmulOperand) => {
    if (a.isKMajor) return unroll(rowsPerThread, (i) => `let a${i} = ${emitRead(a, emitRow(i), "kBlock")};`);
    const emitTransposedRead = (i: number, k: number) => emitRead(a, `4u * kBlock + ${k}u`, `(${emitRow(i)}) / 4u`);
    if (adjacentRowCount < 4) {
      return unroll(
        rowsPerThread,
        (i) => `let a${i} = ${emitVec4((k) => `${emitTransposedRead(i, k)}[(${emitRow(i)}) % 4u]`)};`,
      );
    }
    const loads = unroll(rowsPerThread / 4, (block) =>
      unroll(4, (k) => `let aTransposed${block}_${k} = ${emitTransposedRead(4 * block, k)};`),
    );
    const transposition = unroll(
      rowsPerThread,
      (i) => `let a${i} = ${emitVec4((k) => `aTransposed${Math.floor(i / 4)}_${k}[${i % 4}]`)};`,
    );
    return `${loads} ${transposition}`;
  };
  /** Declares `b{j}_{k}`: the four columns of B's vec4 j at each k in `kBlock`. */
  const emitLoadB = (b: MatmulOperand, j: number) => {
    if (!b.isKMajor)
      return unroll(4, (k) => `let b${j}_${k} = ${emitRead(b, `4u * kBlock + ${k}u`, emitVec4Index(j))};`);
    const loads = unroll(
      4,
      (n) => `let bTransposed${j}_${n} = ${emitRead(b, `4u * (${emitVec4Index(j)}) + ${n}u`, "kBlock")};`,
    );
    const transposition = unroll(4, (k) => `let b${j}_${k} = ${emitVec4((n) => `bTransposed${j}_${n}[${k}]`)};`);
    return `${loads} ${transposition}`;
  };
  const emitSlots = (names: string[], body: string) =>
    unrollSlots(
      (i, j) => `{
        const slot = ${i * vec4sPerThread + j}u;
        let row = ${emitRow(i)};
        let vec4Index = ${emitVec4Index(j)};
        ${names.map((name) => `let ${name} = ${name}${i}_${j};`).join(" ")}
        ${body}
      }`,
    );

  return {
    slotCount: rowsPerThread * vec4sPerThread,
    emitDeclaration: (name) => unrollSlots((i, j) => `var ${name}${i}_${j} = vec4f();`),
    emitMultiplyAccumulate: (name, a, b) => `
      for (var kBlock = 0u; kBlock < ${getKSize(a) / 4}u; kBlock++) {
        ${emitLoadA(a)}
        ${unroll(vec4sPerThread, (j) => emitLoadB(b, j))}
        ${unroll(4, (k) => unrollSlots((i, j) => `${name}${i}_${j} = fma(vec4f(a${i}[${k}]), b${j}_${k}, ${name}${i}_${j});`))}
      }`,
    emitSlotLoop: (body) => emitSlots([], body),
    emitEpilogue: (names, _scratchIndex, body) => `${emitSlots(names, body)} workgroupBarrier();`,
  };
}

/**
 * Subgroup matrices, which run on tensor cores. Each subgroup accumulates a grid of square fragments. Fragments are
 * opaque to single threads, so the epilogue reads them through workgroup memory, one band of rows at a time.
 */
function createSubgroupMatrixEmitter(
  workgroup: Workgroup,
  rowCount: number,
  columnCount: number,
  { subgroupSize, fragmentSize }: { subgroupSize: number; fragmentSize: number },
): AccumulatorEmitter {
  const { threadCount } = workgroup;
  const subgroupCount = threadCount / subgroupSize;
  const subgroupsX = 2 ** Math.floor(Math.log2(subgroupCount) / 2);
  const bandHeight = (subgroupCount / subgroupsX) * fragmentSize;
  const bandCount = rowCount / bandHeight;
  const fragmentsX = columnCount / subgroupsX / fragmentSize;
  const vec4sPerRow = columnCount / 4;
  const scratchStride = vec4sPerRow + 1;
  const slotsPerBand = (bandHeight * vec4sPerRow) / threadCount;
  const fragmentRow = `tid / ${subgroupSize * subgroupsX}u * ${fragmentSize}u`;
  const emitFragmentColumn = (j: number) =>
    `tid / ${subgroupSize}u % ${subgroupsX}u * ${fragmentsX * fragmentSize}u + ${j * fragmentSize}u`;

  /** `outerIndex` is the fragment's first row of A, or its first column of B. */
  const emitFragmentLoad = (
    side: "left" | "right",
    { tile, isKMajor }: MatmulOperand,
    outerIndex: string,
    k: number,
  ) => {
    const order = isKMajor === (side === "left") ? "row_major" : "col_major";
    const index = isKMajor
      ? tile.emitIndex(outerIndex, `${k / tile.vectorWidth}u`)
      : tile.emitIndex(`${k}u`, `(${outerIndex}) / ${tile.vectorWidth}u`);
    const type = `subgroup_matrix_${side}<f16, ${fragmentSize}, ${fragmentSize}>`;
    return `subgroupMatrixLoad<${type}, ${order}>(&${tile.array}, ${index}, ${tile.stride}u)`;
  };
  const emitBandLoop = (band: number, body: string) => `
    for (var bandSlot = 0u; bandSlot < ${slotsPerBand}u; bandSlot++) {
      let slot = ${band * slotsPerBand}u + bandSlot;
      let vec4Index = tid % ${vec4sPerRow}u;
      let bandRow = (bandSlot * ${threadCount}u + tid) / ${vec4sPerRow}u;
      let row = ${band * bandHeight}u + bandRow;
      ${body}
    }`;

  return {
    slotCount: bandCount * slotsPerBand,
    emitDeclaration: (name) =>
      unroll(bandCount, (i) =>
        unroll(
          fragmentsX,
          (j) => `var ${name}${i}_${j} = subgroup_matrix_result<f32, ${fragmentSize}, ${fragmentSize}>();`,
        ),
      ),
    emitMultiplyAccumulate: (name, a, b) =>
      unroll(getKSize(a) / fragmentSize, (step) => {
        const k = step * fragmentSize;
        const loadB = unroll(
          fragmentsX,
          (j) => `let b${j} = ${emitFragmentLoad("right", b, emitFragmentColumn(j), k)};`,
        );
        const multiplyBands = unroll(
          bandCount,
          (i) => `
            let a${i} = ${emitFragmentLoad("left", a, `${fragmentRow} + ${i * bandHeight}u`, k)};
            ${unroll(fragmentsX, (j) => `${name}${i}_${j} = subgroupMatrixMultiplyAccumulate(a${i}, b${j}, ${name}${i}_${j});`)}`,
        );
        return `{ ${loadB} ${multiplyBands} }`;
      }),
    emitSlotLoop: (body) => unroll(bandCount, (band) => emitBandLoop(band, body)),
    emitEpilogue(names, scratchIndex, body) {
      const bandLength = bandHeight * scratchStride;
      workgroup.reserve(scratchIndex + names.length * bandLength);
      const emitScratchIndex = (nameIndex: number, row: string, vec4Index: string) =>
        `${scratchIndex + nameIndex * bandLength}u + (${row}) * ${scratchStride}u + ${vec4Index}`;
      const emitFragmentStore = (nameIndex: number, band: number, j: number) => {
        const index = emitScratchIndex(nameIndex, fragmentRow, `(${emitFragmentColumn(j)}) / 4u`);
        return `subgroupMatrixStore<row_major>(&smem, ${index}, ${names[nameIndex]}${band}_${j}, ${scratchStride}u);`;
      };
      const readSlot = names
        .map(
          (name, nameIndex) =>
            `let ${name} = bitcast<vec4f>(smem[${emitScratchIndex(nameIndex, "bandRow", "vec4Index")}]);`,
        )
        .join("\n");
      return unroll(
        bandCount,
        (band) => `
          ${unroll(names.length, (nameIndex) => unroll(fragmentsX, (j) => emitFragmentStore(nameIndex, band, j)))}
          workgroupBarrier();
          ${emitBandLoop(band, readSlot + body)}
          workgroupBarrier();`,
      );
    },
  };
}

export function createAccumulatorEmitter(
  workgroup: Workgroup,
  rowCount: number,
  columnCount: number,
): AccumulatorEmitter {
  const { variant } = workgroup;
  return variant.name === "tensor cores"
    ? createSubgroupMatrixEmitter(workgroup, rowCount, columnCount, variant)
    : createFmaEmitter(workgroup, rowCount, columnCount);
}
