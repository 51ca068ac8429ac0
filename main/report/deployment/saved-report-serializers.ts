import { z } from "zod";
import { defineSerializer } from "../../lib/serializer.ts";
import { deserializeReportDocument, StoredReportDocument, serializeReportDocument } from "../document-serializers.ts";
import type { SavedMonitoring, SavedReport, SavedValidation } from "./saved-reports.ts";

const StoredSavedReport = z.object({ mark: z.string(), name: z.string(), report: StoredReportDocument });
type StoredSavedReport = z.infer<typeof StoredSavedReport>;

function serializeSavedReport(saved: SavedReport): StoredSavedReport {
  return { mark: saved.modelUuid, name: saved.name, report: serializeReportDocument(saved.report) };
}

function deserializeSavedReport(stored: StoredSavedReport): SavedReport {
  return { modelUuid: stored.mark, name: stored.name, report: deserializeReportDocument(stored.report) };
}

/** The "validation" setting. */
export const savedValidationSerializer = defineSerializer({
  name: "saved validation",
  schema: StoredSavedReport.extend({ recalibrates: z.boolean() }),
  serialize: (saved: SavedValidation) => ({ ...serializeSavedReport(saved), recalibrates: saved.canRecalibrate }),
  deserialize: (stored): SavedValidation => ({
    ...deserializeSavedReport(stored),
    canRecalibrate: stored.recalibrates,
  }),
});

/** The "monitoring" setting. */
export const savedMonitoringSerializer = defineSerializer({
  name: "saved monitoring",
  schema: StoredSavedReport.extend({
    options: z.object({ frozen: z.string().optional(), by: z.enum(["month", "quarter"]), top: z.int() }),
  }),
  serialize: (saved: SavedMonitoring) => ({ ...serializeSavedReport(saved), options: saved.options }),
  deserialize: (stored): SavedMonitoring => ({ ...deserializeSavedReport(stored), options: stored.options }),
});
