import { xoroshiro128plus } from "pure-rand/generator/xoroshiro128plus";
import type { RandomGenerator } from "pure-rand/types/RandomGenerator";
import { shuffle } from "simple-statistics";
import { hashToFraction } from "./hash.ts";

/** A deterministic random number generator. Seeds that differ in any part give independent streams. */
export class SeededRandom {
  readonly #generator: RandomGenerator;

  constructor(...seedParts: unknown[]) {
    this.#generator = xoroshiro128plus(Math.floor(hashToFraction(...seedParts) * 2 ** 32) | 0);
    // The first two outputs of this generator are correlated with its seed.
    this.#generator.next();
    this.#generator.next();
  }

  /** Returns a uniform number in [0, 1). */
  nextFloat(): number {
    return (this.#generator.next() >>> 0) / 2 ** 32;
  }

  /** Returns a uniform integer from `min` to `max`, both inclusive. */
  nextInteger(min: number, max: number): number {
    return min + Math.floor(this.nextFloat() * (max - min + 1));
  }

  /** Returns true with the given probability. */
  nextBoolean(probability: number): boolean {
    return this.nextFloat() < probability;
  }

  /** Returns a standard normal value, by the Box-Muller transform. */
  nextGaussian(): number {
    return Math.sqrt(-2 * Math.log(1 - this.nextFloat())) * Math.cos(2 * Math.PI * this.nextFloat());
  }

  /** Returns a uniformly chosen element. `items` must not be empty. */
  pick<T>(items: readonly T[]): T {
    return items[this.nextInteger(0, items.length - 1)]!;
  }

  toShuffled<T>(items: readonly T[]): T[] {
    return shuffle([...items], () => this.nextFloat());
  }
}
