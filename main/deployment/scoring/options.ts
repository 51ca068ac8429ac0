// The renderer imports this file, and the keys are command-line flags.
import { z } from "zod";
import { ImportOptions } from "../../ingest/import-options.ts";
import { SummarizerSource } from "../registry/options.ts";

/** Selects the rows of a batch that make up a follow-up list. */
export const ListFilter = z.object({
  /** The range of discharge dates. Both ends are inclusive. */
  from: z.iso.date().optional(),
  to: z.iso.date().optional(),
  site: z.string().optional(),
  /** Keeps only this many patients, highest risk first. */
  top: z.int().min(1).optional(),
});
export type ListFilter = z.infer<typeof ListFilter>;

export const ScoreOptions = ImportOptions.extend({
  ...SummarizerSource.shape,
  ...ListFilter.omit({ site: true }).shape,
  /** The frozen model to score with. Defaults to the active model. */
  frozen: z.string().optional(),
  /** The site whose model scores the notes from sites that have no model. */
  site: z.string().optional(),
  /** The number of an earlier list, whose drop these files replace. */
  corrects: z.int().min(1).optional(),
  /** The columns that are copied to the list. Defaults to the last choice. */
  passThrough: z.array(z.string().min(1)).optional(),
  /** For each value that the model has not seen, the known value to read in its place. */
  recode: z.record(z.string(), z.string()).optional(),
  /** Values that the model has not seen, and that equal no known value. */
  acceptValue: z.array(z.string()).optional(),
});
export type ScoreOptions = z.infer<typeof ScoreOptions>;
