import type { Database } from "../../storage/study.ts";
import {
  formatSourceLocation,
  type ImportIssue,
  type RecordIssue,
  RecordRejectedError,
  type SourceLocation,
} from "../import-issue.ts";
import type { NoteRowType } from "../import-options.ts";
import type { ImportNotice } from "../import-result.ts";
import { isWithdrawnStatus } from "../mapping/code-meanings.ts";
import { parseNoteText } from "../parsing/note-text.ts";
import {
  type FieldValue,
  findConflictingColumns,
  formatSubject,
  type ImportedRow,
  type KeyedFields,
  mapRecordTypes,
  mergeFields,
  RECORD_TYPES,
  type RecordType,
  type RowOrigin,
  toOptionalString,
} from "../records/record-fields.ts";
import { createNoteExistsPredicate, createTextReader, type StoredText } from "../repositories/record-repository.ts";
import { listCandidateNoteIds } from "../sources/document-ids.ts";
import { NoteSegmentStore } from "./note-segments.ts";
import type { NoteTextQueue } from "./note-text-queue.ts";
import { createTruncationRejection, type TruncatedNotes, TruncationDetector } from "./truncation.ts";

export interface StagedFile extends RowOrigin {
  /** Null for documents. */
  header: string[] | null;
  /** A hash of its size, header and first rows, which does not depend on its mapping. */
  fingerprint: string | null;
  /** The record fields that its rows have. */
  columns: Set<string>;
  /** The inferred fields that the user's mapping omits; undefined if the user gave no mapping. */
  unmappedFields?: string[];
  /** How its notes are split across rows, if the mapping or the file states that. */
  noteRows?: NoteRowType;
  noteWidth?: number;
}

export type StagedRow = ImportedRow<StagedFile>;

/** A view of a staged row with its key. `fields` is the row's own object. */
export interface KeyedStagedRow extends KeyedFields {
  origin: StagedFile;
}

export interface StagedIssue extends RecordIssue {
  origin?: StagedFile;
}

const WITHDRAWN_ROW = new RecordRejectedError(
  "withdrawn",
  "The row is marked as deleted, withdrawn or entered in error, so it does not count.",
);

/** Everything that one import has read. Note texts are stored at once; the rows stay in memory until every file is read. */
export class StagedImport {
  /** By record type and key, in the order of reading. */
  readonly rows = mapRecordTypes(() => new Map<string, StagedRow[]>());
  readonly files: StagedFile[] = [];
  issues: StagedIssue[] = [];
  /** The IDs of the patients whose date of birth has a two-digit year. */
  readonly twoDigitBirthYearPatients = new Set<FieldValue | undefined>();
  /** The note ID that each of the import's files would have as a document. */
  readonly documentNoteIds: Set<string>;
  readonly noteSegments: NoteSegmentStore;
  readonly truncation = new TruncationDetector();
  readonly textQueue: NoteTextQueue;

  readonly #noticesByJson = new Map<string, ImportNotice>();
  readonly #readText: (textId: number) => string;
  readonly #isNoteInStudy: (noteId: string) => boolean;
  #documentsFile: StagedFile | undefined;

  constructor(db: Database, documentNoteIds: string[], textQueue: NoteTextQueue) {
    this.documentNoteIds = new Set(documentNoteIds);
    this.noteSegments = new NoteSegmentStore(db);
    this.textQueue = textQueue;
    this.#readText = createTextReader(db);
    this.#isNoteInStudy = createNoteExistsPredicate(db);
  }

