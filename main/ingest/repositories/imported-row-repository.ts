// The table imported_row: the rows of every imported file, from which the study's records are built.
import type { Database } from "../../storage/study.ts";
import { recordFieldsSerializer } from "../ingest-serializers.ts";
import type { ImportedRow, RecordKey, RecordType } from "../records/record-fields.ts";
import type { ImportedFile } from "./import-repository.ts";

export interface StoredImportedRow extends ImportedRow<ImportedFile>, RecordKey {
  /** Its index among one import's rows with the same key. */
  sequenceNumber: number;
  /** The number of the import that dropped it. */
  droppedBy: number | null;
}

type RowTuple = [
  recordType: RecordType,
  key: string,
  fileId: number,
  sequenceNumber: number,
  /** Null if it equals the file's name. */
  documentName: string | null,
  row: number | null,
  fieldsJson: string,
  droppedBy: number | null,
];

const SELECT_ROWS = "SELECT target, key, file_id, seq, document, row, entry, dropped_by FROM imported_row";
const PRIMARY_KEY_CONDITION = "target = :recordType AND key = :key AND file_id = :fileId AND seq = :sequenceNumber";

function getPrimaryKey({ recordType, key, origin, sequenceNumber }: StoredImportedRow) {
  return { recordType, key, fileId: origin.id, sequenceNumber };
}

export class ImportedRowRepository {
  readonly #db: Database;
  readonly #files: Map<number, ImportedFile>;
  readonly #insert;
  readonly #selectByKey;
  readonly #markDropped;
  readonly #delete;

  /** `files` must hold every imported file by ID. */
  constructor(db: Database, files: Map<number, ImportedFile>) {
    this.#db = db;
    this.#files = files;
    this.#insert = db.prepare(
      `INSERT INTO imported_row (target, key, file_id, seq, document, row, entry, body_id)
       VALUES (:recordType, :key, :fileId, :sequenceNumber, :documentName, :row, :fieldsJson, :textId)`,
    );
    this.#selectByKey = db
      .prepare<RecordKey, RowTuple>(`${SELECT_ROWS} WHERE target = :recordType AND key = :key AND dropped_by IS NULL`)
      .raw();
    this.#markDropped = db.prepare(`UPDATE imported_row SET dropped_by = :importNumber WHERE ${PRIMARY_KEY_CONDITION}`);
    this.#delete = db.prepare(`DELETE FROM imported_row WHERE ${PRIMARY_KEY_CONDITION}`);
  }

  #parseRow([
    recordType,
    key,
    fileId,
    sequenceNumber,
    documentName,
    row,
    fieldsJson,
    droppedBy,
  ]: RowTuple): StoredImportedRow {
    const origin = this.#files.get(fileId)!;
    const fields = recordFieldsSerializer.deserialize(JSON.parse(fieldsJson));
    return { recordType, key, origin, sequenceNumber, file: documentName ?? origin.name, row, fields, droppedBy };
  }

  /** Inserts all of one import's rows for one record. */
  insert(recordType: RecordType, key: string, rows: ImportedRow<ImportedFile>[]): void {
    for (const [sequenceNumber, { origin, file, row, fields }] of rows.entries()) {
      this.#insert.run({
        recordType,
        key,
        fileId: origin.id,
        sequenceNumber,
        documentName: file === origin.name ? null : file,
        row,
        fieldsJson: JSON.stringify(recordFieldsSerializer.serialize(fields)),
        textId: fields.body_id ?? null,
      });
    }
  }

  /** Returns a record's rows that are neither dropped nor undone, earliest first, without their unmapped columns. */
  listActive(recordType: RecordType, key: string): StoredImportedRow[] {
    const rows = this.#selectByKey.all({ recordType, key }).map((tuple) => this.#parseRow(tuple));
    for (const { origin, fields } of rows) for (const [column] of origin.unmappedColumns) delete fields[column];
    return rows.filter(({ origin }) => !origin.undoneAt);
  }

  /** Yields all rows, or those of `files`, in primary key order, including inactive ones. The caller must not write during the iteration. */
  *scan(files?: ImportedFile[]): Generator<StoredImportedRow> {
    if (files?.length === 0) return;
    const select = this.#db.prepare<{ fileIds: string | null }, RowTuple>(
      `${SELECT_ROWS} WHERE :fileIds IS NULL OR file_id IN (SELECT value FROM json_each(:fileIds))`,
    );
    const fileIds = files ? JSON.stringify(files.map(({ id }) => id)) : null;
    for (const tuple of select.raw().iterate({ fileIds })) yield this.#parseRow(tuple);
  }

  markDropped(row: StoredImportedRow, importNumber: number): void {
    this.#markDropped.run({ ...getPrimaryKey(row), importNumber });
  }

  /** Reactivates the rows that import `importNumber` dropped, and returns their keys. */
  restoreDropped(importNumber: number): RecordKey[] {
    return this.#db
      .prepare<{ importNumber: number }, RecordKey>(
        "UPDATE imported_row SET dropped_by = NULL WHERE dropped_by = :importNumber RETURNING target AS recordType, key",
      )
      .all({ importNumber });
  }

  delete(row: StoredImportedRow): void {
    this.#delete.run(getPrimaryKey(row));
  }
}
