// The checks before an unattended run. Each finds in milliseconds what would otherwise fail, or mislead, hours later.
import { accessSync, constants, existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isBuiltIn } from "../classify/families.ts";
import { createNoLabelsError, requireTrainableCohort, validateInputs } from "../classify/training-data.ts";
import { getCurrentCohort } from "../cohort/cohort-repository.ts";
import { resolveRules } from "../cohort/options.ts";
import { type CodedError, toCodedError, UserError } from "../lib/errors.ts";
import { formatCount } from "../lib/format.ts";
import { getModelSizeBytes } from "../models/library.ts";
import { listReplaceableReportFiles } from "../report/report-directory.ts";
import { findStudyId } from "../report/report-settings.ts";
import { requireDiskSpace } from "../storage/study-directory.ts";
import type { Study } from "../storage/study.ts";
import { countSummarizedNotes } from "../summarize/coverage-repository.ts";
import { EXTRACTIVE, type SummarizeOptions } from "../summarize/options.ts";
import { runQualityCheck } from "../summarize/quality-check.ts";
import { formatQualityWarning } from "../summarize/quality-warning.ts";
import { resolvePrompts } from "../summarize/summary-config.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";
import { hasTraining, type PipelineConfig } from "./pipeline-config.ts";
import { hasLabelSource } from "./preflight-repository.ts";

export interface PreflightResult {
  /** The run would fail, so it must not start. */
  errors: CodedError[];
  /** The run would succeed, but probably not as the user intends. */
  warnings: string[];
}

/** Throws for an error, and returns a warning or undefined. */
type PreflightCheck = (study: Study, config: PipelineConfig) => string | void | Promise<void>;

/** A summary uses about 60% of its token limit, at about four characters a token. */
const SUMMARY_BYTES_PER_LIMIT_TOKEN = 2.5;
/** A checkpoint has the weights and Adam's two moments, and the trained model is saved beside it. */
const ENCODER_DISK_FACTOR = 3.5;
const REPORT_BYTES = 20e6;

function listEncoderPaths({ train }: PipelineConfig): string[] {
  return train.flatMap(({ classifiers = [] }) => classifiers.filter((classifier) => !isBuiltIn(classifier)));
}

/** Whether summarizing with `options` would add to the study's current summaries, instead of replacing them. */
function continuesCurrentSummaries({ db }: Study, options: SummarizeOptions): boolean {
  const summarySet = currentSummarySet.read(db);
  if (!summarySet) return false;
  return (
    summarySet.summarizer === (options.server ?? options.summarizer) &&
    summarySet.maxTokens === options.maxTokens &&
    isDeepStrictEqual(summarySet.prompts, resolvePrompts(db, options))
  );
}

/** If the run's own import or rules decide the cohort, the summarize job makes this check before it starts. */
const checkLabels: PreflightCheck = ({ db }, config) => {
  if (!hasTraining(config) || config.import) return;
  if (!hasLabelSource(db)) throw createNoLabelsError();
  const cohort = getCurrentCohort(db);
  if (cohort && isDeepStrictEqual(resolveRules(cohort.rules, config.cohort ?? {}), cohort.rules))
    requireTrainableCohort(cohort);
};

const checkLanguageModels: PreflightCheck = (_study, { summarize, zeroShot }) => {
  for (const path of [summarize?.summarizer, zeroShot?.llm]) {
    if (path === undefined || path === EXTRACTIVE || existsSync(path)) continue;
    throw new UserError("not_found", `There is no language model at ${path}. Add it again, or choose another.`);
  }
  const hasLocalModel = summarize?.summarizer !== undefined && summarize.summarizer !== EXTRACTIVE;
  if (zeroShot && zeroShot.llm === undefined && summarize && !hasLocalModel)
    throw new UserError("invalid_argument", "Zero-shot needs a local language model. Choose one (--llm FILE).");
};

