// The last validation report and the last monitoring report, as the Deploy screen shows them.
import { listContacts } from "../../deployment/contacts/contact-repository.ts";
import type { MonitorOptions } from "../../deployment/evaluation-options.ts";
import { listRegistryEntries } from "../../deployment/registry/frozen-model-repository.ts";
import { listBatches } from "../../deployment/scoring/batch-repository.ts";
import { dataRevisionSetting } from "../../ingest/repositories/record-repository.ts";
import { defineDerivedSetting } from "../../storage/derived-setting.ts";
import type { Database } from "../../storage/study.ts";
import type { ReportDocument } from "../document.ts";
import { savedMonitoringSerializer, savedValidationSerializer } from "./saved-report-serializers.ts";

export interface SavedReport {
  modelUuid: string;
  /** The frozen model's name. */
  name: string;
  report: ReportDocument;
}

export interface SavedValidation extends SavedReport {
  /** Whether the validation cohort is large enough to recalibrate the model. */
  canRecalibrate: boolean;
}

export interface SavedMonitoring extends SavedReport {
  options: Pick<MonitorOptions, "frozen" | "by" | "top">;
}

export const lastValidation = defineDerivedSetting("validation", savedValidationSerializer, (db) => ({
  data: dataRevisionSetting.read(db),
}));

/** Without contacts this is the latest batch's number alone, which is how study format 7 hashed it. */
function getListInputs(db: Database) {
  const batchNumber = listBatches(db)[0]?.number;
  const contacts = listContacts(db);
  return contacts.length > 0 ? [batchNumber, contacts] : batchNumber;
}

export const lastMonitoring = defineDerivedSetting("monitoring", savedMonitoringSerializer, (db) => ({
  data: dataRevisionSetting.read(db),
  batch: getListInputs(db),
  models: listRegistryEntries(db).map((entry) => [entry.id, entry.isActive]),
}));
