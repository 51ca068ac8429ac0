import { UserError } from "../../lib/errors.ts";
import type { SourceRow, SourceTable } from "../formats/source-table.ts";
import { RecordRejectedError } from "../import-issue.ts";
import type { DateOrder, ImportOptions, TableMapping } from "../import-options.ts";
import type { ImportNotice } from "../import-result.ts";
import { hasDatedStays, hasNoteText, listRiskScoreColumns, listUnusedColumns } from "../mapping/columns.ts";
import { isBlank, isNonDataRow, matchesHeaderWidth, normalizeId } from "../parsing/cell-values.ts";
import { extractConceptCodes } from "../parsing/diagnosis-codes.ts";
import { parseNoteText } from "../parsing/note-text.ts";
import { isDeletedRow, type MappedCells } from "../parsing/row-parser.ts";
import type { TableInterpreter } from "../parsing/table-interpreter.ts";
import { selectLatestVersions } from "./note-versions.ts";
import { flattenRedcapRows } from "./redcap.ts";
import { RowStager, type UnparsedRow } from "./row-stager.ts";
import type { StagedFile, StagedImport } from "./staged-import.ts";

const UNQUOTED_LINE_BREAK = new RecordRejectedError(
  "incomplete",
  "The text seems to run on into the next row. Export the table again with its text quoted.",
);
const MAX_LISTED_COLUMN_COUNT = 30;
const MAX_LISTED_COLUMN_LENGTH = 40;
/** A table with at least this many rows of the wrong width fails the import, if they are over a third of its rows. */
const MIN_FATAL_RAGGED_ROW_COUNT = 3;

const isDiagnosisFact = ({ concept }: MappedCells) => extractConceptCodes(concept ?? "") !== undefined;

/** In i2b2's fact table, a note is a blob under any concept but a diagnosis or a measured value. */
function isNoteFact(cells: MappedCells, blob = ""): boolean {
  return !isBlank(blob) && !isDiagnosisFact(cells) && !/^(n|t|nlp)$/i.test(cells.value_type ?? "");
}

/** Streams one table into a staged import: `addChunk` for each chunk, then `finish`. */
export class TableStager {
  readonly #staged: StagedImport;
  readonly #origin: StagedFile;
  readonly #file: string;
  readonly #mapping: TableMapping;
  readonly #defaultDateOrder: DateOrder | undefined;
  readonly #interpreter: TableInterpreter;
  readonly #rowStager: RowStager;
  /** Whether each row holds one segment of a note. */
  readonly #hasSegments: boolean;
  /** -1 in a table without notes. */
  readonly #textColumnIndex: number;
  /** Rows that need the whole table first: for a column's date order or code list, a note's latest version, or REDCap's base rows. */
  readonly #deferredRows: UnparsedRow[] = [];
  /** Rows with the wrong number of cells. */
  readonly #raggedRows: SourceRow[] = [];
  #rowCount = 0;
  #ignoredFactCount = 0;
  /** The last well-formed row. It is staged once the next one shows that its text does not continue. */
  #bufferedRow: SourceRow | undefined;

  constructor(
    staged: StagedImport,
    origin: StagedFile,
    file: string,
    interpreter: TableInterpreter,
    options: ImportOptions,
  ) {
    const { mapping } = interpreter;
    this.#staged = staged;
    this.#origin = origin;
    this.#file = file;
    this.#mapping = mapping;
    this.#defaultDateOrder = mapping.dateOrder ?? options.dateOrder;
    this.#interpreter = interpreter;
    this.#rowStager = new RowStager(staged, origin, interpreter);
    this.#hasSegments = mapping.kind === "notes" && Boolean(mapping.columns.line);
    const textColumn = hasNoteText(mapping) ? mapping.columns.text : undefined;
    this.#textColumnIndex = textColumn === undefined ? -1 : mapping.header.indexOf(textColumn);
  }

