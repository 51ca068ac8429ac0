import { stringify } from "csv-stringify/sync";
import type { ExportRow } from "../pipeline/export-repository.ts";

export type RowFormat = "csv" | "json";

export interface RowBatch {
  columns: string[];
  rows: ExportRow[];
}
export type RowBatches = AsyncIterable<RowBatch> | RowBatch[];

/** Exempts numbers from formula escaping, which would prefix a negative one. */
const CSV_CASTS = { number: (value: number) => ({ value: String(value), escape_formulas: false }) };

/**
 * Text that a spreadsheet would run as a formula gets a leading apostrophe.
 * Without the byte order mark, Excel misreads UTF-8.
 */
export async function* formatCsv(batches: RowBatches, { withBom = false } = {}): AsyncGenerator<string> {
  let isFirstBatch = true;
  for await (const { columns, rows } of batches) {
    const bom = isFirstBatch && withBom;
    yield stringify(rows, { columns, header: isFirstBatch, bom, escape_formulas: true, cast: CSV_CASTS });
    isFirstBatch = false;
  }
}

/** Yields one JSON array, with a row on each line. */
export async function* formatJsonArray(batches: RowBatches): AsyncGenerator<string> {
  let rowCount = 0;
  for await (const { rows } of batches)
    yield rows.map((row) => `${rowCount++ === 0 ? "[" : ","}\n${JSON.stringify(row)}`).join("");
  yield rowCount === 0 ? "[]\n" : "\n]\n";
}
