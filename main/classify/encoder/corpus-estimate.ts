import { sum } from "simple-statistics";
import { cohortOverviewSetting } from "../../cohort/cohort-repository.ts";
import { countRecords } from "../../ingest/repositories/record-repository.ts";
import type { Database } from "../../storage/study.ts";
import { currentSummarySet } from "../../summarize/summary-repository.ts";
import { estimateSummaryLengths, sampleNoteLengths } from "../example-repository.ts";
import type { TrainingCorpus } from "./time-estimate.ts";

const CHARACTERS_PER_TOKEN = 4.4;
/** Before the notes are summarized: the paper's three summaries each reach about 60% of their limit of 512 tokens. */
const DEFAULT_ASPECTS = ["plain", "riskfactor", "timeline"];
const DEFAULT_SUMMARY_TOKENS = 0.6 * 512;
/** Before the cohort is built: the fraction of the notes that is in the train split. */
const DEFAULT_TRAIN_FRACTION = 0.7;

/** Reads samples only, and assumes the defaults for the steps that have not run yet. */
export function estimateTrainingCorpus(db: Database): TrainingCorpus {
  const sites = cohortOverviewSetting.read(db)?.sites;
  const summarySet = currentSummarySet.read(db);
  const aspects = summarySet?.prompts.aspects.map(({ name }) => name) ?? DEFAULT_ASPECTS;
  const characterCounts = estimateSummaryLengths(db, summarySet?.configIds ?? []);
  return {
    noteCount: sites
      ? sum(sites.map(({ train }) => train.noteCount))
      : DEFAULT_TRAIN_FRACTION * countRecords(db).noteCount,
    summaryLengths: Object.fromEntries(
      aspects.map((name, index) => [
        name,
        (characterCounts[index] ?? 0) / CHARACTERS_PER_TOKEN || DEFAULT_SUMMARY_TOKENS,
      ]),
    ),
    noteLengths: sampleNoteLengths(db).map((length) => length / CHARACTERS_PER_TOKEN),
  };
}
