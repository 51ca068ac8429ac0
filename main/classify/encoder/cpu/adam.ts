import { computeAdamStepFactors, MOMENT_PREFIXES, OPTIMIZER, type StateDict } from "../backend.ts";
import { applyAdamStep, type ClippedStepFactors } from "./adam-kernels.ts";

export function computeClippedStepFactors(
  stepNumber: number,
  learningRate: number,
  gradientNorm: number,
): ClippedStepFactors {
  const clipCoefficient = Math.min(1, OPTIMIZER.maxGradientNorm / (gradientNorm + 1e-6));
  return { ...computeAdamStepFactors(stepNumber, learningRate), clipCoefficient };
}

export function addInPlace(target: Float32Array, source: Float32Array): void {
  for (let i = 0; i < target.length; i++) target[i]! += source[i]!;
}

/** A weight tensor with its two Adam moments. All three are views that are updated in place. */
export class AdamParameter {
  readonly values: Float32Array;
  readonly #expAvg: Float32Array;
  readonly #expAvgSq: Float32Array;

  /** Wraps the weight `name` of `state`, and adds zero moments to `state` if it has none. */
  static fromState(state: StateDict, name: string): AdamParameter {
    const values = state.get(name)!;
    const getMoment = (prefix: string) =>
      state.getOrInsertComputed(prefix + name, () => new Float32Array(values.length));
    return new AdamParameter(values, getMoment(MOMENT_PREFIXES.expAvg), getMoment(MOMENT_PREFIXES.expAvgSq));
  }

  constructor(values: Float32Array, expAvg: Float32Array, expAvgSq: Float32Array) {
    this.values = values;
    this.#expAvg = expAvg;
    this.#expAvgSq = expAvgSq;
  }

  hasNonzeroMoments(): boolean {
    return this.#expAvg.some(Boolean) || this.#expAvgSq.some(Boolean);
  }

  createView(start: number, end: number): AdamParameter {
    return new AdamParameter(
      this.values.subarray(start, end),
      this.#expAvg.subarray(start, end),
      this.#expAvgSq.subarray(start, end),
    );
  }

  update(gradient: Float32Array, factors: ClippedStepFactors): void {
    applyAdamStep({ values: this.values, expAvg: this.#expAvg, expAvgSq: this.#expAvgSq }, gradient, factors);
  }
}