  get notices(): ImportNotice[] {
    return [...this.#noticesByJson.values()];
  }

  /** Ignores a duplicate, because tables with the same header give the same notices. */
  addNotice(notice: ImportNotice): void {
    this.#noticesByJson.set(JSON.stringify(notice), notice);
  }

  addFile(file: Omit<StagedFile, "columns">): StagedFile {
    const stagedFile = { ...file, columns: new Set<string>() };
    this.files.push(stagedFile);
    return stagedFile;
  }

  /** Returns the one file that represents all of the import's documents. It is named after the first document's top directory. */
  getDocumentsFile(documentPath: string): StagedFile {
    this.#documentsFile ??= this.addFile({
      name: documentPath.split("/")[0]!,
      role: "notes",
      header: null,
      fingerprint: null,
    });
    return this.#documentsFile;
  }

  reject(
    { file, row }: SourceLocation,
    { kind, message }: RecordRejectedError,
    references: Omit<StagedIssue, keyof ImportIssue>,
  ): void {
    this.issues.push({ ...references, file, row, kind, reason: message });
  }

  #rejectRow(recordType: RecordType, key: string, row: StagedRow, rejection: RecordRejectedError): void {
    this.reject(row, rejection, {
      origin: row.origin,
      subject: formatSubject(recordType, key),
      patientId: toOptionalString(row.fields.patient_id),
      encounterId: toOptionalString(row.fields.encounter_id),
    });
  }

  /** Adds the row, or merges it into the record's previous row if that is from the same file and does not conflict. */
  addRow(recordType: RecordType, key: string, row: StagedRow): void {
    for (const column in row.fields) row.origin.columns.add(column);
    const recordRows = this.rows[recordType].get(key);
    if (!recordRows) {
      this.rows[recordType].set(key, [row]);
      return;
    }
    const previous = recordRows.at(-1);
    const canMerge =
      previous?.origin === row.origin &&
      previous.fields.deleted === row.fields.deleted &&
      findConflictingColumns(previous.fields, row.fields).length === 0;
    if (canMerge) mergeFields(previous.fields, row.fields);
    else recordRows.push(row);
  }

  /** Rejects a row that is marked as deleted, and adds a tombstone that overrides earlier imports' rows with its key. */
  addDeletion(recordType: RecordType, key: string, row: StagedRow, flag: "deleted" | "withdrawn" = "deleted"): void {
    const { patient_id, encounter_id, unnamed } = row.fields;
    this.#rejectRow(recordType, key, row, WITHDRAWN_ROW);
    this.addRow(recordType, key, { ...row, fields: { patient_id, encounter_id, unnamed, [flag]: 1 } });
  }

  addNote(noteId: string, row: StagedRow, text: StoredText): void {
    if (isWithdrawnStatus(String(row.fields.status ?? ""))) return this.addDeletion("note", noteId, row);
    this.#replaceWhitespaceVariant(noteId, row, text);
    Object.assign(row.fields, { body_id: text.id, length: text.length });
    this.addRow("note", noteId, row);
  }

  /** Copies of a document in several formats differ only in whitespace. The last by file name, which is the plainest format, wins. */
  #replaceWhitespaceVariant(noteId: string, row: StagedRow, text: StoredText): void {
    const earlier = this.rows.note.get(noteId)?.findLast(({ fields }) => fields.body_id);
    if (!earlier || earlier.fields.body_id === text.id) return;
    const readWithoutWhitespace = (textId: number) => this.#readText(textId).replaceAll(/\s/g, "");
    if (readWithoutWhitespace(Number(earlier.fields.body_id)) !== readWithoutWhitespace(text.id)) return;
    const reason = `It has the same id and words as ${formatSourceLocation(row)}, which was kept.`;
    this.#rejectRow("note", noteId, earlier, new RecordRejectedError("duplicate", reason));
    Object.assign(earlier, { file: row.file, row: row.row });
    Object.assign(earlier.fields, { body_id: text.id, length: text.length });
  }

  *scanRows(): Generator<KeyedStagedRow> {
    for (const recordType of RECORD_TYPES) {
      for (const [key, rows] of this.rows[recordType])
        for (const { fields, origin } of rows) yield { recordType, key, fields, origin };
    }
  }

  /** Deletes a row that `scanRows` yielded. */
  deleteRow({ recordType, key, fields }: KeyedStagedRow): void {
    const rowsByKey = this.rows[recordType];
    const remainingRows = rowsByKey.get(key)?.filter((row) => row.fields !== fields) ?? [];
    if (remainingRows.length > 0) rowsByKey.set(key, remainingRows);
    else rowsByKey.delete(key);
  }

  /** Returns the ID of the note that a table refers to by its file name or path. */
  resolveNoteId(path: string): string {
    const candidateIds = listCandidateNoteIds(path);
    return (
      candidateIds.find((noteId) => this.documentNoteIds.has(noteId) || this.#isNoteInStudy(noteId)) ??
      candidateIds.at(-1)!
    );
  }

  /** Moves a two-digit birth year to the 1900s if it would be in the future, or after one of the patient's admissions. */
  #resolveBirthCenturies(): void {
    if (this.twoDigitBirthYearPatients.size === 0) return;
    const now = new Date().toISOString();
    const firstAdmissions = new Map<FieldValue | undefined, string>();
    for (const { recordType, fields } of this.scanRows()) {
      const { admitted, patient_id: patientId } = fields;
      if (recordType === "stay" && typeof admitted === "string" && admitted < (firstAdmissions.get(patientId) ?? now))
        firstAdmissions.set(patientId, admitted);
    }
    for (const { key, fields } of this.scanRows()) {
      const { born, patient_id: patientId = key } = fields;
      if (typeof born !== "string" || !this.twoDigitBirthYearPatients.has(patientId)) continue;
      if (born.slice(0, 10) > (firstAdmissions.get(patientId) ?? now)) fields.born = `19${born.slice(2)}`;
    }
  }

  /** Call after the last file. */
  async finish(): Promise<void> {
    this.#resolveBirthCenturies();
    for (const { noteId, row, text } of this.noteSegments.assembleNotes()) {
      const parsedText = text instanceof RecordRejectedError ? text : await parseNoteText(text, true);
      if (typeof text === "string" && row.row !== null) this.truncation.observe(row.origin, row.row, text);
      await this.textQueue.enqueue(parsedText, (outcome) => {
        if (outcome instanceof RecordRejectedError) this.#rejectRow("note", noteId, row, outcome);
        else if (outcome) this.addNote(noteId, row, outcome);
      });
    }
    await this.textQueue.drain();
    for (const file of this.noteSegments.listFilesWithLines()) this.addNotice({ kind: "rowsJoinedAsLines", file });
  }

  rejectTruncatedNotes(truncated: TruncatedNotes): void {
    const rejection = createTruncationRejection(truncated);
    for (const [key, rows] of this.rows.note) {
      for (const row of rows) {
        if (row.origin !== truncated.origin || !row.fields.body_id || !truncated.rowNumbers.has(row.row ?? 0)) continue;
        this.#rejectRow("note", key, row, rejection);
        this.deleteRow({ recordType: "note", key, ...row });
      }
    }
  }
}
