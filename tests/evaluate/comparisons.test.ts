import * as fc from "fast-check";
import { expect, test } from "vitest";
import type { Interval } from "../../main/evaluate/bootstrap.ts";
import {
  applyHolmProcedure,
  PLANNED_QUESTIONS,
  runPlannedComparisons,
  selectPaperContrast,
  selectPlannedPairs,
} from "../../main/evaluate/comparisons.ts";
import { poolComparisons } from "../../main/evaluate/meta-analysis.ts";
import { testAurocDifference } from "../../main/evaluate/paired-comparison.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { sigmoid } from "../../main/statistics/logistic.ts";

const ASPECTS = ["plain", "riskfactor", "timeline"];

/** The timeline has the best selection score. */
const createModels = (model: string, inputs: string[]) =>
  inputs.map((input) => ({ model, input, selectionScore: Number(input === "timeline") }));
const createLinearModels = (model: string) => createModels(model, ["full", ...ASPECTS, "merged"]);
const createEncoderModels = (model: string) => createModels(model, [...ASPECTS, "soft_vote", "any_vote"]);

const BUILT_IN_MODELS = [
  ...createLinearModels("svm"),
  ...createLinearModels("logistic"),
  ...createModels("history", ["all"]),
  ...createModels("joint", ["all"]),
  ...createModels("combined", ["all"]),
];
const BUILT_IN_PAIRS = {
  summaries: "logistic merged, logistic full",
  aspects: "logistic merged, logistic timeline",
  text: "joint all, history all",
};

test.for([
  ["the built-in models", BUILT_IN_MODELS, BUILT_IN_PAIRS],
  [
    "an encoder that has not read the full note",
    [...BUILT_IN_MODELS, ...createEncoderModels("MiniLM")],
    { ...BUILT_IN_PAIRS, aspects: "MiniLM soft_vote, MiniLM timeline" },
  ],
  [
    "an encoder that has read the full note and the merged summaries",
    [...BUILT_IN_MODELS, ...createEncoderModels("BiomedBERT"), ...createModels("ModernBERT", ["full", "merged"])],
    {
      ...BUILT_IN_PAIRS,
      summaries: "ModernBERT merged, ModernBERT full",
      aspects: "BiomedBERT soft_vote, BiomedBERT timeline",
    },
  ],
  [
    "several encoders, of which the paper's is used even if another scores higher",
    [
      ...createLinearModels("svm"),
      ...createEncoderModels("Albert").map((model) => ({ ...model, selectionScore: 9 })),
      ...createEncoderModels("BiomedBERT"),
    ],
    { summaries: "svm merged, svm full", aspects: "BiomedBERT soft_vote, BiomedBERT timeline" },
  ],
  [
    "an encoder's soft vote and full note",
    [...BUILT_IN_MODELS, ...createModels("MiniLM", ["full", "soft_vote"])],
    { ...BUILT_IN_PAIRS, summaries: "MiniLM soft_vote, MiniLM full" },
  ],
  [
    "an encoder that has read only the start of each full note",
    [
      ...BUILT_IN_MODELS,
      ...createModels("MiniLM", ["full", "soft_vote"]).map((model) => ({ ...model, readsOnlyStart: true })),
    ],
    BUILT_IN_PAIRS,
  ],
  [
    "zero-shot, which does not count as an encoder",
    [...createLinearModels("zero-shot"), ...createLinearModels("svm")],
    { summaries: "svm merged, svm full", aspects: "svm merged, svm timeline" },
  ],
  ["only the full note", createModels("svm", ["full"]), {}],
] as const)("selects the planned pairs for %s", ([, models, expectedPairs]) => {
  const pairs = [...selectPlannedPairs([...models])].map(([question, pair]) => [
    question,
    pair.map(({ model, input }) => `${model} ${input}`).join(", "),
  ]);
  expect(Object.fromEntries(pairs)).toEqual(expectedPairs);
});

test("the paper's contrast is an encoder's soft vote against the SVM on the full note", () => {
  expect(selectPaperContrast(BUILT_IN_MODELS)).toBeUndefined();
  expect(selectPaperContrast([...BUILT_IN_MODELS, ...createEncoderModels("MiniLM")])).toMatchObject([
    { model: "MiniLM", input: "soft_vote" },
    { model: "svm", input: "full" },
  ]);
});

/** The rate falls on `changeDay`. Joint knows the era and, with the weight `textEffect`, one true risk factor. */
function compareTextOverEras(changeDay: number, textEffect: number, isDated = true) {
  const random = new SeededRandom("eras", changeDay);
  const rows = Array.from({ length: 1500 }, (_, index) => {
    const day = random.nextInteger(0, 1460);
    const history = 0.5 * random.nextGaussian() - 1.3;
    const joint = history + (day < changeDay ? 0.6 : -0.6) + textEffect * random.nextGaussian();
    const label = Number(random.nextBoolean(sigmoid(joint)));
    return { patient_id: String(index), label, dischargeDay: isDated ? 18_628 + day : null, history, joint };
  });
  const models = (["history", "joint"] as const).map((model) => ({
    model,
    input: "all",
    selectionScore: 0,
    runs: [{ probabilities: Float64Array.from(rows, (row) => sigmoid(row[model])), risks: undefined }],
  }));
  return runPlannedComparisons(rows, models)[0];
}

test.for([400, 730, 1050])(
  "text is credited for a risk factor, and not for an era that ends on day %i",
  (changeDay) => {
    expect(compareTextOverEras(changeDay, 0)).toMatchObject({ verdict: "inconclusive", within_months: 3 });
    expect(compareTextOverEras(changeDay, 0.7)).toMatchObject({ verdict: "yes", within_months: 3 });
    expect(compareTextOverEras(changeDay, 0, false)).toMatchObject({ verdict: "yes", within_months: null });
  },
);

function getExpectedVerdict([low, high]: Interval): string {
  if (low > 0) return "yes";
  return high < 0 ? "no" : "inconclusive";
}

test("the adjusted interval excludes 0 exactly when the verdict is yes or no, per site and pooled", async () => {
  const observedCases = new Set<string>();
  await fc.assert(
    fc.property(fc.nat(), (seed) => {
      const random = new SeededRandom(seed);
      const sampleAuroc = () => {
        const auroc = 0.6 + 0.025 * random.nextGaussian();
        return { auroc, distribution: new Float64Array(400).map(() => auroc + 0.01 * random.nextGaussian()) };
      };
      const tests = PLANNED_QUESTIONS.map(() => testAurocDifference(sampleAuroc(), sampleAuroc())!);
      const firstSite = applyHolmProcedure(tests).map((adjusted, index) => ({
        ...adjusted,
        question: PLANNED_QUESTIONS[index]!,
      }));
      const secondSite = firstSite.map(({ question, difference, interval: [low, high] }) => ({
        question,
        difference: difference / 2,
        interval: [low - 0.03, high + 0.03] satisfies Interval,
      }));
      const pooled = poolComparisons([...firstSite, ...secondSite]);
      for (const { verdict, p, interval, adjusted_interval } of [...firstSite, ...pooled]) {
        expect(verdict).toBe(getExpectedVerdict(adjusted_interval));
        expect(p < 0.05).toBe(verdict !== "inconclusive");
        const isLostToCorrection = verdict === "inconclusive" && interval[0] * interval[1] > 0;
        observedCases.add(isLostToCorrection ? "inconclusive only after Holm's correction" : verdict);
      }
    }),
    { seed: 1, numRuns: 150 },
  );
  expect(observedCases.size).toBe(4);
});
