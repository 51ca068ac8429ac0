/** Returns dense ranks (from 1, equal for ties, without gaps) and the number of tied pairs. */
function computeDenseRanks(values: ArrayLike<number>): { ranks: Int32Array; tiedPairCount: number } {
  const order = Int32Array.from({ length: values.length }, (_, i) => i).sort((a, b) => values[a]! - values[b]!);
  const ranks = new Int32Array(values.length);
  let rank = 0;
  let precedingTieCount = 0;
  let tiedPairCount = 0;
  for (const [position, index] of order.entries()) {
    const isTied = position > 0 && values[index] === values[order[position - 1]!];
    precedingTieCount = isTied ? precedingTieCount + 1 : 0;
    if (!isTied) rank++;
    tiedPairCount += precedingTieCount;
    ranks[index] = rank;
  }
  return { ranks, tiedPairCount };
}

/** Returns Kendall's tau-b in O(n log n) time, or undefined if `xValues` or `yValues` is constant. */
export function computeKendallTauB(xValues: ArrayLike<number>, yValues: ArrayLike<number>): number | undefined {
  const x = computeDenseRanks(xValues);
  const y = computeDenseRanks(yValues);
  const pairCount = (xValues.length * (xValues.length - 1)) / 2;
  if (x.tiedPairCount === pairCount || y.tiedPairCount === pairCount) return undefined;

  // A Fenwick tree over y ranks holds the observations whose x is lower than the current observation's.
  const tree = new Int32Array(xValues.length + 1);
  const countUpToRank = (rank: number) => {
    let count = 0;
    for (let node = rank; node > 0; node -= node & -node) count += tree[node]!;
    return count;
  };
  const order = Int32Array.from(x.ranks.keys()).sort((i, j) => x.ranks[i]! - x.ranks[j]!);
  let insertedCount = 0;
  let concordantMinusDiscordant = 0;
  for (const index of order) {
    for (; x.ranks[order[insertedCount]!]! < x.ranks[index]!; insertedCount++) {
      for (let node = y.ranks[order[insertedCount]!]!; node < tree.length; node += node & -node) tree[node]!++;
    }
    const yRank = y.ranks[index]!;
    concordantMinusDiscordant += countUpToRank(yRank - 1) - (insertedCount - countUpToRank(yRank));
  }
  return concordantMinusDiscordant / Math.sqrt((pairCount - x.tiedPairCount) * (pairCount - y.tiedPairCount));
}
