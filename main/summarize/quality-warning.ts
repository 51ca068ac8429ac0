import { formatList } from "../lib/format.ts";
import { getAspectTitle } from "./aspect-titles.ts";
import type { QualityCheckResult } from "./quality-check.ts";
import { QUALITY_FLAG_DESCRIPTIONS } from "./quality-flags.ts";
import type { AspectFlagCounts } from "./summary-repository.ts";

function formatFailedAspect({ aspect, summaryCount, flagCounts }: AspectFlagCounts): string {
  const counts = flagCounts.map(
    ({ flag, count }) => `${count.toLocaleString("en-US")} ${QUALITY_FLAG_DESCRIPTIONS[flag]}`,
  );
  return `Of ${summaryCount.toLocaleString("en-US")} for the ${getAspectTitle(aspect).toLowerCase()} prompt, ${formatList(counts)}.`;
}

function getRemediation({ aspectCount, failedAspects }: QualityCheckResult): string {
  if (failedAspects.every(({ flagCounts }) => flagCounts.every(({ flag }) => flag === "cut")))
    return "Ask for less in the prompt, or raise the maximum summary length.";
  if (failedAspects.length === aspectCount) return "Choose a larger model.";
  return `Reword ${failedAspects.length > 1 ? "those prompts" : "that prompt"}, or choose a larger model.`;
}

/** Returns a warning that names each failed aspect and the remediation, or null if the check passed. */
export function formatQualityWarning(result: QualityCheckResult, summarizerName: string): string | null {
  if (result.failedAspects.length === 0) return null;
  return [
    `With these prompts, ${summarizerName} fails the quality check for a full run.`,
    ...result.failedAspects.map(formatFailedAspect),
    getRemediation(result),
  ].join(" ");
}
