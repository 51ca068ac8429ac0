// The stored forms of the report's settings and job options.
import { z } from "zod";
import { definePlainSerializer, defineSerializer } from "../lib/serializer.ts";
import type { ReportOptions } from "./options.ts";

export const capacitySerializer = definePlainSerializer("follow-up capacity", z.number());

export const studyIdSerializer = definePlainSerializer("study id", z.string());

export interface ReportExportRecord {
  outputDirectory: string;
  /** The study's absolute path at the time of the export. The first release did not record it. */
  studyDirectory?: string;
}

export const reportExportSerializer = defineSerializer({
  name: "report export",
  schema: z.object({ folder: z.string(), from: z.string().optional() }),
  serialize: (record: ReportExportRecord) => ({ folder: record.outputDirectory, from: record.studyDirectory }),
  deserialize: (stored) => ({ outputDirectory: stored.folder, studyDirectory: stored.from }),
});

export const reportOptionsSerializer = defineSerializer({
  name: "report options",
  schema: z.object({
    out: z.string().min(1).optional(),
    capacity: z.number().min(1).max(99).optional(),
    earlierNotShared: z.boolean().optional(),
    omitBreakdowns: z.boolean().optional(),
  }),
  serialize: (options: ReportOptions) => options,
  deserialize: (stored) => stored,
});
