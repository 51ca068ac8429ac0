// Compares each fast statistic with its brute-force definition.
import * as fc from "fast-check";
import { mean, sumSimple } from "simple-statistics";
import { expect, test } from "vitest";
import { computeKendallTauB } from "../../main/statistics/kendall.ts";
import { computeAuroc, RankedScores } from "../../main/statistics/ranking.ts";

/** Has only seven values, so that ties are common. */
const scoreArbitrary = fc.integer({ min: 0, max: 6 }).map((value) => value / 6);

/** A NaN `expected` means that the statistic must be undefined. */
function createStatisticMatcher(expected: number): unknown {
  return Number.isNaN(expected) ? undefined : expect.closeTo(expected, 12);
}

test("AUROC is the fraction of concordant pairs, with a tie counted as one half", async () => {
  await fc.assert(
    fc.property(fc.array(fc.record({ score: scoreArbitrary, label: fc.nat(1) })), (rows) => {
      const positives = rows.filter(({ label }) => label === 1);
      const negatives = rows.filter(({ label }) => label === 0);
      const concordances = positives.flatMap((positive) =>
        negatives.map((negative) => Math.sign(positive.score - negative.score) / 2 + 0.5),
      );
      const auroc = computeAuroc(
        rows.map(({ score }) => score),
        rows.map(({ label }) => label),
      );
      expect(auroc).toEqual(createStatisticMatcher(concordances.length > 0 ? mean(concordances) : Number.NaN));
    }),
  );
});

test("a frequency weight is equivalent to repeating the observation", async () => {
  const rankRows = (rows: { score: number; label: number }[]) =>
    new RankedScores(
      rows.map(({ score }) => score),
      rows.map(({ label }) => label),
    );
  await fc.assert(
    fc.property(fc.array(fc.record({ score: scoreArbitrary, label: fc.nat(1), weight: fc.nat(3) })), (rows) => {
      const weights = Int32Array.from(rows, ({ weight }) => weight);
      const repeatedRows = rows.flatMap((row) => Array.from({ length: row.weight }, () => row));
      expect(rankRows(rows).computeStatistics(weights)).toEqual(rankRows(repeatedRows).computeStatistics());
    }),
  );
});

test("Kendall's tau-b matches a count over all pairs", async () => {
  await fc.assert(
    fc.property(fc.array(fc.record({ x: scoreArbitrary, y: scoreArbitrary })), (rows) => {
      const signs = rows.flatMap((a) => rows.map((b) => ({ x: Math.sign(a.x - b.x), y: Math.sign(a.y - b.y) })));
      const expected =
        sumSimple(signs.map(({ x, y }) => x * y)) /
        Math.sqrt(sumSimple(signs.map(({ x }) => x * x)) * sumSimple(signs.map(({ y }) => y * y)));
      const tau = computeKendallTauB(
        rows.map(({ x }) => x),
        rows.map(({ y }) => y),
      );
      expect(tau).toEqual(createStatisticMatcher(expected));
    }),
  );
});
