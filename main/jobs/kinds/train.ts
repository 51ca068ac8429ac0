import { trainOptionsSerializer } from "../../classify/classify-serializers.ts";
import { isBuiltIn } from "../../classify/families.ts";
import { TrainOptions } from "../../classify/options.ts";
import { formatTrainResult } from "../../classify/train-result.ts";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";

export const trainJob = defineJob({
  schema: TrainOptions,
  screen: "train",
  getPaths: ({ classifiers = [] }) => classifiers.filter((name) => !isBuiltIn(name)),
  secretFields: [],
  maxRestarts: 2,
  persistence: {
    serializer: trainOptionsSerializer,
    persistsFailure: true,
    // A job without `classifiers` trains the default ones.
    supersedes: ({ classifiers: later }, { classifiers: earlier }) =>
      later && earlier ? earlier.every((name) => later.includes(name)) : later === earlier,
  },
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { trainModels } = await import("../../classify/train.ts");
    return (options, { study, progress, crashCount }) => trainModels(study, options, progress, crashCount);
  },
  formatResult: formatTrainResult,
});
