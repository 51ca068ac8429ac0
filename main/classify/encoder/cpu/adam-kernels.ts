// The optimizer's passes over all weights, in SIMD. The arrays of a large model exceed WebAssembly's address space, so
// they are copied through its memory in chunks that fit the L1 cache.
import compile from "watr/compile";
import { webAssembly } from "../../../lib/webassembly.ts";
import { type AdamStepFactors, OPTIMIZER } from "../backend.ts";

/** The factors that all parameters share in one step. */
export interface ClippedStepFactors extends AdamStepFactors {
  /** Scales the gradient down to the maximum norm. */
  clipCoefficient: number;
}

/** Arrays of equal length. */
export type AdamArrays = Record<"values" | "expAvg" | "expAvgSq", Float32Array>;

const CHUNK_LENGTH = 2048;
const VECTOR_LENGTH = 4;
/** A smaller first moment becomes 0. That of a rare token would decay to a subnormal number, on which a CPU is slow. */
const MIN_FIRST_MOMENT = 1e-30;

const memory = new webAssembly.Memory({ initial: 1 });
const createChunk = (index: number) =>
  new Float32Array(memory.buffer, index * CHUNK_LENGTH * Float32Array.BYTES_PER_ELEMENT, CHUNK_LENGTH);
const chunks = { gradient: createChunk(0), values: createChunk(1), expAvg: createChunk(2), expAvgSq: createChunk(3) };

const load = (chunk: Float32Array) => `(v128.load offset=${chunk.byteOffset} (local.get $offset))`;
const store = (chunk: Float32Array, vector: string) =>
  `(v128.store offset=${chunk.byteOffset} (local.get $offset) ${vector})`;
const buildConstantVector = (value: number) => `(v128.const f32x4 ${value} ${value} ${value} ${value})`;
const buildParameterVector = (name: string) => `(f32x4.splat (local.get $${name}))`;
const buildMovingAverage = (chunk: Float32Array, beta: number, vector: string) =>
  `(f32x4.add (f32x4.mul ${buildConstantVector(beta)} ${load(chunk)}) (f32x4.mul ${buildConstantVector(1 - beta)} ${vector}))`;
const buildLoop = (body: string) => `(loop $nextVector
  ${body}
  (local.set $offset (i32.add (local.get $offset) (i32.const 16)))
  (br_if $nextVector (i32.lt_u (local.get $offset) (local.get $byteLength))))`;

const SOURCE = `(module
  (import "env" "memory" (memory 1))
  (func (export "sumChunkSquares") (param $byteLength i32) (result f32) (local $offset i32) (local $g v128) (local $sums v128)
    ${buildLoop(`
      (local.set $g ${load(chunks.gradient)})
      (local.set $sums (f32x4.add (local.get $sums) (f32x4.mul (local.get $g) (local.get $g))))`)}
    (f32.add
      (f32.add (f32x4.extract_lane 0 (local.get $sums)) (f32x4.extract_lane 1 (local.get $sums)))
      (f32.add (f32x4.extract_lane 2 (local.get $sums)) (f32x4.extract_lane 3 (local.get $sums)))))
  (func (export "updateChunk") (param $byteLength i32) (param $clipCoefficient f32) (param $stepSize f32) (param $epsilon f32)
    (local $offset i32) (local $g v128) (local $m v128) (local $v v128)
    ${buildLoop(`
      (local.set $g (f32x4.mul ${load(chunks.gradient)} ${buildParameterVector("clipCoefficient")}))
      (local.set $m ${buildMovingAverage(chunks.expAvg, OPTIMIZER.beta1, "(local.get $g)")})
      (local.set $m (v128.andnot (local.get $m) (f32x4.lt (f32x4.abs (local.get $m)) ${buildConstantVector(MIN_FIRST_MOMENT)})))
      (local.set $v ${buildMovingAverage(chunks.expAvgSq, OPTIMIZER.beta2, "(f32x4.mul (local.get $g) (local.get $g))")})
      ${store(chunks.expAvg, "(local.get $m)")}
      ${store(chunks.expAvgSq, "(local.get $v)")}
      ${store(
        chunks.values,
        `(f32x4.sub ${load(chunks.values)} (f32x4.div
          (f32x4.mul ${buildParameterVector("stepSize")} (local.get $m))
          (f32x4.add (f32x4.sqrt (local.get $v)) ${buildParameterVector("epsilon")})))`,
      )}`)}))`;

const { sumChunkSquares, updateChunk } = new webAssembly.Instance(new webAssembly.Module(compile(SOURCE)), {
  env: { memory },
}).exports as {
  sumChunkSquares: (byteLength: number) => number;
  updateChunk: (byteLength: number, clipCoefficient: number, stepSize: number, epsilon: number) => void;
};

/** Copies the chunk of `gradient` at `start`, padded with zeros to whole vectors, and returns the source's view of it. */
function loadGradientChunk(gradient: Float32Array, start: number): Float32Array {
  const source = gradient.subarray(start, start + CHUNK_LENGTH);
  chunks.gradient.set(source);
  chunks.gradient.fill(0, source.length, source.length + VECTOR_LENGTH);
  return source;
}

export function sumSquares(gradient: Float32Array): number {
  let sum = 0;
  for (let start = 0; start < gradient.length; start += CHUNK_LENGTH)
    sum += sumChunkSquares(loadGradientChunk(gradient, start).byteLength);
  return sum;
}

const ADAM_ARRAY_NAMES = ["values", "expAvg", "expAvgSq"] as const;

/** Updates `arrays` in place. */
export function applyAdamStep(arrays: AdamArrays, gradient: Float32Array, factors: ClippedStepFactors): void {
  for (let start = 0; start < gradient.length; start += CHUNK_LENGTH) {
    const { length, byteLength } = loadGradientChunk(gradient, start);
    for (const name of ADAM_ARRAY_NAMES) chunks[name].set(arrays[name].subarray(start, start + length));
    updateChunk(byteLength, factors.clipCoefficient, factors.stepSize, factors.epsilon);
    for (const name of ADAM_ARRAY_NAMES) arrays[name].set(chunks[name].subarray(0, length), start);
  }
}
