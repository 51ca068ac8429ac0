// Scratch tables that exist only within an import's transaction. They are in the study's encrypted database, which keeps
// memory use flat without writing patient text to a temporary file.
import type { Database } from "../../storage/study.ts";
import type { NoteAttachment } from "../formats/source-table.ts";

/** A null text is a rejected segment. */
export type NoteSegment = [lineNumber: number, text: string | null];

export class NoteSegmentTable {
  readonly #db: Database;
  readonly #insert;
  readonly #select;

  constructor(db: Database) {
    this.#db = db;
    db.exec(`
      CREATE TABLE note_segment (note_id TEXT, version TEXT, line INTEGER, text TEXT);
      CREATE INDEX note_segment_by_note ON note_segment (note_id)`);
    this.#insert = db.prepare(
      "INSERT INTO note_segment (note_id, version, line, text) VALUES (:noteId, :version, :lineNumber, :text)",
    );
    this.#select = db
      .prepare<{ noteId: string; version: string }, NoteSegment>(
        "SELECT line, text FROM note_segment WHERE note_id = :noteId AND version = :version",
      )
      .raw();
  }

  insert(noteId: string, version: string, [lineNumber, text]: NoteSegment): void {
    this.#insert.run({ noteId, version, lineNumber, text });
  }

  iterate(noteId: string, version: string): Iterable<NoteSegment> {
    return this.#select.iterate({ noteId, version });
  }

  drop(): void {
    this.#db.exec("DROP TABLE note_segment");
  }
}

export class FhirBinaryTable {
  readonly #db: Database;
  readonly #replace;
  readonly #select;

  constructor(db: Database) {
    this.#db = db;
    db.exec("CREATE TABLE fhir_binary (id TEXT PRIMARY KEY, content_type TEXT, data TEXT)");
    this.#replace = db.prepare("REPLACE INTO fhir_binary (id, content_type, data) VALUES (:id, :contentType, :data)");
    this.#select = db.prepare<{ id: string }, NoteAttachment>(
      "SELECT content_type AS contentType, data FROM fhir_binary WHERE id = :id",
    );
  }

  upsert(id: string, { contentType, data }: NoteAttachment): void {
    this.#replace.run({ id, contentType, data });
  }

  find(id: string): NoteAttachment | undefined {
    return this.#select.get({ id });
  }

  drop(): void {
    this.#db.exec("DROP TABLE fhir_binary");
  }
}
