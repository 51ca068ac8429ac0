// The settings with which the study's models are brought up to date after text is excluded.
import { isBuiltIn } from "../../classify/families.ts";
import { listRuns } from "../../classify/run-repository.ts";
import type { Database } from "../../storage/study.ts";
import { currentSummarySet } from "../../summarize/summary-repository.ts";

export interface RetrainingSettings {
  /** Absent if the study has no summaries. */
  summarize?: { summarizer: string; maxTokens: number };
  train?: { classifiers: string[]; inputs: string[] | undefined };
}

/**
 * Repeats what the study last ran, whatever has been edited on other screens. Only the built-in models are trained, because
 * they take seconds. Returns no steps if a server wrote the summaries, because only the command line may contact it.
 */
export function getRetrainingSettings(db: Database): RetrainingSettings {
  const summarySet = currentSummarySet.read(db);
  if (summarySet?.server) return {};
  const specs = listRuns(db).flatMap(({ isArchived, spec }) => (!isArchived && isBuiltIn(spec.family) ? spec : []));
  const inputs = [...new Set(specs.flatMap(({ trainingData }) => trainingData.textInputs))];
  const classifiers = [...new Set(specs.map(({ family }) => family))];
  return {
    summarize: summarySet && { summarizer: summarySet.summarizer, maxTokens: summarySet.maxTokens },
    train: classifiers.length > 0 ? { classifiers, inputs: inputs.length > 0 ? inputs : undefined } : undefined,
  };
}
