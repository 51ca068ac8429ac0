import type { SourceLocation } from "../import-issue.ts";
import type { ImportOptions, TableMapping } from "../import-options.ts";
import type { ImportQuestion } from "../import-question.ts";
import { hasDatedStays } from "../mapping/columns.ts";
import { CodedValueReader } from "./coded-values.ts";
import { hasValidityEnded } from "./dates.ts";
import { EncounterClassReader } from "./encounter-classes.ts";
import { isVoidStay, type MappedCells, RowParser } from "./row-parser.ts";

/** Interprets one table's cells, for both the preview and the import: `selectCells` and `observe` for each row, then `resolveCodeLists`. */
export class TableInterpreter {
  readonly mapping: TableMapping;
  readonly parser: RowParser;
  readonly classes: EncounterClassReader;
  readonly codedValues: CodedValueReader;
  supersededRowCount = 0;
  readonly #hasStays: boolean;

  constructor(mapping: TableMapping, options: ImportOptions) {
    this.mapping = mapping;
    this.parser = new RowParser(mapping);
    this.classes = new EncounterClassReader(mapping, options);
    this.codedValues = new CodedValueReader(mapping);
    this.#hasStays = mapping.kind === "stays" || hasDatedStays(mapping);
  }

  /** Returns undefined for a version of a row that is no longer valid. */
  selectCells(row: string[]): MappedCells | undefined {
    const cells = this.parser.selectCells(row);
    if (cells.valid_until && hasValidityEnded(cells.valid_until)) {
      this.supersededRowCount++;
      return undefined;
    }
    this.codedValues.translateWords(cells);
    return cells;
  }

  /** Records the row's codes and dates. Returns false if its meaning depends on the table's later rows. */
  observe(cells: MappedCells, location: SourceLocation): boolean {
    const canParseDates = this.parser.observeDates(cells, location);
    if (!this.#hasStays || isVoidStay(cells)) return canParseDates;
    if (this.classes.observe(cells)) this.codedValues.observeStay(cells);
    return canParseDates && !this.codedValues.needsCodeList(cells);
  }

  /** Call after `codedValues.resolveCodeLists`. */
  listQuestions(file: string, hasCompetingNotes: boolean): ImportQuestion[] {
    const dayOriginQuestions = this.parser.dayNumberColumns.values().map((column) => column.findQuestion(file));
    const dayOriginQuestion = dayOriginQuestions.find(Boolean);
    const codeQuestions = this.codedValues.listQuestions(file, hasCompetingNotes);
    return dayOriginQuestion ? [dayOriginQuestion, ...codeQuestions] : codeQuestions;
  }
}
