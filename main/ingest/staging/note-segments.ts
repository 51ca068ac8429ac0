import { formatCount } from "../../lib/format.ts";
import type { Database } from "../../storage/study.ts";
import { RecordRejectedError } from "../import-issue.ts";
import { createQuestion, type ImportQuestion } from "../import-question.ts";
import { IMPORT_LIMITS } from "../limits.ts";
import { stripBlobTerminator } from "../parsing/cell-values.ts";
import { type NoteSegment, NoteSegmentTable } from "../repositories/staging-repository.ts";
import { compareVersions } from "./note-versions.ts";
import { SegmentJoiner } from "./segment-joiner.ts";
import type { StagedFile, StagedRow } from "./staged-import.ts";

/** A row that can be a whole line or a piece. */
interface AmbiguousRow {
  noteId: string;
  segmentIndex: number;
  length: number;
}

function createNoteRowsQuestion(file: string, rows: AmbiguousRow[]): ImportQuestion {
  const width = rows.reduce((minLength, { length }) => Math.min(minLength, length), Infinity);
  return createQuestion({
    option: "noteRows",
    text: `${file}: ${formatCount(rows.length, "row")} of split notes can be a whole line, or a piece that was cut at a length of ${width}. The wrong choice would split a word, or join two words or numbers.`,
    header: ["Note", "Row of the note"],
    rows: rows.map(({ noteId, segmentIndex }) => [`note ${noteId}`, `row ${segmentIndex + 1}`]),
    choices: [String(width)],
  });
}

function createMissingLineError(lineNumber: number): RecordRejectedError {
  return new RecordRejectedError("incomplete", `The note's line ${lineNumber} is missing, so its text is incomplete.`);
}

/** Returns the segments' texts in order. Their line numbers must be consecutive, from 0 or 1. */
function orderSegments(segments: Iterable<NoteSegment>): string[] | RecordRejectedError {
  const textsByLine = new Map<number, string>();
  let totalLength = 0;
  for (const [lineNumber, text] of segments) {
    if (text === null) return createMissingLineError(lineNumber);
    if (textsByLine.getOrInsert(lineNumber, text) !== text)
      return new RecordRejectedError(
        "conflicting duplicate",
        `The note has conflicting duplicates of its line ${lineNumber}.`,
      );
    totalLength += text.length;
    if (totalLength > IMPORT_LIMITS.maxDocumentBytes)
      return new RecordRejectedError("too long", "The note is over the limit for a document.");
  }
  const lineNumbers = [...textsByLine.keys()].sort((first, second) => first - second);
  // SQLite returns a non-numeric line number as null, which sorts first and is reported as a missing line 0.
  const firstLineNumber = Math.min(1, lineNumbers[0] ?? 0);
  const gapIndex = lineNumbers.findIndex((lineNumber, index) => lineNumber !== firstLineNumber + index);
  if (gapIndex >= 0) return createMissingLineError(firstLineNumber + gapIndex);
  return lineNumbers.map((lineNumber) => textsByLine.get(lineNumber)!);
}

/** Reassembles notes that are split across rows in any order, as in Clarity and Cerner. Only a note's latest version is kept. */
export class NoteSegmentStore {
  readonly #table: NoteSegmentTable;
  readonly #latestVersions = new Map<string, { version: string; row: StagedRow }>();
  readonly #joiners = new Map<StagedFile, SegmentJoiner>();
  readonly #ambiguousRows = new Map<StagedFile, AmbiguousRow[]>();

  constructor(db: Database) {
    this.#table = new NoteSegmentTable(db);
  }

  #getJoiner(origin: StagedFile): SegmentJoiner {
    return this.#joiners.getOrInsertComputed(origin, () => new SegmentJoiner(origin.noteWidth));
  }

  /** Returns the files in which some rows were joined as lines. */
  listFilesWithLines(): string[] {
    return [...this.#joiners].flatMap(([{ name }, { hasJoinedLines }]) => (hasJoinedLines ? [name] : []));
  }

  /** Call after `assembleNotes`. */
  listQuestions(): ImportQuestion[] {
    return Array.from(this.#ambiguousRows, ([{ name }, rows]) => createNoteRowsQuestion(name, rows));
  }

  /** `text` is null for a rejected segment. */
  addText(origin: StagedFile, noteId: string, version: string, lineNumber: number, text: string | null): void {
    const cleanText = text && (/^null$/i.test(text) ? "" : stripBlobTerminator(text));
    // Cerner marks the end of each piece of a blob.
    if (text && text !== cleanText && cleanText) origin.noteRows ??= "pieces";
    this.#getJoiner(origin).observe(cleanText ?? "", lineNumber);
    this.#table.insert(noteId, version, [lineNumber, cleanText]);
  }

  /** Adds a segment's other fields. Within a version, each field takes its first non-null value. */
  addFields(noteId: string, version: string, row: StagedRow): void {
    const latest = this.#latestVersions.get(noteId);
    if (!latest || compareVersions(version, latest.version) > 0) {
      this.#latestVersions.set(noteId, { version, row });
    } else if (version === latest.version) {
      for (const [column, value] of Object.entries(row.fields)) latest.row.fields[column] ??= value;
    }
  }

  #joinSegments(noteId: string, origin: StagedFile, segments: string[]): string {
    const { text, ambiguousRows } = this.#getJoiner(origin).join(segments, origin.noteRows);
    for (const row of ambiguousRows) this.#ambiguousRows.getOrInsert(origin, []).push({ noteId, ...row });
    return text;
  }

  /** Yields each note, and then drops the scratch table. Call once, after the last file. */
  *assembleNotes(): Generator<{ noteId: string; row: StagedRow; text: string | RecordRejectedError }> {
    for (const [noteId, { version, row }] of this.#latestVersions) {
      const segments = orderSegments(this.#table.iterate(noteId, version));
      const text = Array.isArray(segments) ? this.#joinSegments(noteId, row.origin, segments) : segments;
      yield { noteId, row, text };
    }
    this.#table.drop();
  }
}
