// Finds the columns of a table whose values are codes, and rewrites their cells.
import { CUSTOM_FIELD_PREFIX } from "../../cohort/coded-fields.ts";
import type { TableMapping } from "../../ingest/import-options.ts";
import { listMappedColumns } from "../../ingest/mapping/columns.ts";
import type { ImportField } from "../../ingest/mapping/fields.ts";
import { normalizeId } from "../../ingest/parsing/cell-values.ts";
import { readCell } from "../../ingest/parsing/row-parser.ts";

/** These import fields are also coded fields of the same name. The import itself interprets dispositions. */
const CATEGORICAL_FIELDS: ImportField[] = ["admission_type", "payer"];

export interface CodedColumn {
  /** The name of a coded field. */
  field: string;
  name: string;
  index: number;
}

/** Includes every custom column, since only a model knows which of those are categorical. */
export function listCodedColumns(mapping: TableMapping): CodedColumn[] {
  const toColumn = (field: string, name: string) => ({ field, name, index: mapping.header.indexOf(name) });
  return [
    ...listMappedColumns(mapping).flatMap(([field, name]) =>
      CATEGORICAL_FIELDS.includes(field) ? toColumn(field, name) : [],
    ),
    ...(mapping.customColumns ?? []).map((name) => toColumn(CUSTOM_FIELD_PREFIX + name, name)),
  ];
}

/** Returns a row visitor that calls `recode` with each cell of `columns` that is not blank, and writes back any result. */
export function createCellRewriter(
  columns: CodedColumn[],
  recode: (column: CodedColumn, value: string) => string | undefined,
): ((cells: string[]) => void) | undefined {
  if (columns.length === 0) return undefined;
  return (cells) => {
    for (const column of columns) {
      const cell = readCell(cells, column.index);
      const replacement = cell === null ? undefined : recode(column, normalizeId(cell));
      if (replacement !== undefined) cells[column.index] = replacement;
    }
  };
}
