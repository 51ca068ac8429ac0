// Estimates, from the lengths of a table's note segments, the width at which an export has cut them.

/** From this length, equal rows are not a coincidence of short lines. */
export const MIN_DISTINCTIVE_WIDTH = 200;
const ENDING_LENGTH = 12;
/** Lines that are wrapped at a word have each length near the limit about equally often. This many lengths are compared. */
const NEARBY_LENGTH_COUNT = 8;
/** A piece that was cut at a space, or whose line endings were converted, is at least this fraction of the longest row. */
export const MIN_PIECE_FRACTION = 0.9;

/** Describes the segments of one length. */
interface LengthCounts {
  segmentCount: number;
  /** Omits a segment that ends like the previous one, as a template's line does. */
  distinctCount: number;
  /** Of the distinct segments. */
  spaceEndingCount: number;
  letterEndingCount: number;
  lastEnding: string;
}

const createCounts = (): LengthCounts => ({
  segmentCount: 0,
  distinctCount: 0,
  spaceEndingCount: 0,
  letterEndingCount: 0,
  lastEnding: "",
});

/** Whether a database or an export tool would have this length as a limit, such as 255, 1,950 or 4,096. */
export function isRoundLength(length: number): boolean {
  return length % 50 === 0 || [length, length + 1].some((value) => Number.isInteger(Math.log2(value)));
}

/** The lengths of a table's segments, in characters or in bytes. */
export class LengthHistogram {
  readonly measure: (segment: string) => number;
  maxLength = 0;
  readonly #countsByLength = new Map<number, LengthCounts>();

  constructor(measure: LengthHistogram["measure"]) {
    this.measure = measure;
  }

  add(segment: string): void {
    const length = this.measure(segment);
    this.maxLength = Math.max(this.maxLength, length);
    const counts = this.#countsByLength.getOrInsertComputed(length, createCounts);
    counts.segmentCount++;
    const ending = segment.slice(-ENDING_LENGTH);
    if (ending === counts.lastEnding) return;
    counts.lastEnding = ending;
    counts.distinctCount++;
    if (ending.endsWith(" ")) counts.spaceEndingCount++;
    else if (length === this.maxLength && /\p{L}$/u.test(ending)) counts.letterEndingCount++;
  }

  getCounts(length: number): LengthCounts {
    return this.#countsByLength.get(length) ?? createCounts();
  }

  countDistinct(length: number): number {
    return this.#countsByLength.get(length)?.distinctCount ?? 0;
  }

  countAtLeast(minLength: number): number {
    return this.#countsByLength
      .entries()
      .reduce((sum, [length, { segmentCount }]) => sum + (length >= minLength ? segmentCount : 0), 0);
  }

  /** Whether more segments have `length` than have a slightly smaller one. One less is a piece whose last space was trimmed. */
  isSpike(length: number): boolean {
    let nearbyCount = 0;
    for (let offset = 2; offset <= NEARBY_LENGTH_COUNT; offset++) nearbyCount += this.countDistinct(length - offset);
    return this.countDistinct(length) > Math.max(nearbyCount, this.countDistinct(length - 1));
  }

  get minPieceLength(): number {
    return Math.max(MIN_DISTINCTIVE_WIDTH, MIN_PIECE_FRACTION * this.maxLength);
  }

  /** Returns the length at which pieces would have been cut. A few can be longer, because an emoji counts as two characters. */
  findWidth(): number {
    return this.#countsByLength
      .keys()
      .filter((length) => length >= this.minPieceLength && isRoundLength(length) && this.isSpike(length))
      .reduce(
        (best, length) => (this.countDistinct(length) > this.countDistinct(best) ? length : best),
        this.maxLength,
      );
  }
}
