import { buildCohortIfRedactionNeeded, ensureCurrentCohort } from "../cohort/build.ts";
import { cohortOverviewSetting } from "../cohort/cohort-repository.ts";
import type { LeakageReport } from "../cohort/leakage/describe.ts";
import { formatExclusionCounts } from "../cohort/overview.ts";
import { createTextReader } from "../ingest/repositories/record-repository.ts";
import { UserError } from "../lib/errors.ts";
import { hashToFraction } from "../lib/hash.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import { recordJobAuditEvent } from "../storage/audit.ts";
import type { Database } from "../storage/study.ts";
import { createExtractiveSummarizer } from "./extractive.ts";
import { EXTRACTIVE, type SummarizeOptions } from "./options.ts";
import type { Prompts } from "./prompts.ts";
import { type QualityCheckResult, runQualityCheck } from "./quality-check.ts";
import type { SummaryFlag } from "./quality-flags.ts";
import type { PendingNote, Summarizer } from "./summarizer.ts";
import { createSummarySet, resolvePrompts } from "./summary-config.ts";
import {
  countQualityFlags,
  currentSummarySet,
  listNotesToSummarize,
  listSummarizedBodyIds,
  type NoteToSummarize,
  type SummarySet,
} from "./summary-repository.ts";
import { estimateWork, SummaryWriter } from "./summary-writer.ts";

export interface SummarizeResult {
  summarizedNoteCount: number;
  /** Notes that had all their summaries before this worker started. */
  reusedNoteCount: number;
  elapsedSeconds: number;
  summarizerName: string;
  device: string;
  /** Set if the job had to build the cohort first, to redact label leakage. */
  leakageReport: LeakageReport | null;
  /** Over all current summaries, including those of earlier jobs. */
  flagCounts: { flag: SummaryFlag; count: number }[];
  /** Set for a pilot with a language model. */
  qualityCheck: QualityCheckResult | null;
  /** Set for a pilot that summarized some notes and left others. */
  remaining: { noteCount: number; estimatedSeconds: number } | null;
}

/** Throws if there is no note to summarize. Rebuilds a stale cohort. */
function selectEligibleNotes(db: Database) {
  const cohort = cohortOverviewSetting.read(db) && ensureCurrentCohort(db);
  const leakageReport = cohort ? null : buildCohortIfRedactionNeeded(db);
  const hasLabels = cohort !== undefined && cohort.labelSource !== "none";
  const eligibleNotes = listNotesToSummarize(db, hasLabels);
  if (eligibleNotes.length > 0) return { eligibleNotes, leakageReport };
  throw new UserError(
    "failed_precondition",
    hasLabels
      ? `No note is eligible (${formatExclusionCounts(cohort)}). Relax the cohort's rules, or import the missing notes.`
      : "The study has no notes. Import them first.",
  );
}

/** The sample is deterministic and ignores site and split. A larger sample contains every smaller one. */
function sampleNotes(notes: NoteToSummarize[], sampleSize: number): NoteToSummarize[] {
  return notes
    .map((note) => ({ note, sortKey: hashToFraction("sample", note.note_id) }))
    .sort((a, b) => a.sortKey - b.sortKey)
    .slice(0, sampleSize)
    .map(({ note }) => note);
}

/** Loads the summarizer that `options` select. The use of a server is recorded in the audit log of `db`. */
export async function openSummarizer(
  db: Database,
  options: SummarizeOptions,
  prompts: Prompts,
  crashCount: number,
): Promise<Summarizer> {
  const { summarizer: requestedSummarizer, server, maxTokens } = options;
  if (server !== undefined && requestedSummarizer !== EXTRACTIVE) {
    const { createServerSummarizer } = await import("./server/summarizer.ts");
    const summarizer = await createServerSummarizer(server, options, prompts);
    const detail = `Notes are about to be sent to ${summarizer.device}, for ${summarizer.name}.`;
    recordJobAuditEvent(db, "send", detail, "started");
    return summarizer;
  }
  if (requestedSummarizer === undefined || server !== undefined) {
    throw new UserError(
      "invalid_argument",
      "Choose one summarizer: a .gguf file or extractive (--summarizer), or else a server (--server).",
    );
  }
  if (requestedSummarizer === EXTRACTIVE) return createExtractiveSummarizer(prompts.aspects, maxTokens);
  const { loadLanguageModel } = await import("./llm/language-model.ts");
  const { createLanguageModelSummarizer } = await import("./llm/summarizer.ts");
  await using disposeOnError = new AsyncDisposableStack();
  const model = disposeOnError.use(await loadLanguageModel(requestedSummarizer, crashCount));
  const summarizer = createLanguageModelSummarizer(model, prompts, maxTokens, crashCount);
  disposeOnError.move();
  return summarizer;
}