  async addChunk({ rows, isUnquoted }: SourceTable): Promise<void> {
    const { header } = this.#mapping;
    const canTextSpanRows = isUnquoted && this.#textColumnIndex === header.length - 1;
    for (const row of rows) {
      const { rowNumber, cells, rejection } = row;
      if (rowNumber !== null && !rejection && isNonDataRow(cells, header)) continue;
      this.#rowCount++;
      if (matchesHeaderWidth(cells, header)) {
        if (this.#bufferedRow) await this.#stageRow(this.#bufferedRow);
        this.#bufferedRow = row;
      } else if (rejection) {
        this.#rowStager.addMalformedRow({ file: this.#file, row: rowNumber }, cells, rejection);
      } else if (canTextSpanRows && this.#bufferedRow && cells.length < header.length) {
        // This row is more of the previous row's text, so its cells hold no IDs.
        this.#bufferedRow.rejection = UNQUOTED_LINE_BREAK;
        this.#raggedRows.push({ rowNumber, cells: [] });
      } else {
        this.#raggedRows.push({ rowNumber, cells });
      }
    }
  }

  async #stageRow({ rowNumber, cells: rawCells, rejection, patientDirectory }: SourceRow): Promise<void> {
    const cells = this.#interpreter.selectCells(rawCells);
    if (!cells) return;
    let textCell = rawCells[this.#textColumnIndex];
    if (this.#mapping.kind === "facts" && !isNoteFact(cells, textCell)) {
      if (!isDiagnosisFact(cells)) {
        this.#ignoredFactCount++;
        return;
      }
      textCell = undefined;
    }

    let text: string | RecordRejectedError | undefined = rejection;
    if (textCell !== undefined) {
      if (this.#hasSegments) this.#addSegment(cells, rejection ? null : textCell);
      else text ??= await parseNoteText(textCell, rowNumber !== null);
      if (typeof text === "string" && rowNumber !== null)
        this.#staged.truncation.observe(this.#origin, rowNumber, textCell);
    }
    await this.#staged.textQueue.enqueue(text, (outcome) => {
      const row: UnparsedRow = { cells, file: this.#file, row: rowNumber, text: outcome, patientDirectory };
      const canParse = this.#interpreter.observe(cells, row);
      const mayBeSuperseded = cells.version !== undefined && !this.#hasSegments;
      if (canParse && !mayBeSuperseded && cells.instrument === undefined) this.#rowStager.addRow(row);
      else this.#deferredRows.push(row);
    });
  }

  #addSegment(cells: MappedCells, text: string | null): void {
    if (isDeletedRow(cells)) return;
    this.#staged.noteSegments.addText(
      this.#origin,
      normalizeId(cells.note_id ?? ""),
      normalizeId(cells.version ?? ""),
      Number(cells.line),
      text,
    );
  }

  /** Stages the remaining rows. Throws a UserError if the table is malformed, or needs a decision from the user. */
  async finish(): Promise<void> {
    if (this.#bufferedRow) await this.#stageRow(this.#bufferedRow);
    await this.#staged.textQueue.drain();
    if (this.#rowCount === 0) {
      const rejection = new RecordRejectedError("unused table", "The table has a header and no rows.");
      this.#staged.reject({ file: this.#file, row: null }, rejection, { origin: this.#origin });
    }
    this.#rejectRaggedRows();
    this.#interpreter.parser.resolveDateOrders(this.#defaultDateOrder);
    this.#interpreter.codedValues.resolveCodeLists();

    const isRedcap = this.#deferredRows[0]?.cells.instrument !== undefined;
    const hasNotesOrStays = hasDatedStays(this.#mapping) || this.#textColumnIndex >= 0;
    const deferredRows = isRedcap && hasNotesOrStays ? flattenRedcapRows(this.#deferredRows) : this.#deferredRows;
    const currentRows = this.#hasSegments ? deferredRows : selectLatestVersions(deferredRows);
    this.#interpreter.supersededRowCount += deferredRows.length - currentRows.length;
    for (const row of currentRows) this.#rowStager.addRow(row);
    this.#interpreter.classes.requireKnownClasses(this.#file);
    if (this.#origin.header && this.#rowCount > 0)
      for (const notice of this.#listNotices()) this.#staged.addNotice(notice);
  }

  #rejectRaggedRows(): void {
    const raggedRows = this.#raggedRows;
    const reason = `The row does not have the header's ${this.#mapping.header.length} cells; a separator or line break in it may lack quotes.`;
    // So many indicate unquoted text, in which case the well-formed rows hold only the first lines of their notes.
    if (raggedRows.length >= MIN_FATAL_RAGGED_ROW_COUNT && raggedRows.length > this.#rowCount / 3) {
      throw new UserError(
        "invalid_input",
        `${this.#file}, row ${raggedRows[0]?.rowNumber} and ${raggedRows.length - 1} more: ${reason} Export the table again with its text quoted. Nothing was imported.`,
      );
    }
    const rejection = new RecordRejectedError("malformed row", reason);
    for (const { rowNumber, cells } of raggedRows)
      this.#rowStager.addMalformedRow({ file: this.#file, row: rowNumber }, cells, rejection);
  }

  *#listNotices(): Generator<ImportNotice> {
    const file = this.#file;
    const { admitted: admissionColumn, class: classColumn } = this.#mapping.columns;
    if (hasDatedStays(this.#mapping) && admissionColumn && !classColumn)
      yield { kind: "noClassColumn", admissionColumn };
    const { parser, classes, codedValues, supersededRowCount } = this.#interpreter;
    yield* classes.listNotices();
    yield* codedValues.listNotices();
    if (supersededRowCount > 0) yield { kind: "supersededRows", file, rowCount: supersededRowCount };
    for (const { name, hasExcelSerials } of parser.dateColumns.values())
      if (hasExcelSerials) yield { kind: "excelSerialDates", column: name };
    for (const column of parser.placeholderColumns) yield { kind: "placeholderDates", column };
    const { uncodedRowCount } = this.#rowStager;
    if (uncodedRowCount > 0) yield { kind: "uncodedDiagnoses", file, rowCount: uncodedRowCount };
    if (this.#ignoredFactCount > 0) yield { kind: "ignoredFacts", file, factCount: this.#ignoredFactCount };
    const columns = listUnusedColumns(this.#mapping).map((column) => column.slice(0, MAX_LISTED_COLUMN_LENGTH));
    const omittedCount = columns.splice(MAX_LISTED_COLUMN_COUNT).length;
    if (columns.length > 0) yield { kind: "unusedColumns", role: this.#origin.role, columns, omittedCount };
    for (const column of listRiskScoreColumns(this.#mapping)) yield { kind: "riskScoreColumn", column };
  }
}
