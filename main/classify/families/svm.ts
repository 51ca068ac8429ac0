import { findRowIndices } from "../dataset.ts";
import type { ModelFamily } from "../family.ts";
import { defineTextModelFamily } from "../linear/text-model.ts";

/** The paper's baseline, reproduced exactly: one site, the train split only, and no tuning. */
export const svmFamily: ModelFamily = {
  title: "SVM",
  summary: "Word counts: the paper’s baseline.",
  version: 1,
  describe: () =>
    "Word counts and a linear support vector machine (squared hinge, C = 1), as scikit-learn's defaults define them.",
  ...defineTextModelFamily((threadPool, problem, advance, { examples }) =>
    threadPool.run("fitSvm", { ...problem, finalRows: findRowIndices(examples, "train") }, { advance }),
  ),
};
