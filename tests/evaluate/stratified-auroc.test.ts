import * as fc from "fast-check";
import { expect, test } from "vitest";
import { assignCalendarPeriods, formatStratifiedAurocTitle } from "../../main/evaluate/calendar-periods.ts";
import { toEpochDay } from "../../main/lib/calendar.ts";
import { computeStratifiedAuroc } from "../../main/statistics/stratified-auroc.ts";

interface Observation {
  score: number;
  label: number;
  stratum: number;
  cluster: number;
}

/** The obvious count over all pairs, with frequency weights. */
function countWeightedAuroc(rows: Observation[], getWeight: (row: Observation) => number): number {
  let concordantCount = 0;
  let pairCount = 0;
  for (const positive of rows.filter(({ label }) => label)) {
    for (const negative of rows.filter(({ label }) => !label)) {
      if (negative.stratum !== positive.stratum || negative.cluster === positive.cluster) continue;
      const weight = getWeight(positive) * getWeight(negative);
      concordantCount += (weight * (Math.sign(positive.score - negative.score) + 1)) / 2;
      pairCount += weight;
    }
  }
  return concordantCount / pairCount;
}

test("the stratified AUROC equals a count over pairs, and each influence its numerical derivative", async () => {
  const observation = fc.record({ score: fc.nat(4), label: fc.nat(1), stratum: fc.nat(2), cluster: fc.nat(5) });
  const step = 1e-6;
  await fc.assert(
    fc.property(fc.array(observation, { maxLength: 30, size: "max" }), (rows) => {
      const getColumn = (name: keyof Observation) => rows.map((row) => row[name]);
      const observations = { labels: getColumn("label"), strata: getColumn("stratum"), clusters: getColumn("cluster") };
      const { auroc, influences } = computeStratifiedAuroc(getColumn("score"), observations);
      expect(auroc).toBe(countWeightedAuroc(rows, () => 1));
      for (const [index, row] of Number.isNaN(auroc) ? [] : rows.entries()) {
        const perturbedAuroc = countWeightedAuroc(rows, (other) => (other === row ? 1 + step : 1));
        expect(influences[index]).toBeCloseTo((perturbedAuroc - auroc) / step, 4);
      }
    }),
    { seed: 1, numRuns: 200 },
  );
});

test.for([
  [800, "AUROC within quarters"],
  [160, "AUROC within half-years"],
  [80, "AUROC within years"],
  [40, "AUROC within 2-year periods"],
  [10, "AUROC"],
] as const)("%i notes over four years give the %s", ([noteCount, expectedTitle]) => {
  const notes = Array.from({ length: noteCount }, (_, index) => ({
    dischargeDay: toEpochDay("2020-01-01") + Math.floor((1460 * index) / noteCount),
  }));
  expect(formatStratifiedAurocTitle(assignCalendarPeriods(notes).periodMonths)).toBe(expectedTitle);
});

test("quarters follow the calendar, and undated notes share a period of their own", () => {
  const days = [...["2021-01-01", "2021-03-31", "2021-04-01", "2022-01-01"].map(toEpochDay), null];
  const notes = Array.from({ length: 20 }, () => days.map((dischargeDay) => ({ dischargeDay }))).flat();
  const periods = [...assignCalendarPeriods(notes).periodIndices.subarray(0, days.length)];
  expect(periods.map((period) => periods.indexOf(period))).toEqual([0, 0, 2, 3, 4]);
});
