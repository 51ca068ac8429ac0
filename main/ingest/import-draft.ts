import { z } from "zod";
import { ImportOptions } from "./import-options.ts";

/** The options that resolve an ambiguous import without changing a table's mapping. */
export const ImportDecisions = ImportOptions.pick({
  missingRowPolicy: true,
  leadingZeros: true,
  includeRemoved: true,
  truncatedNotes: true,
  idConflicts: true,
  sharedPatientIds: true,
}).extend({
  /** It is saved while the user types, so the job checks its form. */
  idPrefix: z.string().optional(),
});
export type ImportDecisions = z.infer<typeof ImportDecisions>;

/** An open import preview, with the user's edits. */
export const ImportDraft = ImportOptions.pick({ paths: true, mappings: true, encoding: true, headerRow: true }).extend({
  decisions: ImportDecisions.optional(),
  /** The last job that was started from this draft. */
  jobId: z.int().optional(),
});
export type ImportDraft = z.infer<typeof ImportDraft>;

/** The job that reads a preview's files. */
export const ImportDraftKind = z.enum(["import", "score"]);
export type ImportDraftKind = z.infer<typeof ImportDraftKind>;

export type ImportDrafts = Partial<Record<ImportDraftKind, ImportDraft>>;
