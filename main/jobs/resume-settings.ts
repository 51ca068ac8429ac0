// A paused or failed job keeps the settings with which it was queued. The user may have edited them since.
import { basename } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { getModelTitle, isBuiltIn } from "../classify/families.ts";
import type { TrainOptions } from "../classify/options.ts";
import { cohortOverviewSetting } from "../cohort/cohort-repository.ts";
import { resolveRules } from "../cohort/options.ts";
import { formatList } from "../lib/format.ts";
import { SETTING_LABELS } from "../lib/validation.ts";
import { buildJobRequests, type PipelineConfig } from "../pipeline/pipeline-config.ts";
import type { Database } from "../storage/study.ts";
import { EXTRACTIVE, type SummarizeOptions } from "../summarize/options.ts";
import { resolvePrompts } from "../summarize/summary-config.ts";
import { Job, type JobKind } from "./registry.ts";

/** A setting whose value in the unfinished jobs is not the one that the window shows. */
export interface SettingDifference {
  label: string;
  /** Both are absent for a setting that is too long to show, such as the prompts. */
  queuedValue?: string;
  currentValue?: string;
}

/** The kinds whose settings the window shows, in execution order. */
const EDITABLE_KINDS: JobKind[] = ["cohort", "summarize", "train", "zero-shot"];

const FINE_TUNING_LABELS = {
  seeds: "Seeds",
  epochs: "Epochs",
  device: "Device",
  votesOnly: "Voting model only",
  classWeights: "Class weights",
} satisfies Partial<Record<keyof TrainOptions, string>>;

function formatValue(value: string | number | boolean): string {
  if (typeof value === "boolean") return value ? "on" : "off";
  return String(value);
}

function compareValues(label: string, queued: string | number | boolean, current: typeof queued): SettingDifference[] {
  return queued === current ? [] : [{ label, queuedValue: formatValue(queued), currentValue: formatValue(current) }];
}

function compareStructures(label: string, queued: unknown, current: unknown): SettingDifference[] {
  return isDeepStrictEqual(queued, current) ? [] : [{ label }];
}

function formatSummarizer({ summarizer = EXTRACTIVE, server }: SummarizeOptions): string {
  return server ?? (summarizer === EXTRACTIVE ? "the built-in one" : basename(summarizer));
}

function compareSummarizing(db: Database, queued: SummarizeOptions, current: SummarizeOptions): SettingDifference[] {
  return [
    ...compareValues("Summarizer", formatSummarizer(queued), formatSummarizer(current)),
    ...compareValues(SETTING_LABELS.maxTokens, queued.maxTokens, current.maxTokens),
    ...compareStructures("Prompts", resolvePrompts(db, queued), resolvePrompts(db, current)),
  ];
}

function formatClassifiers(trainOptions: TrainOptions[]): string {
  const titles = trainOptions.flatMap(
    ({ classifiers }) => classifiers?.map((name) => getModelTitle(basename(name))) ?? "the default ones",
  );
  return formatList([...new Set(titles)].sort());
}

function compareTraining(queued: TrainOptions[], current: TrainOptions): SettingDifference[] {
  const fineTuning = queued.find(({ classifiers }) => classifiers?.some((name) => !isBuiltIn(name)));
  const keys = Object.keys(FINE_TUNING_LABELS) as (keyof typeof FINE_TUNING_LABELS)[];
  return [
    ...compareValues("Classifiers", formatClassifiers(queued), formatClassifiers([current])),
    ...(fineTuning ? keys.flatMap((key) => compareValues(FINE_TUNING_LABELS[key], fineTuning[key], current[key])) : []),
  ];
}

/** `config` has the window's current settings for every step. */
export function listSettingDifferences(db: Database, jobs: Job[], config: PipelineConfig): SettingDifference[] {
  const studyRules = cohortOverviewSetting.read(db)?.rules;
  const cohortJob = jobs.findLast((job) => job.kind === "cohort");
  const summarizeJob = jobs.findLast((job) => job.kind === "summarize");
  const trainJobs = jobs.filter((job) => job.kind === "train");
  const zeroShotJob = jobs.findLast((job) => job.kind === "zero-shot");
  const [currentTraining] = config.train;

  const differences: SettingDifference[] = [];
  if (config.cohort && jobs.some(({ kind }) => EDITABLE_KINDS.includes(kind))) {
    const queuedRules = resolveRules(studyRules, cohortJob ?? {});
    differences.push(...compareStructures("Cohort rules", queuedRules, resolveRules(studyRules, config.cohort)));
  }
  if (summarizeJob && config.summarize) differences.push(...compareSummarizing(db, summarizeJob, config.summarize));
  if (trainJobs.length > 0 && currentTraining) differences.push(...compareTraining(trainJobs, currentTraining));
  if (trainJobs.length > 0 || zeroShotJob) {
    const formatModel = (options?: { llm?: string }) => (options ? basename(options.llm ?? "the summarizer") : "off");
    differences.push(...compareValues("Zero-shot", formatModel(zeroShotJob), formatModel(config.zeroShot)));
  }
  return differences;
}

/** Returns `jobs` with each editable step taken from `config`. A pilot stays a pilot. */
export function applyCurrentSettings(jobs: Job[], config: PipelineConfig): Job[] {
  const hasKind = (...kinds: JobKind[]) => jobs.some(({ kind }) => kinds.includes(kind));
  const firstIndex = jobs.findIndex(({ kind }) => EDITABLE_KINDS.includes(kind));
  if (firstIndex < 0) return jobs;
  const summarizeJob = jobs.findLast((job) => job.kind === "summarize");
  const hasRuleChanges = Object.keys(config.cohort ?? {}).length > 0;
  const requests = buildJobRequests({
    cohort: hasKind("cohort") || hasRuleChanges ? config.cohort : undefined,
    summarize: summarizeJob && config.summarize && { ...config.summarize, limit: summarizeJob.limit },
    train: hasKind("train") ? config.train : [],
    zeroShot: hasKind("train", "zero-shot") ? config.zeroShot : undefined,
  });
  const otherJobs = jobs.filter(({ kind }) => !EDITABLE_KINDS.includes(kind));
  return otherJobs.toSpliced(firstIndex, 0, ...requests.map((request) => Job.parse(request)));
}