const checkEncoders: PreflightCheck = async (_study, config) => {
  for (const path of listEncoderPaths(config)) {
    if (!existsSync(path))
      throw new UserError("not_found", `There is no classifier ${path}. Give a built-in model or an encoder's folder.`);
    const { inspectEncoder } = await import("../models/encoder-directory.ts");
    await inspectEncoder(path);
  }
};

const checkInputs: PreflightCheck = ({ db }, { summarize, train, zeroShot }) => {
  if (!summarize) return;
  const aspects = resolvePrompts(db, summarize).aspects.map(({ name }) => name);
  for (const options of [...train, zeroShot]) validateInputs(options?.inputs ?? [], aspects);
};

const checkPilot: PreflightCheck = (study, { summarize }) => {
  const summarySet = currentSummarySet.read(study.db);
  // A new pilot reports its own result.
  if (!summarySet || !summarize || summarize.limit !== undefined || !continuesCurrentSummaries(study, summarize))
    return;
  const result = runQualityCheck(study.db, summarySet);
  return (result && formatQualityWarning(result, summarySet.name)) ?? undefined;
};

const checkSummaryCoverage: PreflightCheck = ({ db }, config) => {
  if (!hasTraining(config) || config.summarize || !currentSummarySet.read(db)) return;
  const { totalCount, summarizedCount } = countSummarizedNotes(db);
  if (summarizedCount === totalCount) return;
  return `Only ${summarizedCount.toLocaleString("en-US")} of ${formatCount(totalCount, "note")} have summaries, and training excludes the others. Summarize them first to use all.`;
};

/** Requires a lower bound of the space, so that it never refuses a run that would fit. */
const checkDiskSpace: PreflightCheck = async (study, config) => {
  let requiredBytes = 0;
  for (const path of listEncoderPaths(config).filter((encoderPath) => existsSync(encoderPath)))
    requiredBytes = Math.max(requiredBytes, ENCODER_DISK_FACTOR * (await getModelSizeBytes(path)));
  const { summarize } = config;
  if (summarize && summarize.limit === undefined) {
    const { totalCount, summarizedCount } = countSummarizedNotes(study.db);
    const noteCount = totalCount - (continuesCurrentSummaries(study, summarize) ? summarizedCount : 0);
    const aspectCount = resolvePrompts(study.db, summarize).aspects.length;
    requiredBytes += noteCount * aspectCount * summarize.maxTokens * SUMMARY_BYTES_PER_LIMIT_TOKEN;
  }
  requireDiskSpace(study.directory, requiredBytes, "this run");
};

const checkReportDirectory: PreflightCheck = async ({ db }, { report }) => {
  if (!report) return;
  let existingDirectory = resolve(report.out);
  while (!existsSync(existingDirectory) && dirname(existingDirectory) !== existingDirectory)
    existingDirectory = dirname(existingDirectory);
  accessSync(existingDirectory, constants.W_OK);
  requireDiskSpace(existingDirectory, REPORT_BYTES, "the report");
  // A study gets its id with its first export, so without one no existing report is its own.
  await listReplaceableReportFiles(report.out, { kind: "study", study: findStudyId(db) ?? "" });
};

const PREFLIGHT_CHECKS = [
  checkLabels,
  checkLanguageModels,
  checkEncoders,
  checkInputs,
  checkPilot,
  checkSummaryCoverage,
  checkDiskSpace,
  checkReportDirectory,
];

/** Runs every check, so that the user can fix all problems at once. `config` must have its protocol applied. */
export async function runPreflightChecks(study: Study, config: PipelineConfig): Promise<PreflightResult> {
  const errorsByMessage = new Map<string, CodedError>();
  const warnings: string[] = [];
  for (const check of PREFLIGHT_CHECKS) {
    try {
      const warning = await check(study, config);
      if (warning) warnings.push(warning);
    } catch (error) {
      const codedError = toCodedError(error);
      errorsByMessage.set(codedError.message, codedError);
    }
  }
  return { errors: [...errorsByMessage.values()], warnings };
}
