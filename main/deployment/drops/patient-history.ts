// Joins the study's imported records with those of its drops, as if the drops had been imported too.
import type { UnresolvedEncounter } from "../../cohort/labels.ts";
import {
  listEmergencyVisits,
  listInpatientStays,
  listUnresolvedEncounters,
} from "../../cohort/source-record-repository.ts";
import { parseMergerKey } from "../../ingest/ingest-serializers.ts";
import { PatientMergers } from "../../ingest/patient-mergers.ts";
import { formatSubject, type RecordFields } from "../../ingest/records/record-fields.ts";
import { loadImportedFiles } from "../../ingest/repositories/import-repository.ts";
import { ImportedRowRepository } from "../../ingest/repositories/imported-row-repository.ts";
import { RecordTable } from "../../ingest/repositories/record-repository.ts";
import { createMemoryDatabase } from "../../storage/database.ts";
import type { Database } from "../../storage/study.ts";
import type { EncounterHistory } from "../inference.ts";
import { type HistoryRecordType, mergeVersions, type NewDrop, type RecordVersion } from "./drop-record.ts";
import { createDropRecordReader, listDropRecordKeys, listDrops, type StoredDrop } from "./drop-repository.ts";
import { createRecordReader, listEncounterKeys, loadRecords } from "./record-table-repository.ts";

export interface PatientHistories extends EncounterHistory {
  unresolvedEncounters: UnresolvedEncounter[];
}

const NO_DROP: NewDrop = { records: [], ranges: [] };

/** Reads the current version of records. It never writes to `db`. */
export class HistoryReader {
  /** Of the imports and the drops together. */
  readonly mergers: PatientMergers;
  readonly #db: Database;
  readonly #newDrop: NewDrop;
  readonly #newRecords: Map<string, RecordFields | null>;
  readonly #drops: Map<number, StoredDrop>;
  readonly #importedRows: ImportedRowRepository;
  readonly #mergerKeys: string[];
  readonly #importedRecordReaders = new Map<HistoryRecordType, ReturnType<typeof createRecordReader>>();
  readonly #readDropRecords: ReturnType<typeof createDropRecordReader>;

  /** `newDrop` counts as the latest drop, in place of the one that it corrects. */
  constructor(db: Database, newDrop = NO_DROP) {
    this.#db = db;
    this.#newDrop = newDrop;
    this.#newRecords = new Map(
      newDrop.records.map((record) => [formatSubject(record.recordType, record.key), record.fields]),
    );
    this.#drops = new Map(listDrops(db).map((drop) => [drop.number, drop]));
    if (newDrop.correctedNumber !== undefined) this.#drops.delete(newDrop.correctedNumber);
    this.#importedRows = new ImportedRowRepository(db, loadImportedFiles(db));
    this.#readDropRecords = createDropRecordReader(db);
    const mergerKeys = [
      ...loadRecords(db, "merger").keys(),
      ...listDropRecordKeys(db, "merger"),
      ...this.#listNewKeys("merger"),
    ];
    this.#mergerKeys = [...new Set(mergerKeys)].filter((key) => this.#readRecord("merger", key));
    this.mergers = new PatientMergers(this.#mergerKeys.map(parseMergerKey));
  }

  #listNewKeys(recordType: HistoryRecordType): string[] {
    return this.#newDrop.records.filter((record) => record.recordType === recordType).map(({ key }) => key);
  }

  /** Returns the versions in the study and in its stored drops, in order of arrival. */
  #listStoredVersions(recordType: HistoryRecordType, key: string): RecordVersion[] {
    const readImported = this.#importedRecordReaders.getOrInsertComputed(recordType, () =>
      createRecordReader(this.#db, recordType),
    );
    const importedFields = readImported(key) ?? null;
    const dropVersions = this.#readDropRecords(recordType, key).flatMap(({ dropNumber, fields }) => {
      const drop = this.#drops.get(dropNumber);
      return drop ? [{ fields, lastDay: drop.ranges.at(-1)?.lastDay, lastImportNumber: drop.lastImportNumber }] : [];
    });
    if (dropVersions.length === 0) return [{ fields: importedFields }];
    const importNumber = this.#importedRows.listActive(recordType, key).at(-1)?.origin.importNumber ?? 0;
    const earlierCount = dropVersions.filter(({ lastImportNumber }) => lastImportNumber < importNumber).length;
    return [...dropVersions.slice(0, earlierCount), { fields: importedFields }, ...dropVersions.slice(earlierCount)];
  }

  #readRecord(recordType: HistoryRecordType, key: string): RecordFields | null {
    const versions = this.#listStoredVersions(recordType, key);
    const newFields = this.#newRecords.get(formatSubject(recordType, key));
    if (newFields !== undefined) versions.push({ fields: newFields, lastDay: this.#newDrop.ranges.at(-1)?.lastDay });
    return mergeVersions(versions);
  }

  /** Whether an import or a stored drop has the stay's discharge. */
  hasStoredDischarge(encounterId: string): boolean {
    return Boolean(mergeVersions(this.#listStoredVersions("stay", encounterId))?.discharged);
  }

  /** Whether a stored drop remains besides the new one. */
  get hasStoredDrops(): boolean {
    return this.#drops.size > 0;
  }

  /**
   * Returns every encounter of `patientIds` and of the new drop, under the surviving patient ids.
   * `includesRejected` adds the rejected stays that name no one patient, which costs a scan of the study's stays.
   */
  readHistories(patientIds: Iterable<string>, { includesRejected = false } = {}): PatientHistories {
    const aliases = [...new Set([...patientIds].flatMap((id) => this.mergers.getAliases(id)))];
    const encounterIds = new Set([
      ...listEncounterKeys(this.#db, aliases, includesRejected),
      ...listDropRecordKeys(this.#db, "stay", aliases),
      ...this.#listNewKeys("stay"),
    ]);
    const keysByType: [HistoryRecordType, Iterable<string>][] = [
      ["stay", encounterIds],
      ["diagnosis", encounterIds],
      ["person", aliases],
      ["merger", this.#mergerKeys],
    ];
    // The cohort's own queries then join the records, so that a stay reads the same as in training.
    using resources = new DisposableStack();
    const historyDb = resources.adopt(createMemoryDatabase(), (database) => void database.close());
    historyDb.transaction(() => {
      for (const [recordType, keys] of keysByType) {
        const table = new RecordTable(historyDb, recordType);
        for (const key of keys) {
          const fields = this.#readRecord(recordType, key);
          if (fields) table.upsert(key, fields);
        }
      }
    })();
    return {
      stays: listInpatientStays(historyDb),
      emergencyVisits: listEmergencyVisits(historyDb),
      unresolvedEncounters: listUnresolvedEncounters(historyDb).unresolvedEncounters,
    };
  }
}

/** Returns the ids of the patient that imports and drops together know, and the patient's encounters in the drops. */
export function listDroppedPatientIds(
  db: Database,
  patientId: string,
): { patientIds: string[]; encounterIds: string[] } {
  const patientIds = new HistoryReader(db).mergers.getAliases(patientId);
  return { patientIds, encounterIds: listDropRecordKeys(db, "stay", patientIds) };
}
