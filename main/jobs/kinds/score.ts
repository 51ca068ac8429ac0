import { scoreOptionsSerializer } from "../../deployment/options-serializers.ts";
import { formatBatchNotice } from "../../deployment/scoring/batch-notices.ts";
import {
  RELIABILITY_FLAG_TITLES,
  type ReliabilityFlag,
  UNRANKED_REASON_TITLES,
} from "../../deployment/scoring/batch-row.ts";
import { ScoreOptions } from "../../deployment/scoring/options.ts";
import type { ScoreResult, ValueCounts } from "../../deployment/scoring/score-batch.ts";
import { formatImportDetails } from "../../ingest/import-messages.ts";
import { redactImportResult } from "../../ingest/import-result.ts";
import { formatCount, formatList } from "../../lib/format.ts";
import { defineJob, hasSameOptions } from "../definition.ts";
import { formatUndoDropResult } from "./undo-drop.ts";

/** These have a sentence or a notice of their own where they matter. */
const SEPARATELY_REPORTED_FLAGS: ReliabilityFlag[] = ["no_stay", "no_summary", "history_gap"];

function formatCounts<Code extends string>(counts: ValueCounts<Code>, titles: Record<Code, string>): string {
  return counts.map(({ value, count }) => `${titles[value].toLowerCase()} (${count})`).join("; ");
}

function formatDropDetails({ stayCount, coveredPeriods, correction, recodings }: ScoreResult): string[] {
  const sentences = correction ? formatUndoDropResult(correction) : [];
  const coverage = coveredPeriods.length > 0 ? `, covering the dates ${formatList(coveredPeriods)}` : "";
  if (stayCount > 0) sentences.push(`Added ${formatCount(stayCount, "stay")} to the history${coverage}.`);
  for (const { value, knownValue, rowCount } of recodings)
    sentences.push(`Read "${value}" as "${knownValue}" in ${formatCount(rowCount, "row")}.`);
  return sentences;
}

function formatScoreResult(result: ScoreResult): string[] {
  const { removedNoteCount, scoredNoteCount, fallbackCount, replacedCount, redactedNoteCount, unrankedCounts } = result;
  const sentences = [...formatImportDetails(result.importResult)];
  if (removedNoteCount > 0)
    sentences.push(`Skipped ${formatCount(removedNoteCount, "note")} of patients who were removed from this study.`);
  const modelName = result.modelName ?? "the selected model, which is not frozen";
  sentences.push(
    `Scored ${formatCount(scoredNoteCount, "note")} with ${modelName}. This is list ${result.batchNumber}.`,
  );
  if (fallbackCount > 0)
    sentences.push(`Scored ${formatCount(fallbackCount, "stay")} without a discharge summary on coded fields alone.`);
  if (replacedCount > 0)
    sentences.push(
      `Replaced ${formatCount(replacedCount, "earlier score")} on coded fields, now that the summary has come.`,
    );
  sentences.push(...formatDropDetails(result));
  if (unrankedCounts.length > 0) sentences.push(`Not ranked: ${formatCounts(unrankedCounts, UNRANKED_REASON_TITLES)}.`);
  for (const { value: detail, count } of result.failureCounts)
    sentences.push(`Rejected ${formatCount(count, "note")}, which the list identifies: ${detail}`);
  const flagCounts = result.flagCounts.filter(({ value }) => !SEPARATELY_REPORTED_FLAGS.includes(value));
  if (flagCounts.length > 0) sentences.push(`Flagged: ${formatCounts(flagCounts, RELIABILITY_FLAG_TITLES)}.`);
  if (redactedNoteCount > 0)
    sentences.push(`Redacted label leakage from ${formatCount(redactedNoteCount, "note")}, as in training.`);
  return sentences;
}

function formatCaveats({ notices, recentGaps }: ScoreResult): string[] {
  const namedGaps = notices.flatMap((notice) => (notice.kind === "historyGaps" ? notice.periods : []));
  const otherGaps = recentGaps.filter((gap) => !namedGaps.includes(gap));
  const sentences = notices.map(formatBatchNotice);
  if (otherGaps.length > 0)
    sentences.push(`The study lacks the admissions ${formatList(otherGaps)}, so the stays before them get no outcome.`);
  return sentences;
}

export const scoreJob = defineJob({
  schema: ScoreOptions,
  screen: "score",
  getPaths: ({ paths, summarizer }) => [...paths, summarizer],
  secretFields: [],
  maxRestarts: 8,
  persistence: {
    serializer: scoreOptionsSerializer,
    persistsFailure: false,
    supersedes: (later, earlier) => hasSameOptions(later.paths, earlier.paths),
  },
  audit: {
    successWriter: "worker",
    redactsFailure: true,
    redactResult: (result: ScoreResult) => ({ ...result, importResult: redactImportResult(result.importResult) }),
  },
  async loadHandler() {
    const { scoreBatch } = await import("../../deployment/scoring/score-batch.ts");
    return (options, { study, progress, crashCount }) => scoreBatch(study, options, progress, crashCount);
  },
  formatResult: (result: ScoreResult) => [...formatScoreResult(result), ...formatCaveats(result)],
  // The Score screen shows the caveats with the list.
  formatWindowResult: formatScoreResult,
});
