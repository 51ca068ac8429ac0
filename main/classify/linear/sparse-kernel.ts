// The inner loops of every linear fit, in WebAssembly SIMD. They serve six fits at once, in about twice the time of one.
import compile from "watr/compile";
import { MAX_PAGE_COUNT, PAGE_BYTES, webAssembly } from "../../lib/webassembly.ts";
import type { PackedCounts } from "./packed-counts.ts";

/** One lane for each of the five cross-validation folds, and one for the final model. */
export const LANE_COUNT = 6;

/** Repeats instructions for each f64x2 vector of the lanes. `emit` receives the vector's byte offset. */
function unrollVectors(laneCount: number, emit: (offset: number) => string): string {
  return Array.from({ length: laneCount / 2 }, (_, index) => emit(16 * index)).join("\n");
}

/** The instructions that a row function runs for each vector, at each stage of decoding the row. */
type RowFunctionStages = Partial<
  Record<"rowStart" | "runStart" | "entry" | "runEnd" | "rowEnd", (offset: number) => string>
>;

/**
 * Returns a function that decodes the packed row at `$cursor` in the memory `$counts`. The other addresses are in the
 * memory `$scratch`: one value per lane at 0, the feature value of each count at `$valueTable`, and a [column, lane]
 * matrix at `$weights`. `$entryAddress` points to the current entry's row of that matrix.
 */
function emitRowFunction(name: string, laneCount: number, stages: RowFunctionStages): string {
  const emitStage = (stage: keyof RowFunctionStages) => unrollVectors(laneCount, stages[stage] ?? (() => ""));
  return `
    (func (export "${name}") (param $cursor i32) (param $valueTable i32) (param $weights i32)
      (local $key i32) (local $runEnd i32) (local $runBase i32) (local $entryAddress i32) (local $featureValue v128)
      ${unrollVectors(laneCount, (offset) => `(local $rowValue${offset} v128) (local $runValue${offset} v128)`)}
      ${emitStage("rowStart")}
      (block $done (loop $runs
        (br_if $done (i32.eqz (local.tee $key (i32.load $counts align=2 (local.get $cursor)))))
        (local.set $runEnd (i32.add (i32.add (local.get $cursor) (i32.const 8))
          (i32.shl (i32.load16_u $counts offset=4 (local.get $cursor)) (i32.const 1))))
        (local.set $cursor (i32.add (local.get $cursor) (i32.const 6)))
        (local.set $runBase (i32.add (local.get $weights)
          (i32.mul (i32.and (local.get $key) (i32.const 255)) (i32.const ${2 ** 16 * 8 * laneCount}))))
        (local.set $featureValue (v128.load64_splat
          (i32.add (local.get $valueTable) (i32.shl (i32.shr_u (local.get $key) (i32.const 8)) (i32.const 3)))))
        ${emitStage("runStart")}
        (loop $entries
          (local.set $entryAddress (i32.add (local.get $runBase)
            (i32.mul (i32.load16_u $counts (local.get $cursor)) (i32.const ${8 * laneCount}))))
          ${emitStage("entry")}
          (br_if $entries (i32.ne (local.tee $cursor (i32.add (local.get $cursor) (i32.const 2))) (local.get $runEnd))))
        ${emitStage("runEnd")}
        (br $runs)))
      ${emitStage("rowEnd")})`;
}

function emitRunPlusEntry(offset: number): string {
  return `(f64x2.add (local.get $runValue${offset}) (v128.load offset=${offset} (local.get $entryAddress)))`;
}

function emitModule(laneCount: number): string {
  const gather = emitRowFunction("gather", laneCount, {
    runStart: (offset) => `(local.set $runValue${offset} (v128.const f64x2 0 0))`,
    entry: (offset) => `(local.set $runValue${offset} ${emitRunPlusEntry(offset)})`,
    runEnd: (offset) => `(local.set $rowValue${offset}
      (f64x2.add (local.get $rowValue${offset}) (f64x2.mul (local.get $featureValue) (local.get $runValue${offset}))))`,
    rowEnd: (offset) => `(v128.store (i32.const ${offset}) (local.get $rowValue${offset}))`,
  });
  const scatter = emitRowFunction("scatter", laneCount, {
    rowStart: (offset) => `(local.set $rowValue${offset} (v128.load (i32.const ${offset})))`,
    runStart: (offset) =>
      `(local.set $runValue${offset} (f64x2.mul (local.get $featureValue) (local.get $rowValue${offset})))`,
    entry: (offset) => `(v128.store offset=${offset} (local.get $entryAddress) ${emitRunPlusEntry(offset)})`,
  });
  return `
    (module
      (import "memories" "scratch" (memory $scratch 1))
      (import "memories" "counts" (memory $counts 0 ${MAX_PAGE_COUNT} shared))
      ${gather}
      ${scatter})`;
}

const modulesByLaneCount = new Map<number, object>();

type RowFunction = (rowAddress: number, valueTableAddress: number, weightsAddress: number) => void;

/** Multiplies rows of a `PackedCounts` with one dense vector per lane. */
export class SparseKernel {
  /** One value per lane: the output of `gather`, and the input of `scatter`. */
  readonly laneValues: Float64Array;
  /** Of shape [column, lane]. */
  readonly weights: Float64Array;
  /** The feature value of each count. */
  readonly #valueTable: Float64Array;
  readonly #weightsAddress: number;
  readonly #valueTableAddress: number;
  readonly #rowAddresses: Uint32Array;
  readonly #gather: RowFunction;
  readonly #scatter: RowFunction;

  /** `laneCount` must be even. */
  constructor({ memory: counts, rowAddresses, columnCount, maxCount }: PackedCounts, laneCount: number) {
    this.#weightsAddress = 8 * laneCount;
    this.#valueTableAddress = 8 * laneCount * (1 + columnCount);
    const scratchBytes = this.#valueTableAddress + 8 * (maxCount + 1);
    const scratch = new webAssembly.Memory({ initial: Math.ceil(scratchBytes / PAGE_BYTES) });
    const module = modulesByLaneCount.getOrInsertComputed(
      laneCount,
      () => new webAssembly.Module(compile(emitModule(laneCount))),
    );
    const { exports } = new webAssembly.Instance(module, { memories: { scratch, counts } });
    this.#gather = exports.gather as RowFunction;
    this.#scatter = exports.scatter as RowFunction;
    this.laneValues = new Float64Array(scratch.buffer, 0, laneCount);
    this.weights = new Float64Array(scratch.buffer, this.#weightsAddress, laneCount * columnCount);
    this.#valueTable = new Float64Array(scratch.buffer, this.#valueTableAddress, maxCount + 1);
    this.#rowAddresses = rowAddresses;
  }

  setCountTransform(transformCount: (count: number) => number): void {
    for (let count = 1; count < this.#valueTable.length; count++) this.#valueTable[count] = transformCount(count);
  }

  /** Sets `laneValues` to the row's dot product with each lane of `weights`. */
  gather(row: number): void {
    this.#gather(this.#rowAddresses[row]! | 0, this.#valueTableAddress, this.#weightsAddress);
  }

  /** Adds the row, scaled by `laneValues`, to each lane of `weights`. */
  scatter(row: number): void {
    this.#scatter(this.#rowAddresses[row]! | 0, this.#valueTableAddress, this.#weightsAddress);
  }
}
