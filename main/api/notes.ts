import { z } from "zod";
import { findNoteIds, findPatientIds } from "../cohort/id-lookup.ts";
import { hasDropRecords } from "../deployment/drops/drop-repository.ts";
import { PatientMergers } from "../ingest/patient-mergers.ts";
import { findInactivePatientIds } from "../ingest/removal/patient-data.ts";
import { createPatientLookup } from "../ingest/repositories/patient-repository.ts";
import { createTextReader, findNoteMetadata } from "../ingest/repositories/record-repository.ts";
import { countUnindexedTexts, listNotePage } from "../ingest/repositories/search-repository.ts";
import { buildSearchQuery } from "../ingest/search-index.ts";
import { UserError } from "../lib/errors.ts";
import { formatNoteReferences } from "../storage/audit-note-references.ts";
import { appendAuditEntry } from "../storage/audit.ts";
import { currentSummarySet } from "../summarize/summary-repository.ts";
import { studyProcedure } from "./procedure.ts";

export const PAGE_SIZE = 50;
/** No summary has this configuration ID. */
const NO_CONFIG_ID = 0;

export interface ResultPage<Row> {
  rows: Row[];
  hasMore: boolean;
}

/** `rows` must come from a query for `PAGE_SIZE + 1` rows. */
export function toResultPage<Row>(rows: Row[]): ResultPage<Row> {
  return { rows: rows.slice(0, PAGE_SIZE), hasMore: rows.length > PAGE_SIZE };
}

export const notesRouter = {
  /**
   * Returns the page of notes that follows the note `after`. `search` is a patient, encounter or note ID, or else words in the
   * text. With `summarized`, only notes that have a summary are listed.
   */
  list: studyProcedure
    .input(z.object({ after: z.string(), summarized: z.boolean(), search: z.string() }))
    .handler(({ input: { after, summarized, search }, context: { db } }) => {
      const rows = listNotePage(db, {
        afterNoteId: after,
        limit: PAGE_SIZE + 1,
        noteIds: findNoteIds(db, search.trim()),
        searchQuery: buildSearchQuery(search),
        summaryConfigId: summarized ? (currentSummarySet.read(db)?.configIds[0] ?? NO_CONFIG_ID) : undefined,
      });
      return toResultPage(rows);
    }),

  /** Returns the patients with this patient or encounter ID, including those who have no note or no active row. */
  findPatients: studyProcedure.input(z.string()).handler(({ input, context: { db } }) => {
    const id = input.trim();
    const patientIds = findPatientIds(db, id);
    if (patientIds.length > 0) return patientIds;
    return hasDropRecords(db, id) ? [id] : findInactivePatientIds(db, id);
  }),

  /** Counts the note texts that the search index does not contain yet. */
  countUnindexed: studyProcedure.handler(({ context }) => countUnindexedTexts(context.db)),

  /** Returns a note, and records the access in the audit log. */
  get: studyProcedure.input(z.string()).handler(({ input: noteId, context: { study, db } }) => {
    const note = findNoteMetadata(db, noteId);
    if (!note) throw new UserError("not_found", `Note ${noteId} is no longer in the study.`);
    appendAuditEntry(study, "view", `note ${formatNoteReferences(db, [noteId])}`);
    const patientId = createPatientLookup(db).findByNote(noteId) ?? noteId;
    return {
      filed: note.filed,
      type: note.type,
      patientId: PatientMergers.load(db).getSurvivingId(patientId),
      text: createTextReader(db)(note.textId),
    };
  }),
};
