// The tables import and imported_file.
import { UserError } from "../../lib/errors.ts";
import type { Database } from "../../storage/study.ts";
import { columnNamesSerializer, unmappedColumnsSerializer } from "../ingest-serializers.ts";
import type { RowOrigin } from "../records/record-fields.ts";
import type { StagedFile } from "../staging/staged-import.ts";

export type UnmappedColumn = [column: string, importNumber: number];

export interface ImportedFile extends RowOrigin {
  id: number;
  importNumber: number;
  /** Null for documents, and for data that predates the import history. */
  header: string[] | null;
  fingerprint: string | null;
  /** The record fields that its rows have. */
  columns: string[];
  rowCount: number;
  /** Columns that later imports unmapped, each with that import's number. */
  unmappedColumns: UnmappedColumn[];
  /** When its import was undone, in ISO 8601. */
  undoneAt: string | null;
}

export interface ImportSummary {
  importNumber: number;
  /** In ISO 8601, as is `undoneAt`. */
  importedAt: string;
  undoneAt: string | null;
  files: { name: string; role: string; rowCount: number }[];
}

type ImportedFileRow = Omit<ImportedFile, "header" | "columns" | "unmappedColumns"> & {
  header: string | null;
  columns: string;
  unmappedColumns: string;
};

/** Replaces the name of a file that was named after a removed patient. */
export const REDACTED_FILE_NAME = "(name removed)";

/** An import holds its rows in memory and writes them in key order, so it needs few cached pages. */
const IMPORT_CACHE_KIB = 12_000;

/** A write transaction with a small page cache. Disposal rolls it back unless it was committed, and restores the cache size. */
export class ImportTransaction implements Disposable {
  readonly #db: Database;
  readonly #previousCacheSize: number;

  constructor(db: Database) {
    this.#db = db;
    this.#previousCacheSize = Number(db.pragma("cache_size", { simple: true }));
    db.exec("BEGIN IMMEDIATE");
    db.pragma(`cache_size = -${IMPORT_CACHE_KIB}`);
  }

  commit(): void {
    this.#db.exec("COMMIT");
  }

  [Symbol.dispose](): void {
    if (this.#db.inTransaction) this.#db.exec("ROLLBACK");
    this.#db.pragma(`cache_size = ${this.#previousCacheSize}`);
  }
}

/** Returns every file by ID, including those of undone imports. */
export function loadImportedFiles(db: Database): Map<number, ImportedFile> {
  const rows = db
    .prepare<[], ImportedFileRow>(
      `SELECT id, import AS importNumber, name, role, header, fingerprint, columns, rows AS rowCount,
         unmapped AS unmappedColumns, undone AS undoneAt
       FROM imported_file JOIN import ON number = import ORDER BY id`,
    )
    .all();
  const files = rows.map((row): ImportedFile => ({
    ...row,
    header: row.header === null ? null : columnNamesSerializer.deserialize(JSON.parse(row.header)),
    columns: columnNamesSerializer.deserialize(JSON.parse(row.columns)),
    unmappedColumns: unmappedColumnsSerializer.deserialize(JSON.parse(row.unmappedColumns)),
  }));
  return new Map(files.map((file) => [file.id, file]));
}

/** Returns the imports, latest first, with their non-empty files. */
export function listImports(db: Database): ImportSummary[] {
  const filesByImport = Map.groupBy(loadImportedFiles(db).values(), ({ importNumber }) => importNumber);
  return db
    .prepare<[], Omit<ImportSummary, "files">>(
      "SELECT number AS importNumber, at AS importedAt, undone AS undoneAt FROM import ORDER BY number DESC",
    )
    .all()
    .map((summary) => ({
      ...summary,
      files: (filesByImport.get(summary.importNumber) ?? [])
        .filter(({ rowCount }) => rowCount > 0)
        .map(({ name, role, rowCount }) => ({ name, role, rowCount })),
    }));
}

/** Inserts an import with the files in `rowCounts`. */
export function insertImport(
  db: Database,
  rowCounts: Map<StagedFile, number>,
): { importNumber: number; fileIds: Map<StagedFile, number> } {
  const importedAt = new Date().toISOString();
  const importNumber = Number(
    db.prepare("INSERT INTO import (at) VALUES (:importedAt)").run({ importedAt }).lastInsertRowid,
  );
  const insertFile = db.prepare(
    `INSERT INTO imported_file (import, name, role, header, fingerprint, columns, rows)
     VALUES (:importNumber, :name, :role, :header, :fingerprint, :columns, :rowCount)`,
  );
  const fileIds = new Map<StagedFile, number>();
  for (const [file, rowCount] of rowCounts) {
    const { lastInsertRowid } = insertFile.run({
      importNumber,
      name: file.name,
      role: file.role,
      header: file.header && JSON.stringify(columnNamesSerializer.serialize(file.header)),
      fingerprint: file.fingerprint,
      columns: JSON.stringify(columnNamesSerializer.serialize([...file.columns])),
      rowCount,
    });
    fileIds.set(file, Number(lastInsertRowid));
  }
  return { importNumber, fileIds };
}

export function setUnmappedColumns(db: Database, fileId: number, unmappedColumns: UnmappedColumn[]): void {
  const unmapped = JSON.stringify(unmappedColumnsSerializer.serialize(unmappedColumns));
  db.prepare("UPDATE imported_file SET unmapped = :unmapped WHERE id = :fileId").run({ unmapped, fileId });
}

/** Throws a UserError if the import does not exist or is already undone. */
export function markImportUndone(db: Database, importNumber: number): void {
  const undoneAt = db
    .prepare<{ importNumber: number }, string | null>("SELECT undone FROM import WHERE number = :importNumber")
    .pluck()
    .get({ importNumber });
  if (undoneAt === undefined)
    throw new UserError("not_found", `The study has no import ${importNumber}. \`triptych imports\` lists them.`);
  if (undoneAt)
    throw new UserError(
      "failed_precondition",
      `Import ${importNumber} is already undone. To restore its rows, import its files again.`,
    );
  db.prepare("UPDATE import SET undone = :now WHERE number = :importNumber").run({
    now: new Date().toISOString(),
    importNumber,
  });
}

export function redactFileNames(db: Database, files: ImportedFile[]): void {
  const update = db.prepare("UPDATE imported_file SET name = :name WHERE id = :id");
  for (const { id } of files) update.run({ name: REDACTED_FILE_NAME, id });
}
