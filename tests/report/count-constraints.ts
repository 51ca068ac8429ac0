// Interval constraint propagation over the cells of a contingency table: the arithmetic of a differencing attack.

export type CountBounds = [min: number, max: number];
export type ValuePredicate = (value: string) => boolean;
/** One predicate for each dimension, which selects values along it. A missing predicate selects all. */
export type CellSelector = (ValuePredicate | undefined)[];

interface CountConstraint {
  /** For each dimension, the bit set of the values that the cell includes. */
  masks: bigint[];
  bounds: CountBounds;
  /** The published values and the arithmetic that give the bounds. */
  derivation: string;
}

/** Wider constraints are discarded, because they do not lead to an exact count. */
const MAX_BOUNDS_WIDTH = 24;
/** Stated independently of the code under test. */
export const MAX_SMALL_CELL_SIZE = 10;

export class CountConstraints<Row extends { patient_id: string }> {
  /** Each row with the bit of its value in each dimension. */
  readonly #rows: { patientId: string; bits: bigint[] }[];
  /** For each dimension, its distinct values in bit order. */
  readonly #dimensionValues: string[][];
  readonly #constraintsByCell = new Map<string, CountConstraint>();
  /** The published counts that contradict the rows. */
  readonly contradictions: string[] = [];

  constructor(rows: Row[], ...dimensions: ((row: Row, index: number) => unknown)[]) {
    const columns = dimensions.map((getValue) => rows.map((row, index) => String(getValue(row, index))));
    this.#dimensionValues = columns.map((column) => [...new Set(column)]);
    this.#rows = rows.map((row, index) => ({
      patientId: row.patient_id,
      bits: this.#dimensionValues.map((values, dimension) => 1n << BigInt(values.indexOf(columns[dimension]![index]!))),
    }));
  }

  /** Adds a published count or its bounds, unless it is missing. A guess that is wrong is dropped, and is no contradiction. */
  addCount(
    derivation: string,
    selector: CellSelector,
    count: number | CountBounds | null | undefined,
    { isGuess = false } = {},
  ): void {
    if (count === null || count === undefined) return;
    const masks = this.#dimensionValues.map((values, dimension) => {
      const isSelected = selector[dimension] ?? (() => true);
      return values.reduce((mask, value, bit) => (isSelected(value) ? mask | (1n << BigInt(bit)) : mask), 0n);
    });
    const [min, max] = typeof count === "number" ? [count, count] : count;
    const actualCount = this.#selectRows(masks).length;
    if (actualCount >= min && actualCount <= max) this.#tightenBounds({ masks, bounds: [min, max], derivation });
    else if (!isGuess) this.contradictions.push(`${derivation} is ${min} to ${max}, and not ${actualCount}`);
  }

  /** Propagates the constraints, and returns the derivation of each small cell whose exact count follows. */
  recoverSmallCells(roundCount: number): string[] {
    for (let round = 0; round < roundCount; round++) this.#propagate();
    return [...this.#constraintsByCell.values()].flatMap(({ masks, bounds: [min, max], derivation }) => {
      if (min !== max || min === 0) return [];
      const patientCount = new Set(this.#selectRows(masks).map(({ patientId }) => patientId)).size;
      return patientCount <= MAX_SMALL_CELL_SIZE ? [`${min} = ${derivation}`] : [];
    });
  }

  /** Combines every pair of constraints whose cells differ in one dimension. */
  #propagate(): void {
    const constraints = [...this.#constraintsByCell.values()];
    for (const dimension of this.#dimensionValues.keys()) {
      const groups = Map.groupBy(constraints, ({ masks }) => masks.with(dimension, 0n).join());
      for (const group of groups.values()) {
        for (const first of group) for (const second of group) this.#combineConstraints(first, second, dimension);
      }
    }
  }

  /** Derives the sum of two disjoint cells, or the difference of a cell and a subset of it. */
  #combineConstraints(first: CountConstraint, second: CountConstraint, dimension: number): void {
    const firstMask = first.masks[dimension]!;
    const secondMask = second.masks[dimension]!;
    const intersection = firstMask & secondMask;
    const isSubset = intersection === secondMask && firstMask !== secondMask;
    // Each disjoint pair is visited in both orders, and is added once.
    const isDisjoint = intersection === 0n && firstMask < secondMask;
    if (!isSubset && !isDisjoint) return;
    const [firstMin, firstMax] = first.bounds;
    const [secondMin, secondMax] = second.bounds;
    this.#tightenBounds({
      masks: first.masks.with(dimension, firstMask ^ secondMask),
      bounds: isSubset
        ? [Math.max(0, firstMin - secondMax), firstMax - secondMin]
        : [firstMin + secondMin, firstMax + secondMax],
      derivation: `(${first.derivation} ${isSubset ? "−" : "+"} ${second.derivation})`,
    });
  }

  #tightenBounds(constraint: CountConstraint): void {
    const key = constraint.masks.join();
    const [previousMin, previousMax] = this.#constraintsByCell.get(key)?.bounds ?? [0, Infinity];
    const min = Math.max(previousMin, constraint.bounds[0]);
    const max = Math.min(previousMax, constraint.bounds[1]);
    const isTighter = max - min !== previousMax - previousMin;
    if (isTighter && max - min <= MAX_BOUNDS_WIDTH && !constraint.masks.includes(0n))
      this.#constraintsByCell.set(key, { ...constraint, bounds: [min, max] });
  }

  #selectRows(masks: bigint[]) {
    return this.#rows.filter(({ bits }) => bits.every((bit, dimension) => bit & masks[dimension]!));
  }
}

/** Returns the least and greatest count from 0 to `maxCount` that satisfies `predicate`. */
export function findCountBounds(maxCount: number, predicate: (count: number) => boolean): CountBounds | undefined {
  const counts = Array.from({ length: maxCount + 1 }, (_, count) => count).filter(predicate);
  return counts.length > 0 ? [Math.min(...counts), Math.max(...counts)] : undefined;
}
