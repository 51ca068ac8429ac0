import * as fc from "fast-check";
import { expect, test } from "vitest";
import { applyAdamStep, sumSquares } from "../../main/classify/encoder/cpu/adam-kernels.ts";

const FACTORS = { clipCoefficient: 0.5, stepSize: 0.01, epsilon: 1e-8 };

function createValues(length: number, frequency: number) {
  return Float32Array.from({ length }, (_, index) => Math.sin(frequency * (index + 1)));
}

function getMaxError(actual: Float32Array, expected: Float32Array) {
  return Math.max(...actual.map((value, index) => Math.abs(value - expected[index])));
}

test("the SIMD kernels match scalar arithmetic at lengths around a vector's and a chunk's", async () => {
  const lengths = fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 2044, max: 2052 }), fc.constant(4097));
  await fc.assert(
    fc.property(lengths, (length) => {
      const gradient = createValues(length, 1);
      const arrays = {
        values: createValues(length, 2),
        expAvg: createValues(length, 3),
        expAvgSq: createValues(length, 5).map((value) => 1.5 + value),
      };
      const expAvg = arrays.expAvg.map((moment, index) => 0.9 * moment + 0.1 * 0.5 * gradient[index]);
      const expAvgSq = arrays.expAvgSq.map((moment, index) => 0.999 * moment + 0.001 * (0.5 * gradient[index]) ** 2);
      const values = arrays.values.map((value, index) => value - (0.01 * expAvg[index]) / Math.sqrt(expAvgSq[index]));

      applyAdamStep(arrays, gradient, FACTORS);
      for (const [name, expected] of Object.entries({ values, expAvg, expAvgSq }))
        expect(getMaxError(arrays[name as keyof typeof arrays], expected)).toBeLessThan(1e-6);
      expect(sumSquares(gradient) / gradient.reduce((sum, value) => sum + value ** 2, 0)).toBeCloseTo(1, 5);
    }),
    { numRuns: 40 },
  );
});

test("a first moment without gradients decays to 0, and a NaN gradient reaches the weight", () => {
  const arrays = { values: Float32Array.of(1, 1), expAvg: Float32Array.of(1, 1), expAvgSq: Float32Array.of(1, 1) };
  for (let step = 0; step < 700; step++) applyAdamStep(arrays, Float32Array.of(0, Number.NaN), FACTORS);
  expect(arrays.expAvg[0]).toBe(0);
  expect(arrays.values[1]).toBeNaN();
});
