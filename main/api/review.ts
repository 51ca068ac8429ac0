// The review of what a model has learned. Every access to note text is written to the audit log.
import { z } from "zod";
import { attachDecisions, setPhraseKept } from "../deployment/review/phrase-decisions.ts";
import { getRetrainingSettings } from "../deployment/review/retraining.ts";
import { errorReviewCache, findCohortBodyId, phraseReviewCache } from "../deployment/review/review-repository.ts";
import { createTextReader } from "../ingest/repositories/record-repository.ts";
import { UserError } from "../lib/errors.ts";
import { formatNoteReferences } from "../storage/audit-note-references.ts";
import { appendAuditEntry } from "../storage/audit.ts";
import { createSummaryReader, currentSummarySet } from "../summarize/summary-repository.ts";
import { studyProcedure } from "./procedure.ts";

export const reviewRouter = {
  /** Returns null until the review job has run on the current models. `review` is null if no model reads text. */
  getPhrases: studyProcedure.handler(({ context: { study, db } }) => {
    const review = phraseReviewCache.readIfCurrent(db);
    if (review === undefined) return null;
    const noteIds = new Set(review?.phrases.flatMap(({ examples }) => examples.map(({ noteId }) => noteId)));
    if (noteIds.size > 0) appendAuditEntry(study, "view", `phrases of notes ${formatNoteReferences(db, noteIds)}`);
    return { review: review && { ...review, phrases: attachDecisions(db, review.phrases) } };
  }),

  keepPhrase: studyProcedure
    .input(z.object({ text: z.string().min(1), isKept: z.boolean() }))
    .handler(({ input: { text, isKept }, context: { study, db } }) => {
      setPhraseKept(db, text, isKept);
      appendAuditEntry(study, "review", isKept ? "kept a phrase" : "withdrew the decision to keep a phrase");
    }),

  getRetrainingSettings: studyProcedure.handler(({ context: { db } }) => getRetrainingSettings(db)),

  /** Returns the first `top` errors of each kind without their text, or null until the review job has found that many. */
  listErrors: studyProcedure.input(z.object({ top: z.int().min(1) })).handler(({ input: { top }, context: { db } }) => {
    const review = errorReviewCache.readIfCurrent(db);
    if (!review || review.top < top) return null;
    return [...Map.groupBy(review.errors, ({ kind }) => kind).values()]
      .flatMap((errors) => errors.slice(0, top))
      .map(({ breakdown: _breakdown, passages: _passages, ...error }) => error);
  }),

  /** Returns one error with its explanation, and the note and summaries as the model read them. */
  getError: studyProcedure.input(z.string()).handler(({ input: noteId, context: { study, db } }) => {
    const error = errorReviewCache.readIfCurrent(db)?.errors.find((candidate) => candidate.noteId === noteId);
    const bodyId = findCohortBodyId(db, noteId);
    if (!error || bodyId === undefined)
      throw new UserError("not_found", `Note ${noteId} is no longer among the errors.`);
    appendAuditEntry(study, "view", `note ${formatNoteReferences(db, [noteId])}, with its summaries`);
    const summarySet = currentSummarySet.read(db);
    const readSummary = createSummaryReader(db);
    const summaries = (summarySet?.prompts.aspects ?? []).map(({ name }, index) => ({
      aspect: name,
      text: readSummary(bodyId, summarySet!.configIds[index]!)!.text,
    }));
    return { ...error, text: createTextReader(db)(bodyId), summaries };
  }),

  listRuns: studyProcedure.handler(async ({ context: { db } }) => {
    const { listComparisonChoices } = await import("../deployment/review/run-comparison.ts");
    return listComparisonChoices(db);
  }),
};
