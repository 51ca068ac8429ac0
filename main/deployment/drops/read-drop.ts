// Converts the records of a staging database to those of a drop.
import { formatMergerKey, parseMergerKey, parseStayCandidates } from "../../ingest/ingest-serializers.ts";
import { type RecordFields, toOptionalString } from "../../ingest/records/record-fields.ts";
import { loadImportedFiles } from "../../ingest/repositories/import-repository.ts";
import { ImportedRowRepository } from "../../ingest/repositories/imported-row-repository.ts";
import type { Database } from "../../storage/study.ts";
import { type DropRecord, HISTORY_RECORD_TYPES, type HistoryRecordType } from "./drop-record.ts";
import { loadRecords } from "./record-table-repository.ts";

/** Returns the ids of the patients whom the record names. A merger names two, and a rejected stay each of its candidates. */
export function listNamedPatients({ recordType, key, patientId, fields }: DropRecord): string[] {
  if (recordType === "merger") return parseMergerKey(key);
  const candidatesJson = toOptionalString(fields?.doubt);
  const candidateIds = candidatesJson ? parseStayCandidates(candidatesJson).map(([id]) => id) : [];
  return [patientId, ...candidateIds].filter((id) => id !== null);
}

/** Returns the stays, diagnoses, patients and mergers in `stagingDb`, and a deletion for each that the files mark as deleted. */
export function readStagedRecords(
  stagingDb: Database,
  findPatient: (encounterId: string) => string | null,
): DropRecord[] {
  const importedRows = [...new ImportedRowRepository(stagingDb, loadImportedFiles(stagingDb)).scan()];
  const deletedRows = importedRows.filter(({ fields }) => fields.deleted || fields.withdrawn);
  function toRecord(recordType: HistoryRecordType, key: string, fields: RecordFields | null): DropRecord {
    const record = { recordType, key, fields, patientId: toOptionalString(fields?.patient_id) ?? null };
    const isEncounter = recordType === "stay" || recordType === "diagnosis";
    record.patientId ??= (isEncounter ? findPatient(key) : null) ?? listNamedPatients(record)[0] ?? null;
    return record;
  }
  const records = HISTORY_RECORD_TYPES.flatMap((recordType) => {
    const deletions = deletedRows.filter((row) => row.recordType === recordType).map(({ key }) => [key, null] as const);
    const fieldsByKey = new Map<string, RecordFields | null>([...deletions, ...loadRecords(stagingDb, recordType)]);
    return Array.from(fieldsByKey, ([key, fields]) => toRecord(recordType, key, fields));
  });
  // A record of no known patient is in nobody's history, and removing a patient could not find it.
  return records.filter(({ patientId }) => patientId !== null);
}

/** Returns `record` with `toStudyId` applied to its patient ids. */
export function mapPatientIds(record: DropRecord, toStudyId: (patientId: string) => string): DropRecord {
  const { recordType, key, fields } = record;
  const patientId = record.patientId && toStudyId(record.patientId);
  if (recordType === "person") return { ...record, patientId, key: toStudyId(key) };
  if (recordType !== "merger")
    return { ...record, patientId, fields: fields?.patient_id ? { ...fields, patient_id: patientId } : fields };
  const [oldId, newId] = parseMergerKey(key).map(toStudyId) as [string, string];
  return {
    recordType,
    patientId,
    key: formatMergerKey(oldId, newId),
    fields: fields && { old_id: oldId, new_id: newId },
  };
}
