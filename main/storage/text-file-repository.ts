// The database's side of the text file: the pointers in `body.packed`, and the file's committed length.
import type { Database } from "better-sqlite3";

export interface StoredTextRow {
  bodyId: number;
  /** The value of `body.packed`: an encoded text, or a pointer to one. */
  stored: Buffer;
}

const PAGE_ROW_COUNT = 1000;

/** Yields the rows whose stored value has `byteLength` bytes. It reads them in pages, so the caller may write meanwhile. */
export function* iterateTextRowsOfLength(db: Database, byteLength: number): Generator<StoredTextRow> {
  const selectPage = db.prepare<{ afterId: number; byteLength: number }, StoredTextRow>(
    `SELECT id AS bodyId, packed AS stored FROM body
     WHERE id > :afterId AND length(packed) = :byteLength ORDER BY id LIMIT ${PAGE_ROW_COUNT}`,
  );
  let afterId = 0;
  for (;;) {
    const rows = selectPage.all({ afterId, byteLength });
    const lastRow = rows.at(-1);
    if (!lastRow) return;
    yield* rows;
    afterId = lastRow.bodyId;
  }
}

export function createTextRowUpdater(db: Database): (row: StoredTextRow) => void {
  const update = db.prepare<StoredTextRow>("UPDATE body SET packed = :stored WHERE id = :bodyId");
  return (row) => void update.run(row);
}

/** Returns how many bytes of the text file belong to committed transactions. */
export function getCommittedTextFileLength(db: Database): number {
  return db.prepare<[], number>("SELECT length FROM texts_state").pluck().get()!;
}

export function setCommittedTextFileLength(db: Database, byteLength: number): void {
  db.prepare("UPDATE texts_state SET length = :byteLength").run({ byteLength });
}
