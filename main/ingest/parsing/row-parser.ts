import { RecordRejectedError, type SourceLocation } from "../import-issue.ts";
import type { DateOrder, TableMapping } from "../import-options.ts";
import { isScheduledStatus, isWithdrawnStatus } from "../mapping/code-meanings.ts";
import { DELETION_ATTRIBUTE_NAME } from "../mapping/column-name-patterns.ts";
import { getFieldColumns, listMappedColumns, splitColumnName } from "../mapping/columns.ts";
import { DATE_FIELDS, type ImportField } from "../mapping/fields.ts";
import { isFlagField } from "../mapping/value-meanings.ts";
import type { FieldValue } from "../records/record-fields.ts";
import {
  isBlank,
  normalizeSplitName,
  parseAge,
  parseFlag,
  parseIdentifier,
  parseInteger,
  parseYear,
  parseYesNo,
  stripInvisibleCharacters,
} from "./cell-values.ts";
import { DateColumn } from "./date-column.ts";
import { isDate, isOpenEndedDate, isPlaceholderDate, parseTimeOfDay } from "./dates.ts";
import { DayNumberColumn } from "./day-numbers.ts";
import { extractIcdCodes } from "./diagnosis-codes.ts";

/** A row's unparsed cells by field, without the note text. A blank cell is null, and an unmapped field is absent. */
export interface MappedCells extends Partial<Record<ImportField, string | null>> {
  /** For each date field whose time is in a separate column. */
  timesOfDay?: Partial<Record<ImportField, string>>;
  /** In the order of the mapping's `customColumns`. */
  customValues?: (string | null)[];
}

export interface ParsedCells {
  /** A blank or invalid cell is null, and an unmapped field is absent. */
  values: Partial<Record<ImportField, FieldValue>>;
  /** One for each invalid cell. */
  errors: Partial<Record<ImportField, RecordRejectedError>>;
}

interface FieldSource {
  field: ImportField;
  /** The mapped column's name. */
  column: string;
  /** Of the mapped column, and then of any that supplement it. */
  columnIndexes: number[];
}

/** Joins the cells of several diagnosis columns in `MappedCells.codes`. */
export const DIAGNOSIS_COLUMN_SEPARATOR = ";\n";

const CELL_PARSERS: Partial<Record<ImportField, (cell: string, column: string) => FieldValue>> = {
  note_id: parseIdentifier,
  patient_id: parseIdentifier,
  encounter_id: parseIdentifier,
  old_id: parseIdentifier,
  new_id: parseIdentifier,
  line: parseInteger,
  version: parseIdentifier,
  label: parseFlag,
  split: normalizeSplitName,
  died: parseFlag,
  deleted: parseFlag,
  active: parseFlag,
  age: parseAge,
  birth_year: parseYear,
  anchor_age: parseAge,
  anchor_year: parseYear,
  codes: (cell) => cell.split(DIAGNOSIS_COLUMN_SEPARATOR).map(extractIcdCodes).filter(Boolean).join(" "),
};

/** Caboodle's keys for an unknown value. */
const UNKNOWN_KEY = /^-[123]$/;
const PRINTABLE_ASCII = /^[ -~]*$/;
/** From this length, V8 represents a substring as a slice that keeps the file's whole chunk in memory. */
const MIN_SLICED_STRING_LENGTH = 13;
const DATE_ONLY_LENGTH = "2021-03-31".length;

/** Returns the cell trimmed and normalized, or null if it is blank. */
export function readCell(row: string[], columnIndex: number): string | null {
  const rawCell = row[columnIndex] ?? "";
  // An invisible character would split one ID into two, and an escape sequence would reach terminals and reports.
  const cell = (PRINTABLE_ASCII.test(rawCell) ? rawCell : stripInvisibleCharacters(rawCell)).trim();
  if (isBlank(cell) || UNKNOWN_KEY.test(cell)) return null;
  const copy = cell.length < MIN_SLICED_STRING_LENGTH ? cell : Buffer.from(cell).toString();
  return copy.normalize("NFKC");
}

/** Returns the date field that holds a placeholder which only the stay's length reveals, if any. */
function findPlaceholderField({ admitted, discharged }: ParsedCells["values"]): "admitted" | "discharged" | undefined {
  if (typeof admitted !== "string" || typeof discharged !== "string") return undefined;
  // Cerner ends an open stay in 2100, and other systems in 2099. MIMIC's shifted stays really have such years.
  const lengthYears = Number(discharged.slice(0, 4)) - Number(admitted.slice(0, 4));
  if (discharged >= "2079" && lengthYears > 40) return "discharged";
  // A blank that was converted to Unix time. A stay since 1970 would overlap all the patient's other stays.
  return admitted.startsWith("1970-01-01") && discharged >= "1975" ? "admitted" : undefined;
}

export function isDeletedRow({ deleted, active, row_status: rowStatus }: MappedCells): boolean {
  return (
    parseYesNo(deleted ?? "") === 1 ||
    parseYesNo(active ?? "") === 0 ||
    Boolean(rowStatus && isWithdrawnStatus(rowStatus))
  );
}

/** Whether the row of a stay is deleted, or its encounter has not taken place. */
export function isVoidStay(cells: MappedCells): boolean {
  return isDeletedRow(cells) || isScheduledStatus(cells.row_status ?? "");
}

/** Converts the rows of one table to values: `selectCells`, then `observeDates`, then `parseCells`. */
export class RowParser {
  readonly dateColumns = new Map<ImportField, DateColumn>();
  readonly dayNumberColumns = new Map<ImportField, DayNumberColumn>();
  /** The date columns that had a placeholder such as 9999-12-31. */
  readonly placeholderColumns = new Set<string>();
  readonly #fieldSources: FieldSource[];
  /** Whether the deletion column says who deleted a row or why, so that any value marks a deletion. */
  readonly #hasDeletionAttribute: boolean;
  readonly #customColumnIndexes: number[];
  /** The columns whose names end in "time", but not in "datetime". */
  readonly #timeColumnIndexes: Set<number>;