/**
 * Returns each distinct text of `notes` that lacks a summary in `summarySet`. A failed summary counts as lacking,
 * so that each new job retries it, unless `skipFailed` is set, as it is for a restart after a crash.
 */
export function listPendingNotes(
  db: Database,
  notes: NoteToSummarize[],
  summarySet: SummarySet,
  skipFailed: boolean,
): PendingNote[] {
  const readText = createTextReader(db);
  const summarizedByAspect = listSummarizedBodyIds(db, summarySet, { includeFailed: skipFailed });
  // In storage order, each database page is read and written once.
  const sortedNotes = notes.toSorted((a, b) => a.body_id - b.body_id);
  const lengthByBodyId = new Map(sortedNotes.map((note) => [note.body_id, note.length]));
  return Array.from(lengthByBodyId, ([bodyId, length]) => ({
    bodyId,
    length,
    aspects: summarizedByAspect.filter(({ bodyIds }) => !bodyIds.has(bodyId)).map(({ aspect }) => aspect),
    readText: () => readText(bodyId),
  })).filter(({ aspects }) => aspects.length > 0);
}

/** Generates the summaries that the eligible notes lack, and makes them the study's current ones. */
export async function summarizeStudy(
  db: Database,
  options: SummarizeOptions,
  progress: ProgressReporter,
  crashCount = 0,
): Promise<SummarizeResult> {
  const { limit, maxTokens } = options;
  const inputHashes = currentSummarySet.hashInputs(db);
  const { eligibleNotes, leakageReport } = selectEligibleNotes(db);
  const notes = limit === undefined ? eligibleNotes : sampleNotes(eligibleNotes, limit);
  const prompts = resolvePrompts(db, options);
  progress.startPhase("Loading the summarizer", 0);
  await using summarizer = await openSummarizer(db, options, prompts, crashCount);
  const summarySet = createSummarySet(db, summarizer, options, prompts);
  const pendingNotes = listPendingNotes(db, notes, summarySet, crashCount > 0);
  await summarizer.autotune?.(pendingNotes, progress);
  const writer = new SummaryWriter(db, summarySet, progress, { inputHashes });
  await writer.write(summarizer, pendingNotes, crashCount);

  const { elapsedSeconds } = writer;
  const pendingBodyIds = new Set(pendingNotes.map(({ bodyId }) => bodyId));
  const summarizedNoteCount = notes.filter((note) => pendingBodyIds.has(note.body_id)).length;
  const isPilot = limit !== undefined;
  const remainingNotes =
    isPilot && pendingNotes.length > 0 ? listPendingNotes(db, eligibleNotes, summarySet, true) : [];
  const estimatedSeconds =
    (elapsedSeconds * estimateWork(remainingNotes, maxTokens)) / estimateWork(pendingNotes, maxTokens);
  return {
    summarizedNoteCount,
    reusedNoteCount: notes.length - summarizedNoteCount,
    elapsedSeconds,
    summarizerName: summarizer.name,
    device: summarizer.device,
    leakageReport,
    flagCounts: countQualityFlags(db, summarySet).map(({ flag, count }) => ({ flag, count })),
    qualityCheck: isPilot ? runQualityCheck(db, summarySet) : null,
    remaining: remainingNotes.length > 0 ? { noteCount: remainingNotes.length, estimatedSeconds } : null,
  };
}
