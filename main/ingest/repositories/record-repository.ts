// The record tables (note, stay, diagnosis, person, merger), and the table body, which holds each distinct note text once.
import { defineSetting } from "../../storage/setting-repository.ts";
import type { Database } from "../../storage/study.ts";
import { decodeText } from "../../storage/text-encoding.ts";
import type { StoredTextRow } from "../../storage/text-file-repository.ts";
import { readEncodedText, type TextFileWriter } from "../../storage/text-file.ts";
import { customValuesSerializer, dataRevisionSerializer } from "../ingest-serializers.ts";
import {
  type FieldValue,
  getCustomValues,
  RECORD_KEY_COLUMNS,
  type RecordFields,
  type RecordType,
} from "../records/record-fields.ts";
import type { PreparedText } from "../staging/text-encoding.ts";
import { replaceAmbiguousLinks } from "./issue-repository.ts";

/** Incremented by each import, undo or removal that changes a record. Later stages use it to detect stale results. */
export const dataRevisionSetting = defineSetting("revision", dataRevisionSerializer);

export function markDataChanged(db: Database): void {
  dataRevisionSetting.write(db, (dataRevisionSetting.read(db) ?? 0) + 1);
  replaceAmbiguousLinks(db, []);
}

export interface RecordCounts {
  noteCount: number;
  /** Inpatient stays only. */
  stayCount: number;
  /** Merged IDs count once. */
  patientCount: number;
  /** Open import issues. */
  issueCount: number;
}

export function countRecords(db: Database): RecordCounts {
  const counts = db
    .prepare<[], Omit<RecordCounts, "issueCount">>(
      `SELECT
         (SELECT count(*) FROM note) AS noteCount,
         (SELECT count(*) FROM stay WHERE inpatient) AS stayCount,
         (SELECT count(patient_id) FROM (
           SELECT patient_id FROM note UNION SELECT patient_id FROM stay
           UNION SELECT new_id FROM merger EXCEPT SELECT old_id FROM merger
         )) AS patientCount`,
    )
    .get()!;
  return { ...counts, issueCount: countOpenIssues(db) };
}

export function countOpenIssues(db: Database): number {
  return db.prepare<[], number>("SELECT count(*) FROM problem").pluck().get()!;
}

export function hasRecords(db: Database, recordType: RecordType): boolean {
  return db.prepare(`SELECT 1 FROM ${recordType} LIMIT 1`).get() !== undefined;
}

/** The JSON column that holds the values of a record's custom columns. */
const CUSTOM_VALUES_COLUMN = "own";

/** One record table. Each key may be written once per instance, because an initially empty table is never read. */
export class RecordTable {
  readonly #keyColumn: string;
  readonly #columns: string[];
  /** Rows are copied from this, because adding as many properties one by one makes V8 use a slow dictionary. */
  readonly #nullRow: Record<string, FieldValue>;
  readonly #wasEmpty: boolean;
  readonly #select;
  readonly #replace;
  readonly #delete;

  constructor(db: Database, recordType: RecordType) {
    this.#keyColumn = RECORD_KEY_COLUMNS[recordType];
    this.#select = db
      .prepare<{ key: string }, FieldValue[]>(`SELECT * FROM ${recordType} WHERE ${this.#keyColumn} = :key`)
      .raw();
    this.#columns = this.#select.columns().map(({ name }) => name);
    this.#nullRow = Object.fromEntries(this.#columns.map((column) => [column, null]));
    const parameters = this.#columns.map((column) => `:${column}`);
    this.#replace = db.prepare(`REPLACE INTO ${recordType} (${this.#columns.join()}) VALUES (${parameters.join()})`);
    this.#delete = db.prepare(`DELETE FROM ${recordType} WHERE ${this.#keyColumn} = :key`);
    this.#wasEmpty = !hasRecords(db, recordType);
  }

