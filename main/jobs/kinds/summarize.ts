import { formatLeakageReport } from "../../cohort/leakage/describe.ts";
import { formatCount, formatDuration } from "../../lib/format.ts";
import { EXTRACTIVE, SummarizeOptions } from "../../summarize/options.ts";
import { SUMMARY_FLAG_DESCRIPTIONS } from "../../summarize/quality-flags.ts";
import { formatQualityWarning } from "../../summarize/quality-warning.ts";
import { summarizeOptionsSerializer } from "../../summarize/summarize-serializers.ts";
import type { SummarizeResult } from "../../summarize/summarize.ts";
import { DEFAULT_AUDIT_POLICY, defineJob } from "../definition.ts";

const QUALITY_CHECK_PASSED =
  "Few or no summaries have quality flags. The flags cover only their form, so read some to check that they are faithful to their notes.";

function formatSummarizeResult(result: SummarizeResult, { includeQualityWarning = true } = {}): string[] {
  const { summarizerName, reusedNoteCount, leakageReport, qualityCheck, remaining } = result;
  const reusedText = reusedNoteCount > 0 ? `; ${reusedNoteCount} had summaries already` : "";
  const sentences = [
    `Summarized ${formatCount(result.summarizedNoteCount, "note")} in ${formatDuration(result.elapsedSeconds)}${reusedText}. Summarizer: ${summarizerName}, on ${result.device}.`,
    ...(leakageReport ? formatLeakageReport(leakageReport) : []),
    ...result.flagCounts.map(
      ({ flag, count }) => `${formatCount(count, "summary", "summaries")} ${SUMMARY_FLAG_DESCRIPTIONS[flag]}.`,
    ),
  ];
  if (qualityCheck) {
    const warning = formatQualityWarning(qualityCheck, summarizerName);
    if (warning === null) sentences.push(QUALITY_CHECK_PASSED);
    else if (includeQualityWarning) sentences.push(warning);
  }
  if (remaining) {
    sentences.push(
      `At this pace the other ${formatCount(remaining.noteCount, "note")} will take about ${formatDuration(remaining.estimatedSeconds)}.`,
    );
  }
  return sentences;
}

export const summarizeJob = defineJob({
  schema: SummarizeOptions,
  screen: "summarize",
  getPaths: ({ summarizer }) => (summarizer === EXTRACTIVE ? [] : [summarizer]),
  secretFields: [],
  maxRestarts: 8,
  persistence: {
    serializer: summarizeOptionsSerializer,
    persistsFailure: true,
    // A pilot does not replace a paused full run.
    supersedes: (later, earlier) => later.limit === undefined || earlier.limit !== undefined,
  },
  audit: DEFAULT_AUDIT_POLICY,
  async loadHandler() {
    const { summarizeStudy } = await import("../../summarize/summarize.ts");
    const { requireTrainableCohort } = await import("../../classify/training-data.ts");
    const { ensureCurrentCohort } = await import("../../cohort/build.ts");
    return (options, { study: { db }, progress, crashCount }) => {
      if (options.precedesTraining) requireTrainableCohort(ensureCurrentCohort(db));
      return summarizeStudy(db, options, progress, crashCount);
    };
  },
  formatResult: (result: SummarizeResult) => formatSummarizeResult(result),
  // The Summarize screen shows the warning in a notice of its own.
  formatWindowResult: (result) => formatSummarizeResult(result, { includeQualityWarning: false }),
});
