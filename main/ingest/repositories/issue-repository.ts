// The tables set_aside (every import issue) and mended (the resolved ones), and the view problem (the open ones).
import type { Database } from "../../storage/study.ts";
import type { ImportIssue, RecordIssue } from "../import-issue.ts";

export interface StoredImportIssue extends ImportIssue {
  id: number;
  subject: string | null;
  patientId: string | null;
  encounterId: string | null;
  fileId: number | null;
  /** Null for an issue that was found by reconciling rows or by linking notes to stays. */
  importNumber: number | null;
}

const NO_LIMIT = -1;

/** Returns the unresolved issues, ordered by file and row. */
export function listOpenIssues(db: Database, offset = 0, limit = NO_LIMIT): IterableIterator<ImportIssue> {
  return db
    .prepare<{ limit: number; offset: number }, ImportIssue>(
      "SELECT file, row, kind, reason FROM problem ORDER BY file, row LIMIT :limit OFFSET :offset",
    )
    .iterate({ limit, offset });
}

/** Returns every issue, including resolved ones. */
export function listAllIssues(db: Database): StoredImportIssue[] {
  return db
    .prepare<[], StoredImportIssue>(
      `SELECT id, file, row, kind, reason, subject, patient AS patientId, encounter AS encounterId, file_id AS fileId,
         import AS importNumber
       FROM set_aside`,
    )
    .all();
}

/** Returns a function that inserts an issue. */
export function createIssueWriter(db: Database): (issue: RecordIssue, importNumber?: number, fileId?: number) => void {
  const insert = db.prepare(
    `INSERT INTO set_aside (file, row, kind, reason, subject, patient, encounter, file_id, import)
     VALUES (:file, :row, :kind, :reason, :subject, :patientId, :encounterId, :fileId, :importNumber)`,
  );
  return ({ file, row, kind, reason, subject, patientId, encounterId }, importNumber, fileId) => {
    insert.run({ file, row, kind, reason, subject, patientId, encounterId, fileId, importNumber });
  };
}

/** Returns a function that replaces the issues that were found by reconciling one record's rows. */
export function createReconciliationIssueWriter(db: Database): (subject: string, issues: RecordIssue[]) => void {
  const subjectsWithIssues = new Set(db.prepare("SELECT subject FROM set_aside WHERE import IS NULL").pluck().all());
  const deleteBySubject = db.prepare("DELETE FROM set_aside WHERE import IS NULL AND subject = :subject");
  const insertIssue = createIssueWriter(db);
  return (subject, issues) => {
    if (subjectsWithIssues.has(subject)) deleteBySubject.run({ subject });
    for (const issue of issues) insertIssue({ ...issue, subject });
    if (issues.length > 0) subjectsWithIssues.add(subject);
  };
}

/** Replaces the issues about notes that match several stays. Building the cohort finds them, and a data change clears them. */
export function replaceAmbiguousLinks(db: Database, links: { noteId: string; reason: string }[]): void {
  db.exec("DELETE FROM set_aside WHERE import IS NULL AND subject IS NULL");
  const insertIssue = createIssueWriter(db);
  for (const { noteId, reason } of links)
    insertIssue({ file: `note ${noteId}`, row: null, kind: "ambiguous link", reason });
}

export function markIssuesResolved(db: Database, issues: StoredImportIssue[], importNumber: number): void {
  const insert = db.prepare("INSERT INTO mended (id, import) VALUES (:id, :importNumber)");
  for (const { id } of issues) insert.run({ id, importNumber });
}

/** Deletes the issues of import `importNumber`, and reopens those that it resolved. */
export function revertImportIssues(db: Database, importNumber: number): void {
  db.prepare("DELETE FROM mended WHERE import = :importNumber").run({ importNumber });
  db.prepare("DELETE FROM set_aside WHERE import = :importNumber").run({ importNumber });
}

export function deleteIssues(db: Database, issues: StoredImportIssue[]): void {
  const deleteById = db.prepare("DELETE FROM set_aside WHERE id = :id");
  for (const { id } of issues) deleteById.run({ id });
}
