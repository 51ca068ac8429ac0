import { hashJson } from "../../lib/hash.ts";
import { RecordRejectedError, type SourceLocation } from "../import-issue.ts";
import type { TableMapping } from "../import-options.ts";
import { formatMergerKey, formatStayCandidates, type StayCandidate, toHashedCells } from "../ingest-serializers.ts";
import { isProcedureCodeType, isWithdrawnStatus } from "../mapping/code-meanings.ts";
import { hasDatedStays } from "../mapping/columns.ts";
import { type ImportField, SHARED_FIELDS } from "../mapping/fields.ts";
import { normalizeId } from "../parsing/cell-values.ts";
import { hasTwoDigitYear } from "../parsing/dates.ts";
import { extractConceptCodes, extractIcdCodes, isPrincipalRank } from "../parsing/diagnosis-codes.ts";
import {
  DIAGNOSIS_COLUMN_SEPARATOR,
  isDeletedRow,
  isVoidStay,
  type MappedCells,
  type ParsedCells,
} from "../parsing/row-parser.ts";
import type { TableInterpreter } from "../parsing/table-interpreter.ts";
import {
  CUSTOM_COLUMN_PREFIX,
  formatSubject,
  type RecordFields,
  type RecordType,
  toOptionalString,
} from "../records/record-fields.ts";
import { listCandidateNoteIds } from "../sources/document-ids.ts";
import type { TextOutcome } from "./note-text-queue.ts";
import type { StagedFile, StagedImport, StagedRow } from "./staged-import.ts";

/** A row whose text is stored, and whose other cells are not yet parsed. */
export interface UnparsedRow extends SourceLocation {
  cells: MappedCells;
  text: TextOutcome;
  patientDirectory?: string;
}

interface ParsedRow extends UnparsedRow, ParsedCells {
  /** The record that the row's issues refer to. */
  subject?: string;
}

const NOTE_FIELDS: ImportField[] = [...SHARED_FIELDS, "encounter_id", "filed", "written", "type", "status"];
const STAY_FIELDS: ImportField[] = [...SHARED_FIELDS, "born", "death_date", "admission_type"];
const PERSON_FIELDS: ImportField[] = ["born", "birth_year", "age", "death_date", "sex", "race"];
/** An invalid cell here rejects the record, which could get the wrong patient or label. Any other rejects only the cell. */
const CRITICAL_NOTE_FIELDS: ImportField[] = ["note_id", "patient_id", "encounter_id", "line", "version", "label"];
const CRITICAL_STAY_FIELDS: ImportField[] = ["encounter_id", "patient_id", "admitted", "discharged"];
/** The fields by which a table of details can withdraw a note. */
const WITHDRAWAL_FIELDS: ImportField[] = ["status", "deleted", "active", "row_status"];
const GENERATED_KEY_LENGTH = 16;
/** In a malformed row, a cell this long is not an ID. */
const ID_LENGTH_LIMIT = 80;

/** Returns a key for a row without an ID. It is stored, so the callers' `parts` must not change. */
function generateKey(...parts: unknown[]): string {
  return hashJson(...parts).slice(0, GENERATED_KEY_LENGTH);
}

function findFirstError({ errors }: ParsedCells, fields: ImportField[]): RecordRejectedError | undefined {
  return fields.map((field) => errors[field]).find(Boolean);
}

function pickFields({ values }: ParsedCells, names: ImportField[]): RecordFields {
  const fields: RecordFields = {};
  for (const name of names) if (name in values) fields[name] = values[name];
  return fields;
}

/** Returns the key in `field`, and makes it the row's subject. Rejects the row if the cell is blank or invalid. */
function requireKey(row: ParsedRow, recordType: RecordType, field: ImportField, blankReason: string): string {
  const key = toOptionalString(row.values[field]);
  if (!key) throw row.errors[field] ?? new RecordRejectedError("unreadable value", blankReason);
  row.subject ??= formatSubject(recordType, key);
  return key;
}

/** Returns the row's principal code, "" if it is known to have none, or null if it gives no rank. */
function getPrincipalCode(cells: MappedCells, codes: string | null): string | null {
  // In a row with several diagnosis columns and no rank, the first is the principal one.
  const hasSeveralColumns = cells.codes?.includes(DIAGNOSIS_COLUMN_SEPARATOR) || undefined;
  const isPrincipal = cells.position ? isPrincipalRank(cells.position) : hasSeveralColumns;
  if (isPrincipal === undefined) return null;
  return (isPrincipal && codes?.split(" ")[0]) || "";
}

