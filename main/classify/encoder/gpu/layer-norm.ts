// LayerNorm's forward kernel and its two backward kernels.
import { memoize } from "../memoize.ts";
import { type ActivationType, defineRowKernel, emitRowLoop, withDropout } from "./kernel.ts";
import { defineColumnSumKernel } from "./kernels.ts";

/** LayerNorm's input after standardization. `meanRstd` holds each row's mean and reciprocal standard deviation. */
const X_HAT = "(vec4f(x[i]) - meanRstd[row].x) * meanRstd[row].y";

/** `inputType` is that of `x` and of its gradient `dx`. */
export const getLayerNormKernels = memoize((inputType: ActivationType, hasBias: boolean) => ({
  forward: defineRowKernel({
    name: "LayerNorm",
    inputs: { x: inputType, weight: "vec4f", ...(hasBias && { bias: "vec4f" }) },
    outputs: { y: "Vec4", meanRstd: "vec2f" },
    floatParams: ["epsilon"],
    body: `
      let size = f32(params.width * 4u);
      var sum = 0.0;
      ${emitRowLoop("sum += dot(vec4f(x[i]), vec4f(1));")}
      let mean = reduceSum(tid, sum) / size;
      var sumOfSquares = 0.0;
      ${emitRowLoop("let centered = vec4f(x[i]) - mean; sumOfSquares += dot(centered, centered);")}
      let rstd = inverseSqrt(reduceSum(tid, sumOfSquares) / size + params.epsilon);
      if (tid == 0u) { meanRstd[row] = vec2f(mean, rstd); }
      ${emitRowLoop(`y[i] = Vec4((vec4f(x[i]) - mean) * rstd * weight[col]${hasBias ? " + bias[col]" : ""});`)}`,
  }),
  /** With `accumulate` it adds to `dx`. `dxMasked` is `dx` backpropagated through the dropout that precedes the LayerNorm. */
  inputGradient: withDropout(
    defineRowKernel({
      name: "LayerNorm backward, input",
      inputs: { dy: "Vec4", x: inputType, weight: "vec4f", meanRstd: "vec2f" },
      outputs: { dx: inputType, dxMasked: "Vec4" },
      uintParams: ["accumulate"],
      body: `
        let size = f32(params.width * 4u);
        var gradientSum = 0.0;
        var projectionSum = 0.0;
        ${emitRowLoop(`
          let dxHat = vec4f(dy[i]) * weight[col];
          gradientSum += dot(dxHat, vec4f(1));
          projectionSum += dot(dxHat, ${X_HAT});`)}
        let gradientMean = reduceSum(tid, gradientSum) / size;
        let projectionMean = reduceSum(tid, projectionSum) / size;
        ${emitRowLoop(`
          var gradient = (vec4f(dy[i]) * weight[col] - gradientMean - ${X_HAT} * projectionMean) * meanRstd[row].y;
          if (params.accumulate == 1u) { gradient += vec4f(dx[i]); }
          dx[i] = ${inputType}(gradient);
          dxMasked[i] = Vec4(gradient * getDropoutMask(row, col));`)}`,
    }),
  ),
  weightGradient: defineColumnSumKernel(
    "LayerNorm backward, weights",
    { dy: "Vec4", x: inputType, meanRstd: "vec2f" },
    { dWeight: `vec4f(dy[i]) * ${X_HAT}`, ...(hasBias && { dBias: "vec4f(dy[i])" }) },
  ),
}));
