import { SeededRandom } from "../../../lib/random.ts";

/** The number of distinct masks of each size. */
const OFFSET_COUNT = 1 << 20;

/** Serves dropout masks as views, at random offsets, of one precomputed array. Sampling each anew would double a step's time. */
export class DropoutMaskPool {
  readonly #samplesByRate = new Map<number, Float32Array>();

  /** Returns `length` factors, each 0 with probability `rate` and otherwise 1 / (1 - rate). */
  drawMask(rate: number, length: number, random: SeededRandom): Float32Array {
    let samples = this.#samplesByRate.get(rate);
    if (!samples || samples.length < length + OFFSET_COUNT) {
      // The fixed seed makes the old array a prefix of the new one, so a mask does not depend on earlier mask lengths.
      const sampler = new SeededRandom("dropout");
      samples = new Float32Array(2 * length + OFFSET_COUNT);
      for (let i = 0; i < samples.length; i++) samples[i] = sampler.nextBoolean(rate) ? 0 : 1 / (1 - rate);
      this.#samplesByRate.set(rate, samples);
    }
    const offset = random.nextInteger(0, OFFSET_COUNT - 1);
    return samples.subarray(offset, offset + length);
  }
}
