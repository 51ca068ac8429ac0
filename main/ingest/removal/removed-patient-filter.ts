// Finds the rows of previously removed patients in a staged import, and excludes them.
import type { Database } from "../../storage/study.ts";
import { parseMergerKey } from "../ingest-serializers.ts";
import { stripLeadingZeros } from "../parsing/cell-values.ts";
import { PatientMergers } from "../patient-mergers.ts";
import { getEncounterId, getPatientId, toOptionalString } from "../records/record-fields.ts";
import { REDACTED_FILE_NAME } from "../repositories/import-repository.ts";
import { createRemovalLookup } from "../repositories/removal-repository.ts";
import type { KeyedStagedRow, StagedImport } from "../staging/staged-import.ts";
import { type OtherPatientPredicate, PatientIdSet } from "./patient-id-set.ts";

/** The removed patients who appear in a staged import. */
export interface RemovedPatientMatches {
  /** One for each patient. */
  removalIds: Set<number>;
  ids: PatientIdSet;
  /** The removal of each of `ids.patientIds`. */
  removalIdByPatient: Map<string, number>;
  rows: KeyedStagedRow[];
}

function listStagedPatientIds(staged: StagedImport): string[] {
  const patientIds = new Set(staged.issues.map(({ patientId }) => patientId));
  for (const row of staged.scanRows()) patientIds.add(getPatientId(row)).add(toOptionalString(row.fields.new_id));
  return [...patientIds].filter((patientId) => patientId !== undefined);
}

/** Returns undefined if the study has no removal in effect. */
export function findRemovedPatients(db: Database, staged: StagedImport): RemovedPatientMatches | undefined {
  const findRemoval = createRemovalLookup(db);
  if (!findRemoval) return undefined;
  const removalIds = new Set<number>();
  const ids = new PatientIdSet();
  const removalIdByPatient = new Map<string, number>();
  const addIfRemoved = (target: Set<string>, id: string, removalId: number | undefined) => {
    if (removalId === undefined) return;
    removalIds.add(removalId);
    target.add(id);
  };
  const belongsToOtherPatient: OtherPatientPredicate = (recordType, key) => {
    const rows = staged.rows[recordType].get(key) ?? [];
    return rows.some(({ fields }) => fields.patient_id && !ids.patientIds.has(String(fields.patient_id)));
  };
  const addEncounterIfRemoved = (id: string) => {
    if (!belongsToOtherPatient("stay", id)) addIfRemoved(ids.encounterIds, id, findRemoval("encounter", id));
  };

  const mergers = new PatientMergers(Array.from(staged.rows.merger.keys(), parseMergerKey));
  for (const patientId of listStagedPatientIds(staged)) {
    const removalId = findRemoval("patient", patientId) ?? findRemoval("unpadded", stripLeadingZeros(patientId));
    if (removalId === undefined) continue;
    for (const alias of mergers.getAliases(patientId)) {
      addIfRemoved(ids.patientIds, alias, removalId);
      removalIdByPatient.set(alias, removalId);
    }
  }
  // A row without a patient ID is identified by its encounter, directory or note.
  for (const row of staged.scanRows()) {
    if (row.fields.patient_id || belongsToOtherPatient(row.recordType, row.key)) continue;
    for (const id of [getEncounterId(row), row.fields.folder]) if (typeof id === "string") addEncounterIfRemoved(id);
    if (row.recordType === "note") addIfRemoved(ids.noteIds, row.key, findRemoval("note", row.key));
  }
  // A rejected row or file has no fields, but its encounter ID or path can identify the patient.
  for (const { file, encounterId, row } of staged.issues) {
    const isWholeFile = row === null;
    const pathSegments = isWholeFile ? file.replace(/\.\w+$/, "").split("/") : [];
    for (const id of [encounterId ?? "", ...pathSegments]) {
      if (isWholeFile) addIfRemoved(ids.patientIds, id, findRemoval("patient", id));
      addEncounterIfRemoved(id);
    }
  }
  return { removalIds, removalIdByPatient, ids, rows: ids.collectRows(() => staged.scanRows(), belongsToOtherPatient) };
}

/** Deletes the patients' rows and issues from `staged`, and redacts the file names that identify them. */
export function excludeRemovedPatients(staged: StagedImport, { ids, rows }: RemovedPatientMatches): void {
  for (const row of rows) staged.deleteRow(row);
  staged.issues = staged.issues.filter((issue) => !ids.matchesIssue(issue));
  for (const file of staged.files) if (ids.matchesPath(file.name)) file.name = REDACTED_FILE_NAME;
}