/** Converts one table's rows to notes, stays, diagnoses, patients or mergers in a staged import. */
export class RowStager {
  /** The rows whose diagnosis is free text without a code. */
  uncodedRowCount = 0;
  readonly #staged: StagedImport;
  readonly #origin: StagedFile;
  readonly #mapping: TableMapping;
  readonly #interpreter: TableInterpreter;
  readonly #hasDatedStays: boolean;

  constructor(staged: StagedImport, origin: StagedFile, interpreter: TableInterpreter) {
    this.#staged = staged;
    this.#origin = origin;
    this.#mapping = interpreter.mapping;
    this.#interpreter = interpreter;
    this.#hasDatedStays = hasDatedStays(interpreter.mapping);
  }

  addRow(unparsedRow: UnparsedRow): void {
    const row: ParsedRow = Object.assign(unparsedRow, this.#interpreter.parser.parseCells(unparsedRow.cells));
    const { cells, values, errors } = row;
    if (cells.born && hasTwoDigitYear(cells.born)) this.#staged.twoDigitBirthYearPatients.add(values.patient_id);
    if (values.codes === "" && /\p{L}{3}/u.test(cells.codes ?? "")) this.uncodedRowCount++;
    try {
      this.#addRecords(row);
      for (const { kind, message } of Object.values(errors))
        this.#reject(row, new RecordRejectedError(kind, `${message} The rest of the row is used.`));
    } catch (error) {
      if (!(error instanceof RecordRejectedError)) throw error;
      this.#reject(row, error);
    }
  }

  /**
   * Rejects a row with the wrong number of cells. In a table of stays it can hide a readmission, so it also becomes a rejected
   * stay of the patients whose IDs are found by counting columns from the left and from the right.
   */
  addMalformedRow(location: SourceLocation, cells: string[], rejection: RecordRejectedError): void {
    const { header, columns } = this.#mapping;
    const readId = (field: ImportField, columnOffset = 0) => {
      const column = columns[field];
      const columnIndex = column === undefined ? -1 : header.indexOf(column);
      if (columnIndex < 0) return undefined;
      const id = normalizeId(cells[columnIndex + columnOffset]?.trim() ?? "");
      return id && id.length < ID_LENGTH_LIMIT && !/\s/.test(id) ? id : undefined;
    };
    const patientId = readId("patient_id");
    const encounterId = readId("encounter_id");
    const noteId = readId("note_id");
    const subject = noteId ? formatSubject("note", noteId) : encounterId && formatSubject("stay", encounterId);
    this.#staged.reject(location, rejection, { origin: this.#origin, subject, patientId, encounterId });

    const rightAlignedPatientId = readId("patient_id", cells.length - header.length);
    const candidates = [...new Set([patientId, rightAlignedPatientId])].flatMap((id): StayCandidate[] =>
      id ? [[id, null]] : [],
    );
    if (!this.#hasDatedStays || candidates.length === 0 || cells.length < header.length / 2) return;
    const fields = { patient_id: patientId, admitted: null, unread: 1, doubt: formatStayCandidates(candidates) };
    // Only the first column is certain to be aligned.
    const key = header[0] === columns.encounter_id && encounterId ? encounterId : generateKey(cells);
    this.#staged.addRow("stay", key, this.#toStagedRow(location, fields));
  }

  #reject(row: ParsedRow, rejection: RecordRejectedError): void {
    const { subject, values } = row;
    this.#staged.reject(row, rejection, {
      origin: this.#origin,
      subject,
      patientId: toOptionalString(values.patient_id ?? values.old_id),
      encounterId: toOptionalString(values.encounter_id),
    });
  }

  #toStagedRow({ file, row }: SourceLocation, fields: RecordFields): StagedRow {
    return { origin: this.#origin, file, row, fields };
  }

  #pickWithCustomFields(row: ParsedRow, names: ImportField[]): RecordFields {
    const fields = pickFields(row, names);
    const { customColumns = [] } = this.#mapping;
    for (const [index, column] of customColumns.entries())
      fields[CUSTOM_COLUMN_PREFIX + column] = row.cells.customValues?.[index];
    return fields;
  }

  #addRecords(row: ParsedRow): void {
    const { kind, columns } = this.#mapping;
    const { cells, text } = row;
    if (kind === "diagnoses") return this.#addDiagnosis(row, toOptionalString(row.values.codes));
    if (kind === "people") return this.#addPerson(row);
    if (kind === "mergers") return this.#addMerger(row, "old_id");
    if (kind === "facts" && !text) return this.#addDiagnosis(row, extractConceptCodes(cells.concept ?? ""));
    if (kind === "stays") return this.#addStay(row);
    const isStay = this.#hasDatedStays && Boolean(cells.patient_id && (cells.admitted ?? cells.discharged));
    // In a table with note IDs, a deletion flag applies to the note and not to its stay.
    if (isStay && !(columns.note_id && isDeletedRow(cells))) this.#addStay(row);
    if (kind === "details") {
      if (cells.file || cells.note_id || !isStay) this.#addNoteDetails(row);
    } else if (text || (columns.line && kind === "notes")) {
      this.#addNote(row);
    }
  }

  /** A row without dates only describes a stay, or the notes of that encounter. */
  #addStay(row: ParsedRow): void {
    const { values, cells, errors } = row;
    const isDeleted = isVoidStay(cells);
    const fields = this.#pickWithCustomFields(row, STAY_FIELDS);
    const { classes, codedValues } = this.#interpreter;
    if (!isDeleted) Object.assign(fields, classes.readFlags(cells), codedValues.readFlags(cells));
    // A death counts if either the disposition or the flag says so.
    if ("died" in values) fields.died = fields.died || (values.died ?? fields.died ?? null);
    if ("codes" in values)
      fields.principal = extractIcdCodes(cells.codes?.split(DIAGNOSIS_COLUMN_SEPARATOR)[0] ?? "").split(" ")[0];
    if (this.#hasDatedStays) {
      fields.admitted = values.admitted;
      fields.discharged = values.discharged;
      if (!values.encounter_id) {
        values.encounter_id = `${values.patient_id ?? ""} ${values.admitted ?? generateKey(toHashedCells(cells))}`;
        fields.unnamed = 1;
      }
    }
    const key = requireKey(row, "stay", "encounter_id", "The row has no encounter id.");
    if (isDeleted) {
      // A deleted row's invalid cells are not reported.
      for (const field of Object.keys(errors) as ImportField[]) delete errors[field];
      return this.#staged.addDeletion(
        "stay",
        key,
        this.#toStagedRow(row, fields),
        this.#hasDatedStays ? "deleted" : "withdrawn",
      );
    }
    const criticalError = findFirstError(row, CRITICAL_STAY_FIELDS);
    if (criticalError && fields.inpatient !== 0) {
      this.#reject(row, criticalError);
      fields.unread = 1;
      // With a rounded ID it could duplicate any stay. Clearing the discharge makes reconciliation reject it.
      if (errors.encounter_id) fields.discharged = null;
      // The errors are now reported, but those that also reject the row's note must remain.
      for (const field of CRITICAL_STAY_FIELDS)
        if (this.#mapping.kind === "stays" || !CRITICAL_NOTE_FIELDS.includes(field)) delete errors[field];
    }
    this.#staged.addRow("stay", key, this.#toStagedRow(row, fields));
  }

  /** Makes `noteId` the row's subject, and returns the note's fields. Rejects the row if a critical cell or its text is invalid. */
  #buildNoteFields(row: ParsedRow, noteId: string | undefined): RecordFields {
    const { values, cells, text, patientDirectory } = row;
    if (noteId) row.subject = formatSubject("note", noteId);
    const criticalError = findFirstError(row, CRITICAL_NOTE_FIELDS);
    if (criticalError) throw criticalError;
    if (text instanceof RecordRejectedError && !(noteId && isDeletedRow(cells))) throw text;
    const fields = this.#pickWithCustomFields(row, NOTE_FIELDS);
    if (this.#mapping.kind === "facts") fields.type = values.concept;
    if (patientDirectory) fields.folder = patientDirectory;
    return fields;
  }

  /** Adds a row that describes a note whose text is in another file. */
  #addNoteDetails(row: ParsedRow): void {
    const { values, cells } = row;
    const givenId = toOptionalString(values.note_id);
    const isFileName = Boolean(cells.file) || /\.[a-z]+$/i.test(givenId ?? "");
    const noteId = isFileName ? this.#staged.resolveNoteId(cells.file ?? givenId ?? "") : givenId;
    const fields = this.#buildNoteFields(row, noteId);
    if (!noteId) throw new RecordRejectedError("unreadable value", "The row has no file name or note id.");
    const stagedRow = this.#toStagedRow(row, fields);
    if (isDeletedRow(cells) || isWithdrawnStatus(cells.status ?? ""))
      return this.#staged.addDeletion("note", noteId, stagedRow, "withdrawn");
    // A row that could withdraw the note, and does not, clears an earlier withdrawal.
    if (WITHDRAWAL_FIELDS.some((field) => field in cells)) fields.withdrawn = null;
    this.#staged.addRow("note", noteId, stagedRow);
  }

  /** Adds a row that holds a note's text, or one segment of it. */
  #addNote(row: ParsedRow): void {
    const { values, cells, text } = row;
    let noteId = toOptionalString(values.note_id);
    if (!noteId && cells.file) {
      // A stem without a digit, such as "discharge", is unique only with its directories.
      const candidateIds = listCandidateNoteIds(cells.file);
      const stem = candidateIds.at(-1) ?? "";
      noteId = /\d/.test(stem) ? stem : candidateIds[0];
    }
    const fields = this.#buildNoteFields(row, noteId);
    const storedText = text instanceof RecordRejectedError ? undefined : text;
    if (!noteId && storedText) {
      // A key derived from the content does not depend on the order of the rows.
      noteId = generateKey(values.patient_id, values.encounter_id, storedText.hashPrefix);
      row.subject = formatSubject("note", noteId);
      fields.unnamed = 1;
    }
    if (!noteId) throw new RecordRejectedError("unreadable value", "The row has no note id.");

    const stagedRow = this.#toStagedRow(row, fields);
    if (isDeletedRow(cells)) return this.#staged.addDeletion("note", noteId, stagedRow);
    if (storedText) return this.#staged.addNote(noteId, stagedRow, storedText);
    if (values.line === null) throw new RecordRejectedError("unreadable value", "The row has no line number.");
    this.#staged.noteSegments.addFields(noteId, String(values.version ?? ""), stagedRow);
  }

  #addDiagnosis(row: ParsedRow, parsedCodes: string | undefined): void {
    const { cells, values } = row;
    const key = requireKey(
      row,
      "diagnosis",
      "encounter_id",
      "The diagnosis names no encounter, so it belongs to no stay.",
    );
    const isDiagnosis = !isDeletedRow(cells) && !isProcedureCodeType(cells.code_type ?? "");
    const codes = (isDiagnosis && parsedCodes) || null;
    const fields = { codes, principal: getPrincipalCode(cells, codes), patient_id: values.patient_id };
    this.#staged.addRow("diagnosis", key, this.#toStagedRow(row, fields));
  }

  #addPerson(row: ParsedRow): void {
    const { values, errors } = row;
    const key = requireKey(row, "person", "patient_id", "The row has no patient id.");
    const fields = pickFields(row, PERSON_FIELDS);
    // MIMIC gives the age in a shifted year instead of a birth date.
    if ("anchor_year" in values) {
      const { anchor_year: anchorYear, anchor_age: anchorAge } = values;
      fields.birth_year = anchorYear && typeof anchorAge === "number" ? Number(anchorYear) - anchorAge : null;
    }
    if (values.new_id) this.#addMerger(row, "patient_id");
    const [firstError] = Object.values(errors);
    if (firstError && Object.values(fields).every((value) => value === null)) throw firstError;
    this.#staged.addRow("person", key, this.#toStagedRow(row, fields));
  }

  #addMerger(row: ParsedRow, oldIdField: ImportField): void {
    const idError = findFirstError(row, [oldIdField, "new_id"]);
    if (idError) throw idError;
    const oldId = toOptionalString(row.values[oldIdField]);
    const newId = toOptionalString(row.values.new_id);
    if (!oldId || !newId || oldId === newId) return;
    const key = formatMergerKey(oldId, newId);
    const stagedRow = this.#toStagedRow(row, { old_id: oldId, new_id: newId, patient_id: oldId });
    if (isDeletedRow(row.cells)) this.#staged.addDeletion("merger", key, stagedRow);
    else this.#staged.addRow("merger", key, stagedRow);
  }
}
