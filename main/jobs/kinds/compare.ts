import { CompareOptions } from "../../deployment/review/options.ts";
import type { RunComparison } from "../../deployment/review/run-comparison.ts";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";

export const compareJob = defineJob({
  schema: CompareOptions,
  screen: "review",
  getPaths: () => [],
  secretFields: [],
  maxRestarts: 0,
  persistence: "transient",
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { compareRuns } = await import("../../deployment/review/run-comparison.ts");
    return (options, { study, progress }) => {
      progress.startPhase("Comparing", 0);
      return compareRuns(study.db, options);
    };
  },
  formatResult: ({ firstTitle, secondTitle, usesTestSplit }: RunComparison) => [
    `Compared ${firstTitle} with ${secondTitle}, on ${usesTestSplit ? "the test split" : "train and dev"}.`,
  ],
  formatWindowResult: () => [],
});
