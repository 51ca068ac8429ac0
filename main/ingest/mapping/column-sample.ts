import type { SourceTable } from "../formats/source-table.ts";
import type { TableMapping } from "../import-options.ts";
import { isNonDataRow, matchesHeaderWidth } from "../parsing/cell-values.ts";
import { readCell } from "../parsing/row-parser.ts";
import { MAX_CODE_LENGTH } from "./code-meanings.ts";
import { ColumnProfiler, MAX_CATEGORY_COUNT, MAX_SAMPLE_ROW_COUNT } from "./column-profiler.ts";
import { hasNoteText } from "./columns.ts";
import { listUndecidedColumns, type ProposalInput } from "./role-proposals.ts";

/** The rest of the sample is reserved for later rows with a new value. */
const LEADING_ROW_COUNT = 500;

/** Detects whether any key occurs twice. */
class RepeatDetector {
  hasRepeats = false;
  readonly #valuesByKey = new Map<string, string>();

  /** The same `value` for a key is a duplicate row, and not a repeat. */
  add(key: string, value: string): void {
    if (this.hasRepeats || this.#valuesByKey.getOrInsert(key, value) === value) return;
    this.hasRepeats = true;
    this.#valuesByKey.clear();
  }
}

/** Samples the unused columns of tables with one mapping: the first rows, and each later row that has a new rare value. */
export class UnusedColumnSample {
  readonly #mapping: TableMapping;
  readonly #columnNames: string[];
  readonly #columnIndexes: number[];
  /** The distinct values of each column, until there are too many. */
  readonly #valuesByColumnIndex = new Map<number, Set<string>>();
  readonly #rows: string[][] = [];
  readonly #repeatedIds = new RepeatDetector();
  readonly #competingNotes = new RepeatDetector();
  /** The indexes of the columns that identify a row, a note's stay, and a note. */
  readonly #rowKeyIndexes: number[];
  readonly #stayKeyIndex: number;
  readonly #noteIdIndex: number;
  #rowCount = 0;

  constructor(mapping: TableMapping, inferredMapping: TableMapping) {
    const { header, columns, kind } = mapping;
    const findIndexes = (...names: (string | undefined)[]) =>
      names.flatMap((name) => (name ? header.indexOf(name) : []));
    this.#mapping = mapping;
    this.#columnNames = listUndecidedColumns(mapping, inferredMapping);
    this.#columnIndexes = findIndexes(...this.#columnNames);
    for (const columnIndex of this.#columnIndexes) this.#valuesByColumnIndex.set(columnIndex, new Set());

    const hasNotes = hasNoteText(mapping) || kind === "details";
    const rowId = hasNotes ? columns.note_id : columns.encounter_id;
    const needsRowKey = rowId && this.#columnNames.length > 0 && kind !== "diagnoses" && kind !== "unused";
    this.#rowKeyIndexes = needsRowKey ? findIndexes(rowId, hasNotes ? columns.line : undefined) : [];
    const needsStayKey = hasNotes && (this.#columnNames.length > 0 || columns.type);
    this.#stayKeyIndex = (needsStayKey ? findIndexes(columns.encounter_id, columns.patient_id)[0] : undefined) ?? -1;
    this.#noteIdIndex = findIndexes(columns.note_id)[0] ?? -1;
  }

  addChunk({ rows }: SourceTable): void {
    if (this.#columnNames.length === 0 && this.#stayKeyIndex < 0) return;
    const { header } = this.#mapping;
    for (const { cells } of rows)
      if (matchesHeaderWidth(cells, header) && !isNonDataRow(cells, header)) this.#addRow(cells);
  }

  #addRow(cells: string[]): void {
    const readValue = (columnIndex: number) => readCell([cells[columnIndex]!.slice(0, MAX_CODE_LENGTH)], 0);
    const rowLabel = String(this.#rowCount++);
    if (this.#rowKeyIndexes.length > 0 && !this.#repeatedIds.hasRepeats && readValue(this.#rowKeyIndexes[0]!))
      this.#repeatedIds.add(this.#rowKeyIndexes.map(readValue).join(" "), rowLabel);
    if (this.#stayKeyIndex >= 0)
      this.#competingNotes.add(readValue(this.#stayKeyIndex) ?? "", readCell(cells, this.#noteIdIndex) ?? rowLabel);

    let hasNewValue = false;
    for (const [columnIndex, values] of this.#valuesByColumnIndex) {
      // Nearly every cell is found as it is written, without the cost of normalizing it.
      const cell = cells[columnIndex]!;
      if (values.has(cell)) continue;
      const knownCount = values.size;
      if (values.add(readValue(columnIndex) ?? cell).size > knownCount) hasNewValue = true;
      if (values.size > MAX_CATEGORY_COUNT) this.#valuesByColumnIndex.delete(columnIndex);
    }
    if (this.#rows.length < (hasNewValue ? MAX_SAMPLE_ROW_COUNT : LEADING_ROW_COUNT))
      this.#rows.push([rowLabel, ...this.#columnIndexes.map((columnIndex) => readValue(columnIndex) ?? "")]);
  }

  summarize(): Pick<ProposalInput, "profiler" | "hasRepeatedIds" | "hasCompetingNotes"> {
    const { columns } = this.#mapping;
    // The row label keeps a row whose unused cells are all blank from being skipped as empty.
    const header = ["", ...this.#columnNames];
    const hasUnknownStays = !hasNoteText(this.#mapping) && !columns.encounter_id && !columns.patient_id;
    return {
      profiler: new ColumnProfiler({
        header,
        rows: this.#rows.map((cells, index) => ({ rowNumber: index + 1, cells })),
      }),
      hasRepeatedIds: this.#repeatedIds.hasRepeats,
      hasCompetingNotes: this.#competingNotes.hasRepeats || hasUnknownStays,
    };
  }
}
