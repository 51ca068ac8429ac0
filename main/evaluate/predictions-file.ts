// Reads a delimited file of predictions that another program made.
import { ALL_SITES } from "../cohort/rules.ts";
import { validateSiteColumn } from "../cohort/site-validation.ts";
import { detectDelimitedLayout, readDelimitedTables } from "../ingest/formats/delimited.ts";
import { readTextChunks } from "../ingest/formats/text.ts";
import { RecordRejectedError } from "../ingest/import-issue.ts";
import { normalizeColumnName } from "../ingest/mapping/columns.ts";
import {
  isBlank,
  isNonDataRow,
  matchesHeaderWidth,
  normalizeSplitName,
  parseFlag,
  parseIdentifier,
} from "../ingest/parsing/cell-values.ts";
import { SourceFileSet } from "../ingest/sources/source-files.ts";
import { UserError } from "../lib/errors.ts";

export interface ExternalPrediction {
  rowNumber: number;
  note_id: string;
  patient_id: string;
  /** Undefined if the file has no site column. */
  site: string | undefined;
  label: number;
  model: string;
  input: string;
  seed: string;
  probability: number;
}

const REQUIRED_COLUMNS = ["note_id", "label", "probability"] as const;
const COLUMNS = [...REQUIRED_COLUMNS, "patient_id", "model", "input", "seed", "split", "site"] as const;
type PredictionColumn = (typeof COLUMNS)[number];

/** Returns the index of each known column that `header` has. */
function findColumnIndices(header: string[]): Map<PredictionColumn, number> {
  const names = header.map(normalizeColumnName);
  const entries = COLUMNS.map((column) => [column, names.indexOf(normalizeColumnName(column))] as const);
  return new Map(entries.filter(([, index]) => index >= 0));
}

/** Accepts a decimal comma and a percent sign. */
function parseProbability(cell: string): number {
  const decimal = cell.replace(",", ".");
  const value = decimal.endsWith("%") ? Number(decimal.slice(0, -1)) / 100 : Number(decimal);
  if (cell !== "" && value >= 0 && value <= 1) return value;
  throw new RecordRejectedError("unreadable value", "Column `probability` must hold a number from 0 to 1.");
}

/** Returns undefined for a row outside the test split. Throws a `RecordRejectedError` for an invalid cell. */
function parsePrediction(
  cells: string[],
  columnIndices: Map<PredictionColumn, number>,
  rowNumber: number,
): ExternalPrediction | undefined {
  const getCell = (column: PredictionColumn) => cells[columnIndices.get(column) ?? -1]?.trim() ?? "";
  if (columnIndices.has("split") && normalizeSplitName(getCell("split")) !== "test") return undefined;
  if (isBlank(getCell("note_id"))) throw new RecordRejectedError("unreadable value", "The row has no note_id.");
  const noteId = parseIdentifier(getCell("note_id"), "note_id");
  return {
    rowNumber,
    note_id: noteId,
    patient_id: isBlank(getCell("patient_id")) ? noteId : parseIdentifier(getCell("patient_id"), "patient_id"),
    site: columnIndices.has("site") ? getCell("site") || ALL_SITES : undefined,
    label: parseFlag(getCell("label"), "label"),
    model: getCell("model") || "external",
    input: getCell("input") || "all",
    seed: getCell("seed"),
    probability: parseProbability(getCell("probability")),
  };
}

async function parsePredictionsFile(path: string): Promise<ExternalPrediction[]> {
  using sources = await SourceFileSet.open([path]);
  const [source, ...otherSources] = sources.files;
  if (!source || otherSources.length > 0)
    throw new UserError("invalid_argument", `${path} is a folder; expected one table of predictions.`);
  const predictions: ExternalPrediction[] = [];
  let location = path;
  try {
    const chunks = readTextChunks(source, {});
    const firstChunk = (await chunks.next()).value!;
    const layout = detectDelimitedLayout(firstChunk);
    const columnIndices = findColumnIndices(layout?.header ?? []);
    const missingColumn = REQUIRED_COLUMNS.find((column) => !columnIndices.has(column));
    if (!layout || missingColumn) {
      throw new UserError(
        "invalid_input",
        `${path} has no \`${missingColumn}\` column. The required columns are note_id, label and probability.`,
      );
    }
    for await (const { rows } of readDelimitedTables(path, layout, firstChunk, chunks)) {
      for (const { rowNumber, cells } of rows) {
        if (isNonDataRow(cells, layout.header)) continue;
        location = `${path}, row ${rowNumber}`;
        if (!matchesHeaderWidth(cells, layout.header)) {
          throw new UserError(
            "invalid_input",
            `${location}: the row has ${cells.length} cells, but the header has ${layout.header.length}.`,
          );
        }
        const prediction = parsePrediction(cells, columnIndices, rowNumber!);
        if (prediction) predictions.push(prediction);
      }
    }
  } catch (error) {
    throw error instanceof RecordRejectedError
      ? new UserError("invalid_input", `${location}: ${error.message}`)
      : error;
  }
  return predictions;
}

/** Requires one label and patient per note, and one row per note, model, input and seed. */
function validateConsistency(path: string, predictions: ExternalPrediction[]): void {
  const firstPredictionByNote = new Map<string, ExternalPrediction>();
  const rowNumberByKey = new Map<string, number>();
  for (const prediction of predictions) {
    const { rowNumber, site, note_id, model, input, seed } = prediction;
    // Note ids are unique only within a site.
    const noteKey = JSON.stringify([site, note_id]);
    const first = firstPredictionByNote.getOrInsert(noteKey, prediction);
    if (first.label !== prediction.label || first.patient_id !== prediction.patient_id) {
      throw new UserError(
        "invalid_input",
        `${path}, row ${rowNumber}: this note has another label or patient_id in row ${first.rowNumber}. Make them agree.`,
      );
    }
    const predictionKey = JSON.stringify([noteKey, model, input, seed]);
    const duplicateRowNumber = rowNumberByKey.get(predictionKey);
    if (duplicateRowNumber !== undefined) {
      throw new UserError(
        "invalid_input",
        `${path}, row ${rowNumber}: row ${duplicateRowNumber} scores the same note for the same model, input and seed. Remove one of them.`,
      );
    }
    rowNumberByKey.set(predictionKey, rowNumber);
  }
}

/** Returns the rows to evaluate: those of the test split if the file has a split column, and otherwise all. */
export async function readPredictions(path: string): Promise<ExternalPrediction[]> {
  const predictions = await parsePredictionsFile(path);
  if (predictions.length === 0) {
    throw new UserError(
      "invalid_input",
      `${path} has no rows to score. If it has a split column, only test rows are evaluated.`,
    );
  }
  validateSiteColumn(
    predictions.map(({ site = ALL_SITES, patient_id }) => ({ site, patient_id })),
    "Correct that column, or remove it from the file.",
  );
  validateConsistency(path, predictions);
  return predictions;
}
