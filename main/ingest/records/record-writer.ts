import type { Database } from "../../storage/study.ts";
import type { RecordIssue } from "../import-issue.ts";
import type { ChangeCountsByType } from "../import-result.ts";
import type { ImportedRowRepository } from "../repositories/imported-row-repository.ts";
import { createReconciliationIssueWriter } from "../repositories/issue-repository.ts";
import { RecordTable } from "../repositories/record-repository.ts";
import { type ReconcilableRow, reconcileRows } from "./reconcile.ts";
import { formatSubject, mapRecordTypes, type RecordKey, type RecordType } from "./record-fields.ts";

/** Builds records from their imported rows, writes them, and counts the changes. Each record may be written only once. */
export class RecordWriter {
  /** Rejected stays are not counted, although they have records. */
  readonly changeCounts: ChangeCountsByType = mapRecordTypes(() => ({
    added: 0,
    updated: 0,
    unchanged: 0,
    deleted: 0,
  }));
  /** The issues that reconciling the rows has found. */
  readonly issues: RecordIssue[] = [];
  /** The written encounters that are not inpatient stays. */
  nonInpatientCount = 0;
  hasChanges = false;
  readonly #tables: Record<RecordType, RecordTable>;
  readonly #replaceIssues;

  constructor(db: Database) {
    this.#tables = mapRecordTypes((recordType) => new RecordTable(db, recordType));
    this.#replaceIssues = createReconciliationIssueWriter(db);
  }

  /** `rows` are all the record's active rows, in import order. */
  write(recordType: RecordType, key: string, rows: ReconcilableRow[]): void {
    const { record, issues } = reconcileRows(recordType, rows);
    this.#replaceIssues(formatSubject(recordType, key), issues);
    for (const issue of issues) this.issues.push(issue);

    const table = this.#tables[recordType];
    const counts = this.changeCounts[recordType];
    if (record) {
      const change = table.upsert(key, record);
      if (change !== "unchanged") this.hasChanges = true;
      if (record.doubt) return;
      counts[change]++;
      if (record.inpatient === 0) this.nonInpatientCount++;
    } else if (table.delete(key)) {
      this.hasChanges = true;
      counts.deleted++;
    }
  }

  /** Rebuilds the records with these `keys`, which may repeat, from their active rows. */
  rebuild(rowRepository: ImportedRowRepository, keys: RecordKey[]): void {
    const distinctKeys = new Map(
      keys.map((recordKey) => [formatSubject(recordKey.recordType, recordKey.key), recordKey]),
    );
    for (const { recordType, key } of distinctKeys.values())
      this.write(recordType, key, rowRepository.listActive(recordType, key));
  }
}
