import type { ModelFamily } from "../family.ts";
import { TF_IDF_C_VALUES } from "../linear/logistic.ts";
import { defineTextModelFamily } from "../linear/text-model.ts";

export const logisticFamily: ModelFamily = {
  title: "Logistic",
  summary: "TF-IDF with a tuned penalty. Usually better than the SVM.",
  version: 2,
  describe: () =>
    `Sublinear TF-IDF and logistic regression, with C from ${TF_IDF_C_VALUES[0]} to ${TF_IDF_C_VALUES.at(-1)} tuned on five ` +
    "patient-grouped folds of train and dev, and refitted on both splits.",
  ...defineTextModelFamily((threadPool, problem, advance) =>
    threadPool.run("fitLogistic", { ...problem, cValues: TF_IDF_C_VALUES }, { advance }),
  ),
};
