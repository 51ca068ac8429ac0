import { zeroShotOptionsSerializer } from "../../classify/classify-serializers.ts";
import { ZeroShotOptions } from "../../classify/options.ts";
import { formatZeroShotResult, type ZeroShotResult } from "../../classify/train-result.ts";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";

export const zeroShotJob = defineJob({
  schema: ZeroShotOptions,
  screen: "train",
  getPaths: ({ llm }) => [llm],
  secretFields: [],
  maxRestarts: 8,
  persistence: {
    serializer: zeroShotOptionsSerializer,
    persistsFailure: true,
    supersedes: () => true,
  },
  audit: {
    ...DEFAULT_AUDIT_POLICY,
    redactResult: (result: ZeroShotResult, formatNoteReference) => ({
      ...result,
      skippedNotes: result.skippedNotes.map(({ input, noteIds }) => ({
        input,
        noteIds: noteIds.map(formatNoteReference),
      })),
    }),
  },
  async loadHandler() {
    const { runZeroShot } = await import("../../classify/train.ts");
    return (options, { study, progress, crashCount }) => runZeroShot(study, options, progress, crashCount);
  },
  formatResult: formatZeroShotResult,
});
