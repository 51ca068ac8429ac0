import { formatTrainResult } from "../../classify/train-result.ts";
import type { RefreezeResult } from "../../deployment/refreeze.ts";
import { RefreezeOptions } from "../../deployment/registry/options.ts";
import { refreezeOptionsSerializer } from "../../deployment/registry/refreeze-serializers.ts";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";
import { formatFreezeResult } from "./freeze.ts";

export const refreezeJob = defineJob({
  schema: RefreezeOptions,
  screen: "deploy",
  getPaths: ({ encoder, summarizer }) => [encoder, summarizer],
  secretFields: [],
  maxRestarts: 8,
  persistence: { serializer: refreezeOptionsSerializer, persistsFailure: true, supersedes: () => true },
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { refreezeModel } = await import("../../deployment/refreeze.ts");
    return (options, { study, progress, crashCount }) => refreezeModel(study, options, progress, crashCount);
  },
  formatResult(result: RefreezeResult) {
    if (result.method === "recalibrate")
      return [`Recalibrated ${result.ancestorName} again, and activated the result as ${result.name}.`];
    return [...new Set(result.trainResults.flatMap(formatTrainResult)), ...formatFreezeResult(result.freezeResult)];
  },
});
