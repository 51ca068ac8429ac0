// Checks the coverage and the type I error rate of the inference procedures on simulated data.
import { mean } from "simple-statistics";
import { expect, test } from "vitest";
import { bootstrapMetrics, computePercentileInterval } from "../../main/evaluate/bootstrap.ts";
import { computePermutationPValue } from "../../main/evaluate/information-difference.ts";
import { testPairedDifference } from "../../main/evaluate/paired-comparison.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { sigmoid } from "../../main/statistics/logistic.ts";

/** For two unit-variance normal distributions whose means differ by 1: Φ(1/√2). */
const TRUE_AUROC = 0.76025;

test("with clustered notes, bootstrap intervals have about 95% coverage and the paired test holds its level", () => {
  const random = new SeededRandom("coverage");
  const trials = Array.from({ length: 400 }, () => {
    const patients = Array.from({ length: 120 }, (_, patientIndex) => ({
      patientIndex,
      label: Number(random.nextBoolean(0.3)),
      patientEffect: random.nextGaussian(),
    }));
    const notes = patients.flatMap((patient) => Array.from({ length: random.nextInteger(1, 3) }, () => patient));
    const simulateModel = (model: string) => {
      const probabilities = Float64Array.from(notes, ({ label, patientEffect }) =>
        sigmoid(label + 0.8 * patientEffect + 0.6 * random.nextGaussian()),
      );
      return { model, input: "full", runs: [{ probabilities, risks: undefined }] };
    };
    const sample = {
      labels: Uint8Array.from(notes, ({ label }) => label),
      patientIndices: Int32Array.from(notes, ({ patientIndex }) => patientIndex),
    };
    const [first, second] = bootstrapMetrics(sample, [simulateModel("a"), simulateModel("b")], 400);
    const [low, high] = computePercentileInterval(first!.auroc)!;
    return {
      isCovered: low <= TRUE_AUROC && TRUE_AUROC <= high,
      isRejected: testPairedDifference(first!.auroc, second!.auroc)!.p <= 0.05,
    };
  });
  expect(Math.abs(mean(trials.map(({ isCovered }) => Number(isCovered))) - 0.95)).toBeLessThan(0.03);
  expect(mean(trials.map(({ isRejected }) => Number(isRejected)))).toBeLessThan(0.08);
});

test("the permutation test holds its level, and detects a real difference", () => {
  const random = new SeededRandom("level");
  const estimateRejectionRate = (groupShift: number, trialCount: number) => {
    const rejections = Array.from({ length: trialCount }, () => {
      const points = Array.from({ length: 10 }, (_, index) => ({
        x: random.nextGaussian() + (index < 5 ? groupShift : 0),
        y: random.nextGaussian(),
      }));
      const distances = points.map((a) => points.map((b) => Math.hypot(a.x - b.x, a.y - b.y)));
      return Number(computePermutationPValue(distances, 5) <= 0.05);
    });
    return mean(rejections);
  };
  expect(Math.abs(estimateRejectionRate(0, 400) - 0.05)).toBeLessThan(0.03);
  expect(estimateRejectionRate(4, 40)).toBeGreaterThan(0.9);
});