  #toRow(key: string, record: RecordFields): Record<string, FieldValue> {
    const row = { ...this.#nullRow };
    for (const column in record) if (column in row) row[column] = record[column] ?? null;
    row[this.#keyColumn] = key;
    const customValues = CUSTOM_VALUES_COLUMN in row && getCustomValues(record);
    if (customValues) row[CUSTOM_VALUES_COLUMN] = JSON.stringify(customValuesSerializer.serialize(customValues));
    return row;
  }

  find(key: string): RecordFields | undefined {
    const storedValues = this.#wasEmpty ? undefined : this.#select.get({ key });
    return storedValues && Object.fromEntries(this.#columns.map((column, index) => [column, storedValues[index]]));
  }

  /** Inserts or updates the record, and returns which it did. */
  upsert(key: string, record: RecordFields): "added" | "updated" | "unchanged" {
    const storedValues = this.#wasEmpty ? undefined : this.#select.get({ key });
    const row = this.#toRow(key, record);
    if (storedValues && this.#columns.every((column, index) => row[column] === storedValues[index])) return "unchanged";
    this.#replace.run(row);
    return storedValues ? "updated" : "added";
  }

  /** Returns whether the record existed. */
  delete(key: string): boolean {
    return !this.#wasEmpty && this.#delete.run({ key }).changes > 0;
  }
}

export function createNoteExistsPredicate(db: Database): (noteId: string) => boolean {
  const select = db.prepare("SELECT 1 FROM note WHERE note_id = :noteId");
  return (noteId) => select.get({ noteId }) !== undefined;
}

export interface NoteMetadata {
  textId: number;
  filed: string | null;
  type: string | null;
}

export function findNoteMetadata(db: Database, noteId: string): NoteMetadata | undefined {
  return db
    .prepare<{ noteId: string }, NoteMetadata>(
      "SELECT body_id AS textId, filed, type FROM note WHERE note_id = :noteId",
    )
    .get({ noteId });
}

export interface StoredText {
  /** Its `body.id`. */
  id: number;
  /** In UTF-16 code units. */
  length: number;
  /** The first 8 bytes of its SHA-256, in hex. */
  hashPrefix: string;
}

/**
 * Returns a function that stores a text, unless the study already has it. Without `textFile`, the text is stored in its row.
 * With it, a stored copy that can no longer be read is replaced.
 */
export function createTextWriter(
  db: Database,
  textFile?: TextFileWriter,
): (text: PreparedText, length: number) => StoredText {
  const select = db.prepare<{ hash: Buffer }, StoredTextRow>(
    "SELECT id AS bodyId, packed AS stored FROM body WHERE digest = :hash",
  );
  const insert = db.prepare("INSERT INTO body (digest, packed) VALUES (:hash, :value)");
  return ({ hash, record }, length) => {
    const row = select.get({ hash });
    if (row) textFile?.repairIfDamaged(row, record);
    const id = row?.bodyId ?? Number(insert.run({ hash, value: textFile?.append(record) ?? record }).lastInsertRowid);
    return { id, length, hashPrefix: hash.toString("hex", 0, 8) };
  };
}

/** Returns a function that reads a text without decoding it, for `decodeText` on another thread. */
export function createEncodedTextReader(db: Database): (textId: number) => Buffer {
  const select = db.prepare<{ textId: number }, Buffer>("SELECT packed FROM body WHERE id = :textId").pluck();
  return (textId) => readEncodedText(db, select.get({ textId })!);
}

/** Returns a function that reads a text. It is faster than the view body_text, which encodes each text again for SQLite. */
export function createTextReader(db: Database): (textId: number) => string {
  const readEncoded = createEncodedTextReader(db);
  return (textId) => decodeText(readEncoded(textId));
}

/** Returns a function that, given a text ID in `otherDb`, lists the notes in `studyDb` that have the same text. */
export function createSameTextFinder(studyDb: Database, otherDb: Database): (textId: number) => string[] {
  const selectHash = otherDb.prepare<{ textId: number }, Buffer>("SELECT digest FROM body WHERE id = :textId").pluck();
  const selectNoteIds = studyDb
    .prepare<{ hash: Buffer | undefined }, string>(
      "SELECT note_id FROM note WHERE body_id = (SELECT id FROM body WHERE digest = :hash)",
    )
    .pluck();
  return (textId) => selectNoteIds.all({ hash: selectHash.get({ textId }) });
}

/**
 * Deletes the texts that no imported row refers to, and by cascade everything derived from them. The texts of replaced and
 * undone rows are kept, because those rows can become active again.
 */
export function deleteUnreferencedTexts(db: Database): void {
  // Scanning the index avoids paging through the texts.
  db.exec(`
    WITH referenced AS MATERIALIZED (SELECT body_id FROM imported_row WHERE target = 'note')
    DELETE FROM body WHERE id IN (
      SELECT id FROM body INDEXED BY sqlite_autoindex_body_1 EXCEPT SELECT body_id FROM referenced
      EXCEPT SELECT body_id FROM cut_body WHERE source_id IN referenced)`);
}
