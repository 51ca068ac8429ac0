// Plain loops, which are many times faster than a typed array's `map` and `reduce`.

/** One value per column of the design matrix, followed by the intercept's. */
export type CoefficientVector = Float64Array;

export function sumVector(values: Float64Array): number {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i]!;
  return total;
}

export function computeDot(a: Float64Array, b: Float64Array | Float32Array): number {
  let total = 0;
  for (let i = 0; i < a.length; i++) total += a[i]! * b[i]!;
  return total;
}

/** BLAS's axpy: `target += scale * values`. */
export function addScaled(target: Float64Array, scale: number, values: Float64Array | Float32Array): void {
  for (let i = 0; i < target.length; i++) target[i]! += scale * values[i]!;
}
