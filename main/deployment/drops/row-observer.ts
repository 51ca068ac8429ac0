// Lets a feature read or rewrite the cells of an import's rows before they are parsed.
import { getTableKey, isDocumentTable } from "../../ingest/formats/source-table.ts";
import type { TableObserver } from "../../ingest/import-files.ts";
import type { MappingAnswers, TableMapping } from "../../ingest/import-options.ts";
import { resolveMapping } from "../../ingest/mapping/infer-mapping.ts";
import { matchesHeaderWidth } from "../../ingest/parsing/cell-values.ts";

export interface RowObserver {
  /** Returns the function to call with each row of a table, or undefined if the table is of no interest. */
  observeTable(mapping: TableMapping, file: string): ((cells: string[]) => void) | undefined;
}

/** Each row goes to `observers` in order. A row with the wrong number of cells goes to none. */
export function createTableObserver(
  mappings: TableMapping[] | undefined,
  observers: RowObserver[],
  answers?: MappingAnswers,
): TableObserver {
  const visitorsByTable = new Map<string, ((cells: string[]) => void)[]>();
  return (table) => {
    // Each document is a table of its own, but documents with one header share a mapping.
    const key = getTableKey(isDocumentTable(table) ? { ...table, file: "" } : table);
    const visitors = visitorsByTable.getOrInsertComputed(key, () => {
      const { mapping } = resolveMapping(table, mappings, answers);
      return observers.flatMap((observer) => observer.observeTable(mapping, table.file) ?? []);
    });
    for (const visit of visitors)
      for (const { cells } of table.rows) if (matchesHeaderWidth(cells, table.header)) visit(cells);
    return visitors.length > 0;
  };
}
