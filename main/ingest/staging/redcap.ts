// REDCap exports a patient's details in a base row, and each repeat of each instrument in a row of its own.
import { RecordRejectedError } from "../import-issue.ts";
import type { ImportField } from "../mapping/fields.ts";
import type { MappedCells } from "../parsing/row-parser.ts";
import type { UnparsedRow } from "./row-stager.ts";

/** Any row of the patient can supply these. */
const CONSTANT_FIELDS: ImportField[] = ["born", "death_date", "sex", "race", "split"];
/** A base row without dates can supply these. In any other row, the additional ones describe only that row. */
const BASE_ROW_FIELDS: ImportField[] = [...CONSTANT_FIELDS, "age", "payer", "site", "codes"];

const hasText = ({ text }: UnparsedRow) =>
  text !== undefined && !(text instanceof RecordRejectedError && text.kind === "no text");
const hasDates = ({ cells }: UnparsedRow) => Boolean(cells.admitted ?? cells.discharged);

/** Returns the rows that hold stays or notes, with their blank patient details filled from the patient's other rows. */
export function flattenRedcapRows(rows: UnparsedRow[]): UnparsedRow[] {
  const recordRows: UnparsedRow[] = [];
  const detailsByPatient = new Map<MappedCells["patient_id"], MappedCells>();
  for (const [instrument, instrumentRows] of Map.groupBy(rows, ({ cells }) => cells.instrument)) {
    const instrumentHasText = instrumentRows.some(hasText);
    const instrumentHasDates = instrumentRows.some(hasDates);
    for (const row of instrumentRows) {
      const isRecordRow = instrument ? instrumentHasText || instrumentHasDates : hasText(row) || hasDates(row);
      if (isRecordRow) recordRows.push(instrumentHasText ? row : { ...row, text: undefined });
      const details = detailsByPatient.getOrInsert(row.cells.patient_id, {});
      const suppliedFields = instrument || hasDates(row) ? CONSTANT_FIELDS : BASE_ROW_FIELDS;
      for (const field of suppliedFields) details[field] ??= row.cells[field];
    }
  }
  for (const { cells } of recordRows) {
    const details = detailsByPatient.get(cells.patient_id);
    for (const field of BASE_ROW_FIELDS) if (field in cells) cells[field] ??= details?.[field] ?? null;
  }
  return recordRows;
}