  constructor(mapping: TableMapping) {
    const { header, customColumns = [] } = mapping;
    const getColumnIndex = (column: string) => header.indexOf(column);
    this.#customColumnIndexes = customColumns.map(getColumnIndex);
    this.#timeColumnIndexes = new Set(header.filter((column) => /(?<!date.?)time$/i.test(column)).map(getColumnIndex));
    this.#hasDeletionAttribute = DELETION_ATTRIBUTE_NAME.test(splitColumnName(mapping.columns.deleted ?? ""));
    this.#fieldSources = listMappedColumns(mapping)
      .filter(([field]) => field !== "text")
      .map(([field, column]) => ({
        field,
        column,
        columnIndexes: getFieldColumns(field, mapping).map(getColumnIndex),
      }));
    for (const { field, column } of this.#fieldSources) {
      if (!DATE_FIELDS.includes(field)) continue;
      this.dateColumns.set(field, new DateColumn(column));
      this.dayNumberColumns.set(field, new DayNumberColumn(column, field === "born", mapping.dayOrigin));
    }
  }

  selectCells(row: string[]): MappedCells {
    const cells: MappedCells = {};
    for (const source of this.#fieldSources) {
      const { field, columnIndexes } = source;
      if (field === "codes") {
        const diagnosisCells = columnIndexes.map((columnIndex) => readCell(row, columnIndex));
        cells.codes = diagnosisCells.some(Boolean) ? diagnosisCells.join(DIAGNOSIS_COLUMN_SEPARATOR) : null;
      } else if (this.dateColumns.has(field)) {
        this.#selectDate(cells, row, source);
      } else if (isFlagField(field) && row[columnIndexes[0]!] === "-1") {
        // Access writes true as -1, and Caboodle an unknown value, so the user must say which it is.
        cells[field] = "-1";
      } else {
        cells[field] = readCell(row, columnIndexes[0]!);
      }
    }
    // A date of cancellation acts as a deletion flag.
    if (cells.deleted && isDate(cells.deleted)) cells.deleted = isOpenEndedDate(cells.deleted) ? "0" : "1";
    else if (cells.deleted && this.#hasDeletionAttribute) cells.deleted = String(parseYesNo(cells.deleted) ?? 1);
    if (this.#customColumnIndexes.length > 0)
      cells.customValues = this.#customColumnIndexes.map((columnIndex) => readCell(row, columnIndex));
    return cells;
  }

  /** Takes the date from the first of the field's columns that has one, and the time from any that has only a time. */
  #selectDate(cells: MappedCells, row: string[], { field, column, columnIndexes }: FieldSource): void {
    const hasSeveralColumns = columnIndexes.length > 1;
    cells[field] = null;
    for (const columnIndex of columnIndexes) {
      const cell = readCell(row, columnIndex);
      if (cell === null) continue;
      // In a time column beside a date column, five digits are SAS's seconds, and not an Excel serial date.
      if (hasSeveralColumns && this.#timeColumnIndexes.has(columnIndex) && /^\d{5}$/.test(cell)) continue;
      const timeOfDay = hasSeveralColumns ? parseTimeOfDay(cell) : undefined;
      if (timeOfDay !== undefined) {
        (cells.timesOfDay ??= {})[field] = timeOfDay;
        continue;
      }
      const dateCell = this.dayNumberColumns.get(field)!.convert(cell);
      if (isPlaceholderDate(dateCell, field === "born")) this.placeholderColumns.add(column);
      else cells[field] ??= dateCell;
    }
  }

  /** Records the row's evidence of each column's date order. Returns false if `parseCells` must wait for `resolveDateOrders`. */
  observeDates(cells: MappedCells, location: SourceLocation): boolean {
    let canParse = true;
    for (const [field, dateColumn] of this.dateColumns) {
      const cell = cells[field];
      if (cell && !dateColumn.observe(cell, location)) canParse = false;
    }
    return canParse;
  }

  /** Call after the last row. Throws a UserError if a column's order is undetermined. */
  resolveDateOrders(defaultOrder: DateOrder | undefined): void {
    const dateColumns = [...this.dateColumns.values()];
    for (const dateColumn of dateColumns) dateColumn.resolveOrder(defaultOrder, dateColumns);
  }

  #parseCell(cells: MappedCells, { field, column }: FieldSource): FieldValue {
    const cell = cells[field] ?? null;
    if (!cell) return cell;
    const timestamp = this.dateColumns.get(field)?.parse(cell);
    if (!timestamp) return CELL_PARSERS[field]?.(cell, column) ?? cell;
    return timestamp.length === DATE_ONLY_LENGTH ? timestamp + (cells.timesOfDay?.[field] ?? "") : timestamp;
  }

  /** An invalid cell does not throw. The caller decides whether it rejects the row. */
  parseCells(cells: MappedCells): ParsedCells {
    const values: ParsedCells["values"] = {};
    const errors: ParsedCells["errors"] = {};
    for (const source of this.#fieldSources) {
      try {
        values[source.field] = this.#parseCell(cells, source);
      } catch (error) {
        if (!(error instanceof RecordRejectedError)) throw error;
        values[source.field] = null;
        errors[source.field] = error;
      }
    }
    const placeholderField = findPlaceholderField(values);
    if (placeholderField) {
      values[placeholderField] = null;
      this.placeholderColumns.add(this.dateColumns.get(placeholderField)!.name);
    }
    return { values, errors };
  }
}
