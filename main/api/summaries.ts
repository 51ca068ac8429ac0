import { z } from "zod";
import { createTextReader } from "../ingest/repositories/record-repository.ts";
import { UserError } from "../lib/errors.ts";
import { formatNoteReferences } from "../storage/audit-note-references.ts";
import { appendAuditEntry } from "../storage/audit.ts";
import type { Database } from "../storage/study.ts";
import { DEFAULT_PROMPTS, OPTIONAL_ASPECTS } from "../summarize/prompts.ts";
import { runQualityCheck } from "../summarize/quality-check.ts";
import { formatQualityWarning } from "../summarize/quality-warning.ts";
import { RATING_LABELS, type SummaryRating } from "../summarize/rating-labels.ts";
import { countRatings, findRating, saveRating, selectRatingSample } from "../summarize/rating-repository.ts";
import { createSummaryReviewer } from "../summarize/review.ts";
import {
  countQualityFlags,
  createSummaryReader,
  currentSummarySet,
  findModelInputBodyId,
  listAspectConfigs,
} from "../summarize/summary-repository.ts";
import { studyProcedure } from "./procedure.ts";

function requireBodyId(db: Database, noteId: string): number {
  const bodyId = findModelInputBodyId(db, noteId);
  if (bodyId === undefined) throw new UserError("not_found", `Note ${noteId} is no longer in the study.`);
  return bodyId;
}

function listCurrentAspectConfigs(db: Database) {
  const summarySet = currentSummarySet.read(db);
  return summarySet ? listAspectConfigs(summarySet) : [];
}

/** Returns a text with its current summaries, whose sentences are aligned with it. */
export function buildSummaryReview(db: Database, bodyId: number) {
  const text = createTextReader(db)(bodyId);
  const reviewSummary = createSummaryReviewer(text);
  const readSummary = createSummaryReader(db);
  const summaries = listCurrentAspectConfigs(db).flatMap(({ aspect, configId }) => {
    const summary = readSummary(bodyId, configId);
    if (!summary) return [];
    return {
      aspect: aspect.name,
      configId,
      qualityFlag: summary.qualityFlag,
      isChunked: Boolean(summary.isChunked),
      rating: findRating(db, bodyId, configId),
      sentences: reviewSummary(aspect.name, summary.text),
    };
  });
  return { text, summaries };
}

export const summariesRouter = {
  getPrompts: studyProcedure.handler(({ context: { db } }) => ({
    current: currentSummarySet.read(db)?.prompts ?? DEFAULT_PROMPTS,
    defaults: DEFAULT_PROMPTS,
    optional: OPTIONAL_ASPECTS,
  })),

  getReview: studyProcedure.input(z.string()).handler(({ input: noteId, context: { study, db } }) => {
    const review = buildSummaryReview(db, requireBodyId(db, noteId));
    appendAuditEntry(study, "view", `note ${formatNoteReferences(db, [noteId])}, with its summaries`);
    return review;
  }),

  /** Returns the current summaries' flag counts and quality warning, the notes to rate, and the ratings so far. */
  getQuality: studyProcedure.handler(({ context: { db } }) => {
    const summarySet = currentSummarySet.read(db);
    if (!summarySet) return { flagCounts: [], warning: null, sample: [], ratings: [] };
    const qualityCheck = runQualityCheck(db, summarySet);
    return {
      flagCounts: countQualityFlags(db, summarySet),
      warning: qualityCheck && formatQualityWarning(qualityCheck, summarySet.name),
      sample: selectRatingSample(db, summarySet),
      ratings: countRatings(db, summarySet),
    };
  }),

  rate: studyProcedure
    .input(
      z.object({
        noteId: z.string(),
        aspect: z.string(),
        /** That of the summary that the user has read, which a running job may since have replaced as the current one. */
        configId: z.int().optional(),
        rating: z.enum(Object.keys(RATING_LABELS) as SummaryRating[]),
      }),
    )
    .handler(({ input, context: { db } }) => {
      const config = listCurrentAspectConfigs(db).find(({ aspect }) => aspect.name === input.aspect);
      if (!config) throw new UserError("not_found", `The current summaries have no aspect "${input.aspect}".`);
      saveRating(db, requireBodyId(db, input.noteId), input.configId ?? config.configId, input.rating);
    }),
};
