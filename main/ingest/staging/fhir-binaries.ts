import type { Database } from "../../storage/study.ts";
import { FHIR_BINARY_FORMAT } from "../formats/fhir.ts";
import { readTables } from "../formats/read-tables.ts";
import type { NoteAttachment } from "../formats/source-table.ts";
import { toRejection } from "../import-issue.ts";
import { FhirBinaryTable } from "../repositories/staging-repository.ts";
import type { SourceFile } from "../sources/source-files.ts";

/** Finds FHIR Binary resources, which can be in any JSON file of the import. The first lookup loads them all into a scratch table. */
export class FhirBinaryStore {
  /** The Binary resources that the import's own pass over the files has seen. The caller increments it. */
  seenCount = 0;
  readonly #db: Database;
  readonly #jsonFiles: SourceFile[];
  readonly #encoding: string | undefined;
  readonly #referencedIds = new Set<string>();
  #table: FhirBinaryTable | undefined;

  constructor(db: Database, sources: SourceFile[], encoding: string | undefined) {
    this.#db = db;
    this.#jsonFiles = sources.filter(({ extension }) => extension.includes("json"));
    this.#encoding = encoding;
  }

  async #loadTable(): Promise<FhirBinaryTable> {
    const table = new FhirBinaryTable(this.#db);
    for (const source of this.#jsonFiles) {
      try {
        for await (const { format, rows } of readTables(source, { encoding: this.#encoding })) {
          if (format !== FHIR_BINARY_FORMAT) continue;
          for (const { cells } of rows) {
            const [id = "", contentType, data] = cells;
            if (data) table.upsert(id, { contentType, data });
          }
        }
      } catch (error) {
        // This rethrows fatal errors. The import rejects an unreadable file when it reaches it.
        toRejection(error);
      }
    }
    return table;
  }

  async find(id: string): Promise<NoteAttachment | undefined> {
    this.#table ??= await this.#loadTable();
    const attachment = this.#table.find(id);
    if (attachment) this.#referencedIds.add(id);
    return attachment;
  }

  /** Drops the scratch table, and counts the resources that no note refers to. Call once, after the last file. */
  finish(): { unreferencedCount: number } {
    this.#table?.drop();
    return { unreferencedCount: Math.max(0, this.seenCount - this.#referencedIds.size) };
  }
}
